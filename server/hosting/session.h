// A session is the host's side of a connection, whatever its transport.
//
// At any time a session is idle or has one holder: a room, or the kitchen. Only the holder touches its task, so its
// commands are applied in order even when they go to different worlds.
#pragma once
#include "protocol/scan.h"
#include "server/hosting/task.h"
#include "server/replication/replication.h"

typedef struct {
    uint64_t commit;
    size_t end; // in `held`
} tum_held_reply;

struct tum_session {
    tum_host *host;
    atomic_uint references;
    void *connection;          // the network loop's
    tum_session *next_flagged; // under the host's lock

    pthread_mutex_t lock; // over this group
    tum_writer incoming;  // whole messages
    tum_writer outgoing, held;
    TUM_ARRAY(tum_held_reply) held_replies;
    size_t unsent_bytes, unsent_reply_bytes;
    tum_room *home;        // its world, or the lobby; only the holder changes it
    tum_role role;         // the sender's, for the network loop
    uint64_t greetings;    // `hello`s dealt with
    tum_fault *last_words; // sent once its commands are done
    const char *last_method;
    bool is_held, is_queued_lazily, is_stalled, is_flagged, awaits_commit, reader_waits, is_finished;

    atomic_bool has_ended;    // no more input will come
    atomic_bool is_dismissed; // and what came is dropped
    atomic_bool is_deaf;      // output is dropped
    atomic_bool is_blocked;   // the socket has not taken all that it was given
    atomic_uint waiting_snapshots;
    atomic_bool wants_heartbeat;

    // The holder's.
    tum_session *next; // in a room's queue
    tum_sender sender;
    tum_writer working; // messages taken from `incoming`
    size_t working_at;
    tum_task task;
    uint64_t busy_until_ns;     // how far ahead it has spent its share
    uint64_t next_subscribe_ns; // when the first snapshot of its last subscription has been paid for
    uint64_t unnoted_seq;       // of a command that was applied away from home
    bool is_heavy;              // it used up its last turn
    bool has_lasting_pushes;
    TUM_ARRAY(tum_room *) visited; // other worlds that may have them

    // Its home's.
    bool is_member;
    uint32_t member_index;
    tum_subscriber subscriber;
    tum_writer snapshot;
};

// ---- For the network loop

// The caller has one reference.
tum_session *tum_session_open(tum_host *host, void *connection);
void tum_session_release(tum_session *session);

// Queues whole, scanned messages. Unless one `expects_reply`, a running world takes them at its next tick and wakes no
// thread sooner. `buffer`, if not NULL, holds exactly those bytes, and may be swapped for an empty one in place of a
// copy. Returns whether it wants more now; if not, it is flagged when it does.
bool tum_session_feed(tum_session *session, const uint8_t *messages, size_t size, tum_writer *buffer,
                      bool expects_reply);
// No more input will come. What has come is applied and answered; then `fault`, if not NULL, is sent as an error.
void tum_session_end(tum_session *session, const tum_fault *fault);
// From any thread: drops the commands that have not started, and sends a notification as its last.
void tum_session_dismiss(tum_session *session, const char *method, const tum_fault *fault);
// The peer has gone: ends it, and drops its output.
void tum_session_abandon(tum_session *session);

typedef struct {
    tum_role role;
    uint64_t greetings;
    bool wants_input, has_ended;
    bool is_finished; // it has no more output, now or later
} tum_session_news;

// Moves whole messages into `output` if that is empty. `was_flagged` says that it came from tum_host_take_flagged.
tum_session_news tum_session_collect(tum_session *session, tum_writer *output, bool was_flagged);
// Whether a command is queued or under way, or its reply waits for the disk.
bool tum_session_is_busy(tum_session *session);
// The socket has taken this many collected bytes.
void tum_session_sent(tum_session *session, size_t size);

static inline tum_message_limits tum_limits_of_role(tum_role role) {
    return role >= TUM_ROLE_ADMIN ? TUM_ADMIN_LIMITS : TUM_GUEST_LIMITS;
}

// ---- For its holder

typedef enum {
    TUM_INPUT_READY, // `working` has a message
    TUM_INPUT_NONE,  // it is now idle or stalled, and no longer the caller's
    TUM_INPUT_ENDED,
} tum_input;
tum_input tum_session_await_input(tum_session *session);

// These empty the writer. A reply keeps its place behind earlier ones, and waits for `commit` unless that is 0.
void tum_session_reply(tum_session *session, tum_writer *reply, uint64_t commit);
void tum_session_send_snapshot(tum_session *session);
void tum_session_send_committed(tum_session *session);

// Takes over a reference to `home`.
void tum_session_set_home(tum_session *session, tum_room *home);
void tum_session_note_greeting(tum_session *session);
// After it has left every world. Drops the holder's reference.
void tum_session_finish(tum_session *session);

// Empties a buffer, and gives back its memory if it has grown large.
void tum_recycle(tum_writer *buffer);
