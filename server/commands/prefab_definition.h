// Prefabs as scenes and the wire spell them. A definition goes through the same readers as a scene's bodies and
// joints, into a scratch world of its own. So it takes every key that they do, and its ids and names are its own.
#pragma once
#include <stdatomic.h>

#include "core/world/groups.h"
#include "server/commands/body_definition.h"
#include "server/commands/joint_definition.h"

extern const tum_schema tum_prefab_schema;

// It never changes, so copies of a world share it.
struct tum_prefab {
    atomic_uint references;
    tum_name name;
    tum_writer definition;    // as MessagePack, with geometry in place of files
    tum_name_map shape_names; // those that the definition uses, each with the value `true`

    // Each makes one body, or several with `repeat`.
    tum_body_builder *builders;
    uint32_t builder_count;

    // By id, less one.
    uint32_t body_count, joint_count;
    tum_frame_pose *poses;
    v3 *centers_of_mass;
    tum_joint_builder *joints;

    aabb bounds;   // of its bodies that aren't sensors, or of all if there are no others
    uint32_t mask; // the union of their masks
};

// These check it against the call's world, but don't add it. The caller gets a reference; NULL is a refusal.
// `keys` is a map that has been checked against tum_prefab_schema, and may have other keys too.
tum_prefab *tum_read_prefab(tum_call *call, const char *name, const msgpack_object *keys, const tum_path *path);
// From a prefab's `definition`, which is untrusted.
tum_prefab *tum_load_prefab(tum_call *call, const char *name, tum_text definition, const tum_path *path);

tum_prefab *tum_prefab_retain(tum_prefab *prefab);
// Takes NULL.
void tum_prefab_release(tum_prefab *prefab);
