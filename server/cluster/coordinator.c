#include "server/cluster/coordinator.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/cluster/client_orders.h"
#include "server/cluster/members.h"
#include "server/cluster/owned_world.h"
#include "server/cluster/rebalance.h"
#include "server/cluster/reconcile.h"
#include "server/cluster/requests.h"
#include "server/system/log.h"

#define SURVEY_NS (500 * TUM_MILLISECOND)
#define RECONCILE_NS TUM_SECOND
#define RETRY_NS (100 * TUM_MILLISECOND)

enum {
    RENEWALS_PER_LEASE = 5,
    LEASE_MARGIN = 10, // a node stops its worlds one part in this many early, in case its clock runs slow
    MAX_KNOWN_NODES = 1024,
};

struct tum_coordinator {
    tum_node *node;
    pthread_t thread;
    bool has_started;
    int wakeups; // an eventfd
    atomic_bool must_reconcile, is_stopping;

    // The thread's own. Its commits need not wait for the disk: if a crash of the database undoes one, it is made
    // again, and a world is loaded only after a later commit, which makes all earlier ones durable.
    tum_database database;
    uint64_t listening_id, listening_connects; // as they were at its last LISTEN
    tum_members members;
    tum_rebalancer rebalancer;
    uint64_t next_renewal_ns, next_survey_ns, next_reconciliation_ns, next_clients_ns;
    tum_ban_fingerprint bans;
    uint64_t renewed_ns;  // when the last renewal was answered
    uint64_t in_touch_ns; // since when it has had the database with no long gap
    uint64_t renewed_connects;
    bool has_said_leaving, has_lapsed;
};

void tum_wake_coordinator(tum_coordinator *coordinator) { eventfd_write(coordinator->wakeups, 1); }

void tum_request_reconciliation(tum_coordinator *coordinator) {
    if (!atomic_exchange(&coordinator->must_reconcile, true)) tum_wake_coordinator(coordinator);
}

// ---- The lease

// The database started the lease after `asked_ns`, so by this clock it ends sooner than by that one.
static void extend_lease(tum_coordinator *coordinator, uint64_t asked_ns) {
    tum_node *node = coordinator->node;
    tum_cluster_gauges *gauges = &node->cluster.gauges;
    uint64_t lease_ns = tum_lease_ns(node);
    atomic_store(&gauges->lease_until_ns, asked_ns + lease_ns - lease_ns / LEASE_MARGIN);
    atomic_fetch_add(&gauges->lease_renewals, 1);

    uint64_t now_ns = tum_now_ns();
    // A new connection may mean that the database crashed, and lost the last renewals.
    bool is_same_session = coordinator->renewed_connects == coordinator->database.connects;
    if (!is_same_session || now_ns - coordinator->renewed_ns > lease_ns / 2) coordinator->in_touch_ns = now_ns;
    coordinator->renewed_connects = coordinator->database.connects;
    coordinator->renewed_ns = now_ns;
    coordinator->next_renewal_ns = asked_ns + tum_min_ns(lease_ns / RENEWALS_PER_LEASE, TUM_SECOND);
    if (coordinator->has_lapsed) tum_log(TUM_LOG_INFO, "this node has a lease again");
    coordinator->has_lapsed = false;
}

static void note_any_lapse(tum_coordinator *coordinator) {
    if (coordinator->has_lapsed || tum_has_lease(coordinator->node)) return;
    coordinator->has_lapsed = true;
    atomic_fetch_add(&coordinator->node->cluster.gauges.lease_lapses, 1);
    tum_log(TUM_LOG_ERROR, "this node's lease has lapsed, so its worlds are suspended");
    coordinator->node->host->wake_all_worlds(coordinator->node->host);
}

// On a connection that waits for the disk, or a crash of the database could give the same id twice.
static bool register_node(tum_coordinator *coordinator, bool is_first_start, tum_fault *fault) {
    tum_node *node = coordinator->node;
    uint64_t id = 0;
    tum_database *database = tum_borrow_database(node);
    uint64_t asked_ns = tum_now_ns();
    bool is_registered = tum_register_node(node, database, is_first_start, &id, fault);
    tum_return_database(node, database);
    if (!is_registered) return false;

    atomic_store(&node->id, id);
    extend_lease(coordinator, asked_ns);
    coordinator->next_renewal_ns = 0; // to report its memory
    coordinator->next_survey_ns = 0;
    return true;
}

static void give_up_incarnation(tum_node *node) {
    tum_log(TUM_LOG_WARNING, "the cluster has removed this node, which joins again with no worlds");
    atomic_store(&node->cluster.gauges.lease_until_ns, 0);
    atomic_store(&node->id, 0);
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->worlds.count; i++) tum_stop_owned_world(node->worlds.items[i]);
    pthread_mutex_unlock(&node->lock);
}

