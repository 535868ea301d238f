// Closest points in lanes. Each method here settles the lanes for which its answer stands, and returns those. What is
// left has changed its closest features since the last tick, and goes through GJK one lane at a time.
#include "core/collision/simplex_cache.h"
#include "core/collision/subshape_bundle.h"

// Shares of the smaller subshape's outer radius.
static const float TOLERANCE = 4e-6f;   // between the upper and the lower bound on a distance
static const float LEAST_APART = 1e-3f; // nearer than this, floats give no normal from the line between two points

// ---- Support functions

// As tum_hull_support, with eight vertices at a time.
LANE_INLINE uint32_t hull_support(const tum_convex *hull, w3 direction) {
    const wf_in_place *x = (const wf_in_place *)hull->x;
    const wf_in_place *y = (const wf_in_place *)hull->y;
    const wf_in_place *z = (const wf_in_place *)hull->z;
    wmask index = {0, 1, 2, 3, 4, 5, 6, 7};
    wmask best_index = index;
    wf best = w3_dot((w3){x[0], y[0], z[0]}, direction);
    for (size_t group = 1; group < hull->padded_count / LANES; group++) {
        wf height = w3_dot((w3){x[group], y[group], z[group]}, direction);
        index += LANES;
        best_index = wmask_select(wf_less(best, height), index, best_index);
        best = wf_max(best, height);
    }

    tum_f4 halves =
        f4_max(__builtin_shufflevector(best, best, 0, 1, 2, 3), __builtin_shufflevector(best, best, 4, 5, 6, 7));
    uint32_t winners = wmask_bits(wf_at_most(wf_splat(f4_largest(halves)[0]), best));
    uint32_t found = (uint32_t)best_index[__builtin_ctz(winners | 1 << LANES) % LANES];
    return found < hull->vertex_count ? found : 0; // the padding repeats vertex 0
}

LANE_INLINE w3 gather_vertices(const tum_subshape_bundle *s, const wmask *vertex) {
    void *rows[LANES];
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        assert((*vertex)[lane] >= 0 && (*vertex)[lane] < s->vertex_count[lane]);
        rows[lane] = (void *)&s->vertices[lane][(*vertex)[lane]];
    }
    return w3_of(wf_gather(rows, 0));
}

void TUM_LANES(tum_support_bundle)(const tum_subshape_bundle *s, const w3 *direction, uint32_t lanes, w3 *point,
                                   wmask *vertex) {
    w3 local_direction = wm3_apply_transposed(s->at.axes, *direction);
    w3 local = with_signs_of(s->half, local_direction);
    *vertex = (wmask){0};
    lanes &= s->hull_lanes;
    if (lanes) {
        FOR_EACH_LANE(lane, lanes) {
            (*vertex)[lane] = (int32_t)hull_support(s->hulls[lane], w3_splat(w3_lane(&local_direction, lane)));
        }
        local = w3_select(s->is_hull, gather_vertices(s, vertex), local);
    }
    *point = from_local(s, local);
}

// ---- Closed forms

// `point` is on b's core, and `distance` is between the cores.
LANE_INLINE tum_closest_bundle from_cores(const tum_subshape_bundle *a, const tum_subshape_bundle *b, w3 normal,
                                          wf distance, w3 point) {
    return (tum_closest_bundle){.normal = normal,
                                .point = w3_add_scaled(point, normal, b->radius),
                                .distance = distance - a->radius - b->radius};
}

// With `flip`, what was found has a and b the other way round.
LANE_INLINE uint32_t settle(uint32_t lanes, tum_closest_bundle found, bool flip, tum_closest_bundle *closest) {
    if (flip)
        found = (tum_closest_bundle){.normal = w3_neg(found.normal),
                                     .point = w3_add_scaled(found.point, found.normal, found.distance),
                                     .distance = found.distance,
                                     .vertex_a = found.vertex_b,
                                     .vertex_b = found.vertex_a};
    take_closest(wmask_from_bits(lanes), &found, closest);
    return lanes;
}

LANE_INLINE wmask stays_apart(const tum_subshape_bundle *a, const tum_subshape_bundle *b, w3 normal, wf separation,
                              wf margin) {
    return wf_less(margin, separation - wf_max(approach_bound_along(a, b, normal), WF_ZERO));
}

