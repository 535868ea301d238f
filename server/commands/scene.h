// Building a world from a scene, through the same readers as the commands that change one.
#pragma once
#include <jansson.h>

#include "server/commands/call.h"

extern const tum_schema tum_scene_schema;

// A new stage from values of that schema, or NULL. Slow.
tum_stage *tum_build_stage(const tum_call *call, const tum_value *scene);
// The stage that the params of world.create or world.reset describe, or NULL. The first uses what was cooked ahead.
tum_stage *tum_take_stage(const tum_call *call);
tum_stage *tum_make_stage(const tum_call *call);

// These add to the call's stage, and refuse with NULL or 0. `repeat` gives ids that run on from the one returned.
const tum_shape *tum_define_shape(tum_call *call, const char *name, const tum_path *name_path,
                                  const msgpack_object *definition, const tum_path *path);
tum_id tum_add_bodies(tum_call *call, const msgpack_object *definition, const tum_path *path);
tum_id tum_add_joint(tum_call *call, const msgpack_object *definition, const tum_path *path);

// Refuses a name that an earlier item of the same list has. `*names` starts as NULL; release it with json_decref.
bool tum_claim_name(json_t **names, const char *name, const tum_path *item, tum_fault *fault);
