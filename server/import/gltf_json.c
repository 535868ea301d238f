// Typed values from a glTF's JSON.
#include <stdarg.h>
#include <stdio.h>

#include "server/import/gltf.h"

bool tum_gltf_refuse(const tum_gltf *gltf, tum_gltf_object object, const char *format, ...) {
    char cause[sizeof gltf->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!object.list) return tum_fail(gltf->error, TUM_BAD_REQUEST, "%s", cause);
    return tum_fail(gltf->error, TUM_BAD_REQUEST, "%s[%zu]: %s", object.list, object.index, cause);
}

// Some writers give null for a key that has no value.
static json_t *value_of(tum_gltf_object object, const char *key) {
    json_t *value = json_object_get(object.json, key);
    return json_is_null(value) ? NULL : value;
}

bool tum_gltf_has(tum_gltf_object object, const char *key) { return value_of(object, key); }

bool tum_gltf_member(const tum_gltf *gltf, tum_gltf_object object, const char *key, json_type type,
                     tum_gltf_object *member) {
    *member = (tum_gltf_object){.json = value_of(object, key), .list = object.list, .index = object.index};
    return !member->json || json_typeof(member->json) == type ||
           tum_gltf_refuse(gltf, object, "%s is not %s", key, type == JSON_ARRAY ? "an array" : "an object");
}

bool tum_gltf_extension(const tum_gltf *gltf, tum_gltf_object object, const char *name, tum_gltf_object *extension) {
    tum_gltf_object all;
    return tum_gltf_member(gltf, object, "extensions", JSON_OBJECT, &all) &&
           tum_gltf_member(gltf, all, name, JSON_OBJECT, extension);
}

// Sizes are kept to 32 bits, so that their sums and products can't overflow.
static bool is_size(const json_t *value) {
    double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number <= INT32_MAX && number == floor(number);
}

bool tum_gltf_size(const tum_gltf *gltf, tum_gltf_object object, const char *key, size_t *size) {
    const json_t *value = value_of(object, key);
    if (!value) return true;
    if (!is_size(value)) return tum_gltf_refuse(gltf, object, "%s is not a whole number from 0 to %d", key, INT32_MAX);
    *size = (size_t)json_number_value(value);
    return true;
}

bool tum_gltf_numbers(const tum_gltf *gltf, tum_gltf_object object, const char *key, size_t count, double *numbers) {
    const json_t *array = value_of(object, key);
    if (!array) return true;
    bool good = json_is_array(array) && json_array_size(array) == count;
    for (size_t i = 0; good && i < count; i++) {
        good = json_is_number(json_array_get(array, i));
        numbers[i] = json_number_value(json_array_get(array, i));
    }
    return good || tum_gltf_refuse(gltf, object, "%s is not an array of %zu numbers", key, count);
}

bool tum_gltf_item(const tum_gltf *gltf, tum_gltf_object from, const json_t *index, const char *list,
                   tum_gltf_object *item) {
    *item = (tum_gltf_object){.list = list};
    if (!is_size(index)) return tum_gltf_refuse(gltf, from, "its index into %s is not a whole number from 0", list);
    item->index = (size_t)json_number_value(index);
    item->json = json_array_get(json_object_get(gltf->root, list), item->index);
    if (!item->json) return tum_gltf_refuse(gltf, from, "%s[%zu] doesn't exist", list, item->index);
    return json_is_object(item->json) || tum_gltf_refuse(gltf, *item, "it is not an object");
}

bool tum_gltf_follow(const tum_gltf *gltf, tum_gltf_object from, const char *key, const char *list,
                     tum_gltf_object *item) {
    *item = (tum_gltf_object){.list = list};
    if (!tum_gltf_has(from, key)) return tum_gltf_refuse(gltf, from, "%s is missing", key);
    return tum_gltf_item(gltf, from, value_of(from, key), list, item);
}
