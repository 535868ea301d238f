#include "server/cli/serve.h"

#include <sys/resource.h>
#include <unistd.h>

#include "server/cli/listeners.h"
#include "server/cli/worlds.h"
#include "server/hosting/cluster_calls.h"
#include "server/system/log.h"

#define MAX_LINGER_NS (2 * TUM_SECOND)

enum {
    SPARE_FILES = 256,
    DRAIN_POLL_MS = 10,
    FILES_PER_LOOP = 4, // libuv's own: an epoll, an eventfd and a pipe
    MAX_DEFAULT_NETWORK_THREADS = 16,
};

typedef struct {
    tum_host_options host;
    tum_world_sources worlds;
    tum_listeners listeners;
    uint32_t network_threads;
} serve_options;

static serve_options read_options(int argc, char **argv) {
    static const char *const guest_roles[] = {"none", "spectator", "player", "admin", NULL};
    static const char *const log_formats[] = {"text", "json", NULL};
    serve_options options = {
        .host.limits = tum_default_limits(),
        .listeners = TUM_DEFAULT_LISTENERS,
        .worlds = {.data = TUM_DEFAULT_DATA_DIR_OPTIONS, .cluster = TUM_DEFAULT_CLUSTER_FLAGS},
    };
    tum_compute_options compute = tum_default_compute();
    uint32_t guest = TUM_ROLE_NONE;
    uint32_t log_format = TUM_LOG_TEXT;

#define LIMIT_OPTION(key, fallback, low, high, meaning)                                                                \
    {#key, "N", meaning, .number = &options.host.limits.key, .min = (low), .max = (high)},
    const tum_option table[] = {
        TUM_LISTENER_OPTIONS(&options.listeners),
        {"guest", "ROLE", "The role of a client that has no token.", .choice = &guest, .choices = guest_roles},
        TUM_DATA_DIR_OPTIONS(&options.worlds.data),
        TUM_CLUSTER_OPTIONS(&options.worlds.cluster),
        {"log-format", "FORMAT", "Of the log, on standard error.", .choice = &log_format, .choices = log_formats},
        TUM_COMPUTE_OPTIONS(&compute),
        {"network-threads", "N", "Threads that read and write sockets. 0 is half of --threads, and at most 16.",
         .number = &options.network_threads, .max = TUM_MAX_NETWORK_THREADS},
        TUM_LIMITS(LIMIT_OPTION)};
    const tum_subcommand command = {
        .name = "serve",
        .operand_name = "[SCENE]",
        .about = "Serves SCENE, or an empty world, as the world \"main\".",
        .options = table,
        .option_count = TUM_COUNT_OF(table),
        .reads_environment = true,
    };
    options.worlds.scene = tum_parse_arguments(&command, argc, argv);

    if (options.worlds.scene && tum_is_database_url(options.worlds.scene))
        exit(tum_print_error(
            TUM_EXIT_USAGE, "SCENE is no file, and looks like a connection string; give that to --cluster, in quotes"));

    options.host.threads = compute.threads;
    if (!options.network_threads)
        options.network_threads = u32_min((compute.threads + 1) / 2, MAX_DEFAULT_NETWORK_THREADS);
    options.host.simd = tum_chosen_simd(&compute);
    options.host.guest = (tum_role)guest;
    tum_set_log_format((tum_log_format)log_format);
    return options;
}

// Out of files, libuv drops new connections without a word, so the limit on connections must come first.
static void fit_file_limit(tum_limits *limits, bool stores_worlds, uint32_t network_threads) {
    uint32_t spare = SPARE_FILES + FILES_PER_LOOP * (network_threads - 1) + (stores_worlds ? limits->max_worlds : 0);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur >= limits->max_connections + spare) return;

    limits->max_connections =
        files.rlim_cur > 2 * spare ? (uint32_t)files.rlim_cur - spare : (uint32_t)files.rlim_cur / 2;
    tum_log(TUM_LOG_WARNING, "the system's limit on open files allows only %u connections", limits->max_connections);
}

// What the signals act on.
typedef struct {
    uv_timer_t drain_timer; // first, so that it can cast this
    tum_listeners *listeners;
    tum_host *host;
    uint64_t stop_by_ns; // 0 until it has drained
} signal_target;

