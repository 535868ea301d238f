// Snapshots for a client of the whole world that has only a part of it. In place of one clock for its last snapshot,
// it has two for each block of the census. Once those are all alike again it goes back to sharing bytes (whole.c).
#include "server/replication/state.h"

void partial_free(subscription *member) {
    array_free(&member->progress);
    array_free(&member->piece);
    member->is_partial = false;
    member->next_piece = 0;
}

// From above, in constant time.
static uint64_t bytes_created_since(const census *all, const subscription *member) {
    uint64_t everything = all->entry_bytes + (uint64_t)all->population * COLUMN_BYTES;
    uint64_t created = all->tally.created_bytes - member->tally.created_bytes +
                       (all->tally.created - member->tally.created) * COLUMN_BYTES;
    return member->synced && created < everything ? created : everything;
}

static uint64_t bytes_of_newcomers(const census *all, const subscription *member, uint32_t block) {
    uint64_t entered = progress_at(member, block * BLOCK_BODIES).entered, bytes = 0;
    if (all->blocks.items[block].noticed <= entered) return 0;
    for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++)
        if (all->bodies.items[i].state.id && all->facts.items[i].created > entered) bytes += newcomer_bytes(all, i);
    return bytes;
}

// It goes on from where the last ended, so that bodies which keep coming and going in some blocks starve no other.
static void choose_piece(const census *all, subscription *member, uint64_t most_bytes) {
    member->more = false;
    member->piece.count = 0;
    for (uint32_t i = 0; i < all->blocks.count; i++) {
        uint32_t block = (member->next_piece + i) % all->blocks.count;
        uint64_t bytes = bytes_of_newcomers(all, member, block);
        if (bytes && member->newcomer_bytes >= most_bytes) {
            member->more = true;
            member->next_piece = block;
            return;
        }
        member->newcomer_bytes += bytes;
        while (member->progress.count <= block) array_push(&member->progress, (block_progress){0});
        array_push(&member->piece, block);
    }
}

void partial_plan(tum_replicator *replicator, subscription *member) {
    const census *all = &replicator->census;
    uint64_t waiting = member->more ? UINT64_MAX : bytes_created_since(all, member);
    uint64_t most_bytes = pieces_reserve_newcomers(replicator, member, waiting);
    if (!member->is_partial) {
        if (most_bytes == waiting && member->most_update_bytes == UINT64_MAX) {
            member->known_blocks = all->blocks.count;
            return;
        }
        member->is_partial = true;
        for (uint32_t i = 0; i < member->known_blocks; i++)
            array_push(&member->progress, (block_progress){member->synced, member->synced});
    }
    choose_piece(all, member, most_bytes);
    member->known_blocks = member->progress.count;
}

typedef struct {
    const frame *now;
    const subscription *member;
    const track_set *tracks; // or NULL
    message_bodies *bodies;
    uint64_t entry_bytes;
} block_writer;

// Returns whether the body has a record.
static bool add_record(const block_writer *job, uint32_t index, uint64_t since, bool enters) {
    const frame *now = job->now;
    const census_body *body = &now->replicator->census.bodies.items[index];
    if (!job->tracks) {
        if (!enters && body->changed <= since && since >= now->replicator->requantised) return false;
        tracks_add_untracked(&job->bodies->bin, index, &now->packed, &body->state);
        return true;
    }
    const track_record *record = tracks_record(job->tracks, index);
    if (!enters && record->clock <= since) return false;
    if (!enters && since == now->stream->clock && tum_delta_length(record->delta))
        tum_bin_add_delta(&job->bodies->bin, index, record->delta);
    else
        tum_bin_add_key(&job->bodies->bin, index, tracks_track(job->tracks, index), &now->packed);
    return true;
}

static bool has_news(const block_writer *job, uint32_t block, uint64_t since) {
    const tum_replicator *replicator = job->now->replicator;
    if (census_block_changed(&replicator->census, block) > since) return true;
    if (job->tracks) return job->tracks->blocks.items[block]->clock > since;
    return job->member->packed && since < replicator->requantised;
}

static void add_block(block_writer *job, uint32_t block, block_progress had, bool takes_newcomers) {
    const census *all = &job->now->replicator->census;
    bool noticed = all->blocks.items[block].noticed > had.entered;
    for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++) {
        const census_body *body = &all->bodies.items[i];
        const census_facts *facts = &all->facts.items[i];
        if (!body->state.id) continue;
        bool is_new = noticed && facts->created > had.entered;
        if (is_new && !takes_newcomers) continue;
        bool enters = is_new || (noticed && facts->entered > had.synced);
        if (enters) {
            array_push(&job->bodies->entries, i);
            job->entry_bytes += facts->entry_bytes;
        }
        if (noticed && !is_new && facts->teleported > had.synced) array_push(&job->bodies->teleported, body->state.id);
        bool has_record = job->member->packed && add_record(job, i, had.synced, enters);
        if ((enters || has_record || body->changed > had.synced) && wants_columns(all, job->member, i))
            array_push(&job->bodies->columns, i);
    }
}

void partial_write(const frame *now, subscription *member, scratch *work, message *out) {
    const census *all = &now->replicator->census;
    block_writer job = {.now = now, .member = member, .bodies = &work->bodies};
    if (member->packed && !now->stream->quota.refused_bytes) job.tracks = &now->stream->tracks;
    uint8_t *in_piece = scratch_marks(work, all);
    for (uint32_t i = 0; i < member->piece.count; i++) in_piece[member->piece.items[i]] = 1;
    uint32_t first = member->most_update_bytes == UINT64_MAX ? 0 : member->next_update;
    uint64_t update_bytes = 0;
    member->next_update = 0;
    member->held_back = false;
    for (uint32_t block = 0; block < member->progress.count; block++) {
        block_progress *progress = &member->progress.items[block];
        bool has_newcomers = in_piece[block] && bytes_of_newcomers(all, member, block);
        bool has_updates = !has_newcomers && has_news(&job, block, progress->synced);
        bool is_full = update_bytes >= member->most_update_bytes;
        if (has_updates && (block < first || is_full)) {
            if (is_full && !member->next_update) member->next_update = block;
            member->held_back = true;
        } else {
            uint64_t before = pieces_pose_bytes(job.bodies) + job.entry_bytes;
            if (has_newcomers || has_updates) add_block(&job, block, *progress, has_newcomers);
            if (has_updates) update_bytes += pieces_pose_bytes(job.bodies) + job.entry_bytes - before;
            progress->synced = now->packed.clock;
            if (in_piece[block]) progress->entered = now->packed.clock;
        }
        in_piece[block] = 0;
    }
    message_put_bodies(out, job.bodies, all, now->replicator->world, &now->packed);
    if (!member->more && !member->held_back) partial_free(member);
}
