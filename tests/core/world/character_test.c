// Characters, at 30 and 240 ticks a second, and on boxes, meshes and height fields.
#include "tests/core/world/scenery.h"

static double rate;
static terrain kind;
static tum_world *world;

static void renew(void) {
    if (world) tum_world_destroy(world);
    world = earth();
    CONFIGURE(world, tick_rate, rate);
}

static void renew_with(double length, double rise) {
    renew();
    add_terrain(world, kind, length, rise);
}
static void renew_level(void) {
    renew();
    add_ground(world, 0.6f);
}

static void walk(tum_id id, float x, float z, float jump) {
    push(world, (tum_push){.type = TUM_PUSH_WALK, .body = id, .linear = {x, 0, z}, .jump = jump});
}

static dv3 feet(tum_id id) { return dv3_add(state_of(world, id).position, (dv3){0, -0.9, 0}); }

static bool is_grounded(tum_id id) {
    tum_body_facts facts;
    assert_true(tum_body_examine(world, id, &facts));
    return facts.grounded;
}

static void run_grounded(tum_id id, double seconds) {
    for (int tick = 0; tick < seconds * rate; tick++) {
        run(world, 1);
        if (!is_grounded(id)) fail_msg("in the air at x = %g, y = %g", feet(id).x, feet(id).y);
    }
}

static double highest_within(tum_id id, double seconds) {
    double top = -INFINITY;
    for (int tick = 0; tick < seconds * rate; tick++) run(world, 1), top = fmax(top, feet(id).y);
    return top;
}

// ---- On each terrain

static void walks_at_its_speed_and_stops(void **state) {
    (void)state;
    renew_with(1, 1);
    tum_id me = add(world, person(-15, 0, -4));
    walk(me, 3, 4, 0);
    run_grounded(me, 2);
    assert_near(distance(feet(me), (dv3){-9, 0, 4}), 0, 0.01);
    assert_near(state_of(world, me).velocity.z, 4, 0.01);
    walk(me, 0, 0, 0);
    run_grounded(me, 2);
    assert_near(distance(feet(me), (dv3){-9, 0, 4}), 0, 0.01);
    assert_true(state_of(world, me).asleep);
}

static void jumps_once_and_only_from_the_ground(void **state) {
    (void)state;
    renew_with(1, 1);
    tum_id me = add(world, person(-10, 0, 0));
    walk(me, 0, 0, 5);
    run_for(world, 0.2);
    assert_false(is_grounded(me));
    assert_near(state_of(world, me).velocity.y, 5 - 0.2 * GRAVITY, 0.01);
    walk(me, 0, 0, 5);
    assert_near(highest_within(me, 0.9), 25 / (2 * GRAVITY), 0.01);
    run_grounded(me, 1);
}

static void climbs_steps_up_to_its_step_height(void **state) {
    (void)state;
    const double heights[] = {0.05, 0.2, 0.3, 0.33, 0.45}, speeds[] = {0.5, 2, 8};
    for (int i = 0; i < 30; i++) {
        double height = heights[i % 5], speed = speeds[i / 5 % 3], aslant = i < 15 ? 0 : 1;
        renew_with(0, height);
        tum_id me = add(world, person(-1, 0, 0));
        walk(me, (float)speed, (float)(aslant * speed), 0);
        run_grounded(me, 4 / speed);
        bool climbed = feet(me).x > 2.8 && fabs(feet(me).y - height) < 0.01;
        bool stopped = feet(me).x < -0.2 && fabs(feet(me).y) < 0.01;
        if (!(height <= 0.3 ? climbed : stopped) || fabs(feet(me).z - 4 * aslant) > 0.15)
            fail_msg("a step of %g m at %g m/s left it at %g, %g, %g", height, speed, feet(me).x, feet(me).y,
                     feet(me).z);
    }
}

static void climbs_steps_higher_than_its_radius(void **state) {
    (void)state;
    renew_with(0, 0.55);
    tum_id me = add(world, person(-1, 0, 0));
    SET_BODY(world, me, step_height, 0.6f);
    walk(me, 1, 0, 0);
    run_grounded(me, 2);
    assert_near(distance(feet(me), (dv3){1, 0.55, 0}), 0, 0.05);
}

