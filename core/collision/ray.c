// Rays against elements, in each element's frame and in doubles, so that a far origin costs no accuracy.
#include "core/collision/search.h"

// The stretch of a ray that is inside a convex solid, narrowed by one bounding surface after another.
typedef struct {
    dv3 origin, direction;
    double enter, leave;
    dv3 normal; // where it enters, of any length
} chord;

static dv3 point_at(const chord *c, double t) { return dv3_add(c->origin, dv3_scale(c->direction, t)); }

static void miss(chord *c) { c->enter = INFINITY, c->leave = -INFINITY; }

static void cut_by_plane(chord *c, dv3 normal, double offset) {
    double height = dv3_dot(normal, c->origin) - offset, rate = dv3_dot(normal, c->direction);
    if (rate == 0) {
        if (height > 0) miss(c);
        return;
    }
    double t = -height / rate;
    if (rate < 0 && t > c->enter) c->enter = t, c->normal = normal;
    if (rate > 0 && t < c->leave) c->leave = t;
}

static void cut_by_slab(chord *c, dv3 axis, double half) {
    cut_by_plane(c, axis, half);
    cut_by_plane(c, dv3_scale(axis, -1), half);
}

// By a ball whose centre is at height `y`, or with `tube` by the endless cylinder about the y axis.
static void cut_by_round(chord *c, double y, double radius, bool tube) {
    dv3 from = {c->origin.x, tube ? 0 : c->origin.y - y, c->origin.z};
    dv3 along = {c->direction.x, tube ? 0 : c->direction.y, c->direction.z};
    double speed2 = dv3_dot(along, along), nearest = speed2 > 0 ? -dv3_dot(from, along) / speed2 : 0;
    dv3 passing = dv3_add(from, dv3_scale(along, nearest));
    double inside2 = radius * radius - dv3_dot(passing, passing);
    if (inside2 < 0) miss(c);
    if (inside2 < 0 || speed2 == 0) return;
    double half = sqrt(inside2 / speed2);
    if (nearest - half > c->enter) c->enter = nearest - half, c->normal = dv3_sub(passing, dv3_scale(along, half));
    if (nearest + half < c->leave) c->leave = nearest + half;
}

static void cut_by_cylinder(chord *c, double radius, double half_height) {
    cut_by_round(c, 0, radius, true);
    cut_by_slab(c, (dv3){0, 1, 0}, half_height);
}

static void cut_by_capsule(chord *c, double radius, double half_height) {
    chord parts[3] = {*c, *c, *c};
    cut_by_round(&parts[0], half_height, radius, false);
    cut_by_round(&parts[1], -half_height, radius, false);
    cut_by_cylinder(&parts[2], radius, half_height);
    miss(c);
    for (int k = 0; k < 3; k++)
        if (parts[k].enter <= parts[k].leave && parts[k].enter < c->enter) *c = parts[k];
}

// Neighbours compute the same number, but for its sign, at the edge that they share, so no ray slips between them.
static void cut_by_triangle(chord *c, const tum_facet *facet) {
    dv3 p = dv3_sub(vec_widen(facet->corners[0]), c->origin), q = dv3_sub(vec_widen(facet->corners[1]), c->origin),
        r = dv3_sub(vec_widen(facet->corners[2]), c->origin);
    double u = dv3_dot(c->direction, dv3_cross(q, r)), v = dv3_dot(c->direction, dv3_cross(r, p)),
           w = dv3_dot(c->direction, dv3_cross(p, q));
    dv3 normal = dv3_cross(dv3_sub(q, p), dv3_sub(r, p));
    double rate = dv3_dot(normal, c->direction), t = rate != 0 ? dv3_dot(normal, p) / rate : -1;
    if (((u < 0 || v < 0 || w < 0) && (u > 0 || v > 0 || w > 0)) || t < 0)
        miss(c);
    else
        c->enter = t, c->normal = dv3_scale(normal, rate > 0 ? -1 : 1);
}

