#include "clients/cli/json.h"

#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>

#include "clients/c/data.h"
#include "clients/c/support.h"

void tum_json_print_number(FILE *out, double number) {
    char text[32] = "null";
    for (int digits = 15; isfinite(number) && digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    fputs(text, out);
}

static void print_text(FILE *out, const char *text, size_t size) {
    fputc('"', out);
    size_t valid = 0; // where the current run of well-formed UTF-8 ends
    for (size_t i = 0; i < size; i++) {
        if (i >= valid) valid = i + tum_utf8_prefix(text + i, size - i);
        unsigned char byte = (unsigned char)text[i];
        if (i == valid)
            fputs("\\ufffd", out);
        else if (byte < ' ' || byte == 0x7f)
            fprintf(out, "\\u%04x", byte);
        else
            fprintf(out, byte == '"' || byte == '\\' ? "\\%c" : "%c", byte);
    }
    fputc('"', out);
}

static void print_bytes(FILE *out, const unsigned char *bytes, size_t size) {
    enum { GROUPS = 1024 }; // each of 3 bytes, which make 4 letters
    unsigned char letters[4 * GROUPS + 1];
    fputs("{\"" TUM_BYTES_KEY "\": \"", out);
    for (size_t at = 0; at < size; at += 3 * GROUPS) {
        EVP_EncodeBlock(letters, bytes + at, size - at < 3 * GROUPS ? (int)(size - at) : 3 * GROUPS);
        fputs((const char *)letters, out);
    }
    fputs("\"}", out);
}

static void print_key(FILE *out, const tum_data *key) {
    if (key->type == TUM_DATA_TEXT)
        print_text(out, key->text, key->count);
    else
        fprintf(out, "\"%.17g\"", tum_data_number(key));
    fputs(": ", out);
}

static void print_container(FILE *out, const tum_data *value) {
    bool map = value->type == TUM_DATA_MAP;
    fputc(map ? '{' : '[', out);
    for (size_t i = 0; i < tum_data_children(value); i++) {
        if (i) fputs(", ", out);
        if (map) print_key(out, &value->items[i++]);
        tum_json_print(out, &value->items[i]);
    }
    fputc(map ? '}' : ']', out);
}

void tum_json_print(FILE *out, const tum_data *value) {
    switch (value->type) {
    case TUM_DATA_NIL: fputs("null", out); break;
    case TUM_DATA_BOOL: fputs(value->flag ? "true" : "false", out); break;
    case TUM_DATA_INTEGER: fprintf(out, "%" PRId64, value->integer); break;
    case TUM_DATA_NUMBER: tum_json_print_number(out, value->number); break;
    case TUM_DATA_TEXT: print_text(out, value->text, value->count); break;
    case TUM_DATA_BYTES: print_bytes(out, value->bytes, value->count); break;
    default: print_container(out, value);
    }
}

static bool put_base64(tum_writer *out, const json_t *text, tum_client_error *error) {
    const unsigned char *letters = (const unsigned char *)json_string_value(text);
    size_t length = json_string_length(text);
    unsigned char *bytes = tum_client_alloc(length, 1);
    int size = letters && length % 4 == 0 ? EVP_DecodeBlock(bytes, letters, (int)length) : -1;
    // OpenSSL counts the padding as bytes.
    if (size > 0) size -= (letters[length - 1] == '=') + (letters[length - 2] == '=');
    if (size >= 0) tum_put_bin(out, bytes, (size_t)size);
    free(bytes);
    return size >= 0 || tum_client_fail(error, "bad_request", TUM_BYTES_KEY " must be a string of padded base64");
}

static bool put_json(tum_writer *out, json_t *value, tum_client_error *error) {
    const char *key;
    size_t index;
    json_t *item;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        item = json_object_get(value, TUM_BYTES_KEY);
        if (item && json_object_size(value) == 1) return put_base64(out, item, error);
        tum_put_map(out, json_object_size(value));
        json_object_foreach(value, key, item) {
            tum_put_string(out, key);
            if (!put_json(out, item, error)) return false;
        }
        break;
    case JSON_ARRAY:
        tum_put_array(out, json_array_size(value));
        json_array_foreach(value, index, item) {
            if (!put_json(out, item, error)) return false;
        }
        break;
    case JSON_STRING: tum_put_text(out, (tum_text){json_string_value(value), json_string_length(value)}); break;
    case JSON_INTEGER: tum_put_int(out, json_integer_value(value)); break;
    case JSON_REAL: tum_put_double(out, json_real_value(value)); break;
    case JSON_NULL: tum_put_nil(out); break;
    default: tum_put_bool(out, json_is_true(value));
    }
    return true;
}

// Encodes a whole message and scans it, so that params past the server's limits fail here with a reason. The server
// would close the connection.
tum_data *tum_json_to_params(json_t *object, tum_client_error *error) {
    tum_writer message = {0};
    tum_writer storage = {0};
    tum_scanner scanner = {0};
    tum_fault fault;
    tum_data *params = NULL;
    tum_put_notification(&message, "");
    if (put_json(&message, object, error)) {
        if (tum_scan(&scanner, message.data, message.size, TUM_ADMIN_LIMITS, &fault) == TUM_SCAN_DONE) {
            const tum_data *envelope = tum_data_decode(message.data, &scanner, &storage); // [2, method, [params]]
            params = tum_data_copy(tum_data_at(tum_data_at(envelope, 2), 0));
        } else {
            tum_client_fail(error, "limit", "%s", fault.message);
        }
    }
    tum_writer_free(&message);
    tum_writer_free(&storage);
    return params;
}

json_t *tum_json_load(const char *text, tum_client_error *error) {
    json_error_t cause;
    json_t *parsed = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_ALLOW_NUL, &cause);
    if (json_is_object(parsed)) return parsed;
    if (parsed)
        tum_client_fail(error, "bad_request", "want a JSON object, such as {\"body\": 1}");
    else
        tum_client_fail(error, "bad_request", "line %d, column %d: %s", cause.line, cause.column, cause.text);
    json_decref(parsed);
    return NULL;
}
