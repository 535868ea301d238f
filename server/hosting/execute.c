#include "server/hosting/execute.h"

#include <assert.h>
#include <inttypes.h>

#include "server/commands/methods.h"
#include "server/hosting/buffered_inputs.h"
#include "server/hosting/cluster_calls.h"

// What a change of world or of token costs of the rate limit, since every admin is told of it.
#define MOVE_COST_NS (4 * TUM_MILLISECOND)
// How long a world.step goes on after a hang-up. A client that has only shut its sending side still gets the reply to
// a quick one.
#define STEP_GRACE_NS (100 * TUM_MILLISECOND)

enum {
    LARGE_REPLY_BYTES = 64 << 10,
    ADMIN_BATCH_FACTOR = 16, // times --max-batch-reply-kib
    MAX_BATCH_NOTICES = 64,  // of refusals, for one `batch` that was sent as a notification
    READ_TIME_DIVISOR = 8,   // a player's or spectator's reads may take one part in this many of a world's time
};

// ---- Sequence numbers

// Of unchecked params; 0 if they have none that is valid.
static uint64_t seq_of(const msgpack_object *params) {
    const msgpack_object *given = tum_map_find(params, "seq");
    tum_value seq;
    tum_fault ignored;
    if (!given || !tum_read_value(&tum_common_params.fields[0], given, NULL, &seq, &ignored)) return 0;
    return (uint64_t)seq.integer;
}

tum_open_map tum_put_error_notice(tum_writer *writer, const tum_fault *fault, tum_text method,
                                  const msgpack_object *params) {
    tum_put_notification(writer, "error");
    tum_open_map notice = tum_put_fault(writer, fault);
    method.size = (uint32_t)tum_utf8_prefix(method.data, u32_min(method.size, TUM_MAX_NAME_BYTES));
    tum_put_text(tum_key(notice, "method"), method);
    if (tum_map_find(params, "seq"))
        tum_put_uint(tum_key(notice, "seq"), seq_of(params));
    else
        tum_put_nil(tum_key(notice, "seq"));
    return notice;
}

void tum_report_seq(tum_room *room, tum_session *session, uint64_t seq, uint64_t at_tick, bool has_acted) {
    if (room != session->room || room == session->host->lobby) {
        if (seq > session->unreported_seq) session->unreported_seq = seq;
        return;
    }

    // It is out of its own room's world only if that was destroyed, and then there are no snapshots.
    if (session->is_in_world) {
        tum_subscriber *subscriber = &session->subscriber;
        if (session->unreported_seq) tum_note_command(room->replicator, subscriber, session->unreported_seq, 0, false);
        if (seq || at_tick) tum_note_command(room->replicator, subscriber, seq, at_tick, has_acted);
    }
    session->unreported_seq = 0;
}

// ---- One call

void tum_remember_other_room(tum_session *session, tum_room *room) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < session->other_rooms.count; i++) {
        tum_room *known = session->other_rooms.items[i];
        if (known == room || atomic_load(&known->gauges.is_closed))
            tum_room_release(known);
        else
            session->other_rooms.items[kept++] = known;
    }
    session->other_rooms.count = kept;
    array_push(&session->other_rooms, tum_room_retain(room));
}

// Replaces whatever a call has written with its error and no result.
static void put_refusal(tum_session *session, size_t error_offset) {
    tum_rpc *rpc = &session->rpc;
    assert(error_offset <= rpc->reply.size);
    rpc->reply.size = error_offset;
    tum_put_where_moved(tum_put_fault(&rpc->reply, &rpc->fault), rpc);
    tum_put_nil(&rpc->reply);
    tum_count_refusal(&session->host->counters, &rpc->fault);
}

