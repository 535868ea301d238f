// A message's way through the host: unpack, route, cook, run, move, reply.
#include "server/hosting/task.h"

#include "server/commands/methods.h"
#include "server/hosting/calls.h"
#include "server/hosting/members.h"
#include "server/hosting/seats.h"
#include "server/hosting/storage/store.h"

enum { QUICK_UNPACK_BYTES = 256 << 10 };

// An instance of the task returns this to go straight on to the next; anything else ends the turn.
#define GO_ON TUM_TURN_MORE

static tum_session *session_of(tum_job *job) { return (tum_session *)((char *)job - offsetof(tum_session, task.job)); }

static tum_turn hand_over(tum_room *room, tum_session *session) {
    tum_room_enqueue(room, session, true);
    return TUM_TURN_GONE;
}

static tum_turn hand_to_kitchen(tum_session *session, void (*run)(tum_job *job)) {
    session->task.job.run = run;
    tum_kitchen_post(session->host->kitchen, &session->task.job, session->sender.role >= TUM_ROLE_ADMIN);
    return TUM_TURN_GONE;
}

void tum_task_begin(tum_session *session) {
    tum_task *task = &session->task;
    task->zone = tum_zone_create();
    task->state = TUM_TASK_MOVING;
    if (session->sender.role > TUM_ROLE_NONE)
        task->destination = tum_host_find_room(session->host, tum_text_of(TUM_FIRST_WORLD));
}

// A session may spend one tick's share ahead. Once past that, it rests until half of that is back.
uint64_t tum_rest_end(const tum_room *room, const tum_session *session) {
    return session->busy_until_ns - room->period_ns / 2;
}

static void unpack(tum_session *session) {
    tum_task *task = &session->task;
    // It has been scanned, so only memory can run out.
    if (msgpack_unpack((const char *)session->working.data, session->working.size, &session->working_at, task->zone,
                       &task->message) < 0)
        abort();
    task->state = TUM_TASK_UNPACKED;
}

static bool next_is_large(const tum_session *session) {
    const uint8_t *next = session->working.data + session->working_at;
    tum_fault unused;
    return session->working.size - session->working_at > QUICK_UNPACK_BYTES &&
           tum_scan(&(tum_scanner){0}, next, QUICK_UNPACK_BYTES, TUM_ADMIN_LIMITS, &unused) != TUM_SCAN_DONE;
}

// Passes over a message that there is no memory to unpack. `fault` says why.
static void refuse_unread(tum_session *session, const tum_scanner *scanner) {
    tum_task *task = &session->task;
    const tum_envelope *envelope = &scanner->envelope;
    const char *message = (const char *)session->working.data + session->working_at;
    session->working_at += scanner->size;
    task->expects_reply = envelope->kind == TUM_REQUEST;
    task->method_name = (tum_text){message + envelope->method_at, envelope->method_size};
    task->call = (tum_call){0};
    if (task->expects_reply) tum_put_response(&task->reply, envelope->id);
    task->is_refused = true;
    task->state = TUM_TASK_PLANNED;
}

static void unpack_in_kitchen(tum_job *job) {
    tum_session *session = session_of(job);
    tum_memory_budget *budget = session->host->instances.memory;
    tum_scanner scanner = {0};
    tum_scan(&scanner, session->working.data + session->working_at, session->working.size - session->working_at,
             TUM_ADMIN_LIMITS, &session->task.fault);
    // A zone's blocks double until a list fits.
    uint64_t bytes = 2 * scanner.values * sizeof(msgpack_object);
    if (tum_claim_memory(budget, bytes, TUM_MEMORY_BRIEF, &session->task.fault)) {
        unpack(session);
        tum_release_memory(budget, bytes);
    } else {
        refuse_unread(session, &scanner);
    }
    hand_over(session->home, session);
}

