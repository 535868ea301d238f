// A *mechanism* is a set of dynamic bodies that joints connect. These are the awake ones that are solved directly. The
// list follows from the state alone, and is kept until a jointed body changes its slot or a joint its layout.
#pragma once
#include "core/bodies/joint_store.h"
#include "core/solver/topology.h"

typedef struct {
    const tum_topology *topology;
    uint32_t first_joint, first_slot; // in the list's arrays, each in its topology's order
} tum_mechanism;

// Zero is an empty one.
typedef struct {
    const tum_joint_store *store;
    TUM_ARRAY(tum_mechanism) all; // those of one topology are together
    tum_indices joints;           // their indices in the store
    tum_indices slots;
    TUM_ARRAY(bool) is_direct; // by slot: whether a jointed body is in one of them

    TUM_ARRAY(tum_topology *) topologies;
    tum_table topologies_by_hash;

    // Scratch.
    tum_indices numbers; // by slot: a body's place in its mechanism, or TUM_NONE until it is reached
    tum_ranking ranking;
    TUM_ARRAY(tum_topology_joint) description;
    TUM_ARRAY(tum_mechanism) unsorted;
} tum_mechanism_list;

void tum_mechanism_list_free(tum_mechanism_list *list);
// `awake` holds the index of every joint that has an awake dynamic body.
void tum_list_mechanisms(tum_mechanism_list *list, const tum_joint_store *store, const tum_indices *awake);
