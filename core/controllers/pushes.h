// The controller for pushes. It keeps those that are scheduled or lasting; push_effects.h carries them out.
#pragma once
#include "core/controllers/controller.h"
#include "core/controllers/push_effects.h"

typedef struct {
    tum_push push; // owns its key. Once it has started, a point is local, and `ticks` counts down.
    bool started;
    bool ended; // it is only waiting to be dropped from the list
} tum_held_push;

typedef struct {
    tum_controller controller;
    tum_push_effects effects;
    uint32_t most, most_per_sender;

    TUM_ARRAY(tum_held_push) held; // in the order that they came
    uint32_t count;                // of those that have not ended
    tum_table replaceable;         // those that have started, by what would replace them
    tum_table capped_counts;       // how many of players' pushes each sender, and each body, has
} tum_pushes;

// `most` and `most_per_sender` limit those that are held at once.
void tum_pushes_init(tum_pushes *pushes, tum_pair_store *pairs, uint32_t most, uint32_t most_per_sender);

// Checks its numbers alone.
bool tum_check_push(const tum_push *push, tum_error *error);
// Checks it against the world too, and starts it if it is due.
bool tum_add_push(tum_pushes *pushes, const tum_push *push, tum_error *error);
// Adds one to the list as it is, taking over its key.
void tum_hold_push(tum_pushes *pushes, tum_held_push held);

// Ends the lasting pushes of one sender, or of `all`. One-tick pushes still act.
void tum_drop_senders_pushes(tum_pushes *pushes, bool all, uint64_t sender);
// Ends all that players have asked of a body, since it has a new owner.
void tum_cancel_players_pushes(tum_pushes *pushes, tum_id body);
// Ends a body's move, and unless `keep_walk` its walk, since a command has taken over its motion.
void tum_cancel_moves(tum_pushes *pushes, tum_id body, bool keep_walk);
// The walk that a character is on, or NULL.
const tum_push *tum_walk_of(const tum_pushes *pushes, tum_id body);
// The drive that a vehicle is under, or NULL.
const tum_push *tum_drive_of(const tum_pushes *pushes, tum_id body);