static bool renew(tum_coordinator *coordinator, tum_fault *fault) {
    tum_node *node = coordinator->node;
    if (!atomic_load(&node->id)) return register_node(coordinator, false, fault);

    bool is_leaving = atomic_load(&node->is_leaving);
    bool is_member = false;
    uint64_t asked_ns = tum_now_ns();
    if (!tum_renew_lease(node, &coordinator->database, &is_member, fault)) return false;
    if (!is_member) {
        give_up_incarnation(node);
        return register_node(coordinator, false, fault);
    }

    note_any_lapse(coordinator);
    extend_lease(coordinator, asked_ns);
    coordinator->has_said_leaving = is_leaving;
    return true;
}

// After an outage every lease has lapsed, through no fault of its node. So a node removes none until it has itself had
// the database for a whole lease, in which the others can renew theirs.
static bool may_remove_nodes(const tum_coordinator *coordinator) {
    uint64_t now_ns = tum_now_ns();
    uint64_t lease_ns = tum_lease_ns(coordinator->node);
    if (coordinator->renewed_connects != coordinator->database.connects) return false;
    return now_ns - coordinator->in_touch_ns >= lease_ns && now_ns - coordinator->renewed_ns <= lease_ns / 2;
}

// ---- The survey

// With the node's lock held. A page that a node served may outlive it, and must still be let in.
static void remember_node(tum_node *node, const tum_node_address *place) {
    tum_node_addresses *known = &node->known_nodes;
    for (uint32_t i = 0; i < known->count; i++)
        if (!strcmp(known->items[i].address, place->address) && !strcmp(known->items[i].http, place->http)) return;

    if (known->count == MAX_KNOWN_NODES) {
        known->count--;
        memmove(known->items, known->items + 1, known->count * sizeof *known->items);
    }
    array_push(known, *place);
}

// With the node's lock held.
static void add_live_nodes(tum_node *node, const tum_members *members, bool is_draining) {
    for (uint32_t i = 0; i < members->count; i++) {
        const tum_member *member = &members->items[i];
        if (!tum_member_is_alive(member) || member->summary.is_draining != is_draining) continue;
        array_push(&node->live_nodes, member->summary.place);
        remember_node(node, &member->summary.place);
    }
}

static void publish_members(tum_node *node, const tum_members *members) {
    pthread_mutex_lock(&node->lock);
    node->live_nodes.count = 0;
    add_live_nodes(node, members, false);
    add_live_nodes(node, members, true);
    atomic_store(&node->cluster.gauges.nodes, node->live_nodes.count);

    const tum_member *self = tum_find_member(members, atomic_load(&node->id));
    if (self)
        atomic_store(&node->cluster.gauges.is_draining, self->summary.is_draining || atomic_load(&node->is_leaving));
    pthread_mutex_unlock(&node->lock);
}

static bool survey(tum_coordinator *coordinator, tum_fault *fault) {
    tum_node *node = coordinator->node;
    tum_database *database = &coordinator->database;
    tum_members *members = &coordinator->members;
    if (!tum_read_members(database, false, members, fault)) return false;
    publish_members(node, members);

    // The next survey comes as soon as any lease may lapse.
    uint64_t wait_ns = SURVEY_NS;
    bool has_lapsed_node = false;
    for (uint32_t i = 0; i < members->count; i++) {
        const tum_member *member = &members->items[i];
        has_lapsed_node |= !tum_member_is_alive(member);
        wait_ns = tum_min_ns(wait_ns,
                             tum_member_is_alive(member) ? (uint64_t)(member->lease_seconds * TUM_SECOND) : RETRY_NS);
    }
    coordinator->next_survey_ns = tum_now_ns() + wait_ns;

    if (has_lapsed_node && may_remove_nodes(coordinator) && !tum_remove_lapsed_nodes(node, database, members, fault))
        return false;
    return tum_rebalance(&coordinator->rebalancer, database, members, fault);
}

// ---- The thread

// A notification may have been missed before this, so everything is then looked at.
static bool listen_if_need_be(tum_coordinator *coordinator, tum_fault *fault) {
    tum_database *database = &coordinator->database;
    uint64_t id = atomic_load(&coordinator->node->id);
    if (database->connection && coordinator->listening_id == id &&
        coordinator->listening_connects == database->connects)
        return true;

    char sql[64];
    snprintf(sql, sizeof sql, "LISTEN tumble_%" PRIu64, id);
    if (!tum_succeeded(tum_run_sql(database, fault, sql, NULL, 0))) return false;
    coordinator->listening_id = id;
    coordinator->listening_connects = database->connects;
    coordinator->next_survey_ns = 0;
    coordinator->next_reconciliation_ns = 0;
    coordinator->next_clients_ns = 0;
    return true;
}

static void take_notifications(tum_coordinator *coordinator) {
    PGconn *connection = coordinator->database.connection;
    for (PGnotify *notice; connection && (notice = PQnotifies(connection));) {
        if (!strcmp(notice->extra, "clients")) {
            coordinator->next_clients_ns = 0;
        } else {
            if (*notice->extra) coordinator->next_survey_ns = 0;
            coordinator->next_reconciliation_ns = 0;
        }
        PQfreemem(notice);
    }
}

