// Scale, materials, conveyors and paths.
#include <stdlib.h>
#include <string.h>

#include "tests/core/world/level_parts.h"

static const tum_material ICE = {.name = "ice", .friction = 0.01f, .restitution = TUM_OF_THE_BODY};
static const tum_material MUD = {.name = "mud", .friction = 0.9f, .restitution = TUM_OF_THE_BODY};
static const tum_material RUBBER = {.name = "rubber", .friction = TUM_OF_THE_BODY, .restitution = 0.8f};

static tum_hit cast(tum_world *world, dv3 origin, v3 direction) {
    tum_hit hit;
    tum_ray ray = {.origin = origin, .direction = direction, .distance = 100};
    assert_true(tum_world_cast_rays(world, &(tum_query_filter){.mask = ~0u}, &ray, 1, &hit, &(tum_error){0}));
    return hit;
}

static dv3 position_of(const tum_world *world, tum_id id) { return state_of(world, id).position; }

// ---- Scale

static tum_body_def hull_of_box(dv3 size, quat rotation, dv3 position, dv3 scale) {
    dv3 points[8];
    for (int i = 0; i < 8; i++) {
        dv3 corner = {i & 1 ? size.x : -size.x, i & 2 ? size.y : -size.y, i & 4 ? size.z : -size.z};
        points[i] = dv3_add(position, dv3_rotate(rotation, dv3_scale(corner, 0.5)));
    }
    return shaped((tum_shape_def){.type = TUM_HULL, .points = points, .point_count = 8, .scale = scale});
}

// The same thing twice: with the body's scale, and cooked afresh at that size.
static void make_twins(int kind, v3 scale, quat turn, tum_body_def twins[2]) {
    dv3 by = dv3_from(scale);
    const dv3 size = {1, 0.5, 2}, aside = {2, 0.3, 0}, none = {0};
    switch (kind) {
    case 0:
        twins[0] = l_mesh(none);
        twins[1] = l_mesh(by);
        break;
    case 1:
        twins[0] = hull_of_box(size, turn, aside, none);
        twins[1] = hull_of_box(size, turn, aside, by);
        break;
    case 2:
        twins[0] = box(1, 0.5, 2);
        twins[1] = hull_of_box(size, QUAT_IDENTITY, none, by);
        break;
    default: // its turned part is sheared
        twins[0] = at(box(1, 0.5, 2), -2, 0, 0);
        twins[0].rotation = turn;
        twins[0] = joined((tum_body_def[]){twins[0], l_mesh(none)}, 2, NULL);
        twins[1] = joined((tum_body_def[]){hull_of_box(size, turn, (dv3){-2, 0, 0}, by), l_mesh(by)}, 2, NULL);
    }
    twins[0].scale = scale;
}

static void compare_casts(tum_world *worlds[2], uint64_t *seed) {
    tum_body_def probe = ball(0.2);
    uint32_t hits = 0;
    for (int i = 0; i < 100; i++) {
        v3 from = v3_scale(v3_normalize_or(random_vector(seed, 1), (v3){0, 1, 0}), 15);
        tum_ray ray = {.origin = dv3_from(from), .direction = v3_sub(random_vector(seed, 3), from), .distance = 100};
        tum_hit found[2];
        for (int k = 0; k < 2; k++) {
            found[k] = cast(worlds[k], ray.origin, ray.direction);
            if (i % 2)
                assert_true(tum_world_sweep(worlds[k], &(tum_query_filter){.mask = ~0u}, probe.shape, QUAT_IDENTITY,
                                            &ray, &found[k], &(tum_error){0}));
        }
        assert_int_equal(found[0].body, found[1].body);
        assert_near(found[0].distance, found[1].distance, i % 2 ? 0.01 : 1e-3);
        if (i % 2 == 0) assert_near(v3_length(v3_sub(found[0].normal, found[1].normal)), 0, 1e-3);
        hits += found[0].body;
    }
    assert_true(hits > 0);
    tum_shape_release(probe.shape);
}

