// A gear holds one joint's coordinate at `ratio` times another's, plus `offset`.
//
// It is kept with the joints, whose ids and names it shares, but it is in its two joints' lists and in no body's. Its
// own `body` names each joint's first, for events and for deciding who may see it.
#pragma once
#include "core/bodies/joint_store.h"

// `later` holds the types of joints that are about to be made, of which the first will have the id `first_later`.
bool tum_check_gear(const tum_joint_store *joints, const tum_joint_def *def, tum_id first_later,
                    const tum_joint_type *later, uint32_t later_count, tum_error *error);
// Checks a definition, and fills in a gear from its joints' present coordinates.
bool tum_gear_from_def(const tum_joint_store *joints, const tum_joint_def *def, tum_joint *gear, tum_error *error);
