#include "tests/core/world/level_parts.h"

#include "core/base/memory.h"

tum_body_def cylinder(double radius, double height) {
    return shaped((tum_shape_def){.type = TUM_CYLINDER, .radius = radius, .height = height});
}

tum_body_def l_mesh(dv3 scale) {
    static const double OUTLINE[6][2] = {{0, 0}, {2, 0}, {2, 1}, {1, 1}, {1, 2}, {0, 2}};
    dv3 points[12];
    uint32_t triangles[60];
    uint32_t *next = triangles;
    for (uint32_t i = 0; i < 6; i++) {
        uint32_t k = (i + 1) % 6;
        points[i] = (dv3){OUTLINE[i][0], OUTLINE[i][1], 0};
        points[6 + i] = (dv3){OUTLINE[i][0], OUTLINE[i][1], 1};
        const uint32_t faces[12] = {i, k, 6 + k, i, 6 + k, 6 + i, 0, k, i, 6, 6 + i, 6 + k};
        size_t count = i && k ? 12 : 6;
        memcpy(next, faces, count * sizeof *next);
        next += count;
    }
    return shaped((tum_shape_def){.type = TUM_MESH,
                                  .points = points,
                                  .point_count = 12,
                                  .triangles = triangles,
                                  .triangle_count = 20,
                                  .scale = scale});
}

bool is_in_l(dv3 p) { return p.x > 0 && p.y > 0 && p.z > 0 && p.z < 1 && p.x < 2 && p.y < 2 && (p.x < 1 || p.y < 1); }

tum_body_def open_tub(void) {
    static const uint32_t TRIANGLES[] = {1, 3, 7, 1, 7, 5, 0, 4, 6, 0, 6, 2, 0, 1, 5,
                                         0, 5, 4, 4, 5, 7, 4, 7, 6, 0, 2, 3, 0, 3, 1};
    dv3 points[8];
    for (int i = 0; i < 8; i++) points[i] = (dv3){i & 1 ? 1 : -1, i & 2 ? 0.5 : -0.5, i & 4 ? 1 : -1};
    return shaped((tum_shape_def){
        .type = TUM_MESH, .points = points, .point_count = 8, .triangles = TRIANGLES, .triangle_count = 10});
}

tum_body_def joined(const tum_body_def *parts, uint32_t count, const tum_material *materials) {
    static const uint8_t IN_ORDER[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    tum_shape_part placed[8];
    assert_true(count <= 8);
    for (uint32_t i = 0; i < count; i++)
        placed[i] = (tum_shape_part){.shape = parts[i].shape, .pose = {v3_from(parts[i].position), parts[i].rotation}};
    tum_body_def def = shaped((tum_shape_def){.type = TUM_COMPOUND,
                                              .parts = placed,
                                              .part_count = count,
                                              .materials = materials,
                                              .material_count = materials ? count : 0,
                                              .material_of = IN_ORDER,
                                              .material_of_count = materials ? count : 0});
    for (uint32_t i = 0; i < count; i++) tum_shape_release(parts[i].shape);
    return def;
}

tum_body_def two_material_floor(tum_shape_type type, tum_material first, tum_material second) {
    enum { CELLS = 40, SIDE = CELLS + 1 };
    static const float HEIGHTS[SIDE * SIDE];
    static dv3 points[SIDE * SIDE];
    static uint32_t triangles[6 * CELLS * CELLS];
    static uint8_t material_of[2 * CELLS * CELLS];
    uint32_t each = type == TUM_MESH ? 2 : 1;
    for (uint32_t i = 0; i < SIDE * SIDE; i++) {
        uint32_t row = i / SIDE;
        points[i] = (dv3){i % SIDE - 0.5 * CELLS, 0, row - 0.5 * CELLS};
    }
    for (uint32_t cell = 0; cell < CELLS * CELLS; cell++) {
        uint32_t i = cell + cell / CELLS;
        const uint32_t corners[6] = {i, i + SIDE, i + 1, i + 1, i + SIDE, i + SIDE + 1};
        memcpy(triangles + (size_t)6 * cell, corners, sizeof corners);
        memset(material_of + (size_t)each * cell, cell % CELLS >= CELLS / 2, each);
    }
    return fixed(shaped((tum_shape_def){.type = type,
                                        .points = points,
                                        .point_count = SIDE * SIDE,
                                        .triangles = triangles,
                                        .triangle_count = 2 * CELLS * CELLS,
                                        .heights = HEIGHTS,
                                        .count_x = SIDE,
                                        .count_z = SIDE,
                                        .spacing_x = 1,
                                        .spacing_z = 1,
                                        .materials = (tum_material[]){first, second},
                                        .material_count = 2,
                                        .material_of = material_of,
                                        .material_of_count = each * CELLS * CELLS}));
}

tum_body_def scaled(tum_body_def def, v3 scale) {
    def.scale = scale;
    return def;
}

tum_body_def of_density(tum_body_def def, double density) {
    def.density = density;
    return def;
}

tum_body_def water(tum_body_def def) {
    def.sensor = true;
    def.has_fluid = true;
    def.fluid = TUM_DEFAULT_FLUID;
    return fixed(def);
}

tum_body_def sea(void) { return water(at(box(100, 20, 100), 0, -10, 0)); }

tum_keyframes *path_of(tum_loop_mode loop, const tum_keyframe *keys, uint32_t count) {
    tum_keyframes *path = tum_alloc(1, tum_keyframes_bytes(count));
    path->loop = loop;
    path->count = count;
    memcpy(path->keys, keys, count * sizeof *keys);
    return path;
}

void steer_character(tum_world *world, tum_id id, v3 velocity, float jump) {
    push(world, (tum_push){.type = TUM_PUSH_WALK, .body = id, .linear = velocity, .jump = jump});
}
