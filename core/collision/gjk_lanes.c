// The method is that of gjk.c, in floats and without branches. A simplex is always three points of A - B, some of which
// may be the same or unused, and each iteration replaces one.
#include "core/collision/gjk_bundle.h"
#include "core/collision/simplex_cache.h"
#include "core/collision/subshape_bundle.h"

enum { MAX_ITERATIONS = 12 };

// Positions are measured from `origin`, near which floats are precise.
LANE_INLINE void load_hulls(const tum_subshape *from, uint32_t count, const w3 *origin, tum_subshape_bundle *s) {
    void *records[LANES];
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        const tum_subshape *in_lane = &from[u32_min(lane, count - 1)];
        assert(in_lane->type == TUM_HULL);
        records[lane] = (void *)in_lane;
        s->hulls[lane] = in_lane->hull;
        s->vertices[lane] = in_lane->hull->vertices;
        s->vertex_count[lane] = (int32_t)in_lane->hull->vertex_count;
    }
    s->hull_lanes = ALL_LANES;
    s->is_hull = EVERY_LANE;
    s->half = w3_uniform(WF_ZERO);
    s->at.axes = (wm3){w3_of(wf_gather(records, offsetof(tum_subshape, axes.x))),
                       w3_of(wf_gather(records, offsetof(tum_subshape, axes.y))),
                       w3_of(wf_gather(records, offsetof(tum_subshape, axes.z)))};
    s->at.position = w3_sub(w3_of(wf_gather(records, offsetof(tum_subshape, position))), *origin);
    s->at.center = w3_sub(w3_of(wf_gather(records, offsetof(tum_subshape, center))), *origin);
    s->at.mass_center = w3_sub(w3_splat(vec_to_v3(from->mass_center)), *origin);
    s->outer_radius = wf_gather(records, offsetof(tum_subshape, outer_radius)).x;
}

// A piece is small beside its distance from its body's centre of mass, so most of its rotation acts as a translation.
// Sets its centre's motion, travel + turn x arm. Returns a bound on the rest:
//     |turn| outer_radius + |turn|^2 |arm| / 2
LANE_INLINE wf split_motion(const tum_subshape_bundle *s, const tum_subshape *any, w3 *translation) {
    w3 arm = w3_sub(s->at.center, s->at.mass_center);
    float angle = vec_length(any->turn);
    *translation = w3_add(w3_splat(vec_to_v3(any->travel)), w3_cross(w3_splat(vec_to_v3(any->turn)), arm));
    return angle * (s->outer_radius + 0.5f * angle * w3_length(arm));
}

typedef struct {
    w3 point, on_b;
    wmask vertices; // a's index, and b's above it, as a hint has them
} corner;

typedef struct {
    corner corners[3];
    w3 closest, on_b; // its closest point to the origin, and the point of B that that came from
    wf distance2;
} simplex;

LANE_INLINE corner support_against(const tum_subshape_bundle *a, const tum_subshape_bundle *b, w3 normal,
                                   uint32_t lanes) {
    w3 down = w3_neg(normal);
    w3 on_a, on_b;
    wmask vertex_a, vertex_b;
    TUM_LANES(tum_support_bundle)(a, &down, lanes, &on_a, &vertex_a);
    TUM_LANES(tum_support_bundle)(b, &normal, lanes, &on_b, &vertex_b);
    return (corner){.point = w3_sub(on_a, on_b), .on_b = on_b, .vertices = vertex_a | vertex_b << TUM_VERTEX_BITS};
}

// A point of a triangle, as the new corner plus shares of the edges from it to the old ones.
typedef struct {
    w3 point;
    wf distance2, shares[3];
    wmask unused; // which old corner it can do without
} candidate;

LANE_INLINE void take_if(wmask when, const candidate *from, candidate *best) {
    when &= wf_less(from->distance2, best->distance2);
    best->point = w3_select(when, from->point, best->point);
    best->distance2 = wf_select(when, from->distance2, best->distance2);
    UNROLLED for (int k = 0; k < 3; k++) best->shares[k] = wf_select(when, from->shares[k], best->shares[k]);
    best->unused = wmask_select(when, from->unused, best->unused);
}

