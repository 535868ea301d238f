// Building a world from a scene, through the same readers as the commands that change one.
#pragma once
#include "server/commands/call.h"
#include "server/commands/name_map.h"
#include "server/commands/preparation.h"

extern const tum_schema tum_scene_schema;

// A new instance from values of that schema, or NULL. Slow.
tum_instance *tum_build_instance(const tum_call *call, const tum_value *scene);
// The instance that the params of world.create or world.reset describe, or NULL. The first takes a prepared one if
// there is one. The second copies `source`, which may be NULL, if they have `from`.
tum_instance *tum_take_instance(const tum_call *call);
tum_instance *tum_make_instance(const tum_call *call, const tum_copy_source *source);

// These add to the call's instance, and refuse with NULL or 0. `repeat` gives ids that run on from the one returned.
const tum_shape *tum_define_shape(tum_call *call, const char *name, const tum_path *name_path,
                                  const msgpack_object *definition, const tum_path *path);
tum_id tum_add_bodies(tum_call *call, const msgpack_object *definition, const tum_path *path);
tum_id tum_add_defined_joint(tum_call *call, const msgpack_object *definition, const tum_path *path);

// Refuses a name that an earlier item of the same list has. `names` holds those so far.
bool tum_check_name_is_unique(tum_name_map *names, const char *name, const tum_path *item, tum_fault *fault);
