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
