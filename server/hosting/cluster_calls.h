// The part of an RPC that needs the cluster's database. While the cluster has the request, it is the session's
// executor, so no thread of the host waits.
//
// A call asks either *before* it is executed, to find a world that isn't here or to fetch the list of worlds, or
// *after*, once its handler has checked its params and left the work to the cluster.
#pragma once
#include "server/hosting/room.h"

typedef struct tum_cluster_call {
    tum_cluster_request request; // first, so that `done` can cast it
    tum_session *session;
    tum_job job; // see client_calls.h
} tum_cluster_call;

// NULL unless this server is a node.
static inline tum_cluster *tum_host_cluster(const tum_host *host) {
    return host->storage ? host->storage->cluster : NULL;
}

// Gives the RPC a request, in place of any that it has. `world` may be empty.
tum_cluster_request *tum_begin_cluster_call(tum_session *session, tum_cluster_action action, tum_text world);
// The session comes back to its room with the RPC in the state `then`. The caller is no longer its executor.
void tum_submit_cluster_call(tum_session *session, tum_rpc_state then);
// After a request that came after the handler: writes its outcome in place of the handler's result.
void tum_put_cluster_outcome(tum_session *session);
void tum_end_cluster_call(tum_session *session);

// Whether the call is a world.list, or a `batch` with one in it.
bool tum_lists_worlds(const tum_call *call);

// Refuses the RPC with `moved`.
bool tum_refuse_as_moved(tum_session *session, const char *world, const tum_node_address *node);
// Adds `world`, `address` and `http` to an error, if the RPC was refused with `moved`.
void tum_put_where_moved(tum_open_map error, const tum_rpc *rpc);
void tum_put_node_address(tum_open_map map, const tum_node_address *node);

// Handlers. The first two are for a node alone.
bool tum_destroy_in_cluster(tum_call *call);
bool tum_create_in_cluster(tum_call *call);
bool tum_move_world(tum_call *call);
bool tum_list_nodes(tum_call *call);
bool tum_drain_node(tum_call *call);
// The nodes that `hello` gives.
void tum_put_live_nodes(tum_writer *writer, tum_cluster *cluster);
