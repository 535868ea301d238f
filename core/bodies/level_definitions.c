#include "core/bodies/definitions.h"

bool tum_check_fluid(tum_fluid fluid, tum_error *error) {
    return tum_check_range("fluid.density", fluid.density, 0, TUM_MAX_FLUID_DENSITY, error) &&
           tum_check_range("fluid.drag", fluid.drag, 0, TUM_MAX_FLUID_DRAG, error) &&
           tum_check_vector("fluid.flow", fluid.flow, TUM_MAX_SPEED, error);
}

bool tum_check_keyframes(const tum_keyframes *path, tum_error *error) {
    if (!tum_check_range("path.loop", path->loop, 0, TUM_BOUNCE, error)) return false;
    if (path->count < 2 || path->count > TUM_MAX_KEYFRAMES || path->keys[0].time != 0)
        return tum_fail(error, TUM_BAD_REQUEST, "path.keys: it needs 2 to %d, of which the first is at time 0",
                        TUM_MAX_KEYFRAMES);
    for (const tum_keyframe *key = path->keys; key < path->keys + path->count; key++) {
        if (key > path->keys && !(key->time > key[-1].time && key->time <= TUM_MAX_PATH_S))
            return tum_fail(error, TUM_BAD_REQUEST, "path.keys: their times must rise, to at most %g s",
                            TUM_MAX_PATH_S);
        if (!tum_check_point("path.keys", key->position, error)) return false;
        if (!quat_is_unit(key->rotation))
            return tum_fail(error, TUM_BAD_REQUEST, "path.keys: a rotation is not of unit length");
    }
    return true;
}
