// Approximate convex decomposition. Planes cut space into cells, and each piece is the hull of the solid in one
// cell, so the pieces cover the solid and no cut has to be capped. The cell whose hull strays farthest from the solid
// is cut next, until none strays far; then neighbours are merged where that strays no farther.
#pragma once
#include "core/shapes/enclosure.h"

// Fills `pieces`, which has room for TUM_MAX_MESH_PIECES. Returns how many, or 0 with the cause.
uint32_t tum_decompose(tum_enclosure *solid, double thickness, tum_placed_convex *pieces, tum_error *error);

enum { TUM_MAX_CUTS = 48, TUM_CELL_HOLLOWS = 96, TUM_CELL_SPOTS = 96 };

// What the cells of one solid share.
typedef struct {
    tum_enclosure *solid; // its mesh has `rings`
    double extent, thickness;
    double slack;     // a corner this near a plane is on it
    uint32_t *stamps; // by vertex: the last `stamp` under which it was gathered
    uint32_t stamp;
    bool has_inner_walls; // some facets may be buried in the solid
    bool too_intricate;   // the work ran out while a hull was still far off
    bool failed;          // a hull that matters could not be built
} tum_carving;

// A point just under the surface.
typedef struct {
    dv3 point, normal;
} tum_spot;

typedef struct {
    dplane cuts[TUM_MAX_CUTS];
    uint32_t cut_count;
    uint32_t shell;     // the one that it takes its solid from, or TUM_NONE for all
    tum_indices facets; // that reach into it
    tum_polytope hull;
    double error; // about the farthest that a point of the hull is from the solid
    // Spots spread over its surface, and over the parts that face more of the hull, where it is concave.
    tum_spot spots[TUM_CELL_SPOTS], hollows[TUM_CELL_HOLLOWS];
    uint32_t spot_count, hollow_count;
} tum_cell;

// Given its cuts and shell, and the facets that may reach into it, fills in the rest. Returns false if it is empty.
bool tum_cell_fill(tum_carving *carving, tum_cell *cell, const tum_indices *facets);
void tum_cell_free(tum_cell *cell);
// Returns false if no plane passes through it.
bool tum_cell_choose_cut(const tum_carving *carving, const tum_cell *cell, dplane *cut);
// The farthest from the solid that the gaps before some spots get, within a hull, but at least `error`. This finds
// the cavities and narrow holes that the hull's faces don't show.
double tum_gap_error(tum_carving *carving, const tum_polytope *hull, const tum_spot *spots, uint32_t spot_count,
                     double error);
// The farthest that the hull's faces are from the solid, but at least `least`. Stops looking once past `most`.
double tum_hull_error(tum_carving *carving, const tum_polytope *hull, double least, double most);

// Picks `count` of `total` items evenly, each as often as its weight earns. Returns how many: 0 if none has weight.
uint32_t tum_pick_evenly(const double *weights, uint32_t total, uint32_t count, uint32_t *picks);
