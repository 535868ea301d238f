#include "server/hosting/room.h"

#include "server/commands/memory_needs.h"
#include "server/hosting/holding.h"
#include "server/hosting/log.h"
#include "server/hosting/members.h"
#include "server/hosting/storage/ledger.h"

enum {
    TURN_NS = 200000,               // for one session, before the next
    SLICE_NS = 2 * TUM_MILLISECOND, // for one room, before the next
    OVERLOADED_SLICE_NS = 16 * TUM_MILLISECOND,
    MAX_BACKLOG_NS = 200 * TUM_MILLISECOND, // ticks later than this are given up
    SOON_NS = 34 * TUM_MILLISECOND,
    // Among this many clients, commands are taken up once a nap and not one by one.
    CROWD = 64,
    NAP_NS = TUM_MILLISECOND,
    MAX_WAITING_SNAPSHOTS = 2,
    RECENT_STEPS = 16,
    // A world that is behind spends one part in this many on large snapshots for players and spectators.
    LARGE_SNAPSHOT_SHARE = 32,
};

static uint64_t earlier(uint64_t a, uint64_t b) { return a < b ? a : b; }

static void append_all(tum_session_queue *to, tum_session_queue *from) {
    if (!from->first) return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    from->first = NULL;
}

static void append(tum_session_queue *queue, tum_session *session) {
    session->next = NULL;
    append_all(queue, &(tum_session_queue){session, session});
}

static tum_session *take_first(tum_session_queue *queue) {
    tum_session *first = queue->first;
    if (first) queue->first = first->next;
    return first;
}

// ---- Snapshots

static tum_writer *open_snapshot(void *connection) {
    tum_session *session = connection;
    if (atomic_load(&session->is_blocked) || atomic_load(&session->waiting_snapshots) >= MAX_WAITING_SNAPSHOTS)
        return NULL;
    array_push(&session->home->snapshotted, session);
    return &session->snapshot;
}

static void close_slow_client(void *connection, const tum_fault *fault) {
    tum_session_dismiss(connection, "error", fault);
}

static tum_replication_settings replication_settings(const tum_instance *instance) {
    const tum_instance_settings *settings = &instance->settings;
    return (tum_replication_settings){settings->position_step, settings->rotation_bits, settings->view_radius,
                                      settings->paused};
}

static bool any_is_stepping(const tum_session *session) {
    while (session && !session->task.is_stepping) session = session->next;
    return session;
}

static void publish(tum_room *room) {
    bool midway = any_is_stepping(room->light.first) || any_is_stepping(room->heavy.first);
    tum_replication_totals before = tum_replicator_totals(room->replicator);
    uint64_t start = tum_now_ns();
    tum_replicator_save_time(room->replicator,
                             (room->is_behind || room->has_lost_ticks) && start < room->next_large_ns);
    tum_replication_memory memory = {.unsent_bytes = atomic_load(&room->host->unsent_bytes),
                                     .max_unsent_bytes = (uint64_t)room->host->options.limits.max_unsent_mib << 20,
                                     .piece_bytes = TUM_PIECE_BYTES};
    tum_replicator_limit_memory(room->replicator, &memory);
    uint64_t again = tum_replicator_publish(room->replicator, start, midway);
    tum_replication_totals after = tum_replicator_totals(room->replicator);
    if (after.large > before.large) {
        room->next_large_ns = start + (tum_now_ns() - start) * LARGE_SNAPSHOT_SHARE;
        room->has_lost_ticks = false;
    }
    tum_add_total(&room->host->totals.snapshots, after.snapshots - before.snapshots);
    tum_add_total(&room->host->totals.skipped_snapshots, after.skipped - before.skipped);
    room->next_publish_ns = again ? again : TUM_NEVER;
    for (uint32_t i = 0; i < room->snapshotted.count; i++)
        if (room->snapshotted.items[i]->snapshot.size) tum_session_send_snapshot(room->snapshotted.items[i]);
    room->snapshotted.count = 0;
}

// ---- Ticks

static void read_gauges(tum_room *room) {
    tum_world_stats stats = tum_world_statistics(room->instance->world);
    atomic_store_explicit(&room->gauges.tick, stats.tick, memory_order_relaxed);
    atomic_store_explicit(&room->gauges.bodies, stats.bodies, memory_order_relaxed);
}

static void set_next_tick(tum_room *room, uint64_t at_ns) {
    room->next_tick_ns = at_ns;
    atomic_store_explicit(&room->gauges.due_ns, at_ns, memory_order_relaxed);
}

