// A journal writer takes one world's commit batches to the disk, in order, and ends their commits. It is a job on the
// data directory's own threads, and runs on one of them at a time. file_journal.h has the whole path.
#pragma once
#include "server/storage/world_files.h"

// A failed write or sync takes a journal from WRITABLE to NEEDS_RELOAD, to NEEDS_CHECKPOINT, and back to WRITABLE.
// Changes are refused in every state but that.
typedef enum {
    TUM_JOURNAL_WRITABLE,
    TUM_JOURNAL_NEEDS_RELOAD,     // the world in memory has changes that the disk lost
    TUM_JOURNAL_NEEDS_CHECKPOINT, // it is as the disk has it, but has no segment to append to; so it is at first
    TUM_JOURNAL_CREATE_FAILED,    // a new world's folder could not be published, so the world must be closed
} tum_journal_state;

typedef struct {
    tum_job job;
    tum_world_files files;

    // Shared with the world's thread.
    _Atomic tum_journal_state state;
    tum_checkpoint_status checkpoints;

    pthread_mutex_t lock; // over this group
    tum_commit_batch *first_queued, *last_queued;
    tum_room *room;         // to wake; NULL before the world's first poll, and after it is destroyed
    tum_instance *reloaded; // for the world's thread to take
    bool is_posted;         // the job is queued or running
    bool is_released;

    // The job's own.
    bool is_counted;   // among the directory's `running_worlds`
    bool has_reloaded; // since the last failure
} tum_journal_writer;

tum_journal_writer *tum_journal_writer_create(tum_data_dir *dir, const char *world, const char *folder_stem);
// The writer finishes what is queued, and then frees itself.
void tum_journal_writer_release(tum_journal_writer *writer);

// Writes a checkpoint on the caller's thread, before any batch is submitted. Leaves the cause of a failure in errno.
bool tum_journal_writer_start_segment(tum_journal_writer *writer, const tum_checkpoint *checkpoint);

// ---- From the world's thread. None of these waits for the disk.

void tum_journal_writer_set_room(tum_journal_writer *writer, tum_room *room);
// Takes the batch.
void tum_journal_writer_submit(tum_journal_writer *writer, tum_commit_batch *batch);
// Has it try again, if its last attempt to reload the world failed.
void tum_journal_writer_retry_reload(tum_journal_writer *writer);
// The world as the disk has it, once that is ready after a failure; or NULL.
tum_instance *tum_journal_writer_take_reloaded(tum_journal_writer *writer);
