// A message's way through the host: unpack, route, prepare, execute, move, reply.
#include "server/hosting/rpc.h"

#include <assert.h>

#include "server/commands/methods.h"
#include "server/hosting/cluster_calls.h"
#include "server/hosting/copy_sources.h"
#include "server/hosting/ensemble_calls.h"
#include "server/hosting/execute.h"
#include "server/hosting/handlers.h"
#include "server/hosting/room_clients.h"
#include "server/hosting/storage_host.h"

// A larger message is unpacked in the background.
enum { MAX_INLINE_UNPACK_BYTES = 256 << 10 };

// Each state has a function below, which returns this to go on to the next. Anything else ends the turn.
#define CONTINUE TUM_TURN_READY

static tum_session *session_of(tum_job *job) { return (tum_session *)((char *)job - offsetof(tum_session, rpc.job)); }

static tum_turn_outcome send_to_room(tum_session *session, tum_room *room) {
    tum_scheduler_enqueue(room->scheduler, session, true);
    return TUM_TURN_RELEASED;
}

// `run` must end by sending it to a room.
static tum_turn_outcome send_to_background(tum_session *session, void (*run)(tum_job *job)) {
    session->rpc.job.run = run;
    tum_background_pool_post(session->host->background, &session->rpc.job, session->sender.role >= TUM_ROLE_ADMIN);
    return TUM_TURN_RELEASED;
}

tum_room *tum_rpc_init(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    rpc->zone = tum_zone_create();
    rpc->state = TUM_RPC_MOVING;
    if (session->sender.role > TUM_ROLE_NONE)
        rpc->move.destination = tum_host_find_room(session->host, tum_text_of(TUM_MAIN_WORLD));
    return rpc->move.destination ? rpc->move.destination : session->host->lobby;
}

uint64_t tum_throttle_end_ns(const tum_session *session, uint64_t period_ns) {
    return session->quota_spent_until_ns - period_ns / 2;
}

// ---- Unpacking

static const uint8_t *next_message(const tum_session *session) {
    return session->messages.data + session->messages_offset;
}

static size_t bytes_left(const tum_session *session) { return session->messages.size - session->messages_offset; }

static void unpack(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    msgpack_unpack_return status = msgpack_unpack((const char *)session->messages.data, session->messages.size,
                                                  &session->messages_offset, rpc->zone, &rpc->message);
    if (status < 0) abort(); // it has been scanned, so memory has run out
    rpc->state = TUM_RPC_UNPACKED;
}

static bool is_next_message_large(const tum_session *session) {
    if (bytes_left(session) <= MAX_INLINE_UNPACK_BYTES) return false;
    tum_scanner scanner = {0};
    tum_fault unused;
    return tum_scan(&scanner, next_message(session), MAX_INLINE_UNPACK_BYTES, TUM_ADMIN_LIMITS, &unused) !=
           TUM_SCAN_DONE;
}

// Passes over a message that there is no memory to unpack. The RPC's fault says so already.
static void refuse_without_unpacking(tum_session *session, const tum_scanner *scanner) {
    tum_rpc *rpc = &session->rpc;
    const tum_envelope *envelope = &scanner->envelope;
    const char *message = (const char *)next_message(session);
    session->messages_offset += scanner->size;

    rpc->expects_reply = envelope->kind == TUM_REQUEST;
    rpc->method_name = (tum_text){.data = message + envelope->method_at, .size = envelope->method_size};
    rpc->call = (tum_call){0};
    if (rpc->expects_reply) tum_put_response(&rpc->reply, envelope->id);
    rpc->is_refused = true;
    rpc->state = TUM_RPC_PREPARED;
}

static void unpack_in_background(tum_job *job) {
    tum_session *session = session_of(job);
    tum_fault *fault = &session->rpc.fault;
    tum_scanner scanner = {0};
    tum_scan(&scanner, next_message(session), bytes_left(session), TUM_ADMIN_LIMITS, fault);

    // A zone's blocks double until a list fits.
    uint64_t bytes = 2 * scanner.values * sizeof(msgpack_object);
    tum_memory_budget *budget = session->host->config.memory;
    if (tum_claim_memory(budget, bytes, TUM_MEMORY_BRIEF, fault)) {
        unpack(session);
        tum_release_memory(budget, bytes);
    } else {
        refuse_without_unpacking(session, &scanner);
    }
    send_to_room(session, session->room);
}

