#include "clients/load/bot.h"

#include <math.h>
#include <sys/epoll.h>

#include "clients/c/data.h"
#include "clients/c/support.h"

static const double push_per_kg = 6, walking_speed = 3; // N/kg, m/s

void tum_load_count_error(tum_load_result *result, const tum_client_error *error) {
    if (!result->errors++) result->first_error = *error;
}

static bool is_stalled(const tum_load_bot *bot) { return bot->index >= bot->crowd->plan->clients; }
static bool is_measured(const tum_load_crowd *crowd, double time_s) {
    return time_s >= crowd->from_s && time_s < crowd->until_s;
}

// Takes the commands up to `seq` as applied now, and records those that waited for at least `least_s`.
static void acknowledge(tum_load_bot *bot, uint64_t seq, double now_s, double least_s) {
    tum_load_crowd *crowd = bot->crowd;
    for (; bot->acknowledged < seq && bot->acknowledged < bot->client->seq; bot->acknowledged++) {
        double due_s = bot->first_due_s + (double)bot->acknowledged / crowd->plan->commands;
        if (!is_measured(crowd, due_s)) continue;
        crowd->unacknowledged--;
        if (now_s - due_s >= least_s) tum_latencies_add(&crowd->result->ack, 1000 * (now_s - due_s));
    }
}

static void count_snapshot(tum_load_bot *bot, uint64_t tick, uint64_t seq, uint64_t body_updates, bool more) {
    tum_load_crowd *crowd = bot->crowd;
    double now_s = tum_client_now_s();
    if (!bot->has_snapshot) {
        crowd->first_pieces++;
        crowd->waiting -= !more;
        bot->has_snapshot = !more;
    }
    if (bot->index % crowd->plan->worlds == 0 && tick > crowd->first_world_tick) crowd->first_world_tick = tick;
    acknowledge(bot, seq, now_s, 0);
    if (!is_measured(crowd, now_s)) return;
    crowd->result->snapshots++;
    crowd->result->body_updates += body_updates;
}

// A body in the columns of a packed snapshot is usually in its bin too, and must not count twice.
static size_t count_updates(const tum_data *ids, const tum_data *bin) {
    size_t packed = bin && bin->type == TUM_DATA_BYTES ? tum_packed_count(bin->bytes, bin->count) : 0;
    return packed > tum_data_count(ids) ? packed : tum_data_count(ids);
}

// Reads a few headers and decodes nothing: this is what lets one core play a thousand clients.
static void skim_snapshot(void *user, const uint8_t *snapshot) {
    tum_load_bot *bot = user;
    tum_data tick = tum_data_peek(snapshot, "tick"), seq = tum_data_peek(snapshot, "seq");
    tum_data ids = tum_data_peek(snapshot, "ids");
    tum_data packed = bot->crowd->plan->packed ? tum_data_peek(snapshot, "packed") : (tum_data){0};
    tum_data more = bot->has_snapshot ? (tum_data){0} : tum_data_peek(snapshot, "more");
    count_snapshot(bot, (uint64_t)tum_data_integer(&tick), (uint64_t)tum_data_integer(&seq),
                   count_updates(&ids, &packed), tum_data_bool(&more));
}

static void take_snapshot(void *user, const tum_data *snapshot) {
    tum_load_bot *bot = user;
    count_snapshot(bot, tum_client_tick(bot->client), tum_client_applied_seq(bot->client),
                   count_updates(tum_data_get(snapshot, "ids"), tum_data_get(snapshot, "packed")),
                   !tum_client_mirror_is_complete(bot->client));
    tum_load_verifier_snapshot(bot->verifier, snapshot);
}

static void take_refusal(void *user, const tum_client_error *error, const char *method, uint64_t seq) {
    (void)method, (void)seq;
    tum_load_count_error(((tum_load_bot *)user)->crowd->result, error);
}

static void take_notice(void *user, const char *method, const tum_data *params) {
    (void)params;
    if (strcmp(method, "left") != 0) return;
    tum_client_error error;
    tum_client_fail(&error, "not_found", "the world was destroyed");
    tum_session_lose(((tum_load_bot *)user)->client, &error);
}

static void take_body(void *user, const tum_data *info, const tum_client_error *error) {
    tum_load_bot *bot = user;
    if (error) tum_session_lose(bot->client, error);
    const char *motion = tum_data_text(tum_data_get(info, "motion"));
    bot->is_character = motion && !strcmp(motion, "character");
    bot->mass = tum_data_number(tum_data_get(info, "mass"));
}

static void take_subscription(void *user, const tum_data *result, const tum_client_error *error) {
    tum_load_bot *bot = user;
    if (error) tum_session_lose(bot->client, error);
    bot->subscribed = result;
}

// Bodies are dealt evenly through the world, so that the areas around them are too.
static uint32_t choose_body(const tum_load_bot *bot) {
    const tum_load_stage *stage = bot->crowd->stage;
    if (!stage->body_count) return tum_client_avatar(bot->client);
    uint64_t clients = bot->crowd->plan->clients;
    return stage->bodies[bot->index % clients * stage->body_count / clients];
}

