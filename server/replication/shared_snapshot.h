// The bodies of a snapshot for a client of the whole world. All that such a client knows is "everything, as it was at
// my last snapshot", so clients whose last was the same share their bytes. A body's index is its slot.
#pragma once
#include "server/replication/frame.h"
#include "server/replication/message.h"
#include "server/replication/splice.h"

typedef struct tum_subscription subscription;
typedef struct worker_scratch worker_scratch;

// The keys about bodies, encoded once for every such client whose last snapshot was at `since`.
typedef struct {
    uint64_t since;
    bool packed;
    bool written;
    uint32_t keys; // how many map entries `bytes` holds
    tum_writer bytes;
    tum_shared_bytes *shared; // a copy for splices, or NULL
} shared_section;

// Finds or adds the client's section for this frame. Returns whether it is the first to need that one.
bool shared_snapshot_reserve(tum_replicator *replicator, subscription *sub);
// Encodes the client's section unless that is done. Returns how many bytes writing it will copy.
size_t shared_snapshot_encode(const stream_frame *frame, subscription *sub);
// Copies or splices the section, and adds the client's own precise bodies.
void shared_snapshot_write(const stream_frame *frame, const subscription *sub, worker_scratch *scratch, message *out);
// At the end of a frame.
void shared_snapshot_release_all(tum_replicator *replicator);
