#include "server/hosting/storage/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/commands/memory_needs.h"
#include "server/hosting/clock.h"
#include "server/hosting/log.h"
#include "server/hosting/storage/ledger.h"
#include "server/hosting/storage/records.h"

#define MAX_TRIAL_NS (2 * TUM_SECOND)

enum { EXIT_NO_RESOURCES = 75 }; // EX_TEMPFAIL of sysexits.h

static tum_recovered interrupted(const char *cause) {
    tum_recovered recovered = {.outcome = TUM_RECOVERY_INTERRUPTED};
    tum_refuse(&recovered.fault, TUM_CODE_LIMIT, "%s", cause);
    return recovered;
}

static void report(const tum_recovery *recovery, const tum_segment *segment, const tum_playback *playback) {
    const tum_segment_label *label = &segment->label;
    tum_quoted name = tum_quote(tum_text_of(label->world.text));
    tum_log(TUM_LOG_INFO,
            "world %s is back at tick %" PRIu64 ", from the checkpoint of tick %" PRIu64 " and %" PRIu64 " commands",
            name.text, tum_world_tick(playback->instance->world), label->tick, playback->commands);
    if (strcmp(label->version.text, recovery->version) != 0)
        tum_log(TUM_LOG_WARNING,
                "world %s was stored by version %s: its motion since the checkpoint, %" PRIu64
                " ticks, was recomputed by version %s",
                name.text, tum_quote(tum_text_of(label->version.text)).text, playback->ticks, recovery->version);
    else if (playback->differs)
        tum_log(TUM_LOG_WARNING,
                "world %s: its motion since the checkpoint was recomputed, and differs from the stored hashes at tick "
                "%" PRIu64,
                name.text, playback->differing_tick);
    if (playback->refusals)
        tum_log(TUM_LOG_WARNING, "world %s: %" PRIu64 " stored commands no longer apply; the first is %s", name.text,
                playback->refusals, playback->first_refusal.message);
}

// Leaves the world in the playback.
static tum_recovered play(const tum_recovery *recovery, tum_playback *playback, bool *was_shut_down) {
    tum_recovered recovered = {.outcome = TUM_RECOVERY_DAMAGED};
    tum_segment segment;
    if (!tum_segment_read(&segment, recovery->disk, recovery->folder, recovery->segment, recovery->most_bytes,
                          &recovered.fault))
        return recovered.fault.code == TUM_CODE_LIMIT ? interrupted(recovered.fault.message) : recovered;
    bool has_played = tum_play_segment(playback, &segment, &recovered.fault);
    if (has_played) report(recovery, &segment, playback);
    *was_shut_down = segment.label.occasion == TUM_AT_SHUTDOWN;
    tum_segment_free(&segment);
    if (!has_played) {
        recovered.outcome = recovered.fault.code == TUM_CODE_LIMIT ? TUM_RECOVERY_INTERRUPTED : TUM_RECOVERY_REFUSED;
        return recovered;
    }
    tum_world_drop_all_senders(playback->instance->world);
    recovered.outcome = TUM_RECOVERED;
    recovered.state = tum_instance_save(playback->instance, &recovered.size);
    recovered.loaded_bytes = tum_world_load_bytes(playback->instance->world, recovered.size);
    recovered.last_sender = playback->last_sender;
    return recovered;
}

tum_recovered tum_recover(const tum_recovery *recovery, const tum_instance_config *config) {
    tum_playback playback;
    tum_playback_begin(&playback, config);
    tum_recovered recovered = play(recovery, &playback, &(bool){false});
    tum_playback_end(&playback);
    return recovered;
}

// ---- In a child process

// A long journal may take any time, so each tick has an alarm of its own, which ends the process.
static bool wind_alarm(tum_playback *playback, tum_fault *fault) {
    (void)fault;
    alarm(*(const uint32_t *)playback->context);
    return true;
}

// Whatever started the server may have ignored or blocked the signal.
static void heed_alarms(void) {
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    signal(SIGALRM, SIG_DFL);
}

// Whichever library finds that the system refuses it memory or a thread, it aborts or faults with the cause still in
// errno. A stale errno can only leave a world in place that might have been set aside.
static void on_crash(int number) {
    if (errno == ENOMEM || errno == EAGAIN) _exit(EXIT_NO_RESOURCES);
    signal(number, SIG_DFL);
    raise(number);
}

// A step that crashed or hung the server is not in the journal, but would come again soon after its end. One that
// there is no memory for would not, since the server holds it back.
static void run_trial(tum_playback *playback, uint32_t max_memory_mib) {
    tum_instance *instance = playback->instance;
    playback->config.memory = tum_memory_budget_create("", max_memory_mib);
    double seconds = 1.25 * TUM_MARK_INTERVAL_NS / TUM_SECOND;
    uint64_t ticks = (uint64_t)(seconds * tum_world_settings(instance->world)->tick_rate) + 1;
    for (uint64_t until_ns = tum_now_ns() + MAX_TRIAL_NS; ticks && tum_now_ns() < until_ns; ticks--) {
        wind_alarm(playback, NULL);
        if (!tum_reserve_step(instance, 0, &(tum_fault){0})) return;
        tum_world_step(instance->world);
        tum_note_step(instance);
    }
}

