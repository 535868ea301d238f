// Opening, polling and closing a client, and its getters.
#include <math.h>

#include "clients/c/internal.h"
#include "clients/c/support.h"

enum { CONNECT_TIMEOUT_S = 10, CLOSE_TIMEOUT_S = 1, MAX_READS_PER_POLL = 256, DEFAULT_TICK_RATE = 60 };
enum { SILENCE_TIMEOUT_S = 10, MIN_SILENCE_TIMEOUT_S = 2 }; // heartbeats may be a second apart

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

static void send_deferred(tum_client *client) {
    tum_put_raw(&client->channel.out, client->deferred.data, client->deferred.size);
    tum_writer_free(&client->deferred);
}

static void on_joined(void *user, const tum_data *result, const tum_client_error *error) {
    (void)result;
    tum_client *client = user;
    if (error) {
        tum_client_disconnect(client, error);
        return;
    }
    send_deferred(client);
    client->ready = true;
}

// Not by tum_client_send, which would use up a `seq`.
static void ask_for_heartbeat(tum_client *client) {
    tum_put_notification(&client->channel.out, "ping");
    tum_put_bool(tum_key(tum_begin_map(&client->channel.out), "heartbeat"), true);
}

static void on_welcome(void *user, const tum_data *result, const tum_client_error *error) {
    tum_client *client = user;
    client->welcome = tum_data_copy(result);
    client->has_heartbeat = tum_data_bool(tum_data_get(result, "heartbeat"));
    if (client->has_heartbeat) ask_for_heartbeat(client);

    const tum_pending_request *next = tum_client_oldest_pending(client);
    bool join_follows = next && next->reply == on_joined;
    if (error || !join_follows) on_joined(client, result, error);
}

static tum_client *fail_open(tum_client *client, tum_client_error *error) {
    if (error) *error = client->error;
    tum_client_free(client);
    return NULL;
}

tum_client *tum_client_open_with_trust(const tum_client_options *options, SSL_CTX *trust, tum_client_error *error) {
    tum_client *client = tum_client_new(options);
    if (!tum_channel_open(&client->channel, options->address ? options->address : TUM_DEFAULT_ADDRESS, trust,
                          &client->error))
        return fail_open(client, error);

    tum_client_request(client, on_welcome, client, "hello", "{protocol: %d, token: %s}", TUM_PROTOCOL_VERSION,
                       options->token);
    if (options->world || options->avatar)
        tum_client_request(client, on_joined, client, "world.join", "{name: %s, avatar: %p}", options->world,
                           TUM_BOOL(options->avatar));
    // The client isn't ready, so those two were deferred like any command. They alone go out now.
    send_deferred(client);
    return client;
}

tum_client *tum_client_open(const tum_client_options *options, tum_client_error *error) {
    tum_client_error ignored;
    if (!error) error = &ignored;
    static const tum_client_options defaults;
    if (!options) options = &defaults;

    SSL_CTX *trust;
    if (!tum_channel_load_trust(options->address, options->ca_file, &trust, error)) return NULL;
    tum_client *client = tum_client_open_with_trust(options, trust, error);
    tum_tls_release_trust(trust);
    return client;
}

static double connect_timeout_s(const tum_client *client) {
    return client->options.timeout_s > 0 ? client->options.timeout_s : CONNECT_TIMEOUT_S;
}

static bool time_out(tum_client *client, double timeout_s) {
    tum_client_error error;
    tum_client_fail(&error, "timeout", "no answer from %s within %g s%s", client->channel.address, timeout_s,
                    tum_channel_hint(&client->channel));
    return tum_client_disconnect(client, &error);
}

tum_client *tum_client_connect(const tum_client_options *options, tum_client_error *error) {
    tum_client *client = tum_client_open(options, error);
    if (!client) return NULL;

    double timeout_s = connect_timeout_s(client);
    double deadline_s = tum_client_now_s() + timeout_s;
    while (!client->ready && tum_client_now_s() < deadline_s)
        if (!tum_client_poll(client, deadline_s - tum_client_now_s())) return fail_open(client, error);
    if (client->ready) return client;
    time_out(client, timeout_s);
    return fail_open(client, error);
}

