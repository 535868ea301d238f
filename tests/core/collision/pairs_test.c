// Every pair of kinds of shape, in random poses, against the reference.
#include "core/collision/mid_phase_pieces.h"
#include "tests/core/collision/reference.h"

static const v3 UP = {0, 1, 0};

static bool is_convex(const tum_collider *c) { return !TUM_SHAPE_KINDS[c->shape->type].composite; }

// A direction from which `a` can come to `b`, starting clear of it.
static v3 approach_direction(const tum_collider *a, const tum_collider *b, uint64_t *seed) {
    v3 direction = random_direction(seed);
    if (b->shape->type == TUM_PLANE) direction = v3_add_scaled(direction, quat_rotate(b->pose.rotation, UP), -2);
    if (a->shape->type == TUM_PLANE) direction = v3_add_scaled(direction, quat_rotate(a->pose.rotation, UP), 2);
    return v3_normalize_or(direction, UP);
}

// Puts `a` where it first touches `b`, coming along `direction`. The casts that this relies on have their own test.
static bool bring_together(tum_collider *a, const tum_collider *b, v3 direction, uint64_t *seed) {
    *a = shifted(*a, v3_add_scaled(v3_scale(random_direction(seed), 0.3f), direction, -30));
    tum_cast_hit hit;
    if (!tum_cast_shape(b, a, direction, 60, &hit)) return false;
    *a = shifted(*a, v3_scale(direction, hit.distance));
    return true;
}

static void check_cast(tum_collider a, tum_collider b, uint64_t *seed) {
    v3 direction = approach_direction(&a, &b, seed);
    a = shifted(a, v3_add_scaled(random_direction(seed), direction, -20));
    tum_cast_hit hit = {.distance = 40};
    bool found = tum_cast_shape(&b, &a, direction, 40, &hit);
    // Steps of the true distance can't pass a touch.
    float travelled = 0;
    for (int step = 0; step < 30 && travelled < hit.distance; step++) {
        tum_collider there = shifted(a, v3_scale(direction, travelled));
        float distance = (float)reference_distance(&there, &b, NULL);
        if (distance == 0) assert_true(found && travelled > hit.distance - 0.01f);
        if (distance < 1e-4f) break;
        travelled += distance + 2e-3f;
    }
    if (!found) return;
    tum_collider there = shifted(a, v3_scale(direction, hit.distance));
    tum_collider before = shifted(there, v3_scale(hit.normal, 1e-3f));
    assert_near(reference_distance(&there, &b, NULL), 0, 1e-4);
    if (is_convex(&a) && is_convex(&b)) assert_near(reference_distance(&before, &b, NULL), 1e-3, 2e-4);
    assert_near(reference_point_distance(hit.point, &b), 0, 2e-4);
    assert_near(reference_point_distance(hit.point, &there), 0, 2e-4);
    assert_true(v3_dot(hit.normal, direction) < 1e-3f);
}

static void casts_stop_at_first_touch(void **state) {
    (void)state;
    for_all_pairs(KINDS, 4, check_cast);
}

static void check_distance(tum_collider a, tum_collider b, uint64_t *seed) {
    v3 direction = approach_direction(&a, &b, seed);
    if (!bring_together(&a, &b, direction, seed)) return;
    tum_collider near = shifted(a, v3_scale(direction, -random_between(seed, 0.002f, 0.019f)));
    tum_contacts contacts = collide(&near, &b);
    double distance = reference_distance(&near, &b, NULL);
    assert_near(least_separation(&near, &b, &contacts, 0), distance, 1e-4);
    assert_true(distance < 1e-5 || !tum_shapes_overlap(&near, &b));
    check_points_lie_between(&near, &b, &contacts);

    tum_collider far = shifted(a, v3_scale(direction, -random_between(seed, 0.05f, 3)));
    contacts = collide(&far, &b);
    distance = reference_distance(&far, &b, NULL);
    if (distance > MARGIN + 1e-4) assert_true(contacts.count == 0 && contacts.clearance <= distance + 1e-4);

    tum_collider sunk = shifted(a, v3_scale(direction, 0.004f));
    if (reference_distance(&sunk, &b, NULL) > 0) return;
    contacts = collide(&sunk, &b);
    assert_true(tum_shapes_overlap(&sunk, &b));
    // Through a triangle, the direction out is along its normal even if an edge is nearer.
    if (a.solid || b.solid) assert_near(least_separation(&sunk, &b, &contacts, 0), -0.002, 0.0021);
}

static void contacts_match_the_distance(void **state) {
    (void)state;
    for_all_pairs(KINDS, 8, check_distance);
}