static bool check_unsent_limit(const tum_session *session, size_t reply_bytes, tum_fault *fault) {
    if (reply_bytes <= LARGE_REPLY_BYTES || session->sender.role >= TUM_ROLE_ADMIN) return true;

    uint32_t max_mib = session->host->options.limits.max_unsent_mib;
    if (atomic_load(&session->host->unsent_bytes) < (uint64_t)max_mib << 20) return true;
    return tum_refuse(
        fault, TUM_CODE_LIMIT,
        "the server holds its limit of %u MiB of unsent replies (--max-unsent-mib); ask for less, or later", max_mib);
}

// Writes a nil error and the result; for a world.step, as much of that as there is before its ticks.
static bool apply(tum_room *room, tum_session *session, tum_call *call) {
    const tum_method *method = call->method;
    bool is_read = !method->changes && !method->hosted;
    if (is_read && atomic_load(&session->discards_output))
        return tum_refuse(call->fault, TUM_CODE_UNAVAILABLE, "the client has gone");

    if (method->changes) tum_room_release_inputs_of(room, session);
    size_t start = call->reply->size;
    call->instance = session->rpc.target ? room->instance : NULL;
    tum_put_nil(call->reply);
    if (!tum_execute(call)) return false;

    if (method->changes) tum_room_apply_changes(room);
    if (call->may_last) {
        session->has_lasting_forces = true;
        if (room != session->room) tum_remember_other_room(session, room);
    }
    return !is_read || check_unsent_limit(session, call->reply->size - start, call->fault);
}

// ---- world.step

static bool may_take_tick(tum_room *room, tum_session *session, uint64_t now_ns) {
    tum_rpc_step *step = &session->rpc.step;
    tum_fault *fault = &session->rpc.fault;
    uint64_t tick = tum_world_tick(room->instance->world);
    uint32_t max_events = session->host->options.limits.max_step_events;

    bool has_hung_up = atomic_load(&session->input_has_ended) || atomic_load(&session->discards_output);
    if (has_hung_up && !step->deadline_ns) step->deadline_ns = now_ns + STEP_GRACE_NS;

    // Some of its ticks may stay, so this is no `unavailable`, after which a client could send it again.
    if (tum_room_availability(room) != TUM_WORLD_SERVING)
        return tum_refuse(fault, TUM_CODE_LIMIT, "stopped at tick %" PRIu64 ", since the world is moving or suspended",
                          tick);
    if (step->reloads != room->reloads)
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the disk failed, and the world went back to tick %" PRIu64,
                          tick);
    if (step->deadline_ns && now_ns > step->deadline_ns)
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "stopped at tick %" PRIu64 ", since the connection is closing",
                          tick);
    if (step->event_count > max_events)
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "stopped at tick %" PRIu64
                          ", past the limit of %u events (--max-step-events); step fewer ticks at a time",
                          tick, max_events);
    return tum_room_may_step(room, session->rpc.reply.capacity, fault);
}

static bool take_tick(tum_room *room, tum_session *session, uint64_t now_ns) {
    tum_rpc *rpc = &session->rpc;
    if (room->new_node) return tum_refuse(&rpc->fault, TUM_CODE_LIMIT, "the world left this node during the step");
    if (!room->instance) return tum_refuse(&rpc->fault, TUM_CODE_NOT_FOUND, "the world was destroyed during the step");
    if (!rpc->step.ticks_left) return true;
    if (!may_take_tick(room, session, now_ns)) return false;

    tum_room_step(room);
    rpc->step.ticks_left--;
    if (!rpc->expects_reply) return true;

    uint32_t count;
    const tum_event *events = tum_world_events(room->instance->world, &count);
    for (uint32_t i = 0; i < count; i++) tum_put_event(&rpc->reply, &events[i]);
    rpc->step.event_count += count;
    return true;
}

