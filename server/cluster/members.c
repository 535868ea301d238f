#include "server/cluster/members.h"

#include "server/cluster/coordinator.h"
#include "server/cluster/owned_world.h"
#include "server/cluster/schema.h"
#include "server/system/log.h"

// ---- Joining and leaving

// An update to DEFAULT draws a new id, so the old incarnation's worlds become orphans. A process may always replace its
// own row, which an attempt that was in doubt may have made.
static const char register_sql[] =
    "WITH registered AS ("
    "  INSERT INTO tumble_nodes AS old"
    "    (address, http, application, version, format, threads, max_worlds, lease_until, draining)"
    "  VALUES ($1, $2, $3, $4, $5, $6, $7, clock_timestamp() + $8 * interval '1 s', $9)"
    "  ON CONFLICT (address) DO UPDATE SET id = DEFAULT, http = $2, application = $3, version = $4, format = $5,"
    "    threads = $6, max_worlds = $7, lease_until = excluded.lease_until, draining = $9, load = 0, memory = 0,"
    "    worlds = '{}', ticks = '{}', bodies = '{}', clients = '{}'"
    "  WHERE $10 OR old.application = $3 OR old.lease_until < clock_timestamp()"
    "  RETURNING id)"
    "SELECT id, (SELECT count(" TUM_NOTIFY_SURVEY("id") ") FROM tumble_nodes) FROM registered";

bool tum_register_node(tum_node *node, tum_database *database, bool is_first_start, uint64_t *id, tum_fault *fault) {
    const tum_node_options *options = &node->options;
    PGresult *rows = tum_query(
        database, fault, register_sql, tum_sql_text(node->self.address), tum_sql_text(node->self.http),
        tum_sql_text(node->database.application), tum_sql_text(TUMBLE_VERSION), tum_sql_int(TUM_WORLD_FORMAT),
        tum_sql_int(options->resources.threads), tum_sql_int(options->max_worlds), tum_sql_int(options->lease_seconds),
        tum_sql_bool(atomic_load(&node->cluster.gauges.is_draining)), tum_sql_bool(is_first_start));
    if (!rows) return false;

    *id = 0;
    FOR_EACH_ROW(row, rows) *id = tum_next_int(&row);
    PQclear(rows);
    return *id ||
           tum_refuse(fault, TUM_CODE_EXISTS, "another process has joined as %s; each node needs its own --advertise",
                      node->self.address);
}

static const char unregister_sql[] = "WITH released AS ("
                                     "  UPDATE tumble_worlds SET owner = NULL, epoch = epoch + 1 WHERE owner = $1),"
                                     "removed AS (DELETE FROM tumble_nodes WHERE id = $1)"
                                     "SELECT " TUM_NOTIFY_SURVEY("id") " FROM tumble_nodes";

bool tum_unregister_node(tum_node *node, tum_database *database, tum_fault *fault) {
    return tum_succeeded(tum_query(database, fault, unregister_sql, tum_sql_int(atomic_load(&node->id))));
}

// ---- Leases

enum { WORLDS, TICKS, BODIES, CLIENTS, REPORT_COLUMNS };

// Returns the node's load.
static double report_worlds(tum_node *node, tum_sql_array columns[REPORT_COLUMNS]) {
    double threads = 0;
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->worlds.count; i++) {
        const tum_owned_world *world = node->worlds.items[i];
        if (!world->room || !tum_may_write(world)) continue;
        tum_world_sample sample = node->host->sample_world(world->room);
        tum_sql_add_int(&columns[WORLDS], world->id);
        tum_sql_add_int(&columns[TICKS], sample.tick);
        tum_sql_add_int(&columns[BODIES], sample.bodies);
        tum_sql_add_int(&columns[CLIENTS], sample.clients);
        threads += sample.load;
    }
    pthread_mutex_unlock(&node->lock);
    return threads / node->options.resources.threads;
}

// A node that can't grow is full, however little of its limit that leaves.
static double memory_in_use(tum_memory_budget *budget, tum_memory_report report) {
    double used = (double)(report.limit.used_bytes + report.reserved_bytes) / (double)report.limit.limit_bytes;
    bool can_grow = tum_has_memory(budget, 1 << 20, TUM_MEMORY_GROWTH, &(tum_fault){0});
    return can_grow && used < 1 ? used : 1;
}

// A lease that has lapsed is renewed all the same while its row is there, since no world is taken before that goes.
static const char renew_sql[] =
    "UPDATE tumble_nodes SET lease_until = clock_timestamp() + $3 * interval '1 s', draining = draining OR $4,"
    "  load = $5, memory = $6, memory_limit = $7, worlds = $8, ticks = $9, bodies = $10, clients = $11 "
    "WHERE id = $1 AND application = $2 RETURNING id";

