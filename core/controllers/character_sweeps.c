#include "core/controllers/character_sweeps.h"

#include "core/bodies/motion.h"

// ---- What is near

typedef struct {
    tum_mover *mover;
    uint32_t kinds;
    uint32_t refused; // bodies that the present tree offered in vain
} nearby_search;

bool tum_is_stacked(const tum_mover *m, const tum_body *other) {
    float radius = m->props->shape->radius;
    return v3_length2(dv3_relative(tum_rigid_state_of(m->bodies, other).center, m->origin)) < radius * radius;
}

static bool note_nearby(void *context, uint32_t index) {
    nearby_search *search = context;
    tum_mover *m = search->mover;
    const tum_pair_store *pairs = m->scene->pairs;
    m->scene->bodies_tried++;
    if (index == m->index || !(pairs->broad->proxies.items[index].filter.kinds & search->kinds) ||
        !tum_may_pair(pairs->joints, m->index, index)) {
        search->refused++;
        return true;
    }
    const tum_body *other = tum_body_at(m->bodies, index);
    array_push(&m->scene->nearby, (tum_ranked){.rank = other->id, .item = index});
    if (!tum_is_character(other)) return true;
    m->characters_near++;
    m->stacked += tum_is_stacked(m, other);
    return true;
}

void tum_find_nearby(tum_mover *m, float reach, uint32_t kinds) {
    tum_broad_phase *broad = m->scene->pairs->broad;
    v3 half = v3_add(m->props->extent, (v3){reach, reach + m->props->def.step_height, reach});
    aabb around =
        tum_aabb_in_world(m->origin, aabb_grow(aabb_around(v3_splat(0), half), TUM_AABB_TOLERANCE + 4 * m->skin));
    m->scene->nearby.count = 0;
    m->reach = reach;
    m->characters_near = 0;
    m->stacked = 0;
    tum_filter filter = tum_partner_filter(m->props, kinds);
    for (int tree = 0; tree < TUM_TREES; tree++) {
        nearby_search search = {.mover = m, .kinds = kinds};
        tum_tree_query_filtered(&broad->trees[tree], around, &filter, note_nearby, &search);
        tum_tree_count_filter_misses(&broad->trees[tree], search.refused);
    }
    tum_sort_ranking(&m->scene->nearby); // the trees' order is an accident
}

// ---- Sweeps

tum_collider tum_mover_at(const tum_mover *m, v3 at) {
    tum_collider moved = m->self;
    moved.center = at;
    moved.pose.position = v3_add(moved.pose.position, at);
    return moved;
}

// A character that has planned already is taken where it will be, so that two never claim one spot.
tum_collider tum_obstacle(const tum_mover *m, uint32_t index) {
    const tum_body *other = tum_body_at(m->bodies, index);
    tum_rigid_state now = tum_rigid_state_of(m->bodies, other);
    if (tum_is_character(other) && other->id < tum_body_at(m->bodies, m->index)->id)
        now.center = dv3_offset(now.center, v3_scale(now.velocity, m->dt));
    return tum_collider_at(other->props, now.center, now.rotation, m->origin);
}

v3 tum_velocity_at(const tum_mover *m, uint32_t index, v3 point) {
    const tum_body *other = tum_body_at(m->bodies, index);
    tum_rigid_state now = tum_rigid_state_of(m->bodies, other);
    v3 arm = v3_sub(point, dv3_relative(now.center, m->origin));
    return tum_point_velocity(other->props, &now, arm);
}

// How far the face that it `hit` moves off during the tick: that of a body which it pushes, or the wall of a vehicle
// that it rides in.
static float retreat_of(const tum_mover *m, uint32_t index, const tum_cast_hit *hit, v3 direction) {
    const tum_body *other = tum_body_at(m->bodies, index);
    v3 velocity = v3_splat(0);
    if (other->props->def.motion == TUM_DYNAMIC && fabsf(hit->normal.y) < 0.25f && direction.y == 0)
        velocity = horizontal(tum_rigid_state_of(m->bodies, other).velocity);
    if (other->props->def.motion == TUM_KINEMATIC && m->is_carried)
        velocity = horizontal(tum_velocity_at(m, index, hit->point));
    return f_max(-v3_dot(velocity, hit->normal) * m->dt, 0);
}

tum_mover_hit tum_sweep_mover(const tum_mover *m, v3 from, v3 direction, float distance) {
    tum_mover_hit first = {.body = TUM_NONE, .distance = distance};
    tum_collider moving = tum_mover_at(m, from);
    for (uint32_t i = 0; i < m->scene->nearby.count; i++) {
        uint32_t index = m->scene->nearby.items[i].item;
        const tum_body *other = tum_body_at(m->bodies, index);
        if (index == m->ignored || (m->scenery_only && other->props->dynamic) || tum_is_crushed_by(m, other)) continue;
        if (m->still_only && tum_is_moving(m->bodies, other)) continue;
        tum_collider target = tum_obstacle(m, index);
        tum_cast_hit hit;
        if (!tum_cast_shape(&target, &moving, direction, distance + 2 * m->skin, &hit)) continue;
        if (hit.distance <= 0 && other->props->dynamic) {
            // A body that leans on it is the solver's business. A character that a crowd has pressed close is not.
            hit.normal = v3_normalize_or(horizontal(v3_sub(from, target.center)), v3_splat(0));
            if (!tum_is_character(other) || v3_dot(direction, hit.normal) > -1e-3f) continue;
        }
        float retreat = retreat_of(m, index, &hit, direction);
        float approach = -v3_dot(direction, hit.normal); // the cosine of the angle at which it meets the face
        if (retreat > 0 && retreat >= 0.999f * approach * distance) continue;
        // The skin is measured along the normal. At a grazing angle, that would be a long way back along the path.
        float clear = hit.distance + (retreat - m->skin) / f_max(approach, 0.25f);
        if (clear < first.distance)
            first = (tum_mover_hit){.body = index, .distance = clear, .point = hit.point, .normal = hit.normal};
    }
    return first;
}
