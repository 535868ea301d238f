#include "server/hosting/storage_host.h"

#include <assert.h>

#include "server/commands/methods.h"
#include "server/hosting/room.h"

static tum_host *host_of(tum_storage_host *interface) {
    return (tum_host *)((char *)interface - offsetof(tum_host, storage_host));
}

static uint64_t begin_commit(tum_storage_host *interface) { return tum_commit_begin(&host_of(interface)->commits); }

static void end_commit(tum_storage_host *interface, uint64_t commit, bool is_durable) {
    tum_host *host = host_of(interface);
    tum_commit_end(&host->commits, commit, is_durable ? TUM_COMMIT_DURABLE : TUM_COMMIT_FAILED);
    tum_host_wake_network(host);
}

static void doubt_commit(tum_storage_host *interface, uint64_t commit) {
    tum_host *host = host_of(interface);
    tum_commit_end(&host->commits, commit, TUM_COMMIT_IN_DOUBT);
    tum_host_wake_network(host);
}

static tum_world_sample sample_world(const tum_room *room) {
    const tum_room_gauges *gauges = &room->gauges;
    return (tum_world_sample){
        .tick = atomic_load(&gauges->tick),
        .bodies = atomic_load(&gauges->bodies),
        .clients = atomic_load(&gauges->clients),
        .load = atomic_load(&gauges->next_tick_ns) == TUM_NEVER ? 0 : atomic_load(&gauges->load),
    };
}

static void carry_out_client_order(tum_storage_host *interface, const tum_client_order *order,
                                   tum_client_list *clients) {
    tum_carry_out_client_order(host_of(interface)->clients, order, clients);
}

static void replace_bans(tum_storage_host *interface, tum_bans *bans) {
    tum_replace_bans(host_of(interface)->clients, bans);
}

static bool run_world(tum_storage_host *interface, const char *name, tum_instance *instance, tum_fault *fault) {
    return tum_host_add_world(host_of(interface), name, instance, fault);
}

static void wake_world(tum_room *room) { tum_scheduler_wake(room->scheduler); }

static void wake_all_worlds(tum_storage_host *interface) {
    tum_host *host = host_of(interface);
    TUM_ARRAY(tum_room *) rooms = {0};
    pthread_mutex_lock(&host->rooms_lock);
    for (uint32_t i = 0; i < host->rooms.count; i++) array_push(&rooms, tum_room_retain(host->rooms.items[i]));
    pthread_mutex_unlock(&host->rooms_lock);

    for (uint32_t i = 0; i < rooms.count; i++) {
        wake_world(rooms.items[i]);
        tum_room_release(rooms.items[i]);
    }
    array_free(&rooms);
}

static void replace_world(tum_room *room, tum_instance *recovered) {
    assert(!room->batch_session);
    tum_instance_replace(room->instance, recovered);
    tum_room_apply_changes(room);
    room->reloads++;
}

// Of the server's own commands, only the one that spawns an avatar has a response behind it: that to a world.join.
static bool is_awaited(const tum_call *call) {
    return call->session ? call->session->rpc.expects_reply : call->method == &tum_avatar_spawn_method;
}

static size_t max_message_bytes(const tum_call *call) { return call->session ? call->session->messages.size : 0; }

bool tum_host_start_storage(tum_host *host, tum_storage *storage, tum_fault *fault) {
    assert(!host->storage && !host->rooms.count);
    host->storage = storage;
    host->config.is_stored = true;
    host->config.is_clustered = storage->cluster;
    host->storage_host = (tum_storage_host){
        .config = &host->config,
        .last_sender = &host->last_sender,
        .begin_commit = begin_commit,
        .end_commit = end_commit,
        .doubt_commit = doubt_commit,
        .run_world = run_world,
        .wake_world = wake_world,
        .wake_all_worlds = wake_all_worlds,
        .sample_world = sample_world,
        .carry_out_client_order = carry_out_client_order,
        .replace_bans = replace_bans,
        .replace_world = replace_world,
        .close_world = tum_room_close,
        .close_moved_world = tum_room_close_moved,
        .is_awaited = is_awaited,
        .max_message_bytes = max_message_bytes,
    };
    return storage->start(storage, &host->storage_host, fault);
}

bool tum_host_check_stored_name(const tum_host *host, const char *name, tum_code code, tum_fault *fault) {
    return !host->storage || host->storage->check_name(host->storage, name, code, fault);
}