// The world goes to the parent before its trial, so that a trial that runs out of memory costs nothing.
static _Noreturn void be_child(const tum_recovery *recovery, tum_recovery_process process, pid_t parent, int out) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_NO_RESOURCES);
    heed_alarms();
    signal(SIGABRT, on_crash);
    signal(SIGSEGV, on_crash);
    errno = 0;
    FILE *stream = tum_checked(fdopen(out, "w"));
    tum_playback playback;
    tum_playback_begin(&playback, &(tum_instance_config){.pool = tum_pool_create(process.threads - 1),
                                                         .simd = process.simd,
                                                         .shapes = tum_shape_cache_create()});
    playback.before_step = wind_alarm;
    playback.context = &process.tick_seconds;
    wind_alarm(&playback, NULL);
    bool was_shut_down = false;
    tum_recovered recovered = play(recovery, &playback, &was_shut_down);
    alarm(0);
    bool sent = fwrite(&recovered, sizeof recovered, 1, stream) == 1 &&
                (!recovered.state || fwrite(recovered.state, recovered.size, 1, stream) == 1) && fflush(stream) == 0;
    free(recovered.state);
    if (sent && recovered.outcome == TUM_RECOVERED && !was_shut_down && !playback.instance->settings.paused)
        run_trial(&playback, process.max_memory_mib);
    _exit(sent ? EXIT_SUCCESS : EXIT_NO_RESOURCES);
}

// Returns false if the child ended first.
static bool receive(FILE *in, tum_recovered *recovered) {
    if (fread(recovered, sizeof *recovered, 1, in) != 1) return false;
    if (recovered->outcome != TUM_RECOVERED) return true;
    recovered->state = malloc(recovered->size);
    if (!recovered->state) {
        *recovered = interrupted("the system refused memory");
        return true;
    }
    if (fread(recovered->state, recovered->size, 1, in) == 1) return true;
    free(recovered->state);
    return false;
}

// The signals that a process brings on itself. Any other was sent to it, as SIGKILL is when memory runs out.
static bool is_crash(int number) {
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL || number == SIGTRAP ||
           number == SIGABRT;
}

static tum_recovered explain_end(int status, uint32_t tick_seconds) {
    tum_recovered ended = {.outcome = TUM_RECOVERY_CRASHED};
    if (WIFEXITED(status)) {
        if (WEXITSTATUS(status) == EXIT_SUCCESS) return interrupted("its process was stopped");
        if (WEXITSTATUS(status) == EXIT_NO_RESOURCES) return interrupted("the system refused memory or a thread");
        tum_refuse(&ended.fault, TUM_CODE_UNAVAILABLE, "exit status %d", WEXITSTATUS(status));
    } else if (WTERMSIG(status) == SIGALRM) {
        tum_refuse(&ended.fault, TUM_CODE_UNAVAILABLE, "it hung for %u s at one tick (--recovery-seconds)",
                   tick_seconds);
    } else if (WTERMSIG(status) == SIGKILL) {
        return interrupted("its process was killed, as the system does when memory runs out");
    } else {
        tum_refuse(&ended.fault, TUM_CODE_UNAVAILABLE, "%s", strsignal(WTERMSIG(status)));
        if (!is_crash(WTERMSIG(status))) ended.outcome = TUM_RECOVERY_INTERRUPTED;
    }
    return ended;
}

tum_recovered tum_recover_apart(const tum_recovery *recovery, tum_recovery_process process) {
    int ends[2] = {-1, -1}, status = 0;
    pid_t parent = getpid(), child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0) {
        close(ends[0]); // so that its writes fail if the parent gives up
        be_child(recovery, process, parent, ends[1]);
    }
    tum_recovered recovered = {.outcome = TUM_RECOVERY_INTERRUPTED};
    if (child < 0) {
        tum_refuse(&recovered.fault, TUM_CODE_LIMIT, "the system refused a process: %s", strerror(errno));
        close(ends[0]);
        close(ends[1]);
        return recovered;
    }
    close(ends[1]);
    FILE *in = tum_checked(fdopen(ends[0], "r"));
    bool has_answered = receive(in, &recovered);
    fclose(in);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    tum_recovered ended = explain_end(status, process.tick_seconds);
    if (!has_answered) return ended;
    if (recovered.outcome != TUM_RECOVERED || ended.outcome != TUM_RECOVERY_CRASHED) return recovered;
    free(recovered.state);
    return ended;
}
