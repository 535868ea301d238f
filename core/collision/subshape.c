#include "core/collision/subshape.h"

static const mat IDENTITY = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

void tum_make_subshape(const tum_collider *collider, const tum_shape *shape, const pose *at, tum_subshape *s) {
    assert(!tum_shape_is_composite(shape));
    const tum_shape_core *core = &shape->core;
    s->type = shape->type;
    s->radius = core->radius;
    s->half = vec_load(&core->half);
    tum_set_axes(s, mat_from_quat(at->rotation));
    s->position = vec_from(at->position);
    s->center = tum_from_local(s, vec_load(&core->center));
    s->inner_radius = core->inner_radius;
    s->outer_radius = core->outer_radius;
    s->hull = shape->convex;
    s->triangle = NULL;
    tum_set_motion(s, collider);
    if (shape->type == TUM_PLANE) s->turn = (vec){0, 0, 0};
    s->angular_bound = tum_angular_bound(s);
}

tum_subshape tum_sphere_subshape(vec center, float radius) {
    return (tum_subshape){.type = TUM_SPHERE,
                          .radius = radius,
                          .axes = IDENTITY,
                          .inverse_axes = IDENTITY,
                          .position = center,
                          .center = center,
                          .inner_radius = radius,
                          .outer_radius = radius,
                          .mass_center = center};
}

tum_subshape tum_segment_subshape(vec center, vec direction, float half_length) {
    tum_subshape s = tum_sphere_subshape(center, 0);
    vec across = vec_perpendicular(direction);
    tum_set_axes(&s, (mat){across, direction, vec_cross(across, direction)});
    s.type = TUM_CAPSULE;
    s.half[1] = half_length;
    s.outer_radius = half_length;
    return s;
}

void tum_move_subshape(const tum_subshape *s, float time, vec frame_travel, tum_subshape *moved) {
    assert(moved != s);
    *moved = *s;
    vec shift = (s->travel - frame_travel) * time;
    moved->mass_center = s->mass_center + shift;
    if (s->angular_bound == 0) {
        moved->position = s->position + shift;
        moved->center = s->center + shift;
        return;
    }

    mat rotation = mat_from_quat(tum_quat_from_rotation_vector(vec_to_v3(s->turn * time)));
    tum_set_axes(moved, mat_mul(rotation, s->axes));
    moved->position = moved->mass_center + mat_apply(rotation, s->position - s->mass_center);
    moved->center = moved->mass_center + mat_apply(rotation, s->center - s->mass_center);
}

void tum_crop_box(const tum_subshape *box, const tum_subshape *other, float margin, tum_subshape *cropped) {
    assert(box->type == TUM_BOX && cropped != box && cropped != other);
    vec at = tum_to_local(box, other->center);
    float travel = vec_length(other->travel - box->travel);
    float reach = 2 * other->outer_radius + 4 * margin + travel + other->angular_bound;
    if (box->angular_bound > 0) reach += vec_length(box->turn) * (vec_length(other->center - box->mass_center) + reach);
    // From inside, the nearest real face must stay nearer than any face that cropping makes.
    reach += f_max(vec_smallest(box->half - vec_abs(at)), 0);

    // The new bounds are measured from `other`, near which floats are precise.
    vec nearest = f4_min(f4_max(at, -box->half), box->half);
    vec low = f4_max(nearest - reach, -box->half) - at;
    vec high = f4_min(nearest + reach, box->half) - at;

    *cropped = *box;
    cropped->half = (high - low) * 0.5f;
    cropped->center = other->center + mat_apply(box->axes, (low + high) * 0.5f);
    cropped->position = cropped->center;
    cropped->inner_radius = vec_smallest(cropped->half);
    cropped->outer_radius = vec_length(cropped->half);
    if (box->angular_bound > 0) cropped->angular_bound = tum_angular_bound(cropped);
}

tum_triangle tum_triangle_with_neighbours(const tum_local_triangle *triangle) {
    const tum_heightfield *field = triangle->shape->heightfield;
    if (!field) {
        assert(triangle->index < triangle->shape->surface->triangle_count);
        return tum_surface_triangle(triangle->shape->surface, triangle->index);
    }
    uint32_t cell = triangle->index / 2;
    return tum_heightfield_triangle(field, cell % field->count_x, cell / field->count_x, triangle->index & 1);
}

uint32_t tum_triangle_active_edges(const tum_local_triangle *triangle) {
    const tum_surface *surface = triangle->shape->surface;
    return surface ? surface->active_edges[triangle->index] : tum_triangle_with_neighbours(triangle).active_edges;
}

vec tum_inner_point_near(const tum_subshape *s, vec point) {
    assert(TUM_SHAPE_KINDS[s->type].convex);
    if (s->type == TUM_HULL) {
        // Projections on its faces' planes, moved inwards. They need not converge: a few leave it well inside.
        for (int pass = 0; pass < 3; pass++)
            for (const tum_plane *plane = s->hull->planes; plane < s->hull->planes + s->hull->face_count; plane++)
                point -= vec_from(plane->normal) *
                         f_max(tum_plane_distance(*plane, vec_to_v3(point)) + 0.9f * s->inner_radius, 0);
        return point;
    }

    vec half = f4_max(s->half - (s->inner_radius - s->radius), f4_splat(0));
    vec clamped = f4_min(f4_max(point, -half), half);
    if (s->type != TUM_CYLINDER) return clamped;
    vec radial = point * (vec){1, 0, 1};
    return (vec){0, clamped[1], 0} + radial * (half[0] / f_max(vec_length(radial), f_max(half[0], 1e-20f)));
}
