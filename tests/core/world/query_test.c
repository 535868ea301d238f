// Rays, sweeps and overlaps, now and in the past.
#include <string.h>

#include "tests/core/world/scenery.h"

static const tum_query_filter ALL = {.mask = UINT32_MAX};
static const v3 DOWN = {0, -1, 0};

static tum_query_filter as_of(double tick) {
    return (tum_query_filter){.mask = UINT32_MAX, .has_past_tick = true, .past_tick = tick};
}

static tum_hit ray(tum_world *world, tum_query_filter filter, dv3 origin, v3 direction, double length) {
    tum_hit hit;
    tum_error error;
    if (!tum_world_cast_rays(world, &filter, &(tum_ray){origin, direction, length}, 1, &hit, &error))
        fail_msg("%s", error.message);
    return hit;
}

static tum_hit sweep(tum_world *world, tum_query_filter filter, const tum_shape *shape, tum_ray path) {
    tum_hit hit;
    assert_true(tum_world_sweep(world, &filter, shape, QUAT_IDENTITY, &path, &hit, &(tum_error){0}));
    return hit;
}

static uint32_t overlaps(tum_world *world, tum_query_filter filter, const tum_shape *shape, dv3 position) {
    const tum_id *ids;
    uint32_t count;
    assert_true(tum_world_overlap(world, &filter, shape, position, QUAT_IDENTITY, &ids, &count, &(tum_error){0}));
    return count;
}

// Each reaches from y = -1 to y = 1 on its own Y axis. The plane is moved up to match.
static tum_body_def specimen(tum_shape_type type) {
    static const dv3 CORNERS[] = {{-1, -1, -1}, {1, -1, -1}, {-1, 1, -1}, {1, 1, -1},
                                  {-1, -1, 1},  {1, -1, 1},  {-1, 1, 1},  {1, 1, 1}};
    static const uint32_t FACES[] = {0, 2, 1, 1, 2, 3, 4, 5, 6, 5, 7, 6, 0, 1, 4, 1, 5, 4,
                                     2, 6, 3, 3, 6, 7, 0, 4, 2, 2, 4, 6, 1, 3, 5, 3, 7, 5};
    static const float HEIGHTS[] = {1, 1, 1, 1};
    tum_shape *bead = ball(0.5).shape;
    tum_shape_part parts[] = {{bead, {{0, 0.5f, 0}, QUAT_IDENTITY}}, {bead, {{0, -0.5f, 0}, QUAT_IDENTITY}}};
    tum_body_def def = shaped((tum_shape_def){.type = type,
                                              .radius = type == TUM_SPHERE ? 1 : 0.5,
                                              .height = 2,
                                              .size = {2, 2, 2},
                                              .points = CORNERS,
                                              .point_count = 8,
                                              .triangles = FACES,
                                              .triangle_count = 12,
                                              .heights = HEIGHTS,
                                              .count_x = 2,
                                              .count_z = 2,
                                              .spacing_x = 4,
                                              .spacing_z = 4,
                                              .parts = parts,
                                              .part_count = 2});
    tum_shape_release(bead);
    def.position.y = type == TUM_PLANE;
    return def;
}

static void assert_probes_meet(tum_world *world, tum_id id, dv3 top) {
    for (int far = 0; far < 2; far++) {
        double height = far ? 1e5 : 4;
        dv3 above = dv3_add(top, (dv3){0, height, 0});
        tum_hit hit = ray(world, ALL, above, (v3){0, -7, 0}, 1e9);
        assert_int_equal(hit.body, id);
        assert_near(fabs(hit.distance - height) + distance(hit.point, top) + fabsf(hit.normal.y - 1), 0, 1e-3);
        assert_int_equal(ray(world, ALL, above, DOWN, height - 0.01).body, 0);
        for (tum_shape_type type = 0; type < TUM_SHAPE_TYPES; type++) {
            tum_shape *probe = specimen(type).shape;
            if (!tum_shape_is_static_only(probe)) {
                hit = sweep(world, ALL, probe, (tum_ray){above, DOWN, 1e9});
                assert_near(hit.distance, height - 1, 3e-3);
                assert_near(hit.point.y - top.y, 0, 3e-3);
                assert_near(hit.normal.y, 1, 1e-3);
                assert_int_equal(overlaps(world, ALL, probe, dv3_add(top, (dv3){0, 0.98, 0})), 1);
                assert_int_equal(overlaps(world, ALL, probe, dv3_add(top, (dv3){0, 1.02, 0})), 0);
            }
            tum_shape_release(probe);
        }
    }
}