static tum_turn_outcome take_message(tum_room *room, tum_session *session, uint64_t now_ns) {
    tum_rpc *rpc = &session->rpc;
    assert(!rpc->target && !rpc->is_refused && !rpc->step.is_running);

    // Its last command ran in another room, and its snapshots have yet to report that.
    if (session->unreported_seq && session->room != session->host->lobby) {
        if (room != session->room) return send_to_room(session, session->room);
        tum_report_seq(room, session, 0, 0, false);
    }

    bool is_over_quota = session->quota_spent_until_ns > now_ns + tum_scheduler_period_ns(room->scheduler);
    if (is_over_quota && !atomic_load(&session->is_disconnecting)) return TUM_TURN_THROTTLED;

    switch (tum_session_next_input(session)) {
    case TUM_INPUT_NONE: return TUM_TURN_RELEASED;
    case TUM_INPUT_ENDED:
        rpc->move.ends_session = true;
        rpc->state = TUM_RPC_MOVING;
        return CONTINUE;
    case TUM_INPUT_READY: break;
    }

    if (is_next_message_large(session)) return send_to_background(session, unpack_in_background);
    unpack(session);
    return CONTINUE;
}

// ---- Routing

// A request is [0, id, method, params] and a notification is [2, method, params], as the scanner has checked.
static bool read_envelope(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    const msgpack_object_array *items = &rpc->message.via.array;
    assert(rpc->message.type == MSGPACK_OBJECT_ARRAY && (items->size == 3 || items->size == 4));
    const msgpack_object *params_list = &items->ptr[items->size - 1];
    const msgpack_object_array *params = &params_list->via.array;
    bool has_params = params->size && params->ptr[0].type != MSGPACK_OBJECT_NIL;

    rpc->expects_reply = items->size == 4;
    rpc->method_name = tum_text_in(&items->ptr[items->size - 2]);
    rpc->query_work_left = session->host->options.limits.max_query_work;
    rpc->call = (tum_call){
        .method = tum_find_method(rpc->method_name, session->sender.role, &rpc->fault),
        .params = has_params ? &params->ptr[0] : NULL,
        .sender = &session->sender,
        .config = &session->host->config,
        .fault = &rpc->fault,
        .reply = &rpc->reply,
        .preparation = &rpc->preparation,
        .query_work_left = session->sender.role < TUM_ROLE_ADMIN ? &rpc->query_work_left : NULL,
        .hosted = tum_hosted_handlers,
        .session = session,
    };
    if (rpc->expects_reply) tum_put_response(&rpc->reply, items->ptr[1].via.u64);

    if (!rpc->call.method) return false;
    if (params->size > 1)
        return tum_refuse_value(&rpc->fault, TUM_AT_KEY(NULL, "params"), params_list, "a list of one map");
    return tum_authorise(&rpc->call);
}

// The world that every call of an admin's `batch` names, or NULL.
static const msgpack_object *world_of_batch(const tum_call *batch) {
    if (batch->sender->role < TUM_ROLE_ADMIN || *batch->sender->world.text) return NULL;
    const msgpack_object *calls = tum_map_find(batch->params, "calls");
    if (!calls || calls->type != MSGPACK_OBJECT_ARRAY) return NULL;

    const msgpack_object *common = NULL;
    for (uint32_t i = 0; i < calls->via.array.size; i++) {
        const msgpack_object *params = NULL;
        tum_read_batched(&calls->via.array.ptr[i], NULL, &(tum_text){0}, &params, batch->fault);
        const msgpack_object *name = tum_map_find(params, "world");
        if (!name || name->type != MSGPACK_OBJECT_STR) return NULL;
        if (common && !msgpack_object_equal(*common, *name)) return NULL;
        common = name;
    }
    return common;
}

