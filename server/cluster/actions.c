// The steps of each kind of request. The first makes any change, and later ones look for its effect.
#include "core/base/table.h"
#include "server/cluster/client_orders.h"
#include "server/cluster/coordinator.h"
#include "server/cluster/members.h"
#include "server/cluster/owned_world.h"
#include "server/cluster/rebalance.h"
#include "server/cluster/requests.h"
#include "server/cluster/schema.h"
#include "server/cluster/world_reader.h"
#include "server/commands/memory_needs.h"
#include "server/system/log.h"

// For how long a client that looks for a world waits for a node that is loading it.
#define FIND_PATIENCE_NS TUM_SECOND
// And for how long a change waits for its effect.
#define PATIENCE_NS (60 * TUM_SECOND)

// By different nodes, if there are several, after which a new world is taken not to fit.
enum { MAX_REFUSALS = 2 };
enum { MAX_MOVE_ATTEMPTS = 3 };

static tum_step_outcome done_if(bool ok) { return ok ? TUM_STEP_DONE : TUM_STEP_REFUSED; }

static bool has_waited(const tum_request_job *job, uint64_t patience_ns) {
    return tum_now_ns() - job->start_ns > patience_ns;
}

static tum_quoted world_name(const tum_request_job *job) { return tum_quote(tum_text_of(job->request->world.text)); }

// For a change that must not be made twice.
static tum_step_outcome after_failed_change(tum_request_job *job) {
    if (!job->database->is_in_doubt) return TUM_STEP_REFUSED;
    job->request->outcome = TUM_CLUSTER_IN_DOUBT;
    return TUM_STEP_DONE;
}

// ---- Finding a world

typedef struct {
    uint64_t id; // 0 if there is none
    uint64_t epoch, owner, target, refusals;
    uint32_t format;
    bool is_running, is_aside, is_owner_alive;
    tum_node_address place;
    char failure[384];
} found_world;

// By the job's `world` once it has one, and before that by name.
static bool look_up(tum_request_job *job, found_world *world) {
    PGresult *rows = tum_query(
        job->database, &job->request->fault,
        "SELECT w.id, epoch, owner, target, refusals, w.format, state = 'running', state = 'aside', lease_until > "
        "now(),"
        "  address, http, failure "
        "FROM tumble_worlds w LEFT JOIN tumble_nodes n ON n.id = owner WHERE w.id = $1 OR ($1 = 0 AND name = $2)",
        tum_sql_int(job->world), tum_sql_text(job->request->world.text));
    if (!rows) return false;

    *world = (found_world){0};
    FOR_EACH_ROW(row, rows) {
        world->id = tum_next_int(&row);
        world->epoch = tum_next_int(&row);
        world->owner = tum_next_int(&row);
        world->target = tum_next_int(&row);
        world->refusals = tum_next_int(&row);
        world->format = (uint32_t)tum_next_int(&row);
        world->is_running = tum_next_int(&row);
        world->is_aside = tum_next_int(&row);
        world->is_owner_alive = tum_next_int(&row);
        tum_next_text(&row, world->place.address, sizeof world->place.address);
        tum_next_text(&row, world->place.http, sizeof world->place.http);
        tum_next_text(&row, world->failure, sizeof world->failure);
    }
    PQclear(rows);
    return true;
}

static bool refuse_missing_world(tum_request_job *job) {
    return tum_refuse(&job->request->fault, TUM_CODE_NOT_FOUND, "name: there is no world %s", world_name(job).text);
}

static tum_step_outcome find_world(tum_request_job *job) {
    tum_cluster_request *request = job->request;
    tum_fault *fault = &request->fault;
    found_world world;
    if (!look_up(job, &world)) return TUM_STEP_REFUSED;
    if (!world.id) {
        tum_refuse(fault, TUM_CODE_NOT_FOUND, "world: there is no world %s", world_name(job).text);
        request->outcome = TUM_CLUSTER_NO_WORLD;
        return TUM_STEP_DONE;
    }
    if (world.is_aside)
        return done_if(tum_refuse(fault, TUM_CODE_NOT_FOUND, "the world %s is set aside: %s", world_name(job).text,
                                  world.failure));

    if (world.is_owner_alive && world.is_running) {
        request->place = world.place;
        if (world.owner == atomic_load(&job->node->id)) return TUM_STEP_DONE;
        return done_if(tum_refuse(fault, TUM_CODE_MOVED, "the world %s is on the node %s", world_name(job).text,
                                  world.place.address));
    }
    if (world.is_owner_alive && !has_waited(job, FIND_PATIENCE_NS)) return TUM_STEP_WAITS;
    return done_if(tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the world %s has no node just now; try again%s%s",
                              world_name(job).text, world.refusals ? ". The last one refused it: " : "",
                              world.refusals ? world.failure : ""));
}

