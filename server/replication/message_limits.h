// The limits on the messages that players send to a world's admins.
//
// Each player has a rate. Beyond that, an admin that falls behind is never closed for it and loses nothing, so the
// senders must be held back instead. The *backlog* is the messages that some admin has yet to be sent; or, while none
// is subscribed, those that `events_since` could still ask for. Once it is large, only players with little in it may
// add to it, so those that flood don't shut out the rest.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"
#include "protocol/errors.h"

enum {
    MESSAGES_PER_SECOND = 60,
    CROWDED_BACKLOG_BYTES = 8 << 20,
    PLAYER_BACKLOG_BYTES = 8 << 10, // that a player may always have in a backlog that isn't full
    MAX_BACKLOG_BYTES = 12 << 20,
};

typedef struct {
    uint64_t spent_until_ns; // of its rate, by the generic cell rate algorithm
    uint64_t backlog_bytes;
    char player[];
} sender_account;

typedef struct {
    sender_account *sender;
    double seconds; // by the clock of the event history
    uint32_t bytes;
} backlog_entry;

// Start from zero.
typedef struct {
    TUM_ARRAY(sender_account *) accounts;
    tum_table by_player;    // from the hash of a name to an index in `accounts`
    uint32_t next_sweep_at; // the count of accounts at which the idle ones are freed

    TUM_ARRAY(backlog_entry) backlog; // oldest first
    uint32_t first;                   // those before it have left
    uint64_t backlog_bytes;
    uint64_t accepted; // messages, ever
} message_limits;

void message_limits_free(message_limits *limits);
// Takes out of the backlog the first `delivered` messages ever accepted, and any from before `seconds`.
void message_limits_settle(message_limits *limits, uint64_t delivered, double seconds);
// Counts a message of `size` bytes, or refuses it with `limit`.
bool message_limits_accept(message_limits *limits, const char *player, size_t size, uint64_t now_ns, double seconds,
                           tum_fault *fault);

// How many of the messages ever accepted have left the backlog.
static inline uint64_t message_limits_settled(const message_limits *limits) {
    return limits->accepted - (limits->backlog.count - limits->first);
}
