// The net under the solver. Contacts are made for the motion that was foreseen; a body that is struck, or that spins
// fast, goes somewhere else, so its real path is swept against all whose motion is known.
#include "core/dynamics/bodies.h"
#include "core/dynamics/boxes.h"
#include "core/dynamics/pairs.h"
#include "core/dynamics/solver/solver.h"

static const float ALLOWED_DEPTH = 0.2f; // as a share of its thickness

typedef struct {
    const tum_sim *sim;
    uint32_t index;
    tum_collider mover;
    float fraction;
    const tum_body *obstacle;
} sweep;

static bool try_obstacle(void *context, uint32_t other_index) {
    sweep *s = context;
    const tum_body *body = &s->sim->bodies.items[s->index], *other = &s->sim->bodies.items[other_index];
    bool in_solver = tum_is_awake(other) && tum_sets_of(s->sim, other->slot)->solved & tum_lane_bit(other->slot);
    if (in_solver || other->traits->sensor || !tum_may_pair(s->sim, s->index, other_index)) return true;
    // What is much lighter should be knocked aside by the next tick's contact instead.
    if (other->traits->dynamic && other->traits->mass < 0.1 * body->traits->mass) return true;
    tum_collider obstacle = tum_moving_collider(other, body->center);
    float fraction = tum_time_of_impact(&s->mover, &obstacle, ALLOWED_DEPTH * body->traits->thickness);
    if (fraction < s->fraction || (s->obstacle && fraction == s->fraction && other->id < s->obstacle->id))
        s->fraction = fraction, s->obstacle = other;
    return true;
}

bool tum_cut_short(const tum_sim *sim, uint32_t index) {
    tum_body *body = &sim->bodies.items[index];
    sweep s = {sim, index, tum_moving_collider(body, body->center), 1, NULL};
    aabb path = aabb_grow(aabb_include((aabb){0}, body->travel), body->traits->radius);
    for (int tree = 0; tree < TUM_TREES; tree++)
        tum_tree_search(&sim->trees[tree], tum_box_in_world(body->center, path), try_obstacle, &s);
    if (!s.obstacle) return false;
    body->travel =
        v3_lerp(s.obstacle->travel, body->travel, s.fraction); // it goes along with the obstacle from then on
    body->turn = v3_scale(body->turn, s.fraction);
    return true;
}
