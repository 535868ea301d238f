// Geometry in double precision, beyond base/maths.h.
#pragma once
#include <assert.h>

#include "core/base/maths.h"

#define TUM_PI_DOUBLE 3.14159265358979323846

// Points with dot(normal, point) > offset are outside.
typedef struct {
    dv3 normal;
    double offset;
} dplane;

typedef struct {
    dv3 low, high;
} dbox;

// A linear map, as the images of the three axes.
typedef struct {
    dv3 x, y, z;
} dm3;

#define DBOX_EMPTY ((dbox){{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}})

static inline double d_min(double a, double b) { return a < b ? a : b; }
static inline double d_max(double a, double b) { return a > b ? a : b; }
static inline double d_clamp(double a, double low, double high) { return d_min(d_max(a, low), high); }

static inline dv3 dv3_add_scaled(dv3 a, dv3 b, double s) { return dv3_add(a, dv3_scale(b, s)); }
static inline dv3 dv3_lerp(dv3 a, dv3 b, double t) { return dv3_add_scaled(a, dv3_sub(b, a), t); }
static inline double dv3_distance(dv3 a, dv3 b) { return dv3_length(dv3_sub(a, b)); }
static inline double dv3_at(dv3 a, int axis) {
    if (axis == 0) return a.x;
    return axis == 1 ? a.y : a.z;
}
static inline double dv3_largest_abs(dv3 a) { return d_max(fabs(a.x), d_max(fabs(a.y), fabs(a.z))); }
// To the nearest floats. GCC 12 drops a cast to float and back when it vectorises one, hence the volatile.
static inline dv3 dv3_rounded(dv3 a) {
    volatile float x = (float)a.x;
    volatile float y = (float)a.y;
    volatile float z = (float)a.z;
    return (dv3){x, y, z};
}
// Zero stays zero.
static inline dv3 dv3_unit(dv3 a) {
    double length = dv3_length(a);
    return length > 1e-150 ? dv3_scale(a, 1 / length) : (dv3){0, 0, 0};
}
static inline dv3 dv3_rotate(quat q, dv3 a) {
    dv3 axis = {q.x, q.y, q.z};
    // Dividing by the norm makes it a pure rotation, though the float quaternion is only nearly of unit length.
    dv3 t = dv3_scale(dv3_cross(axis, a), 2 / (dv3_dot(axis, axis) + (double)q.w * q.w));
    return dv3_add(dv3_add_scaled(a, t, q.w), dv3_cross(axis, t));
}

static inline dv3 dm3_apply(dm3 m, dv3 a) {
    return dv3_add_scaled(dv3_add_scaled(dv3_scale(m.x, a.x), m.y, a.y), m.z, a.z);
}
static inline double dm3_determinant(dm3 m) { return dv3_dot(m.x, dv3_cross(m.y, m.z)); }

static inline double dplane_distance(dplane plane, dv3 point) { return dv3_dot(plane.normal, point) - plane.offset; }
static inline dplane dplane_through(dv3 point, dv3 normal) {
    return (dplane){.normal = normal, .offset = dv3_dot(normal, point)};
}
static inline dplane dplane_flip(dplane plane) {
    return (dplane){.normal = dv3_scale(plane.normal, -1), .offset = -plane.offset};
}

// Its length is twice the triangle's area.
static inline dv3 triangle_normal(dv3 a, dv3 b, dv3 c) { return dv3_cross(dv3_sub(b, a), dv3_sub(c, a)); }
static inline dv3 triangle_center(dv3 a, dv3 b, dv3 c) { return dv3_scale(dv3_add(dv3_add(a, b), c), 1.0 / 3); }