// With a reference, or NULL. `name` is NULL if the call names no world.
static tum_room *find_target(tum_session *session, const msgpack_object *name) {
    if (name) return name->type == MSGPACK_OBJECT_STR ? tum_host_find_room(session->host, tum_text_in(name)) : NULL;

    const char *token_world = session->sender.world.text;
    if (session->rpc.call.method == &tum_world_join_method && *token_world)
        return tum_host_find_room(session->host, tum_text_of(token_world));
    return tum_room_retain(session->room);
}

// The name of the world that the call is for, if that isn't running here. Otherwise, or if no world could have that
// name, its size is 0.
static tum_text missing_world(const tum_session *session, const msgpack_object *name) {
    const tum_rpc *rpc = &session->rpc;
    if (name) {
        if (rpc->target || name->type != MSGPACK_OBJECT_STR) return (tum_text){0};
        tum_text text = tum_text_in(name);
        bool is_valid = text.size <= TUM_MAX_NAME_BYTES && tum_utf8_prefix(text.data, text.size) == text.size &&
                        !memchr(text.data, 0, text.size);
        return is_valid ? text : (tum_text){0};
    }

    bool has_world = rpc->target && rpc->target != session->host->lobby;
    if (has_world || rpc->call.method->scope == TUM_IN_NO_WORLD) return (tum_text){0};
    return tum_text_of(*session->sender.world.text ? session->sender.world.text : TUM_MAIN_WORLD);
}

static tum_turn_outcome route_again(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    tum_room_release(rpc->target);
    rpc->target = NULL;
    rpc->reply.size = 0;
    rpc->state = TUM_RPC_UNPACKED;
    return CONTINUE;
}

static tum_turn_outcome ask_cluster(tum_session *session, tum_cluster_action action, tum_text world,
                                    tum_rpc_state then) {
    tum_begin_cluster_call(session, action, world);
    tum_submit_cluster_call(session, then);
    return TUM_TURN_RELEASED;
}

static tum_turn_outcome route_in_cluster(tum_session *session, const msgpack_object *name) {
    tum_rpc *rpc = &session->rpc;
    if (rpc->call.method == &tum_world_destroy_method) {
        tum_room_release(rpc->target);
        rpc->target = NULL;
    }
    tum_text missing = tum_needs_world(&rpc->call) ? missing_world(session, name) : (tum_text){0};
    if (!missing.size) {
        if (!tum_lists_worlds(&rpc->call)) return CONTINUE;
        return ask_cluster(session, TUM_CLUSTER_LIST_WORLDS, tum_text_of(session->sender.world.text), TUM_RPC_ROUTED);
    }

    // The world that it would have started in has come to this node since it connected.
    rpc->move.destination = name ? NULL : tum_host_find_room(session->host, missing);
    if (rpc->move.destination) {
        rpc->move.resumes_call = true;
        rpc->state = TUM_RPC_MOVING;
        return CONTINUE;
    }

    if (!rpc->was_located) return ask_cluster(session, TUM_CLUSTER_FIND_WORLD, missing, TUM_RPC_LOCATED);
    tum_refuse(&rpc->fault, TUM_CODE_UNAVAILABLE, "the world %s is between nodes", tum_quote(missing).text);
    rpc->is_refused = true;
    return CONTINUE;
}

static tum_turn_outcome use_location(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    const tum_cluster_request *request = &rpc->cluster_call->request;
    rpc->was_located = request->outcome == TUM_CLUSTER_DONE;
    if (rpc->was_located) return route_again(session);

    // For a world that is nowhere, tum_execute refuses as it does on any server.
    rpc->state = TUM_RPC_ROUTED;
    rpc->is_refused =
        request->outcome == TUM_CLUSTER_REFUSED || (!rpc->target && rpc->call.method == &tum_batch_method);
    rpc->fault = request->fault;
    return CONTINUE;
}

