#include "server/cluster/client_orders.h"

#include "server/cluster/coordinator.h"

// For a node that keeps its lease and yet gives no answer.
#define PATIENCE_NS (20 * TUM_SECOND)

// ---- The node that is asked

// A kick with `seconds` first only lists, since the ban will close what it must count. Then it stores the ban, and
// only then kicks.
static bool is_listing_for_ban(const tum_request_job *job) { return job->request->bans && !job->is_stored; }

// It also removes the orders of nodes that died while they waited.
static const char place_sql[] =
    "WITH abandoned AS (DELETE FROM tumble_client_orders WHERE placed_at < now() - interval '5 min'),"
    "drawn AS (SELECT nextval('tumble_client_order_ids') AS id),"
    "placed AS ("
    "  INSERT INTO tumble_client_orders (id, node, world, player, client, kicks, reason)"
    "  SELECT drawn.id, n.id, $1, $2, $3, $4, $5 FROM drawn, tumble_nodes n WHERE lease_until > now() OR n.id = $6"
    "  RETURNING node)"
    "SELECT id, (SELECT count(" TUM_NOTIFY_CLIENTS("node") ") FROM placed) FROM drawn";

static tum_step_outcome place_orders(tum_request_job *job) {
    const tum_client_order *order = &job->request->order;
    bool kicks = order->kicks && !is_listing_for_ban(job);
    PGresult *rows = tum_query(job->database, &job->request->fault, place_sql, tum_sql_text(order->world.text),
                               tum_sql_text(order->player.text), tum_sql_int(order->client), tum_sql_bool(kicks),
                               tum_sql_text(order->reason.text), tum_sql_int(atomic_load(&job->node->id)));
    if (!rows) return TUM_STEP_REFUSED;
    job->order = tum_next_int(&(tum_sql_row){.rows = rows});
    PQclear(rows);
    return TUM_STEP_WAITS;
}

// A node whose lease lapses is not waited for. Its worlds have stopped, and it reads the bans when it comes back.
static const char silent_node_sql[] = "SELECT address FROM tumble_client_orders o JOIN tumble_nodes n ON n.id = node "
                                      "WHERE o.id = $1 AND answer IS NULL AND lease_until > now() LIMIT 1";

static tum_step_outcome await_answers(tum_request_job *job) {
    tum_fault *fault = &job->request->fault;
    PGresult *rows = tum_query(job->database, fault, silent_node_sql, tum_sql_int(job->order));
    if (!rows) return TUM_STEP_REFUSED;
    tum_node_address silent = {0};
    FOR_EACH_ROW(row, rows) tum_next_text(&row, silent.address, sizeof silent.address);
    PQclear(rows);

    if (!*silent.address) return TUM_STEP_DONE;
    if (tum_now_ns() - job->start_ns < PATIENCE_NS) return TUM_STEP_WAITS;
    tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the node %s has not answered; try again", silent.address);
    return TUM_STEP_REFUSED;
}

static const char take_answers_sql[] =
    "WITH taken AS (DELETE FROM tumble_client_orders WHERE id = $1 RETURNING node, answer)"
    "SELECT answer, address FROM taken JOIN tumble_nodes n ON n.id = node WHERE answer IS NOT NULL";

static bool take_answers(tum_request_job *job, tum_client_list *clients) {
    PGresult *rows = tum_query(job->database, &job->request->fault, take_answers_sql, tum_sql_int(job->order));
    if (!rows) return false;

    clients->count = 0;
    FOR_EACH_ROW(row, rows) {
        tum_bytes answer = tum_next_bytes(&row);
        tum_node_address node = {0};
        tum_next_text(&row, node.address, sizeof node.address);
        uint32_t first = clients->count;
        tum_archive archive = tum_archive_reader(answer.data, answer.size);
        tum_archive_clients(&archive, clients);
        for (uint32_t i = first; i < clients->count; i++)
            memcpy(clients->items[i].node, node.address, sizeof node.address);
    }
    bool has_answers = PQntuples(rows);
    PQclear(rows);
    return has_answers || tum_refuse(&job->request->fault, TUM_CODE_UNAVAILABLE, "no node has answered; try again");
}

// A ban that is lifted ends at once, and goes with the next change. One that is replaced gets a new id.
static const char ban_sql[] =
    "WITH ended AS (DELETE FROM tumble_bans WHERE until <= now() AND (world, player) <> ($1, $2))"
    "INSERT INTO tumble_bans (world, player, reason, until) SELECT $1, $2, $3, now() + $4 * interval '1 s' "
    "WHERE $4 = 0 OR (SELECT count(*) FROM tumble_bans WHERE world = $1 AND player <> $2 AND until > now()) < $5 "
    "ON CONFLICT (world, player) DO UPDATE SET id = DEFAULT, reason = excluded.reason, until = excluded.until "
    "RETURNING id";

