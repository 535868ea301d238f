// The server's input path: the scanner, then msgpack-c, then the field reader. However the bytes are cut into reads,
// the verdict is the same; msgpack-c agrees on where a message ends; and a refusal is always valid UTF-8.
#include <math.h>

#include "protocol/fields.h"
#include "protocol/scan.h"
#include "tests/fuzz/template.h"

static const tum_schema schema;
static const tum_field number = {.type = TUM_FIELD_NUMBER, .low = -9, .high = 9};
static const tum_field nested = {.type = TUM_FIELD_MAP, .schema = &schema};
static const tum_field number_or_vector[] = {{.type = TUM_FIELD_NUMBER, .high = 9},
                                             {.type = TUM_FIELD_VECTOR, .high = 9}};

// One of every type.
static const tum_field fields[] = {
    {.name = "flag", .type = TUM_FIELD_BOOL},
    {.name = "integer", .type = TUM_FIELD_INTEGER, .high = TUM_MAX_INTEGER},
    {.name = "number", .type = TUM_FIELD_NUMBER, .low = -9, .high = 9},
    {.name = "vector", .type = TUM_FIELD_VECTOR, .low = -9, .high = 9},
    {.name = "rotation", .type = TUM_FIELD_ROTATION},
    {.name = "text", .type = TUM_FIELD_TEXT, .low = 1, .high = 16},
    {.name = "choice", .type = TUM_FIELD_CHOICE, .choices = (const char *const[]){"one", "two", NULL}},
    {.name = "id", .type = TUM_FIELD_ID},
    {.name = "bytes", .type = TUM_FIELD_BYTES},
    {.name = "data", .type = TUM_FIELD_DATA, .high = 1024},
    {.name = "map", .type = TUM_FIELD_MAP, .schema = &schema},
    {.name = "list", .type = TUM_FIELD_LIST, .item = &nested, .high = 8},
    {.name = "named", .type = TUM_FIELD_NAMED, .item = &number},
    {.name = "floats", .type = TUM_FIELD_FLOATS, .low = -9, .high = 9},
    {.name = "indices", .type = TUM_FIELD_INDICES},
    {.name = "either", .type = TUM_FIELD_EITHER, .item = number_or_vector},
};
static const tum_schema schema = {TUM_FIELDS(fields)};

static bool read_map(const msgpack_object *map, const tum_path *path, tum_fault *fault);

static bool read_inside(const tum_field *field, const tum_value *value, const tum_path *path, tum_fault *fault) {
    static double floats[64 << 10];
    static uint32_t indices[64 << 10];
    const double *v = value->vector;
    switch (field->type) {
    case TUM_FIELD_NUMBER: fuzz_require(value->number >= field->low && value->number <= field->high); return true;
    case TUM_FIELD_ROTATION:
        fuzz_require(fabs(v[0] * v[0] + v[1] * v[1] + v[2] * v[2] + v[3] * v[3] - 1) < 1e-6);
        return true;
    case TUM_FIELD_TEXT:
        fuzz_require(tum_utf8_prefix(value->text.data, value->text.size) == value->text.size);
        return true;
    case TUM_FIELD_MAP: return read_map(value->object, path, fault);
    case TUM_FIELD_FLOATS: return tum_read_floats(field, value, path, floats, fault);
    case TUM_FIELD_INDICES: return tum_read_indices(value, path, indices, fault);
    case TUM_FIELD_LIST:
        for (uint32_t i = 0; i < value->count; i++)
            if (!read_map(tum_item(value, i), TUM_AT_INDEX(path, i), fault)) return false;
        return true;
    default: return true;
    }
}

static bool read_map(const msgpack_object *map, const tum_path *path, tum_fault *fault) {
    tum_value values[TUM_MAX_FIELDS];
    if (!tum_read_map(&schema, map, path, values, fault)) return false;
    for (uint32_t i = 0; i < schema.count; i++)
        if (values[i].object && !read_inside(&fields[i], &values[i], TUM_AT_KEY(path, fields[i].name), fault))
            return false;
    return true;
}

static void check_refusal(const tum_fault *fault) {
    size_t size = strlen(fault->message);
    fuzz_require(fault->code != TUM_CODE_OK && size && tum_utf8_prefix(fault->message, size) == size);
}

// Returns whether the params were accepted.
static bool read_message(const uint8_t *message, const tum_scanner *scanner) {
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    size_t used = 0;
    fuzz_require(msgpack_unpack_next(&unpacked, (const char *)message, scanner->size, &used) == MSGPACK_UNPACK_SUCCESS);
    fuzz_require(used == scanner->size);
    const msgpack_object_array *params = &unpacked.data.via.array.ptr[unpacked.data.via.array.size - 1].via.array;
    tum_fault fault = {0};
    bool accepted = read_map(params->size ? params->ptr : NULL, NULL, &fault);
    if (!accepted) check_refusal(&fault);
    msgpack_unpacked_destroy(&unpacked);
    return accepted;
}

static bool read_stream(const uint8_t *data, size_t size) {
    bool accepted = true;
    while (size) {
        tum_scanner whole = {0}, trickled = {0};
        tum_fault fault = {0};
        tum_scan_status status = tum_scan(&whole, data, size, TUM_GUEST_LIMITS, &fault), slow = TUM_SCAN_MORE;
        for (size_t available = 1; slow == TUM_SCAN_MORE && available <= size; available++)
            slow = tum_scan(&trickled, data, available, TUM_GUEST_LIMITS, &fault);
        fuzz_require(slow == status && trickled.size == whole.size);
        if (status == TUM_SCAN_REFUSED) check_refusal(&fault);
        if (status != TUM_SCAN_DONE) return false;
        accepted &= read_message(data, &whole);
        data += whole.size;
        size -= whole.size;
    }
    return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_stream(data, size);
    return 0;
}

bool fuzz_seed(uint32_t index, tum_writer *out) {
    if (index == 2) return false;
    tum_put_request(out, 300, "a.method");
    if (index)
        put_template(out, "{flag: true, integer: 70000, number: 1.5, vector: [1, 2.5, -3], rotation: [0, 2, 0, 1e-3],"
                          " text: 'caf\xc3\xa9', choice: 'two', id: 'crate', either: [1, 2, 3]}");
    else
        put_template(out,
                     "{data: {a: [1, 'b', null]}, map: {id: 4, either: 2}, list: [{flag: false}, {floats: [1, 0.5]}],"
                     " named: {x: 1}, bytes: %p, floats: %p, indices: [0, 1, 2]}",
                     TUM_BYTES("ab", 2), TUM_BYTES(((float[]){1, 2, 3}), 12));
    tum_put_notification(out, "ping");
    tum_put_map(out, 0);
    fuzz_require(read_stream(out->data, out->size));
    return true;
}