// Worlds of one rate tick at the same moments, so one wake-up serves them all.
static uint64_t next_beat(const tum_room *room, uint64_t now) { return (now / room->period_ns + 1) * room->period_ns; }

static void follow_settings(tum_room *room) {
    uint64_t period = (uint64_t)(TUM_SECOND / tum_world_settings(room->instance->world)->tick_rate + 0.5);
    bool keeps_beat = period == room->period_ns && room->next_tick_ns != TUM_NEVER;
    room->period_ns = period;
    set_next_tick(room, room->instance->settings.paused ? TUM_NEVER
                        : keeps_beat                    ? room->next_tick_ns
                                                        : next_beat(room, tum_now_ns()));
    room->next_publish_ns = TUM_NEVER;
    room->resets = room->instance->resets;
    room->reconfigurations = room->instance->reconfigurations;
}

void tum_room_notice_changes(tum_room *room) {
    tum_instance *instance = room->instance;
    read_gauges(room);
    if (instance->resets == room->resets && instance->reconfigurations == room->reconfigurations) return;
    tum_replication_settings settings = replication_settings(instance);
    if (instance->resets != room->resets) {
        tum_replicator_reset(room->replicator, instance->world, &settings);
        tum_review_avatars(room);
    } else {
        tum_replicator_configure(room->replicator, &settings);
    }
    follow_settings(room);
}

void tum_room_step(tum_room *room) {
    tum_host_announce(room->host); // replies need not wait for the step
    uint64_t start = tum_now_ns();
    tum_ledger_before_step(room);
    tum_world_step(room->instance->world);
    tum_note_step(room->instance);
    tum_ledger_after_step(room);
    double took = (double)(tum_now_ns() - start);
    room->recent_step_ns += (took - room->recent_step_ns) / (room->recent_step_ns > 0 ? RECENT_STEPS : 1);
    if (room->instance->settings.paused) tum_count_tick(&room->host->totals, (uint64_t)took); // else tick() counts it
    tum_replicator_stepped(room->replicator);
    read_gauges(room);
}

static void give_up_backlog(tum_room *room, uint64_t now) {
    uint64_t missed = (now - room->next_tick_ns) / room->period_ns;
    set_next_tick(room, room->next_tick_ns + missed * room->period_ns);
    uint64_t total = atomic_fetch_add(&room->gauges.overruns, missed) + missed;
    tum_add_total(&room->host->totals.overruns, missed);
    room->has_lost_ticks |= missed > 0;
    if (!missed || now < room->next_warning_ns) return;
    room->next_warning_ns = now + 10 * TUM_SECOND;
    tum_log(TUM_LOG_WARNING, "world %s can't keep its tick rate and has slowed down: %llu ticks behind in all",
            tum_quote(tum_text_of(room->name.text)).text, (unsigned long long)total);
}

static void tick(tum_room *room) {
    uint64_t start = tum_now_ns();
    if (!tum_room_may_step(room, 0, &(tum_fault){0})) {
        set_next_tick(room, next_beat(room, start + TUM_HELD_NS));
        room->credit_ns = SLICE_NS;
        publish(room);
        return;
    }
    room->is_behind = start > room->next_tick_ns + room->period_ns;
    tum_room_step(room);
    publish(room);
    uint64_t now = tum_now_ns();
    tum_count_tick(&room->host->totals, now - start);
    set_next_tick(room, room->next_tick_ns + room->period_ns);
    if (now > room->next_tick_ns + MAX_BACKLOG_NS) give_up_backlog(room, now);
    // Commands get a share of the time even when ticks alone would take it all.
    int64_t share = (int64_t)(now - start > room->period_ns ? now - start : room->period_ns) / 4;
    room->credit_ns = room->credit_ns < 0 ? room->credit_ns + share : share;
}

// ---- Sessions

static bool has_ready(const tum_room *room) { return room->light.first || room->heavy.first; }

static void make_ready(tum_room *room, tum_session *session) {
    append(session->is_heavy ? &room->heavy : &room->light, session);
}

void tum_room_end_batch(tum_room *room) {
    room->batcher = NULL;
    for (tum_session *session; (session = take_first(&room->waiting));) make_ready(room, session);
}

static void rest(tum_room *room, tum_session *session) {
    append(&room->resting, session);
    room->next_rest_end_ns = earlier(room->next_rest_end_ns, tum_rest_end(room, session));
}

