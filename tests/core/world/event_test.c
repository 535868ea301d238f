// Contact and sensor events.
#include "tests/core/world/scenery.h"

typedef struct {
    uint32_t count[TUM_OUT_OF_BOUNDS + 1];
    tum_event first[TUM_OUT_OF_BOUNDS + 1];
} tally;

static tally watch(tum_world *world, int ticks) {
    tally seen = {0};
    for (uint32_t count; ticks--;) {
        run(world, 1);
        const tum_event *events = tum_world_events(world, &count);
        for (uint32_t i = 0; i < count; i++)
            if (!seen.count[events[i].type]++) seen.first[events[i].type] = events[i];
    }
    return seen;
}

#define assert_tally(seen, begins, ends, enters, exits)                                                                \
    do {                                                                                                               \
        tally got = (seen);                                                                                            \
        if (got.count[0] != (begins) || got.count[1] != (ends) || got.count[2] != (enters) || got.count[3] != (exits)) \
            fail_msg("%u begins, %u ends, %u enters, %u exits", got.count[0], got.count[1], got.count[2],              \
                     got.count[3]);                                                                                    \
    } while (0)

static tum_body_def reporting(tum_body_def def) {
    def.report_contacts = true;
    return def;
}

static tum_body_def sensing(tum_body_def def) {
    def.sensor = true;
    return def;
}

static void a_blow_gives_its_point_normal_and_impulse(void **state) {
    (void)state;
    for (int i = 0; i < 24; i++) {
        tum_world *world = space();
        float speed = (float[]){1, 9, 200}[i % 3];
        tum_body_def def = reporting(weighing(i / 3 % 2 ? ball(0.5) : box(1, 1, 1), 2));
        def.restitution = i / 6 % 2 ? 0.5f : 0;
        tum_id floor = add_ground(world, 0);
        tum_id body = add(world, moving(at(def, 3, i < 12 ? 1.234 : 1.1001, 4), (v3){0, -speed, 0}, v3_splat(0)));
        tally seen = watch(world, 60);
        tum_event begin = seen.first[TUM_CONTACT_BEGIN];
        assert_int_equal(seen.count[TUM_CONTACT_BEGIN], 1);
        assert_true(begin.a == body && begin.b == floor);
        assert_near(begin.normal.y, 1, 1e-4);
        assert_near(distance(begin.point, (dv3){3, 0, 4}), 0, 0.02);
        assert_near(begin.impulse, 2 * (speed + state_of(world, body).velocity.y), 0.1 * speed);
        tum_world_destroy(world);
    }
}

static void a_glancing_blow_is_placed_where_it_fell(void **state) {
    (void)state;
    tum_world *world = space();
    add_ground(world, 0);
    add(world, moving(at(reporting(ball(0.5)), 0, 0.75, 0), (v3){60, -10, 0}, v3_splat(0)));
    assert_near(distance(watch(world, 9).first[TUM_CONTACT_BEGIN].point, (dv3){1.5, 0, 0}), 0, 0.05);
    tum_world_destroy(world);
}

static void a_near_miss_is_no_event(void **state) {
    (void)state;
    tum_world *world = space();
    add(world, fixed(reporting(ball(1))));
    add(world, fixed(sensing(at(ball(1), 9, 0, 0))));
    for (int i = 0; i < 2; i++)
        add(world, moving(at(ball(0.5), -3, 0, i ? 1.53 : -1.53), (v3){i ? 100 : 9, 0, 0}, v3_splat(0)));
    assert_tally(watch(world, 120), 0, 0, 0, 0);
    tum_world_destroy(world);
}

static void a_fast_body_crosses_a_sensor_within_a_tick(void **state) {
    (void)state;
    for (int i = 0; i < 6; i++) {
        tum_world *world = space();
        tum_body_def gate = sensing(box(0.02, 4, 4)), shot = at(i % 2 ? ball(0.02) : box(0.1, 0.1, 0.1), -7, 0, 0);
        gate.motion = i / 2;
        if (gate.motion == TUM_KINEMATIC) {
            gate.velocity.x = -900;
            shot.motion = TUM_KINEMATIC;
        } else
            shot.velocity.x = 900;
        tum_id sensor = add(world, gate);
        add(world, shot);
        tally seen = watch(world, 1);
        assert_tally(seen, 0, 0, 1, 1);
        assert_int_equal(seen.first[TUM_SENSOR_ENTER].a, sensor);
        assert_tally(watch(world, 9), 0, 0, 0, 0);
        tum_world_destroy(world);
    }
}

