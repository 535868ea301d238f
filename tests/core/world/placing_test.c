// Placing jointed bodies: where their partners go, by rigid geometry worked out here, and that nothing gains speed.
#include <stdlib.h>

#include "core/base/memory.h"
#include "core/shapes/doubles.h"
#include "tests/core/world/scenery.h"

static const v3 X = {1, 0, 0};
static const v3 Y = {0, 1, 0};
static const v3 Z = {0, 0, 1};

static quat about(v3 axis, double angle) { return tum_quat_from_rotation_vector(v3_scale(axis, (float)angle)); }

static double angle_between(quat a, quat b) {
    return v3_length(tum_quat_to_rotation_vector(quat_mul(a, quat_conjugate(b))));
}

static tum_body_def ghost(tum_body_def def) {
    def.layer = 0;
    return def;
}

static tum_id join(tum_world *world, tum_joint_type type, tum_id a, tum_id b, dv3 anchor, v3 axis) {
    return add_joint(
        world, (tum_joint_def){
                   .type = type, .a = a, .b = b, .has_anchor = true, .anchor = anchor, .has_axis = true, .axis = axis});
}

static tum_joint_facts facts_of(const tum_world *world, tum_id joint) {
    tum_joint_facts facts;
    assert_true(tum_joint_examine(world, joint, &facts));
    return facts;
}

static void set_options(tum_world *world, tum_id joint, tum_joint_options options) {
    assert_true(tum_joint_update(world, joint, &(tum_joint_def){.options = options}, &(tum_error){0}));
}

static void place(tum_world *world, tum_id id, dv3 position, quat rotation) {
    tum_body_def def = describe(world, id);
    def.position = position;
    def.rotation = rotation;
    update(world, id, &def);
}

// Turns it about `pivot`, and then shifts it.
static tum_body_state moved_rigidly(tum_body_state state, dv3 pivot, quat turn, dv3 shift) {
    state.position = dv3_add(dv3_add(pivot, shift), dv3_rotate(turn, dv3_sub(state.position, pivot)));
    state.rotation = quat_mul(turn, state.rotation);
    return state;
}

static void swing(tum_world *world, tum_id id, dv3 pivot, quat turn) {
    tum_body_state to = moved_rigidly(state_of(world, id), pivot, turn, (dv3){0, 0, 0});
    place(world, id, to.position, to.rotation);
}

static void assert_at(const tum_world *world, tum_body_state want, double tolerance) {
    tum_body_state got = state_of(world, want.id);
    assert_near(distance(got.position, want.position), 0, tolerance);
    assert_near(angle_between(got.rotation, want.rotation), 0, tolerance);
}

// Joints 1 to `count` are all of a kind whose anchors coincide.
static void assert_closed(const tum_world *world, tum_id count, double tolerance) {
    for (tum_id joint = 1; joint <= count; joint++) {
        tum_joint_def def = facts_of(world, joint).def;
        assert_near(distance(def.anchor, def.anchor_b), 0, tolerance);
    }
}

static void assert_still(const tum_world *world, double speed) {
    for (tum_id id = 1; id <= tum_world_statistics(world).bodies; id++)
        assert_near(v3_length(state_of(world, id).velocity), 0, speed);
}

// Body 1 is the chassis, and 2 to 5 are its wheels.
static void add_car(tum_world *world) {
    add(world, weighing(at(box(4, 0.5, 1.3), 0, 0.6, 0), 1200));
    for (int i = 0; i < 4; i++) {
        dv3 hub = {i % 2 ? 1.3 : -1.3, 0.35, i / 2 ? 1.1 : -1.1};
        join(world, TUM_HINGE, add(world, weighing(at(ball(0.35), hub.x, hub.y, hub.z), 20)), 1, hub, Z);
    }
}

