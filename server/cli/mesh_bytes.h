// A mesh file's bytes, tidied of what assimp would misread.
#pragma once
#include <stddef.h>

#include "core/base/error.h"

// Returns NULL with the cause if the file can't be read, or is cut short. Release with free().
char *tum_mesh_bytes_load(const char *path, size_t *size, tum_error *error);
bool tum_has_extension(const char *path, const char *extension);
