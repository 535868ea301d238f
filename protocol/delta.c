#include "protocol/delta.h"

#include <stdlib.h>

enum {
    // A run that goes on from where the last one ended costs about three bytes to name. One elsewhere must be longer,
    // since it loses the place, and short runs of zeros are found everywhere.
    LEAST_RUN = 4,
    LEAST_DISTANT_RUN = 16,
    BLOCK_STRIDE = 8, // of the places in the base that are indexed
    INDEX_BITS = 12,
};

// ---- Encoding

// LEB128.
static void put_varint(tum_writer *out, uint64_t value) {
    uint8_t *at = tum_writer_reserve(out, 10);
    for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    out->size = (size_t)(at - out->data);
}

// Multiplicative hashing (Knuth) of LEAST_DISTANT_RUN bytes.
static uint32_t hash_block(const uint8_t *block) {
    const uint64_t golden = 0x9e3779b97f4a7c15u;
    uint64_t words[2];
    memcpy(words, block, sizeof words);
    return (uint32_t)((words[0] * golden + words[1]) * golden >> (64 - INDEX_BITS));
}

static size_t run_length(tum_bytes base, size_t from, tum_bytes target, size_t at) {
    if (from >= base.size) return 0;
    size_t most = base.size - from < target.size - at ? base.size - from : target.size - at;
    size_t length = 0;
    while (length + sizeof(uint64_t) <= most &&
           !memcmp(base.data + from + length, target.data + at + length, sizeof(uint64_t)))
        length += sizeof(uint64_t);
    while (length < most && base.data[from + length] == target.data[at + length]) length++;
    return length;
}

void tum_delta_encode(tum_writer *out, tum_bytes base, tum_bytes target) {
    uint32_t blocks[1 << INDEX_BITS] = {0};
    for (size_t from = 0; from + LEAST_DISTANT_RUN <= base.size; from += BLOCK_STRIDE)
        blocks[hash_block(base.data + from)] = (uint32_t)from;

    size_t done = 0;   // of the target
    size_t cursor = 0; // in the base: the place that corresponds to `done`
    for (size_t at = 0; done < target.size; at++) {
        size_t from = cursor + (at - done);
        size_t length = run_length(base, from, target, at);
        if (length < LEAST_RUN && at + LEAST_DISTANT_RUN <= target.size) {
            from = blocks[hash_block(target.data + at)];
            length = run_length(base, from, target, at);
            if (length < LEAST_DISTANT_RUN) continue;
            // The run may have begun before the indexed place.
            for (; at > done && from > 0 && base.data[from - 1] == target.data[at - 1]; at--, from--) length++;
        }
        if (length < LEAST_RUN && at < target.size) continue;

        put_varint(out, at - done);
        tum_put_raw(out, target.data + done, at - done);
        int64_t jump = (int64_t)from - (int64_t)(cursor + (at - done));
        put_varint(out, (uint64_t)length << 1 | (jump != 0));
        if (jump) put_varint(out, from);
        cursor = from + length;
        done = at + length;
        at = done - 1;
    }
}

// ---- Decoding

static bool take_varint(tum_bytes *in, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; in->size && shift < 35; shift += 7) {
        uint8_t byte = *in->data++;
        in->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

bool tum_delta_decode(tum_writer *out, tum_bytes base, tum_bytes delta, size_t max_size) {
    uint64_t room = max_size;
    uint64_t cursor = 0;
    while (delta.size) {
        uint64_t added, run;
        if (!take_varint(&delta, &added) || added > delta.size || added > room) return false;
        tum_put_raw(out, delta.data, (size_t)added);
        delta = (tum_bytes){.data = delta.data + added, .size = delta.size - (size_t)added};
        cursor += added;
        room -= added;

        if (!take_varint(&delta, &run) || (run & 1 && !take_varint(&delta, &cursor))) return false;
        uint64_t length = run >> 1;
        if (!length) continue;
        if (cursor + length > base.size || length > room) return false;
        tum_put_raw(out, base.data + cursor, (size_t)length);
        cursor += length;
        room -= length;
    }
    return true;
}