// Links of 1 m along x, from the origin, the first of which is held there.
static void add_chain(tum_world *world, tum_joint_type type, tum_id links) {
    for (tum_id i = 0; i < links; i++)
        join(world, type, add(world, ghost(at(box(1, 0.1, 0.1), i + 0.5, 0, 0))), i, (dv3){i, 0, 0}, Z);
}

// ---- Free assemblies

static void a_sleeping_car_goes_with_its_chassis(void **state) {
    (void)state;
    tum_world *world = earth();
    add_car(world);
    add_ground(world, 0.6f);
    run_for(world, 3);
    assert_true(state_of(world, 2).asleep);
    dv3 pivot = state_of(world, 1).position;
    tum_body_state want[5];
    for (tum_id i = 0; i < 5; i++) want[i] = moved_rigidly(state_of(world, i + 1), pivot, about(Y, 2), (dv3){30, 0, 9});

    uint32_t count;
    tum_world_take_changes(world, &count);
    place(world, 1, want[0].position, want[0].rotation);
    run_validated(world, 1);
    const tum_change *changes = tum_world_take_changes(world, &count);
    assert_int_equal(count, 5);
    for (uint32_t i = 0; i < count; i++) assert_true(changes[i].what & TUM_CHANGE_TELEPORTED);
    run_validated(world, 60);
    for (int i = 0; i < 5; i++) assert_at(world, want[i], 0.02);
    tum_world_destroy(world);
}

// Trees and loops of every type of joint, with uneven bodies, moved by one of them, or by several that agree.
static void any_assembly_moves_as_one(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 200; trial++) {
        uint64_t seed = trial;
        tum_world *world = space();
        enum { MOST = 12 };
        tum_id count = 2 + random_below(&seed, MOST - 1);
        for (tum_id i = 0; i < count; i++) {
            v3 spot = random_vector(&seed, 3);
            tum_body_def def = ghost(turned(at(box(1, 0.4, 0.6), spot.x, spot.y, spot.z), random_vector(&seed, 2)));
            def.has_center_of_mass = true;
            def.center_of_mass = random_vector(&seed, 0.1f);
            def = weighing(def, pow(10, random_between(&seed, 0, 3)));
            if (i == 0 && trial % 4 < 2) def.motion = trial % 4 ? TUM_STATIC : TUM_KINEMATIC;
            add(world, def);
        }
        for (tum_id i = 1; i < count + trial % 3; i++) {
            tum_id a = i < count ? i + 1 : count;
            join(world, random_below(&seed, TUM_JOINT_TYPES), a, 1 + random_below(&seed, a - 1),
                 dv3_from(random_vector(&seed, 3)), random_vector(&seed, 1));
        }
        quat turn = trial % 5 ? random_rotation(&seed) : QUAT_IDENTITY;
        dv3 shift = dv3_scale(dv3_from(random_vector(&seed, 1)), pow(10, random_between(&seed, -1, 6)));
        tum_body_state want[MOST];
        for (tum_id i = 0; i < count; i++) {
            want[i] = moved_rigidly(state_of(world, i + 1), (dv3){0, 0, 0}, turn, shift);
            if (i == 0 || (trial % 2 && random_below(&seed, 2)))
                place(world, i + 1, want[i].position, want[i].rotation);
        }
        run_validated(world, 1);
        for (tum_id i = 0; i < count; i++) assert_at(world, want[i], 1e-3);
        assert_still(world, 0.01);
        tum_world_destroy(world);
    }
}

