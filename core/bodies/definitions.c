#include "core/bodies/definitions.h"

#include "core/base/memory.h"

#define SCALAR_ROW(key, initial, low, high, given_for, format, meaning)                                                \
    {.name = #key,                                                                                                     \
     .fallback = (float)(initial),                                                                                     \
     .least = (low),                                                                                                   \
     .most = (high),                                                                                                   \
     .scope = (given_for),                                                                                             \
     .first_format = (format)},
const tum_body_scalar tum_body_scalars[TUM_BODY_SCALAR_COUNT] = {TUM_BODY_SCALARS(SCALAR_ROW)};

tum_settings tum_default_settings(void) {
    return (tum_settings){.gravity = {0, -9.81f, 0}, .tick_rate = 60, .substeps = 4, .sleep = true};
}

tum_body_def tum_default_body(void) {
    tum_body_def def = {.rotation = QUAT_IDENTITY, .scale = {1, 1, 1}, .density = 1000, .layer = 1, .mask = UINT32_MAX};
    for (int i = 0; i < TUM_BODY_SCALAR_COUNT; i++) def.scalars[i] = tum_body_scalars[i].fallback;
    return def;
}

bool tum_check_range(const char *key, double value, double low, double high, tum_error *error) {
    // A limit that has been through a float is still within the range.
    if (value >= low - fabs(low) * 2e-7 && value <= high + fabs(high) * 2e-7) return true;
    return tum_fail(error, TUM_BAD_REQUEST, "%s: got %.9g; allowed is %g to %g", key, value, low, high);
}

static bool check_components(const char *key, dv3 value, double limit, tum_error *error) {
    return tum_check_range(key, value.x, -limit, limit, error) && tum_check_range(key, value.y, -limit, limit, error) &&
           tum_check_range(key, value.z, -limit, limit, error);
}

bool tum_check_vector(const char *key, v3 value, double limit, tum_error *error) {
    return check_components(key, dv3_from(value), limit, error);
}

bool tum_check_point(const char *key, dv3 value, tum_error *error) {
    return check_components(key, value, TUM_MAX_COORDINATE, error);
}

bool tum_check_rotation(const char *key, quat value, tum_error *error) {
    float length2 = quat_dot(value, value);
    if (length2 > 1e-30f && length2 < 1e30f) return true;
    return tum_fail(error, TUM_BAD_REQUEST, "%s: a quaternion must have a length", key);
}

bool tum_check_settings(const tum_settings *settings, tum_error *error) {
    return tum_check_vector("gravity", settings->gravity, 1e7, error) &&
           tum_check_range("tick_rate", settings->tick_rate, 1, 1000, error) &&
           tum_check_range("substeps", settings->substeps, 1, TUM_MAX_SUBSTEPS, error) &&
           tum_check_range("mutual_gravity", settings->mutual_gravity, 0, 1e12, error) &&
           tum_check_range("history", settings->history, 0, 10, error);
}

bool tum_check_name(const char *key, const char *name, tum_error *error) {
    if (!name || (name[0] && strlen(name) <= TUM_MAX_NAME_BYTES)) return true;
    return tum_fail(error, TUM_BAD_REQUEST, "%s: it has %zu bytes; allowed is 1 to %d", key, strlen(name),
                    TUM_MAX_NAME_BYTES);
}

char *tum_copy_text(const char *text) { return text ? tum_copy(text, strlen(text) + 1) : NULL; }

bool tum_same_text(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }
