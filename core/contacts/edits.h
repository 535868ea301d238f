// Adding, changing and removing bodies and joints between steps, with all that follows for fat AABBs, pairs and sleep.
#pragma once
#include "core/contacts/pairs.h"

// The body takes over the caller's hold on `props`. Returns its index.
uint32_t tum_add_body(tum_pair_store *pairs, tum_id id, const tum_body_properties *props, const tum_rigid_state *state);
// Its joints must have gone. Wakes what it touched.
void tum_remove_body(tum_pair_store *pairs, uint32_t index);
// Gives it new properties, as tum_add_body takes them, and a new state. Thaws and wakes it, and wakes what it touched.
void tum_change_body(tum_pair_store *pairs, uint32_t index, const tum_body_properties *props,
                     const tum_rigid_state *state);

// Each wakes the joint's bodies, and lets them collide or not.
uint32_t tum_add_joint(tum_pair_store *pairs, const tum_joint *joint);
void tum_remove_joint(tum_pair_store *pairs, uint32_t index);
void tum_set_joint_options(tum_pair_store *pairs, uint32_t index, const tum_joint_options *options);
// This only wakes them.
void tum_wake_joint(tum_pair_store *pairs, const tum_joint *joint);
