#include "server/hosting/session.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/hosting/room.h"

enum {
    INPUT_WINDOW_BYTES = 32 << 10, // queued commands past which the socket is left unread
    KEPT_BUFFER_BYTES = 32 << 10,
    REPLY_WINDOW_BYTES = 32 << 10, // unsent replies past which its commands wait
    ADMIN_REPLY_WINDOW_BYTES = 256 << 10,
};

void tum_recycle(tum_writer *buffer) {
    if (buffer->capacity > KEPT_BUFFER_BYTES) tum_writer_free(buffer);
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
    tum_recycle(from);
}

tum_session *tum_session_open(tum_host *host, void *connection) {
    tum_session *session = tum_alloc(1, sizeof *session);
    session->host = host;
    session->connection = connection;
    atomic_init(&session->references, 2); // the caller's, and the holder's
    pthread_mutex_init(&session->lock, NULL);
    session->home = tum_room_retain(host->lobby);
    session->role = host->options.guest;
    session->sender = (tum_sender){.id = atomic_fetch_add(&host->last_sender, 1) + 1, .role = session->role};
    snprintf(session->sender.player.text, sizeof session->sender.player.text, "#guest-%" PRIu64, session->sender.id);
    session->subscriber.connection = session;
    atomic_fetch_add(&host->sessions, 1);
    tum_task_begin(session);
    session->is_held = true;
    tum_room_enqueue(session->task.destination ? session->task.destination : host->lobby, session, true);
    return session;
}

static void retain(tum_session *session) { atomic_fetch_add(&session->references, 1); }

