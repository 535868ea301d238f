// A world's history in the database: its checkpoints, and the batches of its journal.
//
// Every write is *fenced*. It is one statement, which locks the world's row, checks the epoch there, and commits. A
// change of owner raises that epoch, so it comes wholly before the write, which then stores nothing, or wholly after.
// Writes are keyed, so one that is in doubt can be made again.
#pragma once
#include "server/cluster/database.h"
#include "server/journal/commit_batch.h"

// What a batch's row and its index entry take, beside its records.
enum { TUM_BATCH_ROW_BYTES = 80 };

// The right to write a world's history.
typedef struct {
    uint64_t world, epoch;
} tum_fence;

// A place in a world's history.
typedef struct {
    uint64_t checkpoint;    // the number of the last one
    uint64_t sequence;      // of the last batch
    uint64_t journal_bytes; // of all batches so far
} tum_history_position;

typedef enum { TUM_WRITTEN, TUM_FENCED_OUT, TUM_WRITE_FAILED } tum_write_outcome;

// ---- Writing

typedef struct {
    tum_fence fence;
    uint64_t sequence;
    tum_bytes records;
    bool is_stored; // set by the append; false if it was fenced out
} tum_journal_row;

// One commit, for any number of worlds.
bool tum_append_batches(tum_database *database, tum_journal_row *rows, uint32_t count, tum_fault *fault);
// The batches up to `position` must be stored already.
tum_write_outcome tum_write_checkpoint(tum_database *database, tum_fence fence, tum_history_position position,
                                       const tum_checkpoint *checkpoint, tum_fault *fault);
// Removes the oldest segments, until those before the newest are within `max_bytes`, and 32 in number.
bool tum_prune_history(tum_database *database, uint64_t world, uint64_t max_bytes, tum_fault *fault);
// Removes worlds that were destroyed or left half made, once no node has them.
bool tum_sweep_worlds(tum_database *database, tum_fault *fault);

// ---- Reading

typedef struct {
    uint64_t world;
    tum_segment_label label;
    tum_history_position start; // of its checkpoint
    tum_history_position end;   // for the newest, its `checkpoint` counts those left unfinished too
    uint64_t state_bytes;
} tum_stored_segment;
typedef TUM_ARRAY(tum_stored_segment) tum_stored_segments;

// Oldest first.
bool tum_list_stored_segments(tum_database *database, uint64_t world, const char *name, tum_stored_segments *segments,
                              tum_fault *fault);
// An upper bound on what the next function takes, and on what it keeps.
uint64_t tum_bytes_to_read_segment(const tum_stored_segment *stored);
// Refuses with `unavailable` if the database fails, `limit` for want of memory, and `not_found` if rows are missing.
bool tum_read_stored_segment(tum_database *database, const tum_stored_segment *stored, tum_segment *segment,
                             tum_fault *fault);
