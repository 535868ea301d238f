#include "tests/core/world/bumps.h"

enum { POINTS = BUMPS_SIDE * BUMPS_SIDE, MIDDLE = (BUMPS_SIDE - 1) / 2 };

void add_bumps(tum_world *world, uint64_t *seed, double spacing, double depth, bumps *ground) {
    static dv3 points[POINTS];
    static uint32_t triangles[6 * POINTS];
    uint32_t count = 0;
    ground->spacing = spacing;
    for (uint32_t i = 0; i < POINTS; i++) {
        uint32_t x = i % BUMPS_SIDE;
        uint32_t z = i / BUMPS_SIDE;
        bool is_last = x == BUMPS_SIDE - 1 || z == BUMPS_SIDE - 1;
        ground->heights[i] = !x || !z || is_last ? 10 * (float)spacing : random_between(seed, (float)-depth, 0);
        points[i] = (dv3){((double)x - MIDDLE) * spacing, ground->heights[i], ((double)z - MIDDLE) * spacing};
        if (is_last) continue;
        const uint32_t cell[] = {i, i + BUMPS_SIDE, i + 1, i + 1, i + BUMPS_SIDE, i + BUMPS_SIDE + 1};
        for (int k = 0; k < 6; k++) triangles[count++] = cell[k];
    }
    tum_shape_def shape = {.type = random_below(seed, 2) ? TUM_MESH : TUM_HEIGHTFIELD,
                           .points = points,
                           .point_count = POINTS,
                           .triangles = triangles,
                           .triangle_count = count / 3,
                           .heights = ground->heights,
                           .count_x = BUMPS_SIDE,
                           .count_z = BUMPS_SIDE,
                           .spacing_x = spacing,
                           .spacing_z = spacing};
    add(world, fixed(shaped(shape)));
}

double bump_height(const bumps *ground, double x, double z) {
    double u = fmin(fmax(x / ground->spacing + MIDDLE, 0), BUMPS_SIDE - 1.001);
    double v = fmin(fmax(z / ground->spacing + MIDDLE, 0), BUMPS_SIDE - 1.001);
    const float *near = &ground->heights[(int)v * BUMPS_SIDE + (int)u];
    const float *far = near + BUMPS_SIDE;
    u -= floor(u);
    v -= floor(v);
    if (u + v <= 1) return near[0] + u * (near[1] - near[0]) + v * (far[0] - near[0]);
    return far[1] + (1 - u) * (far[0] - far[1]) + (1 - v) * (near[1] - far[1]);
}
