#include "server/hosting/scheduler.h"

#include <assert.h>
#include <inttypes.h>

#include "server/hosting/job_queue.h"
#include "server/hosting/room_clients.h"
#include "server/system/log.h"

#define TURN_NS (TUM_MILLISECOND / 5)            // of one session, before the next
#define SERVE_NS (2 * TUM_MILLISECOND)           // of one room's commands between ticks, before the next room
#define OVERLOADED_RUN_NS (16 * TUM_MILLISECOND) // a room that runs this long and still has work is overloaded
#define MAX_LATENESS_NS (200 * TUM_MILLISECOND)  // ticks later than this are skipped
#define SHORT_PERIOD_NS (34 * TUM_MILLISECOND)   // at 30 Hz and above, notifications wait for the next tick
#define COALESCE_NS TUM_MILLISECOND              // for which a crowded room lets commands gather between runs
#define HELD_RETRY_NS (250 * TUM_MILLISECOND)    // before a world that is held for memory tries again
#define WARNING_INTERVAL_NS (10 * TUM_SECOND)    // between warnings of skipped ticks
#define LOAD_SPAN_NS (2 * TUM_SECOND)            // over which a world's load is averaged
#define DEFAULT_PERIOD_NS (TUM_SECOND / 60)

enum {
    CROWDED_CLIENTS = 64,      // with this many, waking for each command would cost more than running it
    COMMAND_SHARE = 4,         // commands may delay a tick by one part in this many of the last tick or period
    MAX_TICK_LOAD = 8,         // the most that one tick counts for, since the whole process may have been stopped
    LARGE_SNAPSHOT_SHARE = 32, // a world that is behind spends one part in this many of its time on large snapshots
};

// Linked through each session's `next_queued`.
typedef struct {
    tum_session *first, *last;
} session_queue;

struct tum_scheduler {
    tum_job job; // first, so that `run` can cast it
    tum_timer timer;
    tum_room *room;

    pthread_mutex_t lock; // over this group
    session_queue inbox;  // sessions that the job has yet to see
    bool is_posted;       // the job is queued or running
    bool must_run;        // it has been woken since it last looked at the inbox
    bool ticks_soon;      // so a session that isn't urgent need not wake it
    bool is_coalescing;   // its timer is about to fire, so no session need wake it

    // The rest is only for the job.
    session_queue high_priority, low_priority;
    session_queue throttled;
    session_queue blocked; // by another session's `batch`, or until their world has left
    uint64_t next_unthrottle_ns;

    uint64_t period_ns;
    uint64_t next_tick_ns;           // TUM_NEVER if it is paused
    int64_t command_budget_ns;       // for delaying a tick that is due; negative if it is overdrawn
    bool is_overloaded;              // this run came through the overload queue
    bool is_behind;                  // its last tick began when the next was already due
    bool has_skipped_ticks;          // since its last large snapshot
    uint64_t next_large_snapshot_ns; // while either of those holds
    uint64_t next_warning_ns;
};

// ---- The overload queue

struct tum_overload_queue {
    tum_pool *pool;
    pthread_mutex_t lock;
    tum_job_queue waiting;
    uint32_t posted, max_posted;
};

tum_overload_queue *tum_overload_queue_create(tum_pool *pool, uint32_t workers) {
    tum_overload_queue *queue = tum_alloc(1, sizeof *queue);
    queue->pool = pool;
    queue->max_posted = u32_max(workers - 1, 1);
    pthread_mutex_init(&queue->lock, NULL);
    return queue;
}

