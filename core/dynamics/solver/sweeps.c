// The net under the solver. Contacts are made for the motion that was foreseen; a body that is struck, or that spins
// fast, goes somewhere else, so its real path is swept against all whose motion is known.
#include "core/dynamics/bodies.h"
#include "core/dynamics/boxes.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/solver/solver.h"

static const float ALLOWED_DEPTH = 0.2f; // as a share of its thickness

enum { MOST_KNOCK_ONS = 8, MOST_STOPS = 3 }; // for each struck body; in each turn that it gets

typedef struct {
    const tum_sim *sim;
    uint32_t index;
    tum_collider mover;
    float fraction;
    const tum_body *obstacle;
    tum_ranking *overtakers; // solved bodies that run into it; NULL to leave solved bodies out
    const tum_body *cleared; // what it has just been stopped at, or NULL
} sweep;

static bool is_solved(const tum_sim *sim, const tum_body *body) {
    if (!tum_is_awake(body)) return false;
    const tum_lane_sets *sets = tum_sets_of(sim, body->slot);
    return sets->solved & ~sets->drowsy & tum_lane_bit(body->slot);
}

static float swing_of(const tum_body *body) { return tum_reach_of(body->traits, v3_splat(0), body->turn); }

// The most that two surfaces can have closed in the tick.
static float closing_of(const tum_body *a, const tum_body *b) {
    return v3_length(v3_sub(a->travel, b->travel)) + swing_of(a) + swing_of(b);
}

static bool try_obstacle(void *context, uint32_t other_index) {
    sweep *s = context;
    const tum_body *body = &s->sim->bodies.items[s->index], *other = &s->sim->bodies.items[other_index];
    bool solved = is_solved(s->sim, other);
    if ((solved && !s->overtakers) || other_index == s->index || other == s->cleared || other->traits->sensor ||
        !tum_may_pair(s->sim, s->index, other_index))
        return true;
    bool overtaking = solved && v3_length2(other->travel) > v3_length2(body->travel);
    // What is much lighter should be knocked aside by the next tick's contact instead.
    if (!solved && other->traits->dynamic && other->traits->mass < 0.1 * body->traits->mass) return true;
    float thickness = solved ? f_min(body->traits->thickness, other->traits->thickness) : body->traits->thickness;
    if (solved && closing_of(body, other) < 0.5f * thickness) return true;
    tum_collider obstacle = tum_moving_collider(other, body->center);
    float fraction = tum_time_of_impact(&s->mover, &obstacle, ALLOWED_DEPTH * thickness);
    if (overtaking) {
        if (fraction < 1) array_push(s->overtakers, (tum_ranked){other->id, other_index});
    } else if (fraction < s->fraction || (s->obstacle && fraction == s->fraction && other->id < s->obstacle->id)) {
        s->fraction = fraction, s->obstacle = other;
    }
    return true;
}

// A body's new motion through the tick: it makes its own turn, and then the one that it is carried through.
typedef struct {
    v3 travel, own_turn, carried_turn;
} detour;

// It keeps its velocity and its angular momentum, but never gains energy by that.
static void take_detour(const tum_sim *sim, tum_body *body, detour path) {
    if (!dv3_is_within(dv3_offset(body->center, path.travel), TUM_MAX_COORDINATE)) return;
    path.carried_turn = v3_mul(path.carried_turn, tum_free_axes(body->traits->lock >> 3));
    body->travel = v3_mul(path.travel, tum_free_axes(body->traits->lock));
    body->turn = v3_add(path.own_turn, path.carried_turn);
    tum_kinetics now = tum_kinetics_of(sim, body);
    quat turned = quat_mul(tum_quat_from_turn(path.carried_turn), tum_quat_from_turn(path.own_turn));
    quat stopped = quat_normalize(quat_mul(turned, body->rotation));
    v3 kept = quat_unrotate(stopped, quat_rotate(now.rotation, now.momentum)), turning = body->traits->turning;
    float before = v3_dot(now.momentum, v3_mul(turning, now.momentum)), after = v3_dot(kept, v3_mul(turning, kept));
    float scale = after > before ? sqrtf(before / after) : 1, spin = v3_length(v3_mul(turning, kept));
    tum_motion_lanes *motion = tum_motion_of(sim, body->slot);
    uint32_t lane = body->slot % LANES;
    dv3 center = dv3_offset(body->center, body->travel);
    tum_set_center(motion, lane, center);
    wquat_set_lane(&motion->rotation, lane, stopped);
    w3_set_lane(&motion->momentum, lane,
                v3_scale(kept, scale * spin > TUM_MAX_SPIN ? (float)TUM_MAX_SPIN / spin : scale));
}

