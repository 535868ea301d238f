// One run: connect every client, measure, then wait for the last commands and audit the mirrors.
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "clients/c/support.h"
#include "clients/cli/tool.h"
#include "clients/load/bot.h"

enum { CONNECTS_PER_ROUND = 16, EVENTS_PER_WAIT = 64 };
// The most commands sent at once. A tester that can't keep to its schedule must still read, and end on time.
enum { COMMANDS_PER_ROUND = 4096, COMMANDS_PER_READ = 16 };

// The tester sleeps between rounds of work and never blocks in epoll, so the server doesn't pay for waking it.
static const double round_s = 0.001;
static const double finish_timeout_s = 10;   // beyond a snapshot interval, for the last acknowledgements
static const double sample_interval_s = 0.1; // on average, for each verifier

// A world's tick at each end of the measured span, by the server's own clock.
typedef struct {
    tum_clock_sample ends[2];
    uint32_t count;
} tick_span;

typedef struct {
    tum_load_context context;
    tum_load_bot *bots;
    uint32_t bot_count;
    uint32_t started;      // bots that have begun to connect
    tick_span *spans;      // one for each world
    double schedule_s;     // when the first command was due; infinite until then
    uint64_t next_command; // counted over all clients
    double next_sample_s, next_check_s;
    bool shows_progress;
    double shown_s;      // when the progress line was last printed
    uint64_t start_tick; // of the first world, when measuring began
} run;

static double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

// Each client's commands are evenly spaced, and the clients take turns.
static double next_due_s(const run *r) {
    const tum_load_plan *plan = r->context.plan;
    return plan->commands ? r->schedule_s + (double)r->next_command / (plan->clients * plan->commands) : INFINITY;
}

// The schedule is open-loop: a slow server doesn't delay it, which avoids coordinated omission.
static void send_due_commands(run *r, double now_s, uint32_t max_commands) {
    const tum_load_plan *plan = r->context.plan;
    for (uint32_t sent = 0; sent < max_commands; sent++) {
        double due_s = next_due_s(r);
        if (due_s > now_s) return;
        tum_load_bot_command(&r->bots[r->next_command++ % plan->clients], due_s);
    }
}

static void serve_sockets(run *r) {
    struct epoll_event events[EVENTS_PER_WAIT];
    int count = EVENTS_PER_WAIT;
    for (uint32_t served = 0; count == EVENTS_PER_WAIT && served < r->bot_count; served += EVENTS_PER_WAIT) {
        count = epoll_wait(r->context.epoll, events, EVENTS_PER_WAIT, 0);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                tum_load_bot_serve(events[i].data.ptr);
            else
                tum_client_poll(r->context.target->control, 0);
            send_due_commands(r, tum_client_now_s(), COMMANDS_PER_READ);
        }
    }
}

static void check_quiet_sockets(run *r, double now_s) {
    if (now_s < r->next_check_s) return;
    r->next_check_s = now_s + 1;
    for (uint32_t i = 0; i < r->started; i++) tum_load_bot_check(&r->bots[i], now_s);
    tum_client_poll(r->context.target->control, 0);
}

static void show_progress(run *r, double now_s) {
    if (!r->shows_progress || now_s - r->shown_s < 0.5) return;
    const tum_load_context *context = &r->context;
    const tum_load_result *result = context->result;
    double elapsed_s = now_s - context->from_s;
    if (elapsed_s <= 0)
        fprintf(stderr, "\r%u of %u clients have joined\33[K", r->started - context->waiting, r->bot_count);
    else if (now_s < context->until_s)
        fprintf(stderr, "\r%3.0f s  %u clients  %.0f ticks/s  %.1f snapshots/s  p99 %.0f ms  %" PRIu64 " errors\33[K",
                elapsed_s, context->alive, (double)(context->first_world_tick - r->start_tick) / elapsed_s,
                (double)result->snapshots / result->clients / elapsed_s,
                fmax(tum_latencies_percentile(&result->ack, 0.99), 0), result->errors);
    r->shown_s = now_s;
}

