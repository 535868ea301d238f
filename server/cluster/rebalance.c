#include "server/cluster/rebalance.h"

#include "server/cluster/coordinator.h"
#include "server/cluster/members.h"
#include "server/cluster/owned_world.h"
#include "server/commands/memory_needs.h"
#include "server/system/log.h"

// A node sheds only after it has been overloaded for this long, so that a burst moves nothing.
#define OVERLOAD_NS (10 * TUM_SECOND)
// Between one world and the next, so that its leaving shows in both nodes' measurements.
#define SHED_INTERVAL_NS (3 * TUM_SECOND)

// ---- Orphans

static const char orphans_sql[] =
    "SELECT id, epoch, format, refused_by, name IS NULL, state = 'aside' OR retry_at > now() FROM tumble_worlds w "
    "WHERE NOT EXISTS (SELECT FROM tumble_nodes WHERE id = w.owner)"
    "  OR (state = 'making' AND created_at < now() - interval '1 hour') "
    "ORDER BY id";

// A world whose owner is not NULL lost its node without warning.
static const char assign_sql[] =
    "WITH unchanged AS MATERIALIZED ("
    "  SELECT id, node FROM tumble_worlds w JOIN unnest($1, $2, $3) AS plan (id, epoch, node) USING (id, epoch)"
    "  FOR UPDATE OF w SKIP LOCKED),"
    "assigned AS ("
    "  UPDATE tumble_worlds w SET owner = node, target = NULL, epoch = epoch + 1, state = 'loading',"
    "    failing_over = failing_over OR owner IS NOT NULL,"
    "    failed_over_at = CASE WHEN owner IS NULL THEN failed_over_at ELSE now() END,"
    "    failovers = CASE WHEN owner IS NULL THEN failovers"
    "      WHEN failing_over OR failed_over_at > now() - interval '1 minute' THEN failovers + 1 ELSE 1 END"
    "  FROM unchanged WHERE w.id = unchanged.id RETURNING owner)"
    "SELECT " TUM_NOTIFY_RECONCILE("owner") " FROM assigned GROUP BY owner";

static void run_sweep(tum_job *job) {
    tum_rebalancer *rebalancer = (tum_rebalancer *)job;
    tum_database *database = tum_borrow_database(rebalancer->node);
    tum_sweep_worlds(database, &(tum_fault){0}); // the next survey finds what a failure leaves
    tum_return_database(rebalancer->node, database);
    atomic_store(&rebalancer->is_sweeping, false);
}

static void begin_sweep(tum_rebalancer *rebalancer) {
    if (atomic_exchange(&rebalancer->is_sweeping, true)) return;
    rebalancer->sweep_job.run = run_sweep;
    tum_pool_post(rebalancer->node->history_pool, &rebalancer->sweep_job, false);
}

static bool assign_orphans(tum_rebalancer *rebalancer, tum_database *database, const PGresult *orphans,
                           const tum_members *members, tum_fault *fault) {
    enum { WORLDS, EPOCHS, NODES, COLUMNS };
    tum_sql_array plan[COLUMNS] = {0};
    uint64_t unplaced = 0;
    FOR_EACH_ROW(row, orphans) {
        uint64_t id = tum_next_int(&row);
        uint64_t epoch = tum_next_int(&row);
        tum_placement world = {.format = (uint32_t)tum_next_int(&row)};
        world.last_resort = tum_next_int(&row);
        bool is_scrap = tum_next_int(&row);
        bool must_wait = tum_next_int(&row);

        const tum_member *member = is_scrap || must_wait ? NULL : tum_choose_node(members, world);
        if (is_scrap) begin_sweep(rebalancer);
        if (!member) {
            unplaced += !is_scrap;
            continue;
        }
        tum_sql_add_int(&plan[WORLDS], id);
        tum_sql_add_int(&plan[EPOCHS], epoch);
        tum_sql_add_int(&plan[NODES], member->id);
    }
    atomic_store(&rebalancer->node->storage.counters.unloaded_worlds, unplaced);

    bool ok = !plan[WORLDS].count || tum_succeeded(tum_query(database, fault, assign_sql, tum_sql_ints(&plan[WORLDS]),
                                                             tum_sql_ints(&plan[EPOCHS]), tum_sql_ints(&plan[NODES])));
    for (uint32_t i = 0; i < COLUMNS; i++) tum_writer_free(&plan[i].bytes);
    return ok;
}

