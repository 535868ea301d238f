// Fluids against hydrostatics.
#include "tests/core/world/level_parts.h"

static const double WATER = 1000;

static tum_id add_sea(tum_world *world, float drag) {
    tum_body_def def = sea();
    def.fluid.drag = drag;
    return add(world, def);
}

static double height_of(const tum_world *world, tum_id id) { return state_of(world, id).position.y; }
static v3 axis_of(const tum_world *world, tum_id id) {
    return quat_rotate(state_of(world, id).rotation, (v3){0, 1, 0});
}

// ---- Volumes

// Counts the points of a grid, in the body's frame, that are in both.
typedef struct {
    double volume;
    dv3 center;
} counted_volume;

static bool is_in_body(int kind, dv3 p) {
    switch (kind) {
    case 0: return fabs(p.x) < 1 && fabs(p.y) < 0.5 && fabs(p.z) < 0.7;
    case 1: return dv3_length(p) < 1;
    case 2: return hypot(hypot(p.x, p.z), fmax(fabs(p.y) - 0.6, 0)) < 0.6;
    case 3: return hypot(p.x, p.z) < 0.8 && fabs(p.y) < 0.9;
    case 4: return is_in_l(p);
    case 5: return is_in_l((dv3){p.x / -0.5, p.y / 0.8, p.z / 1.5});
    default:
        return (fabs(p.x) < 1 && fabs(p.y) < 0.3 && fabs(p.z) < 0.3) || // a cross, whose arms overlap
               (fabs(p.x - 0.5) < 0.4 && fabs(p.y) < 1 && fabs(p.z) < 0.4);
    }
}

static bool is_in_fluid(int kind, dv3 p) {
    switch (kind) {
    case 0: return p.y < 0.2;
    case 1: return p.y < 0.2 && p.x < 0.3 && p.z > -0.4;                                // a pool's corner
    case 2: return p.y < 0.3 && (p.y < 0 || p.x < 0.4);                                 // two that overlap
    default: return is_in_l((dv3){(p.x + 9.8) / 10, (p.y + 9.9) / 10, (p.z + 5) / 10}); // the inner corner of a mesh
    }
}

static void add_fluid(tum_world *world, int kind) {
    tum_body_def defs[2] = {0};
    int count = 1;
    if (kind == 0) defs[0] = at(shaped((tum_shape_def){.type = TUM_PLANE}), 0, 0.2, 0);
    if (kind == 1) defs[0] = at(box(20, 20, 20), -9.7, -9.8, 9.6);
    if (kind == 2) defs[0] = at(box(20, 20, 20), 0, -10, 0);
    if (kind == 2) defs[count++] = at(box(20, 20, 20), -9.6, -9.7, 0);
    if (kind == 3) defs[0] = at(scaled(l_mesh((dv3){0}), v3_splat(10)), -9.8, -9.9, -5);
    for (int i = 0; i < count; i++) {
        tum_body_def def = water(defs[i]);
        def.fluid.drag = 0;
        add(world, def);
    }
}

static counted_volume count_volume(int body, int fluid, quat rotation) {
    enum { SIDE = 64, POINTS = SIDE * SIDE * 50 };
    const double cell = 0.05;
    uint32_t inside = 0;
    dv3 sum = {0, 0, 0};
    for (int i = 0; i < POINTS; i++) {
        const int at[3] = {i % SIDE, i / SIDE % SIDE, i / SIDE / SIDE};
        dv3 local = {cell * (at[0] + 0.5) - 1.2, cell * (at[1] + 0.5) - 1.2, cell * (at[2] + 0.5) - 1};
        if (!is_in_body(body, local) || !is_in_fluid(fluid, dv3_rotate(rotation, local))) continue;
        inside++;
        sum = dv3_add(sum, dv3_rotate(rotation, local));
    }
    return (counted_volume){cell * cell * cell * inside, dv3_scale(sum, 1.0 / u32_max(inside, 1))};
}