static void a_scaled_body_is_as_one_cooked_at_that_size(void **state) {
    (void)state;
    uint64_t seed = 3;
    for (int trial = 0; trial < 24; trial++) {
        v3 scale = v3_add(random_vector(&seed, 0.8f), v3_splat(1.7f));
        if (trial / 4 % 3 == 1) scale.x = -scale.x;
        if (trial / 4 % 3 == 2) scale = (v3){-scale.x, scale.y, -scale.z};
        tum_body_def twins[2];
        make_twins(trial % 4, scale, random_rotation(&seed), twins);
        tum_world *worlds[2] = {earth(), earth()};
        tum_body_facts facts[2];
        for (int k = 0; k < 2; k++) {
            twins[k].motion = trial < 12 ? TUM_DYNAMIC : TUM_STATIC;
            assert_true(tum_body_examine(worlds[k], add(worlds[k], twins[k]), &facts[k]));
        }
        assert_near(facts[0].mass, facts[1].mass, 1e-5 * facts[1].mass);
        assert_near(v3_length(v3_sub(facts[0].center_of_mass, facts[1].center_of_mass)), 0, 1e-4);
        for (int i = 0; i < 9; i++) assert_near(facts[0].inertia[i], facts[1].inertia[i], 1e-4 * facts[1].inertia[0]);
        compare_casts(worlds, &seed);
        for (int k = 0; k < 2; k++) tum_world_destroy(worlds[k]);
    }
}

static void a_mirrored_mesh_rests_and_is_slid_over_smoothly(void **state) {
    (void)state;
    tum_world *world = earth();
    add(world, scaled(two_material_floor(TUM_MESH, MUD, ICE), (v3){-2, 5, 0.5f}));
    tum_id ell = add(world, at(scaled(l_mesh((dv3){0}), (v3){1, -0.5f, 3}), 10, 1.01, 0)); // on the end of its leg
    tum_id puck = add(world, moving(at(box(0.3, 0.1, 0.3), -30, 0.05, 0), (v3){8, 0, 1}, v3_splat(0)));
    run_for(world, 2);
    assert_near(v3_length(state_of(world, puck).velocity), hypot(8, 1) - 2 * GRAVITY * sqrt(0.006), 0.02);
    assert_near(position_of(world, ell).y, 1, 0.005);
    tum_world_destroy(world);
}

static void round_shapes_take_only_scales_that_keep_them_round(void **state) {
    (void)state;
    const v3 quarter = {0, 0, (float)M_PI / 2}, eighth = {0, 0, (float)M_PI / 4};
    const struct {
        tum_body_def def;
        v3 scale;
        double volume; // or 0 for a refusal
    } trials[] = {
        {ball(1), {2, -2, 2.0000002f}, 32 * M_PI / 3},
        {ball(1), {2, 1, 2}, 0},
        {capsule(1, 4), {1, 2, 1}, 0},
        {cylinder(1, 1), {2, 3, -2}, 12 * M_PI},
        {cylinder(1, 1), {2, 2, 3}, 0},
        {joined((tum_body_def[]){turned(cylinder(1, 1), quarter)}, 1, NULL), {3, 2, 2}, 12 * M_PI},
        {joined((tum_body_def[]){turned(cylinder(1, 1), quarter)}, 1, NULL), {2, 3, 2}, 0},
        {joined((tum_body_def[]){turned(cylinder(1, 1), eighth)}, 1, NULL), {-2, 2, 2}, 8 * M_PI},
        {joined((tum_body_def[]){turned(cylinder(1, 1), eighth)}, 1, NULL), {3, 2, 2}, 0},
        {box(1, 1, 1), {1, 1e-4f, 1}, 0},
        {l_mesh((dv3){0}), {1, 0, 1}, 0},
    };
    tum_world *world = earth();
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
        tum_body_def def = scaled(trials[i].def, trials[i].scale);
        tum_error error = {0};
        tum_body_facts facts = {0};
        tum_body_examine(world, tum_body_create(world, &def, &error), &facts);
        assert_near(facts.mass, 1000 * trials[i].volume, 0.01 * trials[i].volume);
        assert_true(trials[i].volume > 0 || strncmp(error.message, "scale: ", 7) == 0);
        tum_shape_release(def.shape);
    }
    tum_world_destroy(world);
}

