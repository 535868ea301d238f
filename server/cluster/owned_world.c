#include "server/cluster/owned_world.h"

#include <assert.h>

#include "server/cluster/committer.h"
#include "server/cluster/coordinator.h"
#include "server/commands/memory_needs.h"

// ---- The sink

static tum_node *node_of(const tum_recorder *recorder) { return ((const tum_owned_world *)recorder)->node; }

static bool is_writable(const tum_recorder *recorder) { return tum_may_write((const tum_owned_world *)recorder); }

// The database reserves no space. While it is away, the journal is as on a full disk, and takes only what it must.
static bool has_space(const tum_recorder *recorder, uint64_t bytes) {
    (void)bytes;
    return tum_can_commit(node_of(recorder)->committer);
}

static void use_space(tum_recorder *recorder, uint64_t bytes) {
    (void)recorder;
    (void)bytes;
}

static bool reserve_margin(tum_recorder *recorder) { return has_space(recorder, 0); }

static bool admit(tum_recorder *recorder, uint64_t bytes, tum_fault *fault) {
    if (!has_space(recorder, bytes))
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE,
                          "the database is away, so the world takes no changes; try again");
    // A record is copied into its statement, and that into libpq's buffer, which grows by doubling.
    tum_memory_budget *memory = recorder->host->config->memory;
    if (bytes >= TUM_SMALL_CLAIM_BYTES && !tum_has_memory(memory, 4 * bytes, TUM_MEMORY_BRIEF, fault)) return false;
    if (tum_queued_bytes(node_of(recorder)->committer) <= (uint64_t)TUM_MAX_QUEUED_MIB << 20) return true;
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the database is %d MiB behind; try again later",
                      TUM_MAX_QUEUED_MIB);
}

// A journal may grow as long as its checkpoint, so that a large world doesn't spend most of its writes on checkpoints.
static void submit(tum_recorder *recorder, tum_commit_batch *batch) {
    tum_owned_world *world = (tum_owned_world *)recorder;
    tum_committer *committer = world->node->committer;
    if (!tum_may_write(world)) {
        tum_drop_batch(world, batch);
        return;
    }

    if (batch->checkpoint.state) {
        world->position.checkpoint++;
        world->bytes_at_checkpoint = world->position.journal_bytes;
        world->checkpoint_bytes = batch->checkpoint.size;
    } else if (batch->record_count || batch->commit != TUM_NO_COMMIT) {
        world->position.sequence++;
        world->position.journal_bytes += tum_batch_records(batch).size + TUM_BATCH_ROW_BYTES;
    } else {
        tum_drop_batch(world, batch);
        return;
    }

    uint64_t journal_bytes = world->position.journal_bytes - world->bytes_at_checkpoint;
    uint64_t max_bytes = (uint64_t)world->node->options.journal_kib << 10;
    atomic_store(&world->checkpoints.is_wanted, journal_bytes >= max_bytes && journal_bytes >= world->checkpoint_bytes);
    tum_queue_batch(committer, world, batch);
}

// A failover has 2 s, so journals are kept shorter than on a disk. On average half of this is left to replay, and the
// surviving nodes share that.
static const tum_record_sink sink = {
    .is_writable = is_writable,
    .admit = admit,
    .submit = submit,
    .has_space = has_space,
    .use_space = use_space,
    .reserve_margin = reserve_margin,
    .total_recovery_ns = TUM_SECOND,
    .min_recovery_ns = 20 * TUM_MILLISECOND,
};

// ---- The journal

// A refusal promises that nothing was applied, which only a lone read can keep.
static uint64_t record(tum_journal *journal, const tum_call *call) {
    tum_owned_world *world = (tum_owned_world *)journal;
    uint64_t commit = tum_recorder_record(journal, call);

    // An earlier commit that was given up says nothing either way, but a new one covers it.
    if (commit != TUM_NO_COMMIT && commit == atomic_load(&world->last_doubted)) {
        bool can_commit = is_writable(&world->recorder) && !world->recorder.has_ended && has_space(&world->recorder, 0);
        commit = can_commit ? tum_recorder_await_commit(&world->recorder) : TUM_FAILED_COMMIT;
    }
    return commit == TUM_FAILED_COMMIT && (call->method->changes || call->is_batched) ? TUM_DOUBTFUL_COMMIT : commit;
}

static tum_world_availability availability(tum_world_journal *journal) {
    tum_owned_world *world = (tum_owned_world *)journal;
    if (atomic_load(&world->state) == TUM_OWNED_RUNNING)
        return tum_has_lease(world->node) ? TUM_WORLD_SERVING : TUM_WORLD_SUSPENDED;
    return tum_now_ns() < atomic_load(&world->hold_until_ns) ? TUM_WORLD_LEAVING : TUM_WORLD_SUSPENDED;
}

