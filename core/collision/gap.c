// Closed forms for the pairs that have one, and quick exact answers for the commonest poses of the rest.
#include "core/collision/gap.h"

// `point` is on b's core, and `distance` is between the cores.
static void set_gap(const tum_element *a, const tum_element *b, vec normal, float distance, vec point, tum_gap *gap) {
    *gap = (tum_gap){normal, distance - a->radius - b->radius, point + normal * b->radius, TUM_NO_VERTEX, TUM_NO_VERTEX,
                     0};
}

// `on_a` is a point of a's core, `height` above a flat face of b.
static void set_face_gap(const tum_element *a, vec normal, float height, vec on_a, uint32_t vertex, tum_gap *gap) {
    *gap = (tum_gap){normal, height - a->radius, on_a - normal * height, vertex, TUM_NO_VERTEX, 0};
}

// The nearest points of two elements' axes, which are points for spheres.
static void nearest_on_axes(const tum_element *a, const tum_element *b, vec *on_a, vec *on_b) {
    vec apart = a->position - b->position;
    float cosine = vec_dot(a->axes.y, b->axes.y), sine2 = vec_length2(vec_cross(a->axes.y, b->axes.y));
    float along_a = vec_dot(apart, a->axes.y), along_b = vec_dot(apart, b->axes.y);
    float s = f_clamp((cosine * along_b - along_a) / f_max(sine2, 1e-12f), -a->half[1], a->half[1]);
    float t = f_clamp(along_b + s * cosine, -b->half[1], b->half[1]);
    s = f_clamp(t * cosine - along_a, -a->half[1], a->half[1]);
    *on_a = a->position + a->axes.y * s;
    *on_b = b->position + b->axes.y * t;
}

static void round_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    vec on_a, on_b;
    nearest_on_axes(a, b, &on_a, &on_b);
    vec apart = on_a - on_b;
    float distance = vec_length(apart);
    vec normal = distance > 1e-5f * b->outer ? apart * (1 / distance)
                                             : vec_normalize_or(vec_cross(a->axes.y, b->axes.y), b->axes.x);
    set_gap(a, b, normal, distance, on_b, gap);
}

// The axis on which a point in a box's frame is farthest out, signed towards it.
static vec outmost_axis(vec at, vec half) {
    vec out = vec_abs(at) - half;
    if (out[1] >= out[0] && out[1] >= out[2]) return (vec){0, copysignf(1, at[1]), 0};
    return out[0] >= out[2] ? (vec){copysignf(1, at[0]), 0, 0} : (vec){0, 0, copysignf(1, at[2])};
}

// From a box's surface to a point in its frame: the direction, and the signed distance.
static vec leave_box(vec at, vec half, float *distance) {
    vec out = at - f4_min(f4_max(at, -half), half);
    *distance = vec_length(out);
    if (*distance > 1e-12f) return out * (1 / *distance);
    *distance = vec_largest(vec_abs(at) - half);
    return outmost_axis(at, half);
}

// A cylinder is a box in the plane through its axis and the point.
static vec leave_cylinder(vec at, vec half, float *distance) {
    vec radial = vec_normalize_or((vec){at[0], 0, at[2]}, (vec){1, 0, 0});
    vec out = leave_box((vec){f_max(vec_dot(at, radial), 0), at[1], 0}, (vec){half[0], half[1], INFINITY}, distance);
    return (vec){radial[0] * out[0], out[1], radial[2] * out[0]};
}

static vec leave_triangle(vec at, const tum_facet *facet, float *distance) {
    float height = vec_dot(at - facet->corners[0], facet->normal);
    vec up = facet->normal * copysignf(1, height), nearest = {0, 0, 0};
    uint32_t outside = i4_bits(tum_facet_overhang(facet, at) > 0) & 7;
    *distance = fabsf(height);
    if (!outside) return up;
    float least = INFINITY;
    for (; outside; outside &= outside - 1) {
        int edge = __builtin_ctz(outside);
        vec along = facet->corners[(edge + 1) % 3] - facet->corners[edge], from = at - facet->corners[edge];
        from = from - along * f_clamp(vec_dot(from, along) / vec_length2(along), 0, 1);
        if (vec_length2(from) < least) least = vec_length2(from), nearest = from;
    }
    *distance = sqrtf(least);
    return vec_normalize_or(nearest, up);
}

static void sphere_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    vec at = tum_to_local(b, a->position);
    float distance;
    vec out = b->type == TUM_BOX        ? leave_box(at, b->half, &distance)
              : b->type == TUM_CYLINDER ? leave_cylinder(at, b->half, &distance)
                                        : leave_triangle(at, b->facet, &distance);
    set_face_gap(a, mat_apply(b->axes, out), distance, a->position, TUM_NO_VERTEX, gap);
}

static void plane_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    uint32_t vertex = 0;
    vec lowest = tum_support(a, -b->axes.y, &vertex);
    set_face_gap(a, b->axes.y, vec_dot(lowest - b->position, b->axes.y), lowest, vertex, gap);
}

