#include "core/collision/occlusion.h"

#include "core/collision/closest_points.h"
#include "core/collision/mid_phase.h"

typedef struct {
    tum_subshape_visitor visitor;
    vec point, normal;
    float slop;
} occlusion_query;

_Static_assert(sizeof(tum_plane) == sizeof(tum_f4), "a plane is loaded as its normal and then its offset");

bool tum_hull_contains(const tum_convex *hull, vec point, float slop) {
    assert(hull->face_count > 0);
    tum_f4 homogeneous = {point[0], point[1], point[2], -1};
    uint32_t last = hull->face_count - 1;
    for (uint32_t f = 0; f <= last; f += 4) {
        tum_f4 p[4];
        for (uint32_t k = 0; k < 4; k++) memcpy(&p[k], &hull->planes[u32_min(f + k, last)], sizeof p[k]);
        tum_f4 heights = f4_sums(p[0] * homogeneous, p[1] * homogeneous, p[2] * homogeneous, p[3] * homogeneous);
        if (i4_bits(heights > slop)) return false;
    }
    return true;
}

// `point` and `normal` are in the hull's frame.
static bool hull_occludes(const tum_convex *hull, vec point, vec normal, float slop) {
    if (!tum_hull_contains(hull, point, slop)) return false;
    vec top = vec_from(hull->vertices[tum_hull_support(hull, normal, 0)]);
    return vec_dot(top - point, normal) > slop + 1e-4f * hull->outer_radius;
}

static bool rises_above(const occlusion_query *query, const tum_subshape *s) {
    if (s->type == TUM_PLANE) return vec_dot(query->normal, s->axes.y) < 0.9999999f;
    float rise = tum_support_height(s, query->normal) - vec_dot(query->normal, query->point);
    return rise > query->slop + 1e-4f * s->outer_radius;
}

static bool subshape_occludes(const occlusion_query *query, const tum_subshape *s) {
    if (s->type == TUM_HULL)
        return hull_occludes(s->hull, tum_to_local(s, query->point), mat_apply(s->inverse_axes, query->normal),
                             query->slop);
    return rises_above(query, s) && tum_closest_to_point(query->point, s, query->slop).distance <= query->slop;
}

static void visit_occluder(tum_subshape_visitor *visitor, const tum_subshape *s) {
    if (subshape_occludes((const occlusion_query *)visitor, s)) visitor->max_fraction = TUM_STOP;
}

// `query` is in the frame of the whole shape, and `padding` is its slop plus an allowance for rounding.
static bool piece_occludes(const occlusion_query *query, const tum_piece *piece, const tum_convex *skipped,
                           vec padding) {
    mat inverse_axes = tum_piece_inverse_axes(piece);
    vec in_box = mat_apply(inverse_axes, query->point - piece->center);
    if (7 & i4_bits(vec_abs(in_box) > piece->half + padding)) return false;

    if (piece->shape->type == TUM_HULL) {
        if (piece->shape->convex == skipped) return false;
        vec point = mat_apply(inverse_axes, query->point - vec_from(piece->pose.position));
        return hull_occludes(piece->shape->convex, point, mat_apply(inverse_axes, query->normal), query->slop);
    }

    tum_subshape s;
    tum_make_subshape(&(tum_collider){0}, piece->shape, &piece->pose, &s);
    return subshape_occludes(query, &s);
}

static bool any_piece_occludes(const occlusion_query *query, const tum_pieces *pieces, const tum_convex *skipped) {
    vec padding = f4_splat(query->slop + 2e-6f * vec_length(query->point));
    aabb box = {vec_to_v3(query->point - padding), vec_to_v3(query->point + padding)};
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &pieces->bvh);
    for (uint32_t item; tum_bvh_next_in_box(&walk, box, &item);)
        if (piece_occludes(query, &pieces->items[item], skipped, padding)) return true;
    return false;
}

bool tum_is_occluded(const tum_collider *collider, const tum_subshape *own, vec point, vec normal, float slop) {
    if (collider->solid) {
        mat inverse_axes = mat_transpose(mat_from_quat(collider->pose.rotation));
        occlusion_query query = {.point = mat_apply(inverse_axes, point - vec_from(collider->pose.position)),
                                 .normal = mat_apply(inverse_axes, normal),
                                 .slop = slop};
        // A mesh's hull identifies its piece, but a compound may use one hull many times.
        const tum_convex *skipped = collider->shape->type == TUM_MESH ? own->hull : NULL;
        return any_piece_occludes(&query, collider->shape->solid, skipped);
    }

    tum_collider at_rest = {.shape = collider->shape, .pose = collider->pose};
    occlusion_query query = {
        .visitor = {.visit = visit_occluder, .max_fraction = 1}, .point = point, .normal = normal, .slop = slop};
    tum_subshape probe = tum_sphere_subshape(point, 0);
    tum_visit_subshapes(&at_rest, &probe, slop, &query.visitor);
    return query.visitor.max_fraction < 0;
}

// ---- Neighbours

typedef struct {
    tum_subshape_visitor visitor;
    tum_subshape line;
    float slop;
} sight_query;

static void visit_blocker(tum_subshape_visitor *visitor, const tum_subshape *s) {
    const sight_query *query = (const sight_query *)visitor;
    tum_subshape cropped;
    tum_closest_points closest;
    s = tum_crop_if_large(s, &query->line, query->slop, &cropped);
    tum_find_closest_points(&query->line, s, query->slop, &(tum_pair_hint){0}, &closest);
    if (closest.distance <= query->slop) visitor->max_fraction = TUM_STOP;
}

typedef struct {
    vec point, normal, viewpoint;
    float slop;
} neighbour_query;

// The line of sight has the slop as its radius, so that it can't slip through a seam. It keeps twice that in front of
// the point's plane, and so clear of all that is flush with that.
static bool blocks_view(const neighbour_query *query, const tum_collider *collider, float slop) {
    vec from = query->point + query->normal * (2 * slop);
    vec line = query->viewpoint - from;
    line -= query->normal * f_min(vec_dot(line, query->normal), 0);
    vec direction = vec_normalize_or(line, query->normal);

    tum_collider at_rest = {.shape = collider->shape, .pose = collider->pose};
    sight_query sight = {.visitor = {.visit = visit_blocker, .max_fraction = 1},
                         .line = tum_segment_subshape(from + line * 0.5f, direction, 0.5f * vec_length(line)),
                         .slop = slop};
    tum_visit_subshapes(&at_rest, &sight.line, slop, &sight.visitor);
    return sight.visitor.max_fraction < 0;
}

static bool neighbour_occludes(const void *context, const tum_collider *neighbour) {
    const neighbour_query *query = context;
    assert(!neighbour->solid);
    float slop = query->slop + tum_rounding_at(neighbour, query->point);
    return tum_is_occluded(neighbour, NULL, query->point, query->normal, slop) || blocks_view(query, neighbour, slop);
}

bool tum_is_occluded_by_neighbour(const tum_collider *collider, vec point, vec normal, vec viewpoint, float slop) {
    if (!collider->neighbours) return false;
    neighbour_query query = {
        .point = point, .normal = normal, .viewpoint = viewpoint, .slop = slop + tum_rounding_at(collider, point)};
    if (tum_is_composite(collider) && blocks_view(&query, collider, query.slop)) return true;

    aabb box = {.low = vec_to_v3(f4_min(point, viewpoint) - 3 * query.slop),
                .high = vec_to_v3(f4_max(point, viewpoint) + 3 * query.slop)};
    return collider->neighbours->any_touching(collider->neighbours, box, neighbour_occludes, &query);
}
