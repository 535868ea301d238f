// Who gets which bodies and events, and when. It knows no sockets and no clock: it appends whole messages to writers.
//
// Call everything from the job that owns the world. It is the only caller of tum_world_take_changes.
#pragma once
#include "core/base/memory.h"
#include "core/world/world.h"
#include "protocol/fields.h"
#include "protocol/writer.h"
#include "server/replication/splice.h"

typedef struct tum_replicator tum_replicator;

// One for each connection, for its whole life: start from zero, and keep it at one address.
typedef struct {
    // The host sets these before `subscribe`. If the last three change, it unsubscribes the client.
    void *connection;   // for the host's callbacks
    uint64_t sender;    // the connection's number, as its pushes have it
    const char *player; // the name that its bodies have as `owner`, or NULL
    bool admin;         // gets client_join, client_leave and players' messages
    bool confined;      // is held to view_radius: the role `player`

    // The host keeps these up to date. Under view_radius the client also sees from here, as if it owned a body there.
    bool has_viewpoint;
    dv3 viewpoint;

    // The host keeps this up to date too: the `seq` of the oldest command that waits in its input buffer, or 0.
    uint64_t first_buffered_seq;

    // A part of the snapshot that was just written, or none. The host must take it after each tum_replicator_publish.
    tum_splice splice;

    // Private.
    uint64_t number, acknowledged, seq;
    uint64_t received_seq; // of the last command that has come
    TUM_ARRAY(struct tum_pending_seq) pending;
    struct tum_subscription *subscription;
} tum_subscriber;

static inline bool tum_is_subscribed(const tum_subscriber *subscriber) { return subscriber->subscription; }

typedef struct {
    // Where to append one snapshot now; or NULL to skip it, because the socket hasn't taken what went before. The
    // writer is filled, perhaps by another worker, by the time tum_replicator_publish returns.
    tum_writer *(*open)(void *connection);
    // `open` will soon be called. May be NULL.
    void (*prefetch)(const void *connection);
    // What waits for it has piled up past a limit. It has been unsubscribed: send it the fault and close it.
    void (*too_slow)(void *connection, const tum_fault *fault);
} tum_replication_host;

// The world's settings that concern snapshots.
typedef struct {
    double position_step;   // from TUM_MIN_POSITION_STEP to TUM_MAX_POSITION_STEP, in protocol/packed.h
    uint32_t rotation_bits; // from TUM_MIN_ROTATION_BITS to TUM_MAX_ROTATION_BITS
    double view_radius;     // 0: none
    bool paused;
    const void *data; // the match state, as MessagePack; the replicator makes its own copy
    size_t data_size; // 0: none
} tum_replication_settings;

// `pool` may be NULL.
tum_replicator *tum_replicator_create(tum_world *world, const tum_replication_settings *settings,
                                      const tum_replication_host *host, tum_pool *pool);
// Every client must have left.
void tum_replicator_destroy(tum_replicator *replicator);
// After every world.set, whatever it changed.
void tum_replicator_configure(tum_replicator *replicator, const tum_replication_settings *settings);
// After world.reset, with the world that replaces the old one. The old one may be gone already.
void tum_replicator_reset(tum_replicator *replicator, tum_world *world, const tum_replication_settings *settings);

// Straight after every tum_world_step, before any command.
void tum_replicator_stepped(tum_replicator *replicator);
// Writes the snapshots that are due, and is cheap when none are. In a running world, call it straight after each
// tum_replicator_stepped. In a paused one, call it when the inbox has been applied, and now and then, with `mid_step`,
// during a world.step. In both, call it at the time that the last call returned (0: no need), for clients that had to
// wait.
uint64_t tum_replicator_publish(tum_replicator *replicator, uint64_t now_ns, bool mid_step);

// While `is_short` of time, it skips the snapshots of thousands of bodies that are due to clients other than admins.
void tum_replicator_save_time(tum_replicator *replicator, bool is_short);

// What bounds the memory that clients can make it hold. Until it is told, there is no limit on unsent bytes.
typedef struct {
    uint64_t unsent_bytes; // that wait for all the host's connections now
    uint64_t max_unsent_bytes;
    uint32_t piece_bytes; // about the most that one snapshot spends on bodies that enter; other sizes follow from it
} tum_replication_memory;
enum { TUM_PIECE_BYTES = 1 << 20 }; // nearly 9,000 plain bodies
// Before each tum_replicator_publish.
void tum_replicator_limit_memory(tum_replicator *replicator, const tum_replication_memory *memory);

// Totals since it was made.
typedef struct {
    uint64_t snapshots, bytes, skipped;
    uint64_t large; // snapshots that tum_replicator_save_time would have put off
} tum_replication_totals;
tum_replication_totals tum_replicator_totals(const tum_replicator *replicator);

// ---- Clients

extern const tum_schema tum_subscribe_params, tum_ack_params;

// `params` are what tum_read_map gave for those schemas.
bool tum_subscribe(tum_replicator *replicator, tum_subscriber *client, const tum_value *params, tum_fault *fault);
void tum_unsubscribe(tum_replicator *replicator, tum_subscriber *client);
bool tum_acknowledge(tum_subscriber *client, const tum_value *params, tum_fault *fault);

// After each command that had a `seq` or an `at_tick` (0 for the one it lacked), subscribed or not. A command for
// another world counts in the client's own, with no at_tick. For a batch, give the calls' first and its own last.
void tum_note_command(tum_replicator *replicator, tum_subscriber *client, uint64_t seq, uint64_t at_tick, bool refused);

// A command has just come with this `seq` and `predicted_tick`.
void tum_note_arrival(tum_replicator *replicator, tum_subscriber *client, uint64_t seq, uint64_t predicted_tick);

// When a client leaves the world, or closes. It then holds no memory, and may go on to another world.
void tum_subscriber_leave(tum_replicator *replicator, tum_subscriber *client);

// ---- Events

// Tells admins that a client came or went. `player` may be NULL, and `avatar` 0.
void tum_replicator_announce(tum_replicator *replicator, bool joined, uint64_t client, const char *player,
                             const char *role, tum_id avatar);

// Tells a player of the avatar that an admin has made for it. Its subscriptions name that in place of `former`.
void tum_replicator_replace_avatar(tum_replicator *replicator, const char *player, tum_id former, tum_id avatar);

// Queues a player's message for the admins, and counts them; or refuses, as message_limits.h says.
bool tum_message_admins(tum_replicator *replicator, const char *player, const msgpack_object *data, uint64_t now_ns,
                        uint32_t *recipients, tum_fault *fault);
// Queues an admin's message for the player `to`; or, if that is NULL, for all but `sender`. Returns for how many.
uint32_t tum_message_players(tum_replicator *replicator, const tum_subscriber *sender, const char *admin,
                             const char *to, const msgpack_object *data);

// One event's map, as snapshots and world.step give it.
void tum_put_event(tum_writer *writer, const tum_event *event);

// Whether a body's bounds touch a ball: the test behind `area` and `view_radius`. It reads the world as it is now.
bool tum_body_touches_ball(const tum_world *world, tum_id id, dv3 center, double radius);
