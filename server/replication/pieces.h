// How large a snapshot may be, so that clients that don't read hold little memory and keep nobody else waiting.
//
// Bodies that enter (newcomers) can wait, so many come in pieces, which start small and double as they are taken.
// Changes to bodies that it knows belong in one snapshot, which waits for room among the host's unsent bytes. If none
// comes, because those who hold it have stalled, the changes take turns in small snapshots, as under a budget.
//
//   Unsent bytes, as a part of the limit   Changes may take   Newcomers may take
//   under a third                          any size           a piece
//   under a half                           half a piece       a piece
//   more                                   a small size       a small size
//
// The other half of the limit is left for replies.
#pragma once
#include "server/replication/message.h"
#include "server/replication/replication.h"

typedef struct tum_subscription subscription;

// At the start of a publish.
void pieces_begin(tum_replicator *replicator, uint64_t now_ns);
// Whether there is room now for what has changed among the bodies that it knows. Sets `max_update_bytes`.
bool pieces_reserve_updates(tum_replicator *replicator, subscription *sub, uint64_t now_ns);
// The most that its next snapshot can spend on newcomers, if more wait than fit in one piece.
uint64_t pieces_next_bytes(const tum_replicator *replicator, const subscription *sub);
// How many bytes of newcomers, of those that wait, this snapshot takes. Safe for different subscriptions at once.
uint64_t pieces_reserve_newcomers(tum_replicator *replicator, subscription *sub, uint64_t waiting_bytes);
// About what these will take in a message, without their entries.
uint64_t pieces_pose_bytes(const message_bodies *bodies);

// What a newcomer counts for in a piece. It takes much the same time in either format, so it counts the same.
static inline uint32_t newcomer_bytes(const state_cache *cache, uint32_t index) {
    return cache->metadata.items[index].entry_bytes + COLUMN_BYTES;
}
