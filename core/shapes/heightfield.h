// A grid of heights. Cell (x, z) lies between samples x and x + 1, z and z + 1, and is two triangles that face up:
// half 0 has sample (x, z), half 1 has sample (x + 1, z + 1).
#pragma once
#include "core/shapes/surface.h"

enum { TUM_HEIGHT_BLOCK_SHIFT = 2, TUM_MAX_HEIGHT_LEVELS = 24 };

typedef struct {
    float low, high;
} tum_span;

typedef struct {
    uint32_t count_x, count_z; // samples: at least 2
    double spacing_x, spacing_z;
    float *heights;
    // A min-max pyramid. A block of level l is 1 << (TUM_HEIGHT_BLOCK_SHIFT + l) cells a side. The last level is one
    // block.
    uint32_t level_count;
    struct {
        uint32_t count_x, count_z;
        tum_span *spans; // of each block's heights; x runs fastest
    } levels[TUM_MAX_HEIGHT_LEVELS];
} tum_heightfield;

// Cells from (x, z) up to, but not including, (end_x, end_z).
typedef struct {
    uint32_t x, z, end_x, end_z;
} tum_cells;

static inline v3 tum_heightfield_point(const tum_heightfield *field, uint32_t x, uint32_t z) {
    return (v3){(float)((x - 0.5 * (field->count_x - 1)) * field->spacing_x), field->heights[z * field->count_x + x],
                (float)((z - 0.5 * (field->count_z - 1)) * field->spacing_z)};
}

// The cells over or under `box`. Returns false if there are none, or if the box is clear of their heights.
bool tum_heightfield_cells(const tum_heightfield *field, aabb box, tum_cells *cells);
// Bounds on the heights of some cells, from at most four blocks.
tum_span tum_heightfield_span(const tum_heightfield *field, tum_cells cells);

static inline tum_span tum_heightfield_cell_span(const tum_heightfield *field, uint32_t x, uint32_t z) {
    const float *near = &field->heights[z * field->count_x + x];
    const float *far = near + field->count_x;
    return (tum_span){f_min(f_min(near[0], near[1]), f_min(far[0], far[1])),
                      f_max(f_max(near[0], near[1]), f_max(far[0], far[1]))};
}

// Edge 1 is the cell's diagonal.
static inline void tum_heightfield_corners(const tum_heightfield *field, uint32_t x, uint32_t z, uint32_t half,
                                           v3 corners[3]) {
    corners[0] = tum_heightfield_point(field, x + half, z + half);
    corners[1] = tum_heightfield_point(field, x + half, z + 1 - half);
    corners[2] = tum_heightfield_point(field, x + 1 - half, z + half);
}

tum_triangle tum_heightfield_triangle(const tum_heightfield *field, uint32_t x, uint32_t z, uint32_t half);

// `heights` is copied.
tum_heightfield *tum_heightfield_create(const float *heights, uint32_t count_x, uint32_t count_z, double spacing_x,
                                        double spacing_z);
void tum_heightfield_destroy(tum_heightfield *field);
