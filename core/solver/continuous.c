#include "core/solver/continuous.h"

#include "core/bodies/motion.h"
#include "core/solver/tuning.h"

enum {
    MOST_STOPS = 3,               // in one turn of a body in the queue
    LAST_STOPS = 2,               // after those, at walls
    MOST_LINKED = 256,            // bounds the work of a stop; a body in a net of more is stopped alone
    MOST_TURNS_PER_DEFLECTED = 8, // bounds the queue, which grows as stopped bodies get in others' way
    FREE_TURNS = 64,              // besides those
    SCREENED_IN_A_JOB = 8,
    MOST_NOTED_STOPS = 128, // after which screening is no longer trusted
};

// What a sweep may be stopped by. A wall is any body that is not dynamic.
typedef enum { WALLS, UNSOLVED_BODIES, ALL_BODIES } obstacle_kinds;

static const float LEAST_STOPPED_TURN = 0.02f; // thicknesses that an obstacle's surface moves, for it to be stopped

// One body's sweep.
typedef struct {
    const tum_pair_store *pairs;
    uint32_t index;
    const tum_body *body;
    const tum_body *ignored; // what it has just been stopped at, or NULL
    obstacle_kinds kinds;
    tum_ranking *overtakers; // solved bodies that run into it, or NULL
    bool is_overtaken;

    const tum_body *obstacle; // the first that it meets, or NULL
    float fraction;           // of the tick, at which it does
} sweep;

void tum_continuous_free(tum_continuous *continuous) {
    array_free(&continuous->queue);
    array_free(&continuous->overtakers);
    array_free(&continuous->stops);
    tum_linkage_free(&continuous->linkage);
}

static bool is_solved(const tum_body_store *bodies, const tum_body *body) {
    if (!tum_is_awake(body)) return false;
    const tum_lane_sets *sets = tum_sets_of(bodies, body->slot);
    return sets->solved & ~sets->sleepy & tum_lane_bit(body->slot);
}

// The most that its turn moves its surface.
static float turn_bound(const tum_body *body) { return tum_motion_bound(body->props, v3_splat(0), body->turn); }

// The most that two surfaces can have closed in the tick.
static float closing_bound(const tum_body *a, const tum_body *b) {
    return v3_length(v3_sub(a->travel, b->travel)) + turn_bound(a) + turn_bound(b);
}

// ---- Finding the first obstacle

// Of two solved bodies that meet, it is the much lighter that is stopped, and if there is none the faster.
static bool gives_way(const tum_body *body, const tum_body *other) {
    if (body->props->mass < TUNING.knocked_aside * other->props->mass) return true;
    if (other->props->mass < TUNING.knocked_aside * body->props->mass) return false;
    return v3_length2(body->travel) >= v3_length2(other->travel);
}

// The pieces of interlocked bodies must pass through each other to part. Their contact lets them turn, so a sweep that
// didn't would hold them still for ever, with all their speed.
static bool are_interlocked(const tum_body *a, const tum_body *b) {
    if (!b->props->dynamic || !(tum_shape_is_composite(a->props->shape) || tum_shape_is_composite(b->props->shape)))
        return false;
    tum_collider of_a = tum_collider_at(a->props, a->center, a->rotation, a->center);
    tum_collider of_b = tum_collider_at(b->props, b->center, b->rotation, a->center);
    tum_contacts found;
    tum_collide(&of_a, &of_b, 2 * f_min(a->props->margin, b->props->margin), &(tum_pair_hint){0}, &found);
    return found.interlocked;
}

