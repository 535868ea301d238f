// Model files: OBJ, STL, PLY, glTF, GLB and Collada.
// Only for the operator's own files, since a model may name others to open.
#pragma once
#include "server/import/model.h"

typedef enum {
    TUM_AS_SHAPE, // all of it is to be one shape
    TUM_AS_LINK,  // likewise, for a robot, whose description takes its coordinates as they are
    TUM_AS_LEVEL, // each node is to be a body
} tum_model_use;

// A refusal's message gives the cause, and leaves naming the file to the caller. Release with tum_model_free.
bool tum_model_read(const char *path, tum_model_use use, tum_model *model, tum_error *error);
