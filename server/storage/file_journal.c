#include "server/storage/file_journal.h"

#include <assert.h>
#include <errno.h>

// Between attempts at a reload, or at the checkpoint that follows it.
#define RETRY_NS TUM_SECOND

// Only the world's thread touches it.
typedef struct {
    tum_recorder recorder; // first, so that the interface's and the sink's functions can cast it
    tum_data_dir *dir;
    tum_journal_writer *writer;
    bool writer_knows_room; // which it must wake
} file_journal;

static file_journal *journal_of(const tum_instance *instance) {
    assert(instance->journal);
    return (file_journal *)instance->journal;
}

// ---- The sink

static tum_journal_writer *writer_of(const tum_recorder *recorder) { return ((const file_journal *)recorder)->writer; }

static bool is_writable(const tum_recorder *recorder) {
    return atomic_load(&writer_of(recorder)->state) == TUM_JOURNAL_WRITABLE;
}

static bool has_space(const tum_recorder *recorder, uint64_t bytes) {
    return tum_world_files_has_space(&writer_of(recorder)->files, bytes);
}

static void use_space(tum_recorder *recorder, uint64_t bytes) {
    tum_world_files_use_space(&writer_of(recorder)->files, (int64_t)bytes);
}

static bool reserve_margin(tum_recorder *recorder) { return tum_world_files_reserve(&writer_of(recorder)->files, 0); }

static bool admit(tum_recorder *recorder, uint64_t bytes, tum_fault *fault) {
    tum_world_files *files = &writer_of(recorder)->files;
    if (atomic_load_explicit(&files->dir->queued_bytes, memory_order_relaxed) > (uint64_t)TUM_MAX_QUEUED_MIB << 20)
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the disk is %d MiB behind; try again later",
                          TUM_MAX_QUEUED_MIB);

    if (has_space(recorder, TUM_SPACE_MARGIN_BYTES + bytes) || tum_world_files_reserve(files, bytes)) return true;
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the disk has no room for this change: %s", strerror(errno));
}

static void submit(tum_recorder *recorder, tum_commit_batch *batch) {
    if (batch->checkpoint.state) tum_world_files_forget_excess(&writer_of(recorder)->files);
    tum_journal_writer_submit(writer_of(recorder), batch);
}

static const tum_record_sink sink = {
    .is_writable = is_writable,
    .admit = admit,
    .submit = submit,
    .has_space = has_space,
    .use_space = use_space,
    .reserve_margin = reserve_margin,
    .total_recovery_ns = 4 * TUM_SECOND,
    .min_recovery_ns = 100 * TUM_MILLISECOND,
};

// ---- Polling. These return the time of the next poll.

// Takes the journal from NEEDS_RELOAD to NEEDS_CHECKPOINT, and has the writer take it from there to WRITABLE.
static uint64_t poll_after_failure(file_journal *journal, tum_instance *instance, tum_room *room, bool needs_reload,
                                   uint64_t now_ns) {
    tum_recorder *recorder = &journal->recorder;
    tum_journal_writer *writer = journal->writer;
    if (recorder->batch) tum_recorder_submit_batch(recorder); // the writer will fail its commit

    tum_instance *reloaded = needs_reload ? tum_journal_writer_take_reloaded(writer) : NULL;
    if (reloaded) {
        recorder->host->replace_world(room, reloaded); // in place, so `instance` is now the recovered world
        recorder->is_as_recovered = true;
        atomic_store(&writer->state, TUM_JOURNAL_NEEDS_CHECKPOINT);
        tum_recorder_submit_checkpoint(recorder, instance, TUM_CHECKPOINT_RECOVERY);
        return now_ns; // a paused world must run again for its clients to get a snapshot
    }

    if (now_ns < recorder->retry_at_ns) return recorder->retry_at_ns;
    recorder->retry_at_ns = now_ns + RETRY_NS;
    if (needs_reload) {
        tum_journal_writer_retry_reload(writer);
    } else if (!atomic_load(&writer->checkpoints.is_queued)) {
        // The state is read again after that flag, since the writer sets WRITABLE before it clears the flag.
        if (atomic_load(&writer->state) == TUM_JOURNAL_NEEDS_CHECKPOINT)
            tum_recorder_submit_checkpoint(recorder, instance, TUM_CHECKPOINT_RECOVERY);
    }
    return recorder->retry_at_ns;
}

static uint64_t poll_journal(tum_world_journal *interface, tum_instance *instance, tum_room *room) {
    file_journal *journal = (file_journal *)interface;
    assert(journal == journal_of(instance));
    if (journal->recorder.has_ended) return TUM_NEVER;
    if (!journal->writer_knows_room) tum_journal_writer_set_room(journal->writer, room);
    journal->writer_knows_room = true;

    tum_journal_state state = atomic_load(&journal->writer->state);
    if (state == TUM_JOURNAL_CREATE_FAILED) {
        journal->dir->host->close_world(room); // which frees the journal
        return TUM_NEVER;
    }
    if (atomic_load(&journal->dir->is_stopping)) {
        tum_recorder_shut_down(&journal->recorder, instance);
        return TUM_NEVER;
    }
    if (state == TUM_JOURNAL_WRITABLE) return tum_recorder_poll(&journal->recorder, instance, tum_now_ns());
    return poll_after_failure(journal, instance, room, state == TUM_JOURNAL_NEEDS_RELOAD, tum_now_ns());
}

// ---- Opening and closing

static void close_journal(tum_journal *interface) {
    file_journal *journal = (file_journal *)interface;
    tum_recorder_close(&journal->recorder);
    tum_journal_writer_release(journal->writer);
    free(journal);
}

tum_journal_writer *tum_file_journal_attach(tum_instance *instance, tum_data_dir *dir, const char *world,
                                            const char *folder_stem) {
    file_journal *journal = tum_alloc(1, sizeof *journal);
    journal->dir = dir;
    journal->writer = tum_journal_writer_create(dir, world, folder_stem);
    journal->recorder = (tum_recorder){
        .interface = {.commands.close = close_journal, .poll = poll_journal},
        .sink = &sink,
        .host = dir->host,
        .world = journal->writer->files.world,
        .version = dir->options.version,
        .running_worlds = &dir->running_worlds,
        .checkpoints = &journal->writer->checkpoints,
    };
    tum_recorder_attach(&journal->recorder, instance);
    return journal->writer;
}

tum_journal_writer *tum_file_journal_writer(const tum_instance *instance) { return journal_of(instance)->writer; }

bool tum_file_journal_first_checkpoint(tum_instance *instance, tum_checkpoint_reason reason) {
    file_journal *journal = journal_of(instance);
    assert(!journal->writer_knows_room && !journal->recorder.batch);

    tum_checkpoint checkpoint;
    if (!tum_recorder_save_checkpoint(&journal->recorder, instance, reason, &checkpoint)) return false;
    bool is_written = tum_journal_writer_start_segment(journal->writer, &checkpoint);
    free(checkpoint.state);
    return is_written;
}

uint64_t tum_file_journal_await_commit(tum_instance *instance) {
    return tum_recorder_await_commit(&journal_of(instance)->recorder);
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