static tum_turn_outcome route(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    rpc->state = TUM_RPC_ROUTED;
    if (!read_envelope(session)) {
        rpc->is_refused = true;
        rpc->target = find_target(session, NULL);
        return CONTINUE;
    }

    const tum_method *method = rpc->call.method;
    const msgpack_object *name = tum_map_find(rpc->call.params, method->scope == TUM_IN_NAMED_WORLD ? "name" : "world");
    const msgpack_object *batch_name = !name && method == &tum_batch_method ? world_of_batch(&rpc->call) : NULL;
    if (batch_name) name = batch_name;
    rpc->target = find_target(session, name);
    if (tum_host_cluster(session->host)) return route_in_cluster(session, name);

    // A client that finds no world is told if storage has one of that name that is not running.
    tum_text missing = missing_world(session, name);
    if (missing.size &&
        !tum_host_check_stored_name(session->host, TUM_NAME(missing), TUM_CODE_NOT_FOUND, &rpc->fault)) {
        rpc->is_refused = true;
    } else if (batch_name && !rpc->target) {
        // tum_execute refuses any other missing world, but it sees only the call's own params.
        tum_refuse(&rpc->fault, TUM_CODE_NOT_FOUND, "world: there is no world %s",
                   tum_quote(tum_text_in(batch_name)).text);
        rpc->is_refused = true;
    }
    return CONTINUE;
}

// ---- Preparing

// A new world's first checkpoint is slow work too.
static void prepare_stored_world(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    tum_storage *storage = session->host->storage;
    if (!storage || storage->cluster || rpc->call.method != &tum_world_create_method) return;

    tum_preparation_job *built = tum_preparation_result(&rpc->preparation, TUM_JOB_INSTANCE, rpc->call.params);
    if (!built || !built->instance) return;
    tum_text name = tum_text_in(tum_map_find(rpc->call.params, "name"));
    rpc->is_refused = !storage->prepare_world(storage, TUM_NAME(name), built->instance, &rpc->fault);
}

static void prepare_in_background(tum_job *job) {
    tum_session *session = session_of(job);
    tum_host *host = session->host;
    tum_preparation *preparation = &session->rpc.preparation;

    uint64_t start_ns = tum_thread_time_ns();
    preparation->thread_time_ns = tum_thread_time_ns;
    preparation->until_ns = start_ns + host->options.limits.max_cooking_ms * TUM_MILLISECOND;
    if (!atomic_load(&session->is_disconnecting)) tum_preparation_run(preparation, &session->sender, &host->config);
    preparation->took_ns = tum_thread_time_ns() - start_ns;

    prepare_stored_world(session);
    send_to_room(session, session->rpc.target ? session->rpc.target : session->room);
}

// Nothing may see a world in the middle of a `batch`, though it may be destroyed.
static bool is_blocked_by_batch(const tum_room *room, const tum_session *session) {
    const tum_rpc *rpc = &session->rpc;
    if (!room->batch_session || room->batch_session == session || !rpc->target || rpc->is_refused) return false;
    return rpc->call.method->scope != TUM_IN_NO_WORLD && rpc->call.method->hosted != TUM_HOSTED_DESTROY;
}

static tum_turn_outcome prepare(tum_room *room, tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    if (rpc->target && rpc->target != room) return send_to_room(session, rpc->target);
    if (is_blocked_by_batch(room, session)) return TUM_TURN_BLOCKED;

    rpc->state = TUM_RPC_PREPARED;
    rpc->call.instance = rpc->target ? room->instance : NULL;
    const tum_method *method = rpc->call.method;
    if (rpc->is_refused || !method->prepare) return CONTINUE;
    if (!rpc->call.instance && method->scope != TUM_IN_NO_WORLD) return CONTINUE;

    method->prepare(&rpc->call);
    if (!rpc->preparation.is_slow) return CONTINUE;
    rpc->sources.next = 0;
    rpc->state = TUM_RPC_FETCHING;
    return CONTINUE;
}

static tum_turn_outcome fetch_sources(tum_room *room, tum_session *session) {
    if (tum_lacks_copy_source(&session->rpc)) return tum_fetch_copy_source(room, session);
    session->rpc.state = TUM_RPC_PREPARED;
    return send_to_background(session, prepare_in_background);
}

