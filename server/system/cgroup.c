#include "server/system/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *directory, const char *file) {
    char path[PATH_MAX];
    int size = snprintf(path, sizeof path, "%s/%s", directory, file);
    return size < (int)sizeof path ? fopen(path, "re") : NULL;
}

static bool list_has(char *comma_separated, const char *wanted) {
    while (comma_separated)
        if (!strcmp(strsep(&comma_separated, ","), wanted)) return true;
    return false;
}

// Each line of /proc/self/cgroup is ID:CONTROLLERS:PATH. Version 2 has the ID 0, and has whichever controllers no
// version 1 hierarchy has taken. Returns the version, or 0.
static uint32_t read_membership(const char *root, const char *controller, char path[PATH_MAX]) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file) return 0;

    uint32_t version = 0;
    char *line = NULL;
    size_t capacity = 0;
    while (version != 1 && getline(&line, &capacity, file) > 0) {
        char *rest = line;
        const char *id = strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest) continue;

        bool is_unified = !strcmp(id, "0");
        if (!is_unified && !list_has(controllers, controller)) continue;
        version = is_unified ? 2 : 1;
        snprintf(path, PATH_MAX, "%s", strsep(&rest, "\n"));
    }
    free(line);
    fclose(file);
    return version;
}

// The kernel writes white space and backslashes in a mount's paths as three octal digits, as in \040.
static void unescape(char *path) {
    char *out = path;
    for (const char *next = path; *next; next++) {
        if (*next == '\\' && strspn(next + 1, "01234567") >= 3) {
            *out++ = (char)((next[1] - '0') << 6 | (next[2] - '0') << 3 | (next[3] - '0'));
            next += 3;
        } else {
            *out++ = *next;
        }
    }
    *out = 0;
}

typedef struct {
    char *group; // the one that is mounted: a container may be shown only its own
    char *point;
} cgroup_mount;

// A line of mountinfo is: ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS. See proc(5).
static bool read_mount(char *line, uint32_t version, const char *controller, cgroup_mount *mount) {
    for (int skipped = 0; skipped < 3; skipped++) strsep(&line, " ");
    mount->group = strsep(&line, " ");
    mount->point = strsep(&line, " ");

    line = line ? strstr(line, " - ") : NULL;
    if (!line) return false;
    line += strlen(" - ");
    const char *type = strsep(&line, " ");
    strsep(&line, " "); // the source

    unescape(mount->group);
    unescape(mount->point);
    if (version == 2) return !strcmp(type, "cgroup2");
    return !strcmp(type, "cgroup") && list_has(strsep(&line, "\n"), controller);
}

// What is left of `path` below `ancestor`: "" or "/a/b". NULL if it lies elsewhere, as a path that begins "/.." does.
static const char *path_below(const char *ancestor, const char *path) {
    size_t size = strcmp(ancestor, "/") != 0 ? strlen(ancestor) : 0;
    if (strncmp(path, ancestor, size) != 0) return NULL;
    const char *rest = path + size;
    if (!*rest || !strcmp(rest, "/")) return "";
    bool is_outside = *rest != '/' || !strcmp(rest, "/..") || !strncmp(rest, "/../", 4);
    return is_outside ? NULL : rest;
}

bool tum_cgroup_find(tum_cgroup *group, const char *root, const char *controller) {
    char path[PATH_MAX];
    *group = (tum_cgroup){.version = read_membership(root, controller, path)};
    FILE *file = group->version ? open_in(root, "proc/self/mountinfo") : NULL;
    if (!file) return false;

    bool is_found = false;
    char *line = NULL;
    size_t capacity = 0;
    // The last mount wins, since it may cover an earlier one.
    while (getline(&line, &capacity, file) > 0) {
        cgroup_mount mount;
        const char *rest = read_mount(line, group->version, controller, &mount) ? path_below(mount.group, path) : NULL;
        if (!rest) continue;
        group->top_size = strlen(root) + strlen(mount.point);
        is_found = snprintf(group->directory, PATH_MAX, "%s%s%s", root, mount.point, rest) < PATH_MAX;
    }
    free(line);
    fclose(file);
    return is_found;
}

bool tum_cgroup_ascend(tum_cgroup *group) {
    char *slash = strrchr(group->directory + group->top_size, '/');
    if (!slash) return false;
    *slash = 0;
    return true;
}

bool tum_cgroup_read(const tum_cgroup *group, const char *file, char *text, size_t capacity) {
    FILE *stream = open_in(group->directory, file);
    size_t size = stream ? fread(text, 1, capacity - 1, stream) : 0;
    if (stream) fclose(stream);
    text[size] = 0;
    return size > 0;
}
