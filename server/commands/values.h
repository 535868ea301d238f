// Between the protocol's values and the core's: shorthand for tables of fields, conversions, and refusals.
#pragma once
#include <assert.h>

#include "core/base/memory.h"
#include "core/world/world.h"
#include "protocol/fields.h"
#include "protocol/writer.h"

#define FIELD(key, kind, text, ...)                                                                                    \
    { .name = (key), .type = TUM_FIELD_##kind, .about = (text), __VA_ARGS__ }
#define RANGE(least, most) .low = (least), .high = (most)
#define WITHIN(most) RANGE(-(most), (most))
#define NAME_SIZE RANGE(1, TUM_MAX_NAME_BYTES)
#define REQUIRED .required = true
#define OF(kind, ...)                                                                                                  \
    .item = &(const tum_field) { .type = TUM_FIELD_##kind, __VA_ARGS__ }
#define CHOICES(...)                                                                                                   \
    .choices = (const char *const[]) { __VA_ARGS__, NULL }
// A schema written in place. In a result, REQUIRED marks what is always there.
#define SCHEMA(...) (&(const tum_schema){TUM_FIELDS(((const tum_field[]){__VA_ARGS__}))})
#define CLEAR_FIELD FIELD("clear", LIST, "Keys to restore to their defaults.", OF(TEXT, NAME_SIZE), .high = 64)

typedef struct {
    char text[TUM_MAX_NAME_BYTES + 1];
} tum_name;

// Of text that has been held to NAME_SIZE. Returns the terminated copy.
static inline const char *tum_name_copy(tum_name *name, tum_text text) {
    assert(text.size <= TUM_MAX_NAME_BYTES);
    if (text.size) memcpy(name->text, text.data, text.size);
    name->text[text.size] = 0;
    return name->text;
}
// A terminated copy that lasts to the end of the enclosing block.
#define TUM_NAME(text) tum_name_copy(&(tum_name){""}, (text))

static inline tum_text tum_text_in(const msgpack_object *string) {
    return (tum_text){string->via.str.ptr, string->via.str.size};
}
static inline dv3 tum_dv3_in(const tum_value *value) {
    return (dv3){value->vector[0], value->vector[1], value->vector[2]};
}
static inline v3 tum_v3_in(const tum_value *value) { return v3_from(tum_dv3_in(value)); }
static inline double tum_number_or(const tum_value *value, double fallback) {
    return value->object ? value->number : fallback;
}
// The identity if it is absent.
quat tum_quat_in(const tum_value *value);
// Refuses a zero vector, and scales one so small or large that a float would lose it.
bool tum_read_direction(const tum_value *value, const tum_path *path, v3 *direction, tum_fault *fault);
// A list of exactly `count` numbers; `out` may not be read after a refusal.
bool tum_read_tuple(const tum_field *list, const tum_value *value, uint32_t count, const tum_path *path, double *out,
                    tum_fault *fault);
// Turns `clear` into a bit for each of the schema's own fields. `values` are those fields' values.
bool tum_read_clear(const tum_value *clear, const tum_schema *schema, const tum_value *values, uint64_t *cleared,
                    tum_fault *fault);

void tum_put_v3(tum_writer *writer, v3 value);
void tum_put_dv3(tum_writer *writer, dv3 value);
void tum_put_quat(tum_writer *writer, quat value);
// As the shortest decimal that gives this float, so that a setting of 0.6 reads back as 0.6.
void tum_put_setting(tum_writer *writer, float value);

// Refuses with a message that may start with a key of its own, which then continues the path.
bool tum_refuse_within(tum_fault *fault, tum_code code, const tum_path *path, const char *message);
// Passes on the core's refusal.
bool tum_refuse_error(tum_fault *fault, const tum_path *path, const tum_error *error);

static inline bool tum_is_in_range(dv3 point) {
    return fabs(point.x) <= TUM_MAX_COORDINATE && fabs(point.y) <= TUM_MAX_COORDINATE &&
           fabs(point.z) <= TUM_MAX_COORDINATE;
}

// Unpacks untrusted bytes that should be exactly one value. The result points into them and into `zone`.
bool tum_unpack_value(const void *data, size_t size, msgpack_zone *zone, msgpack_object *value);
// Whether untrusted bytes are what a body's `data` may be.
bool tum_is_body_data(const void *data, size_t size);
// Of match state and of an admin's message.
enum { TUM_MAX_ADMIN_DATA_BYTES = 64 << 10 };
// Whether untrusted bytes are a value that a DATA field takes, of at most `max_bytes`.
bool tum_is_data(const void *data, size_t size, size_t max_bytes);
// The bytes that it takes as MessagePack.
size_t tum_packed_size(const msgpack_object *value);
// Ends the process if memory has run out.
msgpack_zone *tum_zone_create(void);
