// Recent poses, for queries into the past. A body at rest costs nothing: when it wakes or is moved, its pose is
// written back into the frames that it slept through. A *frame* holds one step.
#pragma once
#include "core/collision/tree.h"
#include "core/world/world.h"

enum { TUM_MOST_PAST_POSES = 4000000 }; // beyond this the oldest frames go early

// One body through one step: the path of its centre of mass, and its own frame's turn about that. A change of motion,
// shape or mass may since have moved the centre within the body, so `pivot` says where it was.
typedef struct {
    dv3 center;
    v3 shift, pivot;
    quat from, to;
    tum_id id;
} tum_past_pose;

typedef struct {
    TUM_ARRAY(tum_past_pose) poses;
    TUM_ARRAY(tum_proxy) proxies; // with `tree`, made by the first query that needs them
    tum_tree tree;
    uint64_t shape_changes; // the history's, when they were made
} tum_frame;

typedef struct {
    TUM_ARRAY(tum_frame) frames;       // oldest first; the last is the step that gave the present tick
    tum_frame open;                    // being recorded
    TUM_ARRAY(uint64_t) resting_since; // by body index: a tick, or 0 if it is past the end
    uint64_t pose_count;
    uint64_t shape_changes; // counts the changes to bodies' sizes, which leave the frames' trees out of date
} tum_history;

void tum_history_free(tum_history *history);
// Before anything moves, and after, but before bodies go to sleep.
void tum_begin_frame(tum_world *world);
void tum_end_frame(tum_world *world);
// Drops the frames that the settings no longer cover.
void tum_trim_history(tum_world *world);
// Call when a body that is not awake is made or moved, or one falls asleep.
void tum_note_rest(tum_world *world, uint32_t index);
uint64_t tum_resting_since(const tum_history *history, uint32_t index);
// The body store's `before_rest_ends`; `context` is the world.
void tum_write_back_rest(void *context, uint32_t index);
void tum_archive_history(tum_archive *archive, tum_world *world);
