#include "clients/load/bot.h"

#include <math.h>
#include <sys/epoll.h>

#include "clients/c/data.h"
#include "clients/c/support.h"

static const double push_per_kg = 6;   // N/kg
static const double walking_speed = 3; // m/s

void tum_load_count_error(tum_load_result *result, const tum_client_error *error) {
    if (!result->errors++) result->first_error = *error;
}

static bool is_stalled(const tum_load_bot *bot) { return bot->index >= bot->context->plan->clients; }
static bool is_measured(const tum_load_context *context, double time_s) {
    return time_s >= context->from_s && time_s < context->until_s;
}

// Takes the commands up to `seq` as applied now, and records those that waited for at least `min_s`.
static void acknowledge(tum_load_bot *bot, uint64_t seq, double now_s, double min_s) {
    tum_load_context *context = bot->context;
    for (; bot->acknowledged < seq && bot->acknowledged < bot->client->seq; bot->acknowledged++) {
        double due_s = bot->first_due_s + (double)bot->acknowledged / context->plan->commands;
        if (!is_measured(context, due_s)) continue;

        assert(context->unacknowledged > 0);
        context->unacknowledged--;
        if (now_s - due_s >= min_s) tum_latencies_add(&context->result->ack, 1000 * (now_s - due_s));
    }
}

static void count_snapshot(tum_load_bot *bot, uint64_t tick, uint64_t seq, uint64_t body_updates, bool more) {
    tum_load_context *context = bot->context;
    double now_s = tum_client_now_s();
    if (!bot->has_full_view) {
        assert(context->waiting > 0);
        context->initial_snapshots++;
        context->waiting -= !more;
        bot->has_full_view = !more;
    }
    if (bot->index % context->plan->worlds == 0 && tick > context->first_world_tick) context->first_world_tick = tick;
    acknowledge(bot, seq, now_s, 0);
    if (!is_measured(context, now_s)) return;
    if (bot->index < context->plan->worlds) tum_load_note_tick(&context->target->spans[bot->index], now_s, tick);
    context->result->snapshots++;
    context->result->body_updates += body_updates;
}

// A body in the columns of a packed snapshot is usually in its bin too, and must not count twice.
static size_t count_updates(const tum_data *ids, const tum_data *bin) {
    size_t packed = bin && bin->type == TUM_DATA_BYTES ? tum_packed_count(bin->bytes, bin->count) : 0;
    return packed > tum_data_count(ids) ? packed : tum_data_count(ids);
}

// Reads a few headers and decodes nothing: this is what lets one core play a thousand clients.
static void on_raw_snapshot(void *user, const uint8_t *snapshot) {
    tum_load_bot *bot = user;
    tum_data tick = tum_data_peek(snapshot, "tick");
    tum_data seq = tum_data_peek(snapshot, "seq");
    tum_data ids = tum_data_peek(snapshot, "ids");
    tum_data packed = bot->context->plan->packed ? tum_data_peek(snapshot, "packed") : (tum_data){0};
    tum_data more = bot->has_full_view ? (tum_data){0} : tum_data_peek(snapshot, "more");
    count_snapshot(bot, (uint64_t)tum_data_integer(&tick), (uint64_t)tum_data_integer(&seq),
                   count_updates(&ids, &packed), tum_data_bool(&more));
}

static void on_snapshot(void *user, const tum_data *snapshot) {
    tum_load_bot *bot = user;
    count_snapshot(bot, tum_client_tick(bot->client), tum_client_applied_seq(bot->client),
                   count_updates(tum_data_get(snapshot, "ids"), tum_data_get(snapshot, "packed")),
                   !tum_client_mirror_is_complete(bot->client));
    tum_load_verifier_snapshot(bot->verifier, snapshot);
}

static void on_refusal(void *user, const tum_client_error *error, const char *method, uint64_t seq) {
    (void)method;
    (void)seq;
    tum_load_count_error(((tum_load_bot *)user)->context->result, error);
}

static void on_notice(void *user, const char *method, const tum_data *params) {
    (void)params;
    if (strcmp(method, "left") != 0) return;
    tum_client_error error;
    tum_client_fail(&error, "not_found", "the world was destroyed");
    tum_client_disconnect(((tum_load_bot *)user)->client, &error);
}