static void the_lift_is_of_the_volume_inside_and_acts_at_its_centre(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int trial = 0; trial < 28; trial++) {
        int kind = trial % 7;
        tum_world *world = restless_earth();
        CONFIGURE(world, tick_rate, 200);
        add_fluid(world, trial / 7);
        tum_body_def def = ONE_OF(kind, box(2, 1, 1.4), ball(1), capsule(0.6, 2.4), cylinder(0.8, 1.8),
                                  l_mesh((dv3){0}), scaled(l_mesh((dv3){0}), (v3){-0.5f, 0.8f, 1.5f}),
                                  joined((tum_body_def[]){box(2, 0.6, 0.6), at(box(0.8, 2, 0.8), 0.5, 0, 0)}, 2, NULL));
        def.rotation = random_rotation(&seed);
        tum_id id = add(world, def);
        tum_body_facts facts;
        assert_true(tum_body_examine(world, id, &facts));
        run(world, 1);

        counted_volume wanted = count_volume(kind, trial / 7, def.rotation);
        double whole = facts.mass / WATER;
        double lift = facts.mass * (state_of(world, id).velocity.y * 200 + GRAVITY);
        assert_near(lift / (WATER * GRAVITY), wanted.volume, 0.012 * whole);
        dv3 arm = dv3_sub(wanted.center, dv3_rotate(def.rotation, dv3_from(facts.center_of_mass)));
        dv3 moment = dv3_scale(spin_momentum(world, id), 200 / (WATER * GRAVITY));
        assert_near(distance(moment, dv3_cross(arm, (dv3){0, wanted.volume, 0})), 0, 0.012 * whole);
        tum_world_destroy(world);
    }
}

// ---- Bobbing and capsizing

// A box of height H at relative density s is a spring of period 2 pi sqrt(s H / g).
static void a_box_bobs_with_its_period_and_keeps_its_energy(void **state) {
    (void)state;
    const double trials[][3] = {{60, 0.6, 0.5}, {30, 0.5, 1}, {60, 0.2, 2}}; // tick rate, s, H
    for (size_t i = 0; i < 3; i++) {
        double rate = trials[i][0], share = trials[i][1], tall = trials[i][2];
        double level = tall * (0.5 - share);
        double swing = 0.1 * tall;
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, rate);
        add_sea(world, 0);
        tum_id id = add(world, of_density(at(box(8, tall, 8), 0, level + swing, 0), share * WATER));
        double first = 0, last = 0, highest = 0, before = swing;
        int falls = 0;
        for (int tick = 1; falls < 11 && tick < 2000; tick++) {
            run(world, 1);
            double now = height_of(world, id) - level;
            if (before > 0 && now <= 0) last = (tick - now / (now - before)) / rate;
            if (before > 0 && now <= 0 && !falls++) first = last;
            if (falls == 10) highest = fmax(highest, now);
            before = now;
        }
        double period = 2 * M_PI * sqrt(share * tall / GRAVITY);
        assert_near((last - first) / 10, period, 0.002 * period);
        assert_near(highest, swing, 0.01 * swing);
        tum_world_destroy(world);
    }
}

// A long box of beam B floats upright while its metacentre is above its centre of mass. With draft T = s H, that height
// is GM = B^2 / (12 T) - (H - T) / 2. If it is a little below, the box lolls to tan(angle)^2 = -2 GM / BM, where BM is
// the first term (the wall-sided formula).
static void a_box_capsizes_where_its_metacentre_says(void **state) {
    (void)state;
    const double share = 0.4;
    const double critical = sqrt(6 * share * (1 - share)); // B / H
    const double beams[] = {1.03 * critical, 0.97 * critical, 0.93 * critical, 0.5 * critical};
    for (size_t i = 0; i < 4; i++) {
        tum_world *world = restless_earth();
        add_sea(world, 2);
        tum_id id =
            add(world, of_density(turned(at(box(beams[i], 1, 6), 0, 0.1, 0), (v3){0, 0, 0.03f}), share * WATER));
        run_for(world, 60);
        double above_buoyancy = beams[i] * beams[i] / (12 * share);
        double metacentre = above_buoyancy - (1 - share) / 2;
        double loll = metacentre > 0 ? 0 : atan(sqrt(-2 * metacentre / above_buoyancy));
        assert_near(atan2f(-axis_of(world, id).x, axis_of(world, id).y), i < 3 ? loll : M_PI / 2, 0.004);
        tum_world_destroy(world);
    }
}

static void a_keeled_boat_rights_itself_and_a_log_lies_flat(void **state) {
    (void)state;
    tum_world *world = earth();
    add_sea(world, 2);
    tum_body_def boat = weighing(turned(open_tub(), (v3){0, 0, 1.9f}), 1200);
    boat.has_center_of_mass = true;
    boat.center_of_mass = (v3){0, -0.45f, 0};
    tum_id tub = add(world, boat);
    tum_id log = add(world, of_density(turned(at(cylinder(0.25, 3), 9, 0, 0), (v3){0.02f, 0, 0}), 500));
    run_for(world, 20);
    assert_near(axis_of(world, tub).y, 1, 1e-4);
    assert_near(height_of(world, tub), 0.5 - 1.2 / 4, 0.003); // an open hull displaces up to its rim
    assert_near(axis_of(world, log).y, 0, 0.003);
    assert_near(height_of(world, log), 0, 0.002);
    assert_int_equal(tum_world_statistics(world).awake, 0);
    tum_world_destroy(world);
}

