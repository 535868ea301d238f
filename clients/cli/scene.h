// A scene file as a command's params. A server opens no file for a client, so each model's geometry is sent in its
// place.
#pragma once
#include <jansson.h>

// Adds the scene's keys to `params`, where those that it has already stay. Ends the process on a mistake.
void tum_add_scene(json_t *params, const char *path);
