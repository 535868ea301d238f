// Opening, polling and closing a client, and its getters.
#include <math.h>
#include <poll.h>

#include "clients/c/data.h"
#include "clients/c/internal.h"
#include "clients/c/support.h"

enum { CONNECT_TIMEOUT_S = 10, CLOSE_TIMEOUT_S = 1, MAX_READS_PER_POLL = 256, DEFAULT_TICK_RATE = 60 };
enum { SILENCE_TIMEOUT_S = 10, MIN_SILENCE_TIMEOUT_S = 2 }; // heartbeats may be a second apart
enum { LONGEST_CLUSTER_WAIT_S = 1 }; // so that a node that doesn't answer `hello` is given up in time

tum_client *tum_client_new(const tum_client_options *options) {
    tum_client *client = tum_client_alloc(1, sizeof *client);
    client->options = *options;
    // The caller's strings need not outlive this call.
    client->options.address = NULL;
    client->options.token = NULL;
    client->options.world = NULL;
    client->options.ca_file = NULL;

    client->channel.socket = -1;
    client->snapshot_rate = TUM_DEFAULT_SNAPSHOT_RATE;
    client->clock.nominal_rate = DEFAULT_TICK_RATE;
    client->silence_timeout_s = SILENCE_TIMEOUT_S;
    client->checked_s = tum_client_now_s();
    return client;
}

static tum_client *fail_open(tum_client *client, tum_client_error *error) {
    if (error) *error = client->error;
    tum_client_free(client);
    return NULL;
}

static tum_client *open_client(const tum_client_options *options, SSL_CTX *trust, bool needs_world,
                               tum_client_error *error) {
    tum_client *client = tum_client_new(options);
    const char *address = options->address ? options->address : TUM_DEFAULT_ADDRESS;
    tum_client_set_origin(client, address, options->token, trust);
    tum_session_set_text(&client->session.world, tum_data_of_text(options->world));
    client->session.wants_avatar = options->avatar;
    client->session.is_in_no_world = !needs_world && !options->world;
    return tum_client_dial(client, address, &client->error) ? client : fail_open(client, error);
}

tum_client *tum_client_open_with_trust(const tum_client_options *options, SSL_CTX *trust, tum_client_error *error) {
    return open_client(options, trust, true, error);
}

static tum_client *load_trust_and_open(const tum_client_options *options, bool needs_world, tum_client_error *error) {
    tum_client_error ignored;
    if (!error) error = &ignored;
    static const tum_client_options defaults;
    if (!options) options = &defaults;

    SSL_CTX *trust;
    if (!tum_channel_load_trust(options->address, options->ca_file, &trust, error)) return NULL;
    tum_client *client = open_client(options, trust, needs_world, error);
    tum_tls_release_trust(trust);
    return client;
}

tum_client *tum_client_open(const tum_client_options *options, tum_client_error *error) {
    return load_trust_and_open(options, true, error);
}

static double connect_timeout_s(const tum_client *client) {
    return client->options.timeout_s > 0 ? client->options.timeout_s : CONNECT_TIMEOUT_S;
}

static tum_client_error timeout_error(const tum_client *client, double timeout_s) {
    tum_client_error error;
    tum_client_fail(&error, "timeout", "no answer from %s within %g s%s", client->channel.address, timeout_s,
                    tum_channel_hint(&client->channel));
    return error;
}

static tum_client *wait_until_ready(tum_client *client, tum_client_error *error) {
    if (!client) return NULL;
    double timeout_s = connect_timeout_s(client);
    double deadline_s = tum_client_now_s() + timeout_s;
    while (!client->ready && tum_client_now_s() < deadline_s)
        if (!tum_client_poll(client, deadline_s - tum_client_now_s())) return fail_open(client, error);
    if (client->ready) return client;

    tum_client_error late = timeout_error(client, timeout_s);
    if (client->follow && client->follow->cause.code[0])
        tum_client_fail(&late, "unavailable", "no node has served the world for %g s: %s", timeout_s,
                        client->follow->cause.message);
    tum_client_disconnect(client, &late);
    return fail_open(client, error);
}

tum_client *tum_client_connect(const tum_client_options *options, tum_client_error *error) {
    return wait_until_ready(load_trust_and_open(options, true, error), error);
}

tum_client *tum_client_connect_to_any_node(const tum_client_options *options, tum_client_error *error) {
    return wait_until_ready(load_trust_and_open(options, false, error), error);
}

void tum_client_free(tum_client *client) {
    tum_client_error closed;
    tum_client_fail(&closed, "connection", "the client was closed");
    tum_client_disconnect(client, &closed);
    assert(client->answered == client->requested);

    if (client->extension) client->extension->destroy(client);
    tum_mirror_clear(&client->mirror);
    tum_writer_free(&client->channel.in);
    tum_session_free(&client->session);
    // Their replies have run already, as those of pending requests.
    while (client->sent.first) free(tum_commands_pop(&client->sent));
    free(client->follow);
    tum_tls_release_trust(client->trust);
    free(client->nodes.others);
    tum_writer_free(&client->decoded);
    free(client->pending);
    free(client->welcome);
    free(client->result);
    free(client);
}

