#include "server/cli/replay.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>

#include "server/cli/options.h"
#include "server/cli/stored_history.h"
#include "server/cli/trace.h"
#include "server/hosting/host.h"
#include "server/journal/records.h"

typedef struct {
    tum_compute_options compute;
    const char *cluster_url, *world, *trace_path;
    uint32_t every;
    bool json;

    // What is found from those options.
    tum_stored_history history;
    tum_segment_label newest;
    FILE *trace;
    uint64_t first_tick;
} replay;

// Only the version that stored a history can repeat it, so the replay starts at the last change of version.
static bool find_start(replay *job, uint32_t *first, tum_fault *fault) {
    *first = job->history.count - 1;
    if (!tum_read_history_label(&job->history, *first, &job->newest, fault)) return false;

    while (*first > 0) {
        tum_segment_label label;
        if (!tum_read_history_label(&job->history, *first - 1, &label, fault)) return false;
        if (strcmp(label.version.text, job->newest.version.text) != 0) {
            tum_print_error(0, "leaving out the history that version %s stored",
                            tum_quote(tum_text_of(label.version.text)).text);
            break;
        }
        (*first)--;
    }
    return true;
}

// ---- Playing it

static bool refuse_trace(const replay *job, tum_fault *fault) {
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "%s: %s", job->trace_path, strerror(errno));
}

static bool trace_now(const tum_playback *playback, tum_fault *fault) {
    const replay *job = playback->context;
    return !job->trace || tum_trace_write(job->trace, playback->instance->world, playback->config.pool) ||
           refuse_trace(job, fault);
}

static bool trace_if_due(tum_playback *playback, tum_fault *fault) {
    const replay *job = playback->context;
    bool is_due = playback->ticks == 0 || tum_world_tick(playback->instance->world) % job->every == 0;
    return !is_due || trace_now(playback, fault);
}

static bool play_all(replay *job, tum_playback *playback, tum_fault *fault) {
    uint32_t first = 0;
    bool ok = find_start(job, &first, fault);
    for (uint32_t i = first; ok && !playback->differs && i < job->history.count; i++) {
        tum_segment segment;
        if (!tum_read_history_segment(&job->history, i, &segment, fault)) return false;
        if (i == first) job->first_tick = segment.label.tick;
        if (segment.torn_bytes)
            tum_print_error(0, "leaving out a torn tail of %zu bytes in %s", segment.torn_bytes, segment.source);
        ok = tum_play_segment(playback, &segment, fault);
        tum_segment_free(&segment);
    }
    return ok && trace_now(playback, fault);
}

static int report_difference(const replay *job, const tum_playback *playback) {
    if (playback->refusals) tum_print_error(0, "a stored command was refused: %s", playback->first_refusal.message);
    if (strcmp(job->newest.version.text, TUMBLE_VERSION) != 0)
        tum_print_error(0, "version %s stored this history, and only that version need repeat it exactly",
                        tum_quote(tum_text_of(job->newest.version.text)).text);
    return tum_print_error(TUM_EXIT_FAILED,
                           "the history first differs at tick %" PRIu64 "; it last agreed at tick %" PRIu64,
                           playback->differing_tick, playback->agreed_tick);
}

static int report(const replay *job, const tum_playback *playback) {
    uint64_t tick = tum_world_tick(playback->instance->world);
    tum_printed_hash hash = tum_format_hash(tum_instance_hash(playback->instance));
    if (job->json) {
        json_t *summary = json_pack("{sI ss ss sI sI sI sb}", "tick", (json_int_t)tick, "hash", hash.text, "world",
                                    job->newest.world.text, "first_tick", (json_int_t)job->first_tick, "commands",
                                    (json_int_t)playback->commands, "hashes", (json_int_t)playback->hashes, "differs",
                                    (int)playback->differs);
        json_dumpf(summary, stdout, 0);
        putchar('\n');
        json_decref(summary);
    } else if (!playback->differs) {
        printf("world %s, from tick %" PRIu64 ": %" PRIu64 " ticks and %" PRIu64 " commands; all %" PRIu64
               " stored hashes agree\ntick   %" PRIu64 "\nhash   %s\n",
               tum_quote(tum_text_of(job->newest.world.text)).text, job->first_tick, playback->ticks,
               playback->commands, playback->hashes, tick, hash.text);
    }
    return playback->differs ? report_difference(job, playback) : TUM_EXIT_DONE;
}

