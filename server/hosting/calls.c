#include "server/hosting/calls.h"

#include <inttypes.h>

#include "server/commands/methods.h"
#include "server/hosting/holding.h"

enum {
    LARGE_REPLY_BYTES = 64 << 10,
    ADMIN_BATCH_FACTOR = 16,
    MAX_BATCH_NOTICES = 64,
    TIME_SHARE = 8,                // a player's or spectator's reads may take one part in this many of a world's time
    MOVE_NS = 4 * TUM_MILLISECOND, // of its share for changing worlds or tokens, which every admin is told of
    // A client that has only shut its sending side still gets a quick step's reply.
    STEP_GRACE_NS = 100 * TUM_MILLISECOND,
};

uint64_t tum_seq_of(const msgpack_object *params) {
    const msgpack_object *given = tum_map_find(params, "seq");
    tum_value seq;
    tum_fault ignored;
    return given && tum_read_value(&tum_common_params.fields[0], given, NULL, &seq, &ignored) ? (uint64_t)seq.integer
                                                                                              : 0;
}

void tum_put_error_notice(tum_writer *writer, const tum_fault *fault, tum_text method, const msgpack_object *params) {
    tum_put_notification(writer, "error");
    tum_open_map notice = tum_put_fault(writer, fault);
    method.size = (uint32_t)tum_utf8_prefix(method.data, u32_min(method.size, TUM_MAX_NAME_BYTES));
    tum_put_text(tum_key(notice, "method"), method);
    if (tum_map_find(params, "seq"))
        tum_put_uint(tum_key(notice, "seq"), tum_seq_of(params));
    else
        tum_put_nil(tum_key(notice, "seq"));
}

void tum_note_seq(tum_room *room, tum_session *session, uint64_t seq, uint64_t at_tick, bool has_acted) {
    if (room != session->home || !session->is_member) {
        if (room == session->home && room != session->host->lobby) seq = session->unnoted_seq = 0; // its world has gone
        if (seq > session->unnoted_seq) session->unnoted_seq = seq;
        return;
    }
    if (session->unnoted_seq) tum_note_command(room->replicator, &session->subscriber, session->unnoted_seq, 0, false);
    session->unnoted_seq = 0;
    if (seq || at_tick) tum_note_command(room->replicator, &session->subscriber, seq, at_tick, has_acted);
}

// Only a move out of its home, or its close, looks for a session's forces elsewhere.
static void note_lasting_push(tum_room *room, tum_session *session) {
    session->has_lasting_pushes = true;
    if (room != session->home) tum_note_visit(session, room);
}

void tum_note_visit(tum_session *session, tum_room *room) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < session->visited.count; i++) {
        tum_room *earlier = session->visited.items[i];
        if (earlier == room || atomic_load(&earlier->gauges.is_closed))
            tum_room_release(earlier);
        else
            session->visited.items[kept++] = earlier;
    }
    session->visited.count = kept;
    array_push(&session->visited, tum_room_retain(room));
}

// Replaces whatever a call has written with its error and no result.
static void put_refusal(tum_session *session, size_t error_at) {
    tum_task *task = &session->task;
    task->reply.size = error_at;
    tum_put_fault(&task->reply, &task->fault);
    tum_put_nil(&task->reply);
    atomic_fetch_add_explicit(&session->host->refusals[task->fault.code], 1, memory_order_relaxed);
}

static bool is_read(const tum_method *method) { return !method->changes && !method->hosted; }

static bool fits_among_unsent(const tum_session *session, const tum_call *call, size_t size) {
    uint32_t most_mib = session->host->options.limits.max_unsent_mib;
    if (size <= LARGE_REPLY_BYTES || session->sender.role >= TUM_ROLE_ADMIN ||
        atomic_load(&session->host->unsent_bytes) < (uint64_t)most_mib << 20)
        return true;
    return tum_refuse(
        call->fault, TUM_CODE_LIMIT,
        "the server holds its limit of %u MiB of unsent replies (--max-unsent-mib); ask for less, or later", most_mib);
}

