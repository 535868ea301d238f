#include "protocol/fields.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    MAX_NAME_BYTES = 128,
    USUAL_DATA_BYTES = 1024,
    MAX_DATA_DEPTH = 24, // the replies that carry data wrap it in up to 8 more levels
};

static tum_text text_of(const msgpack_object *string) { return (tum_text){string->via.str.ptr, string->via.str.size}; }

// NaN if it is no number, which then fails every range.
static double number_of(const msgpack_object *object) {
    switch (object->type) {
    case MSGPACK_OBJECT_POSITIVE_INTEGER: return (double)object->via.u64;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: return (double)object->via.i64;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: return object->via.f64;
    default: return NAN;
    }
}

// A client that sends float32 can't give a bound such as 0.001 exactly. So the float32 nearest to a bound is accepted
// even if it lies just outside, and is replaced with the bound.
static bool accept_in_range(double *number, double low, double high) {
    if (*number >= low && *number <= high) return true;
    if (*number != (double)(float)low && *number != (double)(float)high) return false;
    *number = *number < low ? low : high;
    return true;
}

static bool read_integer(const msgpack_object *object, double low, double high, tum_value *value) {
    value->number = number_of(object);
    if (!(value->number >= low && value->number <= high)) return false;
    value->integer = (int64_t)value->number;
    return (double)value->integer == value->number;
}

static bool read_numbers(const msgpack_object *list, uint32_t count, double low, double high, double *out) {
    if (list->type != MSGPACK_OBJECT_ARRAY || list->via.array.size != count) return false;
    for (uint32_t i = 0; i < count; i++) {
        out[i] = number_of(&list->via.array.ptr[i]);
        if (!accept_in_range(&out[i], low, high)) return false;
    }
    return true;
}

static bool read_rotation(const msgpack_object *list, double *q) {
    if (!read_numbers(list, 4, -1e18, 1e18, q)) return false;
    double length = sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
    if (length < 1e-18) return false;
    for (uint32_t i = 0; i < 4; i++) q[i] /= length;
    return true;
}

static bool is_utf8(tum_text text) { return tum_utf8_prefix(text.data, text.size) == text.size; }

static bool read_text(const msgpack_object *object, double low, double high, tum_value *value) {
    if (object->type != MSGPACK_OBJECT_STR) return false;
    tum_text text = text_of(object);
    value->text = text;
    bool has_nul = text.size && memchr(text.data, 0, text.size);
    return text.size >= low && text.size <= high && is_utf8(text) && !has_nul;
}

static bool read_choice(const tum_field *field, const msgpack_object *object, const tum_path *path, tum_value *value,
                        tum_fault *fault) {
    if (object->type != MSGPACK_OBJECT_STR) return tum_refuse_value(fault, path, object, tum_field_allows(field).text);

    for (uint32_t i = 0; field->choices[i]; i++) {
        if (tum_text_is(text_of(object), field->choices[i])) {
            value->integer = i;
            return true;
        }
    }

    tum_suggestion suggestion = {.typed = text_of(object)};
    for (uint32_t i = 0; field->choices[i]; i++) tum_suggestion_consider(&suggestion, field->choices[i]);
    return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "got %s; want %s; did you mean \"%s\"?",
                         tum_quote(suggestion.typed).text, tum_field_allows(field).text, suggestion.best);
}

static bool check_data(const msgpack_object *object, const tum_path *path, uint32_t max_bytes, uint32_t depth,
                       tum_fault *fault);

static int compare_texts(const void *first, const void *second) {
    const tum_text *a = first;
    const tum_text *b = second;
    if (a->size != b->size) return a->size < b->size ? -1 : 1;
    return a->size ? memcmp(a->data, b->data, a->size) : 0;
}

