// tumble-load: plays many clients against a server and reports how it held up.
#include <math.h>
#include <stdio.h>
#include <sys/resource.h>

#include "clients/c/support.h"
#include "clients/cli/tool.h"
#include "clients/load/report.h"

static const char usage[] =
    "Usage: tumble-load [FLAG...]\n"
    "\n"
    "Plays many clients against a Tumble server and reports how it held up. Each client subscribes, and\n"
    "pushes its avatar or one dynamic body on a fixed schedule. This changes the world.\n"
    "\n"
    "  --clients N         (default 100)\n"
    "  --seconds S         how long to measure, once every client has a snapshot (default 10)\n"
    "  --rate N            snapshots a second for each client (default 20)\n"
    "  --commands N        commands a second from each client (default 20)\n"
    "  --format FORMAT     plain or packed (default plain)\n"
    "  --radius R          see only R metres around the pushed body (default: everything)\n"
    "  --stalled K         add K clients that subscribe and then stop reading\n"
    "  --worlds N          spread the clients over the world and N - 1 copies, made for the run\n"
    "  --churn N           reconnect N clients a second\n"
    "  --verify K          K clients decode fully and check their mirrors (default 4)\n"
    "  --find-max          raise the client count until the tick rate or latency fails\n"
    "  --max-clients N     where --find-max stops (default 10000)\n"
    "  --max-p99 MS        the latency at which it fails (default: 50 more than the snapshot interval)\n"
    "  --json              print JSON in place of the table\n";

enum {
    FLAG_CLIENTS = TUM_FLAG_OWN,
    FLAG_SECONDS,
    FLAG_RATE,
    FLAG_COMMANDS,
    FLAG_FORMAT,
    FLAG_RADIUS,
    FLAG_STALLED,
    FLAG_WORLDS,
    FLAG_CHURN,
    FLAG_VERIFY,
    FLAG_FIND_MAX,
    FLAG_MAX_CLIENTS,
    FLAG_MAX_P99,
    FLAG_JSON,
};
enum { MAX_CLIENTS = 100000, MAX_WORLDS = 10000, SPARE_FILES = 16 };

static const struct option flags[] = {
    {"clients", required_argument, NULL, FLAG_CLIENTS},
    {"seconds", required_argument, NULL, FLAG_SECONDS},
    {"rate", required_argument, NULL, FLAG_RATE},
    {"commands", required_argument, NULL, FLAG_COMMANDS},
    {"format", required_argument, NULL, FLAG_FORMAT},
    {"radius", required_argument, NULL, FLAG_RADIUS},
    {"stalled", required_argument, NULL, FLAG_STALLED},
    {"worlds", required_argument, NULL, FLAG_WORLDS},
    {"churn", required_argument, NULL, FLAG_CHURN},
    {"verify", required_argument, NULL, FLAG_VERIFY},
    {"find-max", no_argument, NULL, FLAG_FIND_MAX},
    {"max-clients", required_argument, NULL, FLAG_MAX_CLIENTS},
    {"max-p99", required_argument, NULL, FLAG_MAX_P99},
    {"json", no_argument, NULL, FLAG_JSON},
    TUM_SHARED_FLAGS,
    {0},
};

typedef struct {
    tum_load_plan plan;
    bool finds_max, json;
    uint32_t max_clients;
    double max_p99_ms; // 0 for the default
} arguments;

static bool is_packed(const char *format) {
    if (strcmp(format, "plain") != 0 && strcmp(format, "packed") != 0)
        tum_exit(TUM_EXIT_USAGE, "--format: got %s; want plain or packed", tum_quote(tum_text_of(format)).text);
    return !strcmp(format, "packed");
}

static arguments read_flags(int argc, char **argv) {
    arguments args = {.plan = {.clients = 100, .verifiers = 4, .worlds = 1, .seconds = 10, .rate = 20, .commands = 20},
                      .max_clients = 10000};
    tum_load_plan *plan = &args.plan;
    for (const struct option *flag; (flag = tum_next_flag(argc, argv, flags, usage, &plan->connection));) {
        switch (flag->val) {
        case FLAG_CLIENTS: plan->clients = tum_flag_count(flag, 1, MAX_CLIENTS); break;
        case FLAG_SECONDS: plan->seconds = tum_flag_number(flag, 0.1, 7 * 86400); break;
        case FLAG_RATE: plan->rate = tum_flag_number(flag, 0.1, 1000); break;
        case FLAG_COMMANDS: plan->commands = tum_flag_number(flag, 0, 10000); break;
        case FLAG_FORMAT: plan->packed = is_packed(optarg); break;
        case FLAG_RADIUS: plan->radius = tum_flag_number(flag, 0.001, 1e7); break;
        case FLAG_STALLED: plan->stalled = tum_flag_count(flag, 0, MAX_CLIENTS); break;
        case FLAG_WORLDS: plan->worlds = tum_flag_count(flag, 1, MAX_WORLDS); break;
        case FLAG_CHURN: plan->churn = tum_flag_number(flag, 0, 10000); break;
        case FLAG_VERIFY: plan->verifiers = tum_flag_count(flag, 0, MAX_CLIENTS); break;
        case FLAG_FIND_MAX: args.finds_max = true; break;
        case FLAG_MAX_CLIENTS: args.max_clients = tum_flag_count(flag, 1, MAX_CLIENTS); break;
        case FLAG_MAX_P99: args.max_p99_ms = tum_flag_number(flag, 0.001, 1e6); break;
        default: args.json = true;
        }
    }
    if (optind < argc)
        tum_exit(TUM_EXIT_USAGE, "unexpected %s; see tumble-load --help", tum_quote(tum_text_of(argv[optind])).text);
    if (args.finds_max && plan->clients > args.max_clients) plan->clients = args.max_clients;
    return args;
}

