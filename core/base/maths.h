// Scalar vector maths. Only + - * / and sqrt appear here, so every platform gets the same bits.
#pragma once
#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define TUM_PI 3.14159265358979323846f

typedef struct {
    float x, y, z;
} v3;

// A point in the world. Everything relative to one is a v3.
typedef struct {
    double x, y, z;
} dv3;

typedef struct {
    float x, y, z, w;
} quat;

// Held as columns: for a rotation, the images of the three axes.
typedef struct {
    v3 x, y, z;
} m3;

typedef struct {
    v3 position;
    quat rotation;
} pose;

typedef struct {
    v3 low, high;
} aabb;

#define QUAT_IDENTITY ((quat){0, 0, 0, 1})
#define POSE_IDENTITY ((pose){{0, 0, 0}, {0, 0, 0, 1}})
#define AABB_EMPTY ((aabb){{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}})

// Unlike fminf and fmaxf, these inline, and treat signed zeros alike on every platform.
#if defined(__x86_64__) && !defined(__AVX__) && !defined(__clang__)
// These instructions are defined as the expressions below. Given a constant, GCC would compile those to a branch.
static inline float f_min(float a, float b) {
    __asm__("minss %1, %0" : "+x"(a) : "xm"(b));
    return a;
}
static inline float f_max(float a, float b) {
    __asm__("maxss %1, %0" : "+x"(a) : "xm"(b));
    return a;
}
#else
static inline float f_min(float a, float b) { return a < b ? a : b; }
static inline float f_max(float a, float b) { return a > b ? a : b; }
#endif
static inline float f_clamp(float a, float low, float high) { return f_min(f_max(a, low), high); }
static inline uint32_t u32_min(uint32_t a, uint32_t b) { return a < b ? a : b; }
static inline uint32_t u32_max(uint32_t a, uint32_t b) { return a > b ? a : b; }

// Stand-ins for libm's, whose results differ between platforms. Good to about 1e-15.
void tum_sincos(double angle, double *sine, double *cosine);
double tum_atan2(double y, double x);