static void velocities_turn_with_the_car_or_stop_with_it(void **state) {
    (void)state;
    const v3 given[] = {{0, 0, -20}, {0, 0, 0}, {20, 0, 0}};
    for (size_t i = 0; i < TUM_COUNT_OF(given); i++) {
        tum_world *world = space();
        add_car(world);
        for (tum_id id = 1; id <= 5; id++) SET_BODY(world, id, velocity, (v3){20, 0, 0});
        SET_BODY(world, 2, angular_velocity, (v3){0, 0, 7});
        run(world, 1);
        place(world, 1, (dv3){0, 50, 0}, about(Y, M_PI / 2));
        SET_BODY(world, 1, velocity, given[i]);
        run(world, 1);
        for (tum_id id = 1; id <= 5; id++)
            assert_near(v3_length(v3_sub(state_of(world, id).velocity, given[i])), 0, 0.01);
        assert_near(v3_length(v3_sub(state_of(world, 2).angular_velocity, (v3){7, 0, 0})), 0, 0.01);
        tum_world_destroy(world);
    }
}

static void turning_a_door_leaves_the_car_and_takes_the_handle(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id car = add(world, ghost(weighing(box(4, 1, 2), 1000)));
    tum_id door = add(world, ghost(weighing(at(box(1, 1, 0.1), 0.5, 0, 1), 20)));
    tum_id handle = add(world, ghost(at(ball(0.05), 0.9, 0, 1.1)));
    tum_id hinge = join(world, TUM_HINGE, door, car, (dv3){0, 0, 1}, Y);
    join(world, TUM_FIXED, handle, door, (dv3){0.9, 0, 1.05}, Y);
    tum_body_state parked = state_of(world, car);
    tum_body_state carried = moved_rigidly(state_of(world, handle), (dv3){0, 0, 1}, about(Y, -1), (dv3){0, 0, 0});
    place(world, door, (dv3){0.27, 0, 1.42}, about(Y, -1)); // to the nearest centimetre
    run(world, 1);
    assert_at(world, parked, 0.002);
    assert_at(world, carried, 0.002);
    assert_near(facts_of(world, hinge).value, -1, 0.002);
    assert_closed(world, 2, 2e-4);

    // The car outweighs the door, so takes it along, even about the same axis.
    swing(world, car, facts_of(world, hinge).def.anchor, about(Y, 0.7));
    run(world, 1);
    assert_near(facts_of(world, hinge).value, -1, 0.002);
    assert_still(world, 0.01);
    tum_world_destroy(world);
}

static void only_what_would_pull_is_taken_along(void **state) {
    (void)state;
    const tum_joint_options rope = {.has_limits = true, .high = 5};
    const tum_joint_options spring = {.has_spring = true, .spring_hertz = 2};
    const tum_joint_options stops = {.has_limits = true, .low = -2, .high = 2};
    const struct {
        tum_joint_type type;
        tum_joint_options options;
        double shift, partner;
    } cases[] = {{TUM_DISTANCE, rope, 3, 0},      {TUM_DISTANCE, rope, 30, 30},  {TUM_DISTANCE, spring, 30, 30},
                 {TUM_DISTANCE, {0}, 0.01, 0.01}, {TUM_SLIDER, stops, 1.5, 0},   {TUM_SLIDER, stops, 30, 30},
                 {TUM_SLIDER, spring, 30, 30},    {TUM_FIXED, {0}, 0.001, 0.001}};
    for (size_t i = 0; i < TUM_COUNT_OF(cases); i++) {
        tum_world *world = space();
        add(world, at(ball(0.2), 1, 0, 0));
        add(world, ball(0.2));
        set_options(world, join(world, cases[i].type, 1, 2, (dv3){1, 0, 0}, X), cases[i].options);
        SET_BODY(world, 1, position, (dv3){1 + cases[i].shift, 0, 0});
        run(world, 10);
        assert_near(state_of(world, 1).position.x, 1 + cases[i].shift, 1e-4);
        assert_near(state_of(world, 2).position.x, cases[i].partner, 1e-4);
        tum_world_destroy(world);
    }
}

