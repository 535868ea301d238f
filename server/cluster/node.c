#include "server/cluster/node.h"

#include <assert.h>
#include <inttypes.h>

#include "server/cluster/committer.h"
#include "server/cluster/coordinator.h"
#include "server/cluster/members.h"
#include "server/cluster/requests.h"
#include "server/cluster/schema.h"
#include "server/system/log.h"

// For a database that is started at the same time.
#define START_PATIENCE_NS (10 * TUM_SECOND)
// For how long a node that is leaving goes on without a world leaving it. Kubernetes allows 30 s by default.
#define DRAIN_PATIENCE_NS (20 * TUM_SECOND)
// A guest is named after its connection's number, and must not get an avatar that was another's on another node. So
// each incarnation numbers its connections from its id times this.
#define CONNECTIONS_PER_NODE UINT64_C(1000000000)

enum { HISTORY_THREADS = 4, REQUEST_THREADS = 2, START_RETRY_MS = 200 };

static tum_node *node_of(tum_cluster *cluster) { return (tum_node *)((char *)cluster - offsetof(tum_node, cluster)); }

// ---- Connections

tum_database *tum_borrow_database(tum_node *node) {
    pthread_mutex_lock(&node->lock);
    tum_database *database =
        node->idle_databases.count ? node->idle_databases.items[--node->idle_databases.count] : NULL;
    pthread_mutex_unlock(&node->lock);
    if (database) return database;

    database = tum_alloc(1, sizeof *database);
    database->options = &node->database;
    return database;
}

void tum_return_database(tum_node *node, tum_database *database) {
    pthread_mutex_lock(&node->lock);
    array_push(&node->idle_databases, database);
    pthread_mutex_unlock(&node->lock);
}

// ---- The cluster's interface

static bool join(tum_cluster *cluster, const tum_node_address *self, tum_fault *fault) {
    tum_node *node = node_of(cluster);
    node->self = *self;
    if (!tum_coordinator_start(node->coordinator, fault)) return false;

    uint64_t id = atomic_load(&node->id);
    atomic_store(node->host->last_sender, id * CONNECTIONS_PER_NODE);
    tum_log(TUM_LOG_INFO, "joined the cluster as %s, incarnation %" PRIu64, self->address, id);
    return true;
}

static void submit(tum_cluster *cluster, tum_cluster_request *request) {
    tum_submit_request(node_of(cluster), request);
}

static void list_live_nodes(tum_cluster *cluster, tum_node_addresses *nodes, uint32_t most) {
    tum_node *node = node_of(cluster);
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->live_nodes.count && i < most; i++) array_push(nodes, node->live_nodes.items[i]);
    pthread_mutex_unlock(&node->lock);
}

static bool has_known_node(tum_cluster *cluster, bool (*test)(const tum_node_address *, const void *),
                           const void *context) {
    tum_node *node = node_of(cluster);
    bool is_found = false;
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->known_nodes.count && !is_found; i++)
        is_found = test(&node->known_nodes.items[i], context);
    pthread_mutex_unlock(&node->lock);
    return is_found;
}

static tum_guest_ticket make_ticket(tum_cluster *cluster, const char *player) {
    return tum_make_ticket(&node_of(cluster)->ticket_key, player);
}

static bool read_ticket(tum_cluster *cluster, tum_text ticket, tum_name *player) {
    return tum_read_ticket(&node_of(cluster)->ticket_key, ticket, player);
}

static void begin_leaving(tum_cluster *cluster) {
    tum_node *node = node_of(cluster);
    pthread_mutex_lock(&node->lock);
    atomic_store(&node->progress_ns, tum_now_ns());
    atomic_store(&cluster->gauges.is_draining, true);
    atomic_store(&node->is_leaving, true);
    pthread_mutex_unlock(&node->lock);
    tum_wake_coordinator(node->coordinator);
}

static bool is_cut_off(const tum_node *node) { return !tum_can_commit(node->committer) && !tum_has_lease(node); }

static bool is_stuck(const tum_node *node) {
    uint64_t progress_ns = atomic_load(&node->progress_ns);
    return tum_now_ns() - progress_ns > DRAIN_PATIENCE_NS;
}

static bool has_drained(tum_cluster *cluster) {
    tum_node *node = node_of(cluster);
    return atomic_load(&node->has_drained) || is_cut_off(node) || is_stuck(node);
}

// ---- Storage's interface

static bool start(tum_storage *storage, tum_storage_host *host, tum_fault *fault) {
    (void)fault;
    tum_node *node = (tum_node *)storage;
    node->host = host;
    atomic_store(&node->cluster.gauges.has_database, true);
    node->history_pool = tum_pool_create(HISTORY_THREADS);
    node->request_pool = tum_pool_create(REQUEST_THREADS);
    node->coordinator = tum_coordinator_create(node);
    node->committer = tum_committer_create(node);
    return true;
}

static bool check_name(const tum_storage *storage, const char *name, tum_code code, tum_fault *fault) {
    tum_cluster_request request = {.action = TUM_CLUSTER_LIST_WORLDS};
    tum_name_copy(&request.world, tum_text_of(name));
    tum_await_request((tum_node *)storage, &request);
    bool exists = request.worlds.count;
    array_free(&request.worlds);
    return !exists || tum_refuse(fault, code, "the cluster has a world %s", tum_quote(tum_text_of(name)).text);
}

