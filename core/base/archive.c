#include "core/base/archive.h"

#include <assert.h>
#include <xxhash.h>

#include "core/base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied as they lie in memory");

enum { HASH_BUFFER_BYTES = 16 << 10 };

bool tum_archive_require(tum_archive *archive, bool condition, const char *what) {
    if (!condition && tum_archive_ok(archive))
        tum_fail(&archive->error, TUM_BAD_REQUEST, "state: %s (at byte %zu)", what, archive->cursor);
    return tum_archive_ok(archive);
}

tum_archive tum_archive_hasher(void) {
    XXH3_state_t *digest = tum_checked(XXH3_createState());
    XXH3_64bits_reset(digest);
    return (tum_archive){.data = tum_alloc(HASH_BUFFER_BYTES, 1), .capacity = HASH_BUFFER_BYTES, .digest = digest};
}

uint64_t tum_archive_finish_hash(tum_archive *archive) {
    assert(archive->digest);
    XXH3_64bits_update(archive->digest, archive->data, archive->size);
    uint64_t hash = XXH3_64bits_digest(archive->digest);
    XXH3_freeState(archive->digest);
    free(archive->data);
    return hash;
}

void tum_archive_reserve(tum_archive *archive, size_t size) {
    assert(!archive->reading && archive->size <= archive->capacity);
    if (archive->digest) {
        XXH3_64bits_update(archive->digest, archive->data, archive->size);
        archive->size = 0;
    }
    if (size <= archive->capacity - archive->size) return;

    archive->capacity = archive->size + archive->size / 2 + size + 256;
    if (archive->data)
        archive->data = tum_checked(realloc(archive->data, archive->capacity));
    else
        archive->data =
            tum_alloc_uninitialized(archive->capacity); // on huge pages if it is large, which fault less often
}

void tum_archive_read(tum_archive *archive, void *data, size_t size) {
    assert(archive->reading && archive->cursor <= archive->size);
    if (tum_archive_require(archive, size <= archive->size - archive->cursor, "it ends too soon")) {
        memcpy(data, archive->data + archive->cursor, size);
        archive->cursor += size;
    } else {
        memset(data, 0, size);
    }
}

void tum_archive_u8(tum_archive *archive, uint8_t *value) { tum_archive_bytes(archive, value, sizeof *value); }
void tum_archive_u32(tum_archive *archive, uint32_t *value) { tum_archive_bytes(archive, value, sizeof *value); }
void tum_archive_u64(tum_archive *archive, uint64_t *value) { tum_archive_bytes(archive, value, sizeof *value); }

void tum_archive_bool(tum_archive *archive, bool *value) {
    uint8_t byte = !archive->reading && *value;
    tum_archive_bytes(archive, &byte, 1);
    if (archive->reading) *value = tum_archive_require(archive, byte <= 1, "a flag is neither 0 nor 1") && byte;
}

void tum_archive_f32(tum_archive *archive, float *value) {
    tum_archive_bytes(archive, value, sizeof *value);
    if (archive->reading && !tum_archive_require(archive, isfinite(*value), "a number is not finite")) *value = 0;
}

void tum_archive_f64(tum_archive *archive, double *value) {
    tum_archive_bytes(archive, value, sizeof *value);
    if (archive->reading && !tum_archive_require(archive, isfinite(*value), "a number is not finite")) *value = 0;
}

void tum_archive_v3(tum_archive *archive, v3 *value) {
    tum_archive_f32(archive, &value->x);
    tum_archive_f32(archive, &value->y);
    tum_archive_f32(archive, &value->z);
}

void tum_archive_dv3(tum_archive *archive, dv3 *value) {
    tum_archive_f64(archive, &value->x);
    tum_archive_f64(archive, &value->y);
    tum_archive_f64(archive, &value->z);
}

void tum_archive_quat(tum_archive *archive, quat *value) {
    tum_archive_f32(archive, &value->x);
    tum_archive_f32(archive, &value->y);
    tum_archive_f32(archive, &value->z);
    tum_archive_f32(archive, &value->w);
    if (!archive->reading) return;
    if (!tum_archive_require(archive, quat_is_unit(*value), "a rotation is not of unit length")) *value = QUAT_IDENTITY;
}

void tum_archive_count(tum_archive *archive, uint32_t *count, size_t item_bytes) {
    tum_archive_u32(archive, count);
    if (!archive->reading) return;
    bool fits = (uint64_t)*count * item_bytes <= archive->size - archive->cursor;
    if (!tum_archive_require(archive, fits, "a list is longer than the data")) *count = 0;
}

// How many continuation bytes follow a UTF-8 sequence's first byte, or -1 if no sequence starts so.
static int continuation_count(uint32_t first) {
    if (first < 0x80) return 0;
    if (first >> 5 == 0x06) return 1;
    if (first >> 4 == 0x0e) return 2;
    if (first >> 3 == 0x1e) return 3;
    return -1;
}

// Refuses overlong forms and surrogates, and also NUL, which would cut the string short.
static bool is_utf8(const uint8_t *text, size_t size) {
    static const uint32_t LEAST_CODE[] = {1, 0x80, 0x800, 0x10000}; // by the count of continuation bytes
    for (size_t i = 0; i < size;) {
        uint32_t code = text[i++];
        int extra = continuation_count(code);
        if (extra < 0 || (size_t)extra > size - i) return false;

        if (extra) code &= 0x3fu >> extra;
        for (size_t end = i + (size_t)extra; i < end; i++) {
            if (text[i] >> 6 != 2) return false;
            code = code << 6 | (text[i] & 0x3f);
        }

        bool surrogate = code >= 0xd800 && code <= 0xdfff;
        if (code < LEAST_CODE[extra] || code > 0x10ffff || surrogate) return false;
    }
    return true;
}

void tum_archive_text(tum_archive *archive, char **text, size_t max_bytes) {
    uint32_t stored = archive->reading || !*text ? 0 : (uint32_t)strlen(*text) + 1; // 0 stands for NULL
    tum_archive_u32(archive, &stored);
    if (archive->reading) {
        bool present = stored && tum_archive_require(archive, stored - 1 <= max_bytes, "a name is too long");
        *text = present ? tum_alloc(stored, 1) : NULL;
    }
    if (!*text) return;
    tum_archive_bytes(archive, *text, stored - 1);
    if (archive->reading) tum_archive_require(archive, is_utf8((uint8_t *)*text, stored - 1), "a name is not UTF-8");
}
