// How much more memory this process may take, by the tightest of the limits that bind it.
#pragma once
#include "server/system/cgroup.h"

typedef struct {
    const char *name; // for messages
    uint64_t limit_bytes, used_bytes;
} tum_memory_limit;

// What is looked up once.
typedef struct {
    const char *root; // as for tum_cgroup_find
    bool has_cgroup;
    tum_cgroup cgroup;
} tum_memory_sources;

tum_memory_sources tum_find_memory_sources(const char *root);
// Reads them all afresh, which takes some tens of microseconds: the machine's available memory, the limits of the
// cgroup and its ancestors, RLIMIT_DATA and RLIMIT_AS, and `max_resident_bytes` unless that is 0. Gives the one that
// leaves the least room. Swap doesn't count, since a world that is swapped out can't keep its tick rate.
tum_memory_limit tum_read_memory_limit(const tum_memory_sources *sources, uint64_t max_resident_bytes);

// Negative past the limit.
static inline int64_t tum_memory_left(tum_memory_limit limit) {
    return (int64_t)limit.limit_bytes - (int64_t)limit.used_bytes;
}
