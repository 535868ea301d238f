// The stages of collide.c, in lanes.
#include "core/collision/reduction.h"
#include "core/collision/subshape_bundle.h"

enum { MOST_STEPS = 24 };                // of advancement; a lane that needs more is left to tum_advance
static const float MOST_TURN = 1.5f;     // rad: the series in turned_by is exact to a float up to here
static const float MOST_SIZE_RATIO = 16; // past this, floats are too coarse for GJK on the larger one's vertices

// One call of tum_collide_bundle.
typedef struct {
    tum_subshape_bundle a, b;
    tum_closest_bundle closest;
    wf margin, slop;
    wf time;       // for which the contact is made
    wmask touches; // at the start or later in the tick
} collision;

// ---- Subshapes

LANE_INLINE void set_angular_bound(tum_subshape_bundle *s) {
    s->angular_bound = w3_length(effective_turn(s)) * (s->outer_radius - s->radius) +
                       w3_length(w3_cross(s->turn, w3_sub(s->at.center, s->at.mass_center)));
}

LANE_INLINE wmask has_type(wf types, tum_shape_type type) {
    return wf_less(wf_abs(types - (float)type), wf_splat(0.5f));
}

// GCC would copy the struct in 16-byte halves, and a load of a whole vector from those stalls.
LANE_INLINE w3 by_vectors(const w3 *a) { return (w3){a->x, a->y, a->z}; }

static void make_subshapes(const tum_collider_bundle *collider, tum_subshape_bundle *s) {
    void *const *shapes = (void *const *)collider->shapes;
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        assert(tum_fits_in_lane(collider->shapes[lane]));
        s->hulls[lane] = collider->shapes[lane]->convex;
        s->vertices[lane] = collider->shapes[lane]->core.vertices;
    }
    wf4 half = wf_gather(shapes, offsetof(tum_shape, core.half));
    wf4 center = wf_gather(shapes, offsetof(tum_shape, core.center));
    wf4 rest = wf_gather(shapes, offsetof(tum_shape, core.inner_radius));
    s->half = w3_of(half);
    s->radius = half.w;
    s->outer_radius = center.w;
    s->inner_radius = rest.x;
    s->type = rest.y;
    s->vertex_count = (wmask)rest.z;

    s->is_sphere = has_type(s->type, TUM_SPHERE);
    s->is_rounded = s->is_sphere | has_type(s->type, TUM_CAPSULE);
    s->is_box = has_type(s->type, TUM_BOX);
    s->is_hull = has_type(s->type, TUM_HULL);
    s->hull_lanes = wmask_bits(s->is_hull);
    s->travel = by_vectors(&collider->travel);
    s->turn = by_vectors(&collider->turn);
    s->at.axes = wm3_from_quat(collider->rotation);
    s->at.position = by_vectors(&collider->position);
    s->at.center = from_local(s, w3_of(center));
    s->at.mass_center = by_vectors(&collider->center);
    set_angular_bound(s);
}

// As tum_crop_if_large, and likewise for a plane's half space.
LANE_INLINE void crop_large_boxes(tum_subshape_bundle *box, const tum_subshape_bundle *other, wf margin) {
    wmask is_plane = has_type(box->type, TUM_PLANE);
    wmask is_large = is_plane | (box->is_box & wf_at_most(8 * other->outer_radius, box->outer_radius));
    if (!wmask_bits(is_large)) return;

    w3 bottom = w3_neg(box->half);
    w3 top = {box->half.x, wf_keep(~is_plane, box->half.y), box->half.z};
    w3 at = to_local(box, other->at.center);
    wf travel = w3_length(w3_sub(other->travel, box->travel));
    wf reach = 2 * other->outer_radius + 4 * margin + travel + other->angular_bound;
    reach += w3_length(box->turn) * (w3_length(w3_sub(other->at.center, box->at.mass_center)) + reach);
    reach += wf_max(w3_smallest(w3_min(w3_sub(top, at), w3_sub(at, bottom))), WF_ZERO);

    // The new bounds are measured from `other`, near which floats are precise.
    w3 nearest = w3_sub(w3_min(w3_max(at, bottom), top), at);
    w3 low = w3_max(w3_sub(nearest, w3_uniform(reach)), w3_sub(bottom, at));
    w3 high = w3_min(w3_add(nearest, w3_uniform(reach)), w3_sub(top, at));
    w3 half = w3_times(w3_sub(high, low), 0.5f);
    w3 center = w3_add(other->at.center, wm3_apply(box->at.axes, w3_times(w3_add(low, high), 0.5f)));

    box->is_box |= is_plane;
    box->type = wf_select(is_plane, wf_splat(TUM_BOX), box->type);
    box->half = w3_select(is_large, half, box->half);
    box->at.center = w3_select(is_large, center, box->at.center);
    box->at.position = w3_select(is_large, center, box->at.position);
    box->inner_radius = wf_select(is_large, w3_smallest(half), box->inner_radius);
    box->outer_radius = wf_select(is_large, w3_length(half), box->outer_radius);
    set_angular_bound(box);
}