static void climbs_a_step_under_a_low_lintel(void **state) {
    (void)state;
    renew_with(0, 0.12);
    add(world, fixed(at(box(0.3, 1, 9), 0.15, 0.12 + 1.85 + 0.5, 0)));
    tum_id me = add(world, person(-1, 0, 0));
    walk(me, 1, 0, 0);
    run_grounded(me, 2);
    assert_near(distance(feet(me), (dv3){1, 0.12, 0}), 0, 0.05);
}

static void jumps_as_high_going_uphill(void **state) {
    (void)state;
    renew_with(9, 7);
    tum_id me = add(world, person(-1, 0, 0));
    walk(me, 3, 0, 0);
    run_for(world, 1);
    double from = feet(me).y;
    walk(me, 3, 0, 6);
    assert_near(highest_within(me, 0.62) - from, 36 / (2 * GRAVITY), 0.01);
}

static void climbs_a_bevelled_kerb(void **state) {
    (void)state;
    renew_with(0.15, 0.28);
    tum_id me = add(world, person(-1, 0, 0));
    walk(me, 1, 0, 0);
    run_grounded(me, 2);
    assert_near(distance(feet(me), (dv3){1, 0.28, 0}), 0, 0.12);
}

static void keeps_to_the_ground_down_a_step_and_falls_off_a_ledge(void **state) {
    (void)state;
    renew_with(0, 0.25);
    tum_id me = add(world, person(1, 0.25, 0));
    walk(me, -2, 0, 0);
    run_grounded(me, 1);
    assert_near(distance(feet(me), (dv3){-1, 0, 0}), 0, 0.03);
    renew_with(0, 2);
    me = add(world, person(1, 2, 0));
    walk(me, -2, 0, 0);
    run_for(world, 0.8);
    assert_true(!is_grounded(me) && feet(me).y > 1.2);
    run_for(world, 1.2);
    assert_near(distance(feet(me), (dv3){-3, 0, 0}), 0, 0.1);
}

static void walks_up_and_down_slopes_and_stands_on_them(void **state) {
    (void)state;
    for (int degrees = 14; degrees < 45; degrees += 15) {
        double rise = 4 * tan(degrees * M_PI / 180);
        renew_with(4, rise);
        tum_id me = add(world, person(-2, 0, 0));
        walk(me, 4, 0, 0);
        run_grounded(me, 1);
        walk(me, 0, 0, 0);
        run_grounded(me, 2);
        assert_near(feet(me).x, 2, 0.03);
        walk(me, 4, 0, 0);
        run_grounded(me, 1);
        assert_near(distance(feet(me), (dv3){6, rise, 0}), 0, 0.05);
        walk(me, -8, 0, 0);
        run_grounded(me, 1);
        assert_near(distance(feet(me), (dv3){-2, 0, 0}), 0, 0.05);
    }
}

static void stops_at_a_steep_slope_and_slides_down_it(void **state) {
    (void)state;
    for (int degrees = 47; degrees < 90; degrees += 18) {
        renew_with(2, 2 * tan(degrees * M_PI / 180));
        tum_id me = add(world, person(-1, 0, 0));
        tum_id dropped = add(world, person(1, tan(degrees * M_PI / 180) + 3, -9));
        walk(me, 6, 1, 0);
        assert_near(highest_within(me, 3), 0, 0.02);
        assert_near(feet(me).z, 3, 0.05);
        assert_near(feet(dropped).y, 0, 0.02);
        for (int i = 0; i < 30; i++) {
            walk(me, 6, 0, 3);
            assert_true(highest_within(me, 0.1) < 9 / (2 * GRAVITY) + 0.05);
        }
    }
}

static void lands_from_any_height(void **state) {
    (void)state;
    renew_with(1, 1);
    tum_id me = add(world, moving(person(-10, 50, 0), (v3){0, -300, 0}, v3_splat(0)));
    run_for(world, 0.3);
    run_grounded(me, 0.2);
    assert_near(distance(feet(me), (dv3){-10, 0, 0}), 0, 0.01);
}

// ---- Among other bodies

