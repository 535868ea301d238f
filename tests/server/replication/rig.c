#include "tests/server/replication/rig.h"

enum { TICK_NS = 16666667 };

static tum_writer *open_inbox(void *connection) {
    client *user = connection;
    return user->blocked ? NULL : &user->inbox;
}

static void close_slow(void *connection, const tum_fault *fault) {
    assert_int_equal(fault->code, TUM_CODE_TOO_SLOW);
    ((client *)connection)->too_slow = true;
}

static tum_world *empty_space(tum_pool *pool) {
    tum_world_config config = tum_default_world_config();
    config.pool = pool;
    tum_world *world = tum_world_create(&config);
    tum_settings settings = tum_default_settings();
    settings.gravity = (v3){0, 0, 0};
    assert_true(tum_world_configure(world, &settings, &(tum_error){0}));
    return world;
}

rig *rig_create(uint32_t workers) {
    rig *test = tum_alloc(1, sizeof *test);
    test->pool = workers ? tum_pool_create(workers) : NULL;
    test->world = empty_space(test->pool);
    test->settings = (tum_replication_settings){.position_step = 1.0 / 512, .rotation_bits = 10};
    test->replicator = tum_replicator_create(
        test->world, &test->settings, &(tum_replication_host){.open = open_inbox, .too_slow = close_slow}, test->pool);
    test->ball = tum_shape_create(&(tum_shape_def){.type = TUM_SPHERE, .radius = 0.5}, &(tum_error){0});
    test->slab = tum_shape_create(&(tum_shape_def){.type = TUM_BOX, .size = {200, 2, 200}}, &(tum_error){0});
    test->memory = (tum_replication_memory){.max_unsent_bytes = 256 << 20, .piece_bytes = TUM_PIECE_BYTES};
    test->now_ns = 1;
    return test;
}

void rig_destroy(rig *test) {
    for (uint32_t i = 0; i < test->clients.count; i++) {
        client *user = test->clients.items[i];
        tum_subscriber_leave(test->replicator, &user->subscriber);
        tum_writer_free(&user->inbox);
        tum_packed_reset(&user->decoder);
        array_free(&user->bodies);
        array_free(&user->events);
        array_free(&user->open);
        free(user);
    }
    array_free(&test->clients);
    tum_replicator_destroy(test->replicator);
    tum_world_destroy(test->world);
    tum_shape_release(test->ball);
    tum_shape_release(test->slab);
    tum_pool_destroy(test->pool);
    free(test);
}

int rig_setup(void **state) {
    *state = rig_create(0);
    return 0;
}

int rig_teardown(void **state) {
    rig_destroy(*state);
    return 0;
}

void rig_configure(rig *test) { tum_replicator_configure(test->replicator, &test->settings); }

void rig_reset(rig *test) {
    tum_world_destroy(test->world);
    test->world = empty_space(test->pool);
    tum_replicator_reset(test->replicator, test->world, &test->settings);
}

void rig_publish(rig *test) {
    tum_replicator_limit_memory(test->replicator, &test->memory);
    test->wake_ns = tum_replicator_publish(test->replicator, test->now_ns, false);
    for (uint32_t i = 0; i < test->clients.count; i++) client_read(test->clients.items[i]);
}

void rig_run(rig *test, uint32_t ticks) {
    for (uint32_t i = 0; i < ticks; i++) {
        test->now_ns += TICK_NS;
        tum_world_step(test->world);
        tum_replicator_stepped(test->replicator);
        if (!test->settings.paused || i + 1 == ticks) rig_publish(test);
    }
}

tum_body_def ghost(const rig *test, dv3 position, v3 velocity) {
    tum_body_def def = tum_default_body();
    def.shape = test->ball;
    def.position = position;
    def.velocity = velocity;
    def.mask = 0;
    return def;
}

tum_id add_body(rig *test, tum_body_def def) {
    tum_error error;
    tum_id id = tum_body_create(test->world, &def, &error);
    if (!id) fail_msg("%s", error.message);
    return id;
}

tum_body_def describe(const rig *test, tum_id id) {
    tum_body_def def;
    assert_true(tum_body_describe(test->world, id, &def));
    return def;
}

void update_body(rig *test, tum_id id, tum_body_def def) {
    tum_error error;
    if (!tum_body_update(test->world, id, &def, &error)) fail_msg("%s", error.message);
}

void teleport(rig *test, tum_id id, dv3 position) {
    tum_body_def def = describe(test, id);
    def.position = position;
    update_body(test, id, def);
}

