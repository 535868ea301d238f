// What a player's motor speeds and spring targets can do, and how long they last.
#include "tests/core/world/scenery.h"

enum { ADMIN, FIRST_CONNECTION, SECOND_CONNECTION };

static tum_joint_facts facts_of(const tum_world *world, tum_id id) {
    tum_joint_facts facts;
    assert_true(tum_joint_examine(world, id, &facts));
    return facts;
}

static void redefine(tum_world *world, tum_id id, tum_joint_def def) {
    assert_true(tum_joint_update(world, id, &def, &(tum_error){0}));
}

static void set_speed(tum_world *world, tum_id id, uint64_t sender, float speed) {
    tum_joint_order order = {.joint = id, .player_sender = sender, .has_speed = true, .speed = speed};
    assert_true(tum_joint_drive(world, &order, &(tum_error){0}));
}

static void set_target(tum_world *world, tum_id id, uint64_t sender, float target) {
    tum_joint_order order = {.joint = id, .player_sender = sender, .has_target = true, .target = target};
    assert_true(tum_joint_drive(world, &order, &(tum_error){0}));
}

static float speed_of(const tum_world *world, tum_id id) { return facts_of(world, id).def.options.motor_speed; }

// Holds a body at the origin to the world, along or about x. A distance joint is 2 m long.
static tum_id mount(tum_world *world, tum_id body, tum_joint_type type, tum_joint_options options) {
    return add_joint(world, (tum_joint_def){.type = type,
                                            .a = body,
                                            .owner = "ann",
                                            .has_axis = true,
                                            .axis = {1, 0, 0},
                                            .has_anchor_b = type == TUM_DISTANCE,
                                            .anchor_b = {-2, 0, 0},
                                            .options = options});
}

static tum_joint_options motor(float speed) {
    return (tum_joint_options){.has_motor = true, .motor_speed = speed, .motor_max_force = (float)TUM_MAX_FORCE};
}

static tum_joint_options spring(float hertz, float damping_ratio) {
    return (tum_joint_options){.has_spring = true, .spring_hertz = hertz, .spring_damping_ratio = damping_ratio};
}

static tum_world *copied(tum_world *world) {
    uint64_t hash = tum_world_hash(world);
    world = reloaded(world, NULL);
    assert_int_equal(tum_world_hash(world), hash);
    return world;
}

static void a_motor_goes_back_when_the_connection_that_last_set_it_goes(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id wheel = add(world, ball(0.5)), id = mount(world, wheel, TUM_HINGE, motor(1));
    set_speed(world, id, FIRST_CONNECTION, 5);
    set_speed(world, id, SECOND_CONNECTION, 7);
    world = copied(world);
    tum_world_drop_sender(world, FIRST_CONNECTION);
    run(world, 10);
    assert_near(state_of(world, wheel).angular_velocity.x, 7, 1e-2);
    tum_world_drop_sender(world, SECOND_CONNECTION);
    run(world, 10);
    assert_near(state_of(world, wheel).angular_velocity.x, 1, 1e-2);
    set_speed(world, id, FIRST_CONNECTION, 5);
    world = copied(world);
    tum_world_drop_all_senders(world);
    assert_near(speed_of(world, id), 1, 0);
    tum_world_destroy(world);
}

static void a_motor_that_goes_back_wakes_its_body(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id wheel = add(world, ball(0.5)), id = mount(world, wheel, TUM_HINGE, motor(2));
    set_speed(world, id, FIRST_CONNECTION, 0);
    run(world, 180);
    assert_true(state_of(world, wheel).asleep);
    tum_world_drop_sender(world, FIRST_CONNECTION);
    run(world, 10);
    assert_near(state_of(world, wheel).angular_velocity.x, 2, 1e-2);
    tum_world_destroy(world);
}

static void an_input_ends_with_its_owner_its_motor_or_its_joint(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id ids[4];
    for (int i = 0; i < 4; i++) {
        ids[i] = mount(world, add(world, at(ball(0.5), 0, 5 * i, 0)), TUM_HINGE, motor(1));
        set_speed(world, ids[i], FIRST_CONNECTION, 5);
    }
    discard(world, facts_of(world, ids[0]).def.a);
    redefine(world, ids[1], (tum_joint_def){.owner = "bob", .options = motor(5)});
    assert_near(speed_of(world, ids[1]), 1, 0);
    redefine(world, ids[2], (tum_joint_def){.owner = "ann"});
    redefine(world, ids[2], (tum_joint_def){.owner = "ann", .options = motor(5)});
    world = copied(world);
    tum_world_drop_sender(world, FIRST_CONNECTION);
    assert_near(speed_of(world, ids[2]), 5, 0);
    assert_near(speed_of(world, ids[3]), 1, 0);
    tum_world_destroy(world);
}

static void a_target_is_held_within_the_limits(void **state) {
    (void)state;
    for (tum_joint_type type = TUM_BALL; type <= TUM_DISTANCE; type++) {
        if (type == TUM_FIXED) continue;
        tum_world *world = space();
        tum_joint_options options = spring(200, 1);
        options.has_limits = true;
        options.high = 2.5f;
        options.spring_target = 1e7f;
        tum_id id = mount(world, add(world, box(0.3, 0.3, 0.3)), type, options);
        run(world, 60);
        assert_near(facts_of(world, id).value, 2.5, 0.01);
        options = facts_of(world, id).def.options;
        options.high = 2.25f;
        redefine(world, id, (tum_joint_def){.options = options});
        assert_near(facts_of(world, id).def.options.spring_target, 2.25, 0);
        options.low = 1;
        redefine(world, id, (tum_joint_def){.options = options});
        set_target(world, id, FIRST_CONNECTION, 0);
        world = copied(world);
        run(world, 60);
        assert_near(facts_of(world, id).value, 1, 0.01);
        tum_world_destroy(world);
    }
}

