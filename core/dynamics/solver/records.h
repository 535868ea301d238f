// What the solver's kernels share: bodies as records to gather, and constraints in bundles of eight.
//
// The method is substepped Gauss-Seidel with one pass a substep (Macklin and others, 2019) over soft constraints
// (Catto, 2011). Warm starting has no pass of its own after the first: the impulses that it would apply again are just
// those that the last substep applied, so each body repeats its own last change of velocity.
#pragma once
#include <stddef.h>

#include "core/dynamics/solver/plan.h"

// A body is round if its mass and its inertia are each the same in every direction. A contact between round bodies
// needs only their first cache lines.
typedef struct {
    _Alignas(64) v3 velocity;
    float inverse_mass; // along x
    v3 spin;
    float inverse_inertia; // xx
    v3 shift;              // since the tick began
    float embedded;        // 1 if it is deep in something immovable
    v3 turn;
    float strain;

    quat rotation;
    float other_inertia[5], other_mass[2]; // in the order of wsym; along y and z
    float uneven;                          // 0 if it is round
    v3 acceleration;                       // if nothing supports it
    float size;                            // twice its radius, or infinity if it doesn't respond

    v3 first_velocity;
    float heft; // at least its island's mass
    _Alignas(16) v3 first_spin;
    _Alignas(16) dv3 center; // as the tick began
} tum_record;

#define RECORD(field) offsetof(tum_record, field)

// Stands for every body that is not moving.
extern const tum_record TUM_IMMOVABLE;

// Eight bodies' own state through the substeps.
typedef struct {
    _Alignas(64) tum_record *records; // the first of eight
    uint32_t slots[LANES];
    uint32_t count;
    uint32_t steady; // lanes whose world inertia is taken as fixed: locked or kinematic
    bool round;      // all are, and none is steady, so none has a gyroscopic term
    bool damped;
    f8 last[LANES]; // each record's first eight floats, before this substep's impulses
    wquat rotation;
    w3 momentum, turning;
    f8 linear_kept, angular_kept; // through a substep's damping
} tum_members;

// The start of every bundle.
typedef struct {
    void *records[2][LANES];
    void *items[LANES];   // contacts or joints
    uint8_t outsiders[2]; // lanes whose body doesn't respond: they may share a record, since it is never written
    uint8_t single;       // lanes of TUM_LINK_ONE_POINT, whose contacts may be brief
    uint8_t count;        // lanes in use
    uint8_t kind;         // of the first lane, as a tum_link_kind
    bool round;           // every body is; the first pass sets this
} tum_ends;

// A row keeps its impulse l from one substep to the next. With v its rate, x its error and K its inverse mass,
//     v + bias_rate * x + leak * K * l = 0.
// One pass a substep is stable in a stack of any height while bias_rate * h < leak. It is half of that, which makes
// a row a spring of stiffness 1 / (2 K h^2), and a small leak damps a tall stack's slow swaying.
typedef struct {
    float h, inverse_h, dt, leak, bias_rate;
    uint32_t substeps;
    v3 gravity;
    bool articulated, cushioned;
} tum_pace;

typedef enum { TUM_WARM_START, TUM_SUBSTEP, TUM_SEPARATE, TUM_RELAX } tum_pass_kind;

typedef struct {
    tum_pass_kind kind;
    uint32_t number; // among those of its kind
    bool last;       // likewise
} tum_pass;

typedef struct {
    _Alignas(64) uint8_t bytes[64];
} tum_line;

// One part, ready to solve. Its arrays are in an arena.
typedef struct {
    tum_contact blank; // for a bundle's spare lanes
    tum_pace pace;
    tum_members *members, *guests;
    uint32_t member_count, guest_count; // of eights
    tum_line *joints, *contacts, *end;  // bundles, one after another
} tum_workspace;

// A worker's own.
typedef struct {
    _Alignas(64) size_t most_bytes; // that a whole part has taken
    TUM_ARRAY(uint64_t) colours;
    tum_ranking order;
    tum_indices guest_slots;
} tum_solver_scratch;

// Colours a part's links and packs them into bundles, of which only the ends are filled in. Seats its bodies, ready
// for tum_load_members. `records` are those of its span.
void tum_bundle_part(const tum_plan *plan, const tum_part *part, tum_record *records, tum_solver_scratch *scratch,
                     tum_arena *arena, tum_workspace *space);

LANE_INLINE size_t whole_lines(size_t size) { return (size + sizeof(tum_line) - 1) / sizeof(tum_line); }

// The first pass returns the contacts' needs.
TUM_KERNEL(uint32_t, tum_solve_contacts, tum_workspace *space, tum_pass pass);
TUM_KERNEL(void, tum_solve_joints, const tum_sim *sim, tum_workspace *space, tum_pass pass);

TUM_KERNEL(void, tum_load_members, const tum_sim *sim, tum_members *members, uint32_t count, const tum_pace *pace);
// Ends a substep: moves them, and unless it is the last, starts the next.
TUM_KERNEL(void, tum_advance_members, tum_members *members, uint32_t count, const tum_pace *pace, bool last);
TUM_KERNEL(void, tum_store_members, tum_sim *sim, const tum_members *members, const tum_part *part, tum_node *nodes,
           const tum_pace *pace);

// Starts fetching the first `lines` of each of a bundle's contacts or joints.
PREFETCHER prefetch_items(const tum_line *bundle, size_t lines) {
    for (size_t at = 0; at < lines; at++)
        for (uint32_t lane = 0; lane < LANES; lane++)
            __builtin_prefetch((const tum_line *)((const tum_ends *)bundle)->items[lane] + at, 1);
}