static void fail_to_subscribe(tum_load_bot *bot, const tum_client_error *error) {
    if (tum_load_was_cut_off(bot->client, error))
        bot->sent_subscribe = false;
    else
        tum_client_disconnect(bot->client, error);
}

static void on_body(void *user, const tum_data *info, const tum_client_error *error) {
    tum_load_bot *bot = user;
    if (error) fail_to_subscribe(bot, error);
    const char *motion = tum_data_text(tum_data_get(info, "motion"));
    bot->is_character = motion && !strcmp(motion, "character");
    bot->mass = tum_data_number(tum_data_get(info, "mass"));
}

static void on_subscription(void *user, const tum_data *result, const tum_client_error *error) {
    tum_load_bot *bot = user;
    if (error) fail_to_subscribe(bot, error);
    bot->subscribed = result;
}

// Spreads the clients evenly over the list of bodies, so that their areas cover the world.
static uint32_t choose_body(const tum_load_bot *bot) {
    const tum_load_target *target = bot->context->target;
    if (!target->body_count) return tum_client_avatar(bot->client);
    uint64_t clients = bot->context->plan->clients;
    return target->bodies[bot->index % clients * target->body_count / clients];
}

static void subscribe(tum_load_bot *bot) {
    const tum_load_plan *plan = bot->context->plan;
    bot->sent_subscribe = true;
    bot->body = choose_body(bot);
    if (bot->body) tum_client_request(bot->client, on_body, bot, "body.info", "{body: %u}", bot->body);

    const char *format = plan->packed ? "packed" : "plain";
    if (!plan->radius)
        tum_client_request(bot->client, on_subscription, bot, "subscribe", "{rate: %f, format: %s}", plan->rate,
                           format);
    else if (bot->body)
        tum_client_request(bot->client, on_subscription, bot, "subscribe",
                           "{rate: %f, format: %s, area: {follow: %u, radius: %f}}", plan->rate, format, bot->body,
                           plan->radius);
    else
        tum_client_request(bot->client, on_subscription, bot, "subscribe",
                           "{rate: %f, format: %s, area: {center: [0, 0, 0], radius: %f}}", plan->rate, format,
                           plan->radius);
}

// On a cluster the client soon gives one descriptor that stands for all its later sockets.
static void watch_socket(tum_load_bot *bot) {
    const tum_client *client = bot->client;
    uint32_t events = EPOLLIN | (tum_client_wants_write(client) ? EPOLLOUT : 0);
    int socket = tum_client_socket(client);
    bool is_new =
        socket != bot->watched_socket || (!client->follow && bot->watched_attempt != client->channel.attempts);
    if (!is_new && events == bot->watched_events) return;
    if (is_new && bot->watched_attempt == client->channel.attempts)
        epoll_ctl(bot->context->epoll, EPOLL_CTL_DEL, client->channel.socket, NULL);
    epoll_ctl(bot->context->epoll, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, socket,
              &(struct epoll_event){.events = events, .data.ptr = bot});
    bot->watched_socket = socket;
    bot->watched_events = events;
    bot->watched_attempt = client->channel.attempts;
}

// With a small buffer the server finds the socket blocked at once, as it would over a dead connection.
static void stall(tum_load_bot *bot) {
    setsockopt(bot->client->channel.socket, SOL_SOCKET, SO_RCVBUF, &(int){4096}, sizeof(int));
    epoll_ctl(bot->context->epoll, EPOLL_CTL_DEL, tum_client_socket(bot->client), NULL);
}

