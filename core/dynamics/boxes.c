#include "core/dynamics/boxes.h"

#include "core/dynamics/bodies.h"
#include "core/dynamics/pairs.h"

static const float ROOM = 0.1f; // all round a moving body, as a share of its radius
// A box is stretched along the body's path: far for a loner, less in a crowd, where every neighbour costs.
static const float LONE_TICKS = 32, LONE_RADII = 2.5f, CROWD_TICKS = 8, CROWD_RADII = 0.5f;
enum { LONE_PAIRS = 2 };
static const float ROUNDED_SHARE = 0.8f; // a box this near to its bounding sphere's is larger than that one rounded

static float below(double x) { return (float)(x - fabs(x) * 0x1p-22); }
static float above(double x) { return (float)(x + fabs(x) * 0x1p-22); }

aabb tum_box_in_world(dv3 origin, aabb relative) {
    dv3 low = dv3_offset(origin, relative.low), high = dv3_offset(origin, relative.high);
    return (aabb){{below(low.x), below(low.y), below(low.z)}, {above(high.x), above(high.y), above(high.z)}};
}

// Also sets its fillet.
static aabb roomy_box(tum_body *body, dv3 center, quat rotation, v3 travel, float angle) {
    const tum_traits *traits = body->traits;
    bool lone = body->pair_count <= LONE_PAIRS;
    float furthest = (lone ? LONE_RADII : CROWD_RADII) * traits->radius;
    float ticks = 1 + f_min(lone ? LONE_TICKS : CROWD_TICKS, furthest / (v3_length(travel) + 1e-9f));
    v3 half = m3_apply(m3_abs(m3_from_quat(rotation)), traits->extent);
    half = v3_min(v3_add(half, v3_splat(ticks * angle * traits->swing)), v3_splat(traits->radius));
    bool rounded = !lone && half.x + half.y + half.z > 3 * ROUNDED_SHARE * traits->radius;
    if (rounded) half = v3_splat(traits->radius);
    body->fillet = tum_fillet_for(traits, rounded);
    aabb here = aabb_around(v3_splat(0), v3_add(half, v3_splat(traits->margin + ROOM * traits->radius)));
    v3 path = v3_scale(travel, ticks);
    return tum_box_in_world(center, aabb_union(here, (aabb){v3_add(here.low, path), v3_add(here.high, path)}));
}

// Corner by corner, since a plane's bounds are too lopsided for a centre and half lengths.
static aabb fixed_box(const tum_body *body) {
    tum_collider at = tum_collider_at(body->traits, body->center, body->rotation, body->center);
    m3 axes = m3_from_quat(at.pose.rotation);
    aabb own = at.shape->bounds, box = {at.pose.position, at.pose.position};
    v3 columns[3] = {axes.x, axes.y, axes.z};
    for (int axis = 0; axis < 3; axis++) {
        v3 low = v3_scale(columns[axis], v3_at(own.low, axis)), high = v3_scale(columns[axis], v3_at(own.high, axis));
        box = (aabb){v3_add(box.low, v3_min(low, high)), v3_add(box.high, v3_max(low, high))};
    }
    return tum_box_in_world(body->center, aabb_grow(box, body->traits->margin + 1e-3f));
}

static aabb present_box(const tum_sim *sim, tum_body *body) {
    body->fillet = 0;
    if (!tum_is_awake(body)) return fixed_box(body);
    tum_kinetics now = tum_kinetics_of(sim, body);
    float angle = v3_length(v3_mul(body->traits->turning, now.momentum)) * sim->tick_s;
    return roomy_box(body, now.center, now.rotation, v3_scale(now.velocity, sim->tick_s), angle);
}

static uint8_t tree_for(const tum_body *body) {
    if (body->traits->def.motion == TUM_STATIC) return TUM_STATIC_TREE;
    return !tum_is_awake(body) ? TUM_RESTING_TREE : body->traits->collides ? TUM_MOVING_TREE : TUM_TREES;
}

