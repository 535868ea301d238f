#include <inttypes.h>

#include "core/dynamics/boxes.h"
#include "core/dynamics/pairs.h"
#include "core/world/internal.h"

enum {
    GHOST_WORK = 2,      // finding the box of a body that collides with nothing
    PAST_POSE_WORK = 12, // and of a body at a past tick
    INDEXING_WORK = 12,  // putting either in a tree
};
static const uint64_t NEVER_INDEXED = UINT64_MAX; // as a frame's `reshapings`

// A whole tree serves later queries too. Where that would take too much of a query's work, only its region is indexed.
static bool can_index_all(const tum_lookout *lookout, uint64_t count, uint64_t work_each) {
    return !lookout->work_left || count * (work_each + INDEXING_WORK) <= *lookout->work_left / 2;
}

void tum_ghosts_free(tum_ghosts *ghosts) {
    tum_tree_free(&ghosts->tree);
    array_free(&ghosts->proxies);
    array_free(&ghosts->bodies);
}

static void find_ghosts(const tum_lookout *lookout, aabb region, tum_ghosts *ghosts) {
    const tum_sim *sim = &lookout->world->sim;
    if (ghosts->tick == sim->tick && ghosts->slot_changes == sim->slot_changes && !ghosts->is_partial) return;
    uint32_t count = sim->awake - u32_min(sim->awake, sim->trees[TUM_MOVING_TREE].count);
    bool is_whole = can_index_all(lookout, count, GHOST_WORK);
    ghosts->is_partial = true;
    if (!tum_count_work(lookout->work_left, (uint64_t)count * GHOST_WORK)) return;
    ghosts->tick = sim->tick, ghosts->slot_changes = sim->slot_changes;
    ghosts->proxies.count = ghosts->bodies.count = 0;
    tum_tree_clear(&ghosts->tree);
    for (uint32_t slot = 0; count && slot < sim->awake; slot += LANES) {
        FOR_EACH_LANE(lane, tum_sets_of(sim, slot)->used & ~tum_sets_of(sim, slot)->colliding) {
            const tum_body *body = &sim->bodies.items[tum_body_in(sim, slot + lane)];
            aabb around = aabb_around(v3_splat(0), v3_splat(body->traits->radius));
            aabb box = tum_box_in_world(tum_kinetics_of(sim, body).center, around);
            if (!is_whole && !aabb_overlap(box, region)) continue;
            if (!tum_count_work(lookout->work_left, INDEXING_WORK)) return;
            array_push(&ghosts->bodies, tum_body_in(sim, slot + lane));
            array_push(&ghosts->proxies, (tum_proxy){.box = box, .filter = tum_filter_of(body->traits)});
            tum_tree_add(&ghosts->tree, ghosts->proxies.items, ghosts->proxies.count - 1);
        }
    }
    tum_tree_settle(&ghosts->tree, ghosts->proxies.items, NULL);
    ghosts->is_partial = !is_whole;
}

static void index_frame(const tum_lookout *lookout, aabb region, tum_frame *frame) {
    const tum_world *world = lookout->world;
    if (frame->reshapings != world->history.reshapings) frame->proxies.count = 0;
    uint32_t count = frame->poses.count - frame->proxies.count;
    bool is_whole = can_index_all(lookout, count, PAST_POSE_WORK);
    if (!tum_count_work(lookout->work_left, (uint64_t)count * PAST_POSE_WORK)) return;
    frame->reshapings = NEVER_INDEXED;
    if (!frame->proxies.count) tum_tree_clear(&frame->tree);
    while (frame->proxies.count < frame->poses.count) {
        const tum_past_pose *past = &frame->poses.items[frame->proxies.count];
        uint32_t index = tum_body_index(world, past->id);
        const tum_traits *traits = index == TUM_NONE ? NULL : world->sim.bodies.items[index].traits;
        float reach = traits ? traits->radius + v3_length(v3_sub(traits->center, past->pivot)) : 0;
        aabb path = aabb_grow(aabb_include((aabb){0}, past->shift), reach);
        aabb box = tum_box_in_world(past->center, path);
        array_push(&frame->proxies, (tum_proxy){.box = box});
        if (!is_whole && !aabb_overlap(box, region)) continue;
        if (!tum_count_work(lookout->work_left, INDEXING_WORK)) return;
        tum_tree_add(&frame->tree, frame->proxies.items, frame->proxies.count - 1);
    }
    tum_tree_settle(&frame->tree, frame->proxies.items, NULL);
    if (is_whole) frame->reshapings = world->history.reshapings;
}

