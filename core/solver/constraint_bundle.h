// What contacts and joints share as kernels: a constraint in each lane, which gather their bodies' velocities, change
// them, and scatter them back. No two of a bundle move the same body. Side 0 is body a, and side 1 is body b.
#pragma once
#include "core/contacts/constraint_kind.h"
#include "core/solver/solver_body.h"

// The start of every bundle of constraints. What comes before the arrays is the same at any width.
typedef struct {
    uint16_t read_only[2]; // lanes whose body is not moved: several may share one, since it is never written
    uint16_t one_point;    // lanes of TUM_ONE_POINT_CONTACT, which may be compact
    uint8_t lanes;         // that it has
    uint8_t count;         // lanes in use
    uint8_t kind;          // of the first lane, as a tum_constraint_kind
    bool isotropic;        // every body is; preparing sets this
    _Alignas(wf) void *bodies[2][LANES]; // tum_solver_body
    void *items[LANES];                  // tum_contact or tum_joint
} tum_bundle_header;

// A field of a bundle of any width, given its offset in one of LANES. A bundle is a run of wide floats, so each offset
// grows with the width. Its few scalars take the place of one, and stay at that one's start.
static inline void *tum_field_of(const tum_bundle_header *header, size_t offset) {
    size_t within = offset % sizeof(wf);
    return (char *)header + (offset - within) * (header->lanes / LANES) + within;
}

static inline void **tum_bodies_of(const tum_bundle_header *header, int side) {
    return tum_field_of(header, offsetof(tum_bundle_header, bodies) + (size_t)side * sizeof header->bodies[0]);
}
static inline void **tum_items_of(const tum_bundle_header *header) {
    return tum_field_of(header, offsetof(tum_bundle_header, items));
}

// Those from `first` on get a blank item, between two bodies that can't move.
static inline void leave_lanes_spare(tum_bundle_header *header, uint32_t first, void *blank) {
    for (int side = 0; side < 2; side++) header->read_only[side] |= (uint16_t)((1u << header->lanes) - (1u << first));
    for (uint32_t lane = first; lane < header->lanes; lane++) {
        tum_items_of(header)[lane] = blank;
        for (int side = 0; side < 2; side++) tum_bodies_of(header, side)[lane] = (void *)&TUM_IMMOVABLE;
    }
}

// Bundles differ in length by their kind, and lie one after another in whole cache lines.
typedef struct {
    _Alignas(64) uint8_t bytes[64];
} tum_cache_line;

LANE_INLINE size_t cache_lines_for(size_t size) { return (size + sizeof(tum_cache_line) - 1) / sizeof(tum_cache_line); }

// Starts fetching the first `lines` of each of a bundle's contacts or joints.
PREFETCHER prefetch_items(const tum_cache_line *bundle, size_t lines) {
    const tum_bundle_header *header = (const tum_bundle_header *)bundle;
    void *const *items = tum_items_of(header);
    for (uint32_t lane = 0; lane < header->count; lane++)
        for (size_t at = 0; at < lines; at++) __builtin_prefetch((const tum_cache_line *)items[lane] + at, 1);
}

// Starts fetching what only preparing reads of a bundle's bodies.
PREFETCHER prefetch_start_states(const tum_cache_line *bundle) {
    const tum_bundle_header *header = (const tum_bundle_header *)bundle;
    for (int side = 0; side < 2; side++)
        for (uint32_t lane = 0; lane < header->count; lane++)
            __builtin_prefetch((const char *)tum_bodies_of(header, side)[lane] + BODY(start_velocity));
}

// Both bodies' velocities, or their displacements. The scalar that follows each vector in a tum_solver_body comes along
// as `w`: with the velocities, those are the inverse mass and the inverse inertia.
typedef struct {
    wf4 linear[2], angular[2];
} tum_motion_pair;

// `offset` is the linear vector's, which the angular follows.
LANE_INLINE tum_motion_pair gather_motions(const tum_bundle_header *header, size_t offset) {
    tum_motion_pair pair;
    UNROLLED for (int side = 0; side < 2; side++)
        wf_gather_eight(header->bodies[side], offset, &pair.linear[side], &pair.angular[side]);
    return pair;
}

LANE_INLINE tum_motion_pair gather_velocities(const tum_bundle_header *header) {
    return gather_motions(header, BODY(velocity));
}

// Since the tick began.
LANE_INLINE tum_motion_pair gather_displacements(const tum_bundle_header *header) {
    return gather_motions(header, BODY(shift));
}

