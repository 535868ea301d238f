#include "server/cluster/reconcile.h"

#include "core/base/table.h"
#include "server/cluster/coordinator.h"
#include "server/cluster/loader.h"
#include "server/cluster/members.h"
#include "server/cluster/rebalance.h"
#include "server/system/log.h"

// For how long a leaving world's commands wait to be told where it went. After that they get `unavailable`.
#define HOLD_NS (2 * TUM_SECOND)
// After this long a round leaves the rest to the next, so that the lease can be renewed in between.
#define MAX_ROUND_NS (100 * TUM_MILLISECOND)

// A world stands still from the start of its handover, so it must not then wait in a queue behind others.
enum { MAX_HANDOVERS = 4 };

typedef struct {
    uint64_t id, epoch, owner, target;
    uint32_t format;
    tum_name name; // empty once it is destroyed
    bool is_running, is_aside, is_owner_alive;
    tum_node_address owner_place;
} world_row;

// A world's state, read at one moment. While nothing is pending, no other thread changes it.
typedef struct {
    tum_owned_state state;
    uint64_t epoch;
    bool is_idle, has_submitted_all;
} world_view;

typedef struct {
    tum_node *node;
    uint64_t self;
    tum_database *database;
    tum_fault *fault;
    tum_members members;
    bool has_members;
    uint32_t handovers; // under way
    bool is_settled, is_cut_short;
} round_state;

static world_view view_of(tum_owned_world *world) {
    pthread_mutex_lock(&world->node->lock);
    world_view view = {
        .state = atomic_load(&world->state),
        .epoch = world->epoch,
        .is_idle = !world->pending,
        .has_submitted_all = world->has_submitted_all,
    };
    pthread_mutex_unlock(&world->node->lock);
    return view;
}

static bool fetch_members(round_state *round) {
    if (!round->has_members)
        round->has_members = tum_read_members(round->database, true, &round->members, round->fault);
    return round->has_members;
}

// ---- Worlds that are not this node's

static void stop_world(tum_owned_world *world) {
    pthread_mutex_lock(&world->node->lock);
    tum_stop_owned_world(world);
    pthread_mutex_unlock(&world->node->lock);
}

// `new_node` is NULL if it was destroyed. A load that is under way must end first, or it would find no room.
static void close_world(tum_owned_world *world, const tum_node_address *new_node) {
    pthread_mutex_lock(&world->node->lock);
    tum_stop_owned_world(world);
    if (!world->pending && world->has_instance && world->fate == TUM_FATE_UNKNOWN) {
        world->fate = new_node ? TUM_FATE_MOVED : TUM_FATE_DESTROYED;
        if (new_node) {
            world->new_node = *new_node;
            tum_log(TUM_LOG_INFO, "world %s has moved to %s", tum_owned_name(world).text, new_node->address);
        }
        tum_wake_owned_world(world);
    }
    pthread_mutex_unlock(&world->node->lock);
}

static bool follow_lost_world(round_state *round, tum_owned_world *world, const world_row *row) {
    if (row->is_aside) {
        close_world(world, NULL);
    } else if (row->is_running && row->is_owner_alive) {
        close_world(world, &row->owner_place);
    } else {
        stop_world(world);
    }

    // A node that is leaving waits to send the clients on, unless the world has nowhere to go.
    if (!row->is_owner_alive && !fetch_members(round)) return false;
    if (row->is_owner_alive || tum_choose_node(&round->members, (tum_placement){.format = row->format}))
        round->is_settled = false;
    return true;
}

// For one that was destroyed, this tells whoever asked that it has stopped.
static bool release(round_state *round, const world_row *row) {
    round->is_settled = false;
    return tum_succeeded(tum_query(
        round->database, round->fault,
        "WITH released AS (UPDATE tumble_worlds SET owner = NULL, epoch = epoch + 1 WHERE id = $1 AND epoch = $2)"
        "SELECT " TUM_NOTIFY_SURVEY("$3"),
        tum_sql_int(row->id), tum_sql_int(row->epoch), tum_sql_int(round->self)));
}

// ---- Arriving

// A world of the same name, that was destroyed, may have yet to close.
static bool is_name_taken(const tum_node *node, const world_row *row) {
    for (uint32_t i = 0; i < node->worlds.count; i++) {
        const tum_owned_world *other = node->worlds.items[i];
        if (!strcmp(other->name.text, row->name.text)) return true;
    }
    return false;
}

static bool load(round_state *round, const world_row *row) {
    tum_node *node = round->node;
    round->is_settled = false;
    if (atomic_load(&node->is_leaving)) return release(round, row);
    if (is_name_taken(node, row)) return true;

    pthread_mutex_lock(&node->lock);
    tum_begin_loading(node, row->id, row->name.text);
    pthread_mutex_unlock(&node->lock);
    return true;
}

