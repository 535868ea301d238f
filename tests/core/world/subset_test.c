// Partial states, held against the worlds that they are taken from.
#include "core/world/subset.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/world/groups.h"
#include "tests/core/world/cars.h"
#include "tests/core/world/level_parts.h"

enum { MY_SENDER = 7, OTHER_SENDER = 8 };

static tum_body_def owned(tum_body_def def, const char *owner) {
    def.owner = owner;
    return def;
}

static tum_shape *find_shape(void *world, const char *name, uint64_t hash, bool solid) {
    (void)solid;
    tum_shape *shape = tum_world_find_shape(world, name);
    assert_true(shape && shape->hash == hash);
    return shape;
}

static tum_subset_query query_for(const tum_id *mine, float radius, uint32_t max_bodies) {
    return (tum_subset_query){.owned = mine,
                              .owned_count = 1,
                              .player = "ann",
                              .sender = MY_SENDER,
                              .radius = radius,
                              .max_bodies = max_bodies};
}

static tum_archive save(tum_world *world, tum_subset_query query) {
    tum_archive archive = {0};
    tum_subset_index *index = tum_index_for_subsets(world);
    tum_save_subset(&archive, index, &query);
    tum_subset_index_free(index);
    return archive;
}

static tum_world *part_of(tum_world *world, tum_subset_query query) {
    tum_archive archive = save(world, query);
    tum_error error;
    tum_world *part = tum_load_subset(archive.data, archive.size, find_shape, world, &error);
    if (!part) fail_msg("%s", error.message);
    assert_null(tum_world_find_fault(part));
    free(archive.data);
    return part;
}

static bool has_body(const tum_world *world, tum_id id) { return tum_body_read(world, id, &(tum_body_state){0}); }

// ---- A scene with something of everything

static void add_machine(tum_world *world) {
    tum_id hinges[2];
    for (int i = 0; i < 2; i++) {
        tum_joint_def hinge = {.type = TUM_HINGE, .owner = i ? "bob" : "ann", .has_axis = true, .axis = {0, 1, 0}};
        hinge.a = add(world, at(box(2, 0.3, 0.3), 4 * i, 0.5, 6));
        hinge.options = (tum_joint_options){.has_motor = !i, .motor_max_force = 4000};
        hinges[i] = add_joint(world, hinge);
    }
    add_joint(world, (tum_joint_def){.type = TUM_GEAR, .joint_a = hinges[0], .joint_b = hinges[1], .ratio = 2});
    tum_joint_command order = {.joints = hinges,
                               .count = 1,
                               .speed = &(float){2},
                               .effort = &(float){50},
                               .sender = MY_SENDER,
                               .capped = true};
    assert_true(tum_world_drive_joints(world, &order, &(tum_error){0}));

    // Two that overlap, but are of one group.
    tum_frame_pose poses[2] = {{.rotation = QUAT_IDENTITY}, {.rotation = QUAT_IDENTITY}};
    tum_id first = add(world, at(ball(0.5), -4, 1, 4));
    add(world, at(ball(0.5), -4.3, 1, 4));
    tum_group_create(world, &(tum_group){.first_body = first, .body_count = 2, .prefab_poses = poses});
}

// Body 2 is ann's car.
static tum_world *fairground(uint64_t seed) {
    tum_world *world = earth();
    CONFIGURE(world, history, 0.2);
    add(world, two_material_floor(TUM_MESH, (tum_material){.name = "ice", .friction = 0.1f},
                                  (tum_material){.name = "tar", .friction = 1}));
    tum_vehicle_def wheels = car_wheels(1);
    drive(world, add(world, owned(car(&wheels, 1), "ann")), (tum_controls){.throttle = 0.5f, .steer = 0.7f});
    steer_character(world, add(world, owned(person(3, 0, -3), "bob")), (v3){-1, 0, 0.5f}, 3);
    add(world, water(at(box(6, 2, 6), -5, 1, -5)));
    add_machine(world);

    tum_keyframe keys[] = {{.position = {5, 0.3, 0}, .rotation = QUAT_IDENTITY},
                           {.time = 1, .position = {3, 0.3, 2}, .rotation = QUAT_IDENTITY}};
    tum_body_def lift = kinematic(at(box(2, 0.5, 2), 5, 0.3, 0));
    lift.path = path_of(TUM_BOUNCE, keys, 2);
    add(world, lift);
    free((void *)lift.path);

    for (int i = 0; i < 30; i++) {
        tum_body_def def =
            ONE_OF(random_below(&seed, 4), ball(0.4), box(0.8, 0.6, 0.7), capsule(0.25, 1), box(1, 1, 1));
        v3 where = random_vector(&seed, i % 2 ? 7 : 2);
        def.rotation = random_rotation(&seed);
        tum_id id = add(world, at(def, where.x, 2 + 0.3 * i, where.z));
        if (i % 6 == 5) add_joint(world, (tum_joint_def){.type = TUM_BALL, .a = id, .b = id - 2});
        if (i % 7 == 0)
            push(world,
                 (tum_push){.body = id, .sender = OTHER_SENDER, .key = "jet", .linear = random_vector(&seed, 900)});
    }
    return world;
}

