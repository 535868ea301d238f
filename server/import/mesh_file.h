// A model file as one mesh. Only for the operator's own files, since a model may name others to open.
#pragma once
#include "server/import/model_file.h"

// Every object in the file, placed by its nodes' transforms.
typedef struct {
    dv3 *vertices;
    uint32_t vertex_count;
    uint32_t *triangles; // three indices each
    uint32_t triangle_count;
} tum_mesh_file;

// With `need_surface`, a file that has no faces is refused; without it, bare points will do, as for a hull.
// A refusal's message gives the cause, and leaves naming the file to the caller.
bool tum_mesh_file_read(const char *path, bool need_surface, tum_mesh_file *mesh, tum_error *error);
void tum_mesh_file_free(tum_mesh_file *mesh);

// The same, with no vertex shared yet, and moved by `map` unless that is NULL.
bool tum_read_whole_model(const char *path, tum_model_use use, const tum_affine *map, tum_model_mesh *whole,
                          tum_error *error);
