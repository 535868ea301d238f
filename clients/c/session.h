// The inside of a client, for the library's own files, the load tester and the fuzzer.
#pragma once
#include "clients/c/clock.h"
#include "clients/c/link.h"
#include "clients/c/mirror.h"
#include "protocol/scan.h"

enum { TUM_DEFAULT_SNAPSHOT_RATE = 20 };
// The silence timeout is taken in this many parts. A ping goes out after the first, and no gap between polls counts for
// more than one, since a program that wasn't polling may have had commands still to write.
enum { TUM_SILENCE_PARTS = 4 };

typedef struct {
    tum_client_reply *reply; // NULL once its caller has given up
    void *user;
    uint64_t seq;    // the last one sent before it
    uint64_t resets; // as it was sent
    bool joins;      // it is a world.join
    bool ends_view;  // it ends or replaces the subscription
    bool is_own_ping;
} tum_awaited;

struct tum_client {
    tum_client_options options; // less its strings
    // If set, is given each snapshot's scanned bytes in place of the mirror and the handlers.
    void (*skim)(void *user, const uint8_t *snapshot);
    tum_link link;
    tum_writer held;     // commands sent before it is ready: if the join failed, they would act on the wrong world
    tum_scanner scanner; // of the first message in `link.in`
    tum_writer decoded;
    tum_client_error error;
    tum_client_error farewell; // why the server says it is closing, if it has
    bool ready, lost, in_handler;

    // Responses come in the order of their requests: a ring, indexed by id.
    tum_awaited *awaited;
    uint64_t awaited_capacity, answered, requested;
    uint64_t seq, answered_seq; // the last one sent; the last one that a response shows to have arrived
    tum_data *welcome, *result;
    uint32_t avatar;

    tum_mirror mirror;
    tum_tick_clock clock;
    double snapshot_rate;
    bool subscribed, acknowledges, pinging;
    uint64_t number, acknowledged; // of the newest snapshot
    uint64_t resets;               // snapshots that had `reset`
    double pinged_s;

    bool has_heartbeat; // the server says when it is busy, so silence is never a long command
    double silence_timeout_s, silent_s;
    double checked_s; // when `silent_s` was brought up to date
    uint64_t checked_bytes;
};

// A client with no connection.
tum_client *tum_session_new(const tum_client_options *options);
// As tum_client_open, with certificates that were loaded before.
tum_client *tum_session_open(const tum_client_options *options, SSL_CTX *trust, tum_client_error *error);
// Handles each whole message in `link.in`, and returns false if the client is lost.
bool tum_session_digest(tum_client *client);
// Ends the connection for the reason in `error`, unless it has ended, and fails every request. Returns false.
bool tum_session_lose(tum_client *client, const tum_client_error *error);
// As tum_client_close, without waiting.
void tum_session_free(tum_client *client);
// Queues an `ack` and a `ping` where they are due.
void tum_session_keep_up(tum_client *client);
