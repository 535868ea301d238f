#include <inttypes.h>

#include "core/collision/work.h"
#include "core/world/internal.h"

enum {
    GHOST_WORK = 2,      // finding the box of a ghost
    PAST_POSE_WORK = 12, // and of a body at a past tick
    INDEXING_WORK = 12,  // putting either in a tree
};
static const uint64_t NEVER_INDEXED = UINT64_MAX; // as a frame's `shape_changes`

// A whole tree serves later queries too. Where that would take too much of a query's work, only its region is indexed.
static bool can_index_all(const tum_traversal *traversal, uint64_t count, uint64_t work_each) {
    return !traversal->work_left || count * (work_each + INDEXING_WORK) <= *traversal->work_left / 2;
}

// ---- Ghosts

void tum_ghosts_free(tum_ghosts *ghosts) {
    tum_tree_free(&ghosts->tree);
    array_free(&ghosts->proxies);
    array_free(&ghosts->bodies);
}

static void index_ghosts(const tum_traversal *traversal, aabb region, tum_ghosts *ghosts) {
    const tum_world *world = traversal->world;
    const tum_body_store *bodies = &world->bodies;
    bool is_current = ghosts->tick == world->tick.number && ghosts->ghost_changes == bodies->ghost_changes;
    if (is_current && !ghosts->is_partial) return;
    assert(world->broad.trees[TUM_AWAKE_TREE].count <= bodies->awake_count);
    uint32_t count = bodies->awake_count - world->broad.trees[TUM_AWAKE_TREE].count;
    bool is_whole = can_index_all(traversal, count, GHOST_WORK);
    ghosts->is_partial = true; // in case the work runs out
    if (!tum_count_work(traversal->work_left, (uint64_t)count * GHOST_WORK)) return;

    ghosts->tick = world->tick.number;
    ghosts->ghost_changes = bodies->ghost_changes;
    ghosts->proxies.count = 0;
    ghosts->bodies.count = 0;
    tum_tree_clear(&ghosts->tree);
    for (uint32_t slot = 0; count && slot < bodies->awake_count; slot += LANES) {
        const tum_lane_sets *sets = tum_sets_of(bodies, slot);
        FOR_EACH_LANE(lane, sets->used & ~sets->colliding) {
            const tum_body *body = tum_body_in_slot(bodies, slot + lane);
            aabb around = aabb_around(v3_splat(0), v3_splat(body->props->radius));
            aabb box = tum_aabb_in_world(tum_rigid_state_of(bodies, body).center, around);
            if (!is_whole && !aabb_overlap(box, region)) continue;
            if (!tum_count_work(traversal->work_left, INDEXING_WORK)) return;
            array_push(&ghosts->bodies, tum_index_in_slot(bodies, slot + lane));
            array_push(&ghosts->proxies, (tum_proxy){.box = box, .filter = tum_filter_of(body->props)});
            tum_tree_add(&ghosts->tree, ghosts->proxies.items, ghosts->proxies.count - 1);
        }
    }
    tum_tree_update(&ghosts->tree, ghosts->proxies.items, NULL);
    ghosts->is_partial = !is_whole;
}

// ---- Past ticks

// A box around a body's whole path through a past step, for the shape that it has now.
static aabb past_aabb(const tum_body_store *bodies, const tum_past_pose *past) {
    uint32_t index = tum_body_index(bodies, past->id);
    float radius = 0;
    if (index != TUM_NONE) {
        const tum_body_properties *props = tum_body_at(bodies, index)->props;
        radius = props->radius + v3_length(v3_sub(props->center, past->pivot));
    }
    return tum_aabb_in_world(past->center, aabb_grow(aabb_include((aabb){0}, past->shift), radius));
}

// Adds the poses that the frame has gained since it was last indexed, or all of them if a shape has changed since.
static void index_frame(const tum_traversal *traversal, aabb region, tum_frame *frame) {
    const tum_world *world = traversal->world;
    if (frame->shape_changes != world->history.shape_changes) frame->proxies.count = 0;
    uint32_t count = frame->poses.count - frame->proxies.count;
    bool is_whole = can_index_all(traversal, count, PAST_POSE_WORK);
    if (!tum_count_work(traversal->work_left, (uint64_t)count * PAST_POSE_WORK)) return;

    frame->shape_changes = NEVER_INDEXED; // in case the work runs out
    if (!frame->proxies.count) tum_tree_clear(&frame->tree);
    for (uint32_t i = frame->proxies.count; i < frame->poses.count; i++) {
        aabb box = past_aabb(&world->bodies, &frame->poses.items[i]);
        array_push(&frame->proxies, (tum_proxy){.box = box});
        if (!is_whole && !aabb_overlap(box, region)) continue;
        if (!tum_count_work(traversal->work_left, INDEXING_WORK)) return;
        tum_tree_add(&frame->tree, frame->proxies.items, i);
    }
    tum_tree_update(&frame->tree, frame->proxies.items, NULL);
    if (is_whole) frame->shape_changes = world->history.shape_changes;
}

