#include "core/contacts/neighbours.h"

#include "core/bodies/motion.h"

bool tum_may_reach_edges(const tum_body *a, const tum_body *b, float margin) {
    const tum_shape *shape = b->props->shape;
    if (shape->type == TUM_PLANE) return false;
    if (shape->type != TUM_BOX || b->props->has_offset) return true;

    v3 at = v3_abs(quat_unrotate(b->rotation, dv3_relative(a->center, b->center)));
    float reach = a->props->radius + margin + v3_length(a->travel) + tum_motion_bound(b->props, b->travel, b->turn);
    v3 room = v3_sub(shape->half, at);
    return (room.x > reach) + (room.y > reach) + (room.z > reach) < 2;
}

typedef struct {
    const tum_pair_store *pairs;
    const tum_pair *pair;
    tum_collider_test *test;
    const void *context;
} search;

static bool is_neighbour(const search *s, uint32_t index) {
    const tum_body_properties *props = tum_body_at(s->pairs->bodies, index)->props;
    return index != s->pair->body[1] && !props->dynamic && !props->sensor &&
           tum_may_pair(s->pairs->joints, s->pair->body[0], index);
}

// Returns whether the visitor stopped it. That doesn't depend on the trees' order.
static bool search_trees(search *s, aabb box, tum_box_visitor *visit) {
    tum_filter filter = tum_partner_filter(tum_pair_body(s->pairs, s->pair, 0)->props, TUM_SCENERY_KINDS);
    for (int tree = 0; tree < TUM_TREES; tree++)
        if (!tum_tree_query_filtered(&s->pairs->broad->trees[tree], box, &filter, visit, s)) return true;
    return false;
}

// Searching only this keeps the work for each pair small among many small tiles.
static aabb part_near_second_body(const search *s, aabb box) {
    aabb second = tum_fat_aabb(s->pairs->broad, s->pair->body[1]);
    return (aabb){.low = v3_max(box.low, second.low), .high = v3_min(box.high, second.high)};
}

static dv3 origin_of(const search *s) { return tum_pair_body(s->pairs, s->pair, 0)->center; }

static bool fails_test(void *context, uint32_t index) {
    const search *s = context;
    if (!is_neighbour(s, index)) return true;
    const tum_body *neighbour = tum_body_at(s->pairs->bodies, index);
    tum_collider collider = tum_collider_at(neighbour->props, neighbour->center, neighbour->rotation, origin_of(s));
    return !s->test(s->context, &collider);
}

static search search_for(const tum_neighbours *neighbours, tum_collider_test *test, const void *context) {
    const tum_pair_neighbours *around = (const tum_pair_neighbours *)neighbours;
    return (search){.pairs = around->pairs, .pair = around->pair, .test = test, .context = context};
}

static bool any(const tum_neighbours *neighbours, aabb box, tum_collider_test *test, const void *context) {
    search s = search_for(neighbours, test, context);
    return search_trees(&s, tum_aabb_in_world(origin_of(&s), box), fails_test);
}

static bool any_touching(const tum_neighbours *neighbours, aabb box, tum_collider_test *test, const void *context) {
    search s = search_for(neighbours, test, context);
    return search_trees(&s, part_near_second_body(&s, tum_aabb_in_world(origin_of(&s), box)), fails_test);
}

tum_pair_neighbours tum_neighbours_of(const tum_pair_store *pairs, const tum_pair *pair) {
    assert(pair->with_scenery);
    return (tum_pair_neighbours){
        .neighbours = {.any = any, .any_touching = any_touching}, .pairs = pairs, .pair = pair};
}

static bool makes_no_moving_seam(void *context, uint32_t index) {
    const search *s = context;
    bool may_move =
        tum_is_awake(tum_body_at(s->pairs->bodies, index)) || tum_is_awake(tum_pair_body(s->pairs, s->pair, 1));
    return !may_move || !is_neighbour(s, index);
}

bool tum_has_moving_seam(const tum_pair_store *pairs, const tum_pair *pair) {
    search s = {.pairs = pairs, .pair = pair};
    return search_trees(&s, part_near_second_body(&s, tum_fat_aabb(pairs->broad, pair->body[0])), makes_no_moving_seam);
}
