// The custom properties that a designer put under `tumble`, in the forms that editors write them.
#pragma once
#include <jansson.h>

#include "protocol/fields.h"

// Where the keys are, for messages.
extern const tum_path tum_extras_path;

// Adds the keys to the object `keys`. `extras` may be NULL. `tumble` may be an object or its JSON as text, and a
// property such as "tumble.fluid.density" sets one key.
bool tum_gather_extras(json_t *extras, json_t *keys, tum_fault *fault);

// Editors' properties have few types. Where the schema wants another, this reads text as JSON, and 0 and 1 as booleans.
// What is still wrong is left for the schema's reader to refuse.
void tum_coerce_extras(json_t *keys, const tum_schema *schema);

// The field of that name in a schema, or NULL.
const tum_field *tum_find_field(const tum_schema *schema, const char *name);
