// Approximate convex decomposition. Planes cut space into cells, and each piece is the hull of the solid in one
// cell, so the pieces cover the solid and no cut has to be capped. A cell's error, or concavity, is the greatest
// distance from its hull to the solid. The worst cell is cut next, until all are within tolerance. Then neighbours
// are merged where that adds no error.
#pragma once
#include "core/cooking/quickhull.h"
#include "core/cooking/solid_mesh.h"

// Fills `pieces`, which has room for TUM_MAX_MESH_PIECES. Returns how many, or 0 with the cause.
uint32_t tum_decompose(tum_solid_mesh *solid, double thickness, tum_placed_convex *pieces, tum_error *error);

enum { TUM_MAX_CUTS = 48, TUM_CONCAVE_SAMPLES = 96, TUM_CELL_SAMPLES = 96 };

// What the cells of one solid share.
typedef struct {
    tum_solid_mesh *solid; // its mesh has `radial`
    double extent;         // the longest side of the solid's bounds
    double thickness;      // the solid's mean thickness
    double slack;          // a point this near a plane counts as on it
    uint32_t *stamps;      // by vertex: the last `stamp` under which it was gathered
    uint32_t stamp;
    bool has_inner_walls; // some facets may be buried in the solid
    bool over_budget;     // the work budget ran out while a cell still had a large error
    bool failed;          // a hull that matters could not be built
} tum_decomposition;

// A point just under the surface.
typedef struct {
    dv3 point, normal;
} tum_surface_sample;

typedef struct {
    dplane cuts[TUM_MAX_CUTS]; // it is the space inside all of these
    uint32_t cut_count;
    uint32_t shell;     // the one that it takes its solid from, or TUM_NONE for all
    tum_indices facets; // that reach into it
    tum_polytope hull;
    double error;                                 // about the farthest that a point of the hull is from the solid
    tum_surface_sample samples[TUM_CELL_SAMPLES]; // spread evenly over the surface
    tum_surface_sample concave_samples[TUM_CONCAVE_SAMPLES]; // weighted by how far the hull extends in front of them
    uint32_t sample_count;
    uint32_t concave_count;
} tum_cell;

// Given its cuts and shell, and the facets that may reach into it, fills in the rest. Returns false if it is empty.
bool tum_cell_fill(tum_decomposition *state, tum_cell *cell, const tum_indices *facets);
void tum_cell_free(tum_cell *cell);
// Returns false if no plane passes through it.
bool tum_cell_choose_cut(const tum_decomposition *state, const tum_cell *cell, dplane *cut);
// Casts a ray out of the surface from each sample, to the solid or the hull, and measures from the middle of that gap
// to the solid. Returns the greatest distance, or `error` if that is more. This finds the cavities and narrow holes
// that the hull's faces don't show.
double tum_gap_error(tum_decomposition *state, const tum_polytope *hull, const tum_surface_sample *samples,
                     uint32_t sample_count, double error);
// The farthest that the hull's faces are from the solid, but at least `least`. Stops looking once past `most`.
double tum_hull_error(tum_decomposition *state, const tum_polytope *hull, double least, double most);

// Systematic sampling: picks `count` of `total` items, in proportion to their weights. Returns how many: 0 if none
// has weight.
uint32_t tum_systematic_sample(const double *weights, uint32_t total, uint32_t count, uint32_t *picks);
