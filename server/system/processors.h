// How many threads this process can keep busy.
#pragma once
#include <stdint.h>

// The least CPU quota of its cgroups, in whole processors and at least 1; UINT32_MAX if there is none. `root` is as
// for tum_cgroup_find.
uint32_t tum_cpu_quota(const char *root);
// The processors that its affinity allows, or that quota if it is less. libuv 1.44 looks only at the affinity.
uint32_t tum_usable_processors(const char *root);
// How many threads' stacks fit in a quarter of RLIMIT_AS and RLIMIT_DATA, which count them whole; at least 1.
uint32_t tum_affordable_threads(void);
