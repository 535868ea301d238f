#include "server/replication/interest_grid.h"

#include <string.h>

// A ball covers at most 64 cells, and 2^11 bits for each keep the map sparse.
enum { BITS_PER_BALL_LOG2 = 11, MIN_BITS_LOG2 = 16, MAX_BITS_LOG2 = 23 };

static void rasterise_ball(interest_grid *grid, interest_ball ball) {
    double reach = ball.radius + grid->margin;
    dv3 low = dv3_sub(ball.center, (dv3){reach, reach, reach});
    dv3 high = dv3_add(ball.center, (dv3){reach, reach, reach});
    for (uint64_t x = interest_grid_cell(grid, low.x); x <= interest_grid_cell(grid, high.x); x++)
        for (uint64_t y = interest_grid_cell(grid, low.y); y <= interest_grid_cell(grid, high.y); y++)
            for (uint64_t z = interest_grid_cell(grid, low.z); z <= interest_grid_cell(grid, high.z); z++) {
                uint64_t bit = interest_grid_bit(grid, x, y, z);
                grid->bits.items[bit / 64] |= (uint64_t)1 << bit % 64;
            }
}

void interest_grid_build(interest_grid *grid) {
    double cell = 8; // m; smaller ones would leave too many bodies larger than the margin
    for (uint32_t i = 0; i < grid->balls.count; i++) cell = fmax(cell, grid->balls.items[i].radius);
    grid->cells_per_metre = 1 / cell;
    grid->margin = (float)cell / 4;

    uint32_t log2 = MIN_BITS_LOG2;
    while (log2 < MAX_BITS_LOG2 && grid->balls.count >> (log2 - BITS_PER_BALL_LOG2)) log2++;
    grid->shift = 64 - log2;

    array_resize(&grid->bits, (1u << log2) / 64);
    memset(grid->bits.items, 0, grid->bits.count * sizeof *grid->bits.items);
    for (uint32_t i = 0; i < grid->balls.count; i++) rasterise_ball(grid, grid->balls.items[i]);
}

void interest_grid_free(interest_grid *grid) {
    array_free(&grid->balls);
    array_free(&grid->bits);
}
