#include "core/collision/element.h"

#include "core/base/limits.h"

static const mat IDENTITY = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

void tum_make_element(const tum_collider *collider, const tum_shape *shape, const pose *at, tum_element *e) {
    e->type = shape->type;
    e->radius = 0;
    tum_set_axes(e, mat_from_quat(at->rotation));
    e->position = e->center = vec_from(at->position);
    e->hull = shape->convex;
    e->facet = NULL;
    tum_set_motion(e, collider);
    e->outer = shape->outer_radius;
    switch (shape->type) {
    case TUM_SPHERE:
    case TUM_CAPSULE:
        e->half = (vec){0, shape->type == TUM_CAPSULE ? shape->half_height : 0, 0};
        e->radius = e->inner = shape->radius;
        e->outer = e->half[1] + e->radius;
        break;
    case TUM_BOX:
        e->half = vec_from(shape->half);
        e->inner = vec_smallest(e->half);
        break;
    case TUM_CYLINDER:
        e->half = (vec){shape->radius, shape->half_height, shape->radius};
        e->inner = vec_smallest(e->half);
        break;
    case TUM_HULL:
        e->half = f4_max(vec_from(shape->bounds.high) - vec_from(e->hull->center),
                         vec_from(e->hull->center) - vec_from(shape->bounds.low));
        e->center = tum_from_local(e, vec_from(e->hull->center));
        e->inner = e->hull->inner_radius;
        e->outer = e->hull->outer_radius;
        break;
    default:
        e->inner = e->outer = (float)(8 * TUM_MAX_COORDINATE);
        e->half = f4_splat(e->outer);
        e->turn = (vec){0, 0, 0};
    }
    e->swing = tum_swing(e);
}

tum_element tum_ball_element(vec center, float radius) {
    return (tum_element){.type = TUM_SPHERE,
                         .radius = radius,
                         .axes = IDENTITY,
                         .rows = IDENTITY,
                         .position = center,
                         .center = center,
                         .inner = radius,
                         .outer = radius,
                         .pivot = center};
}

tum_element tum_line_element(vec center, vec direction, float half_length) {
    tum_element e = tum_ball_element(center, 0);
    vec across = vec_perpendicular(direction);
    tum_set_axes(&e, (mat){across, direction, vec_cross(across, direction)});
    e.type = TUM_CAPSULE;
    e.half[1] = e.outer = half_length;
    return e;
}

void tum_move_element(const tum_element *e, float time, vec observer, tum_element *moved) {
    *moved = *e;
    vec shift = (e->travel - observer) * time;
    moved->pivot = e->pivot + shift;
    if (e->swing == 0) {
        moved->position = e->position + shift;
        moved->center = e->center + shift;
        return;
    }
    mat turned = mat_from_quat(tum_quat_from_turn(vec_to_v3(e->turn * time)));
    tum_set_axes(moved, mat_mul(turned, e->axes));
    moved->position = moved->pivot + mat_apply(turned, e->position - e->pivot);
    moved->center = moved->pivot + mat_apply(turned, e->center - e->pivot);
}

void tum_crop_box(const tum_element *box, const tum_element *other, float margin, tum_element *cropped) {
    vec at = tum_to_local(box, other->center);
    float travel = vec_length(other->travel - box->travel);
    float reach = 2 * other->outer + 4 * margin + travel + other->swing;
    if (box->swing > 0) reach += vec_length(box->turn) * (vec_length(other->center - box->pivot) + reach);
    // From inside, the nearest way out must stay nearer than any cut.
    reach += f_max(vec_smallest(box->half - vec_abs(at)), 0);
    vec nearest = f4_min(f4_max(at, -box->half), box->half);
    // Measured from `other`, where floats are fine-grained.
    vec low = f4_max(nearest - reach, -box->half) - at;
    vec high = f4_min(nearest + reach, box->half) - at;
    *cropped = *box;
    cropped->half = (high - low) * 0.5f;
    cropped->position = cropped->center = other->center + mat_apply(box->axes, (low + high) * 0.5f);
    cropped->inner = vec_smallest(cropped->half);
    cropped->outer = vec_length(cropped->half);
    if (box->swing > 0) cropped->swing = tum_swing(cropped);
}
