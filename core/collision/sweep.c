// Conservative advancement (Mirtich, 1996), with a bound of second order.
//
// Along a fixed normal n, a point at arm r rises by t n . (travel + turn x r), give or take t^2 bend / 2. The highest
// point of that linear motion is the support along n + t n x turn, and its height is convex in t. So one support for
// each element bounds the separation over a whole span of time, and is exact when nothing turns.
#include "core/collision/sweep.h"

enum { MAX_STEPS = 1000 };

// How far turning raises an element's top along `normal` over `span`, to first order. `top` is its highest point.
static float rise(const tum_element *e, vec normal, vec top, float span) {
    if (e->swing == 0) return 0;
    vec tilt = vec_cross(normal, tum_visible_turn(e)) * span, direction = normal + tilt;
    uint32_t vertex = 0;
    vec highest = e->type == TUM_SPHERE ? e->position : tum_support(e, direction, &vertex);
    return vec_dot(normal, highest - top) + e->radius + vec_dot(tilt, highest - e->center) +
           span * vec_dot(normal, vec_cross(e->turn, e->center - e->pivot));
}

// The greatest acceleration along `normal` of any point that can be highest.
static float bend(const tum_element *e, vec normal) {
    if (e->swing == 0) return 0;
    // A rim's highest point slides round it as the axis tilts.
    if (e->type == TUM_CYLINDER) return 2 * vec_length(e->turn) * e->swing;
    return vec_length(vec_cross(normal, e->turn)) * e->swing;
}

// The mean rate at which the separation falls over `span`, to first order.
static float closing_rate(const tum_element *a, const tum_element *b, const tum_gap *gap, float span) {
    vec n = gap->normal, on_a = gap->point + n * gap->distance;
    return vec_dot(b->travel - a->travel, n) + (rise(a, -n, on_a, span) + rise(b, n, gap->point, span)) / span;
}

float tum_closing(const tum_element *a, const tum_element *b, const tum_gap *gap) {
    return closing_rate(a, b, gap, 1) + 0.5f * (bend(a, gap->normal) + bend(b, gap->normal));
}

// How much of `span` may pass before rate t + curve t^2 / 2 comes to `room`.
static float time_to_close(float rate, float curve, float room, float span) {
    if (span * (rate + 0.5f * curve * span) <= room) return span;
    float root = sqrtf(rate * rate + 2 * curve * room);
    return rate > 0 ? 2 * room / (rate + root) : (root - rate) / curve;
}

// How much of `span` may pass before the separation can have fallen by `room`.
static float safe_step(const tum_element *a, const tum_element *b, const tum_gap *gap, float room, float span) {
    return time_to_close(closing_rate(a, b, gap, span), bend(a, gap->normal) + bend(b, gap->normal), room, span);
}

// The same along a normal that turns with `wide`, and points from it to `e`, whose nearest point is `bottom`. A fixed
// normal is soon crossed by the far end of something wide, however little happens between the two.
static float safe_step_turning(const tum_element *e, const tum_element *wide, vec normal, vec bottom, float room,
                               float span) {
    vec apart = e->pivot - wide->pivot, travel = e->travel - wide->travel;
    vec tilt = vec_cross(normal, e->turn - wide->turn) * span;
    uint32_t vertex = 0;
    vec lowest = tum_support(e, -(normal + tilt), &vertex);
    float fall = vec_dot(normal, bottom - lowest) + e->radius - vec_dot(tilt, lowest - e->pivot);
    float rate = fall / span - vec_dot(normal, travel - vec_cross(wide->turn, apart));
    // In a turning frame, a point's acceleration is its own, and the Coriolis and centrifugal terms.
    float arm = vec_length(e->center - e->pivot) + e->outer - e->radius;
    float spin = vec_length(e->turn), frame_spin = vec_length(wide->turn), speed = vec_length(travel);
    float curve = spin * spin * arm + 2 * frame_spin * (speed + spin * arm) +
                  frame_spin * frame_spin * (vec_length(apart) + arm + speed * span);
    return time_to_close(rate, curve, room, span);
}

static float longest_step(const tum_element *a, const tum_element *b, const tum_gap *gap, float room, float span,
                          bool any_normal) {
    float step = safe_step(a, b, gap, room, span);
    bool b_wider = b->outer > a->outer;
    if (!any_normal || step == span || (b_wider ? b : a)->swing == 0) return step;
    vec n = gap->normal;
    return f_max(step, b_wider ? safe_step_turning(a, b, n, gap->point + n * gap->distance, room, span)
                               : safe_step_turning(b, a, -n, gap->point, room, span));
}

bool tum_advance(const tum_element *a, const tum_element *b, float target, float tolerance, float until,
                 tum_pair_hint hint, tum_moment *moment) {
    const tum_element *now_a = a, *now_b = b;
    bool turning = a->swing + b->swing > 0, touched = true;
    float span = until;
    moment->time = 0;
    moment->steps = moment->iterations = 0;
    for (uint32_t count = 0; count < MAX_STEPS && moment->gap.distance > target + tolerance; count++) {
        float left = until - moment->time, room = moment->gap.distance - target;
        float step = left > 0 ? longest_step(now_a, now_b, &moment->gap, room, f_min(span, left), target < 0) : 0;
        if (step >= left) {
            touched = false;
            break;
        }
        if (!(moment->time + step > moment->time)) break; // as near as a float can tell
        // A short span gives a closer bound.
        if (turning) span = step < span ? 2 * step : 4 * step;
        moment->time += step;
        tum_move_element(a, moment->time, a->travel, &moment->a);
        tum_move_element(b, moment->time, a->travel, &moment->b);
        now_a = &moment->a, now_b = &moment->b;
        // In an overlap, a hint would keep to the way in, which may no longer be the shortest way out.
        if (target < 0) hint = (tum_pair_hint){0};
        tum_find_gap(now_a, now_b, INFINITY, &hint, &moment->gap);
        moment->steps++;
        moment->iterations += moment->gap.iterations;
    }
    if (now_a == a) moment->a = *a, moment->b = *b;
    return touched;
}
