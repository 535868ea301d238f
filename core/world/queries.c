// Rays, sweeps, overlaps and explosions.
#include "core/dynamics/boxes.h"
#include "core/world/internal.h"

enum { RAYS_IN_A_JOB = 64 };

// One query's way through the bodies that the lookout offers.
typedef struct {
    const tum_lookout *lookout;
    const tum_query_filter *filter;
    tum_collider probe; // with no shape for a ray
    float probe_radius;
    dv3 origin;
    v3 direction;
    double distance;
    tum_hit hit;
    tum_ranking *found;
} query;

static int compare_ids(const void *a, const void *b) {
    return (*(const tum_id *)a > *(const tum_id *)b) - (*(const tum_id *)a < *(const tum_id *)b);
}

static bool is_exhausted(const query *q) { return q->lookout->work_left && !*q->lookout->work_left; }

static bool is_visible(const query *q, tum_id id) {
    uint64_t work = 0;
    bool visible = !q->filter->visible || q->filter->visible(q->filter->context, id, &work);
    return tum_count_work(q->lookout->work_left, work) && visible;
}

static bool is_wanted(const query *q, const tum_body *body) {
    const tum_query_filter *filter = q->filter;
    return body->traits->layer & filter->mask && (filter->sensors || !body->traits->sensor) &&
           !(filter->ignore_count &&
             bsearch(&body->id, filter->ignore, filter->ignore_count, sizeof(tum_id), compare_ids)) &&
           is_visible(q, body->id) && tum_count_work(q->lookout->work_left, TUM_BODY_WORK);
}

// The filter counts work in bodies, and the search in the finer units of `work`.
static bool begin(tum_world *world, const tum_query_filter *filter, aabb region, uint64_t *work, tum_lookout *lookout,
                  tum_error *error) {
    if (!filter->work_left) return tum_post_lookout(world, filter, region, NULL, lookout, error);
    *work = *filter->work_left < UINT64_MAX / TUM_BODY_WORK ? *filter->work_left * TUM_BODY_WORK : UINT64_MAX;
    return tum_post_lookout(world, filter, region, work, lookout, error);
}

static bool finished(const query *q, tum_error *error) {
    if (q->filter->work_left) *q->filter->work_left = *q->lookout->work_left / TUM_BODY_WORK;
    return !is_exhausted(q) || tum_fail(error, TUM_LIMIT,
                                        "the query is more work than one message may ask for (--max-query-work); send "
                                        "fewer or shorter rays, or a smaller shape");
}

static tum_collider target_at(const query *q, const tum_body *body, dv3 center, quat rotation, dv3 origin) {
    tum_collider target = tum_collider_at(body->traits, center, rotation, origin);
    target.work_left = q->lookout->work_left;
    return target;
}

// The stretch of the path on which the probe could first meet a body.
static void find_stretch(const query *q, const tum_traits *traits, dv3 center, quat rotation, double *from,
                         double *to) {
    dv3 direction = dv3_from(q->direction), towards = dv3_sub(center, q->origin);
    double along = dv3_dot(towards, direction), reach = 1.5 * (traits->radius + q->probe_radius);
    if (traits->shape->type == TUM_PLANE) {
        dv3 down = dv3_from(quat_rotate(rotation, (v3){0, -1, 0}));
        double descent = dv3_dot(direction, down), height = dv3_dot(towards, down);
        bool descends = descent > 0 && height > 0;
        along = descends ? height / descent : 0;
        reach = (1.5 * q->probe_radius + 1e-3 + 1e-6 * fabs(height)) / (descends ? descent : 1);
    }
    *from = fmax(along - reach, 0);
    *to = fmin(q->distance, *from + 2 * reach);
}

