// Closed forms for the pairs that have one, and exact shortcuts for the commonest poses of the rest. GJK does what is
// left. A function named try_* returns whether its answer stands.
#include "core/collision/closest_points.h"

// `point` is on b's core, and `distance` is between the cores.
static void set_from_cores(const tum_subshape *a, const tum_subshape *b, vec normal, float distance, vec point,
                           tum_closest_points *closest) {
    *closest = (tum_closest_points){.normal = normal,
                                    .distance = distance - a->radius - b->radius,
                                    .point = point + normal * b->radius,
                                    .vertex_a = TUM_NO_VERTEX,
                                    .vertex_b = TUM_NO_VERTEX};
}

// `on_a` is a point of a's core, `height` above the surface of a b that has no convex radius.
static void set_from_height(const tum_subshape *a, vec normal, float height, vec on_a, uint32_t vertex,
                            tum_closest_points *closest) {
    *closest = (tum_closest_points){.normal = normal,
                                    .distance = height - a->radius,
                                    .point = on_a - normal * height,
                                    .vertex_a = vertex,
                                    .vertex_b = TUM_NO_VERTEX};
}

// ---- Spheres and capsules

// The closest points of two segments a.position + s u and b.position + t v, where u and v are the y axes (Ericson,
// 2005, 5.1.9). With d = a.position - b.position, the two lines are closest at
//     s = ((u . v)(d . v) - d . u) / |u x v|^2.
// Clamp that, take t = d . v + s u . v and clamp it, and then take s = t u . v - d . u and clamp again.
static void closest_on_axes(const tum_subshape *a, const tum_subshape *b, vec *on_a, vec *on_b) {
    vec apart = a->position - b->position;
    float cosine = vec_dot(a->axes.y, b->axes.y);
    float sine2 = vec_length2(vec_cross(a->axes.y, b->axes.y));
    float along_a = vec_dot(apart, a->axes.y);
    float along_b = vec_dot(apart, b->axes.y);

    float s = f_clamp((cosine * along_b - along_a) / f_max(sine2, 1e-12f), -a->half[1], a->half[1]);
    float t = f_clamp(along_b + s * cosine, -b->half[1], b->half[1]);
    s = f_clamp(t * cosine - along_a, -a->half[1], a->half[1]);
    *on_a = a->position + a->axes.y * s;
    *on_b = b->position + b->axes.y * t;
}

static void rounded_to_rounded(const tum_subshape *a, const tum_subshape *b, tum_closest_points *closest) {
    assert(TUM_SHAPE_KINDS[a->type].rounded && TUM_SHAPE_KINDS[b->type].rounded);
    vec on_a, on_b;
    closest_on_axes(a, b, &on_a, &on_b);
    vec apart = on_a - on_b;
    float distance = vec_length(apart);

    // Where the axes cross, any direction perpendicular to both will do.
    vec normal = distance > 1e-5f * b->outer_radius ? apart * (1 / distance)
                                                    : vec_normalize_or(vec_cross(a->axes.y, b->axes.y), b->axes.x);
    set_from_cores(a, b, normal, distance, on_b, closest);
}

// ---- A point against a solid. Each works in the solid's frame, returns the normal and sets the signed distance.

// The normal of the box's face that a point is farthest outside, or least inside.
static vec nearest_face_normal(vec point, vec half) {
    vec out = vec_abs(point) - half;
    if (out[1] >= out[0] && out[1] >= out[2]) return (vec){0, copysignf(1, point[1]), 0};
    return out[0] >= out[2] ? (vec){copysignf(1, point[0]), 0, 0} : (vec){0, 0, copysignf(1, point[2])};
}

static vec point_to_box(vec point, vec half, float *distance) {
    vec out = point - f4_min(f4_max(point, -half), half);
    *distance = vec_length(out);
    if (*distance > 1e-12f) return out * (1 / *distance);

    *distance = vec_largest(vec_abs(point) - half);
    return nearest_face_normal(point, half);
}

