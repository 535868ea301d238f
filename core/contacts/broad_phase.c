#include "core/contacts/broad_phase.h"

#include "core/bodies/motion.h"
#include "core/contacts/filter.h"

// How far a fat AABB is stretched along its body's path: so many ticks, but no more than so many of its radii.
typedef struct {
    float ticks, radii;
} look_ahead;

// Far for a body with few neighbours, and less in a crowd, where each one that it reaches costs a pair.
static const look_ahead WHEN_ALONE = {.ticks = 32, .radii = 2.5f};
static const look_ahead IN_A_CROWD = {.ticks = 8, .radii = 0.5f};
enum { MOST_PAIRS_WHEN_ALONE = 2 };
static const float PADDING = 0.1f;       // all round a moving body, as a share of its radius
static const float ROUNDED_SHARE = 0.8f; // a box this near to its bounding sphere's is larger than that one rounded

void tum_broad_phase_free(tum_broad_phase *broad) {
    for (int tree = 0; tree < TUM_TREES; tree++) tum_tree_free(&broad->trees[tree]);
    array_free(&broad->proxies);
    array_free(&broad->searched);
    array_free(&broad->move_buffer);
}

static float round_down(double x) { return (float)(x - fabs(x) * 0x1p-22); }
static float round_up(double x) { return (float)(x + fabs(x) * 0x1p-22); }

aabb tum_aabb_in_world(dv3 origin, aabb relative) {
    dv3 low = dv3_offset(origin, relative.low);
    dv3 high = dv3_offset(origin, relative.high);
    return (aabb){.low = {round_down(low.x), round_down(low.y), round_down(low.z)},
                  .high = {round_up(high.x), round_up(high.y), round_up(high.z)}};
}

// For a body that moves by `travel` and turns by `angle` in each tick. Also sets its corner radius.
static aabb moving_aabb(tum_body *body, dv3 center, quat rotation, v3 travel, float angle) {
    const tum_body_properties *props = body->props;
    bool alone = body->pair_count <= MOST_PAIRS_WHEN_ALONE;
    look_ahead ahead = alone ? WHEN_ALONE : IN_A_CROWD;
    float ticks = 1 + f_min(ahead.ticks, ahead.radii * props->radius / (v3_length(travel) + 1e-9f));

    v3 half = m3_apply(m3_abs(m3_from_quat(rotation)), props->extent);
    half = v3_min(v3_add(half, v3_splat(ticks * angle * props->turn_radius)), v3_splat(props->radius));
    bool rounded = !alone && half.x + half.y + half.z > 3 * ROUNDED_SHARE * props->radius;
    if (rounded) half = v3_splat(props->radius);
    body->corner_radius = tum_corner_radius(props, rounded);

    aabb here = aabb_around(v3_splat(0), v3_add(half, v3_splat(props->margin + PADDING * props->radius)));
    v3 path = v3_scale(travel, ticks);
    aabb there = {.low = v3_add(here.low, path), .high = v3_add(here.high, path)};
    return tum_aabb_in_world(center, aabb_union(here, there));
}

// Axis by axis (Arvo, 1990), since a plane's bounds are too lopsided for a centre and half lengths.
static aabb resting_aabb(const tum_body *body) {
    tum_collider at = tum_collider_at(body->props, body->center, body->rotation, body->center);
    m3 axes = m3_from_quat(at.pose.rotation);
    v3 columns[3] = {axes.x, axes.y, axes.z};
    aabb box = {.low = at.pose.position, .high = at.pose.position};
    for (int axis = 0; axis < 3; axis++) {
        v3 low = v3_scale(columns[axis], v3_at(at.shape->bounds.low, axis));
        v3 high = v3_scale(columns[axis], v3_at(at.shape->bounds.high, axis));
        box.low = v3_add(box.low, v3_min(low, high));
        box.high = v3_add(box.high, v3_max(low, high));
    }
    return tum_aabb_in_world(body->center, aabb_grow(box, body->props->margin + 1e-3f));
}

static aabb present_aabb(const tum_body_store *bodies, tum_body *body) {
    body->corner_radius = 0;
    if (!tum_is_awake(body)) return resting_aabb(body);
    float dt = bodies->tick->dt;
    tum_rigid_state now = tum_rigid_state_of(bodies, body);
    float angle = v3_length(v3_mul(body->props->spin_per_momentum, now.momentum)) * dt;
    return moving_aabb(body, now.center, now.rotation, v3_scale(now.velocity, dt), angle);
}

static tum_tree_kind tree_for(const tum_body *body) {
    if (body->props->def.motion == TUM_STATIC) return TUM_STATIC_TREE;
    if (!tum_is_awake(body)) return TUM_SLEEPING_TREE;
    return body->props->collides ? TUM_AWAKE_TREE : TUM_NO_TREE;
}