// ---- Lists

// Each node reports its worlds' figures with its lease.
static const char list_sql[] =
    "WITH live AS (SELECT * FROM tumble_nodes WHERE lease_until > now()),"
    "reported AS ("
    "  SELECT live.id AS owner, report.* FROM live,"
    "    unnest(worlds, ticks, bodies, clients) AS report (id, tick, bodies, clients))"
    "SELECT w.id, name, address, coalesce(r.tick, w.tick), coalesce(r.bodies, w.bodies), r.clients "
    "FROM tumble_worlds w LEFT JOIN live ON live.id = w.owner LEFT JOIN reported r ON (r.id, r.owner) = (w.id, "
    "w.owner) "
    "WHERE name IS NOT NULL AND ($1 = '' OR name = $1) ORDER BY w.id";

// `listed` has the index of each summary by its world's id.
static void update_own_worlds(tum_node *node, const tum_table *listed, tum_world_summary *summaries) {
    pthread_mutex_lock(&node->lock);
    for (uint32_t i = 0; i < node->worlds.count; i++) {
        const tum_owned_world *world = node->worlds.items[i];
        uint32_t index = tum_table_find(listed, world->id);
        if (index == TUM_NONE || !world->room || !tum_may_write(world)) continue;
        tum_world_sample sample = node->host->sample_world(world->room);
        summaries[index].tick = sample.tick;
        summaries[index].bodies = sample.bodies;
        summaries[index].clients = sample.clients;
    }
    pthread_mutex_unlock(&node->lock);
}

static tum_step_outcome list_worlds(tum_request_job *job) {
    tum_cluster_request *request = job->request;
    PGresult *rows = tum_query(job->database, &request->fault, list_sql, tum_sql_text(request->world.text));
    if (!rows) return TUM_STEP_REFUSED;

    tum_table listed = {0};
    FOR_EACH_ROW(row, rows) {
        tum_table_add(&listed, tum_next_int(&row), request->worlds.count);
        tum_world_summary *world = array_add(&request->worlds);
        tum_next_text(&row, world->name.text, sizeof world->name.text);
        tum_next_text(&row, world->node, sizeof world->node);
        world->tick = tum_next_int(&row);
        world->bodies = (uint32_t)tum_next_int(&row);
        world->clients = (uint32_t)tum_next_int(&row);
    }
    update_own_worlds(job->node, &listed, request->worlds.items);
    tum_table_free(&listed);
    PQclear(rows);
    return TUM_STEP_DONE;
}

static tum_step_outcome list_nodes(tum_request_job *job) {
    tum_members members = {0};
    bool ok = tum_read_members(job->database, true, &members, &job->request->fault);
    for (uint32_t i = 0; i < members.count; i++)
        if (tum_member_is_alive(&members.items[i])) array_push(&job->request->nodes, members.items[i].summary);
    array_free(&members);
    return done_if(ok);
}

// ---- Creating

static bool refuse_taken_name(tum_request_job *job) {
    return tum_refuse(&job->request->fault, TUM_CODE_EXISTS, "name: there is already a world %s", world_name(job).text);
}

// It has no name until its checkpoint is whole, so a crash before that leaves only what a sweep removes.
static bool store_unnamed_world(tum_request_job *job) {
    tum_cluster_request *request = job->request;
    tum_world_stats stats = tum_world_statistics(request->instance->world);
    PGresult *rows =
        tum_query(job->database, &request->fault,
                  "INSERT INTO tumble_worlds (state, format, owner, tick, bodies) SELECT 'making', $2, $3, $4, $5 "
                  "WHERE NOT EXISTS (SELECT FROM tumble_worlds WHERE name = $1) RETURNING id, epoch",
                  tum_sql_text(request->world.text), tum_sql_int(TUM_WORLD_FORMAT),
                  tum_sql_int(atomic_load(&job->node->id)), tum_sql_int(stats.tick), tum_sql_int(stats.bodies));
    if (!rows) return false;
    tum_fence fence = {0};
    FOR_EACH_ROW(row, rows) {
        fence.world = tum_next_int(&row);
        fence.epoch = tum_next_int(&row);
    }
    PQclear(rows);
    job->world = fence.world;
    if (!job->world) return refuse_taken_name(job);

    tum_checkpoint checkpoint = {
        .label = {.version = {TUMBLE_VERSION}, .tick = stats.tick, .reason = TUM_CHECKPOINT_CREATION}};
    checkpoint.state = tum_save_within_budget(request->instance, &checkpoint.size, &request->fault);
    tum_instance_destroy(request->instance);
    request->instance = NULL;
    if (!checkpoint.state) return false;

    tum_write_outcome outcome = tum_write_checkpoint(job->database, fence, (tum_history_position){.checkpoint = 1},
                                                     &checkpoint, &request->fault);
    free(checkpoint.state);
    if (outcome == TUM_FENCED_OUT)
        tum_refuse(&request->fault, TUM_CODE_UNAVAILABLE, "this node lost its lease; try again");
    return outcome == TUM_WRITTEN;
}

