#include "server/cli/mesh_bytes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "core/base/memory.h"

enum { SPARE_BYTES = 3 }; // for a line's end, and a NUL

bool tum_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot, extension);
}

// Drops indents, behind which assimp misses a line, and blank lines and comments, which it may take for numbers.
static size_t tidy_lines(char *text, size_t size, size_t *lines) {
    size_t kept = 0;
    bool comment = false;
    for (size_t i = 0; i <= size; i++) {
        bool end = i == size || text[i] == '\n' || text[i] == '\r', fresh = !kept || text[kept - 1] == '\n';
        comment = !end && (comment || text[i] == '#');
        if (comment || (fresh && (end || text[i] == ' ' || text[i] == '\t'))) continue;
        text[kept++] = (char)(end ? '\n' : text[i]);
        *lines += end;
    }
    return kept;
}

// On a PLY that is cut short, assimp hangs or makes up the rest.
static bool tidy_ply(char *bytes, size_t *size, tum_error *error) {
    char *end = strstr(bytes, "end_header"), *body = end ? strchr(end, '\n') : NULL;
    if (!body) return tum_fail(error, TUM_BAD_REQUEST, "its PLY header has no end_header line");
    size_t header = (size_t)(++body - bytes), rest = *size - header, present = 0;
    double promised = 0;
    for (const char *at = bytes; (at = memmem(at, (size_t)(end - at), "\nelement ", 9)); at += 9)
        promised += strtod(at + 9 + strcspn(at + 9, " \t\n"), NULL);
    if (memmem(bytes, header, "format ascii", 12)) {
        *size = header + tidy_lines(body, rest, &present);
    } else {
        present = rest / 4;
        // It would take a first byte of 10 for the end of a CRLF.
        if (body[-2] != '\r') {
            memmove(body, body - 1, rest + 1);
            body[-1] = '\r', ++*size;
        }
    }
    return promised <= (double)present ||
           tum_fail(error, TUM_BAD_REQUEST, "it is cut short: its PLY header promises %.0f elements", promised);
}

static bool tidy(const char *path, char *bytes, size_t *size, tum_error *error) {
    if (!strncmp(bytes, "\xff\xfe", 2) || !strncmp(bytes, "\xfe\xff", 2))
        return tum_fail(error, TUM_BAD_REQUEST, "it is UTF-16 text; save it as UTF-8");
    if (!strncmp(bytes, "\xef\xbb\xbf", 3)) {
        *size -= 3;
        memmove(bytes, bytes + 3, *size + 1);
    }
    if (!strncasecmp(bytes, "ply", 3)) return tidy_ply(bytes, size, error);
    if (tum_has_extension(path, ".obj")) *size = tidy_lines(bytes, *size, &(size_t){0});
    return *size || tum_fail(error, TUM_BAD_REQUEST, "it has no surface: there is nothing in it");
}

char *tum_mesh_bytes_load(const char *path, size_t *size, tum_error *error) {
    struct stat status;
    bool found = !stat(path, &status);
    if (found && (!S_ISREG(status.st_mode) || status.st_size > INT32_MAX)) {
        tum_fail(error, TUM_BAD_REQUEST,
                 S_ISREG(status.st_mode) ? "it is past the limit of 2 GiB" : "it is not a regular file");
        return NULL;
    }
    FILE *stream = found ? fopen(path, "rb") : NULL;
    if (!stream) {
        tum_fail(error, TUM_NOT_FOUND, "%s", strerror(errno));
        return NULL;
    }
    char *bytes = tum_alloc((size_t)status.st_size + SPARE_BYTES, 1);
    *size = fread(bytes, 1, (size_t)status.st_size, stream);
    bool whole = !ferror(stream) || tum_fail(error, TUM_BAD_REQUEST, "%s", strerror(errno));
    (void)fclose(stream);
    if (whole && tidy(path, bytes, size, error)) return bytes;
    free(bytes);
    return NULL;
}
