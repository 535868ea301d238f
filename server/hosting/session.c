#include "server/hosting/session.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "server/hosting/room.h"

enum {
    INPUT_WINDOW_BYTES = 32 << 10, // queued commands past which the socket is left unread
    REPLY_WINDOW_BYTES = 32 << 10, // unsent replies past which its commands wait
    ADMIN_REPLY_WINDOW_BYTES = 256 << 10,
    MAX_RECYCLED_BYTES = 32 << 10,
    MAX_COPIED_OUTPUT_BYTES = MAX_RECYCLED_BYTES,
};

void tum_recycle_buffer(tum_writer *buffer) {
    if (buffer->capacity > MAX_RECYCLED_BYTES) tum_writer_free(buffer);
    buffer->size = 0;
}

// Swaps the buffers when it can, so that steady traffic neither copies nor allocates.
static void move_bytes(tum_writer *to, tum_writer *from) {
    if (to->size) {
        tum_put_raw(to, from->data, from->size);
    } else {
        tum_writer empty = *to;
        *to = *from;
        *from = empty;
    }
    tum_recycle_buffer(from);
}

tum_session *tum_session_open(tum_host *host, tum_dirty_list *dirty_list, void *connection) {
    tum_session *session = tum_alloc(1, sizeof *session);
    session->host = host;
    session->connection = connection;
    session->dirty_list = dirty_list;
    atomic_init(&session->references, 2); // the caller's, and its executors'
    pthread_mutex_init(&session->lock, NULL);
    session->room = tum_room_retain(host->lobby);
    session->subscriber.connection = session;
    atomic_fetch_add(&host->sessions, 1);

    session->role = host->options.guest;
    session->sender = (tum_sender){.id = atomic_fetch_add(&host->last_sender, 1) + 1, .role = session->role};
    snprintf(session->sender.player.text, sizeof session->sender.player.text, "#guest-%" PRIu64, session->sender.id);
    session->shown_sender = session->sender;

    tum_room *first_room = tum_rpc_init(session);
    session->is_scheduled = true;
    tum_scheduler_enqueue(first_room->scheduler, session, true);
    return session;
}

static tum_session *retain(tum_session *session) {
    atomic_fetch_add(&session->references, 1);
    return session;
}