// ---- Materials

static tum_body_def floor_of(int kind, tum_material first, tum_material second) {
    if (kind < 2) return two_material_floor(kind ? TUM_HEIGHTFIELD : TUM_MESH, first, second);
    return fixed(joined((tum_body_def[]){at(box(20, 1, 40), -10, -0.5, 0), at(box(20, 1, 40), 10, -0.5, 0)}, 2,
                        (tum_material[]){first, second}));
}

static void a_puck_slows_by_each_material_in_turn(void **state) {
    (void)state;
    for (int kind = 0; kind < 3; kind++) {
        tum_world *world = earth();
        add(world, floor_of(kind, ICE, MUD));
        tum_id puck = add(world, moving(at(box(0.3, 0.1, 0.3), -10, 0.05, 0.4), (v3){9, 0, 0}, v3_splat(0)));
        run_for(world, 1);
        world = reloaded(world, NULL);
        run_for(world, 3);
        double on_mud2 = 81 - 2 * GRAVITY * sqrt(0.6 * 0.01) * 10;
        assert_near(position_of(world, puck).x, on_mud2 / (2 * GRAVITY * sqrt(0.6 * 0.9)), 0.15);
        assert_string_equal(cast(world, (dv3){-0.01, 1, 7.3}, (v3){0, -1, 0}).material, "ice");
        assert_string_equal(cast(world, (dv3){0.01, 1, 7.3}, (v3){0, -1, 0}).material, "mud");
        assert_null(cast(world, dv3_add(position_of(world, puck), (dv3){0, 1, 0}), (v3){0, -1, 0}).material);
        tum_world_destroy(world);
    }
}

static void a_sledge_with_one_runner_on_mud_slews_towards_it(void **state) {
    (void)state;
    tum_world *world = earth();
    add(world, floor_of(0, ICE, MUD));
    tum_id id = add(world, moving(at(box(1, 0.02, 1), 0, 0.01, 0), (v3){0, 0, 5}, v3_splat(0)));
    run(world, 3);
    // Each side has half the weight, 0.5 m from the middle, and the moment of inertia is m / 6.
    double torque = (sqrt(0.6 * 0.9) - sqrt(0.6 * 0.01)) * GRAVITY / 2 * 0.5;
    assert_near(state_of(world, id).angular_velocity.y, 6 * torque * 3 / 60, 0.05);
    tum_world_destroy(world);
}

static void a_bounce_and_its_event_take_the_material_that_is_struck(void **state) {
    (void)state;
    for (int trial = 0; trial < 6; trial++) {
        tum_world *world = earth();
        add(world, floor_of(trial / 2, RUBBER, MUD));
        tum_body_def def = at(ball(0.1), trial % 2 ? 0.3 : -0.3, 2.1, 0.2);
        def.report_contacts = true;
        tum_id id = add(world, def);
        uint32_t count = 0;
        const tum_event *events = NULL;
        for (int tick = 0; tick < 60 && !count; tick++) {
            run(world, 1);
            events = tum_world_events(world, &count);
        }
        assert_int_equal(count, 1);
        assert_string_equal(events[0].material, trial % 2 ? "mud" : "rubber");
        tum_body_state now = state_of(world, id);
        double reach = now.position.y - 0.1 + now.velocity.y * now.velocity.y / (2 * GRAVITY);
        assert_near(reach, trial % 2 ? 0 : 2 * 0.8 * 0.8, 0.04);
        tum_world_destroy(world);
    }
}

