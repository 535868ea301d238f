// The memory that all worlds of a process share. An allocation that fails ends the process, so whatever may take much
// asks here first, and is refused while nothing has changed.
//
// Use is read from the system and not counted, so it covers every library. Two sums cover what the system can't know
// yet: claims, for what is being allocated now, and reservations, for what worlds will need for their next steps.
// All of it is safe from any thread, and a NULL budget grants everything.
#pragma once
#include "protocol/errors.h"
#include "server/system/memory.h"

typedef struct tum_memory_budget tum_memory_budget;

// Claims below this share a reading of the system, which is renewed as they add up.
enum { TUM_SMALL_CLAIM_BYTES = 256 << 10 };

// A margin below the limit is kept for connections and for errors in the estimates. Uses further down this list may go
// further into it, so that worlds run and are read when they can no longer grow.
typedef enum {
    TUM_MEMORY_GROWTH, // bodies, joints, shapes and worlds
    TUM_MEMORY_BRIEF,  // what is soon given back, such as a message or a reply; always granted if small
    TUM_MEMORY_INPUT,  // forces and settings
    TUM_MEMORY_URGENT, // a stored world, its checkpoint, or a message that is arriving; always granted if small
} tum_memory_use;

// `root` is as for tum_cgroup_find, and outlives it. `max_mib` bounds resident memory, unless it is 0.
tum_memory_budget *tum_memory_budget_create(const char *root, uint32_t max_mib);
void tum_memory_budget_destroy(tum_memory_budget *budget);

// Refuses with `limit`. Release the same number of bytes once they have been allocated, or are no longer wanted.
bool tum_claim_memory(tum_memory_budget *budget, uint64_t bytes, tum_memory_use use, tum_fault *fault);
void tum_release_memory(tum_memory_budget *budget, uint64_t bytes);
// Whether a claim would be granted now, without keeping the bytes from others.
bool tum_has_memory(tum_memory_budget *budget, uint64_t bytes, tum_memory_use use, tum_fault *fault);

// Makes `*reserved`, which starts at 0 and is the caller's, `bytes`. The first refuses unless the system has `due` of
// them to give now, and unless any increase fits beside all other reservations.
bool tum_reserve_memory(tum_memory_budget *budget, uint64_t *reserved, uint64_t bytes, uint64_t due, tum_fault *fault);
void tum_set_reservation(tum_memory_budget *budget, uint64_t *reserved, uint64_t bytes);

typedef struct {
    tum_memory_limit limit;
    uint64_t reserved_bytes; // claims too
} tum_memory_report;
// Reads the system afresh.
tum_memory_report tum_report_memory(tum_memory_budget *budget);
