// The shapes of a level's bodies: shared where a body's scale can place one, and otherwise made to fit.
#pragma once
#include "server/convert/draft.h"
#include "server/convert/frames.h"

// What a mesh collides as.
typedef enum { TUM_FIT_MESH, TUM_FIT_HULL, TUM_FIT_BOX, TUM_FIT_SPHERE, TUM_FITS } tum_fit;

typedef struct {
    json_t *name;  // NULL until a body needs it
    double factor; // what its coordinates were multiplied by
} tum_shared_shape;

typedef struct {
    tum_draft *draft;
    const tum_model *model;
    json_t *names;
    tum_shared_shape (*shared)[2]; // by the model's mesh: as a mesh, and as a hull
} tum_level_shapes;

// A mesh, and where it stands.
typedef struct {
    const tum_model_mesh *mesh;
    uint32_t index; // among the model's meshes, or TUM_NONE
    tum_factored_map map;
    const char *name; // for its shape, if the mesh has none
} tum_placed_mesh;

tum_level_shapes tum_level_shapes_of(tum_draft *draft, const tum_model *model);
void tum_level_shapes_free(tum_level_shapes *shapes);

// The lengths of the edges of its bounds, in the world.
dv3 tum_placed_size(const tum_placed_mesh *placed);
// Whether any triangle is more than a line, in the world.
bool tum_placed_has_area(const tum_placed_mesh *placed);
// Sets the body's `shape`, and its `scale` if that needs one.
bool tum_fit_shape(tum_level_shapes *shapes, const tum_placed_mesh *placed, tum_fit fit, json_t *body);
// Sets `scale`, unless it is 1.
void tum_set_scale(json_t *object, dv3 scale);