static inline dv3 closest_on_triangle(dv3 a, dv3 b, dv3 c, dv3 point) {
    const dv3 corners[4] = {a, b, c, a};
    dv3 normal = triangle_normal(a, b, c);
    dv3 best = a;
    double least = INFINITY;
    for (int edge = 0; edge < 3; edge++) {
        dv3 along = dv3_sub(corners[edge + 1], corners[edge]);
        dv3 offset = dv3_sub(point, corners[edge]);
        if (dv3_dot(dv3_cross(along, offset), normal) > 0) continue;
        double t = d_clamp(dv3_dot(offset, along) / (dv3_dot(along, along) + 1e-300), 0, 1);
        dv3 foot = dv3_add_scaled(corners[edge], along, t);
        double distance2 = dv3_dot(dv3_sub(point, foot), dv3_sub(point, foot));
        if (distance2 < least) {
            least = distance2;
            best = foot;
        }
    }
    if (least < INFINITY) return best;
    return dv3_add_scaled(point, normal, -dv3_dot(dv3_sub(point, a), normal) / dv3_dot(normal, normal));
}

// Point `index` of a low-discrepancy sequence in the unit square (Roberts' R2), computed in 32-bit fixed point.
static inline void sample_square(uint32_t index, double *u, double *v) {
    *u = (uint32_t)(0x80000000u + index * 0xc13fa9a9u) * 0x1p-32;
    *v = (uint32_t)(0x40000000u + index * 0x91e10da5u) * 0x1p-32;
}

static inline dv3 sample_triangle(uint32_t index, dv3 a, dv3 b, dv3 c) {
    double u, v;
    sample_square(index, &u, &v);
    if (u + v > 1) {
        u = 1 - u;
        v = 1 - v;
    }
    return dv3_add_scaled(dv3_lerp(a, b, u), dv3_sub(c, a), v);
}

// Sutherland-Hodgman clipping of a convex polygon to the inside of `plane`.
// Corners within `slack` of the plane count as on it. `out` needs
// room for one more corner, and gets no more than that. Returns the new count.
static inline uint32_t clip_polygon(const dv3 *corners, uint32_t count, dplane plane, double slack, dv3 *out) {
    assert(count >= 3);
    uint32_t kept = 0;
    dv3 from = corners[count - 1];
    double before = dplane_distance(plane, from);
    for (uint32_t k = 0; k < count; k++) {
        double now = dplane_distance(plane, corners[k]);
        bool crosses = (before < -slack && now > slack) || (before > slack && now < -slack);
        if (crosses && kept <= count) out[kept++] = dv3_lerp(from, corners[k], before / (before - now));
        if (now <= slack && kept <= count) out[kept++] = corners[k];
        from = corners[k];
        before = now;
    }
    return kept;
}

static inline dbox dbox_include(dbox box, dv3 p) {
    return (dbox){{d_min(box.low.x, p.x), d_min(box.low.y, p.y), d_min(box.low.z, p.z)},
                  {d_max(box.high.x, p.x), d_max(box.high.y, p.y), d_max(box.high.z, p.z)}};
}
static inline dbox dbox_of(const dv3 *points, uint32_t count) {
    dbox box = DBOX_EMPTY;
    for (uint32_t i = 0; i < count; i++) box = dbox_include(box, points[i]);
    return box;
}
static inline dv3 dbox_center(dbox box) { return dv3_lerp(box.low, box.high, 0.5); }
static inline double dbox_extent(dbox box) { return dv3_largest_abs(dv3_sub(box.high, box.low)); }
// The spacing of floats at the box's farthest corner.
static inline double dbox_float_step(dbox box) {
    return 0x1p-23 * d_max(dv3_largest_abs(box.low), dv3_largest_abs(box.high));
}
static inline bool dbox_contains(dbox box, dv3 p, double slack) {
    return p.x >= box.low.x - slack && p.y >= box.low.y - slack && p.z >= box.low.z - slack &&
           p.x <= box.high.x + slack && p.y <= box.high.y + slack && p.z <= box.high.z + slack;
}
static inline aabb dbox_round(dbox box) { return (aabb){v3_from(box.low), v3_from(box.high)}; }