// ---- Advancement

// As rise_by_rotation, in `lanes`.
LANE_INLINE wf rise_by_rotation(const tum_subshape_bundle *s, w3 normal, w3 top, wf interval, uint32_t lanes) {
    wmask rotates = wf_positive(s->angular_bound);
    lanes &= wmask_bits(rotates);
    if (!lanes) return WF_ZERO;
    w3 tilt = w3_scale(w3_cross(normal, effective_turn(s)), interval);
    w3 direction = w3_add(normal, tilt);
    w3 highest;
    wmask vertex;
    TUM_LANES(tum_support_bundle)(s, &direction, lanes, &highest, &vertex);
    wf rise = w3_dot(normal, w3_sub(highest, top)) + s->radius + w3_dot(tilt, w3_sub(highest, s->at.center)) +
              interval * w3_dot(normal, w3_cross(s->turn, w3_sub(s->at.center, s->at.mass_center)));
    return wf_keep(rotates, rise);
}

// Within an interval, the separation falls by no more than rate t + acceleration t^2 / 2.
typedef struct {
    wf rate, acceleration;
} approach;

static void bound_approach(const collision *c, const wf *interval, uint32_t lanes, approach *out) {
    const tum_subshape_bundle *a = &c->a;
    const tum_subshape_bundle *b = &c->b;
    w3 n = c->closest.normal;
    w3 on_a = w3_add_scaled(c->closest.point, n, c->closest.distance);
    wf rise = rise_by_rotation(a, w3_neg(n), on_a, *interval, lanes) +
              rise_by_rotation(b, n, c->closest.point, *interval, lanes);
    out->rate = w3_dot(w3_sub(b->travel, a->travel), n) + rise / *interval;
    wf acceleration =
        w3_length(w3_cross(n, a->turn)) * a->angular_bound + w3_length(w3_cross(n, b->turn)) * b->angular_bound;
    out->acceleration = wf_max(acceleration - 2 * TUM_IGNORED_BEND * c->margin, WF_ZERO);
}

LANE_INLINE wf time_to_cover(approach bound, wf distance, wf interval) {
    wf root = wf_sqrt(bound.rate * bound.rate + 2 * bound.acceleration * distance);
    wf time = wf_select(wf_positive(bound.rate), 2 * distance / (bound.rate + root),
                        (root - bound.rate) / bound.acceleration);
    wmask falls_short = wf_at_most(interval * (bound.rate + 0.5f * bound.acceleration * interval), distance);
    return wf_select(falls_short, interval, time);
}

// The rotation by a vector, from the series for the sine and the cosine of half its length.
LANE_INLINE wm3 turned_by(w3 turn) {
    wf x2 = 0.25f * w3_length2(turn);
    wf sinc = wf_splat(1);
    wf cosine = wf_splat(1);
    UNROLLED for (int k = 8; k > 0; k -= 2) {
        sinc = 1 - x2 * (1.0f / (float)(k * (k + 1))) * sinc;
        cosine = 1 - x2 * (1.0f / (float)(k * (k - 1))) * cosine;
    }
    return wm3_from_quat(w3_with(w3_scale(turn, 0.5f * sinc), cosine));
}

// As tum_move_subshape. A lane whose time is 0 gets the pose that it started with.
static void move_subshapes(tum_subshape_bundle *s, const tum_pose_bundle *start, const wf *time,
                           const w3 *frame_travel) {
    wmask rotates = wf_positive(s->angular_bound) & wf_positive(*time);
    wm3 rotation = turned_by(w3_keep(rotates, w3_scale(s->turn, *time)));
    w3 shift = w3_scale(w3_sub(s->travel, *frame_travel), *time);
    w3 position = w3_add(start->mass_center, wm3_apply(rotation, w3_sub(start->position, start->mass_center)));
    w3 center = w3_add(start->mass_center, wm3_apply(rotation, w3_sub(start->center, start->mass_center)));
    s->at.axes = (wm3){wm3_apply(rotation, start->axes.x), wm3_apply(rotation, start->axes.y),
                       wm3_apply(rotation, start->axes.z)};
    s->at.position = w3_add(w3_select(rotates, position, start->position), shift);
    s->at.center = w3_add(w3_select(rotates, center, start->center), shift);
    s->at.mass_center = w3_add(start->mass_center, shift);
}