static void gather(tum_room *room, uint64_t now) {
    pthread_mutex_lock(&room->lock);
    tum_session_queue arrivals = room->arrivals;
    room->arrivals.first = NULL;
    room->must_run = room->is_napping = false;
    pthread_mutex_unlock(&room->lock);
    for (tum_session *session; (session = take_first(&arrivals));) make_ready(room, session);
    tum_session_queue resting = room->resting;
    room->resting.first = NULL;
    room->next_rest_end_ns = TUM_NEVER;
    for (tum_session *session; (session = take_first(&resting));)
        if (tum_rest_end(room, session) <= now || atomic_load(&session->is_dismissed))
            make_ready(room, session);
        else
            rest(room, session);
}

static uint64_t give_turn(tum_room *room, tum_session *session, uint64_t now) {
    switch (tum_take_turn(room, session, now, now + TURN_NS)) {
    case TUM_TURN_MORE: make_ready(room, session); break;
    case TUM_TURN_REST: rest(room, session); break;
    case TUM_TURN_WAIT: append(&room->waiting, session); break;
    case TUM_TURN_GONE: atomic_fetch_sub(&room->references, 1); break; // the job has its own
    }
    return tum_now_ns();
}

// A turn for each light session that there is time for, and for one heavy one. So however many clients make costly
// calls, the others wait for only one of them. Returns the time.
static uint64_t serve_round(tum_room *room, uint64_t now, uint64_t until) {
    while (room->light.first && now < until) now = give_turn(room, take_first(&room->light), now);
    return room->heavy.first ? give_turn(room, take_first(&room->heavy), now) : now;
}

static uint64_t serve_until(tum_room *room, uint64_t now, uint64_t until) {
    while (has_ready(room) && now < until) {
        now = serve_round(room, now, until);
        tum_host_announce(room->host);
        if (has_ready(room)) gather(room, now);
    }
    return now;
}

static bool tick_is_due(const tum_room *room, uint64_t now) { return now >= room->next_tick_ns && !room->batcher; }

static void charge_for_delay(tum_room *room, uint64_t delay_ns) {
    room->credit_ns -= (int64_t)delay_ns;
    if (room->credit_ns < -MAX_BACKLOG_NS) room->credit_ns = -MAX_BACKLOG_NS;
}

static void work(tum_room *room, uint64_t start) {
    uint64_t now = start;
    if (tick_is_due(room, start)) {
        // A world that is behind has no time between its ticks, so its commands get all of their share here.
        bool is_behind = start > room->next_tick_ns + room->period_ns;
        if (room->credit_ns > 0)
            now = (is_behind ? serve_until : serve_round)(room, now, now + (uint64_t)room->credit_ns);
        charge_for_delay(room, now - start);
    } else {
        now = serve_until(room, now, earlier(start + SLICE_NS, room->batcher ? TUM_NEVER : room->next_tick_ns));
        if (tick_is_due(room, now))
            charge_for_delay(room, now - (room->next_tick_ns > start ? room->next_tick_ns : start));
        // Commands that came meanwhile get their round before that tick.
        now = start;
    }
    if (!room->instance) return;
    if (!room->batcher && now >= room->next_expiry_ns) tum_expire_avatars(room, now);
    if (tick_is_due(room, now)) tick(room);
    bool may_publish = room->instance->settings.paused || now >= room->next_publish_ns;
    if (may_publish && (!room->batcher || room->batcher->task.is_stepping)) publish(room);
}

// ---- Scheduling

static void schedule_next(tum_room *room, uint64_t start, bool has_served) {
    tum_host *host = room->host;
    uint64_t now = tum_now_ns();
    uint64_t next = earlier(earlier(room->next_tick_ns, room->next_publish_ns),
                            earlier(earlier(room->next_expiry_ns, room->next_rest_end_ns), room->next_ledger_ns));
    bool is_stopping = atomic_load(&host->is_stopping), is_busy = has_ready(room) || next <= now;
    bool naps = has_served && !is_busy && room->members.count >= CROWD && room->next_tick_ns != TUM_NEVER;
    bool is_on_time = tick_is_due(room, now) && now - start < room->period_ns;
    tum_clock_set(host->clock, &room->alarm,
                  is_busy || is_stopping ? TUM_NEVER
                  : naps                 ? earlier(next, now + NAP_NS)
                                         : next);

    pthread_mutex_lock(&room->lock);
    room->runs_soon = room->next_tick_ns != TUM_NEVER && room->period_ns <= SOON_NS;
    room->is_napping = naps;
    bool again = room->is_posted =
        !is_stopping && (is_busy || room->must_run || (room->arrivals.first && !room->runs_soon));
    if (again) room->is_overloaded = is_busy && now - start > OVERLOADED_SLICE_NS;
    pthread_mutex_unlock(&room->lock);

    if (!again) {
        tum_room_release(room);
        atomic_fetch_sub(&host->posted_rooms, 1);
    } else if (room->is_overloaded) {
        tum_host_post_overloaded(host, &room->job);
    } else {
        tum_pool_post(host->instances.pool, &room->job, is_on_time || !is_busy);
    }
}