// By sorting, since a map may have thousands.
static bool check_keys_differ(const msgpack_object_map *map, const tum_path *path, tum_fault *fault) {
    if (map->size < 2) return true;
    tum_text *keys = malloc(map->size * sizeof *keys);
    if (!keys) abort();
    for (uint32_t i = 0; i < map->size; i++) keys[i] = text_of(&map->ptr[i].key);
    qsort(keys, map->size, sizeof *keys, compare_texts);

    bool differ = true;
    for (uint32_t i = 1; differ && i < map->size; i++)
        if (!compare_texts(&keys[i - 1], &keys[i]))
            differ =
                tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "the key %s is repeated", tum_quote(keys[i]).text);
    free(keys);
    return differ;
}

// Common MessagePack libraries refuse some keys, and one body's data would then break every snapshot that holds it.
static bool check_data_map(const msgpack_object_map *map, const tum_path *path, uint32_t max_bytes, uint32_t depth,
                           tum_fault *fault) {
    for (uint32_t i = 0; i < map->size; i++) {
        const msgpack_object *key = &map->ptr[i].key;
        if (key->type != MSGPACK_OBJECT_STR || !is_utf8(text_of(key)) || tum_text_is(text_of(key), "__proto__"))
            return tum_refuse_value(fault, path, key, "each key to be text, other than __proto__");
        if (!check_data(&map->ptr[i].val, path, max_bytes, depth + 1, fault)) return false;
    }
    return check_keys_differ(map, path, fault);
}

// Each item takes a byte at least, so a long list is refused unread. The caller checks the exact size.
static bool check_data(const msgpack_object *object, const tum_path *path, uint32_t max_bytes, uint32_t depth,
                       tum_fault *fault) {
    bool is_map = object->type == MSGPACK_OBJECT_MAP;
    if (is_map || object->type == MSGPACK_OBJECT_ARRAY) {
        if (depth == MAX_DATA_DEPTH || (is_map ? object->via.map.size : object->via.array.size) > max_bytes)
            return tum_refuse_at(fault, TUM_CODE_LIMIT, path, "past the limit of %u bytes and %d deep", max_bytes,
                                 MAX_DATA_DEPTH);
        if (is_map) return check_data_map(&object->via.map, path, max_bytes, depth, fault);
        for (uint32_t i = 0; i < object->via.array.size; i++)
            if (!check_data(&object->via.array.ptr[i], path, max_bytes, depth + 1, fault)) return false;
        return true;
    }

    bool is_float = object->type == MSGPACK_OBJECT_FLOAT32 || object->type == MSGPACK_OBJECT_FLOAT64;
    if (object->type == MSGPACK_OBJECT_EXT || (is_float && !isfinite(object->via.f64)) ||
        (object->type == MSGPACK_OBJECT_STR && !is_utf8(text_of(object))))
        return tum_refuse_value(fault, path, object, "finite numbers, UTF-8 text and no extension types");
    return true;
}

static bool count_flat_list(const msgpack_object *object, tum_value *value) {
    bool is_bin = object->type == MSGPACK_OBJECT_BIN && object->via.bin.size % 4 == 0;
    if (!is_bin && object->type != MSGPACK_OBJECT_ARRAY) return false;
    value->count = is_bin ? object->via.bin.size / 4 : object->via.array.size;
    return true;
}

static bool has_type_of(const tum_field *field, const msgpack_object *object) {
    switch (field->type) {
    case TUM_FIELD_BOOL: return object->type == MSGPACK_OBJECT_BOOLEAN;
    case TUM_FIELD_INTEGER:
    case TUM_FIELD_NUMBER: return !isnan(number_of(object));
    case TUM_FIELD_TEXT:
    case TUM_FIELD_CHOICE: return object->type == MSGPACK_OBJECT_STR;
    case TUM_FIELD_MAP:
    case TUM_FIELD_NAMED: return object->type == MSGPACK_OBJECT_MAP;
    default: return object->type == MSGPACK_OBJECT_ARRAY;
    }
}

