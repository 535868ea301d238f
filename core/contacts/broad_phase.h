// Each body's *fat AABB*: a box with room to spare, so that it lasts several ticks, kept in the tree for its kind of
// body. An awake body that collides with nothing has none. pair_search.h finds the pairs among them.
#pragma once
#include "core/bodies/body_store.h"
#include "core/collision/tree.h"

// m: a body may end a step this far outside its fat AABB.
#define TUM_AABB_TOLERANCE 0.05f

// A fat AABB as the last search for pairs left it. Two that touched then have a pair already, unless one is to be
// searched anew.
typedef struct {
    _Alignas(32) aabb box;
    float corner_radius;
    bool is_void; // only during a search: the body is in the move buffer, so its pairs can't be assumed
} tum_searched_aabb;

typedef struct {
    tum_body_store *bodies;
    TUM_ARRAY(tum_proxy) proxies;          // by body index
    TUM_ARRAY(tum_searched_aabb) searched; // likewise
    tum_tree trees[TUM_TREES];
    // The bodies that the next step finds pairs for, beside those that outgrow their fat AABBs in it. It may hold
    // stale entries: `needs_search` tells.
    tum_indices move_buffer;
} tum_broad_phase;

void tum_broad_phase_free(tum_broad_phase *broad);

// A float box that holds `relative` moved to `origin`, whatever the rounding.
aabb tum_aabb_in_world(dv3 origin, aabb relative);

// Makes its fat AABB anew from where it is now, and has the next step find its pairs.
void tum_reset_proxy(tum_broad_phase *broad, uint32_t index);
// Gives it this fat AABB, or with NULL a new one, in the right tree.
void tum_set_proxy(tum_broad_phase *broad, uint32_t index, const aabb *box);
void tum_remove_proxy(tum_broad_phase *broad, uint32_t index);
// Moves it to the right tree, after it wakes or sleeps.
void tum_refile_proxy(tum_broad_phase *broad, uint32_t index);
// Has the next step find its pairs.
void tum_buffer_move(tum_broad_phase *broad, uint32_t index);
// Makes every change visible to searches of the trees.
void tum_update_trees(tum_broad_phase *broad);

// Predicts each awake body's motion through the step, and refits the fat AABBs that it would leave.
void tum_update_bounds(tum_broad_phase *broad);
// `context` is the broad phase.
TUM_KERNEL(void, tum_update_shard_bounds, void *context, uint32_t shard_index, uint32_t worker);

// The bodies of one shard that need new fat AABBs, with the angle that each turns by in the step.
typedef struct {
    uint32_t count;
    uint32_t bodies[TUM_SHARD_SLOTS];
    float angles[TUM_SHARD_SLOTS];
} tum_refits;

// Gives each a fat AABB for its predicted motion. Safe from many threads at once, for different shards.
void tum_refit_proxies(tum_broad_phase *broad, const tum_refits *refits);

static inline aabb tum_fat_aabb(const tum_broad_phase *broad, uint32_t index) {
    assert(index < broad->proxies.count);
    return broad->proxies.items[index].box;
}

// In a crowd, a roundish body's fat AABB holds its whole bounding sphere, and so can have its edges and corners rounded
// off to that radius. This spares a pile a third of its pairs.
static inline float tum_corner_radius(const tum_body_properties *props, bool rounded) {
    return rounded ? props->radius + props->margin : 0;
}

// `corner_radii` is the sum of theirs. Two rounded boxes touch if their inner boxes are no farther apart than that.
static inline bool tum_fat_aabbs_touch(aabb a, aabb b, float corner_radii) {
    v3 apart = v3_max(v3_sub(a.low, b.high), v3_sub(b.low, a.high));
    v3 inner_apart = v3_max(v3_add(apart, v3_splat(corner_radii)), v3_splat(0));
    return f_max(v3_largest(apart), v3_length2(inner_apart) - corner_radii * corner_radii) <= 0;
}

static inline bool tum_bodies_are_near(const tum_broad_phase *broad, uint32_t a, uint32_t b) {
    float corner_radii = tum_body_at(broad->bodies, a)->corner_radius + tum_body_at(broad->bodies, b)->corner_radius;
    return tum_fat_aabbs_touch(tum_fat_aabb(broad, a), tum_fat_aabb(broad, b), corner_radii);
}