static void every_probe_meets_every_shape_straight_after_a_command(void **state) {
    (void)state;
    for (int i = 0; i < 4 * TUM_SHAPE_TYPES; i++) {
        tum_body_def def = specimen(i / 4);
        tum_world *world = space();
        def.motion = tum_shape_is_static_only(def.shape) ? TUM_STATIC : i % 4 % 3;
        def.mask = i % 4 < 3;
        tum_id id = add(world, def);
        assert_probes_meet(world, id, (dv3){0, 1, 0});
        SET_BODY(world, id, position, (dv3){5e6, def.position.y - 50, -3e6});
        assert_probes_meet(world, id, (dv3){5e6, -49, -3e6});
        bool hollow = i / 4 == TUM_HEIGHTFIELD || (i / 4 == TUM_MESH && def.motion != TUM_DYNAMIC);
        tum_hit inside = ray(world, ALL, (dv3){5e6, -49.5, -3e6}, (v3){0, 1, 0}, 9);
        assert_true(inside.body == id && fabs(inside.distance - (hollow ? 0.5 : 0)) < 1e-4);
        discard(world, id);
        assert_int_equal(ray(world, ALL, (dv3){5e6, 0, -3e6}, DOWN, 99).body, 0);
        tum_world_destroy(world);
    }
}

// ---- Against every ball in turn

enum { BALLS = 150, TICKS = 260, KEPT_TICKS = 60 };
static const double RADIUS = 0.5;

typedef struct {
    bool exists;
    dv3 center;
} sighting;

static void note(tum_world *world, sighting *row) {
    for (tum_id id = 2; id < BALLS; id++) {
        tum_body_state now = {0};
        row[id].exists = tum_body_read(world, id, &now);
        row[id].center = now.position;
    }
}

// Between two rows, of the balls that are still there, with rays and with sweeps of a ball.
static void assert_sees(tum_world *world, tum_query_filter filter, const sighting *from, const sighting *to,
                        double fraction, uint64_t *seed) {
    tum_id ground = 1, aim = 2 + random_below(seed, BALLS - 2);
    filter.ignore = &ground;
    filter.ignore_count = 1;
    v3 direction = v3_normalize_or(random_vector(seed, 1), DOWN);
    dv3 origin = dv3_offset(from[aim].center, v3_add_scaled(random_vector(seed, 0.3f), direction, -9));
    double width = random_below(seed, 2) ? 0.25 : 0, nearest = INFINITY;
    for (tum_id id = 2; id < BALLS; id++) {
        if (!from[id].exists || !tum_body_read(world, id, &(tum_body_state){0})) continue;
        dv3 center = dv3_add(from[id].center, dv3_scale(dv3_sub(to[id].center, from[id].center), fraction));
        double along = dv3_dot(dv3_sub(center, origin), dv3_from(direction));
        double depth2 = pow(RADIUS + width, 2) - pow(distance(center, origin), 2) + along * along;
        if (fabs(depth2) < 0.01) return; // a graze could go either way
        if (depth2 > 0 && along + sqrt(depth2) > 0) nearest = fmin(nearest, fmax(along - sqrt(depth2), 0));
    }
    tum_shape *probe = ball(0.25).shape;
    tum_hit hit = width > 0 ? sweep(world, filter, probe, (tum_ray){origin, direction, 999})
                            : ray(world, filter, origin, direction, 999);
    tum_shape_release(probe);
    assert_near(hit.body ? hit.distance : -1, nearest < INFINITY ? nearest : -1, 5e-3);
}

static tum_body_def random_ball(uint64_t *seed) {
    v3 where = random_vector(seed, 12);
    tum_body_def def = at(ball(RADIUS), where.x, RADIUS + fabsf(where.y) / 9, where.z);
    def.motion = random_below(seed, 3) ? TUM_DYNAMIC : random_below(seed, 3);
    def.mask = random_below(seed, 9) ? UINT32_MAX : 0;
    def.rolling_resistance = 1;
    return def;
}

static void meddle(tum_world *world, uint64_t *seed) {
    tum_body_def def;
    tum_id id = 2 + random_below(seed, BALLS - 2);
    if (!tum_body_describe(world, id, &def)) return;
    switch (random_below(seed, 7)) {
    case 0: discard(world, id); return;
    case 1: add(world, random_ball(seed)); return;
    case 2: def.motion = random_below(seed, 3); break;
    case 3: def.mask = ~def.mask; break;
    case 4: def.velocity = def.motion == TUM_STATIC ? def.velocity : random_vector(seed, 30); break;
    default: def.position = dv3_offset(def.position, v3_abs(random_vector(seed, 3)));
    }
    update(world, id, &def);
}