static void rides_platforms(void **state) {
    (void)state;
    const v3 velocities[] = {{3, 0, 1}, {0, 3, 0}, {0, -3, 0}, {20, 1, 0}};
    for (int i = 0; i < 4; i++) {
        renew();
        tum_id lift = add(world, kinematic(at(box(6, 1, 6), 0, -0.5, 0))), me = add(world, person(0, 0, 0));
        run_for(world, 2);
        SET_BODY(world, lift, velocity, velocities[i]);
        run_grounded(me, 2);
        walk(me, 1, 0, 0);
        run_grounded(me, 1);
        walk(me, 0, 0, 3);
        run_for(world, 1);
        assert_near(distance(feet(me), dv3_add(state_of(world, lift).position, (dv3){1, 0.5, 0})), 0, 0.03);
    }
}

// Its floor, step and front wall are separate bodies.
static void walk_and_jump_in_a_cabin(v3 velocity) {
    renew();
    add(world, kinematic(at(box(8, 1, 8), 0, -0.5, 0)));
    add(world, kinematic(at(box(2, 0.2, 8), 2, 0.1, 0)));
    add(world, kinematic(at(box(0.2, 6, 8), 3.1, 3, 0)));
    tum_id me = add(world, person(0, 0, 0));
    run(world, 2);
    for (tum_id part = 1; part < me; part++) SET_BODY(world, part, velocity, velocity);
    walk(me, 2, 0, 0);
    run_grounded(me, 2);
    assert_near(distance(feet(me), dv3_offset((dv3){2.7, 0.2, 0}, v3_scale(velocity, 2))), 0, 0.02);
    walk(me, 2, 0, 4);
    run_for(world, 0.2);
    walk(me, 0, 0, 0);
    run_for(world, 0.8);
    assert_near(distance(feet(me), dv3_offset((dv3){2.7, 0.2, 0}, v3_scale(velocity, 3))), 0, 0.02);
}

static void walks_and_jumps_in_a_moving_cabin(void **state) {
    (void)state;
    walk_and_jump_in_a_cabin((v3){8, 3, 3});
    walk_and_jump_in_a_cabin((v3){8, -1, -3});
}

static void rides_a_turntable(void **state) {
    (void)state;
    renew();
    add(world, kinematic(moving(at(box(10, 1, 10), 0, -0.5, 0), v3_splat(0), (v3){0, 1, 0})));
    tum_id me = add(world, person(3, 0, 0));
    run_grounded(me, 10);
    assert_near(distance(feet(me), (dv3){3 * cos(10), 0, -3 * sin(10)}), 0, 0.02);
}

static void is_swept_along_by_a_moving_wall(void **state) {
    (void)state;
    renew_level();
    tum_id me = add(world, person(2, 0, 0));
    add(world, kinematic(moving(at(box(0.2, 3, 4), -2, 1.5, 0), (v3){4, 0, 0}, v3_splat(0))));
    run_grounded(me, 2);
    assert_near(distance(feet(me), (dv3){6.4, 0, 0}), 0, 0.15);
}

static void pushes_light_bodies_but_not_heavy_ones(void **state) {
    (void)state;
    const double masses[] = {0.5, 10, 60, 1000};
    for (int i = 0; i < 4; i++) {
        renew_level();
        tum_id me = add(world, person(0, 0, 0)), crate = add(world, weighing(at(box(1, 1, 1), 1.8, 0.5, 0), masses[i]));
        run_for(world, 1);
        walk(me, 2, 0, 0);
        run_grounded(me, 3);
        double x = state_of(world, crate).position.x;
        if (masses[i] > 100 ? fabs(x - 1.8) > 0.01 : x < 5 || x > 7) fail_msg("%g kg went to x = %g", masses[i], x);
        assert_near(feet(me).x, x - 0.8, 0.02);
        assert_near(feet(me).y, 0, 0.01);
    }
}

static void is_not_sped_up_by_what_it_kicks_along(void **state) {
    (void)state;
    for (int centimetres = 3; centimetres < 32; centimetres++) {
        renew_level();
        tum_id me = add(world, person(0, 0, 0));
        tum_body_def def = centimetres % 3 ? box(0.4, 0.01 * centimetres, 0.4) : ball(0.005 * centimetres);
        add(world, weighing(at(def, 2, 0.005 * centimetres, 0), centimetres % 2 ? 11 : 2));
        walk(me, 3, 0, 0);
        run_for(world, 2);
        assert_near(feet(me).x, 5.7, 0.8);
    }
}

