#include "server/storage/file_journal.h"

#include <assert.h>
#include <errno.h>

#include "server/commands/memory_needs.h"
#include "server/commands/methods.h"
#include "server/commands/preparation.h"
#include "server/journal/records.h"
#include "server/storage/hash_budget.h"
#include "server/system/clock.h"
#include "server/system/log.h"

// How long a change that no response waits for may stay in the open batch, so that others can share its sync.
#define MAX_UNAWAITED_NS (100 * TUM_MILLISECOND)
// How long a world that only moves may go without a sync.
#define MAX_UNSYNCED_NS (10 * TUM_SECOND)
// How long a world that changes may go without a checkpoint.
#define MAX_CHECKPOINT_INTERVAL_NS (600 * TUM_SECOND)
// How long replaying all worlds' journals may take after a crash. A world makes a checkpoint when its own replay would
// take max(TOTAL_RECOVERY_NS / running worlds, MIN_RECOVERY_NS, SAVE_TIME_DIVISOR * the time of its last save).
#define TOTAL_RECOVERY_NS (4 * TUM_SECOND)
#define MIN_RECOVERY_NS (100 * TUM_MILLISECOND)
// Between attempts at a checkpoint or a reload.
#define RETRY_NS TUM_SECOND

enum {
    SAVE_TIME_DIVISOR = 50,      // checkpoints that only shorten recovery take one part in this many of a world's time
    FULL_BATCH_BYTES = 64 << 10, // a batch whose buffer has grown this large is submitted at once
    MAX_QUEUED_MIB = 512,        // of all worlds' batches, past which changes are refused
};

// Only the world's thread touches it.
typedef struct {
    tum_world_journal interface; // first, so that its functions can cast it
    tum_data_dir *dir;
    tum_journal_writer *writer;
    bool writer_knows_room; // which it must wake
    bool has_ended;         // the last batch has been submitted

    // The open batch.
    tum_commit_batch *batch; // or NULL
    size_t admitted_bytes;   // of the record past its end, whose command may yet be refused
    bool is_awaited;         // a response waits for its commit
    uint64_t submit_by_ns;
    uint64_t sync_by_ns; // when motion alone must be given a commit

    // How far the records have got.
    uint64_t last_commit;
    uint64_t recorded_tick;        // of the last record
    bool has_stepped_since_commit; // so `last_commit` doesn't cover the world as it is
    bool is_as_recovered;          // the world is just what the disk holds

    // When to make a checkpoint.
    bool has_changed; // since the last checkpoint
    uint64_t checkpoint_by_ns;
    uint64_t recovery_ns;   // how long the commands and ticks since the last took, and so would take again
    uint64_t work_start_ns; // of the command or tick under way
    uint64_t save_ns;       // how long the last checkpoint took to save to memory
    uint64_t retry_at_ns;
    bool lacked_memory; // the last attempt had no memory to save into, which is logged only once

    tum_hash_budget hashes;
} file_journal;

static file_journal *journal_of(const tum_instance *instance) {
    assert(instance->journal);
    return (file_journal *)instance->journal;
}

static bool is_writable(const file_journal *journal) {
    return atomic_load(&journal->writer->state) == TUM_JOURNAL_WRITABLE && !journal->has_ended;
}

static bool has_space(const file_journal *journal, uint64_t bytes) {
    return tum_world_files_has_space(&journal->writer->files, bytes);
}

// At least 1.
static uint64_t running_worlds(const file_journal *journal) {
    return u32_max(atomic_load(&journal->dir->running_worlds), 1);
}

// ---- The open batch

static tum_commit_batch *open_batch(file_journal *journal) {
    assert(!journal->has_ended);
    if (!journal->batch) journal->batch = tum_commit_batch_create();
    return journal->batch;
}