static void introduce(tum_load_bot *bot) {
    const tum_load_plan *plan = bot->crowd->plan;
    bot->introduced = true;
    bot->body = choose_body(bot);
    if (bot->body) tum_client_request(bot->client, take_body, bot, "body.info", "{body: %u}", bot->body);
    const char *format = plan->packed ? "packed" : "plain";
    if (!plan->radius)
        tum_client_request(bot->client, take_subscription, bot, "subscribe", "{rate: %f, format: %s}", plan->rate,
                           format);
    else if (bot->body)
        tum_client_request(bot->client, take_subscription, bot, "subscribe",
                           "{rate: %f, format: %s, area: {follow: %u, radius: %f}}", plan->rate, format, bot->body,
                           plan->radius);
    else
        tum_client_request(bot->client, take_subscription, bot, "subscribe",
                           "{rate: %f, format: %s, area: {center: [0, 0, 0], radius: %f}}", plan->rate, format,
                           plan->radius);
}

static void watch_socket(tum_load_bot *bot) {
    uint32_t events = EPOLLIN | (tum_client_wants_write(bot->client) ? EPOLLOUT : 0);
    bool is_new = bot->watched_attempt != bot->client->link.attempts;
    if (!is_new && events == bot->watched_events) return;
    epoll_ctl(bot->crowd->epoll, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, tum_client_socket(bot->client),
              &(struct epoll_event){.events = events, .data.ptr = bot});
    bot->watched_events = events;
    bot->watched_attempt = bot->client->link.attempts;
}

// With a small buffer the server finds the socket blocked at once, as it would over a dead link.
static void stall(tum_load_bot *bot) {
    setsockopt(tum_client_socket(bot->client), SOL_SOCKET, SO_RCVBUF, &(int){4096}, sizeof(int));
    epoll_ctl(bot->crowd->epoll, EPOLL_CTL_DEL, tum_client_socket(bot->client), NULL);
}

void tum_load_bot_connect(tum_load_bot *bot) {
    tum_load_crowd *crowd = bot->crowd;
    *bot = (tum_load_bot){.crowd = crowd, .index = bot->index};
    tum_client_options options = crowd->plan->connection;
    const char *copy = tum_load_copy_name(crowd->stage, bot->index % crowd->plan->worlds);
    if (copy) options.world = copy;
    options.avatar = crowd->stage->has_avatars;
    options.timeout_s = TUM_LOAD_JOIN_TIMEOUT_S;
    options.user = bot;
    options.on_snapshot = take_snapshot;
    options.on_refusal = take_refusal;
    options.on_notice = take_notice;
    tum_client_error error;
    bot->client = tum_session_open(&options, crowd->stage->trust, &error);
    if (!bot->client) {
        tum_load_bot_drop(bot, &error);
        return;
    }
    if (bot->index < crowd->plan->verifiers && !is_stalled(bot))
        bot->verifier = tum_load_verifier_new(bot->client, crowd->plan, crowd->stage, crowd->result);
    else
        bot->client->skim = skim_snapshot;
    crowd->waiting++;
    crowd->alive += !is_stalled(bot);
    watch_socket(bot);
}

void tum_load_bot_disconnect(tum_load_bot *bot) {
    if (!bot->client) return;
    // A command that is already overdue counts for the time that it has waited, or a stall could hide here.
    acknowledge(bot, UINT64_MAX, tum_client_now_s(), 2 / bot->crowd->plan->rate);
    bot->crowd->waiting -= !bot->has_snapshot;
    bot->crowd->alive -= !is_stalled(bot);
    tum_session_free(bot->client);
    tum_load_verifier_free(bot->verifier);
    bot->client = NULL;
    bot->verifier = NULL;
    bot->subscribed = false;
}

void tum_load_bot_drop(tum_load_bot *bot, const tum_client_error *why) {
    if (!bot->crowd->result->dropped++) bot->crowd->result->first_drop = *why;
    tum_load_bot_disconnect(bot);
}

void tum_load_bot_serve(tum_load_bot *bot) {
    if (!bot->client) return;
    bool open = tum_client_poll(bot->client, 0);
    uint64_t received = bot->client->link.bytes_received;
    if (is_measured(bot->crowd, tum_client_now_s())) bot->crowd->result->bytes += received - bot->bytes_counted;
    bot->bytes_counted = received;
    if (!open) {
        tum_load_bot_drop(bot, tum_client_last_error(bot->client));
        return;
    }
    if (!bot->introduced && tum_client_is_ready(bot->client)) introduce(bot);
    if (is_stalled(bot) && bot->has_snapshot)
        stall(bot);
    else
        watch_socket(bot);
}

void tum_load_bot_check(tum_load_bot *bot, double now_s) {
    if (!bot->client || (is_stalled(bot) && bot->has_snapshot)) return;
    if (now_s - bot->client->checked_s >= 1) tum_load_bot_serve(bot);
}

static uint64_t send_command(tum_load_bot *bot) {
    double angle = 2 * M_PI * erand48(bot->crowd->random), x = cos(angle), z = sin(angle);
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
    tum_load_crowd *crowd = bot->crowd;
    uint64_t seq = send_command(bot);
    if (!seq) {
        // The connection has failed, or the server has stopped reading it. It may have said why.
        tum_load_bot_serve(bot);
        if (bot->client) tum_load_bot_drop(bot, tum_client_last_error(bot->client));
        return;
    }
    if (seq == 1) bot->first_due_s = due_s;
    // As `acknowledge` will work it out, to the last bit.
    if (is_measured(crowd, bot->first_due_s + (double)(seq - 1) / crowd->plan->commands)) {
        crowd->unacknowledged++;
        tum_latencies_add(&crowd->result->late, 1000 * (tum_client_now_s() - due_s));
    }
    watch_socket(bot);
}