static bool has_unsent(const tum_client *client) {
    return client->deferred.first || (client->follow && client->follow->refused.first);
}

void tum_client_close(tum_client *client) {
    if (!client) return;
    // Closing a socket with unread snapshots resets it, and the server would lose the commands it has yet to read.
    // The response to a ping shows that it has read them all.
    if (client->answered_seq != client->written_seq || client->answered != client->requested || has_unsent(client)) {
        client->options = (tum_client_options){
            .timeout_s = CLOSE_TIMEOUT_S, .user = client->options.user, .on_refusal = client->options.on_refusal};
        tum_client_call(client, "ping", NULL);
    }
    if (client->follow) tum_other_worlds_close(client, true);
    tum_client_free(client);
}

// On a cluster the client goes on, through another connection.
static void connection_failed(tum_client *client, const tum_client_error *error) {
    if (client->lost) return;
    if (client->follow)
        tum_follow_connection_failed(client, error);
    else
        tum_client_disconnect(client, error);
}

static void flush(tum_client *client) {
    tum_client_error error;
    if (!tum_channel_flush(&client->channel, &error)) connection_failed(client, &error);
    if (client->follow) tum_follow_watch_socket(client);
}

void tum_client_set_silence_timeout(tum_client *client, double seconds) {
    client->silence_timeout_s = fmax(seconds, MIN_SILENCE_TIMEOUT_S);
}

// A server without heartbeats is silent while it runs a long command. Responses come in order, so that may be the
// cause whenever the oldest pending request is the user's.
static bool may_be_busy(const tum_client *client) {
    const tum_pending_request *oldest = tum_client_oldest_pending(client);
    return client->ready && !client->has_heartbeat && oldest && !oldest->is_own;
}

// Times out a server that has been silent too long. Call it after reading.
static void check_silence(tum_client *client) {
    double now_s = tum_client_now_s();
    if (client->channel.bytes_received != client->checked_bytes || may_be_busy(client) || client->channel.socket < 0)
        client->silent_s = 0;
    else
        client->silent_s += fmin(now_s - client->checked_s, client->silence_timeout_s / TUM_SILENCE_INTERVALS);
    client->checked_s = now_s;
    client->checked_bytes = client->channel.bytes_received;

    double timeout_s = client->silence_timeout_s;
    if (!client->ready && !client->follow) timeout_s = fmax(timeout_s, connect_timeout_s(client));
    if (client->silent_s < timeout_s) return;
    tum_client_error error = timeout_error(client, timeout_s);
    connection_failed(client, &error);
}

// Returns whether there may be something to read.
static bool wait_for_input(const tum_client *client, double timeout_s) {
    if (!(timeout_s > 0)) return true;
    timeout_s = fmin(timeout_s, client->silence_timeout_s / TUM_SILENCE_INTERVALS);
    if (!client->follow) return tum_channel_wait(&client->channel, timeout_s);
    if (client->follow->unsendable.first) return true;
    struct pollfd watch = {.fd = client->follow->epoll, .events = POLLIN};
    return poll(&watch, 1, (int)ceil(1000 * fmin(timeout_s, LONGEST_CLUSTER_WAIT_S))) > 0;
}

static void read_input(tum_client *client) {
    bool more = true;
    for (int reads = 0; more && reads < MAX_READS_PER_POLL; reads++) {
        tum_client_error error;
        bool open = tum_channel_read(&client->channel, &more, &error);
        if (!tum_client_process_input(client)) return;
        if (open) continue;
        connection_failed(client, client->close_reason.code[0] ? &client->close_reason : &error);
        return;
    }
}

bool tum_client_poll(tum_client *client, double timeout_s) {
    if (client->lost) return false;
    if (client->in_handler) return true;
    flush(client);
    if (!client->lost && wait_for_input(client, timeout_s)) read_input(client);
    if (!client->lost) check_silence(client);
    if (!client->lost && client->follow) tum_other_worlds_poll(client);
    if (!client->lost && client->follow) tum_follow_advance(client);
    if (client->lost) return false;

    if (client->follow && client->follow->is_behind)
        client->follow->is_behind = tum_channel_has_input(&client->channel);
    tum_client_send_deferred(client);
    tum_client_send_acks_and_pings(client);
    flush(client);
    return !client->lost;
}

int tum_client_socket(const tum_client *client) {
    return client->follow ? client->follow->epoll : client->channel.socket;
}

bool tum_client_wants_write(const tum_client *client) {
    return !client->follow && tum_channel_wants_write(&client->channel);
}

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

const tum_data *tum_client_match_state(const tum_client *client) { return client->mirror.match_state; }
uint64_t tum_client_tick(const tum_client *client) { return client->mirror.tick; }
uint64_t tum_client_applied_seq(const tum_client *client) { return client->mirror.seq; }
double tum_client_round_trip_s(const tum_client *client) { return tum_clock_round_trip_s(&client->clock); }

double tum_client_server_tick(const tum_client *client) {
    return tum_clock_server_tick(&client->clock, tum_client_now_s());
}

double tum_client_render_tick(tum_client *client) {
    double delay_s = 2 / client->snapshot_rate;
    return tum_clock_render_tick(&client->clock, tum_client_now_s(), delay_s, (double)client->mirror.tick);
}
