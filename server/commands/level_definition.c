#include "server/commands/level_definition.h"

const tum_field tum_scale_forms[2] = {{.type = TUM_FIELD_NUMBER, WITHIN(TUM_MAX_SCALE)},
                                      {.type = TUM_FIELD_VECTOR, WITHIN(TUM_MAX_SCALE)}};

enum { DENSITY, DRAG, FLOW, FLUID_KEYS };
static const tum_field fluid_fields[] = {
    [DENSITY] =
        FIELD("density", NUMBER, "What is less dense floats.", RANGE(0, TUM_MAX_FLUID_DENSITY), .fallback = "1000"),
    [DRAG] = FIELD("drag", NUMBER, "Per second: how fast a floating body slows down.", RANGE(0, TUM_MAX_FLUID_DRAG),
                   .fallback = "2"),
    [FLOW] =
        FIELD("flow", VECTOR, "Its velocity, in the sensor's frame.", WITHIN(TUM_MAX_SPEED), .fallback = "[0, 0, 0]"),
};
const tum_schema tum_fluid_schema = {.name = "Fluid", TUM_FIELDS(fluid_fields)};

enum { TIME, POSITION, ROTATION, KEY_KEYS };
static const tum_field key_fields[] = {
    [TIME] = FIELD("time", NUMBER, "From when the path is set. Each is later than the one before.",
                   RANGE(0, TUM_MAX_PATH_S), REQUIRED),
    [POSITION] = FIELD("position", VECTOR, "In the world. By default, the one before.", WITHIN(TUM_MAX_COORDINATE)),
    [ROTATION] = FIELD("rotation", ROTATION, "Reached by the shorter way. By default, the one before."),
};
static const tum_schema key_schema = {.name = "PathKey", TUM_FIELDS(key_fields)};

static const char *const loop_names[] = {[TUM_ONCE] = "once", [TUM_REPEAT] = "repeat", [TUM_BOUNCE] = "bounce", NULL};

enum { KEYS, LOOP, PATH_KEYS };
static const tum_field path_fields[] = {
    [KEYS] = FIELD("keys", LIST, "With none at time 0, it starts from the body's pose.", OF(MAP, .schema = &key_schema),
                   .high = TUM_MAX_KEYFRAMES, REQUIRED),
    [LOOP] = FIELD("loop", CHOICE, "What it does after the last key.", .choices = loop_names, .fallback = "\"once\""),
};
const tum_schema tum_path_schema = {.name = "BodyPath", TUM_FIELDS(path_fields)};

bool tum_read_scale(const tum_value *value, const tum_path *path, tum_body_def *def, tum_fault *fault) {
    def->scale = value->second ? tum_v3_in(value) : v3_splat((float)tum_number_or(value, 1));
    return v3_smallest(v3_abs(def->scale)) > 0 || tum_refuse_value(fault, path, value->object, "no zero");
}

bool tum_read_fluid(const tum_value *value, const tum_path *path, tum_body_def *def, tum_fault *fault) {
    def->has_fluid = value->object;
    tum_value values[FLUID_KEYS];
    if (!tum_read_map(&tum_fluid_schema, value->object, path, values, fault)) return false;
    def->fluid = (tum_fluid){.density = (float)tum_number_or(&values[DENSITY], TUM_DEFAULT_FLUID.density),
                             .drag = (float)tum_number_or(&values[DRAG], TUM_DEFAULT_FLUID.drag),
                             .flow = tum_v3_in(&values[FLOW])};
    return true;
}

// `keyframes` starts with one key, the body's pose, which a key at time 0 takes the place of.
static bool read_keys(const tum_value *list, const tum_path *path, tum_keyframes *keyframes, tum_fault *fault) {
    for (uint32_t i = 0; i < list->count; i++) {
        const tum_path *key_path = TUM_AT_INDEX(path, i);
        tum_value values[KEY_KEYS];
        if (!tum_read_map(&key_schema, tum_item(list, i), key_path, values, fault)) return false;
        tum_keyframe key = keyframes->keys[keyframes->count - 1];
        if (i && !(values[TIME].number > key.time))
            return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(key_path, "time"),
                                 "got %g; want it later than the key before, at %g", values[TIME].number, key.time);
        key.time = values[TIME].number + 0.0; // which makes -0 into 0
        if (values[POSITION].object) key.position = tum_dv3_in(&values[POSITION]);
        if (values[ROTATION].object) key.rotation = tum_quat_in(&values[ROTATION]);
        keyframes->count += key.time > 0;
        keyframes->keys[keyframes->count - 1] = key;
    }
    return keyframes->count > 1 ||
           tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, path, "none is later than time 0, so there is nowhere to go");
}

tum_keyframes *tum_read_keyframes(const msgpack_object *map, const tum_path *path, tum_body_def *def,
                                  tum_fault *fault) {
    tum_value values[PATH_KEYS];
    if (!tum_read_map(&tum_path_schema, map, path, values, fault)) return NULL;
    tum_keyframes *keyframes = tum_alloc(1, tum_keyframes_bytes(values[KEYS].count + 1));
    keyframes->loop = (tum_loop_mode)values[LOOP].integer;
    keyframes->count = 1;
    keyframes->keys[0] = (tum_keyframe){.position = def->position, .rotation = def->rotation};
    if (!read_keys(&values[KEYS], TUM_AT_KEY(path, "keys"), keyframes, fault)) {
        free(keyframes);
        return NULL;
    }
    def->position = keyframes->keys[0].position;
    def->rotation = keyframes->keys[0].rotation;
    return keyframes;
}

static void put_settings(tum_writer *writer, v3 value) {
    tum_put_array(writer, 3);
    for (int axis = 0; axis < 3; axis++) tum_put_setting(writer, v3_at(value, axis));
}

static void put_keyframes(tum_writer *writer, const tum_keyframes *keyframes) {
    tum_open_map map = tum_begin_map(writer);
    tum_put_array(tum_key(map, "keys"), keyframes->count);
    for (const tum_keyframe *key = keyframes->keys; key < keyframes->keys + keyframes->count; key++) {
        tum_open_map item = tum_begin_map(writer);
        tum_put_double(tum_key(item, "time"), key->time);
        tum_put_dv3(tum_key(item, "position"), key->position);
        tum_put_quat(tum_key(item, "rotation"), key->rotation);
    }
    tum_put_string(tum_key(map, "loop"), loop_names[keyframes->loop]);
}

void tum_put_level_keys(tum_open_map map, const tum_body_def *def) {
    if (tum_is_scaled(def->scale)) put_settings(tum_key(map, "scale"), def->scale);
    if (!v3_is_zero(def->surface_velocity)) put_settings(tum_key(map, "surface_velocity"), def->surface_velocity);
    if (def->path) put_keyframes(tum_key(map, "path"), def->path);
    if (!def->has_fluid) return;
    tum_open_map fluid = tum_begin_map(tum_key(map, "fluid"));
    tum_put_setting(tum_key(fluid, "density"), def->fluid.density);
    tum_put_setting(tum_key(fluid, "drag"), def->fluid.drag);
    put_settings(tum_key(fluid, "flow"), def->fluid.flow);
}
