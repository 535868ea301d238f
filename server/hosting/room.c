#include "server/hosting/room.h"

#include <assert.h>
#include <inttypes.h>

#include "server/commands/memory_needs.h"
#include "server/hosting/buffered_inputs.h"
#include "server/hosting/room_clients.h"
#include "server/system/log.h"

enum {
    MAX_UNCOLLECTED_SNAPSHOTS = 2, // past which a client's next is skipped
    AVERAGED_STEPS = 16,           // about how many `recent_step_ns` spans
};

// ---- Snapshots

// Returns NULL to skip a client that is behind.
static tum_writer *open_snapshot(void *connection) {
    tum_session *session = connection;
    if (atomic_load(&session->socket_is_full)) return NULL;
    if (atomic_load(&session->uncollected_snapshots) >= MAX_UNCOLLECTED_SNAPSHOTS) return NULL;

    assert(session->is_in_world);
    array_push(&session->room->snapshot_sessions, session);
    __builtin_prefetch(session->snapshot.data);
    return &session->snapshot;
}

static void prefetch_session(const void *connection) {
    const tum_session *session = connection;
    tum_session_prefetch(session);
    tum_prefetch(&session->snapshot, sizeof session->snapshot);
}

static void disconnect_slow_client(void *connection, const tum_fault *fault) {
    tum_session_disconnect(connection, "error", fault);
}

static tum_replication_settings replication_settings(const tum_instance *instance) {
    const tum_instance_settings *settings = &instance->settings;
    return (tum_replication_settings){
        .position_step = settings->position_step,
        .rotation_bits = settings->rotation_bits,
        .view_radius = settings->view_radius,
        .paused = settings->paused,
        .data = settings->data,
        .data_size = settings->data_size,
    };
}

bool tum_room_write_snapshots(tum_room *room, uint64_t now_ns, bool is_mid_step, bool defers_large) {
    assert(room->instance && !room->snapshot_sessions.count);
    tum_host *host = room->host;
    tum_replication_memory memory = {
        .unsent_bytes = atomic_load(&host->unsent_bytes),
        .max_unsent_bytes = (uint64_t)host->options.limits.max_unsent_mib << 20,
        .piece_bytes = TUM_PIECE_BYTES,
    };
    tum_replicator_limit_memory(room->replicator, &memory);
    tum_replicator_save_time(room->replicator, defers_large);

    tum_replication_totals before = tum_replicator_totals(room->replicator);
    uint64_t next_ns = tum_replicator_publish(room->replicator, now_ns, is_mid_step);
    tum_replication_totals after = tum_replicator_totals(room->replicator);
    room->next_publish_ns = next_ns ? next_ns : TUM_NEVER;
    tum_counter_add(&host->counters.snapshots, after.snapshots - before.snapshots);
    tum_counter_add(&host->counters.skipped_snapshots, after.skipped - before.skipped);
    return after.large > before.large;
}

void tum_room_send_snapshots(tum_room *room) {
    for (uint32_t i = 0; i < room->snapshot_sessions.count; i++) {
        tum_session *session = room->snapshot_sessions.items[i];
        if (session->snapshot.size) tum_session_send_snapshot(session);
    }
    room->snapshot_sessions.count = 0;
}

// ---- Changes

static void update_gauges(tum_room *room) {
    tum_world_stats stats = tum_world_statistics(room->instance->world);
    atomic_store_explicit(&room->gauges.tick, stats.tick, memory_order_relaxed);
    atomic_store_explicit(&room->gauges.bodies, stats.bodies, memory_order_relaxed);
}

static void apply_settings(tum_room *room) {
    const tum_instance *instance = room->instance;
    uint64_t period_ns = (uint64_t)(TUM_SECOND / tum_world_settings(instance->world)->tick_rate + 0.5);
    tum_scheduler_set_period(room->scheduler, period_ns, instance->settings.paused);
    room->next_publish_ns = TUM_NEVER;
    room->resets = instance->resets;
    room->reconfigurations = instance->reconfigurations;
}

void tum_room_apply_changes(tum_room *room) {
    tum_instance *instance = room->instance;
    update_gauges(room);
    if (instance->avatars_have_changed) tum_room_apply_avatar_changes(room);
    bool was_reset = instance->resets != room->resets;
    if (!was_reset && instance->reconfigurations == room->reconfigurations) return;

    tum_replication_settings settings = replication_settings(instance);
    if (was_reset) {
        tum_room_drop_inputs(room);
        tum_replicator_reset(room->replicator, instance->world, &settings);
        tum_room_schedule_avatar_expiries(room);
        tum_room_update_viewpoints(room);
    } else {
        tum_replicator_configure(room->replicator, &settings);
    }
    apply_settings(room);
}

// ---- Steps

