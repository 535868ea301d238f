#include "server/replication/quotas.h"

#include <assert.h>

#include "server/replication/replicator.h"
#include "server/replication/stream.h"
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"
#include "server/replication/view.h"

static uint64_t beyond_allowance(const tum_replicator *replicator, uint64_t bytes, uint32_t clients) {
    uint64_t allowance = (uint64_t)clients * (replicator->memory.piece_bytes / 4);
    return bytes > allowance ? bytes - allowance : 0;
}

// Enough for two streams to track every body, and in a small world for many more.
static uint64_t max_track_bytes(const tum_replicator *replicator) {
    return 2 * (uint64_t)replicator->cache.blocks.count * sizeof(track_block) +
           16 * (uint64_t)replicator->memory.piece_bytes;
}

void quotas_release(tum_replicator *replicator, track_quota *quota) {
    assert(replicator->track_bytes >= quota->held_bytes);
    replicator->track_bytes -= quota->held_bytes;
    *quota = (track_quota){0};
}

// Returns false if the tracks must go.
static bool update_quota(tum_replicator *replicator, track_quota *quota, uint64_t bytes, uint32_t clients) {
    uint64_t wanted = quota->refused_bytes ? quota->refused_bytes : bytes;
    uint64_t excess = beyond_allowance(replicator, wanted, clients);
    quotas_release(replicator, quota);
    if (excess && replicator->track_bytes + excess > max_track_bytes(replicator)) {
        quota->refused_bytes = wanted;
        return false;
    }
    quota->held_bytes = excess;
    replicator->track_bytes += excess;
    return true;
}

void quotas_update(tum_replicator *replicator, snapshot_stream *stream) {
    for (uint32_t i = 0; i < replicator->recipients.count; i++) {
        subscription *sub = replicator->recipients.items[i];
        client_view *view = sub->view;
        if (!view || !(view->own_tracks.count || sub->quota.held_bytes || sub->quota.refused_bytes)) continue;
        if (!update_quota(replicator, &sub->quota, view->own_tracks.count * sizeof(tum_track), 1))
            array_free(&view->own_tracks);
    }

    if (update_quota(replicator, &stream->quota, tracks_bytes(&stream->tracks), stream->subscriptions.count)) return;
    for (uint32_t i = 0; i < stream->subscriptions.count; i++)
        if (stream->subscriptions.items[i]->view) view_share_tracks(stream->subscriptions.items[i], false);
    tracks_free(&stream->tracks);
}

static uint64_t table_bytes(const subscription *sub) {
    uint64_t bytes = sub->removed.count * sizeof(tum_id) + sub->progress.count * sizeof(block_progress) +
                     sub->open_pairs.list.count * sizeof(open_pair);
    if (!sub->view) return bytes;
    return bytes + sub->view->slots.count * sizeof(view_slot) +
           sub->view->accumulators.count * sizeof(priority_accumulator);
}

bool quotas_set_stalled(tum_replicator *replicator, subscription *sub, bool is_stalled) {
    assert(replicator->stalled_bytes >= sub->stalled_bytes);
    replicator->stalled_bytes -= sub->stalled_bytes;
    uint64_t bytes = is_stalled ? beyond_allowance(replicator, table_bytes(sub), 1) : 0;
    bool fits = !bytes || replicator->stalled_bytes + bytes <= replicator->memory.max_unsent_bytes / 4;
    sub->stalled_bytes = fits ? bytes : 0;
    replicator->stalled_bytes += sub->stalled_bytes;
    return fits;
}