void tum_session_release(tum_session *session) {
    uint32_t references = atomic_fetch_sub(&session->references, 1);
    assert(references > 0);
    if (references > 1) return;

    assert(session->is_finished && !session->other_rooms.count);
    tum_writer_free(&session->input);
    tum_writer_free(&session->output);
    tum_splice_drop(&session->output_splice);
    tum_writer_free(&session->deferred);
    tum_writer_free(&session->messages);
    tum_writer_free(&session->snapshot);
    array_free(&session->deferred_replies);
    array_free(&session->other_rooms);
    free(session->final_fault);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

// ---- With the session's lock held

static void mark_dirty(tum_session *session) {
    if (session->is_dirty) return;
    session->is_dirty = true;
    tum_dirty_list_add(session->dirty_list, retain(session));
}

// Sees that some executor will look at its input.
static void schedule(tum_session *session, bool is_urgent) {
    if (session->is_finished || session->is_backpressured) return;

    if (!session->is_scheduled) {
        session->is_scheduled = true;
        session->is_queued_lazily = !is_urgent;
        tum_scheduler_enqueue(session->room->scheduler, session, is_urgent);
    } else if (is_urgent && session->is_queued_lazily) {
        session->is_queued_lazily = false;
        tum_scheduler_wake(session->room->scheduler);
    }
}

static bool is_reply_window_full(const tum_session *session) {
    size_t window = session->role >= TUM_ROLE_ADMIN ? ADMIN_REPLY_WINDOW_BYTES : REPLY_WINDOW_BYTES;
    return session->unsent_reply_bytes > window;
}

static void add_unsent(tum_session *session, size_t size) {
    session->unsent_bytes += size;
    atomic_fetch_add_explicit(&session->host->unsent_bytes, size, memory_order_relaxed);
}

static void remove_unsent(tum_session *session, size_t size) {
    assert(size <= session->unsent_bytes);
    session->unsent_bytes -= size;
    atomic_fetch_sub_explicit(&session->host->unsent_bytes, size, memory_order_relaxed);
    if (session->unsent_reply_bytes > session->unsent_bytes) session->unsent_reply_bytes = session->unsent_bytes;

    if (session->is_backpressured && !is_reply_window_full(session)) {
        session->is_backpressured = false;
        schedule(session, true);
    }
}

static void end_input(tum_session *session, const char *method, const tum_fault *fault) {
    if (fault && !session->final_fault && !session->is_finished) {
        session->final_fault = tum_copy(fault, sizeof *fault);
        session->final_method = method;
        if (!strcmp(method, "error")) tum_count_refusal(&session->host->counters, fault);
    }
    atomic_store(&session->input_has_ended, true);
    schedule(session, true);
}

// Sends `unavailable` in the place of a reply whose commit has failed.
static void output_storage_failure(tum_session *session, const uint8_t *reply, size_t size) {
    static const tum_message_limits no_limits = {
        .max_bytes = UINT64_MAX, .max_values = UINT64_MAX, .from_server = true};
    tum_fault fault;
    tum_scanner scanner = {0};
    tum_scan(&scanner, reply, size, no_limits, &fault);

    tum_refuse(&fault, TUM_CODE_UNAVAILABLE, "the disk failed to store this; the server's log has the cause");
    tum_count_refusal(&session->host->counters, &fault);
    size_t start = session->output.size;
    if (scanner.envelope.kind == TUM_RESPONSE) {
        tum_put_response(&session->output, scanner.envelope.id);
        tum_put_fault(&session->output, &fault);
        tum_put_nil(&session->output);
    } else {
        tum_put_fault_notice(&session->output, "error", &fault);
    }

    add_unsent(session, session->output.size - start);
    remove_unsent(session, size);
}

static void drop_first_deferred(tum_session *session, uint32_t count) {
    tum_deferred_reply *replies = session->deferred_replies.items;
    size_t size = replies[count - 1].end;
    session->deferred.size -= size;
    memmove(session->deferred.data, session->deferred.data + size, session->deferred.size);

    session->deferred_replies.count -= count;
    for (uint32_t i = 0; i < session->deferred_replies.count; i++) {
        replies[i] = replies[i + count];
        replies[i].end -= size;
    }
    assert(!session->deferred.size == !session->deferred_replies.count);
    if (!session->deferred.size) tum_recycle_buffer(&session->deferred);
}

// A client may send again what was refused, and may trust what was not, so a change that is in doubt gets no answer.
// Responses keep their order, so no later one is sent either.
static void close_in_doubt(tum_session *session, size_t unsent_from) {
    tum_fault fault;
    tum_refuse(&fault, TUM_CODE_UNAVAILABLE,
               "this node lost the database, and can't tell whether the unanswered changes were stored");
    size_t start = session->output.size;
    tum_put_fault_notice(&session->output, "closing", &fault);
    add_unsent(session, session->output.size - start);

    atomic_store(&session->discards_output, true);
    atomic_store(&session->is_disconnecting, true);
    session->is_backpressured = false;
    session->is_queued_lazily = true; // as for tum_session_disconnect
    remove_unsent(session, session->deferred.size - unsent_from);
    tum_writer_free(&session->deferred);
    session->deferred_replies.count = 0;
    end_input(session, NULL, NULL);
    mark_dirty(session);
}

// Moves deferred replies to the output, up to the first whose commit is still pending.
static void flush_deferred(tum_session *session) {
    if (!session->deferred_replies.count) return;

    // It becomes a waiter before it looks at any commit, so that it can't miss one that ends in between.
    tum_commits *commits = &session->host->commits;
    if (!session->awaits_commit) tum_commits_add_waiter(commits, retain(session));
    session->awaits_commit = true;

    uint32_t done = 0;
    size_t start = 0;
    for (; done < session->deferred_replies.count; done++) {
        tum_deferred_reply reply = session->deferred_replies.items[done];
        tum_commit_state state = tum_commit_state_of(commits, reply.commit);
        if (state == TUM_COMMIT_PENDING) break;
        if (state == TUM_COMMIT_IN_DOUBT) {
            close_in_doubt(session, start);
            return;
        }

        if (state == TUM_COMMIT_DURABLE)
            tum_put_raw(&session->output, session->deferred.data + start, reply.end - start);
        else
            output_storage_failure(session, session->deferred.data + start, reply.end - start);
        start = reply.end;
    }
    if (!done) return;

    drop_first_deferred(session, done);
    mark_dirty(session);
}

static void queue_reply(tum_session *session, tum_writer *reply, uint64_t commit) {
    assert(reply->size && !session->is_finished);
    if (atomic_load(&session->discards_output)) {
        tum_recycle_buffer(reply);
        return;
    }
    add_unsent(session, reply->size);
    session->unsent_reply_bytes += reply->size;

    bool must_wait =
        session->deferred_replies.count || tum_commit_state_of(&session->host->commits, commit) != TUM_COMMIT_DURABLE;
    if (must_wait) {
        move_bytes(&session->deferred, reply);
        array_push(&session->deferred_replies, (tum_deferred_reply){.commit = commit, .end = session->deferred.size});
        flush_deferred(session);
    } else {
        move_bytes(&session->output, reply);
        mark_dirty(session);
    }
}

// ---- For the network loop

bool tum_session_feed(tum_session *session, const uint8_t *messages, size_t size, tum_writer *buffer,
                      bool expects_reply) {
    assert(!buffer || (buffer->data == messages && buffer->size == size));
    pthread_mutex_lock(&session->lock);
    if (buffer)
        move_bytes(&session->input, buffer);
    else
        tum_put_raw(&session->input, messages, size);

    bool is_full = session->input.size >= INPUT_WINDOW_BYTES;
    session->input_is_full = is_full;
    schedule(session, expects_reply || is_full);
    pthread_mutex_unlock(&session->lock);
    return !is_full;
}

void tum_session_end(tum_session *session, const tum_fault *fault) {
    pthread_mutex_lock(&session->lock);
    end_input(session, "error", fault);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_disconnect(tum_session *session, const char *method, const tum_fault *fault) {
    pthread_mutex_lock(&session->lock);
    atomic_store(&session->is_disconnecting, true);
    session->is_backpressured = false;
    session->is_queued_lazily = true; // so that its room is woken, in case it is throttled there
    end_input(session, method, fault);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_abandon(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    atomic_store(&session->discards_output, true);
    tum_writer_free(&session->output);
    tum_splice_drop(&session->output_splice);
    tum_writer_free(&session->deferred);
    session->deferred_replies.count = 0;
    remove_unsent(session, session->unsent_bytes);
    end_input(session, NULL, NULL);
    pthread_mutex_unlock(&session->lock);
}

// With the lock held. A little output is copied, so that each thread keeps to its own buffer. Much is handed over, and
// then this returns the splice that the caller must insert.
static tum_splice take_output(tum_session *session, tum_writer *output) {
    atomic_store_explicit(&session->uncollected_snapshots, 0, memory_order_relaxed);
    if (session->output.size <= MAX_COPIED_OUTPUT_BYTES) {
        tum_splice_gather(&session->output_splice, &session->output, output);
        tum_recycle_buffer(&session->output);
        return (tum_splice){0};
    }

    move_bytes(output, &session->output);
    tum_splice splice = session->output_splice;
    session->output_splice = (tum_splice){0};
    return splice;
}

tum_session_status tum_session_collect(tum_session *session, tum_writer *output, bool was_dirty) {
    pthread_mutex_lock(&session->lock);
    assert(session->is_dirty || !was_dirty);
    if (was_dirty) session->is_dirty = false;
    tum_splice splice = {0};
    if (!output->size && session->output.size) splice = take_output(session, output);

    tum_session_status status = {
        .role = session->role,
        .hello_count = session->hello_count,
        .wants_input = !session->input_is_full,
        .input_has_ended = atomic_load(&session->input_has_ended),
        .is_finished = session->is_finished && !session->output.size && !session->deferred.size,
    };
    pthread_mutex_unlock(&session->lock);
    tum_splice_insert(&splice, output);
    return status;
}

void tum_session_prefetch_output(tum_session *session) {
    enum { MAX_BYTES = 1024 };
    pthread_mutex_lock(&session->lock);
    size_t size = session->output.size;
    if (size) tum_prefetch(session->output.data, size < MAX_BYTES ? size : MAX_BYTES);
    pthread_mutex_unlock(&session->lock);
}

bool tum_session_is_busy(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    bool is_busy = session->is_scheduled || session->deferred.size;
    pthread_mutex_unlock(&session->lock);
    return is_busy;
}

void tum_session_sent(tum_session *session, size_t size) {
    pthread_mutex_lock(&session->lock);
    remove_unsent(session, size);
    pthread_mutex_unlock(&session->lock);
}

// ---- For its executor

// With the lock held.
static tum_input_state input_state(tum_session *session) {
    if (!session->messages.size) return atomic_load(&session->input_has_ended) ? TUM_INPUT_ENDED : TUM_INPUT_NONE;

    session->is_backpressured = is_reply_window_full(session) && !atomic_load(&session->is_disconnecting);
    return session->is_backpressured ? TUM_INPUT_NONE : TUM_INPUT_READY;
}

tum_input_state tum_session_next_input(tum_session *session) {
    if (atomic_load(&session->is_disconnecting)) return TUM_INPUT_ENDED;

    assert(session->messages_offset <= session->messages.size);
    bool needs_messages = session->messages_offset == session->messages.size;
    if (needs_messages) {
        tum_recycle_buffer(&session->messages);
        session->messages_offset = 0;
    }

    pthread_mutex_lock(&session->lock);
    assert(session->is_scheduled && !session->is_backpressured);
    if (needs_messages && session->input.size) {
        move_bytes(&session->messages, &session->input);
        if (session->input_is_full) mark_dirty(session);
        session->input_is_full = false;
    }
    session->is_queued_lazily = false;

    tum_input_state state = input_state(session);
    if (state == TUM_INPUT_NONE) session->is_scheduled = false;
    pthread_mutex_unlock(&session->lock);
    return state;
}

void tum_session_prefetch_fields(const tum_session *session) {
    tum_session_prefetch(session);
    tum_prefetch(&session->sender, offsetof(tum_sender, player) + 1);
    __builtin_prefetch(&session->sender.world);
    tum_prefetch(&session->messages, offsetof(tum_session, rpc.fault.message) - offsetof(tum_session, messages));
    __builtin_prefetch(&session->rpc.batch.used_ns);
    tum_prefetch(&session->rpc.step, offsetof(tum_rpc, move.new_sender) - offsetof(tum_rpc, step));
    tum_prefetch(&session->used_whole_turn, offsetof(tum_session, snapshot) - offsetof(tum_session, used_whole_turn));
}

void tum_session_prefetch_buffers(tum_session *session) {
    enum { COMMAND_BYTES = 64, UNPACKED_BYTES = 448 }; // typical sizes
    __builtin_prefetch(session->rpc.reply.data);
    tum_prefetch(session->rpc.zone->chunk_list.ptr, UNPACKED_BYTES);

    pthread_mutex_lock(&session->lock);
    if (session->input.size) tum_prefetch(session->input.data, COMMAND_BYTES);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_reply(tum_session *session, tum_writer *reply, uint64_t commit) {
    pthread_mutex_lock(&session->lock);
    queue_reply(session, reply, commit);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_set_room(tum_session *session, tum_room *room) {
    pthread_mutex_lock(&session->lock);
    tum_room *old = session->room;
    session->room = room;
    pthread_mutex_unlock(&session->lock);
    tum_room_release(old);
}

void tum_session_set_sender(tum_session *session, const tum_sender *sender) {
    session->sender = *sender;
    pthread_mutex_lock(&session->lock);
    session->shown_sender = *sender;
    pthread_mutex_unlock(&session->lock);
}

void tum_session_note_hello(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    session->role = session->sender.role;
    session->hello_count++;
    mark_dirty(session);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_finish(tum_session *session) {
    assert(session->room == session->host->lobby);
    tum_writer notice = {0};
    pthread_mutex_lock(&session->lock);
    if (session->final_fault) {
        tum_put_fault_notice(&notice, session->final_method, session->final_fault);
        queue_reply(session, &notice, TUM_NO_COMMIT);
    }

    session->is_finished = true;
    tum_room *lobby = session->room;
    session->room = NULL;
    atomic_fetch_sub(&session->host->sessions, 1);
    mark_dirty(session);
    pthread_mutex_unlock(&session->lock);

    tum_writer_free(&notice);
    tum_room_release(lobby);
    tum_session_release(session);
}

// ---- For others

// With the lock held. The output has room for one splice.
static void queue_snapshot(tum_session *session, tum_splice *splice) {
    add_unsent(session, session->snapshot.size + splice->size);
    if (session->output_splice.bytes) {
        tum_splice_gather(splice, &session->snapshot, &session->output);
        tum_recycle_buffer(&session->snapshot);
        return;
    }

    if (splice->bytes) splice->at += session->output.size;
    session->output_splice = *splice;
    *splice = (tum_splice){0};
    move_bytes(&session->output, &session->snapshot);
}

void tum_session_send_snapshot(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    if (!atomic_load(&session->discards_output)) {
        queue_snapshot(session, &session->subscriber.splice);
        atomic_fetch_add_explicit(&session->uncollected_snapshots, 1, memory_order_relaxed);
        mark_dirty(session);
    }
    pthread_mutex_unlock(&session->lock);
    session->snapshot.size = 0;
    tum_splice_drop(&session->subscriber.splice);
}

void tum_session_on_commit(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    assert(session->awaits_commit);
    session->awaits_commit = false;
    flush_deferred(session);
    pthread_mutex_unlock(&session->lock);
}
