// Rays against subshapes, in closed form. The work is in each subshape's frame and in doubles, so that a far origin
// costs no accuracy.
#include "core/collision/mid_phase.h"

// The part of the ray origin + t direction that is inside a convex solid, which each bounding surface clips in turn.
// It is empty once enter > leave.
typedef struct {
    dv3 origin, direction;
    double enter, leave; // values of t
    dv3 normal;          // where it enters, of any length
} ray_span;

static void set_empty(ray_span *span) {
    span->enter = INFINITY;
    span->leave = -INFINITY;
}

// The ray crosses the plane at t = -(normal . origin - offset) / (normal . direction).
static void clip_by_plane(ray_span *span, dv3 normal, double offset) {
    double height = dv3_dot(normal, span->origin) - offset;
    double rate = dv3_dot(normal, span->direction);
    if (rate == 0) {
        if (height > 0) set_empty(span);
        return;
    }

    double t = -height / rate;
    if (rate < 0 && t > span->enter) {
        span->enter = t;
        span->normal = normal;
    }
    if (rate > 0 && t < span->leave) span->leave = t;
}

static void clip_by_slab(ray_span *span, dv3 axis, double half) {
    clip_by_plane(span, axis, half);
    clip_by_plane(span, dv3_scale(axis, -1), half);
}

// Keeps the t for which |from + t along| <= radius. The line is nearest, at a point c, when t = -from . along /
// |along|^2, and is inside for sqrt((radius^2 - |c|^2) / |along|^2) each way from then. Unlike the quadratic formula,
// this doesn't cancel when the origin is far.
static void clip_by_radius(ray_span *span, dv3 from, dv3 along, double radius) {
    double along2 = dv3_dot(along, along);
    double nearest_t = along2 > 0 ? -dv3_dot(from, along) / along2 : 0;
    dv3 nearest = dv3_add(from, dv3_scale(along, nearest_t));
    double half_chord2 = radius * radius - dv3_dot(nearest, nearest);
    if (half_chord2 < 0) set_empty(span);
    if (half_chord2 < 0 || along2 == 0) return;

    double half = sqrt(half_chord2 / along2);
    if (nearest_t - half > span->enter) {
        span->enter = nearest_t - half;
        span->normal = dv3_sub(nearest, dv3_scale(along, half));
    }
    if (nearest_t + half < span->leave) span->leave = nearest_t + half;
}

// Its centre is at `y` on the y axis.
static void clip_by_sphere(ray_span *span, double y, double radius) {
    clip_by_radius(span, (dv3){span->origin.x, span->origin.y - y, span->origin.z}, span->direction, radius);
}

static void clip_by_cylinder(ray_span *span, double radius, double half_height) {
    clip_by_radius(span, (dv3){span->origin.x, 0, span->origin.z}, (dv3){span->direction.x, 0, span->direction.z},
                   radius);
    clip_by_slab(span, (dv3){0, 1, 0}, half_height);
}

// A union of two spheres and a cylinder: the one that is entered first counts.
static void clip_by_capsule(ray_span *span, double radius, double half_height) {
    ray_span parts[3] = {*span, *span, *span};
    clip_by_sphere(&parts[0], half_height, radius);
    clip_by_sphere(&parts[1], -half_height, radius);
    clip_by_cylinder(&parts[2], radius, half_height);

    set_empty(span);
    for (int k = 0; k < 3; k++)
        if (parts[k].enter <= parts[k].leave && parts[k].enter < span->enter) *span = parts[k];
}

// With the corners p, q and r measured from the ray's origin, its line goes through the triangle unless the triple
// products direction . (q x r), direction . (r x p) and direction . (p x q) differ in sign. Neighbours compute the same
// number, but for its sign, at the edge that they share, so no ray slips between them.
static void clip_by_triangle(ray_span *span, const tum_local_triangle *triangle) {
    dv3 p = dv3_sub(vec_widen(triangle->corners[0]), span->origin);
    dv3 q = dv3_sub(vec_widen(triangle->corners[1]), span->origin);
    dv3 r = dv3_sub(vec_widen(triangle->corners[2]), span->origin);
    double u = dv3_dot(span->direction, dv3_cross(q, r));
    double v = dv3_dot(span->direction, dv3_cross(r, p));
    double w = dv3_dot(span->direction, dv3_cross(p, q));

    dv3 normal = dv3_cross(dv3_sub(q, p), dv3_sub(r, p));
    double rate = dv3_dot(normal, span->direction);
    double t = rate != 0 ? dv3_dot(normal, p) / rate : -1;
    if (((u < 0 || v < 0 || w < 0) && (u > 0 || v > 0 || w > 0)) || t < 0) {
        set_empty(span);
        return;
    }
    span->enter = t;
    span->normal = dv3_scale(normal, rate > 0 ? -1 : 1);
}

