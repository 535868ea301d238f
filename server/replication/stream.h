// A stream is a group of subscriptions at one rate, whose frames fall on the same ticks. They share its tracks and its
// queue of events.
#pragma once
#include "server/replication/subscription.h"
#include "server/replication/tracks.h"

#define DUE_WITHIN 1e-6 // ticks; allows for rounding in `wait_ticks`

struct snapshot_stream {
    double rate;       // frames a second
    bool has_bodies;   // as have all its subscriptions
    double wait_ticks; // until its next frame
    TUM_ARRAY(subscription *) subscriptions;
    uint32_t first_served;    // round robin, so that the same clients aren't always the ones put off
    uint64_t clock;           // of its last frame
    uint64_t mid_step_due_ns; // when its next frame is due during a long world.step; 0 outside one
    uint64_t piece_ns;        // when it has an extra frame for clients that wait for a piece; 0 if none does
    track_set tracks;
    track_quota quota;
    event_queue events;      // since the last frame was due, for the clients that aren't filtered
    uint64_t cleared_events; // that it has held before those
};

void stream_join(tum_replicator *replicator, subscription *sub, double rate);
// The last to leave frees the stream.
void stream_leave(tum_replicator *replicator, subscription *sub);
void stream_clear_events(snapshot_stream *stream);
double stream_period_ticks(const tum_replicator *replicator, double rate);
// Serves the clients that can take a snapshot, or only those that wait for a piece. Returns whether any that had to
// wait may be ready soon.
bool stream_serve(tum_replicator *replicator, snapshot_stream *stream, uint64_t now_ns, bool only_pieces);
// Whether any client could use a snapshot before the next frame is due.
bool stream_wants_piece(const snapshot_stream *stream);

// Whether it had its stream's last frame, and so can use the deltas of the next.
static inline bool is_up_to_date(const subscription *sub) { return sub->synced && sub->synced == sub->stream->clock; }
