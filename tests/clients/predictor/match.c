#include "tests/clients/predictor/match.h"

#include <stdio.h>

#include "clients/c/data.h"
#include "clients/c/params.h"
#include "server/commands/methods.h"

// ---- Links

static void post(player *user, one_way *link, const char *method, bool is_shape, const void *bytes, size_t size) {
    double delay_s = user->round_trip_s / 2 + random_between(&user->game->seed, 0, (float)user->jitter_s);
    packet sent = {.due_s = user->game->now_s + delay_s, .is_shape = is_shape};
    if (link->packets.count) sent.due_s = fmax(sent.due_s, link->packets.items[link->packets.count - 1].due_s);
    (void)snprintf(sent.method, sizeof sent.method, "%s", method);
    tum_put_raw(&sent.bytes, bytes, size);
    array_push(&link->packets, sent);
}

static const packet *next_arrival(one_way *link, double now_s) {
    bool has_come = link->next < link->packets.count && link->packets.items[link->next].due_s <= now_s;
    return has_come ? &link->packets.items[link->next++] : NULL;
}

static void free_link(one_way *link) {
    for (uint32_t i = 0; i < link->packets.count; i++) tum_writer_free(&link->packets.items[i].bytes);
    array_free(&link->packets);
}

// ---- The server

static tum_writer *open_inbox(void *connection) { return &((player *)connection)->inbox; }

static tum_replication_settings settings_of(const match *game) {
    const tum_instance_settings *given = &game->instance->settings;
    return (tum_replication_settings){.position_step = given->position_step,
                                      .rotation_bits = given->rotation_bits,
                                      .view_radius = given->view_radius,
                                      .paused = given->paused};
}

match *match_create(void) {
    match *game = tum_alloc(1, sizeof *game);
    game->config = (tum_instance_config){.limits = tum_default_limits(), .shapes = tum_shape_cache_create()};
    game->instance = tum_instance_create(&game->config);
    tum_replication_settings settings = settings_of(game);
    game->replicator =
        tum_replicator_create(game->instance->world, &settings, &(tum_replication_host){.open = open_inbox}, NULL);
    game->now_s = 1;
    return game;
}

void match_destroy(match *game) {
    for (player *user = game->players; user < game->players + game->player_count; user++) {
        tum_subscriber_leave(game->replicator, &user->subscriber);
        tum_predictor_destroy(user->predictor);
        tum_input_buffer_clear(&user->buffer);
        tum_writer_free(&user->inbox);
        free_link(&user->up);
        free_link(&user->down);
    }
    tum_replicator_destroy(game->replicator);
    tum_instance_destroy(game->instance);
    tum_shape_cache_destroy(game->config.shapes);
    free(game);
}

// With a `user`, it goes through that one's input buffer, as in a room.
static void execute(match *game, player *user, const char *method, const tum_writer *params, tum_writer *reply,
                    tum_fault *fault) {
    msgpack_zone *zone = tum_zone_create();
    msgpack_object object;
    assert_true(tum_unpack_value(params->data, params->size, zone, &object));
    tum_call call = {.method = tum_find_method(tum_text_of(method), TUM_ROLE_ADMIN, NULL),
                     .params = &object,
                     .sender = user ? &user->sender : &(tum_sender){.id = 99, .role = TUM_ROLE_ADMIN},
                     .config = &game->config,
                     .instance = game->instance,
                     .fault = fault,
                     .reply = reply};
    if (user && call.method->is_input) {
        uint64_t seq = (uint64_t)tum_data_peek(params->data, "seq").integer, tick = tum_predicted_tick_of(&call);
        if (tick) tum_note_arrival(game->replicator, &user->subscriber, seq, tick);
        tum_note_command(game->replicator, &user->subscriber, seq, tick, false);
        user->late_inputs += tick && tick <= tum_world_tick(game->instance->world);
        if (!tum_buffer_input(&user->buffer, &call, seq)) {
            tum_release_inputs(&user->buffer, game->instance, UINT64_MAX);
            tum_execute(&call);
        }
    } else {
        tum_execute(&call);
    }
    msgpack_zone_free(zone);
}

static void ignore_refusal(void *context, const tum_call *call) { (void)context, (void)call; }

