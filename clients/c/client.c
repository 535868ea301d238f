// A client's life: opening, polling and closing; and what it knows.
#include <math.h>

#include "clients/c/session.h"
#include "clients/c/support.h"

enum { CONNECT_TIMEOUT_S = 10, CLOSE_TIMEOUT_S = 1, MAX_READS_PER_POLL = 256, DEFAULT_TICK_RATE = 60 };
enum { SILENCE_TIMEOUT_S = 10, LEAST_SILENCE_TIMEOUT_S = 2 }; // heartbeats may be a second apart

tum_client *tum_session_new(const tum_client_options *options) {
    tum_client *client = tum_client_alloc(1, sizeof *client);
    client->options = *options;
    client->options.address = client->options.token = client->options.world = client->options.ca_file = NULL;
    client->link.socket = -1;
    client->snapshot_rate = TUM_DEFAULT_SNAPSHOT_RATE;
    client->clock.nominal_rate = DEFAULT_TICK_RATE;
    client->silence_timeout_s = SILENCE_TIMEOUT_S;
    client->checked_s = tum_client_now_s();
    return client;
}

static void release_held(tum_client *client) {
    tum_put_raw(&client->link.out, client->held.data, client->held.size);
    tum_writer_free(&client->held);
}

static void take_entry(void *user, const tum_data *result, const tum_client_error *error) {
    (void)result;
    tum_client *client = user;
    if (error) {
        tum_session_lose(client, error);
        return;
    }
    release_held(client);
    client->ready = true;
}

// Not by tum_client_send, which would use up a `seq`.
static void ask_for_heartbeat(tum_client *client) {
    tum_put_notification(&client->link.out, "ping");
    tum_put_bool(tum_key(tum_begin_map(&client->link.out), "heartbeat"), true);
}

static void take_welcome(void *user, const tum_data *result, const tum_client_error *error) {
    tum_client *client = user;
    client->welcome = tum_data_copy(result);
    client->has_heartbeat = tum_data_bool(tum_data_get(result, "heartbeat"));
    if (client->has_heartbeat) ask_for_heartbeat(client);
    bool join_follows = client->answered < client->requested &&
                        client->awaited[client->answered % client->awaited_capacity].reply == take_entry;
    if (error || !join_follows) take_entry(client, result, error);
}

static tum_client *give_up(tum_client *client, tum_client_error *error) {
    if (error) *error = client->error;
    tum_session_free(client);
    return NULL;
}

tum_client *tum_session_open(const tum_client_options *options, SSL_CTX *trust, tum_client_error *error) {
    tum_client *client = tum_session_new(options);
    if (!tum_link_open(&client->link, options->address ? options->address : TUM_DEFAULT_ADDRESS, trust, &client->error))
        return give_up(client, error);
    tum_client_request(client, take_welcome, client, "hello", "{protocol: %d, token: %s}", TUM_PROTOCOL_VERSION,
                       options->token);
    if (options->world || options->avatar)
        tum_client_request(client, take_entry, client, "world.join", "{name: %s, avatar: %p}", options->world,
                           TUM_BOOL(options->avatar));
    release_held(client);
    return client;
}

tum_client *tum_client_open(const tum_client_options *options, tum_client_error *error) {
    tum_client_error unread;
    if (!error) error = &unread;
    static const tum_client_options defaults;
    if (!options) options = &defaults;
    SSL_CTX *trust;
    if (!tum_link_trust(options->address, options->ca_file, &trust, error)) return NULL;
    tum_client *client = tum_session_open(options, trust, error);
    tum_tls_release_trust(trust);
    return client;
}

static double connect_timeout_s(const tum_client *client) {
    return client->options.timeout_s > 0 ? client->options.timeout_s : CONNECT_TIMEOUT_S;
}

static bool time_out(tum_client *client, double timeout_s) {
    tum_client_error error;
    tum_client_fail(&error, "timeout", "no answer from %s within %g s%s", client->link.address, timeout_s,
                    tum_link_hint(&client->link));
    return tum_session_lose(client, &error);
}

tum_client *tum_client_connect(const tum_client_options *options, tum_client_error *error) {
    tum_client *client = tum_client_open(options, error);
    if (!client) return NULL;
    double timeout_s = connect_timeout_s(client);
    double deadline_s = tum_client_now_s() + timeout_s;
    while (!client->ready && tum_client_now_s() < deadline_s)
        if (!tum_client_poll(client, deadline_s - tum_client_now_s())) return give_up(client, error);
    if (client->ready) return client;
    time_out(client, timeout_s);
    return give_up(client, error);
}