// Says why the last node that is open to worlds can't take one.
static bool refuse_for_want_of_room(const tum_members *members, tum_placement placement, tum_fault *fault) {
    tum_refuse(fault, TUM_CODE_UNAVAILABLE, "no node can take a world: each is draining, or has lost its lease");
    for (uint32_t i = 0; i < members->count; i++) {
        const tum_member *member = &members->items[i];
        if (tum_member_is_alive(member) && !member->summary.is_draining)
            tum_refuse(fault, TUM_CODE_LIMIT, "no node has room for another world; as for %s, %s",
                       member->summary.place.address, tum_why_node_refuses(member, placement));
    }
    return false;
}

static const char publish_sql[] =
    "WITH published AS ("
    "  UPDATE tumble_worlds SET name = $2, state = 'loading', owner = $3, epoch = epoch + 1"
    "  WHERE id = $1 AND state = 'making' RETURNING owner)"
    "SELECT " TUM_NOTIFY_RECONCILE("owner") " FROM published";

static tum_step_outcome publish_world(tum_request_job *job, tum_members *members) {
    static const char unique_violation[] = "23505";
    tum_fault *fault = &job->request->fault;
    tum_placement placement = {.format = TUM_WORLD_FORMAT, .is_new = true};
    if (!tum_read_members(job->database, true, members, fault)) return TUM_STEP_REFUSED;
    const tum_member *owner = tum_choose_node(members, placement);
    if (!owner) return done_if(refuse_for_want_of_room(members, placement, fault));

    PGresult *rows = tum_query(job->database, fault, publish_sql, tum_sql_int(job->world),
                               tum_sql_text(job->request->world.text), tum_sql_int(owner->id));
    if (!rows)
        return strcmp(job->database->sql_state, unique_violation) == 0 ? done_if(refuse_taken_name(job))
                                                                       : after_failed_change(job);
    job->is_stored = PQntuples(rows);
    PQclear(rows);
    if (!job->is_stored) return done_if(tum_refuse(fault, TUM_CODE_UNAVAILABLE, "this node lost its lease; try again"));
    tum_log(TUM_LOG_INFO, "world %s was created, for the node %s", world_name(job).text, owner->summary.place.address);
    return TUM_STEP_WAITS;
}

// Only if no node has run it.
static bool discard_world(tum_request_job *job) {
    PGresult *rows =
        tum_query(job->database, &(tum_fault){0},
                  "UPDATE tumble_worlds SET name = NULL, state = 'destroyed', owner = NULL, epoch = epoch + 1 "
                  "WHERE id = $1 AND (state = 'making' OR refusals > 0) RETURNING id",
                  tum_sql_int(job->world));
    bool is_discarded = rows && PQntuples(rows);
    if (!rows && job->is_stored && job->database->is_in_doubt) job->request->outcome = TUM_CLUSTER_IN_DOUBT;
    PQclear(rows);
    return is_discarded;
}

static tum_step_outcome store_world(tum_request_job *job) {
    tum_step_outcome outcome = TUM_STEP_REFUSED;
    if (store_unnamed_world(job)) {
        tum_members members = {0};
        pthread_mutex_lock(&job->node->placement_lock);
        outcome = publish_world(job, &members);
        pthread_mutex_unlock(&job->node->placement_lock);
        array_free(&members);
    }
    if (outcome == TUM_STEP_REFUSED && job->world) discard_world(job);
    return outcome;
}