static tum_writer encode(const char *params, va_list *arguments, uint64_t seq) {
    tum_writer encoded = {0};
    tum_client_error error;
    if (!tum_params_write(&encoded, params, arguments, seq, &error)) fail_msg("%s", error.message);
    return encoded;
}

__attribute__((format(printf, 1, 2))) static tum_writer params_of(const char *params, ...) {
    va_list arguments;
    va_start(arguments, params);
    tum_writer encoded = encode(params, &arguments, 0);
    va_end(arguments);
    return encoded;
}

void command(match *game, const char *method, const char *params, ...) {
    va_list arguments;
    va_start(arguments, params);
    tum_writer encoded = encode(params, &arguments, 0), reply = {0};
    va_end(arguments);
    tum_fault fault = {0};
    execute(game, NULL, method, &encoded, &reply, &fault);
    if (fault.code) fail_msg("%s: %s", method, fault.message);
    tum_replication_settings settings = settings_of(game);
    tum_replicator_configure(game->replicator, &settings);
    tum_writer_free(&encoded);
    tum_writer_free(&reply);
}

static void serve(player *user, const packet *request) {
    match *game = user->game;
    tum_fault fault = {0};
    tum_writer reply = {0};
    execute(game, user, request->method, &request->bytes, &reply, &fault);
    if (request->is_shape) {
        tum_data cooked = fault.code ? (tum_data){0} : tum_data_peek(reply.data, "cooked");
        tum_data name = tum_data_peek(request->bytes.data, "name");
        post(user, &user->down, TUM_NAME(((tum_text){name.text, name.count})), true, cooked.bytes, cooked.count);
    }
    tum_writer_free(&reply);
}

static void post_snapshot(player *user) {
    tum_splice *splice = &user->subscriber.splice;
    assert_null(splice->bytes); // only large snapshots have one
    if (!user->inbox.size) return;
    // Past the envelope's array, kind and method, and the array of params.
    const uint8_t *at = user->inbox.data;
    for (int heads = 0; heads < 4; heads++) at = tum_data_read_head(at, &(tum_data){0});
    post(user, &user->down, "snapshot", false, at, tum_data_size(at));
    user->inbox.size = 0;
}

static void take_tick(match *game) {
    tum_world *world = game->instance->world;
    for (player *user = game->players; user < game->players + game->player_count; user++) {
        for (const packet *request; (request = next_arrival(&user->up, game->now_s));) serve(user, request);
        if (!game->instance->settings.paused)
            tum_release_inputs(&user->buffer, game->instance, tum_world_tick(world) + 1);
        user->subscriber.first_buffered_seq = tum_first_buffered_seq(&user->buffer);
    }
    if (!game->instance->settings.paused) {
        tum_world_step(world);
        tum_replicator_stepped(game->replicator);
    }

    assert_true(tum_world_tick(world) < MAX_TICKS);
    tum_body_state state;
    for (tum_id id = 1; id < WATCHED_BODIES; id++)
        if (tum_body_read(world, id, &state)) game->truth[tum_world_tick(world)][id] = state.position;
    tum_replicator_publish(game->replicator, (uint64_t)(1e9 * game->now_s), false);
    for (uint32_t i = 0; i < game->player_count; i++) post_snapshot(&game->players[i]);
}

dv3 true_position(const match *game, tum_id id, double tick) {
    assert_true(id < WATCHED_BODIES && ceil(tick) <= (double)tum_world_tick(game->instance->world));
    dv3 before = game->truth[(int)floor(tick)][id], after = game->truth[(int)ceil(tick)][id];
    return dv3_add(before, dv3_scale(dv3_sub(after, before), tick - floor(tick)));
}

// ---- Players

