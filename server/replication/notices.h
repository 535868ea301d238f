// Events on their way to clients: each is encoded once, and counted references to it wait in queues.
#pragma once
#include <stdatomic.h>

#include "core/base/table.h"
#include "server/replication/replication.h"

typedef struct {
    atomic_uint references;
    uint32_t size;
    uint32_t epoch; // subscriptions made in a later one don't get it; an end has that of its begin
    bool for_admins;
    uint8_t bytes[];
} notice;

typedef TUM_ARRAY(notice *) notice_queue;

// Takes what is in `encoded` and empties it. The caller holds one reference.
notice *notice_create(tum_writer *encoded, uint32_t epoch, bool for_admins);
void notice_release(notice *item);
// Adds a reference.
void notices_push(notice_queue *queue, notice *item);
void notices_clear(notice_queue *queue);
// About its share of the memory that its notices take, each being shared among all that refer to it.
uint64_t notices_share_bytes(const notice_queue *queue);
// Drops all but those for admins.
void notices_keep_announcements(notice_queue *queue);

// A contact or an overlap that has begun and not ended.
typedef struct {
    tum_id a, b;
    uint32_t index_a, index_b, epoch;
    tum_event_type end;
} open_pair;

// Zero is an empty one.
typedef struct {
    TUM_ARRAY(open_pair) list;
    tum_table places;
} pair_set;

// The same for either order of the bodies.
static inline uint64_t pair_key(tum_id a, tum_id b) { return (uint64_t)u32_min(a, b) << 32 | u32_max(a, b); }
void pairs_add(pair_set *set, open_pair pair);
// The place in the list of the pair that an event ends, or TUM_NONE.
uint32_t pairs_find(const pair_set *set, const tum_event *end);
// The last pair takes its place.
void pairs_remove(pair_set *set, uint32_t place);
void pairs_free(pair_set *set);