// ---- Light bodies

static void very_light_bodies_settle_at_their_draft_and_sleep(void **state) {
    (void)state;
    const double densities[] = {0.05, 1.2, 20, 150};
    for (int trial = 0; trial < 32; trial++) {
        double density = densities[trial % 4];
        bool starts_under = trial / 16;
        int kind = trial / 4 % 4;
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, 30);
        add_sea(world, 2);
        tum_body_def def = ONE_OF(kind, box(2, 0.05, 1), ball(0.25), box(0.4, 0.3, 0.5), capsule(0.1, 1));
        tum_id id = add(world, of_density(turned(at(def, 0, starts_under ? -3 : 3, 0), (v3){0.2f, 0, 0.3f}), density));
        double highest = -3;
        for (int tick = 0; tick < 30 * 25 && !state_of(world, id).asleep; tick++) {
            run(world, 1);
            if (starts_under || tick > 40) highest = fmax(highest, height_of(world, id));
        }
        if (!state_of(world, id).asleep || highest > 1.5) fail_msg("trial %d rose to %g", trial, highest);
        if (kind == 0) assert_near(height_of(world, id), 0.05 * (0.5 - density / WATER), 2e-4);
        double draft = 0.25 - height_of(world, id); // a ball's cap
        if (kind == 1)
            assert_near(draft * draft * (0.75 - draft) / (4 * pow(0.25, 3)) * WATER, density, 0.05 * density);
        tum_world_destroy(world);
    }
}

static void a_light_raft_bears_a_heavy_load_by_archimedes(void **state) {
    (void)state;
    for (int rate = 30; rate <= 60; rate += 30) {
        tum_world *world = earth();
        CONFIGURE(world, tick_rate, rate);
        add_sea(world, 2);
        tum_id raft = add(world, weighing(at(box(2, 0.3, 2), 0, 0.15, 0), 6));
        tum_id load = add(world, weighing(at(box(0.8, 0.2, 0.8), 0, 0.4, 0), 594));
        run_for(world, 20);
        assert_near(height_of(world, raft), 0, 0.003);
        assert_near(height_of(world, load), 0.25, 0.01);
        assert_true(state_of(world, load).asleep);
        discard(world, load);
        for (int tick = 0; tick < 5 * rate; tick++) {
            run(world, 1);
            assert_true(height_of(world, raft) < 0.4);
        }
        assert_near(height_of(world, raft), 0.15 - 0.0015, 0.001);
        tum_world_destroy(world);
    }
}

static void a_moored_buoy_pulls_with_all_its_lift(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    CONFIGURE(world, tick_rate, 30);
    add_sea(world, 2);
    tum_id buoy = add(world, of_density(at(ball(0.5), 0, -3, 0), 5));
    tum_id rope = add_ball_joint(world, buoy, 0, (dv3){0, -5, 0});
    run_for(world, 5);
    tum_joint_facts facts;
    assert_true(tum_joint_examine(world, rope, &facts));
    double lift = (WATER - 5) * GRAVITY * M_PI / 6;
    assert_near(facts.force.y, -lift, 0.01 * lift);
    tum_world_destroy(world);
}

// ---- Drag, flow and change

static void a_current_carries_what_floats_and_a_stone_sinks_steadily(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_body_def river = turned(water(at(box(100, 200, 100), 0, -100, 0)), (v3){0, (float)M_PI / 2, 0});
    river.fluid.flow = (v3){0, 0, 1.5f}; // which is +x in the world
    add(world, river);
    const tum_id floaters[] = {add(world, of_density(box(1, 0.5, 1), 400)),
                               add(world, of_density(at(ball(0.2), 0, 0, 5), 2)), add(world, person(0, -1, -5))};
    tum_id stone = add(world, of_density(at(ball(0.3), 0, -1, 9), 2500));
    run_for(world, 10);
    for (size_t i = 0; i < 3; i++)
        assert_near(v3_length(v3_sub(state_of(world, floaters[i]).velocity, (v3){1.5f, 0, 0})), 0, 0.02);
    // The manual's law: (2500 - 1000) g = 1000 drag (1 + 0.15 v / r) v.
    double speed = -state_of(world, stone).velocity.y;
    assert_near(2 * (1 + 0.15 * speed / 0.3) * speed, 1.5 * GRAVITY, 0.02);
    tum_world_destroy(world);
}

