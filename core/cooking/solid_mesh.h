// The solid that a mesh encloses: the mesh repaired into closed, consistently oriented shells.
#pragma once
#include "core/cooking/weld.h"
#include "core/shapes/keys.h"

typedef struct {
    tum_moments moments; // positive, for a cavity too
    dbox bounds;
    double area, cap_area;
    int sign;      // 1 for a solid, -1 for a cavity, and 0 once it is found to be open
    bool inverted; // in the definition, most of it faced inward
} tum_shell;

typedef struct {
    uint32_t shell;
    uint32_t cap; // if it closes a hole, that hole's number, counted from 1
} tum_facet;

typedef struct {
    uint32_t edges;
    double perimeter, area;
} tum_hole;

// Where a line passes through a facet.
typedef struct {
    double at;    // along the line
    double slant; // the facet's area over its area projected along the line
    uint32_t shell;
    int step;    // 1 going in, -1 going out
    int count;   // up to the next crossing: the winding number, summed over the shells with their signs
    bool inside; // up to the next crossing: whether the line is in the solid
} tum_crossing;

// A point is solid where more solid shells than cavities wind round it. For one thread at a time.
typedef struct {
    dv3 origin;                  // in the shape's frame; all else is relative to it
    tum_welded_mesh mesh;        // each shell faces outward, a cavity too; has no `radial`
    TUM_ARRAY(tum_facet) facets; // by triangle
    TUM_ARRAY(tum_shell) shells;
    TUM_ARRAY(tum_hole) holes;
    tum_indices sheets; // the corners of the triangles of flat shells, which bound no solid
    double area, cap_area;
    double wall, opening; // if any shell is open: the thickness that it gets, and the radius of the widest hole
    bool has_cavities;
    tum_bvh bvh;                       // has no nodes until tum_solid_mesh_build_bvh
    TUM_ARRAY(tum_crossing) crossings; // of the last line traced, in order
    TUM_ARRAY(tum_crossing) unsorted;  // the same, as they were found
    tum_ranking order;                 // for sorting them
    int *windings;                     // by shell; zero between calls
    uint64_t max_tests;                // past this, queries give up and find nothing
    uint64_t tests;                    // of triangles so far, for callers that bound their work
} tum_solid_mesh;

// Takes over `mesh`.
tum_solid_mesh tum_solid_mesh_create(tum_welded_mesh *mesh, const bool *duplicates, tum_repairs *repairs);
// Repairs a definition's mesh, and builds its tree.
tum_solid_mesh tum_solid_mesh_from_definition(const tum_shape_def *def);
void tum_solid_mesh_free(tum_solid_mesh *solid);
// Builds the tree if need be, which reorders the facets. The queries below need it.
void tum_solid_mesh_build_bvh(tum_solid_mesh *solid);

// Whether the caps over its holes have about as much area as the mesh, as for a terrain.
static inline bool tum_solid_mesh_is_sheet(const tum_solid_mesh *solid) { return solid->cap_area > 0.8 * solid->area; }
// Twice the volume over the area: a plate's thickness, a rod's radius, or two thirds of a ball's radius.
static inline double tum_mean_thickness(const tum_solid_mesh *solid, double volume) {
    return volume > 0 ? 2 * volume / solid->area : 0;
}
// The volume is 0 if the mesh is flat, to within rounding.
tum_mass tum_solid_mesh_mass(tum_solid_mesh *solid, tum_repairs *repairs);

// Whether any shell has a hole too wide to be a flaw. From then on, queries leave those shells out.
bool tum_find_open_shells(tum_solid_mesh *solid);
// Replaces those shells, and any flat sheets, by thin closed walls.
void tum_thicken_open_shells(tum_solid_mesh *solid);

// Fills `crossings` for the whole line. `direction` is a unit vector. A line through an edge passes to one side of it.
void tum_solid_mesh_trace(tum_solid_mesh *solid, dv3 point, dv3 direction);
// Whether a point is in one shell or, for TUM_NONE, in the solid.
bool tum_solid_mesh_contains(tum_solid_mesh *solid, dv3 point, uint32_t shell);
// The distance from the solid to a point, or `least` if that is more.
double tum_solid_mesh_distance(tum_solid_mesh *solid, dv3 point, double least);

// The unit normal that points out of the solid.
static inline dv3 tum_solid_mesh_normal(const tum_solid_mesh *solid, uint32_t facet) {
    return dv3_scale(dv3_unit(tum_welded_normal(&solid->mesh, facet)),
                     solid->shells.items[solid->facets.items[facet].shell].sign);
}

// By triangle: 1 to keep it, -1 to turn it over and 0 to drop it, so that each shell is wound one way.
// `groups` are sets of triangles, which this joins into shells. Release with free().
int8_t *tum_orient_shells(const tum_welded_mesh *mesh, const bool *duplicates, uint32_t *groups);
// Sets the shells' signs. Returns false if they are nested too intricately to classify in linear time.
bool tum_find_cavities(tum_solid_mesh *solid);
// Appends the triangles that close a loop of vertices, wound as it is. The loop is overwritten.
void tum_fill_hole(const dv3 *vertices, uint32_t *loop, uint32_t count, tum_indices *corners);
