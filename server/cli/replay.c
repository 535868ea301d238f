#include "server/cli/replay.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>

#include "server/cli/options.h"
#include "server/cli/trace.h"
#include "server/hosting/host.h"
#include "server/journal/records.h"
#include "server/storage/data_dir.h"

typedef struct {
    tum_compute_options compute;
    const char *directory, *world, *trace_path;
    uint32_t every;
    bool json;

    // What is found from those options.
    tum_file_path folder;
    tum_segment_label newest;
    tum_listing segments;
    FILE *trace;
    uint64_t first_tick;
} replay;

// ---- Finding the history

static bool read_newest_label(const char *folder, tum_segment_label *label, tum_fault *fault) {
    tum_listing segments = {0};
    bool ok = tum_list_segments(folder, &segments, fault) &&
              tum_segment_read_label(label, &tum_real_disk, folder, segments.items[segments.count - 1].name, fault);
    array_free(&segments);
    return ok;
}

// Chooses the newest world of the name that was given. With no name, it chooses "main", or else the only world.
static int choose_world(replay *job, const tum_listing *folders) {
    const char *wanted = job->world ? job->world : TUM_MAIN_WORLD;
    tum_fault damage = {0};
    char others[512] = "";
    for (uint32_t i = folders->count; i-- > 0;) {
        job->folder = tum_path_of("%s/%s", job->directory, folders->items[i].name);
        if (!read_newest_label(job->folder.text, &job->newest, &damage)) continue;
        if (!strcmp(job->newest.world.text, wanted) || (!job->world && folders->count == 1)) return TUM_EXIT_DONE;

        size_t used = strlen(others);
        tum_quoted name = tum_quote(tum_text_of(job->newest.world.text));
        if (used + strlen(name.text) + 2 < sizeof others)
            snprintf(others + used, sizeof others - used, "%s%s", used ? ", " : "", name.text);
    }

    if (damage.code) return tum_print_error(TUM_EXIT_FAILED, "%s", damage.message);
    if (!folders->count)
        return tum_print_error(TUM_EXIT_USAGE, "%s holds no worlds; want what `serve` was given as --data",
                               job->directory);
    return tum_print_error(TUM_EXIT_USAGE, "%s holds no world %s; choose with --world among %s", job->directory,
                           tum_quote(tum_text_of(wanted)).text, others);
}

static int find_world(replay *job) {
    tum_listing folders = {0};
    int status = tum_list_numbered(job->directory, TUM_WORLD_SUFFIX, &folders)
                     ? choose_world(job, &folders)
                     : tum_print_error(TUM_EXIT_USAGE, "%s: %s", job->directory, strerror(errno));
    array_free(&folders);
    return status;
}

// Only the version that stored a history can repeat it, so the replay starts at the last change of version.
static bool find_start(replay *job, uint32_t *first, tum_fault *fault) {
    if (!tum_list_segments(job->folder.text, &job->segments, fault)) return false;

    *first = job->segments.count - 1;
    while (*first > 0) {
        tum_segment_label label;
        const char *earlier = job->segments.items[*first - 1].name;
        if (!tum_segment_read_label(&label, &tum_real_disk, job->folder.text, earlier, fault)) return false;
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
    for (uint32_t i = first; ok && !playback->differs && i < job->segments.count; i++) {
        tum_segment segment;
        if (!tum_segment_read(&segment, &tum_real_disk, job->folder.text, job->segments.items[i].name, UINT64_MAX,
                              fault))
            return false;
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
    array_free(&job->segments);
    tum_shape_cache_destroy(config.shapes);
    tum_pool_destroy(config.pool);
    return status;
}

static bool is_segment_file(const char *path) {
    tum_file_path real;
    const char *dot = realpath(path, real.text) ? strrchr(real.text, '.') : NULL;
    return dot && !strcmp(dot, TUM_SEGMENT_SUFFIX);
}

int tum_replay_main(int argc, char **argv) {
    replay job = {.compute = tum_default_compute(), .every = 1};
    const tum_option table[] = {
        {"world", "NAME", "The world; by default \"" TUM_MAIN_WORLD "\", or the only one.", .text = &job.world},
        {"trace", "FILE", "Writes every body's state as CSV.", .text = &job.trace_path},
        {"every", "N", "Traces every Nth tick, beside the first and the last.", .number = &job.every, .min = 1,
         .max = UINT32_MAX},
        {"json", NULL, "Prints the last tick and hash as JSON.", .flag = &job.json},
        TUM_COMPUTE_OPTIONS(&job.compute),
    };
    const tum_subcommand command = {
        .name = "replay",
        .operand_name = "DIR",
        .about = "Re-runs the history of a world in the data directory DIR, and verifies its hashes.",
        .options = table,
        .option_count = TUM_COUNT_OF(table),
    };
    job.directory = tum_parse_arguments(&command, argc, argv);

    int status = find_world(&job);
    if (status != TUM_EXIT_DONE) return status;
    if (job.trace_path && is_segment_file(job.trace_path))
        return tum_print_error(TUM_EXIT_USAGE, "--trace: %s is stored history", job.trace_path);

    job.trace = job.trace_path ? tum_trace_open(job.trace_path) : NULL;
    if (job.trace_path && !job.trace)
        return tum_print_error(TUM_EXIT_FAILED, "%s: %s", job.trace_path, strerror(errno));
    return play_and_report(&job);
}