// Most faces have the whole chord well behind them. Testing for that spares a division and a branch that can't be
// predicted. The chord's farthest point out is its middle's height, plus half of its rise.
static void cut_by_hull(chord *c, const tum_convex *hull) {
    for (uint32_t f = 0; f < hull->face_count && c->enter <= c->leave; f++) {
        dv3 normal = dv3_from(hull->planes[f].normal);
        double height = dv3_dot(normal, c->origin) - hull->planes[f].offset, rate = dv3_dot(normal, c->direction);
        double highest = height + 0.5 * (rate * (c->enter + c->leave) + fabs(rate) * (c->leave - c->enter));
        if (highest < -1e-12 * (fabs(height) + c->leave)) continue;
        cut_by_plane(c, normal, hull->planes[f].offset);
    }
}

static void cut_by_element(chord *c, const tum_element *e) {
    switch (e->type) {
    case TUM_SPHERE: cut_by_round(c, 0, e->radius, false); break;
    case TUM_CAPSULE: cut_by_capsule(c, e->radius, e->half[1]); break;
    case TUM_CYLINDER: cut_by_cylinder(c, e->half[0], e->half[1]); break;
    case TUM_PLANE: cut_by_plane(c, (dv3){0, 1, 0}, 0); break;
    case TUM_TRIANGLE: cut_by_triangle(c, e->facet); break;
    case TUM_BOX:
        cut_by_slab(c, (dv3){1, 0, 0}, e->half[0]);
        cut_by_slab(c, (dv3){0, 1, 0}, e->half[1]);
        cut_by_slab(c, (dv3){0, 0, 1}, e->half[2]);
        break;
    default: cut_by_hull(c, e->hull);
    }
}

typedef struct {
    tum_search search;
    vec origin, direction;
    float length;
    bool found;
    tum_cast_hit hit;
    uint64_t *work_left;
} ray_search;

static dv3 into_frame(const mat *axes, dv3 a) {
    return (dv3){dv3_dot(vec_widen(axes->x), a), dv3_dot(vec_widen(axes->y), a), dv3_dot(vec_widen(axes->z), a)};
}

static void visit_ray(tum_search *search, const tum_element *e) {
    ray_search *ray = (ray_search *)search;
    uint32_t faces = e->type == TUM_HULL ? e->hull->face_count : 0;
    if (!tum_count_work(ray->work_left, TUM_RAY_WORK + faces / TUM_FACES_PER_WORK)) {
        search->until = -1;
        return;
    }
    dv3 direction = into_frame(&e->axes, vec_widen(ray->direction));
    chord c = {into_frame(&e->axes, dv3_sub(vec_widen(ray->origin), vec_widen(e->position))), direction, 0,
               ray->found ? ray->hit.distance : ray->length, dv3_scale(direction, -1)};
    cut_by_element(&c, e);
    if (!(c.enter <= c.leave)) return;
    ray->found = true;
    ray->hit = (tum_cast_hit){(float)c.enter, vec_to_v3(tum_from_local(e, vec_narrow(point_at(&c, c.enter)))),
                              vec_to_v3(mat_apply(e->axes, vec_narrow(dv3_scale(c.normal, 1 / dv3_length(c.normal)))))};
    search->until = c.enter > 0 ? ray->hit.distance / ray->length * 1.000001f : -1;
}

static bool cast(const tum_collider *target, bool solid, vec origin, vec direction, float length, tum_cast_hit *hit) {
    tum_collider still = {.shape = target->shape, .pose = target->pose, .solid = solid, .work_left = target->work_left};
    tum_element probe = tum_ball_element(origin, 0);
    probe.travel = direction * length;
    ray_search ray = {.search = {visit_ray, 1},
                      .origin = origin,
                      .direction = direction,
                      .length = length,
                      .work_left = target->work_left};
    tum_search_elements(&still, &probe, 0, &ray.search);
    if (ray.found) *hit = ray.hit;
    return ray.found;
}

bool tum_cast_ray(const tum_collider *target, v3 origin, v3 direction, float distance, tum_cast_hit *hit) {
    // A solid mesh's pieces say what is inside it, but its triangles are the truer surface.
    if (target->solid && !tum_is_one_element(target) &&
        cast(target, true, vec_from(origin), vec_from(direction), 0, hit))
        return true;
    return cast(target, false, vec_from(origin), vec_from(direction), distance, hit);
}