// Writes a nil error and the result, or as much of it as there is before any ticks.
static bool apply(tum_room *room, tum_session *session, tum_call *call) {
    const tum_method *method = call->method;
    if (is_read(method) && atomic_load(&session->is_deaf))
        return tum_refuse(call->fault, TUM_CODE_UNAVAILABLE, "the client has gone");
    size_t before = call->reply->size;
    call->instance = session->task.room ? room->instance : NULL;
    tum_put_nil(call->reply);
    if (!tum_execute(call)) return false;
    if (method->changes) tum_room_notice_changes(room);
    if (call->may_last) note_lasting_push(room, session);
    return !is_read(method) || fits_among_unsent(session, call, call->reply->size - before);
}

// ---- world.step

static bool may_take_tick(tum_room *room, tum_session *session, uint64_t now_ns) {
    tum_task *task = &session->task;
    bool has_gone = atomic_load(&session->has_ended) || atomic_load(&session->is_deaf);
    if (!task->gives_up_ns && has_gone) task->gives_up_ns = now_ns + STEP_GRACE_NS;
    uint64_t tick = tum_world_tick(room->instance->world);
    uint32_t most = session->host->options.limits.max_step_events;
    if (task->reloads != room->reloads)
        return tum_refuse(&task->fault, TUM_CODE_UNAVAILABLE,
                          "the disk failed, and the world went back to tick %" PRIu64, tick);
    if (task->gives_up_ns && now_ns > task->gives_up_ns)
        return tum_refuse(&task->fault, TUM_CODE_UNAVAILABLE,
                          "stopped at tick %" PRIu64 ", since the connection is closing", tick);
    if (task->events <= most) return tum_room_may_step(room, task->reply.capacity, &task->fault);
    return tum_refuse(&task->fault, TUM_CODE_LIMIT,
                      "stopped at tick %" PRIu64
                      ", past the limit of %u events (--max-step-events); step fewer ticks at a time",
                      tick, most);
}

// Takes one tick, or ends the step. Returns false on a refusal.
static bool go_on_stepping(tum_room *room, tum_session *session, tum_call *call, uint64_t now_ns) {
    tum_task *task = &session->task;
    call->instance = room->instance;
    if (!room->instance) tum_refuse(&task->fault, TUM_CODE_NOT_FOUND, "the world was destroyed during the step");
    if (!room->instance || (task->ticks_left && !may_take_tick(room, session, now_ns))) {
        task->is_stepping = false;
        return false;
    }
    if (task->ticks_left) {
        tum_room_step(room);
        task->ticks_left--;
        uint32_t count;
        const tum_event *events = tum_world_events(room->instance->world, &count);
        for (uint32_t i = 0; task->expects_reply && i < count; i++, task->events++)
            tum_put_event(&task->reply, &events[i]);
    }
    if (task->ticks_left) return true;
    tum_end_array(&task->reply, task->events_at, task->events);
    tum_put_uint(tum_key(call->result, "tick"), tum_world_tick(room->instance->world));
    tum_record(call);
    task->is_stepping = false;
    return true;
}

// ---- batch

static bool may_be_batched(const tum_room *room, const tum_session *session, const tum_call *call) {
    if (call->method->unbatched)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "%s can't be in a batch", call->method->name);
    if (!tum_authorise(call)) return false;
    const msgpack_object *world = tum_map_find(call->params, "world");
    if (world && world->type == MSGPACK_OBJECT_STR && !tum_text_is(tum_text_in(world), room->name.text))
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST,
                          "world: a batch's calls are all for one world, here %s; give the batch itself a world",
                          tum_quote(tum_text_of(room->name.text)).text);
    if (call->method->changes || !call->method->costly) return true;
    const tum_limits *limits = &session->host->options.limits;
    uint64_t most_kib =
        (uint64_t)limits->max_batch_reply_kib * (session->sender.role >= TUM_ROLE_ADMIN ? ADMIN_BATCH_FACTOR : 1);
    if (call->reply->size > most_kib << 10)
        return tum_refuse(call->fault, TUM_CODE_LIMIT,
                          "the batch's results are past %" PRIu64 " KiB (--max-batch-reply-kib)", most_kib);
    return session->task.used_ns <= limits->max_batch_read_ms * TUM_MILLISECOND ||
           tum_refuse(call->fault, TUM_CODE_LIMIT, "the batch has held the world for %u ms (--max-batch-read-ms)",
                      limits->max_batch_read_ms);
}