static inline v3 v3_splat(float s) { return (v3){s, s, s}; }
static inline v3 v3_add(v3 a, v3 b) { return (v3){a.x + b.x, a.y + b.y, a.z + b.z}; }
static inline v3 v3_sub(v3 a, v3 b) { return (v3){a.x - b.x, a.y - b.y, a.z - b.z}; }
static inline v3 v3_mul(v3 a, v3 b) { return (v3){a.x * b.x, a.y * b.y, a.z * b.z}; }
static inline v3 v3_scale(v3 a, float s) { return (v3){a.x * s, a.y * s, a.z * s}; }
static inline v3 v3_add_scaled(v3 a, v3 b, float s) { return v3_add(a, v3_scale(b, s)); }
static inline v3 v3_neg(v3 a) { return (v3){-a.x, -a.y, -a.z}; }
static inline v3 v3_abs(v3 a) { return (v3){fabsf(a.x), fabsf(a.y), fabsf(a.z)}; }
static inline v3 v3_min(v3 a, v3 b) { return (v3){f_min(a.x, b.x), f_min(a.y, b.y), f_min(a.z, b.z)}; }
static inline v3 v3_max(v3 a, v3 b) { return (v3){f_max(a.x, b.x), f_max(a.y, b.y), f_max(a.z, b.z)}; }
static inline v3 v3_lerp(v3 a, v3 b, float t) { return v3_add_scaled(a, v3_sub(b, a), t); }
static inline float v3_dot(v3 a, v3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline float v3_length2(v3 a) { return v3_dot(a, a); }
static inline float v3_length(v3 a) { return sqrtf(v3_dot(a, a)); }
static inline float v3_largest(v3 a) { return f_max(a.x, f_max(a.y, a.z)); }
static inline float v3_smallest(v3 a) { return f_min(a.x, f_min(a.y, a.z)); }
// The sum of the magnitudes. It is NaN if any of them is, so one comparison checks a whole vector.
static inline float v3_norm1(v3 a) { return fabsf(a.x) + fabsf(a.y) + fabsf(a.z); }
static inline float v3_at(v3 a, int axis) {
    assert(axis >= 0 && axis < 3);
    if (axis == 0) return a.x;
    return axis == 1 ? a.y : a.z;
}
static inline bool v3_is_zero(v3 a) { return a.x == 0 && a.y == 0 && a.z == 0; }
static inline v3 v3_cross(v3 a, v3 b) {
    return (v3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
static inline v3 v3_normalize_or(v3 a, v3 fallback) {
    float length2 = v3_length2(a);
    return length2 > 1e-30f ? v3_scale(a, 1 / sqrtf(length2)) : fallback;
}
// A unit vector at right angles to the unit vector `n` (Duff and others, 2017).
static inline v3 v3_perpendicular(v3 n) {
    float sign = n.z < 0 ? -1.0f : 1.0f;
    float a = -1 / (sign + n.z);
    return (v3){1 + sign * n.x * n.x * a, sign * n.x * n.y * a, -sign * n.x};
}

static inline dv3 dv3_from(v3 a) { return (dv3){a.x, a.y, a.z}; }
static inline v3 v3_from(dv3 a) { return (v3){(float)a.x, (float)a.y, (float)a.z}; }
static inline dv3 dv3_add(dv3 a, dv3 b) { return (dv3){a.x + b.x, a.y + b.y, a.z + b.z}; }
static inline dv3 dv3_sub(dv3 a, dv3 b) { return (dv3){a.x - b.x, a.y - b.y, a.z - b.z}; }
static inline dv3 dv3_scale(dv3 a, double s) { return (dv3){a.x * s, a.y * s, a.z * s}; }
static inline double dv3_dot(dv3 a, dv3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline double dv3_length(dv3 a) { return sqrt(dv3_dot(a, a)); }
static inline dv3 dv3_cross(dv3 a, dv3 b) {
    return (dv3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
// Whether each coordinate is within `limit` of zero. False for NaN.
static inline bool dv3_is_within(dv3 a, double limit) {
    return fabs(a.x) <= limit && fabs(a.y) <= limit && fabs(a.z) <= limit;
}
// No longer than `limit`. A vector that is not finite has no direction to keep, and gives zero.
static inline dv3 dv3_clamp_length(dv3 a, double limit) {
    double length = dv3_length(a);
    if (length <= limit) return a;
    return isfinite(length) ? dv3_scale(a, limit / length) : (dv3){0, 0, 0};
}
static inline dv3 dv3_offset(dv3 a, v3 b) { return dv3_add(a, dv3_from(b)); }
// Where `a` is, seen from `origin`.
static inline v3 dv3_relative(dv3 a, dv3 origin) { return v3_from(dv3_sub(a, origin)); }

static inline v3 quat_vector(quat q) { return (v3){q.x, q.y, q.z}; }
static inline quat quat_conjugate(quat q) { return (quat){-q.x, -q.y, -q.z, q.w}; }
static inline float quat_dot(quat a, quat b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
static inline bool quat_is_unit(quat q) { return fabsf(quat_dot(q, q) - 1) < 1e-3f; } // false for NaN
static inline quat quat_normalize(quat q) {
    float s = 1 / sqrtf(quat_dot(q, q));
    return (quat){q.x * s, q.y * s, q.z * s, q.w * s};
}
// Rotates by `b`, then by `a`.
static inline quat quat_mul(quat a, quat b) {
    return (quat){(a.w * b.x + a.x * b.w) + (a.y * b.z - a.z * b.y), (a.w * b.y + a.y * b.w) + (a.z * b.x - a.x * b.z),
                  (a.w * b.z + a.z * b.w) + (a.x * b.y - a.y * b.x), (a.w * b.w - a.x * b.x) - (a.y * b.y + a.z * b.z)};
}
// With u the vector part of q, and t = 2 u x a, this is a + w t + u x t.
static inline v3 quat_rotate(quat q, v3 a) {
    v3 t = v3_scale(v3_cross(quat_vector(q), a), 2);
    return v3_add(v3_add_scaled(a, t, q.w), v3_cross(quat_vector(q), t));
}
static inline v3 quat_unrotate(quat q, v3 a) { return quat_rotate(quat_conjugate(q), a); }
// For tum_quat_from_rotation_vector.
quat tum_quat_from_large_turn(float x, float y, float z);
// A turn is a rotation vector: the axis times the angle in radians. With a = |turn|,
//     q = (turn sin(a/2) / a, cos(a/2)).
// Below half a radian, both come from their series in a/2.
static inline quat tum_quat_from_rotation_vector(v3 turn) {
    float angle2 = v3_length2(turn);
    if (!(angle2 < 0.25f)) return tum_quat_from_large_turn(turn.x, turn.y, turn.z);
    float x2 = angle2 * 0.25f;
    float scale = 0.5f - x2 * (1.0f / 12 - x2 * (1.0f / 240 - x2 * (1.0f / 10080)));
    float w = 1 - x2 * (0.5f - x2 * (1.0f / 24 - x2 * (1.0f / 720)));
    return (quat){turn.x * scale, turn.y * scale, turn.z * scale, w};
}
// The shortest turn that gives `q`.
v3 tum_quat_to_rotation_vector(quat q);
quat tum_quat_from_matrix(m3 rotation);

static inline m3 m3_from_quat(quat q) {
    float x2 = q.x + q.x;
    float y2 = q.y + q.y;
    float z2 = q.z + q.z;
    float xx = q.x * x2;
    float yy = q.y * y2;
    float zz = q.z * z2;
    float xy = q.x * y2;
    float xz = q.x * z2;
    float yz = q.y * z2;
    float wx = q.w * x2;
    float wy = q.w * y2;
    float wz = q.w * z2;
    return (m3){{1 - yy - zz, xy + wz, xz - wy}, {xy - wz, 1 - xx - zz, yz + wx}, {xz + wy, yz - wx, 1 - xx - yy}};
}
static inline v3 m3_apply(m3 m, v3 a) { return v3_add_scaled(v3_add_scaled(v3_scale(m.x, a.x), m.y, a.y), m.z, a.z); }
static inline v3 m3_apply_transposed(m3 m, v3 a) { return (v3){v3_dot(m.x, a), v3_dot(m.y, a), v3_dot(m.z, a)}; }
static inline m3 m3_abs(m3 m) { return (m3){v3_abs(m.x), v3_abs(m.y), v3_abs(m.z)}; }
static inline m3 m3_transpose(m3 m) {
    return (m3){{m.x.x, m.y.x, m.z.x}, {m.x.y, m.y.y, m.z.y}, {m.x.z, m.y.z, m.z.z}};
}

static inline v3 pose_apply(pose p, v3 point) { return v3_add(p.position, quat_rotate(p.rotation, point)); }
static inline v3 pose_unapply(pose p, v3 point) { return quat_unrotate(p.rotation, v3_sub(point, p.position)); }
static inline pose pose_mul(pose outer, pose inner) {
    return (pose){pose_apply(outer, inner.position), quat_mul(outer.rotation, inner.rotation)};
}
// `p` in the coordinates of `frame`.
static inline pose pose_relative(pose p, pose frame) {
    return (pose){pose_unapply(frame, p.position), quat_mul(quat_conjugate(frame.rotation), p.rotation)};
}

static inline aabb aabb_around(v3 center, v3 half) { return (aabb){v3_sub(center, half), v3_add(center, half)}; }
static inline aabb aabb_union(aabb a, aabb b) { return (aabb){v3_min(a.low, b.low), v3_max(a.high, b.high)}; }
static inline aabb aabb_include(aabb a, v3 point) { return (aabb){v3_min(a.low, point), v3_max(a.high, point)}; }
static inline aabb aabb_grow(aabb a, float by) {
    return (aabb){v3_sub(a.low, v3_splat(by)), v3_add(a.high, v3_splat(by))};
}
static inline v3 aabb_center(aabb a) { return v3_scale(v3_add(a.low, a.high), 0.5f); }
static inline v3 aabb_half(aabb a) { return v3_scale(v3_sub(a.high, a.low), 0.5f); }
static inline bool aabb_overlap(aabb a, aabb b) {
    return (a.low.x <= b.high.x) & (b.low.x <= a.high.x) & (a.low.y <= b.high.y) & (b.low.y <= a.high.y) &
           (a.low.z <= b.high.z) & (b.low.z <= a.high.z);
}
static inline aabb aabb_transform(aabb a, pose p) {
    return aabb_around(pose_apply(p, aabb_center(a)), m3_apply(m3_abs(m3_from_quat(p.rotation)), aabb_half(a)));
}
