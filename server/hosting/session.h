// A session is the host's side of a connection, whatever its transport.
//
// At any time a session is idle, or is scheduled on exactly one *executor*: a room, the background pool, or
// an ensemble's job. Only the
// executor touches its RPC, so its commands are applied in order even when they go to different worlds.
//
//   network loop -> input -> messages -> rpc -> (deferred, until its commit ends) -> output -> network loop
#pragma once
#include "protocol/scan.h"
#include "server/commands/input_buffer.h"
#include "server/hosting/rpc.h"
#include "server/replication/replication.h"

typedef struct {
    uint64_t commit;
    size_t end; // of its bytes in `deferred`
} tum_deferred_reply;

struct tum_session {
    tum_host *host;
    atomic_uint references;
    void *connection;           // only for its network loop
    tum_dirty_list *dirty_list; // that loop's
    tum_session *next_dirty;    // under that list's lock

    pthread_mutex_t lock; // over this group
    tum_writer input;     // whole messages
    tum_writer output;
    tum_splice output_splice;
    tum_writer deferred; // a reply that waits for a commit, and all later replies
    TUM_ARRAY(tum_deferred_reply) deferred_replies;
    size_t unsent_bytes;       // of all output that the socket has yet to take
    size_t unsent_reply_bytes; // at most this many of those are replies, and not snapshots
    tum_room *room;            // its world, or the lobby, with a reference; only the executor changes it
    tum_role role;             // a copy of the sender's, for the network loop
    uint64_t hello_count;      // of those that have been answered
    tum_fault *final_fault;    // sent as the notification `final_method`, once its commands are done; or NULL
    const char *final_method;
    bool is_scheduled;     // it has an executor
    bool is_queued_lazily; // its room was not woken for it, and must be if something urgent comes
    bool is_backpressured; // it is idle until the client has read more of its replies
    bool is_dirty;         // it is on its `dirty_list`
    bool awaits_commit;    // it is among the waiters of the host's commits
    bool input_is_full;    // so the network loop has stopped reading
    bool is_finished;

    atomic_bool input_has_ended;
    atomic_bool is_disconnecting; // and the input that has come is dropped
    atomic_bool discards_output;  // since the peer has gone
    atomic_bool socket_is_full;   // it has not taken all that it was given
    atomic_uint uncollected_snapshots;
    atomic_bool wants_heartbeat;

    // Only for its executor.
    tum_session *next_queued; // in a room's scheduler
    tum_sender sender;
    tum_writer messages;    // taken from `input`
    size_t messages_offset; // of the next
    tum_rpc rpc;
    bool used_whole_turn;
    uint64_t quota_spent_until_ns; // its rate limit: see tum_throttle_end_ns
    uint64_t next_subscribe_ns;    // when the first snapshot of its last subscription has been paid for
    uint64_t unreported_seq;       // of a command that ran in another room than its own
    bool has_lasting_forces;
    TUM_ARRAY(tum_room *) other_rooms; // that may have some of them; each with a reference
    TUM_ARRAY(struct tum_ensemble *) ensembles;
    uint32_t last_ensemble; // the id of its newest

    // Only for its room's job.
    bool is_in_world;
    uint32_t client_index; // in the room's `clients`
    tum_subscriber subscriber;
    tum_writer snapshot;
    tum_input_buffer input_buffer;
    uint32_t buffering_index; // in the room's `buffering`, while that has any

    // For the client registry.
    tum_sender shown_sender; // a copy of `sender`, under `lock`
    uint32_t registry_index; // under the registry's lock
};

// In a crowd, a session has left the CPU's cache whenever its turn comes. This asks for the part that threads share.
PREFETCHER tum_session_prefetch(const tum_session *session) { tum_prefetch(session, offsetof(tum_session, sender)); }

// ---- For the network loop

// The caller has one reference.
tum_session *tum_session_open(tum_host *host, tum_dirty_list *dirty_list, void *connection);
void tum_session_release(tum_session *session);

// Queues whole, scanned messages. Unless one `expects_reply`, a running world takes them at its next tick and wakes no
// thread sooner. `buffer`, if not NULL, holds exactly those bytes, and may be swapped for an empty one in place of a
// copy. Returns whether it wants more now; if not, it becomes dirty when it does.
bool tum_session_feed(tum_session *session, const uint8_t *messages, size_t size, tum_writer *buffer,
                      bool expects_reply);
// No more input will come. What has come is applied and answered; then `fault`, if not NULL, is sent as an error.
void tum_session_end(tum_session *session, const tum_fault *fault);
// From any thread: drops the commands that have not started, and sends a notification as its last.
void tum_session_disconnect(tum_session *session, const char *method, const tum_fault *fault);
// The peer has gone: ends it, and drops its output.
void tum_session_abandon(tum_session *session);

typedef struct {
    tum_role role;
    uint64_t hello_count;
    bool wants_input;
    bool input_has_ended;
    bool is_finished; // it has no more output, now or later
} tum_session_status;

// Moves whole messages into `output` if that is empty. `was_dirty` says that it came from tum_dirty_list_take.
tum_session_status tum_session_collect(tum_session *session, tum_writer *output, bool was_dirty);
// Asks for the output that the next tum_session_collect will copy.
void tum_session_prefetch_output(tum_session *session);
// Whether a command is queued or under way, or its reply waits for a commit.
bool tum_session_is_busy(tum_session *session);
// The socket has taken this many collected bytes.
void tum_session_sent(tum_session *session, size_t size);

static inline tum_message_limits tum_limits_of_role(tum_role role) {
    return role >= TUM_ROLE_ADMIN ? TUM_ADMIN_LIMITS : TUM_GUEST_LIMITS;
}

// ---- For its executor

typedef enum {
    TUM_INPUT_READY, // `messages` has one
    TUM_INPUT_NONE,  // the session is now idle, and the caller is no longer its executor
    TUM_INPUT_ENDED,
} tum_input_state;
tum_input_state tum_session_next_input(tum_session *session);
// Before its turn, and some time apart: asks for the fields that a command uses, and then for what those point to.
// Its turn may be in another world than its own, whose thread may be changing `subscriber`, so neither reads that.
void tum_session_prefetch_fields(const tum_session *session);
void tum_session_prefetch_buffers(tum_session *session);

// Empties `reply`. It is sent after all earlier replies, and once `commit` is durable; if that fails, `unavailable` is
// sent in its place. If it is in doubt, the session is closed.
void tum_session_reply(tum_session *session, tum_writer *reply, uint64_t commit);

// Takes over a reference to `room`.
void tum_session_set_room(tum_session *session, tum_room *room);
void tum_session_set_sender(tum_session *session, const tum_sender *sender);
// Tells the network loop that a `hello` has been answered, and of the role that the session now has.
void tum_session_note_hello(tum_session *session);
// After it has left every world. Drops the executor's reference.
void tum_session_finish(tum_session *session);

// ---- For others

// From its room's job. Empties `snapshot`, which waits for no commit and so may overtake replies.
void tum_session_send_snapshot(tum_session *session);
// From tum_commit_end.
void tum_session_on_commit(tum_session *session);

// Empties a buffer, and gives back its memory if it has grown large.
void tum_recycle_buffer(tum_writer *buffer);
