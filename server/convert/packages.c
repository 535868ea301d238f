#include "server/convert/packages.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// Returns the path if there is such a file, or else NULL.
__attribute__((format(printf, 1, 2))) static char *existing(const char *format, ...) {
    char *path;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&path, format, arguments) < 0) abort();
    va_end(arguments);
    if (!access(path, F_OK)) return path;
    free(path);
    return NULL;
}

// Tries `path` under each folder above the description, from the nearest.
static char *find_above(const char *urdf_path, const char *path) {
    char *folder = realpath(urdf_path, NULL);
    char *found = NULL;
    for (char *slash; folder && !found && (slash = strrchr(folder, '/'));) {
        *slash = 0;
        found = existing("%s/%s", folder, path);
    }
    free(folder);
    return found;
}

// Tries `path` under each folder of a list with colons between.
static char *find_by_variable(const char *variable, const char *within, const char *path) {
    char *found = NULL;
    for (const char *list = getenv(variable); list && *list && !found; list += *list == ':') {
        int size = (int)strcspn(list, ":");
        if (size) found = existing("%.*s/%s%s", size, list, within, path);
        list += size;
    }
    return found;
}

// `path` starts with the package's name.
static char *find_in_package(const char *urdf_path, const tum_packages *packages, const char *path, tum_fault *fault) {
    int name_size = (int)strcspn(path, "/");
    const char *within = path + name_size + (path[name_size] == '/');
    for (uint32_t i = 0; i < packages->count; i++) {
        const char *given = packages->items[i];
        if (strncmp(given, path, (size_t)name_size) != 0 || given[name_size] != '=') continue;
        char *found = existing("%s/%s", given + name_size + 1, within);
        if (!found) tum_refuse(fault, TUM_CODE_NOT_FOUND, "there is no such file in %s", given + name_size + 1);
        return found;
    }

    char *found = find_above(urdf_path, path);
    if (!found) found = find_by_variable("ROS_PACKAGE_PATH", "", path);
    if (!found) found = find_by_variable("AMENT_PREFIX_PATH", "share/", path);
    // A package's folder is often renamed, as by a download.
    if (!found && within[0]) found = find_above(urdf_path, within);
    if (!found)
        tum_refuse(fault, TUM_CODE_NOT_FOUND, "not found; say where its package is with --package %.*s=DIR", name_size,
                   path);
    return found;
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

char *tum_find_robot_file(const char *urdf_path, const tum_packages *packages, const char *name, tum_fault *fault) {
    char *url = tum_copy(name, strlen(name) + 1);
    for (char *backslash = url; (backslash = strchr(backslash, '\\'));) *backslash = '/';
    const char *in_package = after(url, "package://") ? after(url, "package://") : after(url, "model://");
    const char *path = after(url, "file://") ? after(url, "file://") : url;

    char *found = NULL;
    if (in_package) {
        found = find_in_package(urdf_path, packages, in_package, fault);
    } else if (strstr(path, "://")) {
        tum_refuse(fault, TUM_CODE_BAD_REQUEST, "want a path, or a package:// or file:// URL");
    } else {
        const char *slash = strrchr(urdf_path, '/');
        found = existing("%.*s%s", slash && path[0] != '/' ? (int)(slash - urdf_path) + 1 : 0, urdf_path, path);
        if (!found)
            tum_refuse(fault, TUM_CODE_NOT_FOUND, "there is no such file%s",
                       path[0] == '/' ? "" : ", from the description's folder");
    }
    free(url);
    return found;
}
