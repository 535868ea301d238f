// Rays, sweeps, overlaps and explosions.
#include "core/bodies/motion.h"
#include "core/bodies/surface.h"
#include "core/collision/work.h"
#include "core/world/internal.h"

enum { RAYS_IN_A_JOB = 64 };

// A distance is widened by this on its way to a tree, so that rounding it to a float loses no tie.
static const float ROUNDING_ALLOWANCE = 1.000001f;

// One query's way through the bodies that its traversal offers.
typedef struct {
    const tum_traversal *traversal;
    const tum_query_filter *filter;
    tum_collider probe; // with no shape for a ray
    float probe_radius;
    dv3 origin;
    v3 direction;
    double distance;
    tum_hit hit;        // of a cast: the nearest so far
    tum_ranking *found; // of an overlap or an explosion
} query;

// ---- What all queries share

static const tum_body *body_at(const query *q, uint32_t index) {
    return tum_body_at(&q->traversal->world->bodies, index);
}

static int compare_ids(const void *a, const void *b) {
    tum_id first = *(const tum_id *)a;
    tum_id second = *(const tum_id *)b;
    return (first > second) - (first < second);
}

static bool is_ignored(const tum_query_filter *filter, tum_id id) {
    return filter->ignore_count && bsearch(&id, filter->ignore, filter->ignore_count, sizeof id, compare_ids);
}

static bool is_visible(const query *q, tum_id id) {
    uint64_t work = 0;
    bool visible = !q->filter->visible || q->filter->visible(q->filter->context, id, &work);
    return tum_count_work(q->traversal->work_left, work) && visible;
}

static bool is_wanted(const query *q, const tum_body *body) {
    const tum_query_filter *filter = q->filter;
    if (!(body->props->layer & filter->mask) || (body->props->sensor && !filter->sensors)) return false;
    if (is_ignored(filter, body->id) || !is_visible(q, body->id)) return false;
    return tum_count_work(q->traversal->work_left, TUM_BODY_WORK);
}

// The filter counts work in bodies, and the traversal in the finer units of `work`.
static bool begin_query(tum_world *world, const tum_query_filter *filter, aabb region, uint64_t *work,
                        tum_traversal *traversal, tum_error *error) {
    if (!filter->work_left) return tum_prepare_traversal(world, filter, region, NULL, traversal, error);
    *work = *filter->work_left < UINT64_MAX / TUM_BODY_WORK ? *filter->work_left * TUM_BODY_WORK : UINT64_MAX;
    return tum_prepare_traversal(world, filter, region, work, traversal, error);
}

static bool is_out_of_work(const query *q) { return q->traversal->work_left && !*q->traversal->work_left; }

static bool end_query(const query *q, tum_error *error) {
    if (q->filter->work_left) *q->filter->work_left = *q->traversal->work_left / TUM_BODY_WORK;
    if (!is_out_of_work(q)) return true;
    return tum_fail(error, TUM_LIMIT,
                    "the query is more work than one message may ask for (--max-query-work); send fewer or shorter "
                    "rays, or a smaller shape");
}

static tum_collider target_at(const query *q, const tum_body *body, dv3 center, quat rotation, dv3 origin) {
    tum_collider target = tum_collider_at(body->props, center, rotation, origin);
    target.work_left = q->traversal->work_left;
    return target;
}

static bool set_probe(query *q, const tum_shape *shape, quat rotation, tum_error *error) {
    if (tum_shape_is_static_only(shape))
        return tum_fail(error, TUM_BAD_REQUEST, "shape: a plane or a height field can't be a query's shape");
    if (!tum_check_rotation("rotation", rotation, error)) return false;
    q->probe = (tum_collider){.shape = shape, .pose.rotation = quat_normalize(rotation)};
    q->probe_radius = shape->outer_radius + (float)dv3_length(shape->mass.center);
    return true;
}

static aabb probe_bounds(const query *q) {
    return q->probe.shape ? aabb_transform(q->probe.shape->bounds, q->probe.pose) : (aabb){0};
}

// ---- Rays and sweeps

// The stretch of the path, from `*from` to `*to`, on which the probe could first meet a body.
static void find_stretch(const query *q, const tum_body_properties *props, dv3 center, quat rotation, double *from,
                         double *to) {
    dv3 direction = dv3_from(q->direction);
    dv3 towards = dv3_sub(center, q->origin);
    double middle = dv3_dot(towards, direction);
    double half_length = 1.5 * (props->radius + q->probe_radius);
    if (props->shape->type == TUM_PLANE) { // it has no bounding sphere, so take where the path crosses it
        dv3 down = dv3_from(quat_rotate(rotation, (v3){0, -1, 0}));
        double descent = dv3_dot(direction, down);
        double height = dv3_dot(towards, down);
        bool descends = descent > 0 && height > 0;
        middle = descends ? height / descent : 0;
        half_length = (1.5 * q->probe_radius + 1e-3 + 1e-6 * fabs(height)) / (descends ? descent : 1);
    }
    *from = fmax(middle - half_length, 0);
    *to = fmin(q->distance, *from + 2 * half_length);
}

