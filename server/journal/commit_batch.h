// A commit batch is what a world hands to its journal writer at once. Its records become one frame with one checksum,
// so after a crash they are all there, or none is.
#pragma once
#include "server/journal/journal.h"
#include "server/journal/segment.h"

typedef struct {
    void *state; // from tum_instance_save; NULL if there is no checkpoint
    size_t size;
    tum_segment_label label;
} tum_checkpoint;

typedef struct tum_commit_batch {
    struct tum_commit_batch *next; // in the writer's queue

    tum_writer frame;   // room for the frame's header, then a list of records
    size_t list_offset; // for tum_end_array
    uint32_t record_count;
    uint64_t commit; // to be ended once it is synced; with TUM_NO_COMMIT it is written, but needs no sync
    bool is_awaited; // a response waits for that

    // These follow the records, and those of all earlier batches.
    tum_checkpoint checkpoint; // starts a new segment
    bool deletes_world;        // its commit then stands for the deletion
    bool is_last;              // the writer lets go of the world
} tum_commit_batch;

// An empty list of records.
tum_commit_batch *tum_commit_batch_create(void);
// One that holds only a checkpoint, whose state it takes.
tum_commit_batch *tum_commit_batch_of_checkpoint(const tum_checkpoint *checkpoint);
void tum_commit_batch_destroy(tum_commit_batch *batch);

// The size of its records, without the headers of the frame and of the list.
size_t tum_commit_batch_record_bytes(const tum_commit_batch *batch);
