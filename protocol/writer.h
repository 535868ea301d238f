// A growable buffer of MessagePack, and the envelopes of the protocol's messages.
#pragma once
#include <assert.h>
#include <msgpack.h>

#include "protocol/errors.h"
#include "protocol/text.h"

// Zero it to start. Running out of memory ends the process.
typedef struct {
    uint8_t *data;
    size_t size, capacity;
} tum_writer;

void tum_writer_grow(tum_writer *writer, size_t more);
void tum_writer_free(tum_writer *writer);

// Makes room for `more` bytes and gives their address; add what was used to `size`.
static inline uint8_t *tum_writer_reserve(tum_writer *writer, size_t more) {
    assert(!writer->data || writer->size <= writer->capacity);
    if (!writer->data || writer->capacity - writer->size < more) tum_writer_grow(writer, more);
    return writer->data + writer->size;
}

// Bytes as they are.
static inline void tum_put_raw(tum_writer *writer, const void *data, size_t size) {
    if (size) memcpy(tum_writer_reserve(writer, size), data, size);
    writer->size += size;
}

static inline int tum_writer_append(void *writer, const char *data, size_t size) {
    tum_put_raw(writer, data, size);
    return 0;
}

// For any msgpack_pack_* function.
#define TUM_PACKER(writer) (&(msgpack_packer){(writer), tum_writer_append})

void tum_put_nil(tum_writer *writer);
void tum_put_bool(tum_writer *writer, bool value);
void tum_put_uint(tum_writer *writer, uint64_t value);
void tum_put_int(tum_writer *writer, int64_t value);
void tum_put_float(tum_writer *writer, float value);
void tum_put_double(tum_writer *writer, double value);
void tum_put_text(tum_writer *writer, tum_text text);
// NULL gives nil.
void tum_put_string(tum_writer *writer, const char *string);
void tum_put_bin(tum_writer *writer, const void *data, size_t size);
void tum_put_array(tum_writer *writer, size_t count);
void tum_put_map(tum_writer *writer, size_t count);
// Whole arrays.
void tum_put_floats(tum_writer *writer, const float *values, size_t count);
void tum_put_doubles(tum_writer *writer, const double *values, size_t count);
void tum_put_uints(tum_writer *writer, const uint32_t *values, size_t count);

// A map whose size is not known in advance: tum_key raises the count in its header.
typedef struct {
    tum_writer *writer;
    size_t at; // the offset of its header
} tum_open_map;
tum_open_map tum_begin_map(tum_writer *writer);
// Returns the writer, so that an entry reads `tum_put_uint(tum_key(map, "tick"), tick)`. Up to 65,535 keys.
tum_writer *tum_key(tum_open_map map, const char *key);

// An array whose length is not known in advance: pass what the first returns to the second.
size_t tum_begin_array(tum_writer *writer);
void tum_end_array(tum_writer *writer, size_t at, uint32_t count);

// These three leave the map of params, or the error and the result, to follow.
void tum_put_request(tum_writer *writer, uint64_t id, const char *method);
void tum_put_notification(tum_writer *writer, const char *method);
void tum_put_response(tum_writer *writer, uint64_t id);

// `{code, message}`, open for more keys.
tum_open_map tum_put_fault(tum_writer *writer, const tum_fault *fault);
// A whole notification whose params are a fault: `error` or `closing`.
void tum_put_fault_notice(tum_writer *writer, const char *method, const tum_fault *fault);