// A batch that was sent as a notification has no results to show its refusals in.
static void refuse_batched(tum_session *session, tum_text name) {
    tum_task *task = &session->task;
    put_refusal(session, task->batched_error_at);
    if (task->expects_reply || task->refused_calls++ >= MAX_BATCH_NOTICES) return;
    tum_writer notice = {0};
    bool has_own_seq = tum_map_find(task->batched.params, "seq");
    tum_put_error_notice(&notice, &task->fault, name, has_own_seq ? task->batched.params : task->call.params);
    tum_session_reply(session, &notice, 0);
    tum_writer_free(&notice);
}

static void start_batched(tum_room *room, tum_session *session) {
    tum_task *task = &session->task;
    tum_call *call = &task->batched;
    *call = task->call;
    call->is_batched = true;
    tum_text name;
    tum_read_batched(&task->calls[task->next_call++], NULL, &name, &call->params, call->fault); // checked at the start
    tum_put_array(&task->reply, 2);
    task->batched_error_at = task->reply.size;
    call->method = tum_find_method(name, session->sender.role, call->fault);
    bool applied = call->method && may_be_batched(room, session, call) && apply(room, session, call);
    if (!applied) refuse_batched(session, name);
    tum_note_seq(room, session, tum_seq_of(call->params), applied ? call->at_tick : 0, !applied);
    task->last_call_stepped = task->is_stepping;
}

static void go_on_with_batch(tum_room *room, tum_session *session, uint64_t now_ns) {
    tum_task *task = &session->task;
    if (!task->is_stepping) start_batched(room, session);
    if (task->is_stepping && !go_on_stepping(room, session, &task->batched, now_ns))
        refuse_batched(session, tum_text_of(task->batched.method->name));
    if (task->batched.commit > task->call.commit) task->call.commit = task->batched.commit;
}

// ---- The call itself

static void start_call(tum_room *room, tum_session *session) {
    tum_task *task = &session->task;
    task->state = TUM_TASK_RUNNING;
    task->error_at = task->reply.size;
    task->is_refused = task->is_refused || !apply(room, session, &task->call);
    if (room->batcher != session)
        tum_note_seq(room, session, tum_seq_of(task->call.params), task->is_refused ? 0 : task->call.at_tick,
                     task->is_refused);
}

static bool go_on(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    tum_task *task = &session->task;
    if (task->state != TUM_TASK_RUNNING) start_call(room, session);
    if (room->batcher == session) {
        while (task->is_stepping || task->next_call < task->call_count) {
            if (now_ns >= until_ns) return false;
            go_on_with_batch(room, session, now_ns);
            now_ns = tum_now_ns();
        }
        tum_note_seq(room, session, tum_seq_of(task->call.params), 0, task->last_call_stepped);
        tum_room_end_batch(room);
    } else if (task->is_stepping) {
        task->is_refused = !go_on_stepping(room, session, &task->call, now_ns);
    }
    if (task->is_refused) put_refusal(session, task->error_at);
    return !task->is_stepping;
}

// Each command takes a part of a tick's share, and a costly one takes the time that it really used.
static void charge(const tum_room *room, tum_session *session, uint64_t now_ns, uint32_t commands, uint64_t used_ns) {
    if (session->busy_until_ns < now_ns) session->busy_until_ns = now_ns;
    session->busy_until_ns += commands * room->period_ns / session->host->options.limits.max_commands +
                              used_ns * TIME_SHARE + (session->task.moves ? MOVE_NS : 0);
}

bool tum_run_calls(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    tum_task *task = &session->task;
    if (session->sender.role >= TUM_ROLE_ADMIN) return go_on(room, session, now_ns, until_ns);
    bool is_timed = !task->call.method || task->call.method->costly;
    uint64_t start_ns = is_timed ? tum_thread_time_ns() : 0;
    bool is_done = go_on(room, session, now_ns, until_ns);
    uint32_t commands = !is_done                                                      ? 0
                        : task->call.method == &tum_batch_method && !task->is_refused ? u32_max(task->call_count, 1)
                                                                                      : 1;
    uint64_t used_ns = is_timed ? tum_thread_time_ns() - start_ns : 0;
    task->used_ns += used_ns;
    charge(room, session, now_ns, commands, used_ns + (is_done ? task->preparation.took_ns : 0));
    return is_done;
}
