// What a shape keeps besides its geometry: its definition, and the state of its convex decomposition. Only this
// folder and core/cooking look inside.
#pragma once
#include <pthread.h>

#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/shapes/doubles.h"
#include "core/shapes/shape.h"

struct tum_shape_source {
    tum_shape_def def;                          // with its scale applied; owns its lists, and a reference to each part
    uint32_t depth;                             // of compounds within compounds: 0 for any other type
    uint64_t triangles;                         // in the definitions of its meshes, each counted once
    bool static_only;                           // by its kind, or by one of its parts'
    pthread_mutex_t lock;                       // held while the solid is cooked
    _Atomic bool settled;                       // whether cooking the solid has been tried
    tum_error solid_error;                      // why it failed, if it did
    tum_shape *solid_hulls;                     // a mesh's pieces, one for each item of `solid`
    uint8_t *triangle_materials;                // a mesh's `material_of`
    struct tum_displacement *_Atomic displaced; // see core/cooking/displacement.h; one allocation, or NULL

    // A *variant* is a scaled copy. It holds a reference to its original, which lists it without holding one.
    tum_shape *original; // or NULL
    dm3 map;             // from the original's frame
    uint64_t variant_key;
    uint32_t variant_index;
    TUM_ARRAY(tum_shape *) variants;
    tum_table variants_by_key;
};

// Both are safe from many threads at once. The first gives the caller a reference, or NULL.
tum_shape *tum_find_variant(const tum_shape *original, uint64_t key);
void tum_add_variant(tum_shape *original, uint64_t key, tum_shape *variant);
