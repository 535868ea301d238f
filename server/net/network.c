#include "server/net/network.h"

#include <assert.h>
#include <stdio.h>

#include "server/net/connection.h"

enum {
    HOUSEKEEPING_MS = 500,
    STOPPING_HOUSEKEEPING_MS = 10, // so that a loop never waits long
    SHUTDOWN_MS = 1000,
};

static bool is_main(const tum_loop *loop) { return loop == loop->network->loops; }

// ---- Work for a loop

tum_loop *tum_network_choose_loop(tum_network *network) {
    tum_loop *chosen = network->loops;
    for (tum_loop *loop = network->loops; loop < network->loops + network->loop_count; loop++)
        if (loop->sockets < chosen->sockets) chosen = loop;
    chosen->sockets++;
    return chosen;
}

void tum_loop_post(tum_loop *loop, tum_job *job) {
    if (is_main(loop)) {
        job->run(job);
        return;
    }
    pthread_mutex_lock(&loop->jobs_lock);
    tum_job_queue_push(&loop->jobs, job);
    pthread_mutex_unlock(&loop->jobs_lock);
    uv_async_send(&loop->wakeup);
}

static void wake_loop(void *wakeup) { uv_async_send(wakeup); }

static void on_wakeup(uv_async_t *handle) {
    tum_loop *loop = handle->data;
    tum_pacer_note_event(&loop->pacer, NULL, uv_now(loop->uv));
    pthread_mutex_lock(&loop->jobs_lock);
    tum_job_queue jobs = loop->jobs;
    loop->jobs = (tum_job_queue){0};
    pthread_mutex_unlock(&loop->jobs_lock);

    while (jobs.first) {
        tum_job *job = tum_job_queue_pop(&jobs);
        job->run(job);
    }
    tum_connections_collect(loop);
}

static void on_housekeeping(uv_timer_t *timer) {
    tum_loop *loop = timer->data;
    tum_connections_check(loop);
    if (is_main(loop)) tum_shape_cache_sweep(loop->network->host->config.shapes);
}

static void pace(uv_prepare_t *handle) {
    tum_loop *loop = handle->data;
    uint64_t delay_ns = tum_pacer_delay_ns(&loop->pacer, tum_now_ns());
    if (delay_ns) nanosleep(&(struct timespec){.tv_nsec = (long)delay_ns}, NULL);
}

// ---- Stopping

static void run_until_all_closed(tum_loop *loop) {
    uint64_t deadline = uv_now(loop->uv) + SHUTDOWN_MS;
    while ((loop->sockets || atomic_load(&loop->network->host->sessions)) && uv_now(loop->uv) < deadline)
        uv_run(loop->uv, UV_RUN_ONCE);
}

static void shut_down(tum_loop *loop) {
    loop->is_stopping = true;
    uv_update_time(loop->uv);
    uv_timer_start(&loop->housekeeping, on_housekeeping, STOPPING_HOUSEKEEPING_MS, STOPPING_HOUSEKEEPING_MS);

    tum_connections_dismiss(loop);
    run_until_all_closed(loop);
    tum_connections_close(loop);
    run_until_all_closed(loop);
}

static void stop_running(tum_job *job) {
    const tum_loop *loop = (tum_loop *)((char *)job - offsetof(tum_loop, stop));
    uv_stop(loop->uv);
}

void tum_network_stop(tum_network *network) {
    for (uint32_t i = 1; i < network->loop_count; i++) tum_loop_post(&network->loops[i], &network->loops[i].stop);
    shut_down(&network->loops[0]);
    for (uint32_t i = 1; i < network->loop_count; i++) pthread_join(network->loops[i].thread, NULL);
}

void tum_network_close(tum_network *network) {
    for (tum_loop *loop = network->loops; loop < network->loops + network->loop_count; loop++) {
        uv_close((uv_handle_t *)&loop->wakeup, NULL);
        uv_close((uv_handle_t *)&loop->housekeeping, NULL);
        uv_close((uv_handle_t *)&loop->before_poll, NULL);
        uv_run(loop->uv, UV_RUN_NOWAIT);
        if (!is_main(loop)) uv_loop_close(loop->uv);

        array_free(&loop->connections);
        tum_writer_free(&loop->frames);
        pthread_mutex_destroy(&loop->jobs_lock);
    }
    free(network->loops);
    tum_admission_free(&network->admission);
}

// ---- Starting

static void *run_loop(void *argument) {
    tum_loop *loop = argument;
    uv_run(loop->uv, UV_RUN_DEFAULT);
    shut_down(loop);
    return NULL;
}

static void require(int status) {
    if (status == 0) return;
    fprintf(stderr, "tumble: can't start a network loop (%s); lower --network-threads, or raise ulimit -n\n",
            uv_strerror(status));
    _Exit(TUM_EXIT_NO_RESOURCES);
}

static void start_loop(tum_loop *loop, tum_network *network) {
    *loop = (tum_loop){
        .network = network,
        .wakeup.data = loop,
        .housekeeping.data = loop,
        .before_poll.data = loop,
        .stop.run = stop_running,
    };
    loop->uv = is_main(loop) ? network->main_loop : &loop->own_uv;
    if (!is_main(loop)) require(uv_loop_init(loop->uv));

    pthread_mutex_init(&loop->jobs_lock, NULL);
    require(uv_async_init(loop->uv, &loop->wakeup, on_wakeup));
    uv_timer_init(loop->uv, &loop->housekeeping);
    uv_timer_start(&loop->housekeeping, on_housekeeping, HOUSEKEEPING_MS, HOUSEKEEPING_MS);
    uv_prepare_init(loop->uv, &loop->before_poll);
    uv_prepare_start(&loop->before_poll, pace);
    loop->dirty = tum_dirty_list_create(&network->host->dirty, wake_loop, &loop->wakeup);
    if (!is_main(loop)) loop->thread = tum_start_thread(run_loop, loop);
}

void tum_network_start(tum_network *network, uv_loop_t *main_loop, tum_host *host, uint32_t threads) {
    assert(threads > 0 && threads <= TUM_MAX_NETWORK_THREADS);
    *network = (tum_network){
        .host = host,
        .main_loop = main_loop,
        .loops = tum_alloc_aligned(threads * sizeof *network->loops),
        .loop_count = threads,
    };
    tum_admission_init(&network->admission, &host->options.limits);
    for (uint32_t i = 0; i < threads; i++) start_loop(&network->loops[i], network);
}
