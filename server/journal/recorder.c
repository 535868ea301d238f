#include "server/journal/recorder.h"

#include <assert.h>
#include <errno.h>

#include "server/commands/memory_needs.h"
#include "server/commands/methods.h"
#include "server/commands/preparation.h"
#include "server/journal/records.h"
#include "server/journal/recovery.h"
#include "server/system/log.h"

// How long a change that no response waits for may stay in the open batch, so that others can share its sync.
#define MAX_UNAWAITED_NS (100 * TUM_MILLISECOND)
// How long a world that only moves may go without a sync.
#define MAX_UNSYNCED_NS (10 * TUM_SECOND)
// How long a world that changes may go without a checkpoint.
#define MAX_CHECKPOINT_INTERVAL_NS (600 * TUM_SECOND)
// Between attempts at a checkpoint.
#define RETRY_NS TUM_SECOND

enum {
    SAVE_TIME_DIVISOR = 50,      // checkpoints that only shorten recovery take one part in this many of a world's time
    FULL_BATCH_BYTES = 64 << 10, // a batch whose buffer has grown this large is submitted at once
};

static bool is_writable(const tum_recorder *recorder) {
    return recorder->sink->is_writable(recorder) && !recorder->has_ended;
}

static bool has_space(const tum_recorder *recorder, uint64_t bytes) {
    return recorder->sink->has_space(recorder, bytes);
}

// At least 1.
static uint64_t running_worlds(const tum_recorder *recorder) {
    return u32_max(atomic_load(recorder->running_worlds), 1);
}

// ---- The open batch

static tum_commit_batch *open_batch(tum_recorder *recorder) {
    assert(!recorder->has_ended);
    if (!recorder->batch) recorder->batch = tum_commit_batch_create();
    return recorder->batch;
}

// Gives the open batch a commit if it has none, so that the writer will sync it, and returns that commit.
static uint64_t require_commit(tum_recorder *recorder) {
    tum_commit_batch *batch = open_batch(recorder);
    if (batch->commit != TUM_NO_COMMIT) return batch->commit;

    tum_storage_host *host = recorder->host;
    batch->commit = host->begin_commit(host);
    assert(batch->commit > recorder->last_commit && batch->commit != TUM_FAILED_COMMIT);
    recorder->last_commit = batch->commit;
    recorder->submit_by_ns = tum_min_ns(recorder->submit_by_ns, tum_now_ns() + MAX_UNAWAITED_NS);
    recorder->sync_by_ns = TUM_NEVER;
    return batch->commit;
}

void tum_recorder_submit_batch(tum_recorder *recorder) {
    tum_commit_batch *batch = recorder->batch;
    if (batch) batch->is_awaited = recorder->is_awaited;
    recorder->batch = NULL;
    recorder->is_awaited = false;
    recorder->submit_by_ns = TUM_NEVER;
    if (!batch) return;

    tum_end_array(&batch->frame, batch->list_offset, batch->record_count);
    recorder->sink->submit(recorder, batch);
}

static void count_record(tum_recorder *recorder, const tum_instance *instance, size_t bytes) {
    recorder->batch->record_count++;
    recorder->recorded_tick = tum_world_tick(instance->world);
    recorder->sink->use_space(recorder, bytes);
}

// `hash` may be NULL.
static void add_tick_record(tum_recorder *recorder, const tum_instance *instance, const uint64_t *hash) {
    tum_writer *frame = &open_batch(recorder)->frame;
    size_t start = frame->size;
    tum_put_tick_record(frame, tum_world_tick(instance->world), hash);
    count_record(recorder, instance, frame->size - start);
}

static bool is_tick_recorded(const tum_recorder *recorder, const tum_instance *instance) {
    return recorder->recorded_tick == tum_world_tick(instance->world);
}

// Does nothing unless `min_free_bytes` of reserved space are free: the less a record matters, the more of
// TUM_SPACE_MARGIN_BYTES it must leave.
static void record_tick_if_new(tum_recorder *recorder, const tum_instance *instance, uint64_t min_free_bytes) {
    if (has_space(recorder, min_free_bytes) && !is_tick_recorded(recorder, instance))
        add_tick_record(recorder, instance, NULL);
}

// ---- Before a command

static int count_bytes(void *total, const char *data, size_t size) {
    (void)data;
    *(uint64_t *)total += size;
    return 0;
}