static void sleepers_follow_a_fluid_that_comes_moves_and_goes(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    tum_id crate = add(world, of_density(at(box(2, 1, 2), 0, 0.5, 0), 500));
    run_for(world, 2);
    assert_true(state_of(world, crate).asleep);
    tum_id tide = add(world, kinematic(water(at(box(50, 10, 50), 0, -3, 0))));
    run_for(world, 12);
    assert_near(height_of(world, crate), 2, 0.003);
    assert_true(state_of(world, crate).asleep);
    push(world,
         (tum_push){.type = TUM_PUSH_MOVE, .body = tide, .ticks = 300, .has_position = true, .point = {0, -2, 0}});
    run_for(world, 15);
    assert_near(height_of(world, crate), 3, 0.003);
    SET_BODY(world, tide, fluid.density, 2000);
    run_for(world, 12);
    assert_near(height_of(world, crate), 3.25, 0.003);
    discard(world, tide);
    run_for(world, 2);
    assert_near(height_of(world, crate), 0.5, 0.003);
    tum_world_destroy(world);
}

static void in_treacle_a_body_does_not_sleep_short_of_its_level(void **state) {
    (void)state;
    tum_world *world = earth();
    add_sea(world, 300);
    tum_id id = add(world, of_density(at(box(1, 0.5, 1), 0, 0.1, 0), 500));
    run_for(world, 60);
    assert_near(height_of(world, id), 0, 0.001);
    tum_world_destroy(world);
}

static void oil_lies_on_water_where_the_two_overlap(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_body_def oil = water(at(box(50, 10, 50), 0, -2, 0));
    oil.fluid.density = 800;
    add(world, oil);
    add_sea(world, 2);
    tum_id id = add(world, of_density(box(3, 1, 3), 950));
    run_for(world, 30);
    assert_near(height_of(world, id), -0.25, 0.005); // 950 is three quarters water
    tum_world_destroy(world);
}

// ---- Characters

static void a_character_floats_swims_dives_and_leaps_out(void **state) {
    (void)state;
    tum_world *world = earth();
    add_sea(world, 2);
    add(world, fixed(at(box(4, 10, 40), 12, -4.8, 0))); // a quay, 0.2 m above the water
    tum_id id = add(world, person(0, 3, 0));
    run_for(world, 12);
    // A fifth of a capsule of radius 0.3 and height 1.8 is its cap and 0.12 m of its tube.
    const double afloat = 0.42 - 0.9;
    assert_near(height_of(world, id), afloat, 0.01);
    assert_true(state_of(world, id).asleep);

    steer_character(world, id, (v3){1, -2, 0}, 0);
    run_for(world, 2);
    assert_near(distance(state_of(world, id).position, (dv3){2, afloat - 4, 0}), 0, 0.1);
    steer_character(world, id, (v3){0, 2, 0}, 0);
    for (int tick = 0; tick < 400; tick++) {
        run(world, 1);
        assert_true(height_of(world, id) < afloat + 0.1);
    }
    assert_near(height_of(world, id), afloat, 0.1);

    steer_character(world, id, (v3){3, 0, 0}, 0);
    run_for(world, 3);
    steer_character(world, id, (v3){2, 0, 0}, 5);
    run_for(world, 1.5);
    assert_near(height_of(world, id), 1.1, 0.02);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lift_is_of_the_volume_inside_and_acts_at_its_centre),
        cmocka_unit_test(a_box_bobs_with_its_period_and_keeps_its_energy),
        cmocka_unit_test(a_box_capsizes_where_its_metacentre_says),
        cmocka_unit_test(a_keeled_boat_rights_itself_and_a_log_lies_flat),
        cmocka_unit_test(very_light_bodies_settle_at_their_draft_and_sleep),
        cmocka_unit_test(a_light_raft_bears_a_heavy_load_by_archimedes),
        cmocka_unit_test(a_moored_buoy_pulls_with_all_its_lift),
        cmocka_unit_test(a_current_carries_what_floats_and_a_stone_sinks_steadily),
        cmocka_unit_test(sleepers_follow_a_fluid_that_comes_moves_and_goes),
        cmocka_unit_test(in_treacle_a_body_does_not_sleep_short_of_its_level),
        cmocka_unit_test(oil_lies_on_water_where_the_two_overlap),
        cmocka_unit_test(a_character_floats_swims_dives_and_leaps_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