// An obstacle that went on turning would sweep through a stopped body all the same. So if the solver moved it, it
// stops turning too; otherwise it carries the body round.
static bool stops_turning(const tum_sim *sim, const tum_body *obstacle) {
    return obstacle->traits->dynamic && is_solved(sim, obstacle) && swing_of(obstacle) > 0;
}

// It goes along with the obstacle from the moment that they meet.
static detour go_along(const sweep *s) {
    const tum_body *body = &s->sim->bodies.items[s->index], *other = s->obstacle;
    detour path = {v3_lerp(other->travel, body->travel, s->fraction), v3_scale(body->turn, s->fraction), {0, 0, 0}};
    bool slight = other->traits->dynamic && other->traits->mass < body->traits->mass; // it would fling the body about
    if (swing_of(other) == 0 || slight || stops_turning(s->sim, other)) return path;
    path.carried_turn = v3_scale(other->turn, 1 - s->fraction);
    v3 arm = v3_add_scaled(dv3_relative(body->center, other->center), v3_sub(body->travel, other->travel), s->fraction);
    path.travel = v3_add(path.travel, v3_sub(quat_rotate(tum_quat_from_turn(path.carried_turn), arm), arm));
    return path;
}

static sweep begin_sweep(const tum_sim *sim, uint32_t index, tum_ranking *overtakers, const tum_body *cleared) {
    const tum_body *body = &sim->bodies.items[index];
    return (sweep){sim, index, tum_moving_collider(body, body->center), 1, NULL, overtakers, cleared};
}

static void try_all_obstacles(sweep *s) {
    const tum_sim *sim = s->sim;
    const tum_body *body = &sim->bodies.items[s->index];
    aabb path = tum_box_in_world(body->center, aabb_grow(aabb_include((aabb){0}, body->travel), body->traits->radius));
    tum_filter solid = tum_partner_filter(body->traits, TUM_SOLID_KINDS);
    for (int tree = 0; tree < TUM_TREES; tree++) tum_tree_search_for(&sim->trees[tree], path, &solid, try_obstacle, s);
    if (!s->overtakers) return;
    // A partner that was knocked off course has a new box, which holds only the end of its path.
    FOR_EACH_PAIR(entry, sim, body) {
        uint32_t other = sim->pairs.items[entry / 2].body[~entry % 2];
        if (!aabb_overlap(path, sim->proxies.items[other].box)) try_obstacle(s, other);
    }
}

bool tum_cut_short(const tum_sim *sim, uint32_t index) {
    sweep s = begin_sweep(sim, index, NULL, NULL);
    try_all_obstacles(&s);
    if (s.obstacle) take_detour(sim, &sim->bodies.items[index], go_along(&s));
    return s.obstacle;
}

static void amend_path(tum_sim *sim, uint32_t index, detour path) {
    tum_body *body = &sim->bodies.items[index];
    v3 travel = body->travel, turn = body->turn;
    take_detour(sim, body, path);
    body->overrun += tum_reach_of(body->traits, v3_sub(body->travel, travel), v3_sub(body->turn, turn));
    FOR_EACH_PAIR(entry, sim, body) sim->pairs.items[entry / 2].slack = -1;
}

#define AMENDED 0x80000000u // marks an entry of the queue whose body needs a new box

// A body that is stopped may now be in the way of what struck it, so it is swept again to find those.
static void sweep_entry(tum_sim *sim, tum_indices *queue, uint32_t entry) {
    uint32_t index = queue->items[entry] & ~AMENDED;
    const tum_body *cleared = NULL;
    for (int stops = 0; stops < MOST_STOPS; stops++) {
        sim->overtakers.count = 0;
        sweep s = begin_sweep(sim, index, &sim->overtakers, cleared);
        try_all_obstacles(&s);
        if (!s.obstacle) break;
        amend_path(sim, index, go_along(&s));
        queue->items[entry] |= AMENDED;
        cleared = s.obstacle;
        if (!stops_turning(sim, s.obstacle)) continue;
        uint32_t other = (uint32_t)(s.obstacle - sim->bodies.items);
        amend_path(sim, other, (detour){s.obstacle->travel, v3_scale(s.obstacle->turn, s.fraction), {0, 0, 0}});
        array_push(queue, other | AMENDED);
    }
    tum_sort_ranking(&sim->overtakers);
    for (uint32_t k = 0; k < sim->overtakers.count; k++) array_push(queue, sim->overtakers.items[k].item);
}

void tum_sweep_struck(tum_sim *sim, tum_indices *struck) {
    uint32_t most = struck->count * MOST_KNOCK_ONS;
    if (struck->count) tum_settle_trees(sim);
    for (uint32_t i = 0; i < u32_min(struck->count, most); i++) sweep_entry(sim, struck, i);
    for (uint32_t i = 0; i < struck->count; i++)
        if (struck->items[i] & AMENDED) tum_refresh_box(sim, struck->items[i] & ~AMENDED);
}