player *join(match *game, const char *name, double round_trip_s, double jitter_s, const char *subscription) {
    assert_true(game->player_count < MAX_PLAYERS);
    player *user = &game->players[game->player_count++];
    *user = (player){.game = game,
                     .sender = {.id = 40 + game->player_count, .role = TUM_ROLE_PLAYER},
                     .round_trip_s = round_trip_s,
                     .jitter_s = jitter_s,
                     .predictor = tum_predictor_create(),
                     .clock = {.nominal_rate = TICK_RATE, .rate = TICK_RATE}};
    (void)snprintf(user->sender.player.text, sizeof user->sender.player.text, "%s", name);
    user->subscriber = (tum_subscriber){
        .connection = user, .sender = user->sender.id, .player = user->sender.player.text, .confined = true};
    user->buffer = (tum_input_buffer){.sender = &user->sender, .on_refusal = ignore_refusal};
    tum_clock_add_round_trip(&user->clock, round_trip_s);

#pragma GCC diagnostic ignored "-Wformat-security"
    tum_writer params = params_of(subscription);
    msgpack_zone *zone = tum_zone_create();
    msgpack_object object;
    tum_value values[TUM_MAX_FIELDS];
    tum_fault fault;
    assert_true(tum_unpack_value(params.data, params.size, zone, &object));
    assert_true(tum_read_map(&tum_subscribe_params, &object, NULL, values, &fault));
    assert_true(tum_subscribe(game->replicator, &user->subscriber, values, &fault));
    msgpack_zone_free(zone);
    tum_writer_free(&params);
    return user;
}

static tum_client_time time_of(const player *user) {
    double now_s = user->game->now_s, rate = user->clock.rate;
    double arrival_tick = tum_clock_server_tick(&user->clock, now_s) + rate * tum_clock_round_trip_s(&user->clock) / 2;
    return (tum_client_time){.now_s = now_s, .arrival_tick = arrival_tick, .rate = rate};
}

void send_input(player *user, const char *method, const char *params, ...) {
    va_list arguments;
    va_start(arguments, params);
    tum_writer encoded = encode(params, &arguments, ++user->seq), stamped = {0};
    va_end(arguments);
    uint64_t tick = tum_predictor_take_input(user->predictor, time_of(user), method, encoded.data, user->seq);

    tum_data map;
    const uint8_t *pairs = tum_data_read_head(encoded.data, &map);
    tum_put_map(&stamped, map.count + 1);
    tum_put_raw(&stamped, pairs, encoded.size - (size_t)(pairs - encoded.data));
    tum_put_string(&stamped, "predicted_tick");
    tum_put_uint(&stamped, tick);
    post(user, &user->up, method, false, stamped.data, stamped.size);
    tum_writer_free(&encoded);
    tum_writer_free(&stamped);
}

static void receive(player *user, const packet *message) {
    tum_error error;
    const uint8_t *bytes = message->bytes.data;
    if (message->is_shape) {
        if (!tum_predictor_take_shape(user->predictor, message->method, bytes, message->bytes.size, &error))
            fail_msg("%s", error.message);
    } else {
        user->newest_tick = (double)tum_data_peek(bytes, "tick").integer;
        tum_clock_add_sample(&user->clock, message->due_s, user->newest_tick);
        if (!tum_predictor_take_snapshot(user->predictor, bytes, &error)) fail_msg("%s", error.message);
        const uint8_t *prediction = tum_data_find(bytes, "prediction");
        user->snapshots++;
        user->states += prediction != NULL;
        user->state_bytes += prediction ? tum_data_size(prediction) : 0;
    }

    for (const char *name; (name = tum_predictor_next_wanted_shape(user->predictor)); user->shapes_fetched++) {
        tum_writer params = params_of("{name: %s}", name);
        post(user, &user->up, "shape.cooked", true, params.data, params.size);
        tum_writer_free(&params);
    }
}

static void deliver(match *game) {
    for (player *user = game->players; user < game->players + game->player_count; user++)
        for (const packet *message; (message = next_arrival(&user->down, game->now_s));) receive(user, message);
}

void pass_time(match *game, double seconds) {
    double end_s = game->now_s + seconds;
    while (1 + (double)(game->periods + 1) / TICK_RATE <= end_s) {
        game->now_s = 1 + (double)++game->periods / TICK_RATE;
        deliver(game);
        take_tick(game);
    }
    game->now_s = end_s;
    deliver(game);
}

void draw_frame(player *user) {
    user->render_tick = tum_clock_render_tick(&user->clock, user->game->now_s, 0.1, user->newest_tick);
    user->tick = tum_predictor_advance(user->predictor, time_of(user), user->render_tick);
}

dv3 drawn_position(player *user, tum_id id) {
    tum_body_state now;
    assert_true(tum_body_read(user->game->instance->world, id, &now));
    tum_client_pose drawn = tum_client_pose_of((tum_frame_pose){now.position, now.rotation});
    tum_predictor_pose(user->predictor, id, &drawn);
    return tum_frame_of(drawn).position;
}
