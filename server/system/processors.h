// How many threads this process can keep busy.
#pragma once
#include <stdint.h>

// The processors that its affinity allows, or fewer if a cgroup's CPU quota pays for fewer. At least 1. `root` is as
// for tum_cgroup_find.
uint32_t tum_usable_processors(const char *root);