// Returns the time of the next poll.
static uint64_t poll_unless_running(tum_owned_world *world, tum_instance *instance, tum_room *room) {
    tum_node *node = world->node;
    tum_recorder *recorder = &world->recorder;
    bool is_leaving = atomic_load(&world->state) == TUM_OWNED_LEAVING;
    if (is_leaving && !recorder->has_ended) tum_recorder_shut_down(recorder, instance);
    tum_recorder_submit_batch(recorder); // a stopped world's, whose commit is then in doubt

    pthread_mutex_lock(&node->lock);
    if (is_leaving && !world->has_submitted_all) {
        world->has_submitted_all = true;
        if (!world->pending) tum_request_reconciliation(node->coordinator);
    }
    tum_fate fate = world->fate;
    tum_node_address new_node = world->new_node;
    pthread_mutex_unlock(&node->lock);

    // Closing the room lets the coordinator free `world`.
    uint64_t hold_until_ns = atomic_load(&world->hold_until_ns);
    if (fate == TUM_FATE_MOVED) node->host->close_moved_world(room, &new_node);
    if (fate == TUM_FATE_DESTROYED) node->host->close_world(room);
    return fate == TUM_FATE_UNKNOWN && hold_until_ns > tum_now_ns() ? hold_until_ns : TUM_NEVER;
}

static uint64_t poll_journal(tum_world_journal *journal, tum_instance *instance, tum_room *room) {
    tum_owned_world *world = (tum_owned_world *)journal;
    if (!world->room) { // which only this thread changes
        pthread_mutex_lock(&world->node->lock);
        world->room = room;
        tum_request_reconciliation(world->node->coordinator);
        pthread_mutex_unlock(&world->node->lock);
    }

    if (atomic_load(&world->state) != TUM_OWNED_RUNNING) return poll_unless_running(world, instance, room);
    return tum_recorder_poll(&world->recorder, instance, tum_now_ns());
}

static void close_journal(tum_journal *journal) {
    tum_owned_world *world = (tum_owned_world *)journal;
    tum_node *node = world->node;
    if (world->recorder.batch) tum_drop_batch(world, world->recorder.batch);
    atomic_fetch_sub(&node->running_worlds, 1);

    pthread_mutex_lock(&node->lock);
    world->room = NULL;
    world->has_instance = false;
    atomic_store(&world->state, TUM_OWNED_STOPPED);
    tum_request_reconciliation(node->coordinator);
    pthread_mutex_unlock(&node->lock);
}

// ---- For the cluster's threads

tum_owned_world *tum_owned_world_create(tum_node *node, uint64_t id, const char *name) {
    tum_owned_world *world = tum_alloc(1, sizeof *world);
    world->node = node;
    world->id = id;
    tum_name_copy(&world->name, tum_text_of(name));
    atomic_init(&world->state, TUM_OWNED_LOADING);
    return world;
}

static void attach_journal(tum_owned_world *world, tum_instance *instance) {
    tum_node *node = world->node;
    world->recorder = (tum_recorder){
        .interface = {.commands.close = close_journal, .poll = poll_journal, .availability = availability},
        .sink = &sink,
        .host = node->host,
        .world = world->name,
        .version = TUMBLE_VERSION,
        .running_worlds = &node->running_worlds,
        .checkpoints = &world->checkpoints,
    };
    tum_recorder_attach(&world->recorder, instance);
    tum_recorder_note_checkpoint(&world->recorder, instance);
    world->recorder.interface.commands.record = record;
    atomic_fetch_add(&node->running_worlds, 1);
}

bool tum_run_owned_world(tum_owned_world *world, tum_instance *instance, tum_fault *fault) {
    tum_node *node = world->node;
    tum_renew_reservation(instance);
    atomic_store(&world->checkpoints.world_bytes, world->checkpoint_bytes);

    // One that was stopped as it loaded stays so.
    pthread_mutex_lock(&node->lock);
    world->has_instance = true;
    if (atomic_load(&world->state) == TUM_OWNED_LOADING) atomic_store(&world->state, TUM_OWNED_RUNNING);
    pthread_mutex_unlock(&node->lock);

    attach_journal(world, instance);
    return node->host->run_world(node->host, world->name.text, instance, fault);
}

void tum_wake_owned_world(tum_owned_world *world) {
    if (world->room) world->node->host->wake_world(world->room);
}

void tum_begin_handover(tum_owned_world *world, uint64_t hold_ns) {
    if (atomic_load(&world->state) != TUM_OWNED_RUNNING) return;
    atomic_store(&world->hold_until_ns, tum_now_ns() + hold_ns);
    atomic_store(&world->state, TUM_OWNED_LEAVING);
    tum_wake_owned_world(world);
}

void tum_stop_owned_world(tum_owned_world *world) {
    if (atomic_exchange(&world->state, TUM_OWNED_STOPPED) == TUM_OWNED_STOPPED) return;
    tum_wake_owned_world(world);
    tum_request_reconciliation(world->node->coordinator);
}

void tum_end_pending(tum_owned_world *world) {
    assert(world->pending > 0);
    world->pending--;
    if (!world->pending && atomic_load(&world->state) != TUM_OWNED_RUNNING)
        tum_request_reconciliation(world->node->coordinator);
}
