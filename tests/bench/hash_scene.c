// Steps a scene with every kind of shape, joint and field, and prints its hash, to compare between processors.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/world/world.h"

enum { KINDS = 7, BODIES = 140, FIELD_SIDE = 24, TICKS = 240 };

static tum_error error;

static void require(bool accepted) {
    if (accepted) return;
    fprintf(stderr, "hash_scene: %s\n", error.message);
    exit(1);
}

static tum_shape *make(tum_shape_def def) {
    tum_shape *shape = tum_shape_create(&def, &error);
    require(shape);
    return shape;
}

// A prism with an L for its section, which is concave.
static tum_shape *make_bracket(void) {
    static const double OUTLINE[6][2] = {{0.3, 0.3}, {0.3, 0.9}, {0, 0.9}, {0, 0}, {0.9, 0}, {0.9, 0.3}};
    dv3 points[12];
    uint32_t triangles[60], count = 0;
    for (uint32_t i = 0; i < 6; i++) {
        uint32_t next = (i + 1) % 6, faces[] = {i, next, next + 6, i, next + 6, i + 6, 0, next, i, 6, i + 6, next + 6};
        points[i] = (dv3){OUTLINE[i][0], OUTLINE[i][1], 0};
        points[i + 6] = (dv3){OUTLINE[i][0], OUTLINE[i][1], 0.4};
        for (uint32_t k = 0; k < (i && next ? 12 : 6); k++) triangles[count++] = faces[k];
    }
    return make((tum_shape_def){
        .type = TUM_MESH, .points = points, .point_count = 12, .triangles = triangles, .triangle_count = count / 3});
}

static void add_ground(tum_world *world) {
    float heights[FIELD_SIDE * FIELD_SIDE];
    for (int i = 0; i < FIELD_SIDE * FIELD_SIDE; i++) heights[i] = 0.05f * (float)(i * 7 % 11);
    tum_body_def def = tum_default_body();
    def.motion = TUM_STATIC;
    def.shape = make((tum_shape_def){.type = TUM_HEIGHTFIELD,
                                     .heights = heights,
                                     .count_x = FIELD_SIDE,
                                     .count_z = FIELD_SIDE,
                                     .spacing_x = 1.5,
                                     .spacing_z = 1.5});
    require(tum_body_create(world, &def, &error));
    tum_shape_release(def.shape);
}

static void add_bodies(tum_world *world) {
    static const dv3 CORNERS[] = {{0.5, 0, 0}, {-0.4, 0.1, 0.3}, {0, 0.6, -0.1}, {-0.1, -0.3, -0.5}, {0.1, -0.4, 0.4}};
    tum_shape *shapes[KINDS] = {make((tum_shape_def){.type = TUM_CAPSULE, .radius = 0.25, .height = 1}),
                                make((tum_shape_def){.type = TUM_SPHERE, .radius = 0.4}),
                                make((tum_shape_def){.type = TUM_BOX, .size = {0.8, 0.5, 0.6}}),
                                make((tum_shape_def){.type = TUM_CYLINDER, .radius = 0.4, .height = 0.5}),
                                make((tum_shape_def){.type = TUM_HULL, .points = CORNERS, .point_count = 5}),
                                make_bracket()};
    tum_shape_part parts[] = {{shapes[1], {{0.4f, 0, 0}, QUAT_IDENTITY}}, {shapes[2], POSE_IDENTITY}};
    shapes[KINDS - 1] = make((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = 2});
    for (int i = 0; i < BODIES; i++) {
        tum_body_def def = tum_default_body();
        def.shape = shapes[i % KINDS];
        def.motion = i ? TUM_DYNAMIC : TUM_CHARACTER;
        def.position = (dv3){1.6 * (i & 3), 1.5 + 1.6 * (i >> 4), 1.6 * (i >> 2 & 3)};
        def.angular_velocity = (v3){(float)(i % 5), 1, (float)(i % 3)};
        def.restitution = i % 4 ? 0 : 0.5f;
        require(tum_body_create(world, &def, &error));
    }
    for (int i = 0; i < KINDS; i++) tum_shape_release(shapes[i]);
}

int main(void) {
    tum_world_config config = tum_default_world_config();
    config.pool = tum_pool_create(1);
    tum_world *world = tum_world_create(&config);
    tum_settings settings = *tum_world_settings(world);
    settings.mutual_gravity = 1e-4;
    require(tum_world_configure(world, &settings, &error));
    add_ground(world);
    add_bodies(world);
    for (tum_id i = 0; i < 2 * TUM_JOINT_TYPES; i++) {
        tum_joint_def joint = {
            .type = i % TUM_JOINT_TYPES, .a = 34 + 2 * i, .b = 35 + 2 * i, .has_axis = true, .axis = {1, 0, 1}};
        if (i >= TUM_JOINT_TYPES && joint.type != TUM_FIXED)
            joint.options = (tum_joint_options){.has_limits = true, .high = 2, .has_spring = true, .spring_hertz = 2};
        require(tum_joint_create(world, &joint, &error));
    }
    require(tum_world_push(world, &(tum_push){.type = TUM_PUSH_WALK, .body = 2, .linear = {1, 0, 1}}, &error));
    for (int tick = 0; tick < TICKS; tick++) {
        if (tick == TICKS / 2) tum_world_explode(world, (dv3){2, 0, 2}, 5, 800);
        tum_world_step(world);
    }
    printf("%016" PRIx64 " with %u contacts\n", tum_world_hash(world), tum_world_statistics(world).contacts);
    tum_world_destroy(world);
    tum_pool_destroy(config.pool);
    return 0;
}
