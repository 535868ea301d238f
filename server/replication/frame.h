// One frame of one stream: updates the recipients' views, encodes each changed body once, then writes the snapshots.
#pragma once
#include "core/world/subset.h"
#include "protocol/packed_encoder.h"
#include "server/replication/replication.h"

typedef struct snapshot_stream snapshot_stream;

typedef struct stream_frame {
    tum_replicator *replicator;
    snapshot_stream *stream;
    tum_packed_frame packed;
    uint64_t tick;
    float tick_s;              // the length of a tick
    tum_subset_index *subsets; // NULL unless a recipient is due a partial state
} stream_frame;

// Writes a snapshot for each of the replicator's `recipients`.
void frame_write(tum_replicator *replicator, snapshot_stream *stream);
