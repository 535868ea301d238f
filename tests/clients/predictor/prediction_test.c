// What a player draws, held against what the server later says of the same ticks.
#include <stdio.h>
#include <stdlib.h>

#include "tests/clients/predictor/match.h"

#define PREDICT "{format: 'packed', predict: {radius: 30}}"
#define FLOOR "{shape: {type: 'box', size: [600, 2, 600]}, motion: 'static', position: [0, -1, 0], friction: 1}"
#define CAR                                                                                                            \
    "shape: {type: 'box', size: [1.6, 0.6, 4]}, mass: 1200, vehicle: {max_speed: 14, wheels: ["                        \
    "{position: [-0.8, -0.25, -1.3], radius: 0.35, steer: 0.5}, {position: [0.8, -0.25, -1.3], radius: 0.35, steer: "  \
    "0.5},"                                                                                                            \
    "{position: [-0.8, -0.25, 1.3], radius: 0.35, drive: true}, {position: [0.8, -0.25, 1.3], radius: 0.35, drive: "   \
    "true}]}"
#define BALL "shape: {type: 'sphere', radius: 1}, mass: 30, restitution: 0.6"

static const double FRAME_S = 1 / 59.94;
static const double ROUND_TRIP_S = 0.1, JITTER_S = 0.02;

static double gap(dv3 a, dv3 b) { return dv3_length(dv3_sub(a, b)); }

// ---- What was drawn

typedef struct {
    tum_id id;
    double tick;
    dv3 position;
} sighting;

typedef TUM_ARRAY(sighting) film;

static void shoot(film *shots, player *user, tum_id id) {
    if (tum_predictor_has(user->predictor, id, NULL))
        array_push(shots, (sighting){.id = id, .tick = user->tick, .position = drawn_position(user, id)});
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Lets the server catch up, and uses the film up.
static double error_at(match *game, film *shots, double percentile) {
    pass_time(game, 1.1);
    assert_true(shots->count > 50);
    double *errors = tum_alloc(shots->count, sizeof *errors);
    for (uint32_t i = 0; i < shots->count; i++)
        errors[i] = gap(shots->items[i].position, true_position(game, shots->items[i].id, shots->items[i].tick));
    qsort(errors, shots->count, sizeof *errors, ascending);
    double error = errors[(int)((shots->count - 1) * percentile / 100)];
    free(errors);
    array_free(shots);
    return error;
}

static void idle(match *game, double seconds) {
    for (int frame = 0; frame < seconds / FRAME_S; frame++) {
        pass_time(game, FRAME_S);
        for (uint32_t i = 0; i < game->player_count; i++) {
            draw_frame(&game->players[i]);
            uint32_t count;
            const uint32_t *ids = tum_predictor_bodies(game->players[i].predictor, &count);
            for (uint32_t k = 0; k < count; k++) drawn_position(&game->players[i], ids[k]);
        }
    }
}

// ---- Driving

enum { MY_CAR = 2, MY_BALL = 3 };

static match *pitch(void) {
    match *game = match_create();
    command(game, "body.create",
            "{bodies: [" FLOOR ", {" CAR ", owner: 'ann', position: [0, 0.6, 0]}, {" BALL ", position: [0, 1, -70]}]}");
    pass_time(game, 1);
    return game;
}

// A slalom down the z axis, which straightens out for the ball. It steers by what it draws, as a player does.
static void steer_slalom(player *user) {
    float velocity[3];
    assert_true(tum_predictor_has(user->predictor, MY_CAR, velocity));
    dv3 at = drawn_position(user, MY_CAR);
    double line = at.z > -45 ? 2 * sin(at.z / 5) : 0;
    double steer = fmax(-1, fmin(1, 0.25 * (at.x - line) + 0.15 * velocity[0]));
    send_input(user, "vehicle.drive", "{body: %d, throttle: 1, steer: %f}", MY_CAR, steer);
}

static void a_lone_driver_sees_what_the_server_later_says(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 5; seed++) {
        match *game = pitch();
        game->seed = seed;
        player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, PREDICT);
        idle(game, 1);
        film shots = {0};
        for (int frame = 0; frame < 600; frame++) {
            pass_time(game, FRAME_S);
            steer_slalom(user);
            draw_frame(user);
            shoot(&shots, user, MY_CAR);
            shoot(&shots, user, MY_BALL);
        }
        assert_true(user->tick > (double)tum_world_tick(game->instance->world) + ROUND_TRIP_S / 2 * TICK_RATE);
        assert_true(user->tick < (double)tum_world_tick(game->instance->world) + 0.12 * TICK_RATE);
        assert_near(error_at(game, &shots, 99), 0, 1e-4);
        assert_true(true_position(game, MY_BALL, user->tick).z < -90);
        assert_int_equal(user->shapes_fetched, 3);
        // The level and the definitions are sent once, not with every state.
        assert_in_range(user->state_bytes / user->states, 100, 700);
        match_destroy(game);
    }
}