void tum_load_bot_connect(tum_load_bot *bot) {
    assert(!bot->client && !bot->verifier);
    tum_load_context *context = bot->context;
    *bot = (tum_load_bot){.context = context, .index = bot->index};

    tum_client_options options = context->plan->connection;
    const char *copy = tum_load_copy_name(context->target, bot->index % context->plan->worlds);
    if (copy) options.world = copy;
    options.avatar = context->target->has_avatars;
    options.timeout_s = TUM_LOAD_JOIN_TIMEOUT_S;
    options.user = bot;
    options.on_snapshot = on_snapshot;
    options.on_refusal = on_refusal;
    options.on_notice = on_notice;

    tum_client_error error;
    bot->client = tum_client_open_with_trust(&options, context->target->trust, &error);
    if (!bot->client) {
        tum_load_bot_drop(bot, &error);
        return;
    }

    if (bot->index < context->plan->verifiers && !is_stalled(bot))
        bot->verifier = tum_load_verifier_new(bot->client, context->plan, context->target, context->result);
    else
        bot->client->on_raw_snapshot = on_raw_snapshot;
    context->waiting++;
    context->alive += !is_stalled(bot);
    watch_socket(bot);
}

void tum_load_bot_disconnect(tum_load_bot *bot) {
    if (!bot->client) return;

    // An overdue command is recorded with the time that it has waited so far. Otherwise a server that stalled would
    // lose its worst latencies whenever a client disconnected.
    acknowledge(bot, UINT64_MAX, tum_client_now_s(), 2 / bot->context->plan->rate);
    assert(bot->has_full_view || bot->context->waiting > 0);
    bot->context->waiting -= !bot->has_full_view;
    bot->context->alive -= !is_stalled(bot);
    tum_client_free(bot->client);
    tum_load_verifier_free(bot->verifier);
    bot->client = NULL;
    bot->verifier = NULL;
    bot->subscribed = false;
}

void tum_load_bot_drop(tum_load_bot *bot, const tum_client_error *why) {
    if (!bot->context->result->dropped++) bot->context->result->first_drop = *why;
    tum_load_bot_disconnect(bot);
}

void tum_load_bot_serve(tum_load_bot *bot) {
    if (!bot->client) return;
    bool open = tum_client_poll(bot->client, 0);
    uint64_t received = bot->client->channel.bytes_received;
    if (is_measured(bot->context, tum_client_now_s())) bot->context->result->bytes += received - bot->bytes_counted;
    bot->bytes_counted = received;
    if (!open) {
        tum_load_bot_drop(bot, tum_client_last_error(bot->client));
        return;
    }

    if (!bot->sent_subscribe && tum_client_is_ready(bot->client)) subscribe(bot);
    if (is_stalled(bot) && bot->has_full_view)
        stall(bot);
    else
        watch_socket(bot);
}

void tum_load_bot_check(tum_load_bot *bot, double now_s) {
    if (!bot->client || (is_stalled(bot) && bot->has_full_view)) return;
    if (now_s - bot->client->checked_s >= 1) tum_load_bot_serve(bot);
}

static uint64_t send_command(tum_load_bot *bot) {
    // On a cluster, a client that was away for long gets a new avatar.
    if (bot->context->target->has_avatars) bot->body = tum_client_avatar(bot->client);
    double angle = 2 * M_PI * erand48(bot->context->random);
    double x = cos(angle);
    double z = sin(angle);
    if (bot->is_character)
        return tum_client_send(bot->client, "character.move", "{body: %u, velocity: [%f, 0, %f]}", bot->body,
                               walking_speed * x, walking_speed * z);
    if (!(bot->mass > 0)) return tum_client_send(bot->client, "ping", NULL);
    double force = push_per_kg * bot->mass;
    return tum_client_send(bot->client, "body.force", "{body: %u, force: [%f, 0, %f]}", bot->body, force * x,
                           force * z);
}

void tum_load_bot_command(tum_load_bot *bot, double due_s) {
    if (!bot->subscribed) return;
    tum_load_context *context = bot->context;
    uint64_t seq = send_command(bot);
    if (!seq) {
        // The connection has failed, or the server has stopped reading it. It may have said why.
        tum_load_bot_serve(bot);
        if (bot->client) tum_load_bot_drop(bot, tum_client_last_error(bot->client));
        return;
    }

    if (seq == 1) bot->first_due_s = due_s;
    // The same expression as in `acknowledge`, so that both agree on whether the command is measured.
    if (is_measured(context, bot->first_due_s + (double)(seq - 1) / context->plan->commands)) {
        context->unacknowledged++;
        tum_latencies_add(&context->result->late, 1000 * (tum_client_now_s() - due_s));
    }
    watch_socket(bot);
}