void tum_mirror_box(tum_sim *sim, uint32_t index) {
    const tum_body *body = &sim->bodies.items[index];
    uint32_t slot = body->slot;
    tum_bounds_lanes *bounds = &tum_shard_of(sim, slot)->bounds[tum_bundle_of(slot)];
    w3_set_lane(&bounds->extent, slot % LANES,
                body->fillet > 0 ? v3_splat(body->traits->radius) : body->traits->extent);
    w3_set_lane(&bounds->low, slot % LANES, sim->proxies.items[index].box.low);
    w3_set_lane(&bounds->high, slot % LANES, sim->proxies.items[index].box.high);
}

void tum_remove_box(tum_sim *sim, uint32_t index) {
    tum_body *body = &sim->bodies.items[index];
    if (body->tree != TUM_TREES) tum_tree_remove(&sim->trees[body->tree], sim->proxies.items, index);
    body->tree = TUM_TREES;
}

void tum_restore_box(tum_sim *sim, uint32_t index, const aabb *box) {
    tum_body *body = &sim->bodies.items[index];
    tum_remove_box(sim, index);
    body->tree = tree_for(body);
    if (body->tree == TUM_TREES) return;
    aabb kept = box ? *box : present_box(sim, body); // `box` may be among the proxies, which are about to move
    if (index >= sim->proxies.count) {
        array_resize(&sim->proxies, index + 1);
        array_resize(&sim->searched, index + 1);
    }
    sim->searched.items[index] = (tum_searched_box){.box = kept, .fillet = body->fillet};
    sim->proxies.items[index] = (tum_proxy){.box = kept, .order = body->id, .filter = tum_filter_of(body->traits)};
    tum_tree_add(&sim->trees[body->tree], sim->proxies.items, index);
    if (tum_is_awake(body)) tum_mirror_box(sim, index);
}

void tum_file_box(tum_sim *sim, uint32_t index) {
    tum_restore_box(sim, index, sim->bodies.items[index].traits->collides ? &sim->proxies.items[index].box : NULL);
}

void tum_mark_fresh(tum_sim *sim, uint32_t index) {
    tum_body *body = &sim->bodies.items[index];
    if (body->fresh || !body->traits->collides) return;
    body->fresh = true;
    // A paused world may see any number of bodies come and go between steps, so drop the stale entries.
    if (sim->fresh.count > 2 * sim->bodies.count) {
        sim->fresh.count = 0;
        for (uint32_t i = 0; i < sim->bodies.count; i++)
            if (sim->bodies.items[i].fresh) array_push(&sim->fresh, i);
    } else {
        array_push(&sim->fresh, index);
    }
}

void tum_refresh_box(tum_sim *sim, uint32_t index) {
    tum_restore_box(sim, index, NULL);
    tum_mark_fresh(sim, index);
}

void tum_renew_box(tum_sim *sim, uint32_t index, float angle) {
    tum_body *body = &sim->bodies.items[index];
    sim->proxies.items[index].box = roomy_box(body, body->center, body->rotation, body->travel, angle);
    tum_tree_move(&sim->trees[TUM_MOVING_TREE], sim->proxies.items, index);
    tum_mirror_box(sim, index);
    body->moved = true;
}

void tum_survey(tum_sim *sim) {
    if (!sim->trees[TUM_MOVING_TREE].count) return;
    tum_parallel_for(sim->pool, tum_shards_in_use(sim), TUM_PICK(sim->avx2, tum_survey_shard), sim);
    for (uint32_t i = 0; i < tum_shards_in_use(sim); i++)
        sim->trees[TUM_MOVING_TREE].wear += sim->shards.items[i]->escaped_count;
}

void tum_settle_trees(tum_sim *sim) {
    for (int tree = 0; tree < TUM_TREES; tree++) tum_tree_settle(&sim->trees[tree], sim->proxies.items, sim->pool);
}
