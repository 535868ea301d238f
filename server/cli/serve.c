#include "server/cli/serve.h"

#include <sys/resource.h>
#include <unistd.h>

#include "server/cli/doors.h"
#include "server/cli/worlds.h"
#include "server/hosting/log.h"

enum { SPARE_FILES = 256 };

typedef struct {
    tum_host_options host;
    tum_store_options store;
    const char *scene;
    tum_doors doors;
} serve_options;

static serve_options read_options(int argc, char **argv) {
    static const char *const guest_roles[] = {"none", "spectator", "player", "admin", NULL};
    static const char *const log_formats[] = {"text", "json", NULL};
    serve_options options = {
        .host.limits = tum_default_limits(), .doors = TUM_DEFAULT_DOORS, .store = TUM_DEFAULT_STORE_OPTIONS};
    tum_compute compute = tum_default_compute();
    uint32_t guest = TUM_ROLE_NONE, log_format = TUM_LOG_TEXT;
#define LIMIT_OPTION(key, fallback, low, high, meaning)                                                                \
    {#key, "N", meaning, .number = &options.host.limits.key, .least = (low), .most = (high)},
    const tum_option table[] = {
        TUM_DOOR_OPTIONS(&options.doors),
        {"guest", "ROLE", "The role of a client that has no token.", .choice = &guest, .choices = guest_roles},
        TUM_STORE_OPTIONS(&options.store),
        {"log-format", "FORMAT", "Of the log, on standard error.", .choice = &log_format, .choices = log_formats},
        TUM_COMPUTE_OPTIONS(&compute),
        TUM_LIMITS(LIMIT_OPTION)};
    options.scene =
        tum_parse_command(&(tum_command){"serve", "[SCENE]", "Serves SCENE, or an empty world, as the world \"main\".",
                                         table, TUM_COUNT_OF(table), true},
                          argc, argv);
    options.host.threads = compute.threads;
    options.host.simd = tum_chosen_simd(&compute);
    options.host.guest = (tum_role)guest;
    tum_set_log_format((tum_log_format)log_format);
    return options;
}

// Out of files, libuv drops new connections without a word, so the limit on connections must come first.
static void fit_file_limit(tum_limits *limits, bool stores_worlds) {
    uint32_t spare = SPARE_FILES + (stores_worlds ? limits->max_worlds : 0);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur >= limits->max_connections + spare) return;
    limits->max_connections =
        files.rlim_cur > 2 * spare ? (uint32_t)files.rlim_cur - spare : (uint32_t)files.rlim_cur / 2;
    tum_log(TUM_LOG_WARNING, "the system's limit on open files allows only %u connections", limits->max_connections);
}

static void on_signal(uv_signal_t *handle, int number) {
    if (number == SIGHUP) {
        tum_reload_doors(handle->data);
        return;
    }
    tum_log(TUM_LOG_INFO, "shutting down on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    uv_stop(handle->loop);
}

// Runs the loop until a signal stops it.
static int listen_and_serve(serve_options *options, tum_network *network) {
    int status = tum_open_doors(&options->doors, network);
    if (status == TUM_EXIT_DONE) uv_run(network->loop, UV_RUN_DEFAULT);
    tum_close_doors(&options->doors);
    return status;
}

static int serve(serve_options *options, tum_host *host) {
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    uv_signal_t signals[TUM_COUNT_OF(numbers)];
    uv_loop_t loop;
    tum_network network;
    uv_loop_init(&loop);
    tum_network_start(&network, &loop, host);
    for (size_t i = 0; i < TUM_COUNT_OF(signals); i++) {
        uv_signal_init(&loop, &signals[i]);
        signals[i].data = &options->doors;
        uv_signal_start(&signals[i], on_signal, numbers[i]);
    }
    int status = listen_and_serve(options, &network);
    tum_settle_worlds(host);
    // Cooking can't be interrupted, and its result is no longer wanted.
    if (atomic_load(&host->sessions)) _exit(status);

    tum_end_worlds(host);
    tum_network_close(&network);
    // libuv gives a signal its default action back, which would end the process. No other thread is left to take it.
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < TUM_COUNT_OF(numbers); i++) sigaddset(&blocked, numbers[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    for (size_t i = 0; i < TUM_COUNT_OF(signals); i++) uv_close((uv_handle_t *)&signals[i], NULL);
    uv_run(&loop, UV_RUN_NOWAIT);
    uv_loop_close(&loop);
    return status;
}

static void stop_at_once(int number) {
    (void)number;
    _exit(TUM_EXIT_DONE);
}

int tum_serve_main(int argc, char **argv) {
    // Until the server listens it has read no certificate. A process that recovers a world inherits this.
    signal(SIGHUP, SIG_IGN);
    serve_options options = read_options(argc, argv);
    tum_check_doors(&options.doors, &options.host);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, stop_at_once); // while the scene loads
    signal(SIGINT, stop_at_once);
    fit_file_limit(&options.host.limits, options.store.directory);
    int status;
    tum_host *host = tum_start_worlds(&options.host, &options.store, options.scene, &status);
    return host ? serve(&options, host) : status;
}