static bool add_world_now(tum_storage *storage, const char *name, tum_instance *instance, tum_fault *fault) {
    tum_cluster_request request = {.action = TUM_CLUSTER_CREATE_WORLD, .instance = instance};
    tum_name_copy(&request.world, tum_text_of(name));
    tum_await_request((tum_node *)storage, &request);
    *fault = request.fault;
    return request.outcome == TUM_CLUSTER_DONE;
}

// Has every world store its last batch and checkpoint. Returns whether they all have.
static bool store_remaining_worlds(tum_node *node) {
    bool is_done = true;
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->worlds.count; i++) {
        tum_owned_world *world = node->worlds.items[i];
        if (atomic_load(&world->state) == TUM_OWNED_LOADING) tum_stop_owned_world(world);
        tum_begin_handover(world, 0);
        if (tum_may_write(world) && (world->pending || !world->has_submitted_all)) is_done = false;
    }
    pthread_mutex_unlock(&node->lock);
    return is_done;
}

static void leave_cluster(tum_node *node) {
    tum_fault fault = {.message = "it can't be reached"};
    tum_database *database = tum_borrow_database(node);
    if (atomic_load(&node->cluster.gauges.has_database) && tum_unregister_node(node, database, &fault))
        tum_log(TUM_LOG_INFO, "left the cluster");
    else
        tum_log(TUM_LOG_WARNING, "could not tell the database that this node has left, so its lease must lapse (%s)",
                fault.message);
    tum_return_database(node, database);
}

static void stop(tum_storage *storage) {
    tum_node *node = (tum_node *)storage;
    atomic_store(&node->is_stopping, true);
    begin_leaving(&node->cluster);
    while (!store_remaining_worlds(node) && !is_cut_off(node) && (tum_can_commit(node->committer) || !is_stuck(node)))
        tum_sleep_a_millisecond();

    tum_coordinator_stop(node->coordinator);
    pthread_mutex_lock(&node->lock);
    node->is_closed = true;
    for (uint32_t i = 0; i < node->worlds.count; i++) tum_stop_owned_world(node->worlds.items[i]);
    pthread_mutex_unlock(&node->lock);
    if (atomic_load(&node->id)) leave_cluster(node);

    atomic_store(&node->cluster.gauges.has_database, false); // so that the jobs that are left end at once
    tum_committer_stop(node->committer);
    tum_pool_destroy(node->history_pool);
    tum_pool_destroy(node->request_pool);
    tum_end_waiting_requests(node);
}

static void close_node(tum_storage *storage) {
    tum_node *node = (tum_node *)storage;
    assert(!atomic_load(&node->running_worlds));
    if (node->committer) tum_committer_destroy(node->committer);
    if (node->coordinator) tum_coordinator_destroy(node->coordinator);

    for (uint32_t i = 0; i < node->worlds.count; i++) free(node->worlds.items[i]);
    for (uint32_t i = 0; i < node->idle_databases.count; i++) {
        tum_database_close(node->idle_databases.items[i]);
        free(node->idle_databases.items[i]);
    }
    array_free(&node->worlds);
    array_free(&node->idle_databases);
    array_free(&node->live_nodes);
    array_free(&node->known_nodes);

    tum_database_options_free(&node->database);
    pthread_mutex_destroy(&node->lock);
    pthread_mutex_destroy(&node->placement_lock);
    free(node);
}

// A migration may have to wait for another node's, and for longer than a lock is waited for.
static bool prepare_database(tum_node *node, tum_fault *fault) {
    static const char lock_not_available[] = "55P03";
    uint64_t until_ns = tum_now_ns() + START_PATIENCE_NS;
    tum_database *database = tum_borrow_database(node);
    bool is_ready = false;
    for (uint32_t attempt = 0;; attempt++) {
        bool was_up = tum_database_is_up(&node->database);
        is_ready = tum_migrate_schema(database, fault) && tum_fetch_ticket_key(database, &node->ticket_key, fault);
        bool may_pass = !was_up || database->is_in_doubt || !strcmp(database->sql_state, lock_not_available);
        if (is_ready || !may_pass || tum_now_ns() > until_ns) break;

        if (!attempt) tum_log(TUM_LOG_WARNING, "waiting for %s", fault->message);
        for (uint32_t i = 0; i < START_RETRY_MS; i++) tum_sleep_a_millisecond();
    }
    tum_return_database(node, database);
    return is_ready;
}

tum_storage *tum_node_open(const tum_node_options *options, tum_fault *fault) {
    tum_node *node = tum_alloc(1, sizeof *node);
    node->storage = (tum_storage){
        .start = start,
        .check_name = check_name,
        .add_world_now = add_world_now,
        .stop = stop,
        .close = close_node,
        .cluster = &node->cluster,
    };
    node->cluster = (tum_cluster){
        .join = join,
        .submit = submit,
        .list_live_nodes = list_live_nodes,
        .has_known_node = has_known_node,
        .make_ticket = make_ticket,
        .read_ticket = read_ticket,
        .begin_leaving = begin_leaving,
        .has_drained = has_drained,
    };
    node->options = *options;
    node->options.url = NULL;
    pthread_mutex_init(&node->lock, NULL);
    pthread_mutex_init(&node->placement_lock, NULL);

    if (tum_database_options_init(&node->database, options->url, options->lease_seconds, fault) &&
        prepare_database(node, fault))
        return &node->storage;
    close_node(&node->storage);
    return NULL;
}
