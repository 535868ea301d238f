// Closed forms for the pairs that have one, and quick exact answers for the commonest poses of the rest.
#include "core/collision/gap.h"

// `point` is on b's core, and `distance` is between the cores.
static void set_gap(const tum_element *a, const tum_element *b, v3 normal, float distance, v3 point, tum_gap *gap) {
    *gap = (tum_gap){normal, distance - a->radius - b->radius, v3_add_scaled(point, normal, b->radius), TUM_NO_VERTEX,
                     TUM_NO_VERTEX};
}

// `on_a` is a point of a's core, `height` above a flat face of b.
static void set_face_gap(const tum_element *a, v3 normal, float height, v3 on_a, uint32_t vertex, tum_gap *gap) {
    *gap = (tum_gap){normal, height - a->radius, v3_add_scaled(on_a, normal, -height), vertex, TUM_NO_VERTEX};
}

// The nearest points of two elements' axes, which are points for spheres.
static void nearest_on_axes(const tum_element *a, const tum_element *b, v3 *on_a, v3 *on_b) {
    v3 apart = v3_sub(a->position, b->position);
    float cosine = v3_dot(a->axes.y, b->axes.y), sine2 = v3_length2(v3_cross(a->axes.y, b->axes.y));
    float along_a = v3_dot(apart, a->axes.y), along_b = v3_dot(apart, b->axes.y);
    float s = f_clamp((cosine * along_b - along_a) / f_max(sine2, 1e-12f), -a->half.y, a->half.y);
    float t = f_clamp(along_b + s * cosine, -b->half.y, b->half.y);
    s = f_clamp(t * cosine - along_a, -a->half.y, a->half.y);
    *on_a = v3_add_scaled(a->position, a->axes.y, s);
    *on_b = v3_add_scaled(b->position, b->axes.y, t);
}

static void round_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    v3 on_a, on_b;
    nearest_on_axes(a, b, &on_a, &on_b);
    v3 apart = v3_sub(on_a, on_b);
    float distance = v3_length(apart);
    v3 normal = distance > 1e-5f * b->outer ? v3_scale(apart, 1 / distance)
                                            : v3_normalize_or(v3_cross(a->axes.y, b->axes.y), b->axes.x);
    set_gap(a, b, normal, distance, on_b, gap);
}

// The axis on which a point in a box's frame is farthest out, signed towards it.
static v3 outmost_axis(v3 at, v3 half) {
    v3 out = v3_sub(v3_abs(at), half);
    if (out.y >= out.x && out.y >= out.z) return (v3){0, copysignf(1, at.y), 0};
    return out.x >= out.z ? (v3){copysignf(1, at.x), 0, 0} : (v3){0, 0, copysignf(1, at.z)};
}

// From a box's surface to a point in its frame: the direction, and the signed distance.
static v3 leave_box(v3 at, v3 half, float *distance) {
    v3 out = v3_sub(at, v3_min(v3_max(at, v3_neg(half)), half));
    *distance = v3_length(out);
    if (*distance > 1e-12f) return v3_scale(out, 1 / *distance);
    *distance = v3_largest(v3_sub(v3_abs(at), half));
    return outmost_axis(at, half);
}

// A cylinder is a box in the plane through its axis and the point.
static v3 leave_cylinder(v3 at, v3 half, float *distance) {
    v3 radial = v3_normalize_or((v3){at.x, 0, at.z}, (v3){1, 0, 0});
    v3 out = leave_box((v3){f_max(v3_dot(at, radial), 0), at.y, 0}, (v3){half.x, half.y, INFINITY}, distance);
    return (v3){radial.x * out.x, out.y, radial.z * out.x};
}

static v3 leave_triangle(v3 at, const tum_facet *facet, float *distance) {
    float height = v3_dot(v3_sub(at, facet->corners[0]), facet->normal);
    v3 up = v3_scale(facet->normal, copysignf(1, height)), nearest = {0, 0, 0};
    uint32_t outside = i4_bits(tum_facet_overhang(facet, at) > 0) & 7;
    *distance = fabsf(height);
    if (!outside) return up;
    float least = INFINITY;
    for (; outside; outside &= outside - 1) {
        int edge = __builtin_ctz(outside);
        v3 along = v3_sub(facet->corners[(edge + 1) % 3], facet->corners[edge]),
           from = v3_sub(at, facet->corners[edge]);
        from = v3_add_scaled(from, along, -f_clamp(v3_dot(from, along) / v3_length2(along), 0, 1));
        if (v3_length2(from) < least) least = v3_length2(from), nearest = from;
    }
    *distance = sqrtf(least);
    return v3_normalize_or(nearest, up);
}

