// The same commands give the same bits, on any threads, on either SIMD path, and across a save at any tick.
#include <stdlib.h>
#include <string.h>

#include "tests/core/world/scenery.h"

static tum_body_def random_body(uint64_t *seed, float spread) {
    uint32_t kind = random_below(seed, 3);
    tum_body_def def = ONE_OF(kind, ball(0.4), box(0.8, 0.6, 0.7), capsule(0.25, 1));
    v3 where = random_vector(seed, spread);
    def = at(def, where.x, 0.6 + fabsf(where.y) / 2, where.z);
    def.rotation = random_rotation(seed);
    def.restitution = random_below(seed, 8) ? 0 : 0.5f;
    def.report_contacts = !random_below(seed, 8);
    def.sensor = !random_below(seed, 40);
    def.lock = random_below(seed, 20) ? 0 : random_below(seed, 64);
    if (kind == 2 && !random_below(seed, 3)) def.motion = TUM_CHARACTER;
    def.linear_damping = def.rolling_resistance = random_below(seed, 2) ? 0 : 0.3f;
    return def;
}

static void edit(tum_world *world, tum_id id, uint64_t *seed) {
    tum_body_def def = describe(world, id);
    switch (random_below(seed, 5)) {
    case 0: def.position.y += 2; break;
    case 1: def.motion = random_below(seed, 4); break;
    case 2: def.mask = random_below(seed, 2); break;
    case 3: def.name = "it"; break;
    default: def.density *= 2;
    }
    tum_body_update(world, id, &def, &(tum_error){0});
}

// Some of these are refused, alike everywhere.
static void random_command(tum_world *world, uint64_t seed, uint32_t bodies, float spread) {
    tum_error error;
    tum_body_state target;
    tum_id id = 2 + random_below(&seed, bodies);
    if (!tum_body_read(world, id, &target)) return;
    tum_push shove = {.body = id, .sender = 1, .linear = random_vector(&seed, 900)};
    shove.ticks = random_below(&seed, 9);
    shove.capped = random_below(&seed, 2);
    tum_joint_def joint = {.type = random_below(&seed, TUM_JOINT_TYPES),
                           .a = id,
                           .b = id + 1,
                           .has_axis = true,
                           .axis = {0, 1, 0},
                           .options.break_force = 2e4f};
    if (joint.type != TUM_FIXED) {
        joint.options.has_limits = random_below(&seed, 2);
        joint.options.high = 3;
        joint.options.has_spring = random_below(&seed, 2);
        joint.options.spring_hertz = 2;
        joint.options.has_motor = random_below(&seed, 2);
        joint.options.motor_max_force = 500;
    }
    tum_push walk = {.type = TUM_PUSH_WALK, .body = id, .linear = random_vector(&seed, 4), .ticks = 40, .jump = 2};
    tum_world_push(world, &walk, &error);
    switch (random_below(&seed, 16)) {
    case 0: add(world, random_body(&seed, spread)); break;
    case 1: tum_body_remove(world, id, &error); break;
    case 2: edit(world, id, &seed); break;
    case 3:
        shove.type = TUM_PUSH_IMPULSE;
        tum_world_push(world, &shove, &error);
        break;
    case 4:
        shove.key = "jet";
        shove.at_tick = tum_world_tick(world) + 3;
        tum_world_push(world, &shove, &error);
        break;
    case 5: tum_joint_create(world, &joint, &error); break;
    case 6: tum_world_drop_sender(world, 1); break;
    case 7: tum_world_explode(world, target.position, 2, 300); break;
    default: break;
    }
}

static void assert_same_events(const tum_world *a, const tum_world *b) {
    uint32_t count, other_count;
    const tum_event *events = tum_world_events(a, &count), *others = tum_world_events(b, &other_count);
    assert_int_equal(count, other_count);
    for (uint32_t i = 0; i < count; i++)
        assert_true(events[i].type == others[i].type && events[i].a == others[i].a && events[i].b == others[i].b &&
                    events[i].impulse == others[i].impulse);
}