static tum_turn start(tum_room *room, tum_session *session, uint64_t now_ns) {
    tum_task *task = &session->task;
    if (session->unnoted_seq && session->home != session->host->lobby) {
        if (room != session->home) return hand_over(session->home, session);
        tum_note_seq(room, session, 0, 0, false);
    }
    if (session->busy_until_ns > now_ns + room->period_ns && !atomic_load(&session->is_dismissed)) return TUM_TURN_REST;
    switch (tum_session_await_input(session)) {
    case TUM_INPUT_NONE: return TUM_TURN_GONE;
    case TUM_INPUT_ENDED:
        task->is_last = true;
        task->state = TUM_TASK_MOVING;
        return GO_ON;
    case TUM_INPUT_READY: break;
    }
    if (next_is_large(session)) return hand_to_kitchen(session, unpack_in_kitchen);
    unpack(session);
    return GO_ON;
}

static bool read_envelope(tum_session *session) {
    tum_task *task = &session->task;
    const msgpack_object_array *items = &task->message.via.array;
    const msgpack_object *list = &items->ptr[items->size - 1];
    task->expects_reply = items->size == 4;
    task->method_name = tum_text_in(list - 1);
    task->query_work_left = session->host->options.limits.max_query_work;
    task->call = (tum_call){
        .method = tum_find_method(task->method_name, session->sender.role, &task->fault),
        .params = list->via.array.size && list->via.array.ptr->type != MSGPACK_OBJECT_NIL ? list->via.array.ptr : NULL,
        .sender = &session->sender,
        .config = &session->host->instances,
        .fault = &task->fault,
        .reply = &task->reply,
        .preparation = &task->preparation,
        .query_work_left = session->sender.role < TUM_ROLE_ADMIN ? &task->query_work_left : NULL,
        .hosted = tum_hosted_handlers,
        .session = session,
    };
    if (task->expects_reply) tum_put_response(&task->reply, items->ptr[1].via.u64);
    if (!task->call.method) return false;
    return (list->via.array.size <= 1 ||
            tum_refuse_value(&task->fault, TUM_AT_KEY(NULL, "params"), list, "a list of one map")) &&
           tum_authorise(&task->call);
}

// The world that every call of an admin's batch names, or NULL.
static const msgpack_object *world_of_calls(const tum_call *batch) {
    const msgpack_object *calls = tum_map_find(batch->params, "calls"), *first = NULL;
    if (batch->sender->role < TUM_ROLE_ADMIN || *batch->sender->world.text) return NULL;
    for (uint32_t i = 0; calls && calls->type == MSGPACK_OBJECT_ARRAY && i < calls->via.array.size; i++) {
        const msgpack_object *params = NULL;
        tum_read_batched(&calls->via.array.ptr[i], NULL, &(tum_text){0}, &params, batch->fault);
        const msgpack_object *name = tum_map_find(params, "world");
        if (!name || name->type != MSGPACK_OBJECT_STR || (first && !msgpack_object_equal(*first, *name))) return NULL;
        first = name;
    }
    return first;
}

// A client that finds no world is told if there is one of that name in the store. `name` is NULL for its own.
static bool check_stored_name(tum_session *session, const msgpack_object *name) {
    tum_task *task = &session->task;
    const tum_method *method = task->call.method;
    tum_text sought = tum_text_of(*session->sender.world.text ? session->sender.world.text : TUM_FIRST_WORLD);
    if (name) {
        if (task->room || name->type != MSGPACK_OBJECT_STR || name->via.str.size > TUM_MAX_NAME_BYTES) return true;
        sought = tum_text_in(name);
    } else if (method->scope == TUM_IN_NO_WORLD || (task->room && task->room != session->host->lobby)) {
        return true;
    }
    return tum_store_check_name(session->host->store, TUM_NAME(sought), TUM_CODE_NOT_FOUND, &task->fault);
}