// As tum_advance, to within the slop of touching. Returns the lanes that it gave up on.
static uint32_t advance(collision *c, const tum_pose_bundle start[2], tum_pair_hint *const hints[LANES],
                        uint32_t lanes) {
    tum_pair_hint copies[LANES];
    tum_pair_hint *later_hints[LANES];
    for (uint32_t lane = 0; lane < LANES; lane++) {
        copies[lane] = *hints[lane];
        later_hints[lane] = &copies[lane];
    }
    const wf exactly = wf_splat(INFINITY);
    wmask rotates = wf_positive(c->a.angular_bound + c->b.angular_bound);
    wf interval = wf_splat(1);
    c->touches |= wmask_from_bits(lanes);

    for (uint32_t steps = 0; lanes && steps < MOST_STEPS; steps++) {
        wf time_left = 1 - c->time;
        wf covered = wf_min(interval, time_left);
        approach bound;
        bound_approach(c, &covered, lanes, &bound);
        wf step = time_to_cover(bound, c->closest.distance - 0.25f * c->slop, covered);
        wmask misses = wmask_from_bits(lanes) & (wf_at_most(time_left, step) | wf_at_most(time_left, WF_ZERO));
        c->touches &= ~misses;
        lanes &= wmask_bits(~misses & wf_less(c->time, c->time + step));
        if (!lanes) break;

        interval = wf_select(rotates, wf_select(wf_less(step, interval), 2 * step, 4 * step), interval);
        c->time += wf_keep(wmask_from_bits(lanes), step);
        move_subshapes(&c->a, &start[0], &c->time, &c->a.travel);
        move_subshapes(&c->b, &start[1], &c->time, &c->a.travel);
        TUM_LANES(tum_find_closest_bundle)(&c->a, &c->b, &exactly, later_hints, lanes, &c->closest);
        lanes &= wmask_bits(wf_less(0.75f * c->slop, c->closest.distance));
    }
    return lanes;
}

LANE_INLINE wmask turns_too_fast(const tum_subshape_bundle *s) {
    return wf_positive(s->angular_bound) & wf_less(wf_splat(MOST_TURN * MOST_TURN), w3_length2(s->turn));
}

// As add_swept_contact, up to the choice of the contact's time. Returns the lanes that stay apart after all.
static uint32_t sweep(collision *c, tum_pair_hint *const hints[LANES], uint32_t lanes, tum_manifold_bundle *out) {
    const tum_pose_bundle start[2] = {c->a.at, c->b.at};
    const tum_closest_bundle at_start = c->closest;
    out->unsupported |= advance(c, start, hints, lanes);

    wf closing = wf_max(approach_bound_along(&c->a, &c->b, c->closest.normal), WF_ZERO);
    uint32_t apart = lanes & wmask_bits(wf_less(c->margin, c->closest.distance - (1 - c->time) * closing));
    wmask start_will_do = wf_at_most(at_start.distance, c->margin) &
                          wf_less(wf_splat(TUM_SAME_PLANE), w3_dot(c->closest.normal, at_start.normal)) &
                          wf_at_most(c->a.angular_bound + c->b.angular_bound, 2 * c->margin);
    c->time = wf_keep(~start_will_do, c->time);
    take_closest(start_will_do, &at_start, &c->closest);
    move_subshapes(&c->a, &start[0], &c->time, &c->a.travel);
    move_subshapes(&c->b, &start[1], &c->time, &c->a.travel);
    return apart;
}

// ---- From closest points to a manifold

// As tum_include_closest_point, once the points that are too far have been dropped.
LANE_INLINE void include_closest_point(const collision *c, uint32_t lanes, tum_patch_bundle *patch) {
    const tum_closest_bundle *closest = &c->closest;
    wf most = c->margin + wf_max(approach_bound_along(&c->a, &c->b, closest->normal), WF_ZERO);
    wf enough = closest->distance + 0.1f * c->slop;
    wmask has_it = {0};
    for (uint32_t k = 0; k < patch->count; k++) {
        patch->points[k].is_kept &= wf_less(patch->points[k].separation, most);
        patch->points[k].separation = wf_max(patch->points[k].separation, closest->distance);
        has_it |= patch->points[k].is_kept & wf_less(patch->points[k].separation, enough);
    }
    patch->points[patch->count].position = w3_add_scaled(closest->point, closest->normal, 0.5f * closest->distance);
    patch->points[patch->count].separation = closest->distance;
    patch->points[patch->count].is_kept = wmask_from_bits(lanes) & ~has_it;
    patch->count++;
}