static void crosses_a_heavy_pallet(void **state) {
    (void)state;
    for (int centimetres = 4; centimetres < 28; centimetres++) {
        renew_level();
        tum_id me = add(world, person(0, 0, 0));
        add(world, weighing(at(box(0.8, 0.01 * centimetres, 0.8), 2, 0.005 * centimetres, 0), 90));
        walk(me, 3, 0, 0);
        run_for(world, 2);
        assert_near(feet(me).x, 5.7, 0.8);
    }
}

static void turns_a_revolving_door(void **state) {
    (void)state;
    renew_level();
    tum_id me = add(world, person(-1, 0, 1.2)), door = add(world, weighing(at(box(0.1, 2, 4), 0, 1.1, 0), 40));
    add_joint(world, (tum_joint_def){.type = TUM_HINGE, .a = door, .has_axis = true, .axis = {0, 1, 0}});
    walk(me, 2, 0, 0);
    run_grounded(me, 2);
    assert_true(feet(me).x > 2.2);
}

static void stands_on_dynamic_bodies_and_weighs_on_them(void **state) {
    (void)state;
    renew_level();
    tum_id plank = add(world, weighing(at(box(2, 0.2, 2), 9, 2, 0), 50));
    tum_id bracket = add_joint(world, (tum_joint_def){.type = TUM_FIXED, .a = plank});
    add(world, weighing(at(box(1, 1, 1), 0, 0.5, 0), 5));
    tum_id on_crate = add(world, person(0.2, 1.2, 0)), on_plank = add(world, person(9, 2.1, 0));
    run_for(world, 1);
    run_grounded(on_crate, 3);
    assert_near(distance(feet(on_crate), (dv3){0.2, 1, 0}), 0, 0.02);
    assert_near(distance(feet(on_plank), (dv3){9, 2.1, 0}), 0, 0.02);
    tum_joint_facts facts;
    assert_true(tum_joint_examine(world, bracket, &facts));
    assert_near(facts.force.y, 130 * GRAVITY, 20);
}

static void is_blocked_by_other_characters(void **state) {
    (void)state;
    for (int oncoming = 0; oncoming < 2; oncoming++) {
        renew_level();
        tum_id me = add(world, person(-2, 0, 0)), other = add(world, person(2, 0, 0));
        walk(me, 5, 0, 0);
        walk(other, -5 * (float)oncoming, 0, 0);
        for (int tick = 0; tick < 2 * rate; tick++) run(world, 1), assert_true(feet(other).x - feet(me).x > 0.59);
        assert_near(feet(other).x, oncoming ? 0.3 : 2, oncoming ? 0.1 : 0.01);
        assert_near(distance(feet(me), feet(other)), 0.6, 0.02);
    }
}

static void follows_another_character_closely(void **state) {
    (void)state;
    renew_level();
    tum_id behind = add(world, person(0, 0, 0)), ahead = add(world, person(1, 0, 0));
    walk(behind, 4, 0, 0);
    walk(ahead, 2, 0, 0);
    run_for(world, 2);
    assert_near(feet(ahead).x, 5, 0.01);
    assert_near(feet(behind).x, 4.4, 0.1);
}

static void gets_out_of_what_it_is_made_in(void **state) {
    (void)state;
    renew_level();
    tum_id sunk = add(world, person(9, -0.5, 0)), one = add(world, person(0, 0, 0)), two = add(world, person(0, 0, 0));
    run_for(world, 1);
    assert_near(distance(feet(sunk), (dv3){9, 0, 0}), 0, 0.01);
    assert_near(distance(feet(one), feet(two)), 0.65, 0.06);
    assert_near(feet(one).y + feet(two).y, 0, 0.02);
}

