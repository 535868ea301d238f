#include "core/controllers/character_crushing.h"

#include "core/bodies/motion.h"
#include "core/controllers/character_overlaps.h"

// It slides out of a wedge only if that takes it at least this much clear for each metre: an angle of 15 degrees.
static const float LEAST_WEDGE_SINE = 0.25f;
static const float PARALLEL = 1e-3f; // a sine
static const float SKINS_OF_TOUCH = 3;

enum { MOST_PLANES = 24, MOST_ROUNDS = 3, MOST_BLOCKERS = 4 };

typedef struct {
    uint32_t body;
    v3 normal;
    float offset; // the gap is normal . at - offset
    float depth;  // m: how far behind its skin the character is anyway, and so may stay; 0 for a new plane
} pusher_plane;

typedef struct {
    float time;    // 0 as the tick begins, and 1 as it ends
    bool is_swept; // the pushers move through the tick; otherwise they are where they are at `time`
    bool any_turns;
    uint32_t count;
    pusher_plane items[MOST_PLANES];
} plane_set;

static float gap_to(const pusher_plane *plane, v3 at) { return v3_dot(plane->normal, at) - plane->offset; }

// From its centre to the plane that touches it with this normal.
static float support_of(const tum_mover *m, v3 normal) {
    return m->self.shape->radius + m->self.shape->half_height * fabsf(normal.y) - v3_dot(m->self.pose.position, normal);
}

bool tum_is_pushed_by(const tum_mover *m, const tum_body *other, v3 normal) {
    const tum_body_properties *props = other->props;
    if (props->def.motion == TUM_KINEMATIC) return true;
    if (props->def.motion == TUM_STATIC) return m->is_trapped || tum_is_crushed_by(m, other);
    return props->def.motion == TUM_DYNAMIC && props->mass >= m->props->mass && normal.y >= m->least_up;
}

// A body's centre, and the rotation of its principal frame, at the start or the end of the tick.
static pose pose_at(const tum_mover *m, uint32_t index, float time) {
    const tum_body *body = tum_body_at(m->bodies, index);
    tum_rigid_state now = tum_rigid_state_of(m->bodies, body);
    quat turn = tum_quat_from_rotation_vector(v3_scale(tum_spin_of(body->props, &now), time * m->dt));
    return (pose){.position = v3_add_scaled(dv3_relative(now.center, m->origin), now.velocity, time * m->dt),
                  .rotation = quat_mul(turn, now.rotation)};
}

// ---- Finding the planes

static bool has_planes_of(const plane_set *planes, uint32_t index) {
    for (uint32_t i = 0; i < planes->count; i++)
        if (planes->items[i].body == index) return true;
    return false;
}

// A mesh has no inside, so one whose face has gone right through the character only touches it, from the far side.
static bool still_crushes(const tum_mover *m, const pusher_plane *plane, v3 at) {
    const tum_body *other = tum_body_at(m->bodies, plane->body);
    if (!tum_is_pushed_by(m, other, UP) || other->props->sensor) return false;
    if (!tum_may_pair(m->scene->pairs->joints, m->index, plane->body)) return false;
    tum_collider self = tum_mover_at(m, at);
    tum_collider target = tum_obstacle(m, plane->body);
    if (tum_shapes_overlap(&self, &target)) return true;
    if (fabsf(gap_to(plane, at) + 2 * support_of(m, plane->normal)) > SKINS_OF_TOUCH * m->skin) return false;
    tum_contacts found;
    tum_collide(&self, &target, SKINS_OF_TOUCH * m->skin, &(tum_pair_hint){0}, &found);
    return found.count > 0;
}

static void recall_planes(const tum_mover *m, v3 at, plane_set *planes) {
    for (uint32_t i = 0; i < m->crushers->count; i++) {
        const tum_crushing_face *face = &m->crushers->faces[i];
        pusher_plane plane = {.body = tum_body_index(m->bodies, face->body)};
        if (plane.body == TUM_NONE) continue;
        pose frame = pose_at(m, plane.body, planes->time);
        plane.normal = v3_normalize_or(quat_rotate(frame.rotation, face->normal), UP);
        plane.offset = v3_dot(plane.normal, frame.position) + face->offset + support_of(m, plane.normal);
        plane.depth = f_max(m->skin - gap_to(&plane, at), 0);
        if (planes->time > 0 || still_crushes(m, &plane, at)) planes->items[planes->count++] = plane;
    }
}