static void bodies_placed_at_odds_meet_near_the_heavier(void **state) {
    (void)state;
    tum_world *world = space();
    add_car(world);
    SET_BODY(world, 1, position, (dv3){100, 0.6, 0});
    SET_BODY(world, 2, position, (dv3){98, 0, -1});
    run(world, 1);
    assert_closed(world, 4, 2e-4);
    assert_near(distance(state_of(world, 1).position, (dv3){100, 0.6, 0}), 0, 0.1);
    assert_still(world, 0.01);
    tum_world_destroy(world);
}

static void a_frozen_partner_comes_back_too(void **state) {
    (void)state;
    tum_world *world = space();
    add_car(world);
    SET_BODY(world, 1, position, (dv3){TUM_MAX_COORDINATE - 10, 0, 0});
    run(world, 1);
    for (tum_id id = 1; id <= 5; id++) SET_BODY(world, id, velocity, (v3){600, 0, 0});
    run(world, 10);
    assert_true(state_of(world, 3).asleep);
    place(world, 1, (dv3){0, 0, 0}, QUAT_IDENTITY);
    run_validated(world, 1);
    assert_false(state_of(world, 3).asleep);
    assert_closed(world, 4, 0.01);
    tum_world_destroy(world);
}

// ---- Assemblies that are held

static void what_is_held_is_drawn_back_from_any_distance(void **state) {
    (void)state;
    for (tum_joint_type type = 0; type < TUM_JOINT_TYPES; type++) {
        for (int power = -2; power <= 6; power++) {
            double far = pow(10, power);
            tum_world *world = space();
            tum_id body = add(world, ghost(at(box(1, 2, 0.1), 0.5, 0, 0)));
            tum_id post = add(world, ghost(fixed(at(ball(0.1), -1, 0, 0))));
            tum_id joint = join(world, type, body, type == TUM_BALL ? 0 : post, (dv3){0, 0, 0}, Y);
            tum_body_state home = state_of(world, body);
            SET_BODY(world, body, position, (dv3){0.5 + far, 0, far});
            run(world, 1);
            if (type == TUM_DISTANCE)
                assert_near(facts_of(world, joint).value, 1, 2e-4);
            else
                assert_closed(world, 1, 2e-4);
            if (far > 5) assert_at(world, home, 1e-3);
            run(world, 10);
            assert_still(world, 0.01);
            tum_world_destroy(world);
        }
    }
}

static void a_door_that_is_only_turned_keeps_its_angle(void **state) {
    (void)state;
    for (int halves = -6; halves <= 6; halves++) {
        double angle = 0.5 * halves;
        tum_world *world = space();
        add_chain(world, TUM_HINGE, 1);
        SET_BODY(world, 1, rotation, about(Z, angle));
        run(world, 1);
        assert_near(facts_of(world, 1).value, angle, 1e-3);
        assert_near(distance(state_of(world, 1).position, (dv3){cos(angle) / 2, sin(angle) / 2, 0}), 0, 1e-3);
        tum_world_destroy(world);
    }
}

static void a_pendulum_that_is_only_shifted_points_there(void **state) {
    (void)state;
    tum_world *world = space();
    add_ball_joint(world, add(world, at(ball(0.05), 0, -1, 0)), 0, (dv3){0, 0, 0});
    SET_BODY(world, 1, position, (dv3){0.8, 0.8, 0});
    run(world, 1);
    assert_near(distance(state_of(world, 1).position, (dv3){M_SQRT1_2, M_SQRT1_2, 0}), 0, 0.002);
    tum_world_destroy(world);
}

static void a_placing_stops_at_the_limits(void **state) {
    (void)state;
    for (int slides = 0; slides < 2; slides++) {
        tum_world *world = space();
        add_chain(world, slides ? TUM_SLIDER : TUM_HINGE, 1);
        set_options(world, 1, (tum_joint_options){.has_limits = true, .low = -1, .high = 1});
        if (slides)
            SET_BODY(world, 1, position, (dv3){0.5, 0, 1000});
        else
            swing(world, 1, (dv3){0, 0, 0}, about(Z, 2));
        run(world, 5);
        assert_near(facts_of(world, 1).value, 1, 0.002);
        assert_still(world, 0.01);
        tum_world_destroy(world);
    }
}