static const char *material_hit(const query *q, const tum_body_properties *props, const tum_collider *target,
                                const tum_cast_hit *hit) {
    enum { BODIES_OF_WORK = 4, BODIES_FROM_INSIDE = 100 }; // from inside a solid, the search may be a long one
    if (!props->has_materials) return NULL;
    tum_count_work(q->traversal->work_left,
                   (uint64_t)TUM_BODY_WORK * (hit->distance > 0 ? BODIES_OF_WORK : BODIES_FROM_INSIDE));
    const tum_material *material = tum_surface_at(props, target->pose, hit->point, hit->normal).material;
    return material ? material->name : NULL;
}

// The cast starts close to each body, so that floats are precise however long the path.
static float try_cast(void *context, uint32_t index, dv3 center, quat rotation) {
    query *q = context;
    const tum_body *body = body_at(q, index);
    if (!is_wanted(q, body)) return INFINITY;
    double from;
    double to;
    find_stretch(q, body->props, center, rotation, &from, &to);
    if (to < from) return INFINITY;

    dv3 start = dv3_add(q->origin, dv3_scale(dv3_from(q->direction), from));
    tum_collider target = target_at(q, body, center, rotation, start);
    float length = (float)(to - from);
    tum_cast_hit hit;
    bool hits = q->probe.shape ? tum_cast_shape(&target, &q->probe, q->direction, length, &hit)
                               : tum_cast_ray(&target, v3_splat(0), q->direction, length, &hit);
    if (!hits) return INFINITY;

    double distance = from + hit.distance;
    bool is_first = distance < q->hit.distance || (distance == q->hit.distance && body->id < q->hit.body);
    if (!q->hit.body || is_first)
        q->hit = (tum_hit){.body = body->id,
                           .distance = distance,
                           .point = dv3_offset(start, hit.point),
                           .normal = hit.normal,
                           .material = material_hit(q, body->props, &target, &hit)};
    return (float)q->hit.distance * ROUNDING_ALLOWANCE;
}

static bool check_path(const tum_ray *path, tum_error *error) {
    double length = dv3_length(dv3_from(path->direction));
    if (!(length > 0 && length < INFINITY))
        return tum_fail(error, TUM_BAD_REQUEST, "direction: it is zero; it must point somewhere");
    return tum_check_point("origin", path->origin, error) &&
           tum_check_range("distance", path->distance, 0, 1e30, error);
}

// The part of the world that a box may meet on its way, with room for the rounding of that way.
static aabb region_of(const tum_ray *path, aabb box) {
    dv3 direction = dv3_from(path->direction);
    double distance = fmin(path->distance, 8 * TUM_MAX_COORDINATE);
    dv3 end = dv3_add(path->origin, dv3_scale(direction, distance / dv3_length(direction)));
    box = aabb_grow(box, TUM_AABB_TOLERANCE + (float)(1e-5 * distance));
    return aabb_union(tum_aabb_in_world(path->origin, box), tum_aabb_in_world(end, box));
}

static tum_hit cast(query *q, const tum_ray *path) {
    dv3 direction = dv3_from(path->direction);
    q->origin = path->origin;
    q->direction = v3_from(dv3_scale(direction, 1 / dv3_length(direction)));
    q->distance = fmin(path->distance, 8 * TUM_MAX_COORDINATE);
    q->hit = (tum_hit){0};
    float distance = (float)q->distance * ROUNDING_ALLOWANCE;
    tum_traverse(q->traversal, q->origin, probe_bounds(q), q->direction, distance, try_cast, q);
    return q->hit;
}

typedef struct {
    query model;
    const tum_ray *rays;
    tum_hit *hits;
    uint32_t count;
} ray_batch;

static void cast_rays_job(void *context, uint32_t job, uint32_t worker) {
    (void)worker;
    const ray_batch *batch = context;
    query q = batch->model;
    uint32_t end = u32_min((job + 1) * RAYS_IN_A_JOB, batch->count);
    for (uint32_t i = job * RAYS_IN_A_JOB; i < end; i++) batch->hits[i] = cast(&q, &batch->rays[i]);
}