// Gives the open batch a commit if it has none, so that the writer will sync it, and returns that commit.
static uint64_t require_commit(file_journal *journal) {
    tum_commit_batch *batch = open_batch(journal);
    if (batch->commit != TUM_NO_COMMIT) return batch->commit;

    tum_storage_host *host = journal->dir->host;
    batch->commit = host->begin_commit(host);
    assert(batch->commit > journal->last_commit && batch->commit != TUM_FAILED_COMMIT);
    journal->last_commit = batch->commit;
    journal->submit_by_ns = tum_min_ns(journal->submit_by_ns, tum_now_ns() + MAX_UNAWAITED_NS);
    journal->sync_by_ns = TUM_NEVER;
    return batch->commit;
}

static void submit_batch(file_journal *journal) {
    tum_commit_batch *batch = journal->batch;
    journal->batch = NULL;
    journal->is_awaited = false;
    journal->submit_by_ns = TUM_NEVER;
    if (!batch) return;

    tum_end_array(&batch->frame, batch->list_offset, batch->record_count);
    tum_journal_writer_submit(journal->writer, batch);
}

static void count_record(file_journal *journal, const tum_instance *instance, size_t bytes) {
    journal->batch->record_count++;
    journal->recorded_tick = tum_world_tick(instance->world);
    tum_world_files_use_space(&journal->writer->files, (int64_t)bytes);
}

// `hash` may be NULL.
static void add_tick_record(file_journal *journal, const tum_instance *instance, const uint64_t *hash) {
    tum_writer *frame = &open_batch(journal)->frame;
    size_t start = frame->size;
    tum_put_tick_record(frame, tum_world_tick(instance->world), hash);
    count_record(journal, instance, frame->size - start);
}

static bool is_tick_recorded(const file_journal *journal, const tum_instance *instance) {
    return journal->recorded_tick == tum_world_tick(instance->world);
}

// Does nothing unless `min_free_bytes` of reserved disk space are free: the less a record matters, the more of
// TUM_SPACE_MARGIN_BYTES it must leave.
static void record_tick_if_new(file_journal *journal, const tum_instance *instance, uint64_t min_free_bytes) {
    if (has_space(journal, min_free_bytes) && !is_tick_recorded(journal, instance))
        add_tick_record(journal, instance, NULL);
}

// ---- Before a command

static bool reserve_disk_space(file_journal *journal, uint64_t bytes, tum_fault *fault) {
    if (atomic_load_explicit(&journal->dir->queued_bytes, memory_order_relaxed) > (uint64_t)MAX_QUEUED_MIB << 20)
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the disk is %d MiB behind; try again later", MAX_QUEUED_MIB);

    if (has_space(journal, TUM_SPACE_MARGIN_BYTES + bytes)) return true;
    if (tum_world_files_reserve(&journal->writer->files, bytes)) return true;
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the disk has no room for this change: %s", strerror(errno));
}

static int count_bytes(void *total, const char *data, size_t size) {
    (void)data;
    *(uint64_t *)total += size;
    return 0;
}

// A large command's record is a copy of it, which must fit in the memory budget.
static bool reserve_record_memory(file_journal *journal, const tum_call *call) {
    if (!call->params || journal->dir->host->max_message_bytes(call) < TUM_SMALL_CLAIM_BYTES) return true;

    uint64_t size = TUM_SPACE_MARGIN_BYTES; // ample for the rest of the record
    msgpack_pack_object(&(msgpack_packer){.data = &size, .callback = count_bytes}, *call->params);
    tum_writer *frame = &journal->batch->frame;
    if (frame->size + size <= frame->capacity) return true;

    uint64_t claimed = size + frame->capacity; // the buffer grows by doubling
    if (!tum_claim_memory(call->config->memory, claimed, TUM_MEMORY_BRIEF, call->fault)) return false;
    tum_writer_reserve(frame, size);
    tum_release_memory(call->config->memory, claimed);
    return true;
}