// Most faces have the whole span well behind them. Testing for that spares a division and a branch that can't be
// predicted. The span's greatest height over a face is its middle's height, plus half of its rise.
static void clip_by_hull(ray_span *span, const tum_convex *hull) {
    for (uint32_t f = 0; f < hull->face_count && span->enter <= span->leave; f++) {
        dv3 normal = dv3_from(hull->planes[f].normal);
        double height = dv3_dot(normal, span->origin) - hull->planes[f].offset;
        double rate = dv3_dot(normal, span->direction);
        double highest = height + 0.5 * (rate * (span->enter + span->leave) + fabs(rate) * (span->leave - span->enter));
        if (highest < -1e-12 * (fabs(height) + span->leave)) continue;
        clip_by_plane(span, normal, hull->planes[f].offset);
    }
}

static void clip_by_subshape(ray_span *span, const tum_subshape *s) {
    switch (s->type) {
    case TUM_SPHERE: clip_by_sphere(span, 0, s->radius); break;
    case TUM_CAPSULE: clip_by_capsule(span, s->radius, s->half[1]); break;
    case TUM_CYLINDER: clip_by_cylinder(span, s->half[0], s->half[1]); break;
    case TUM_PLANE: clip_by_plane(span, (dv3){0, 1, 0}, 0); break;
    case TUM_TRIANGLE: clip_by_triangle(span, s->triangle); break;
    case TUM_BOX:
        clip_by_slab(span, (dv3){1, 0, 0}, s->half[0]);
        clip_by_slab(span, (dv3){0, 1, 0}, s->half[1]);
        clip_by_slab(span, (dv3){0, 0, 1}, s->half[2]);
        break;
    default: assert(s->type == TUM_HULL); clip_by_hull(span, s->hull);
    }
}

typedef struct {
    tum_subshape_visitor visitor;
    vec origin, direction;
    float length;
    uint64_t *work_left;
    bool found;
    tum_cast_hit hit;
} ray_query;

static dv3 into_frame(const mat *axes, dv3 a) {
    return (dv3){dv3_dot(vec_widen(axes->x), a), dv3_dot(vec_widen(axes->y), a), dv3_dot(vec_widen(axes->z), a)};
}

static void visit_ray(tum_subshape_visitor *visitor, const tum_subshape *s) {
    ray_query *ray = (ray_query *)visitor;
    uint32_t faces = s->type == TUM_HULL ? s->hull->face_count : 0;
    if (!tum_count_work(ray->work_left, TUM_RAY_WORK + faces / TUM_FACES_PER_WORK)) {
        visitor->max_fraction = TUM_STOP;
        return;
    }

    dv3 direction = into_frame(&s->axes, vec_widen(ray->direction));
    ray_span span = {.origin = into_frame(&s->axes, dv3_sub(vec_widen(ray->origin), vec_widen(s->position))),
                     .direction = direction,
                     .enter = 0,
                     .leave = ray->found ? ray->hit.distance : ray->length,
                     .normal = dv3_scale(direction, -1)}; // for a ray that starts inside
    clip_by_subshape(&span, s);
    if (!(span.enter <= span.leave)) return;

    dv3 point = dv3_add(span.origin, dv3_scale(span.direction, span.enter));
    dv3 normal = dv3_scale(span.normal, 1 / dv3_length(span.normal));
    ray->found = true;
    ray->hit = (tum_cast_hit){.distance = (float)span.enter,
                              .point = vec_to_v3(tum_from_local(s, vec_narrow(point))),
                              .normal = vec_to_v3(mat_apply(s->axes, vec_narrow(normal)))};
    visitor->max_fraction = span.enter > 0 ? ray->hit.distance / ray->length * 1.000001f : TUM_STOP;
}

// To the mid phase, the ray is a point that travels its whole length in one tick.
static bool cast(const tum_collider *target, bool solid, vec origin, vec direction, float length, tum_cast_hit *hit) {
    tum_collider still = {.shape = target->shape, .pose = target->pose, .solid = solid, .work_left = target->work_left};
    tum_subshape probe = tum_sphere_subshape(origin, 0);
    probe.travel = direction * length;
    ray_query ray = {.visitor = {.visit = visit_ray, .max_fraction = 1},
                     .origin = origin,
                     .direction = direction,
                     .length = length,
                     .work_left = target->work_left};
    tum_visit_subshapes(&still, &probe, 0, &ray.visitor);

    if (ray.found) *hit = ray.hit;
    return ray.found;
}

bool tum_cast_ray(const tum_collider *target, v3 origin, v3 direction, float distance, tum_cast_hit *hit) {
    // A solid mesh's pieces say whether the ray starts inside it, but its triangles are the truer surface.
    if (target->solid && tum_is_composite(target) && cast(target, true, vec_from(origin), vec_from(direction), 0, hit))
        return true;
    return cast(target, false, vec_from(origin), vec_from(direction), distance, hit);
}