// As closest_on_axes.
static uint32_t rounded_to_rounded(const tum_subshape_bundle *a, const tum_subshape_bundle *b, uint32_t lanes,
                                   tum_closest_bundle *closest) {
    w3 u = a->at.axes.y;
    w3 v = b->at.axes.y;
    w3 centers = w3_sub(a->at.position, b->at.position);
    wf cosine = w3_dot(u, v);
    wf sine2 = wf_max(w3_length2(w3_cross(u, v)), wf_splat(1e-12f));
    wf along_a = w3_dot(centers, u);
    wf along_b = w3_dot(centers, v);
    wf s = wf_clamp((cosine * along_b - along_a) / sine2, -a->half.y, a->half.y);
    wf t = wf_clamp(along_b + s * cosine, -b->half.y, b->half.y);
    s = wf_clamp(t * cosine - along_a, -a->half.y, a->half.y);

    w3 on_b = w3_add_scaled(b->at.position, v, t);
    w3 apart = w3_sub(w3_add_scaled(a->at.position, u, s), on_b);
    wf distance = w3_length(apart);
    lanes &= wmask_bits(wf_less(1e-5f * b->outer_radius, distance));
    return settle(lanes, from_cores(a, b, w3_scale(apart, 1 / distance), distance, on_b), false, closest);
}

// Holds while the sphere's centre is outside the box.
static uint32_t sphere_to_box(const tum_subshape_bundle *sphere, const tum_subshape_bundle *box, uint32_t lanes,
                              bool flip, tum_closest_bundle *closest) {
    w3 center = to_local(box, sphere->at.position);
    w3 out = w3_sub(center, w3_min(w3_max(center, w3_neg(box->half)), box->half));
    wf distance = w3_length(out);
    w3 normal = wm3_apply(box->at.axes, w3_div(out, w3_uniform(distance)));
    w3 point = w3_add_scaled(sphere->at.position, normal, -distance);
    lanes &= wmask_bits(wf_less(wf_splat(1e-12f), distance));
    return settle(lanes, from_cores(sphere, box, normal, distance, point), flip, closest);
}

// As try_face.
static uint32_t over_box_face(const tum_subshape_bundle *s, const tum_subshape_bundle *box, const wf *margin,
                              uint32_t lanes, bool flip, tum_closest_bundle *closest) {
    w3 center = to_local(box, s->at.center);
    w3 axis = greatest_axis(w3_sub(w3_abs(center), box->half));
    w3 local_normal = with_signs_of(axis, center);
    w3 normal = wm3_apply(box->at.axes, local_normal);

    w3 down = w3_neg(normal);
    w3 lowest;
    wmask vertex;
    TUM_LANES(tum_support_bundle)(s, &down, lanes, &lowest, &vertex);
    w3 local = to_local(box, lowest);
    wf height = w3_dot(local, local_normal) - w3_dot(box->half, axis);
    wf outside = w3_largest(w3_sub(w3_sub(w3_abs(local), box->half), w3_times(axis, 1e30f)));

    tum_closest_bundle found = from_cores(s, box, normal, height, w3_add_scaled(lowest, normal, -height));
    found.vertex_a = vertex;
    wmask is_over = wf_at_most(outside, wf_min(height, WF_ZERO)) & wf_at_most(-height, box->inner_radius);
    lanes &= wmask_bits(is_over | stays_apart(s, box, normal, found.distance, *margin));
    return settle(lanes, found, flip, closest);
}

// ---- The cached simplex

// A triangle of A - B, whose corners repeat if the simplex has fewer than three.
typedef struct {
    w3 points[3], on_b[3];
    wmask is_valid, is_triangle;
    wmask is_swapped; // GJK takes b first, so its triangle is anticlockwise about the opposite normal
} cached_simplex;

LANE_INLINE w3 vertex_in_world(const tum_subshape_bundle *s, wmask vertex) {
    return from_local(s, w3_mul(gather_vertices(s, &vertex), w3_select(s->is_hull, w3_uniform(wf_splat(1)), s->half)));
}

