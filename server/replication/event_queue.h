// Events on their way to clients: each is encoded once, and counted references to it wait in queues.
#pragma once
#include <stdatomic.h>

#include "server/replication/replication.h"

typedef struct {
    atomic_uint references;
    uint32_t size;
    uint32_t epoch;      // subscriptions made in a later one don't get it; an end has that of its begin
    bool outlives_reset; // it came from a client, and names no body of a step
    uint8_t bytes[];
} encoded_event;

typedef TUM_ARRAY(encoded_event *) event_queue;

// Takes what is in `encoded` and empties it. The caller holds one reference.
encoded_event *encoded_event_create(tum_writer *encoded, uint32_t epoch, bool outlives_reset);
void encoded_event_release(encoded_event *item);
// Adds a reference.
void event_queue_push(event_queue *queue, encoded_event *item);
void event_queue_clear(event_queue *queue);
// About its share of the memory that its events take, each being shared among all that refer to it.
uint64_t event_queue_share_bytes(const event_queue *queue);
// Drops all but those that outlive a reset.
void event_queue_drop_step_events(event_queue *queue);