// Its pair can then be passed over for several ticks.
static void a_body_far_over_a_surface_has_a_lasting_clearance(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 40; round++) {
        uint64_t seed = round;
        tum_shape *surface = random_shape(round % 2 ? SURFACE : HEIGHTFIELD, &seed);
        tum_shape *box = make_box(0.1, 0.2, 0.15);
        quat rotation = random_rotation(&seed);
        tum_collider b = place(surface, random_direction(&seed), rotation);
        v3 over = {0, surface->bounds.high.y + random_between(&seed, 1.5f, 4), 0};
        tum_collider a = place(box, pose_apply(b.pose, over), random_rotation(&seed));
        a.travel = v3_scale(random_direction(&seed), 0.1f);
        tum_contacts contacts = collide(&a, &b);
        assert_int_equal(contacts.count, 0);
        assert_true(contacts.clearance > 0.4f && contacts.clearance <= reference_distance(&a, &b, NULL));
        tum_shape_release(surface);
        tum_shape_release(box);
    }
}

// The hint is stale or nonsense at first, and then what the last call left.
static void check_depth(tum_collider a, tum_collider b, uint64_t *seed) {
    v3 direction = approach_direction(&a, &b, seed);
    if (random_below(seed, 8) && !bring_together(&a, &b, direction, seed)) return;
    tum_pair_hint hint;
    for (int k = 0; k < 2; k++) hint.words[k] = (uint32_t)random_bits(seed) & 0x01c0701f;
    float step = 0.001f;
    for (int k = 0; k < 4; k++, step *= 6) {
        a = shifted(a, v3_scale(direction, step));
        if (reference_distance(&a, &b, NULL) > 0) return;
        tum_contacts contacts;
        tum_collide(&a, &b, MARGIN, &hint, &contacts);
        assert_int_equal(contacts.count, 1);
        double depth = -least_separation(&a, &b, &contacts, 0);
        double bound = reference_depth_bound(&a, &b, seed);
        assert_near(depth, -reference_separation(&a, &b, contacts.manifolds[0].normal), 2.5e-3);
        assert_true(depth < 1.02 * bound + 1e-3);
    }
}

static void overlaps_take_the_shortest_way_out(void **state) {
    (void)state;
    for_all_pairs(SURFACE, 10, check_depth);
}

static void check_hit(tum_collider a, tum_collider b, uint64_t *seed) {
    v3 direction = approach_direction(&a, &b, seed);
    if (!bring_together(&a, &b, direction, seed)) return;
    tum_collider sunk = shifted(a, v3_scale(direction, 0.01f));
    if (reference_distance(&sunk, &b, NULL) > 0) return;
    float length = random_below(seed, 2) ? random_between(seed, 0.2f, 1) : random_between(seed, 5, 20);
    float time = random_between(seed, 0.2f, 0.9f);
    a = shifted(a, v3_scale(direction, -time * length));
    b.travel = v3_scale(random_direction(seed), 2);
    a.travel = v3_add_scaled(b.travel, direction, length);
    tum_contacts contacts = collide(&a, &b);
    assert_near(least_separation(&a, &b, &contacts, time), 0, 1e-3);
    assert_true(least_separation(&a, &b, &contacts, 0) > 0);
}

static void a_hit_closes_at_the_moment_of_impact(void **state) {
    (void)state;
    for_all_pairs(KINDS, 8, check_hit);
}

// Convex shapes that move square to their nearest normal never come nearer.
static void check_near_miss(tum_collider a, tum_collider b, uint64_t *seed) {
    v3 direction = approach_direction(&a, &b, seed);
    v3 normal;
    if (!bring_together(&a, &b, direction, seed)) return;
    a = shifted(a, v3_scale(direction, -0.05f));
    reference_distance(&a, &b, &normal);
    a = shifted(a, v3_scale(normal, 0.002f - (float)reference_separation(&a, &b, normal)));
    static const float SPEEDS[] = {0.3f, 1, 5, 20, 300};
    for (int k = 0; k < 5; k++) {
        v3 travel = v3_scale(v3_normalize_or(v3_cross(normal, random_direction(seed)), UP), SPEEDS[k] / 60);
        tum_collider passing = shifted(a, v3_scale(travel, -random_between(seed, 0, 1.5f)));
        passing.travel = travel;
        tum_contacts contacts = collide(&passing, &b);
        assert_true(least_separation(&passing, &b, &contacts, 0) > 0);
        assert_true(least_separation(&passing, &b, &contacts, 1) > -2e-4f);
        assert_true(tum_time_of_impact(&passing, &b, 0.005f) == 1);
    }
}

