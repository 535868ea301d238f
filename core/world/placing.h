// Placing jointed bodies. Commands only note what they changed; the next step begins by moving the rest of each
// assembly so that its joints hold again. That is geometry alone, so nothing gains speed by it.
#pragma once
#include "core/bodies/joint_store.h"

// A jointed body as it was before the commands since the last step.
typedef struct {
    tum_id body;
    tum_id last_joint; // when it was first moved: any later joint was made at its new pose
    dv3 position;
    quat rotation;
    v3 velocity;
    bool moved;          // a command gave it another pose
    bool has_velocity;   // or other velocities
    bool has_open_joint; // it was given a joint whose anchors are apart, or a gear that may not hold yet
} tum_placement;

typedef struct {
    TUM_ARRAY(tum_placement) list;
    tum_table by_body;
} tum_placements;

struct tum_world;

void tum_placements_free(tum_placements *placements);
// NULL if it has none.
tum_placement *tum_find_placement(const tum_placements *placements, tum_id body);
void tum_add_placement(tum_placements *placements, tum_placement placement);
void tum_forget_placement(tum_placements *placements, tum_id body);

// Call just before a command changes a body's pose or velocities.
void tum_note_placement(struct tum_world *world, uint32_t index, bool moves, bool sets_velocity);
// Call when a command has made a joint.
void tum_note_new_joint(struct tum_world *world, uint32_t index);
// A joint's coordinate, with the whole turns that it will take if one of its bodies has been placed.
float tum_joint_value(const struct tum_world *world, const tum_joint *joint);
// In joint_placing.c. Once these bodies' assemblies hold, moves the joints that are geared to theirs.
void tum_place_geared_partners(struct tum_world *world, const tum_placements *placements);
// First thing in a step.
void tum_place_assemblies(struct tum_world *world);
