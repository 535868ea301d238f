#include "server/replication/vicinity.h"

#include <string.h>

// A ball covers at most 64 cells, and 2^11 bits for each keep the map sparse.
enum { BITS_PER_BALL_LOG2 = 11, FEWEST_BITS_LOG2 = 16, MOST_BITS_LOG2 = 23 };

static void draw_ball(vicinity *map, vicinity_ball ball) {
    double reach = ball.radius + map->margin;
    dv3 low = dv3_sub(ball.center, (dv3){reach, reach, reach}), high = dv3_add(ball.center, (dv3){reach, reach, reach});
    for (uint64_t x = vicinity_cell(map, low.x); x <= vicinity_cell(map, high.x); x++)
        for (uint64_t y = vicinity_cell(map, low.y); y <= vicinity_cell(map, high.y); y++)
            for (uint64_t z = vicinity_cell(map, low.z); z <= vicinity_cell(map, high.z); z++) {
                uint64_t bit = vicinity_bit(map, x, y, z);
                map->bits.items[bit / 64] |= (uint64_t)1 << bit % 64;
            }
}

void vicinity_draw(vicinity *map) {
    double cell = 8; // m; smaller ones would leave too many bodies larger than the margin
    for (uint32_t i = 0; i < map->balls.count; i++) cell = fmax(cell, map->balls.items[i].radius);
    map->cells_per_metre = 1 / cell;
    map->margin = (float)cell / 4;
    uint32_t log2 = FEWEST_BITS_LOG2;
    while (log2 < MOST_BITS_LOG2 && map->balls.count >> (log2 - BITS_PER_BALL_LOG2)) log2++;
    map->shift = 64 - log2;
    array_resize(&map->bits, (1u << log2) / 64);
    memset(map->bits.items, 0, map->bits.count * sizeof *map->bits.items);
    for (uint32_t i = 0; i < map->balls.count; i++) draw_ball(map, map->balls.items[i]);
}

void vicinity_free(vicinity *map) {
    array_free(&map->balls);
    array_free(&map->bits);
}