static tum_turn route(tum_session *session) {
    tum_task *task = &session->task;
    task->state = TUM_TASK_ROUTED;
    task->is_refused = !read_envelope(session);
    const tum_method *method = task->call.method;
    const msgpack_object *name =
        task->is_refused ? NULL
                         : tum_map_find(task->call.params, method->scope == TUM_IN_NAMED_WORLD ? "name" : "world");
    bool calls_name_it = !name && !task->is_refused && method == &tum_batch_method;
    if (calls_name_it) name = world_of_calls(&task->call);
    if (!name && method == &tum_world_join_method && *session->sender.world.text)
        task->room = tum_host_find_room(session->host, tum_text_of(session->sender.world.text));
    else if (!name)
        task->room = tum_room_retain(session->home);
    else if (name->type == MSGPACK_OBJECT_STR)
        task->room = tum_host_find_room(session->host, tum_text_in(name));
    if (!task->is_refused && !check_stored_name(session, name))
        task->is_refused = true;
    else if (calls_name_it && name && !task->room)
        task->is_refused = !tum_refuse(&task->fault, TUM_CODE_NOT_FOUND, "world: there is no world %s",
                                       tum_quote(tum_text_in(name)).text);
    return GO_ON;
}

// A new world's first checkpoint is slow work too.
static void prepare_storage(tum_session *session) {
    tum_task *task = &session->task;
    bool is_stored = session->host->store && task->call.method == &tum_world_create_method;
    tum_preparation_job *order =
        is_stored ? tum_preparation_result(&task->preparation, TUM_JOB_INSTANCE, task->call.params) : NULL;
    if (!order || !order->instance) return;
    tum_text name = tum_text_in(tum_map_find(task->call.params, "name"));
    task->is_refused = !tum_store_prepare(session->host->store, TUM_NAME(name), order->instance, &task->fault);
}

static void cook_in_kitchen(tum_job *job) {
    tum_session *session = session_of(job);
    uint64_t start_ns = tum_thread_time_ns();
    tum_preparation *preparation = &session->task.preparation;
    preparation->thread_time_ns = tum_thread_time_ns;
    preparation->until_ns = start_ns + session->host->options.limits.max_cooking_ms * TUM_MILLISECOND;
    if (!atomic_load(&session->is_dismissed))
        tum_preparation_run(preparation, &session->sender, &session->host->instances);
    preparation->took_ns = tum_thread_time_ns() - start_ns;
    prepare_storage(session);
    hand_over(session->task.room ? session->task.room : session->home, session);
}

static bool must_wait(const tum_room *room, const tum_task *task) {
    const tum_method *method = task->call.method;
    return room->batcher && task->room && !task->is_refused && method->scope != TUM_IN_NO_WORLD &&
           method->hosted != TUM_HOSTED_DESTROY;
}

static tum_turn plan(tum_room *room, tum_session *session) {
    tum_task *task = &session->task;
    if (task->room && task->room != room) return hand_over(task->room, session);
    if (must_wait(room, task)) return TUM_TURN_WAIT;
    task->state = TUM_TASK_PLANNED;
    task->call.instance = task->room ? room->instance : NULL;
    const tum_method *method = task->call.method;
    if (task->is_refused || !method->prepare || (!task->call.instance && method->scope != TUM_IN_NO_WORLD))
        return GO_ON;
    method->prepare(&task->call);
    return task->preparation.is_slow ? hand_to_kitchen(session, cook_in_kitchen) : GO_ON;
}

// A saved state is copied into its reply here, so that its world doesn't wait for that.
static void send_tail_in_kitchen(tum_job *job) {
    tum_session *session = session_of(job);
    tum_task *task = &session->task;
    if (task->expects_reply && !task->is_refused) tum_put_raw(&task->reply, task->call.tail, task->call.tail_size);
    free(task->call.tail);
    task->call.tail = NULL;
    if (task->expects_reply) tum_session_reply(session, &task->reply, task->call.commit);
    tum_release_memory(session->host->instances.memory, task->call.tail_size);
    task->state = TUM_TASK_SENT;
    hand_over(session->home, session);
}