// Two clients are alike but for one input, and their next frames must differ.
static void input_shows_in_the_next_frame_at_any_frame_rate(void **state) {
    (void)state;
    const double rates[] = {30, 59.94, 144, 500};
    for (uint64_t trial = 0; trial < 10 * TUM_COUNT_OF(rates); trial++) {
        double frame_s = 1 / rates[trial % TUM_COUNT_OF(rates)];
        match *game = match_create();
        command(game, "world.set", "{gravity: [0, 0, 0]}");
        command(game, "body.create", "{bodies: [{" BALL ", owner: 'ann', name: 'me'}]}");
        player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, PREDICT);
        idle(game, 0.5 + 0.013 * (double)trial);
        pass_time(game, frame_s);
        draw_frame(user);
        assert_near(drawn_position(user, 1).x, 0, 0);

        send_input(user, "body.impulse", "{body: 'me', impulse: [30, 0, 0]}");
        pass_time(game, frame_s);
        draw_frame(user);
        // It has had 1 m/s for at least that frame, and for at most a tick more. The clock may be a tenth off.
        assert_near(drawn_position(user, 1).x, frame_s + 0.5 / TICK_RATE, 0.5 / TICK_RATE + 0.2 * frame_s);
        assert_true(drawn_position(user, 1).x > 0);
        match_destroy(game);
    }
}

static void the_lead_follows_a_link_that_slows_and_recovers(void **state) {
    (void)state;
    match *game = pitch();
    player *user = join(game, "ann", 0.04, 0.005, PREDICT);
    idle(game, 1);
    const double trips_s[] = {0.04, 0.24, 0.04};
    for (size_t i = 0; i < TUM_COUNT_OF(trips_s); i++) {
        user->round_trip_s = trips_s[i]; // its pings don't tell it
        for (int frame = 0; frame < 600; frame++) {
            if (frame == 480) user->late_inputs = 0;
            pass_time(game, FRAME_S);
            send_input(user, "vehicle.drive", "{body: %d, throttle: 0.3, steer: 1}", MY_CAR);
            draw_frame(user);
        }
        assert_int_equal(user->late_inputs, 0);
        double lead = user->tick - (double)tum_world_tick(game->instance->world);
        assert_near(lead, trips_s[i] / 2 * TICK_RATE + 2, 1.5);
    }
    match_destroy(game);
}

// ---- The other inputs

