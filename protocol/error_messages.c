// The words of a refusal: where the value is, what it was and what is allowed.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "protocol/fields.h"

__attribute__((format(printf, 2, 3))) static void say(tum_description *phrase, const char *format, ...) {
    size_t used = strlen(phrase->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase->text + used, sizeof phrase->text - used, format, arguments);
    va_end(arguments);
}

static void say_path(tum_description *phrase, const tum_path *path) {
    if (!path) return;
    say_path(phrase, path->parent);
    if (path->key)
        say(phrase, "%s%s", path->parent ? "." : "", path->key);
    else
        say(phrase, "[%u]", path->index);
}

static void say_value(tum_description *phrase, const msgpack_object *value, bool nested) {
    enum { ITEMS_SHOWN = 4 };
    switch (value->type) {
    case MSGPACK_OBJECT_NIL: say(phrase, "null"); break;
    case MSGPACK_OBJECT_BOOLEAN: say(phrase, value->via.boolean ? "true" : "false"); break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER: say(phrase, "%" PRIu64, value->via.u64); break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: say(phrase, "%" PRId64, value->via.i64); break;
    case MSGPACK_OBJECT_FLOAT32: say(phrase, "%.7g", value->via.f64); break;
    case MSGPACK_OBJECT_FLOAT64: say(phrase, "%.15g", value->via.f64); break;
    case MSGPACK_OBJECT_STR:
        say(phrase, "%s", tum_quote((tum_text){value->via.str.ptr, value->via.str.size}).text);
        break;
    case MSGPACK_OBJECT_BIN: say(phrase, "a bin of %u bytes", value->via.bin.size); break;
    case MSGPACK_OBJECT_EXT: say(phrase, "an extension type"); break;
    case MSGPACK_OBJECT_MAP: say(phrase, "a map"); break;
    case MSGPACK_OBJECT_ARRAY:
        if (nested || value->via.array.size > ITEMS_SHOWN) {
            say(phrase, "a list of %u", value->via.array.size);
            break;
        }
        say(phrase, "[");
        for (uint32_t i = 0; i < value->via.array.size; i++) {
            if (i) say(phrase, ", ");
            say_value(phrase, &value->via.array.ptr[i], true);
        }
        say(phrase, "]");
    }
}

bool tum_refuse_at(tum_fault *fault, tum_code code, const tum_path *path, const char *format, ...) {
    tum_description place = {""};
    say_path(&place, path);
    char cause[sizeof fault->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return tum_refuse(fault, code, "%s%s%s", place.text, path ? ": " : "", cause);
}

bool tum_refuse_value(tum_fault *fault, const tum_path *path, const msgpack_object *value, const char *wanted) {
    tum_description got = {""};
    say_value(&got, value, false);
    return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "got %s; want %s", got.text, wanted);
}

static void say_range(tum_description *phrase, const char *what, const tum_field *field) {
    say(phrase, "%s", what);
    if (field->low == 0 && field->high == 0) return; // a result's fields have no range
    if (field->low == field->high)
        say(phrase, " equal to %.10g", field->low);
    else if (field->high == TUM_MAX_INTEGER)
        say(phrase, " from %.10g", field->low);
    else
        say(phrase, " from %.10g to %.10g", field->low, field->high);
}

tum_description tum_field_allows(const tum_field *field) {
    tum_description phrase = {""};
    switch (field->type) {
    case TUM_FIELD_BOOL: say(&phrase, "true or false"); break;
    case TUM_FIELD_INTEGER: say_range(&phrase, "an integer", field); break;
    case TUM_FIELD_NUMBER: say_range(&phrase, "a number", field); break;
    case TUM_FIELD_VECTOR: say_range(&phrase, "3 numbers", field); break;
    case TUM_FIELD_ROTATION: say(&phrase, "a quaternion [x, y, z, w], not all zero"); break;
    case TUM_FIELD_TEXT:
        say(&phrase, "text");
        if (field->high > 0) say(&phrase, " of %.0f to %.0f bytes", field->low, field->high);
        break;
    case TUM_FIELD_CHOICE:
        say(&phrase, "one of");
        for (uint32_t i = 0; field->choices[i]; i++) say(&phrase, "%s %s", i ? "," : "", field->choices[i]);
        break;
    case TUM_FIELD_ID: say(&phrase, "an id or a name"); break;
    case TUM_FIELD_BYTES: say(&phrase, "a bin"); break;
    case TUM_FIELD_DATA: say(&phrase, "any value"); break;
    case TUM_FIELD_MAP: say(&phrase, "a map"); break;
    case TUM_FIELD_LIST: say(&phrase, "a list, each %s", tum_field_allows(field->item).text); break;
    case TUM_FIELD_NAMED: say(&phrase, "a map from names to definitions"); break;
    case TUM_FIELD_FLOATS: say_range(&phrase, "a flat list of numbers", field); break;
    case TUM_FIELD_INDICES: say(&phrase, "a flat list of integers"); break;
    case TUM_FIELD_EITHER:
        say(&phrase, "%s, or %s", tum_field_allows(&field->item[0]).text, tum_field_allows(&field->item[1]).text);
    }
    return phrase;
}