// A cylinder is a rectangle in the plane through its axis and the point.
static vec point_to_cylinder(vec point, vec half, float *distance) {
    vec radial = vec_normalize_or((vec){point[0], 0, point[2]}, (vec){1, 0, 0});
    vec in_plane = {f_max(vec_dot(point, radial), 0), point[1], 0};
    vec out = point_to_box(in_plane, (vec){half[0], half[1], INFINITY}, distance);
    return (vec){radial[0] * out[0], out[1], radial[2] * out[0]};
}

static vec point_to_triangle(vec point, const tum_local_triangle *triangle, float *distance) {
    float height = vec_dot(point - triangle->corners[0], triangle->normal);
    vec up = triangle->normal * copysignf(1, height);
    uint32_t outside = i4_bits(tum_edge_distances(triangle, point) > 0) & 7;
    *distance = fabsf(height);
    if (!outside) return up;

    vec nearest = {0, 0, 0};
    float least2 = INFINITY;
    for (; outside; outside &= outside - 1) {
        int edge = __builtin_ctz(outside);
        vec along = triangle->corners[(edge + 1) % 3] - triangle->corners[edge];
        vec from_edge = point - triangle->corners[edge];
        from_edge = from_edge - along * f_clamp(vec_dot(from_edge, along) / vec_length2(along), 0, 1);
        if (vec_length2(from_edge) < least2) {
            least2 = vec_length2(from_edge);
            nearest = from_edge;
        }
    }
    *distance = sqrtf(least2);
    return vec_normalize_or(nearest, up);
}

// b is a box, a cylinder or a triangle.
static void sphere_to_simple(const tum_subshape *a, const tum_subshape *b, tum_closest_points *closest) {
    assert(a->type == TUM_SPHERE && (b->type == TUM_BOX || b->type == TUM_CYLINDER || b->type == TUM_TRIANGLE));
    vec center = tum_to_local(b, a->position);
    float distance;
    vec normal;
    if (b->type == TUM_BOX)
        normal = point_to_box(center, b->half, &distance);
    else if (b->type == TUM_CYLINDER)
        normal = point_to_cylinder(center, b->half, &distance);
    else
        normal = point_to_triangle(center, b->triangle, &distance);
    set_from_height(a, mat_apply(b->axes, normal), distance, a->position, TUM_NO_VERTEX, closest);
}

// ---- One feature of b against a's support point

static void any_to_plane(const tum_subshape *a, const tum_subshape *b, tum_closest_points *closest) {
    assert(b->type == TUM_PLANE);
    uint32_t vertex = 0;
    vec lowest = tum_support(a, -b->axes.y, &vertex);
    set_from_height(a, b->axes.y, vec_dot(lowest - b->position, b->axes.y), lowest, vertex, closest);
}

// Takes the face of a box, or the cap of a cylinder, that faces a's centre. If a's lowest point over it is nearer to
// that face than to any other, then nothing is nearer.
static bool try_face(const tum_subshape *a, const tum_subshape *b, float cutoff, tum_closest_points *closest) {
    assert(b->type == TUM_BOX || b->type == TUM_CYLINDER);
    vec center = tum_to_local(b, a->center);
    vec axis = b->type == TUM_BOX ? nearest_face_normal(center, b->half) : (vec){0, copysignf(1, center[1]), 0};
    vec normal = mat_apply(b->axes, axis);

    uint32_t vertex = 0;
    vec lowest = tum_support(a, -normal, &vertex);
    vec local = tum_to_local(b, lowest);
    float height = vec_dot(local, axis) - vec_dot(b->half, vec_abs(axis));
    // How far it is outside the face's edges. The 1e30 leaves the face's own axis out.
    float outside = b->type == TUM_BOX ? vec_largest(vec_abs(local) - b->half - vec_abs(axis) * 1e30f)
                                       : sqrtf(local[0] * local[0] + local[2] * local[2]) - b->half[0];

    set_from_height(a, normal, height, lowest, vertex, closest);
    return closest->distance > cutoff || (outside <= f_min(height, 0) && -height <= b->inner_radius);
}