// A large command's record is a copy of it, which must fit in the memory budget.
static bool reserve_record_memory(tum_recorder *recorder, const tum_call *call) {
    // The record of a reset may hold a copy of another world, which was not in its message.
    bool may_be_large =
        call->method == &tum_world_reset_method || recorder->host->max_message_bytes(call) >= TUM_SMALL_CLAIM_BYTES;
    if (!call->params || !may_be_large) return true;

    uint64_t size = TUM_SPACE_MARGIN_BYTES; // ample for the rest of the record
    msgpack_pack_object(&(msgpack_packer){.data = &size, .callback = count_bytes}, *call->params);
    tum_writer *frame = &recorder->batch->frame;
    if (frame->size + size <= frame->capacity) return true;

    uint64_t claimed = size + frame->capacity; // the buffer grows by doubling
    if (!tum_claim_memory(call->config->memory, claimed, TUM_MEMORY_BRIEF, call->fault)) return false;
    tum_writer_reserve(frame, size);
    tum_release_memory(call->config->memory, claimed);
    return true;
}

static bool admit(tum_journal *interface, const tum_call *call) {
    tum_recorder *recorder = (tum_recorder *)interface;
    recorder->admitted_bytes = 0;

    // Dropping a sender (a connection) ends the forces that it left acting. If that were refused, they would act for
    // ever. It can safely go unrecorded or fail to be written, since recovery ends all such forces.
    bool must_be_admitted = call->method == &tum_sender_drop_method;
    if (!is_writable(recorder)) {
        if (must_be_admitted) return true;
        if (recorder->has_ended) return tum_refuse(call->fault, TUM_CODE_UNAVAILABLE, "the server is shutting down");
        return tum_refuse(call->fault, TUM_CODE_UNAVAILABLE,
                          "the world can't be stored just now, so it takes no changes");
    }

    // A world.step has no record of its own: a tick record follows its last tick.
    if (call->method->hosted == TUM_HOSTED_STEP) return recorder->sink->admit(recorder, 0, call->fault);

    // The record lies past the frame's end, where the next one overwrites it if this command is refused.
    tum_writer *frame = &open_batch(recorder)->frame;
    if (!must_be_admitted && !reserve_record_memory(recorder, call)) return false;
    size_t end = frame->size;
    tum_put_command_record(frame, call);
    recorder->admitted_bytes = frame->size - end;
    frame->size = end;

    recorder->work_start_ns = tum_now_ns();
    return must_be_admitted || recorder->sink->admit(recorder, recorder->admitted_bytes, call->fault);
}

// ---- After a command. Each returns the commit that the response must wait for.

// For a call that has just added a record, at the present tick.
static uint64_t commit_for_call(tum_recorder *recorder, const tum_call *call) {
    recorder->has_stepped_since_commit = false;
    if (recorder->host->is_awaited(call)) recorder->is_awaited = true;
    return require_commit(recorder);
}

static uint64_t record_change(tum_recorder *recorder, const tum_call *call) {
    if (!recorder->admitted_bytes) return TUM_NO_COMMIT; // it was admitted to a journal that isn't writable

    assert(recorder->batch &&
           recorder->batch->frame.size + recorder->admitted_bytes <= recorder->batch->frame.capacity);
    recorder->batch->frame.size += recorder->admitted_bytes;
    count_record(recorder, call->instance, recorder->admitted_bytes);

    recorder->has_changed = true;
    recorder->is_as_recovered = false;
    recorder->recovery_ns += tum_now_ns() - recorder->work_start_ns;
    if (call->preparation) recorder->recovery_ns += call->preparation->took_ns;
    return commit_for_call(recorder, call);
}

// For a world.step or a hash, whose response promises that recovery will reach the world as it is now.
static uint64_t record_present_state(tum_recorder *recorder, const tum_call *call) {
    if (!is_writable(recorder)) return recorder->is_as_recovered ? TUM_NO_COMMIT : TUM_FAILED_COMMIT;

    // With no space for a record, the promise holds only if the last commit already reaches this state.
    if (!has_space(recorder, TUM_SPACE_MARGIN_BYTES / 2) && !recorder->sink->reserve_margin(recorder))
        return recorder->has_stepped_since_commit ? TUM_FAILED_COMMIT : recorder->last_commit;

    add_tick_record(recorder, call->instance, call->reports_hash ? &call->hash : NULL);
    return commit_for_call(recorder, call);
}

uint64_t tum_recorder_record(tum_journal *interface, const tum_call *call) {
    tum_recorder *recorder = (tum_recorder *)interface;
    if (call->method->hosted == TUM_HOSTED_STEP || call->reports_hash) return record_present_state(recorder, call);
    if (call->method->changes) return record_change(recorder, call);

    // Another connection of the same player may just have made the avatar that this one is told of.
    bool reports_avatar = call->method->hosted == TUM_HOSTED_JOIN && tum_map_find(call->params, "avatar");
    return reports_avatar && is_writable(recorder) ? recorder->last_commit : TUM_NO_COMMIT;
}

