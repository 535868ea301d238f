// A recorder is the half of a world's journal that runs on the world's thread, whatever the storage. It gathers records
// into commit batches, and decides when those and checkpoints are due. Storage embeds one, gives it a *sink* to hand
// them to, and adds the journal's `poll` and `close`. server/storage/file_journal.h follows a change through it.
#pragma once
#include "server/journal/commit_batch.h"
#include "server/journal/hash_budget.h"

// Reserved space that clients' commands may not use. On a full disk it still holds hashes, and the records that end a
// departed client's forces.
enum { TUM_SPACE_MARGIN_BYTES = 32 << 10 };
// Of all worlds' batches that wait to be written, past which changes are refused.
enum { TUM_MAX_QUEUED_MIB = 512 };

// What a recorder shares with the thread that writes its checkpoints.
typedef struct {
    _Atomic uint64_t world_bytes; // about what one would take
    atomic_bool is_wanted;        // the journal has grown long
    atomic_bool is_queued;        // one has been submitted, and not yet dealt with
    atomic_bool last_failed;      // so it is tried again
} tum_checkpoint_status;

typedef struct tum_recorder tum_recorder;

// Called on the world's thread. None of these waits for a sync.
typedef struct {
    bool (*is_writable)(const tum_recorder *recorder);
    // Refuses a command whose record of this size could not be stored.
    bool (*admit)(tum_recorder *recorder, uint64_t bytes, tum_fault *fault);
    // Takes the batch.
    void (*submit)(tum_recorder *recorder, tum_commit_batch *batch);

    // Space that is reserved for records.
    bool (*has_space)(const tum_recorder *recorder, uint64_t bytes);
    void (*use_space)(tum_recorder *recorder, uint64_t bytes);
    bool (*reserve_margin)(tum_recorder *recorder);

    // How long replaying all worlds' journals may take after a crash. A world makes a checkpoint when its own replay
    // would take its share of the first, and at least the second, and 50 times as long as its last save.
    uint64_t total_recovery_ns, min_recovery_ns;
} tum_record_sink;

struct tum_recorder {
    tum_world_journal interface; // first, so that its functions can cast it

    // Storage sets these, and the interface's `poll` and `close`. The rest starts from zero.
    const tum_record_sink *sink;
    tum_storage_host *host;
    tum_name world;
    const char *version; // of this program
    const atomic_uint *running_worlds;
    tum_checkpoint_status *checkpoints;

    bool has_ended; // the last batch has been submitted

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
    bool is_as_recovered;          // the world is just what storage holds

    // When to make a checkpoint.
    bool has_changed; // since the last checkpoint
    uint64_t checkpoint_by_ns;
    uint64_t recovery_ns;   // how long the commands and ticks since the last took, and so would take again
    uint64_t work_start_ns; // of the command or tick under way
    uint64_t save_ns;       // how long the last checkpoint took to save to memory
    uint64_t retry_at_ns;
    bool lacked_memory; // the last attempt had no memory to save into, which is logged only once

    tum_hash_budget hashes;
};

// Makes it the instance's journal.
void tum_recorder_attach(tum_recorder *recorder, tum_instance *instance);
// Before the world runs, if storage has written its first checkpoint by itself.
void tum_recorder_note_checkpoint(tum_recorder *recorder, const tum_instance *instance);
// Fails the commit of the open batch, and frees that.
void tum_recorder_close(tum_recorder *recorder);

// The interface's `record`.
uint64_t tum_recorder_record(tum_journal *interface, const tum_call *call);
// The commit of the open batch, which the next poll submits.
uint64_t tum_recorder_await_commit(tum_recorder *recorder);

// While the sink is writable: submits what is due. Returns when it must next be called.
uint64_t tum_recorder_poll(tum_recorder *recorder, tum_instance *instance, uint64_t now_ns);
// Submits the open batch, if there is one.
void tum_recorder_submit_batch(tum_recorder *recorder);
// Saves the world to memory. Returns false, with ENOMEM in errno, if there is no room for that.
bool tum_recorder_save_checkpoint(tum_recorder *recorder, tum_instance *instance, tum_checkpoint_reason reason,
                                  tum_checkpoint *checkpoint);
void tum_recorder_submit_checkpoint(tum_recorder *recorder, tum_instance *instance, tum_checkpoint_reason reason);
// Submits what is left, a checkpoint if the world has changed, and the last batch. Changes are refused from then on.
void tum_recorder_shut_down(tum_recorder *recorder, tum_instance *instance);
