// A conservative map of where any client is looking: a spatial hash of grid cells to bits. It may say yes wrongly, but
// never says no to a point that is within `margin` of one of its balls.
#pragma once
#include "core/base/maths.h"
#include "core/base/memory.h"

typedef struct {
    dv3 center;
    double radius;
} interest_ball;

// Zero is an empty one.
typedef struct {
    TUM_ARRAY(interest_ball) balls;
    TUM_ARRAY(uint64_t) bits;
    double cells_per_metre;
    float margin;
    uint32_t shift; // 64 less the base-2 logarithm of the number of bits
} interest_grid;

// Fills the bits from `balls`.
void interest_grid_build(interest_grid *grid);
void interest_grid_free(interest_grid *grid);

// The offset makes every coordinate positive, so that truncation rounds down.
static inline uint64_t interest_grid_cell(const interest_grid *grid, double coordinate) {
    return (uint64_t)(int64_t)(coordinate * grid->cells_per_metre + 0x1p42);
}

static inline uint64_t interest_grid_bit(const interest_grid *grid, uint64_t x, uint64_t y, uint64_t z) {
    return (x * 0x9e3779b97f4a7c15u + y * 0xc2b2ae3d27d4eb4fu + z * 0x165667b19e3779f9u) >> grid->shift;
}

static inline bool interest_grid_contains(const interest_grid *grid, dv3 point) {
    uint64_t bit = interest_grid_bit(grid, interest_grid_cell(grid, point.x), interest_grid_cell(grid, point.y),
                                     interest_grid_cell(grid, point.z));
    return grid->bits.items[bit / 64] >> bit % 64 & 1;
}
