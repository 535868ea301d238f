// Bounds the tables that are kept for clients. Each may have a little for itself, and the rest is shared in a world.
//
// Tracks only save bytes, so those that don't fit are dropped, and their clients get key records. A view can't be
// dropped, so a client that has stalled with one that doesn't fit is closed.
#pragma once
#include "server/replication/replication.h"

typedef struct tum_subscription subscription;
typedef struct snapshot_stream snapshot_stream;

// Memory for tracks, beyond what each client may have for itself.
typedef struct {
    uint64_t held_bytes;
    uint64_t refused_bytes; // not 0 while it must do without tracks: what they took
} track_quota;

// After a frame, drops the tracks that there is no room for, and allows those that there is room for again.
void quotas_update(tum_replicator *replicator, snapshot_stream *stream);
void quotas_release(tum_replicator *replicator, track_quota *quota);
// Starts or stops counting the tables of a client that has long taken no snapshots. Returns false if they don't fit.
bool quotas_set_stalled(tum_replicator *replicator, subscription *sub, bool is_stalled);
