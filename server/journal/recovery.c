#include "server/journal/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/commands/memory_needs.h"
#include "server/journal/records.h"
#include "server/system/log.h"

#define MAX_TRIAL_NS (2 * TUM_SECOND)

enum { READ_END, WRITE_END }; // of a pipe
enum { RECOVERY_ATTEMPTS = 2 };

static tum_recovered interrupted(const char *cause) {
    tum_recovered recovered = {.outcome = TUM_RECOVERY_INTERRUPTED};
    tum_refuse(&recovered.fault, TUM_CODE_LIMIT, "%s", cause);
    return recovered;
}

static void log_playback(const tum_recovery_source *source, const tum_segment_label *label,
                         const tum_playback *playback) {
    tum_quoted name = tum_quote(tum_text_of(label->world.text));
    tum_log(TUM_LOG_INFO,
            "world %s is back at tick %" PRIu64 ", from the checkpoint of tick %" PRIu64 " and %" PRIu64 " commands",
            name.text, tum_world_tick(playback->instance->world), label->tick, playback->commands);

    if (strcmp(label->version.text, source->version) != 0)
        tum_log(TUM_LOG_WARNING,
                "world %s was stored by version %s: its motion since the checkpoint, %" PRIu64
                " ticks, was recomputed by version %s",
                name.text, tum_quote(tum_text_of(label->version.text)).text, playback->ticks, source->version);
    else if (playback->differs)
        tum_log(TUM_LOG_WARNING,
                "world %s: its motion since the checkpoint was recomputed, and differs from the stored hashes at tick "
                "%" PRIu64,
                name.text, playback->differing_tick);

    if (playback->refusals)
        tum_log(TUM_LOG_WARNING, "world %s: %" PRIu64 " stored commands no longer apply; the first is %s", name.text,
                playback->refusals, playback->first_refusal.message);
}

// Leaves the world in the playback. `was_shut_down` gets whether the segment's checkpoint is that of a clean stop.
static tum_recovered read_and_play(const tum_recovery_source *source, tum_playback *playback, bool *was_shut_down) {
    tum_recovered recovered = {.outcome = TUM_RECOVERY_DAMAGED};
    tum_segment segment;
    if (!source->read(source, &segment, &recovered.fault))
        return recovered.fault.code == TUM_CODE_LIMIT ? interrupted(recovered.fault.message) : recovered;

    bool has_played = tum_play_segment(playback, &segment, &recovered.fault);
    if (has_played) log_playback(source, &segment.label, playback);
    *was_shut_down = segment.label.reason == TUM_CHECKPOINT_SHUTDOWN;
    tum_segment_free(&segment);
    if (!has_played) {
        recovered.outcome = recovered.fault.code == TUM_CODE_LIMIT ? TUM_RECOVERY_INTERRUPTED : TUM_RECOVERY_REFUSED;
        return recovered;
    }

    tum_world_drop_all_senders(playback->instance->world);
    recovered.outcome = TUM_RECOVERED;
    recovered.state = tum_instance_save(playback->instance, &recovered.size);
    recovered.load_bytes = tum_world_load_bytes(playback->instance->world, recovered.size);
    recovered.last_sender = playback->last_sender;
    return recovered;
}

tum_recovered tum_recover(const tum_recovery_source *source, const tum_instance_config *config) {
    tum_playback playback;
    tum_playback_begin(&playback, config);
    tum_recovered recovered = read_and_play(source, &playback, &(bool){false});
    tum_playback_end(&playback);
    return recovered;
}

// ---- The child process

// A long journal may take any time, so the watchdog is reset before each tick. When it expires, SIGALRM ends the
// process.
static bool reset_watchdog(tum_playback *playback, tum_fault *fault) {
    (void)fault;
    const uint32_t *max_tick_seconds = playback->context;
    alarm(*max_tick_seconds);
    return true;
}