// ---- Replying

// A saved state is copied into its reply here, so that its world doesn't wait for that.
static void reply_in_background(tum_job *job) {
    tum_session *session = session_of(job);
    tum_rpc *rpc = &session->rpc;
    if (rpc->expects_reply && !rpc->is_refused) tum_put_raw(&rpc->reply, rpc->call.tail, rpc->call.tail_size);
    free(rpc->call.tail);
    rpc->call.tail = NULL;

    if (rpc->expects_reply) tum_session_reply(session, &rpc->reply, rpc->call.commit);
    tum_release_memory(session->host->config.memory, rpc->call.tail_size);
    rpc->state = TUM_RPC_REPLIED;
    send_to_room(session, session->room);
}

static void reset(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    tum_room_release(rpc->target);
    if (rpc->preparation.jobs.count) tum_preparation_clear(&rpc->preparation);
    msgpack_zone_clear(rpc->zone);
    tum_end_cluster_call(session);

    rpc->target = NULL;
    rpc->call.method = NULL;
    rpc->is_refused = false;
    rpc->move.is_requested = false;
    rpc->is_left_to_cluster = false;
    rpc->was_located = false;
    rpc->state = TUM_RPC_IDLE;
}

static tum_turn_outcome reply(tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    if (rpc->call.tail) return send_to_background(session, reply_in_background);

    // A notification's result is dropped, but its refusal is reported.
    if (!rpc->expects_reply) {
        tum_recycle_buffer(&rpc->reply);
        if (rpc->is_refused)
            tum_put_where_moved(tum_put_error_notice(&rpc->reply, &rpc->fault, rpc->method_name, rpc->call.params),
                                rpc);
    }
    if (rpc->reply.size) tum_session_reply(session, &rpc->reply, rpc->call.commit);
    if (rpc->call.method == &tum_hello_method) tum_session_note_hello(session);

    reset(session);
    return CONTINUE;
}

// ---- Executing

// Refuses a call whose world has moved or is suspended. Returns false if the call must wait.
static bool check_availability(const tum_room *room, tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    if (rpc->is_refused || rpc->state == TUM_RPC_EXECUTING || !rpc->target || !tum_needs_world(&rpc->call)) return true;
    if (room->new_node) {
        rpc->is_refused = !tum_refuse_as_moved(session, room->name.text, room->new_node);
        return true;
    }

    // A subscription outlives a suspension, so its window must stay open.
    tum_world_availability availability = tum_room_availability(room);
    if (availability == TUM_WORLD_SUSPENDED && rpc->call.method != &tum_ack_method)
        rpc->is_refused = !tum_refuse(&rpc->fault, TUM_CODE_UNAVAILABLE,
                                      "the world %s is suspended until a node has a lease on it; try again",
                                      tum_quote(tum_text_of(room->name.text)).text);
    return availability != TUM_WORLD_LEAVING;
}

static tum_turn_outcome execute(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    tum_rpc *rpc = &session->rpc;
    assert(!rpc->target || rpc->target == room);
    if (is_blocked_by_batch(room, session)) return TUM_TURN_BLOCKED;
    if (room->host->config.is_clustered && !check_availability(room, session)) return TUM_TURN_BLOCKED;

    bool preparation_was_skipped = rpc->preparation.is_slow && !rpc->preparation.is_done;
    if (preparation_was_skipped && !rpc->is_refused) {
        tum_refuse(&rpc->fault, TUM_CODE_UNAVAILABLE, "the connection is closing");
        rpc->is_refused = true;
    }

    if (!tum_rpc_execute(room, session, now_ns, until_ns)) return CONTINUE;
    if (rpc->ensemble_job) {
        tum_post_ensemble_job(session);
        return TUM_TURN_RELEASED;
    }
    if (rpc->is_left_to_cluster) {
        tum_submit_cluster_call(session, TUM_RPC_ANSWERED);
        return TUM_TURN_RELEASED;
    }
    if (!rpc->move.is_requested) return reply(session);
    rpc->state = TUM_RPC_MOVING;
    return CONTINUE;
}