// Each client takes a file descriptor.
static void raise_file_limit(arguments *args) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files)) return;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    rlim_t others = (rlim_t)args->plan.stalled + SPARE_FILES;
    if (files.rlim_max < others + args->plan.clients)
        tum_exit(TUM_EXIT_FAILED, "that many clients need %ju open files, and the limit (ulimit -Hn) is %ju",
                 (uintmax_t)(others + args->plan.clients), (uintmax_t)files.rlim_max);
    if (files.rlim_max - others < args->max_clients) args->max_clients = (uint32_t)(files.rlim_max - others);
}

// A world that moves is timed by two nodes' clocks, so on a cluster the tick rate is by the tester's instead.
static void run_plan(const tum_load_plan *plan, const tum_load_target *target, tum_load_result *result) {
    memset(target->spans, 0, plan->worlds * sizeof *target->spans);
    tum_load_run(plan, target, result);
    if (!target->control->follow) return;
    result->tick_rate = NAN;
    for (const tum_load_span *span = target->spans; span < target->spans + plan->worlds; span++) {
        double rate = (span->last.tick - span->first.tick) / (span->last.time_s - span->first.time_s);
        result->tick_rate = fmin(result->tick_rate, rate);
    }
}

static int run_once(const arguments *args, const tum_load_target *target) {
    tum_load_result result = {0};
    run_plan(&args->plan, target, &result);
    if (args->json) {
        putchar('{');
        tum_load_print_json(&result, &args->plan);
        puts("}");
    } else {
        tum_load_print_table(&result, &args->plan, target->tick_rate);
    }
    tum_load_log_problems(&result);
    return result.dropped || result.errors || tum_interrupted ? TUM_EXIT_FAILED : 0;
}

// Doubles the count until it fails, then halves the gap until it is within a tenth.
static int find_max(const arguments *args, const tum_load_target *target) {
    tum_load_plan plan = args->plan;
    double max_p99_ms = args->max_p99_ms ? args->max_p99_ms : 50 + 1000 / fmin(plan.rate, target->tick_rate);
    tum_load_result passed = {0}; // the largest run that the server carried
    tum_load_result failed = {0}; // the smallest that it didn't
    const char *limit = "nothing was tried";
    for (;;) {
        tum_load_result result = {0};
        run_plan(&plan, target, &result);
        if (tum_interrupted) return TUM_EXIT_FAILED;
        const char *shortfall = tum_load_shortfall(&result, &plan, target->tick_rate, max_p99_ms);
        tum_load_log_trial(&result, shortfall);
        if (shortfall) {
            failed = result;
            limit = tum_load_was_bottleneck(&result) ? "the tester was the bottleneck" : shortfall;
        } else {
            passed = result;
        }

        if (result.mismatches || tum_client_is_lost(target->control) || passed.clients == args->max_clients) break;
        if (failed.clients && failed.clients - passed.clients <= 1 + passed.clients / 10) break;
        plan.clients = failed.clients ? (passed.clients + failed.clients) / 2 : 2 * passed.clients;
        if (plan.clients > args->max_clients) plan.clients = args->max_clients;
    }

    const tum_load_result *shown = passed.clients ? &passed : &failed;
    if (args->json) {
        printf("{\"max_clients\": %u, \"limit\": \"%s\", ", passed.clients, limit);
        tum_load_print_json(shown, &plan);
        puts("}");
    } else {
        printf("most clients     %u; beyond that, %s\n", passed.clients, limit);
        tum_load_print_table(shown, &plan, target->tick_rate);
    }
    tum_load_log_problems(&failed);
    return passed.clients && !failed.mismatches && !tum_client_is_lost(target->control) ? 0 : TUM_EXIT_FAILED;
}

int main(int argc, char **argv) {
    arguments args = read_flags(argc, argv);
    raise_file_limit(&args);
    tum_catch_interrupts();
    tum_load_target target = {0};
    int status = tum_load_target_prepare(&target, &args.plan);
    if (!status) status = args.finds_max ? find_max(&args, &target) : run_once(&args, &target);
    tum_load_target_release(&target);
    return tum_finish_output(status);
}