static const char running_sql[] =
    "WITH before AS (SELECT handed_by FROM tumble_worlds WHERE id = $1),"
    "marked AS ("
    "  UPDATE tumble_worlds SET state = 'running', tick = $3, bodies = $4, handed_by = NULL, failing_over = false,"
    "    refusals = 0, refused_by = NULL"
    "  WHERE id = $1 AND epoch = $2)"
    "SELECT " TUM_NOTIFY_RECONCILE("handed_by") " FROM before WHERE handed_by IS NOT NULL";

// Other nodes send clients here from then on, so it waits until the host has the world.
static bool mark_running(round_state *round, tum_owned_world *world, const world_row *row) {
    tum_node *node = round->node;
    pthread_mutex_lock(&node->lock);
    bool has_room = world->room;
    tum_world_sample sample = has_room ? node->host->sample_world(world->room) : (tum_world_sample){0};
    pthread_mutex_unlock(&node->lock);

    round->is_settled = false;
    return !has_room ||
           tum_succeeded(tum_query(round->database, round->fault, running_sql, tum_sql_int(row->id),
                                   tum_sql_int(row->epoch), tum_sql_int(sample.tick), tum_sql_int(sample.bodies)));
}

// ---- Leaving

static bool begin_handover(round_state *round, tum_owned_world *world, const world_row *row) {
    round->is_settled = false;
    if (round->handovers >= MAX_HANDOVERS) return true;
    if (!fetch_members(round)) return false;

    // The target's count of worlds has this one in it already.
    const tum_member *found = tum_find_member(&round->members, row->target);
    tum_member target = found ? *found : (tum_member){0};
    target.summary.worlds -= target.summary.worlds > 0;
    if (row->target == round->self || tum_why_node_refuses(&target, (tum_placement){.format = row->format}))
        return tum_set_target(round->database, row->id, row->epoch, 0, round->fault);

    round->handovers++;
    pthread_mutex_lock(&round->node->lock);
    tum_begin_handover(world, HOLD_NS);
    pthread_mutex_unlock(&round->node->lock);
    return true;
}

static bool choose_target(round_state *round, tum_owned_world *world, const world_row *row) {
    if (round->handovers >= MAX_HANDOVERS) return true;
    if (!fetch_members(round)) return false;
    const tum_member *target =
        tum_choose_node(&round->members, (tum_placement){.format = row->format, .last_resort = round->self});
    if (!target || target->id == round->self) return true;

    world_row asked = *row;
    asked.target = target->id;
    return tum_set_target(round->database, row->id, row->epoch, target->id, round->fault) &&
           begin_handover(round, world, &asked);
}

// If the target has gone meanwhile, the world is left an orphan.
static const char hand_over_sql[] =
    "WITH handed AS ("
    "  UPDATE tumble_worlds w SET owner = (SELECT id FROM tumble_nodes WHERE id = w.target AND format >= w.format),"
    "    target = NULL, handed_by = $3, epoch = epoch + 1, state = 'loading'"
    "  WHERE id = $1 AND epoch = $2 RETURNING owner)"
    "SELECT CASE WHEN owner IS NULL THEN " TUM_NOTIFY_SURVEY("$3") " ELSE " TUM_NOTIFY_RECONCILE(
        "owner") " END FROM handed";

static bool hand_over(round_state *round, tum_owned_world *world, const world_row *row) {
    if (!tum_succeeded(tum_query(round->database, round->fault, hand_over_sql, tum_sql_int(row->id),
                                 tum_sql_int(row->epoch), tum_sql_int(round->self))))
        return false;
    atomic_fetch_add(&round->node->cluster.gauges.moves_out, 1);
    stop_world(world);
    return true;
}

// ---- One round

static bool reconcile_own_world(round_state *round, tum_owned_world *world, const world_row *row, world_view view) {
    // One that has come back is loaded afresh once its old room is gone. Its clients reconnect, and so send their held
    // inputs again.
    if (view.state == TUM_OWNED_STOPPED) {
        if (atomic_load(&round->node->is_leaving)) return release(round, row);
        close_world(world, &round->node->self);
    }
    if (view.state == TUM_OWNED_STOPPED || view.state == TUM_OWNED_LOADING) {
        round->is_settled = false;
        return true;
    }
    if (row->epoch > view.epoch) {
        round->is_settled = false;
        stop_world(world);
        return true;
    }

    // A node that is stopping has its worlds leave with no target, and releases them all together.
    if (view.state == TUM_OWNED_LEAVING) {
        round->is_settled = false;
        bool is_stored = view.has_submitted_all && view.is_idle;
        return !is_stored || atomic_load(&round->node->is_stopping) || hand_over(round, world, row);
    }
    if (!row->is_running) return mark_running(round, world, row);
    if (row->target) return begin_handover(round, world, row);
    return !atomic_load(&round->node->cluster.gauges.is_draining) || choose_target(round, world, row);
}

