#include "core/collision/flush_faces.h"

#include "core/collision/closest_points.h"
#include "core/collision/mid_phase.h"
#include "core/collision/occlusion.h"

// As a share of a body's inner radius: how far from under its centre its support may be. Well below 1, so that the
// side of the next tile, which only its sunken edge meets, is no support.
static const float SUPPORT_RANGE = 0.5f;

typedef struct {
    tum_subshape_visitor visitor;
    const tum_subshape *body;
    vec normal;
    vec foot;         // under the body's centre, in the plane
    float separation; // of the body from the plane
    float slop;
    float flush; // m: how far from the plane a support's top may be
} support_query;

// A body that lies flat may rock a little and still be on a face. One that can roll must be right over it, or it would
// be kept from rolling off an edge.
static bool is_on_face(const support_query *query, vec contact_normal) {
    const tum_subshape *body = query->body;
    bool is_on_side = body->type == TUM_CYLINDER && fabsf(vec_dot(body->axes.y, query->normal)) < TUM_NEARLY_FACING;
    if (body->radius > 0 || is_on_side)
        return vec_length(contact_normal - query->normal) * body->inner_radius <= query->flush;
    return vec_dot(contact_normal, query->normal) > TUM_NEARLY_FACING;
}

static bool is_support(const support_query *query, const tum_subshape *s) {
    if (s->type == TUM_PLANE && vec_length2(s->axes.y - query->normal) > 1e-10f) return false;
    if (fabsf(tum_support_height(s, query->normal) - vec_dot(query->foot, query->normal)) > query->flush) return false;
    float range = SUPPORT_RANGE * query->body->inner_radius;
    if (tum_closest_to_point(query->foot, s, range).distance > range) return false;

    tum_subshape cropped;
    tum_closest_points closest;
    s = tum_crop_if_large(s, query->body, query->slop, &cropped);
    tum_find_closest_points(query->body, s, query->slop, &(tum_pair_hint){0}, &closest);
    // A body that reaches much lower beside its support than on it has tipped into a gap.
    bool has_tipped = query->separation < 2 * (f_min(closest.distance, 0) - query->slop);
    return closest.distance <= query->slop && is_on_face(query, closest.normal) && !has_tipped;
}

static void visit_support(tum_subshape_visitor *visitor, const tum_subshape *s) {
    if (visitor->max_fraction >= 0 && is_support((const support_query *)visitor, s)) visitor->max_fraction = TUM_STOP;
}

static bool has_support(const void *context, const tum_collider *collider) {
    support_query query = *(const support_query *)context;
    query.flush += tum_rounding_at(collider, query.foot);
    tum_collider at_rest = {.shape = collider->shape, .pose = collider->pose};
    tum_subshape probe = tum_sphere_subshape(query.foot, SUPPORT_RANGE * query.body->inner_radius);
    tum_visit_subshapes(&at_rest, &probe, 0, &query.visitor);
    return query.visitor.max_fraction < 0;
}

// The plane has this normal, and `height` along it.
static bool rests_in_plane(const tum_collider *collider, const tum_subshape *body, vec normal, float height,
                           tum_tolerances tolerances) {
    float center_height = vec_dot(body->center, normal) - height;
    if (center_height < SUPPORT_RANGE * body->inner_radius || center_height > body->outer_radius + tolerances.slop)
        return false;
    float separation = -tum_support_height(body, -normal) - height;
    if (separation > tolerances.slop || separation < -SUPPORT_RANGE * body->inner_radius) return false;

    vec foot = body->center - normal * center_height;
    support_query query = {.visitor = {.visit = visit_support, .max_fraction = 1},
                           .body = body,
                           .normal = normal,
                           .foot = foot,
                           .separation = separation,
                           .slop = tolerances.slop,
                           .flush = TUM_FLUSH * tolerances.slop + tum_rounding_at(collider, foot)};
    aabb box = aabb_around(vec_to_v3(foot), v3_splat(SUPPORT_RANGE * body->inner_radius));
    return has_support(&query, collider) || collider->neighbours->any(collider->neighbours, box, has_support, &query);
}

vec tum_find_flush_face(const tum_collider *collider, const tum_subshape *s, const tum_subshape *body, vec known,
                        tum_tolerances tolerances) {
    assert(collider->neighbours && TUM_SHAPE_KINDS[body->type].convex);
    uint32_t count = s->type == TUM_TRIANGLE ? 1 : tum_flat_face_count(s);
    for (uint32_t f = 0; f < count; f++) {
        vec normal;
        float height;
        if (s->type == TUM_TRIANGLE) {
            normal = tum_normal_towards(s, body->center);
            height = vec_dot(normal, s->center);
        } else {
            tum_plane plane = tum_face_plane(s, f);
            normal = mat_apply(s->axes, vec_from(plane.normal));
            height = vec_dot(normal, s->position) + plane.offset;
        }
        if (vec_length2(normal - known) > 1e-8f && rests_in_plane(collider, body, normal, height, tolerances))
            return normal;
    }
    return (vec){0, 0, 0};
}

typedef struct {
    tum_subshape_visitor visitor;
    const tum_collider *collider;
    const tum_subshape *side, *body;
    tum_tolerances tolerances;
} top_query;

static void visit_top(tum_subshape_visitor *visitor, const tum_subshape *s) {
    const top_query *query = (const top_query *)visitor;
    if (s->type != TUM_TRIANGLE) return;
    vec normal = tum_normal_towards(s, query->body->center);
    if (vec_dot(normal, tum_normal_towards(query->side, query->body->center)) > TUM_NEARLY_FACING) return;

    float height = vec_dot(normal, s->center);
    float flush = TUM_FLUSH * query->tolerances.slop + tum_rounding_at(query->collider, s->center);
    if (tum_support_height(query->side, normal) > height + flush) return;
    if (rests_in_plane(query->collider, query->body, normal, height, query->tolerances))
        visitor->max_fraction = TUM_STOP;
}

bool tum_is_under_flush_face(const tum_collider *collider, const tum_subshape *triangle, const tum_subshape *body,
                             vec point, tum_tolerances tolerances) {
    assert(collider->neighbours && triangle->type == TUM_TRIANGLE);
    if (!triangle->triangle->shape->surface) return false; // a height field has no sides
    top_query query = {.visitor = {.visit = visit_top, .max_fraction = 1},
                       .collider = collider,
                       .side = triangle,
                       .body = body,
                       .tolerances = tolerances};
    tum_collider at_rest = {.shape = collider->shape, .pose = collider->pose};
    tum_subshape probe = tum_sphere_subshape(point, tolerances.margin + SUPPORT_RANGE * body->inner_radius);
    tum_visit_subshapes(&at_rest, &probe, 0, &query.visitor);
    return query.visitor.max_fraction < 0;
}
