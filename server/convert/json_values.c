#include "server/convert/json_values.h"

#include <float.h>

// Below this, a length or a quaternion's part is what rounding has left of zero.
#define NOISE 1e-15

json_t *tum_json_number(double number) {
    // JSON has no infinity. Every key refuses what stands for it here.
    if (!isfinite(number)) return json_real(DBL_MAX);
    double tolerance = fmax(NOISE, fmin(1e-6, fabs(number) * FLT_EPSILON / 2));
    double rounded = round(number);
    // Powers of ten are exact this far, so the quotient is the double nearest to the decimal.
    for (double power = 10; fabs(rounded - number) > tolerance; power *= 10) rounded = round(number * power) / power;
    return rounded == round(rounded) && fabs(rounded) < 1e15 ? json_integer((json_int_t)rounded) : json_real(rounded);
}

json_t *tum_json_numbers(const double *numbers, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, tum_json_number(numbers[i]));
    return list;
}

json_t *tum_json_vector(dv3 vector) { return tum_json_numbers((double[]){vector.x, vector.y, vector.z}, 3); }

static double clean(double number) { return round(number * 1e9) / 1e9; }

json_t *tum_json_point(dv3 point) { return tum_json_vector((dv3){clean(point.x), clean(point.y), clean(point.z)}); }

json_t *tum_json_rotation(const double q[4]) {
    return tum_json_numbers((double[]){clean(q[0]), clean(q[1]), clean(q[2]), clean(q[3])}, 4);
}

void tum_pack_json(tum_writer *writer, json_t *value) {
    const char *key;
    json_t *member;
    size_t index;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        tum_put_map(writer, json_object_size(value));
        json_object_foreach(value, key, member) {
            tum_put_string(writer, key);
            tum_pack_json(writer, member);
        }
        break;
    case JSON_ARRAY:
        tum_put_array(writer, json_array_size(value));
        json_array_foreach(value, index, member) tum_pack_json(writer, member);
        break;
    case JSON_STRING:
        tum_put_text(writer, (tum_text){.data = json_string_value(value), .size = (uint32_t)json_string_length(value)});
        break;
    case JSON_INTEGER: tum_put_int(writer, json_integer_value(value)); break;
    case JSON_REAL: tum_put_double(writer, json_real_value(value)); break;
    case JSON_NULL: tum_put_nil(writer); break;
    default: tum_put_bool(writer, json_is_true(value));
    }
}

// jansson's writer gives every number the same count of digits, so that 0.1 would be 0.10000000000000001.
static void print_real(FILE *out, double number) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    fputs(text, out);
}

static void print_key(FILE *out, const char *key) {
    json_t *text = json_string(key);
    json_dumpf(text, out, JSON_ENCODE_ANY);
    json_decref(text);
    fputs(": ", out);
}

// The items of a value that is less than this deep get a line each.
enum { LINED_DEPTH = 2 };

static void start_item(FILE *out, size_t index, int depth) {
    if (index) fputs(depth < LINED_DEPTH ? "," : ", ", out);
    if (depth < LINED_DEPTH) fprintf(out, "\n%*s", 2 * depth + 2, "");
}

static void print_value(FILE *out, json_t *value, int depth) {
    const char *key;
    json_t *member;
    size_t index = 0;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        fputc('{', out);
        json_object_foreach(value, key, member) {
            start_item(out, index++, depth);
            print_key(out, key);
            print_value(out, member, depth + 1);
        }
        break;
    case JSON_ARRAY:
        fputc('[', out);
        json_array_foreach(value, index, member) {
            start_item(out, index, depth);
            print_value(out, member, depth + 1);
        }
        break;
    case JSON_REAL: print_real(out, json_real_value(value)); return;
    case JSON_INTEGER: fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value)); return;
    default: json_dumpf(value, out, JSON_ENCODE_ANY); return;
    }
    if (index && depth < LINED_DEPTH) fprintf(out, "\n%*s", 2 * depth, "");
    fputc(json_is_object(value) ? '}' : ']', out);
}

void tum_print_scene(FILE *out, json_t *scene) {
    print_value(out, scene, 0);
    fputc('\n', out);
}
