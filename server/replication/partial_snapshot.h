// The bodies of a snapshot for a client of the whole world that has only a part of it so far. In place of one clock for
// its last snapshot, it has two for each block of the state cache. Once those are all alike it shares sections again.
#pragma once
#include "server/replication/frame.h"
#include "server/replication/message.h"

typedef struct tum_subscription subscription;
typedef struct worker_scratch worker_scratch;

typedef struct {
    uint64_t entered; // the client knows the block's bodies that existed at this clock
    uint64_t synced;  // as they were at this one
} block_progress;

// Decides whether the client can share a section in this frame, and if not, which bodies enter.
void partial_snapshot_prepare(tum_replicator *replicator, subscription *sub);
void partial_snapshot_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out);
void partial_snapshot_free(subscription *sub);
