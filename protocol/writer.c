#include "protocol/writer.h"

#include <stdio.h>

#include "protocol/scan.h"

void tum_writer_grow(tum_writer *writer, size_t more) {
    size_t wanted = writer->size + more;
    size_t doubled = 2 * writer->capacity + 128;
    writer->capacity = wanted > doubled ? wanted : doubled;
    uint8_t *grown = realloc(writer->data, writer->capacity);
    if (!grown) {
        fputs("tumble: out of memory\n", stderr);
        abort();
    }
    writer->data = grown;
}

void tum_writer_free(tum_writer *writer) {
    free(writer->data);
    *writer = (tum_writer){0};
}

void tum_put_nil(tum_writer *writer) { msgpack_pack_nil(TUM_PACKER(writer)); }
void tum_put_uint(tum_writer *writer, uint64_t value) { msgpack_pack_uint64(TUM_PACKER(writer), value); }
void tum_put_int(tum_writer *writer, int64_t value) { msgpack_pack_int64(TUM_PACKER(writer), value); }
void tum_put_float(tum_writer *writer, float value) { msgpack_pack_float(TUM_PACKER(writer), value); }
void tum_put_double(tum_writer *writer, double value) { msgpack_pack_double(TUM_PACKER(writer), value); }
void tum_put_array(tum_writer *writer, size_t count) { msgpack_pack_array(TUM_PACKER(writer), count); }
void tum_put_map(tum_writer *writer, size_t count) { msgpack_pack_map(TUM_PACKER(writer), count); }

void tum_put_bool(tum_writer *writer, bool value) {
    if (value)
        msgpack_pack_true(TUM_PACKER(writer));
    else
        msgpack_pack_false(TUM_PACKER(writer));
}

void tum_put_text(tum_writer *writer, tum_text text) {
    msgpack_pack_str(TUM_PACKER(writer), text.size);
    tum_put_raw(writer, text.data, text.size);
}

void tum_put_string(tum_writer *writer, const char *string) {
    if (string)
        tum_put_text(writer, tum_text_of(string));
    else
        tum_put_nil(writer);
}

void tum_put_bin(tum_writer *writer, const void *data, size_t size) {
    msgpack_pack_bin(TUM_PACKER(writer), size);
    tum_put_raw(writer, data, size);
}

void tum_put_floats(tum_writer *writer, const float *values, size_t count) {
    tum_put_array(writer, count);
    for (size_t i = 0; i < count; i++) tum_put_float(writer, values[i]);
}

void tum_put_doubles(tum_writer *writer, const double *values, size_t count) {
    tum_put_array(writer, count);
    for (size_t i = 0; i < count; i++) tum_put_double(writer, values[i]);
}

void tum_put_uints(tum_writer *writer, const uint32_t *values, size_t count) {
    tum_put_array(writer, count);
    for (size_t i = 0; i < count; i++) tum_put_uint(writer, values[i]);
}

tum_open_map tum_begin_map(tum_writer *writer) {
    tum_open_map map = {.writer = writer, .at = writer->size};
    tum_put_raw(writer, (uint8_t[]){0xde, 0, 0}, 3); // map 16
    return map;
}

tum_writer *tum_key(tum_open_map map, const char *key) {
    uint8_t *header = map.writer->data + map.at;
    assert(map.at + 3 <= map.writer->size && header[0] == 0xde);
    uint32_t count = (header[1] << 8 | header[2]) + 1;
    assert(count <= UINT16_MAX);
    header[1] = (uint8_t)(count >> 8);
    header[2] = (uint8_t)count;

    tum_put_string(map.writer, key);
    return map.writer;
}

size_t tum_begin_array(tum_writer *writer) {
    tum_put_raw(writer, (uint8_t[]){0xdd, 0, 0, 0, 0}, 5); // array 32
    return writer->size - 4;
}

void tum_end_array(tum_writer *writer, size_t at, uint32_t count) {
    assert(at + 4 <= writer->size);
    for (size_t i = 0; i < 4; i++) writer->data[at + i] = (uint8_t)(count >> (24 - 8 * i));
}

void tum_put_request(tum_writer *writer, uint64_t id, const char *method) {
    tum_put_array(writer, 4);
    tum_put_uint(writer, TUM_REQUEST);
    tum_put_uint(writer, id);
    tum_put_string(writer, method);
    tum_put_array(writer, 1);
}

void tum_put_notification(tum_writer *writer, const char *method) {
    tum_put_array(writer, 3);
    tum_put_uint(writer, TUM_NOTIFICATION);
    tum_put_string(writer, method);
    tum_put_array(writer, 1);
}

void tum_put_response(tum_writer *writer, uint64_t id) {
    tum_put_array(writer, 4);
    tum_put_uint(writer, TUM_RESPONSE);
    tum_put_uint(writer, id);
}

tum_open_map tum_put_fault(tum_writer *writer, const tum_fault *fault) {
    tum_open_map map = tum_begin_map(writer);
    tum_put_string(tum_key(map, "code"), tum_code_name(fault->code));
    tum_put_string(tum_key(map, "message"), fault->message);
    return map;
}

void tum_put_fault_notice(tum_writer *writer, const char *method, const tum_fault *fault) {
    tum_put_notification(writer, method);
    tum_put_fault(writer, fault);
}
