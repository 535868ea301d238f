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

    if (sub->view)
        view_snapshot_write(frame, sub, scratch, &out);
    else if (sub->is_partial)
        partial_snapshot_write(frame, sub, scratch, &out);
    else
        shared_snapshot_write(frame, sub, scratch, &out);
    if (sub->more) tum_put_bool(message_key(&out, "more"), true);

    write_removed(sub, &out);
    events_write(frame, sub, scratch, &out);
    assert(out.keys < 16); // a fixmap holds its count in the low four bits
    out.writer->data[map] |= out.keys;

    sub->written = out.writer->size - start + client->splice.size;
    if (sub->budget.bytes_per_second) sub->budget.credit_bytes -= (double)sub->written;
    sub->synced = frame->packed.clock;
    sub->update_bytes = sub->written > sub->newcomer_bytes ? sub->written - sub->newcomer_bytes : 0;
    sub->newcomer_bytes = 0;
    sub->counters = frame->replicator->cache.counters;
    if (!sub->deferred) sub->complete_counters = sub->counters;
}
