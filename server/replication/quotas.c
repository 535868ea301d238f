// Bounds the tables that are kept for clients. Each may have a little for itself, and the rest is shared in a world.
//
// Tracks only save bytes, so those that don't fit are dropped, and their clients get key records. A view can't be
// dropped, so a client that has stalled with one that doesn't fit is closed.
#include "server/replication/state.h"

static uint64_t beyond_allowance(const tum_replicator *replicator, uint64_t bytes, uint32_t clients) {
    uint64_t allowance = (uint64_t)clients * (replicator->memory.piece_bytes / 4);
    return bytes > allowance ? bytes - allowance : 0;
}

// Enough for two streams to track every body, and in a small world for many more.
static uint64_t most_track_bytes(const tum_replicator *replicator) {
    return 2 * (uint64_t)replicator->census.blocks.count * sizeof(track_block) +
           16 * (uint64_t)replicator->memory.piece_bytes;
}

void quotas_release(tum_replicator *replicator, track_quota *quota) {
    replicator->track_bytes -= quota->held_bytes;
    *quota = (track_quota){0};
}

// Returns false if the tracks must go.
static bool review(tum_replicator *replicator, track_quota *quota, uint64_t bytes, uint32_t clients) {
    uint64_t wanted = quota->refused_bytes ? quota->refused_bytes : bytes;
    uint64_t excess = beyond_allowance(replicator, wanted, clients);
    quotas_release(replicator, quota);
    if (excess && replicator->track_bytes + excess > most_track_bytes(replicator)) {
        quota->refused_bytes = wanted;
        return false;
    }
    quota->held_bytes = excess;
    replicator->track_bytes += excess;
    return true;
}

void quotas_review(tum_replicator *replicator, stream *feed) {
    for (uint32_t i = 0; i < replicator->chosen.count; i++) {
        subscription *member = replicator->chosen.items[i];
        view *seen = member->view;
        if (!seen || !(seen->own_tracks.count || member->quota.held_bytes || member->quota.refused_bytes)) continue;
        if (!review(replicator, &member->quota, seen->own_tracks.count * sizeof(tum_track), 1))
            array_free(&seen->own_tracks);
    }
    if (review(replicator, &feed->quota, tracks_bytes(&feed->tracks), feed->members.count)) return;
    for (uint32_t i = 0; i < feed->members.count; i++)
        if (feed->members.items[i]->view) view_share_tracks(feed->members.items[i], false);
    tracks_free(&feed->tracks);
}

static uint64_t table_bytes(const subscription *member) {
    uint64_t bytes = member->removed.count * sizeof(tum_id) + member->progress.count * sizeof(block_progress) +
                     member->open.list.count * sizeof(open_pair);
    if (!member->view) return bytes;
    return bytes + member->view->slots.count * sizeof(view_slot) + member->view->claims.count * sizeof(slot_claim);
}

bool quotas_set_stalled(tum_replicator *replicator, subscription *member, bool is_stalled) {
    replicator->stalled_bytes -= member->stalled_bytes;
    uint64_t bytes = is_stalled ? beyond_allowance(replicator, table_bytes(member), 1) : 0;
    bool fits = !bytes || replicator->stalled_bytes + bytes <= replicator->memory.max_unsent_bytes / 4;
    member->stalled_bytes = fits ? bytes : 0;
    replicator->stalled_bytes += member->stalled_bytes;
    return fits;
}
