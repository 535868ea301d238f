// Each body's box in the broad phase: roomy enough to last several ticks, and filed in the tree for its kind.
// An awake body that collides with nothing has no box.
#pragma once
#include "core/dynamics/sim.h"

// A float box that holds `relative` moved to `origin`, whatever the rounding.
aabb tum_box_in_world(dv3 origin, aabb relative);

// Makes its box anew from where it is now, and has the next step find its pairs.
void tum_refresh_box(tum_sim *sim, uint32_t index);
void tum_restore_box(tum_sim *sim, uint32_t index, const aabb *box);
void tum_remove_box(tum_sim *sim, uint32_t index);
// Moves its box to the right tree, after it wakes or sleeps.
void tum_file_box(tum_sim *sim, uint32_t index);
// Copies its box to its shard.
void tum_mirror_box(tum_sim *sim, uint32_t index);
// Has the next step find its pairs.
void tum_mark_fresh(tum_sim *sim, uint32_t index);

// Foresees each awake body's motion through the step, and renews the boxes that it would leave.
void tum_survey(tum_sim *sim);
TUM_KERNEL(void, tum_survey_shard, void *context, uint32_t shard_index, uint32_t worker);
// Gives an awake body a box for its present motion. Safe from many threads at once, for different bodies.
void tum_renew_box(tum_sim *sim, uint32_t index, float angle);

// Makes every change visible to searches of the trees.
void tum_settle_trees(tum_sim *sim);

// In a crowd, a roundish body's box holds its whole bounding sphere, and so can have its edges rounded off to that.
// This spares a pile a third of its pairs.
static inline float tum_fillet_for(const tum_traits *traits, bool rounded) {
    return rounded ? traits->radius + traits->margin : 0;
}

// `fillet` is the sum of theirs.
static inline bool tum_boxes_touch(aabb a, aabb b, float fillet) {
    v3 apart = v3_max(v3_sub(a.low, b.high), v3_sub(b.low, a.high));
    v3 between_cores = v3_max(v3_add(apart, v3_splat(fillet)), v3_splat(0));
    return f_max(v3_largest(apart), v3_length2(between_cores) - fillet * fillet) <= 0;
}

static inline bool tum_bodies_are_near(const tum_sim *sim, uint32_t a, uint32_t b) {
    return tum_boxes_touch(sim->proxies.items[a].box, sim->proxies.items[b].box,
                           sim->bodies.items[a].fillet + sim->bodies.items[b].fillet);
}
