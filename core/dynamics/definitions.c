#include "core/dynamics/definitions.h"

tum_settings tum_default_settings(void) {
    return (tum_settings){.gravity = {0, -9.81f, 0}, .tick_rate = 60, .substeps = 4, .sleep = true};
}

tum_body_def tum_default_body(void) {
    return (tum_body_def){
        .rotation = QUAT_IDENTITY,
        .density = 1000,
        .friction = 0.6f,
        .gravity_scale = 1,
        .layer = 1,
        .mask = UINT32_MAX,
        .max_force = -1,
        .max_impulse = -1,
        .step_height = 0.3f,
        .max_slope = TUM_PI / 4,
        .max_speed = 10,
        .max_jump = 5,
    };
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