static int play_and_report(replay *job) {
    tum_instance_config config = {.simd = tum_chosen_simd(&job->compute), .shapes = tum_shape_cache_create()};
    config.pool = job->compute.threads > 1 ? tum_pool_create(job->compute.threads - 1) : NULL;

    tum_playback playback;
    tum_playback_begin(&playback, &config);
    playback.stops_at_difference = true;
    playback.before_step = trace_if_due;
    playback.context = job;

    tum_fault fault;
    bool ok = play_all(job, &playback, &fault);
    if (job->trace && fclose(job->trace) != 0 && ok) ok = refuse_trace(job, &fault);
    int status = ok ? report(job, &playback) : tum_print_error(TUM_EXIT_FAILED, "%s", fault.message);

    tum_playback_end(&playback);
    tum_shape_cache_destroy(config.shapes);
    tum_pool_destroy(config.pool);
    return status;
}

static bool is_segment_file(const char *path) {
    tum_file_path real;
    const char *dot = realpath(path, real.text) ? strrchr(real.text, '.') : NULL;
    return dot && !strcmp(dot, TUM_SEGMENT_SUFFIX);
}

static int open_trace_and_play(replay *job) {
    if (job->trace_path && is_segment_file(job->trace_path))
        return tum_print_error(TUM_EXIT_USAGE, "--trace: %s is stored history", job->trace_path);

    job->trace = job->trace_path ? tum_trace_open(job->trace_path) : NULL;
    if (job->trace_path && !job->trace)
        return tum_print_error(TUM_EXIT_FAILED, "%s: %s", job->trace_path, strerror(errno));
    return play_and_report(job);
}

int tum_replay_main(int argc, char **argv) {
    replay job = {.compute = tum_default_compute(), .every = 1};
    const tum_option table[] = {
        {"world", "NAME", "The world; by default \"" TUM_MAIN_WORLD "\", or the only one.", .text = &job.world},
        {"cluster", "URL", "Reads a cluster's database, as a URL in place of DIR does.", .text = &job.cluster_url,
         .is_secret = true},
        {"trace", "FILE", "Writes every body's state as CSV.", .text = &job.trace_path},
        {"every", "N", "Traces every Nth tick, beside the first and the last.", .number = &job.every, .min = 1,
         .max = UINT32_MAX},
        {"json", NULL, "Prints the last tick and hash as JSON.", .flag = &job.json},
        TUM_COMPUTE_OPTIONS(&job.compute),
    };
    const tum_subcommand command = {
        .name = "replay",
        .operand_name = "[DIR|URL]",
        .about = "Re-runs the history of a world in a data directory or a cluster, and verifies its hashes.",
        .options = table,
        .option_count = TUM_COUNT_OF(table),
    };
    const char *place = tum_parse_arguments(&command, argc, argv);
    if (!place == !job.cluster_url)
        return tum_print_error(TUM_EXIT_USAGE,
                               "replay needs a DIR or a cluster's URL, and only one. See tumble replay --help");
    if (place && tum_is_database_url(place)) job.cluster_url = tum_hide_argument(place);

    int status = job.cluster_url ? tum_open_history_in_cluster(&job.history, job.cluster_url, job.world)
                                 : tum_open_history_in_directory(&job.history, place, job.world);
    if (status == TUM_EXIT_DONE) status = open_trace_and_play(&job);
    tum_close_history(&job.history);
    return status;
}
