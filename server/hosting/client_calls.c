#include "server/hosting/client_calls.h"

#include <assert.h>

#include "server/system/log.h"

// ---- Handlers

// The world that a call is confined to, by its token or by its `world`. Its size is 0 if there is none.
static bool read_world(const tum_call *call, tum_text *world) {
    const msgpack_object *named = tum_map_find(call->params, "world");
    *world = named ? tum_text_in(named) : tum_text_of(call->sender->world.text);
    if (!named || call->instance || tum_host_cluster(call->session->host)) return true;
    return tum_refuse(call->fault, TUM_CODE_NOT_FOUND, "world: there is no world %s", tum_quote(*world).text);
}

static tum_cluster_request *begin_request(const tum_call *call, tum_text world) {
    call->session->rpc.is_left_to_cluster = true;
    tum_cluster_request *request = tum_begin_cluster_call(call->session, TUM_CLUSTER_CLIENTS, world);
    request->order.world = request->world;
    return request;
}

bool tum_list_clients(tum_call *call) {
    tum_text world;
    if (!read_world(call, &world)) return false;
    begin_request(call, world);
    return true;
}

bool tum_kick_clients(tum_call *call) {
    const tum_value *values = call->values;
    if (!values[TUM_KICK_PLAYER].object == !values[TUM_KICK_CLIENT].object)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "give either player or client");
    tum_text world;
    if (!read_world(call, &world)) return false;

    tum_cluster_request *request = begin_request(call, world);
    tum_client_order *order = &request->order;
    order->kicks = true;
    order->client = (uint64_t)values[TUM_KICK_CLIENT].integer;
    tum_name_copy(&order->player, values[TUM_KICK_PLAYER].text);
    tum_text reason = values[TUM_KICK_REASON].text;
    if (reason.size) memcpy(order->reason.text, reason.data, reason.size);
    request->bans = values[TUM_KICK_SECONDS].object;
    request->ban_seconds = values[TUM_KICK_SECONDS].number;
    return true;
}

// ---- Outside a cluster

static void list_matches(tum_host *host, tum_cluster_request *request) {
    tum_client_order listing = request->order;
    listing.kicks = false;
    request->clients.count = 0;
    tum_carry_out_client_order(host->clients, &listing, &request->clients);
}

// The connections are counted first, since the ban closes them. A ban that can't be stored closes none.
static bool ban_and_kick(tum_host *host, tum_cluster_request *request) {
    tum_client_order *order = &request->order;
    list_matches(host, request);
    if (order->client) {
        if (!request->clients.count) return tum_refuse_missing_client(order, &request->fault);
        order->player = request->clients.items[0].player;
        order->client = 0;
        list_matches(host, request);
    }

    tum_ban ban = {.world = order->world,
                   .player = order->player,
                   .reason = order->reason,
                   .until = tum_ban_clock() + request->ban_seconds};
    if (!tum_add_ban(host->clients, host->storage, &ban, &request->fault)) return false;
    tum_client_list unused = {0};
    tum_carry_out_client_order(host->clients, order, &unused);
    array_free(&unused);
    return true;
}

static bool carry_out(tum_host *host, tum_cluster_request *request) {
    if (request->bans) return ban_and_kick(host, request);
    tum_carry_out_client_order(host->clients, &request->order, &request->clients);
    return request->clients.count || !request->order.client ||
           tum_refuse_missing_client(&request->order, &request->fault);
}

static void run(tum_job *job) {
    tum_cluster_call *call = (tum_cluster_call *)((char *)job - offsetof(tum_cluster_call, job));
    tum_cluster_request *request = &call->request;
    request->outcome = carry_out(call->session->host, request) ? TUM_CLUSTER_DONE : TUM_CLUSTER_REFUSED;
    request->done(request);
}

void tum_submit_client_request(tum_cluster_call *call) {
    assert(call->request.action == TUM_CLUSTER_CLIENTS);
    call->job.run = run;
    tum_background_pool_post(call->session->host->background, &call->job, true);
}

// ---- Results

static int by_number(const void *a, const void *b) {
    uint64_t first = ((const tum_client_summary *)a)->client;
    uint64_t second = ((const tum_client_summary *)b)->client;
    return (first > second) - (first < second);
}

static void put_clients(tum_writer *writer, tum_client_list *clients) {
    if (clients->count) qsort(clients->items, clients->count, sizeof *clients->items, by_number);
    tum_put_array(writer, clients->count);
    for (uint32_t i = 0; i < clients->count; i++) {
        const tum_client_summary *client = &clients->items[i];
        tum_open_map map = tum_begin_map(writer);
        tum_put_uint(tum_key(map, "client"), client->client);
        tum_put_string(tum_key(map, "player"), client->player.text);
        tum_put_string(tum_key(map, "role"), tum_role_names[client->role]);
        tum_put_string(tum_key(map, "world"), *client->world.text ? client->world.text : NULL);
        tum_put_string(tum_key(map, "address"), client->address);
        tum_put_double(tum_key(map, "round_trip_ms"), client->round_trip_ms);
        if (*client->node) tum_put_string(tum_key(map, "node"), client->node);
    }
}

static void log_kick(const tum_cluster_request *request) {
    const tum_client_order *order = &request->order;
    const tum_name *player = order->client ? &request->clients.items[0].player : &order->player;
    tum_log(TUM_LOG_INFO, "kicked %s from %s, for %g s; connections closed: %u; reason: %s",
            tum_quote(tum_text_of(player->text)).text,
            *order->world.text ? tum_quote(tum_text_of(order->world.text)).text : "every world", request->ban_seconds,
            request->clients.count, tum_quote(tum_text_of(order->reason.text)).text);
}

void tum_put_client_outcome(tum_open_map result, tum_cluster_request *request) {
    if (!request->order.kicks) {
        put_clients(tum_key(result, "clients"), &request->clients);
        return;
    }
    if (request->outcome == TUM_CLUSTER_DONE) log_kick(request);
    tum_put_uint(tum_key(result, "kicked"), request->clients.count);
}