// The trees' visitor.
static bool try_obstacle(void *context, uint32_t other_index) {
    sweep *s = context;
    const tum_body *body = s->body;
    const tum_body *other = tum_body_at(s->pairs->bodies, other_index);
    bool solved = is_solved(s->pairs->bodies, other);
    if (s->kinds == WALLS ? other->props->dynamic : solved && s->kinds == UNSOLVED_BODIES) return true;
    if (other == body || other == s->ignored || other->props->sensor) return true;
    if (!tum_may_pair(s->pairs->joints, s->index, other_index)) return true;
    if (!solved && other->props->dynamic && other->props->mass < TUNING.knocked_aside * body->props->mass) return true;
    float thickness = solved ? f_min(body->props->thickness, other->props->thickness) : body->props->thickness;
    if (solved && closing_bound(body, other) < TUNING.deflected_travel * thickness) return true;

    tum_collider mover = tum_moving_collider(body, body->center);
    tum_collider obstacle = tum_moving_collider(other, body->center);
    mover.simd = s->pairs->bodies->tick->simd;
    float fraction = tum_time_of_impact(&mover, &obstacle, TUNING.swept_depth * thickness);
    if (fraction < 1 && are_interlocked(body, other)) return true;
    if (solved && !gives_way(body, other)) {
        s->is_overtaken |= fraction < 1;
        if (fraction < 1 && s->overtakers)
            array_push(s->overtakers, (tum_ranked){.rank = other->id, .item = other_index});
        return true;
    }
    bool wins_tie = s->obstacle && fraction == s->fraction && other->id < s->obstacle->id;
    if (fraction < s->fraction || wins_tie) {
        s->fraction = fraction;
        s->obstacle = other;
    }
    return true;
}

static sweep start_sweep(const tum_pair_store *pairs, uint32_t index, obstacle_kinds kinds) {
    const tum_body *body = tum_body_at(pairs->bodies, index);
    assert(tum_is_awake_dynamic(body) && body->props->collides);
    return (sweep){.pairs = pairs, .index = index, .body = body, .kinds = kinds, .fraction = 1};
}

static aabb bounds_of_path(const tum_body *body) {
    return tum_aabb_in_world(body->center, aabb_grow(aabb_include((aabb){0}, body->travel), body->props->radius));
}

static sweep find_obstacle(const tum_pair_store *pairs, uint32_t index, obstacle_kinds kinds, tum_ranking *overtakers,
                           const tum_body *ignored) {
    sweep s = start_sweep(pairs, index, kinds);
    s.ignored = ignored;
    s.overtakers = overtakers;
    const tum_body *body = s.body;
    aabb path = bounds_of_path(body);
    tum_filter solid = tum_partner_filter(body->props, TUM_SOLID_KINDS);
    for (int tree = 0; tree < TUM_TREES; tree++)
        tum_tree_query_filtered(&pairs->broad->trees[tree], path, &solid, try_obstacle, &s);
    if (kinds != ALL_BODIES) return s;

    // A partner that was knocked off course has a new fat AABB, which holds only the end of its path.
    FOR_EACH_PAIR(key, pairs, body) {
        uint32_t other = EDGE_OTHER_BODY(pairs->all.items, key);
        if (!aabb_overlap(path, tum_fat_aabb(pairs->broad, other))) try_obstacle(&s, other);
    }
    return s;
}

// What it could have sunk into, along about its predicted path, has a pair with it, unless some are still to be found.
static sweep find_unsolved_obstacle(const tum_pair_store *pairs, uint32_t index, float strayed) {
    sweep s = start_sweep(pairs, index, UNSOLVED_BODIES);
    const tum_body_properties *props = s.body->props;
    bool has_its_pairs = !s.body->needs_search && !pairs->has_dropped_some;
    if (!has_its_pairs || !(strayed < TUNING.swept_depth * props->thickness + props->margin))
        return find_obstacle(pairs, index, UNSOLVED_BODIES, NULL, NULL);
    FOR_EACH_PAIR(key, pairs, s.body) {
        uint32_t other = EDGE_OTHER_BODY(pairs->all.items, key);
        if (is_solved(pairs->bodies, tum_body_at(pairs->bodies, other))) continue;
        if (aabb_overlap(bounds_of_path(s.body), tum_fat_aabb(pairs->broad, other))) try_obstacle(&s, other);
    }
    return s;
}

// ---- Stopping at it

// A body's new motion through the tick: it makes its own turn, and then the one that the obstacle carries it through.
typedef struct {
    v3 travel, own_turn, carried_turn;
} stopped_path;

// An obstacle that went on turning would sweep through a stopped body all the same. So if the solver moved it, and
// it has no joints, it stops turning too; otherwise it carries the body round.
static bool stops_turning(const tum_body_store *bodies, const tum_body *obstacle) {
    return obstacle->props->dynamic && obstacle->first_joint == TUM_NONE && is_solved(bodies, obstacle) &&
           turn_bound(obstacle) > 0;
}