bool tum_read_value(const tum_field *field, const msgpack_object *object, const tum_path *path, tum_value *value,
                    tum_fault *fault) {
    *value = (tum_value){.object = object};
    bool valid = false;
    switch (field->type) {
    case TUM_FIELD_BOOL:
        valid = has_type_of(field, object);
        value->flag = valid && object->via.boolean;
        break;
    case TUM_FIELD_INTEGER: valid = read_integer(object, field->low, field->high, value); break;
    case TUM_FIELD_NUMBER:
        value->number = number_of(object);
        valid = accept_in_range(&value->number, field->low, field->high);
        break;
    case TUM_FIELD_VECTOR: valid = read_numbers(object, 3, field->low, field->high, value->vector); break;
    case TUM_FIELD_ROTATION: valid = read_rotation(object, value->vector); break;
    case TUM_FIELD_TEXT: valid = read_text(object, field->low, field->high, value); break;
    case TUM_FIELD_CHOICE: return read_choice(field, object, path, value, fault);
    case TUM_FIELD_ID:
        valid = read_text(object, 1, MAX_NAME_BYTES, value) || read_integer(object, 0, UINT32_MAX, value);
        break;
    case TUM_FIELD_BYTES:
        valid = object->type == MSGPACK_OBJECT_BIN;
        if (valid) value->text = (tum_text){object->via.bin.ptr, object->via.bin.size};
        break;
    case TUM_FIELD_DATA:
        return check_data(object, path, field->high > 0 ? (uint32_t)field->high : USUAL_DATA_BYTES, 0, fault);
    case TUM_FIELD_MAP:
    case TUM_FIELD_NAMED:
        valid = has_type_of(field, object);
        if (valid) value->count = object->via.map.size;
        break;
    case TUM_FIELD_LIST:
        valid = has_type_of(field, object);
        if (valid) value->count = object->via.array.size;
        if (field->high > 0 && value->count > field->high)
            return tum_refuse_at(fault, TUM_CODE_LIMIT, path, "got %u items; the limit is %.0f", value->count,
                                 field->high);
        break;
    case TUM_FIELD_FLOATS:
    case TUM_FIELD_INDICES: valid = count_flat_list(object, value); break;
    case TUM_FIELD_EITHER: {
        bool second = !has_type_of(&field->item[0], object);
        if (second && !has_type_of(&field->item[1], object)) break;
        valid = tum_read_value(&field->item[second], object, path, value, fault);
        value->second = second;
        return valid;
    }
    }
    if (valid) return true;

    if (field->is_secret)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "want %s", tum_field_allows(field).text);
    return tum_refuse_value(fault, path, object, tum_field_allows(field).text);
}

// Sets `index` to the field's place among the values, counting through the schemas that `more` chains together.
static const tum_field *find_field(const tum_schema *schema, tum_text key, uint32_t *index) {
    uint32_t first = 0;
    for (; schema; schema = schema->more) {
        for (uint32_t i = 0; i < schema->count; i++) {
            if (tum_text_is(key, schema->fields[i].name)) {
                *index = first + i;
                return &schema->fields[i];
            }
        }
        first += schema->count;
    }
    return NULL;
}

static bool refuse_unknown_key(const tum_schema *schema, tum_text key, const tum_path *path, tum_fault *fault) {
    tum_suggestion suggestion = {.typed = key};
    for (; schema; schema = schema->more)
        for (uint32_t i = 0; i < schema->count; i++) tum_suggestion_consider(&suggestion, schema->fields[i].name);

    // The path shows the key escaped, but without its quotation marks.
    tum_quoted quoted = tum_quote(key);
    quoted.text[strlen(quoted.text) - 1] = 0;
    return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, quoted.text + 1),
                         "unknown key; the nearest is \"%s\"", suggestion.best ? suggestion.best : "");
}