static tum_hit random_ray(tum_world *world, uint64_t seed, float spread) {
    tum_hit hit;
    tum_ray ray = {
        .origin = {0, 9, 0}, .direction = v3_add(random_vector(&seed, spread), (v3){0, -9, 0}), .distance = 99};
    tum_query_filter filter = {.mask = UINT32_MAX, .has_past_tick = random_below(&seed, 4)};
    filter.past_tick = fmax((double)tum_world_tick(world) - random_between(&seed, 0, 6), 0);
    assert_true(tum_world_cast_rays(world, &filter, &ray, 1, &hit, &(tum_error){0}));
    return hit;
}

// The second world is asked more, since queries must not affect it.
static void assert_same_answers(tum_world *worlds[2], uint64_t seed, float spread) {
    random_ray(worlds[1], ~seed, spread);
    if (seed % 3) return;
    tum_hit hit = random_ray(worlds[0], seed, spread), other = random_ray(worlds[1], seed, spread);
    assert_true(hit.body == other.body && hit.distance == other.distance);
}

static void replay(uint32_t bodies, float spread, int ticks, int save_every, double mutual_gravity) {
    if (SEEKING_RACES) ticks /= 3;
    tum_world_config plain = tum_default_world_config(), varied = plain;
    plain.simd = TUM_SIMD_BASELINE;
    varied.pool = tum_pool_create(3);
    tum_world *worlds[2] = {tum_world_create(&plain), tum_world_create(&varied)};
    for (int w = 0; w < 2; w++) {
        uint64_t seed = bodies;
        CONFIGURE(worlds[w], history, 0.1);
        CONFIGURE(worlds[w], mutual_gravity, mutual_gravity);
        add_ground(worlds[w], 0.6f);
        for (uint32_t i = 0; i < bodies; i++) add(worlds[w], random_body(&seed, spread));
    }
    for (int tick = 0; tick < ticks; tick++) {
        for (int w = 0; w < 2; w++) random_command(worlds[w], (uint64_t)tick, bodies, spread);
        if (tick % save_every == save_every - 1) worlds[1] = reloaded(worlds[1], &varied);
        assert_same_answers(worlds, (uint64_t)tick, spread);
        for (int w = 0; w < 2; w++) run_validated(worlds[w], 1);
        assert_int_equal(tum_world_hash(worlds[0]), tum_world_hash(worlds[1]));
        assert_same_events(worlds[0], worlds[1]);
    }
    for (int w = 0; w < 2; w++) tum_world_destroy(worlds[w]);
    tum_pool_destroy(varied.pool);
}

static void small_islands_that_sleep_and_wake(void **state) {
    (void)state;
    replay(60, 7, 700, 1, 0);
}
static void an_island_cut_into_slabs(void **state) {
    (void)state;
    replay(1500, 5.5f, 24, 7, 0);
}
static void a_crowd_past_the_cap(void **state) {
    (void)state;
    replay(200, 0.1f, 20, 3, 0);
}
static void bodies_that_attract(void **state) {
    (void)state;
    replay(500, 20, 40, 3, 0.01);
}