void tum_session_free(tum_client *client) {
    tum_client_error closed;
    tum_client_fail(&closed, "connection", "the client was closed");
    tum_session_lose(client, &closed);
    tum_mirror_clear(&client->mirror);
    tum_writer_free(&client->link.in);
    tum_writer_free(&client->held);
    tum_writer_free(&client->decoded);
    free(client->awaited);
    free(client->welcome);
    free(client->result);
    free(client);
}

void tum_client_close(tum_client *client) {
    if (!client) return;
    // Closing a socket with unread snapshots resets it, and the server would lose the commands it has yet to read.
    if (client->answered_seq != client->seq || client->answered != client->requested) {
        client->options = (tum_client_options){
            .timeout_s = CLOSE_TIMEOUT_S, .user = client->options.user, .on_refusal = client->options.on_refusal};
        tum_client_call(client, "ping", NULL);
    }
    tum_session_free(client);
}

static bool flush(tum_client *client) {
    tum_client_error error;
    return tum_link_flush(&client->link, &error) || tum_session_lose(client, &error);
}

void tum_client_set_silence_timeout(tum_client *client, double seconds) {
    client->silence_timeout_s = fmax(seconds, LEAST_SILENCE_TIMEOUT_S);
}

// Responses come in order, so without heartbeats silence says nothing while a caller's request is first in line.
static bool may_be_busy(const tum_client *client) {
    return client->ready && !client->has_heartbeat && client->answered < client->requested &&
           !client->awaited[client->answered % client->awaited_capacity].is_own_ping;
}

// For when all that has come has been read. Returns false if the client is lost.
static bool check_silence(tum_client *client) {
    double now_s = tum_client_now_s();
    if (client->link.bytes_received != client->checked_bytes || may_be_busy(client))
        client->silent_s = 0;
    else
        client->silent_s += fmin(now_s - client->checked_s, client->silence_timeout_s / TUM_SILENCE_PARTS);
    client->checked_s = now_s;
    client->checked_bytes = client->link.bytes_received;
    double timeout_s = client->silence_timeout_s;
    if (!client->ready) timeout_s = fmax(timeout_s, connect_timeout_s(client));
    return client->silent_s < timeout_s || time_out(client, timeout_s);
}

bool tum_client_poll(tum_client *client, double timeout_s) {
    if (client->lost) return false;
    if (client->in_handler) return true;
    if (!flush(client)) return false;
    double longest_wait_s = client->silence_timeout_s / TUM_SILENCE_PARTS;
    bool more = !(timeout_s > 0) || tum_link_wait(&client->link, fmin(timeout_s, longest_wait_s));
    for (int reads = 0; more && reads < MAX_READS_PER_POLL; reads++) {
        tum_client_error error;
        bool open = tum_link_read(&client->link, &more, &error);
        if (!tum_session_digest(client)) return false;
        if (!open) return tum_session_lose(client, client->farewell.code[0] ? &client->farewell : &error);
    }
    if (!check_silence(client)) return false;
    tum_session_keep_up(client);
    return flush(client);
}

int tum_client_socket(const tum_client *client) { return client->link.socket; }
bool tum_client_wants_write(const tum_client *client) { return tum_link_wants_write(&client->link); }
bool tum_client_is_ready(const tum_client *client) { return client->ready; }
bool tum_client_is_lost(const tum_client *client) { return client->lost; }
const tum_client_error *tum_client_last_error(const tum_client *client) { return &client->error; }
const tum_data *tum_client_welcome(const tum_client *client) { return client->welcome; }
uint32_t tum_client_avatar(const tum_client *client) { return client->avatar; }

bool tum_client_mirror_is_complete(const tum_client *client) { return client->mirror.is_complete; }
size_t tum_client_body_count(const tum_client *client) { return client->mirror.count; }

const tum_client_body *tum_client_body_at(const tum_client *client, size_t index) {
    return tum_mirror_at(&client->mirror, index);
}

const tum_client_body *tum_client_body_by_id(const tum_client *client, uint32_t id) {
    return tum_mirror_find(&client->mirror, id);
}

const tum_client_body *tum_client_body_by_name(const tum_client *client, const char *name) {
    for (size_t i = 0; i < client->mirror.count; i++) {
        const tum_client_body *body = tum_mirror_at(&client->mirror, i);
        if (body->name && !strcmp(body->name, name)) return body;
    }
    return NULL;
}

uint64_t tum_client_tick(const tum_client *client) { return client->mirror.tick; }
uint64_t tum_client_applied_seq(const tum_client *client) { return client->mirror.seq; }
double tum_client_round_trip_s(const tum_client *client) { return tum_clock_round_trip_s(&client->clock); }

double tum_client_server_tick(const tum_client *client) {
    return tum_clock_server_tick(&client->clock, tum_client_now_s());
}

double tum_client_render_tick(tum_client *client) {
    return tum_clock_render_tick(&client->clock, tum_client_now_s(), 2 / client->snapshot_rate,
                                 (double)client->mirror.tick);
}
