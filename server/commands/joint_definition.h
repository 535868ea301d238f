// Joints as scenes and the wire spell them.
#pragma once
#include "server/commands/call.h"
#include "server/commands/name_map.h"

// The keys that may change later; and those, after the ones that may not.
extern const tum_schema tum_joint_keys, tum_joint_schema;

// A definition, and the storage that it points into. Don't move it.
typedef struct {
    tum_joint_def def;
    tum_name name, owner;
    bool lacks_target;     // it has a new spring whose target was not given
    tum_joint_order order; // the motor's speed and the spring's target, if they were given
} tum_joint_builder;

void tum_joint_builder_begin(tum_joint_builder *builder, tum_joint_def def);
// Applies values of tum_joint_keys, and restores the keys that have a bit in `cleared`. A motor or a spring keeps the
// keys that are left out.
bool tum_edit_joint(const tum_value *values, uint64_t cleared, const tum_path *path, tum_joint_builder *builder,
                    tum_fault *fault);
// Fills in only the order, as a player may: the speed of a motor and the target of a spring that the joint already has.
bool tum_read_joint_order(const tum_value *values, tum_joint_builder *builder, tum_fault *fault);
// `earlier` may be NULL. It maps the names of joints that are about to be made to the ids that they will get.
bool tum_read_joint_after(tum_call *call, const msgpack_object *definition, const tum_path *path,
                          const tum_name_map *earlier, tum_joint_builder *builder);
bool tum_read_joint(tum_call *call, const msgpack_object *definition, const tum_path *path, tum_joint_builder *builder);
void tum_put_joint(tum_open_map map, const tum_joint_def *def);
