#include "server/import/bytes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/memory.h"

// A Windows path's backslash reaches here as itself, or as the control character that JSON made of it.
static void refuse_path(const char *path, int cause, tum_error *error) {
    if (cause == ENOENT && strpbrk(path, "\b\f\n\r\t"))
        tum_fail(error, TUM_NOT_FOUND,
                 "its path has a backslash, which JSON reads as a control character; write / between folders");
    else if (cause == ENOENT && strchr(path, '\\'))
        tum_fail(error, TUM_NOT_FOUND, "%s; its path has a backslash: write / between folders", strerror(cause));
    else
        tum_fail(error, TUM_NOT_FOUND, "%s", strerror(cause));
}

char *tum_read_whole_file(const char *path, size_t *size, tum_error *error) {
    struct stat status;
    bool found = !stat(path, &status);
    if (found && (!S_ISREG(status.st_mode) || status.st_size > INT32_MAX)) {
        tum_fail(error, TUM_BAD_REQUEST,
                 S_ISREG(status.st_mode) ? "it is past the limit of 2 GiB" : "it is not a regular file");
        return NULL;
    }
    FILE *stream = found ? fopen(path, "rb") : NULL;
    if (!stream) {
        refuse_path(path, errno, error);
        return NULL;
    }
    char *bytes = tum_alloc((size_t)status.st_size + 1, 1);
    *size = fread(bytes, 1, (size_t)status.st_size, stream);
    bool whole = !ferror(stream) || tum_fail(error, TUM_BAD_REQUEST, "%s", strerror(errno));
    (void)fclose(stream);
    if (whole) return bytes;
    free(bytes);
    return NULL;
}

bool tum_bytes_start_with(tum_bytes bytes, const char *prefix) {
    return bytes.size >= strlen(prefix) && !memcmp(bytes.data, prefix, strlen(prefix));
}

size_t tum_scalar_size(tum_scalar_type type) {
    static const uint8_t sizes[TUM_SCALAR_TYPES] = {
        [TUM_INT8] = 1,   [TUM_UINT8] = 1, [TUM_INT16] = 2,  [TUM_UINT16] = 2,  [TUM_INT32] = 4,
        [TUM_UINT32] = 4, [TUM_INT64] = 8, [TUM_UINT64] = 8, [TUM_FLOAT32] = 4, [TUM_FLOAT64] = 8,
    };
    return sizes[type];
}

static double value_of(uint64_t bits, tum_scalar_type type) {
    union {
        uint32_t bits;
        float value;
    } narrow = {.bits = (uint32_t)bits};
    union {
        uint64_t bits;
        double value;
    } wide = {.bits = bits};
    switch (type) {
    case TUM_INT8: return (int8_t)bits;
    case TUM_INT16: return (int16_t)bits;
    case TUM_INT32: return (int32_t)bits;
    case TUM_INT64: return (double)(int64_t)bits;
    case TUM_FLOAT32: return narrow.value;
    case TUM_FLOAT64: return wide.value;
    default: return (double)bits;
    }
}

double tum_little_endian(const char *at, tum_scalar_type type) {
    uint64_t bits = 0;
    for (size_t i = tum_scalar_size(type); i > 0; i--) bits = bits << 8 | (uint8_t)at[i - 1];
    return value_of(bits, type);
}

double tum_big_endian(const char *at, tum_scalar_type type) {
    uint64_t bits = 0;
    for (size_t i = 0; i < tum_scalar_size(type); i++) bits = bits << 8 | (uint8_t)at[i];
    return value_of(bits, type);
}
