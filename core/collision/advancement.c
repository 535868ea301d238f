// Conservative advancement (Mirtich, 1996), with a bound of second order. Time is in ticks.
//
// Along a fixed normal n, a point at arm r from the centre of mass rises by
//     t n . (travel + turn x r)  =  t n . travel + t (n x turn) . r,
// give or take t^2 / 2 times its acceleration. Under that linear motion the highest point at time t is the support
// point along n + t n x turn, and its height is convex in t. So one support point of each subshape bounds the fall in
// separation over a whole interval by
//     rate t + acceleration t^2 / 2,
// which is exact when nothing rotates. A step goes as far as that bound allows, and finds the closest points again.
#include "core/collision/advancement.h"

enum { MAX_STEPS = 1000 };

// How far rotation raises a subshape's support height along `normal` over `interval`, to first order. `top` is its
// highest point now.
TUM_FORCE_INLINE float rise_by_rotation(const tum_subshape *s, vec normal, vec top, float interval) {
    if (s->angular_bound == 0) return 0;
    vec tilt = vec_cross(normal, tum_effective_turn(s)) * interval;
    uint32_t vertex = 0;
    vec highest = s->type == TUM_SPHERE ? s->position : tum_support(s, normal + tilt, &vertex);
    return vec_dot(normal, highest - top) + s->radius + vec_dot(tilt, highest - s->center) +
           interval * vec_dot(normal, vec_cross(s->turn, s->center - s->mass_center));
}

// The greatest acceleration along `normal` of any point that can be highest.
static inline float acceleration_bound(const tum_subshape *s, vec normal) {
    if (s->angular_bound == 0) return 0;
    // A rim's highest point slides round it as the axis tilts.
    if (s->type == TUM_CYLINDER) return 2 * vec_length(s->turn) * s->angular_bound;
    return vec_length(vec_cross(normal, s->turn)) * s->angular_bound;
}

// The mean rate at which the separation falls over `interval`, to first order.
static float approach_rate(const tum_subshape *a, const tum_subshape *b, const tum_closest_points *closest,
                           float interval) {
    vec n = closest->normal;
    float rise =
        rise_by_rotation(a, -n, tum_point_on_a(closest), interval) + rise_by_rotation(b, n, closest->point, interval);
    return vec_dot(b->travel - a->travel, n) + rise / interval;
}

float tum_tight_approach_bound(const tum_subshape *a, const tum_subshape *b, const tum_closest_points *closest) {
    return approach_rate(a, b, closest, 1) +
           0.5f * (acceleration_bound(a, closest->normal) + acceleration_bound(b, closest->normal));
}

// The positive root of rate t + acceleration t^2 / 2 = distance, in the form that doesn't cancel, or else `interval`
// if that comes first.
static float time_to_cover(float rate, float acceleration, float distance, float interval) {
    if (interval * (rate + 0.5f * acceleration * interval) <= distance) return interval;
    float root = sqrtf(rate * rate + 2 * acceleration * distance);
    return rate > 0 ? 2 * distance / (rate + root) : (root - rate) / acceleration;
}

// How much of `interval` may pass before the separation along the normal can have fallen by `distance`.
static float step_on_fixed_axis(const tum_subshape *a, const tum_subshape *b, const tum_closest_points *closest,
                                float distance, float interval) {
    float acceleration = acceleration_bound(a, closest->normal) + acceleration_bound(b, closest->normal);
    return time_to_cover(approach_rate(a, b, closest, interval), acceleration, distance, interval);
}

// The same along a normal that rotates with `large`, and points from it to `s`, whose closest point is `bottom`. A
// fixed plane is soon crossed by the far end of something large, however little happens between the two.
//
// In the rotating frame, a point's acceleration is its own centripetal one, plus the Coriolis and centrifugal terms:
//     |turn|^2 arm + 2 |frame's turn| its speed + |frame's turn|^2 its distance from the frame's centre
static float step_on_rotating_axis(const tum_subshape *s, const tum_subshape *large, vec normal, vec bottom,
                                   float distance, float interval) {
    vec apart = s->mass_center - large->mass_center;
    vec travel = s->travel - large->travel;
    vec tilt = vec_cross(normal, s->turn - large->turn) * interval;
    uint32_t vertex = 0;
    vec lowest = tum_support(s, -(normal + tilt), &vertex);
    float fall = vec_dot(normal, bottom - lowest) + s->radius - vec_dot(tilt, lowest - s->mass_center);
    float rate = fall / interval - vec_dot(normal, travel - vec_cross(large->turn, apart));

    float arm = vec_length(s->center - s->mass_center) + s->outer_radius - s->radius;
    float spin = vec_length(s->turn);
    float frame_spin = vec_length(large->turn);
    float speed = vec_length(travel);
    float acceleration = spin * spin * arm + 2 * frame_spin * (speed + spin * arm) +
                         frame_spin * frame_spin * (vec_length(apart) + arm + speed * interval);
    return time_to_cover(rate, acceleration, distance, interval);
}

// A contact needs a plane that stays fixed. A time of impact doesn't, so it may take the longer of both steps.
static float longest_safe_step(const tum_subshape *a, const tum_subshape *b, const tum_closest_points *closest,
                               float distance, float interval, bool axis_may_rotate) {
    float step = step_on_fixed_axis(a, b, closest, distance, interval);
    bool b_is_larger = b->outer_radius > a->outer_radius;
    const tum_subshape *larger = b_is_larger ? b : a;
    if (!axis_may_rotate || step == interval || larger->angular_bound == 0) return step;

    vec n = closest->normal;
    return f_max(step, b_is_larger ? step_on_rotating_axis(a, b, n, tum_point_on_a(closest), distance, interval)
                                   : step_on_rotating_axis(b, a, -n, closest->point, distance, interval));
}

bool tum_advance(const tum_subshape *a, const tum_subshape *b, float target, float tolerance, float max_fraction,
                 tum_pair_hint hint, tum_advancement *state) {
    assert(a != &state->a && b != &state->b);
    const tum_subshape *now_a = a;
    const tum_subshape *now_b = b;
    bool rotating = a->angular_bound + b->angular_bound > 0;
    bool penetrating = target < 0;
    bool reached = true;
    float interval = max_fraction; // that the next bound covers
    state->time = 0;
    state->steps = 0;
    state->iterations = 0;

    while (state->steps < MAX_STEPS && state->closest.distance > target + tolerance) {
        float time_left = max_fraction - state->time;
        float distance = state->closest.distance - target;
        float step = 0;
        if (time_left > 0)
            step = longest_safe_step(now_a, now_b, &state->closest, distance, f_min(interval, time_left), penetrating);
        if (step >= time_left) {
            reached = false;
            break;
        }
        if (!(state->time + step > state->time)) break; // as near as a float can tell

        // A short interval gives a tighter bound, so fit the next to this step.
        if (rotating) interval = step < interval ? 2 * step : 4 * step;
        state->time += step;
        tum_move_subshape(a, state->time, a->travel, &state->a);
        tum_move_subshape(b, state->time, a->travel, &state->b);
        now_a = &state->a;
        now_b = &state->b;

        // In an overlap, a cached simplex would keep to the way in, which may no longer be the shortest way out.
        if (penetrating) hint = (tum_pair_hint){0};
        tum_find_closest_points(now_a, now_b, INFINITY, &hint, &state->closest);
        state->steps++;
        state->iterations += state->closest.iterations;
    }

    if (state->steps == 0) {
        state->a = *a;
        state->b = *b;
    }
    return reached;
}
