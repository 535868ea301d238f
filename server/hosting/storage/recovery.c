#include "server/hosting/storage/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/hosting/clock.h"
#include "server/hosting/log.h"
#include "server/hosting/storage/ledger.h"
#include "server/hosting/storage/records.h"

#define MAX_TRIAL_NS (2 * TUM_SECOND)

static void report(const tum_recovery *recovery, const tum_segment *segment, const tum_playback *playback) {
    const tum_segment_label *label = &segment->label;
    tum_quoted name = tum_quote(tum_text_of(label->world.text));
    tum_log(TUM_LOG_INFO,
            "world %s is back at tick %" PRIu64 ", from the checkpoint of tick %" PRIu64 " and %" PRIu64 " commands",
            name.text, tum_world_tick(playback->stage->world), label->tick, playback->commands);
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
    tum_recovered recovered = {0};
    tum_segment segment;
    if (!tum_segment_read(&segment, recovery->disk, recovery->folder, recovery->segment, recovery->most_bytes,
                          &recovered.fault))
        return recovered;
    if (tum_play_segment(playback, &segment, &recovered.fault)) {
        report(recovery, &segment, playback);
        tum_world_drop_all_senders(playback->stage->world);
        recovered.state = tum_stage_save(playback->stage, &recovered.size);
        recovered.last_sender = playback->last_sender;
        *was_shut_down = segment.label.occasion == TUM_AT_SHUTDOWN;
    }
    tum_segment_free(&segment);
    return recovered;
}

tum_recovered tum_recover(const tum_recovery *recovery, const tum_stage_config *config) {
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

// A step that crashed or hung the server is not in the journal, but would come again soon after its end.
static void run_trial(tum_playback *playback) {
    tum_stage *stage = playback->stage;
    double seconds = 1.25 * TUM_MARK_INTERVAL_NS / TUM_SECOND;
    uint64_t ticks = (uint64_t)(seconds * tum_world_settings(stage->world)->tick_rate) + 1;
    for (uint64_t until_ns = tum_now_ns() + MAX_TRIAL_NS; ticks && tum_now_ns() < until_ns; ticks--) {
        wind_alarm(playback, NULL);
        tum_world_step(stage->world);
    }
}

static _Noreturn void be_child(const tum_recovery *recovery, tum_recovery_process process, pid_t parent, FILE *out) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_FAILURE);
    heed_alarms();
    tum_playback playback;
    tum_playback_begin(&playback, &(tum_stage_config){.pool = tum_pool_create(process.threads - 1),
                                                      .simd = process.simd,
                                                      .shapes = tum_shape_cache_create()});
    playback.before_step = wind_alarm;
    playback.context = &process.tick_seconds;
    wind_alarm(&playback, NULL);
    bool was_shut_down = false;
    tum_recovered recovered = play(recovery, &playback, &was_shut_down);
    if (recovered.state && !was_shut_down && !playback.stage->rules.paused) run_trial(&playback);
    alarm(0);
    bool sent = fwrite(&recovered, sizeof recovered, 1, out) == 1 &&
                (!recovered.state || fwrite(recovered.state, recovered.size, 1, out) == 1) && fflush(out) == 0;
    _exit(sent ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool receive(FILE *in, tum_recovered *recovered) {
    tum_recovered sent;
    if (fread(&sent, sizeof sent, 1, in) != 1) return false;
    *recovered = sent;
    if (!sent.state) return true;
    recovered->state = tum_alloc(sent.size, 1);
    if (fread(recovered->state, sent.size, 1, in) == 1) return true;
    free(recovered->state);
    recovered->state = NULL;
    return false;
}

bool tum_recover_apart(const tum_recovery *recovery, tum_recovery_process process, tum_recovered *recovered) {
    *recovered = (tum_recovered){0};
    int ends[2] = {-1, -1}, status = 0;
    pid_t parent = getpid(), child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0) be_child(recovery, process, parent, fdopen(ends[1], "w"));
    if (child < 0) {
        tum_refuse(&recovered->fault, TUM_CODE_UNAVAILABLE, "can't start a process to recover %s: %s", recovery->folder,
                   strerror(errno));
        close(ends[0]);
        close(ends[1]);
        return true;
    }
    close(ends[1]);
    FILE *in = fdopen(ends[0], "r");
    bool has_answered = receive(in, recovered);
    fclose(in);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    if (has_answered) return true;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return tum_refuse(&recovered->fault, TUM_CODE_UNAVAILABLE, "it hung for %u s at one tick (--recovery-seconds)",
                          process.tick_seconds);
    if (WIFSIGNALED(status))
        return tum_refuse(&recovered->fault, TUM_CODE_UNAVAILABLE, "%s", strsignal(WTERMSIG(status)));
    return tum_refuse(&recovered->fault, TUM_CODE_UNAVAILABLE, "exit status %d", WEXITSTATUS(status));
}