static void assert_same_bits(const tum_world *world, const tum_world *part, tum_id id) {
    tum_body_state want = state_of(world, id), got = state_of(part, id);
    assert_memory_equal(&got.position, &want.position, sizeof want.position);
    assert_memory_equal(&got.rotation, &want.rotation, sizeof want.rotation);
    assert_memory_equal(&got.velocity, &want.velocity, sizeof want.velocity);
}

static void a_part_that_holds_every_body_steps_with_the_same_bits(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 3; seed++) {
        tum_world *world = fairground(seed);
        uint32_t bodies = tum_world_statistics(world).bodies;
        for (int round = 0; round < 15; round++) {
            uint64_t hash = tum_world_hash(world);
            tum_world *part = part_of(world, query_for(&(tum_id){2}, 200, 64));
            assert_true(tum_world_hash(world) == hash);
            run(world, 15);
            run_validated(part, 15);
            for (tum_id id = 1; id <= bodies; id++) assert_same_bits(world, part, id);
            tum_world_destroy(part);
        }
        tum_world_destroy(world);
    }
}

static bool is_visible_at_random(void *salt, tum_id id, dv3 from) {
    (void)from;
    uint64_t seed = *(uint64_t *)salt + id;
    return random_below(&seed, 4);
}

static void any_part_loads_and_keeps_to_its_limits(void **state) {
    (void)state;
    tum_world *world = fairground(9);
    uint32_t bodies = tum_world_statistics(world).bodies;
    for (uint64_t trial = 0; trial < 300; trial++) {
        run(world, 1);
        uint64_t seed = trial, salt = random_bits(&seed);
        tum_id mine = 2 + random_below(&seed, bodies - 1);
        tum_subset_query query = query_for(&mine, random_between(&seed, 0.1f, 9), 1 + random_below(&seed, 20));
        query.is_visible = trial % 2 ? is_visible_at_random : NULL;
        query.context = &salt;
        tum_world *part = part_of(world, query);

        uint32_t simulated = 0;
        for (tum_id id = 1; id <= bodies; id++) {
            if (!has_body(part, id)) continue;
            assert_true(id == 2 || !query.is_visible || is_visible_at_random(&salt, id, (dv3){0}));
            simulated += tum_body_is_movable(part, id) && tum_has_mass(describe(part, id).motion);
        }
        assert_true(simulated <= query.max_bodies);
        run_validated(part, 3);
        tum_world_destroy(part);
    }
    tum_world_destroy(world);
}

// ---- The edge

static void what_is_left_out_takes_no_support_with_it(void **state) {
    (void)state;
    tum_world *world = restless_earth();
    add_ground(world, 0.6f);
    tum_id below = 0;
    for (int i = 0; i < 6; i++) below = add(world, at(box(1, 1, 1), 0, 0.5 + i, 0));
    tum_id top = add(world, owned(at(box(1, 1, 1), 0, 6.5, 0), "ann"));
    run(world, 60);

    tum_world *part = part_of(world, query_for(&top, 50, 2));
    assert_true(tum_body_is_movable(part, below));
    assert_true(has_body(part, below - 1) && !tum_body_is_movable(part, below - 1));
    assert_false(has_body(part, below - 2));
    run_validated(part, 30);
    assert_near(state_of(part, top).position.y, state_of(world, top).position.y, 0.005);
    tum_world_destroy(part);
    tum_world_destroy(world);
}

static void a_crowd_gives_its_nearest(void **state) {
    (void)state;
    enum { SIDE = 30, WANTED = 27 };
    tum_world *world = space();
    for (int i = 0; i < SIDE * SIDE * SIDE; i++) {
        int row = i / SIDE % SIDE, layer = i / SIDE / SIDE;
        add(world, at(ball(0.1), i % SIDE, row, layer));
    }
    tum_id mine = 1 + 15 * (1 + SIDE + SIDE * SIDE);
    SET_BODY(world, mine, owner, "ann");
    run(world, 1);

    tum_world *part = part_of(world, query_for(&mine, 100, WANTED));
    tum_id ids[WANTED];
    assert_int_equal(tum_world_statistics(part).bodies, WANTED);
    tum_world_list_bodies(part, ids);
    for (int i = 0; i < WANTED; i++) assert_true(distance(state_of(part, ids[i]).position, (dv3){15, 15, 15}) < 1.8);
    tum_world_destroy(part);
    tum_world_destroy(world);
}

