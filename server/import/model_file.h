// Model files: OBJ, STL, PLY, glTF and GLB. Only for the operator's own files, since a model may name others to open.
#pragma once
#include "server/import/model.h"

// A refusal's message gives the cause, and leaves naming the file to the caller. Release with tum_model_free.
bool tum_model_read(const char *path, tum_model *model, tum_error *error);