// A raft's links reach across every slab of its load, and a net's slabs run several passes apart.
static void slabs_give_the_same_bits_in_any_order(void **state) {
    (void)state;
    uint64_t hashes[2];
    for (int w = 0; w < 2; w++) {
        tum_world_config config = tum_default_world_config();
        config.pool = w ? tum_pool_create(3) : NULL;
        tum_world *world = tum_world_create(&config);
        add_ground(world, 0.6f);
        add(world, at(box(50, 1, 50), 0, 0.5, 0));
        for (int i = 0; i < 32 * 36; i++) add(world, at(ball(0.4), (i & 31) - 16, 1.4, (i >> 5) - 18));
        for (int i = 0; i < 32 * 90; i++) {
            dv3 where = {40 + (i & 31), 100, i >> 5};
            tum_id id = add(world, at(ball(0.2), where.x, where.y, where.z));
            add_ball_joint(world, id, i >> 5 ? id - 32 : 0, dv3_offset(where, (v3){0, 0, -0.5f}));
            if (i & 31) add_ball_joint(world, id, id - 1, dv3_offset(where, (v3){-0.5f, 0, 0}));
        }
        run_validated(world, 12);
        hashes[w] = tum_world_hash(world);
        tum_world_destroy(world);
        tum_pool_destroy(config.pool);
    }
    assert_int_equal(hashes[0], hashes[1]);
}

// Steps the world beside what its save loads as, and destroys both.
static void assert_a_copy_goes_on_alike(tum_world *world, int ticks) {
    size_t size;
    void *saved = tum_world_save(world, &size);
    tum_world_config config = tum_default_world_config();
    tum_world *copy = tum_world_load(&config, saved, size, &(tum_error){0});
    assert_non_null(copy);
    for (int tick = 0; tick <= ticks; tick++) {
        assert_int_equal(tum_world_hash(copy), tum_world_hash(world));
        run_validated(world, 1);
        run_validated(copy, 1);
    }
    free(saved);
    tum_world_destroy(copy);
    tum_world_destroy(world);
}

static void a_body_that_stops_colliding_before_its_first_step(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_id id = add(world, ball(1));
    SET_BODY(world, id, layer, 0);
    assert_a_copy_goes_on_alike(world, 1);
}

// What a character treads on is in its island, though their contact is not solved. The next step must not remember.
static void an_island_with_nothing_to_solve_is_forgotten(void **state) {
    (void)state;
    tum_world *world = earth();
    tum_body_def character = at(capsule(1, 2), 0, 0, 0.8244572724108963);
    character.motion = TUM_CHARACTER;
    tum_id walker = add(world, character);
    tum_id crate = add(world, box(1, 1, 1));
    SET_BODY(world, walker, velocity, (v3){-1.41904599f, 0, 3});
    run_validated(world, 10);
    CONFIGURE(world, tick_rate, 1);
    add(world, at(box(1, 1, 1), -1.1387903342941201, 0.5327140011041562, 1.8519541046167944));
    run_validated(world, 1);
    add_joint(world, (tum_joint_def){.type = TUM_BALL, .a = crate});
    assert_a_copy_goes_on_alike(world, 3);
}

static void dense_stars_pull_each_other_no_faster_than_the_limit(void **state) {
    (void)state;
    tum_world *world = space();
    CONFIGURE(world, mutual_gravity, 1e12);
    tum_id left = add(world, weighing(ball(0.001), 1e12));
    add(world, weighing(at(ball(0.001), 0.003, 0, 0), 1e12));
    run_validated(world, 1);
    assert_false(state_of(world, left).asleep);
    assert_true(v3_length(state_of(world, left).velocity) <= 1.001 * TUM_MAX_SPEED);
    assert_a_copy_goes_on_alike(world, 3);
}

static void a_character_falls_no_faster_than_the_limit(void **state) {
    (void)state;
    tum_world *world = earth();
    set_gravity(world, (v3){0, -1e6f, 0});
    CONFIGURE(world, tick_rate, 1);
    tum_body_def heavy = person(0, -0.9, 0);
    heavy.gravity_scale = 1000;
    tum_id id = add(world, heavy);
    run_validated(world, 1);
    assert_near(state_of(world, id).position.y, -TUM_MAX_SPEED, 1);
    assert_a_copy_goes_on_alike(world, 3);
}