static bool choose_frame(tum_world *world, double past_tick, aabb region, tum_traversal *traversal, tum_error *error) {
    uint64_t present = world->tick.number;
    uint64_t oldest = present - world->history.frames.count;
    if (!(past_tick >= (double)oldest && past_tick < (double)present))
        return tum_fail(error, TUM_BAD_REQUEST,
                        "past_tick: got %.10g; the history holds ticks %" PRIu64 " to %" PRIu64 "%s", past_tick, oldest,
                        present, world->tick.settings.history > 0 ? "" : ", since the world's `history` setting is 0");
    // A whole tick is the end of the step that gave it, as a snapshot showed it, before any teleport.
    traversal->frame_tick = (uint64_t)fmax(ceil(past_tick) - 1, (double)oldest);
    traversal->fraction = (float)(past_tick - (double)traversal->frame_tick);
    tum_frame *frame = &world->history.frames.items[traversal->frame_tick - oldest];
    index_frame(traversal, region, frame);
    traversal->frame = frame;
    return true;
}

// ---- Traversing

bool tum_prepare_traversal(tum_world *world, const tum_query_filter *filter, aabb region, uint64_t *work_left,
                           tum_traversal *traversal, tum_error *error) {
    *traversal = (tum_traversal){.world = world, .work_left = work_left};
    if (filter) {
        traversal->filter.mask = filter->mask;
        traversal->filter.kinds = TUM_SOLID_KINDS | (filter->sensors ? TUM_SENSOR_KIND : 0);
    }
    tum_update_trees(&world->broad);
    if (filter && filter->has_past_tick && filter->past_tick != (double)world->tick.number)
        return choose_frame(world, filter->past_tick, region, traversal, error);
    index_ghosts(traversal, region, &world->ghosts);
    return true;
}

typedef struct {
    const tum_traversal *traversal;
    tum_body_visitor *visit;
    void *context;
} visitor;

// At a past tick, a body that has rested since then is where it is now. The others are in the frame.
static float visit_body(void *context, uint32_t index) {
    const visitor *caller = context;
    const tum_traversal *traversal = caller->traversal;
    const tum_world *world = traversal->world;
    if (!tum_count_work(traversal->work_left, TUM_BODY_WORK)) return -1;
    if (traversal->frame && tum_resting_since(&world->history, index) > traversal->frame_tick) return INFINITY;
    tum_rigid_state now = tum_rigid_state_of(&world->bodies, tum_body_at(&world->bodies, index));
    return caller->visit(caller->context, index, now.center, now.rotation);
}

static float visit_ghost(void *context, uint32_t item) {
    const visitor *caller = context;
    return visit_body(context, caller->traversal->world->ghosts.bodies.items[item]);
}

// The pivot moves along a line, and the body turns about it at a steady rate.
static float visit_past_pose(void *context, uint32_t item) {
    const visitor *caller = context;
    const tum_traversal *traversal = caller->traversal;
    const tum_body_store *bodies = &traversal->world->bodies;
    if (!tum_count_work(traversal->work_left, 2 * (uint64_t)TUM_BODY_WORK)) return -1;
    const tum_past_pose *past = &traversal->frame->poses.items[item];
    uint32_t index = tum_body_index(bodies, past->id);
    if (index == TUM_NONE) return INFINITY;

    const tum_body_properties *props = tum_body_at(bodies, index)->props;
    v3 turn = tum_quat_to_rotation_vector(quat_mul(past->to, quat_conjugate(past->from)));
    quat rotation = quat_mul(tum_quat_from_rotation_vector(v3_scale(turn, traversal->fraction)), past->from);
    v3 pivot_to_center = quat_rotate(rotation, v3_sub(props->center, past->pivot));
    dv3 center = dv3_offset(past->center, v3_add_scaled(pivot_to_center, past->shift, traversal->fraction));
    return caller->visit(caller->context, index, center, quat_mul(rotation, props->principal));
}

void tum_traverse(const tum_traversal *traversal, dv3 origin, aabb box, v3 direction, float distance,
                  tum_body_visitor *visit, void *context) {
    const tum_world *world = traversal->world;
    if (!tum_count_work(traversal->work_left, TUM_BODY_WORK)) return;
    visitor caller = {.traversal = traversal, .visit = visit, .context = context};
    const tum_filter *filter = traversal->filter.kinds ? &traversal->filter : NULL;
    box = tum_aabb_in_world(origin, aabb_grow(box, TUM_AABB_TOLERANCE));

    uint64_t *work = traversal->work_left;
    const tum_tree *trees = world->broad.trees;
    distance = tum_tree_cast(&trees[TUM_STATIC_TREE], box, direction, distance, filter, work, visit_body, &caller);
    distance = tum_tree_cast(&trees[TUM_SLEEPING_TREE], box, direction, distance, filter, work, visit_body, &caller);
    if (traversal->frame) {
        tum_tree_cast(&traversal->frame->tree, box, direction, distance, NULL, work, visit_past_pose, &caller);
        return;
    }
    distance = tum_tree_cast(&trees[TUM_AWAKE_TREE], box, direction, distance, filter, work, visit_body, &caller);
    tum_tree_cast(&world->ghosts.tree, box, direction, distance, filter, work, visit_ghost, &caller);
}
