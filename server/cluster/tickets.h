// A guest's ticket is its name, signed with a secret that the cluster's nodes share.
#pragma once
#include "server/cluster/database.h"
#include "server/journal/cluster.h"

typedef struct {
    uint8_t bytes[32];
} tum_ticket_key;

// The first node to ask makes it.
bool tum_fetch_ticket_key(tum_database *database, tum_ticket_key *key, tum_fault *fault);

tum_guest_ticket tum_make_ticket(const tum_ticket_key *key, const char *player);
// Leaves `player` as it is unless the signature holds.
bool tum_read_ticket(const tum_ticket_key *key, tum_text ticket, tum_name *player);