static void run(tum_job *job) {
    tum_room *room = (tum_room *)job;
    uint64_t start = tum_now_ns();
    gather(room, start);
    bool has_served = has_ready(room);
    work(room, start);
    room->next_ledger_ns = tum_ledger_tend(room);
    tum_host_announce(room->host);
    if (room->is_overloaded) tum_host_finish_overloaded(room->host);
    room->is_overloaded = false;
    schedule_next(room, start, has_served);
}

// With the room's lock held. Returns whether the caller must post the job.
static bool claim(tum_room *room) {
    room->must_run = true;
    if (room->is_posted) return false;
    room->is_posted = true;
    atomic_fetch_add(&room->host->posted_rooms, 1);
    tum_room_retain(room);
    return true;
}

void tum_room_wake(tum_room *room) {
    pthread_mutex_lock(&room->lock);
    bool must_post = claim(room);
    pthread_mutex_unlock(&room->lock);
    if (must_post) tum_pool_post(room->host->instances.pool, &room->job, true);
}

void tum_room_enqueue(tum_room *room, tum_session *session, bool urgent) {
    tum_room_retain(room);
    pthread_mutex_lock(&room->lock);
    append(&room->arrivals, session);
    bool must_post = (urgent || !room->runs_soon) && !room->is_napping && claim(room);
    pthread_mutex_unlock(&room->lock);
    if (must_post) tum_pool_post(room->host->instances.pool, &room->job, true);
}

static void ring(tum_alarm *alarm) { tum_room_wake((tum_room *)((char *)alarm - offsetof(tum_room, alarm))); }

// ---- Its life

tum_room *tum_room_create(tum_host *host, const char *name, tum_instance *instance) {
    static const tum_replication_host sessions = {.open = open_snapshot, .too_slow = close_slow_client};
    tum_room *room = tum_alloc(1, sizeof *room);
    room->job.run = run;
    room->alarm.ring = ring;
    room->host = host;
    tum_name_copy(&room->name, tum_text_of(name));
    atomic_init(&room->references, 1);
    pthread_mutex_init(&room->lock, NULL);
    room->period_ns = TUM_SECOND / 60; // without an instance, it only measures each session's share
    room->next_publish_ns = room->next_expiry_ns = room->next_rest_end_ns = TUM_NEVER;
    room->credit_ns = SLICE_NS;
    set_next_tick(room, TUM_NEVER);
    room->instance = instance;
    if (!instance) return room;
    tum_replication_settings settings = replication_settings(instance);
    room->replicator = tum_replicator_create(instance->world, &settings, &sessions, host->instances.pool);
    follow_settings(room);
    read_gauges(room);
    tum_review_avatars(room);
    return room;
}

static void drop_instance(tum_room *room) {
    if (!room->instance) return;
    tum_replicator_destroy(room->replicator);
    tum_instance_destroy(room->instance);
    room->replicator = NULL;
    room->instance = NULL;
}

void tum_room_close(tum_room *room) {
    tum_host_forget_room(room->host, room);
    atomic_store(&room->gauges.is_closed, true);
    tum_evict_members(room);
    drop_instance(room);
    room->next_publish_ns = room->next_expiry_ns = TUM_NEVER;
    set_next_tick(room, TUM_NEVER);
}

tum_room *tum_room_retain(tum_room *room) {
    atomic_fetch_add_explicit(&room->references, 1, memory_order_relaxed);
    return room;
}

void tum_room_release(tum_room *room) {
    if (!room || atomic_fetch_sub(&room->references, 1) > 1) return;
    drop_instance(room);
    array_free(&room->members);
    array_free(&room->snapshotted);
    pthread_mutex_destroy(&room->lock);
    free(room);
}
