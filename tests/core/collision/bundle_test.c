// The narrow phase in lanes, against the slow reference and against tum_collide.
#include "core/collision/collider_bundle.h"
#include "tests/core/collision/reference.h"

static struct { uint32_t tried, taken, swept, faces; } seen;

static void set_lane(tum_collider_bundle *bundle, uint32_t lane, const tum_collider *c) {
    bundle->shapes[lane] = c->shape;
    w3_set_lane(&bundle->position, lane, c->pose.position);
    wquat_set_lane(&bundle->rotation, lane, c->pose.rotation);
    w3_set_lane(&bundle->center, lane, c->center);
    w3_set_lane(&bundle->travel, lane, c->travel);
    w3_set_lane(&bundle->turn, lane, c->turn);
}

// Collides the pair in one lane, with the same shapes at other distances in those of `lanes`. Returns false if it is
// left to tum_collide.
static bool collide_in_lane(const tum_collider *a, const tum_collider *b, uint32_t lane, uint32_t lanes, tum_simd simd,
                            tum_pair_hint *hint, tum_contacts *out) {
    tum_collider_bundle first, second;
    tum_pair_hint others[LANES] = {0};
    tum_pair_hint *hints[LANES];
    for (uint32_t k = 0; k < LANES; k++) {
        tum_collider there = shifted(*a, v3_splat(0.01f * ((float)k - (float)lane)));
        set_lane(&first, k, k == lane ? a : &there);
        set_lane(&second, k, b);
        hints[k] = k == lane ? hint : &others[k];
    }
    wf margin = wf_splat(MARGIN);
    tum_manifold_bundle found;
    TUM_PICK(simd, tum_collide_bundle)(&first, &second, &margin, hints, lanes, true, &found);
    assert_int_equal(found.crossing, 0);
    memset(out, 0, sizeof *out);
    if (found.unsupported >> lane & 1) return false;

    out->clearance = found.clearance[lane];
    if (found.count[lane] == 0) return true;
    out->count = 1;
    out->swept = found.swept >> lane & 1;
    tum_manifold *manifold = &out->manifolds[0];
    manifold->normal = w3_lane(&found.normal, lane);
    manifold->offset = w3_lane(&found.offset, lane);
    manifold->count = (uint32_t)found.count[lane];
    for (uint32_t k = 0; k < manifold->count; k++) {
        quat point = wquat_lane(&found.points[k], lane);
        manifold->points[k].arm = quat_vector(point);
        manifold->points[k].separation = point.w;
    }
    return true;
}

// Alone with one instruction set, and in company with the other, it must give the same bits.
static bool collide_both_ways(const tum_collider *a, const tum_collider *b, tum_pair_hint *hint, uint64_t *seed,
                              tum_contacts *out) {
    tum_pair_hint copy = *hint;
    tum_contacts again;
    bool taken = collide_in_lane(a, b, 0, 1, TUM_SIMD_BASELINE, hint, out);
    assert_int_equal(collide_in_lane(a, b, random_below(seed, LANES), ALL_LANES, tum_best_simd(), &copy, &again),
                     taken);
    assert_memory_equal(out, &again, sizeof again);
    assert_memory_equal(hint, &copy, sizeof copy);
    seen.tried++;
    seen.taken += taken;
    seen.swept += out->swept;
    seen.faces += out->manifolds[0].count > 2;
    return taken;
}

// Puts `a` where it touches `b`, and returns the normal there, or zero if the pair is not one for lanes.
static v3 bring_together(tum_collider *a, const tum_collider *b, uint64_t *seed) {
    if (!tum_fits_in_lane(a->shape) || !tum_fits_in_lane(b->shape) || a->shape->type == TUM_PLANE) return v3_splat(0);
    v3 direction = random_direction(seed);
    if (b->shape->type == TUM_PLANE) direction = quat_rotate(b->pose.rotation, (v3){0, -1, 0});
    *a = shifted(*a, v3_add_scaled(v3_scale(random_direction(seed), 0.2f), direction, -5));
    tum_cast_hit hit;
    if (!tum_cast_shape(b, a, direction, 10, &hit) || hit.distance == 0) return v3_splat(0);
    *a = shifted(*a, v3_scale(direction, hit.distance));
    return hit.normal;
}

static void assert_same_points(const tum_manifold *found, const tum_manifold *expected) {
    assert_near(v3_length(v3_sub(found->normal, expected->normal)), 0, 2e-3);
    assert_int_equal(found->count, expected->count);
    for (uint32_t k = 0; k < found->count; k++) {
        float least = INFINITY;
        for (uint32_t i = 0; i < found->count; i++) {
            float apart = v3_length(v3_sub(found->points[k].arm, expected->points[i].arm));
            least = f_min(least, apart + 10 * fabsf(found->points[k].separation - expected->points[i].separation));
        }
        assert_near(least, 0, 2e-3);
    }
}

