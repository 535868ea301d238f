#include "core/base/archive.h"

#include <xxhash.h>

#include "core/base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied as they lie in memory");

enum { HASHED_AT_ONCE = 16 << 10 };

bool tum_archive_require(tum_archive *archive, bool condition, const char *what) {
    if (!condition && tum_archive_ok(archive))
        tum_fail(&archive->error, TUM_BAD_REQUEST, "state: %s (at byte %zu)", what, archive->cursor);
    return tum_archive_ok(archive);
}

tum_archive tum_archive_hasher(void) {
    XXH3_state_t *digest = tum_checked(XXH3_createState());
    XXH3_64bits_reset(digest);
    return (tum_archive){.data = tum_alloc(HASHED_AT_ONCE, 1), .capacity = HASHED_AT_ONCE, .digest = digest};
}

uint64_t tum_archive_finish_hash(tum_archive *archive) {
    XXH3_64bits_update(archive->digest, archive->data, archive->size);
    uint64_t hash = XXH3_64bits_digest(archive->digest);
    XXH3_freeState(archive->digest);
    free(archive->data);
    return hash;
}

void tum_archive_reserve(tum_archive *archive, size_t size) {
    if (archive->digest) {
        XXH3_64bits_update(archive->digest, archive->data, archive->size);
        archive->size = 0;
    }
    if (size <= archive->capacity - archive->size) return;
    archive->capacity = archive->size + archive->size / 2 + size + 256;
    if (archive->data)
        archive->data = tum_checked(realloc(archive->data, archive->capacity));
    else
        archive->data = tum_alloc_lines(archive->capacity); // on huge pages if it is large, which fault less often
}

void tum_archive_read(tum_archive *archive, void *data, size_t size) {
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

static bool is_utf8(const uint8_t *text, size_t size) {
    static const uint32_t LEAST[] = {1, 0x80, 0x800, 0x10000}; // a NUL would cut the string short
    for (size_t i = 0; i < size;) {
        uint32_t code = text[i++];
        size_t extra = code < 0x80 ? 0 : code >> 5 == 6 ? 1 : code >> 4 == 14 ? 2 : code >> 3 == 30 ? 3 : 4;
        if (extra == 4 || extra > size - i) return false;
        if (extra) code &= 0x3fu >> extra;
        for (size_t k = 0; k < extra; k++, i++) {
            if (text[i] >> 6 != 2) return false;
            code = code << 6 | (text[i] & 0x3f);
        }
        if (code < LEAST[extra] || code > 0x10ffff || code >> 11 == 0x1b) return false;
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
