// Defining prefabs, and spawning them as groups.
#pragma once
#include "core/world/groups.h"
#include "server/commands/call.h"

// The params of prefab.spawn, and an item of a scene's `groups`.
extern const tum_schema tum_group_schema;

// These add to the call's instance. `definition` is unchecked.
bool tum_define_prefab(tum_call *call, const char *name, const msgpack_object *definition, const tum_path *path);
// Gives the id of its first body, or 0.
tum_id tum_add_group(tum_call *call, const msgpack_object *definition, const tum_path *path);

// The prefab that a checked name means, or NULL and a refusal.
tum_prefab *tum_read_prefab_name(const tum_call *call, const tum_value *name, const tum_path *path);

typedef struct {
    const char *name, *owner; // or NULL
    tum_frame_pose frame;
    v3 velocity, angular_velocity;
    bool self_collide;
} tum_spawn_options;

// Whether a group of this prefab could have the name, and its parts theirs.
bool tum_check_group_name(const tum_world *world, const tum_prefab *prefab, const char *name, const tum_path *path,
                          tum_fault *fault);
// Whether the world would take the group, names aside. Claims its memory.
bool tum_admit_group(tum_call *call, const tum_prefab *prefab, const tum_spawn_options *options, const tum_path *path);
// Makes one that has passed both. NULL is a refusal.
const tum_group *tum_create_group(tum_call *call, const tum_prefab *prefab, const tum_spawn_options *options,
                                  const tum_path *path);

// Refuses a `velocity` or an `angular_velocity` that is too fast as a whole.
bool tum_check_group_velocities(v3 velocity, v3 angular_velocity, const tum_path *path, tum_fault *fault);