void set_velocity(rig *test, tum_id id, v3 velocity) {
    tum_body_def def = describe(test, id);
    def.velocity = velocity;
    update_body(test, id, def);
}

void remove_body(rig *test, tum_id id) { assert_true(tum_body_remove(test->world, id, &(tum_error){0})); }

client *add_client(rig *test, const char *player) {
    client *user = tum_alloc(1, sizeof *user);
    user->subscriber = (tum_subscriber){.connection = user, .player = player, .confined = player != NULL};
    array_push(&test->clients, user);
    return user;
}

// Through the schema, as the server does. `rig` is NULL for an ack.
static tum_code call(rig *test, client *user, tum_writer *params) {
    msgpack_unpacked map;
    msgpack_unpacked_init(&map);
    assert_int_equal(msgpack_unpack_next(&map, (char *)params->data, params->size, NULL), MSGPACK_UNPACK_SUCCESS);
    tum_value values[TUM_MAX_FIELDS];
    tum_fault fault = {0};
    if (tum_read_map(test ? &tum_subscribe_params : &tum_ack_params, &map.data, NULL, values, &fault))
        (void)(test ? tum_subscribe(test->replicator, &user->subscriber, values, &fault)
                    : tum_acknowledge(&user->subscriber, values, &fault));
    msgpack_unpacked_destroy(&map);
    tum_writer_free(params);
    return fault.code;
}

tum_code try_subscribe(rig *test, client *user, subscribe_options asked) {
    tum_writer params = {0};
    tum_open_map map = tum_begin_map(&params);
    if (asked.rate) tum_put_double(tum_key(map, "rate"), asked.rate);
    if (asked.packed) tum_put_string(tum_key(map, "format"), "packed");
    if (asked.budget) tum_put_double(tum_key(map, "budget"), asked.budget);
    if (asked.window) tum_put_uint(tum_key(map, "window"), asked.window);
    if (asked.precise[0]) tum_put_uints(tum_key(map, "precise"), asked.precise, asked.precise[1] ? 2 : 1);
    if (asked.radius) {
        tum_open_map area = tum_begin_map(tum_key(map, "area"));
        tum_put_double(tum_key(area, "radius"), asked.radius);
        if (asked.follow)
            tum_put_uint(tum_key(area, "follow"), asked.follow);
        else
            tum_put_doubles(tum_key(area, "center"), (double[]){asked.center.x, asked.center.y, asked.center.z}, 3);
    }
    return call(test, user, &params);
}

client *subscribe(rig *test, subscribe_options asked) {
    client *user = add_client(test, NULL);
    assert_int_equal(try_subscribe(test, user, asked), TUM_CODE_OK);
    return user;
}

tum_code acknowledge(client *user, uint64_t number) {
    tum_writer params = {0};
    tum_put_uint(tum_key(tum_begin_map(&params), "number"), number);
    return call(NULL, user, &params);
}

void check_body(const rig *test, client *user, tum_id id) {
    const mirrored_body *body = mirror_of(user, id);
    tum_body_state truth;
    tum_body_entry entry;
    assert_true(tum_body_read(test->world, id, &truth) && tum_body_identify(test->world, id, &entry));
    if (!body->known) fail_msg("the client lacks body %u", id);
    assert_string_equal(body->name, entry.name ? entry.name : "");
    assert_string_equal(body->owner, entry.owner ? entry.owner : "");
    double slack = body->exact ? 0 : test->settings.position_step * 0.500001;
    assert_near(body->state.position.x, truth.position.x, slack);
    assert_near(body->state.position.y, truth.position.y, slack);
    assert_near(body->state.position.z, truth.position.z, slack);
    if (body->exact) {
        assert_true(body->state.rotation.x == truth.rotation.x && body->state.rotation.w == truth.rotation.w);
        assert_true(v3_is_zero(v3_sub(body->state.velocity, truth.velocity)));
        assert_true(v3_is_zero(v3_sub(body->state.angular_velocity, truth.angular_velocity)));
    } else {
        double half_step = sqrt(0.5) / ((1 << (test->settings.rotation_bits - 1)) - 1) / 2;
        assert_near(fabsf(quat_dot(body->state.rotation, truth.rotation)), 1, 8 * half_step * half_step + 1e-6);
    }
}

void check_whole_world(const rig *test, client *user) {
    uint32_t count = tum_world_statistics(test->world).bodies;
    tum_id *ids = tum_alloc(count + 1, sizeof *ids);
    tum_world_list_bodies(test->world, ids);
    for (uint32_t i = 0; i < count; i++) check_body(test, user, ids[i]);
    free(ids);
    assert_int_equal(count_known(user), count);
}