// `world` is NULL if the node doesn't have it.
static bool reconcile_world(round_state *round, tum_owned_world *world, const world_row *row) {
    bool is_mine = row->owner == round->self;
    if (!world) {
        if (!is_mine) return true;
        return *row->name.text ? load(round, row) : release(round, row);
    }

    // The loader may have raised the epoch since the row was read.
    world_view view = view_of(world);
    if (row->epoch < view.epoch && is_mine && view.state != TUM_OWNED_STOPPED) {
        round->is_settled = false;
        return true;
    }

    if (!*row->name.text) {
        close_world(world, NULL);
        return true;
    }
    return is_mine ? reconcile_own_world(round, world, row, view) : follow_lost_world(round, world, row);
}

// Frees the worlds that nothing refers to any more, and counts the handovers.
static void review_worlds(round_state *round) {
    tum_node *node = round->node;
    uint64_t now_ns = tum_now_ns();
    uint32_t kept = 0;
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->worlds.count; i++) {
        tum_owned_world *world = node->worlds.items[i];
        if (world->has_instance || world->pending || now_ns < world->keep_until_ns) {
            node->worlds.items[kept++] = world;
            bool is_leaving = atomic_load(&world->state) == TUM_OWNED_LEAVING;
            round->handovers += is_leaving || now_ns < atomic_load(&world->hold_until_ns);
        } else {
            free(world);
            atomic_store(&node->progress_ns, now_ns);
        }
    }
    node->worlds.count = kept;
    pthread_mutex_unlock(&node->lock);
    if (round->handovers) round->is_settled = false;
}

static const char rows_sql[] = "SELECT w.id, epoch, owner, target, w.format, name, state = 'running', state = 'aside', "
                               "lease_until > now(), address, http "
                               "FROM tumble_worlds w LEFT JOIN tumble_nodes n ON n.id = owner "
                               "WHERE (owner = $1 OR w.id = ANY($2)) AND state <> 'making' ORDER BY w.id";

static world_row read_row(tum_sql_row *columns) {
    world_row row = {.id = tum_next_int(columns)};
    row.epoch = tum_next_int(columns);
    row.owner = tum_next_int(columns);
    row.target = tum_next_int(columns);
    row.format = (uint32_t)tum_next_int(columns);
    tum_next_text(columns, row.name.text, sizeof row.name.text);
    row.is_running = tum_next_int(columns);
    row.is_aside = tum_next_int(columns);
    row.is_owner_alive = tum_next_int(columns);
    tum_next_text(columns, row.owner_place.address, sizeof row.owner_place.address);
    tum_next_text(columns, row.owner_place.http, sizeof row.owner_place.http);
    return row;
}

// `unmatched` has the index of each of the node's worlds by its id, and is left with those that have no row.
static bool reconcile_rows(round_state *round, const PGresult *rows, tum_table *unmatched) {
    uint64_t until_ns = tum_now_ns() + MAX_ROUND_NS;
    FOR_EACH_ROW(columns, rows) {
        if (tum_now_ns() > until_ns) {
            round->is_settled = false;
            round->is_cut_short = true;
            tum_request_reconciliation(round->node->coordinator);
            break;
        }
        world_row row = read_row(&columns);
        uint32_t index = tum_table_find(unmatched, row.id);
        if (index != TUM_NONE) tum_table_remove(unmatched, row.id, index);
        if (!reconcile_world(round, index == TUM_NONE ? NULL : round->node->worlds.items[index], &row)) return false;
    }
    return true;
}

bool tum_reconcile(tum_node *node, tum_database *database, bool *is_settled, tum_fault *fault) {
    round_state round = {
        .node = node, .self = atomic_load(&node->id), .database = database, .fault = fault, .is_settled = true};
    review_worlds(&round);

    tum_sql_array ids = {0};
    tum_table unmatched = {0};
    for (uint32_t i = 0; i < node->worlds.count; i++) {
        tum_sql_add_int(&ids, node->worlds.items[i]->id);
        tum_table_add(&unmatched, node->worlds.items[i]->id, i);
    }
    PGresult *rows = tum_query(database, fault, rows_sql, tum_sql_int(round.self), tum_sql_ints(&ids));
    bool ok = rows && reconcile_rows(&round, rows, &unmatched);
    for (uint32_t i = 0; ok && !round.is_cut_short && i < ids.count; i++)
        if (tum_table_find(&unmatched, node->worlds.items[i]->id) != TUM_NONE) close_world(node->worlds.items[i], NULL);

    PQclear(rows);
    tum_table_free(&unmatched);
    tum_writer_free(&ids.bytes);
    array_free(&round.members);
    *is_settled = round.is_settled;
    return ok;
}
