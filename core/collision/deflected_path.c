// Contacts along the path that a body takes once its other contacts have turned it aside.
//
// A ball that is pressed round the inside of a drum is predicted to go straight on, through the wall. Its contacts turn
// it along a tangent, which cuts the wall again further round, where it has none; if the drum turns, the wall that it
// touches swings across that tangent too. So the travel is projected on the planes found so far and swept again, and
// each new impact adds a plane, until the path is clear.
#include "core/collision/narrow.h"

enum { MOST_SWEEPS = 8, PROJECTION_PASSES = 4 };

// As shares of the body's thickness: how far it may sink on the way, and how far it must slide for that to be likely.
static const float ALLOWED_DEPTH = 0.05f;
static const float LEAST_SLIDE = 0.5f;
// The cosine of about 45 degrees. What is met at a sharper angle is an obstacle, and not more of the same surface. A
// bounce might take the body clear of it, so its plane could be a ghost.
static const float SAME_SURFACE = 0.7f;

// How much a point's separation grows in the tick, to first order.
static float separation_rate(const tum_collider *a, const tum_collider *b, const tum_manifold *manifold, uint32_t k) {
    v3 arm = manifold->points[k].arm;
    v3 of_a = v3_add(a->travel, v3_cross(a->turn, arm));
    v3 of_b = v3_add(b->travel, v3_cross(b->turn, v3_add(arm, manifold->offset)));
    return v3_dot(manifold->normal, v3_sub(of_a, of_b));
}

// Changes a's travel so that no point ends deeper than it starts.
static void project_travel(tum_collider *a, const tum_collider *b, const tum_contacts *contacts) {
    for (int pass = 0; pass < PROJECTION_PASSES; pass++) {
        for (const tum_manifold *m = contacts->manifolds; m < contacts->manifolds + contacts->count; m++) {
            for (uint32_t k = 0; k < m->count; k++) {
                float end = f_max(m->points[k].separation, 0) + separation_rate(a, b, m, k);
                if (end < 0) a->travel = v3_add_scaled(a->travel, m->normal, -end);
            }
        }
    }
}

static float least_separation(const tum_manifold *manifold) {
    float least = INFINITY;
    for (uint32_t k = 0; k < manifold->count; k++) least = f_min(least, manifold->points[k].separation);
    return least;
}

static bool continues_surface(const tum_contacts *contacts, v3 normal) {
    for (uint32_t i = 0; i < contacts->count; i++)
        if (v3_dot(contacts->manifolds[i].normal, normal) > SAME_SURFACE) return true;
    return false;
}

// The contacts between the two as they are after `time` of the tick. It is `a` that is moved, as seen from `b`, so that
// b stays among its neighbours.
static void collide_at(const tum_collider *a, const tum_collider *b, float time, float margin, tum_contacts *out) {
    quat turn_b = tum_quat_from_rotation_vector(v3_scale(b->turn, time));
    quat turn = quat_mul(quat_conjugate(turn_b), tum_quat_from_rotation_vector(v3_scale(a->turn, time)));
    v3 apart = v3_add_scaled(v3_sub(a->center, b->center), v3_sub(a->travel, b->travel), time);
    v3 center = v3_add(b->center, quat_unrotate(turn_b, apart));
    v3 position = v3_add(center, quat_rotate(turn, v3_sub(a->pose.position, a->center)));
    tum_collider later_a = {.shape = a->shape,
                            .pose = {.position = position, .rotation = quat_mul(turn, a->pose.rotation)},
                            .center = center,
                            .solid = a->solid,
                            .simd = a->simd};
    tum_collider still_b = *b;
    still_b.travel = v3_splat(0);
    still_b.turn = v3_splat(0);
    tum_pair_hint had_a_manifold = {{1}}; // so that it looks no farther than the margin
    tum_collide(&later_a, &still_b, margin, &had_a_manifold, out);

    for (tum_manifold *m = out->manifolds; m < out->manifolds + out->count; m++) {
        m->normal = quat_rotate(turn_b, m->normal);
        m->offset = quat_rotate(turn_b, m->offset);
        for (uint32_t k = 0; k < m->count; k++) m->points[k].arm = quat_rotate(turn_b, m->points[k].arm);
    }
}

// Adds the overlaps of more than `depth` at `time`, with their separations taken back to the start of the tick. Returns
// whether there were any.
static bool add_overlaps_at(const tum_collider *a, const tum_collider *b, float time, float depth, float margin,
                            tum_contacts *contacts) {
    tum_contacts later;
    collide_at(a, b, time, margin, &later);

    uint32_t before = contacts->count;
    for (tum_manifold *m = later.manifolds; m < later.manifolds + later.count; m++) {
        if (contacts->count == TUM_MAX_MANIFOLDS) break;
        if (!(least_separation(m) < -depth) || !continues_surface(contacts, m->normal)) continue;
        for (uint32_t k = 0; k < m->count; k++)
            m->points[k].separation = f_max(m->points[k].separation - time * separation_rate(a, b, m, k), 0);
        contacts->manifolds[contacts->count++] = *m;
    }
    return contacts->count > before;
}

static bool starts_in_contact(const tum_contacts *contacts, float margin) {
    for (uint32_t i = 0; i < contacts->count; i++)
        if (least_separation(&contacts->manifolds[i]) <= margin) return true;
    return false;
}

void tum_follow_deflected_path(const tum_collider *a, const tum_collider *b, float margin, tum_contacts *contacts) {
    float depth = ALLOWED_DEPTH * a->shape->thickness;
    v3 apart = v3_sub(a->center, b->center);
    v3 carried = v3_cross(b->turn, apart);
    float slide = v3_length(v3_sub(v3_sub(a->travel, b->travel), carried));
    // How far b's turn bends a's path on it: the centrifugal and Coriolis terms.
    float bend = v3_length(b->turn) * (0.5f * v3_length(carried) + slide);
    if (bend < depth && slide < LEAST_SLIDE * a->shape->thickness) return;
    if (contacts->interlocked || !starts_in_contact(contacts, margin)) return;

    tum_collider deflected = *a;
    project_travel(&deflected, b, contacts);
    bool keeps_course = bend < depth && v3_length(v3_sub(deflected.travel, a->travel)) < depth;
    if (keeps_course && !contacts->has_hidden_piece) return;

    uint32_t before = contacts->count;
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        float time = tum_time_of_impact(&deflected, b, depth);
        // A sweep allows for an overlap that it starts with. So the end is checked too, or one could grow at every
        // tick.
        if (!add_overlaps_at(&deflected, b, time, 0.5f * depth, margin, contacts) || time == 1) break;
        project_travel(&deflected, b, contacts);
    }
    contacts->deflected = contacts->count > before;
}