static void a_chain_follows_its_end_anywhere_in_reach(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < 40; trial++) {
        tum_world *world = space();
        tum_id links = trial % 8 ? 4 + random_below(&seed, 12) : 60;
        tum_joint_type type = trial % 2 ? TUM_HINGE : TUM_BALL;
        add_chain(world, type, links);
        v3 way = trial % 3 ? v3_mul(random_vector(&seed, 1), (v3){1, 1, type == TUM_BALL}) : X;
        dv3 last_joint = dv3_scale(dv3_unit(dv3_from(way)), (links - 1) * random_between(&seed, 0.1f, 0.95f));
        SET_BODY(world, links, position, dv3_offset(last_joint, (v3){0.5f, 0, 0}));
        tum_body_state put = state_of(world, links);
        run(world, 1);
        assert_at(world, put, 1e-3);
        assert_closed(world, links, 2e-4);
        assert_still(world, 0.01);
        tum_world_destroy(world);
    }
}

static void a_chain_points_at_a_place_just_out_of_reach(void **state) {
    (void)state;
    tum_world *world = space();
    add_chain(world, TUM_BALL, 10);
    SET_BODY(world, 10, position, (dv3){0, 12, 0});
    run(world, 1);
    assert_closed(world, 10, 2e-4);
    assert_near(distance(state_of(world, 10).position, (dv3){0, 9.5, 0}), 0, 0.1);
    tum_world_destroy(world);
}

// Its cranks stay parallel, and its coupler level.
static void a_parallelogram_follows_its_crank(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id crank = add(world, ghost(at(box(0.1, 1, 0.1), 0, 0.5, 0)));
    tum_id rocker = add(world, ghost(at(box(0.1, 1, 0.1), 2, 0.5, 0)));
    tum_id coupler = add(world, ghost(at(box(2, 0.1, 0.1), 1, 1, 0)));
    join(world, TUM_HINGE, crank, 0, (dv3){0, 0, 0}, Z);
    tum_id far_pivot = join(world, TUM_HINGE, rocker, 0, (dv3){2, 0, 0}, Z);
    join(world, TUM_HINGE, coupler, crank, (dv3){0, 1, 0}, Z);
    join(world, TUM_HINGE, coupler, rocker, (dv3){2, 1, 0}, Z);
    swing(world, crank, (dv3){0, 0, 0}, about(Z, 1));
    run(world, 1);
    assert_near(facts_of(world, far_pivot).value, 1, 1e-3);
    assert_near(distance(state_of(world, coupler).position, (dv3){1 - sin(1), cos(1), 0}), 0, 1e-3);
    assert_still(world, 0.01);
    tum_world_destroy(world);
}

static void a_bridge_follows_one_of_its_posts(void **state) {
    (void)state;
    tum_world *world = space();
    add_chain(world, TUM_HINGE, 12);
    tum_id post = add(world, ghost(fixed(at(ball(0.1), 12, 0, 0))));
    join(world, TUM_HINGE, 12, post, (dv3){12, 0, 0}, Z);
    SET_BODY(world, post, position, (dv3){8, 3, 0});
    run_validated(world, 1);
    assert_closed(world, 13, 2e-4);
    assert_still(world, 0.01);
    tum_world_destroy(world);
}

static void a_lock_holds_unless_the_placed_body_has_it_too(void **state) {
    (void)state;
    for (int both = 0; both < 2; both++) {
        tum_world *world = space();
        add(world, ghost(at(ball(0.2), 1, 0, 0)));
        add(world, ghost(ball(0.2)));
        join(world, TUM_FIXED, 1, 2, (dv3){0.5, 0, 0}, X);
        for (tum_id id = both ? 1 : 2; id <= 2; id++) SET_BODY(world, id, lock, TUM_LOCK_Z);
        SET_BODY(world, 1, position, (dv3){11, 0, 5});
        run(world, 1);
        assert_near(state_of(world, 2).position.z, both ? 5 : 0, 1e-6);
        assert_closed(world, 1, 2e-4);
        tum_world_destroy(world);
    }
}

