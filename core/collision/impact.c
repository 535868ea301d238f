// Times of impact, shape casts and overlaps: the questions that need a gap but no contact points.
#include "core/collision/search.h"
#include "core/collision/sweep.h"

// The two of a pair share whichever has a limit on work.
static tum_collider at_rest(const tum_collider *c, const tum_collider *other) {
    return (tum_collider){.shape = c->shape,
                          .pose = c->pose,
                          .center = c->pose.position,
                          .solid = c->solid,
                          .work_left = c->work_left ? c->work_left : other->work_left};
}

static uint32_t support_work(const tum_element *e) {
    return e->type == TUM_HULL ? e->hull->vertex_count / TUM_VERTICES_PER_WORK : 0;
}

// Counts the work of gaps that have been found, and ends the search if that was the last of it.
static bool count_gaps(tum_pair_search *search, uint64_t *work_left, const tum_element *a, const tum_element *b,
                       uint64_t gaps, uint64_t iterations) {
    if (!work_left) return true;
    uint64_t supports = support_work(a) + support_work(b);
    if (tum_count_work(work_left, gaps * (TUM_GAP_WORK + supports) + iterations * (TUM_ITERATION_WORK + supports)))
        return true;
    search->until = -1;
    return false;
}

typedef struct {
    tum_pair_search search;
    float distance; // the least so far, up to 0
    bool touching, first_only;
    uint64_t *work_left;
} overlap_search;

static void visit_overlap(tum_pair_search *search, const tum_element *a, const tum_element *b) {
    overlap_search *overlap = (overlap_search *)search;
    tum_element cropped_a, cropped_b;
    b = tum_near_part(b, a, 0, &cropped_b);
    a = tum_near_part(a, b, 0, &cropped_a);
    tum_gap gap;
    tum_find_gap(a, b, 0, &(tum_pair_hint){0}, &gap);
    if (!count_gaps(search, overlap->work_left, a, b, 1, gap.iterations)) return;
    if (a->type == TUM_PLANE && b->type == TUM_PLANE) // they miss only back to back
        gap.distance = vec_dot(a->axes.y, b->axes.y) > -0.9999999f ? 0 : vec_dot(a->position - b->position, b->axes.y);
    if (gap.distance > 0) return;
    overlap->touching = true;
    overlap->distance = f_min(overlap->distance, gap.distance);
    if (overlap->first_only) search->until = -1;
}

static overlap_search find_overlap(const tum_collider *a, const tum_collider *b, bool first_only) {
    bool swap = tum_should_swap(a, b);
    tum_collider first = swap ? at_rest(b, a) : at_rest(a, b), second = swap ? at_rest(a, b) : at_rest(b, a);
    overlap_search overlap = {{visit_overlap, 1, 0}, 0, false, first_only, first.work_left};
    tum_search_pairs(&first, &second, 0, &overlap.search);
    return overlap;
}

bool tum_shapes_overlap(const tum_collider *a, const tum_collider *b) { return find_overlap(a, b, true).touching; }

typedef struct {
    tum_pair_search search;
    float depth;
    float sunk; // the whole pair's distance at the start, if known and negative
} impact_search;

static float distance_at_end(const tum_element *a, const tum_element *b) {
    tum_moment end;
    tum_move_element(a, 1, a->travel, &end.a);
    tum_move_element(b, 1, a->travel, &end.b);
    tum_find_gap(&end.a, &end.b, 0, &(tum_pair_hint){0}, &end.gap);
    return end.gap.distance;
}

