// The solid that a mesh encloses, as closed shells.
#pragma once
#include "core/shapes/sets.h"
#include "core/shapes/weld.h"

typedef struct {
    tum_moments moments; // positive, for a cavity too
    dbox bounds;
    double area, cap_area;
    int sign;      // 1 for a solid, -1 for a cavity
    bool inverted; // in the definition, most of it faced inward
} tum_shell;

typedef struct {
    uint32_t shell;
    bool cap; // it closes a hole
} tum_facet;

// Where a line passes through a facet.
typedef struct {
    double at;    // along the line
    double slant; // the facet's area over the area it shows to the line
    uint32_t shell;
    int step;    // 1 going in, -1 going out
    int count;   // from here to the next: how often the shells' own moments count that stretch
    bool inside; // likewise: whether it is solid
} tum_crossing;

// A point is solid where more solid shells than cavities wind round it. For one thread at a time.
typedef struct {
    dv3 origin;                  // in the shape's frame; all else is relative to it
    tum_welded mesh;             // each shell faces outward, a cavity too; has no `rings`
    TUM_ARRAY(tum_facet) facets; // by triangle
    TUM_ARRAY(tum_shell) shells;
    double area, cap_area;
    bool has_cavities;
    tum_bvh bvh;                       // has no nodes until tum_enclosure_index
    TUM_ARRAY(tum_crossing) crossings; // of the last line traced, in order
    TUM_ARRAY(tum_crossing) unsorted;
    tum_ranking order;
    int *windings;       // by shell; zero between calls
    uint64_t most_tests; // past this, queries give up and find nothing
    uint64_t tests;      // of triangles so far, for callers that bound their work
} tum_enclosure;

// Takes over `mesh`.
tum_enclosure tum_enclose(tum_welded *mesh, const bool *repeats, tum_repairs *repairs);
// Of a definition, with its tree.
tum_enclosure tum_enclose_definition(const tum_shape_def *def);
void tum_enclosure_free(tum_enclosure *solid);
// Builds the tree if need be, which reorders the facets. The queries below need it.
void tum_enclosure_index(tum_enclosure *solid);

// Whether its caps are about as large as itself, as a terrain's are.
static inline bool tum_enclosure_is_sheet(const tum_enclosure *solid) { return solid->cap_area > 0.8 * solid->area; }
// A plate's thickness, a rod's radius, or two thirds of a ball's.
static inline double tum_mean_thickness(const tum_enclosure *solid, double volume) {
    return volume > 0 ? 2 * volume / solid->area : 0;
}
// The volume is 0 if it encloses nothing to speak of.
tum_mass tum_enclosure_mass(tum_enclosure *solid, tum_repairs *repairs);

// Fills `crossings` for the whole line. `direction` is a unit vector. A line through an edge passes to one side of it.
void tum_enclosure_trace(tum_enclosure *solid, dv3 point, dv3 direction);
// Whether a point is in one shell or, for TUM_NONE, in the solid.
bool tum_enclosure_holds(tum_enclosure *solid, dv3 point, uint32_t shell);
// The distance from the solid to a point, or `least` if that is more.
double tum_enclosure_distance(tum_enclosure *solid, dv3 point, double least);

// The unit normal that points out of the solid.
static inline dv3 tum_enclosure_normal(const tum_enclosure *solid, uint32_t facet) {
    return dv3_scale(dv3_unit(tum_welded_normal(&solid->mesh, facet)),
                     solid->shells.items[solid->facets.items[facet].shell].sign);
}

// By triangle: 1 to keep it, -1 to turn it over and 0 to drop it, so that each shell is wound one way.
// `groups` are sets of triangles, which this joins into shells. Release with free().
int8_t *tum_wind_shells(const tum_welded *mesh, const bool *repeats, uint32_t *groups);
// Sets the shells' signs. Returns false if they are nested too intricately to sort out in linear time.
bool tum_find_cavities(tum_enclosure *solid);
// Appends the triangles that close a loop of vertices, wound as it is. The loop is overwritten.
void tum_cap_loop(const dv3 *vertices, uint32_t *loop, uint32_t count, tum_indices *corners);
