// Bringing a world back from its newest segment.
#pragma once
#include "server/commands/instance.h"
#include "server/hosting/storage/segment.h"

typedef struct {
    tum_disk *disk;
    const char *folder, *segment;
    uint64_t most_bytes; // of that segment
    const char *version; // of this program
} tum_recovery;

typedef enum {
    TUM_RECOVERED,
    TUM_RECOVERY_DAMAGED,     // its file can't be read, or fails a checksum
    TUM_RECOVERY_REFUSED,     // its file is as it was written, but this version won't load what it holds
    TUM_RECOVERY_INTERRUPTED, // through no fault of the world: memory, threads or processes ran out, or a signal came
    TUM_RECOVERY_CRASHED,     // or hung
} tum_recovery_outcome;

// The world at the end of its journal, with every sender gone.
typedef struct {
    tum_recovery_outcome outcome;
    void *state; // for tum_instance_load; release it with free(). NULL if `fault` says why there is none.
    size_t size;
    uint64_t loaded_bytes; // about what loading it takes
    uint64_t last_sender;
    tum_fault fault;
} tum_recovered;

// Logs what it found.
tum_recovered tum_recover(const tum_recovery *recovery, const tum_instance_config *config);

typedef struct {
    uint32_t threads;
    tum_simd simd;
    uint32_t tick_seconds; // at one tick, after which it counts as hung
    uint32_t max_memory_mib;
} tum_recovery_process;

// The same in a child process, which then runs the world on a little, as far as a crash may have cut its journal
// short. The caller must have no other threads.
tum_recovered tum_recover_apart(const tum_recovery *recovery, tum_recovery_process process);
