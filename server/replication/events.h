// Which clients get which events.
//
// A client of the whole world gets all that began after it subscribed. A filtered one gets those whose bodies it can
// see when they happen, so that a bullet made and removed between two snapshots still reports its hit, and it keeps
// the pairs whose begin it got, so that each gets exactly one end.
#pragma once
#include "server/replication/event_queue.h"
#include "server/replication/frame.h"
#include "server/replication/message.h"
#include "server/replication/pair_set.h"

typedef struct tum_subscription subscription;
typedef struct worker_scratch worker_scratch;

// One of the last step's events, while it is routed.
typedef struct {
    const tum_event *event;
    encoded_event *encoded;
    tum_body_state a, b; // with an id of 0 for none, and for an end
    dv3 position;        // of a begin: where it happened, which a fast body has left by the end of the step
} step_event;

// Adds the last step's events to the history, and queues them for the streams and the filtered clients.
void events_route(tum_replicator *replicator);
// From now on the client gets only the events that it can see.
void events_start_filtering(tum_replicator *replicator, subscription *sub);
uint32_t events_waiting(const subscription *sub);
// Copies to its own queue what waits for it in its stream's, which is emptied after each frame.
void events_copy_from_stream(subscription *sub);
// Queues one event for one client, after all that wait for it.
void events_queue_for(subscription *sub, encoded_event *item);
// Writes and empties its queue, with an end for each pair that has left its view.
void events_write(const stream_frame *frame, subscription *sub, worker_scratch *scratch, message *out);