static tum_turn reply(tum_session *session) {
    tum_task *task = &session->task;
    if (task->call.tail) return hand_to_kitchen(session, send_tail_in_kitchen);
    if (!task->expects_reply) {
        tum_recycle(&task->reply);
        if (task->is_refused) tum_put_error_notice(&task->reply, &task->fault, task->method_name, task->call.params);
    }
    if (task->reply.size) tum_session_reply(session, &task->reply, task->call.commit);
    if (task->call.method == &tum_hello_method) tum_session_note_greeting(session);
    tum_room_release(task->room);
    if (task->preparation.jobs.count) tum_preparation_clear(&task->preparation);
    msgpack_zone_clear(task->zone);
    task->room = NULL;
    task->call.method = NULL;
    task->is_refused = task->moves = false;
    task->state = TUM_TASK_IDLE;
    return GO_ON;
}

static tum_turn run(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    tum_task *task = &session->task;
    if (room->batcher != session && must_wait(room, task)) return TUM_TURN_WAIT;
    if (task->preparation.is_slow && !task->preparation.is_done && !task->is_refused)
        task->is_refused = !tum_refuse(&task->fault, TUM_CODE_UNAVAILABLE, "the connection is closing");
    if (!tum_run_calls(room, session, now_ns, until_ns)) return GO_ON;
    if (!task->moves) return reply(session);
    task->state = TUM_TASK_MOVING;
    return GO_ON;
}

static tum_turn finish(tum_session *session) {
    tum_leave_seat(session->host, &session->sender);
    msgpack_zone_free(session->task.zone);
    tum_writer_free(&session->task.reply);
    tum_session_finish(session);
    return TUM_TURN_GONE;
}

// The session itself goes to each room in turn, so by its reply it has left the one and is in the other.
static tum_turn move(tum_room *room, tum_session *session) {
    tum_task *task = &session->task;
    bool is_at_home = session->home != session->host->lobby;
    if (is_at_home || (session->visited.count && (task->is_last || task->changes_sender))) {
        tum_room *left = is_at_home ? session->home : session->visited.items[session->visited.count - 1];
        if (left != room) return hand_over(left, session);
        if (room->batcher && session->has_lasting_pushes) return TUM_TURN_WAIT;
        if (is_at_home) {
            tum_depart(room, session);
        } else {
            tum_drop_pushes(room, session);
            tum_room_release(session->visited.items[--session->visited.count]);
        }
        return GO_ON;
    }
    if (task->is_last) return finish(session);
    if (task->changes_sender) session->sender = task->new_sender;
    task->changes_sender = false;
    if (task->destination && task->destination != room) return hand_over(task->destination, session);
    if (task->destination) tum_arrive(room, session);
    tum_room_release(task->destination);
    task->destination = NULL;
    return reply(session);
}

static tum_turn advance(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    switch (session->task.state) {
    case TUM_TASK_IDLE: return start(room, session, now_ns);
    case TUM_TASK_UNPACKED: return route(session);
    case TUM_TASK_ROUTED: return plan(room, session);
    case TUM_TASK_MOVING: return move(room, session);
    case TUM_TASK_SENT: return reply(session);
    default: return run(room, session, now_ns, until_ns);
    }
}

tum_turn tum_take_turn(tum_room *room, tum_session *session, uint64_t now_ns, uint64_t until_ns) {
    for (;;) {
        tum_turn turn = advance(room, session, now_ns, until_ns);
        if (turn != GO_ON) return turn;
        tum_task_state state = session->task.state;
        if (state != TUM_TASK_IDLE && state != TUM_TASK_RUNNING) continue;
        now_ns = tum_now_ns();
        session->is_heavy = now_ns >= until_ns;
        if (session->is_heavy) return TUM_TURN_MORE;
    }
}
