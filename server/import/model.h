// What a model file holds: meshes, and the places where they stand.
#pragma once
#include <jansson.h>

#include "core/base/error.h"
#include "core/base/table.h"
#include "core/shapes/polytope.h"

// What the designer called a thing, and the custom properties that it was given. Each is a reference, or NULL.
typedef struct {
    json_t *name, *extras;
} tum_model_label;

typedef struct {
    tum_model_label label;
    tum_points vertices;   // those of points and lines too
    tum_indices corners;   // three for each triangle
    tum_indices materials; // of each triangle: an index into the model's, or TUM_NONE. It may be empty.
    dv3 low, high;         // its bounds, once tum_model_mesh_find_bounds has been called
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

static inline tum_affine tum_affine_compose(const tum_affine *outer, const tum_affine *inner) {
    return (tum_affine){.x = tum_affine_vector(outer, inner->x),
                        .y = tum_affine_vector(outer, inner->y),
                        .z = tum_affine_vector(outer, inner->z),
                        .origin = tum_affine_point(outer, inner->origin)};
}

// About an axis of length 1, by the core's trigonometry, which is the same on every processor.
tum_affine tum_affine_rotation(dv3 axis, double angle);

// A node of the model's tree. Parents come before their children.
typedef struct {
    tum_model_label label;
    uint32_t parent;      // or TUM_NONE
    uint32_t number;      // its index in the file
    tum_affine transform; // from the node to the model
} tum_model_node;

// A mesh at a node. A node may have several, as with glTF's GPU instances.
typedef struct {
    uint32_t mesh, node;
    tum_affine transform; // from the mesh to the model
} tum_model_instance;

typedef struct {
    bool is_level;   // whether its instances stay apart, so that the limits of one shape hold for each and not for all
    bool keeps_axes; // whether to ignore what the file says is up
    json_t *extras;  // of the whole scene: a reference, or NULL
    TUM_ARRAY(tum_model_label) materials;
    TUM_ARRAY(tum_model_node) nodes;
    TUM_ARRAY(tum_model_mesh) meshes;
    TUM_ARRAY(tum_model_instance) instances;
    uint64_t vertex_count, triangle_count; // over all instances
} tum_model;

enum { TUM_MAX_LEVEL_INSTANCES = 2000000 };

// Refuses counts that are too many for one shape.
bool tum_model_check_size(uint64_t vertex_count, uint64_t triangle_count, tum_error *error);
// Returns the index of a new, empty mesh.
uint32_t tum_model_add_mesh(tum_model *model);
bool tum_model_add_instance(tum_model *model, tum_model_instance instance, tum_error *error);
// Adds a node at the origin, with an instance of the mesh. It takes over the reference to `name`, which may be NULL.
bool tum_model_add_object(tum_model *model, uint32_t mesh, json_t *name, tum_error *error);
// A name from a file's bytes, with _ for all but ASCII if they are not UTF-8. Returns a new reference.
json_t *tum_model_name(const char *bytes, size_t size);

// Appends a mesh to `whole`, moved by `map`. Its triangles still face outward if that mirrors.
bool tum_model_mesh_append(tum_model_mesh *whole, const tum_model_mesh *mesh, const tum_affine *map, tum_error *error);
// Formats repeat a vertex for each face or normal. That is no flaw of the model, and shouldn't show as a repair.
void tum_model_mesh_share_vertices(tum_model_mesh *mesh);
void tum_model_mesh_find_bounds(tum_model_mesh *mesh);
void tum_model_mesh_free(tum_model_mesh *mesh);
void tum_model_free(tum_model *model);