// As it flips, more of its momentum lies along its light axis, so it spins faster than it was given.
static void a_body_that_tumbles_past_the_limit_can_still_be_changed(void **state) {
    (void)state;
    tum_world *world = space();
    CONFIGURE(world, tick_rate, 1000);
    tum_id id = add(world, moving(box(1, 2, 3), (v3){0}, (v3){30, 999, 0}));
    for (int tick = 0; tick < 1000 && v3_largest(v3_abs(state_of(world, id).angular_velocity)) < 1001; tick++)
        run_validated(world, 1);
    v3 spin = state_of(world, id).angular_velocity;
    assert_true(v3_largest(v3_abs(spin)) > TUM_MAX_SPIN);
    SET_BODY(world, id, friction, 0.1f);
    assert_near(state_of(world, id).angular_velocity.y, spin.y, 0);
    tum_world_destroy(world);
}

// Only awake bodies save how far the last step missed its prediction, so a static one must not keep that.
static void a_body_that_is_made_static_in_mid_fall_and_let_go(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    tum_id id = add(world, moving(at(ball(0.5), 0, 0.6, 0), (v3){0, -20, 0}, v3_splat(0)));
    run_validated(world, 1);
    SET_BODY(world, id, motion, TUM_STATIC);
    size_t size;
    void *saved = tum_world_save(world, &size);
    tum_world_config config = tum_default_world_config();
    tum_world *copy = tum_world_load(&config, saved, size, &(tum_error){0});
    SET_BODY(world, id, motion, TUM_DYNAMIC);
    SET_BODY(copy, id, motion, TUM_DYNAMIC);
    assert_true(tum_world_hash(world) == tum_world_hash(copy));
    free(saved);
    tum_world_destroy(copy);
    tum_world_destroy(world);
}

static void a_players_empty_impulse_on_an_overdrawn_allowance_does_nothing(void **state) {
    (void)state;
    tum_world *world = space();
    tum_id id = add(world, weighing(ball(1), 1));
    tum_push impulse = {.type = TUM_PUSH_IMPULSE, .body = id, .sender = 1, .capped = true, .linear = {8, 0, 0}};
    push(world, impulse);
    SET_BODY(world, id, max_impulse, 2);
    impulse.linear = v3_splat(0);
    push(world, impulse);
    assert_near(state_of(world, id).velocity.x, 8, 0);
    assert_a_copy_goes_on_alike(world, 1);
}

static void a_damaged_save_is_refused(void **state) {
    (void)state;
    uint64_t seed = 7;
    tum_world *world = earth();
    tum_world_config config = tum_default_world_config();
    add_ground(world, 0.6f);
    for (int i = 0; i < 5; i++) add(world, random_body(&seed, 1));
    run_validated(world, 20);
    size_t size;
    uint8_t *saved = tum_world_save(world, &size);
    for (size_t i = 0; i < size; i++) {
        assert_null(tum_world_load(&config, saved, i, &(tum_error){0}));
        saved[i] ^= 4;
        assert_null(tum_world_load(&config, saved, size, &(tum_error){0}));
        saved[i] ^= 4;
    }
    free(saved);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_islands_that_sleep_and_wake),
        cmocka_unit_test(an_island_cut_into_slabs),
        cmocka_unit_test(slabs_give_the_same_bits_in_any_order),
        cmocka_unit_test(a_crowd_past_the_cap),
        cmocka_unit_test(bodies_that_attract),
        cmocka_unit_test(a_body_that_stops_colliding_before_its_first_step),
        cmocka_unit_test(an_island_with_nothing_to_solve_is_forgotten),
        cmocka_unit_test(dense_stars_pull_each_other_no_faster_than_the_limit),
        cmocka_unit_test(a_character_falls_no_faster_than_the_limit),
        cmocka_unit_test(a_body_that_tumbles_past_the_limit_can_still_be_changed),
        cmocka_unit_test(a_body_that_is_made_static_in_mid_fall_and_let_go),
        cmocka_unit_test(a_players_empty_impulse_on_an_overdrawn_allowance_does_nothing),
        cmocka_unit_test(a_damaged_save_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