static tum_step_outcome create_world(tum_request_job *job) {
    if (!job->steps) return store_world(job);

    found_world world;
    if (!look_up(job, &world) || world.is_running || !world.id || has_waited(job, PATIENCE_NS)) return TUM_STEP_DONE;
    if (world.refusals < MAX_REFUSALS && !world.is_aside) return TUM_STEP_WAITS;
    if (!discard_world(job)) return TUM_STEP_DONE;
    job->is_stored = false;
    return done_if(tum_refuse(&job->request->fault, TUM_CODE_LIMIT, "no node could load the world: %s", world.failure));
}

// ---- Destroying

// It keeps its owner until that has closed it.
static const char destroy_sql[] =
    "WITH destroyed AS ("
    "  UPDATE tumble_worlds SET name = NULL, state = 'destroyed', target = NULL, epoch = epoch + 1"
    "  WHERE name = $1 RETURNING id, owner)"
    "SELECT id, " TUM_NOTIFY_RECONCILE("coalesce(owner, 0)") " FROM destroyed";

static tum_step_outcome destroy_world(tum_request_job *job) {
    if (job->steps) {
        found_world world;
        bool is_open = look_up(job, &world) && world.is_owner_alive;
        return is_open && !has_waited(job, PATIENCE_NS) ? TUM_STEP_WAITS : TUM_STEP_DONE;
    }

    PGresult *rows =
        tum_query(job->database, &job->request->fault, destroy_sql, tum_sql_text(job->request->world.text));
    if (!rows) return after_failed_change(job);
    FOR_EACH_ROW(row, rows) job->world = tum_next_int(&row);
    PQclear(rows);
    if (!job->world) return done_if(refuse_missing_world(job));

    tum_log(TUM_LOG_INFO, "world %s was destroyed", world_name(job).text);
    job->is_stored = true;
    return TUM_STEP_WAITS;
}

// ---- Moving and draining

static const tum_member *find_named_node(tum_request_job *job, tum_members *members) {
    tum_cluster_request *request = job->request;
    if (!tum_read_members(job->database, true, members, &request->fault)) return NULL;
    const tum_member *member = tum_member_named(members, request->node);
    if (member && tum_member_is_alive(member)) return member;
    tum_refuse(&request->fault, TUM_CODE_NOT_FOUND, "node: there is no node %s; node.list gives them",
               tum_quote(tum_text_of(request->node)).text);
    return NULL;
}

// One that has no node, as when it was set aside, is given straight to the target.
static bool ask_for_move(tum_request_job *job, const found_world *world) {
    tum_fault *fault = &job->request->fault;
    if (world->owner) return tum_set_target(job->database, world->id, world->epoch, job->target, fault);
    return tum_succeeded(
        tum_query(job->database, fault,
                  "WITH given AS ("
                  "  UPDATE tumble_worlds SET owner = $3, target = NULL, state = 'loading', epoch = epoch + 1"
                  "  WHERE id = $1 AND epoch = $2)"
                  "SELECT " TUM_NOTIFY_RECONCILE("$3"),
                  tum_sql_int(world->id), tum_sql_int(world->epoch), tum_sql_int(job->target)));
}

static tum_step_outcome begin_move(tum_request_job *job, const found_world *world, tum_members *members) {
    tum_fault *fault = &job->request->fault;
    const tum_member *target = find_named_node(job, members);
    if (!target) return TUM_STEP_REFUSED;
    if (target->id == world->owner) return world->is_running ? TUM_STEP_DONE : TUM_STEP_WAITS;

    const char *cause = tum_why_node_refuses(target, (tum_placement){.format = world->format});
    tum_code code = target->summary.worlds >= target->max_worlds ? TUM_CODE_LIMIT : TUM_CODE_BAD_REQUEST;
    if (cause)
        return done_if(tum_refuse(fault, code, "node: %s can't take the world, since %s", job->request->node, cause));

    // It takes its turn after a load or a move that is under way.
    if (world->owner && (!world->is_running || world->target)) return TUM_STEP_WAITS;
    job->target = target->id;
    job->attempts++;
    return ask_for_move(job, world) ? TUM_STEP_WAITS : TUM_STEP_REFUSED;
}

