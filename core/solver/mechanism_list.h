// A *mechanism* is a set of dynamic bodies that joints and gears connect. These are the awake ones that are solved
// directly. The list follows from the state alone, and is kept until a jointed body changes its slot or a joint its
// layout.
//
// Gears are only ever solved directly. So in an assembly that is too tangled for that, the geared joints alone make
// mechanisms, called *trains*, and the others are iterated around them as contacts are.
#pragma once
#include "core/bodies/joint_store.h"
#include "core/solver/topology.h"

typedef struct {
    const tum_topology *topology;
    uint32_t first_joint, first_slot; // in the list's arrays, each in its topology's order
} tum_mechanism;

// Which of a body's joints are in a mechanism.
enum { TUM_NO_JOINTS_DIRECT, TUM_ALL_JOINTS_DIRECT, TUM_GEARED_JOINTS_DIRECT };

// Zero is an empty one.
typedef struct {
    const tum_joint_store *store;
    TUM_ARRAY(tum_mechanism) all; // those of one topology are together
    tum_indices joints;           // their indices in the store; each mechanism's gears follow its joints
    tum_indices slots;
    TUM_ARRAY(uint8_t) direct; // by the slot of a jointed body
    tum_indices gears;         // of them all
    tum_indices tangled_gears; // of trains that are themselves too tangled, which break

    TUM_ARRAY(tum_topology *) topologies;
    tum_table topologies_by_hash;

    // Scratch.
    tum_indices numbers; // by slot: a body's place in its mechanism, or TUM_NONE until it is reached
    tum_ranking ranking, gear_ranking;
    tum_indices tangled_slots;
    tum_topology_description description;
    TUM_ARRAY(tum_mechanism) unsorted;
} tum_mechanism_list;

void tum_mechanism_list_free(tum_mechanism_list *list);
// `awake` holds the index of every joint that has an awake dynamic body.
void tum_list_mechanisms(tum_mechanism_list *list, const tum_joint_store *store, const tum_indices *awake);