// The body goes its own way until they meet, and along with the obstacle from then on.
static stopped_path path_with_obstacle(const sweep *s) {
    const tum_body *body = s->body;
    const tum_body *other = s->obstacle;
    stopped_path path = {.travel = v3_lerp(other->travel, body->travel, s->fraction),
                         .own_turn = v3_scale(body->turn, s->fraction)};
    bool is_lighter = other->props->dynamic && other->props->mass < body->props->mass; // it would fling the body about
    if (turn_bound(other) == 0 || is_lighter || stops_turning(s->pairs->bodies, other)) return path;
    path.carried_turn = v3_scale(other->turn, 1 - s->fraction);
    v3 arm = v3_add_scaled(dv3_relative(body->center, other->center), v3_sub(body->travel, other->travel), s->fraction);
    path.travel = v3_add(path.travel, v3_sub(quat_rotate(tum_quat_from_rotation_vector(path.carried_turn), arm), arm));
    return path;
}

// Moves it to the end of its new path. It keeps its velocity, its energy, and the direction of its angular momentum in
// the world.
static void follow_path(const tum_body_store *bodies, tum_body *body, stopped_path path) {
    if (!dv3_is_within(dv3_offset(body->center, path.travel), TUM_MAX_COORDINATE)) return;
    const tum_body_properties *props = body->props;
    path.carried_turn = v3_mul(path.carried_turn, tum_free_spin_axes(props->lock));
    body->travel = v3_mul(path.travel, tum_free_axes(props->lock));
    body->turn = v3_add(path.own_turn, path.carried_turn);

    tum_rigid_state state = tum_rigid_state_of(bodies, body);
    quat turn =
        quat_mul(tum_quat_from_rotation_vector(path.carried_turn), tum_quat_from_rotation_vector(path.own_turn));
    quat rotation = quat_normalize(quat_mul(turn, body->rotation));
    v3 momentum = quat_unrotate(rotation, quat_rotate(state.rotation, state.momentum));
    float energy_before = v3_dot(state.momentum, v3_mul(props->spin_per_momentum, state.momentum));
    float energy_after = v3_dot(momentum, v3_mul(props->spin_per_momentum, momentum));
    float scale = energy_after > 0 ? sqrtf(energy_before / energy_after) : 1;
    float spin = v3_length(v3_mul(props->spin_per_momentum, momentum));
    if (scale * spin > TUM_MAX_SPIN) scale = (float)TUM_MAX_SPIN / spin;

    state.center = dv3_offset(body->center, body->travel);
    state.rotation = rotation;
    state.momentum = v3_scale(momentum, scale);
    tum_write_rigid_state(bodies, body, &state);
}

bool tum_sweep_against_unsolved(const tum_pair_store *pairs, uint32_t index, float strayed) {
    sweep s = find_unsolved_obstacle(pairs, index, strayed);
    if (s.obstacle) follow_path(pairs->bodies, tum_body_at(pairs->bodies, index), path_with_obstacle(&s));
    return s.obstacle;
}

bool tum_meets_unsolved(const tum_pair_store *pairs, uint32_t index, float strayed) {
    return find_unsolved_obstacle(pairs, index, strayed).obstacle;
}

// ---- The queue of deflected bodies

static v3 gravity_on(const tum_body_store *bodies, const tum_body *body) {
    v3 gravity = bodies->tick->settings.gravity;
    if (!tum_has_forces(tum_sets_of(bodies, body->slot))) return gravity;
    const tum_force_lanes *forces = &tum_shard_of(bodies, body->slot)->forces[tum_bundle_of(body->slot)];
    return v3_mul(gravity, w3_lane(&forces->gravity_scale, body->slot % LANES));
}

// A body that is stopped `short_by` of where it would have ended has not had the speed of falling that far. One that is
// stopped tick after tick, or with all that is jointed to it, would otherwise gain energy.
static v3 without_fall(v3 velocity, v3 gravity, v3 short_by) {
    v3 down = v3_normalize_or(gravity, v3_splat(0));
    float speed = v3_dot(velocity, down);
    float work = v3_dot(gravity, short_by); // J/kg
    if (!(speed > 0 && work > 0)) return velocity;
    return v3_add_scaled(velocity, down, sqrtf(f_max(speed * speed - 2 * work, 0)) - speed);
}

