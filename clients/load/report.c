#include "clients/load/report.h"

#include <inttypes.h>
#include <math.h>

#include "clients/cli/json.h"
#include "clients/cli/tool.h"

// Past either of these, the tester itself is the bottleneck.
static const double max_cpu_share = 0.9;
static const double max_late_ms = 20;

// The server must reach these shares of the intended rates.
static const double min_tick_share = 0.98;
static const double min_snapshot_share = 0.95;

static double per_client_second(const tum_load_result *result, uint64_t total) {
    return total ? (double)total / result->clients / result->seconds : 0;
}

static double bits_per_body(const tum_load_result *result) {
    return result->body_updates ? 8 * (double)result->bytes / (double)result->body_updates : NAN;
}

static double p99_ms(const tum_latencies *latencies) { return tum_latencies_percentile(latencies, 0.99); }

bool tum_load_was_bottleneck(const tum_load_result *result) {
    return result->cpu_share > max_cpu_share || p99_ms(&result->late) > max_late_ms;
}

const char *tum_load_shortfall(const tum_load_result *result, const tum_load_plan *plan, double tick_rate,
                               double max_p99_ms) {
    if (result->dropped) return "clients were dropped";
    if (result->errors) return "there were errors";

    // Ticks and snapshots are counted whole, so the measured span may hold one fewer than their rate implies.
    double slack = 1 / result->seconds;
    if (!(result->tick_rate + slack >= min_tick_share * tick_rate)) return "the tick rate fell";
    if (per_client_second(result, result->snapshots) + slack < min_snapshot_share * fmin(plan->rate, tick_rate))
        return "snapshots were skipped";
    return p99_ms(&result->ack) > max_p99_ms ? "commands took too long" : NULL;
}

void tum_load_print_table(const tum_load_result *result, const tum_load_plan *plan, double tick_rate) {
    printf("clients          %u for %.1f s, %s snapshots", result->clients, result->seconds,
           plan->packed ? "packed" : "plain");
    if (plan->worlds > 1) printf(", in %u worlds", plan->worlds);
    if (plan->stalled) printf(", beside %u stalled", plan->stalled);
    if (plan->churn) printf(", with %" PRIu64 " reconnects", result->reconnects);
    printf("\ndropped          %" PRIu64 "\nerrors           %" PRIu64 "\n", result->dropped, result->errors);
    if (!isnan(result->tick_rate))
        printf("tick rate        %.1f of %g a second%s\n", result->tick_rate, tick_rate,
               plan->worlds > 1 ? " in the slowest world" : "");
    printf("snapshots        %.1f of %g a second, per client\n", per_client_second(result, result->snapshots),
           fmin(plan->rate, tick_rate));
    printf("received         %.1f kB a second, per client\n", per_client_second(result, result->bytes) / 1000);
    if (result->body_updates) printf("per body update  %.1f bits\n", bits_per_body(result));
    if (result->ack.count)
        printf("command to ack   %.1f ms median, %.1f ms p99, %.1f ms max\n",
               tum_latencies_percentile(&result->ack, 0.5), p99_ms(&result->ack), result->ack.max_ms);
    if (plan->verifiers)
        printf("mirrors          %" PRIu64 " wrong of %" PRIu64 " comparisons with the server\n", result->mismatches,
               result->verified);
    printf("tester           %.0f%% of a core", 100 * result->cpu_share);
    if (result->late.count) printf(", commands sent %.1f ms late at p99", p99_ms(&result->late));
    puts(tum_load_was_bottleneck(result) ? ": THE BOTTLENECK" : "");
}

// `before` holds the key and any punctuation. An unknown figure is null.
static void print_figure(const char *before, double figure) {
    fputs(before, stdout);
    tum_json_print_number(stdout, round(figure * 1000) / 1000);
}

void tum_load_print_json(const tum_load_result *result, const tum_load_plan *plan) {
    printf("\"clients\": %u, \"dropped\": %" PRIu64 ", \"errors\": %" PRIu64, result->clients, result->dropped,
           result->errors);
    print_figure(", \"tick_rate\": ", result->tick_rate);
    print_figure(", \"snapshots_per_second\": ", per_client_second(result, result->snapshots));
    print_figure(", \"bytes_per_second\": ", per_client_second(result, result->bytes));
    print_figure(", \"bits_per_body\": ", bits_per_body(result));
    print_figure(", \"ack_ms\": {\"p50\": ", tum_latencies_percentile(&result->ack, 0.5));
    print_figure(", \"p99\": ", p99_ms(&result->ack));
    print_figure(", \"max\": ", tum_latencies_percentile(&result->ack, 1));
    print_figure("}, \"seconds\": ", result->seconds);
    printf(", \"worlds\": %u, \"stalled\": %u, \"reconnects\": %" PRIu64, plan->worlds, plan->stalled,
           result->reconnects);
    printf(", \"verified\": %" PRIu64 ", \"mismatches\": %" PRIu64, result->verified, result->mismatches);
    print_figure(", \"tester\": {\"cpu\": ", result->cpu_share);
    print_figure(", \"late_p99_ms\": ", p99_ms(&result->late));
    printf(", \"bottleneck\": %s}", tum_load_was_bottleneck(result) ? "true" : "false");
}

void tum_load_log_trial(const tum_load_result *result, const char *shortfall) {
    fprintf(stderr, "%6u clients  %5.1f ticks/s  %5.1f snapshots/s  p99 %6.1f ms  %s\n", result->clients,
            result->tick_rate, per_client_second(result, result->snapshots), fmax(p99_ms(&result->ack), 0),
            shortfall ? shortfall : "holds");
}

void tum_load_log_problems(const tum_load_result *result) {
    if (result->dropped) tum_warn("the first drop: %s: %s", result->first_drop.code, result->first_drop.message);
    if (result->errors) tum_warn("the first error: %s: %s", result->first_error.code, result->first_error.message);
    if (tum_load_was_bottleneck(result))
        tum_warn("the tester was the bottleneck at %u clients (%.0f%% of a core, commands %.0f ms late at p99), so the "
                 "server may do better; give the tester a core of its own, or share the clients among several",
                 result->clients, 100 * result->cpu_share, fmax(p99_ms(&result->late), 0));
}