// As linearise. The last four points that are kept go into the manifold, in order, and all are counted.
LANE_INLINE void linearise(const collision *c, tum_patch_bundle *patch, tum_manifold_bundle *out) {
    w3 n = c->closest.normal;
    w3 gradient_b = w3_cross(n, c->b.turn);
    w3 gradient = w3_sub(w3_cross(n, c->a.turn), gradient_b);
    wf rate_at_center = w3_dot(n, w3_sub(c->a.travel, c->b.travel)) - w3_dot(gradient_b, out->offset);
    wf clear = wf_select(c->touches, wf_splat(-INFINITY), TUM_MISS_CLEARANCE * c->slop);

    for (uint32_t k = patch->count; k-- > 0;) {
        w3 arm = w3_sub(patch->points[k].position, c->a.at.mass_center);
        wf now = patch->points[k].separation;
        wf rate = rate_at_center + w3_dot(gradient, arm);
        wf start = now - c->time * rate;
        wf end = start + rate;
        wf least = wf_min(now, end);
        wmask is_kept = patch->points[k].is_kept & wf_at_most(clear, wf_min(start, end)) & wf_at_most(least, c->margin);
        start = wf_max(start, now);
        patch->points[k].position = arm;
        patch->points[k].separation = start;
        patch->points[k].least_separation = least;
        patch->points[k].is_kept = is_kept;

        out->count += wf_keep(is_kept, wf_splat(1));
        UNROLLED for (int i = TUM_MANIFOLD_POINTS - 1; i > 0; i--) {
            out->points[i] = wquat_select(is_kept, out->points[i - 1], out->points[i]);
        }
        out->points[0] = wquat_select(is_kept, w3_with(arm, start), out->points[0]);
    }
}

static void reduce_lane(const collision *c, const tum_patch_bundle *patch, uint32_t lane, tum_manifold_bundle *out) {
    tum_patch_point points[TUM_CLIPPED_POINTS + 1];
    uint32_t count = 0;
    for (uint32_t k = 0; k < patch->count; k++) {
        points[count] = (tum_patch_point){.position = vec_in_lane(&patch->points[k].position, lane),
                                          .separation = patch->points[k].separation[lane],
                                          .least_separation = patch->points[k].least_separation[lane]};
        count += patch->points[k].is_kept[lane] & 1;
    }
    tum_tolerances tolerances = {.margin = c->margin[lane], .slop = c->slop[lane]};
    count = tum_reduce_points(points, count, vec_in_lane(&out->normal, lane), tolerances);
    out->count[lane] = (float)count;
    for (uint32_t k = 0; k < TUM_MANIFOLD_POINTS; k++) {
        tum_patch_point point = k < count ? points[k] : (tum_patch_point){0};
        wquat_set_lane(&out->points[k], lane,
                       (quat){point.position[0], point.position[1], point.position[2], point.separation});
    }
}

static void add_manifolds(const collision *c, uint32_t lanes, tum_manifold_bundle *out) {
    tum_patch_bundle patch;
    patch.count = 0;
    uint32_t with_faces = lanes & ~wmask_bits(c->a.is_sphere | c->b.is_sphere);
    if (with_faces)
        out->unsupported |= TUM_LANES(tum_clip_face_bundle)(&c->a, &c->b, &c->closest, &c->slop, with_faces, &patch);
    include_closest_point(c, lanes, &patch);

    out->normal = c->closest.normal;
    out->offset = w3_sub(c->a.at.mass_center, c->b.at.mass_center);
    linearise(c, &patch, out);
    uint32_t too_many = wmask_bits(wf_less(wf_splat(TUM_MANIFOLD_POINTS), out->count)) & ~out->unsupported;
    FOR_EACH_LANE(lane, too_many) { reduce_lane(c, &patch, lane, out); }
}

// ---- The whole

// As is_squarely_on_box, for b.
LANE_INLINE wmask is_squarely_on_box(const collision *c) {
    w3 axis = w3_abs(wm3_apply_transposed(c->b.at.axes, c->closest.normal));
    w3 outside = w3_sub(w3_abs(to_local(&c->b, c->a.at.center)), c->b.half);
    wmask x = wf_positive(outside.x);
    wmask y = wf_positive(outside.y);
    wmask z = wf_positive(outside.z);
    wf tiny = wf_splat(1e-5f);
    wmask differs = (x ^ wf_less(tiny, axis.x)) | (y ^ wf_less(tiny, axis.y)) | (z ^ wf_less(tiny, axis.z));
    return c->b.is_box & ~differs & (x ^ y ^ z) & ~(x & y);
}

