// Rays, sweeps, overlaps and explosions, by trying every body.
#include "core/dynamics/sleep.h"
#include "core/world/internal.h"

static bool wanted(const tum_query_filter *filter, const tum_body *body) {
    if (!(body->traits->layer & filter->mask) || (body->traits->sensor && !filter->sensors)) return false;
    for (uint32_t i = 0; i < filter->ignore_count; i++)
        if (filter->ignore[i] == body->id) return false;
    return !filter->visible || filter->visible(filter->context, body->id);
}

static tum_collider collider_of(const tum_world *world, const tum_body *body, dv3 origin) {
    tum_kinetics now = tum_kinetics_of(&world->sim, body);
    return tum_collider_at(body->traits, now.center, now.rotation, origin);
}

static tum_hit cast(const tum_world *world, const tum_query_filter *filter, const tum_collider *moving,
                    const tum_ray *ray) {
    tum_hit best = {.distance = ray->distance};
    v3 direction = v3_normalize_or(ray->direction, (v3){0, 1, 0});
    for (uint32_t i = 0; i < world->sim.bodies.count; i++) {
        const tum_body *body = &world->sim.bodies.items[i];
        if (!body->traits || !wanted(filter, body)) continue;
        tum_collider target = collider_of(world, body, ray->origin);
        tum_cast_hit hit;
        if (moving ? tum_cast_shape(&target, moving, direction, (float)best.distance, &hit)
                   : tum_cast_ray(&target, v3_splat(0), direction, (float)best.distance, &hit))
            best = (tum_hit){body->id, hit.distance, dv3_offset(ray->origin, hit.point), hit.normal};
    }
    return best;
}

bool tum_world_cast_rays(tum_world *world, const tum_query_filter *filter, const tum_ray *rays, uint32_t count,
                         tum_hit *hits, tum_error *error) {
    if (filter->has_past_tick) return tum_fail(error, TUM_BAD_REQUEST, "past_tick: no history is kept");
    for (uint32_t i = 0; i < count; i++) hits[i] = cast(world, filter, NULL, &rays[i]);
    return true;
}

static bool has_work_left(const tum_query_filter *filter, tum_error *error) {
    return !filter->work_left || *filter->work_left ||
           tum_fail(error, TUM_LIMIT, "the query tries too many bodies, parts and triangles (--max-query-work)");
}

bool tum_world_sweep(tum_world *world, const tum_query_filter *filter, const tum_shape *shape, quat rotation,
                     const tum_ray *path, tum_hit *hit, tum_error *error) {
    if (filter->has_past_tick) return tum_fail(error, TUM_BAD_REQUEST, "past_tick: no history is kept");
    *hit = cast(world, filter,
                &(tum_collider){.shape = shape, .pose.rotation = rotation, .work_left = filter->work_left}, path);
    return has_work_left(filter, error);
}

bool tum_world_overlap(tum_world *world, const tum_query_filter *filter, const tum_shape *shape, dv3 position,
                       quat rotation, const tum_id **ids, uint32_t *count, tum_error *error) {
    if (filter->has_past_tick) return tum_fail(error, TUM_BAD_REQUEST, "past_tick: no history is kept");
    tum_ranking order = tum_bodies_in_order(world);
    tum_collider probe = {.shape = shape, .pose.rotation = rotation, .work_left = filter->work_left};
    world->found.count = 0;
    for (uint32_t i = 0; i < order.count; i++) {
        const tum_body *body = &world->sim.bodies.items[order.items[i].item];
        tum_collider target = collider_of(world, body, position);
        if (wanted(filter, body) && tum_shapes_overlap(&probe, &target)) array_push(&world->found, body->id);
    }
    array_free(&order);
    *ids = world->found.items, *count = world->found.count;
    return has_work_left(filter, error);
}

void tum_world_explode(tum_world *world, dv3 position, double radius, double impulse) {
    tum_ranking order = tum_bodies_in_order(world);
    for (uint32_t i = 0; i < order.count; i++) {
        const tum_body *body = &world->sim.bodies.items[order.items[i].item];
        v3 away = dv3_relative(tum_kinetics_of(&world->sim, body).center, position);
        if (!body->traits->dynamic || v3_length(away) >= radius) continue;
        float strength = (float)(impulse * (1 - v3_length(away) / radius));
        tum_deliver_impulse(world, order.items[i].item,
                            &(tum_push){.linear = v3_scale(v3_normalize_or(away, (v3){0, 1, 0}), strength)});
    }
    array_free(&order);
}
