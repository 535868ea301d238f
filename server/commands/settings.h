// A world's settings as scenes and the wire spell them.
#pragma once
#include "server/commands/call.h"

#define TUM_MAX_VIEW_RADIUS 1e8 // m: past the far corner of the coordinate range

extern const tum_schema tum_settings_schema;

// Applies values of that schema and restores the keys that have a bit in `cleared`, or changes nothing.
bool tum_edit_settings(tum_call *call, const tum_value *values, uint64_t cleared, const tum_path *path);
void tum_put_settings(tum_writer *writer, const tum_instance *instance);