// Gives `addresses` with `dummy` in place of some lanes. `copy` is room for that.
LANE_INLINE void *const *redirect_lanes(void *const addresses[LANES], uint32_t lanes, void *dummy, void *copy[LANES]) {
    if (!lanes) return addresses;
#ifdef __AVX512F__
    UNROLLED for (int first = 0; first < LANES; first += 8) {
        __m512i eight = _mm512_loadu_si512(addresses + first);
        _mm512_storeu_si512(copy + first, _mm512_mask_set1_epi64(eight, (__mmask8)(lanes >> first), (intptr_t)dummy));
    }
#else
    UNROLLED for (int lane = 0; lane < LANES; lane++) copy[lane] = lanes >> lane & 1 ? dummy : addresses[lane];
#endif
    return copy;
}

LANE_INLINE void scatter_motions(const tum_bundle_header *header, size_t offset, const tum_motion_pair *v) {
    tum_cache_line dummy;
    UNROLLED for (int side = 0; side < 2; side++) {
        void *copy[LANES];
        void *const *bodies = redirect_lanes(header->bodies[side], header->read_only[side], &dummy, copy);
        wf_scatter_eight(bodies, offset, v->linear[side], v->angular[side]);
    }
}

LANE_INLINE void scatter_velocities(const tum_bundle_header *header, const tum_motion_pair *v) {
    scatter_motions(header, BODY(velocity), v);
}

// `v` is as gather_velocities gave it.
LANE_INLINE void gather_mobilities(const tum_bundle_header *header, const tum_motion_pair *v,
                                   tum_mobility mobility[2]) {
    UNROLLED for (int side = 0; side < 2; side++) {
        mobility[side] = gather_mobility(header->bodies[side], v->linear[side].w, v->angular[side].w);
    }
}

LANE_INLINE bool are_isotropic(const tum_mobility mobility[2]) {
    return !wmask_bits(wf_positive(mobility[0].anisotropic + mobility[1].anisotropic));
}

// These keep the scalar.
LANE_INLINE wf4 plus(wf4 a, w3 b) { return w3_with(w3_add(w3_of(a), b), a.w); }
LANE_INLINE wf4 minus(wf4 a, w3 b) { return w3_with(w3_sub(w3_of(a), b), a.w); }

// Body a takes `impulse` and `angular_a`; body b takes the opposite of `impulse` and of `angular_b`.
LANE_INLINE void apply_impulse(tum_motion_pair *v, const tum_mobility mobility[2], w3 impulse, w3 angular_a,
                               w3 angular_b) {
    v->linear[0] = plus(v->linear[0], w3_mul(mobility[0].inverse_mass, impulse));
    v->linear[1] = minus(v->linear[1], w3_mul(mobility[1].inverse_mass, impulse));
    v->angular[0] = plus(v->angular[0], wsym_apply(mobility[0].inverse_inertia, angular_a));
    v->angular[1] = minus(v->angular[1], wsym_apply(mobility[1].inverse_inertia, angular_b));
}

LANE_INLINE void apply_isotropic_impulse(tum_motion_pair *v, w3 impulse, w3 angular_a, w3 angular_b) {
    v->linear[0] = plus(v->linear[0], w3_scale(impulse, v->linear[0].w));
    v->linear[1] = minus(v->linear[1], w3_scale(impulse, v->linear[1].w));
    v->angular[0] = plus(v->angular[0], w3_scale(angular_a, v->angular[0].w));
    v->angular[1] = minus(v->angular[1], w3_scale(angular_b, v->angular[1].w));
}

// Of a's point at `arm_a` from its centre, less that of b's point: (v_a + w_a x arm_a) - (v_b + w_b x arm_b).
LANE_INLINE w3 relative_velocity(const tum_motion_pair *v, w3 arm_a, w3 arm_b) {
    return w3_sub(w3_add(w3_of(v->linear[0]), w3_cross(w3_of(v->angular[0]), arm_a)),
                  w3_add(w3_of(v->linear[1]), w3_cross(w3_of(v->angular[1]), arm_b)));
}

// A tum_strain's fields come as x, y, z and w.
LANE_INLINE void scatter_strain(const tum_bundle_header *header, int side, wf4 strain) {
    tum_cache_line dummy[3];
    _Static_assert(sizeof dummy >= sizeof(tum_solver_body), "it stands for one");
    void *copy[LANES];
    wf_scatter(redirect_lanes(header->bodies[side], header->read_only[side], dummy, copy), BODY(strain), strain);
}

// Raises both bodies' error to this multiple of what is allowed.
LANE_INLINE void report_error(const tum_bundle_header *header, wf error) {
    UNROLLED for (int side = 0; side < 2; side++) {
        wf4 strain = wf_gather(header->bodies[side], BODY(strain));
        strain.x = wf_max(error, strain.x); // in this order, a NaN is passed over
        scatter_strain(header, side, strain);
    }
}
