#include "server/system/memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

// Version 1 of cgroups spells "no limit" as a number near 2^63.
#define NO_LIMIT (UINT64_C(1) << 60)

enum { KIB = 1024, TEXT_BYTES = 8192 };

// Leaves `text` empty if the file can't be read. It allocates nothing, so it works when memory has run out.
static void read_text(const char *root, const char *file, char text[TEXT_BYTES]) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", root, file);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = descriptor < 0 ? 0 : read(descriptor, text, TEXT_BYTES - 1);
    text[size > 0 ? size : 0] = '\0';
    if (descriptor >= 0) close(descriptor);
}

// The number on the line that starts with `key`, or 0.
static uint64_t number_after(const char *text, const char *key) {
    for (const char *found = text; (found = strstr(found, key)); found++)
        if (found == text || found[-1] == '\n') return strtoull(found + strlen(key), NULL, 10);
    return 0;
}

static void keep_tighter(tum_memory_limit *tightest, const char *name, uint64_t limit_bytes, uint64_t used_bytes) {
    tum_memory_limit other = {.name = name, .limit_bytes = limit_bytes, .used_bytes = used_bytes};
    if (limit_bytes < NO_LIMIT && tum_memory_left(other) < tum_memory_left(*tightest)) *tightest = other;
}

// A group is charged for the files that its processes have read and written, but the kernel drops those pages before
// it kills anything.
static void read_cgroup(const tum_cgroup *group, tum_memory_limit *tightest) {
    bool is_unified = group->version == 2;
    char text[TEXT_BYTES];
    if (!tum_cgroup_read(group, is_unified ? "memory.max" : "memory.limit_in_bytes", text, sizeof text)) return;
    char *end;
    uint64_t limit = strtoull(text, &end, 10);
    if (end == text || limit >= NO_LIMIT) return;

    if (!tum_cgroup_read(group, is_unified ? "memory.current" : "memory.usage_in_bytes", text, sizeof text)) return;
    uint64_t charged = strtoull(text, NULL, 10);
    uint64_t cached = 0;
    if (tum_cgroup_read(group, "memory.stat", text, sizeof text))
        cached = number_after(text, is_unified ? "active_file " : "total_active_file ") +
                 number_after(text, is_unified ? "inactive_file " : "total_inactive_file ");
    keep_tighter(tightest, "the cgroup's limit", limit, charged > cached ? charged - cached : 0);
}

static uint64_t soft_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : NO_LIMIT;
}

tum_memory_sources tum_find_memory_sources(const char *root) {
    tum_memory_sources sources = {.root = root};
    sources.has_cgroup = tum_cgroup_find(&sources.cgroup, root, "memory");
    return sources;
}

tum_memory_limit tum_read_memory_limit(const tum_memory_sources *sources, uint64_t max_resident_bytes) {
    char text[TEXT_BYTES];
    read_text(sources->root, "/proc/self/status", text);
    uint64_t resident = number_after(text, "VmRSS:") * KIB;
    tum_memory_limit tightest = {.name = "no limit", .limit_bytes = NO_LIMIT, .used_bytes = resident};
    if (max_resident_bytes) keep_tighter(&tightest, "--max-memory-mib", max_resident_bytes, resident);

    uint64_t data = soft_limit(RLIMIT_DATA);
    uint64_t addresses = soft_limit(RLIMIT_AS);
    keep_tighter(&tightest, "RLIMIT_DATA", data, number_after(text, "VmData:") * KIB);
    keep_tighter(&tightest, "RLIMIT_AS", addresses, number_after(text, "VmSize:") * KIB);
    // glibc gives a new thread an arena of its own, which takes 64 MiB of addresses unannounced, and keeps them.
    if (data < NO_LIMIT || addresses < NO_LIMIT) mallopt(M_ARENA_MAX, 1);

    read_text(sources->root, "/proc/meminfo", text);
    if (strstr(text, "MemAvailable:")) {
        uint64_t available = number_after(text, "MemAvailable:") * KIB;
        keep_tighter(&tightest, "the machine's available memory", resident + available, resident);
    }

    tum_cgroup group = sources->cgroup;
    for (bool found = sources->has_cgroup; found; found = tum_cgroup_ascend(&group)) read_cgroup(&group, &tightest);
    return tightest;
}