// Repair drops a triangle with no area and splits one at a T-junction, and neither may shift the others' materials.
static void materials_stay_with_their_triangles_through_repairs(void **state) {
    (void)state;
    const dv3 points[] = {{0, 0, 0}, {0, 0, 2}, {-2, 0, 1}, {0, 0, 1}, {2, 0, 1}};
    const uint32_t triangles[] = {0, 0, 1, 0, 2, 1, 0, 3, 4, 3, 1, 4};
    tum_body_def mesh = shaped((tum_shape_def){.type = TUM_MESH,
                                               .points = points,
                                               .point_count = 5,
                                               .triangles = triangles,
                                               .triangle_count = 4,
                                               .materials = (tum_material[]){ICE, MUD, RUBBER},
                                               .material_count = 3,
                                               .material_of = (uint8_t[]){2, 1, 0, 2},
                                               .material_of_count = 4});
    assert_true(mesh.shape->surface->triangle_count > 3);
    tum_world *world = earth();
    // A part's own materials come before the compound's.
    add(world, fixed(scaled(joined((tum_body_def[]){mesh, at(ball(1), 9, 0, 0)}, 2, (tum_material[]){ICE, MUD}),
                            v3_splat(2))));
    world = reloaded(world, NULL);
    const struct {
        double x, z;
        const char *name;
    } spots[] = {{-0.5, 0.5, "mud"}, {-0.5, 1.5, "mud"},   {-0.1, 1.1, "mud"},
                 {0.5, 0.7, "ice"},  {0.5, 1.3, "rubber"}, {9, 0, "mud"}};
    for (size_t i = 0; i < sizeof spots / sizeof *spots; i++)
        assert_string_equal(cast(world, (dv3){2 * spots[i].x, 5, 2 * spots[i].z}, (v3){0, -1, 0}).material,
                            spots[i].name);
    tum_world_destroy(world);
}

static void a_character_slides_on_ice_and_not_on_mud(void **state) {
    (void)state;
    tum_world *world = earth();
    add(world, floor_of(0, ICE, MUD));
    const tum_id ids[2] = {add(world, person(-15, 0, 0)), add(world, person(2, 0, 5))};
    run(world, 10);
    double grip = GRAVITY * sqrt(0.6 * 0.01) / (1 - 0.01 / 0.6);
    for (int i = 0; i < 2; i++) steer_character(world, ids[i], (v3){4, 0, 0}, 0);
    run_for(world, 2);
    assert_near(state_of(world, ids[0]).velocity.x, 2 * grip, 0.02);
    assert_near(position_of(world, ids[1]).x, 10, 0.01);
    for (int i = 0; i < 2; i++) steer_character(world, ids[i], v3_splat(0), 0);
    run_for(world, 4);
    assert_near(position_of(world, ids[0]).x, -15 + 4 * grip, 0.05);
    assert_near(position_of(world, ids[1]).x, 10, 0.01);
    assert_true(state_of(world, ids[0]).asleep);
    tum_world_destroy(world);

    const double slope = 0.3;
    world = earth();
    add(world, turned(floor_of(0, ICE, ICE), (v3){0, 0, (float)-slope}));
    tum_id id = add(world, person(0, 0.02, 0));
    run_for(world, 2);
    assert_near(v3_length(state_of(world, id).velocity), 2 * (GRAVITY * sin(slope) - grip * cos(slope)), 0.15);
    tum_world_destroy(world);
}

// ---- Conveyors

static tum_body_def conveying(tum_body_def def, v3 velocity) {
    def.surface_velocity = velocity;
    return def;
}

