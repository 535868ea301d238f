// Eight convex subshapes, one in each lane, and the stages that collide_lanes.c takes them through. Each is the
// counterpart of something in subshape.h, closest_points.h, advancement.h or clipping.h, where the method is derived.
#pragma once
#include "core/collision/closest_points.h"
#include "core/collision/collider_bundle.h"
#include "core/collision/patch.h"

typedef struct {
    wm3 axes;
    w3 position, center, mass_center;
} tum_pose_bundle;

// As tum_subshape. A plane has been cropped, and so is a box.
typedef struct {
    const tum_convex *hulls[LANES];
    const v3 *vertices[LANES]; // as tum_shape_core has them
    uint32_t hull_lanes;
    wmask is_sphere, is_rounded, is_box, is_hull;
    wf type; // a tum_shape_type
    wmask vertex_count;
    wf radius, inner_radius, outer_radius, angular_bound;
    w3 half, travel, turn;
    tum_pose_bundle at;
} tum_subshape_bundle;

// As tum_closest_points. The vertices are known only for hulls.
typedef struct {
    w3 normal, point;
    wf distance;
    wmask vertex_a, vertex_b;
} tum_closest_bundle;

// Clipping gives up to two points for each of four edges and one for each of four corners. The closest point follows.
enum { TUM_CLIPPED_POINTS = 12 };

// Points that may go into a patch.
typedef struct {
    uint32_t count;
    struct {
        w3 position;
        wf separation, least_separation;
        wmask is_kept;
    } points[TUM_CLIPPED_POINTS + 1];
} tum_patch_bundle;

// Finds the closest points in `lanes`, and leaves the others as they are. Where the two stay more than `margin` apart
// through the tick it may give only an axis that shows so, and their separation along it.
TUM_KERNEL(void, tum_find_closest_bundle, const tum_subshape_bundle *a, const tum_subshape_bundle *b, const wf *margin,
           tum_pair_hint *const hints[LANES], uint32_t lanes, tum_closest_bundle *closest);

// Fills `patch` with TUM_CLIPPED_POINTS points, of which it keeps none outside `lanes`. Returns the lanes that it can't
// clip: those with a face of more than four corners, or with capsules that lie side by side.
TUM_KERNEL(uint32_t, tum_clip_face_bundle, const tum_subshape_bundle *a, const tum_subshape_bundle *b,
           const tum_closest_bundle *closest, const wf *slop, uint32_t lanes, tum_patch_bundle *patch);

// ---- Small helpers

LANE_INLINE wmask wmask_select(wmask when, wmask then, wmask otherwise) {
    return (wmask)wf_select(when, (wf)then, (wf)otherwise);
}

// `a`, negated where the sign bit of `signs` is set.
LANE_INLINE wf wf_flip_sign(wf a, wmask signs) { return (wf)((wmask)a ^ (signs & INT32_MIN)); }
LANE_INLINE w3 w3_negate_where(wmask when, w3 a) {
    return (w3){wf_flip_sign(a.x, when), wf_flip_sign(a.y, when), wf_flip_sign(a.z, when)};
}

LANE_INLINE vec vec_in_lane(const w3 *a, uint32_t lane) { return vec_from(w3_lane(a, lane)); }

LANE_INLINE void take_closest(wmask when, const tum_closest_bundle *from, tum_closest_bundle *to) {
    to->normal = w3_select(when, from->normal, to->normal);
    to->point = w3_select(when, from->point, to->point);
    to->distance = wf_select(when, from->distance, to->distance);
    to->vertex_a = wmask_select(when, from->vertex_a, to->vertex_a);
    to->vertex_b = wmask_select(when, from->vertex_b, to->vertex_b);
}

// ---- Geometry

LANE_INLINE w3 to_local(const tum_subshape_bundle *s, w3 point) {
    return wm3_apply_transposed(s->at.axes, w3_sub(point, s->at.position));
}

LANE_INLINE w3 from_local(const tum_subshape_bundle *s, w3 point) {
    return w3_add(s->at.position, wm3_apply(s->at.axes, point));
}

// As tum_effective_turn. A sphere's core is a point, so it doesn't matter what that is given.
LANE_INLINE w3 effective_turn(const tum_subshape_bundle *s) {
    return w3_add_scaled(s->turn, s->at.axes.y, -wf_keep(s->is_rounded, w3_dot(s->turn, s->at.axes.y)));
}

// As tum_approach_bound_along.
LANE_INLINE wf approach_bound_along(const tum_subshape_bundle *a, const tum_subshape_bundle *b, w3 normal) {
    return w3_dot(w3_sub(b->travel, a->travel), normal) + (a->angular_bound + b->angular_bound);
}

// The axis along which `size` is greatest, as 1 there and 0 along the others. A tie goes to y, and then to x.
LANE_INLINE w3 greatest_axis(w3 size) {
    wmask is_y = wf_at_most(wf_max(size.x, size.z), size.y);
    wmask is_x = ~is_y & wf_at_most(size.z, size.x);
    wf one = wf_splat(1);
    return (w3){wf_keep(is_x, one), wf_keep(is_y, one), wf_keep(~(is_x | is_y), one)};
}

// `a`, with each part negated where that of `signs` is negative.
LANE_INLINE w3 with_signs_of(w3 a, w3 signs) {
    return (w3){wf_flip_sign(a.x, (wmask)signs.x), wf_flip_sign(a.y, (wmask)signs.y),
                wf_flip_sign(a.z, (wmask)signs.z)};
}

// The core's support point, in `lanes`. It and the direction are in world axes. For a hull, `vertex` gets its index.
TUM_KERNEL(void, tum_support_bundle, const tum_subshape_bundle *s, const w3 *direction, uint32_t lanes, w3 *point,
           wmask *vertex);
