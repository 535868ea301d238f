#include "server/hosting/cluster_calls.h"

#include <assert.h>
#include <stdio.h>

#include "server/commands/methods.h"
#include "server/commands/scene.h"
#include "server/hosting/client_calls.h"

// What a question to the database costs of a player's or spectator's rate limit.
#define QUESTION_COST_NS (4 * TUM_MILLISECOND)

enum { MAX_HELLO_NODES = 16 };

// ---- Requests

static void on_done(tum_cluster_request *request) {
    tum_session *session = ((tum_cluster_call *)request)->session;
    tum_scheduler_enqueue(session->room->scheduler, session, true);
}

tum_cluster_request *tum_begin_cluster_call(tum_session *session, tum_cluster_action action, tum_text world) {
    tum_end_cluster_call(session);
    tum_cluster_call *call = tum_alloc(1, sizeof *call);
    call->session = session;
    call->request.action = action;
    call->request.is_urgent = session->sender.role >= TUM_ROLE_ADMIN;
    call->request.done = on_done;
    tum_name_copy(&call->request.world, world);
    session->rpc.cluster_call = call;
    return &call->request;
}

void tum_submit_cluster_call(tum_session *session, tum_rpc_state then) {
    if (session->sender.role < TUM_ROLE_ADMIN)
        session->quota_spent_until_ns = tum_max_ns(session->quota_spent_until_ns, tum_now_ns()) + QUESTION_COST_NS;
    session->rpc.state = then;
    tum_cluster *cluster = tum_host_cluster(session->host);
    if (cluster)
        cluster->submit(cluster, &session->rpc.cluster_call->request);
    else
        tum_submit_client_request(session->rpc.cluster_call);
}

void tum_end_cluster_call(tum_session *session) {
    tum_cluster_call *call = session->rpc.cluster_call;
    if (!call) return;
    assert(!call->request.instance);
    array_free(&call->request.worlds);
    array_free(&call->request.nodes);
    array_free(&call->request.clients);
    free(call);
    session->rpc.cluster_call = NULL;
}

bool tum_lists_worlds(const tum_call *call) {
    if (call->method == &tum_world_list_method) return true;
    const msgpack_object *calls = call->method == &tum_batch_method ? tum_map_find(call->params, "calls") : NULL;
    if (!calls || calls->type != MSGPACK_OBJECT_ARRAY) return false;

    for (uint32_t i = 0; i < calls->via.array.size; i++) {
        tum_text name;
        const msgpack_object *params;
        if (!tum_read_batched(&calls->via.array.ptr[i], NULL, &name, &params, call->fault)) return false;
        if (tum_text_is(name, tum_world_list_method.name)) return true;
    }
    return false;
}

// ---- Results

void tum_put_node_address(tum_open_map map, const tum_node_address *node) {
    tum_put_string(tum_key(map, "address"), node->address);
    if (*node->http) tum_put_string(tum_key(map, "http"), node->http);
}

void tum_put_live_nodes(tum_writer *writer, tum_cluster *cluster) {
    tum_node_addresses nodes = {0};
    cluster->list_live_nodes(cluster, &nodes, MAX_HELLO_NODES);
    tum_put_array(writer, nodes.count);
    for (uint32_t i = 0; i < nodes.count; i++) tum_put_node_address(tum_begin_map(writer), &nodes.items[i]);
    array_free(&nodes);
}

bool tum_refuse_as_moved(tum_session *session, const char *world, const tum_node_address *node) {
    tum_begin_cluster_call(session, TUM_CLUSTER_FIND_WORLD, tum_text_of(world))->place = *node;
    return tum_refuse(&session->rpc.fault, TUM_CODE_MOVED, "the world %s is on the node %s",
                      tum_quote(tum_text_of(world)).text, node->address);
}

void tum_put_where_moved(tum_open_map error, const tum_rpc *rpc) {
    if (rpc->fault.code != TUM_CODE_MOVED) return;
    const tum_cluster_request *request = &rpc->cluster_call->request;
    tum_put_string(tum_key(error, "world"), request->world.text);
    tum_put_node_address(error, &request->place);
}

