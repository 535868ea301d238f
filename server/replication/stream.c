#include "server/replication/stream.h"

#include <assert.h>

#include "server/replication/event_queue.h"
#include "server/replication/frame.h"
#include "server/replication/quotas.h"
#include "server/replication/recipients.h"
#include "server/replication/replicator.h"
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"

#define LONGEST_FIRST_WAIT_S 0.1

double stream_period_ticks(const tum_replicator *replicator, double rate) {
    return fmax(tum_world_settings(replicator->world)->tick_rate / rate, 1);
}

static uint32_t ticks_to_wait(const snapshot_stream *stream) {
    return (uint32_t)fmax(ceil(stream->wait_ticks - DUE_WITHIN), 1);
}

// Once writing to a stream's clients outweighs reading the world for it, later clients get a stream whose frames
// fall on other ticks. That spreads the writes, so that commands don't wait behind them all at once.
static snapshot_stream *find_stream(tum_replicator *replicator, double rate, bool has_bodies) {
    enum { MAX_PHASES = 32 }; // the bits of `taken_phases`
    uint32_t full_size = 64 + tum_world_statistics(replicator->world).awake / 8;
    double max_wait_ticks = fmax(LONGEST_FIRST_WAIT_S * tum_world_settings(replicator->world)->tick_rate, 1);
    uint32_t phases = (uint32_t)fmin(fmin(stream_period_ticks(replicator, rate), max_wait_ticks), MAX_PHASES);

    uint32_t taken_phases = 0;
    snapshot_stream *emptiest = NULL;
    for (uint32_t i = 0; i < replicator->streams.count; i++) {
        snapshot_stream *stream = replicator->streams.items[i];
        uint32_t wait = ticks_to_wait(stream);
        if (stream->rate != rate || stream->has_bodies != has_bodies || wait > max_wait_ticks) continue;
        if (wait <= phases) taken_phases |= 1u << (wait - 1);
        if (!emptiest || stream->subscriptions.count < emptiest->subscriptions.count) emptiest = stream;
    }
    uint32_t free_phase = (uint32_t)__builtin_ctzll(~(uint64_t)taken_phases);
    if (emptiest && (emptiest->subscriptions.count < full_size || free_phase >= phases)) return emptiest;

    snapshot_stream *stream = tum_alloc(1, sizeof *stream);
    *stream = (snapshot_stream){.rate = rate, .has_bodies = has_bodies, .wait_ticks = free_phase + 1};
    array_push(&replicator->streams, stream);
    return stream;
}

void stream_join(tum_replicator *replicator, subscription *sub, double rate) {
    assert(rate > 0);
    assert(!sub->stream);

    sub->stream = find_stream(replicator, rate, sub->has_bodies);
    sub->index_in_stream = sub->stream->subscriptions.count;
    array_push(&sub->stream->subscriptions, sub);
}

void stream_leave(tum_replicator *replicator, subscription *sub) {
    assert(sub->stream->subscriptions.items[sub->index_in_stream] == sub);
    snapshot_stream *stream = sub->stream;
    subscription *last = stream->subscriptions.items[--stream->subscriptions.count];
    stream->subscriptions.items[sub->index_in_stream] = last;
    last->index_in_stream = sub->index_in_stream;
    if (stream->subscriptions.count) return;

    for (uint32_t i = 0; i < replicator->streams.count; i++)
        if (replicator->streams.items[i] == stream)
            replicator->streams.items[i] = replicator->streams.items[--replicator->streams.count];
    tracks_free(&stream->tracks);
    event_queue_clear(&stream->events);
    array_free(&stream->events);
    quotas_release(replicator, &stream->quota);
    array_free(&stream->subscriptions);
    free(stream);
}

void stream_clear_events(snapshot_stream *stream) {
    stream->cleared_events += stream->events.count;
    event_queue_clear(&stream->events);
}

bool stream_wants_piece(const snapshot_stream *stream) {
    for (uint32_t i = 0; i < stream->subscriptions.count; i++)
        if (subscription_wants_piece(stream->subscriptions.items[i])) return true;
    return false;
}

bool stream_serve(tum_replicator *replicator, snapshot_stream *stream, uint64_t now_ns, bool only_pieces) {
    uint64_t unsent_bytes = atomic_load(&replicator->unsent_bytes);
    bool waiting = choose_recipients(replicator, stream, now_ns, only_pieces);
    if (replicator->recipients.count) frame_write(replicator, stream);

    for (uint32_t i = 0; i < replicator->recipients.count; i++) {
        const subscription *sub = replicator->recipients.items[i];
        waiting |= subscription_has_backlog(sub);
        unsent_bytes += sub->written;
    }
    atomic_store(&replicator->unsent_bytes, unsent_bytes); // in place of the estimates
    stream_clear_events(stream);
    return waiting;
}