static bool admit(tum_journal *interface, const tum_call *call) {
    file_journal *journal = (file_journal *)interface;
    journal->admitted_bytes = 0;

    // Dropping a sender (a connection) ends the forces that it left acting. If that were refused, they would act for
    // ever. It can safely go unrecorded or fail to be written, since recovery ends all such forces.
    bool must_be_admitted = call->method == &tum_sender_drop_method;
    if (!is_writable(journal)) {
        if (must_be_admitted) return true;
        if (journal->has_ended) return tum_refuse(call->fault, TUM_CODE_UNAVAILABLE, "the server is shutting down");
        return tum_refuse(call->fault, TUM_CODE_UNAVAILABLE,
                          "the world can't be stored just now, so it takes no changes");
    }

    // A world.step has no record of its own: a tick record follows its last tick.
    if (call->method->hosted == TUM_HOSTED_STEP) return reserve_disk_space(journal, 0, call->fault);

    // The record lies past the frame's end, where the next one overwrites it if this command is refused.
    tum_writer *frame = &open_batch(journal)->frame;
    if (!must_be_admitted && !reserve_record_memory(journal, call)) return false;
    size_t end = frame->size;
    tum_put_command_record(frame, call);
    journal->admitted_bytes = frame->size - end;
    frame->size = end;

    journal->work_start_ns = tum_now_ns();
    return must_be_admitted || reserve_disk_space(journal, journal->admitted_bytes, call->fault);
}

// ---- After a command. Each returns the commit that the response must wait for.

// For a call that has just added a record, at the present tick.
static uint64_t commit_for_call(file_journal *journal, const tum_call *call) {
    journal->has_stepped_since_commit = false;
    if (journal->dir->host->is_awaited(call)) journal->is_awaited = true;
    return require_commit(journal);
}

static uint64_t record_change(file_journal *journal, const tum_call *call) {
    if (!journal->admitted_bytes) return TUM_NO_COMMIT; // it was admitted to a journal that isn't writable

    assert(journal->batch && journal->batch->frame.size + journal->admitted_bytes <= journal->batch->frame.capacity);
    journal->batch->frame.size += journal->admitted_bytes;
    count_record(journal, call->instance, journal->admitted_bytes);

    journal->has_changed = true;
    journal->is_as_recovered = false;
    journal->recovery_ns += tum_now_ns() - journal->work_start_ns;
    if (call->preparation) journal->recovery_ns += call->preparation->took_ns;
    return commit_for_call(journal, call);
}

// For a world.step or a hash, whose response promises that recovery will reach the world as it is now.
static uint64_t record_present_state(file_journal *journal, const tum_call *call) {
    if (!is_writable(journal)) return journal->is_as_recovered ? TUM_NO_COMMIT : TUM_FAILED_COMMIT;

    // With no space for a record, the promise holds only if the last commit already reaches this state.
    if (!has_space(journal, TUM_SPACE_MARGIN_BYTES / 2) && !tum_world_files_reserve(&journal->writer->files, 0))
        return journal->has_stepped_since_commit ? TUM_FAILED_COMMIT : journal->last_commit;

    add_tick_record(journal, call->instance, call->reports_hash ? &call->hash : NULL);
    return commit_for_call(journal, call);
}

static uint64_t record(tum_journal *interface, const tum_call *call) {
    file_journal *journal = (file_journal *)interface;
    if (call->method->hosted == TUM_HOSTED_STEP || call->reports_hash) return record_present_state(journal, call);
    if (call->method->changes) return record_change(journal, call);

    // Another connection of the same player may just have made the avatar that this one is told of.
    bool reports_avatar = call->method->hosted == TUM_HOSTED_JOIN && tum_map_find(call->params, "avatar");
    return reports_avatar && is_writable(journal) ? journal->last_commit : TUM_NO_COMMIT;
}

// ---- Around a tick

static void before_step(tum_world_journal *interface, bool is_mid_batch) {
    file_journal *journal = (file_journal *)interface;
    if (journal->is_awaited && !is_mid_batch) submit_batch(journal); // so that its sync overlaps the step
    journal->work_start_ns = tum_now_ns();
}