static void put_nodes(tum_writer *writer, const tum_cluster_request *request) {
    tum_put_array(writer, request->nodes.count);
    for (uint32_t i = 0; i < request->nodes.count; i++) {
        const tum_node_summary *node = &request->nodes.items[i];
        tum_open_map map = tum_begin_map(writer);
        tum_put_node_address(map, &node->place);
        tum_put_uint(tum_key(map, "worlds"), node->worlds);
        tum_put_double(tum_key(map, "load"), node->load);
        tum_put_double(tum_key(map, "memory"), node->memory);
        tum_put_bool(tum_key(map, "draining"), node->is_draining);
        tum_put_string(tum_key(map, "version"), node->version.text);
    }
}

void tum_put_cluster_outcome(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    tum_cluster_request *request = &rpc->cluster_call->request;
    rpc->reply.size = rpc->error_offset;
    if (request->outcome == TUM_CLUSTER_REFUSED) {
        rpc->is_refused = true;
        rpc->fault = request->fault;
        tum_put_fault(&rpc->reply, &rpc->fault);
        tum_put_nil(&rpc->reply);
        tum_count_refusal(&session->host->counters, &rpc->fault);
        return;
    }

    if (request->outcome == TUM_CLUSTER_IN_DOUBT) rpc->call.commit = TUM_DOUBTFUL_COMMIT;
    tum_put_nil(&rpc->reply);
    tum_open_map result = tum_begin_map(&rpc->reply);
    if (request->action == TUM_CLUSTER_CLIENTS) tum_put_client_outcome(result, request);
    if (request->action == TUM_CLUSTER_LIST_NODES) put_nodes(tum_key(result, "nodes"), request);
    if (request->action == TUM_CLUSTER_DRAIN_NODE || request->action == TUM_CLUSTER_UNDRAIN_NODE)
        tum_put_uint(tum_key(result, "worlds"), request->worlds_left);
}

// ---- Handlers

static tum_cluster_request *leave_to_cluster(const tum_call *call, tum_cluster_action action, tum_text world) {
    call->session->rpc.is_left_to_cluster = true;
    return tum_begin_cluster_call(call->session, action, world);
}

static void set_node(tum_cluster_request *request, tum_text node) {
    snprintf(request->node, sizeof request->node, "%.*s", (int)node.size, node.data);
}

static bool check_is_node(const tum_call *call) {
    if (tum_host_cluster(call->session->host)) return true;
    return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "%s is for a cluster, and this server has no --cluster",
                      call->method->name);
}

static bool check_may_manage_nodes(const tum_call *call) {
    if (!*call->sender->world.text) return check_is_node(call);
    return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "%s concerns every world, and the token is only for %s",
                      call->method->name, tum_quote(tum_text_of(call->sender->world.text)).text);
}

bool tum_create_in_cluster(tum_call *call) {
    tum_instance *instance = tum_take_instance(call);
    if (!instance) return false;
    leave_to_cluster(call, TUM_CLUSTER_CREATE_WORLD, call->values[TUM_WORLD_NAME].text)->instance = instance;
    return true;
}

bool tum_destroy_in_cluster(tum_call *call) {
    leave_to_cluster(call, TUM_CLUSTER_DESTROY_WORLD, call->values[TUM_WORLD_NAME].text);
    return true;
}

bool tum_move_world(tum_call *call) {
    if (!check_is_node(call)) return false;
    tum_text world = call->values[TUM_WORLD_NAME].text;
    set_node(leave_to_cluster(call, TUM_CLUSTER_MOVE_WORLD, world), call->values[TUM_MOVE_NODE].text);
    return true;
}

bool tum_list_nodes(tum_call *call) {
    if (!check_may_manage_nodes(call)) return false;
    leave_to_cluster(call, TUM_CLUSTER_LIST_NODES, tum_text_of(""));
    return true;
}

bool tum_drain_node(tum_call *call) {
    if (!check_may_manage_nodes(call)) return false;
    tum_cluster_action action = call->values[TUM_DRAIN_UNDO].flag ? TUM_CLUSTER_UNDRAIN_NODE : TUM_CLUSTER_DRAIN_NODE;
    set_node(leave_to_cluster(call, action, tum_text_of("")), call->values[TUM_DRAIN_NODE].text);
    return true;
}
