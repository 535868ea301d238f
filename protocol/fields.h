// Typed reading of a map of params. One table of fields gives the checks, the error messages and the reference.
#pragma once
#include <msgpack.h>

#include "protocol/errors.h"
#include "protocol/text.h"

// Where a value is, as in `bodies[3].shape.radius`: a linked list on the stack, from leaf to root. NULL is the root.
typedef struct tum_path {
    const struct tum_path *parent;
    const char *key; // or NULL for an item of a list
    uint32_t index;
} tum_path;

#define TUM_AT_KEY(parent, key) (&(tum_path){(parent), (key), 0})
#define TUM_AT_INDEX(parent, index) (&(tum_path){(parent), NULL, (index)})

// As tum_refuse, with the path in front.
bool tum_refuse_at(tum_fault *fault, tum_code code, const tum_path *path, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
// Refuses with "<path>: got <value>; want <wanted>".
bool tum_refuse_value(tum_fault *fault, const tum_path *path, const msgpack_object *value, const char *wanted);

// Each comment says which member of tum_value it fills; `object` is always set.
typedef enum {
    TUM_FIELD_BOOL,     // flag
    TUM_FIELD_INTEGER,  // integer and number, from `low` to `high`
    TUM_FIELD_NUMBER,   // number, from `low` to `high`
    TUM_FIELD_VECTOR,   // vector: 3 numbers, each from `low` to `high`
    TUM_FIELD_ROTATION, // vector: 4 numbers, normalised
    TUM_FIELD_TEXT,     // text: UTF-8 with no NUL, of `low` to `high` bytes
    TUM_FIELD_CHOICE,   // integer: an index into `choices`
    TUM_FIELD_ID,       // integer; or, for a name, text with an integer of 0
    TUM_FIELD_BYTES,    // text: a bin
    TUM_FIELD_DATA,     // any value that every client can decode; `high`, if set, is a limit on bytes above 1 KiB
    // The caller reads what is inside these.
    TUM_FIELD_MAP,     // of `schema`
    TUM_FIELD_LIST,    // count: of `item`, at most `high` if that is set
    TUM_FIELD_NAMED,   // count: a map from names to `item`
    TUM_FIELD_FLOATS,  // count: a flat list or a bin of float32; see tum_read_floats
    TUM_FIELD_INDICES, // count: a flat list or a bin of uint32; see tum_read_indices
    TUM_FIELD_EITHER,  // the first of `item[0]` and `item[1]` whose MessagePack type fits; see `second`
} tum_field_type;

typedef struct tum_field {
    const char *name;
    tum_field_type type;
    const char *about; // its description in the command reference
    double low, high;  // the range: see tum_field_type
    bool required;
    bool is_secret;                  // a refusal doesn't repeat its value
    const char *fallback;            // the default, as JSON, for the reference
    const char *const *choices;      // ends with NULL
    const struct tum_schema *schema; // of a MAP
    const struct tum_field *item;    // of a LIST or NAMED; two of them for an EITHER
} tum_field;

typedef struct tum_schema {
    const char *name; // for the reference; NULL for one that only a single method uses
    const tum_field *fields;
    uint32_t count;
    const struct tum_schema *more; // further fields, whose values follow these
    bool partial;                  // none of `more` is required
} tum_schema;

#define TUM_FIELDS(array) .fields = (array), .count = sizeof(array) / sizeof((array)[0])

typedef struct {
    const msgpack_object *object; // NULL if absent or nil, and then all else is zero
    bool second;                  // of an EITHER: it is `item[1]`
    union {
        double vector[4];
        struct {
            double number;
            int64_t integer;
            tum_text text;
        };
        uint32_t count;
        bool flag;
    };
} tum_value;

enum { TUM_MAX_FIELDS = 40 };              // in a schema and those it continues in
#define TUM_MAX_INTEGER 9007199254740991.0 // 2^53 - 1: every client's numbers hold integers up to this exactly

// Fills one value for each field of the schema, and of those it continues in. A NULL map is an empty one.
bool tum_read_map(const tum_schema *schema, const msgpack_object *map, const tum_path *path, tum_value *values,
                  tum_fault *fault);
// `path` names the value itself.
bool tum_read_value(const tum_field *field, const msgpack_object *object, const tum_path *path, tum_value *value,
                    tum_fault *fault);

static inline const msgpack_object *tum_item(const tum_value *list, uint32_t index) {
    return &list->object->via.array.ptr[index];
}

// `out` has room for `list->count`.
bool tum_read_floats(const tum_field *field, const tum_value *list, const tum_path *path, double *out,
                     tum_fault *fault);
bool tum_read_indices(const tum_value *list, const tum_path *path, uint32_t *out, tum_fault *fault);

// The value of a string key, unchecked; NULL if it is absent or nil, or `map` is no map.
const msgpack_object *tum_map_find(const msgpack_object *map, const char *key);

// What a field allows, in words: "a number from 0 to 1".
typedef struct {
    char text[256];
} tum_description;
tum_description tum_field_allows(const tum_field *field);
