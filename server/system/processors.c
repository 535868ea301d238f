#include "server/system/processors.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/system/cgroup.h"

enum { MAX_PROCESSORS = 8192 }; // the most that Linux can be built for; one cpu_set_t holds only 1,024

// A cpuset shows here too.
static uint32_t affinity_count(void) {
    cpu_set_t sets[MAX_PROCESSORS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof sets, sets) != 0) return (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    return (uint32_t)CPU_COUNT_S(sizeof sets, sets);
}

// In whole processors, or UINT64_MAX if the group sets none. Version 2 writes "QUOTA PERIOD" or "max PERIOD". Version
// 1 has a file for each, and -1 for no quota.
static uint64_t quota_of(const tum_cgroup *group) {
    char text[64];
    char *rest;
    tum_cgroup_read(group, group->version == 2 ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text);
    long long quota = strtoll(text, &rest, 10);
    if (group->version == 1) {
        tum_cgroup_read(group, "cpu.cfs_period_us", text, sizeof text);
        rest = text;
    }
    long long period = strtoll(rest, NULL, 10);
    if (quota <= 0 || period <= 0) return UINT64_MAX;

    // Rounded down: threads that overspend the quota are all stopped until the period ends, which is many ticks.
    return quota < period ? 1 : (uint64_t)(quota / period);
}

uint32_t tum_cpu_quota(const char *root) {
    uint32_t count = UINT32_MAX;
    tum_cgroup group;
    for (bool found = tum_cgroup_find(&group, root, "cpu"); found; found = tum_cgroup_ascend(&group)) {
        uint64_t quota = quota_of(&group);
        if (quota < count) count = (uint32_t)quota;
    }
    return count;
}

uint32_t tum_usable_processors(const char *root) {
    uint32_t allowed = affinity_count();
    uint32_t quota = tum_cpu_quota(root);
    return quota < allowed ? quota : allowed;
}

uint32_t tum_affordable_threads(void) {
    pthread_attr_t defaults;
    size_t stack_bytes;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &stack_bytes);
    pthread_attr_destroy(&defaults);

    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    rlim_t most = UINT32_MAX;
    for (size_t i = 0; i < sizeof resources / sizeof *resources; i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) != 0) continue;
        rlim_t fitting = limit.rlim_cur / 4 / stack_bytes;
        if (fitting < most) most = fitting;
    }
    return most ? (uint32_t)most : 1;
}
