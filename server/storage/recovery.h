// Bringing a world back from its newest segment file.
#pragma once
#include "server/commands/instance.h"
#include "server/storage/segment_file.h"
#include "server/system/clock.h"

// How often a world that only moves writes down its tick, and so how much motion a crash of the process may lose.
#define TUM_TICK_RECORD_INTERVAL_NS TUM_SECOND

typedef struct {
    tum_disk *disk;
    const char *folder, *segment;
    uint64_t max_bytes;  // to read of that segment
    const char *version; // of this program
} tum_recovery_source;

typedef enum {
    TUM_RECOVERED,
    TUM_RECOVERY_DAMAGED,     // its file can't be read, or fails a checksum
    TUM_RECOVERY_REFUSED,     // its file is as it was written, but this version won't load what it holds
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
