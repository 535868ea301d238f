// The kinds of constraint, each of which the solver has a kernel for.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "core/bodies/joint_kinds.h"

// In the order that they are solved within a colour. Contacts with fewer points can share a bundle with those before.
typedef enum {
    TUM_FOUR_POINT_CONTACT,
    TUM_THREE_POINT_CONTACT,
    TUM_TWO_POINT_CONTACT,
    TUM_ROLLING_CONTACT, // one point, with rolling resistance
    TUM_ONE_POINT_CONTACT,
    TUM_CONTACT_KINDS,
    TUM_PLAIN_BALL_JOINT = TUM_CONTACT_KINDS,
    TUM_GENERAL_JOINTS, // add a tum_joint_type
    TUM_CONSTRAINT_KINDS = TUM_GENERAL_JOINTS + TUM_JOINT_TYPES,
} tum_constraint_kind;

static inline bool tum_is_contact_kind(uint32_t kind) { return kind < TUM_CONTACT_KINDS; }
