// Vector maths on a body in each lane: maths.h's v3 and quat become w3 and wquat.
#pragma once
#include "core/base/lanes.h"

typedef struct {
    wf x, y, z;
} w3;

typedef wf4 wquat;

typedef struct {
    w3 x, y, z; // columns
} wm3;

// A symmetric matrix.
typedef struct {
    wf xx, yy, zz, xy, xz, yz;
} wsym;

#define W3_ZERO ((w3){WF_ZERO, WF_ZERO, WF_ZERO})

LANE_INLINE w3 w3_splat(v3 a) { return (w3){wf_splat(a.x), wf_splat(a.y), wf_splat(a.z)}; }
LANE_INLINE w3 w3_of(wf4 a) { return (w3){a.x, a.y, a.z}; }
LANE_INLINE wf4 w3_with(w3 a, wf w) { return (wf4){a.x, a.y, a.z, w}; }
LANE_INLINE wf w3_at(w3 a, int axis) { return axis == 0 ? a.x : axis == 1 ? a.y : a.z; }
LANE_INLINE v3 w3_lane(const w3 *a, uint32_t lane) { return (v3){a->x[lane], a->y[lane], a->z[lane]}; }
LANE_INLINE void w3_set_lane(w3 *a, uint32_t lane, v3 value) {
    a->x[lane] = value.x;
    a->y[lane] = value.y;
    a->z[lane] = value.z;
}