static void sleep_saves_and_edits_end_only_what_they_part(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    tum_id crate = add(world, reporting(at(box(1, 1, 1), 0, 1, 0)));
    assert_tally(watch(world, 200), 1, 0, 0, 0);
    tum_id zone = add(world, fixed(sensing(box(4, 4, 4))));
    assert_tally(watch(world, 100), 0, 0, 1, 0);
    assert_true(state_of(world, crate).asleep);
    world = reloaded(world, NULL);
    SET_BODY(world, crate, friction, 0.3f);
    SET_BODY(world, crate, position.x, 0.5);
    assert_tally(watch(world, 100), 0, 0, 0, 0);
    SET_BODY(world, zone, position.x, 3.01);
    assert_tally(watch(world, 1), 0, 0, 0, 1);
    SET_BODY(world, zone, position.x, 0);
    assert_tally(watch(world, 1), 0, 0, 1, 0);
    SET_BODY(world, zone, mask, 2);
    assert_tally(watch(world, 1), 0, 0, 0, 1);
    SET_BODY(world, zone, mask, 1);
    assert_tally(watch(world, 1), 0, 0, 1, 0);
    SET_BODY(world, crate, position.y, 50);
    assert_tally(watch(world, 1), 0, 1, 0, 1);
    SET_BODY(world, crate, position.y, -50);
    assert_tally(watch(world, 1), 0, 0, 0, 0);
    tum_world_destroy(world);
}

static void a_character_touches_the_floor_and_a_wall_once(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    add(world, fixed(at(box(1, 9, 99), 3, 0, 0)));
    add(world, fixed(sensing(at(box(0.1, 9, 99), 1, 0, 0))));
    tum_id me = add(world, reporting(person(0, GRAVITY / 8, 0)));
    tally seen = watch(world, 100);
    assert_tally(seen, 1, 0, 0, 0);
    assert_near(seen.first[TUM_CONTACT_BEGIN].impulse, 80 * GRAVITY / 2, 20);
    push(world, (tum_push){.type = TUM_PUSH_WALK, .body = me, .linear = {3, 0, 1}});
    assert_tally(watch(world, 200), 1, 0, 1, 1);
    push(world, (tum_push){.type = TUM_PUSH_WALK, .body = me, .jump = 3});
    assert_tally(watch(world, 100), 1, 1, 0, 0);
    tum_world_destroy(world);
}

static void a_character_touches_the_crate_that_it_pushes(void **state) {
    (void)state;
    tum_world *world = earth();
    add_ground(world, 0.6f);
    add(world, weighing(at(box(1, 1, 1), 2, 0.5, 0), 9));
    tum_id me = add(world, reporting(person(0, 0, 0)));
    run(world, 60);
    push(world, (tum_push){.type = TUM_PUSH_WALK, .body = me, .linear = {3, 0, 0}});
    assert_tally(watch(world, 180), 1, 0, 0, 0);
    tum_world_destroy(world);
}

enum { BODIES = 50 };

static void meddle(tum_world *world, uint64_t *seed) {
    tum_body_def def;
    tum_id id = 2 + random_below(seed, BODIES - 2);
    if (!tum_body_describe(world, id, &def)) return;
    switch (random_below(seed, 16)) {
    case 0: discard(world, id); return;
    case 1: def.sensor = !def.sensor; break;
    case 2: def.motion = random_below(seed, 4); break;
    case 3: def.mask = ~def.mask; break;
    case 4: def.report_contacts = !def.report_contacts; break;
    case 5: def.position = dv3_from(v3_abs(random_vector(seed, 3))); break;
    case 6: tum_joint_create(world, &(tum_joint_def){.a = id, .b = id + 1}, &(tum_error){0}); return;
    default: return;
    }
    tum_body_update(world, id, &def, &(tum_error){0});
}

static void every_begin_has_exactly_one_end(void **state) {
    (void)state;
    uint64_t seed = 2;
    tum_world *world = earth();
    bool open[2][BODIES][BODIES] = {0};
    uint32_t begins = 0, ends = 0, count;
    add_ground(world, 0.6f);
    for (int i = 2; i < BODIES; i++) {
        v3 where = random_vector(&seed, 3);
        tum_body_def def = at(i % 2 ? box(1, 0.7, 1.2) : capsule(0.3, 1.5), where.x, 4 + where.y, where.z);
        add(world, i % 8 ? reporting(def) : kinematic(sensing(def)));
    }
    for (int tick = 0; tick <= 700; tick++) {
        meddle(world, &seed);
        for (tum_id id = 1; id < BODIES && tick == 700; id++) tum_body_remove(world, id, &(tum_error){0});
        if (tick % 10 == 0) world = reloaded(world, NULL);
        run(world, 1);
        const tum_event *events = tum_world_events(world, &count);
        for (uint32_t i = 0; i < count; i++) {
            bool *is_open = &open[events[i].type / 2][events[i].a][events[i].b], is_end = events[i].type % 2;
            assert_true(events[i].type <= TUM_SENSOR_EXIT && *is_open == is_end);
            *is_open = !is_end;
            begins += !is_end;
            ends += is_end;
        }
    }
    assert_true(begins > 200 && begins == ends);
    tum_world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blow_gives_its_point_normal_and_impulse),
        cmocka_unit_test(a_glancing_blow_is_placed_where_it_fell),
        cmocka_unit_test(a_near_miss_is_no_event),
        cmocka_unit_test(a_fast_body_crosses_a_sensor_within_a_tick),
        cmocka_unit_test(sleep_saves_and_edits_end_only_what_they_part),
        cmocka_unit_test(a_character_touches_the_floor_and_a_wall_once),
        cmocka_unit_test(a_character_touches_the_crate_that_it_pushes),
        cmocka_unit_test(every_begin_has_exactly_one_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