static void a_players_character_comes_before_its_many_crates(void **state) {
    (void)state;
    enum { CRATES = 100 };
    tum_world *world = space();
    tum_id mine[CRATES + 1];
    for (int i = 0; i < CRATES; i++) mine[i] = add(world, owned(at(box(1, 1, 1), 100 + 2 * i, 0, 0), "ann"));
    mine[CRATES] = add(world, owned(person(0, 0, 0), "ann"));
    tum_id near = add(world, at(ball(0.5), 0, 0, 2));
    tum_subset_query query = query_for(mine, 3, 8);
    query.owned_count = CRATES + 1;
    tum_world *part = part_of(world, query);
    assert_true(tum_body_is_movable(part, mine[CRATES]) && tum_body_is_movable(part, near));
    tum_world_destroy(part);
    tum_world_destroy(world);
}

static void each_of_many_scattered_bodies_has_its_floor_or_is_left_out(void **state) {
    (void)state;
    enum { BALLS = 20 };
    tum_world *world = earth();
    tum_id mine[BALLS];
    for (int i = 0; i < BALLS; i++) {
        add(world, fixed(at(box(2, 1, 2), 100 * i, -0.5, 0)));
        mine[i] = add(world, owned(at(ball(0.5), 100 * i, 3, 0), "ann"));
    }
    tum_subset_query query = query_for(mine, 10, 64);
    query.owned_count = BALLS;
    tum_world *part = part_of(world, query);
    assert_true(has_body(part, mine[15]));
    for (int i = 0; i < BALLS; i++) assert_int_equal(has_body(part, mine[i]), has_body(part, mine[i] - 1));
    tum_world_destroy(part);
    tum_world_destroy(world);
}

// ---- What it tells

static bool holds_text(const tum_archive *archive, const char *text) {
    return memmem(archive->data, archive->size, text, strlen(text));
}

static void it_has_no_data_and_none_of_others_plans(void **state) {
    (void)state;
    tum_world *world = space();
    tum_world_set_annex(world, "the annex", 9);
    tum_id mine = add(world, owned(weighing(ball(0.5), 1), "ann"));
    tum_body_def def = owned(weighing(at(ball(0.5), 3, 0, 0), 1), "robert");
    def.data = "his data";
    def.data_size = 8;
    tum_id his = add(world, def);
    push(world, (tum_push){.body = his, .sender = OTHER_SENDER, .capped = true, .key = "his key", .linear = {0, 6, 0}});
    tum_push plan = {.type = TUM_PUSH_IMPULSE, .body = his, .sender = OTHER_SENDER, .at_tick = 5, .linear = {0, 0, 1}};
    push(world, plan);
    plan.body = mine;
    push(world, plan);
    plan.capped = true;
    plan.linear = (v3){-1, 0, 0};
    push(world, plan);

    tum_archive archive = save(world, query_for(&mine, 10, 8));
    assert_true(holds_text(&archive, "ann"));
    assert_false(holds_text(&archive, "robert") || holds_text(&archive, "his ") || holds_text(&archive, "annex"));
    free(archive.data);

    tum_world *part = part_of(world, query_for(&mine, 10, 8));
    run_validated(part, 10);
    assert_near(distance(dv3_from(state_of(part, his).velocity), (dv3){0, 1, 0}), 0, 1e-5);
    assert_near(distance(dv3_from(state_of(part, mine).velocity), (dv3){-1, 0, 0}), 0, 1e-5);
    tum_world_destroy(part);
    tum_world_destroy(world);
}

static tum_shape *find_if_there(void *world, const char *name, uint64_t hash, bool solid) {
    (void)hash, (void)solid;
    return tum_world_find_shape(world, name);
}

static void a_damaged_state_is_refused_or_can_be_stepped(void **state) {
    (void)state;
    tum_world *world = fairground(4);
    run(world, 100);
    tum_archive archive = save(world, query_for(&(tum_id){2}, 12, 12));
    uint64_t seed = 1;
    uint32_t refused = 0;
    for (int trial = 0; trial < 1500; trial++) {
        uint8_t *damaged = tum_copy(archive.data, archive.size);
        damaged[random_below(&seed, (uint32_t)archive.size)] ^= 1 << random_below(&seed, 8);
        size_t size = trial % 10 ? archive.size : random_below(&seed, (uint32_t)archive.size);
        tum_error error = {0};
        tum_world *part = tum_load_subset(damaged, size, find_if_there, world, &error);
        assert_true(part ? size == archive.size : error.message[0]);
        refused += !part;
        if (part) run(part, 1);
        tum_world_destroy(part);
        free(damaged);
    }
    assert_true(refused > 300);
    free(archive.data);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_part_that_holds_every_body_steps_with_the_same_bits),
        cmocka_unit_test(any_part_loads_and_keeps_to_its_limits),
        cmocka_unit_test(what_is_left_out_takes_no_support_with_it),
        cmocka_unit_test(a_crowd_gives_its_nearest),
        cmocka_unit_test(a_players_character_comes_before_its_many_crates),
        cmocka_unit_test(each_of_many_scattered_bodies_has_its_floor_or_is_left_out),
        cmocka_unit_test(it_has_no_data_and_none_of_others_plans),
        cmocka_unit_test(a_damaged_state_is_refused_or_can_be_stepped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