void tum_session_release(tum_session *session) {
    if (atomic_fetch_sub(&session->references, 1) > 1) return;
    tum_writer *buffers[] = {&session->incoming, &session->outgoing, &session->held, &session->working,
                             &session->snapshot};
    for (size_t i = 0; i < TUM_COUNT_OF(buffers); i++) tum_writer_free(buffers[i]);
    array_free(&session->held_replies);
    array_free(&session->visited);
    free(session->last_words);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

// ---- With the session's lock held

static void flag(tum_session *session) {
    if (session->is_flagged) return;
    session->is_flagged = true;
    retain(session);
    tum_host *host = session->host;
    pthread_mutex_lock(&host->lock);
    session->next_flagged = NULL;
    *(host->first_flagged ? &host->last_flagged->next_flagged : &host->first_flagged) = session;
    host->last_flagged = session;
    pthread_mutex_unlock(&host->lock);
    atomic_store(&host->has_news, true);
}

static void hand_to_home(tum_session *session, bool urgent) {
    if (session->is_finished || session->is_stalled) return;
    if (!session->is_held) {
        session->is_held = true;
        session->is_queued_lazily = !urgent;
        tum_room_enqueue(session->home, session, urgent);
    } else if (urgent && session->is_queued_lazily) {
        session->is_queued_lazily = false;
        tum_room_wake(session->home);
    }
}

static size_t reply_window(const tum_session *session) {
    return session->role >= TUM_ROLE_ADMIN ? ADMIN_REPLY_WINDOW_BYTES : REPLY_WINDOW_BYTES;
}

static void count_unsent(tum_session *session, size_t size) {
    session->unsent_bytes += size;
    atomic_fetch_add_explicit(&session->host->unsent_bytes, size, memory_order_relaxed);
}

static void count_sent(tum_session *session, size_t size) {
    session->unsent_bytes -= size;
    atomic_fetch_sub_explicit(&session->host->unsent_bytes, size, memory_order_relaxed);
    if (session->unsent_reply_bytes > session->unsent_bytes) session->unsent_reply_bytes = session->unsent_bytes;
    if (!session->is_stalled || session->unsent_reply_bytes > reply_window(session)) return;
    session->is_stalled = false;
    hand_to_home(session, true);
}

static void end_input(tum_session *session, const char *method, const tum_fault *fault) {
    if (fault && !session->last_words && !session->is_finished) {
        session->last_words = tum_copy(fault, sizeof *fault);
        session->last_method = method;
        if (!strcmp(method, "error")) atomic_fetch_add(&session->host->refusals[fault->code], 1);
    }
    atomic_store(&session->has_ended, true);
    hand_to_home(session, true);
}

// Sends an error in the place of a reply whose commit was lost.
static void send_loss(tum_session *session, const uint8_t *reply, size_t size) {
    tum_fault fault;
    tum_scanner scanner = {0};
    tum_scan(&scanner, reply, size, (tum_message_limits){UINT64_MAX, UINT64_MAX, .from_server = true}, &fault);
    tum_refuse(&fault, TUM_CODE_UNAVAILABLE, "the disk failed to store this; the server's log has the cause");
    size_t before = session->outgoing.size;
    if (scanner.envelope.kind == TUM_RESPONSE) {
        tum_put_response(&session->outgoing, scanner.envelope.id);
        tum_put_fault(&session->outgoing, &fault);
        tum_put_nil(&session->outgoing);
    } else {
        tum_put_fault_notice(&session->outgoing, "error", &fault);
    }
    atomic_fetch_add(&session->host->refusals[fault.code], 1);
    count_unsent(session, session->outgoing.size - before);
    count_sent(session, size);
}

static void await_commit(tum_session *session) {
    if (session->awaits_commit) return;
    session->awaits_commit = true;
    retain(session);
    pthread_mutex_lock(&session->host->lock);
    array_push(&session->host->holding, session);
    pthread_mutex_unlock(&session->host->lock);
}

// Joins the host's list first and looks at the commit after, so that one that comes in between is not missed.
static void send_committed(tum_session *session) {
    if (!session->held_replies.count) return;
    await_commit(session);
    tum_held_reply *replies = session->held_replies.items;
    uint32_t done = 0;
    size_t size = 0;
    for (; done < session->held_replies.count; size = replies[done++].end) {
        tum_commit_state state = tum_host_commit_state(session->host, replies[done].commit);
        if (state == TUM_COMMIT_OPEN) break;
        if (state == TUM_COMMIT_KEPT)
            tum_put_raw(&session->outgoing, session->held.data + size, replies[done].end - size);
        else
            send_loss(session, session->held.data + size, replies[done].end - size);
    }
    if (!done) return;
    session->held.size -= size;
    memmove(session->held.data, session->held.data + size, session->held.size);
    session->held_replies.count -= done;
    for (uint32_t i = 0; i < session->held_replies.count; i++)
        replies[i] = (tum_held_reply){replies[i + done].commit, replies[i + done].end - size};
    if (!session->held.size) tum_recycle(&session->held);
    flag(session);
}

static void queue_reply(tum_session *session, tum_writer *reply, uint64_t commit) {
    if (atomic_load(&session->is_deaf)) {
        tum_recycle(reply);
        return;
    }
    count_unsent(session, reply->size);
    session->unsent_reply_bytes += reply->size;
    if (!session->held_replies.count && tum_host_commit_state(session->host, commit) == TUM_COMMIT_KEPT) {
        move_bytes(&session->outgoing, reply);
        flag(session);
        return;
    }
    move_bytes(&session->held, reply);
    array_push(&session->held_replies, (tum_held_reply){commit, session->held.size});
    send_committed(session);
}

// ---- For the network loop

bool tum_session_feed(tum_session *session, const uint8_t *messages, size_t size, tum_writer *buffer,
                      bool expects_reply) {
    pthread_mutex_lock(&session->lock);
    if (buffer)
        move_bytes(&session->incoming, buffer);
    else
        tum_put_raw(&session->incoming, messages, size);
    bool is_full = session->reader_waits = session->incoming.size >= INPUT_WINDOW_BYTES;
    hand_to_home(session, expects_reply || is_full);
    pthread_mutex_unlock(&session->lock);
    return !is_full;
}

void tum_session_end(tum_session *session, const tum_fault *fault) {
    pthread_mutex_lock(&session->lock);
    end_input(session, "error", fault);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_dismiss(tum_session *session, const char *method, const tum_fault *fault) {
    pthread_mutex_lock(&session->lock);
    atomic_store(&session->is_dismissed, true);
    session->is_stalled = false;
    session->is_queued_lazily = true; // it may be resting
    end_input(session, method, fault);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_abandon(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    atomic_store(&session->is_deaf, true);
    tum_writer_free(&session->outgoing);
    tum_writer_free(&session->held);
    session->held_replies.count = 0;
    count_sent(session, session->unsent_bytes);
    end_input(session, NULL, NULL);
    pthread_mutex_unlock(&session->lock);
}

tum_session_news tum_session_collect(tum_session *session, tum_writer *output, bool was_flagged) {
    pthread_mutex_lock(&session->lock);
    if (was_flagged) session->is_flagged = false;
    if (!output->size && session->outgoing.size) {
        move_bytes(output, &session->outgoing);
        atomic_store_explicit(&session->waiting_snapshots, 0, memory_order_relaxed);
    }
    tum_session_news news = {
        .role = session->role,
        .greetings = session->greetings,
        .wants_input = !session->reader_waits,
        .has_ended = atomic_load(&session->has_ended),
        .is_finished = session->is_finished && !session->outgoing.size && !session->held.size,
    };
    pthread_mutex_unlock(&session->lock);
    return news;
}

bool tum_session_is_busy(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    bool is_busy = session->is_held || session->held.size;
    pthread_mutex_unlock(&session->lock);
    return is_busy;
}

void tum_session_sent(tum_session *session, size_t size) {
    pthread_mutex_lock(&session->lock);
    count_sent(session, size);
    pthread_mutex_unlock(&session->lock);
}

// ---- For its holder

tum_input tum_session_await_input(tum_session *session) {
    if (atomic_load(&session->is_dismissed)) return TUM_INPUT_ENDED;
    bool is_spent = session->working_at == session->working.size;
    if (is_spent) {
        tum_recycle(&session->working);
        session->working_at = 0;
    }
    pthread_mutex_lock(&session->lock);
    if (is_spent && session->incoming.size) {
        move_bytes(&session->working, &session->incoming);
        if (session->reader_waits) flag(session);
        session->reader_waits = false;
    }
    session->is_queued_lazily = false;
    tum_input input = session->working.size              ? TUM_INPUT_READY
                      : atomic_load(&session->has_ended) ? TUM_INPUT_ENDED
                                                         : TUM_INPUT_NONE;
    session->is_stalled = input == TUM_INPUT_READY && session->unsent_reply_bytes > reply_window(session) &&
                          !atomic_load(&session->is_dismissed);
    if (session->is_stalled) input = TUM_INPUT_NONE;
    if (input == TUM_INPUT_NONE) session->is_held = false;
    pthread_mutex_unlock(&session->lock);
    return input;
}

void tum_session_reply(tum_session *session, tum_writer *reply, uint64_t commit) {
    pthread_mutex_lock(&session->lock);
    queue_reply(session, reply, commit);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_send_snapshot(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    if (!atomic_load(&session->is_deaf)) {
        count_unsent(session, session->snapshot.size);
        move_bytes(&session->outgoing, &session->snapshot);
        atomic_fetch_add_explicit(&session->waiting_snapshots, 1, memory_order_relaxed);
        flag(session);
    }
    pthread_mutex_unlock(&session->lock);
    session->snapshot.size = 0;
}

void tum_session_send_committed(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    session->awaits_commit = false;
    send_committed(session);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_set_home(tum_session *session, tum_room *home) {
    pthread_mutex_lock(&session->lock);
    tum_room *old = session->home;
    session->home = home;
    pthread_mutex_unlock(&session->lock);
    tum_room_release(old);
}

void tum_session_note_greeting(tum_session *session) {
    pthread_mutex_lock(&session->lock);
    session->role = session->sender.role;
    session->greetings++;
    flag(session);
    pthread_mutex_unlock(&session->lock);
}

void tum_session_finish(tum_session *session) {
    tum_writer farewell = {0};
    pthread_mutex_lock(&session->lock);
    if (session->last_words) {
        tum_put_fault_notice(&farewell, session->last_method, session->last_words);
        queue_reply(session, &farewell, 0);
    }
    session->is_finished = true;
    tum_room *home = session->home;
    session->home = NULL;
    atomic_fetch_sub(&session->host->sessions, 1);
    flag(session);
    pthread_mutex_unlock(&session->lock);
    tum_writer_free(&farewell);
    tum_room_release(home);
    tum_session_release(session);
}
