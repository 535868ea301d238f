// A model as a level: a body for each node.
#pragma once
#include "server/convert/draft.h"

// `placement` takes the model to the world. A refusal leaves naming the file to the caller.
bool tum_draft_level(tum_draft *draft, const char *path, const tum_affine *placement);