// The side of a cylinder against that of a capsule or another cylinder. It holds where the normal is perpendicular to
// both axes, and the overlap is shallow.
static bool try_curved_sides(const tum_subshape *a, const tum_subshape *b, tum_closest_points *closest) {
    assert((a->type == TUM_CAPSULE || a->type == TUM_CYLINDER) && b->type == TUM_CYLINDER);
    vec on_a, on_b;
    closest_on_axes(a, b, &on_a, &on_b);
    vec normal = vec_normalize_or(on_a - on_b, b->axes.y);
    if (fabsf(vec_dot(normal, a->axes.y)) + fabsf(vec_dot(normal, b->axes.y)) > 1e-5f) return false;

    float distance = vec_dot(on_a - on_b, normal) - a->half[0] - b->half[0];
    set_from_cores(a, b, normal, distance, on_b + normal * b->half[0], closest);
    return closest->distance > -0.05f * f_min(a->inner_radius, b->inner_radius);
}

static bool is_beside_triangle(const tum_local_triangle *triangle, vec local_point) {
    return i4_bits(tum_edge_distances(triangle, local_point) > 0);
}

// Holds if a's lowest point is over the triangle, or has gone through it.
static bool try_triangle_face(const tum_subshape *a, const tum_subshape *b, float cutoff, tum_closest_points *closest) {
    vec normal = tum_normal_towards(b, a->center);
    uint32_t vertex = 0;
    vec lowest = tum_support(a, -normal, &vertex);
    float height = vec_dot(lowest - b->center, normal);
    set_from_height(a, normal, height, lowest, vertex, closest);

    if (closest->distance > cutoff) return true;
    if (is_beside_triangle(b->triangle, tum_to_local(b, lowest))) return false;
    if (height >= 0) return true;

    // What lies across a crest may be on the other side from its centre.
    if (height < -a->inner_radius && is_beside_triangle(b->triangle, tum_to_local(b, a->center))) return false;
    // A point under the face may have come round an edge, unless the line from it to the centre goes through.
    vec crossing = vec_lerp(lowest, a->center, -height / f_max(vec_dot(a->center - lowest, normal), -height));
    return !is_beside_triangle(b->triangle, tum_to_local(b, crossing));
}

// A capsule's axis against a triangle's three edges, one in each lane, by the method of closest_on_axes. Here the
// edge e is not of unit length, and t runs from 0 to 1. Fails if the axis may pierce the triangle.
static bool try_capsule_to_edges(const tum_subshape *a, const tum_subshape *b, tum_closest_points *closest) {
    assert(a->type == TUM_CAPSULE && b->type == TUM_TRIANGLE);
    const vec *c = b->triangle->corners;
    vec center = tum_to_local(b, a->position);
    vec axis = mat_apply(b->inverse_axes, a->axes.y);
    float height = vec_dot(center - c[0], b->triangle->normal);
    float slope = vec_dot(axis, b->triangle->normal);
    bool reaches_plane = fabsf(height) <= fabsf(slope) * a->half[1];
    if (reaches_plane && !is_beside_triangle(b->triangle, center - axis * (height / slope))) return false;

    // (x, y, z) runs from each edge's start to the capsule's centre.
    tum_f4 x = center[0] - (tum_f4){c[0][0], c[1][0], c[2][0], c[0][0]};
    tum_f4 y = center[1] - (tum_f4){c[0][1], c[1][1], c[2][1], c[0][1]};
    tum_f4 z = center[2] - (tum_f4){c[0][2], c[1][2], c[2][2], c[0][2]};
    tum_f4 ex = x - f4_next_corner(x);
    tum_f4 ey = y - f4_next_corner(y);
    tum_f4 ez = z - f4_next_corner(z);
    tum_f4 length2 = ex * ex + ey * ey + ez * ez;
    tum_f4 cosine = ex * axis[0] + ey * axis[1] + ez * axis[2]; // times the edge's length
    tum_f4 along_axis = x * axis[0] + y * axis[1] + z * axis[2];
    tum_f4 along_edge = x * ex + y * ey + z * ez;

    tum_f4 s = (cosine * along_edge - along_axis * length2) / f4_max(length2 - cosine * cosine, 1e-7f * length2);
    tum_f4 t = f4_clamp((along_edge + f4_clamp(s, -a->half[1], a->half[1]) * cosine) / length2, 0, 1);
    s = f4_clamp(t * cosine - along_axis, -a->half[1], a->half[1]);

    // Now it runs between the closest points.
    x += s * axis[0] - t * ex;
    y += s * axis[1] - t * ey;
    z += s * axis[2] - t * ez;
    tum_f4 minus_distance2 = -(x * x + y * y + z * z);
    int k = __builtin_ctz(i4_bits(minus_distance2 == f4_largest(minus_distance2)) | 8);
    float distance = sqrtf(-minus_distance2[k]);
    // Floats are too coarse for an edge that is very long or very near.
    if (!(distance > 0.01f * b->outer_radius)) return false;

    vec normal = mat_apply(b->axes, (vec){x[k], y[k], z[k]} * (1 / distance));
    set_from_height(a, normal, distance, a->position + a->axes.y * s[k], TUM_NO_VERTEX, closest);
    return true;
}