// Starts fetching what only the first pass reads of a bundle's bodies.
PREFETCHER prefetch_records(const tum_line *bundle) {
    for (int side = 0; side < 2; side++)
        for (uint32_t lane = 0; lane < LANES; lane++)
            __builtin_prefetch((const char *)((const tum_ends *)bundle)->records[side][lane] + RECORD(first_velocity));
}

// Both bodies' motion. The float that follows each vector in the record rides along as `w`.
typedef struct {
    f8x4 linear[2], angular[2];
} tum_velocities;

LANE_INLINE tum_velocities gather_motion(const tum_ends *ends, size_t linear, size_t angular) {
    return (tum_velocities){{f8_gather(ends->records[0], linear), f8_gather(ends->records[1], linear)},
                            {f8_gather(ends->records[0], angular), f8_gather(ends->records[1], angular)}};
}

LANE_INLINE tum_velocities gather_velocities(const tum_ends *ends) {
    return gather_motion(ends, RECORD(velocity), RECORD(spin));
}

// Gives `own` with `scrap` in place of some lanes. `diverted` is room for that.
LANE_INLINE void *const *divert(void *const own[LANES], uint32_t lanes, void *scrap, void *diverted[LANES]) {
    if (!lanes) return own;
    UNROLLED for (int lane = 0; lane < LANES; lane++) diverted[lane] = lanes >> lane & 1 ? scrap : own[lane];
    return diverted;
}

LANE_INLINE void scatter_motion(const tum_ends *ends, size_t linear, size_t angular, const tum_velocities *v) {
    tum_line scrap;
    UNROLLED for (int side = 0; side < 2; side++) {
        void *diverted[LANES];
        void *const *records = divert(ends->records[side], ends->outsiders[side], &scrap, diverted);
        f8_scatter(records, linear, v->linear[side]);
        f8_scatter(records, angular, v->angular[side]);
    }
}

LANE_INLINE void scatter_velocities(const tum_ends *ends, const tum_velocities *v) {
    scatter_motion(ends, RECORD(velocity), RECORD(spin), v);
}

typedef struct {
    w3 inverse_mass;
    wsym inverse_inertia;
    f8 uneven;
} tum_mobility;

// The two numbers that ride with the velocities are all that a round body has.
LANE_INLINE tum_mobility gather_mobility(void *const records[LANES], f8 inverse_mass, f8 inverse_inertia) {
    f8x4 a = f8_gather(records, RECORD(other_inertia)), b = f8_gather(records, RECORD(other_inertia[4]));
    return (tum_mobility){{inverse_mass, b.y, b.z}, {inverse_inertia, a.x, a.y, a.z, a.w, b.x}, b.w};
}

LANE_INLINE void gather_mobilities(const tum_ends *ends, const tum_velocities *v, tum_mobility mobility[2]) {
    UNROLLED for (int side = 0; side < 2; side++) mobility[side] =
        gather_mobility(ends->records[side], v->linear[side].w, v->angular[side].w);
}

LANE_INLINE bool are_round(const tum_mobility mobility[2]) {
    return !mask8_bits(f8_positive(mobility[0].uneven + mobility[1].uneven));
}

LANE_INLINE f8x4 plus(f8x4 a, w3 b) { return w3_with(w3_add(w3_of(a), b), a.w); }
LANE_INLINE f8x4 minus(f8x4 a, w3 b) { return w3_with(w3_sub(w3_of(a), b), a.w); }

// Body a takes `impulse` and `angular_a`; body b takes the opposite of `impulse` and of `angular_b`.
LANE_INLINE void push_apart(tum_velocities *v, const tum_mobility mobility[2], w3 impulse, w3 angular_a, w3 angular_b) {
    v->linear[0] = plus(v->linear[0], w3_mul(mobility[0].inverse_mass, impulse));
    v->linear[1] = minus(v->linear[1], w3_mul(mobility[1].inverse_mass, impulse));
    v->angular[0] = plus(v->angular[0], wsym_apply(mobility[0].inverse_inertia, angular_a));
    v->angular[1] = minus(v->angular[1], wsym_apply(mobility[1].inverse_inertia, angular_b));
}

LANE_INLINE void push_round_apart(tum_velocities *v, w3 impulse, w3 angular_a, w3 angular_b) {
    v->linear[0] = plus(v->linear[0], w3_scale(impulse, v->linear[0].w));
    v->linear[1] = minus(v->linear[1], w3_scale(impulse, v->linear[1].w));
    v->angular[0] = plus(v->angular[0], w3_scale(angular_a, v->angular[0].w));
    v->angular[1] = minus(v->angular[1], w3_scale(angular_b, v->angular[1].w));
}

LANE_INLINE w3 relative_velocity(const tum_velocities *v, w3 arm_a, w3 arm_b) {
    return w3_sub(w3_add(w3_of(v->linear[0]), w3_cross(w3_of(v->angular[0]), arm_a)),
                  w3_add(w3_of(v->linear[1]), w3_cross(w3_of(v->angular[1]), arm_b)));
}

LANE_INLINE void report_strain(const tum_ends *ends, f8 strain) {
    strain = f8_min(strain, f8_splat(1e9f));
    UNROLLED for (int side = 0; side < 2; side++) {
        FOR_EACH_LANE(lane, ALL_LANES & ~ends->outsiders[side]) {
            tum_record *record = ends->records[side][lane];
            record->strain = f_max(record->strain, strain[lane]);
        }
    }
}