static void sphere_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    v3 at = tum_to_local(b, a->position);
    float distance;
    v3 out = b->type == TUM_BOX        ? leave_box(at, b->half, &distance)
             : b->type == TUM_CYLINDER ? leave_cylinder(at, b->half, &distance)
                                       : leave_triangle(at, b->facet, &distance);
    set_face_gap(a, m3_apply(b->axes, out), distance, a->position, TUM_NO_VERTEX, gap);
}

static void plane_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    uint32_t vertex = 0;
    v3 lowest = tum_support(a, v3_neg(b->axes.y), &vertex);
    set_face_gap(a, b->axes.y, v3_dot(v3_sub(lowest, b->position), b->axes.y), lowest, vertex, gap);
}

// If a's lowest point over a face of a box, or a cylinder's cap, is nearer to that face than to any other, then
// nothing is nearer. Returns whether that settled it.
static bool face_gap(const tum_element *a, const tum_element *b, float cutoff, tum_gap *gap) {
    v3 center = tum_to_local(b, a->center);
    v3 axis = b->type == TUM_BOX ? outmost_axis(center, b->half) : (v3){0, copysignf(1, center.y), 0};
    v3 normal = m3_apply(b->axes, axis);
    uint32_t vertex = 0;
    v3 lowest = tum_support(a, v3_neg(normal), &vertex), at = tum_to_local(b, lowest);
    float height = v3_dot(at, axis) - v3_dot(b->half, v3_abs(axis));
    float overhang = b->type == TUM_BOX ? v3_largest(v3_add_scaled(v3_sub(v3_abs(at), b->half), v3_abs(axis), -1e30f))
                                        : sqrtf(at.x * at.x + at.z * at.z) - b->half.x;
    set_face_gap(a, normal, height, lowest, vertex, gap);
    return gap->distance > cutoff || (overhang <= f_min(height, 0) && -height <= b->inner);
}

// Two round sides, touching where both axes are square to the normal.
static bool side_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    v3 on_a, on_b;
    nearest_on_axes(a, b, &on_a, &on_b);
    v3 normal = v3_normalize_or(v3_sub(on_a, on_b), b->axes.y);
    if (fabsf(v3_dot(normal, a->axes.y)) + fabsf(v3_dot(normal, b->axes.y)) > 1e-5f) return false;
    float distance = v3_dot(v3_sub(on_a, on_b), normal) - a->half.x - b->half.x;
    set_gap(a, b, normal, distance, v3_add_scaled(on_b, normal, b->half.x), gap);
    return gap->distance > -0.05f * f_min(a->inner, b->inner);
}

static bool triangle_gap(const tum_element *a, const tum_element *b, float cutoff, tum_gap *gap) {
    v3 normal = tum_normal_towards(b, a->center);
    uint32_t vertex = 0;
    v3 lowest = tum_support(a, v3_neg(normal), &vertex);
    float height = v3_dot(v3_sub(lowest, b->center), normal);
    set_face_gap(a, normal, height, lowest, vertex, gap);
    if (gap->distance > cutoff) return true;
    if (i4_bits(tum_facet_overhang(b->facet, tum_to_local(b, lowest)) > 0)) return false;
    if (height >= 0) return true;
    // A point under the face may have come round an edge, unless the line from it to the centre goes through.
    v3 crossing = v3_lerp(lowest, a->center, -height / f_max(v3_dot(v3_sub(a->center, lowest), normal), -height));
    return !i4_bits(tum_facet_overhang(b->facet, tum_to_local(b, crossing)) > 0);
}

