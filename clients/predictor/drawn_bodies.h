// Where to draw the predicted bodies: between two ticks, and never with a jump that the world didn't have.
//
// A jump is turned into an offset from the true pose, which then decays. There are two kinds. A *correction* comes when
// a replay ends elsewhere than the prediction had. A *handover* comes when a body starts or stops being predicted, and
// so moves between the future and the past that the others are drawn in.
#pragma once
#include "core/base/table.h"
#include "core/world/groups.h"

typedef struct {
    v3 shift;
    v3 turn; // a rotation vector, in world axes
} tum_pose_offset;

typedef struct {
    tum_id id;
    bool is_predicted;
    tum_frame_pose before, after; // at the world's last two ticks
    v3 velocity;
    tum_pose_offset correction, handover;

    bool has_jumped;    // it was teleported as it came in, so it has no handover
    bool was_predicted; // when it was last drawn
    bool is_undrawn;    // since the last frame began
    tum_frame_pose drawn;
    double unpredicted_s; // how long it has not been predicted

    // During a replay: where it was before.
    bool has_former;
    tum_frame_pose former;
} tum_drawn_body;

// Zero has no bodies.
typedef struct {
    TUM_ARRAY(tum_drawn_body) bodies;
    tum_indices ids; // of those, in the same order
    tum_table by_id;
    float share; // of the way from `before` to `after`
} tum_drawn_bodies;

void tum_drawn_bodies_free(tum_drawn_bodies *drawn);
tum_drawn_body *tum_find_drawn_body(const tum_drawn_bodies *drawn, tum_id id);

// Makes the movable bodies of this world the predicted ones. Those in `teleported`, a set of ids, will jump.
void tum_choose_drawn_bodies(tum_drawn_bodies *drawn, const tum_world *world, const tum_table *teleported);
// After each step, and with `is_first` for a world that has taken none.
void tum_record_poses(tum_drawn_bodies *drawn, const tum_world *world, bool is_first);

// Around a replay: the corrections become what keeps each body where it was.
void tum_begin_corrections(tum_drawn_bodies *drawn);
void tum_end_corrections(tum_drawn_bodies *drawn);

// Lets the offsets decay, and forgets the bodies that have been handed back. `span_s` is how far ahead of
// the others the predicted ones are drawn.
void tum_fade_offsets(tum_drawn_bodies *drawn, double elapsed_s, double span_s);
// From the pose that interpolation gives it.
tum_frame_pose tum_pose_to_draw(const tum_drawn_bodies *drawn, tum_drawn_body *body, tum_frame_pose interpolated);
