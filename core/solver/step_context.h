// The method: substepped Gauss-Seidel with one pass a substep (Macklin and others, 2019), over soft constraints
// (Catto, 2011), with warm starting and speculative contacts.
//
// A constraint is a set of *rows*. For one row, let v be its rate (the relative velocity along it), x its position
// error, K its inverse effective mass, and l its impulse in a substep of length h. The solver finds the l for which
//
//     v + bias_rate * x + softness * K * l = 0.
//
// Under a steady load v is 0, so the force l / h is -x bias_rate / (softness K h): the row is a spring. One pass a
// substep is stable in a stack of any height while bias_rate * h < softness. It is set to half of that, which makes
// the stiffness 1 / (2 K h^2) whatever the softness. So substeps buy stiffness, and softness only sets the damping.
//
// A pass changes l by the amount that meets that equation, and then clamps l to the row's limits:
//
//     change = -(v + bias_rate * x + softness * K * l) / ((1 + softness) K).
//
// In Box2D's terms, massScale is 1 / (1 + softness) and impulseScale is softness / (1 + softness). The kernels call
// softness * K the row's *compliance*. It is in 1/kg, like K: a speed for each unit of impulse, and not XPBD's m/N.
//
// Every row keeps its l from one substep to the next, and a pass finds only the change. Warm starting has no pass of
// its own after the first: the impulses that it would apply are just those that the last substep applied, so each
// body repeats its own last change of velocity, which includes gravity's.
#pragma once
#include "core/base/maths.h"
#include "core/contacts/conveyed.h"
#include "core/solver/jams.h"
#include "core/solver/tuning.h"

// m/s^2.
static inline float tum_reference_gravity(v3 gravity) { return f_max(v3_length(gravity), TUNING.least_gravity); }

// What every kernel needs of a batch's tick.
typedef struct {
    float dt;           // s: the tick
    float h, inverse_h; // s: the substep
    uint32_t substeps;
    float softness;  // see above; no unit
    float bias_rate; // per s
    v3 gravity;
    v3 down;                       // its direction, or zero
    float reference_gravity;       // from tum_reference_gravity
    bool is_lowering_tick;         // see effort.h
    bool has_joints, has_contacts; // the second is always true in a split island
    const tum_conveyed *conveyed;  // NULL if no contact is on a conveyor
    // Both are NULL in a batch that worlds share, which has no contacts. The second also is if nothing could jam.
    const struct tum_plan *plan;
    const tum_jams *jams;
} tum_step_context;

// The passes of a tick, in order. To *relax* is to solve the velocities again once the bodies have moved, without the
// springs' bias.
typedef enum {
    TUM_PREPARE,     // fills in the bundles, and applies the last tick's forces
    TUM_SUBSTEP,     // one for each substep; the bodies move after each
    TUM_DEPENETRATE, // only if some contact is deep: moves bodies apart, and leaves their velocities alone
    TUM_RELAX,       // rigid: takes away the speed that pushing out of overlaps gave
} tum_pass_kind;

typedef struct {
    tum_pass_kind kind;
    uint32_t number; // of a substep
    bool last;       // likewise
} tum_pass;

// The flags called `extras`: what preparing may find that calls for more work than usual.
enum { TUM_HAS_IMPACTS = 1, TUM_HAS_OVERLAPS = 2 };