static bool serve_clients(tum_coordinator *coordinator, tum_fault *fault) {
    bool has_more = false;
    if (!tum_serve_client_orders(coordinator->node, &coordinator->database, &coordinator->bans, &has_more, fault))
        return false;
    coordinator->next_clients_ns = has_more ? 0 : tum_now_ns() + RECONCILE_NS;
    return true;
}

static bool do_what_is_due(tum_coordinator *coordinator, tum_fault *fault) {
    tum_node *node = coordinator->node;
    bool must_say_leaving = atomic_load(&node->is_leaving) && !coordinator->has_said_leaving;
    if ((must_say_leaving || tum_now_ns() >= coordinator->next_renewal_ns) && !renew(coordinator, fault)) return false;
    if (!listen_if_need_be(coordinator, fault)) return false;
    if (!atomic_exchange(&node->cluster.gauges.has_database, true)) tum_log(TUM_LOG_INFO, "the database is back");
    if (tum_now_ns() >= coordinator->next_clients_ns && !serve_clients(coordinator, fault)) return false;
    if (tum_now_ns() >= coordinator->next_survey_ns && !survey(coordinator, fault)) return false;

    bool is_requested = atomic_exchange(&coordinator->must_reconcile, false);
    if (!is_requested && !must_say_leaving && tum_now_ns() < coordinator->next_reconciliation_ns) return true;
    bool is_settled = false;
    if (!tum_reconcile(node, &coordinator->database, &is_settled, fault)) return false;
    coordinator->next_reconciliation_ns = tum_now_ns() + (is_settled ? RECONCILE_NS : RETRY_NS);
    if (coordinator->has_said_leaving) atomic_store(&node->has_drained, is_settled);
    return true;
}

static void note_failure(tum_coordinator *coordinator, const tum_fault *fault) {
    tum_node *node = coordinator->node;
    if (atomic_exchange(&node->cluster.gauges.has_database, false)) {
        atomic_fetch_add(&node->storage.counters.failures, 1);
        tum_log(TUM_LOG_ERROR, "this node can't take part in the cluster, and keeps trying (%s)", fault->message);
    }
    note_any_lapse(coordinator);
    coordinator->next_renewal_ns = 0;
    coordinator->next_reconciliation_ns = 0;
}

static void wait_for_work(tum_coordinator *coordinator, uint64_t until_ns) {
    tum_database *database = &coordinator->database;
    struct pollfd files[] = {{.fd = coordinator->wakeups, .events = POLLIN},
                             {.fd = PQsocket(database->connection), .events = POLLIN}};
    uint64_t now_ns = tum_now_ns();
    poll(files, TUM_COUNT_OF(files), until_ns > now_ns ? (int)((until_ns - now_ns) / TUM_MILLISECOND) + 1 : 0);

    if (files[0].revents) eventfd_read(coordinator->wakeups, &(eventfd_t){0});
    if (files[1].revents && !PQconsumeInput(database->connection)) tum_database_close(database);
    take_notifications(coordinator);
}

static void *run(void *argument) {
    tum_coordinator *coordinator = argument;
    uint64_t retry_ns = 0;
    while (!atomic_load(&coordinator->is_stopping)) {
        tum_fault fault;
        if (tum_now_ns() >= retry_ns && !do_what_is_due(coordinator, &fault)) {
            note_failure(coordinator, &fault);
            retry_ns = tum_now_ns() + RETRY_NS;
        }

        take_notifications(coordinator); // those that came with a statement's result
        uint64_t due_ns = tum_min_ns(tum_min_ns(coordinator->next_renewal_ns, coordinator->next_clients_ns),
                                     tum_min_ns(coordinator->next_survey_ns, coordinator->next_reconciliation_ns));
        wait_for_work(coordinator, tum_min_ns(tum_max_ns(due_ns, retry_ns), tum_resume_requests(coordinator->node)));
    }
    return NULL;
}

tum_coordinator *tum_coordinator_create(tum_node *node) {
    tum_coordinator *coordinator = tum_alloc(1, sizeof *coordinator);
    coordinator->node = node;
    coordinator->rebalancer.node = node;
    coordinator->database = (tum_database){.options = &node->database, .skips_sync = true};
    coordinator->wakeups = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (coordinator->wakeups < 0) exit(TUM_EXIT_NO_RESOURCES);
    return coordinator;
}

bool tum_coordinator_start(tum_coordinator *coordinator, tum_fault *fault) {
    if (!register_node(coordinator, true, fault) || !do_what_is_due(coordinator, fault)) return false;
    coordinator->thread = tum_start_thread(run, coordinator);
    coordinator->has_started = true;
    return true;
}

void tum_coordinator_stop(tum_coordinator *coordinator) {
    atomic_store(&coordinator->is_stopping, true);
    tum_wake_coordinator(coordinator);
    if (coordinator->has_started) pthread_join(coordinator->thread, NULL);
}

void tum_coordinator_destroy(tum_coordinator *coordinator) {
    tum_database_close(&coordinator->database);
    array_free(&coordinator->members);
    close(coordinator->wakeups);
    free(coordinator);
}
