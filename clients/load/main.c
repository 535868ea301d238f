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
} request;

static bool is_packed(const char *format) {
    if (strcmp(format, "plain") != 0 && strcmp(format, "packed") != 0)
        tum_exit(TUM_EXIT_USAGE, "--format: got %s; want plain or packed", tum_quote(tum_text_of(format)).text);
    return !strcmp(format, "packed");
}

static request read_flags(int argc, char **argv) {
    request asked = {.plan = {.clients = 100, .verifiers = 4, .worlds = 1, .seconds = 10, .rate = 20, .commands = 20},
                     .max_clients = 10000};
    tum_load_plan *plan = &asked.plan;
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
        case FLAG_FIND_MAX: asked.finds_max = true; break;
        case FLAG_MAX_CLIENTS: asked.max_clients = tum_flag_count(flag, 1, MAX_CLIENTS); break;
        case FLAG_MAX_P99: asked.max_p99_ms = tum_flag_number(flag, 0.001, 1e6); break;
        default: asked.json = true;
        }
    }
    if (optind < argc)
        tum_exit(TUM_EXIT_USAGE, "unexpected %s; see tumble-load --help", tum_quote(tum_text_of(argv[optind])).text);
    if (asked.finds_max && plan->clients > asked.max_clients) plan->clients = asked.max_clients;
    return asked;
}

// Each client takes a file descriptor.
static void make_room(request *asked) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files)) return;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    rlim_t others = (rlim_t)asked->plan.stalled + SPARE_FILES;
    if (files.rlim_max < others + asked->plan.clients)
        tum_exit(TUM_EXIT_FAILED, "that many clients need %ju open files, and the limit (ulimit -Hn) is %ju",
                 (uintmax_t)(others + asked->plan.clients), (uintmax_t)files.rlim_max);
    if (files.rlim_max - others < asked->max_clients) asked->max_clients = (uint32_t)(files.rlim_max - others);
}

static int run_once(const request *asked, const tum_load_stage *stage) {
    tum_load_result result = {0};
    tum_load_run(&asked->plan, stage, &result);
    if (asked->json) {
        putchar('{');
        tum_load_print_json(&result, &asked->plan);
        puts("}");
    } else {
        tum_load_print_table(&result, &asked->plan, stage->tick_rate);
    }
    tum_load_log_trouble(&result);
    return result.dropped || result.errors || tum_interrupted ? TUM_EXIT_FAILED : 0;
}

// Doubles the count until it fails, then halves the gap until it is within a tenth.
static int find_max(const request *asked, const tum_load_stage *stage) {
    tum_load_plan plan = asked->plan;
    double max_p99_ms = asked->max_p99_ms ? asked->max_p99_ms : 50 + 1000 / fmin(plan.rate, stage->tick_rate);
    tum_load_result held = {0}, failed = {0};
    const char *limit = "nothing was tried";
    for (;;) {
        tum_load_result result = {0};
        tum_load_run(&plan, stage, &result);
        if (tum_interrupted) return TUM_EXIT_FAILED;
        const char *shortfall = tum_load_shortfall(&result, &plan, stage->tick_rate, max_p99_ms);
        tum_load_log_trial(&result, shortfall);
        *(shortfall ? &failed : &held) = result;
        if (shortfall) limit = tum_load_was_bottleneck(&result) ? "the tester was the bottleneck" : shortfall;
        if (result.mismatches || tum_client_is_lost(stage->control) || held.clients == asked->max_clients) break;
        if (failed.clients && failed.clients - held.clients <= 1 + held.clients / 10) break;
        plan.clients = failed.clients ? (held.clients + failed.clients) / 2 : 2 * held.clients;
        if (plan.clients > asked->max_clients) plan.clients = asked->max_clients;
    }
    const tum_load_result *shown = held.clients ? &held : &failed;
    if (asked->json) {
        printf("{\"max_clients\": %u, \"limit\": \"%s\", ", held.clients, limit);
        tum_load_print_json(shown, &plan);
        puts("}");
    } else {
        printf("most clients     %u; beyond that, %s\n", held.clients, limit);
        tum_load_print_table(shown, &plan, stage->tick_rate);
    }
    tum_load_log_trouble(&failed);
    return held.clients && !failed.mismatches && !tum_client_is_lost(stage->control) ? 0 : TUM_EXIT_FAILED;
}

int main(int argc, char **argv) {
    request asked = read_flags(argc, argv);
    make_room(&asked);
    tum_catch_interrupts();
    tum_load_stage stage = {0};
    int status = tum_load_stage_set(&stage, &asked.plan);
    if (!status) status = asked.finds_max ? find_max(&asked, &stage) : run_once(&asked, &stage);
    tum_load_stage_strike(&stage);
    return tum_finish_output(status);
}