static void a_near_miss_crosses_no_plane(void **state) {
    (void)state;
    for_all_pairs(SURFACE, 20, check_near_miss);
}

// Whether some point of a's is well inside b, or through it: then no small shift parts them.
static bool is_jammed(tum_collider a, const tum_collider *b, uint64_t *seed) {
    for (int k = 0; k < 200; k++) {
        tum_collider eased = shifted(a, v3_scale(random_direction(seed), 0.03f));
        if (reference_distance(&eased, b, NULL) > 0) return false;
    }
    return true;
}

static void check_time_of_impact(tum_collider a, tum_collider b, uint64_t *seed) {
    v3 direction = approach_direction(&a, &b, seed);
    if (!bring_together(&a, &b, direction, seed)) return;
    a = shifted(a, v3_scale(direction, -random_between(seed, 0.05f, 1)));
    a.travel = v3_scale(direction, random_between(seed, 0, 4));
    float spin = random_below(seed, 2) ? 0.5f : 12;
    if (a.shape->type != TUM_PLANE) a.turn = v3_scale(random_direction(seed), spin);
    if (b.shape->type != TUM_PLANE) b.turn = v3_scale(random_direction(seed), 0.3f);
    float time = tum_time_of_impact(&a, &b, 0.005f);
    for (int k = 1; k <= 6; k++) {
        tum_collider now_a = moved(a, time * (float)k / 6);
        tum_collider now_b = moved(b, time * (float)k / 6);
        if (k == 6 && time < 1) assert_near(reference_distance(&now_a, &now_b, NULL), 0, 1e-4);
        assert_false(is_jammed(now_a, &now_b, seed));
    }
    // Whatever the time of impact stops must also have had a speculative contact.
    tum_contacts contacts = collide(&a, &b);
    if (time < 1 && spin < 1) assert_true(least_separation(&a, &b, &contacts, 1) < 0.05f);
}

static void time_of_impact_stops_travel_and_spin(void **state) {
    (void)state;
    for_all_pairs(KINDS, 4, check_time_of_impact);
}

static void check_ray(tum_collider unused, tum_collider b, uint64_t *seed) {
    (void)unused;
    v3 origin = v3_scale(random_direction(seed), 0.1f);
    v3 direction = random_direction(seed);
    origin = v3_add_scaled(v3_scale(origin, 4), direction, -random_between(seed, 0, 3));
    tum_cast_hit hit = {.distance = 5};
    bool found = tum_cast_ray(&b, origin, direction, 5, &hit);
    float travelled = 0;
    for (int step = 0; step < 30 && travelled < hit.distance - 0.01f; step++) {
        float distance = (float)reference_point_distance(v3_add_scaled(origin, direction, travelled), &b);
        assert_true(distance > 0);
        travelled += distance + 1e-3f;
    }
    if (!found) return;
    assert_near(v3_length(v3_sub(hit.point, v3_add_scaled(origin, direction, hit.distance))), 0, 1e-5);
    assert_near(reference_point_distance(hit.point, &b), 0, 1e-4);
    assert_true(v3_dot(hit.normal, direction) < 0);
    if (hit.distance > 0 && is_convex(&b))
        assert_near(reference_point_distance(v3_add_scaled(hit.point, hit.normal, 0.1f), &b), 0.1, 1e-4);
}

static void rays_stop_at_the_surface(void **state) {
    (void)state;
    for_all_pairs(KINDS, 4, check_ray);
}

enum { PARTS = 10 };

typedef struct {
    tum_pair_visitor visitor;
    const tum_collider *a, *b;
    bool visited[PARTS][PARTS];
} pair_record;

static tum_collider piece_of(tum_collider whole, uint32_t index) {
    const tum_piece *piece = &whole.shape->solid->items[index];
    pose at = pose_mul(whole.pose, piece->pose);
    return place(piece->shape, at.position, at.rotation);
}

static uint32_t index_of(const tum_collider *whole, const tum_subshape *e) {
    uint32_t index = 0;
    while (index < PARTS && vec_length(vec_from(piece_of(*whole, index).pose.position) - e->position) > 1e-5f) index++;
    assert_true(index < PARTS);
    return index;
}

static void record_pair(tum_pair_visitor *visitor, const tum_subshape *a, const tum_subshape *b) {
    pair_record *record = (pair_record *)visitor;
    record->visited[index_of(record->a, a)][index_of(record->b, b)] = true;
}

