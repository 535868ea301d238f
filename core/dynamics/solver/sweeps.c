// The net under the solver. Contacts are made for the motion that was foreseen; a body that is struck, or that spins
// fast, goes somewhere else, so its real path is swept against all whose motion is known.
#include "core/dynamics/bodies.h"
#include "core/dynamics/boxes.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/solver/solver.h"

static const float ALLOWED_DEPTH = 0.2f; // as a share of its thickness

enum { MOST_KNOCK_ONS = 8 }; // for each struck body

typedef struct {
    const tum_sim *sim;
    uint32_t index;
    tum_collider mover;
    float fraction;
    const tum_body *obstacle;
    tum_ranking *overtakers; // solved bodies that run into it; NULL to leave solved bodies out
} sweep;

static bool is_solved(const tum_sim *sim, const tum_body *body) {
    if (!tum_is_awake(body)) return false;
    const tum_lane_sets *sets = tum_sets_of(sim, body->slot);
    return sets->solved & ~sets->drowsy & tum_lane_bit(body->slot);
}

static bool try_obstacle(void *context, uint32_t other_index) {
    sweep *s = context;
    const tum_body *body = &s->sim->bodies.items[s->index], *other = &s->sim->bodies.items[other_index];
    bool solved = is_solved(s->sim, other);
    if ((solved && !s->overtakers) || other_index == s->index || other->traits->sensor ||
        !tum_may_pair(s->sim, s->index, other_index))
        return true;
    bool overtaking = solved && v3_length2(other->travel) > v3_length2(body->travel);
    // What is much lighter should be knocked aside by the next tick's contact instead.
    if (!solved && other->traits->dynamic && other->traits->mass < 0.1 * body->traits->mass) return true;
    float thickness = solved ? f_min(body->traits->thickness, other->traits->thickness) : body->traits->thickness;
    if (solved && v3_length(v3_sub(body->travel, other->travel)) < 0.5f * thickness) return true;
    tum_collider obstacle = tum_moving_collider(other, body->center);
    float fraction = tum_time_of_impact(&s->mover, &obstacle, ALLOWED_DEPTH * thickness);
    if (overtaking) {
        if (fraction < 1) array_push(s->overtakers, (tum_ranked){other->id, other_index});
    } else if (fraction < s->fraction || (s->obstacle && fraction == s->fraction && other->id < s->obstacle->id)) {
        s->fraction = fraction, s->obstacle = other;
    }
    return true;
}

// It keeps its velocity and its angular momentum, but never gains energy by that.
static void stop_at(const tum_sim *sim, tum_body *body, const sweep *s) {
    body->travel =
        v3_lerp(s->obstacle->travel, body->travel, s->fraction); // it goes along with the obstacle from then on
    body->turn = v3_scale(body->turn, s->fraction);
    tum_kinetics now = tum_kinetics_of(sim, body);
    quat stopped = quat_normalize(quat_mul(tum_quat_from_turn(body->turn), body->rotation));
    v3 kept = quat_unrotate(stopped, quat_rotate(now.rotation, now.momentum)), turning = body->traits->turning;
    float before = v3_dot(now.momentum, v3_mul(turning, now.momentum)), after = v3_dot(kept, v3_mul(turning, kept));
    float scale = after > before ? sqrtf(before / after) : 1, spin = v3_length(v3_mul(turning, kept));
    tum_motion_lanes *motion = tum_motion_of(sim, body->slot);
    uint32_t lane = body->slot % LANES;
    dv3 center = dv3_offset(body->center, body->travel);
    motion->x[lane] = center.x, motion->y[lane] = center.y, motion->z[lane] = center.z;
    wquat_set_lane(&motion->rotation, lane, stopped);
    w3_set_lane(&motion->momentum, lane,
                v3_scale(kept, scale * spin > TUM_MAX_SPIN ? (float)TUM_MAX_SPIN / spin : scale));
}

static bool sweep_body(const tum_sim *sim, uint32_t index, tum_ranking *overtakers) {
    tum_body *body = &sim->bodies.items[index];
    sweep s = {sim, index, tum_moving_collider(body, body->center), 1, NULL, overtakers};
    aabb path = tum_box_in_world(body->center, aabb_grow(aabb_include((aabb){0}, body->travel), body->traits->radius));
    for (int tree = 0; tree < TUM_TREES; tree++) tum_tree_search(&sim->trees[tree], path, try_obstacle, &s);
    if (s.obstacle) stop_at(sim, body, &s);
    return s.obstacle;
}

bool tum_cut_short(const tum_sim *sim, uint32_t index) { return sweep_body(sim, index, NULL); }

// A body that is stopped may now be in the way of what struck it, so it is swept again to find those.
void tum_sweep_struck(tum_sim *sim, tum_indices *struck) {
    uint32_t most = struck->count * MOST_KNOCK_ONS, stopped = 0;
    if (struck->count) tum_settle_trees(sim);
    for (uint32_t i = 0; i < struck->count; i++) {
        uint32_t index = struck->items[i];
        tum_body *body = &sim->bodies.items[index];
        v3 travel = body->travel, turn = body->turn;
        sim->overtakers.count = 0;
        if (sweep_body(sim, index, &sim->overtakers)) {
            body->overrun += tum_reach_of(body->traits, v3_sub(body->travel, travel), v3_sub(body->turn, turn));
            FOR_EACH_PAIR(entry, sim, body) sim->pairs.items[entry / 2].slack = -1;
            struck->items[stopped++] = index;
            if (struck->count < most) array_push(struck, index);
            continue;
        }
        tum_sort_ranking(&sim->overtakers);
        for (uint32_t k = 0; k < sim->overtakers.count && struck->count < most; k++)
            array_push(struck, sim->overtakers.items[k].item);
    }
    for (uint32_t i = 0; i < stopped; i++) tum_refresh_box(sim, struck->items[i]);
}