static void a_belt_brings_things_up_to_its_speed_by_friction(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id belt = add(
        world, conveying(turned(fixed(at(box(60, 1, 60), 0, -0.5, 0)), (v3){0, (float)M_PI / 2, 0}), (v3){0, 7, 3}));
    tum_id crate = add(world, at(box(1, 0.4, 1), 0, 0.2, 0));
    tum_id marble = add(world, at(ball(0.2), 0, 0.2, 3));
    tum_body_def bouncy = at(ball(0.2), 0, 3, 6);
    bouncy.restitution = 0.9f;
    tum_id bouncer = add(world, bouncy);
    run_for(world, 0.25);
    assert_near(state_of(world, crate).velocity.x, 0.6 * GRAVITY * 0.25, 0.02);
    run_for(world, 0.75);
    assert_near(state_of(world, bouncer).velocity.x, 3 * 2.0 / 7, 0.02); // it sticks through its one bounce
    run_for(world, 2);
    assert_near(position_of(world, crate).x, 9 - 9 / (2 * 0.6 * GRAVITY), 0.02);
    assert_near(state_of(world, marble).velocity.x, 3 * 2.0 / 7, 0.01); // it rolls backwards on the belt

    SET_BODY(world, belt, surface_velocity, (v3){0, 0, 0.005f});
    run_for(world, 3);
    assert_near(state_of(world, crate).velocity.x, 0.005, 1e-4); // so it has not slept
    SET_BODY(world, belt, surface_velocity, v3_splat(0));
    run_for(world, 1);
    assert_true(state_of(world, crate).asleep);
    SET_BODY(world, belt, surface_velocity, (v3){0, 0, -1});
    run_for(world, 1);
    assert_near(state_of(world, crate).velocity.x, -1, 1e-3);
    tum_world_destroy(world);
}

static void a_dynamic_conveyor_drives_itself_as_a_track_does(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    tum_id id = add(world, conveying(at(box(2, 0.4, 1), 0, 0.2, 0), (v3){-2, 0, 0}));
    run_for(world, 2);
    assert_near(state_of(world, id).velocity.x, 2, 1e-3);
    tum_world_destroy(world);
}

static void a_character_rides_a_belt_through_a_jump_and_up_to_a_wall(void **state) {
    (void)state;
    tum_world *world = earth();
    add(world,
        conveying(fixed(joined((tum_body_def[]){at(box(40, 1, 9), 0, -0.5, 0), at(box(1, 9, 9), 9.5, 0, 0)}, 2, NULL)),
                  (v3){2, 0, 0}));
    tum_id id = add(world, person(0, 0.002, 0));
    run_for(world, 1);
    steer_character(world, id, v3_splat(0), 5);
    run_for(world, 2);
    assert_near(position_of(world, id).x, 6, 0.08);
    run_for(world, 3);
    assert_near(position_of(world, id).x, 8.7, 0.02);
    tum_world_destroy(world);
}

// ---- Paths

static tum_id add_platform(tum_world *world, tum_loop_mode loop) {
    const quat quarter = {0, (float)M_SQRT1_2, 0, (float)M_SQRT1_2};
    const tum_keyframe keys[] = {{0, {0, 0, 0}, QUAT_IDENTITY},
                                 {1, {2, 0, 0}, QUAT_IDENTITY},
                                 {3, {2, 0, 0}, QUAT_IDENTITY},
                                 {5, {2, 4, 0}, quarter}};
    tum_keyframes *path = path_of(loop, keys, 4);
    tum_body_def def = kinematic(l_mesh((dv3){0})); // whose centre of mass is off its origin
    def.path = path;
    tum_id id = add(world, def);
    free(path);
    return id;
}

static void assert_on_path(const tum_world *world, tum_id id, double time, dv3 start) {
    dv3 wanted = {2 * fmin(time, 1), 2 * fmax(time - 3, 0), 0};
    tum_body_state now = state_of(world, id);
    assert_near(distance(now.position, dv3_add(start, wanted)), 0, 1e-4);
    assert_near(now.rotation.y, sin(M_PI / 8 * fmax(time - 3, 0)), 1e-5);
}

