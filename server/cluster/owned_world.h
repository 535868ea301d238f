// A world that this node owns, or did until lately, and its journal.
#pragma once
#include "server/cluster/history.h"
#include "server/cluster/node.h"
#include "server/journal/recorder.h"

// In the order that a world goes through them. Any may lead to STOPPED.
typedef enum {
    TUM_OWNED_LOADING,
    TUM_OWNED_RUNNING,
    TUM_OWNED_LEAVING, // it is storing its last batch and checkpoint, to be handed over
    TUM_OWNED_STOPPED, // it writes no more. Its room stays, so that its clients can be told where it went.
} tum_owned_state;

// What is to become of a stopped world's room.
typedef enum { TUM_FATE_UNKNOWN, TUM_FATE_DESTROYED, TUM_FATE_MOVED } tum_fate;

struct tum_owned_world {
    tum_recorder recorder; // first, so that the journal's and the sink's functions can cast it
    tum_node *node;
    uint64_t id;
    tum_name name;
    tum_job load_job;

    _Atomic tum_owned_state state;  // changed only with the node's lock held
    _Atomic uint64_t hold_until_ns; // until when commands wait for a handover to end
    _Atomic uint64_t last_doubted;  // commit
    tum_checkpoint_status checkpoints;

    // The loader sets these before the world runs. The last three are then the world's thread's.
    uint64_t epoch;
    uint64_t settled_ns;           // before which it isn't shed
    tum_history_position position; // of what has been submitted
    uint64_t bytes_at_checkpoint;  // the position's `journal_bytes` at the last
    uint64_t checkpoint_bytes;

    // Under the node's lock.
    uint32_t pending;       // its loads, batches and checkpoints that are not yet done with
    uint64_t keep_until_ns; // after a load that failed, so that the next doesn't follow at once
    bool has_instance;
    bool has_submitted_all; // while it is LEAVING
    tum_room *room;         // NULL before its first poll, and after it is closed
    tum_fate fate;
    tum_node_address new_node;
};

tum_owned_world *tum_owned_world_create(tum_node *node, uint64_t id, const char *name);

// From the loader: runs the instance, which it takes even if the host refuses.
bool tum_run_owned_world(tum_owned_world *world, tum_instance *instance, tum_fault *fault);

// ---- With the node's lock held

void tum_wake_owned_world(tum_owned_world *world);
// Its commands wait for up to `hold_ns`.
void tum_begin_handover(tum_owned_world *world, uint64_t hold_ns);
void tum_stop_owned_world(tum_owned_world *world);
// When one of its `pending` is done with.
void tum_end_pending(tum_owned_world *world);

static inline bool tum_may_write(const tum_owned_world *world) {
    tum_owned_state state = atomic_load(&world->state);
    return state == TUM_OWNED_RUNNING || state == TUM_OWNED_LEAVING;
}

static inline tum_quoted tum_owned_name(const tum_owned_world *world) {
    return tum_quote(tum_text_of(world->name.text));
}
