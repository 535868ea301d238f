#include "server/cli/run.h"

#include <errno.h>
#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/cli/options.h"
#include "server/cli/scene_file.h"
#include "server/cli/trace.h"
#include "server/system/clock.h"

enum { PROGRESS_NS = 200 * TUM_MILLISECOND, MAX_SAMPLES = 1 << 20 };

typedef struct {
    tum_compute_options compute;
    uint32_t ticks, every;
    uint32_t predicted_cores; // or 0
    const char *scene, *trace;
    bool json;
} run_options;

typedef struct {
    uint64_t total_ns, max_ns, phase_ns[TUM_PHASES];
    uint64_t work_ns, critical_ns; // in a prediction: on one core, and on any number
    TUM_ARRAY(uint64_t) samples;   // every step's time; of a very long run, evenly spread
} timings;

// ---- Prediction

// By the thread's processor time, so that other programs don't lengthen a task.
static tum_work_log work_log = {.now_ns = tum_thread_time_ns};

static uint64_t predicted_now_ns(void) { return tum_predicted_now_ns(&work_log); }

// ---- Stepping

static void time_step(tum_instance *instance, timings *times, bool is_sampled) {
    tum_world *world = instance->world;
    const tum_work_log before = work_log;
    uint64_t start = instance->config->now_ns();
    tum_world_step(world);
    uint64_t took = instance->config->now_ns() - start;
    uint64_t serial_ns = took - (work_log.predicted_ns - before.predicted_ns);
    times->work_ns += serial_ns + (work_log.work_ns - before.work_ns);
    times->critical_ns += serial_ns + (work_log.critical_ns - before.critical_ns);
    times->total_ns += took;
    if (took > times->max_ns) times->max_ns = took;
    if (is_sampled) array_push(&times->samples, took);
    tum_world_stats stats = tum_world_statistics(world);
    for (uint32_t i = 0; i < TUM_PHASES; i++) times->phase_ns[i] += stats.phase_ns[i];
}

// Returns false, with errno, if the trace can't be written.
static bool step_all(const run_options *options, tum_instance *instance, FILE *trace, timings *times) {
    bool shows_progress = isatty(STDERR_FILENO);
    bool ok = !trace || tum_trace_write(trace, instance->world, instance->config->pool);
    uint64_t next_progress = tum_now_ns() + PROGRESS_NS;
    uint32_t sample_interval = options->ticks / MAX_SAMPLES + 1;

    for (uint32_t done = 0; ok && done < options->ticks;) {
        time_step(instance, times, done % sample_interval == 0);
        done++;
        if (trace && (done % options->every == 0 || done == options->ticks))
            ok = tum_trace_write(trace, instance->world, instance->config->pool);

        if (!shows_progress || tum_now_ns() < next_progress) continue;
        next_progress = tum_now_ns() + PROGRESS_NS;
        fprintf(stderr, "\rtick %u of %u, %.3f ms a step\033[K", done, options->ticks,
                (double)times->total_ns / done / TUM_MILLISECOND);
    }
    if (shows_progress) fputs("\r\033[K", stderr);
    return ok;
}