// Whichever library finds that the system refuses it memory or a thread, it aborts or faults with the cause still in
// errno. A stale errno can only leave a world in place that might have been set aside.
static void on_crash(int signal_number) {
    // NOLINTNEXTLINE(bugprone-signal-handler): POSIX lets a handler read errno
    if (errno == ENOMEM || errno == EAGAIN) _exit(TUM_EXIT_NO_RESOURCES);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void set_up_signals(void) {
    // Whatever started the server may have blocked or ignored SIGALRM.
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    signal(SIGALRM, SIG_DFL);

    signal(SIGABRT, on_crash);
    signal(SIGSEGV, on_crash);
}

// A step that crashed or hung the last server comes soon after the journal's end, so the world is run on a little to
// see. A step that there is no memory for ends the trial, since the server would hold the world there too.
static void run_trial(tum_playback *playback, uint32_t max_memory_mib) {
    tum_instance *instance = playback->instance;
    playback->config.memory = tum_memory_budget_create("", max_memory_mib);
    double seconds = 1.25 * TUM_TICK_RECORD_INTERVAL_NS / TUM_SECOND;
    uint64_t ticks = (uint64_t)(seconds * tum_world_settings(instance->world)->tick_rate) + 1;
    uint64_t until_ns = tum_now_ns() + MAX_TRIAL_NS;

    for (uint64_t tick = 0; tick < ticks && tum_now_ns() < until_ns; tick++) {
        reset_watchdog(playback, NULL);
        if (!tum_reserve_step(instance, 0, &(tum_fault){0})) return;
        tum_world_step(instance->world);
        tum_note_step(instance);
    }
}

static bool send_result(FILE *to_parent, const tum_recovered *recovered) {
    if (fwrite(recovered, sizeof *recovered, 1, to_parent) != 1) return false;
    if (recovered->state && fwrite(recovered->state, recovered->size, 1, to_parent) != 1) return false;
    return fflush(to_parent) == 0;
}

static _Noreturn void run_child(const tum_recovery_source *source, tum_recovery_resources resources,
                                uint32_t max_tick_seconds, int pipe_to_parent) {
    set_up_signals();
    errno = 0;
    FILE *to_parent = tum_checked(fdopen(pipe_to_parent, "w"));

    tum_instance_config config = {
        .pool = tum_pool_create(resources.threads - 1),
        .simd = resources.simd,
        .shapes = tum_shape_cache_create(),
    };
    tum_playback playback;
    tum_playback_begin(&playback, &config);
    playback.before_step = reset_watchdog;
    playback.context = &max_tick_seconds;

    reset_watchdog(&playback, NULL);
    bool was_shut_down = false;
    tum_recovered recovered = read_and_play(source, &playback, &was_shut_down);
    alarm(0);

    // The world is sent before its trial, so that a trial that runs out of memory costs nothing.
    if (!send_result(to_parent, &recovered)) _exit(TUM_EXIT_NO_RESOURCES);
    free(recovered.state);
    if (recovered.outcome == TUM_RECOVERED && !was_shut_down && !playback.instance->settings.paused)
        run_trial(&playback, resources.max_memory_mib);
    _exit(EXIT_SUCCESS);
}

// ---- The parent

// Returns false if the child ended first.
static bool receive_result(FILE *from_child, tum_recovered *recovered) {
    if (fread(recovered, sizeof *recovered, 1, from_child) != 1) return false;
    if (recovered->outcome != TUM_RECOVERED) return true;

    recovered->state = malloc(recovered->size);
    if (!recovered->state) {
        *recovered = interrupted("the system refused memory");
        return true;
    }
    if (fread(recovered->state, recovered->size, 1, from_child) == 1) return true;
    free(recovered->state);
    return false;
}

// The signals that a process brings on itself. Any other was sent to it, as SIGKILL is when memory runs out.
static bool is_crash(int signal_number) {
    return signal_number == SIGSEGV || signal_number == SIGBUS || signal_number == SIGFPE || signal_number == SIGILL ||
           signal_number == SIGTRAP || signal_number == SIGABRT;
}

// What a status from waitpid means, taken alone.
static tum_recovered explain_exit(int status, uint32_t max_tick_seconds) {
    tum_recovered ended = {.outcome = TUM_RECOVERY_CRASHED};
    if (WIFEXITED(status)) {
        if (WEXITSTATUS(status) == EXIT_SUCCESS) return interrupted("its process was stopped");
        if (WEXITSTATUS(status) == TUM_EXIT_NO_RESOURCES) return interrupted("the system refused memory or a thread");
        tum_refuse(&ended.fault, TUM_CODE_UNAVAILABLE, "exit status %d", WEXITSTATUS(status));
    } else if (WTERMSIG(status) == SIGALRM) {
        tum_refuse(&ended.fault, TUM_CODE_UNAVAILABLE, "it hung for %u s at one tick (--recovery-seconds)",
                   max_tick_seconds);
    } else if (WTERMSIG(status) == SIGKILL) {
        return interrupted("its process was killed, as the system does when memory runs out");
    } else {
        tum_refuse(&ended.fault, TUM_CODE_UNAVAILABLE, "%s", strsignal(WTERMSIG(status)));
        if (!is_crash(WTERMSIG(status))) ended.outcome = TUM_RECOVERY_INTERRUPTED;
    }
    return ended;
}

static tum_recovered await_child(pid_t child, int pipe_from_child, uint32_t max_tick_seconds) {
    FILE *from_child = tum_checked(fdopen(pipe_from_child, "r"));
    tum_recovered recovered;
    bool has_answered = receive_result(from_child, &recovered);
    fclose(from_child);

    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    tum_recovered ended = explain_exit(status, max_tick_seconds);
    if (!has_answered) return ended;

    bool has_failed_trial = recovered.outcome == TUM_RECOVERED && ended.outcome == TUM_RECOVERY_CRASHED;
    if (!has_failed_trial) return recovered;
    free(recovered.state);
    return ended;
}

static tum_recovered refused_process(int cause) {
    tum_recovered refused = {.outcome = TUM_RECOVERY_INTERRUPTED};
    tum_refuse(&refused.fault, TUM_CODE_LIMIT, "the system refused a process: %s", strerror(cause));
    return refused;
}

tum_recovered tum_recover_in_child(const tum_recovery_source *source, tum_recovery_resources resources,
                                   uint32_t max_tick_seconds) {
    int ends[2] = {-1, -1};
    pid_t parent = getpid();
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        tum_recovered refused = refused_process(errno);
        close(ends[READ_END]);
        close(ends[WRITE_END]);
        return refused;
    }

    if (child == 0) {
        // Its writes must fail if the parent gives up, and it must not outlive the parent.
        close(ends[READ_END]);
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(TUM_EXIT_NO_RESOURCES);
        run_child(source, resources, max_tick_seconds, ends[WRITE_END]);
    }

    close(ends[WRITE_END]);
    return await_child(child, ends[READ_END], max_tick_seconds);
}

