#include "server/convert/extras.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "protocol/scan.h"

#define KEY "tumble"

const tum_path tum_extras_path = {.parent = &(const tum_path){.key = "extras"}, .key = KEY};

// glTF's numbers are all read as reals. A whole one is an integer in a scene, as it was in the file.
static json_t *copy_of(json_t *value) {
    const char *key;
    json_t *member;
    size_t index;
    if (json_is_object(value)) {
        json_t *object = json_object();
        json_object_foreach(value, key, member) json_object_set_new(object, key, copy_of(member));
        return object;
    }
    if (json_is_array(value)) {
        json_t *array = json_array();
        json_array_foreach(value, index, member) json_array_append_new(array, copy_of(member));
        return array;
    }
    // A scene's text can't hold a NUL.
    if (json_is_string(value)) return json_string(json_string_value(value));
    double number = json_real_value(value);
    bool is_whole = json_is_real(value) && number == floor(number) && fabs(number) <= TUM_MAX_INTEGER;
    return is_whole ? json_integer((json_int_t)number) : json_incref(value);
}

static bool add_object(json_t *given, json_t *keys, tum_fault *fault) {
    if (!given || json_is_null(given) || (json_is_string(given) && !json_string_length(given))) return true;
    json_error_t syntax = {0};
    json_t *object =
        json_is_string(given) ? json_loads(json_string_value(given), JSON_REJECT_DUPLICATES, &syntax) : copy_of(given);
    if (!object)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, &tum_extras_path,
                             "its text is not JSON, at column %d: %s; want the like of {\"friction\": 0.2}",
                             syntax.column, syntax.text);
    bool is_object = !json_object_update(keys, object);
    json_decref(object);
    return is_object || tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, &tum_extras_path,
                                      "want an object of keys, such as {\"friction\": 0.2}");
}

// `path` is like "fluid.density".
static bool set_at(json_t *keys, const char *path, json_t *value) {
    int depth = 0;
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        size_t size = (size_t)(dot - path);
        if (!json_object_getn(keys, path, size)) json_object_setn_new(keys, path, size, json_object());
        keys = json_object_getn(keys, path, size);
        if (!json_is_object(keys) || ++depth == TUM_MAX_DEPTH) return false;
    }
    return !json_object_set_new(keys, path, copy_of(value));
}

static bool gather(json_t *extras, json_t *keys, tum_fault *fault) {
    const char *key;
    json_t *value;
    json_object_foreach(extras, key, value) {
        if (!strcasecmp(key, KEY) && !add_object(value, keys, fault)) return false;
    }
    json_object_foreach(extras, key, value) {
        if (!strncasecmp(key, KEY ".", sizeof KEY) && !set_at(keys, key + sizeof KEY, value))
            return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "extras: %s sets a key of something that is not an object",
                              tum_quote(tum_text_of(key)).text);
    }
    return true;
}

bool tum_gather_extras(json_t *extras, json_t *keys, tum_fault *fault) {
    // Some exporters write all of the extras as one text. If that is not JSON, it is not meant for this program.
    json_t *object = json_is_string(extras) ? json_loads(json_string_value(extras), 0, NULL) : json_incref(extras);
    bool ok = gather(object, keys, fault);
    json_decref(object);
    return ok;
}

const tum_field *tum_find_field(const tum_schema *schema, const char *name) {
    for (; schema; schema = schema->more)
        for (uint32_t i = 0; i < schema->count; i++)
            if (!strcmp(schema->fields[i].name, name)) return &schema->fields[i];
    return NULL;
}

static bool takes_text(const tum_field *field) {
    return field->type == TUM_FIELD_TEXT || field->type == TUM_FIELD_CHOICE || field->type == TUM_FIELD_ID ||
           field->type == TUM_FIELD_DATA;
}

// Returns a new reference, or NULL if the text should stay.
static json_t *from_text(const char *text, const tum_field *field) {
    for (uint32_t i = 0; field->type == TUM_FIELD_CHOICE && field->choices[i]; i++)
        if (!strcasecmp(text, field->choices[i])) return json_string(field->choices[i]);
    if (takes_text(field)) return NULL;
    // Python, which Blender's scripts are in, writes True and False.
    if (!strcasecmp(text, "true") || !strcasecmp(text, "false")) return json_boolean(tolower(text[0]) == 't');
    return json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
}

// Returns a new reference.
static json_t *coerced(json_t *given, const tum_field *field) {
    json_t *value = json_is_string(given) ? from_text(json_string_value(given), field) : NULL;
    if (!value) value = json_incref(given);
    if (field->type == TUM_FIELD_EITHER) field = &field->item[json_is_object(value) || json_is_array(value)];

    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (field->type == TUM_FIELD_BOOL && (number == 0 || number == 1)) {
        json_decref(value);
        return json_boolean(number == 1);
    }
    if (field->type == TUM_FIELD_MAP) tum_coerce_extras(value, field->schema);
    for (size_t i = 0; field->type == TUM_FIELD_LIST && i < json_array_size(value); i++)
        json_array_set_new(value, i, coerced(json_array_get(value, i), field->item));
    return value;
}

void tum_coerce_extras(json_t *keys, const tum_schema *schema) {
    for (void *entry = json_object_iter(keys); entry; entry = json_object_iter_next(keys, entry)) {
        const tum_field *field = tum_find_field(schema, json_object_iter_key(entry));
        if (field) json_object_iter_set_new(keys, entry, coerced(json_object_iter_value(entry), field));
    }
}