// If a's lowest point over a face of a box, or a cylinder's cap, is nearer to that face than to any other, then
// nothing is nearer. Returns whether that settled it.
static bool face_gap(const tum_element *a, const tum_element *b, float cutoff, tum_gap *gap) {
    vec center = tum_to_local(b, a->center);
    vec axis = b->type == TUM_BOX ? outmost_axis(center, b->half) : (vec){0, copysignf(1, center[1]), 0};
    vec normal = mat_apply(b->axes, axis);
    uint32_t vertex = 0;
    vec lowest = tum_support(a, -normal, &vertex), at = tum_to_local(b, lowest);
    float height = vec_dot(at, axis) - vec_dot(b->half, vec_abs(axis));
    float overhang = b->type == TUM_BOX ? vec_largest(vec_abs(at) - b->half - vec_abs(axis) * 1e30f)
                                        : sqrtf(at[0] * at[0] + at[2] * at[2]) - b->half[0];
    set_face_gap(a, normal, height, lowest, vertex, gap);
    return gap->distance > cutoff || (overhang <= f_min(height, 0) && -height <= b->inner);
}

// Two round sides, touching where both axes are square to the normal.
static bool side_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    vec on_a, on_b;
    nearest_on_axes(a, b, &on_a, &on_b);
    vec normal = vec_normalize_or(on_a - on_b, b->axes.y);
    if (fabsf(vec_dot(normal, a->axes.y)) + fabsf(vec_dot(normal, b->axes.y)) > 1e-5f) return false;
    float distance = vec_dot(on_a - on_b, normal) - a->half[0] - b->half[0];
    set_gap(a, b, normal, distance, on_b + normal * b->half[0], gap);
    return gap->distance > -0.05f * f_min(a->inner, b->inner);
}

static bool triangle_gap(const tum_element *a, const tum_element *b, float cutoff, tum_gap *gap) {
    vec normal = tum_normal_towards(b, a->center);
    uint32_t vertex = 0;
    vec lowest = tum_support(a, -normal, &vertex);
    float height = vec_dot(lowest - b->center, normal);
    set_face_gap(a, normal, height, lowest, vertex, gap);
    if (gap->distance > cutoff) return true;
    if (i4_bits(tum_facet_overhang(b->facet, tum_to_local(b, lowest)) > 0)) return false;
    if (height >= 0) return true;
    // A point under the face may have come round an edge, unless the line from it to the centre goes through.
    vec crossing = vec_lerp(lowest, a->center, -height / f_max(vec_dot(a->center - lowest, normal), -height));
    return !i4_bits(tum_facet_overhang(b->facet, tum_to_local(b, crossing)) > 0);
}

// The nearest of a triangle's edges to a capsule's axis, all three at once. Returns false if the axis may pierce it.
static bool capsule_edge_gap(const tum_element *a, const tum_element *b, tum_gap *gap) {
    const vec *c = b->facet->corners;
    vec at = tum_to_local(b, a->position), axis = mat_apply(b->rows, a->axes.y);
    float height = vec_dot(at - c[0], b->facet->normal), slope = vec_dot(axis, b->facet->normal);
    if (fabsf(height) <= fabsf(slope) * a->half[1] &&
        !i4_bits(tum_facet_overhang(b->facet, at - axis * (height / slope)) > 0))
        return false;
    tum_f4 x = at[0] - (tum_f4){c[0][0], c[1][0], c[2][0], c[0][0]},
           y = at[1] - (tum_f4){c[0][1], c[1][1], c[2][1], c[0][1]},
           z = at[2] - (tum_f4){c[0][2], c[1][2], c[2][2], c[0][2]};
    tum_f4 ex = x - f4_next_corner(x), ey = y - f4_next_corner(y), ez = z - f4_next_corner(z);
    tum_f4 length2 = ex * ex + ey * ey + ez * ez, cosine = ex * axis[0] + ey * axis[1] + ez * axis[2];
    tum_f4 along_axis = x * axis[0] + y * axis[1] + z * axis[2], along_edge = x * ex + y * ey + z * ez;
    tum_f4 s = (cosine * along_edge - along_axis * length2) / f4_max(length2 - cosine * cosine, 1e-7f * length2);
    tum_f4 t = f4_clamp((along_edge + f4_clamp(s, -a->half[1], a->half[1]) * cosine) / length2, 0, 1);
    s = f4_clamp(t * cosine - along_axis, -a->half[1], a->half[1]);
    x += s * axis[0] - t * ex, y += s * axis[1] - t * ey, z += s * axis[2] - t * ez;
    tum_f4 nearness = -(x * x + y * y + z * z);
    int k = __builtin_ctz(i4_bits(nearness == f4_largest(nearness)) | 8);
    float distance = sqrtf(-nearness[k]);
    // Floats blur an edge that is very long or very near.
    if (!(distance > 0.01f * b->outer)) return false;
    vec normal = mat_apply(b->axes, (vec){x[k], y[k], z[k]} * (1 / distance));
    set_face_gap(a, normal, distance, a->position + a->axes.y * s[k], TUM_NO_VERTEX, gap);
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
