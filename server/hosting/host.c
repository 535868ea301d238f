#include "server/hosting/host.h"

#include <assert.h>

#include "server/hosting/room.h"

tum_host *tum_host_create(const tum_host_options *options) {
    assert(options->threads > 0);
    tum_host *host = tum_alloc(1, sizeof *host);
    host->options = *options;
    host->config = (tum_instance_config){
        .pool = tum_pool_create(options->threads),
        .simd = options->simd,
        .now_ns = tum_now_ns,
        .limits = options->limits,
        .shapes = tum_shape_cache_create(),
        .memory = tum_memory_budget_create("", options->limits.max_memory_mib),
    };
    host->started_ns = tum_now_ns();

    host->timers = tum_timer_thread_create();
    host->background = tum_background_pool_create(host->config.memory);
    host->overloaded = tum_overload_queue_create(host->config.pool, options->threads);
    host->player_connections = tum_player_connections_create(options->limits.max_player_connections);
    host->clients = tum_client_registry_create();
    tum_commits_init(&host->commits);
    pthread_mutex_init(&host->rooms_lock, NULL);
    host->lobby = tum_room_create(host, "", NULL);
    return host;
}

void tum_host_destroy(tum_host *host) {
    // First stop whatever might run a room.
    atomic_store(&host->is_stopping, true);
    tum_timer_thread_stop(host->timers);
    tum_background_pool_destroy(host->background);
    while (atomic_load(&host->posted_rooms)) tum_sleep_a_millisecond();

    for (uint32_t i = 0; i < host->rooms.count; i++) tum_room_release(host->rooms.items[i]);
    array_free(&host->rooms);
    tum_room_release(host->lobby);
    tum_pool_destroy(host->config.pool);

    tum_dirty_lists_free(&host->dirty);
    tum_commits_free(&host->commits);
    tum_player_connections_destroy(host->player_connections);
    tum_client_registry_destroy(host->clients);
    tum_overload_queue_destroy(host->overloaded);
    tum_timer_thread_destroy(host->timers);
    tum_shape_cache_destroy(host->config.shapes);
    tum_memory_budget_destroy(host->config.memory);
    pthread_mutex_destroy(&host->rooms_lock);
    free(host);
}

// ---- Rooms

// With `rooms_lock` held.
static tum_room *room_named(const tum_host *host, tum_text name) {
    for (uint32_t i = 0; i < host->rooms.count; i++)
        if (tum_text_is(name, host->rooms.items[i]->name.text)) return host->rooms.items[i];
    return NULL;
}

// With `rooms_lock` held.
static bool may_add_world(const tum_host *host, tum_text name, tum_fault *fault) {
    uint32_t max_worlds = host->options.limits.max_worlds;
    if (room_named(host, name))
        return tum_refuse(fault, TUM_CODE_EXISTS, "name: there is already a world %s", tum_quote(name).text);
    if (host->rooms.count >= max_worlds)
        return tum_refuse(fault, TUM_CODE_LIMIT, "the server has its limit of %u worlds (--max-worlds)", max_worlds);
    return true;
}

bool tum_host_add_world(tum_host *host, const char *name, tum_instance *instance, tum_fault *fault) {
    assert(instance && (instance->journal || !host->storage));
    tum_room *room = tum_room_create(host, name, instance);

    pthread_mutex_lock(&host->rooms_lock);
    bool is_added = may_add_world(host, tum_text_of(name), fault);
    if (is_added) array_push(&host->rooms, tum_room_retain(room));
    pthread_mutex_unlock(&host->rooms_lock);

    if (is_added) tum_scheduler_wake(room->scheduler);
    tum_room_release(room);
    return is_added;
}

tum_room *tum_host_find_room(tum_host *host, tum_text name) {
    pthread_mutex_lock(&host->rooms_lock);
    tum_room *room = room_named(host, name);
    if (room) tum_room_retain(room);
    pthread_mutex_unlock(&host->rooms_lock);
    return room;
}

void tum_host_remove_room(tum_host *host, tum_room *room) {
    pthread_mutex_lock(&host->rooms_lock);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < host->rooms.count; i++)
        if (host->rooms.items[i] != room) host->rooms.items[kept++] = host->rooms.items[i];
    assert(kept == host->rooms.count - 1);
    host->rooms.count = kept;
    pthread_mutex_unlock(&host->rooms_lock);
    tum_room_release(room);
}

// ---- The network loop

bool tum_host_grow_input(tum_host *host, tum_writer *input, size_t more, tum_fault *fault) {
    if (input->size + more <= input->capacity) return true;

    // The buffer doubles, and may be copied once more on its way to a world.
    uint64_t bytes = 3 * (input->size + more);
    if (!tum_claim_memory(host->config.memory, bytes, TUM_MEMORY_URGENT, fault)) return false;
    tum_writer_reserve(input, more);
    tum_release_memory(host->config.memory, bytes);
    return true;
}