static void walks_forces_and_joint_drives_are_predicted_with_their_caps(void **state) {
    (void)state;
    enum { WALKER = 2, CRATE, OTHERS_CRATE, ARM, LIFT };
    match *game = match_create();
    command(
        game, "body.create",
        "{bodies: [" FLOOR ","
        "{shape: {type: 'capsule', radius: 0.3, height: 1.8}, motion: 'character', owner: 'ann', max_speed: 3,"
        " position: [0, 1.2, 0]},"
        "{shape: {type: 'box', size: [1, 1, 1]}, mass: 10, owner: 'ann', name: 'crate', position: [9, 0.5, 0],"
        " max_force: 120, max_impulse: 20},"
        "{shape: {type: 'box', size: [1, 1, 1]}, mass: 10, owner: 'bob', position: [-9, 0.5, 0]},"
        "{shape: {type: 'box', size: [2, 0.2, 0.2]}, mass: 5, position: [0, 4, 9]},"
        "{shape: {type: 'box', size: [8, 0.2, 8]}, motion: 'kinematic', position: [0, 0.1, 0], path: {loop: 'bounce',"
        " keys: [{time: 0, position: [0, 0.1, 0]}, {time: 1, position: [1, 2, 0]}]}}]}");
    command(game, "joint.create",
            "{joints: [{type: 'hinge', a: %d, name: 'elbow', owner: 'ann', anchor: [-1, 4, 9], axis: [0, 1, 0],"
            " motor: {speed: 0, max_torque: 40}}]}",
            ARM);
    player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, PREDICT);
    idle(game, 6);

    film shots = {0};
    uint64_t seed = 3;
    for (int frame = 0; frame < 300; frame++) {
        pass_time(game, FRAME_S);
        double x = random_between(&seed, -1, 1), z = random_between(&seed, -1, 1);
        send_input(user, "character.move", "{body: %d, velocity: [%f, 0, %f], yaw: %f, jump: %d}", WALKER, 9 * x, 9 * z,
                   x, frame % 70 ? 0 : 4);
        if (frame % 20 == 0)
            send_input(
                user, "body.force",
                "{body: 'crate', force: [%f, 0, %f], local_point: [0, 0.2, 0], frame: 'local', ticks: 0, key: 'jet'}",
                500 * x, 500 * z);
        if (frame % 25 == 0)
            send_input(user, "body.impulse", "{body: %d, impulse: [0, 90, 0], point: [9, 0, 0]}", CRATE);
        if (frame == 200)
            send_input(user, "body.force", "{body: 'crate', spring: {target: [6, 3, 0], hertz: 1}, ticks: 50}");
        if (frame % 30 == 0) send_input(user, "joint.drive", "{joints: ['elbow'], speed: [%f]}", 3 * x);
        // The server refuses this one.
        send_input(user, "body.impulse", "{body: %d, impulse: [0, 90, 0]}", OTHERS_CRATE);
        draw_frame(user);
        for (tum_id id = WALKER; id <= LIFT; id++) shoot(&shots, user, id);
    }
    assert_int_equal(shots.count, 300 * 5);
    assert_near(error_at(game, &shots, 100), 0, 1e-3);
    assert_true(gap(true_position(game, CRATE, user->tick), (dv3){9, 0.5, 0}) > 0.5);
    assert_true(gap(true_position(game, ARM, user->tick), (dv3){0, 4, 9}) > 0.05);
    match_destroy(game);
}

// ---- What can't be foreseen

static void another_players_strike_is_faded_in(void **state) {
    (void)state;
    enum { STRIKER = 4 };
    match *game = pitch();
    command(game, "body.set", "{body: %d, position: [10, 1, 0]}", MY_BALL);
    command(game, "body.create", "{bodies: [{" BALL ", owner: 'bob', position: [10, 1, 2.05], max_impulse: 1000}]}");
    player *watcher = join(game, "ann", ROUND_TRIP_S, JITTER_S, PREDICT);
    player *striker = join(game, "bob", ROUND_TRIP_S, JITTER_S, PREDICT);
    idle(game, 3);

    send_input(striker, "body.impulse", "{body: %d, impulse: [0, 0, -300]}", STRIKER);
    film shots = {0}, own = {0};
    for (int frame = 0; frame < 120; frame++) {
        pass_time(game, FRAME_S);
        draw_frame(watcher);
        draw_frame(striker);
        shoot(&shots, watcher, MY_BALL);
        shoot(&own, striker, MY_BALL);
    }
    assert_near(error_at(game, &own, 100), 0, 0.02);

    double worst = 0, longest_move = 0;
    uint32_t wrong_frames = 0;
    for (uint32_t i = 1; i < shots.count; i++) {
        double error = gap(shots.items[i].position, true_position(game, MY_BALL, shots.items[i].tick));
        worst = fmax(worst, error);
        wrong_frames += error > 0.02;
        longest_move = fmax(longest_move, gap(shots.items[i].position, shots.items[i - 1].position));
    }
    // The ball leaves at 8 m/s, and the news takes the lead, half a round trip and up to a snapshot's interval.
    assert_near(worst, 8 * 0.17, 8 * 0.06);
    assert_true(longest_move < worst / 3);
    assert_true(wrong_frames * FRAME_S < 0.65);
    array_free(&shots);
    match_destroy(game);
}