static bool check_required(const tum_schema *schema, const tum_path *path, const tum_value *values, tum_fault *fault) {
    for (; schema; schema = schema->more) {
        for (uint32_t i = 0; i < schema->count; i++) {
            const tum_field *field = &schema->fields[i];
            if (field->required && !values[i].object)
                return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, field->name), "missing; want %s",
                                     tum_field_allows(field).text);
        }
        if (schema->partial) break;
        values += schema->count;
    }
    return true;
}

bool tum_read_map(const tum_schema *schema, const msgpack_object *map, const tum_path *path, tum_value *values,
                  tum_fault *fault) {
    size_t count = 0;
    for (const tum_schema *part = schema; part; part = part->more) count += part->count;
    assert(count <= TUM_MAX_FIELDS);
    memset(values, 0, count * sizeof *values);
    if (map && map->type != MSGPACK_OBJECT_MAP) return tum_refuse_value(fault, path, map, "a map");

    _Static_assert(TUM_MAX_FIELDS <= 64, "`seen` has a bit for each field");
    uint64_t seen = 0;
    for (uint32_t i = 0; map && i < map->via.map.size; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        if (entry->key.type != MSGPACK_OBJECT_STR)
            return tum_refuse_value(fault, path, &entry->key, "each key to be text");

        uint32_t index;
        const tum_field *field = find_field(schema, text_of(&entry->key), &index);
        if (!field) return refuse_unknown_key(schema, text_of(&entry->key), path, fault);
        const tum_path *field_path = TUM_AT_KEY(path, field->name);
        if (seen >> index & 1) return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, field_path, "the key is repeated");
        seen |= 1ull << index;
        if (entry->val.type != MSGPACK_OBJECT_NIL &&
            !tum_read_value(field, &entry->val, field_path, &values[index], fault))
            return false;
    }
    return check_required(schema, path, values, fault);
}

// Little-endian.
static uint32_t u32_at(const msgpack_object *bin, uint32_t index) {
    assert(index < bin->via.bin.size / 4);
    const uint8_t *bytes = (const uint8_t *)bin->via.bin.ptr + 4 * (size_t)index;
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

bool tum_read_floats(const tum_field *field, const tum_value *list, const tum_path *path, double *out,
                     tum_fault *fault) {
    for (uint32_t i = 0; i < list->count; i++) {
        msgpack_object item = {.type = MSGPACK_OBJECT_FLOAT32};
        if (list->object->type == MSGPACK_OBJECT_BIN) {
            uint32_t bits = u32_at(list->object, i);
            float number;
            memcpy(&number, &bits, sizeof number);
            item.via.f64 = number;
        } else {
            item = *tum_item(list, i);
        }
        out[i] = number_of(&item);
        if (accept_in_range(&out[i], field->low, field->high)) continue;

        tum_field number = {.type = TUM_FIELD_NUMBER, .low = field->low, .high = field->high};
        return tum_refuse_value(fault, TUM_AT_INDEX(path, i), &item, tum_field_allows(&number).text);
    }
    return true;
}

bool tum_read_indices(const tum_value *list, const tum_path *path, uint32_t *out, tum_fault *fault) {
    for (uint32_t i = 0; i < list->count; i++) {
        tum_value index = {0};
        if (list->object->type == MSGPACK_OBJECT_BIN)
            index.integer = u32_at(list->object, i);
        else if (!read_integer(tum_item(list, i), 0, UINT32_MAX, &index))
            return tum_refuse_value(fault, TUM_AT_INDEX(path, i), tum_item(list, i), "an integer from 0");
        out[i] = (uint32_t)index.integer;
    }
    return true;
}

const msgpack_object *tum_map_find(const msgpack_object *map, const char *key) {
    for (uint32_t i = 0; map && map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object_kv *entry = &map->via.map.ptr[i];
        if (entry->key.type == MSGPACK_OBJECT_STR && tum_text_is(text_of(&entry->key), key))
            return entry->val.type == MSGPACK_OBJECT_NIL ? NULL : &entry->val;
    }
    return NULL;
}
