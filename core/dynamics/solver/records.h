// What the solver's kernels share: bodies as records to gather, and constraints in bundles of eight.
//
// The method is substepped Gauss-Seidel with one pass a substep (Macklin and others, 2019) over soft constraints
// (Catto, 2011). Warm starting has no pass of its own after the first: the impulses that it would apply again are just
// those that the last substep applied, so each body repeats its own last change of velocity.
#pragma once
#include <stddef.h>

#include "core/dynamics/solver/plan.h"

typedef struct {
    _Alignas(64) v3 velocity;
    float strain;
    v3 spin;
    float unused0;
    v3 shift;       // since the tick began
    float embedded; // 1 if it is deep in something immovable
    v3 turn;
    float unused1;
    v3 inverse_mass;
    float inverse_inertia[6]; // as in wsym
    v3 acceleration;          // if nothing supports it
    quat rotation;
    v3 first_velocity;
    float size; // twice its radius, or infinity if it doesn't respond
    v3 first_spin;
    float uneven; // 0 if its mass and its inertia are each the same in every direction
    dv3 center;   // as the tick began
} tum_record;

#define RECORD(field) offsetof(tum_record, field)

// Stands for every body that is not moving.
extern const tum_record TUM_IMMOVABLE;

// Eight bodies' own state through the substeps.
typedef struct {
    wquat rotation;
    w3 momentum, turning, response; // `response` is `turning` with a needle's axis dulled
    w3 last_velocity, last_spin;    // before this substep's impulses
    f8 linear_kept, angular_kept;   // through a substep's damping
    void *records[LANES];
    uint32_t slots[LANES];
    uint32_t count;
    bool round;      // none is `uneven` or steady, so none has a gyroscopic term
    uint32_t steady; // lanes whose world inertia is taken as fixed: locked or kinematic
} tum_members;

// A body that doesn't respond is read from its record and written to a scrap one, so lanes can share it.
typedef struct {
    void *read[2][LANES], *write[2][LANES];
    void *items[LANES]; // contacts or joints
    uint32_t count;     // lanes in use
    uint8_t kind;       // of the first lane, as a tum_link_kind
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

// One part, ready to solve.
typedef struct {
    tum_record scrap;
    tum_contact blank; // for a bundle's spare lanes
    tum_pace pace;
    TUM_ARRAY(tum_members) members, guests;
    TUM_ARRAY(tum_record) guest_records;
    TUM_ARRAY(tum_line) joints, contacts; // bundles, each starting with its tum_ends
    TUM_ARRAY(uint64_t) colours;
    tum_ranking order;
    tum_indices guest_slots;
} tum_workspace;

// Colours a part's links, and packs them into bundles of which only the ends are filled in.
void tum_bundle_links(const tum_plan *plan, const tum_part *part, tum_record *records, tum_workspace *space);

LANE_INLINE size_t whole_lines(size_t size) { return (size + sizeof(tum_line) - 1) / sizeof(tum_line); }

// The first pass returns the contacts' needs: see tum_part.
TUM_KERNEL(uint32_t, tum_solve_contacts, tum_workspace *space, tum_pass pass);
TUM_KERNEL(void, tum_solve_joints, const tum_sim *sim, tum_workspace *space, tum_pass pass);

// `members` have their slots, counts and records set.
TUM_KERNEL(void, tum_load_members, const tum_sim *sim, tum_members *members, uint32_t count, const tum_pace *pace);
// Ends a substep: moves them, and unless it is the last, starts the next.
TUM_KERNEL(void, tum_advance_members, tum_members *members, uint32_t count, const tum_pace *pace, bool last);
TUM_KERNEL(void, tum_store_members, tum_sim *sim, const tum_members *members, const tum_part *part, tum_node *nodes,
           const tum_pace *pace);

typedef struct {
    w3 inverse_mass;
    wsym inverse_inertia;
} tum_mobility;

LANE_INLINE tum_mobility gather_mobility(void *const records[LANES]) {
    f8x4 a = f8_gather(records, RECORD(inverse_mass)), b = f8_gather(records, RECORD(inverse_inertia[1]));
    return (tum_mobility){w3_of(a), {a.w, b.x, b.y, b.z, b.w, f8_gather(records, RECORD(inverse_inertia[5])).x}};
}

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
            __builtin_prefetch((const char *)((const tum_ends *)bundle)->read[side][lane] + RECORD(first_velocity));
}

// Both bodies' velocities. `linear[side].w` is the strain, which rides along.
typedef struct {
    f8x4 linear[2];
    w3 angular[2];
} tum_velocities;

LANE_INLINE tum_velocities gather_motion(const tum_ends *ends, size_t linear, size_t angular) {
    return (tum_velocities){{f8_gather(ends->read[0], linear), f8_gather(ends->read[1], linear)},
                            {w3_of(f8_gather(ends->read[0], angular)), w3_of(f8_gather(ends->read[1], angular))}};
}

LANE_INLINE void scatter_motion(const tum_ends *ends, size_t linear, size_t angular, const tum_velocities *v) {
    UNROLLED for (int side = 0; side < 2; side++) {
        f8_scatter(ends->write[side], linear, v->linear[side]);
        f8_scatter(ends->write[side], angular, w3_with(v->angular[side], F8_ZERO));
    }
}

LANE_INLINE void scatter_velocities(const tum_ends *ends, const tum_velocities *v) {
    scatter_motion(ends, RECORD(velocity), RECORD(spin), v);
}

// Body a takes `impulse` and `angular_a`; body b takes the opposite of `impulse` and of `angular_b`.
LANE_INLINE void push_apart(tum_velocities *v, const tum_mobility mobility[2], w3 impulse, w3 angular_a, w3 angular_b) {
    v->linear[0] = w3_with(w3_add(w3_of(v->linear[0]), w3_mul(mobility[0].inverse_mass, impulse)), v->linear[0].w);
    v->linear[1] = w3_with(w3_sub(w3_of(v->linear[1]), w3_mul(mobility[1].inverse_mass, impulse)), v->linear[1].w);
    v->angular[0] = w3_add(v->angular[0], wsym_apply(mobility[0].inverse_inertia, angular_a));
    v->angular[1] = w3_sub(v->angular[1], wsym_apply(mobility[1].inverse_inertia, angular_b));
}

LANE_INLINE w3 relative_velocity(const tum_velocities *v, w3 arm_a, w3 arm_b) {
    return w3_sub(w3_add(w3_of(v->linear[0]), w3_cross(v->angular[0], arm_a)),
                  w3_add(w3_of(v->linear[1]), w3_cross(v->angular[1], arm_b)));
}

LANE_INLINE void report_strain(tum_velocities *v, f8 strain) {
    strain = f8_min(strain, f8_splat(1e9f));
    UNROLLED for (int side = 0; side < 2; side++) v->linear[side].w = f8_max(v->linear[side].w, strain);
}