LANE_INLINE void read_simplex(const tum_subshape_bundle *a, const tum_subshape_bundle *b,
                              tum_pair_hint *const hints[LANES], cached_simplex *s) {
    // The first word has the count and three indices, and the second has three more.
    _Static_assert(TUM_COUNT_BITS + 3 * TUM_VERTEX_BITS == 32, "no index lies across two words");
    wmask low, high;
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        low[lane] = (int32_t)hints[lane]->words[0];
        high[lane] = (int32_t)hints[lane]->words[1];
    }
    wmask count = low & ((1 << TUM_COUNT_BITS) - 1);
    low >>= TUM_COUNT_BITS;
    const wmask indices[3][2] = {{low, low >> TUM_VERTEX_BITS},
                                 {low >> 2 * TUM_VERTEX_BITS, high},
                                 {high >> TUM_VERTEX_BITS, high >> 2 * TUM_VERTEX_BITS}};

    s->is_swapped = wf_less(b->type, a->type);
    s->is_valid = -count >> 31;
    s->is_triangle = (2 - count) >> 31;
    for (int k = 0; k < 3; k++) {
        wmask is_used = (k - count) >> 31;
        wmask first = wmask_select(is_used, indices[k][0], indices[0][0]) & TUM_VERTEX_MASK;
        wmask second = wmask_select(is_used, indices[k][1], indices[0][1]) & TUM_VERTEX_MASK;
        wmask of_a = wmask_select(s->is_swapped, second, first);
        wmask of_b = wmask_select(s->is_swapped, first, second);
        wmask fits = ((of_a - a->vertex_count) & (of_b - b->vertex_count)) >> 31;
        s->is_valid &= fits;
        s->on_b[k] = vertex_in_world(b, of_b & fits);
        s->points[k] = w3_sub(vertex_in_world(a, of_a & fits), s->on_b[k]);
    }
}

// A point of A - B, with the point of B that it came from.
typedef struct {
    w3 point, on_b;
    wf distance2;
} simplex_point;

LANE_INLINE simplex_point closest_on_edge(const cached_simplex *s, int i, int j) {
    w3 along = w3_sub(s->points[j], s->points[i]);
    wf t = wf_clamp(-w3_dot(s->points[i], along) * wf_inverse_or_zero(w3_length2(along)), WF_ZERO, wf_splat(1));
    w3 point = w3_add_scaled(s->points[i], along, t);
    return (simplex_point){.point = point,
                           .on_b = w3_add_scaled(s->on_b[i], w3_sub(s->on_b[j], s->on_b[i]), t),
                           .distance2 = w3_length2(point)};
}

LANE_INLINE simplex_point nearer_of(simplex_point p, simplex_point q) {
    wmask is_q = wf_less(q.distance2, p.distance2);
    return (simplex_point){.point = w3_select(is_q, q.point, p.point),
                           .on_b = w3_select(is_q, q.on_b, p.on_b),
                           .distance2 = wf_select(is_q, q.distance2, p.distance2)};
}

// One iteration of GJK, which confirms the last tick's features if they are still the closest. The simplex gives an
// upper bound on the distance, or over a triangle a signed one, and the support points give a lower bound. With no
// simplex, the axis between the centres may still show that the two are apart.
static uint32_t confirm_simplex(const tum_subshape_bundle *a, const tum_subshape_bundle *b, const wf *margin,
                                tum_pair_hint *const hints[LANES], uint32_t lanes, tum_closest_bundle *closest) {
    cached_simplex s;
    read_simplex(a, b, hints, &s);
    wf size = wf_min(a->outer_radius, b->outer_radius);

    // The weights are those of tum_triangle_weights.
    w3 to_q = w3_sub(s.points[1], s.points[0]);
    w3 to_r = w3_sub(s.points[2], s.points[0]);
    w3 face = w3_cross(to_q, to_r);
    w3 across = w3_cross(face, s.points[0]);
    wf per_area2 = wf_inverse_or_zero(w3_length2(face));
    wf weight_q = -w3_dot(across, to_r) * per_area2;
    wf weight_r = w3_dot(across, to_q) * per_area2;
    wmask is_over = s.is_triangle & wf_positive(wf_min(wf_min(weight_q, weight_r), 1 - weight_q - weight_r));
    w3 over_b = w3_add_scaled(w3_add_scaled(s.on_b[0], w3_sub(s.on_b[1], s.on_b[0]), weight_q),
                              w3_sub(s.on_b[2], s.on_b[0]), weight_r);
    simplex_point rim =
        nearer_of(nearer_of(closest_on_edge(&s, 0, 1), closest_on_edge(&s, 1, 2)), closest_on_edge(&s, 2, 0));

    w3 axis = w3_select(is_over, w3_negate_where(s.is_swapped, face), rim.point);
    axis = w3_select(s.is_valid, axis, w3_sub(a->at.center, b->at.center));
    wf length = w3_length(axis);
    w3 normal = w3_div(axis, w3_uniform(length));
    wf distance = wf_select(is_over, w3_dot(normal, s.points[0]), length);

    w3 down = w3_neg(normal);
    w3 on_a, on_b;
    wmask vertex_a, vertex_b;
    TUM_LANES(tum_support_bundle)(a, &down, lanes, &on_a, &vertex_a);
    TUM_LANES(tum_support_bundle)(b, &normal, lanes, &on_b, &vertex_b);
    wf lower_bound = w3_dot(normal, w3_sub(on_a, on_b));

    // A deep overlap may have a shorter way out than through the cached triangle.
    wf least = wf_select(is_over, -0.05f * wf_min(a->inner_radius, b->inner_radius), LEAST_APART * size);
    wmask is_exact = s.is_valid & wf_less(least, distance) & wf_at_most(distance - lower_bound, TOLERANCE * size);
    tum_closest_bundle found =
        from_cores(a, b, normal, wf_select(is_exact, distance, lower_bound), w3_select(is_over, over_b, rim.on_b));
    found.vertex_a = vertex_a;
    found.vertex_b = vertex_b;
    wmask is_sound = wf_less(wf_splat(1e-15f), length);
    lanes &= wmask_bits(is_sound & (is_exact | stays_apart(a, b, normal, found.distance, *margin)));
    return settle(lanes, found, false, closest);
}

