// Kinematic bodies that follow keyframes. Each tick aims afresh at where the path will be, so nothing drifts.
#pragma once
#include "core/controllers/controller.h"
#include "core/controllers/push_effects.h"

typedef struct {
    tum_id id;
    tum_keyframes *path;
    double time; // s into its cycle, which for a bounce is there and back
    bool wraps;  // within a step: it ends this tick by jumping back to the start
} tum_path_follower;

typedef struct {
    tum_controller controller;
    tum_push_effects *effects;
    TUM_ARRAY(tum_path_follower) all; // by ascending id
} tum_paths;

void tum_paths_init(tum_paths *paths, tum_push_effects *effects);

// NULL unless that body has a path.
tum_path_follower *tum_find_follower(const tum_paths *paths, tum_id id);
// Starts a body on a copy of a path that has been checked.
tum_path_follower *tum_start_path(tum_paths *paths, tum_id id, const tum_keyframes *path);
// The body need not have one.
void tum_end_path(tum_paths *paths, tum_id id);
// Moves a whole path as one rigid thing, such that the first pose goes to the second.
void tum_carry_path(tum_keyframes *path, dv3 from, quat from_rotation, dv3 to, quat to_rotation);
// s: once through, or for a bounce, there and back.
double tum_path_cycle(const tum_keyframes *path);