static void after_step(tum_world_journal *interface, tum_instance *instance) {
    file_journal *journal = (file_journal *)interface;
    uint64_t now_ns = tum_now_ns();
    journal->recovery_ns += now_ns - journal->work_start_ns;
    journal->has_changed = true;
    journal->has_stepped_since_commit = true;
    journal->is_as_recovered = false;
    journal->submit_by_ns = tum_min_ns(journal->submit_by_ns, now_ns + TUM_TICK_RECORD_INTERVAL_NS);
    journal->sync_by_ns = tum_min_ns(journal->sync_by_ns, now_ns + MAX_UNSYNCED_NS);
    if (!is_writable(journal)) return;

    uint64_t hash;
    tum_hash_budget_refill(&journal->hashes, now_ns, running_worlds(journal));
    if (has_space(journal, TUM_SPACE_MARGIN_BYTES) && tum_hash_if_affordable(&journal->hashes, instance, now_ns, &hash))
        add_tick_record(journal, instance, &hash);
}

// ---- Checkpoints

// Saves the world to memory. Returns false, with ENOMEM in errno, if there is no room for that.
static bool save_checkpoint(file_journal *journal, tum_instance *instance, tum_checkpoint_reason reason,
                            tum_checkpoint *checkpoint) {
    const tum_world_files *files = &journal->writer->files;
    uint64_t start_ns = tum_thread_time_ns();
    tum_fault fault;
    checkpoint->state = tum_save_within_budget(instance, &checkpoint->size, &fault);
    if (!checkpoint->state) {
        if (!journal->lacked_memory)
            tum_log(TUM_LOG_WARNING, "world %s puts off its checkpoint: %s", tum_world_files_name(files).text,
                    fault.message);
        journal->lacked_memory = true;
        errno = ENOMEM;
        return false;
    }
    journal->lacked_memory = false;
    journal->save_ns = tum_thread_time_ns() - start_ns;
    tum_hash_budget_note_cost(&journal->hashes, instance, journal->save_ns);

    checkpoint->label = (tum_segment_label){
        .world = files->world,
        .tick = tum_world_tick(instance->world),
        .last_sender = atomic_load(journal->dir->host->last_sender),
        .reason = reason,
    };
    tum_name_copy(&checkpoint->label.version, tum_text_of(journal->dir->options.version));

    journal->recovery_ns = 0;
    journal->has_changed = false;
    journal->checkpoint_by_ns = tum_now_ns() + MAX_CHECKPOINT_INTERVAL_NS;

    // These two begin the journal afresh. Any other may fail, and leave the old segment's journal to go on.
    if (reason == TUM_CHECKPOINT_CREATION || reason == TUM_CHECKPOINT_RECOVERY) {
        journal->recorded_tick = checkpoint->label.tick;
        journal->last_commit = TUM_NO_COMMIT;
        journal->has_stepped_since_commit = false;
    }
    return true;
}

static void submit_checkpoint(file_journal *journal, tum_instance *instance, tum_checkpoint_reason reason) {
    // The old segment's journal is first brought up to the same tick.
    tum_journal_writer *writer = journal->writer;
    if (is_writable(journal)) record_tick_if_new(journal, instance, TUM_SPACE_MARGIN_BYTES / 2);
    submit_batch(journal);
    tum_world_files_forget_excess(&writer->files);

    tum_checkpoint checkpoint;
    if (save_checkpoint(journal, instance, reason, &checkpoint)) {
        atomic_store(&writer->checkpoint_is_queued, true);
        tum_journal_writer_submit(writer, tum_commit_batch_of_checkpoint(&checkpoint));
    } else {
        atomic_store(&writer->last_checkpoint_failed, true);
    }
    journal->retry_at_ns = tum_now_ns() + tum_max_ns(RETRY_NS, SAVE_TIME_DIVISOR * journal->save_ns);
}

static bool is_checkpoint_due(const file_journal *journal, uint64_t now_ns) {
    const tum_journal_writer *writer = journal->writer;
    if (atomic_load(&writer->checkpoint_is_queued)) return false;
    if (atomic_load(&writer->last_checkpoint_failed)) return now_ns >= journal->retry_at_ns;
    if (atomic_load(&writer->wants_checkpoint)) return true;
    if (journal->has_changed && now_ns >= journal->checkpoint_by_ns) return true;

    uint64_t share_ns = tum_max_ns(TOTAL_RECOVERY_NS / running_worlds(journal), MIN_RECOVERY_NS);
    return journal->recovery_ns >= tum_max_ns(share_ns, SAVE_TIME_DIVISOR * journal->save_ns);
}

