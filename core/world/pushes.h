// The pushes that are waiting or lasting: forces, impulses, moves and walks.
#pragma once
#include "core/base/archive.h"
#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/world/joint_inputs.h"
#include "core/world/world.h"

typedef struct {
    tum_push push; // owns its key. Once started, a point is local, and `ticks` counts down.
    bool started;
    bool spent; // it is only waiting to be swept away
} tum_held_push;

enum { TUM_ALLOWANCE_PERIODS = 10 }; // in a second

// What players' impulses have used of a body's allowance, in each recent period.
typedef struct {
    tum_id body;
    uint64_t period; // the newest
    float linear[TUM_ALLOWANCE_PERIODS + 1], angular[TUM_ALLOWANCE_PERIODS + 1];
} tum_allowance;

typedef struct {
    uint32_t index; // of the body
    v3 force, torque;
} tum_capped_sum;

typedef struct {
    TUM_ARRAY(tum_held_push) held; // in the order that they came
    uint32_t count;                // of those not spent
    tum_table replaceable;         // started ones, by what would replace them
    tum_table per_sender;          // how many capped ones each sender has
    TUM_ARRAY(tum_allowance) allowances;
    tum_table allowances_by_body;
    TUM_ARRAY(tum_capped_sum) sums; // within a step
    tum_table sums_by_body;
    tum_joint_inputs joint_inputs;
} tum_pushes;

// Before a step, and after it.
void tum_apply_pushes(tum_world *world);
void tum_expire_pushes(tum_world *world);
// Ends a body's move, and unless `keep_walk` its walk, since a command has taken over its motion.
void tum_cancel_steering(tum_world *world, tum_id body, bool keep_walk);
// Ends all that players have asked of a body, since it has a new owner.
void tum_cancel_players_pushes(tum_world *world, tum_id body);
// The walk that a character is on, or NULL.
const tum_push *tum_walk_order(const tum_world *world, tum_id body);
void tum_pushes_free(tum_pushes *pushes);
void tum_archive_pushes(tum_archive *archive, tum_world *world);

// ---- Between pushes.c, which keeps them, and push_effects.c, which carries them out

bool tum_check_push(const tum_push *push, tum_error *error);
// Adds one to the list, taking over its key.
void tum_hold_push(tum_world *world, tum_held_push held);
// Marks the spot that a force acts on, from the body's present pose.
void tum_pin_force(const tum_world *world, uint32_t body, tum_push *push);
void tum_deliver_impulse(tum_world *world, uint32_t body, const tum_push *push);
void tum_exert_force(tum_world *world, uint32_t body, const tum_push *push);
// Applies the sums of players' forces, once all have been exerted.
void tum_exert_capped_forces(tum_world *world);
void tum_steer_to_goal(tum_world *world, uint32_t body, const tum_push *push);
void tum_stop_steering(tum_world *world, uint32_t body, const tum_push *push);
void tum_expire_allowances(tum_world *world);
