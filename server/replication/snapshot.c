#include "server/replication/snapshot.h"

#include <assert.h>

#include "server/replication/events.h"
#include "server/replication/frame.h"
#include "server/replication/message.h"
#include "server/replication/partial_snapshot.h"
#include "server/replication/replicator.h"
#include "server/replication/shared_snapshot.h"
#include "server/replication/subscription.h"
#include "server/replication/view_snapshot.h"

static void write_removed(subscription *sub, message *out) {
    tum_indices *removed = &sub->removed;
    uint64_t limit = sub->max_update_bytes / (1 + sizeof(tum_id)) + 1;
    if (removed->count <= limit) {
        message_put_ids(out, "removed", removed);
        array_free(removed);
        return;
    }

    // Ids are never used again, so the rest can wait.
    removed->count -= (uint32_t)limit;
    tum_put_uints(message_key(out, "removed"), removed->items + removed->count, limit);
}

static void write_bodies(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out) {
    if (sub->view)
        view_snapshot_write(frame, sub, scratch, out);
    else if (sub->is_partial)
        partial_snapshot_write(frame, sub, scratch, out);
    else
        shared_snapshot_write(frame, sub, scratch, out);
    if (sub->more) tum_put_bool(message_key(out, "more"), true);
    write_removed(sub, out);
}

// After `reset` the client has no match state. Otherwise nil tells it that the state was cleared.
static void write_data(const tum_replicator *replicator, subscription *sub, message *out) {
    const tum_writer *data = &replicator->data;
    bool has_changed = sub->sent_data_version != replicator->data_version;
    if (data->size && (has_changed || !sub->synced))
        tum_put_raw(message_key(out, "data"), data->data, data->size);
    else if (has_changed && sub->synced)
        tum_put_nil(message_key(out, "data"));
    sub->sent_data_version = replicator->data_version;
}

// Fills in the header of the map at offset `map`. It was written as a fixmap, which holds a count of at most 15 in its
// low four bits. The rare snapshot with more keys is moved along, to make room for a map 16.
static void finish_map(const message *out, size_t map, tum_splice *splice) {
    enum { MAX_FIXMAP_KEYS = 15, MAP_16 = 0xde, COUNT_BYTES = 2 };
    tum_writer *writer = out->writer;
    if (out->keys <= MAX_FIXMAP_KEYS) {
        writer->data[map] |= out->keys;
        return;
    }

    tum_writer_reserve(writer, COUNT_BYTES);
    memmove(writer->data + map + 1 + COUNT_BYTES, writer->data + map + 1, writer->size - map - 1);
    memcpy(writer->data + map, (uint8_t[]){MAP_16, (uint8_t)(out->keys >> 8), (uint8_t)out->keys}, 1 + COUNT_BYTES);
    writer->size += COUNT_BYTES;
    if (splice->bytes) splice->at += COUNT_BYTES;
}

void snapshot_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch) {
    assert(sub->out);
    assert(sub->synced <= frame->packed.clock);
    assert(!(sub->view && sub->is_partial));

    tum_subscriber *client = sub->client;
    assert(!client->splice.bytes);
    message out = {.writer = sub->out};
    size_t start = out.writer->size;
    tum_put_notification(out.writer, "snapshot");
    size_t map = out.writer->size;
    tum_put_map(out.writer, 0);

    client->number++;
    tum_put_uint(message_key(&out, "number"), client->number);
    tum_put_uint(message_key(&out, "tick"), frame->tick);
    sub->sent_seq = subscriber_done_seq(frame->replicator, client);
    tum_put_uint(message_key(&out, "seq"), sub->sent_seq);
    if (!sub->synced) tum_put_bool(message_key(&out, "reset"), true);

    if (sub->has_bodies) write_bodies(frame, sub, scratch, &out);
    if (sub->prediction) prediction_write(frame, sub, scratch, &out);
    write_data(frame->replicator, sub, &out);
    events_write(frame, sub, scratch, &out);
    finish_map(&out, map, &client->splice);

    sub->sent_tick = frame->tick;
    if (!sub->events.count) {
        sub->sent_messages = frame->replicator->messages.accepted;
        if (sub->excused_snapshots) sub->excused_snapshots--;
    }

    sub->written = out.writer->size - start + client->splice.size;
    if (sub->budget.bytes_per_second) sub->budget.credit_bytes -= (double)sub->written;
    sub->synced = frame->packed.clock;
    sub->update_bytes = sub->written > sub->newcomer_bytes ? sub->written - sub->newcomer_bytes : 0;
    sub->newcomer_bytes = 0;
    sub->counters = frame->replicator->cache.counters;
    if (!sub->deferred) sub->complete_counters = sub->counters;
}
