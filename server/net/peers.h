// Counts connections by where they come from, so that one machine can't take every place.
#pragma once
#include <sys/socket.h>

#include "core/base/table.h"

// Addresses that are not counted. A proxy or a load tester has many connections from one, and is max_connections often
// near by.
typedef enum { TUM_EXEMPT_PRIVATE, TUM_EXEMPT_LOOPBACK, TUM_EXEMPT_NONE } tum_exemption;
extern const char *const tum_exemption_names[];

// Zero is an empty one.
typedef struct {
    tum_exemption exemption;
    tum_table counts; // from a tum_peer to its connections
} tum_peers;

// An IPv4 address, or an IPv6 /64, since one machine may use all of that. 0 is any that is exempt.
typedef uint64_t tum_peer;
tum_peer tum_peer_at(const tum_peers *peers, const struct sockaddr_storage *address);

// Counts one more connection, unless the peer has `max_connections` already.
bool tum_peers_admit(tum_peers *peers, tum_peer peer, uint32_t max_connections);
void tum_peers_release(tum_peers *peers, tum_peer peer);
void tum_peers_free(tum_peers *peers);