// ---- Around a tick

static void before_step(tum_world_journal *interface, bool is_mid_batch) {
    tum_recorder *recorder = (tum_recorder *)interface;
    if (recorder->is_awaited && !is_mid_batch)
        tum_recorder_submit_batch(recorder); // so that its sync overlaps the step
    recorder->work_start_ns = tum_now_ns();
}

static void after_step(tum_world_journal *interface, tum_instance *instance) {
    tum_recorder *recorder = (tum_recorder *)interface;
    uint64_t now_ns = tum_now_ns();
    recorder->recovery_ns += now_ns - recorder->work_start_ns;
    recorder->has_changed = true;
    recorder->has_stepped_since_commit = true;
    recorder->is_as_recovered = false;
    recorder->submit_by_ns = tum_min_ns(recorder->submit_by_ns, now_ns + TUM_TICK_RECORD_INTERVAL_NS);
    recorder->sync_by_ns = tum_min_ns(recorder->sync_by_ns, now_ns + MAX_UNSYNCED_NS);
    if (!is_writable(recorder)) return;

    uint64_t hash;
    tum_hash_budget_refill(&recorder->hashes, now_ns, running_worlds(recorder));
    if (has_space(recorder, TUM_SPACE_MARGIN_BYTES) &&
        tum_hash_if_affordable(&recorder->hashes, instance, now_ns, &hash))
        add_tick_record(recorder, instance, &hash);
}

// ---- Checkpoints

bool tum_recorder_save_checkpoint(tum_recorder *recorder, tum_instance *instance, tum_checkpoint_reason reason,
                                  tum_checkpoint *checkpoint) {
    uint64_t start_ns = tum_thread_time_ns();
    tum_fault fault;
    checkpoint->state = tum_save_within_budget(instance, &checkpoint->size, &fault);
    if (!checkpoint->state) {
        if (!recorder->lacked_memory)
            tum_log(TUM_LOG_WARNING, "world %s puts off its checkpoint: %s",
                    tum_quote(tum_text_of(recorder->world.text)).text, fault.message);
        recorder->lacked_memory = true;
        errno = ENOMEM;
        return false;
    }
    recorder->lacked_memory = false;
    recorder->save_ns = tum_thread_time_ns() - start_ns;
    tum_hash_budget_note_cost(&recorder->hashes, instance, recorder->save_ns);

    checkpoint->label = (tum_segment_label){
        .world = recorder->world,
        .tick = tum_world_tick(instance->world),
        .last_sender = atomic_load(recorder->host->last_sender),
        .reason = reason,
    };
    tum_name_copy(&checkpoint->label.version, tum_text_of(recorder->version));

    recorder->recovery_ns = 0;
    recorder->has_changed = false;
    recorder->checkpoint_by_ns = tum_now_ns() + MAX_CHECKPOINT_INTERVAL_NS;

    // These two begin the journal afresh. Any other may fail, and leave the old segment's journal to go on.
    if (reason == TUM_CHECKPOINT_CREATION || reason == TUM_CHECKPOINT_RECOVERY) {
        recorder->recorded_tick = checkpoint->label.tick;
        recorder->last_commit = TUM_NO_COMMIT;
        recorder->has_stepped_since_commit = false;
    }
    return true;
}

void tum_recorder_submit_checkpoint(tum_recorder *recorder, tum_instance *instance, tum_checkpoint_reason reason) {
    // The old segment's journal is first brought up to the same tick.
    if (is_writable(recorder)) record_tick_if_new(recorder, instance, TUM_SPACE_MARGIN_BYTES / 2);
    tum_recorder_submit_batch(recorder);

    tum_checkpoint checkpoint;
    if (tum_recorder_save_checkpoint(recorder, instance, reason, &checkpoint)) {
        atomic_store(&recorder->checkpoints->is_queued, true);
        recorder->sink->submit(recorder, tum_commit_batch_of_checkpoint(&checkpoint));
    } else {
        atomic_store(&recorder->checkpoints->last_failed, true);
    }
    recorder->retry_at_ns = tum_now_ns() + tum_max_ns(RETRY_NS, SAVE_TIME_DIVISOR * recorder->save_ns);
}