static void run_round(run *r) {
    double start_s = tum_client_now_s();
    send_due_commands(r, start_s, COMMANDS_PER_ROUND);
    serve_sockets(r);
    check_quiet_sockets(r, start_s);
    show_progress(r, start_s);
    double spare_s = start_s + round_s - tum_client_now_s();
    if (spare_s > 0) nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * spare_s)}, NULL);
}

// A round takes longer as the crowd grows, so each connects more. Commands start only once all have joined.
static void join(run *r) {
    double progress_s = tum_client_now_s();
    while (!tum_interrupted && (r->started < r->bot_count || r->context.waiting) &&
           tum_client_now_s() - progress_s < TUM_LOAD_JOIN_TIMEOUT_S) {
        uint32_t wanted = r->started + CONNECTS_PER_ROUND + r->started / CONNECTS_PER_ROUND;
        while (r->started < wanted && r->started < r->bot_count) tum_load_bot_connect(&r->bots[r->started++]);
        uint32_t waiting = r->context.waiting;
        uint64_t snapshots = r->context.initial_snapshots;
        run_round(r);
        if (r->context.waiting != waiting || r->context.initial_snapshots != snapshots || r->started < r->bot_count)
            progress_s = tum_client_now_s();
    }

    tum_client_error late;
    tum_client_fail(&late, "timeout", "the first view was incomplete, and no snapshot came within %d s",
                    TUM_LOAD_JOIN_TIMEOUT_S);
    for (uint32_t i = 0; i < r->bot_count && !tum_interrupted; i++)
        if (r->bots[i].client && !r->bots[i].has_full_view) tum_load_bot_drop(&r->bots[i], &late);
}

static void on_tick(void *user, const tum_data *result, const tum_client_error *error) {
    (void)error;
    tick_span *span = user;
    assert(span->count < 2);
    span->ends[span->count++] = (tum_clock_sample){.time_s = tum_data_number(tum_data_get(result, "time")),
                                                   .tick = tum_data_number(tum_data_get(result, "tick"))};
}

static void ask_ticks(run *r) {
    for (uint32_t i = 0; i < r->context.plan->worlds; i++) {
        const char *copy = tum_load_copy_name(r->context.target, i);
        if (!tum_client_request(r->context.target->control, on_tick, &r->spans[i], "ping", "{world: %s}", copy))
            on_tick(&r->spans[i], NULL, NULL);
    }
}

static double slowest_tick_rate(const run *r) {
    double slowest = INFINITY;
    for (const tick_span *span = r->spans; span < r->spans + r->context.plan->worlds; span++) {
        double rate = (span->ends[1].tick - span->ends[0].tick) / (span->ends[1].time_s - span->ends[0].time_s);
        if (!(rate >= 0)) return NAN;
        slowest = fmin(slowest, rate);
    }
    return slowest;
}

// At random moments, so that the samples can't keep missing the ticks that have snapshots.
static void sample_mirrors(run *r, double now_s) {
    if (now_s < r->next_sample_s) return;
    r->next_sample_s = now_s + sample_interval_s * (0.5 + erand48(r->context.random));
    for (uint32_t i = 0; i < r->context.plan->verifiers && i < r->bot_count; i++)
        if (r->bots[i].verifier) tum_load_verifier_sample(r->bots[i].verifier);
}

// Clients reconnect in turn. One that is still joining is skipped.
static void churn(run *r, double now_s, uint64_t *turns) {
    const tum_load_plan *plan = r->context.plan;
    for (int i = 0; i < CONNECTS_PER_ROUND && (double)(*turns + 1) <= (now_s - r->context.from_s) * plan->churn; i++) {
        tum_load_bot *bot = &r->bots[plan->clients - 1 - (*turns)++ % plan->clients];
        if (bot->client && !bot->has_full_view) continue;
        tum_load_bot_disconnect(bot);
        tum_load_bot_connect(bot);
        r->context.result->reconnects++;
    }
}