// Whether it is a face that has gone right through the character, seen from behind.
static bool is_back_of_known(const tum_mover *m, const plane_set *planes, const pusher_plane *plane, v3 at) {
    for (const pusher_plane *known = planes->items; known < planes->items + planes->count; known++) {
        if (known->body != plane->body || v3_dot(known->normal, plane->normal) > -0.99f) continue;
        float apart = gap_to(known, at) + gap_to(plane, at) + 2 * support_of(m, plane->normal);
        if (fabsf(apart) <= SKINS_OF_TOUCH * m->skin) return true;
    }
    return false;
}

// Of a body that crushes it already, only the faces that it is clear of are new.
static void add_planes_of(const tum_mover *m, uint32_t index, v3 from, v3 to, plane_set *planes) {
    const tum_body *other = tum_body_at(m->bodies, index);
    tum_rigid_state now = tum_rigid_state_of(m->bodies, other);
    tum_collider self = tum_mover_at(m, from);
    pose frame = pose_at(m, index, planes->is_swept ? 0 : planes->time);
    tum_collider target = tum_collider_at(other->props, dv3_from(frame.position), frame.rotation, (dv3){0, 0, 0});
    if (planes->is_swept) {
        self.travel = v3_sub(to, from);
        target.travel = v3_scale(now.velocity, m->dt);
        target.turn = v3_scale(tum_spin_of(other->props, &now), m->dt);
    }
    bool is_crusher = has_planes_of(planes, index);
    bool moves_with_it = v3_is_zero(target.turn) && v3_length(v3_sub(self.travel, target.travel)) < 0.01f * m->skin;
    if (planes->is_swept && moves_with_it && !is_crusher) return;
    tum_contacts found;
    tum_collide(&self, &target, 2 * m->skin, &(tum_pair_hint){0}, &found);
    for (uint32_t k = 0; k < found.count && planes->count < MOST_PLANES; k++) {
        const tum_manifold *manifold = &found.manifolds[k];
        if (!tum_is_pushed_by(m, other, manifold->normal)) continue;
        planes->any_turns |= !v3_is_zero(target.turn);
        float gap = INFINITY;
        float first_gap = INFINITY;
        for (uint32_t i = 0; i < manifold->count; i++) {
            v3 arm = v3_add(manifold->points[i].arm, manifold->offset);
            v3 parting = v3_sub(v3_sub(self.travel, target.travel), v3_cross(target.turn, arm));
            gap = f_min(gap, manifold->points[i].separation + v3_dot(manifold->normal, parting));
            first_gap = f_min(first_gap, manifold->points[i].separation);
        }
        pusher_plane plane = {.body = index, .normal = manifold->normal, .offset = v3_dot(manifold->normal, to) - gap};
        if (!is_crusher || (first_gap >= 0 && !is_back_of_known(m, planes, &plane, to)))
            planes->items[planes->count++] = plane;
    }
}

// With `only_new`, it passes over the pushers that have planes. Returns whether it added any.
static bool find_planes(const tum_mover *m, v3 from, v3 to, bool only_new, plane_set *planes) {
    uint32_t before = planes->count;
    for (uint32_t i = 0; i < m->scene->nearby.count; i++) {
        uint32_t index = m->scene->nearby.items[i].item;
        const tum_body *other = tum_body_at(m->bodies, index);
        if (!tum_is_pushed_by(m, other, UP) || (only_new && has_planes_of(planes, index))) continue;
        bool was_swept_against = !tum_is_moving(m->bodies, other) && !tum_is_crushed_by(m, other);
        if (planes->time == 0 || !was_swept_against) add_planes_of(m, index, from, to, planes);
    }
    return planes->count > before;
}

// ---- Sliding clear of them

typedef struct {
    uint32_t count;
    v3 normals[MOST_BLOCKERS];
} blocker_set;

// Replaces `best` by `way`, made a unit vector, if that leads into no blocker and is nearer to `wanted`.
static void try_way(const blocker_set *blockers, v3 wanted, v3 way, v3 *best) {
    way = v3_normalize_or(way, v3_splat(0));
    for (uint32_t i = 0; i < blockers->count; i++)
        if (v3_dot(way, blockers->normals[i]) < -PARALLEL) return;
    if (v3_dot(way, wanted) > v3_dot(*best, wanted)) *best = way;
}

