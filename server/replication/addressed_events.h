// The events that come from clients and not from a step: joins, leaves and messages. Each goes straight to the queues
// of those that it is addressed to, so it costs the other clients nothing. It has the tick of the step that follows it.
#pragma once
#include "server/replication/event_queue.h"

typedef struct tum_subscription subscription;

// Who can be addressed. Start from zero.
typedef struct {
    TUM_ARRAY(subscription *) admins;
    TUM_ARRAY(subscription *) first_of_player; // by the state cache's index of an owner; see `next_of_player`
} address_book;

void address_book_add(address_book *book, subscription *sub);
void address_book_remove(address_book *book, subscription *sub);
void address_book_free(address_book *book);

// Whether an admin has taken nothing for so long, and holds so many players' messages, that it must go if the other
// admins are to get more. A socket that isn't read is closed by then anyway, but a `window` with no `ack` is not.
bool blocks_other_admins(const tum_replicator *replicator, const subscription *sub, uint64_t now_ns);