// Adds a corner in `lanes`, in place of one that the closest point no longer needs. That point is on an edge or a face
// at the new corner. Returns the lanes that came nearer, less those whose tetrahedron may hold the origin.
LANE_INLINE uint32_t add_corner(simplex *s, const corner *added, wmask may_overlap, uint32_t lanes) {
    w3 apex = added->point;
    w3 edges[3];
    candidate best = {.distance2 = s->distance2};
    UNROLLED for (int i = 0; i < 3; i++) {
        edges[i] = w3_sub(s->corners[i].point, apex);
        candidate on_edge = {.unused = (wmask){0} + (i + 1) % 3};
        on_edge.shares[i] =
            wf_clamp(-w3_dot(apex, edges[i]) * wf_inverse_or_zero(w3_length2(edges[i])), WF_ZERO, wf_splat(1));
        on_edge.point = w3_add_scaled(apex, edges[i], on_edge.shares[i]);
        on_edge.distance2 = w3_length2(on_edge.point);
        take_if(EVERY_LANE, &on_edge, &best);
    }

    // The shares are the weights of tum_triangle_weights.
    wmask all_above = may_overlap, all_below = may_overlap;
    UNROLLED for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3;
        w3 normal = w3_cross(edges[i], edges[j]);
        w3 across = w3_cross(normal, apex);
        wf area2 = w3_length2(normal);
        wf per_area2 = wf_inverse_or_zero(area2);
        wf height = w3_dot(normal, apex);
        candidate on_face = {.point = w3_scale(normal, height * per_area2), .unused = (wmask){0} + (i + 2) % 3};
        on_face.distance2 = height * height * per_area2;
        on_face.shares[i] = -w3_dot(across, edges[j]) * per_area2;
        on_face.shares[j] = w3_dot(across, edges[i]) * per_area2;
        wf least = wf_min(wf_min(on_face.shares[i], on_face.shares[j]), 1 - on_face.shares[i] - on_face.shares[j]);
        // Rounding decides the normal of a sliver.
        wmask is_wide = wf_less(1e-6f * w3_length2(edges[i]) * w3_length2(edges[j]), area2);
        take_if(wf_positive(least) & is_wide, &on_face, &best);
        all_above &= wf_positive(height);
        all_below &= wf_positive(-height);
    }

    wmask is_nearer = wmask_from_bits(lanes) & wf_less(best.distance2, s->distance2) & ~(all_above | all_below);
    w3 on_b = added->on_b;
    UNROLLED for (int i = 0; i < 3; i++) {
        corner *old = &s->corners[i];
        on_b = w3_add_scaled(on_b, w3_sub(old->on_b, added->on_b), best.shares[i]);
        wmask is_replaced = is_nearer & (best.unused == i);
        old->point = w3_select(is_replaced, apex, old->point);
        old->on_b = w3_select(is_replaced, added->on_b, old->on_b);
        old->vertices = wmask_select(is_replaced, added->vertices, old->vertices);
    }
    s->closest = w3_select(is_nearer, best.point, s->closest);
    s->on_b = w3_select(is_nearer, on_b, s->on_b);
    s->distance2 = wf_select(is_nearer, best.distance2, s->distance2);
    return wmask_bits(is_nearer);
}

// Anticlockwise about the normal, as simplex_cache.h says.
LANE_INLINE void write_hints(const simplex *s, tum_hull_pairs *pairs) {
    const corner *c = s->corners;
    w3 face = w3_cross(w3_sub(c[1].point, c[0].point), w3_sub(c[2].point, c[0].point));
    wmask is_reversed = wf_positive(-w3_dot(face, s->closest));
    wmask first = wmask_select(is_reversed, c[2].vertices, c[0].vertices);
    wmask last = wmask_select(is_reversed, c[0].vertices, c[2].vertices);
    FOR_EACH_LANE(lane, pairs->near) {
        const uint32_t vertices[3] = {(uint32_t)first[lane], (uint32_t)c[1].vertices[lane], (uint32_t)last[lane]};
        pairs->hints[lane] = tum_pack_hint(vertices, 3);
    }
}

void TUM_LANES(tum_gjk_bundle)(tum_hull_pairs *pairs, const vec *guess, float margin) {
    assert(pairs->count >= 1 && pairs->count <= LANES);
    w3 origin = w3_splat(vec_to_v3(pairs->a[0].center));
    tum_subshape_bundle a, b;
    load_hulls(pairs->a, pairs->count, &origin, &a);
    load_hulls(pairs->b, pairs->count, &origin, &b);
    w3 motion_a, motion_b;
    wf rest = split_motion(&a, pairs->a, &motion_a) + split_motion(&b, pairs->b, &motion_b);
    w3 translation = w3_sub(motion_a, motion_b);
    wf size = wf_min(a.outer_radius, b.outer_radius);

    w3 apart = w3_sub(a.at.center, b.at.center);
    w3 likely = w3_splat(vec_to_v3(*guess));
    simplex s = {.closest = w3_select(wf_positive(w3_dot(apart, likely)), likely, apart)};
    s.distance2 = w3_length2(s.closest);
    uint32_t lanes = (1u << pairs->count) - 1;
    pairs->count = 0;
    pairs->near = lanes;
    pairs->settled = 0;
    wmask top = {0};
    for (int iteration = 0; lanes && iteration < MAX_ITERATIONS; iteration++) {
        wf distance = wf_sqrt(s.distance2);
        w3 normal = w3_scale(s.closest, wf_inverse_or_zero(distance));
        corner next = support_against(&a, &b, normal, lanes);
        wf lower_bound = w3_dot(normal, next.point);
        wf needed = margin + wf_max(rest - w3_dot(translation, normal), WF_ZERO);
        pairs->near &= ~(lanes & wmask_bits(wf_less(needed, lower_bound)));
        lanes &= pairs->near;
        top = wmask_select(wmask_from_bits(lanes), next.vertices, top);
        if (iteration == 0) {
            s = (simplex){{next, next, next}, next.point, next.on_b, w3_length2(next.point)};
            continue;
        }

        lanes &= wmask_bits(wf_less(1e-3f * size, distance));
        pairs->settled |= lanes & wmask_bits(wf_at_most(distance - lower_bound, 2e-5f * size));
        lanes &= ~pairs->settled;
        if (lanes) lanes = add_corner(&s, &next, wf_at_most(lower_bound, WF_ZERO), lanes);
    }

    write_hints(&s, pairs);
    wf distance = wf_sqrt(s.distance2);
    w3 normal = w3_scale(s.closest, wf_inverse_or_zero(distance));
    w3 point = w3_add(s.on_b, origin);
    FOR_EACH_LANE(lane, pairs->settled) {
        pairs->closest[lane] = (tum_closest_points){.normal = vec_in_lane(&normal, lane),
                                                    .distance = distance[lane],
                                                    .point = vec_in_lane(&point, lane),
                                                    .vertex_a = (uint32_t)top[lane] & TUM_VERTEX_MASK,
                                                    .vertex_b = (uint32_t)top[lane] >> TUM_VERTEX_BITS};
    }
}
