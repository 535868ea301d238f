// Cooked shapes: immutable and reference-counted, so any number of bodies, worlds and threads may share one.
// core/cooking/cooking.h makes them.
#pragma once
#include "core/base/archive.h"
#include "core/base/error.h"
#include "core/base/maths.h"
#include "core/shapes/convex.h"
#include "core/shapes/heightfield.h"
#include "core/shapes/material.h"
#include "core/shapes/pieces.h"
#include "core/shapes/surface.h"

enum {
    TUM_MAX_TRIANGLES = 8000000,
    TUM_MAX_MESH_VERTICES = 3 * TUM_MAX_TRIANGLES,
    TUM_MAX_DYNAMIC_TRIANGLES = 500000, // in all the meshes of one dynamic shape
    TUM_MAX_HULL_POINTS = TUM_MAX_MESH_VERTICES,
    TUM_MAX_HEIGHTS = 8193 * 8193,
    TUM_MAX_HEIGHTS_A_SIDE = 1 << 20,
    TUM_MAX_MESH_PIECES = 1024,
    TUM_MAX_COMPOUND_DEPTH = 8,
    TUM_MAX_PIECES = 65536, // a compound's parts, counted at every depth
};

typedef enum {
    TUM_SPHERE,
    TUM_CAPSULE,
    TUM_BOX,
    TUM_CYLINDER,
    TUM_HULL,
    TUM_PLANE,
    TUM_MESH,
    TUM_HEIGHTFIELD,
    TUM_COMPOUND,
    TUM_SHAPE_TYPES
} tum_shape_type;

// What all shapes of one type have in common. Ask this, and not the order of the types, which only saved state fixes.
typedef struct {
    bool convex;       // one bounded convex solid
    bool rounded;      // a point or a segment, grown by `radius`
    bool composite;    // made of many triangles or pieces, which collide one by one
    bool decomposable; // needs a list of convex pieces, `solid`, to be dynamic
    bool static_only;  // a compound also is if any part is: see tum_shape_is_static_only
} tum_shape_kind;

extern const tum_shape_kind TUM_SHAPE_KINDS[TUM_SHAPE_TYPES];

typedef struct {
    tum_shape *shape;
    pose pose;
} tum_shape_part;

// Only the fields of `type` are read. Lists are copied.
typedef struct {
    tum_shape_type type;
    double radius, height; // sphere, capsule, cylinder; the height is the total, along Y
    dv3 size;              // box: full lengths
    const dv3 *points;     // hull: points; mesh: vertices
    uint32_t point_count;
    const uint32_t *triangles; // mesh: three indices each
    uint32_t triangle_count;
    dv3 scale;            // hull, mesh: negative mirrors; all zero means 1
    const float *heights; // height field: x runs fastest
    uint32_t count_x, count_z;
    double spacing_x, spacing_z;
    const tum_shape_part *parts; // compound
    uint32_t part_count;
    const tum_material *materials; // mesh, height field, compound: or none
    uint32_t material_count;
    const uint8_t *material_of; // by triangle, cell or part. With one material it may be left empty.
    uint32_t material_of_count;
} tum_shape_def;

// At a density of 1 kg/m^3, in the shape's frame.
typedef struct {
    double volume; // 0 for a shape that can't be dynamic
    dv3 center;
    double inertia[9]; // row by row, about the centre
    dv3 moments;       // principal, about the x, y and z of `axes`
    quat axes;         // from the principal frame to the shape's; the identity if the tensor is diagonal
} tum_mass;

// What had to be repaired to find a mesh's solid.
typedef struct {
    uint32_t welded_vertices;
    uint32_t degenerate_triangles;
    uint32_t duplicate_triangles;
    uint32_t flipped_triangles;
    uint32_t capped_holes;
    uint32_t overlapping_shells;
} tum_repairs;

// What the narrow phase needs of a convex shape or a plane, in one form for all. It is gathered into lanes four fields
// at a time. The core is the shape without its convex radius.
typedef struct {
    v3 half;      // of a box around `center` that holds the core
    float radius; // the convex radius; 0 but for spheres and capsules

    v3 center;          // a point well inside
    float outer_radius; // of a sphere about that, `radius` included

    float inner_radius;    // likewise
    float type;            // a tum_shape_type
    uint32_t vertex_count; // a point, a segment and a plane are numbered as boxes; 0 for a cylinder or a composite
    const v3 *vertices;    // a hull's, or else the signs to give `half`. One more float may be read after each.
} tum_shape_core;

struct tum_shape {
    tum_shape_core core;
    tum_shape_type type;
    float radius;       // sphere, capsule, cylinder
    float half_height;  // capsule: of its core segment; cylinder: of its side
    v3 half;            // box
    aabb bounds;        // in its own frame; a plane's extend past the coordinate range
    float outer_radius; // from mass.center to the farthest point
    float thickness;    // about the width of its thinnest solid part: what a sweep must not step over
    tum_mass mass;
    tum_repairs repairs;
    uint64_t hash; // of its definition
    _Atomic uint32_t references;

    tum_convex *convex;           // box, hull
    tum_surface *surface;         // mesh
    tum_heightfield *heightfield; // height field
    tum_pieces *pieces;           // compound
    tum_pieces *_Atomic solid;    // mesh, compound: set by tum_shape_make_solid
    struct tum_shape_source *source;

    bool has_materials;                   // it or any of its parts
    const tum_material *materials;        // mesh, height field: or NULL
    const uint8_t *material_of;           // by the surface's triangles, or by cell
    const tum_material **piece_materials; // compound: see tum_piece_material
};

// The material that a compound, or one within it, gives one of its `pieces`; or NULL. A piece's own come first.
static inline const tum_material *tum_piece_material(const tum_shape *compound, const tum_piece *piece) {
    return compound->piece_materials ? compound->piece_materials[piece->number] : (const tum_material *)0;
}

// What a shape collides as, if that is a list of pieces: a compound, or a mesh that is `solid`. Otherwise NULL.
// With `solid`, tum_shape_make_solid must have succeeded.
static inline const tum_pieces *tum_shape_pieces(const tum_shape *shape, bool solid) {
    return solid ? shape->solid : shape->pieces;
}

tum_shape *tum_shape_retain(tum_shape *shape);
void tum_shape_release(tum_shape *shape);

// Sets `core`, for a convex shape or a plane that is otherwise complete.
void tum_shape_describe_core(tum_shape *shape);

static inline bool tum_shape_is_composite(const tum_shape *shape) { return TUM_SHAPE_KINDS[shape->type].composite; }
// Planes, height fields and compounds that hold them.
bool tum_shape_is_static_only(const tum_shape *shape);

// A definition that gives this shape again, with any scale of its own applied. Its lists live as long as the shape.
// For one that tum_shape_scaled made, it is the original's.
tum_shape_def tum_shape_describe(const tum_shape *shape);

// Principal moments and axes of a symmetric tensor; the axes are the identity if it is diagonal.
void tum_principal_axes(const double tensor[9], dv3 *moments, quat *axes);