void tum_client_free(tum_client *client) {
    tum_client_error closed;
    tum_client_fail(&closed, "connection", "the client was closed");
    tum_client_disconnect(client, &closed);
    assert(client->answered == client->requested);

    tum_mirror_clear(&client->mirror);
    tum_writer_free(&client->channel.in);
    tum_writer_free(&client->deferred);
    tum_writer_free(&client->decoded);
    free(client->pending);
    free(client->welcome);
    free(client->result);
    free(client);
}

void tum_client_close(tum_client *client) {
    if (!client) return;
    // Closing a socket with unread snapshots resets it, and the server would lose the commands it has yet to read.
    // The response to a ping shows that it has read them all.
    if (client->answered_seq != client->seq || client->answered != client->requested) {
        client->options = (tum_client_options){
            .timeout_s = CLOSE_TIMEOUT_S, .user = client->options.user, .on_refusal = client->options.on_refusal};
        tum_client_call(client, "ping", NULL);
    }
    tum_client_free(client);
}

static bool flush(tum_client *client) {
    tum_client_error error;
    return tum_channel_flush(&client->channel, &error) || tum_client_disconnect(client, &error);
}

void tum_client_set_silence_timeout(tum_client *client, double seconds) {
    client->silence_timeout_s = fmax(seconds, MIN_SILENCE_TIMEOUT_S);
}

// A server without heartbeats is silent while it runs a long command. Responses come in order, so that may be the
// cause whenever the oldest pending request is the user's.
static bool may_be_busy(const tum_client *client) {
    const tum_pending_request *oldest = tum_client_oldest_pending(client);
    return client->ready && !client->has_heartbeat && oldest && !oldest->is_own_ping;
}

// Times out a server that has been silent too long. Call it after reading. Returns false if the client is lost.
static bool check_silence(tum_client *client) {
    double now_s = tum_client_now_s();
    if (client->channel.bytes_received != client->checked_bytes || may_be_busy(client))
        client->silent_s = 0;
    else
        client->silent_s += fmin(now_s - client->checked_s, client->silence_timeout_s / TUM_SILENCE_INTERVALS);
    client->checked_s = now_s;
    client->checked_bytes = client->channel.bytes_received;

    double timeout_s = client->silence_timeout_s;
    if (!client->ready) timeout_s = fmax(timeout_s, connect_timeout_s(client));
    return client->silent_s < timeout_s || time_out(client, timeout_s);
}

bool tum_client_poll(tum_client *client, double timeout_s) {
    if (client->lost) return false;
    if (client->in_handler) return true;
    if (!flush(client)) return false;

    double longest_wait_s = client->silence_timeout_s / TUM_SILENCE_INTERVALS;
    bool more = !(timeout_s > 0) || tum_channel_wait(&client->channel, fmin(timeout_s, longest_wait_s));
    for (int reads = 0; more && reads < MAX_READS_PER_POLL; reads++) {
        tum_client_error error;
        bool open = tum_channel_read(&client->channel, &more, &error);
        if (!tum_client_process_input(client)) return false;
        if (!open) return tum_client_disconnect(client, client->close_reason.code[0] ? &client->close_reason : &error);
    }

    if (!check_silence(client)) return false;
    tum_client_send_acks_and_pings(client);
    return flush(client);
}

int tum_client_socket(const tum_client *client) { return client->channel.socket; }
bool tum_client_wants_write(const tum_client *client) { return tum_channel_wants_write(&client->channel); }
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
    double delay_s = 2 / client->snapshot_rate;
    return tum_clock_render_tick(&client->clock, tum_client_now_s(), delay_s, (double)client->mirror.tick);
}