static void queries_match_a_record_through_sleep_teleports_and_saves(void **state) {
    (void)state;
    static sighting before[TICKS][BALLS], after[TICKS][BALLS];
    uint64_t seed = 11;
    tum_world *world = earth();
    CONFIGURE(world, history, KEPT_TICKS / 60.0);
    add_ground(world, 0.6f);
    for (int i = 0; i < BALLS - 50; i++) add(world, random_ball(&seed));
    for (uint32_t tick = 0; tick < TICKS; tick++) {
        meddle(world, &seed);
        if (tick % 37 == 0) world = reloaded(world, NULL);
        note(world, before[tick]);
        for (int i = 0; i < 10; i++) assert_sees(world, ALL, before[tick], before[tick], 0, &seed);
        for (int i = 0; i < 30 && tick; i++) {
            uint32_t step = tick - 1 - random_below(&seed, u32_min(tick, KEPT_TICKS));
            double fraction = i % 2 || step == tick - 1 ? random_between(&seed, 0.01f, 0.99f) : 1;
            assert_sees(world, as_of(step + fraction), before[step], after[step], fraction, &seed);
        }
        run(world, 1);
        note(world, after[tick]);
        for (int i = 0; i < 10; i++) assert_sees(world, ALL, after[tick], after[tick], 0, &seed);
    }
    tum_world_destroy(world);
}

static void a_turning_body_is_rewound_between_ticks(void **state) {
    (void)state;
    tum_world *world = space();
    CONFIGURE(world, history, 1);
    add(world, kinematic(moving(box(8, 0.2, 1), v3_splat(0), (v3){0, 0, 6})));
    run(world, 30);
    tum_hit hit = ray(world, as_of(4.5), (dv3){2, 9, 0}, DOWN, 99);
    assert_near(hit.point.y, 2 * tan(0.45) + 0.1 / cos(0.45), 1e-3);
    assert_near(hit.normal.x, -sin(0.45), 1e-3);
    tum_world_destroy(world);
}

static void filters_choose_the_bodies(void **state) {
    (void)state;
    tum_world *world = space();
    for (uint32_t i = 0; i < 4; i++) {
        tum_body_def def = at(ball(0.4), 0, -(double)i, 0);
        def.layer = 1u << i;
        def.sensor = i == 0;
        add(world, def);
    }
    dv3 above = {0, 5, 0};
    assert_int_equal(ray(world, ALL, above, DOWN, 99).body, 2);
    assert_int_equal(ray(world, (tum_query_filter){.mask = 15, .sensors = true}, above, DOWN, 99).body, 1);
    assert_int_equal(ray(world, (tum_query_filter){.mask = 12}, above, DOWN, 99).body, 3);
    tum_query_filter ignoring = {.mask = 15, .ignore = (tum_id[]){2, 3}, .ignore_count = 2};
    assert_int_equal(ray(world, ignoring, above, DOWN, 99).body, 4);
    tum_world_destroy(world);
}

// Each of these changes moves the centre of mass or the principal axes within the body.
static void the_past_outlasts_a_change_of_motion_or_mass(void **state) {
    (void)state;
    tum_world *world = space();
    CONFIGURE(world, history, 1);
    tum_body_def def = moving(box(2, 4, 6), (v3){60, 0, 0}, v3_splat(0));
    def.has_center_of_mass = true;
    def.center_of_mass = (v3){0, 1, 0};
    tum_id id = add(world, def);
    run(world, 20);
    for (int change = 0; change < 3; change++) {
        def = describe(world, id);
        if (change == 0) def.center_of_mass = (v3){0, -9, 0};
        if (change == 1) {
            def.has_inertia = true;
            memcpy(def.inertia, (double[9]){5, 1, 0, 1, 6, 0, 0, 0, 7}, sizeof def.inertia);
        }
        if (change == 2) def.motion = TUM_STATIC;
        update(world, id, &def);
        assert_near(ray(world, as_of(5.5), (dv3){6.4, 9, 0}, DOWN, 99).distance, 7, 1e-4);
        world = reloaded(world, NULL);
    }
    tum_world_destroy(world);
}

static void refusals_name_the_cause(void **state) {
    (void)state;
    tum_world *world = space();
    tum_error error;
    tum_hit hit;
    CONFIGURE(world, history, 0.5);
    run(world, 100);
    const double ticks[] = {69.9, 100.1, -1};
    for (int i = 0; i < 3; i++) {
        tum_query_filter filter = as_of(ticks[i]);
        assert_false(tum_world_cast_rays(world, &filter, &(tum_ray){.direction = DOWN}, 1, &hit, &error));
        assert_non_null(strstr(error.message, "ticks 70 to 100"));
    }
    assert_int_equal(ray(world, as_of(70), (dv3){0, 0, 0}, DOWN, 1).body, 0);
    assert_false(tum_world_cast_rays(world, &ALL, &(tum_ray){.distance = 1}, 1, &hit, &error));
    assert_non_null(strstr(error.message, "direction"));
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_probe_meets_every_shape_straight_after_a_command),
        cmocka_unit_test(queries_match_a_record_through_sleep_teleports_and_saves),
        cmocka_unit_test(a_turning_body_is_rewound_between_ticks),
        cmocka_unit_test(the_past_outlasts_a_change_of_motion_or_mass),
        cmocka_unit_test(filters_choose_the_bodies),
        cmocka_unit_test(refusals_name_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
