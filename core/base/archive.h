// Saved state as a stream of little-endian fields. The same calls write and read, so the two can't drift apart.
#pragma once
#include <stddef.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/maths.h"

typedef struct {
    bool reading;
    uint32_t format; // of the saved state that is being written or read
    uint8_t *data;   // when writing, grows and belongs to the caller; when reading, is never written
    size_t size, capacity, cursor;
    struct XXH3_state_s *digest; // if set, what is written goes into this and is not kept
    tum_error error;             // the first error; after it, every read gives zero
} tum_archive;

static inline tum_archive tum_archive_reader(const void *data, size_t size) {
    return (tum_archive){.reading = true, .data = (uint8_t *)data, .size = size};
}

// A writer that hashes its bytes and keeps none. tum_archive_finish_hash gives the hash and frees the writer.
tum_archive tum_archive_hasher(void);
uint64_t tum_archive_finish_hash(tum_archive *archive);

static inline bool tum_archive_ok(const tum_archive *archive) { return archive->error.status == TUM_OK; }

// Records `what` as the error unless `condition` holds. Returns whether the archive is still free of errors.
bool tum_archive_require(tum_archive *archive, bool condition, const char *what);

// Makes room to write `size` more bytes. One call with a good estimate spares a large archive from being moved.
void tum_archive_reserve(tum_archive *archive, size_t size);
void tum_archive_read(tum_archive *archive, void *data, size_t size);

// Bytes as they lie in memory, unchecked. Inline, since a large world has millions of records.
static inline void tum_archive_bytes(tum_archive *archive, void *data, size_t size) {
    if (!size) return;
    if (archive->reading) {
        tum_archive_read(archive, data, size);
        return;
    }
    if (size > archive->capacity - archive->size) tum_archive_reserve(archive, size);
    memcpy(archive->data + archive->size, data, size);
    archive->size += size;
}

void tum_archive_bool(tum_archive *archive, bool *value);
void tum_archive_u8(tum_archive *archive, uint8_t *value);
void tum_archive_u32(tum_archive *archive, uint32_t *value);
void tum_archive_u64(tum_archive *archive, uint64_t *value);
// Reading NaN or infinity is an error.
void tum_archive_f32(tum_archive *archive, float *value);
void tum_archive_f64(tum_archive *archive, double *value);
void tum_archive_v3(tum_archive *archive, v3 *value);
void tum_archive_dv3(tum_archive *archive, dv3 *value);
// Reading one that is not of unit length is an error.
void tum_archive_quat(tum_archive *archive, quat *value);
// The length of a list whose items take at least `item_bytes` each. Reading more than could follow is an error, so
// it is safe to allocate from.
void tum_archive_count(tum_archive *archive, uint32_t *count, size_t item_bytes);
// A string or NULL. Reading allocates it, and wants UTF-8 of at most `max_bytes`.
void tum_archive_text(tum_archive *archive, char **text, size_t max_bytes);