// ---- A new process

// What it reads from its standard input. Then come each frame's size, the checkpoint's state, and the frames.
typedef struct {
    tum_recovery_source source;
    pid_t parent;
    tum_log_format log_format;
    tum_recovery_resources resources;
    uint32_t max_tick_seconds;
    tum_segment segment; // without its pointers
} recovery_order;

static bool write_order(FILE *file, const recovery_order *order, const tum_segment *segment) {
    fwrite(order, sizeof *order, 1, file);
    for (uint32_t i = 0; i < segment->frames.count; i++)
        fwrite(&segment->frames.items[i].size, sizeof(size_t), 1, file);
    fwrite(segment->state.data, 1, segment->state.size, file);
    for (uint32_t i = 0; i < segment->frames.count; i++)
        fwrite(segment->frames.items[i].data, 1, segment->frames.items[i].size, file);
    return !ferror(file) && fseek(file, 0, SEEK_SET) == 0;
}

static bool read_ordered_segment(const tum_recovery_source *source, tum_segment *segment, tum_fault *fault) {
    *segment = ((const recovery_order *)source)->segment;
    uint32_t frames = segment->frames.count;
    memset(&segment->frames, 0, sizeof segment->frames);
    array_resize(&segment->frames, frames);

    size_t size = segment->state.size;
    for (uint32_t i = 0; i < frames; i++) {
        if (fread(&segment->frames.items[i].size, sizeof(size_t), 1, stdin) != 1) _exit(TUM_EXIT_NO_RESOURCES);
        size += segment->frames.items[i].size;
    }
    segment->data = malloc(size);
    if (!segment->data || fread(segment->data, 1, size, stdin) != size) {
        tum_segment_free(segment);
        return tum_refuse(fault, TUM_CODE_LIMIT, "the system refused memory");
    }

    segment->state.data = segment->data;
    const uint8_t *next = segment->data + segment->state.size;
    for (uint32_t i = 0; i < frames; i++) {
        segment->frames.items[i].data = next;
        next += segment->frames.items[i].size;
    }
    return true;
}

