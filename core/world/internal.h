// The inside of a world, for the files of this folder. It owns each stage's state and wires them together; no stage
// knows of the world, or of any stage above it.
#pragma once
#include "core/contacts/narrow_phase.h"
#include "core/contacts/pair_search.h"
#include "core/controllers/barnes_hut.h"
#include "core/controllers/characters.h"
#include "core/controllers/fluids.h"
#include "core/controllers/joint_drives.h"
#include "core/controllers/paths.h"
#include "core/controllers/vehicles.h"
#include "core/solver/solver.h"
#include "core/world/catalog.h"
#include "core/world/group_store.h"
#include "core/world/placing.h"
#include "core/world/query_traversal.h"
#include "core/world/world.h"

// A body's name, owner and data. Few bodies have any.
typedef struct tum_label {
    char *name, *owner;
    uint8_t *data;
    uint32_t data_size;
} tum_label;

struct tum_world {
    tum_world_config config;
    tum_tick tick;

    // core/bodies
    tum_body_store bodies;
    tum_joint_store joints;
    // core/contacts
    tum_broad_phase broad;
    tum_pair_store pairs;
    tum_pair_search search;
    tum_constraint_graph graph;
    tum_narrow_phase narrow;
    // core/solver
    tum_solver *solver;
    // core/controllers
    tum_pushes pushes;
    tum_barnes_hut mutual_gravity;
    tum_vehicles vehicles;
    tum_paths paths;
    tum_fluids fluids;
    tum_characters characters;
    tum_joint_inputs joint_inputs;
    tum_joint_drives joint_drives;
    TUM_ARRAY(tum_controller *) controllers; // in the order that they act

    tum_id last_body, last_joint;
    tum_table bodies_by_name, joints_by_name;
    tum_catalog catalog;
    tum_group_store groups;
    tum_placements placements;
    tum_history history;
    tum_ghosts ghosts;
    uint8_t *annex;
    size_t annex_size;

    // Results that callers are lent.
    tum_events events; // of the last step
    tum_indices found; // the last overlap's ids
    tum_changes taken_changes;
    uint64_t phase_ns[TUM_PHASES];
    uint64_t stepped_ns; // when the last step ended, or 0

    tum_ranking scratch;
    tum_indices deactivated; // within a step
};

// Enters a body that the store already holds in the world's own records. Takes over `label`'s contents.
void tum_register_body(tum_world *world, uint32_t index, tum_label label);
// Takes NULL.
void tum_free_label(tum_label *label);

// Starts a body on its definition's path.
void tum_begin_path(tum_world *world, tum_id id, const tum_body_def *def);
// Before a change is checked: a body that is no longer kinematic loses its path, and one whose path is cleared stops.
void tum_keep_path_consistent(const tum_body_def *before, tum_body_def *after);
// Once the change has been made.
void tum_update_path(tum_world *world, tum_id id, const tum_body_def *before, const tum_body_def *after);

// As tum_register_body, for a joint, which owns its name and owner.
void tum_register_joint(tum_world *world, uint32_t index);
void tum_discard_joint(tum_world *world, uint32_t index);

// 0 for TUM_NONE, which stands for the world.
static inline tum_id tum_body_id(const tum_world *world, uint32_t index) {
    return index == TUM_NONE ? 0 : tum_body_at(&world->bodies, index)->id;
}