static void a_hinge_takes_the_turns_that_its_limits_allow(void **state) {
    (void)state;
    const struct {
        float low, high;
        double turn, value;
    } cases[] = {{-0.1f, 4.5f, 4, 4},     {-4.5f, 0.1f, -4, -4},     {-0.1f, 4.5f, -0.3, -0.1},
                 {-0.1f, 4.5f, 4.7, 4.5}, {0, 20, -1, 2 * M_PI - 1}, {-20, 20, 4, 4 - 2 * M_PI},
                 {0, 20, -0.001, 0}};
    for (size_t i = 0; i < TUM_COUNT_OF(cases); i++) {
        tum_world *world = space();
        join(world, TUM_HINGE, add(world, box(1, 1, 1)), 0, (dv3){0, 0, 0}, Y);
        set_options(world, 1, (tum_joint_options){.has_limits = true, .low = cases[i].low, .high = cases[i].high});
        SET_BODY(world, 1, rotation, about(Y, cases[i].turn));
        if (cases[i].turn == cases[i].value) assert_near(facts_of(world, 1).value, cases[i].value, 1e-4);
        run(world, 30);
        assert_near(facts_of(world, 1).value, cases[i].value, 0.005);
        tum_world_destroy(world);
    }
}

// ---- New joints, and saves

static void a_chain_made_in_a_heap_is_laid_out_by_its_anchors(void **state) {
    (void)state;
    enum { LINKS = 300 };
    for (int held = 0; held < 2; held++) {
        tum_world *world = space();
        for (tum_id i = 0; i < LINKS; i++) {
            tum_id link = add(world, ghost(weighing(at(box(1, 0.1, 0.1), 0, 7, 0), i ? 1 : 2)));
            if (!i && !held) continue;
            add_joint(world, (tum_joint_def){.type = TUM_BALL,
                                             .a = link,
                                             .b = i,
                                             .has_local_anchor_a = true,
                                             .local_anchor_a = {-0.5, 0, 0},
                                             .has_local_anchor_b = true,
                                             .local_anchor_b = {0.5, 0, 0}});
        }
        run(world, 1);
        for (tum_id i = 0; i < LINKS; i++)
            assert_near(distance(state_of(world, i + 1).position, (dv3){i + held, held ? 0 : 7, 0}), 0, 1e-4);
        assert_still(world, 0.01);
        tum_world_destroy(world);
    }
}

static void a_joint_made_after_a_placing_carries_nothing(void **state) {
    (void)state;
    tum_world *world = space();
    add_car(world);
    tum_id trailer = add(world, weighing(at(box(2, 0.5, 1), 96, 0.6, 0), 100));
    SET_BODY(world, 1, position, (dv3){100, 0.6, 0});
    add_ball_joint(world, trailer, 1, (dv3){97.5, 0.6, 0});
    run(world, 1);
    assert_near(state_of(world, trailer).position.x, 96, 1e-4);
    assert_closed(world, 5, 2e-4);
    tum_world_destroy(world);
}

static void a_save_between_the_placing_and_the_step_changes_nothing(void **state) {
    (void)state;
    uint64_t hashes[2];
    for (int saves = 0; saves < 2; saves++) {
        tum_world *world = earth();
        add_chain(world, TUM_BALL, 8);
        run(world, 20);
        SET_BODY(world, 8, position, (dv3){1, 1, 1});
        SET_BODY(world, 7, position, (dv3){1, 2, 1});
        SET_BODY(world, 2, velocity, X);
        discard(world, 8);
        if (saves) world = reloaded(world, NULL);
        run_validated(world, 1);
        assert_near(distance(state_of(world, 7).position, (dv3){1, 2, 1}), 0, 0.2);
        hashes[saves] = tum_world_hash(world);
        tum_world_destroy(world);
    }
    assert_true(hashes[0] == hashes[1]);
}