static bool is_checkpoint_due(const tum_recorder *recorder, uint64_t now_ns) {
    if (atomic_load(&recorder->checkpoints->is_queued)) return false;
    if (atomic_load(&recorder->checkpoints->last_failed)) return now_ns >= recorder->retry_at_ns;
    if (atomic_load(&recorder->checkpoints->is_wanted)) return true;
    if (recorder->has_changed && now_ns >= recorder->checkpoint_by_ns) return true;

    uint64_t share_ns =
        tum_max_ns(recorder->sink->total_recovery_ns / running_worlds(recorder), recorder->sink->min_recovery_ns);
    return recorder->recovery_ns >= tum_max_ns(share_ns, SAVE_TIME_DIVISOR * recorder->save_ns);
}

// ---- Polling

static bool is_batch_due(const tum_recorder *recorder, uint64_t now_ns) {
    if (recorder->is_awaited || now_ns >= recorder->submit_by_ns || now_ns >= recorder->sync_by_ns) return true;
    return recorder->batch && recorder->batch->frame.capacity >= FULL_BATCH_BYTES;
}

uint64_t tum_recorder_poll(tum_recorder *recorder, tum_instance *instance, uint64_t now_ns) {
    if (is_checkpoint_due(recorder, now_ns)) {
        tum_recorder_submit_checkpoint(recorder, instance, TUM_CHECKPOINT_PERIODIC);
    } else if (is_batch_due(recorder, now_ns)) {
        record_tick_if_new(recorder, instance, TUM_SPACE_MARGIN_BYTES);
        if (now_ns >= recorder->sync_by_ns) {
            if (is_tick_recorded(recorder, instance)) require_commit(recorder);
            recorder->sync_by_ns = TUM_NEVER;
        }

        uint64_t world_bytes = tum_world_state_bytes(instance->world);
        atomic_store_explicit(&recorder->checkpoints->world_bytes, world_bytes, memory_order_relaxed);
        open_batch(recorder); // on a full disk, even an empty one has the writer look for space again
        tum_recorder_submit_batch(recorder);
    }
    return tum_min_ns(recorder->submit_by_ns, recorder->sync_by_ns);
}

// ---- Closing

static void submit_last_batch(tum_recorder *recorder) {
    open_batch(recorder)->is_last = true;
    recorder->has_ended = true;
    tum_recorder_submit_batch(recorder);
}

void tum_recorder_shut_down(tum_recorder *recorder, tum_instance *instance) {
    if (is_writable(recorder)) {
        // If the checkpoint doesn't fit, the journal still has it all.
        record_tick_if_new(recorder, instance, 0);
        require_commit(recorder);
        if (recorder->has_changed || atomic_load(&recorder->checkpoints->last_failed))
            tum_recorder_submit_checkpoint(recorder, instance, TUM_CHECKPOINT_SHUTDOWN);
    }
    submit_last_batch(recorder);
}

// The deletion has a batch of its own, since it can fail apart from the changes before it.
static uint64_t delete_world(tum_world_journal *interface) {
    tum_recorder *recorder = (tum_recorder *)interface;
    if (recorder->has_ended) return TUM_FAILED_COMMIT;

    tum_recorder_submit_batch(recorder);
    uint64_t commit = require_commit(recorder);
    recorder->batch->deletes_world = true;
    submit_last_batch(recorder);
    return commit;
}

void tum_recorder_close(tum_recorder *recorder) {
    tum_commit_batch *unsubmitted = recorder->batch;
    if (unsubmitted) {
        tum_storage_host *host = recorder->host;
        if (unsubmitted->commit != TUM_NO_COMMIT) host->end_commit(host, unsubmitted->commit, false);
        tum_commit_batch_destroy(unsubmitted);
    }
}

// ---- Opening

void tum_recorder_attach(tum_recorder *recorder, tum_instance *instance) {
    assert(!instance->journal && recorder->interface.poll && recorder->interface.commands.close);
    tum_world_journal *interface = &recorder->interface;
    interface->commands.admit = admit;
    interface->commands.record = tum_recorder_record;
    interface->before_step = before_step;
    interface->after_step = after_step;
    interface->delete_world = delete_world;

    recorder->submit_by_ns = TUM_NEVER;
    recorder->sync_by_ns = TUM_NEVER;
    recorder->is_as_recovered = true;
    instance->journal = &interface->commands;
}

void tum_recorder_note_checkpoint(tum_recorder *recorder, const tum_instance *instance) {
    recorder->recorded_tick = tum_world_tick(instance->world);
    recorder->checkpoint_by_ns = tum_now_ns() + MAX_CHECKPOINT_INTERVAL_NS;
}

uint64_t tum_recorder_await_commit(tum_recorder *recorder) {
    recorder->is_awaited = true;
    return require_commit(recorder);
}
