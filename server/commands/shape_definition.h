// Shapes as scenes and the wire spell them.
#pragma once
#include "server/commands/call.h"

extern const tum_schema tum_shape_schema, tum_mass_schema;
extern const tum_field tum_name_or_shape[2];

#define SHAPE_FIELD(text) FIELD("shape", EITHER, text, .item = tum_name_or_shape, REQUIRED)

// Whether an unchecked value is the definition of a shape that takes a while to make.
bool tum_shape_needs_cooking(const msgpack_object *shape);

// These give the caller a reference, or refuse. The first takes a name or a definition, and uses a prepared shape if
// there is one.
tum_shape *tum_read_shape(tum_call *call, const msgpack_object *shape, const tum_path *path);
tum_shape *tum_make_shape(tum_call *call, const msgpack_object *definition, const tum_path *path);

// A definition with all its geometry in place.
void tum_put_shape(tum_writer *writer, const tum_shape *shape);
// The keys of tum_mass_schema.
void tum_put_mass(tum_open_map map, const tum_shape *shape, double density);