// As follow_path, for a body whose contacts and prediction error the solver has already stored.
static void change_path(tum_pair_store *pairs, uint32_t index, stopped_path path) {
    tum_body *body = tum_body_at(pairs->bodies, index);
    v3 travel = body->travel;
    v3 turn = body->turn;
    follow_path(pairs->bodies, body, path);
    tum_rigid_state state = tum_rigid_state_of(pairs->bodies, body);
    state.velocity = without_fall(state.velocity, gravity_on(pairs->bodies, body), v3_sub(travel, body->travel));
    tum_write_rigid_state(pairs->bodies, body, &state);
    body->prediction_error += tum_motion_bound(body->props, v3_sub(body->travel, travel), v3_sub(body->turn, turn));
    FOR_EACH_PAIR(key, pairs, body) { tum_invalidate_pair(EDGE_ITEM(pairs->all.items, key)); }
}

// Contacts at the end of the tick (meshing.h) would again miss what has stopped it on the way. A pair with no hint gets
// the usual ones.
static void end_meshing(tum_pair_store *pairs, const tum_body *body, const tum_body *obstacle) {
    if (!tum_shape_is_composite(body->props->shape) || !tum_shape_is_composite(obstacle->props->shape)) return;
    FOR_EACH_PAIR(key, pairs, body) {
        if (tum_body_at(pairs->bodies, EDGE_OTHER_BODY(pairs->all.items, key)) == obstacle)
            EDGE_ITEM(pairs->all.items, key)->hint = (tum_pair_hint){0};
    }
}

// Flags on an entry of the queue. A body that was stopped needs a new fat AABB, and one that only stopped short on
// its own path, along with another, needs nothing else.
#define WAS_STOPPED 0x80000000u
#define WAS_ONLY_CARRIED 0x40000000u
#define MET_NOTHING 0x20000000u // in screening
#define INDEX_BITS 0x1fffffffu

// Stops it with all that is jointed to it. Those that collide join the queue. Where that would open a joint, only what
// it must never pass stops it. Returns whether it was stopped.
static bool stop_linked(tum_continuous *continuous, const sweep *s) {
    tum_linkage *linkage = &continuous->linkage;
    if (!tum_list_linkage(linkage, continuous->pairs->joints, s->index, MOST_LINKED)) {
        if (s->obstacle->props->dynamic) return false;
        change_path(continuous->pairs, s->index, path_with_obstacle(s));
        return true;
    }
    float gap = tum_shorten_paths(linkage, s->fraction, s->obstacle);
    if (s->obstacle->props->dynamic && gap > TUNING.stopping_gap) return false;
    for (uint32_t i = 0; i < linkage->members.count; i++) {
        const tum_linkage_member *member = &linkage->members.items[i];
        const tum_body *body = tum_body_at(continuous->pairs->bodies, member->index);
        float strayed = tum_motion_bound(body->props, v3_add_scaled(member->travel, body->travel, -s->fraction),
                                         v3_add_scaled(member->turn, body->turn, -s->fraction));
        bool is_safe = strayed < TUNING.swept_depth * body->props->thickness || body->props->sensor;
        change_path(continuous->pairs, member->index,
                    (stopped_path){.travel = member->travel, .own_turn = member->turn});
        if (member->index != s->index && body->props->collides)
            array_push(&continuous->queue, member->index | WAS_STOPPED | (is_safe ? WAS_ONLY_CARRIED : 0));
    }
    return true;
}

