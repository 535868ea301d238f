#include "core/controllers/character_slides.h"

// Whether it can stand on this. On an edge the normal leans, so there it is the face beyond the edge that counts.
static bool is_walkable(const tum_mover *m, const tum_mover_hit *hit, float foot) {
    if (hit->body == TUM_NONE || hit->normal.y < 0.02f) return false;
    if (hit->normal.y >= m->least_up) return true;
    if (hit->point.y - foot > m->props->def.step_height + m->skin) return false;
    v3 past_edge = v3_add_scaled(hit->point, v3_normalize_or(horizontal(hit->normal), UP), -m->skin);
    tum_collider target = tum_obstacle(m, hit->body);
    tum_cast_hit face;
    return tum_cast_ray(&target, v3_add_scaled(past_edge, UP, 4 * m->skin), DOWN, 8 * m->skin, &face) &&
           face.distance > 0 && face.normal.y >= m->least_up;
}

tum_slide tum_slide_horizontally(const tum_mover *m, v3 from, v3 wanted) {
    tum_slide out = {.at = from, .wall.body = TUM_NONE};
    v3 left = wanted;
    for (int slide = 0; slide < TUM_MOST_SLIDES && v3_dot(left, wanted) > 1e-4f * v3_length2(wanted); slide++) {
        float length = v3_length(left);
        v3 direction = v3_scale(left, 1 / length);
        tum_mover_hit hit = tum_sweep_mover(m, out.at, direction, length);
        out.at = v3_add_scaled(out.at, direction, f_max(hit.distance, 0));
        if (hit.body == TUM_NONE) break;
        left = horizontal(v3_scale(direction, length - f_max(hit.distance, 0)));
        if (hit.normal.y >= m->least_up) {
            left.y = f_max(-v3_dot(left, hit.normal) / hit.normal.y, 0);
            continue;
        }
        if (out.wall.body == TUM_NONE) out.wall = hit;
        v3 away = v3_normalize_or(horizontal(hit.normal), v3_neg(direction));
        left = v3_add_scaled(left, away, f_max(-v3_dot(left, away), 0));
    }
    return out;
}

// ---- Steps

// It pushes such a body, and doesn't step onto it.
static bool is_loose(const tum_mover *m, uint32_t index) {
    const tum_body *other = tum_body_at(m->bodies, index);
    return tum_is_character(other) || (other->props->dynamic && other->props->mass < m->props->mass);
}

// Heights that a step may end between.
typedef struct {
    float low, high;
} height_range;

// Up by `lift`, along, and down again. It replaces `best` if that gets further and ends on something walkable within
// `ends`.
static bool step_over(const tum_mover *m, v3 from, v3 wanted, float lift, height_range ends, tum_slide *best) {
    float step_height = m->props->def.step_height;
    float rise = f_max(tum_sweep_mover(m, from, UP, lift).distance, 0);
    tum_slide over = tum_slide_horizontally(m, v3_add_scaled(from, UP, rise), wanted);
    if (v3_dot(v3_sub(over.at, best->at), wanted) < 0.01f * v3_length2(wanted)) return false;
    tum_mover_hit landing = tum_sweep_mover(m, over.at, DOWN, over.at.y - from.y + step_height);
    if (!is_walkable(m, &landing, ends.high - step_height - m->skin) || is_loose(m, landing.body)) return false;
    if (landing.point.y > ends.high || landing.point.y < ends.low) return false;
    *best = over;
    best->at.y -= f_max(landing.distance, 0);
    return true;
}

// The height of what lies just past a wall, or `highest` if there is no lower top.
static float top_of(const tum_mover *m, const tum_mover_hit *wall, v3 into, float highest) {
    v3 above = v3_add_scaled((v3){wall->point.x, highest, wall->point.z}, into, m->skin);
    tum_collider target = tum_obstacle(m, wall->body);
    tum_cast_hit top;
    return tum_cast_ray(&target, above, DOWN, f_max(highest - wall->point.y, 0) + m->skin, &top) ? top.point.y
                                                                                                 : highest;
}