static void a_heap_of_characters_stays_in_its_room(void **state) {
    (void)state;
    renew_level();
    for (int side = -1; side < 2; side += 2) add(world, fixed(at(box(0.02, 9, 99), side * 0.7, 0, 0)));
    for (int i = 0; i < 6; i++) add(world, person(0, 0, 0));
    run_for(world, 0.5);
    for (tum_id id = 4; id < 10; id++) assert_true(fabs(feet(id).x) < 0.4 && fabs(feet(id).y) < 0.01);
}

// 150 discs of radius 0.3, packed as closely as can be, fill a circle of radius 3.9.
static void a_throng_at_one_spot_spreads_evenly(void **state) {
    (void)state;
    renew_level();
    for (int i = 0; i < 150; i++) add(world, person(0, 0, 0));
    run(world, 2);
    for (tum_id id = 2; id < 152; id++) {
        assert_true(distance(feet(id), (dv3){0, 0, 0}) < 5.5 && fabs(feet(id).y) < 0.01);
        for (tum_id other = 2; other < id; other++) assert_true(distance(feet(id), feet(other)) > 0.6);
    }
}

static void is_stopped_by_ceilings_and_corners(void **state) {
    (void)state;
    renew_level();
    add(world, fixed(at(box(20, 1, 20), 0, 2.7, 0)));
    for (int side = -1; side < 2; side += 2)
        add(world, fixed(turned(at(box(20, 9, 0.02), 5, 0, 0), (v3){0, 0.3f * (float)side, 0})));
    tum_id me = add(world, person(0, 0, 0.2));
    walk(me, 0, 0, 5);
    assert_near(highest_within(me, 0.5), 0.4, 0.02);
    walk(me, 10, 0, 0);
    run_grounded(me, 2);
    assert_near(distance(feet(me), (dv3){5 - 0.315 / sin(0.3), 0, 0}), 0, 0.1);
}

static void jumps_out_of_a_crevice(void **state) {
    (void)state;
    renew();
    for (int side = -1; side < 2; side += 2) add(world, fixed(turned(box(4, 0.02, 9), (v3){0, 0, (float)side})));
    tum_id me = add(world, person(0.1, 1, 0));
    run_for(world, 1.5);
    run_grounded(me, 0.2);
    double from = feet(me).y;
    walk(me, 0, 0, 4);
    assert_near(highest_within(me, 1) - from, 16 / (2 * GRAVITY), 0.02);
}

static void a_jostling_crowd_does_not_overlap(void **state) {
    (void)state;
    renew_level();
    uint64_t seed = 34;
    for (int i = 0; i < 9; i++) add(world, person(i % 3, 0, floor(i / 3.0)));
    for (int tick = 0; tick < 600; tick++) {
        for (tum_id id = 2; id < 11 && tick % 30 == 0; id++) {
            v3 inwards = v3_add_scaled(random_vector(&seed, 3), v3_from(feet(id)), -5);
            inwards = v3_scale(v3_normalize_or(inwards, inwards), 6);
            walk(id, inwards.x, inwards.z, 0);
        }
        run(world, 1);
        for (tum_id id = 2; id < 11; id++)
            for (tum_id other = 2; other < id; other++) assert_true(distance(feet(id), feet(other)) > 0.57);
    }
}

static void falls_when_its_floor_goes(void **state) {
    (void)state;
    renew_level();
    tum_id shelf = add(world, fixed(at(box(2, 0.2, 2), 0, 1.9, 0))), me = add(world, person(0, 2, 0));
    run_for(world, 2);
    discard(world, shelf);
    run_for(world, 0.5);
    assert_near(feet(me).y, 2 - GRAVITY / 8, 0.01);
    run_for(world, 1);
    SET_BODY(world, me, position.y, 5);
    assert_false(is_grounded(me));
}

static void is_knocked_back_and_slides_to_a_stop(void **state) {
    (void)state;
    renew_level();
    tum_id me = add(world, person(0, 0, 0));
    run_for(world, 1);
    push(world, (tum_push){.type = TUM_PUSH_IMPULSE, .body = me, .linear = {80 * 4, 0, 0}});
    run_grounded(me, 2);
    assert_near(feet(me).x, 16 / (2 * 0.6 * GRAVITY), 0.08);
    push(world, (tum_push){.type = TUM_PUSH_IMPULSE, .body = me, .linear = {0, 80 * 4, 0}});
    assert_near(highest_within(me, 1), 16 / (2 * GRAVITY), 0.01);
}