// A body that is stopped may now be in the way of what struck it, so it is swept again, and those join the queue.
static void sweep_entry(tum_continuous *continuous, uint32_t entry) {
    tum_pair_store *pairs = continuous->pairs;
    tum_indices *queue = &continuous->queue;
    tum_ranking *overtakers = &continuous->overtakers;
    uint32_t index = queue->items[entry] & INDEX_BITS;
    const tum_body *body = tum_body_at(pairs->bodies, index);
    stopped_path solved_path = {.travel = body->travel, .own_turn = body->turn};
    const tum_body *ignored = NULL;
    const tum_body *before_ignored = NULL;
    for (int stops = 0; stops < MOST_STOPS + LAST_STOPS; stops++) {
        // A body that stops it also carries it along, perhaps into a wall. So walls have the last word.
        if (stops < MOST_STOPS) overtakers->count = 0;
        sweep s = find_obstacle(pairs, index, stops < MOST_STOPS ? ALL_BODIES : WALLS, overtakers, ignored);
        if (!s.obstacle) break;
        // One that is squeezed can't be kept out of both. The solver's path shared the overlap between them.
        if (s.obstacle == before_ignored && s.body->first_joint == TUM_NONE && is_solved(pairs->bodies, ignored) &&
            is_solved(pairs->bodies, s.obstacle)) {
            change_path(pairs, index, solved_path);
            continue;
        }
        if (s.body->first_joint == TUM_NONE)
            change_path(pairs, index, path_with_obstacle(&s));
        else if (!stop_linked(continuous, &s))
            break;
        end_meshing(pairs, body, s.obstacle);
        queue->items[entry] |= WAS_STOPPED;
        before_ignored = ignored;
        ignored = s.obstacle;
        if (!stops_turning(pairs->bodies, s.obstacle)) continue;
        // Two that stop each other by ever less would use up the queue's turns.
        if ((1 - s.fraction) * turn_bound(s.obstacle) < LEAST_STOPPED_TURN * s.body->props->thickness) continue;
        uint32_t other = tum_index_in_slot(pairs->bodies, s.obstacle->slot);
        change_path(pairs, other,
                    (stopped_path){.travel = s.obstacle->travel, .own_turn = v3_scale(s.obstacle->turn, s.fraction)});
        array_push(queue, other | WAS_STOPPED);
    }
    tum_sort_ranking(overtakers); // by id, since the trees' order is an accident
    for (uint32_t i = 0; i < overtakers->count; i++) array_push(queue, overtakers->items[i].item);
}

// Most meet nothing, which many threads can find at once.
static void screen_entries(void *context, uint32_t job, uint32_t worker) {
    (void)worker;
    const tum_continuous *continuous = context;
    const tum_indices *queue = &continuous->queue;
    for (uint32_t i = job * SCREENED_IN_A_JOB; i < u32_min((job + 1) * SCREENED_IN_A_JOB, queue->count); i++) {
        sweep s = find_obstacle(continuous->pairs, queue->items[i], ALL_BODIES, NULL, NULL);
        if (!s.obstacle && !s.is_overtaken) queue->items[i] |= MET_NOTHING;
    }
}

static aabb path_of_entry(const tum_continuous *continuous, uint32_t entry) {
    return bounds_of_path(tum_body_at(continuous->pairs->bodies, entry & INDEX_BITS));
}

static void note_if_stopped(tum_continuous *continuous, uint32_t entry) {
    if (entry & WAS_STOPPED && continuous->stops.count < MOST_NOTED_STOPS)
        array_push(&continuous->stops, path_of_entry(continuous, entry));
}

// Whether a body that has been stopped since screening may now be in its way, or is itself.
static bool is_near_a_stop(const tum_continuous *continuous, uint32_t entry) {
    aabb path = path_of_entry(continuous, entry);
    bool is_near = continuous->stops.count == MOST_NOTED_STOPS;
    for (uint32_t i = 0; i < continuous->stops.count && !is_near; i++)
        is_near = aabb_overlap(path, continuous->stops.items[i]);
    return is_near;
}

void tum_sweep_deflected(tum_continuous *continuous) {
    const tum_indices *queue = &continuous->queue;
    if (!queue->count) return;
    uint32_t turns_left = FREE_TURNS + queue->count * MOST_TURNS_PER_DEFLECTED;
    continuous->stops.count = 0;
    tum_update_trees(continuous->pairs->broad);
    tum_parallel_for(continuous->pairs->bodies->tick->pool, (queue->count + SCREENED_IN_A_JOB - 1) / SCREENED_IN_A_JOB,
                     screen_entries, continuous);
    for (uint32_t i = 0; i < queue->count && turns_left; i++) {
        if (queue->items[i] & WAS_ONLY_CARRIED) continue;
        turns_left--;
        if (queue->items[i] & MET_NOTHING && !is_near_a_stop(continuous, queue->items[i])) continue;
        uint32_t first_added = queue->count;
        sweep_entry(continuous, i);
        note_if_stopped(continuous, queue->items[i]);
        for (uint32_t k = first_added; k < queue->count; k++) note_if_stopped(continuous, queue->items[k]);
    }
    for (uint32_t i = 0; i < queue->count; i++)
        if (queue->items[i] & WAS_STOPPED) tum_reset_proxy(continuous->pairs->broad, queue->items[i] & INDEX_BITS);
}
