#include "server/hosting/host.h"

#include "server/hosting/room.h"

tum_host *tum_host_create(const tum_host_options *options) {
    tum_host *host = tum_alloc(1, sizeof *host);
    host->options = *options;
    host->instances = (tum_instance_config){.pool = tum_pool_create(options->threads),
                                            .simd = options->simd,
                                            .now_ns = tum_now_ns,
                                            .limits = options->limits,
                                            .shapes = tum_shape_cache_create(),
                                            .memory = tum_memory_budget_create("", options->limits.max_memory_mib)};
    host->clock = tum_clock_create();
    host->kitchen = tum_kitchen_create(host->instances.memory);
    host->seats = json_object();
    host->started_ns = tum_now_ns();
    pthread_mutex_init(&host->directory_lock, NULL);
    pthread_mutex_init(&host->lock, NULL);
    host->lobby = tum_room_create(host, "", NULL);
    return host;
}

void tum_host_destroy(tum_host *host) {
    atomic_store(&host->is_stopping, true);
    tum_clock_stop(host->clock);
    tum_kitchen_destroy(host->kitchen);
    while (atomic_load(&host->posted_rooms)) nanosleep(&(struct timespec){.tv_nsec = TUM_MILLISECOND}, NULL);
    for (uint32_t i = 0; i < host->rooms.count; i++) tum_room_release(host->rooms.items[i]);
    tum_room_release(host->lobby);
    tum_pool_destroy(host->instances.pool);
    for (tum_session *session = tum_host_take_flagged(host), *next; session; session = next) {
        next = session->next_flagged;
        tum_session_release(session);
    }
    tum_clock_destroy(host->clock);
    tum_shape_cache_destroy(host->instances.shapes);
    array_free(&host->rooms);
    for (uint32_t i = 0; i < host->holding.count; i++) tum_session_release(host->holding.items[i]);
    array_free(&host->holding);
    tum_memory_budget_destroy(host->instances.memory);
    json_decref(host->seats);
    tum_table_free(&host->unkept_commits);
    pthread_mutex_destroy(&host->directory_lock);
    pthread_mutex_destroy(&host->lock);
    free(host);
}

static tum_room *room_named(const tum_host *host, tum_text name) {
    for (uint32_t i = 0; i < host->rooms.count; i++)
        if (tum_text_is(name, host->rooms.items[i]->name.text)) return host->rooms.items[i];
    return NULL;
}

bool tum_host_add_world(tum_host *host, const char *name, tum_instance *instance, tum_fault *fault) {
    tum_room *room = tum_room_create(host, name, instance);
    uint32_t most = host->options.limits.max_worlds;
    pthread_mutex_lock(&host->directory_lock);
    bool added =
        (!room_named(host, tum_text_of(name)) ||
         tum_refuse(fault, TUM_CODE_EXISTS, "name: there is already a world %s", tum_quote(tum_text_of(name)).text)) &&
        (host->rooms.count < most ||
         tum_refuse(fault, TUM_CODE_LIMIT, "the server has its limit of %u worlds (--max-worlds)", most));
    if (added) array_push(&host->rooms, tum_room_retain(room));
    pthread_mutex_unlock(&host->directory_lock);
    if (added) tum_room_wake(room);
    tum_room_release(room);
    return added;
}

tum_room *tum_host_find_room(tum_host *host, tum_text name) {
    pthread_mutex_lock(&host->directory_lock);
    tum_room *room = room_named(host, name);
    if (room) tum_room_retain(room);
    pthread_mutex_unlock(&host->directory_lock);
    return room;
}

void tum_host_forget_room(tum_host *host, tum_room *room) {
    pthread_mutex_lock(&host->directory_lock);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < host->rooms.count; i++)
        if (host->rooms.items[i] != room) host->rooms.items[kept++] = host->rooms.items[i];
    host->rooms.count = kept;
    pthread_mutex_unlock(&host->directory_lock);
    tum_room_release(room);
}

bool tum_host_grow_input(tum_host *host, tum_writer *input, size_t more, tum_fault *fault) {
    if (input->size + more <= input->capacity) return true;
    // The buffer doubles, and may be copied once more on its way to a world.
    uint64_t bytes = 3 * (input->size + more);
    if (!tum_claim_memory(host->instances.memory, bytes, TUM_MEMORY_URGENT, fault)) return false;
    tum_writer_reserve(input, more);
    tum_release_memory(host->instances.memory, bytes);
    return true;
}

void tum_host_announce(tum_host *host) {
    if (atomic_load(&host->has_news) && atomic_exchange(&host->has_news, false)) host->notify(host->notify_context);
}

tum_session *tum_host_take_flagged(tum_host *host) {
    pthread_mutex_lock(&host->lock);
    tum_session *first = host->first_flagged;
    host->first_flagged = NULL;
    pthread_mutex_unlock(&host->lock);
    return first;
}

uint64_t tum_host_open_commit(tum_host *host) {
    pthread_mutex_lock(&host->lock);
    uint64_t commit = ++host->last_commit;
    tum_table_add(&host->unkept_commits, commit, TUM_COMMIT_OPEN);
    pthread_mutex_unlock(&host->lock);
    return commit;
}

tum_commit_state tum_host_commit_state(tum_host *host, uint64_t commit) {
    if (!commit || commit == TUM_LOST_COMMIT) return commit ? TUM_COMMIT_LOST : TUM_COMMIT_KEPT;
    pthread_mutex_lock(&host->lock);
    uint32_t state = tum_table_find(&host->unkept_commits, commit);
    pthread_mutex_unlock(&host->lock);
    return state == TUM_NONE ? TUM_COMMIT_KEPT : (tum_commit_state)state;
}

void tum_host_commit(tum_host *host, uint64_t commit, bool is_kept) {
    pthread_mutex_lock(&host->lock);
    tum_table_remove(&host->unkept_commits, commit, TUM_COMMIT_OPEN);
    if (!is_kept) tum_table_add(&host->unkept_commits, commit, TUM_COMMIT_LOST);
    tum_session **sessions = host->holding.items;
    uint32_t count = host->holding.count;
    host->holding.items = NULL;
    host->holding.count = host->holding.capacity = 0;
    pthread_mutex_unlock(&host->lock);
    for (uint32_t i = 0; i < count; i++) {
        tum_session_send_committed(sessions[i]);
        tum_session_release(sessions[i]);
    }
    free(sessions);
    tum_host_announce(host);
}

void tum_host_post_overloaded(tum_host *host, tum_job *job) {
    pthread_mutex_lock(&host->lock);
    bool has_place = host->overloaded_running < u32_max(host->options.threads - 1, 1);
    if (has_place) {
        host->overloaded_running++;
    } else {
        job->next = NULL;
        *(host->first_overloaded ? &host->last_overloaded->next : &host->first_overloaded) = job;
        host->last_overloaded = job;
    }
    pthread_mutex_unlock(&host->lock);
    if (has_place) tum_pool_post(host->instances.pool, job, false);
}

void tum_host_finish_overloaded(tum_host *host) {
    pthread_mutex_lock(&host->lock);
    tum_job *next = host->first_overloaded;
    if (next)
        host->first_overloaded = next->next;
    else
        host->overloaded_running--;
    pthread_mutex_unlock(&host->lock);
    if (next) tum_pool_post(host->instances.pool, next, false);
}