static void a_teleport_is_a_jump(void **state) {
    (void)state;
    match *game = pitch();
    player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, PREDICT);
    idle(game, 1);
    command(game, "body.set", "{body: %d, position: [2, 0.6, 0]}", MY_CAR);
    for (int frame = 0; frame < 30; frame++) {
        idle(game, FRAME_S);
        double x = drawn_position(user, MY_CAR).x;
        assert_near(x, x < 1 ? 0 : 2, 0.01);
    }
    assert_near(drawn_position(user, MY_CAR).x, 2, 0.01);
    match_destroy(game);
}

// While it is far off it is drawn in the past.
static void watch_a_ball_roll_by(double round_trip_s) {
    match *game = pitch();
    player *user = join(game, "ann", round_trip_s, JITTER_S, "{predict: {radius: 10}}");
    command(game, "body.set", "{body: %d, position: [-40, 1, 4], velocity: [10, 0, 0], angular_velocity: [0, 0, -10]}",
            MY_BALL);
    idle(game, 1);
    double last_x = NAN;
    uint32_t predicted_frames = 0;
    for (int frame = 0; frame < 420; frame++) {
        pass_time(game, FRAME_S);
        draw_frame(user);
        dv3 interpolated = true_position(game, MY_BALL, user->render_tick);
        tum_client_pose drawn = tum_client_pose_of((tum_frame_pose){interpolated, QUAT_IDENTITY});
        tum_predictor_pose(user->predictor, MY_BALL, &drawn);
        predicted_frames += tum_predictor_has(user->predictor, MY_BALL, NULL);
        if (!isnan(last_x)) assert_near((drawn.position[0] - last_x) / FRAME_S, 10, 10.01);
        last_x = drawn.position[0];
    }
    assert_in_range(predicted_frames, 100, 200);
    match_destroy(game);
}

static void a_body_that_rolls_by_neither_jumps_nor_reverses(void **state) {
    (void)state;
    watch_a_ball_roll_by(0.01);
    watch_a_ball_roll_by(ROUND_TRIP_S);
    watch_a_ball_roll_by(0.5);
}

static void shapes_that_keep_coming_into_range_do_not_stop_corrections(void **state) {
    (void)state;
    match *game = pitch();
    for (int i = 0; i < 300; i++)
        command(game, "body.create",
                "{bodies: [{shape: {type: 'sphere', radius: %f}, motion: 'static', position: [5, 0, %f]}]}",
                0.1 + i / 1000.0, -0.4 * i);
    command(game, "body.remove", "{bodies: [%d]}", MY_BALL);
    player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, "{predict: {radius: 10}}");
    idle(game, 1);
    film shots = {0};
    for (int frame = 0; frame < 400; frame++) {
        pass_time(game, FRAME_S);
        send_input(user, "vehicle.drive", "{body: %d, throttle: 1}", MY_CAR);
        draw_frame(user);
        shoot(&shots, user, MY_CAR);
    }
    assert_true(user->tick > (double)tum_world_tick(game->instance->world));
    assert_in_range(user->shapes_fetched, 150, 302);
    assert_near(error_at(game, &shots, 100), 0, 1e-4);
    match_destroy(game);
}

static void a_paused_world_is_drawn_as_it_is_and_a_silent_one_for_a_second_more(void **state) {
    (void)state;
    match *game = pitch();
    player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, PREDICT);
    idle(game, 1);
    send_input(user, "vehicle.drive", "{body: %d, throttle: 1}", MY_CAR);
    idle(game, 1);
    command(game, "world.set", "{paused: true}");
    idle(game, 2);
    double tick = (double)tum_world_tick(game->instance->world);
    assert_near(user->tick, tick, 0);
    assert_near(gap(drawn_position(user, MY_CAR), true_position(game, MY_CAR, tick)), 0, 1e-3);

    command(game, "world.set", "{paused: false}");
    idle(game, 2);
    assert_true(user->tick > (double)tum_world_tick(game->instance->world));
    tick = (double)tum_world_tick(game->instance->world);
    user->round_trip_s = 1000;
    idle(game, 3);
    assert_near(user->tick, tick + TICK_RATE, 4);
    match_destroy(game);
}

// ---- Limits