static void stop_if_drained(uv_timer_t *timer) {
    signal_target *target = (signal_target *)timer;
    tum_cluster *cluster = tum_host_cluster(target->host);
    if (!cluster->has_drained(cluster)) return;

    // Clients whose worlds have moved get a moment to hear the answers to what they had sent.
    if (!target->stop_by_ns) target->stop_by_ns = tum_now_ns() + MAX_LINGER_NS;
    if (!atomic_load(&target->host->lingering_sessions) || tum_now_ns() > target->stop_by_ns) uv_stop(timer->loop);
}

// A node goes on serving while it hands its worlds over, unless a second signal comes.
static void on_signal(uv_signal_t *handle, int number) {
    signal_target *target = handle->data;
    if (number == SIGHUP) {
        tum_listeners_reload(target->listeners);
        return;
    }
    tum_log(TUM_LOG_INFO, "shutting down on %s", number == SIGINT ? "SIGINT" : "SIGTERM");

    tum_cluster *cluster = tum_host_cluster(target->host);
    if (!cluster || uv_is_active((uv_handle_t *)&target->drain_timer)) {
        uv_stop(handle->loop);
        return;
    }
    cluster->begin_leaving(cluster);
    uv_timer_start(&target->drain_timer, stop_if_drained, DRAIN_POLL_MS, DRAIN_POLL_MS);
}

// Runs the loop until a signal stops it.
static int listen_and_serve(serve_options *options, tum_network *network, signal_target *target) {
    int status = tum_listeners_open(&options->listeners, network);
    if (status == TUM_EXIT_DONE && options->worlds.cluster.url) {
        tum_node_address self = tum_advertised_address(&options->worlds.cluster, &options->listeners);
        status = tum_join_cluster(network->host, &options->worlds, &self);
    }
    tum_instance_destroy(options->worlds.new_main);

    if (status == TUM_EXIT_DONE) {
        tum_listeners_announce(&options->listeners);
        uv_run(network->main_loop, UV_RUN_DEFAULT);
    }
    uv_timer_stop(&target->drain_timer);
    tum_listeners_close(&options->listeners);
    return status;
}

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};
enum { SIGNALS = TUM_COUNT_OF(handled_signals) };

static void start_signals(uv_signal_t handles[SIGNALS], uv_loop_t *loop, signal_target *target) {
    uv_timer_init(loop, &target->drain_timer);
    for (size_t i = 0; i < SIGNALS; i++) {
        uv_signal_init(loop, &handles[i]);
        handles[i].data = target;
        uv_signal_start(&handles[i], on_signal, handled_signals[i]);
    }
}

// libuv gives each signal its default action back, which would end the process, so they are blocked first. No other
// thread is left to take them.
static void close_signals(uv_signal_t handles[SIGNALS]) {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < SIGNALS; i++) sigaddset(&blocked, handled_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    for (size_t i = 0; i < SIGNALS; i++) uv_close((uv_handle_t *)&handles[i], NULL);
}

static int serve(serve_options *options, tum_host *host) {
    uv_loop_t loop;
    tum_network network;
    uv_signal_t signals[SIGNALS];
    uv_loop_init(&loop);
    tum_network_start(&network, &loop, host, options->network_threads);
    signal_target target = {.listeners = &options->listeners, .host = host};
    start_signals(signals, &loop, &target);

    int status = listen_and_serve(options, &network, &target);
    tum_checkpoint_worlds(host);
    // A session that is left is cooking a shape, which can't be interrupted and is no longer wanted.
    if (atomic_load(&host->sessions)) _exit(status);

    tum_destroy_worlds(host);
    tum_network_close(&network);
    close_signals(signals);
    uv_close((uv_handle_t *)&target.drain_timer, NULL);
    uv_run(&loop, UV_RUN_NOWAIT);
    uv_loop_close(&loop);
    return status;
}

static void stop_at_once(int number) {
    (void)number;
    _exit(TUM_EXIT_DONE);
}

int tum_serve_main(int argc, char **argv) {
    // Until the server listens, it has nothing to read again. The processes that recover worlds inherit this.
    signal(SIGHUP, SIG_IGN);
    serve_options options = read_options(argc, argv);
    tum_listeners_check(&options.listeners, &options.host);
    tum_check_cluster_flags(&options.worlds.cluster, &options.listeners, options.worlds.data.directory);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, stop_at_once); // while the scene loads
    signal(SIGINT, stop_at_once);
    fit_file_limit(&options.host.limits, options.worlds.data.directory, options.network_threads);

    int status;
    tum_host *host = tum_start_worlds(&options.host, &options.worlds, &status);
    if (host) status = serve(&options, host);
    tum_listeners_free(&options.listeners);
    return status;
}