static void copy_to_shard(tum_broad_phase *broad, uint32_t index) {
    const tum_body *body = tum_body_at(broad->bodies, index);
    assert(body->tree == TUM_AWAKE_TREE);
    tum_bounds_lanes *bounds = &tum_shard_of(broad->bodies, body->slot)->bounds[tum_bundle_of(body->slot)];
    uint32_t lane = body->slot % LANES;
    w3_set_lane(&bounds->extent, lane, body->corner_radius > 0 ? v3_splat(body->props->radius) : body->props->extent);
    w3_set_lane(&bounds->low, lane, tum_fat_aabb(broad, index).low);
    w3_set_lane(&bounds->high, lane, tum_fat_aabb(broad, index).high);
}

void tum_remove_proxy(tum_broad_phase *broad, uint32_t index) {
    tum_body *body = tum_body_at(broad->bodies, index);
    if (body->tree != TUM_NO_TREE) tum_tree_remove(&broad->trees[body->tree], broad->proxies.items, index);
    body->tree = TUM_NO_TREE;
}

void tum_set_proxy(tum_broad_phase *broad, uint32_t index, const aabb *box) {
    tum_body *body = tum_body_at(broad->bodies, index);
    tum_remove_proxy(broad, index);
    body->tree = (uint8_t)tree_for(body);
    if (body->tree == TUM_NO_TREE) return;
    aabb fat = box ? *box : present_aabb(broad->bodies, body); // a copy, since `box` may be among the proxies
    if (index >= broad->proxies.count) {
        array_resize(&broad->proxies, index + 1);
        array_resize(&broad->searched, index + 1);
    }
    broad->searched.items[index] = (tum_searched_aabb){.box = fat, .corner_radius = body->corner_radius};
    broad->proxies.items[index] = (tum_proxy){.box = fat, .order = body->id, .filter = tum_filter_of(body->props)};
    tum_tree_add(&broad->trees[body->tree], broad->proxies.items, index);
    if (tum_is_awake(body)) copy_to_shard(broad, index);
}

void tum_refile_proxy(tum_broad_phase *broad, uint32_t index) {
    bool has_one = tum_body_at(broad->bodies, index)->props->collides;
    tum_set_proxy(broad, index, has_one ? &broad->proxies.items[index].box : NULL);
}

void tum_buffer_move(tum_broad_phase *broad, uint32_t index) {
    const tum_body_store *bodies = broad->bodies;
    tum_body *body = tum_body_at(bodies, index);
    if (body->needs_search || !body->props->collides) return;
    body->needs_search = true;
    if (broad->move_buffer.count <= 2 * bodies->all.count) {
        array_push(&broad->move_buffer, index);
        return;
    }
    // A paused world may see any number of bodies come and go between steps, so drop the stale entries.
    broad->move_buffer.count = 0;
    for (uint32_t i = 0; i < bodies->all.count; i++)
        if (tum_body_at(bodies, i)->needs_search) array_push(&broad->move_buffer, i);
}

void tum_reset_proxy(tum_broad_phase *broad, uint32_t index) {
    tum_set_proxy(broad, index, NULL);
    tum_buffer_move(broad, index);
}

void tum_refit_proxies(tum_broad_phase *broad, const tum_refits *refits) {
    for (uint32_t i = 0; i < refits->count; i++) {
        uint32_t index = refits->bodies[i];
        tum_body *body = tum_body_at(broad->bodies, index);
        broad->proxies.items[index].box =
            moving_aabb(body, body->center, body->rotation, body->travel, refits->angles[i]);
        copy_to_shard(broad, index);
        body->aabb_changed = true;
    }
    _Static_assert((int)TUM_SHARD_SLOTS <= (int)TUM_MOST_MOVED_ITEMS, "the tree takes a shard's moves at once");
    tum_tree_move(&broad->trees[TUM_AWAKE_TREE], broad->proxies.items, refits->bodies, refits->count);
}

void tum_update_bounds(tum_broad_phase *broad) {
    const tum_body_store *bodies = broad->bodies;
    tum_tree *tree = &broad->trees[TUM_AWAKE_TREE];
    if (!tree->count) return;
    uint32_t shards = tum_shards_in_use(bodies);
    tum_parallel_for(bodies->tick->pool, shards, TUM_PICK(bodies->tick->simd, tum_update_shard_bounds), broad);
    for (uint32_t i = 0; i < shards; i++) tree->changes += bodies->shards.items[i]->refitted_count;
}

void tum_update_trees(tum_broad_phase *broad) {
    for (int tree = 0; tree < TUM_TREES; tree++) {
        broad->trees[tree].simd = broad->bodies->tick->simd;
        tum_tree_update(&broad->trees[tree], broad->proxies.items, broad->bodies->tick->pool);
    }
}