static tum_step_outcome move_world(tum_request_job *job) {
    tum_cluster_request *request = job->request;
    found_world world;
    if (!look_up(job, &world)) return TUM_STEP_REFUSED;
    if (!world.id) return done_if(refuse_missing_world(job));
    if (has_waited(job, PATIENCE_NS))
        return done_if(tum_refuse(&request->fault, TUM_CODE_UNAVAILABLE,
                                  "the world %s has not moved in a minute, though it still may", world_name(job).text));

    if (!job->target) {
        tum_members members = {0};
        tum_step_outcome outcome = begin_move(job, &world, &members);
        array_free(&members);
        return outcome;
    }

    if (world.owner == job->target) return world.is_running ? TUM_STEP_DONE : TUM_STEP_WAITS;
    if (world.target == job->target) return TUM_STEP_WAITS;

    // Its owner died first, or another move came between; or the target now refuses, and the next attempt says why.
    if (!*world.failure && job->attempts < MAX_MOVE_ATTEMPTS) {
        job->target = 0;
        return TUM_STEP_WAITS;
    }
    return done_if(tum_refuse(&request->fault, TUM_CODE_LIMIT, "the node %s did not take the world: %s", request->node,
                              *world.failure ? world.failure : "other moves kept taking it elsewhere"));
}

// Gives the worlds that the node has, those of them that have a target, and those that it waits to see running.
static const char drain_progress_sql[] =
    "SELECT count(*) FILTER (WHERE owner = $1), count(*) FILTER (WHERE owner = $1 AND target IS NOT NULL),"
    "  count(*) FILTER (WHERE handed_by = $1 AND owner IS NOT NULL), min(format) FILTER (WHERE owner = $1) "
    "FROM tumble_worlds WHERE name IS NOT NULL";

static tum_step_outcome watch_drain(tum_request_job *job, tum_members *members) {
    tum_cluster_request *request = job->request;
    PGresult *rows = tum_query(job->database, &request->fault, drain_progress_sql, tum_sql_int(job->target));
    if (!rows) return TUM_STEP_REFUSED;
    tum_sql_row row = {.rows = rows};
    request->worlds_left = (uint32_t)tum_next_int(&row);
    uint64_t leaving = tum_next_int(&row);
    uint64_t arriving = tum_next_int(&row);
    tum_placement placement = {.format = (uint32_t)tum_next_int(&row)};
    PQclear(rows);

    if (request->action == TUM_CLUSTER_UNDRAIN_NODE || has_waited(job, PATIENCE_NS)) return TUM_STEP_DONE;
    if (leaving || arriving) return TUM_STEP_WAITS;
    if (!request->worlds_left) return TUM_STEP_DONE;
    if (!tum_read_members(job->database, true, members, &request->fault)) return TUM_STEP_REFUSED;
    const tum_member *node = tum_find_member(members, job->target);
    return node && node->summary.is_draining && tum_choose_node(members, placement) ? TUM_STEP_WAITS : TUM_STEP_DONE;
}

static bool set_draining(tum_request_job *job, tum_members *members) {
    const tum_member *node = find_named_node(job, members);
    if (!node) return false;
    job->target = node->id;
    bool is_draining = job->request->action == TUM_CLUSTER_DRAIN_NODE;
    tum_log(TUM_LOG_INFO, is_draining ? "the node %s is to be drained" : "the node %s may take worlds again",
            node->summary.place.address);
    return tum_succeeded(tum_query(job->database, &job->request->fault,
                                   "WITH changed AS (UPDATE tumble_nodes SET draining = $2 WHERE id = $1)"
                                   "SELECT " TUM_NOTIFY_SURVEY("id") " FROM tumble_nodes",
                                   tum_sql_int(node->id), tum_sql_bool(is_draining)));
}

static tum_step_outcome drain_node(tum_request_job *job) {
    tum_members members = {0};
    tum_step_outcome outcome =
        job->steps || set_draining(job, &members) ? watch_drain(job, &members) : TUM_STEP_REFUSED;
    array_free(&members);
    return outcome;
}

tum_step_outcome tum_take_request_step(tum_request_job *job) {
    switch (job->request->action) {
    case TUM_CLUSTER_FIND_WORLD: return find_world(job);
    case TUM_CLUSTER_LIST_WORLDS: return list_worlds(job);
    case TUM_CLUSTER_READ_WORLD: return tum_read_world(job);
    case TUM_CLUSTER_CREATE_WORLD: return create_world(job);
    case TUM_CLUSTER_DESTROY_WORLD: return destroy_world(job);
    case TUM_CLUSTER_MOVE_WORLD: return move_world(job);
    case TUM_CLUSTER_LIST_NODES: return list_nodes(job);
    case TUM_CLUSTER_CLIENTS: return tum_take_client_step(job);
    case TUM_CLUSTER_DRAIN_NODE:
    case TUM_CLUSTER_UNDRAIN_NODE: break;
    }
    return drain_node(job);
}
