#include "server/replication/pieces.h"

#include "server/replication/replicator.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/view.h"

enum {
    SMALL_SHARE = 16, // a small snapshot is one part in this many of a piece
    ID_BYTES = 5,
    EVENT_BYTES = 100,
    LARGEST_ENTRY_BYTES = TUM_MAX_DATA_BYTES + 4 * TUM_MAX_NAME_BYTES,
};
#define CONGESTION_TIMEOUT_NS 500000000u

static uint64_t min_bytes(uint64_t a, uint64_t b) { return a < b ? a : b; }

static uint64_t small_bytes(const tum_replicator *replicator) { return replicator->memory.piece_bytes / SMALL_SHARE; }

static uint64_t room_for_updates(const tum_replicator *replicator) {
    uint64_t unsent = atomic_load_explicit(&replicator->unsent_bytes, memory_order_relaxed);
    if (unsent < replicator->memory.max_unsent_bytes / 3) return UINT64_MAX;
    if (unsent < replicator->memory.max_unsent_bytes / 2) return replicator->memory.piece_bytes / 2;
    return small_bytes(replicator);
}

void pieces_begin(tum_replicator *replicator, uint64_t now_ns) {
    atomic_store_explicit(&replicator->unsent_bytes, replicator->memory.unsent_bytes, memory_order_relaxed);
    replicator->congestion_rises = 0;
    replicator->awake = tum_world_statistics(replicator->world).awake;
    if (room_for_updates(replicator) == UINT64_MAX)
        replicator->congested_since_ns = 0;
    else if (!replicator->congested_since_ns)
        replicator->congested_since_ns = now_ns;
}

static bool needs_every_key(const tum_replicator *replicator, const subscription *sub) {
    const snapshot_stream *stream = sub->stream;
    if (sub->synced < replicator->requantised) return true;
    if (sub->view) return sub->view->needs_keys;
    return !stream->quota.refused_bytes && sub->known_blocks > stream->tracks.full_blocks;
}

// An upper bound on the bytes for the bodies that it knows, in constant time.
static uint64_t estimate_bodies(const tum_replicator *replicator, const subscription *sub) {
    const state_cache *cache = &replicator->cache;
    uint64_t known = sub->view ? sub->view->slots.count : (uint64_t)sub->known_blocks * BLOCK_BODIES;
    uint64_t changed = min_bytes(known, replicator->awake + cache->counters.changes - sub->complete_counters.changes);

    uint64_t pose_bytes = COLUMN_BYTES;
    if (sub->packed) {
        bool gets_deltas = sub->synced == sub->stream->clock && !sub->stream->quota.refused_bytes;
        pose_bytes = gets_deltas ? DELTA_RECORD_BYTES : KEY_RECORD_BYTES;
    }
    uint64_t bytes = changed * pose_bytes;
    if (sub->packed && (sub->deferred || needs_every_key(replicator, sub))) bytes = known * KEY_RECORD_BYTES;
    if (sub->packed && sub->owner != TUM_NONE)
        bytes += min_bytes(changed, cache->owners.items[sub->owner].bodies.count) * COLUMN_BYTES;
    bytes += min_bytes(cache->counters.rewritten_bytes - sub->complete_counters.rewritten_bytes,
                       changed * LARGEST_ENTRY_BYTES);

    if (!sub->budget.bytes_per_second) return bytes;
    if (sub->budget.backlog) bytes = known * LARGEST_ENTRY_BYTES;
    return min_bytes(bytes, (uint64_t)sub->budget.credit_bytes);
}

bool pieces_reserve_updates(tum_replicator *replicator, subscription *sub, uint64_t now_ns) {
    uint64_t events = sub->events.count + (sub->is_filtered ? 0 : sub->stream->events.count);
    uint64_t bytes = estimate_bodies(replicator, sub) + (uint64_t)sub->removed.count * ID_BYTES + events * EVENT_BYTES;

    uint64_t room = room_for_updates(replicator);
    sub->max_update_bytes = UINT64_MAX;
    if (bytes > room) {
        if (!replicator->congested_since_ns || now_ns - replicator->congested_since_ns < CONGESTION_TIMEOUT_NS)
            return false;
        sub->max_update_bytes = room;
        bytes = room;
    }

    if (bytes <= small_bytes(replicator)) return true;
    atomic_fetch_add_explicit(&replicator->unsent_bytes, bytes, memory_order_relaxed);
    if (room_for_updates(replicator) < room) replicator->congestion_rises++;
    return true;
}

// Each piece repeats what has moved among the earlier ones. Growing with that keeps their sum within a few snapshots.
uint64_t pieces_next_bytes(const tum_replicator *replicator, const subscription *sub) {
    if (!sub->more) return small_bytes(replicator);
    uint64_t doubled = 2 * sub->piece_bytes + small_bytes(replicator);
    return min_bytes(doubled, replicator->memory.piece_bytes) + sub->update_bytes / 2;
}

uint64_t pieces_reserve_newcomers(tum_replicator *replicator, subscription *sub, uint64_t waiting_bytes) {
    bool fits_one_piece = !sub->more && waiting_bytes <= replicator->memory.piece_bytes;
    uint64_t bytes = fits_one_piece ? waiting_bytes : min_bytes(waiting_bytes, pieces_next_bytes(replicator, sub));
    if (bytes > small_bytes(replicator)) {
        if (room_for_updates(replicator) == small_bytes(replicator))
            bytes = small_bytes(replicator);
        else
            atomic_fetch_add_explicit(&replicator->unsent_bytes, bytes, memory_order_relaxed);
    }
    sub->piece_bytes = bytes;
    return bytes;
}

uint64_t pieces_pose_bytes(const message_bodies *bodies) {
    return (uint64_t)bodies->columns.count * COLUMN_BYTES + (uint64_t)bodies->teleported.count * ID_BYTES +
           (uint64_t)bodies->vehicles.count * VEHICLE_BYTES + (uint64_t)bodies->spinning.count * SPIN_BYTES +
           bodies->bin.keys.bytes.size + bodies->bin.deltas.bytes.size;
}
