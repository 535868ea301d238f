// The body keys `scale`, `fluid` and `path`, as scenes and the wire spell them.
#pragma once
#include "server/commands/call.h"

extern const tum_field tum_scale_forms[2];
extern const tum_schema tum_fluid_schema, tum_path_schema;

// Each takes the key's value, which if it is absent restores the default.
bool tum_read_scale(const tum_value *value, const tum_path *path, tum_body_def *def, tum_fault *fault);
bool tum_read_fluid(const tum_value *value, const tum_path *path, tum_body_def *def, tum_fault *fault);
// What the keys leave out comes from `def`'s pose, which then becomes the path's first. Release the result with free();
// NULL is a refusal.
tum_keyframes *tum_read_keyframes(const msgpack_object *map, const tum_path *path, tum_body_def *def, tum_fault *fault);

// Those of these keys, and of `surface_velocity`, that the body has.
void tum_put_level_keys(tum_open_map map, const tum_body_def *def);
