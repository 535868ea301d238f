// How large a snapshot may be, so that clients that don't read hold little memory and keep nobody else waiting.
//
// Bodies that enter can wait, so many of them come in pieces, which start small and double as the client takes them.
// Changes to bodies that it knows belong in one snapshot, which waits for room among the host's unsent bytes. If none
// comes, because those who hold it have stalled, the changes take turns in small snapshots, as under a budget.
//
//   Unsent bytes, as a part of the limit   Changes may take   Newcomers may take
//   under a third                          any size           a piece
//   under a half                           half a piece       a piece
//   more                                   a small size       a small size
//
// The other half of the limit is left for replies.
#include "server/replication/state.h"

enum {
    SMALL_SHARE = 16, // of a piece
    ID_BYTES = 5,
    EVENT_BYTES = 100,
    LARGEST_ENTRY_BYTES = TUM_MAX_DATA_BYTES + 4 * TUM_MAX_NAME_BYTES,
};
#define ROOM_PATIENCE_NS 500000000u

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static uint64_t small_bytes(const tum_replicator *replicator) { return replicator->memory.piece_bytes / SMALL_SHARE; }

static uint64_t room_for_updates(const tum_replicator *replicator) {
    uint64_t unsent = atomic_load_explicit(&replicator->unsent_bytes, memory_order_relaxed);
    if (unsent < replicator->memory.max_unsent_bytes / 3) return UINT64_MAX;
    if (unsent < replicator->memory.max_unsent_bytes / 2) return replicator->memory.piece_bytes / 2;
    return small_bytes(replicator);
}

void pieces_begin(tum_replicator *replicator, uint64_t now_ns) {
    atomic_store_explicit(&replicator->unsent_bytes, replicator->memory.unsent_bytes, memory_order_relaxed);
    replicator->fillings = 0;
    replicator->awake = tum_world_statistics(replicator->world).awake;
    if (room_for_updates(replicator) == UINT64_MAX)
        replicator->crowded_since_ns = 0;
    else if (!replicator->crowded_since_ns)
        replicator->crowded_since_ns = now_ns;
}

static bool needs_every_key(const tum_replicator *replicator, const subscription *member) {
    const stream *feed = member->stream;
    if (member->synced < replicator->requantised) return true;
    if (member->view) return member->view->needs_keys;
    return !feed->quota.refused_bytes && member->known_blocks > feed->tracks.whole_blocks;
}

// From above, in constant time.
static uint64_t estimate_bodies(const tum_replicator *replicator, const subscription *member) {
    const census *all = &replicator->census;
    uint64_t known = member->view ? member->view->slots.count : (uint64_t)member->known_blocks * BLOCK_BODIES;
    uint64_t changed = least(known, replicator->awake + all->tally.changes - member->full_tally.changes);
    uint64_t pose_bytes = COLUMN_BYTES;
    if (member->packed) {
        bool gets_deltas = member->synced == member->stream->clock && !member->stream->quota.refused_bytes;
        pose_bytes = gets_deltas ? DELTA_RECORD_BYTES : KEY_RECORD_BYTES;
    }
    uint64_t bytes = changed * pose_bytes;
    if (member->packed && (member->held_back || needs_every_key(replicator, member))) bytes = known * KEY_RECORD_BYTES;
    if (member->packed && member->owner != TUM_NONE)
        bytes += least(changed, all->owners.items[member->owner].bodies.count) * COLUMN_BYTES;
    bytes += least(all->tally.rewritten_bytes - member->full_tally.rewritten_bytes, changed * LARGEST_ENTRY_BYTES);
    if (!member->budget.bytes_per_second) return bytes;
    if (member->budget.backlog) bytes = known * LARGEST_ENTRY_BYTES;
    return least(bytes, (uint64_t)member->budget.credit_bytes);
}

bool pieces_reserve_updates(tum_replicator *replicator, subscription *member, uint64_t now_ns) {
    uint64_t events = member->events.count + (member->bounded ? 0 : member->stream->events.count);
    uint64_t bytes =
        estimate_bodies(replicator, member) + (uint64_t)member->removed.count * ID_BYTES + events * EVENT_BYTES;
    uint64_t room = room_for_updates(replicator);
    member->most_update_bytes = UINT64_MAX;
    if (bytes > room) {
        if (!replicator->crowded_since_ns || now_ns - replicator->crowded_since_ns < ROOM_PATIENCE_NS) return false;
        bytes = member->most_update_bytes = room;
    }
    if (bytes <= small_bytes(replicator)) return true;
    atomic_fetch_add_explicit(&replicator->unsent_bytes, bytes, memory_order_relaxed);
    replicator->fillings += room_for_updates(replicator) < room;
    return true;
}

// Each piece repeats what has moved among the earlier ones. Growing with that keeps their sum within a few snapshots.
uint64_t pieces_next_bytes(const tum_replicator *replicator, const subscription *member) {
    if (!member->more) return small_bytes(replicator);
    uint64_t doubled = 2 * member->piece_bytes + small_bytes(replicator);
    return least(doubled, replicator->memory.piece_bytes) + member->update_bytes / 2;
}

uint64_t pieces_reserve_newcomers(tum_replicator *replicator, subscription *member, uint64_t waiting_bytes) {
    bool comes_whole = !member->more && waiting_bytes <= replicator->memory.piece_bytes;
    uint64_t bytes = comes_whole ? waiting_bytes : least(waiting_bytes, pieces_next_bytes(replicator, member));
    if (bytes > small_bytes(replicator)) {
        if (room_for_updates(replicator) == small_bytes(replicator))
            bytes = small_bytes(replicator);
        else
            atomic_fetch_add_explicit(&replicator->unsent_bytes, bytes, memory_order_relaxed);
    }
    member->piece_bytes = bytes;
    return bytes;
}

uint64_t pieces_pose_bytes(const message_bodies *bodies) {
    return (uint64_t)bodies->columns.count * COLUMN_BYTES + (uint64_t)bodies->teleported.count * ID_BYTES +
           bodies->bin.keys.bytes.size + bodies->bin.deltas.bytes.size;
}