bool tum_post_lookout(tum_world *world, const tum_query_filter *filter, aabb region, uint64_t *work_left,
                      tum_lookout *lookout, tum_error *error) {
    tum_sim *sim = &world->sim;
    *lookout = (tum_lookout){.world = world, .work_left = work_left};
    if (filter) lookout->filter.mask = filter->mask;
    if (filter) lookout->filter.kinds = TUM_SOLID_KINDS | (filter->sensors ? TUM_SENSOR_KIND : 0);
    tum_settle_trees(sim);
    if (!filter || !filter->has_past_tick || filter->past_tick == (double)sim->tick) {
        find_ghosts(lookout, region, &world->ghosts);
        return true;
    }
    uint64_t oldest = sim->tick - world->history.frames.count;
    if (!(filter->past_tick >= (double)oldest && filter->past_tick < (double)sim->tick))
        return tum_fail(error, TUM_BAD_REQUEST,
                        "past_tick: got %.10g; the history holds ticks %" PRIu64 " to %" PRIu64 "%s", filter->past_tick,
                        oldest, sim->tick,
                        sim->settings.history > 0 ? "" : ", since the world's `history` setting is 0");
    // A whole tick is the end of the step that gave it, as a snapshot showed it, before any teleport.
    lookout->frame_tick = (uint64_t)fmax(ceil(filter->past_tick) - 1, (double)oldest);
    lookout->fraction = (float)(filter->past_tick - (double)lookout->frame_tick);
    tum_frame *frame = &world->history.frames.items[lookout->frame_tick - oldest];
    index_frame(lookout, region, frame);
    lookout->frame = frame;
    return true;
}

typedef struct {
    const tum_lookout *lookout;
    tum_sighting *see;
    void *context;
} looking;

static float see_body(void *context, uint32_t index) {
    const looking *job = context;
    const tum_world *world = job->lookout->world;
    if (!tum_count_work(job->lookout->work_left, TUM_BODY_WORK)) return -1;
    if (job->lookout->frame && tum_resting_since(&world->history, index) > job->lookout->frame_tick) return INFINITY;
    tum_kinetics now = tum_kinetics_of(&world->sim, &world->sim.bodies.items[index]);
    return job->see(job->context, index, now.center, now.rotation);
}

static float see_ghost(void *context, uint32_t item) {
    return see_body(context, ((const looking *)context)->lookout->world->ghosts.bodies.items[item]);
}

static float see_past(void *context, uint32_t item) {
    const looking *job = context;
    if (!tum_count_work(job->lookout->work_left, 2 * (uint64_t)TUM_BODY_WORK)) return -1;
    const tum_past_pose *past = &job->lookout->frame->poses.items[item];
    uint32_t index = tum_body_index(job->lookout->world, past->id);
    if (index == TUM_NONE) return INFINITY;
    float fraction = job->lookout->fraction;
    v3 turn = tum_quat_to_turn(quat_mul(past->to, quat_conjugate(past->from)));
    quat rotation = quat_mul(tum_quat_from_turn(v3_scale(turn, fraction)), past->from);
    const tum_traits *traits = job->lookout->world->sim.bodies.items[index].traits;
    v3 moved = v3_add_scaled(quat_rotate(rotation, v3_sub(traits->center, past->pivot)), past->shift, fraction);
    return job->see(job->context, index, dv3_offset(past->center, moved), quat_mul(rotation, traits->principal));
}

void tum_look(const tum_lookout *lookout, dv3 origin, aabb box, v3 direction, float distance, tum_sighting *see,
              void *context) {
    const tum_world *world = lookout->world;
    if (!tum_count_work(lookout->work_left, TUM_BODY_WORK)) return;
    const tum_filter *filter = lookout->filter.kinds ? &lookout->filter : NULL;
    looking job = {lookout, see, context};
    box = tum_box_in_world(origin, aabb_grow(box, TUM_BOX_SLACK));
    for (int tree = 0; tree < (lookout->frame ? TUM_MOVING_TREE : TUM_TREES); tree++)
        distance = tum_tree_sweep_for(&world->sim.trees[tree], box, direction, distance, filter, see_body, &job);
    if (lookout->frame)
        tum_tree_sweep(&lookout->frame->tree, box, direction, distance, see_past, &job);
    else
        tum_tree_sweep_for(&world->ghosts.tree, box, direction, distance, filter, see_ghost, &job);
}