// ---- Polling. Those that return a time return that of the next poll.

static bool is_batch_due(const file_journal *journal, uint64_t now_ns) {
    if (journal->is_awaited || now_ns >= journal->submit_by_ns || now_ns >= journal->sync_by_ns) return true;
    return journal->batch && journal->batch->frame.capacity >= FULL_BATCH_BYTES;
}

static uint64_t poll_writable(file_journal *journal, tum_instance *instance, uint64_t now_ns) {
    if (is_checkpoint_due(journal, now_ns)) {
        submit_checkpoint(journal, instance, TUM_CHECKPOINT_PERIODIC);
    } else if (is_batch_due(journal, now_ns)) {
        record_tick_if_new(journal, instance, TUM_SPACE_MARGIN_BYTES);
        if (now_ns >= journal->sync_by_ns) {
            if (is_tick_recorded(journal, instance)) require_commit(journal);
            journal->sync_by_ns = TUM_NEVER;
        }

        uint64_t world_bytes = tum_world_state_bytes(instance->world);
        atomic_store_explicit(&journal->writer->world_bytes, world_bytes, memory_order_relaxed);
        open_batch(journal); // on a full disk, even an empty one has the writer look for space again
        submit_batch(journal);
    }
    return tum_min_ns(journal->submit_by_ns, journal->sync_by_ns);
}

// Takes the journal from NEEDS_RELOAD to NEEDS_CHECKPOINT, and has the writer take it from there to WRITABLE.
static uint64_t poll_after_failure(file_journal *journal, tum_instance *instance, tum_room *room, bool needs_reload,
                                   uint64_t now_ns) {
    tum_journal_writer *writer = journal->writer;
    if (journal->batch) submit_batch(journal); // the writer will fail its commit

    tum_instance *reloaded = needs_reload ? tum_journal_writer_take_reloaded(writer) : NULL;
    if (reloaded) {
        journal->dir->host->replace_world(room, reloaded); // in place, so `instance` is now the recovered world
        journal->is_as_recovered = true;
        atomic_store(&writer->state, TUM_JOURNAL_NEEDS_CHECKPOINT);
        submit_checkpoint(journal, instance, TUM_CHECKPOINT_RECOVERY);
        return now_ns; // a paused world must run again for its clients to get a snapshot
    }

    if (now_ns < journal->retry_at_ns) return journal->retry_at_ns;
    journal->retry_at_ns = now_ns + RETRY_NS;
    if (needs_reload) {
        tum_journal_writer_retry_reload(writer);
    } else if (!atomic_load(&writer->checkpoint_is_queued)) {
        // The state is read again after that flag, since the writer sets WRITABLE before it clears the flag.
        if (atomic_load(&writer->state) == TUM_JOURNAL_NEEDS_CHECKPOINT)
            submit_checkpoint(journal, instance, TUM_CHECKPOINT_RECOVERY);
    }
    return journal->retry_at_ns;
}

static void submit_last_batch(file_journal *journal) {
    open_batch(journal)->is_last = true;
    journal->has_ended = true;
    submit_batch(journal);
}

static void shut_down(file_journal *journal, tum_instance *instance) {
    if (is_writable(journal)) {
        // If the checkpoint doesn't fit, the journal still has it all.
        record_tick_if_new(journal, instance, 0);
        require_commit(journal);
        if (journal->has_changed || atomic_load(&journal->writer->last_checkpoint_failed))
            submit_checkpoint(journal, instance, TUM_CHECKPOINT_SHUTDOWN);
    }
    submit_last_batch(journal);
}