tum_world_journal *tum_room_journal(const tum_room *room) {
    return room->host->storage && room->instance ? (tum_world_journal *)room->instance->journal : NULL;
}

tum_world_availability tum_room_availability(const tum_room *room) {
    tum_world_journal *journal = tum_room_journal(room);
    return journal && journal->availability ? journal->availability(journal) : TUM_WORLD_SERVING;
}

bool tum_room_may_step(tum_room *room, uint64_t more_bytes, tum_fault *fault) {
    tum_fault cause;
    bool is_held = !tum_reserve_step(room->instance, more_bytes, &cause);
    uint64_t tick = tum_world_tick(room->instance->world);

    if (is_held != atomic_load_explicit(&room->gauges.is_held, memory_order_relaxed)) {
        atomic_store(&room->gauges.is_held, is_held);
        tum_quoted name = tum_quote(tum_text_of(room->name.text));
        if (is_held)
            tum_log(TUM_LOG_ERROR, "world %s is held at tick %" PRIu64 " until its next step has room; %s", name.text,
                    tick, cause.message);
        else
            tum_log(TUM_LOG_INFO, "world %s has memory again, and goes on from tick %" PRIu64, name.text, tick);
    }
    return !is_held || tum_refuse(fault, TUM_CODE_LIMIT, "stopped at tick %" PRIu64 "; %s", tick, cause.message);
}

void tum_room_step(tum_room *room) {
    tum_instance *instance = room->instance;
    assert(instance && (instance->settings.paused || !room->batch_session));
    tum_room_release_due_inputs(room);
    tum_host_wake_network(room->host); // replies need not wait for the step

    uint64_t start_ns = tum_now_ns();
    tum_world_journal *journal = tum_room_journal(room);
    if (journal) journal->before_step(journal, room->batch_session != NULL);
    tum_world_step(instance->world);
    tum_note_step(instance);
    if (journal) journal->after_step(journal, instance);
    uint64_t took_ns = tum_now_ns() - start_ns;

    double steps = room->recent_step_ns > 0 ? AVERAGED_STEPS : 1;
    room->recent_step_ns += ((double)took_ns - room->recent_step_ns) / steps;
    // The scheduler counts a running world's ticks, with the time that their snapshots take.
    if (instance->settings.paused) tum_count_tick(&room->host->counters, took_ns);

    tum_replicator_stepped(room->replicator);
    update_gauges(room);
}

// ---- Creating and destroying

tum_room *tum_room_create(tum_host *host, const char *name, tum_instance *instance) {
    static const tum_replication_host callbacks = {
        .open = open_snapshot, .prefetch = prefetch_session, .too_slow = disconnect_slow_client};

    tum_room *room = tum_alloc(1, sizeof *room);
    room->host = host;
    tum_name_copy(&room->name, tum_text_of(name));
    atomic_init(&room->references, 1);
    room->next_publish_ns = TUM_NEVER;
    room->next_avatar_expiry_ns = TUM_NEVER;
    room->linger_until_ns = TUM_NEVER;
    room->scheduler = tum_scheduler_create(room);
    if (!instance) return room;

    room->instance = instance;
    tum_replication_settings settings = replication_settings(instance);
    room->replicator = tum_replicator_create(instance->world, &settings, &callbacks, host->config.pool);
    apply_settings(room);
    update_gauges(room);
    tum_room_schedule_avatar_expiries(room);
    return room;
}

static void destroy_instance(tum_room *room) {
    if (!room->instance) return;
    tum_replicator_destroy(room->replicator);
    tum_instance_destroy(room->instance);
    room->replicator = NULL;
    room->instance = NULL;
}

void tum_room_close(tum_room *room) {
    assert(room->instance);
    tum_host_remove_room(room->host, room);
    atomic_store(&room->gauges.is_closed, true);
    tum_room_evict_clients(room);
    destroy_instance(room);

    room->next_publish_ns = TUM_NEVER;
    room->next_avatar_expiry_ns = TUM_NEVER;
    tum_scheduler_stop_ticks(room->scheduler);
}

void tum_room_close_moved(tum_room *room, const tum_node_address *node) {
    room->new_node = tum_copy(node, sizeof *node);
    tum_room_close(room);
}

tum_room *tum_room_retain(tum_room *room) {
    atomic_fetch_add_explicit(&room->references, 1, memory_order_relaxed);
    return room;
}

void tum_room_release(tum_room *room) {
    if (!room) return;
    uint32_t references = atomic_fetch_sub(&room->references, 1);
    assert(references > 0);
    if (references > 1) return;

    assert(!room->clients.count && !room->batch_session);
    destroy_instance(room); // before the scheduler, which its journal may wake until then
    tum_scheduler_destroy(room->scheduler);
    array_free(&room->clients);
    array_free(&room->buffering);
    array_free(&room->snapshot_sessions);
    free(room->new_node);
    free(room);
}