static tum_collider flying_sticks(uint64_t *seed, float speed) {
    tum_shape_part parts[PARTS];
    for (int i = 0; i < PARTS; i++) {
        parts[i].shape = make_box(random_between(seed, 0.2f, 1), 0.06, random_between(seed, 0.02f, 0.2f));
        parts[i].pose.position = v3_scale(random_direction(seed), 0.5f);
        parts[i].pose.rotation = random_rotation(seed);
    }
    tum_shape *shape = make_shape((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = PARTS});
    for (int i = 0; i < PARTS; i++) tum_shape_release(parts[i].shape);
    v3 position = v3_scale(random_direction(seed), 0.3f);
    tum_collider c = place(shape, position, random_rotation(seed));
    c.travel = v3_scale(random_direction(seed), speed);
    c.turn = v3_scale(random_direction(seed), speed);
    return c;
}

static void the_mid_phase_misses_no_pair_that_meets(void **state) {
    (void)state;
    uint64_t seed = 1;
    uint32_t met = 0;
    uint32_t visited = 0;
    for (int round = 0; round < 60; round++) {
        float speed = 0.05f * (float)(round % 5);
        tum_collider a = flying_sticks(&seed, speed);
        tum_collider b = flying_sticks(&seed, speed);
        pair_record record = {.visitor = {.visit = record_pair, .max_fraction = 1}, .a = &a, .b = &b};
        assert_true(tum_try_visit_piece_pairs(&a, &b, 1e-4f, &record.visitor));
        for (uint32_t pair = 0; pair < PARTS * PARTS; pair++) {
            uint32_t i = pair / PARTS;
            uint32_t j = pair % PARTS;
            bool meet = false;
            for (int step = 0; step <= 4; step++) {
                float time = 0.25f * (float)step;
                tum_collider of_a = piece_of(moved(a, time), i);
                tum_collider of_b = piece_of(moved(b, time), j);
                meet |= tum_shapes_overlap(&of_a, &of_b);
            }
            assert_true(record.visited[i][j] || !meet);
            met += meet;
            visited += record.visited[i][j];
        }
        tum_shape_release((tum_shape *)a.shape);
        tum_shape_release((tum_shape *)b.shape);
    }
    assert_true(met > 100 && visited < 60 * PARTS * PARTS / 2);
}

static void record_piece(tum_pair_visitor *visitor, const tum_subshape *a, const tum_subshape *b) {
    (void)b;
    pair_record *record = (pair_record *)visitor;
    record->visited[index_of(record->a, a)][0] = true;
}

static void the_mid_phase_misses_no_piece_that_meets_a_wall(void **state) {
    (void)state;
    uint64_t seed = 2;
    uint32_t met = 0;
    uint32_t visited = 0;
    for (int round = 0; round < 120; round++) {
        tum_collider a = flying_sticks(&seed, 0.05f * (float)(round % 5));
        tum_shape *wall = round % 2 ? make_box(30, 0.4, 30) : make_shape((tum_shape_def){.type = TUM_PLANE});
        quat rotation = random_rotation(&seed);
        tum_collider b = place(wall, quat_rotate(rotation, (v3){2, -0.6f, 1}), rotation);
        if (round % 4 == 1) b.turn = v3_scale(random_direction(&seed), 0.05f);
        pair_record record = {.visitor = {.visit = record_piece, .max_fraction = 1}, .a = &a};
        assert_true(tum_try_visit_piece_pairs(&a, &b, 1e-4f, &record.visitor));
        for (uint32_t i = 0; i < PARTS; i++) {
            bool meet = false;
            for (int step = 0; step <= 4; step++) {
                tum_collider of_a = piece_of(moved(a, 0.25f * (float)step), i);
                tum_collider of_b = moved(b, 0.25f * (float)step);
                meet |= tum_shapes_overlap(&of_a, &of_b);
            }
            assert_true(record.visited[i][0] || !meet);
            met += meet;
            visited += record.visited[i][0];
        }
        tum_shape_release((tum_shape *)a.shape);
        tum_shape_release(wall);
    }
    assert_true(met > 100 && visited < 2 * met);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        pair_test(casts_stop_at_first_touch),
        pair_test(contacts_match_the_distance),
        cmocka_unit_test(a_body_far_over_a_surface_has_a_lasting_clearance),
        pair_test(overlaps_take_the_shortest_way_out),
        pair_test(a_hit_closes_at_the_moment_of_impact),
        pair_test(a_near_miss_crosses_no_plane),
        pair_test(time_of_impact_stops_travel_and_spin),
        pair_test(rays_stop_at_the_surface),
        cmocka_unit_test(the_mid_phase_misses_no_pair_that_meets),
        cmocka_unit_test(the_mid_phase_misses_no_piece_that_meets_a_wall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