static tum_step_outcome store_ban(tum_request_job *job) {
    tum_cluster_request *request = job->request;
    const tum_client_order *order = &request->order;
    PGresult *rows = tum_query(job->database, &request->fault, ban_sql, tum_sql_text(order->world.text),
                               tum_sql_text(order->player.text), tum_sql_text(order->reason.text),
                               tum_sql_real(request->ban_seconds), tum_sql_int(TUM_MAX_BANS));
    if (!rows && job->database->is_in_doubt) {
        request->outcome = TUM_CLUSTER_IN_DOUBT;
        return TUM_STEP_DONE;
    }
    if (!rows) return TUM_STEP_REFUSED;

    job->is_stored = PQntuples(rows);
    PQclear(rows);
    if (job->is_stored) return place_orders(job);
    tum_refuse_too_many_bans(&request->fault);
    return TUM_STEP_REFUSED;
}

tum_step_outcome tum_take_client_step(tum_request_job *job) {
    if (!job->steps) return place_orders(job);
    tum_step_outcome outcome = await_answers(job);
    if (outcome != TUM_STEP_DONE) return outcome;

    if (job->is_stored) {
        tum_client_list unused = {0};
        take_answers(job, &unused);
        array_free(&unused);
        return TUM_STEP_DONE;
    }

    tum_cluster_request *request = job->request;
    tum_client_order *order = &request->order;
    if (!take_answers(job, &request->clients)) return TUM_STEP_REFUSED;
    if (order->client && !request->clients.count) {
        tum_refuse_missing_client(order, &request->fault);
        return TUM_STEP_REFUSED;
    }
    if (!is_listing_for_ban(job)) return TUM_STEP_DONE;
    if (!order->client) return store_ban(job);

    // A ban is of the player, with all its connections.
    order->player = request->clients.items[0].player;
    order->client = 0;
    return place_orders(job);
}

// ---- Every node

// How long each has left is measured by the database's clock, so nodes' clocks need not agree.
static bool copy_bans(tum_node *node, tum_database *database, tum_fault *fault) {
    PGresult *rows = tum_run_sql(database, fault,
                                 "SELECT world, player, reason, extract(epoch FROM until - now())::float8 "
                                 "FROM tumble_bans WHERE until > now()",
                                 NULL, 0);
    if (!rows) return false;

    tum_bans bans = {0};
    double now = tum_ban_clock();
    FOR_EACH_ROW(row, rows) {
        tum_ban ban;
        tum_next_text(&row, ban.world.text, sizeof ban.world.text);
        tum_next_text(&row, ban.player.text, sizeof ban.player.text);
        tum_next_text(&row, ban.reason.text, sizeof ban.reason.text);
        ban.until = now + tum_next_real(&row);
        tum_bans_add(&bans, &ban);
    }
    PQclear(rows);
    node->host->replace_bans(node->host, &bans);
    return true;
}

static bool answer_order(tum_node *node, tum_database *database, uint64_t id, tum_sql_row *row, tum_fault *fault) {
    tum_client_order order;
    tum_next_text(row, order.world.text, sizeof order.world.text);
    tum_next_text(row, order.player.text, sizeof order.player.text);
    order.client = tum_next_int(row);
    order.kicks = tum_next_int(row);
    tum_next_text(row, order.reason.text, sizeof order.reason.text);

    tum_client_list clients = {0};
    tum_archive answer = {0};
    node->host->carry_out_client_order(node->host, &order, &clients);
    tum_archive_clients(&answer, &clients);
    bool is_answered = tum_succeeded(tum_query(
        database, fault, "UPDATE tumble_client_orders SET answer = $3 WHERE id = $1 AND node = $2", tum_sql_int(id),
        tum_sql_int(atomic_load(&node->id)), tum_sql_bytes((tum_bytes){.data = answer.data, .size = answer.size})));
    array_free(&clients);
    free(answer.data);
    return is_answered;
}

// One statement, so that the fingerprint covers every ban that came before an order. It has a row even with no order.
// Only a few are taken at a time, so that they can't delay the renewal of the lease.
static const char due_sql[] = "SELECT bans.count, bans.sum, o.id, world, player, client, kicks, reason "
                              "FROM (SELECT count(*), sum(id)::bigint FROM tumble_bans) AS bans "
                              "LEFT JOIN tumble_client_orders o ON node = $1 AND answer IS NULL ORDER BY o.id LIMIT $2";

bool tum_serve_client_orders(tum_node *node, tum_database *database, tum_ban_fingerprint *bans, bool *has_more,
                             tum_fault *fault) {
    enum { MAX_ORDERS = 8 };
    PGresult *rows = tum_query(database, fault, due_sql, tum_sql_int(atomic_load(&node->id)), tum_sql_int(MAX_ORDERS));
    if (!rows) return false;

    bool ok = true;
    FOR_EACH_ROW(row, rows) {
        tum_ban_fingerprint stored;
        stored.count = tum_next_int(&row);
        stored.sum_of_ids = tum_next_int(&row);
        if (stored.count != bans->count || stored.sum_of_ids != bans->sum_of_ids) ok = copy_bans(node, database, fault);
        if (!ok) break;
        *bans = stored;

        uint64_t id = tum_next_int(&row);
        ok = !id || answer_order(node, database, id, &row, fault);
        if (!ok) break;
    }
    *has_more = PQntuples(rows) == MAX_ORDERS;
    PQclear(rows);
    return ok;
}