static int compare_times(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

// By nearest rank, of sorted samples.
static double percentile_ms(const timings *times, uint32_t percent) {
    uint32_t count = times->samples.count;
    uint32_t rank = (count * percent + 99) / 100;
    return count ? (double)times->samples.items[rank - 1] / TUM_MILLISECOND : 0;
}

static void report(const run_options *options, tum_instance *instance, timings *times) {
    if (times->samples.count) qsort(times->samples.items, times->samples.count, sizeof(uint64_t), compare_times);
    double to_mean_ms = 1.0 / u32_max(options->ticks, 1) / TUM_MILLISECOND;
    double mean = (double)times->total_ns * to_mean_ms;
    double median = percentile_ms(times, 50);
    double p99 = percentile_ms(times, 99);
    double max = (double)times->max_ns / TUM_MILLISECOND;

    double work = (double)times->work_ns * to_mean_ms;
    double critical = (double)times->critical_ns * to_mean_ms;

    tum_world_stats stats = tum_world_statistics(instance->world);
    const char *simd = tum_simd_names[instance->config->simd];
    tum_printed_hash hash = tum_format_hash(tum_instance_hash(instance));
    if (stats.dropped_pairs)
        tum_print_error(0, "%llu pairs were left out, in crowds past the cap on pairs per body",
                        (unsigned long long)stats.dropped_pairs);

    if (!options->json) {
        printf("%u ticks of %u bodies (%u awake) on %u threads, %s\nhash   %s\n", options->ticks, stats.bodies,
               stats.awake, options->compute.threads, simd, hash.text);
        if (options->predicted_cores)
            printf("work   %.3f ms, critical path %.3f; the times below are predicted for %u cores\n", work, critical,
                   options->predicted_cores);
        printf("step   mean %.3f ms, p50 %.3f, p99 %.3f, max %.3f\n", mean, median, p99, max);
        for (uint32_t i = 0; i < TUM_PHASES; i++)
            printf("  %-14s %8.3f ms\n", tum_phase_names[i], (double)times->phase_ns[i] * to_mean_ms);
        return;
    }

    json_t *phases = json_object();
    for (uint32_t i = 0; i < TUM_PHASES; i++)
        json_object_set_new(phases, tum_phase_names[i], json_real((double)times->phase_ns[i] * to_mean_ms));
    json_t *summary =
        json_pack("{sI sI sI ss ss s{sf sf sf sf} so}", "ticks", (json_int_t)options->ticks, "bodies",
                  (json_int_t)stats.bodies, "threads", (json_int_t)options->compute.threads, "simd", simd, "hash",
                  hash.text, "step_ms", "mean", mean, "p50", median, "p99", p99, "max", max, "phase_ms", phases);
    if (options->predicted_cores)
        json_object_set_new(summary, "prediction",
                            json_pack("{sI sf sf}", "cores", (json_int_t)options->predicted_cores, "work_ms", work,
                                      "critical_path_ms", critical));
    json_dumpf(summary, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(summary);
}

static int run_instance(const run_options *options, tum_instance *instance) {
    FILE *trace = options->trace ? tum_trace_open(options->trace) : NULL;
    if (options->trace && !trace) return tum_print_error(TUM_EXIT_FAILED, "%s: %s", options->trace, strerror(errno));

    timings times = {0};
    bool ok = step_all(options, instance, trace, &times);
    if (trace && fclose(trace) != 0) ok = false;
    int status = ok ? TUM_EXIT_DONE : tum_print_error(TUM_EXIT_FAILED, "%s: %s", options->trace, strerror(errno));
    if (ok) report(options, instance, &times);
    array_free(&times.samples);
    return status;
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int tum_run_main(int argc, char **argv) {
    run_options options = {.compute = tum_default_compute(), .every = 1};
    tum_limits limits = tum_default_limits();
    const tum_option table[] = {
        {"ticks", "N", "How many steps to take.", .number = &options.ticks, .max = UINT32_MAX, .is_required = true},
        {"trace", "FILE", "Writes every body's state as CSV.", .text = &options.trace},
        {"every", "N", "Traces every Nth tick, beside the first and the last.", .number = &options.every, .min = 1,
         .max = UINT32_MAX},
        {"json", NULL, "Prints the summary as JSON.", .flag = &options.json},
        TUM_COMPUTE_OPTIONS(&options.compute),
        {"predict-cores", "N", "Steps on one thread, and predicts the times on this many cores.",
         .number = &options.predicted_cores, .min = 2, .max = 256},
        {"max-bodies", "N", "The most that the scene may make.", .number = &limits.max_bodies, .min = 1,
         .max = 100000000},
    };
    const tum_subcommand command = {
        .name = "run",
        .operand_name = "SCENE",
        .about = "Steps a scene offline at full speed, paused or not.",
        .options = table,
        .option_count = TUM_COUNT_OF(table),
    };
    options.scene = tum_parse_arguments(&command, argc, argv);

    if (options.trace && is_same_file(options.scene, options.trace))
        return tum_print_error(TUM_EXIT_USAGE, "--trace: %s is the scene itself", options.trace);

    tum_instance_config config = {.simd = tum_chosen_simd(&options.compute), .now_ns = tum_now_ns, .limits = limits};
    if (options.predicted_cores) {
        options.compute.threads = 1;
        work_log.cores = options.predicted_cores;
        config.now_ns = predicted_now_ns;
        config.pool = tum_pool_create_logging(&work_log);
    } else if (options.compute.threads > 1) {
        config.pool = tum_pool_create(options.compute.threads - 1);
    }
    config.shapes = tum_shape_cache_create();

    tum_fault fault;
    tum_instance *instance = tum_load_scene_file(options.scene, &config, &fault);
    int status = instance ? run_instance(&options, instance) : tum_print_error(TUM_EXIT_USAGE, "%s", fault.message);

    tum_instance_destroy(instance);
    tum_shape_cache_destroy(config.shapes);
    tum_pool_destroy(config.pool);
    tum_work_log_free(&work_log);
    return status;
}
