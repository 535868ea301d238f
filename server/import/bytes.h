// A file's bytes, and the binary numbers in them.
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

typedef struct {
    const char *data;
    size_t size;
} tum_bytes;

typedef enum {
    TUM_INT8,
    TUM_UINT8,
    TUM_INT16,
    TUM_UINT16,
    TUM_INT32,
    TUM_UINT32,
    TUM_INT64,
    TUM_UINT64,
    TUM_FLOAT32,
    TUM_FLOAT64,
    TUM_SCALAR_TYPES,
} tum_scalar_type;

// Reads a regular file, and puts a NUL after its bytes. Returns NULL with the cause. Release with free().
char *tum_read_whole_file(const char *path, size_t *size, tum_error *error);
bool tum_bytes_start_with(tum_bytes bytes, const char *prefix);

size_t tum_scalar_size(tum_scalar_type type);
// `at` need not be aligned.
double tum_little_endian(const char *at, tum_scalar_type type);
double tum_big_endian(const char *at, tum_scalar_type type);