static bool place_orphans(tum_rebalancer *rebalancer, tum_database *database, tum_members *members, tum_fault *fault) {
    PGresult *orphans = tum_run_sql(database, fault, orphans_sql, NULL, 0);
    bool ok = orphans && (!PQntuples(orphans) || tum_read_members(database, true, members, fault)) &&
              assign_orphans(rebalancer, database, orphans, members, fault);
    PQclear(orphans);
    return ok;
}

// ---- Shedding

bool tum_set_target(tum_database *database, uint64_t world, uint64_t epoch, uint64_t target, tum_fault *fault) {
    return tum_succeeded(tum_query(database, fault,
                                   "WITH asked AS (UPDATE tumble_worlds SET target = nullif($3, 0), failure = NULL"
                                   "  WHERE id = $1 AND epoch = $2 RETURNING owner)"
                                   "SELECT " TUM_NOTIFY_RECONCILE("owner") " FROM asked",
                                   tum_sql_int(world), tum_sql_int(epoch), tum_sql_int(target)));
}

static bool shed_a_world(tum_node *node, tum_database *database, const tum_members *members, const tum_member *self,
                         tum_fault *fault) {
    TUM_ARRAY(tum_world_cost) costs = {0};
    uint64_t now_ns = tum_now_ns();
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->worlds.count; i++) {
        const tum_owned_world *world = node->worlds.items[i];
        tum_world_cost cost = {0};
        if (world->room && atomic_load(&world->state) == TUM_OWNED_RUNNING && now_ns >= world->settled_ns) {
            cost.load = node->host->sample_world(world->room).load;
            cost.bytes = tum_bytes_to_load(atomic_load(&world->checkpoints.world_bytes));
        }
        array_push(&costs, cost);
    }

    uint32_t chosen = 0;
    const tum_member *target = tum_choose_shedding(members, self, costs.items, costs.count, &chosen);
    const tum_owned_world *world = target ? node->worlds.items[chosen] : NULL;
    uint64_t epoch = world ? world->epoch : 0;
    pthread_mutex_unlock(&node->lock);
    array_free(&costs);
    if (!world) return true;

    tum_log(TUM_LOG_WARNING, "this node is overloaded (load %.2f, memory %.2f), and sheds the world %s to %s",
            self->summary.load, self->summary.memory, tum_owned_name(world).text, target->summary.place.address);
    atomic_fetch_add(&node->cluster.gauges.sheds, 1);
    return tum_set_target(database, world->id, epoch, target->id, fault);
}

static bool shed_if_overloaded(tum_rebalancer *rebalancer, tum_database *database, tum_members *members,
                               tum_fault *fault) {
    tum_node *node = rebalancer->node;
    const tum_member *self = tum_find_member(members, atomic_load(&node->id));
    uint64_t now_ns = tum_now_ns();
    if (!self || !tum_is_overloaded(self) || self->summary.is_draining) {
        rebalancer->next_shed_ns = 0;
        return true;
    }
    if (!rebalancer->next_shed_ns) rebalancer->next_shed_ns = now_ns + OVERLOAD_NS;
    if (now_ns < rebalancer->next_shed_ns) return true;

    rebalancer->next_shed_ns = now_ns + SHED_INTERVAL_NS;
    if (!tum_read_members(database, true, members, fault)) return false;
    self = tum_find_member(members, atomic_load(&node->id));
    return !self || !tum_is_overloaded(self) || shed_a_world(node, database, members, self, fault);
}

bool tum_rebalance(tum_rebalancer *rebalancer, tum_database *database, tum_members *members, tum_fault *fault) {
    return place_orphans(rebalancer, database, members, fault) &&
           shed_if_overloaded(rebalancer, database, members, fault);
}
