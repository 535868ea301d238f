#include "tests/core/world/tiles.h"

// Of a box's corners, numbered with a bit for each axis. The first two are its top.
static const uint32_t BOX_TRIANGLES[36] = {2, 6, 7, 2, 7, 3, 0, 1, 5, 0, 5, 4, 0, 4, 6, 0, 6, 2,
                                           1, 3, 7, 1, 7, 5, 0, 2, 3, 0, 3, 1, 4, 5, 7, 4, 7, 6};

// A hull or a mesh with a square bottom at y = 0 and a square top.
static tum_body_def frustum(tum_shape_type type, double bottom, double top, double height, uint32_t triangles) {
    dv3 corners[8];
    for (int i = 0; i < 8; i++) {
        double half = (i & 2 ? top : bottom) / 2;
        corners[i] = (dv3){i & 1 ? half : -half, i & 2 ? height : 0, i & 4 ? half : -half};
    }
    return shaped((tum_shape_def){
        .type = type, .points = corners, .point_count = 8, .triangles = BOX_TRIANGLES, .triangle_count = triangles});
}

// Two boxes of this size, side by side along x.
static tum_body_def two_boxes(dv3 size, double apart) {
    tum_shape *half = box(size.x, size.y, size.z).shape;
    tum_shape_part parts[2] = {{.shape = half, .pose = {{(float)apart / 2, 0, 0}, QUAT_IDENTITY}},
                               {.shape = half, .pose = {{(float)-apart / 2, 0, 0}, QUAT_IDENTITY}}};
    tum_body_def def = shaped((tum_shape_def){.type = TUM_COMPOUND, .parts = parts, .part_count = 2});
    tum_shape_release(half);
    return def;
}

static tum_body_def cylinder(double radius, double height) {
    return shaped((tum_shape_def){.type = TUM_CYLINDER, .radius = radius, .height = height});
}

tum_body_def tile(tile_kind kind, double side, double thickness) {
    static const float LEVEL[9] = {0};
    switch (kind) {
    case BOX_TILE: return fixed(at(box(side, thickness, side), 0, -thickness / 2, 0));
    case HULL_TILE: return fixed(at(frustum(TUM_HULL, 0.9 * side, side, thickness, 0), 0, -thickness, 0));
    case DISC_TILE: return fixed(at(cylinder(0.75 * side, thickness), 0, -thickness / 2, 0));
    case COMPOUND_TILE: return fixed(at(two_boxes((dv3){side / 2, thickness, side}, side / 2), 0, -thickness / 2, 0));
    case CLOSED_MESH_TILE: return fixed(at(frustum(TUM_MESH, side, side, thickness, 12), 0, -thickness, 0));
    case OPEN_MESH_TILE: return fixed(at(frustum(TUM_MESH, side, side, thickness, 2), 0, -thickness, 0));
    default:
        return fixed(shaped((tum_shape_def){.type = TUM_HEIGHTFIELD,
                                            .heights = LEVEL,
                                            .count_x = 3,
                                            .count_z = 3,
                                            .spacing_x = side / 2,
                                            .spacing_z = side / 2}));
    }
}

tum_body_def slider(slider_kind kind, double size) {
    switch (kind) {
    case BOX_SLIDER: return at(box(size, size, size), 0, size / 2, 0);
    case BALL_SLIDER: return at(ball(size / 2), 0, size / 2, 0);
    case CAPSULE_SLIDER: return at(turned(capsule(size / 4, size), (v3){0, 0, (float)M_PI_2}), 0, size / 4, 0);
    case PUCK_SLIDER: return at(cylinder(size / 2, size / 3), 0, size / 6, 0);
    case HULL_SLIDER: return frustum(TUM_HULL, size, size / 2, size / 2, 0);
    case COMPOUND_SLIDER: return at(two_boxes((dv3){size / 3, size / 3, size}, 2 * size / 3), 0, size / 6, 0);
    default: return frustum(TUM_MESH, size, size / 2, size / 2, 12);
    }
}

tum_body_def placed(tum_body_def def, quat rotation, dv3 shift) {
    // In doubles, as p + 2 q x (q x p + w p) / |q|^2: floats would leave gaps along a long floor.
    dv3 axis = dv3_from(quat_vector(rotation));
    dv3 twist = dv3_add(dv3_cross(axis, def.position), dv3_scale(def.position, rotation.w));
    double scale = 2 / (dv3_dot(axis, axis) + (double)rotation.w * rotation.w);
    def.position = dv3_add(dv3_add(def.position, dv3_scale(dv3_cross(axis, twist), scale)), shift);
    def.rotation = quat_mul(rotation, def.rotation);
    def.velocity = quat_rotate(rotation, def.velocity);
    def.angular_velocity = quat_rotate(rotation, def.angular_velocity);
    return def;
}