// The lanes that come within the margin, and those among them whose motion would cross the plane at the start.
typedef struct {
    uint32_t near, crossing;
} sorted_lanes;

// As collide_subshapes tells them.
LANE_INLINE sorted_lanes sort_lanes(collision *c, uint32_t lanes) {
    wf distance = c->closest.distance;
    wf clear = TUM_MISS_CLEARANCE * c->slop;
    c->touches = wf_at_most(distance, c->slop);
    wf end = distance - approach_bound_along(&c->a, &c->b, c->closest.normal);
    wmask matters = ~c->touches & (wf_less(end, clear) | (wf_less(c->margin, distance) & wf_at_most(end, c->margin)));
    wmask rotates = wf_positive(c->a.angular_bound + c->b.angular_bound);
    uint32_t in_doubt = lanes & wmask_bits(matters & rotates);
    if (in_doubt) {
        const wf whole_tick = wf_splat(1);
        approach bound;
        bound_approach(c, &whole_tick, in_doubt, &bound);
        end = wf_select(wmask_from_bits(in_doubt), distance - (bound.rate + 0.5f * bound.acceleration), end);
    }
    lanes &= ~wmask_bits(wf_less(c->margin, wf_min(distance, end)));
    return (sorted_lanes){.near = lanes, .crossing = lanes & wmask_bits(~c->touches & wf_less(end, clear))};
}

// As tum_collide_spheres tells, two spheres keep the plane at the start if they hardly move sideways. Otherwise that
// has a closed form for them.
LANE_INLINE void leave_out_spheres(collision *c, sorted_lanes *sorted, tum_manifold_bundle *out) {
    wmask are_spheres = c->a.is_sphere & c->b.is_sphere & wf_at_most(c->a.angular_bound + c->b.angular_bound, WF_ZERO);
    w3 travel = w3_sub(c->a.travel, c->b.travel);
    wf rate = w3_dot(travel, c->closest.normal);
    wmask start_will_do = wf_at_most(c->closest.distance, c->margin) &
                          wf_at_most(w3_length2(travel) - rate * rate, 0.5f * c->slop * (c->a.radius + c->b.radius));
    c->touches |= are_spheres;
    out->unsupported |= sorted->crossing & wmask_bits(are_spheres & ~start_will_do);
    sorted->crossing &= ~wmask_bits(are_spheres);
}

void TUM_LANES(tum_collide_bundle)(const tum_collider_bundle *a, const tum_collider_bundle *b, const wf *margin,
                                   tum_pair_hint *const hints[LANES], uint32_t lanes, bool may_advance,
                                   tum_manifold_bundle *out) {
    collision c;
    c.margin = *margin;
    c.slop = wf_clamp(0.025f * c.margin, wf_splat(1e-7f), wf_max(wf_splat(5e-4f), 0.0025f * c.margin));
    c.time = WF_ZERO;
    make_subshapes(a, &c.a);
    make_subshapes(b, &c.b);
    crop_large_boxes(&c.b, &c.a, c.margin);
    wmask are_alike =
        wf_less(c.a.outer_radius, 8 * c.b.outer_radius) & wf_less(c.b.outer_radius, MOST_SIZE_RATIO * c.a.outer_radius);
    out->unsupported = lanes & ~wmask_bits(are_alike);
    lanes &= ~out->unsupported;

    c.closest = (tum_closest_bundle){0};
    TUM_LANES(tum_find_closest_bundle)(&c.a, &c.b, margin, hints, lanes, &c.closest);
    out->clearance = wf_max(c.closest.distance, WF_ZERO);
    sorted_lanes sorted = sort_lanes(&c, lanes);
    leave_out_spheres(&c, &sorted, out);
    out->unsupported |= sorted.crossing & wmask_bits(turns_too_fast(&c.a) | turns_too_fast(&c.b));
    out->near_seam = sorted.near & ~wmask_bits(is_squarely_on_box(&c));
    out->crossing = sorted.crossing & ~out->unsupported;
    out->swept = 0;
    if (out->crossing && may_advance) {
        sorted.near &= ~sweep(&c, hints, out->crossing, out);
        out->crossing = 0;
        out->swept = wmask_bits(wf_positive(c.time));
        out->near_seam |= sorted.near & out->swept;
    }

    out->count = WF_ZERO;
    UNROLLED for (int k = 0; k < TUM_MANIFOLD_POINTS; k++) out->points[k] = w3_with(W3_ZERO, WF_ZERO);
    sorted.near &= ~(out->unsupported | out->crossing);
    if (sorted.near) add_manifolds(&c, sorted.near, out);
}