// ---- Dispatch

// Of two subshapes, the earlier in this order is taken as a, which halves the cases.
static const uint8_t DISPATCH_ORDER[TUM_SHAPE_TYPES] = {
    [TUM_SPHERE] = 0, [TUM_CAPSULE] = 1,  [TUM_BOX] = 2,   [TUM_CYLINDER] = 3,
    [TUM_HULL] = 4,   [TUM_TRIANGLE] = 5, [TUM_PLANE] = 6,
};

// b is a box, a cylinder or a hull. A face is worth trying where it is wide, or where a cylinder would make GJK slow.
static bool try_solid_features(const tum_subshape *a, const tum_subshape *b, float cutoff,
                               tum_closest_points *closest) {
    if (b->type == TUM_CYLINDER && a->type != TUM_BOX && try_curved_sides(a, b, closest)) return true;

    bool try_b = b->type == TUM_CYLINDER || (b->type == TUM_BOX && b->outer_radius > 2 * a->outer_radius);
    if (try_b && try_face(a, b, cutoff, closest)) return true;

    bool try_a = a->type == TUM_CYLINDER ||
                 (a->type == TUM_BOX && (b->type == TUM_CYLINDER || a->outer_radius > 2 * b->outer_radius));
    if (!try_a || !try_face(b, a, cutoff, closest)) return false;
    tum_flip_closest_points(closest);
    return true;
}

static void dispatch(const tum_subshape *a, const tum_subshape *b, float cutoff, tum_pair_hint *hint,
                     tum_closest_points *closest) {
    assert(DISPATCH_ORDER[a->type] <= DISPATCH_ORDER[b->type]);
    if (b->type == TUM_PLANE) {
        any_to_plane(a, b, closest);
    } else if (TUM_SHAPE_KINDS[b->type].rounded) {
        rounded_to_rounded(a, b, closest);
    } else if (a->type == TUM_SPHERE && b->type != TUM_HULL) {
        sphere_to_simple(a, b, closest);
    } else if (b->type == TUM_TRIANGLE) {
        if (try_triangle_face(a, b, cutoff, closest)) return;
        uint32_t lowest = closest->vertex_a;
        if (a->type == TUM_CAPSULE && try_capsule_to_edges(a, b, closest)) return;
        // The lowest vertex and the triangle are a far better start than the axis between the centres.
        if (!hint->words[0]) *hint = tum_hint_from_triangle(lowest, (const uint32_t[3]){0, 1, 2});
        tum_gjk(a, b, cutoff, hint, closest);
    } else if (!try_solid_features(a, b, cutoff, closest)) {
        tum_gjk(a, b, cutoff, hint, closest);
    }
}

void tum_find_closest_points(const tum_subshape *a, const tum_subshape *b, float cutoff, tum_pair_hint *hint,
                             tum_closest_points *closest) {
    if (a->type == TUM_PLANE && b->type == TUM_PLANE) {
        set_from_cores(a, b, b->axes.y, INFINITY, b->position, closest);
        return;
    }

    bool swap = DISPATCH_ORDER[a->type] > DISPATCH_ORDER[b->type];
    dispatch(swap ? b : a, swap ? a : b, cutoff, hint, closest);
    if (swap) tum_flip_closest_points(closest);
}