// A slow walk may not reach the edge within a tick, across the skin of a sheer face or the lean of a steep one. It then
// reaches further, so that what it can climb depends on neither its speed nor the tick rate.
void tum_try_step(const tum_mover *m, v3 from, const tum_mover_hit *ground, v3 wanted, tum_slide *best) {
    const tum_mover_hit wall = best->wall;
    assert(wall.body != TUM_NONE);
    if (!(m->props->def.step_height > 0) || is_loose(m, wall.body)) return;
    // On the edge of a stair its round foot hangs below the tread, which is what the next step is measured from.
    float foot = tum_foot_height(m, from);
    float highest = f_max(foot, ground->point.y) + m->props->def.step_height + m->skin;
    v3 into = v3_normalize_or(horizontal(v3_neg(wall.normal)), v3_splat(0));
    float across_skin = f_max(3 * m->skin - v3_dot(v3_sub(v3_add(from, wanted), best->at), into), 0);
    v3 stride = v3_add_scaled(wanted, into, wall.normal.y < 0.25f ? across_skin : 0);
    height_range any = {.low = -INFINITY, .high = highest};
    bool stepped = step_over(m, from, stride, highest - foot, any, best);
    if (stepped && best->wall.body == TUM_NONE) return;

    // Under a lintel there may be room for this step but not for the highest.
    float top = top_of(m, &wall, into, highest) + m->skin;
    if ((top < highest && step_over(m, from, stride, top - foot, any, best)) || stepped) return;

    // How far back a steep face leans by the highest step. So long a reach is for getting on top, not for leaping
    // past, and is halved for as long as that will do.
    float lean = (highest - m->skin - wall.point.y) * wall.normal.y / f_max(v3_length(horizontal(wall.normal)), 0.2f);
    if (lean <= m->skin) return;
    const tum_slide blocked = *best;
    const height_range above = {.low = wall.point.y - m->skin, .high = highest};
    for (int halvings = 0; halvings < 4; halvings++) {
        tum_slide tried = blocked;
        if (!step_over(m, from, v3_add_scaled(wanted, into, across_skin + lean), highest - foot, above, &tried)) return;
        *best = tried;
        lean /= 2;
    }
}

// ---- Up and down

// What is left of a move that meets `normal`. If that leads back into the face before, it follows their crease.
static v3 deflect(v3 left, v3 normal, v3 normal_before) {
    v3 along = v3_add_scaled(left, normal, f_max(-v3_dot(left, normal), 0));
    v3 crease = v3_cross(normal, normal_before);
    if (v3_dot(along, normal_before) >= 0 || v3_length2(crease) < 1e-4f) return along;
    return v3_scale(crease, v3_dot(left, crease) / v3_length2(crease));
}

tum_mover_hit tum_slide_vertically(const tum_mover *m, v3 *at, float rise, float *speed) {
    float start = at->y;
    v3 left = {0, rise, 0};
    v3 normal_before = v3_splat(0);
    for (int slide = 0; slide < TUM_MOST_SLIDES && v3_length2(left) > 1e-12f && left.y * rise > 0; slide++) {
        float length = v3_length(left);
        v3 direction = v3_scale(left, 1 / length);
        tum_mover_hit hit = tum_sweep_mover(m, *at, direction, length);
        *at = v3_add_scaled(*at, direction, f_max(hit.distance, 0));
        if (hit.body == TUM_NONE) break;
        if (rise < 0 && is_walkable(m, &hit, tum_foot_height(m, *at))) return hit;
        left = deflect(v3_scale(direction, length - f_max(hit.distance, 0)), hit.normal, normal_before);
        normal_before = hit.normal;
    }
    if (fabsf(at->y - start) < 0.3f * fabsf(rise)) *speed = 0; // under a ceiling, or wedged
    return (tum_mover_hit){.body = TUM_NONE};
}

// What holds it up where it meets a `steep` face: a floor just below, or the face itself if it is wedged against
// another. With no ground there it could never jump out.
static tum_mover_hit find_support(const tum_mover *m, v3 *at, const tum_mover_hit *steep) {
    v3 met = v3_add_scaled(*at, DOWN, f_max(steep->distance, 0));
    v3 slid = met;
    float probe = 8 * m->skin;
    tum_mover_hit ground = tum_slide_vertically(m, &slid, -probe, &(float){0});
    if (ground.body == TUM_NONE && met.y - slid.y < 0.05f * probe) {
        ground = *steep;
        slid = met;
    }
    if (ground.body != TUM_NONE && at->y - slid.y > m->skin / 4) *at = slid;
    return ground;
}

tum_mover_hit tum_find_ground(const tum_mover *m, v3 *at, float within) {
    tum_mover_hit ground = tum_sweep_mover(m, *at, DOWN, within);
    if (ground.body == TUM_NONE) return ground;
    if (!is_walkable(m, &ground, tum_foot_height(m, *at) - f_max(ground.distance, 0)))
        return find_support(m, at, &ground);
    if (fabsf(ground.distance) > m->skin / 4) at->y -= ground.distance; // else it would never be quite still
    return ground;
}
