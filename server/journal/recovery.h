// Bringing a world back from its newest segment, wherever that is stored.
#pragma once
#include "server/commands/instance.h"
#include "server/journal/segment.h"
#include "server/system/clock.h"

// How often a world that only moves writes down its tick, and so how much motion a crash of the process may lose.
#define TUM_TICK_RECORD_INTERVAL_NS TUM_SECOND

// Storage embeds one.
typedef struct tum_recovery_source {
    // Refuses with `limit` for want of memory, and with any other code for damage.
    bool (*read)(const struct tum_recovery_source *source, tum_segment *segment, tum_fault *fault);
    const char *version; // of this program
} tum_recovery_source;

typedef enum {
    TUM_RECOVERED,
    TUM_RECOVERY_DAMAGED,     // its segment can't be read, or fails a checksum
    TUM_RECOVERY_REFUSED,     // it is as it was written, but this version won't load what it holds
    TUM_RECOVERY_INTERRUPTED, // through no fault of the world: memory, threads or processes ran out, or a signal came
    TUM_RECOVERY_CRASHED,     // or hung
} tum_recovery_outcome;

// The world at the end of its journal, as if every client had then disconnected.
typedef struct {
    tum_recovery_outcome outcome;
    void *state; // for tum_instance_load; release it with free(). NULL if `fault` says why there is none.
    size_t size;
    uint64_t load_bytes; // about how much memory loading it takes
    uint64_t last_sender;
    tum_fault fault;
} tum_recovered;

// Logs what it found.
tum_recovered tum_recover(const tum_recovery_source *source, const tum_instance_config *config);

// What a child process may use.
typedef struct {
    uint32_t threads;
    tum_simd simd;
    uint32_t max_memory_mib;
} tum_recovery_resources;

// The same in a child process, so that a world that crashes or hangs can't keep the others from starting. It has hung
// once it spends `max_tick_seconds` on one tick. The caller must have no other threads.
tum_recovered tum_recover_in_child(const tum_recovery_source *source, tum_recovery_resources resources,
                                   uint32_t max_tick_seconds);

// The same for a caller that has threads, which a fork would leave in any state. It starts this program afresh with the
// one argument TUM_RECOVERY_COMMAND, and its `main` must then call tum_recovery_main.
tum_recovered tum_recover_in_new_process(const tum_segment *segment, tum_recovery_resources resources,
                                         uint32_t max_tick_seconds);
#define TUM_RECOVERY_COMMAND "--recover-for-parent"
int tum_recovery_main(void);

// Tries `attempt` again after a crash or an interruption, and logs each. The outcome is CRASHED only if all crashed.
tum_recovered tum_recover_with_retries(const char *world, tum_recovered (*attempt)(void *context), void *context);