static void a_path_is_followed_once_again_or_back_and_forth(void **state) {
    (void)state;
    tum_world *world = earth();
    run(world, 7);
    const tum_id ids[] = {add_platform(world, TUM_ONCE), add_platform(world, TUM_REPEAT),
                          add_platform(world, TUM_BOUNCE)};
    double time = 0;
    for (int tick = 0; tick < 900; tick++) {
        if (tick == 100) CONFIGURE(world, tick_rate, 47);
        if (tick == 200) world = reloaded(world, NULL);
        run(world, 1);
        time += 1 / tum_world_settings(world)->tick_rate;
        assert_on_path(world, ids[0], fmin(time, 5), (dv3){0});
        assert_on_path(world, ids[1], fmod(time, 5), (dv3){0});
        assert_on_path(world, ids[2], 5 - fabs(fmod(time, 10) - 5), (dv3){0});
        assert_true(v3_length(state_of(world, ids[1]).velocity) < 4); // it doesn't sweep back
    }
    assert_true(state_of(world, ids[0]).asleep);
    tum_world_destroy(world);
}

static void a_path_goes_with_a_teleport_and_stops_its_body_when_cleared(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id id = add_platform(world, TUM_BOUNCE);
    run_for(world, 0.5);
    SET_BODY(world, id, position, dv3_add(position_of(world, id), (dv3){0, 0, 9}));
    SET_BODY(world, id, friction, 0.1f);
    run_for(world, 3.5);
    assert_on_path(world, id, 4, (dv3){0, 0, 9});
    tum_push move = {.type = TUM_PUSH_MOVE, .body = id, .ticks = 1, .has_position = true};
    assert_false(tum_world_push(world, &move, &(tum_error){0}));
    SET_BODY(world, id, path, NULL);
    run_for(world, 1);
    assert_on_path(world, id, 4, (dv3){0, 0, 9});
    tum_world_destroy(world);
}

static void a_lift_lets_its_load_sleep_while_it_waits(void **state) {
    (void)state;
    tum_world *world = earth();
    const tum_keyframe keys[] = {
        {0, {0, 0, 0}, QUAT_IDENTITY}, {2, {0, 0, 0}, QUAT_IDENTITY}, {4, {0, 1, 0}, QUAT_IDENTITY}};
    tum_keyframes *path = path_of(TUM_ONCE, keys, 3);
    tum_body_def lift = kinematic(box(6, 0.2, 6));
    lift.path = path;
    add(world, lift);
    free(path);
    tum_id crate = add(world, at(box(1, 1, 1), 0, 0.6, 0));
    tum_id rider = add(world, person(2, 0.1, 0));
    run_for(world, 1.9);
    assert_int_equal(tum_world_statistics(world).awake, 0);
    run_for(world, 4);
    assert_near(position_of(world, crate).y, 1.6, 0.005);
    assert_near(position_of(world, rider).y, 2, 0.01);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scaled_body_is_as_one_cooked_at_that_size),
        cmocka_unit_test(a_mirrored_mesh_rests_and_is_slid_over_smoothly),
        cmocka_unit_test(round_shapes_take_only_scales_that_keep_them_round),
        cmocka_unit_test(a_puck_slows_by_each_material_in_turn),
        cmocka_unit_test(a_sledge_with_one_runner_on_mud_slews_towards_it),
        cmocka_unit_test(a_bounce_and_its_event_take_the_material_that_is_struck),
        cmocka_unit_test(materials_stay_with_their_triangles_through_repairs),
        cmocka_unit_test(a_character_slides_on_ice_and_not_on_mud),
        cmocka_unit_test(a_belt_brings_things_up_to_its_speed_by_friction),
        cmocka_unit_test(a_dynamic_conveyor_drives_itself_as_a_track_does),
        cmocka_unit_test(a_character_rides_a_belt_through_a_jump_and_up_to_a_wall),
        cmocka_unit_test(a_path_is_followed_once_again_or_back_and_forth),
        cmocka_unit_test(a_path_goes_with_a_teleport_and_stops_its_body_when_cleared),
        cmocka_unit_test(a_lift_lets_its_load_sleep_while_it_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