static void an_ordinary_target_acts_alike_for_a_player_and_an_admin(void **state) {
    (void)state;
    float values[2];
    for (uint64_t sender = ADMIN; sender <= FIRST_CONNECTION; sender++) {
        tum_world *world = space();
        tum_id id = mount(world, add(world, box(1, 1, 1)), TUM_HINGE, spring(1, 0.1f));
        set_target(world, id, sender, 8);
        run(world, 100);
        values[sender] = facts_of(world, id).value;
        tum_world_destroy(world);
    }
    assert_near(values[FIRST_CONNECTION], values[ADMIN], 0);
}

static void a_far_target_is_reached_at_the_top_speed(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id body = add(world, box(1, 1, 1)), id = mount(world, body, TUM_SLIDER, spring(5, 0.2f));
    set_target(world, id, FIRST_CONNECTION, 100);
    world = copied(world);
    tum_world_drop_all_senders(world);
    run(world, 60);
    assert_near(state_of(world, body).velocity.x, 45, 5);
    run(world, 240);
    assert_near(facts_of(world, id).value, 100, 0.01);
    tum_world_destroy(world);
}

// The ends of a joint's range, each held for `period` ticks. Gives the greatest speed of the body's surface.
static double shake(tum_joint_type type, tum_joint_options options, int period) {
    tum_world *world = space();
    tum_id body = add(world, ball(1)), id = mount(world, body, type, options);
    float top_speed = type <= TUM_HINGE ? TUM_MAX_SPIN : TUM_MAX_SPEED;
    float least_target = type == TUM_DISTANCE ? 0 : -TUM_MAX_COORDINATE;
    double fastest = 0;
    for (int tick = 0; tick < 120; tick++) {
        bool forward = tick / period % 2;
        if (options.has_motor) set_speed(world, id, FIRST_CONNECTION, forward ? top_speed : -top_speed);
        if (options.has_spring) set_target(world, id, FIRST_CONNECTION, forward ? TUM_MAX_COORDINATE : least_target);
        run(world, 1);
        tum_body_state now = state_of(world, body);
        fastest = fmax(fastest, v3_length(now.velocity) + v3_length(now.angular_velocity));
    }
    tum_world_destroy(world);
    return fastest;
}

static void no_speed_or_target_throws_a_body(void **state) {
    (void)state;
    static const int PERIODS[] = {1, 6, 30, 120};
    for (tum_joint_type type = TUM_BALL; type <= TUM_DISTANCE; type++) {
        for (int i = 0; type != TUM_FIXED && i < 4; i++) {
            assert_in_range(shake(type, motor(0), PERIODS[i]), 1, 105);
            for (int hertz = 1; hertz <= 1000; hertz *= 5)
                for (int damping_ratio = 0; damping_ratio <= 1; damping_ratio++)
                    assert_in_range(shake(type, spring((float)hertz, (float)damping_ratio), PERIODS[i]), 0, 65);
        }
    }
}

static void a_motor_that_was_given_more_lets_its_player_have_as_much(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id id = mount(world, add(world, ball(0.1)), TUM_HINGE, motor(0));
    set_speed(world, id, FIRST_CONNECTION, -1000);
    assert_near(speed_of(world, id), -200, 0);
    set_speed(world, id, ADMIN, 300);
    set_speed(world, id, FIRST_CONNECTION, -1000);
    assert_near(speed_of(world, id), -300, 0);
    tum_world_destroy(world);
}

static void a_players_spin_allows_for_what_hangs_from_the_body(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id hub = add(world, ball(0.25)), id = mount(world, hub, TUM_HINGE, motor(0));
    tum_id weight = add(world, at(ball(1), 7, 9, 0));
    add_joint(world, (tum_joint_def){.type = TUM_FIXED, .a = weight, .b = hub});
    set_speed(world, id, FIRST_CONNECTION, 1000);
    assert_near(speed_of(world, id), 100.0 / (9 + 1), 1e-3);
    add_ball_joint(world, weight, 0, (dv3){7, 9, 0});
    set_speed(world, id, FIRST_CONNECTION, 1000);
    assert_near(speed_of(world, id), 200, 0);
    tum_world_destroy(world);
}

static void a_winch_stops_at_no_length(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id load = add(world, ball(0.5)), id = mount(world, load, TUM_DISTANCE, motor(0));
    set_speed(world, id, FIRST_CONNECTION, -TUM_MAX_SPEED);
    run(world, 60);
    assert_near(facts_of(world, id).value, 0, 1e-3);
    assert_near(v3_length(state_of(world, load).velocity), 0, 0.01);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_motor_goes_back_when_the_connection_that_last_set_it_goes),
        cmocka_unit_test(a_motor_that_goes_back_wakes_its_body),
        cmocka_unit_test(an_input_ends_with_its_owner_its_motor_or_its_joint),
        cmocka_unit_test(a_target_is_held_within_the_limits),
        cmocka_unit_test(an_ordinary_target_acts_alike_for_a_player_and_an_admin),
        cmocka_unit_test(a_far_target_is_reached_at_the_top_speed),
        cmocka_unit_test(no_speed_or_target_throws_a_body),
        cmocka_unit_test(a_motor_that_was_given_more_lets_its_player_have_as_much),
        cmocka_unit_test(a_players_spin_allows_for_what_hangs_from_the_body),
        cmocka_unit_test(a_winch_stops_at_no_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
