// Where jointed bodies were, part way through the tick that they have just taken.
//
// Only the ends of their paths are known. Taking each body a share of its own way would open a joint by up to an eighth
// of its arm times the square of its turn. So each joint's relative pose is interpolated instead, outwards from what
// holds the linkage or else from its heaviest body. That keeps every joint of a tree shut.
#pragma once
#include "core/bodies/joint_store.h"

typedef struct {
    uint32_t index;
    pose start, end, between; // of its centre and principal axes, from the first member's start
    bool is_placed;           // `between` is known
    v3 travel, turn;          // from its start to `between`
} tum_linkage_member;

// Zero is an empty one.
typedef struct {
    const tum_joint_store *joints;
    TUM_ARRAY(tum_linkage_member) members;
    tum_table places;  // among the members, by body index
    tum_indices order; // scratch: members, as they are placed
    dv3 origin;
    bool is_held; // by a joint to something that is not a member
} tum_linkage;

void tum_linkage_free(tum_linkage *linkage);
// Lists a body, first, and the awake dynamic ones that joints connect to it. Returns false if there are more than
// `most`.
bool tum_list_linkage(tum_linkage *linkage, const tum_joint_store *joints, uint32_t index, uint32_t most);
// Sets each member's `travel` and `turn` to what they were at that fraction of the tick, when the first met `obstacle`.
// Unless they are held, they then all go on with that, or with their own centre of mass if it is one of them. Returns
// the widest gap that this leaves in a loop, over its smaller body's radius.
float tum_shorten_paths(tum_linkage *linkage, float fraction, const tum_body *obstacle);
