// Bodies as scenes and the wire spell them.
#pragma once
#include "server/commands/call.h"

// Every key that a body keeps; and those, after `repeat`.
extern const tum_schema tum_body_keys, tum_body_schema;

// A definition, and the storage that it points into. Don't move it.
typedef struct {
    tum_body_def def;
    tum_shape *shape; // a reference, if the definition was given one
    tum_name shape_name, name, owner;
    tum_writer data;
    tum_vehicle_def vehicle;
    tum_keyframes *path; // if the definition was given one
    double copies[3];    // along x, y and z
    dv3 step;
} tum_body_builder;

void tum_body_builder_begin(tum_body_builder *builder, tum_body_def def);
void tum_body_builder_free(tum_body_builder *builder);

// Applies values of tum_body_keys, and restores the keys that have a bit in `cleared`.
bool tum_edit_body(tum_call *call, const tum_value *values, uint64_t cleared, const tum_path *path,
                   tum_body_builder *builder);
// Reads a whole definition. Free the builder, whatever this returns.
bool tum_read_body(tum_call *call, const msgpack_object *definition, const tum_path *path, tum_body_builder *builder);
// How many bodies it makes.
uint64_t tum_body_builder_count(const tum_body_builder *builder);
// Whether the world would take every copy, beside `pending` other new bodies.
bool tum_check_body_builder(tum_call *call, const tum_body_builder *builder, uint64_t pending, const tum_path *path);
// Makes every copy. Their ids run on from the one returned; 0 is a refusal.
tum_id tum_create_bodies(tum_call *call, const tum_body_builder *builder, const tum_path *path);

// A body's keys as they are now.
void tum_put_body(tum_open_map map, const tum_world *world, tum_id id);
