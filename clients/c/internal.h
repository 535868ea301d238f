// The inside of a client, for the library's own files, the load tester and the fuzzer.
//
// Nothing that a server sends may fail an assertion. A bad message ends the connection with the code "protocol".
#pragma once
#include <assert.h>

#include "clients/c/channel.h"
#include "clients/c/clock.h"
#include "clients/c/follow.h"
#include "clients/c/mirror.h"
#include "clients/c/session.h"
#include "protocol/scan.h"

enum { TUM_DEFAULT_SNAPSHOT_RATE = 20 };
// The silence timeout is divided into this many intervals. A ping goes out after the first. A gap between two polls
// counts as at most one, since a program that wasn't polling may not yet have written its commands.
enum { TUM_SILENCE_INTERVALS = 4 };

// A request that has had no response yet.
typedef struct {
    tum_client_reply *reply; // NULL if nobody wants the result
    void *user;
    uint64_t seq;    // of the last notification sent before it
    uint64_t resets; // the client's `resets` when it was sent
    bool joins;      // it is a world.join
    bool ends_view;  // it ends or replaces the subscription
    bool subscribes;
    bool is_own; // the library sent it, not the user
} tum_pending_request;

// How libtumble-prediction takes part, so that this library needs none of it. MessagePack is passed undecoded.
typedef struct {
    void (*take_snapshot)(tum_client *client, const uint8_t *snapshot); // once the mirror has
    void (*end_view)(tum_client *client);
    // May change the params of a command that the user has given.
    void (*amend)(tum_client *client, const char *method, tum_writer *params);
    void (*destroy)(tum_client *client);
} tum_client_extension;

struct tum_client {
    tum_client_options options; // without its strings
    // If set, it is given each snapshot's undecoded params, and the mirror and the handlers are bypassed.
    void (*on_raw_snapshot)(void *user, const uint8_t *snapshot);
    tum_client_extension *extension; // or NULL
    tum_channel channel;
    tum_command_queue
        deferred; // commands sent before the client is ready: if the join failed, they'd act on the wrong world
    tum_command_queue sent; // the user's commands whose fate isn't known yet
    tum_scanner scanner;    // of the first message in `channel.in`
    tum_writer decoded;     // holds the tree of the message being handled
    tum_client_error error;
    tum_client_error close_reason; // why the server says it is closing, if it has
    bool ready;                    // hello and any join have succeeded
    bool lost;                     // the connection has ended for good
    bool in_handler;
    bool is_greeted; // this connection's hello has succeeded
    bool has_joined; // a world.join has succeeded, and that world has not been destroyed since

    // For the next connection, on a cluster.
    tum_session session;
    tum_nodes nodes;
    SSL_CTX *trust;
    tum_follow *follow; // NULL unless the server is a node of a cluster
    uint32_t avatar_before_join;
    bool has_one_world;     // a command for another node's world is left to fail with `moved`
    bool serves_another;    // it is in the `others` of another client
    tum_client *next_other; // in that list

    // Responses come in the order of their requests, so this is a ring. Ids count from 1, and request `id` is at
    // (id - 1) % pending_capacity.
    tum_pending_request *pending;
    uint64_t pending_capacity;
    uint64_t requested;    // requests sent
    uint64_t answered;     // responses handled
    uint64_t seq;          // of the last notification that the user gave
    uint64_t written_seq;  // of the last notification sent
    uint64_t answered_seq; // of the last notification that a response shows to have arrived
    tum_data *welcome;     // the result of hello
    tum_data *result;      // of the last tum_client_call
    uint32_t avatar;

    tum_mirror mirror;
    tum_tick_clock clock;
    double snapshot_rate; // a second, as subscribed
    bool subscribed;
    bool acknowledges;        // a subscription has had a `window`, so snapshots need an `ack`
    uint64_t snapshot_number; // of the newest snapshot
    uint64_t acknowledged;    // the number in the last `ack`
    uint64_t resets;          // how many snapshots have had `reset`
    uint32_t resets_due;      // subscriptions that have yet to send theirs; any other means a world.reset
    bool pinging;             // the library's own ping is pending
    double pinged_s;          // when that was sent

    bool has_heartbeat; // the server sends heartbeats while it is busy, so a long command can't explain silence
    double silence_timeout_s;
    double silent_s;        // how long the server has been silent
    double checked_s;       // when `silent_s` was brought up to date
    uint64_t checked_bytes; // bytes received by then
};

// The request that the next response must answer, or NULL if none is pending.
static inline const tum_pending_request *tum_client_oldest_pending(const tum_client *client) {
    assert(client->answered <= client->requested);
    assert(client->requested - client->answered <= client->pending_capacity);
    if (client->answered == client->requested) return NULL;
    return &client->pending[client->answered % client->pending_capacity];
}

// A client with no connection.
tum_client *tum_client_new(const tum_client_options *options);
// As tum_client_open, with certificates that were loaded before.
tum_client *tum_client_open_with_trust(const tum_client_options *options, SSL_CTX *trust, tum_client_error *error);
// As tum_client_connect, but on a cluster it doesn't look for the default world's node.
tum_client *tum_client_connect_to_any_node(const tum_client_options *options, tum_client_error *error);
// Keeps what every connection needs. The security of `address` is the least that any other may have.
void tum_client_set_origin(tum_client *client, const char *address, const char *token, SSL_CTX *trust);
// Starts a connection, and queues its `hello` and `world.join`.
bool tum_client_dial(tum_client *client, const char *address, tum_client_error *error);
// Closes the connection and fails the requests that were sent on it, but leaves the client able to make another.
void tum_client_close_connection(tum_client *client, const tum_client_error *error);

// Queues the command on the connection, ready or not.
void tum_client_write(tum_client *client, const tum_command *command, bool is_own);
// Does so with a request of the library's own, whose `user` is the client.
void tum_client_request_own(tum_client *client, tum_client_reply *reply, const char *method, const char *params, ...)
    TUM_PARAMS(4);
void tum_client_ping(tum_client *client);
// Takes the user's command over, and writes what it can.
void tum_client_queue(tum_client *client, tum_command *command);
// Sends as many of the deferred commands as may go now.
void tum_client_send_deferred(tum_client *client);

tum_client_error tum_client_error_of(const tum_data *fault);
void tum_client_report_refusal(tum_client *client, const tum_client_error *error, const char *method, uint64_t seq);
// Gives the error to the user, as if from the server, and frees the command.
void tum_client_refuse(tum_client *client, tum_command *command, const tum_client_error *error);
// Acts as if the server had sent `left`.
void tum_client_announce_left(tum_client *client);
// Handles each whole message in `channel.in`, and returns false if the client is lost.
bool tum_client_process_input(tum_client *client);
// Ends the connection for the reason in `error`, unless it has ended, and fails every request. Returns false.
bool tum_client_disconnect(tum_client *client, const tum_client_error *error);
// As tum_client_close, without waiting.
void tum_client_free(tum_client *client);
// Queues an `ack` and a `ping` where they are due.
void tum_client_send_acks_and_pings(tum_client *client);