// The cast starts close to each body, so that floats are precise however long the path.
static float try_cast(void *context, uint32_t index, dv3 center, quat rotation) {
    query *q = context;
    const tum_body *body = &q->lookout->world->sim.bodies.items[index];
    if (!is_wanted(q, body)) return INFINITY;
    double skipped, end;
    find_stretch(q, body->traits, center, rotation, &skipped, &end);
    double length = end - skipped;
    dv3 start = dv3_add(q->origin, dv3_scale(dv3_from(q->direction), skipped));
    tum_collider target = target_at(q, body, center, rotation, start);
    tum_cast_hit hit;
    if (length < 0 || !(q->probe.shape ? tum_cast_shape(&target, &q->probe, q->direction, (float)length, &hit)
                                       : tum_cast_ray(&target, v3_splat(0), q->direction, (float)length, &hit)))
        return INFINITY;
    double distance = skipped + hit.distance;
    if (!q->hit.body || distance < q->hit.distance || (distance == q->hit.distance && body->id < q->hit.body))
        q->hit = (tum_hit){body->id, distance, dv3_offset(start, hit.point), hit.normal};
    return (float)q->hit.distance * 1.000001f;
}

static bool check_path(const tum_ray *path, tum_error *error) {
    double length = dv3_length(dv3_from(path->direction));
    if (!(length > 0 && length < INFINITY))
        return tum_fail(error, TUM_BAD_REQUEST, "direction: it is zero; it must point somewhere");
    return tum_check_point("origin", path->origin, error) &&
           tum_check_range("distance", path->distance, 0, 1e30, error);
}

static aabb bounds_of(const tum_collider *probe) {
    return probe->shape ? aabb_transform(probe->shape->bounds, probe->pose) : (aabb){0};
}

// The part of the world that a box may meet on its way, with room for the rounding of that way.
static aabb region_of(const tum_ray *path, aabb box) {
    dv3 direction = dv3_from(path->direction);
    double distance = fmin(path->distance, 8 * TUM_MAX_COORDINATE);
    dv3 end = dv3_add(path->origin, dv3_scale(direction, distance / dv3_length(direction)));
    box = aabb_grow(box, TUM_BOX_SLACK + (float)(1e-5 * distance));
    return aabb_union(tum_box_in_world(path->origin, box), tum_box_in_world(end, box));
}

static tum_hit cast(query *q, const tum_ray *path) {
    dv3 direction = dv3_from(path->direction);
    q->origin = path->origin;
    q->direction = v3_from(dv3_scale(direction, 1 / dv3_length(direction)));
    q->distance = fmin(path->distance, 8 * TUM_MAX_COORDINATE);
    q->hit = (tum_hit){0};
    tum_look(q->lookout, q->origin, bounds_of(&q->probe), q->direction, (float)q->distance * 1.000001f, try_cast, q);
    return q->hit;
}

typedef struct {
    query model;
    const tum_ray *rays;
    tum_hit *hits;
    uint32_t count;
} volley;

static void cast_share(void *context, uint32_t share, uint32_t worker) {
    (void)worker;
    const volley *job = context;
    query q = job->model;
    for (uint32_t i = share * RAYS_IN_A_JOB; i < u32_min((share + 1) * RAYS_IN_A_JOB, job->count); i++)
        job->hits[i] = cast(&q, &job->rays[i]);
}

bool tum_world_cast_rays(tum_world *world, const tum_query_filter *filter, const tum_ray *rays, uint32_t count,
                         tum_hit *hits, tum_error *error) {
    tum_lookout lookout;
    uint64_t work;
    aabb region = AABB_EMPTY;
    for (uint32_t i = 0; i < count; i++) {
        if (!check_path(&rays[i], error)) return false;
        region = aabb_union(region, region_of(&rays[i], (aabb){0}));
    }
    if (!begin(world, filter, region, &work, &lookout, error)) return false;
    volley job = {{.lookout = &lookout, .filter = filter}, rays, hits, count};
    if (count > 4 * RAYS_IN_A_JOB && !filter->work_left && !filter->visible) // those two are for one thread
        tum_parallel_for(world->config.pool, (count + RAYS_IN_A_JOB - 1) / RAYS_IN_A_JOB, cast_share, &job);
    else
        for (uint32_t i = 0; i < count && !is_exhausted(&job.model); i++) hits[i] = cast(&job.model, &rays[i]);
    return finished(&job.model, error);
}

