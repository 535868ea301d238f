// The shapes whose mass has a closed form, or that have none.
#include "core/base/limits.h"
#include "core/cooking/internal.h"

static tum_mass diagonal_mass(double volume, double x, double y, double z) {
    return (tum_mass){
        .volume = volume, .inertia = {x, 0, 0, 0, y, 0, 0, 0, z}, .moments = {x, y, z}, .axes = QUAT_IDENTITY};
}

// A tube `length` long between two half balls. Each half's centre is 3r/8 beyond the tube's end.
static tum_mass capsule_mass(double r, double length) {
    double tube = TUM_PI_DOUBLE * r * r * length;
    double ball = 4 * TUM_PI_DOUBLE / 3 * r * r * r;
    double along = tube * r * r / 2 + ball * (0.4 * r * r);
    double across =
        tube * (r * r / 4 + length * length / 12) + ball * (0.4 * r * r + length * (length / 4 + 0.375 * r));
    return diagonal_mass(tube + ball, across, along, across);
}

static void cook_capsule(tum_shape *shape, double radius, double length) {
    shape->radius = (float)radius;
    shape->half_height = (float)(length / 2);
    shape->outer_radius = shape->radius + shape->half_height;
    shape->bounds = aabb_around(v3_splat(0), (v3){shape->radius, shape->outer_radius, shape->radius});
    shape->thickness = 2 * shape->radius;
    shape->mass = capsule_mass(radius, length);
}

static void cook_cylinder(tum_shape *shape, double r, double height) {
    shape->radius = (float)r;
    shape->half_height = (float)(height / 2);
    shape->outer_radius = (float)sqrt(r * r + height * height / 4);
    shape->bounds = aabb_around(v3_splat(0), (v3){shape->radius, shape->half_height, shape->radius});
    shape->thickness = (float)d_min(2 * r, height);
    double volume = TUM_PI_DOUBLE * r * r * height;
    double across = volume * (r * r / 4 + height * height / 12);
    shape->mass = diagonal_mass(volume, across, volume * r * r / 2, across);
}

static void cook_box(tum_shape *shape, dv3 size) {
    shape->half = v3_from(dv3_scale(size, 0.5));
    shape->outer_radius = v3_length(shape->half);
    shape->bounds = aabb_around(v3_splat(0), shape->half);
    shape->thickness = 2 * v3_smallest(shape->half);
    shape->convex = tum_convex_box(shape->half);
    double volume = size.x * size.y * size.z;
    double x = size.x * size.x;
    double y = size.y * size.y;
    double z = size.z * size.z;
    shape->mass = diagonal_mass(volume, volume * (y + z) / 12, volume * (x + z) / 12, volume * (x + y) / 12);
}

static void cook_plane(tum_shape *shape) {
    const float reach = 4 * TUM_MAX_COORDINATE; // more than the range's diagonal
    shape->bounds = (aabb){.low = v3_splat(-reach), .high = {reach, 0, reach}};
    shape->outer_radius = 2 * reach;
    shape->thickness = reach;
}

void tum_cook_primitive(tum_shape *shape) {
    const tum_shape_def *def = &shape->source->def;
    switch (shape->type) {
    case TUM_SPHERE: cook_capsule(shape, def->radius, 0); break;
    case TUM_CAPSULE: cook_capsule(shape, def->radius, d_max(def->height - 2 * def->radius, 0)); break;
    case TUM_CYLINDER: cook_cylinder(shape, def->radius, def->height); break;
    case TUM_BOX: cook_box(shape, def->size); break;
    default: assert(shape->type == TUM_PLANE); cook_plane(shape);
    }
    tum_shape_describe_core(shape);
}

void tum_cook_heightfield(tum_shape *shape) {
    const tum_heightfield *field = shape->heightfield;
    tum_span span = field->levels[field->level_count - 1].spans[0];
    v3 far = tum_heightfield_point(field, field->count_x - 1, field->count_z - 1);
    shape->bounds = (aabb){{-far.x, span.low, -far.z}, {far.x, span.high, far.z}};
    shape->outer_radius = v3_length((v3){far.x, f_max(-span.low, span.high), far.z});
}