// The hint is nonsense at first, and then what the last call left.
static void check_approach(tum_collider a, tum_collider b, uint64_t *seed) {
    if (random_below(seed, 2)) a = place(a.shape, a.pose.position, quat_mul(b.pose.rotation, (quat){0, 0.6f, 0, 0.8f}));
    v3 normal = bring_together(&a, &b, seed);
    if (v3_is_zero(normal)) return;
    tum_pair_hint hint;
    for (int k = 0; k < 2; k++) hint.words[k] = (uint32_t)random_bits(seed) & 0x01c0701f;
    static const float GAPS[] = {0.5f, 0.03f, 0.012f, 0.004f, -0.0005f, -0.002f};
    for (size_t k = 0; k < sizeof GAPS / sizeof *GAPS; k++) {
        tum_collider there = shifted(a, v3_scale(normal, GAPS[k]));
        tum_pair_hint copy = hint;
        tum_contacts found, expected;
        if (!collide_both_ways(&there, &b, &hint, seed, &found)) continue;
        tum_collide(&there, &b, MARGIN, &copy, &expected);
        double distance = reference_distance(&there, &b, NULL);
        assert_int_equal(found.count, distance < MARGIN);
        assert_true(found.clearance <= distance + 1e-4);
        if (!found.count) continue;
        if (distance > 0) assert_near(least_separation(&there, &b, &found, 0), distance, 1e-4);
        // A shallow overlap may have several ways out, but is as deep as the normal that is taken says.
        assert_near(least_separation(&there, &b, &found, 0),
                    reference_separation(&there, &b, found.manifolds[0].normal), 1e-4);
        assert_true(least_separation(&there, &b, &found, 0) > GAPS[k] - 1e-4f);
        check_points_lie_between(&there, &b, &found);

        // Either end of a hull's edge may give the face to clip, and near ties decide which of many points are kept.
        bool may_differ = a.shape->type == TUM_HULL || b.shape->type == TUM_HULL || found.manifolds[0].count == 4;
        if (!may_differ && distance > 0) assert_same_points(found.manifolds, expected.manifolds);
    }
}

static void lanes_find_the_contacts_of_bodies_at_rest(void **state) {
    (void)state;
    memset(&seen, 0, sizeof seen);
    for_all_pairs(SURFACE, 12, check_approach);
    assert_true(seen.taken > 0.7 * seen.tried && seen.faces > 20);
}

static void check_hit(tum_collider a, tum_collider b, uint64_t *seed) {
    v3 normal = bring_together(&a, &b, seed);
    if (v3_is_zero(normal)) return;
    // Both are taken back from the touch along their paths, so that they meet then or before.
    float time = random_between(seed, 0.2f, 0.9f);
    v3 travel =
        v3_scale(v3_add_scaled(v3_scale(random_direction(seed), 0.5f), normal, -1), random_between(seed, 0.1f, 3));
    v3 turn = v3_scale(random_direction(seed), random_below(seed, 2) ? 0 : 0.03f);
    a.travel = travel;
    a.turn = turn;
    a = moved(a, -time);
    b.travel = b.shape->type == TUM_PLANE ? v3_splat(0) : random_direction(seed);
    a.travel = v3_add(travel, b.travel);
    a.turn = turn;
    tum_contacts found;
    if (!collide_both_ways(&a, &b, &(tum_pair_hint){0}, seed, &found)) return;
    if (reference_distance(&a, &b, NULL) == 0) return;
    float start = least_separation(&a, &b, &found, 0);
    assert_true(start > 0 && least_separation(&a, &b, &found, time) < 1e-3f);

    // They do touch when the first point closes, which one that turns may do before `time`.
    float early = 0;
    float late = time;
    for (int k = 0; k < 20; k++) {
        float middle = (early + late) / 2;
        if (least_separation(&a, &b, &found, middle) > 0)
            early = middle;
        else
            late = middle;
    }
    tum_collider then_a = moved(a, early);
    tum_collider then_b = moved(b, early);
    assert_near(reference_separation(&then_a, &then_b, found.manifolds[0].normal), 0, 0.1 * MARGIN);
}

static void a_hit_closes_at_the_moment_of_impact(void **state) {
    (void)state;
    memset(&seen, 0, sizeof seen);
    for_all_pairs(SURFACE, 12, check_hit);
    assert_true(seen.swept > 0.7 * seen.tried);
}

// Convex shapes that move square to their nearest normal never come nearer.
static void check_near_miss(tum_collider a, tum_collider b, uint64_t *seed) {
    v3 normal = bring_together(&a, &b, seed);
    if (v3_is_zero(normal)) return;
    a = shifted(a, v3_scale(normal, 0.002f - (float)reference_separation(&a, &b, normal)));
    static const float SPEEDS[] = {0.3f, 5, 300};
    for (int k = 0; k < 3; k++) {
        v3 travel = v3_scale(v3_normalize_or(v3_cross(normal, random_direction(seed)), normal), SPEEDS[k] / 60);
        tum_collider passing = shifted(a, v3_scale(travel, -random_between(seed, 0, 1.5f)));
        passing.travel = travel;
        tum_contacts found;
        if (!collide_both_ways(&passing, &b, &(tum_pair_hint){0}, seed, &found)) continue;
        assert_true(least_separation(&passing, &b, &found, 0) > 0);
        assert_true(least_separation(&passing, &b, &found, 1) > -2e-4f);
    }
}

static void a_near_miss_crosses_no_plane(void **state) {
    (void)state;
    memset(&seen, 0, sizeof seen);
    for_all_pairs(SURFACE, 12, check_near_miss);
    assert_true(seen.taken > 0.7 * seen.tried && seen.swept > 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pair_test(lanes_find_the_contacts_of_bodies_at_rest),
        pair_test(a_hit_closes_at_the_moment_of_impact),
        pair_test(a_near_miss_crosses_no_plane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