// Takes one tick, and after the last it ends the step. Returns false on a refusal, which ends it too.
static bool continue_step(tum_room *room, tum_session *session, tum_call *call, uint64_t now_ns) {
    tum_rpc_step *step = &session->rpc.step;
    assert(step->is_running);
    call->instance = room->instance;
    if (!take_tick(room, session, now_ns)) {
        step->is_running = false;
        return false;
    }
    if (step->ticks_left) return true;

    tum_end_array(&session->rpc.reply, step->events_offset, step->event_count);
    tum_put_uint(tum_key(call->result, "tick"), tum_world_tick(room->instance->world));
    tum_record(call);
    step->is_running = false;
    return true;
}

// ---- batch

// A `batch` has its world to itself, so its costly reads are bounded in size and in time.
static bool check_batch_read_limits(const tum_session *session, const tum_call *call) {
    const tum_limits *limits = &session->host->options.limits;
    uint64_t max_kib = limits->max_batch_reply_kib;
    if (session->sender.role >= TUM_ROLE_ADMIN) max_kib *= ADMIN_BATCH_FACTOR;

    if (call->reply->size > max_kib << 10)
        return tum_refuse(call->fault, TUM_CODE_LIMIT,
                          "the batch's results are past %" PRIu64 " KiB (--max-batch-reply-kib)", max_kib);
    if (session->rpc.batch.used_ns > limits->max_batch_read_ms * TUM_MILLISECOND)
        return tum_refuse(call->fault, TUM_CODE_LIMIT, "the batch has held the world for %u ms (--max-batch-read-ms)",
                          limits->max_batch_read_ms);
    return true;
}

static bool may_be_batched(const tum_room *room, const tum_session *session, const tum_call *call) {
    if (call->method->unbatched)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "%s can't be in a batch", call->method->name);
    if (!tum_authorise(call)) return false;

    const msgpack_object *world = tum_map_find(call->params, "world");
    if (world && world->type == MSGPACK_OBJECT_STR && !tum_text_is(tum_text_in(world), room->name.text))
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST,
                          "world: a batch's calls are all for one world, here %s; give the batch itself a world",
                          tum_quote(tum_text_of(room->name.text)).text);

    bool is_costly_read = call->method->costly && !call->method->changes;
    return !is_costly_read || check_batch_read_limits(session, call);
}

static void refuse_batched_call(tum_session *session, tum_text method_name) {
    tum_rpc *rpc = &session->rpc;
    put_refusal(session, rpc->batch.error_offset);
    if (rpc->expects_reply) return;

    // A `batch` that was sent as a notification has no results to show its refusals in.
    rpc->batch.refusals++;
    if (rpc->batch.refusals > MAX_BATCH_NOTICES) return;
    bool has_own_seq = tum_map_find(rpc->batch.call.params, "seq");
    tum_writer notice = {0};
    tum_put_error_notice(&notice, &rpc->fault, method_name, has_own_seq ? rpc->batch.call.params : rpc->call.params);
    tum_session_reply(session, &notice, TUM_NO_COMMIT);
    tum_writer_free(&notice);
}

static void start_batched_call(tum_room *room, tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    tum_rpc_batch *batch = &rpc->batch;
    assert(batch->next < batch->count);

    // This read can't fail, since the handler of `batch` has tried it.
    tum_call *call = &batch->call;
    *call = rpc->call;
    call->is_batched = true;
    tum_text name;
    tum_read_batched(&batch->calls[batch->next], NULL, &name, &call->params, call->fault);
    batch->next++;

    tum_put_array(&rpc->reply, 2); // its error and its result
    batch->error_offset = rpc->reply.size;
    call->method = tum_find_method(name, session->sender.role, call->fault);
    bool is_applied = call->method && may_be_batched(room, session, call) && apply(room, session, call);
    if (!is_applied) refuse_batched_call(session, name);

    tum_report_seq(room, session, seq_of(call->params), is_applied ? call->at_tick : 0, !is_applied);
    batch->last_call_stepped = rpc->step.is_running;
}

