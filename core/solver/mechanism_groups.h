// Packs a batch's mechanisms into groups of up to eight that have one topology.
#pragma once
#include "core/solver/workspace.h"

static inline const tum_mechanism *tum_mechanism_at(const tum_plan *plan, const tum_batch *batch, uint32_t number) {
    return &plan->mechanisms->all.items[plan->batch_mechanisms.items[batch->first_mechanism + number].item];
}

// Its gears follow its joints.
static inline tum_joint *tum_joint_of_mechanism(const tum_plan *plan, const tum_mechanism *mechanism, uint32_t number) {
    return tum_joint_at(plan->mechanisms->store, plan->mechanisms->joints.items[mechanism->first_joint + number]);
}

// With every lane spare.
void tum_start_group(tum_mechanism_group *group, const tum_topology *t, tum_arena *arena, tum_contact *blank);
// The batch's first body is in lane `first_lane` of `bundles`, and the others follow. `kinematic` is the next copy of a
// kinematic body.
void tum_add_to_group(tum_mechanism_group *group, const tum_plan *plan, const tum_batch *batch,
                      const tum_mechanism *mechanism, tum_body_bundle *bundles, uint32_t first_lane,
                      tum_solver_body **kinematic);

bool tum_has_kinematic_anchors(const tum_plan *plan, const tum_mechanism *mechanism);
// Adds a slot for each end of a mechanism's joint that is on a moving kinematic body.
void tum_copy_kinematic_anchors(const tum_plan *plan, const tum_batch *batch, tum_indices *slots);
// Once the workspace has its bodies. `kinematic` is the copy for the first of those slots.
void tum_pack_groups(const tum_plan *plan, tum_workspace *space, tum_solver_body *kinematic, tum_arena *arena);