// Trees and loops of joints that are held to the world, with some of their bodies put anywhere at all.
static void whatever_is_asked_the_joints_hold_and_nothing_moves(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 300; trial++) {
        uint64_t seed = trial;
        tum_world *world = space();
        tum_id count = 1 + random_below(&seed, 10);
        tum_id joints = count + random_below(&seed, 3);
        for (tum_id i = 0; i < count; i++) {
            v3 spot = random_vector(&seed, 1);
            add(world,
                ghost(weighing(at(box(1, 0.4, 0.6), spot.x, spot.y, spot.z), pow(10, random_between(&seed, 0, 3)))));
        }
        for (tum_id i = 0; i < joints; i++) {
            const tum_joint_type types[] = {TUM_BALL, TUM_BALL, TUM_HINGE, TUM_FIXED};
            tum_joint_type type = types[random_below(&seed, 4)];
            tum_id a = i < count ? i + 1 : count;
            join(world, type, a, random_below(&seed, a), dv3_from(random_vector(&seed, 1)), random_vector(&seed, 1));
            if (type == TUM_FIXED || random_below(&seed, 2)) continue;
            set_options(world, i + 1,
                        (tum_joint_options){.has_limits = true,
                                            .low = -0.5f,
                                            .high = 1,
                                            .has_swing_limit = type == TUM_BALL,
                                            .swing_limit = 1});
        }
        for (uint32_t placings = 1 + random_below(&seed, 3); placings > 0; placings--) {
            dv3 spot = dv3_scale(dv3_from(random_vector(&seed, 1)), pow(10, random_between(&seed, -1, 3)));
            place(world, 1 + random_below(&seed, count), spot, trial % 2 ? random_rotation(&seed) : QUAT_IDENTITY);
        }
        run_validated(world, 1);
        assert_closed(world, joints, 1e-3);
        assert_still(world, 0.05);
        tum_world_destroy(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sleeping_car_goes_with_its_chassis),
        cmocka_unit_test(any_assembly_moves_as_one),
        cmocka_unit_test(velocities_turn_with_the_car_or_stop_with_it),
        cmocka_unit_test(turning_a_door_leaves_the_car_and_takes_the_handle),
        cmocka_unit_test(only_what_would_pull_is_taken_along),
        cmocka_unit_test(bodies_placed_at_odds_meet_near_the_heavier),
        cmocka_unit_test(a_frozen_partner_comes_back_too),
        cmocka_unit_test(what_is_held_is_drawn_back_from_any_distance),
        cmocka_unit_test(a_door_that_is_only_turned_keeps_its_angle),
        cmocka_unit_test(a_pendulum_that_is_only_shifted_points_there),
        cmocka_unit_test(a_placing_stops_at_the_limits),
        cmocka_unit_test(a_chain_follows_its_end_anywhere_in_reach),
        cmocka_unit_test(a_chain_points_at_a_place_just_out_of_reach),
        cmocka_unit_test(a_parallelogram_follows_its_crank),
        cmocka_unit_test(a_bridge_follows_one_of_its_posts),
        cmocka_unit_test(a_lock_holds_unless_the_placed_body_has_it_too),
        cmocka_unit_test(a_hinge_takes_the_turns_that_its_limits_allow),
        cmocka_unit_test(a_chain_made_in_a_heap_is_laid_out_by_its_anchors),
        cmocka_unit_test(a_joint_made_after_a_placing_carries_nothing),
        cmocka_unit_test(a_save_between_the_placing_and_the_step_changes_nothing),
        cmocka_unit_test(whatever_is_asked_the_joints_hold_and_nothing_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