// Straight on, along one blocker, or along the crease of two. Zero if there is no way.
static v3 best_way(const blocker_set *blockers, v3 wanted) {
    v3 best = v3_splat(0);
    try_way(blockers, wanted, wanted, &best);
    for (uint32_t i = 0; i < blockers->count; i++) {
        v3 normal = blockers->normals[i];
        try_way(blockers, wanted, v3_add_scaled(wanted, normal, -v3_dot(wanted, normal)), &best);
        for (uint32_t k = 0; k < i; k++) {
            v3 crease = v3_cross(normal, blockers->normals[k]);
            try_way(blockers, wanted, v3_scale(crease, v3_dot(wanted, crease)), &best);
        }
    }
    return best;
}

// The first thing that stops a move. It may go no deeper into a plane that it is already behind.
static tum_mover_hit first_blocker(tum_mover *m, const plane_set *planes, v3 at, v3 way, float length) {
    tum_mover_hit first = tum_sweep_scenery(m, at, way, length, planes->time > 0);
    for (const pusher_plane *plane = planes->items; plane < planes->items + planes->count; plane++) {
        float approach = -v3_dot(way, plane->normal);
        if (approach <= PARALLEL) continue;
        float distance = f_max(gap_to(plane, at) - m->skin + plane->depth, 0) / approach;
        if (distance < first.distance)
            first = (tum_mover_hit){.body = plane->body, .distance = distance, .normal = plane->normal};
    }
    return first;
}

static v3 slide_clear_of(tum_mover *m, const plane_set *planes, const pusher_plane *plane, v3 at) {
    blocker_set blockers = {0};
    while (gap_to(plane, at) < m->skin / 4 && blockers.count < MOST_BLOCKERS) {
        v3 way = best_way(&blockers, plane->normal);
        float gain = v3_dot(way, plane->normal);
        if (gain < LEAST_WEDGE_SINE) break;
        tum_mover_hit hit = first_blocker(m, planes, at, way, (m->skin - gap_to(plane, at)) / gain);
        at = v3_add_scaled(at, way, f_max(hit.distance, 0));
        if (hit.body == TUM_NONE) break;
        blockers.normals[blockers.count++] = hit.normal;
    }
    return at;
}

// Keeps the planes that it is behind. Sweeps pass their bodies by.
static void keep_planes(const tum_mover *m, const plane_set *planes, v3 at) {
    tum_crushers *crushers = m->crushers;
    crushers->count = 0;
    for (uint32_t i = 0; i < planes->count && crushers->count < TUM_MOST_CRUSHING_FACES; i++) {
        const pusher_plane *plane = &planes->items[i];
        if (gap_to(plane, at) >= 0) continue;
        pose frame = pose_at(m, plane->body, planes->time);
        crushers->faces[crushers->count++] = (tum_crushing_face){
            .body = tum_body_at(m->bodies, plane->body)->id,
            .normal = quat_unrotate(frame.rotation, plane->normal),
            .offset = plane->offset - support_of(m, plane->normal) - v3_dot(plane->normal, frame.position)};
    }
}

// One pusher may push it into the path of another. It then starts again, with the planes of both.
static v3 give_way(tum_mover *m, v3 from, v3 to, plane_set *planes) {
    recall_planes(m, from, planes);
    find_planes(m, from, to, false, planes);
    v3 at = to;
    for (int round = 1; planes->count; round++) {
        bool is_clear = true;
        for (uint32_t i = 0; i < planes->count; i++) is_clear &= gap_to(&planes->items[i], to) >= m->skin / 4;
        if (is_clear) break;
        keep_planes(m, planes, to);
        at = to;
        for (uint32_t i = 0; i < planes->count; i++) at = slide_clear_of(m, planes, &planes->items[i], at);
        if (round == MOST_ROUNDS || !planes->is_swept || !find_planes(m, from, at, true, planes)) break;
    }
    keep_planes(m, planes, at);
    return at;
}

v3 tum_leave_pushers(tum_mover *m, v3 at) {
    plane_set planes = {.time = 0};
    return give_way(m, at, at, &planes);
}

tum_yielding tum_yield_to_pushers(tum_mover *m, v3 from, v3 to) {
    plane_set planes = {.time = 1, .is_swept = true};
    tum_yielding result = {.at = give_way(m, from, to, &planes)};
    for (const pusher_plane *plane = planes.items; plane < planes.items + planes.count; plane++) {
        if (gap_to(plane, to) >= m->skin / 4) continue;
        result.is_lifted |= plane->normal.y >= m->least_up;
        result.is_pressed_down |= plane->normal.y <= -m->least_up;
    }
    // A contact's plane keeps its direction through the tick, which a turning face does not.
    if (planes.any_turns) result.at = give_way(m, result.at, result.at, &(plane_set){.time = 1});
    return result;
}
