// What a shape keeps besides its geometry: its definition, and the state of its convex decomposition. Only this
// folder and core/cooking look inside.
#pragma once
#include <pthread.h>

#include "core/shapes/shape.h"

struct tum_shape_source {
    tum_shape_def def;      // with its scale applied; owns its lists, and a reference to each part
    uint32_t depth;         // of compounds within compounds: 0 for any other type
    uint64_t triangles;     // in the definitions of its meshes, each counted once
    bool static_only;       // by its kind, or by one of its parts'
    pthread_mutex_t lock;   // held while the solid is cooked
    _Atomic bool settled;   // whether cooking the solid has been tried
    tum_error solid_error;  // why it failed, if it did
    tum_shape *solid_hulls; // a mesh's pieces, one for each item of `solid`
};