static void a_players_moves_are_capped_timed_and_end_with_it(void **state) {
    (void)state;
    renew_level();
    tum_id me = add(world, person(0, 0, 0));
    tum_push order = {.type = TUM_PUSH_WALK, .body = me, .sender = 1, .capped = true, .linear = {30, 50, 40}};
    order.jump = 99;
    order.ticks = (uint32_t)rate;
    order.has_yaw = true;
    order.yaw = 1;
    push(world, order);
    push(world, (tum_push){.type = TUM_PUSH_IMPULSE, .body = me, .capped = true, .linear = {0, 999, 0}});
    assert_near(highest_within(me, 2), 25 / (2 * GRAVITY), 0.01);
    assert_near(distance(feet(me), (dv3){6, 0, 8}), 0, 0.01);
    assert_near(state_of(world, me).rotation.y, sin(0.5), 1e-5);
    order.ticks = 0;
    order.jump = 0;
    push(world, order);
    run_for(world, 1);
    tum_world_drop_sender(world, 1);
    run_for(world, 1);
    assert_near(distance(feet(me), (dv3){12, 0, 16}), 0, 0.02);
}

int main(void) {
    const struct CMUnitTest on_terrain[] = {
        cmocka_unit_test(walks_at_its_speed_and_stops),
        cmocka_unit_test(jumps_once_and_only_from_the_ground),
        cmocka_unit_test(climbs_steps_up_to_its_step_height),
        cmocka_unit_test(climbs_steps_higher_than_its_radius),
        cmocka_unit_test(climbs_a_step_under_a_low_lintel),
        cmocka_unit_test(jumps_as_high_going_uphill),
        cmocka_unit_test(climbs_a_bevelled_kerb),
        cmocka_unit_test(keeps_to_the_ground_down_a_step_and_falls_off_a_ledge),
        cmocka_unit_test(walks_up_and_down_slopes_and_stands_on_them),
        cmocka_unit_test(stops_at_a_steep_slope_and_slides_down_it),
        cmocka_unit_test(lands_from_any_height),
    };
    const struct CMUnitTest among_bodies[] = {
        cmocka_unit_test(rides_platforms),
        cmocka_unit_test(walks_and_jumps_in_a_moving_cabin),
        cmocka_unit_test(rides_a_turntable),
        cmocka_unit_test(is_swept_along_by_a_moving_wall),
        cmocka_unit_test(pushes_light_bodies_but_not_heavy_ones),
        cmocka_unit_test(is_not_sped_up_by_what_it_kicks_along),
        cmocka_unit_test(crosses_a_heavy_pallet),
        cmocka_unit_test(turns_a_revolving_door),
        cmocka_unit_test(stands_on_dynamic_bodies_and_weighs_on_them),
        cmocka_unit_test(is_blocked_by_other_characters),
        cmocka_unit_test(follows_another_character_closely),
        cmocka_unit_test(gets_out_of_what_it_is_made_in),
        cmocka_unit_test(a_heap_of_characters_stays_in_its_room),
        cmocka_unit_test(a_throng_at_one_spot_spreads_evenly),
        cmocka_unit_test(is_stopped_by_ceilings_and_corners),
        cmocka_unit_test(jumps_out_of_a_crevice),
        cmocka_unit_test(a_jostling_crowd_does_not_overlap),
        cmocka_unit_test(falls_when_its_floor_goes),
        cmocka_unit_test(is_knocked_back_and_slides_to_a_stop),
        cmocka_unit_test(a_players_moves_are_capped_timed_and_end_with_it),
    };
    int failures = 0;
    for (int fast = 0; fast < 2; fast++) {
        rate = fast ? 240 : 30;
        for (kind = OF_BOXES; kind <= OF_HEIGHTS; kind++) {
            print_error("At %g Hz, on terrain %d\n", rate, kind);
            failures += cmocka_run_group_tests(on_terrain, NULL, NULL);
        }
        failures += cmocka_run_group_tests(among_bodies, NULL, NULL);
    }
    tum_world_destroy(world);
    return failures;
}