static void view_radius_hides_bodies_from_prediction_too(void **state) {
    (void)state;
    enum { NEAR = 4, FAR };
    match *game = pitch();
    command(game, "world.set", "{view_radius: 10}");
    command(game, "body.create", "{bodies: [{" BALL ", position: [10.5, 1, 0]}, {" BALL ", position: [-11.5, 1, 0]}]}");
    player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, PREDICT);
    player *stranger = join(game, "bob", ROUND_TRIP_S, JITTER_S, PREDICT);
    idle(game, 1);
    assert_true(tum_predictor_has(user->predictor, NEAR, NULL));
    assert_false(tum_predictor_has(user->predictor, FAR, NULL));
    assert_true(stranger->states > 0);
    assert_int_equal(stranger->shapes_fetched, 0);
    match_destroy(game);
}

static void states_count_against_a_budget_and_have_a_top_rate(void **state) {
    (void)state;
    enum { SECONDS = 5, BUDGET = 2000 };
    match *game = pitch();
    command(game, "vehicle.drive", "{body: %d, throttle: 0.3, steer: 1}", MY_CAR);
    player *thrifty = join(game, "ann", ROUND_TRIP_S, JITTER_S, "{budget: 2000, predict: {}}");
    player *greedy = join(game, "ann", ROUND_TRIP_S, JITTER_S, "{rate: 60, predict: {}}");
    idle(game, SECONDS);
    assert_in_range(thrifty->state_bytes, BUDGET, BUDGET * (SECONDS + 1));
    assert_in_range(greedy->states, 29 * SECONDS, 30 * SECONDS);
    match_destroy(game);
}

static void a_crowd_leaves_half_of_a_budget_for_snapshots(void **state) {
    (void)state;
    enum { SECONDS = 4, BUDGET = 8000 };
    match *game = pitch();
    command(game, "body.create",
            "{bodies: [{" BALL
            ", position: [-12, 1, 4], velocity: [0, 0, 1], repeat: {count: [8, 1, 5], step: [3, 0, 3]}}]}");
    player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, "{format: 'packed', budget: 8000, predict: {}}");
    idle(game, 8);
    user->snapshots = user->states = user->state_bytes = 0;
    idle(game, SECONDS);
    assert_in_range(user->state_bytes, BUDGET * SECONDS / 4, 0.6 * BUDGET * SECONDS);
    assert_true(user->states >= 3 * SECONDS && user->snapshots >= 12 * SECONDS);
    assert_true(tum_predictor_has(user->predictor, MY_CAR, NULL));
    match_destroy(game);
}

static void too_large_a_state_is_cut_down_at_once(void **state) {
    (void)state;
    match *game = pitch();
    command(game, "body.create",
            "{bodies: [{shape: {type: 'box', size: [1, 1, 1]}, position: [3, 0.5, 0], repeat: {count: [7, 6, 6], step: "
            "[1, 1, 1]}}]}");
    pass_time(game, 0.1);
    command(game, "world.set", "{paused: true}");
    player *user = join(game, "ann", ROUND_TRIP_S, JITTER_S, "{budget: 1e6, predict: {max_bodies: 256}}");
    idle(game, 0.5);
    uint32_t count;
    tum_predictor_bodies(user->predictor, &count);
    assert_in_range(count, 16, 200);
    match_destroy(game);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_driver_sees_what_the_server_later_says),
        cmocka_unit_test(input_shows_in_the_next_frame_at_any_frame_rate),
        cmocka_unit_test(the_lead_follows_a_link_that_slows_and_recovers),
        cmocka_unit_test(walks_forces_and_joint_drives_are_predicted_with_their_caps),
        cmocka_unit_test(another_players_strike_is_faded_in),
        cmocka_unit_test(a_teleport_is_a_jump),
        cmocka_unit_test(a_body_that_rolls_by_neither_jumps_nor_reverses),
        cmocka_unit_test(shapes_that_keep_coming_into_range_do_not_stop_corrections),
        cmocka_unit_test(a_paused_world_is_drawn_as_it_is_and_a_silent_one_for_a_second_more),
        cmocka_unit_test(view_radius_hides_bodies_from_prediction_too),
        cmocka_unit_test(states_count_against_a_budget_and_have_a_top_rate),
        cmocka_unit_test(a_crowd_leaves_half_of_a_budget_for_snapshots),
        cmocka_unit_test(too_large_a_state_is_cut_down_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
