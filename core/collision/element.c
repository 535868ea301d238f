#include "core/collision/element.h"

#include "core/base/limits.h"

static const m3 IDENTITY = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};

void tum_make_element(const tum_collider *collider, const tum_shape *shape, pose at, tum_element *e) {
    e->type = shape->type;
    e->radius = 0;
    e->axes = m3_from_quat(at.rotation);
    e->position = e->center = at.position;
    e->hull = shape->convex;
    e->facet = NULL;
    e->pivot = collider->center;
    e->travel = collider->travel;
    e->turn = collider->turn;
    e->outer = shape->outer_radius;
    switch (shape->type) {
    case TUM_SPHERE:
    case TUM_CAPSULE:
        e->half = (v3){0, shape->type == TUM_CAPSULE ? shape->half_height : 0, 0};
        e->radius = e->inner = shape->radius;
        e->outer = e->half.y + e->radius;
        break;
    case TUM_BOX:
        e->half = shape->half;
        e->inner = v3_smallest(e->half);
        break;
    case TUM_CYLINDER:
        e->half = (v3){shape->radius, shape->half_height, shape->radius};
        e->inner = v3_smallest(e->half);
        break;
    case TUM_HULL:
        e->half = v3_max(v3_sub(shape->bounds.high, e->hull->center), v3_sub(e->hull->center, shape->bounds.low));
        e->center = tum_from_local(e, e->hull->center);
        e->inner = e->hull->inner_radius;
        e->outer = e->hull->outer_radius;
        break;
    default:
        e->inner = e->outer = (float)(8 * TUM_MAX_COORDINATE);
        e->half = v3_splat(e->outer);
        e->turn = (v3){0, 0, 0};
    }
    e->swing = tum_swing(e);
}

tum_element tum_ball_element(v3 center, float radius) {
    return (tum_element){.type = TUM_SPHERE,
                         .radius = radius,
                         .axes = IDENTITY,
                         .position = center,
                         .center = center,
                         .inner = radius,
                         .outer = radius,
                         .pivot = center};
}

void tum_move_element(const tum_element *e, float time, v3 observer, tum_element *moved) {
    *moved = *e;
    v3 shift = v3_scale(v3_sub(e->travel, observer), time);
    moved->pivot = v3_add(e->pivot, shift);
    if (e->swing == 0) {
        moved->position = v3_add(e->position, shift);
        moved->center = v3_add(e->center, shift);
        return;
    }
    m3 turned = m3_from_quat(tum_quat_from_turn(v3_scale(e->turn, time)));
    moved->axes = (m3){m3_apply(turned, e->axes.x), m3_apply(turned, e->axes.y), m3_apply(turned, e->axes.z)};
    moved->position = v3_add(moved->pivot, m3_apply(turned, v3_sub(e->position, e->pivot)));
    moved->center = v3_add(moved->pivot, m3_apply(turned, v3_sub(e->center, e->pivot)));
}

void tum_crop_box(const tum_element *box, const tum_element *other, float margin, tum_element *cropped) {
    v3 at = tum_to_local(box, other->center);
    float travel = v3_length(v3_sub(other->travel, box->travel));
    float reach = 2 * other->outer + 4 * margin + travel + other->swing;
    if (box->swing > 0) reach += v3_length(box->turn) * (v3_length(v3_sub(other->center, box->pivot)) + reach);
    // From inside, the nearest way out must stay nearer than any cut.
    reach += f_max(v3_smallest(v3_sub(box->half, v3_abs(at))), 0);
    v3 nearest = v3_min(v3_max(at, v3_neg(box->half)), box->half);
    // Measured from `other`, where floats are fine-grained.
    v3 low = v3_sub(v3_max(v3_sub(nearest, v3_splat(reach)), v3_neg(box->half)), at);
    v3 high = v3_sub(v3_min(v3_add(nearest, v3_splat(reach)), box->half), at);
    *cropped = *box;
    cropped->half = aabb_half((aabb){low, high});
    cropped->position = cropped->center = v3_add(other->center, m3_apply(box->axes, aabb_center((aabb){low, high})));
    cropped->inner = v3_smallest(cropped->half);
    cropped->outer = v3_length(cropped->half);
    if (box->swing > 0) cropped->swing = tum_swing(cropped);
}
