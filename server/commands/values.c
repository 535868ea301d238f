#include "server/commands/values.h"

#include <assert.h>
#include <stdio.h>

#include "protocol/scan.h"

quat tum_quat_in(const tum_value *value) {
    const double *q = value->vector;
    return value->object ? (quat){(float)q[0], (float)q[1], (float)q[2], (float)q[3]} : QUAT_IDENTITY;
}

bool tum_read_direction(const tum_value *value, const tum_path *path, v3 *direction, tum_fault *fault) {
    dv3 given = tum_dv3_in(value);
    double length = dv3_length(given);
    if (length == 0) return tum_refuse_value(fault, path, value->object, "a direction, which can't be zero");
    *direction = v3_from(dv3_scale(given, 1 / length));
    return true;
}

bool tum_read_tuple(const tum_field *list, const tum_value *value, uint32_t count, const tum_path *path, double *out,
                    tum_fault *fault) {
    if (value->count != count) {
        char wanted[32];
        snprintf(wanted, sizeof wanted, "a list of %u", count);
        return tum_refuse_value(fault, path, value->object, wanted);
    }

    for (uint32_t i = 0; i < count; i++) {
        tum_value item;
        if (!tum_read_value(list->item, tum_item(value, i), TUM_AT_INDEX(path, i), &item, fault)) return false;
        out[i] = item.number;
    }
    return true;
}

bool tum_read_clear(const tum_value *clear, const tum_schema *schema, const tum_value *values, uint64_t *cleared,
                    tum_fault *fault) {
    assert(schema->count <= 64);
    *cleared = 0;
    if (!clear->count) return true;

    const char *keys[TUM_MAX_FIELDS + 1] = {0};
    for (uint32_t i = 0; i < schema->count; i++) keys[i] = schema->fields[i].name;
    for (uint32_t i = 0; i < clear->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "clear"), i);
        tum_value key;
        if (!tum_read_value(&(tum_field){.type = TUM_FIELD_CHOICE, .choices = keys}, tum_item(clear, i), path, &key,
                            fault))
            return false;

        if (schema->fields[key.integer].required)
            return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "%s has no default", keys[key.integer]);
        if (values[key.integer].object)
            return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "%s is both set and cleared", keys[key.integer]);
        *cleared |= 1ull << key.integer;
    }
    return true;
}

void tum_put_v3(tum_writer *writer, v3 value) { tum_put_floats(writer, (float[]){value.x, value.y, value.z}, 3); }
void tum_put_dv3(tum_writer *writer, dv3 value) { tum_put_doubles(writer, (double[]){value.x, value.y, value.z}, 3); }
void tum_put_quat(tum_writer *writer, quat value) {
    tum_put_floats(writer, (float[]){value.x, value.y, value.z, value.w}, 4);
}

void tum_put_setting(tum_writer *writer, float value) {
    double shortest = 0;
    for (int digits = 6; digits <= 9 && (float)shortest != value; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, value);
        shortest = strtod(text, NULL);
    }
    tum_put_double(writer, shortest);
}

bool tum_refuse_within(tum_fault *fault, tum_code code, const tum_path *path, const char *message) {
    size_t key_size = strspn(message, "abcdefghijklmnopqrstuvwxyz_.[]0123456789");
    if (!key_size || strncmp(message + key_size, ": ", 2) != 0) return tum_refuse_at(fault, code, path, "%s", message);
    char key[128];
    snprintf(key, sizeof key, "%.*s", (int)key_size, message);
    return tum_refuse_at(fault, code, TUM_AT_KEY(path, key), "%s", message + key_size + 2);
}

bool tum_refuse_error(tum_fault *fault, const tum_path *path, const tum_error *error) {
    static const tum_code codes[] = {[TUM_OK] = TUM_CODE_BAD_REQUEST,
                                     [TUM_BAD_REQUEST] = TUM_CODE_BAD_REQUEST,
                                     [TUM_NOT_FOUND] = TUM_CODE_NOT_FOUND,
                                     [TUM_EXISTS] = TUM_CODE_EXISTS,
                                     [TUM_LIMIT] = TUM_CODE_LIMIT};
    return tum_refuse_within(fault, codes[error->status], path, error->message);
}

bool tum_unpack_value(const void *data, size_t size, msgpack_zone *zone, msgpack_object *value) {
    size_t used = 0;
    return tum_scan_value(data, size) && msgpack_unpack(data, size, &used, zone, value) == MSGPACK_UNPACK_SUCCESS;
}

bool tum_is_body_data(const void *data, size_t size) { return tum_is_data(data, size, TUM_MAX_DATA_BYTES); }

bool tum_is_data(const void *data, size_t size, size_t max_bytes) {
    const tum_field field = {.type = TUM_FIELD_DATA, .high = (double)max_bytes};
    msgpack_zone *zone = tum_zone_create();
    msgpack_object object;
    bool ok = size <= max_bytes && tum_unpack_value(data, size, zone, &object) &&
              tum_read_value(&field, &object, NULL, &(tum_value){0}, &(tum_fault){0});
    msgpack_zone_free(zone);
    return ok;
}

static int count_bytes(void *total, const char *data, size_t size) {
    (void)data;
    *(size_t *)total += size;
    return 0;
}

size_t tum_packed_size(const msgpack_object *value) {
    size_t size = 0;
    msgpack_pack_object(&(msgpack_packer){.data = &size, .callback = count_bytes}, *value);
    return size;
}

msgpack_zone *tum_zone_create(void) {
    enum { CHUNK_BYTES = 1024 }; // holds a typical command, and there is one for each connection
    msgpack_zone *zone = msgpack_zone_new(CHUNK_BYTES);
    if (!zone) abort();
    return zone;
}