// The nearest of a triangle's edges to a capsule's axis, all three at once. Returns false if the axis may pierce it.
static bool capsule_edge_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    const v3 *c = b->facet->corners;
    v3 at = tum_to_local(b, a->position), axis = m3_apply_transposed(b->axes, a->axes.y);
    float height = v3_dot(v3_sub(at, c[0]), b->facet->normal), slope = v3_dot(axis, b->facet->normal);
    if (fabsf(height) <= fabsf(slope) * a->half.y &&
        !i4_bits(tum_facet_overhang(b->facet, v3_add_scaled(at, axis, -height / slope)) > 0))
        return false;
    tum_f4 x = at.x - (tum_f4){c[0].x, c[1].x, c[2].x, c[0].x}, y = at.y - (tum_f4){c[0].y, c[1].y, c[2].y, c[0].y},
           z = at.z - (tum_f4){c[0].z, c[1].z, c[2].z, c[0].z};
    tum_f4 ex = x - f4_next_corner(x), ey = y - f4_next_corner(y), ez = z - f4_next_corner(z);
    tum_f4 length2 = ex * ex + ey * ey + ez * ez, cosine = ex * axis.x + ey * axis.y + ez * axis.z;
    tum_f4 along_axis = x * axis.x + y * axis.y + z * axis.z, along_edge = x * ex + y * ey + z * ez;
    tum_f4 s = (cosine * along_edge - along_axis * length2) / f4_max(length2 - cosine * cosine, 1e-7f * length2);
    tum_f4 t = f4_clamp((along_edge + f4_clamp(s, -a->half.y, a->half.y) * cosine) / length2, 0, 1);
    s = f4_clamp(t * cosine - along_axis, -a->half.y, a->half.y);
    x += s * axis.x - t * ex, y += s * axis.y - t * ey, z += s * axis.z - t * ez;
    tum_f4 nearness = -(x * x + y * y + z * z);
    int k = __builtin_ctz(i4_bits(nearness == f4_largest(nearness)) | 8);
    float distance = sqrtf(-nearness[k]);
    // Floats blur an edge that is very long or very near.
    if (!(distance > 0.01f * b->outer)) return false;
    v3 normal = m3_apply(b->axes, v3_scale((v3){x[k], y[k], z[k]}, 1 / distance));
    set_face_gap(a, normal, distance, v3_add_scaled(a->position, a->axes.y, s[k]), TUM_NO_VERTEX, gap);
    return true;
}

// a's type is no later than b's, unless b is a plane.
static void ordered_gap(const tum_element *a, const tum_element *b, float cutoff, tum_pair_hint *hint, tum_gap *gap) {
    if (b->type == TUM_PLANE) {
        plane_gap(a, b, gap);
    } else if (b->type <= TUM_CAPSULE) {
        round_gap(a, b, gap);
    } else if (a->type == TUM_SPHERE && b->type != TUM_HULL) {
        sphere_gap(a, b, gap);
    } else if (b->type == TUM_TRIANGLE) {
        if (!triangle_gap(a, b, cutoff, gap) && !(a->type == TUM_CAPSULE && capsule_edge_gap(a, b, gap)))
            tum_search_gap(a, b, cutoff, hint, gap);
    } else if (b->type != TUM_CYLINDER || a->type == TUM_BOX || !side_gap(a, b, gap)) {
        // A face is worth trying first where it is wide, or where the search would be slow.
        bool round = a->type == TUM_CYLINDER || b->type == TUM_CYLINDER;
        if ((b->type == TUM_CYLINDER || (b->type == TUM_BOX && b->outer > 2 * a->outer)) && face_gap(a, b, cutoff, gap))
            return;
        if ((a->type == TUM_BOX || a->type == TUM_CYLINDER) && (round || a->outer > 2 * b->outer) &&
            face_gap(b, a, cutoff, gap)) {
            tum_flip_gap(gap);
            return;
        }
        tum_search_gap(a, b, cutoff, hint, gap);
    }
}

void tum_find_gap(const tum_element *a, const tum_element *b, float cutoff, tum_pair_hint *hint, tum_gap *gap) {
    if (a->type == TUM_PLANE && b->type == TUM_PLANE) {
        set_gap(a, b, b->axes.y, INFINITY, b->position, gap);
        return;
    }
    bool swap = a->type == TUM_PLANE || (a->type > b->type && b->type != TUM_PLANE);
    ordered_gap(swap ? b : a, swap ? a : b, cutoff, hint, gap);
    if (swap) tum_flip_gap(gap);
}
