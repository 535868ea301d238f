// The reader of each format. Their bytes have a NUL after them. On a refusal, the caller frees what was read so far.
#pragma once
#include "server/import/bytes.h"
#include "server/import/model.h"

bool tum_read_obj(tum_bytes text, tum_model *model, tum_error *error);
bool tum_read_collada(tum_bytes bytes, tum_model *model, tum_error *error);
bool tum_read_ply(tum_bytes bytes, tum_model_mesh *mesh, tum_error *error);
bool tum_read_text_stl(tum_bytes text, tum_model_mesh *mesh, tum_error *error);
bool tum_read_binary_stl(tum_bytes bytes, tum_model_mesh *mesh, tum_error *error);
// Whether the size is just what a binary STL's count of triangles calls for. No file of another format passes.
bool tum_is_whole_binary_stl(tum_bytes bytes);
// These find the files that a model names beside `path`.
bool tum_read_gltf(const char *path, tum_bytes text, tum_model *model, tum_error *error);
bool tum_read_glb(const char *path, tum_bytes bytes, tum_model *model, tum_error *error);
