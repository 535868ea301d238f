// client.list and client.kick across nodes. The node that is asked puts an order in a table for each live node, whose
// coordinator carries it out on its own connections and writes back the answer.
//
// Bans are rows too. Every node keeps a copy of them all, so a `hello` asks the database nothing. It looks for changes
// each second, and before it answers an order, so a ban is in force on every live node once its kick is answered.
#pragma once
#include "server/cluster/requests.h"

tum_step_outcome tum_take_client_step(tum_request_job *job);

// Which bans a node has a copy of. Zero is none.
typedef struct {
    uint64_t count, sum_of_ids;
} tum_ban_fingerprint;

// From the coordinator: brings this node's bans up to date, and answers some of its orders.
bool tum_serve_client_orders(tum_node *node, tum_database *database, tum_ban_fingerprint *bans, bool *has_more,
                             tum_fault *fault);
