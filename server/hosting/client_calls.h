// client.list and client.kick. Their handlers only fill in a request (cluster_calls.h). A node leaves that to its
// cluster, and any other server to its background pool, since a ban waits for the disk.
#pragma once
#include "server/hosting/cluster_calls.h"

// Handlers.
bool tum_list_clients(tum_call *call);
bool tum_kick_clients(tum_call *call);

// What `submit` is to a cluster, for a server that is no node.
void tum_submit_client_request(tum_cluster_call *call);
// Adds the keys of the method's result.
void tum_put_client_outcome(tum_open_map result, tum_cluster_request *request);