LANE_INLINE w3 w3_add(w3 a, w3 b) { return (w3){a.x + b.x, a.y + b.y, a.z + b.z}; }
LANE_INLINE w3 w3_sub(w3 a, w3 b) { return (w3){a.x - b.x, a.y - b.y, a.z - b.z}; }
LANE_INLINE w3 w3_mul(w3 a, w3 b) { return (w3){a.x * b.x, a.y * b.y, a.z * b.z}; }
LANE_INLINE w3 w3_div(w3 a, w3 b) { return (w3){a.x / b.x, a.y / b.y, a.z / b.z}; }
LANE_INLINE w3 w3_scale(w3 a, wf s) { return (w3){a.x * s, a.y * s, a.z * s}; }
LANE_INLINE w3 w3_times(w3 a, float s) { return w3_scale(a, wf_splat(s)); }
LANE_INLINE w3 w3_add_scaled(w3 a, w3 b, wf s) { return w3_add(a, w3_scale(b, s)); }
LANE_INLINE w3 w3_neg(w3 a) { return (w3){-a.x, -a.y, -a.z}; }
LANE_INLINE w3 w3_abs(w3 a) { return (w3){wf_abs(a.x), wf_abs(a.y), wf_abs(a.z)}; }
LANE_INLINE w3 w3_min(w3 a, w3 b) { return (w3){wf_min(a.x, b.x), wf_min(a.y, b.y), wf_min(a.z, b.z)}; }
LANE_INLINE w3 w3_max(w3 a, w3 b) { return (w3){wf_max(a.x, b.x), wf_max(a.y, b.y), wf_max(a.z, b.z)}; }
LANE_INLINE w3 w3_uniform(wf s) { return (w3){s, s, s}; }
LANE_INLINE wf w3_sum(w3 a) { return a.x + a.y + a.z; }
LANE_INLINE wf w3_largest(w3 a) { return wf_max(a.x, wf_max(a.y, a.z)); }
LANE_INLINE wf w3_smallest(w3 a) { return wf_min(a.x, wf_min(a.y, a.z)); }
LANE_INLINE wf w3_dot(w3 a, w3 b) { return w3_sum(w3_mul(a, b)); }
LANE_INLINE wf w3_length2(w3 a) { return w3_dot(a, a); }
LANE_INLINE wf w3_length(w3 a) { return wf_sqrt(w3_dot(a, a)); }
LANE_INLINE w3 w3_cross(w3 a, w3 b) {
    return (w3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
LANE_INLINE w3 w3_keep(wmask when, w3 a) { return (w3){wf_keep(when, a.x), wf_keep(when, a.y), wf_keep(when, a.z)}; }
LANE_INLINE w3 w3_select(wmask when, w3 a, w3 b) {
    return (w3){wf_select(when, a.x, b.x), wf_select(when, a.y, b.y), wf_select(when, a.z, b.z)};
}
// As v3_perpendicular.
LANE_INLINE w3 w3_perpendicular(w3 n) {
    wf sign = wf_select(wf_less(n.z, WF_ZERO), wf_splat(-1), wf_splat(1));
    wf a = -1 / (sign + n.z);
    return (w3){1 + sign * n.x * n.x * a, sign * n.x * n.y * a, -sign * n.x};
}

LANE_INLINE quat wquat_lane(const wquat *q, uint32_t lane) {
    return (quat){q->x[lane], q->y[lane], q->z[lane], q->w[lane]};
}
LANE_INLINE void wquat_set_lane(wquat *q, uint32_t lane, quat value) {
    q->x[lane] = value.x;
    q->y[lane] = value.y;
    q->z[lane] = value.z;
    q->w[lane] = value.w;
}
LANE_INLINE wquat wquat_conjugate(wquat q) { return (wquat){-q.x, -q.y, -q.z, q.w}; }
LANE_INLINE wquat wquat_select(wmask when, wquat a, wquat b) {
    return w3_with(w3_select(when, w3_of(a), w3_of(b)), wf_select(when, a.w, b.w));
}
LANE_INLINE wquat wquat_mul(wquat a, wquat b) {
    return (wquat){(a.w * b.x + a.x * b.w) + (a.y * b.z - a.z * b.y), (a.w * b.y + a.y * b.w) + (a.z * b.x - a.x * b.z),
                   (a.w * b.z + a.z * b.w) + (a.x * b.y - a.y * b.x),
                   (a.w * b.w - a.x * b.x) - (a.y * b.y + a.z * b.z)};
}
// One Newton step for 1 / sqrt(q . q) from 1, which is enough for a quaternion that only rounding has disturbed.
LANE_INLINE wquat wquat_renormalize(wquat q) {
    wf s = 1.5f - 0.5f * ((q.x * q.x + q.y * q.y) + (q.z * q.z + q.w * q.w));
    return (wquat){q.x * s, q.y * s, q.z * s, q.w * s};
}
LANE_INLINE w3 wquat_rotate(wquat q, w3 a) {
    w3 t = w3_cross(w3_of(q), a);
    t = w3_add(t, t);
    return w3_add(w3_add_scaled(a, t, q.w), w3_cross(w3_of(q), t));
}
LANE_INLINE w3 wquat_unrotate(wquat q, w3 a) { return wquat_rotate(wquat_conjugate(q), a); }

LANE_INLINE wm3 wm3_from_quat(wquat q) {
    wf x2 = q.x + q.x;
    wf y2 = q.y + q.y;
    wf z2 = q.z + q.z;
    wf xx = q.x * x2;
    wf yy = q.y * y2;
    wf zz = q.z * z2;
    wf xy = q.x * y2;
    wf xz = q.x * z2;
    wf yz = q.y * z2;
    wf wx = q.w * x2;
    wf wy = q.w * y2;
    wf wz = q.w * z2;
    return (wm3){{1 - yy - zz, xy + wz, xz - wy}, {xy - wz, 1 - xx - zz, yz + wx}, {xz + wy, yz - wx, 1 - xx - yy}};
}
LANE_INLINE w3 wm3_apply(wm3 m, w3 a) { return w3_add_scaled(w3_add_scaled(w3_scale(m.x, a.x), m.y, a.y), m.z, a.z); }
LANE_INLINE w3 wm3_apply_transposed(wm3 m, w3 a) { return (w3){w3_dot(m.x, a), w3_dot(m.y, a), w3_dot(m.z, a)}; }
LANE_INLINE wm3 wm3_abs(wm3 m) { return (wm3){w3_abs(m.x), w3_abs(m.y), w3_abs(m.z)}; }

LANE_INLINE w3 wsym_apply(wsym m, w3 a) {
    return (w3){m.xx * a.x + m.xy * a.y + m.xz * a.z, m.xy * a.x + m.yy * a.y + m.yz * a.z,
                m.xz * a.x + m.yz * a.y + m.zz * a.z};
}
LANE_INLINE wsym wsym_select(wmask when, wsym a, wsym b) {
    return (wsym){.xx = wf_select(when, a.xx, b.xx),
                  .yy = wf_select(when, a.yy, b.yy),
                  .zz = wf_select(when, a.zz, b.zz),
                  .xy = wf_select(when, a.xy, b.xy),
                  .xz = wf_select(when, a.xz, b.xz),
                  .yz = wf_select(when, a.yz, b.yz)};
}
// R diag(d) R^T.
LANE_INLINE wsym wsym_rotated(wm3 r, w3 d) {
    w3 x = w3_scale(r.x, d.x);
    w3 y = w3_scale(r.y, d.y);
    w3 z = w3_scale(r.z, d.z);
    return (wsym){x.x * r.x.x + y.x * r.y.x + z.x * r.z.x, x.y * r.x.y + y.y * r.y.y + z.y * r.z.y,
                  x.z * r.x.z + y.z * r.y.z + z.z * r.z.z, x.x * r.x.y + y.x * r.y.y + z.x * r.z.y,
                  x.x * r.x.z + y.x * r.y.z + z.x * r.z.z, x.y * r.x.z + y.y * r.y.z + z.y * r.z.z};
}

// As tum_atan2, with one halving and a shorter series. Good to about 2e-7 rad.
LANE_INLINE wf wf_atan2(wf y, wf x) {
    wf ax = wf_abs(x);
    wf ay = wf_abs(y);
    wf t = wf_min(ax, ay) * wf_inverse_or_zero(wf_max(ax, ay));
    t /= 1 + wf_sqrt(1 + t * t); // halves the angle, so that the series converges
    wf t2 = t * t;
    wf sum = wf_splat(1.0f / 15);
    UNROLLED for (int k = 13; k > 0; k -= 2) sum = 1.0f / (float)k - t2 * sum;
    wf angle = 2 * t * sum;
    angle = wf_select(wf_less(ax, ay), TUM_PI / 2 - angle, angle);
    angle = wf_select(wf_less(x, WF_ZERO), TUM_PI - angle, angle);
    return wf_select(wf_less(y, WF_ZERO), -angle, angle);
}