bool tum_world_cast_rays(tum_world *world, const tum_query_filter *filter, const tum_ray *rays, uint32_t count,
                         tum_hit *hits, tum_error *error) {
    aabb region = AABB_EMPTY;
    for (uint32_t i = 0; i < count; i++) {
        if (!check_path(&rays[i], error)) return false;
        region = aabb_union(region, region_of(&rays[i], (aabb){0}));
    }
    tum_traversal traversal;
    uint64_t work;
    if (!begin_query(world, filter, region, &work, &traversal, error)) return false;

    query q = {.traversal = &traversal, .filter = filter};
    bool needs_one_thread = filter->work_left || filter->visible;
    if (count > 4 * RAYS_IN_A_JOB && !needs_one_thread) {
        ray_batch batch = {.model = q, .rays = rays, .hits = hits, .count = count};
        tum_parallel_for(world->config.pool, (count + RAYS_IN_A_JOB - 1) / RAYS_IN_A_JOB, cast_rays_job, &batch);
    } else {
        for (uint32_t i = 0; i < count && !is_out_of_work(&q); i++) hits[i] = cast(&q, &rays[i]);
    }
    return end_query(&q, error);
}

bool tum_world_sweep(tum_world *world, const tum_query_filter *filter, const tum_shape *shape, quat rotation,
                     const tum_ray *path, tum_hit *hit, tum_error *error) {
    tum_traversal traversal;
    uint64_t work;
    query q = {.traversal = &traversal, .filter = filter};
    if (!check_path(path, error) || !set_probe(&q, shape, rotation, error)) return false;
    if (!begin_query(world, filter, region_of(path, probe_bounds(&q)), &work, &traversal, error)) return false;
    *hit = cast(&q, path);
    return end_query(&q, error);
}

// ---- Overlaps and explosions

// Leaves in `q->found`, by id, the bodies that `visit` puts there.
static void search_box(tum_world *world, query *q, aabb box, tum_body_visitor *visit) {
    q->found = &world->scratch;
    q->found->count = 0;
    tum_traverse(q->traversal, q->origin, box, (v3){0, 1, 0}, 0, visit, q);
    tum_sort_ranking(q->found);
}

static float try_overlap(void *context, uint32_t index, dv3 center, quat rotation) {
    query *q = context;
    const tum_body *body = body_at(q, index);
    if (!is_wanted(q, body)) return 0;
    tum_collider target = target_at(q, body, center, rotation, q->origin);
    if (tum_shapes_overlap(&q->probe, &target)) array_push(q->found, (tum_ranked){.rank = body->id, .item = index});
    return 0;
}

bool tum_world_overlap(tum_world *world, const tum_query_filter *filter, const tum_shape *shape, dv3 position,
                       quat rotation, const tum_id **ids, uint32_t *count, tum_error *error) {
    tum_traversal traversal;
    uint64_t work;
    query q = {.traversal = &traversal, .filter = filter, .origin = position};
    if (!tum_check_point("position", position, error) || !set_probe(&q, shape, rotation, error)) return false;
    aabb region = tum_aabb_in_world(position, aabb_grow(probe_bounds(&q), TUM_AABB_TOLERANCE));
    if (!begin_query(world, filter, region, &work, &traversal, error)) return false;

    search_box(world, &q, probe_bounds(&q), try_overlap);
    world->found.count = 0;
    for (uint32_t i = 0; i < q.found->count; i++) array_push(&world->found, q.found->items[i].rank);
    *ids = world->found.items;
    *count = world->found.count;
    return end_query(&q, error);
}

static float try_explosion(void *context, uint32_t index, dv3 center, quat rotation) {
    (void)rotation;
    query *q = context;
    const tum_body *body = body_at(q, index);
    if (body->props->dynamic && dv3_length(dv3_sub(center, q->origin)) < q->distance)
        array_push(q->found, (tum_ranked){.rank = body->id, .item = index});
    return 0;
}

// The impulse falls off in a straight line, to nothing at `radius`.
void tum_world_explode(tum_world *world, dv3 position, double radius, double impulse) {
    tum_traversal traversal;
    tum_prepare_traversal(world, NULL, AABB_EMPTY, NULL, &traversal, &(tum_error){0});
    query q = {.traversal = &traversal, .origin = position, .distance = radius};
    search_box(world, &q, aabb_around(v3_splat(0), v3_splat((float)radius)), try_explosion);
    for (uint32_t i = 0; i < q.found->count; i++) {
        uint32_t index = q.found->items[i].item;
        dv3 away = dv3_sub(tum_rigid_state_of(&world->bodies, body_at(&q, index)).center, position);
        float strength = (float)(impulse * (1 - dv3_length(away) / radius));
        tum_push push = {.linear = v3_scale(v3_normalize_or(v3_from(away), (v3){0, 1, 0}), strength)};
        tum_deliver_impulse(&world->pushes.effects, index, &push);
    }
}