int tum_recovery_main(void) {
    recovery_order order;
    if (fread(&order, sizeof order, 1, stdin) != 1) return TUM_EXIT_NO_RESOURCES;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != order.parent) return TUM_EXIT_NO_RESOURCES;
    tum_set_log_format(order.log_format);
    order.source = (tum_recovery_source){.read = read_ordered_segment, .version = TUMBLE_VERSION};
    run_child(&order.source, order.resources, order.max_tick_seconds, STDOUT_FILENO);
}

// Returns 0, or the cause of a failure.
static int spawn_self(pid_t *child, int input, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    char *arguments[] = {"tumble", TUM_RECOVERY_COMMAND, NULL};
    int cause = posix_spawn(child, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

#ifdef __SANITIZE_THREAD__
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);

// ThreadSanitizer sees neither libuv close a socket nor memfd_create take its number, and so would report this as a
// race with the thread that accepted that socket.
static void close_memory_file(FILE *file) {
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    fclose(file);
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}
#else
static void close_memory_file(FILE *file) { fclose(file); }
#endif

tum_recovered tum_recover_in_new_process(const tum_segment *segment, tum_recovery_resources resources,
                                         uint32_t max_tick_seconds) {
    recovery_order order = {
        .parent = getpid(),
        .log_format = tum_current_log_format(),
        .resources = resources,
        .max_tick_seconds = max_tick_seconds,
        .segment = *segment,
    };
    int input = memfd_create("recovery", MFD_CLOEXEC);
    if (input < 0) return refused_process(errno);
    FILE *file = tum_checked(fdopen(input, "w"));

    int ends[2] = {-1, -1};
    pid_t child = -1;
    bool is_ready = write_order(file, &order, segment) && pipe2(ends, O_CLOEXEC) == 0;
    int cause = is_ready ? spawn_self(&child, input, ends[WRITE_END]) : errno;
    close_memory_file(file);
    close(ends[WRITE_END]);
    if (is_ready && !cause) return await_child(child, ends[READ_END], max_tick_seconds);

    close(ends[READ_END]);
    return refused_process(cause);
}

// ---- Retries

tum_recovered tum_recover_with_retries(const char *world, tum_recovered (*attempt)(void *context), void *context) {
    tum_recovered recovered;
    uint32_t crashes = 0;
    for (uint32_t i = 0; i < RECOVERY_ATTEMPTS; i++) {
        recovered = attempt(context);
        if (recovered.outcome != TUM_RECOVERY_CRASHED && recovered.outcome != TUM_RECOVERY_INTERRUPTED)
            return recovered;
        if (recovered.outcome == TUM_RECOVERY_CRASHED) crashes++;
        tum_log(TUM_LOG_ERROR, "world %s failed in recovery: %s", tum_quote(tum_text_of(world)).text,
                recovered.fault.message);
    }

    if (crashes == RECOVERY_ATTEMPTS)
        tum_refuse(&recovered.fault, TUM_CODE_UNAVAILABLE, "it crashed or hung in recovery twice");
    else
        recovered.outcome = TUM_RECOVERY_INTERRUPTED;
    return recovered;
}
