// The control groups that hold this process, in version 1 or 2 (see cgroups(7)). A limit on any ancestor binds the
// process too, so read each in turn:
//
//     tum_cgroup group;
//     for (bool found = tum_cgroup_find(&group, "", "memory"); found; found = tum_cgroup_ascend(&group))
//         tum_cgroup_read(&group, group.version == 2 ? "memory.max" : "memory.limit_in_bytes", text, sizeof text);
#pragma once
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// May be copied, so as to find it once and read it often.
typedef struct {
    char directory[PATH_MAX];
    size_t top_size;  // how much of `directory` is the highest group that is mounted
    uint32_t version; // 1 or 2, which name their files differently
} tum_cgroup;

// Finds the process's own group for a controller such as "cpu" or "memory". `root` goes before every path, /proc/self
// included, and is "" for the real system. Returns false if no mount shows the group.
bool tum_cgroup_find(tum_cgroup *group, const char *root, const char *controller);
// Moves to the parent. Returns false at the highest group that the process can see.
bool tum_cgroup_ascend(tum_cgroup *group);
// Reads as much of a control file as fits, and terminates it. Returns false if the group has no such file.
bool tum_cgroup_read(const tum_cgroup *group, const char *file, char *text, size_t capacity);
