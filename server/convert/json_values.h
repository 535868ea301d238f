// A scene's values as JSON trees: making them, packing them for the readers of commands, and printing them.
#pragma once
#include <jansson.h>
#include <stdio.h>

#include "core/base/maths.h"
#include "protocol/writer.h"

// These return new references, with the fewest decimals that are within 1e-6 and a float's precision of the value.
json_t *tum_json_number(double number);
json_t *tum_json_numbers(const double *numbers, size_t count);
json_t *tum_json_vector(dv3 vector);
// Also rounds to a billionth, which clears what sines and products leave in place of zero.
json_t *tum_json_point(dv3 point);
json_t *tum_json_rotation(const double q[4]);

void tum_pack_json(tum_writer *writer, json_t *value);
// Gives each shape, body and joint a line.
void tum_print_scene(FILE *out, json_t *scene);