// Returns whether it is done.
static bool continue_batch(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    tum_rpc *rpc = &session->rpc;
    tum_rpc_batch *batch = &rpc->batch;
    while (rpc->step.is_running || batch->next < batch->count) {
        if (now_ns >= until_ns) return false;

        if (!rpc->step.is_running) start_batched_call(room, session);
        if (rpc->step.is_running && !continue_step(room, session, &batch->call, now_ns))
            refuse_batched_call(session, tum_text_of(batch->call.method->name));
        if (batch->call.commit > rpc->call.commit) rpc->call.commit = batch->call.commit;
        now_ns = tum_now_ns();
    }

    tum_report_seq(room, session, seq_of(rpc->call.params), 0, batch->last_call_stepped);
    room->batch_session = NULL;
    tum_scheduler_unblock_sessions(room->scheduler);
    return true;
}

// ---- The RPC's own call

// The handlers of `batch` and world.step only set their work up.
static void start_call(tum_room *room, tum_session *session) {
    tum_rpc *rpc = &session->rpc;
    assert(rpc->state == TUM_RPC_PREPARED);
    rpc->state = TUM_RPC_EXECUTING;
    rpc->error_offset = rpc->reply.size;
    uint64_t seq = seq_of(rpc->call.params);
    if (!rpc->is_refused && !tum_room_buffer_input(room, session, seq))
        rpc->is_refused = !apply(room, session, &rpc->call);

    if (room->batch_session == session) return; // its own `seq` is reported after its calls'
    uint64_t at_tick = rpc->is_refused ? 0 : rpc->call.at_tick;
    tum_report_seq(room, session, seq, at_tick, rpc->is_refused);
}

// Returns whether it is done.
static bool continue_call(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    tum_rpc *rpc = &session->rpc;
    if (rpc->state != TUM_RPC_EXECUTING) start_call(room, session);

    if (room->batch_session == session) {
        if (!continue_batch(room, session, now_ns, until_ns)) return false;
    } else if (rpc->step.is_running) {
        rpc->is_refused = !continue_step(room, session, &rpc->call, now_ns);
    }

    if (rpc->is_refused) put_refusal(session, rpc->error_offset);
    return !rpc->step.is_running;
}

static uint32_t count_commands(const tum_rpc *rpc) {
    bool is_batch = rpc->call.method == &tum_batch_method && !rpc->is_refused;
    return is_batch ? u32_max(rpc->batch.count, 1) : 1;
}

// A session may send --max-commands in each period. A costly one is also charged for the time that it really took.
static void charge_rate_limit(const tum_room *room, tum_session *session, uint64_t now_ns, uint32_t commands,
                              uint64_t used_ns) {
    uint64_t period_ns = tum_scheduler_period_ns(room->scheduler);
    uint64_t cost_ns = commands * period_ns / session->host->options.limits.max_commands + used_ns * READ_TIME_DIVISOR;
    if (session->rpc.move.is_requested) cost_ns += MOVE_COST_NS;
    session->quota_spent_until_ns = tum_max_ns(session->quota_spent_until_ns, now_ns) + cost_ns;
}

bool tum_rpc_execute(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    if (session->sender.role >= TUM_ROLE_ADMIN) return continue_call(room, session, now_ns, until_ns);

    // Reading the thread's time is a system call, which cheap commands are spared.
    tum_rpc *rpc = &session->rpc;
    bool is_timed = !rpc->call.method || rpc->call.method->costly;
    uint64_t start_ns = is_timed ? tum_thread_time_ns() : 0;
    bool is_done = continue_call(room, session, now_ns, until_ns);
    uint64_t used_ns = is_timed ? tum_thread_time_ns() - start_ns : 0;
    rpc->batch.used_ns += used_ns;

    if (is_done)
        charge_rate_limit(room, session, now_ns, count_commands(rpc), used_ns + rpc->preparation.took_ns);
    else
        charge_rate_limit(room, session, now_ns, 0, used_ns);
    return is_done;
}