static bool take_probe(query *q, const tum_shape *shape, quat rotation, tum_error *error) {
    if (tum_shape_is_static_only(shape))
        return tum_fail(error, TUM_BAD_REQUEST, "shape: a plane or a height field can't be a query's shape");
    if (!tum_check_rotation("rotation", rotation, error)) return false;
    q->probe = (tum_collider){.shape = shape, .pose.rotation = quat_normalize(rotation)};
    q->probe_radius = shape->outer_radius + (float)dv3_length(shape->mass.center);
    return true;
}

bool tum_world_sweep(tum_world *world, const tum_query_filter *filter, const tum_shape *shape, quat rotation,
                     const tum_ray *path, tum_hit *hit, tum_error *error) {
    tum_lookout lookout;
    uint64_t work;
    query q = {.lookout = &lookout, .filter = filter};
    if (!check_path(path, error) || !take_probe(&q, shape, rotation, error) ||
        !begin(world, filter, region_of(path, bounds_of(&q.probe)), &work, &lookout, error))
        return false;
    *hit = cast(&q, path);
    return finished(&q, error);
}

static float try_overlap(void *context, uint32_t index, dv3 center, quat rotation) {
    query *q = context;
    const tum_body *body = &q->lookout->world->sim.bodies.items[index];
    if (!is_wanted(q, body)) return 0;
    tum_collider target = target_at(q, body, center, rotation, q->origin);
    if (tum_shapes_overlap(&q->probe, &target)) array_push(q->found, (tum_ranked){body->id, index});
    return 0;
}

static void search(tum_world *world, query *q, aabb box, tum_sighting *see) {
    q->found = &world->scratch;
    q->found->count = 0;
    tum_look(q->lookout, q->origin, box, (v3){0, 1, 0}, 0, see, q);
    tum_sort_ranking(q->found);
}

bool tum_world_overlap(tum_world *world, const tum_query_filter *filter, const tum_shape *shape, dv3 position,
                       quat rotation, const tum_id **ids, uint32_t *count, tum_error *error) {
    tum_lookout lookout;
    query q = {.lookout = &lookout, .filter = filter, .origin = position};
    if (!tum_check_point("position", position, error) || !take_probe(&q, shape, rotation, error)) return false;
    uint64_t work;
    aabb region = tum_box_in_world(position, aabb_grow(bounds_of(&q.probe), TUM_BOX_SLACK));
    if (!begin(world, filter, region, &work, &lookout, error)) return false;
    search(world, &q, bounds_of(&q.probe), try_overlap);
    world->found.count = 0;
    for (uint32_t i = 0; i < q.found->count; i++) array_push(&world->found, q.found->items[i].rank);
    *ids = world->found.items, *count = world->found.count;
    return finished(&q, error);
}

static float try_blast(void *context, uint32_t index, dv3 center, quat rotation) {
    (void)rotation;
    query *q = context;
    const tum_body *body = &q->lookout->world->sim.bodies.items[index];
    if (body->traits->dynamic && dv3_length(dv3_sub(center, q->origin)) < q->distance)
        array_push(q->found, (tum_ranked){body->id, index});
    return 0;
}

void tum_world_explode(tum_world *world, dv3 position, double radius, double impulse) {
    tum_lookout lookout;
    tum_post_lookout(world, NULL, AABB_EMPTY, NULL, &lookout, &(tum_error){0});
    query q = {.lookout = &lookout, .origin = position, .distance = radius};
    search(world, &q, aabb_around(v3_splat(0), v3_splat((float)radius)), try_blast);
    for (uint32_t i = 0; i < q.found->count; i++) {
        uint32_t index = q.found->items[i].item;
        dv3 away = dv3_sub(tum_kinetics_of(&world->sim, &world->sim.bodies.items[index]).center, position);
        float strength = (float)(impulse * (1 - dv3_length(away) / radius));
        tum_deliver_impulse(world, index,
                            &(tum_push){.linear = v3_scale(v3_normalize_or(v3_from(away), (v3){0, 1, 0}), strength)});
    }
}
