// Bodies as the solver holds them through a tick.
#pragma once
#include <stddef.h>

#include "core/base/wide.h"
#include "core/solver/step_context.h"

// What a body's constraints found in a tick. Kernels gather it as one.
typedef struct {
    _Alignas(16) float error; // of the worst, as a multiple of what is allowed
    float load;               // N: on the most loaded contact
    // The error of a contact that it rocks on, which counts only if it rocks freely. -1 if it leans on another body.
    float rocking;
    float layers; // how many bodies are stacked on it, face on face
} tum_strain;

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
    float cornered;        // 1, or 0 for a ball, whose surface doesn't move as it turns

    quat rotation;
    float other_inertia[5]; // yy, zz, xy, xz and yz of the inverse inertia
    float other_mass[2];    // the inverse mass along y and z
    // 0 if it is isotropic. If it is slender and is rotated at each substep, the ratio of its moments. Otherwise 1.
    float anisotropic;
    // From gravity and forces, if it is falling freely: nothing soft held it in the last tick. Otherwise zero. Such a
    // body takes half a substep's acceleration at each end of the tick (velocity Verlet), so that its path is exact.
    v3 acceleration;
    float size; // twice its radius, or infinity if constraints don't move it

    v3 start_velocity; // these two as the tick began
    float borne_mass;  // kg: what is behind it in an impact: a falling stack, its mechanism, or for a net its island
    _Alignas(16) v3 start_spin;
    float layers; // those of its `strain` in the last tick
    tum_strain strain;
    float heaviest; // kg: in its island
    float jointed;  // 1 or 0, so that it is gathered with that
    uint32_t slot;
    bool grounded, supported, driven; // its island is
} tum_solver_body;

#define BODY(field) offsetof(tum_solver_body, field)

// For a scalar that is gathered as the fourth of the floats that start at `first`.
#define TUM_ASSERT_FOURTH(type, first, fourth)                                                                         \
    _Static_assert(offsetof(type, fourth) == offsetof(type, first) + 3 * sizeof(float), #fourth " goes with " #first)

TUM_ASSERT_FOURTH(tum_solver_body, velocity, inverse_mass);
TUM_ASSERT_FOURTH(tum_solver_body, spin, inverse_inertia);
TUM_ASSERT_FOURTH(tum_solver_body, shift, embedded);
TUM_ASSERT_FOURTH(tum_solver_body, turn, cornered);
TUM_ASSERT_FOURTH(tum_solver_body, other_inertia[4], anisotropic);
TUM_ASSERT_FOURTH(tum_solver_body, acceleration, size);
TUM_ASSERT_FOURTH(tum_solver_body, start_velocity, borne_mass);
_Static_assert(BODY(other_mass) == BODY(other_inertia[4]) + sizeof(float), "they are gathered together");
_Static_assert(BODY(velocity) == 0 && BODY(spin) == 16, "the two velocities are loaded as one vector");
_Static_assert(BODY(shift) == 32 && BODY(turn) == 48, "and so are the two displacements");
_Static_assert(BODY(start_spin) == BODY(start_velocity) + 16, "and the two that the tick began with");
TUM_ASSERT_FOURTH(tum_solver_body, start_spin, layers);

// Stands for every body that is not moving.
extern const tum_solver_body TUM_IMMOVABLE;

// The spin that an angular impulse gives it.
static inline v3 tum_spin_from(const tum_solver_body *body, v3 impulse) {
    const float *other = body->other_inertia;
    return (v3){body->inverse_inertia * impulse.x + other[2] * impulse.y + other[3] * impulse.z,
                other[2] * impulse.x + other[0] * impulse.y + other[4] * impulse.z,
                other[3] * impulse.x + other[4] * impulse.y + other[1] * impulse.z};
}

static inline v3 tum_inverse_mass_of(const tum_solver_body *body) {
    return (v3){body->inverse_mass, body->other_mass[0], body->other_mass[1]};
}

// ---- For the kernels

// The inverse principal moments as constraints find them. A needle is made heavier about its own axis, since a tensor
// in world axes, in floats, can't hold a ratio of more than this.
LANE_INLINE w3 limit_inverse_moments(w3 inverse_moments) {
    const float most_ratio = 1e4f;
    return w3_min(inverse_moments, w3_uniform(most_ratio * w3_smallest(inverse_moments)));
}

// How a body responds to an impulse.
typedef struct {
    w3 inverse_mass;
    wsym inverse_inertia;
    wf anisotropic;
} tum_mobility;

// The two numbers that are given come with the velocities, and are all that an isotropic body has.
LANE_INLINE tum_mobility gather_mobility(void *const bodies[LANES], wf inverse_mass, wf inverse_inertia) {
    wf4 a, b;
    wf_gather_eight(bodies, BODY(other_inertia), &a, &b);
    return (tum_mobility){
        .inverse_mass = {inverse_mass, b.y, b.z},
        .inverse_inertia = {.xx = inverse_inertia, .yy = a.x, .zz = a.y, .xy = a.z, .xz = a.w, .yz = b.x},
        .anisotropic = b.w};
}
