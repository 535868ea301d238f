// What a model file holds: meshes, and the places where they stand.
#pragma once
#include "core/base/error.h"
#include "core/shapes/polytope.h"

typedef struct {
    tum_points vertices; // those of points and lines too
    tum_indices corners; // three for each triangle
} tum_model_mesh;

// An affine map: the images of the axes and of the origin.
typedef struct {
    dv3 x, y, z, origin;
} tum_affine;

#define TUM_AFFINE_IDENTITY ((tum_affine){.x = {1, 0, 0}, .y = {0, 1, 0}, .z = {0, 0, 1}})

static inline dv3 tum_affine_vector(const tum_affine *map, dv3 vector) {
    return dv3_add(dv3_add(dv3_scale(map->x, vector.x), dv3_scale(map->y, vector.y)), dv3_scale(map->z, vector.z));
}

static inline dv3 tum_affine_point(const tum_affine *map, dv3 point) {
    return dv3_add(map->origin, tum_affine_vector(map, point));
}

// A glTF node that has a mesh, or one of its GPU instances. The other formats have just one.
typedef struct {
    uint32_t mesh;
    tum_affine transform; // from the mesh to the model
} tum_model_instance;

typedef struct {
    TUM_ARRAY(tum_model_mesh) meshes;
    TUM_ARRAY(tum_model_instance) instances;
    uint64_t vertex_count, triangle_count; // over all instances
} tum_model;

// Refuses counts that are too many for one shape.
bool tum_model_check_size(uint64_t vertex_count, uint64_t triangle_count, tum_error *error);
// Returns the index of a new, empty mesh.
uint32_t tum_model_add_mesh(tum_model *model);
bool tum_model_add_instance(tum_model *model, tum_model_instance instance, tum_error *error);
void tum_model_free(tum_model *model);
