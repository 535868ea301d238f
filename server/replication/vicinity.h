// A rough map of where anyone is looking: the cells of a grid, hashed to bits. It never says no to a point that is
// within `margin` of one of its balls.
#pragma once
#include "core/base/maths.h"
#include "core/base/memory.h"

typedef struct {
    dv3 center;
    double radius;
} vicinity_ball;

// Zero is an empty one.
typedef struct {
    TUM_ARRAY(vicinity_ball) balls;
    TUM_ARRAY(uint64_t) bits;
    double cells_per_metre;
    float margin;
    uint32_t shift;
} vicinity;

// From its balls.
void vicinity_draw(vicinity *map);
void vicinity_free(vicinity *map);

// The offset makes every coordinate positive, so that truncation rounds down.
static inline uint64_t vicinity_cell(const vicinity *map, double coordinate) {
    return (uint64_t)(int64_t)(coordinate * map->cells_per_metre + 0x1p42);
}

static inline uint64_t vicinity_bit(const vicinity *map, uint64_t x, uint64_t y, uint64_t z) {
    return (x * 0x9e3779b97f4a7c15u + y * 0xc2b2ae3d27d4eb4fu + z * 0x165667b19e3779f9u) >> map->shift;
}

static inline bool vicinity_includes(const vicinity *map, dv3 point) {
    uint64_t bit =
        vicinity_bit(map, vicinity_cell(map, point.x), vicinity_cell(map, point.y), vicinity_cell(map, point.z));
    return map->bits.items[bit / 64] >> bit % 64 & 1;
}
