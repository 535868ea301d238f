// Error messages for bad params: where the value is, what it was and what is allowed.
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "protocol/fields.h"

// Text that doesn't fit is cut off.
__attribute__((format(printf, 2, 3))) static void append(tum_description *out, const char *format, ...) {
    size_t used = strlen(out->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->text + used, sizeof out->text - used, format, arguments);
    va_end(arguments);
}

static void append_path(tum_description *out, const tum_path *path) {
    if (!path) return;
    append_path(out, path->parent);
    if (path->key)
        append(out, "%s%s", path->parent ? "." : "", path->key);
    else
        append(out, "[%u]", path->index);
}

static void append_value(tum_description *out, const msgpack_object *value, bool nested) {
    enum { ITEMS_SHOWN = 4 };
    switch (value->type) {
    case MSGPACK_OBJECT_NIL: append(out, "null"); break;
    case MSGPACK_OBJECT_BOOLEAN: append(out, value->via.boolean ? "true" : "false"); break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER: append(out, "%" PRIu64, value->via.u64); break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: append(out, "%" PRId64, value->via.i64); break;
    case MSGPACK_OBJECT_FLOAT32: append(out, "%.7g", value->via.f64); break;
    case MSGPACK_OBJECT_FLOAT64: append(out, "%.15g", value->via.f64); break;
    case MSGPACK_OBJECT_STR:
        append(out, "%s", tum_quote((tum_text){value->via.str.ptr, value->via.str.size}).text);
        break;
    case MSGPACK_OBJECT_BIN: append(out, "a bin of %u bytes", value->via.bin.size); break;
    case MSGPACK_OBJECT_EXT: append(out, "an extension type"); break;
    case MSGPACK_OBJECT_MAP: append(out, "a map"); break;
    case MSGPACK_OBJECT_ARRAY:
        if (nested || value->via.array.size > ITEMS_SHOWN) {
            append(out, "a list of %u", value->via.array.size);
            break;
        }
        append(out, "[");
        for (uint32_t i = 0; i < value->via.array.size; i++) {
            if (i) append(out, ", ");
            append_value(out, &value->via.array.ptr[i], true);
        }
        append(out, "]");
    }
}

bool tum_refuse_at(tum_fault *fault, tum_code code, const tum_path *path, const char *format, ...) {
    tum_description location = {""};
    append_path(&location, path);
    char cause[sizeof fault->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return tum_refuse(fault, code, "%s%s%s", location.text, path ? ": " : "", cause);
}

bool tum_refuse_value(tum_fault *fault, const tum_path *path, const msgpack_object *value, const char *wanted) {
    tum_description got = {""};
    append_value(&got, value, false);
    return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "got %s; want %s", got.text, wanted);
}

static void append_range(tum_description *out, const char *what, const tum_field *field) {
    append(out, "%s", what);
    if (field->low == 0 && field->high == 0) return; // a result's fields have no range
    if (field->low == field->high)
        append(out, " equal to %.10g", field->low);
    else if (field->high == TUM_MAX_INTEGER)
        append(out, " from %.10g", field->low);
    else
        append(out, " from %.10g to %.10g", field->low, field->high);
}

tum_description tum_field_allows(const tum_field *field) {
    tum_description description = {""};
    switch (field->type) {
    case TUM_FIELD_BOOL: append(&description, "true or false"); break;
    case TUM_FIELD_INTEGER: append_range(&description, "an integer", field); break;
    case TUM_FIELD_NUMBER: append_range(&description, "a number", field); break;
    case TUM_FIELD_VECTOR: append_range(&description, "3 numbers", field); break;
    case TUM_FIELD_ROTATION: append(&description, "a quaternion [x, y, z, w], not all zero"); break;
    case TUM_FIELD_TEXT:
        append(&description, "text");
        if (field->high > 0) append(&description, " of %.0f to %.0f bytes", field->low, field->high);
        break;
    case TUM_FIELD_CHOICE:
        append(&description, "one of");
        for (uint32_t i = 0; field->choices[i]; i++) append(&description, "%s %s", i ? "," : "", field->choices[i]);
        break;
    case TUM_FIELD_ID: append(&description, "an id or a name"); break;
    case TUM_FIELD_BYTES: append(&description, "a bin"); break;
    case TUM_FIELD_DATA: append(&description, "any value"); break;
    case TUM_FIELD_MAP: append(&description, "a map"); break;
    case TUM_FIELD_LIST: append(&description, "a list, each %s", tum_field_allows(field->item).text); break;
    case TUM_FIELD_NAMED: append(&description, "a map from names to definitions"); break;
    case TUM_FIELD_FLOATS: append_range(&description, "a flat list of numbers", field); break;
    case TUM_FIELD_INDICES: append(&description, "a flat list of integers"); break;
    case TUM_FIELD_EITHER:
        append(&description, "%s, or %s", tum_field_allows(&field->item[0]).text,
               tum_field_allows(&field->item[1]).text);
    }
    return description;
}