// ---- Moving. The session itself goes to each room in turn, so by its reply it has left the one and is in the other.

static tum_turn_outcome finish_session(tum_session *session) {
    tum_player_connections_remove(session->host->player_connections, &session->sender);
    msgpack_zone_free(session->rpc.zone);
    tum_writer_free(&session->rpc.reply);
    tum_session_finish(session);
    return TUM_TURN_RELEASED;
}

// First its own room. Then, if its sender is going, each other room where it has lasting forces. NULL after those.
static tum_room *next_room_to_leave(const tum_session *session) {
    if (session->room != session->host->lobby) return session->room;

    bool sender_is_going = session->rpc.move.ends_session || session->rpc.move.changes_sender;
    if (!sender_is_going || !session->other_rooms.count) return NULL;
    return session->other_rooms.items[session->other_rooms.count - 1];
}

static tum_turn_outcome leave(tum_room *room, tum_session *session) {
    // Ending its forces is a change, which must not come in the middle of a `batch`.
    if (room->batch_session && session->has_lasting_forces) return TUM_TURN_BLOCKED;

    if (room == session->room) {
        tum_room_leave(room, session);
    } else {
        tum_room_end_forces(room, session);
        session->other_rooms.count--;
        tum_room_release(room);
    }
    return CONTINUE;
}

static tum_turn_outcome move_session(tum_room *room, tum_session *session) {
    tum_rpc_move *move = &session->rpc.move;
    tum_room *to_leave = next_room_to_leave(session);
    if (to_leave) return to_leave == room ? leave(room, session) : send_to_room(session, to_leave);
    if (move->ends_session || move->changes_sender) tum_destroy_ensembles(session);
    if (move->ends_session) return finish_session(session);

    if (move->changes_sender) tum_session_set_sender(session, &move->new_sender);
    move->changes_sender = false;

    if (move->destination) {
        if (move->destination != room) return send_to_room(session, move->destination);
        tum_room_join(room, session);
        tum_room_release(move->destination);
        move->destination = NULL;
    }
    tum_enforce_bans_on(session); // one may have come since the handler looked
    if (move->resumes_call && atomic_load(&session->is_disconnecting)) {
        move->resumes_call = false;
        session->rpc.is_refused = !tum_refuse(&session->rpc.fault, TUM_CODE_UNAVAILABLE, "the connection is closing");
        session->rpc.state = TUM_RPC_ROUTED;
        return CONTINUE;
    }
    if (!move->resumes_call) return reply(session);
    move->resumes_call = false;
    return route_again(session);
}

// ---- A turn

static tum_turn_outcome advance(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    switch (session->rpc.state) {
    case TUM_RPC_IDLE: return take_message(room, session, now_ns);
    case TUM_RPC_UNPACKED: return route(session);
    case TUM_RPC_LOCATED: return use_location(session);
    case TUM_RPC_ROUTED: return prepare(room, session);
    case TUM_RPC_FETCHING: return fetch_sources(room, session);
    case TUM_RPC_PREPARED:
    case TUM_RPC_EXECUTING: return execute(room, session, now_ns, until_ns);
    case TUM_RPC_MOVING: return move_session(room, session);
    case TUM_RPC_ANSWERED: tum_put_cluster_outcome(session); break;
    case TUM_RPC_REPLIED: break;
    }
    return reply(session);
}

tum_turn_outcome tum_rpc_take_turn(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    for (;;) {
        tum_turn_outcome outcome = advance(room, session, now_ns, until_ns);
        if (outcome != CONTINUE) return outcome;

        // The clock is read only between messages, and between the parts of a long call.
        tum_rpc_state state = session->rpc.state;
        if (state != TUM_RPC_IDLE && state != TUM_RPC_FETCHING && state != TUM_RPC_EXECUTING) continue;
        now_ns = tum_now_ns();
        session->used_whole_turn = now_ns >= until_ns;
        if (session->used_whole_turn) return TUM_TURN_READY;
    }
}
