#include "server/replication/splice.h"

#include <stdatomic.h>

#include "core/base/memory.h"

struct tum_shared_bytes {
    atomic_uint references;
    size_t size;
    _Alignas(64) uint8_t data[]; // apart from the count, which every loop writes
};

tum_shared_bytes *tum_shared_bytes_create(const uint8_t *data, size_t size) {
    tum_shared_bytes *bytes = tum_alloc_uninitialized(sizeof *bytes + size);
    atomic_init(&bytes->references, 1);
    bytes->size = size;
    memcpy(bytes->data, data, size);
    return bytes;
}

void tum_shared_bytes_release(tum_shared_bytes *bytes) {
    if (bytes && atomic_fetch_sub(&bytes->references, 1) == 1) free(bytes);
}

tum_splice tum_splice_make(const tum_writer *writer, tum_shared_bytes *bytes) {
    atomic_fetch_add_explicit(&bytes->references, 1, memory_order_relaxed);
    return (tum_splice){.bytes = bytes, .size = bytes->size, .at = writer->size};
}

void tum_splice_drop(tum_splice *splice) {
    tum_shared_bytes_release(splice->bytes);
    *splice = (tum_splice){0};
}

void tum_splice_insert(tum_splice *splice, tum_writer *writer) {
    if (!splice->bytes) return;
    assert(splice->at <= writer->size);
    tum_writer_reserve(writer, splice->size);
    uint8_t *place = writer->data + splice->at;
    memmove(place + splice->size, place, writer->size - splice->at);
    memcpy(place, splice->bytes->data, splice->size);
    writer->size += splice->size;
    tum_splice_drop(splice);
}

void tum_splice_gather(tum_splice *splice, const tum_writer *from, tum_writer *to) {
    assert(splice->at <= from->size);
    tum_writer_reserve(to, from->size + splice->size);
    tum_put_raw(to, from->data, splice->at);
    if (splice->bytes) tum_put_raw(to, splice->bytes->data, splice->size);
    tum_put_raw(to, from->data + splice->at, from->size - splice->at);
    tum_splice_drop(splice);
}