static void measure(run *r) {
    tum_load_context *context = &r->context;
    double cpu_s = cpu_seconds();
    double now_s = tum_client_now_s();
    r->schedule_s = now_s;
    context->from_s = now_s;
    context->until_s = now_s + context->plan->seconds;
    r->start_tick = context->first_world_tick;
    ask_ticks(r);

    uint64_t turns = 0;
    while (now_s < context->until_s && context->alive && !tum_interrupted) {
        sample_mirrors(r, now_s);
        churn(r, now_s, &turns);
        run_round(r);
        now_s = tum_client_now_s();
    }

    context->until_s = fmin(context->until_s, tum_client_now_s());
    ask_ticks(r);
    context->result->seconds = context->until_s - context->from_s;
    context->result->cpu_share = (cpu_seconds() - cpu_s) / (tum_client_now_s() - context->from_s);
}

static bool is_auditing(const run *r) {
    for (uint32_t i = 0; i < r->context.plan->verifiers && i < r->bot_count; i++)
        if (r->bots[i].verifier && tum_load_verifier_is_auditing(r->bots[i].verifier)) return true;
    return false;
}

static bool has_every_tick(const run *r) { return r->spans[r->context.plan->worlds - 1].count == 2; }

// Waits for the last measured commands, with the load still on so that they meet the same conditions as the rest.
// Audits are heavy, and so come after them.
static void finish(run *r) {
    double deadline_s = tum_client_now_s() + finish_timeout_s + 1 / r->context.plan->rate;
    do run_round(r);
    while ((r->context.unacknowledged || !has_every_tick(r)) && tum_client_now_s() < deadline_s);

    tum_client_error late;
    tum_client_fail(&late, "timeout", "the server had not caught up %g s after the end", finish_timeout_s);
    if (!has_every_tick(r)) tum_client_disconnect(r->context.target->control, &late);

    for (uint32_t i = 0; i < r->context.plan->verifiers && i < r->bot_count; i++)
        if (r->bots[i].verifier && r->bots[i].has_full_view)
            tum_load_verifier_audit(r->bots[i].verifier, r->bots[i].body);
    while (is_auditing(r) && tum_client_now_s() < deadline_s + 1 / r->context.plan->rate) run_round(r);
    if (r->context.unacknowledged || is_auditing(r)) tum_load_count_error(r->context.result, &late);
}

void tum_load_run(const tum_load_plan *plan, const tum_load_target *target, tum_load_result *result) {
    run r = {
        .context = {.plan = plan,
                    .target = target,
                    .result = result,
                    .epoll = epoll_create1(EPOLL_CLOEXEC),
                    .from_s = INFINITY,
                    .until_s = INFINITY,
                    .random = {1, 2, 3}},
        .bot_count = plan->clients + plan->stalled,
        .schedule_s = INFINITY,
        .shows_progress = isatty(STDERR_FILENO),
    };
    if (r.context.epoll < 0) tum_exit(TUM_EXIT_FAILED, "can't watch sockets: %s", strerror(errno));
    epoll_ctl(r.context.epoll, EPOLL_CTL_ADD, tum_client_socket(target->control),
              &(struct epoll_event){.events = EPOLLIN});
    r.spans = tum_client_alloc(plan->worlds, sizeof *r.spans);
    r.bots = tum_client_alloc(r.bot_count, sizeof *r.bots);
    for (uint32_t i = 0; i < r.bot_count; i++) r.bots[i] = (tum_load_bot){.context = &r.context, .index = i};
    result->clients = plan->clients;

    join(&r);
    measure(&r);
    finish(&r);

    result->tick_rate = slowest_tick_rate(&r);
    if (isnan(result->tick_rate) && tum_client_is_lost(target->control) && !result->dropped)
        tum_load_count_error(result, tum_client_last_error(target->control));
    if (r.shows_progress) fputs("\r\33[K", stderr);
    for (uint32_t i = 0; i < r.bot_count; i++) tum_load_bot_disconnect(&r.bots[i]);
    close(r.context.epoll);
    free(r.bots);
    free(r.spans);
}
