// Bodies as the solver holds them through a tick.
#pragma once
#include <stddef.h>

#include "core/contacts/pairs.h"
#include "core/solver/plan.h"
#include "core/solver/step_context.h"

// Kernels gather these into lanes four floats at a time, so each vector has a scalar that travels with it. A body is
// *isotropic* if its mass and its inertia are each the same in every direction, as a ball's and a cube's are. A
// contact between two such needs only their first cache lines. All is in world axes.
typedef struct {
    _Alignas(64) v3 velocity;
    float inverse_mass; // along x
    v3 spin;
    float inverse_inertia; // xx
    v3 shift;              // of the centre, since the tick began
    float embedded;        // 1 if it is deep in something immovable
    v3 turn;               // the rotation vector, since the tick began
    float error;           // its worst constraint's: see `constraint_error` in tum_body

    quat rotation;
    float other_inertia[5]; // yy, zz, xy, xz and yz of the inverse inertia
    float other_mass[2];    // the inverse mass along y and z
    float anisotropic;      // 1 or 0
    v3 acceleration;        // from gravity and forces; zero if it was supported in the last tick
    float size;             // twice its radius, or infinity if constraints don't move it

    v3 start_velocity; // these three as the tick began
    float island_mass;
    _Alignas(16) v3 start_spin;
    _Alignas(16) dv3 center;
} tum_solver_body;

#define BODY(field) offsetof(tum_solver_body, field)

// For a scalar that is gathered as the fourth of the floats that start at `first`.
#define TUM_ASSERT_FOURTH(type, first, fourth)                                                                         \
    _Static_assert(offsetof(type, fourth) == offsetof(type, first) + 3 * sizeof(float), #fourth " goes with " #first)

TUM_ASSERT_FOURTH(tum_solver_body, velocity, inverse_mass);
TUM_ASSERT_FOURTH(tum_solver_body, spin, inverse_inertia);
TUM_ASSERT_FOURTH(tum_solver_body, shift, embedded);
TUM_ASSERT_FOURTH(tum_solver_body, turn, error);
TUM_ASSERT_FOURTH(tum_solver_body, other_inertia[4], anisotropic);
TUM_ASSERT_FOURTH(tum_solver_body, acceleration, size);
TUM_ASSERT_FOURTH(tum_solver_body, start_velocity, island_mass);
_Static_assert(BODY(other_mass) == BODY(other_inertia[4]) + sizeof(float), "they are gathered together");
_Static_assert(BODY(velocity) == 0 && BODY(spin) == 16, "the two velocities are loaded as one vector");
_Static_assert(BODY(shift) == 32 && BODY(turn) == 48, "and so are the two displacements");
_Static_assert(BODY(center) >= BODY(start_spin) + 4 * sizeof(float), "storing start_spin writes a fourth float");

// Stands for every body that is not moving.
extern const tum_solver_body TUM_IMMOVABLE;

// Eight solver bodies, with the rest of their state, which no constraint reads.
typedef struct {
    _Alignas(64) tum_solver_body *bodies; // the first of eight
    uint32_t slots[LANES];
    uint32_t count;         // lanes in use
    uint32_t fixed_inertia; // lanes whose inertia in the world doesn't turn with them: locked or kinematic
    bool isotropic;         // all are, and none has a fixed inertia, so none has a gyroscopic term
    bool damped;
    f8 previous[LANES]; // each body's first eight floats, its velocities, as the last substep left them
    wquat rotation;
    w3 momentum, spin_per_momentum;
    f8 linear_kept, angular_kept; // the share of velocity that a substep's damping leaves
} tum_body_bundle;

// From the shards, with the first substep's gravity and forces already added.
TUM_KERNEL(void, tum_load_bodies, const tum_body_store *store, tum_body_bundle *bundles, uint32_t count,
           const tum_step_context *step);
// Ends a substep: moves them, and unless it is the last, warm starts the next.
TUM_KERNEL(void, tum_integrate_bodies, tum_body_bundle *bundles, uint32_t count, const tum_step_context *step,
           bool last);
// Back to the shards, with a sweep of the fast ones. `nodes` are theirs, and get the outcomes.
TUM_KERNEL(void, tum_store_bodies, const tum_pair_store *pairs, const tum_body_bundle *bundles, uint32_t count,
           tum_node *nodes, const tum_step_context *step);

// ---- For the kernels

// How a body responds to an impulse.
typedef struct {
    w3 inverse_mass;
    wsym inverse_inertia;
    f8 anisotropic;
} tum_mobility;

// The two numbers that are given come with the velocities, and are all that an isotropic body has.
LANE_INLINE tum_mobility gather_mobility(void *const bodies[LANES], f8 inverse_mass, f8 inverse_inertia) {
    f8x4 a = f8_gather(bodies, BODY(other_inertia));
    f8x4 b = f8_gather(bodies, BODY(other_inertia[4]));
    return (tum_mobility){
        .inverse_mass = {inverse_mass, b.y, b.z},
        .inverse_inertia = {.xx = inverse_inertia, .yy = a.x, .zz = a.y, .xy = a.z, .xz = a.w, .yz = b.x},
        .anisotropic = b.w};
}
