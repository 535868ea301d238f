#include "tests/core/world/scenery.h"

#include <stdlib.h>

tum_body_def shaped(tum_shape_def shape) {
    tum_error error;
    tum_body_def def = tum_default_body();
    def.shape = tum_shape_create(&shape, &error);
    if (!def.shape) fail_msg("%s", error.message);
    return def;
}

tum_body_def weighing(tum_body_def def, double mass) {
    def.mass = mass;
    return def;
}

tum_body_def kinematic(tum_body_def def) {
    def.motion = TUM_KINEMATIC;
    return def;
}

tum_body_def turned(tum_body_def def, v3 turn) {
    def.rotation = tum_quat_from_rotation_vector(turn);
    return def;
}

tum_body_def person(double x, double y, double z) {
    tum_body_def def = at(capsule(0.3, 1.8), x, y + 0.9, z);
    def.motion = TUM_CHARACTER;
    return def;
}

static void add_boxes(tum_world *world, double length, double rise) {
    add_ground(world, 0.6f);
    add(world, fixed(at(box(20 - length, rise, 40), (20 + length) / 2, rise / 2, 0)));
    if (length == 0) return;
    double angle = atan2(rise, length), depth = 0.2;
    tum_body_def ramp = turned(box(hypot(length, rise), depth, 40), (v3){0, 0, (float)angle});
    add(world, fixed(at(ramp, (length + depth * sin(angle)) / 2, (rise - depth * cos(angle)) / 2, 0)));
}

static void add_mesh(tum_world *world, double length, double rise) {
    enum { COLUMNS = 6, ROWS = 3 };
    double x[COLUMNS] = {-20, -1, 0, length, length + 1, 20}, z[ROWS] = {-20, 0, 20};
    dv3 points[COLUMNS * ROWS];
    uint32_t triangles[6 * COLUMNS * ROWS], count = 0;
    for (uint32_t i = 0; i < COLUMNS * ROWS; i++) {
        points[i] = (dv3){x[i % COLUMNS], i % COLUMNS < 3 ? 0 : rise, z[i / COLUMNS]};
        uint32_t corners[6] = {i, i + COLUMNS, i + 1, i + 1, i + COLUMNS, i + COLUMNS + 1};
        for (int k = 0; k < 6 && i % COLUMNS < COLUMNS - 1 && i / COLUMNS < ROWS - 1; k++)
            triangles[count++] = corners[k];
    }
    add(world, fixed(shaped((tum_shape_def){.type = TUM_MESH,
                                            .points = points,
                                            .point_count = COLUMNS * ROWS,
                                            .triangles = triangles,
                                            .triangle_count = count / 3})));
}

static void add_heights(tum_world *world, double length, double rise) {
    enum { COLUMNS = 801, ROWS = 3 };
    float heights[COLUMNS * ROWS];
    for (int i = 0; i < COLUMNS * ROWS; i++)
        heights[i] = (float)rise * f_clamp((float)((i % COLUMNS * 0.05 - 20) / fmax(length, 0.05)), 0, 1);
    add(world, fixed(shaped((tum_shape_def){.type = TUM_HEIGHTFIELD,
                                            .heights = heights,
                                            .count_x = COLUMNS,
                                            .count_z = ROWS,
                                            .spacing_x = 0.05,
                                            .spacing_z = 20})));
}

void add_terrain(tum_world *world, terrain kind, double length, double rise) {
    switch (kind) {
    case OF_BOXES: add_boxes(world, length, rise); break;
    case OF_A_MESH: add_mesh(world, length, rise); break;
    case OF_HEIGHTS: add_heights(world, length, rise); break;
    }
}

void run_for(tum_world *world, double seconds) {
    run(world, (int)lround(seconds * tum_world_settings(world)->tick_rate));
}

void discard(tum_world *world, tum_id body) { assert_true(tum_body_remove(world, body, &(tum_error){0})); }

tum_id add_joint(tum_world *world, tum_joint_def def) {
    tum_error error;
    tum_id id = tum_joint_create(world, &def, &error);
    if (!id) fail_msg("%s", error.message);
    return id;
}

tum_world *reloaded(tum_world *world, const tum_world_config *config) {
    size_t size;
    tum_error error;
    tum_world_config plain = tum_default_world_config();
    void *saved = tum_world_save(world, &size);
    tum_world *copy = tum_world_load(config ? config : &plain, saved, size, &error);
    if (!copy) fail_msg("%s", error.message);
    free(saved);
    tum_world_destroy(world);
    return copy;
}
