// Overlap tests and shape casts. They need closest points, but no manifold.
#include "core/collision/shape_queries.h"

#include "core/collision/advancement.h"
#include "core/collision/mid_phase.h"

// A copy with no motion. The two of a pair share whichever has a limit on work.
static tum_collider at_rest(const tum_collider *c, const tum_collider *other) {
    return (tum_collider){.shape = c->shape,
                          .pose = c->pose,
                          .center = c->pose.position,
                          .solid = c->solid,
                          .work_left = c->work_left ? c->work_left : other->work_left};
}

static uint32_t support_work(const tum_subshape *s) {
    return s->type == TUM_HULL ? s->hull->vertex_count / TUM_VERTICES_PER_WORK : 0;
}

// Counts the work of `calls` to tum_find_closest_points. Returns false, and ends the traversal, if none is left.
static bool count_work(tum_pair_visitor *visitor, uint64_t *work_left, const tum_subshape *a, const tum_subshape *b,
                       uint64_t calls, uint64_t iterations) {
    if (!work_left) return true;
    uint64_t supports = support_work(a) + support_work(b);
    if (tum_count_work(work_left,
                       calls * (TUM_DISTANCE_WORK + supports) + iterations * (TUM_ITERATION_WORK + supports)))
        return true;

    visitor->max_fraction = TUM_STOP;
    return false;
}

// ---- Overlaps

typedef struct {
    tum_pair_visitor visitor;
    bool stop_at_first;
    uint64_t *work_left;
    bool touching;
    float distance; // the least so far, up to 0
} overlap_query;

// Two half spaces miss each other only back to back.
static float distance_between_planes(const tum_subshape *a, const tum_subshape *b) {
    if (vec_dot(a->axes.y, b->axes.y) > -0.9999999f) return 0;
    return vec_dot(a->position - b->position, b->axes.y);
}

static void visit_overlap(tum_pair_visitor *visitor, const tum_subshape *a, const tum_subshape *b) {
    overlap_query *query = (overlap_query *)visitor;
    tum_subshape cropped_a, cropped_b;
    b = tum_crop_if_large(b, a, 0, &cropped_b);
    a = tum_crop_if_large(a, b, 0, &cropped_a);

    tum_closest_points closest;
    tum_find_closest_points(a, b, 0, &(tum_pair_hint){0}, &closest);
    if (!count_work(visitor, query->work_left, a, b, 1, closest.iterations)) return;
    float distance = a->type == TUM_PLANE && b->type == TUM_PLANE ? distance_between_planes(a, b) : closest.distance;
    if (distance > 0) return;

    query->touching = true;
    query->distance = f_min(query->distance, distance);
    if (query->stop_at_first) visitor->max_fraction = TUM_STOP;
}

static overlap_query find_overlap(const tum_collider *a, const tum_collider *b, bool stop_at_first) {
    bool swap = tum_should_swap(a, b);
    tum_collider first = swap ? at_rest(b, a) : at_rest(a, b);
    tum_collider second = swap ? at_rest(a, b) : at_rest(b, a);
    overlap_query query = {.visitor = {.visit = visit_overlap, .max_fraction = 1},
                           .stop_at_first = stop_at_first,
                           .work_left = first.work_left};
    tum_visit_subshape_pairs(&first, &second, 0, &query.visitor);
    return query;
}

bool tum_shapes_overlap(const tum_collider *a, const tum_collider *b) { return find_overlap(a, b, true).touching; }

float tum_deepest_overlap(const tum_collider *a, const tum_collider *b) { return find_overlap(a, b, false).distance; }

// ---- Shape casts: conservative advancement with no rotation, where the whole cast stands for one tick

typedef struct {
    tum_pair_visitor visitor;
    bool swapped; // a is the target, and b moves
    uint64_t *work_left;
    bool found;
    tum_cast_hit hit; // its distance is a fraction of the cast
} cast_query;

static void visit_cast(tum_pair_visitor *visitor, const tum_subshape *a, const tum_subshape *b) {
    cast_query *query = (cast_query *)visitor;
    tum_subshape cropped_a, cropped_b;
    b = tum_crop_if_large(b, a, 0, &cropped_b);
    a = tum_crop_if_large(a, b, 0, &cropped_a);

    tum_pair_hint hint = {0};
    tum_advancement state;
    float cutoff = tum_approach_bound(a, b) * visitor->max_fraction;
    tum_find_closest_points(a, b, cutoff, &hint, &state.closest);
    float start = state.closest.distance;
    if (!count_work(visitor, query->work_left, a, b, 1, state.closest.iterations) || start > cutoff) return;
    // What starts just clear, and doesn't approach, is not hit.
    if (start > 0 && tum_approach_bound_along(a, b, state.closest.normal) * visitor->max_fraction < start) return;

    float tolerance = 2e-5f * f_min(f_min(a->outer_radius, b->outer_radius), 1);
    bool hits = tum_advance(a, b, 0.5f * tolerance, 0.5f * tolerance, visitor->max_fraction, hint, &state);
    if (!count_work(visitor, query->work_left, a, b, state.steps, state.iterations) || !hits) return;
    if (query->found && state.time >= visitor->max_fraction) return;

    if (query->swapped) tum_flip_closest_points(&state.closest);
    query->found = true;
    query->hit = (tum_cast_hit){.distance = state.time,
                                .point = vec_to_v3(state.closest.point + a->travel * state.time),
                                .normal = vec_to_v3(state.closest.normal)};
    visitor->max_fraction = start <= 0 ? TUM_STOP : state.time;
}

bool tum_cast_shape(const tum_collider *target, const tum_collider *moving, v3 direction, float distance,
                    tum_cast_hit *hit) {
    tum_collider still = at_rest(target, moving);
    tum_collider mover = at_rest(moving, target);
    mover.travel = v3_scale(direction, distance);

    bool swap = tum_should_swap(&mover, &still);
    cast_query query = {
        .visitor = {.visit = visit_cast, .max_fraction = 1}, .swapped = swap, .work_left = still.work_left};
    tum_visit_subshape_pairs(swap ? &still : &mover, swap ? &mover : &still, 0, &query.visitor);
    if (!query.found) return false;

    *hit = query.hit;
    hit->distance *= distance;
    return true;
}