void tum_overload_queue_destroy(tum_overload_queue *queue) {
    assert(!queue->posted && !queue->waiting.first);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static void post_overloaded(tum_overload_queue *queue, tum_job *job) {
    pthread_mutex_lock(&queue->lock);
    bool has_worker = queue->posted < queue->max_posted;
    if (has_worker)
        queue->posted++;
    else
        tum_job_queue_push(&queue->waiting, job);
    pthread_mutex_unlock(&queue->lock);
    if (has_worker) tum_pool_post(queue->pool, job, false);
}

// Passes the worker on to the next room that waits.
static void finish_overloaded(tum_overload_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    assert(queue->posted > 0);
    tum_job *next = tum_job_queue_pop(&queue->waiting);
    if (!next) queue->posted--;
    pthread_mutex_unlock(&queue->lock);
    if (next) tum_pool_post(queue->pool, next, false);
}

// ---- Sessions

static void push(session_queue *queue, tum_session *session) {
    session->next_queued = NULL;
    if (queue->first)
        queue->last->next_queued = session;
    else
        queue->first = session;
    queue->last = session;
}

static tum_session *pop(session_queue *queue) {
    tum_session *session = queue->first;
    assert(session);
    queue->first = session->next_queued;
    return session;
}

static session_queue take_all(session_queue *queue) {
    session_queue all = *queue;
    *queue = (session_queue){0};
    return all;
}

static bool has_ready(const tum_scheduler *scheduler) {
    return scheduler->high_priority.first || scheduler->low_priority.first;
}

static void make_ready(tum_scheduler *scheduler, tum_session *session) {
    push(session->used_whole_turn ? &scheduler->low_priority : &scheduler->high_priority, session);
}

static void throttle(tum_scheduler *scheduler, tum_session *session) {
    push(&scheduler->throttled, session);
    uint64_t end_ns = tum_throttle_end_ns(session, scheduler->period_ns);
    scheduler->next_unthrottle_ns = tum_min_ns(scheduler->next_unthrottle_ns, end_ns);
}

void tum_scheduler_unblock_sessions(tum_scheduler *scheduler) {
    assert(!scheduler->room->batch_session);
    while (scheduler->blocked.first) make_ready(scheduler, pop(&scheduler->blocked));
}

// Takes up the sessions in the inbox, and those whose throttling has ended.
static void gather_ready(tum_scheduler *scheduler, uint64_t now_ns) {
    pthread_mutex_lock(&scheduler->lock);
    session_queue inbox = take_all(&scheduler->inbox);
    scheduler->must_run = false;
    scheduler->is_coalescing = false;
    pthread_mutex_unlock(&scheduler->lock);
    while (inbox.first) make_ready(scheduler, pop(&inbox));

    session_queue throttled = take_all(&scheduler->throttled);
    scheduler->next_unthrottle_ns = TUM_NEVER;
    while (throttled.first) {
        tum_session *session = pop(&throttled);
        if (tum_throttle_end_ns(session, scheduler->period_ns) <= now_ns || atomic_load(&session->is_disconnecting))
            make_ready(scheduler, session);
        else
            throttle(scheduler, session);
    }
}

// This and the next two return the time when they are done.
static uint64_t give_turn(tum_scheduler *scheduler, tum_session *session, uint64_t now_ns) {
    switch (tum_rpc_take_turn(scheduler->room, session, now_ns, now_ns + TURN_NS)) {
    case TUM_TURN_READY: make_ready(scheduler, session); break;
    case TUM_TURN_THROTTLED: throttle(scheduler, session); break;
    case TUM_TURN_BLOCKED: push(&scheduler->blocked, session); break;
    case TUM_TURN_RELEASED: tum_room_release(scheduler->room); break; // the session's reference; the job has its own
    }
    return tum_now_ns();
}

// Fetches the sessions that are next in a queue while the one before them has its turn.
static tum_session *pop_and_prefetch(session_queue *queue) {
    tum_session *session = pop(queue);
    tum_session *next = queue->first;
    if (!next) return session;

    tum_session_prefetch_buffers(next);
    if (next->next_queued) tum_session_prefetch_fields(next->next_queued);
    return session;
}

// A turn for each session of high priority that there is time for, and for one of low priority. So however many
// clients make costly calls, the others wait for only one of them.
static uint64_t serve_round(tum_scheduler *scheduler, uint64_t now_ns, uint64_t until_ns) {
    while (scheduler->high_priority.first && now_ns < until_ns)
        now_ns = give_turn(scheduler, pop_and_prefetch(&scheduler->high_priority), now_ns);
    if (scheduler->low_priority.first) now_ns = give_turn(scheduler, pop(&scheduler->low_priority), now_ns);
    return now_ns;
}

static uint64_t serve_until(tum_scheduler *scheduler, uint64_t now_ns, uint64_t until_ns) {
    while (has_ready(scheduler) && now_ns < until_ns) {
        now_ns = serve_round(scheduler, now_ns, until_ns);
        tum_host_wake_network(scheduler->room->host);
        if (has_ready(scheduler)) gather_ready(scheduler, now_ns);
    }
    return now_ns;
}

// ---- Snapshots

static bool has_stepping_session(const session_queue *queue) {
    for (const tum_session *session = queue->first; session; session = session->next_queued)
        if (session->rpc.step.is_running) return true;
    return false;
}

static void publish(tum_scheduler *scheduler) {
    bool is_mid_step =
        has_stepping_session(&scheduler->high_priority) || has_stepping_session(&scheduler->low_priority);
    uint64_t start_ns = tum_now_ns();
    bool lacks_time = scheduler->is_behind || scheduler->has_skipped_ticks;
    bool defers_large = lacks_time && start_ns < scheduler->next_large_snapshot_ns;

    if (tum_room_write_snapshots(scheduler->room, start_ns, is_mid_step, defers_large)) {
        scheduler->next_large_snapshot_ns = start_ns + (tum_now_ns() - start_ns) * LARGE_SNAPSHOT_SHARE;
        scheduler->has_skipped_ticks = false;
    }
    tum_room_send_snapshots(scheduler->room);
}

// ---- Ticks

static void set_next_tick(tum_scheduler *scheduler, uint64_t at_ns) {
    scheduler->next_tick_ns = at_ns;
    atomic_store_explicit(&scheduler->room->gauges.next_tick_ns, at_ns, memory_order_relaxed);
}

// Ticks fall on multiples of the period, so that one wake-up of the timer thread serves all worlds of one rate.
static uint64_t first_tick_after(const tum_scheduler *scheduler, uint64_t time_ns) {
    return (time_ns / scheduler->period_ns + 1) * scheduler->period_ns;
}

static bool is_ticking(const tum_scheduler *scheduler) { return scheduler->next_tick_ns != TUM_NEVER; }

static bool is_tick_due(const tum_scheduler *scheduler, uint64_t now_ns) {
    return now_ns >= scheduler->next_tick_ns && !scheduler->room->batch_session;
}

static bool are_two_ticks_due(const tum_scheduler *scheduler, uint64_t now_ns) {
    assert(is_ticking(scheduler));
    return now_ns > scheduler->next_tick_ns + scheduler->period_ns;
}

void tum_scheduler_set_period(tum_scheduler *scheduler, uint64_t period_ns, bool is_paused) {
    assert(period_ns > 0);
    bool keeps_phase = period_ns == scheduler->period_ns && is_ticking(scheduler);
    scheduler->period_ns = period_ns;
    if (is_paused)
        set_next_tick(scheduler, TUM_NEVER);
    else if (!keeps_phase)
        set_next_tick(scheduler, first_tick_after(scheduler, tum_now_ns()));
}

void tum_scheduler_stop_ticks(tum_scheduler *scheduler) { set_next_tick(scheduler, TUM_NEVER); }

uint64_t tum_scheduler_period_ns(const tum_scheduler *scheduler) { return scheduler->period_ns; }

static void skip_late_ticks(tum_scheduler *scheduler, uint64_t now_ns) {
    uint64_t skipped = (now_ns - scheduler->next_tick_ns) / scheduler->period_ns;
    if (!skipped) return;
    set_next_tick(scheduler, scheduler->next_tick_ns + skipped * scheduler->period_ns);
    scheduler->has_skipped_ticks = true;

    tum_room *room = scheduler->room;
    uint64_t total = atomic_fetch_add(&room->gauges.overruns, skipped) + skipped;
    tum_counter_add(&room->host->counters.overruns, skipped);
    if (now_ns < scheduler->next_warning_ns) return;
    scheduler->next_warning_ns = now_ns + WARNING_INTERVAL_NS;
    tum_log(TUM_LOG_WARNING, "world %s can't keep its tick rate and has slowed down: %" PRIu64 " ticks behind in all",
            tum_quote(tum_text_of(room->name.text)).text, total);
}

// Commands get a share of the time even when ticks alone would take it all. A debt carries over, but savings don't.
static void renew_command_budget(tum_scheduler *scheduler, uint64_t tick_ns) {
    if (scheduler->command_budget_ns > 0) scheduler->command_budget_ns = 0;
    scheduler->command_budget_ns += (int64_t)(tum_max_ns(tick_ns, scheduler->period_ns) / COMMAND_SHARE);
}

static void charge_command_budget(tum_scheduler *scheduler, uint64_t delay_ns) {
    const int64_t lowest_ns = -(int64_t)MAX_LATENESS_NS;
    scheduler->command_budget_ns -= (int64_t)delay_ns;
    if (scheduler->command_budget_ns < lowest_ns) scheduler->command_budget_ns = lowest_ns;
}

static void update_load(tum_scheduler *scheduler, uint64_t tick_ns) {
    uint64_t period_ns = scheduler->period_ns;
    tick_ns = tum_min_ns(tick_ns, MAX_TICK_LOAD * period_ns);
    double weight = (double)tum_min_ns(tum_max_ns(tick_ns, period_ns), LOAD_SPAN_NS) / LOAD_SPAN_NS;

    _Atomic double *gauge = &scheduler->room->gauges.load;
    double load = atomic_load_explicit(gauge, memory_order_relaxed);
    atomic_store_explicit(gauge, load + weight * ((double)tick_ns / (double)period_ns - load), memory_order_relaxed);
}

static void run_tick(tum_scheduler *scheduler) {
    tum_room *room = scheduler->room;
    uint64_t start_ns = tum_now_ns();
    if (tum_room_availability(room) != TUM_WORLD_SERVING) {
        set_next_tick(scheduler, first_tick_after(scheduler, start_ns));
        scheduler->command_budget_ns = SERVE_NS;
        return;
    }
    if (!tum_room_may_step(room, 0, &(tum_fault){0})) {
        set_next_tick(scheduler, first_tick_after(scheduler, start_ns + HELD_RETRY_NS));
        scheduler->command_budget_ns = SERVE_NS;
        publish(scheduler);
        return;
    }

    scheduler->is_behind = are_two_ticks_due(scheduler, start_ns);
    tum_room_step(room);
    publish(scheduler);
    uint64_t now_ns = tum_now_ns();
    tum_count_tick(&room->host->counters, now_ns - start_ns);
    update_load(scheduler, now_ns - start_ns);

    set_next_tick(scheduler, scheduler->next_tick_ns + scheduler->period_ns);
    if (now_ns > scheduler->next_tick_ns + MAX_LATENESS_NS) skip_late_ticks(scheduler, now_ns);
    renew_command_budget(scheduler, now_ns - start_ns);
}

// ---- One run of the job

// One round, out of the budget. A world that is behind has no time between its ticks, so there commands may use all
// of the budget. Returns the time when it is done.
static uint64_t serve_before_tick(tum_scheduler *scheduler, uint64_t start_ns) {
    uint64_t now_ns = start_ns;
    if (scheduler->command_budget_ns > 0) {
        uint64_t until_ns = start_ns + (uint64_t)scheduler->command_budget_ns;
        if (are_two_ticks_due(scheduler, start_ns))
            now_ns = serve_until(scheduler, start_ns, until_ns);
        else
            now_ns = serve_round(scheduler, start_ns, until_ns);
    }
    charge_command_budget(scheduler, now_ns - start_ns);
    return now_ns;
}

// Only the time by which this overruns the next tick comes out of the budget.
static void serve_between_ticks(tum_scheduler *scheduler, uint64_t start_ns) {
    uint64_t until_ns = start_ns + SERVE_NS;
    if (!scheduler->room->batch_session) until_ns = tum_min_ns(until_ns, scheduler->next_tick_ns);

    uint64_t now_ns = serve_until(scheduler, start_ns, until_ns);
    if (is_tick_due(scheduler, now_ns))
        charge_command_budget(scheduler, now_ns - tum_max_ns(scheduler->next_tick_ns, start_ns));
}

static void serve_and_tick(tum_scheduler *scheduler, uint64_t start_ns) {
    // Between ticks, `now_ns` stays at the start. A tick that falls due meanwhile is thus left to the next run, and
    // the commands that have come by then get their round before it.
    uint64_t now_ns = start_ns;
    if (is_tick_due(scheduler, start_ns))
        now_ns = serve_before_tick(scheduler, start_ns);
    else
        serve_between_ticks(scheduler, start_ns);

    tum_room *room = scheduler->room;
    if (now_ns >= room->linger_until_ns) tum_room_end_lingering(room);
    if (!room->instance) return;
    if (!room->batch_session && now_ns >= room->next_avatar_expiry_ns) tum_room_expire_avatars(room, now_ns);
    if (is_tick_due(scheduler, now_ns)) run_tick(scheduler);

    // No client may see half of a `batch`, except for the ticks of a world.step in it.
    bool wants_publish = room->instance->settings.paused || now_ns >= room->next_publish_ns;
    bool may_publish = !room->batch_session || room->batch_session->rpc.step.is_running;
    if (wants_publish && may_publish) publish(scheduler);
}

// Returns when it must next be polled. It may close the room.
static uint64_t poll_journal(tum_room *room) {
    tum_world_journal *journal = tum_room_journal(room);
    return journal && !room->batch_session ? journal->poll(journal, room->instance, room) : TUM_NEVER;
}

static uint64_t next_deadline_ns(const tum_scheduler *scheduler) {
    const tum_room *room = scheduler->room;
    uint64_t own_ns = tum_min_ns(scheduler->next_tick_ns, scheduler->next_unthrottle_ns);
    uint64_t room_ns = tum_min_ns(room->next_publish_ns, room->next_avatar_expiry_ns);
    return tum_min_ns(tum_min_ns(own_ns, room_ns), room->linger_until_ns);
}

// Posts the job again if there is work now, and otherwise sets the timer. It may free the room and the scheduler.
static void reschedule(tum_scheduler *scheduler, uint64_t start_ns, uint64_t deadline_ns, bool has_served) {
    tum_room *room = scheduler->room;
    tum_host *host = room->host;
    uint64_t now_ns = tum_now_ns();
    bool is_stopping = atomic_load(&host->is_stopping);
    bool is_busy = has_ready(scheduler) || deadline_ns <= now_ns;
    bool coalesces = has_served && !is_busy && room->clients.count >= CROWDED_CLIENTS && is_ticking(scheduler);
    // A room that can keep its rate goes ahead of the busy ones when its tick is due.
    bool is_urgent = !is_busy || (is_tick_due(scheduler, now_ns) && now_ns - start_ns < scheduler->period_ns);

    if (coalesces) deadline_ns = tum_min_ns(deadline_ns, now_ns + COALESCE_NS);
    tum_timer_set(host->timers, &scheduler->timer, is_busy || is_stopping ? TUM_NEVER : deadline_ns);

    pthread_mutex_lock(&scheduler->lock);
    scheduler->ticks_soon = is_ticking(scheduler) && scheduler->period_ns <= SHORT_PERIOD_NS;
    scheduler->is_coalescing = coalesces;
    bool has_work = is_busy || scheduler->must_run || (scheduler->inbox.first && !scheduler->ticks_soon);
    bool runs_again = has_work && !is_stopping;
    bool is_overloaded = runs_again && is_busy && now_ns - start_ns > OVERLOADED_RUN_NS;
    scheduler->is_posted = runs_again;
    scheduler->is_overloaded = is_overloaded;
    pthread_mutex_unlock(&scheduler->lock);

    if (!runs_again) {
        tum_room_release(room);
        atomic_fetch_sub(&host->posted_rooms, 1);
    } else if (is_overloaded) {
        post_overloaded(host->overloaded, &scheduler->job);
    } else {
        tum_pool_post(host->config.pool, &scheduler->job, is_urgent);
    }
}

static void run(tum_job *job) {
    tum_scheduler *scheduler = (tum_scheduler *)job;
    tum_room *room = scheduler->room;
    uint64_t start_ns = tum_now_ns();

    uint64_t next_look_ns = tum_room_watch_suspension(room, start_ns);
    gather_ready(scheduler, start_ns);
    bool has_served = has_ready(scheduler);
    serve_and_tick(scheduler, start_ns);
    uint64_t next_poll_ns = poll_journal(room);
    if (room->instance) next_poll_ns = tum_min_ns(next_poll_ns, next_look_ns);
    if (scheduler->blocked.first && !room->batch_session && tum_room_availability(room) != TUM_WORLD_LEAVING)
        tum_scheduler_unblock_sessions(scheduler);
    tum_host_wake_network(room->host);

    if (scheduler->is_overloaded) finish_overloaded(room->host->overloaded);
    reschedule(scheduler, start_ns, tum_min_ns(next_deadline_ns(scheduler), next_poll_ns), has_served);
}

// ---- Waking

// With the lock held. Returns whether the caller must post the job.
static bool request_run(tum_scheduler *scheduler) {
    scheduler->must_run = true;
    if (scheduler->is_posted) return false;

    scheduler->is_posted = true;
    atomic_fetch_add(&scheduler->room->host->posted_rooms, 1);
    tum_room_retain(scheduler->room);
    return true;
}

void tum_scheduler_wake(tum_scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    bool must_post = request_run(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    if (must_post) tum_pool_post(scheduler->room->host->config.pool, &scheduler->job, true);
}

// Returns whether the caller must post the job.
static bool add_to_inbox(tum_scheduler *scheduler, tum_session *session, bool is_urgent) {
    tum_room_retain(scheduler->room);

    pthread_mutex_lock(&scheduler->lock);
    push(&scheduler->inbox, session);
    bool can_wait = scheduler->is_coalescing || (scheduler->ticks_soon && !is_urgent);
    bool must_post = !can_wait && request_run(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    return must_post;
}

void tum_scheduler_enqueue(tum_scheduler *scheduler, tum_session *session, bool is_urgent) {
    if (add_to_inbox(scheduler, session, is_urgent))
        tum_pool_post(scheduler->room->host->config.pool, &scheduler->job, true);
}

void tum_scheduler_hand_back(tum_scheduler *scheduler, tum_session *session) {
    if (add_to_inbox(scheduler, session, true)) run(&scheduler->job);
}

static void on_timer(tum_timer *timer) {
    tum_scheduler_wake((tum_scheduler *)((char *)timer - offsetof(tum_scheduler, timer)));
}

tum_scheduler *tum_scheduler_create(tum_room *room) {
    tum_scheduler *scheduler = tum_alloc(1, sizeof *scheduler);
    *scheduler = (tum_scheduler){
        .job.run = run,
        .timer.fire = on_timer,
        .room = room,
        .next_unthrottle_ns = TUM_NEVER,
        .period_ns = DEFAULT_PERIOD_NS,
        .command_budget_ns = SERVE_NS,
    };
    pthread_mutex_init(&scheduler->lock, NULL);
    set_next_tick(scheduler, TUM_NEVER);
    return scheduler;
}

void tum_scheduler_destroy(tum_scheduler *scheduler) {
    assert(!scheduler->inbox.first && !has_ready(scheduler));
    assert(!scheduler->throttled.first && !scheduler->blocked.first);
    pthread_mutex_destroy(&scheduler->lock);
    free(scheduler);
}