static uint64_t poll_journal(tum_world_journal *interface, tum_instance *instance, tum_room *room) {
    file_journal *journal = (file_journal *)interface;
    assert(journal == journal_of(instance));
    if (journal->has_ended) return TUM_NEVER;
    if (!journal->writer_knows_room) tum_journal_writer_set_room(journal->writer, room);
    journal->writer_knows_room = true;

    tum_journal_state state = atomic_load(&journal->writer->state);
    if (state == TUM_JOURNAL_CREATE_FAILED) {
        journal->dir->host->close_world(room); // which frees the journal
        return TUM_NEVER;
    }
    if (atomic_load(&journal->dir->is_stopping)) {
        shut_down(journal, instance);
        return TUM_NEVER;
    }
    if (state == TUM_JOURNAL_WRITABLE) return poll_writable(journal, instance, tum_now_ns());
    return poll_after_failure(journal, instance, room, state == TUM_JOURNAL_NEEDS_RELOAD, tum_now_ns());
}

// ---- Opening and closing

// The deletion has a batch of its own, since it can fail apart from the changes before it.
static uint64_t delete_world(tum_world_journal *interface) {
    file_journal *journal = (file_journal *)interface;
    if (journal->has_ended) return TUM_FAILED_COMMIT;

    submit_batch(journal);
    uint64_t commit = require_commit(journal);
    journal->batch->deletes_world = true;
    submit_last_batch(journal);
    return commit;
}

static void close_journal(tum_journal *interface) {
    file_journal *journal = (file_journal *)interface;
    tum_commit_batch *unsubmitted = journal->batch;
    if (unsubmitted) {
        tum_storage_host *host = journal->dir->host;
        if (unsubmitted->commit != TUM_NO_COMMIT) host->end_commit(host, unsubmitted->commit, false);
        tum_commit_batch_destroy(unsubmitted);
    }

    tum_journal_writer_release(journal->writer);
    free(journal);
}

tum_journal_writer *tum_file_journal_attach(tum_instance *instance, tum_data_dir *dir, const char *world,
                                            const char *folder_stem) {
    static const tum_world_journal interface = {
        .commands = {.admit = admit, .record = record, .close = close_journal},
        .before_step = before_step,
        .after_step = after_step,
        .poll = poll_journal,
        .delete_world = delete_world,
    };
    assert(!instance->journal);

    file_journal *journal = tum_alloc(1, sizeof *journal);
    *journal = (file_journal){
        .interface = interface,
        .dir = dir,
        .writer = tum_journal_writer_create(dir, world, folder_stem),
        .submit_by_ns = TUM_NEVER,
        .sync_by_ns = TUM_NEVER,
        .is_as_recovered = true,
    };
    instance->journal = &journal->interface.commands;
    return journal->writer;
}

tum_journal_writer *tum_file_journal_writer(const tum_instance *instance) { return journal_of(instance)->writer; }

bool tum_file_journal_first_checkpoint(tum_instance *instance, tum_checkpoint_reason reason) {
    file_journal *journal = journal_of(instance);
    assert(!journal->writer_knows_room && !journal->batch);

    tum_checkpoint checkpoint;
    if (!save_checkpoint(journal, instance, reason, &checkpoint)) return false;
    bool is_written = tum_journal_writer_start_segment(journal->writer, &checkpoint);
    free(checkpoint.state);
    return is_written;
}

uint64_t tum_file_journal_await_commit(tum_instance *instance) {
    file_journal *journal = journal_of(instance);
    journal->is_awaited = true;
    return require_commit(journal);
}

bool tum_file_journal_run_world(tum_instance *instance, tum_fault *fault) {
    file_journal *journal = journal_of(instance);
    tum_data_dir *dir = journal->dir;
    tum_name name = journal->writer->files.world; // a copy, since a refusal closes the journal

    // Counted first, so that either this sees the stop or the stop waits for this world.
    journal->writer->is_counted = true;
    atomic_fetch_add(&dir->running_worlds, 1);
    if (!atomic_load(&dir->is_stopping)) return dir->host->run_world(dir->host, name.text, instance, fault);

    tum_instance_destroy(instance);
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the server is shutting down");
}
