// Snapshots of the whole world. All that such a client knows is "everything, as it was at my last snapshot", so
// clients whose last was the same share their bytes, and one costs no time for each body. A body's index is its slot.
#include "server/replication/state.h"

static void list_notices(const census *all, uint64_t since, message_bodies *bodies) {
    for (uint32_t block = 0; all->noticed > since && block < all->blocks.count; block++) {
        if (all->blocks.items[block].noticed <= since) continue;
        for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++) {
            const census_facts *facts = &all->facts.items[i];
            tum_id id = all->bodies.items[i].state.id;
            if (id && facts->entered > since) array_push(&bodies->entries, i);
            if (id && facts->teleported > since && facts->created <= since) array_push(&bodies->teleported, id);
        }
    }
}

static void list_columns(const census *all, uint64_t since, message_bodies *bodies) {
    for (uint32_t block = 0; block < all->blocks.count; block++) {
        if (census_block_changed(all, block) <= since) continue;
        for (uint32_t i = block * BLOCK_BODIES; i < (block + 1) * BLOCK_BODIES; i++)
            if (all->bodies.items[i].state.id && all->bodies.items[i].changed > since) array_push(&bodies->columns, i);
    }
}

static void list_records(const frame *now, uint64_t since, tum_bin_builder *bin) {
    const census *all = &now->replicator->census;
    bool in_step = since && since == now->stream->clock;
    for (uint32_t number = 0; number < all->blocks.count; number++) {
        const track_block *block = now->stream->tracks.blocks.items[number];
        if (block->clock <= since) continue;
        for (uint32_t i = 0, index = number * BLOCK_BODIES; i < BLOCK_BODIES; i++, index++) {
            const track_record *record = &block->records[i];
            if (record->clock <= since) continue;
            if (in_step && tum_delta_length(record->delta))
                tum_bin_add_delta(bin, index, record->delta);
            else if (all->bodies.items[index].state.id)
                tum_bin_add_key(bin, index, &block->tracks[i], &now->packed);
        }
    }
}

static void list_untracked(const frame *now, uint64_t since, message_bodies *bodies) {
    const census *all = &now->replicator->census;
    list_columns(all, since < now->replicator->requantised ? 0 : since, bodies);
    for (const uint32_t *index = bodies->columns.items; bodies->columns.count; bodies->columns.count--, index++)
        tracks_add_untracked(&bodies->bin, *index, &now->packed, &all->bodies.items[*index].state);
}

bool whole_reserve_part(tum_replicator *replicator, subscription *member) {
    for (member->part = 0; member->part < replicator->part_count; member->part++) {
        const shared_part *part = &replicator->parts.items[member->part];
        if (part->since == member->synced && part->packed == member->packed) return false;
    }
    if (replicator->part_count++ == replicator->parts.count) array_push(&replicator->parts, (shared_part){0});
    shared_part *part = &replicator->parts.items[member->part];
    *part = (shared_part){.since = member->synced, .packed = member->packed, .bytes = part->bytes};
    return true;
}

size_t whole_prepare(const frame *now, subscription *member) {
    tum_replicator *replicator = now->replicator;
    whole_reserve_part(replicator, member);
    shared_part *part = &replicator->parts.items[member->part];
    if (part->written) return part->bytes.size;
    message_bodies *bodies = &replicator->scratch[0].bodies;
    list_notices(&replicator->census, part->since, bodies);
    if (part->packed && now->stream->quota.refused_bytes)
        list_untracked(now, part->since, bodies);
    else if (part->packed)
        list_records(now, part->since, &bodies->bin);
    else
        list_columns(&replicator->census, part->since, bodies);
    part->bytes.size = 0;
    message out = {&part->bytes, 0};
    message_put_bodies(&out, bodies, &replicator->census, replicator->world, &now->packed);
    part->keys = out.keys;
    part->written = true;
    return part->bytes.size;
}

// Keeps the memory of those that the next frame is likely to fill as far.
void whole_release_parts(tum_replicator *replicator) {
    enum { SMALL_BYTES = 65536, USUAL_PARTS = 2 };
    for (uint32_t i = 0; i < replicator->part_count; i++) {
        tum_writer *bytes = &replicator->parts.items[i].bytes;
        if (i >= USUAL_PARTS || bytes->capacity > SMALL_BYTES + 4 * bytes->size) tum_writer_free(bytes);
    }
    replicator->part_count = 0;
}

// The shared bin has this body too, so its exact state must follow whenever that does.
static void add_exact(const frame *now, const subscription *member, uint32_t index, tum_indices *columns) {
    bool has_record = now->stream->quota.refused_bytes
                          ? member->synced < now->replicator->requantised
                          : tracks_record(&now->stream->tracks, index)->clock > member->synced;
    if (has_record || now->replicator->census.bodies.items[index].changed > member->synced) array_push(columns, index);
}

void whole_write(const frame *now, const subscription *member, scratch *work, message *out) {
    const tum_replicator *replicator = now->replicator;
    const census *all = &replicator->census;
    const shared_part *part = &replicator->parts.items[member->part];
    tum_put_raw(out->writer, part->bytes.data, part->bytes.size);
    out->keys += part->keys;
    if (!member->packed) return;
    if (member->owner != TUM_NONE) {
        const tum_indices *owned = &all->owners.items[member->owner].bodies;
        for (uint32_t i = 0; i < owned->count; i++) add_exact(now, member, owned->items[i], &work->bodies.columns);
    }
    tum_body_state state;
    for (uint32_t i = 0; i < member->precise.count; i++)
        if (tum_body_read(replicator->world, member->precise.items[i], &state) &&
            !is_owned_by(all, member, state.index))
            add_exact(now, member, state.index, &work->bodies.columns);
    message_put_bodies(out, &work->bodies, all, replicator->world, &now->packed);
}