// ---- The general method

// Only what tum_find_closest_points reads.
LANE_INLINE void subshape_in_lane(const tum_subshape_bundle *from, uint32_t lane, tum_subshape *s) {
    const wm3 *axes = &from->at.axes;
    s->type = (tum_shape_type)from->type[lane];
    s->radius = from->radius[lane];
    s->half = vec_in_lane(&from->half, lane);
    tum_set_axes(s, (mat){vec_in_lane(&axes->x, lane), vec_in_lane(&axes->y, lane), vec_in_lane(&axes->z, lane)});
    s->position = vec_in_lane(&from->at.position, lane);
    s->center = vec_in_lane(&from->at.center, lane);
    s->inner_radius = from->inner_radius[lane];
    s->outer_radius = from->outer_radius[lane];
    s->hull = from->hulls[lane];
    s->triangle = NULL;
}

static void one_by_one(const tum_subshape_bundle *a, const tum_subshape_bundle *b, const wf *margin,
                       tum_pair_hint *const hints[LANES], uint32_t lanes, tum_closest_bundle *closest) {
    wf cutoff = *margin + w3_length(w3_sub(a->travel, b->travel)) + (a->angular_bound + b->angular_bound);
    FOR_EACH_LANE(lane, lanes) {
        tum_subshape of_a, of_b;
        subshape_in_lane(a, lane, &of_a);
        subshape_in_lane(b, lane, &of_b);
        tum_closest_points found;
        tum_find_closest_points(&of_a, &of_b, cutoff[lane], hints[lane], &found);
        w3_set_lane(&closest->normal, lane, vec_to_v3(found.normal));
        w3_set_lane(&closest->point, lane, vec_to_v3(found.point));
        closest->distance[lane] = found.distance;
        closest->vertex_a[lane] = (int32_t)found.vertex_a;
        closest->vertex_b[lane] = (int32_t)found.vertex_b;
    }
}

void TUM_LANES(tum_find_closest_bundle)(const tum_subshape_bundle *a, const tum_subshape_bundle *b, const wf *margin,
                                        tum_pair_hint *const hints[LANES], uint32_t lanes,
                                        tum_closest_bundle *closest) {
    uint32_t both_rounded = lanes & wmask_bits(a->is_rounded & b->is_rounded);
    uint32_t sphere_a = lanes & wmask_bits(a->is_sphere & b->is_box);
    uint32_t sphere_b = lanes & wmask_bits(b->is_sphere & a->is_box);
    uint32_t others = lanes & ~(both_rounded | sphere_a | sphere_b);
    uint32_t wide_b = others & wmask_bits(b->is_box & wf_less(2 * a->outer_radius, b->outer_radius));
    uint32_t wide_a = others & wmask_bits(a->is_box & wf_less(2 * b->outer_radius, a->outer_radius));

    if (both_rounded) lanes &= ~rounded_to_rounded(a, b, both_rounded, closest);
    if (sphere_a) lanes &= ~sphere_to_box(a, b, sphere_a, false, closest);
    if (sphere_b) lanes &= ~sphere_to_box(b, a, sphere_b, true, closest);
    if (wide_b) lanes &= ~over_box_face(a, b, margin, wide_b, false, closest);
    if (wide_a) lanes &= ~over_box_face(b, a, margin, wide_a, true, closest);
    if (lanes & others) lanes &= ~confirm_simplex(a, b, margin, hints, lanes & others, closest);
    if (lanes) one_by_one(a, b, margin, hints, lanes, closest);
}
