// The time of impact for continuous collision. Its target is a small penetration and not first touch, so that a body
// that is resting or sliding on something is not stopped by it.
#include "core/collision/advancement.h"
#include "core/collision/gjk_bundle.h"
#include "core/collision/mid_phase.h"
#include "core/collision/shape_queries.h"

typedef struct {
    tum_pair_visitor visitor; // its `max_fraction` is the earliest impact so far
    float depth;              // the further penetration that is allowed
    float most_depth;         // in all
    float start_distance;     // between the whole colliders, if that is known and negative; otherwise 0
    tum_hull_pairs *waiting;  // for a bundle to fill; NULL unless a collider is composite
    tum_simd simd;
} impact_query;

static void find_impact(impact_query *query, const tum_subshape *a, const tum_subshape *b, tum_pair_hint hint);

static float distance_at_end(const tum_subshape *a, const tum_subshape *b) {
    tum_subshape end_a, end_b;
    tum_move_subshape(a, 1, a->travel, &end_a);
    tum_move_subshape(b, 1, a->travel, &end_b);
    tum_closest_points closest;
    tum_find_closest_points(&end_a, &end_b, 0, &(tum_pair_hint){0}, &closest);
    return closest.distance;
}

// The quick way out for what slides or rolls along a triangle: it gets less than `depth` under its plane.
static bool stays_above_plane(const tum_subshape *a, const tum_subshape *triangle, float depth) {
    vec up = tum_normal_towards(triangle, a->center);
    float height = -tum_support_height(a, -up) - vec_dot(up, triangle->center);
    return height - f_max(tum_approach_bound_along(a, triangle, up), 0) > -depth;
}

// A rod that has pierced a wall could follow its tip through without ever being deeper. So a's inscribed sphere is
// tested too, with a stricter `depth`.
static void visit_inner_sphere(tum_pair_visitor *visitor, const tum_subshape *a, const tum_subshape *b, float depth) {
    tum_subshape sphere = tum_sphere_subshape(a->center, a->inner_radius);
    sphere.mass_center = a->mass_center;
    sphere.travel = a->travel;
    sphere.turn = a->turn;
    sphere.angular_bound = tum_angular_bound(&sphere);

    impact_query strict = {.visitor = *visitor, .depth = depth, .most_depth = INFINITY};
    find_impact(&strict, &sphere, b, (tum_pair_hint){0});
    visitor->max_fraction = strict.visitor.max_fraction;
}

static void find_impact(impact_query *query, const tum_subshape *a, const tum_subshape *b, tum_pair_hint hint) {
    tum_pair_visitor *visitor = &query->visitor;
    tum_subshape cropped_a, cropped_b;
    b = tum_crop_if_large(b, a, query->depth, &cropped_b);
    a = tum_crop_if_large(a, b, query->depth, &cropped_a);

    // Thin things would pass through each other without ever being deeper than the sum of their inner radii.
    float max_depth = f_min(0.8f * (a->inner_radius + b->inner_radius), query->most_depth);
    float depth = f_min(query->depth, max_depth);
    if (b->type == TUM_TRIANGLE && a->type != TUM_PLANE && stays_above_plane(a, b, depth)) return;

    tum_advancement state;
    float cutoff = tum_approach_bound(a, b) - depth;
    tum_find_closest_points(a, b, f_max(cutoff, 0), &hint, &state.closest);
    if (state.closest.distance > cutoff && state.closest.distance > 0) return;

    // The target is `depth` below the start, but no deeper than `max_depth`, and yet always a little below the start.
    float start = f_min(state.closest.distance, 0);
    float target = f_min(f_max(f_min(start, query->start_distance) - depth, -max_depth), start - 0.1f * depth);
    bool too_deep = start < -max_depth;
    if (too_deep && a->outer_radius > a->inner_radius && a->inner_radius > 0)
        visit_inner_sphere(visitor, a, b, 0.1f * depth);

    // What is already too deep may end no deeper. Pressed a little further at every tick, as in a spinning drum, it
    // would creep through.
    float least_end = too_deep ? start - 1e-3f * depth : target;
    if (state.closest.distance - tum_approach_bound_along(a, b, state.closest.normal) > least_end) return;

    float tolerance = start > target ? 0.125f * (start - target) : 1e-4f * f_min(a->outer_radius, b->outer_radius);
    if ((too_deep && distance_at_end(a, b) < least_end) ||
        tum_advance(a, b, target, tolerance, visitor->max_fraction, hint, &state))
        visitor->max_fraction = too_deep ? 0 : state.time;
}

// Only hulls that may touch can sink into each other. Those go on in doubles, from the simplex that was found.
static void sweep_waiting_hulls(impact_query *query) {
    tum_hull_pairs *pairs = query->waiting;
    if (!pairs || !pairs->count) return;
    TUM_PICK(query->simd, tum_gjk_bundle)(pairs, &(vec){0, 0, 0}, 0);
    FOR_EACH_LANE(lane, pairs->near) { find_impact(query, &pairs->a[lane], &pairs->b[lane], pairs->hints[lane]); }
}

static void visit_impact(tum_pair_visitor *visitor, const tum_subshape *a, const tum_subshape *b) {
    impact_query *query = (impact_query *)visitor;
    if (!query->waiting || !tum_may_bundle(a, b))
        find_impact(query, a, b, (tum_pair_hint){0});
    else if (tum_add_hull_pair(query->waiting, a, b))
        sweep_waiting_hulls(query);
}

static float earliest_impact(const tum_collider *first, const tum_collider *second, impact_query *query) {
    query->visitor.max_fraction = 1;
    tum_visit_subshape_pairs(first, second, 0, &query->visitor);
    sweep_waiting_hulls(query);
    return query->visitor.max_fraction;
}

float tum_time_of_impact(const tum_collider *a, const tum_collider *b, float depth) {
    bool swap = tum_should_swap(a, b);
    const tum_collider *first = swap ? b : a;
    const tum_collider *second = swap ? a : b;
    // What is stopped at a thick wall tick after tick would otherwise sink by `depth` each time.
    bool is_wall = !b->solid && v3_norm1(b->travel) + v3_norm1(b->turn) == 0;
    bool is_composite = tum_is_composite(a) || tum_is_composite(b);
    tum_hull_pairs waiting;
    waiting.count = 0;
    impact_query query = {.visitor = {.visit = visit_impact},
                          .depth = depth,
                          .most_depth = is_wall ? 0.4f * a->shape->thickness : INFINITY,
                          .waiting = is_composite ? &waiting : NULL,
                          .simd = a->simd};
    float fraction = earliest_impact(first, second, &query);
    if (fraction == 1 || !is_composite) return fraction;

    // A body that starts sunk in one subshape may slide on to the next at that depth. If it does start so, try again.
    query.start_distance = tum_deepest_overlap(a, b);
    return query.start_distance == 0 ? fraction : earliest_impact(first, second, &query);
}
