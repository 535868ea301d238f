#include <inttypes.h>

#include "core/dynamics/boxes.h"
#include "core/world/internal.h"

void tum_ghosts_free(tum_ghosts *ghosts) {
    tum_tree_free(&ghosts->tree);
    array_free(&ghosts->proxies);
    array_free(&ghosts->bodies);
}

static void find_ghosts(const tum_sim *sim, tum_ghosts *ghosts) {
    if (ghosts->tick == sim->tick && ghosts->slot_changes == sim->slot_changes) return;
    ghosts->tick = sim->tick, ghosts->slot_changes = sim->slot_changes;
    ghosts->proxies.count = ghosts->bodies.count = 0;
    tum_tree_clear(&ghosts->tree);
    for (uint32_t slot = 0; sim->awake > sim->trees[TUM_MOVING_TREE].count && slot < sim->awake; slot += LANES) {
        FOR_EACH_LANE(lane, tum_sets_of(sim, slot)->used & ~tum_sets_of(sim, slot)->colliding) {
            const tum_body *body = &sim->bodies.items[tum_body_in(sim, slot + lane)];
            aabb around = aabb_around(v3_splat(0), v3_splat(body->traits->radius));
            array_push(&ghosts->bodies, tum_body_in(sim, slot + lane));
            array_push(&ghosts->proxies,
                       (tum_proxy){.box = tum_box_in_world(tum_kinetics_of(sim, body).center, around)});
            tum_tree_add(&ghosts->tree, ghosts->proxies.items, ghosts->proxies.count - 1);
        }
    }
    tum_tree_settle(&ghosts->tree, ghosts->proxies.items, NULL);
}

static void index_frame(const tum_world *world, tum_frame *frame) {
    if (frame->reshapings != world->history.reshapings) frame->proxies.count = 0;
    frame->reshapings = world->history.reshapings;
    if (!frame->proxies.count) tum_tree_clear(&frame->tree);
    while (frame->proxies.count < frame->poses.count) {
        const tum_past_pose *past = &frame->poses.items[frame->proxies.count];
        uint32_t index = tum_body_index(world, past->id);
        const tum_traits *traits = index == TUM_NONE ? NULL : world->sim.bodies.items[index].traits;
        float reach = traits ? traits->radius + v3_length(v3_sub(traits->center, past->pivot)) : 0;
        aabb path = aabb_grow(aabb_include((aabb){0}, past->shift), reach);
        array_push(&frame->proxies, (tum_proxy){.box = tum_box_in_world(past->center, path)});
        tum_tree_add(&frame->tree, frame->proxies.items, frame->proxies.count - 1);
    }
    tum_tree_settle(&frame->tree, frame->proxies.items, NULL);
}

bool tum_post_lookout(tum_world *world, const tum_query_filter *filter, tum_lookout *lookout, tum_error *error) {
    tum_sim *sim = &world->sim;
    *lookout = (tum_lookout){.world = world};
    tum_settle_trees(sim);
    if (!filter || !filter->has_past_tick || filter->past_tick == (double)sim->tick) {
        find_ghosts(sim, &world->ghosts);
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
    index_frame(world, frame);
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
    if (job->lookout->frame && tum_resting_since(&world->history, index) > job->lookout->frame_tick) return INFINITY;
    tum_kinetics now = tum_kinetics_of(&world->sim, &world->sim.bodies.items[index]);
    return job->see(job->context, index, now.center, now.rotation);
}

static float see_ghost(void *context, uint32_t item) {
    return see_body(context, ((const looking *)context)->lookout->world->ghosts.bodies.items[item]);
}

static float see_past(void *context, uint32_t item) {
    const looking *job = context;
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
    looking job = {lookout, see, context};
    box = tum_box_in_world(origin, aabb_grow(box, TUM_BOX_SLACK));
    for (int tree = 0; tree < (lookout->frame ? TUM_MOVING_TREE : TUM_TREES); tree++)
        distance = tum_tree_sweep(&world->sim.trees[tree], box, direction, distance, see_body, &job);
    if (lookout->frame)
        tum_tree_sweep(&lookout->frame->tree, box, direction, distance, see_past, &job);
    else
        tum_tree_sweep(&world->ghosts.tree, box, direction, distance, see_ghost, &job);
}