static void visit_impact(tum_pair_search *search, const tum_element *a, const tum_element *b) {
    const impact_search *impact = (impact_search *)search;
    tum_element cropped_a, cropped_b;
    b = tum_near_part(b, a, impact->depth, &cropped_b);
    a = tum_near_part(a, b, impact->depth, &cropped_a);
    // Past their inner radii, thin things would be through each other without ever being that deep.
    float thickness = 0.8f * (a->inner + b->inner), depth = f_min(impact->depth, thickness);
    if (b->type == TUM_TRIANGLE && a->type != TUM_PLANE) { // sliding or rolling along it, most often
        vec up = tum_normal_towards(b, a->center);
        float height = -tum_extent(a, -up) - vec_dot(up, b->center);
        if (height - f_max(tum_approach_along(a, b, up), 0) > -depth) return;
    }
    tum_pair_hint hint = {0};
    tum_moment moment;
    float cutoff = tum_greatest_approach(a, b) - depth;
    tum_find_gap(a, b, f_max(cutoff, 0), &hint, &moment.gap);
    if (moment.gap.distance > cutoff && moment.gap.distance > 0) return;
    float start = f_min(moment.gap.distance, 0);
    float target = f_min(f_max(f_min(start, impact->sunk) - depth, -thickness), start - 0.1f * depth);
    // A rod that is already through a wall could be drawn after its tip without ever being deeper.
    if (start < -thickness && a->outer > a->inner && a->inner > 0) {
        tum_element heart = tum_ball_element(a->center, a->inner);
        heart.pivot = a->pivot, heart.travel = a->travel, heart.turn = a->turn;
        heart.swing = tum_swing(&heart);
        impact_search strict = {*search, 0.1f * depth, 0};
        visit_impact(&strict.search, &heart, b);
        search->until = strict.search.until;
    }
    // What is as deep as it may be gets no further. Pressed on at every tick, as in a drum, it would creep through.
    bool at_limit = start < -thickness;
    float lowest_end = at_limit ? start - 1e-3f * depth : target;
    if (moment.gap.distance - tum_approach_along(a, b, moment.gap.normal) > lowest_end) return;
    float tolerance = start > target ? 0.125f * (start - target) : 1e-4f * f_min(a->outer, b->outer);
    if ((at_limit && distance_at_end(a, b) < lowest_end) ||
        tum_advance(a, b, target, tolerance, search->until, hint, &moment))
        search->until = at_limit ? 0 : moment.time;
}

float tum_time_of_impact(const tum_collider *a, const tum_collider *b, float depth) {
    bool swap = tum_should_swap(a, b);
    const tum_collider *first = swap ? b : a, *second = swap ? a : b;
    impact_search impact = {{visit_impact, 1, 0}, depth, 0};
    tum_search_pairs(first, second, 0, &impact.search);
    if (impact.search.until == 1 || (tum_is_one_element(a) && tum_is_one_element(b))) return impact.search.until;
    // A body that starts sunk in one part may slide on to the next at that depth.
    impact.sunk = find_overlap(a, b, false).distance;
    if (impact.sunk == 0) return impact.search.until;
    impact.search.until = 1;
    tum_search_pairs(first, second, 0, &impact.search);
    return impact.search.until;
}

typedef struct {
    tum_pair_search search;
    bool found, swapped; // if swapped, a is the target
    tum_cast_hit hit;
    uint64_t *work_left;
} cast_search;

static void visit_cast(tum_pair_search *search, const tum_element *a, const tum_element *b) {
    cast_search *cast = (cast_search *)search;
    tum_element cropped_a, cropped_b;
    b = tum_near_part(b, a, 0, &cropped_b);
    a = tum_near_part(a, b, 0, &cropped_a);
    tum_pair_hint hint = {0};
    tum_moment moment;
    float cutoff = tum_greatest_approach(a, b) * search->until;
    tum_find_gap(a, b, cutoff, &hint, &moment.gap);
    if (!count_gaps(search, cast->work_left, a, b, 1, moment.gap.iterations) || moment.gap.distance > cutoff) return;
    float start = moment.gap.distance, tolerance = 2e-5f * f_min(f_min(a->outer, b->outer), 1);
    // What starts just clear, and doesn't approach, is not hit.
    if (start > 0 && tum_approach_along(a, b, moment.gap.normal) * search->until < start) return;
    bool touches = tum_advance(a, b, 0.5f * tolerance, 0.5f * tolerance, search->until, hint, &moment);
    if (!count_gaps(search, cast->work_left, a, b, moment.steps, moment.iterations) || !touches) return;
    if (cast->found && moment.time >= search->until) return;
    if (cast->swapped) tum_flip_gap(&moment.gap);
    cast->found = true;
    cast->hit = (tum_cast_hit){moment.time, vec_to_v3(moment.gap.point + a->travel * moment.time),
                               vec_to_v3(moment.gap.normal)};
    search->until = start <= 0 ? -1 : moment.time;
}

bool tum_cast_shape(const tum_collider *target, const tum_collider *moving, v3 direction, float distance,
                    tum_cast_hit *hit) {
    tum_collider still = at_rest(target, moving), mover = at_rest(moving, target);
    mover.travel = v3_scale(direction, distance);
    cast_search cast = {
        .search = {visit_cast, 1, 0}, .swapped = tum_should_swap(&mover, &still), .work_left = still.work_left};
    tum_search_pairs(cast.swapped ? &still : &mover, cast.swapped ? &mover : &still, 0, &cast.search);
    if (!cast.found) return false;
    *hit = cast.hit;
    hit->distance *= distance;
    return true;
}