bool tum_renew_lease(tum_node *node, tum_database *database, bool *is_member, tum_fault *fault) {
    tum_sql_array columns[REPORT_COLUMNS] = {0};
    double load = report_worlds(node, columns);
    atomic_store(&node->cluster.gauges.load, load);
    tum_memory_budget *budget = node->host->config->memory;
    tum_memory_report memory = tum_report_memory(budget);

    PGresult *rows = tum_query(database, fault, renew_sql, tum_sql_int(atomic_load(&node->id)),
                               tum_sql_text(node->database.application), tum_sql_int(node->options.lease_seconds),
                               tum_sql_bool(atomic_load(&node->is_leaving)), tum_sql_real(load),
                               tum_sql_real(memory_in_use(budget, memory)), tum_sql_int(memory.limit.limit_bytes),
                               tum_sql_ints(&columns[WORLDS]), tum_sql_ints(&columns[TICKS]),
                               tum_sql_ints(&columns[BODIES]), tum_sql_ints(&columns[CLIENTS]));
    for (uint32_t i = 0; i < REPORT_COLUMNS; i++) tum_writer_free(&columns[i].bytes);

    *is_member = rows && PQntuples(rows);
    return tum_succeeded(rows);
}

// A statement commits when the last few bytes of its message arrive, so a node that was cut off just before those
// leaves a session that holds locks. Ending it undoes that statement. Nodes that share a role may do so.
static const char end_sessions_sql[] =
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE usename = current_user AND state <> 'idle' AND application_name IN ("
    "  SELECT application FROM tumble_nodes WHERE lease_until < clock_timestamp() AND id <> $1)";

// This and a renewal lock the same row, so either the lease goes on or the node learns that it has ended. A node that
// lapsed after the sessions were ended is left for the next time, since its own are found only by its row.
static const char remove_sql[] =
    "DELETE FROM tumble_nodes WHERE id IN ("
    "  SELECT id FROM tumble_nodes WHERE lease_until < clock_timestamp() AND id = ANY($1) FOR UPDATE SKIP LOCKED)"
    "RETURNING address";

bool tum_remove_lapsed_nodes(tum_node *node, tum_database *database, const tum_members *members, tum_fault *fault) {
    uint64_t self = atomic_load(&node->id);
    tum_sql_array lapsed = {0};
    for (uint32_t i = 0; i < members->count; i++) {
        const tum_member *member = &members->items[i];
        if (!tum_member_is_alive(member) && member->id != self) tum_sql_add_int(&lapsed, member->id);
    }

    // A role that may not end sessions must still go on.
    tum_succeeded(tum_query(database, fault, end_sessions_sql, tum_sql_int(self)));
    PGresult *removed = tum_query(database, fault, remove_sql, tum_sql_ints(&lapsed));
    tum_writer_free(&lapsed.bytes);
    if (!removed) return false;

    FOR_EACH_ROW(row, removed) {
        tum_node_address gone;
        tum_next_text(&row, gone.address, sizeof gone.address);
        tum_log(TUM_LOG_WARNING, "the lease of the node %s has lapsed, so its worlds go to the others", gone.address);
    }
    PQclear(removed);
    return true;
}

// ---- Reading

static const char members_sql[] =
    "SELECT id, address, http, version, coalesce(count, 0), load, memory, draining,"
    "  extract(epoch FROM lease_until - clock_timestamp())::float8, format, threads, max_worlds, cardinality(worlds),"
    "  memory_limit "
    "FROM tumble_nodes LEFT JOIN ("
    "  SELECT coalesce(target, owner) AS id, count(*) FROM tumble_worlds WHERE $1 AND name IS NOT NULL GROUP BY 1"
    ") AS counts USING (id) "
    "ORDER BY address";

static tum_member read_member(tum_sql_row *row) {
    tum_member member = {.id = tum_next_int(row)};
    tum_node_summary *summary = &member.summary;
    tum_next_text(row, summary->place.address, sizeof summary->place.address);
    tum_next_text(row, summary->place.http, sizeof summary->place.http);
    tum_next_text(row, summary->version.text, sizeof summary->version.text);
    summary->worlds = (uint32_t)tum_next_int(row);
    summary->load = tum_next_real(row);
    summary->memory = tum_next_real(row);
    summary->is_draining = tum_next_int(row);

    member.lease_seconds = tum_next_real(row);
    member.format = (uint32_t)tum_next_int(row);
    member.threads = (uint32_t)tum_next_int(row);
    member.max_worlds = (uint32_t)tum_next_int(row);
    member.measured_worlds = (uint32_t)tum_next_int(row);
    member.memory_limit = tum_next_int(row);
    return member;
}

bool tum_read_members(tum_database *database, bool counts_worlds, tum_members *members, tum_fault *fault) {
    PGresult *rows = tum_query(database, fault, members_sql, tum_sql_bool(counts_worlds));
    if (!rows) return false;
    members->count = 0;
    FOR_EACH_ROW(row, rows) array_push(members, read_member(&row));
    PQclear(rows);
    return true;
}

tum_member *tum_member_named(const tum_members *members, const char *address) {
    for (uint32_t i = 0; i < members->count; i++)
        if (!strcmp(members->items[i].summary.place.address, address)) return &members->items[i];
    return NULL;
}
