#include "server/replication/visibility.h"

#include "server/replication/octree.h"
#include "server/replication/replicator.h"
#include "server/replication/scratch.h"
#include "server/replication/state_cache.h"
#include "server/replication/subscription.h"

#define HYSTERESIS 0.1 // as a part of the radius
#define EVERYWHERE (8 * TUM_MAX_COORDINATE)

// Three distances, from the nearest out, and the flags of a body that is within none, one, two or all of them.
typedef struct {
    float near, middle, far;
    uint8_t flags[4];
} distance_bands;

enum {
    MAY_STAY = VISIBILITY_NEARBY | VISIBILITY_STAYS,
    INSIDE = MAY_STAY | VISIBILITY_ENTERS,
    WELL_INSIDE = INSIDE | VISIBILITY_RETURNS
};

static distance_bands area_bands(double radius) {
    return (distance_bands){.near = (float)radius,
                            .middle = (float)radius,
                            .far = (float)(radius * (1 + HYSTERESIS)),
                            .flags = {0, MAY_STAY, WELL_INSIDE, WELL_INSIDE}};
}

static distance_bands view_radius_bands(double radius) {
    return (distance_bands){.near = (float)(radius * (1 - HYSTERESIS)),
                            .middle = (float)radius,
                            .far = (float)(radius * (1 + HYSTERESIS)),
                            .flags = {0, VISIBILITY_NEARBY, INSIDE, WELL_INSIDE}};
}

static inline uint32_t flags_at(distance_bands bands, float distance) {
    return bands.flags[(distance <= bands.near) + (distance <= bands.middle) + (distance <= bands.far)];
}

bool tum_body_touches_ball(const tum_world *world, tum_id id, dv3 center, double radius) {
    tum_body_state state;
    tum_body_entry entry;
    if (!tum_body_read(world, id, &state) || !tum_body_identify(world, id, &entry)) return false;
    body_bounds bounds = body_bounds_of(entry.shape);
    return body_bounds_distance(&bounds, &state, center) <= (float)radius;
}

static const tum_indices *owned_by(const state_cache *cache, uint32_t owner) {
    static const tum_indices none;
    return owner == TUM_NONE ? &none : &cache->owners.items[owner].bodies;
}

bool visibility_allows(const tum_replicator *replicator, const tum_subscriber *client, uint32_t owner, tum_id id) {
    tum_body_state state;
    if (!tum_body_read(replicator->world, id, &state)) return false;
    if (!client->confined || !replicator->settings.view_radius) return true;
    if (client->has_viewpoint &&
        tum_body_touches_ball(replicator->world, id, client->viewpoint, replicator->settings.view_radius))
        return true;

    const tum_indices *owned = owned_by(&replicator->cache, owner);
    for (uint32_t i = 0; i < owned->count; i++)
        if (tum_body_read(replicator->world, replicator->cache.bodies.items[owned->items[i]].state.id, &state) &&
            tum_body_touches_ball(replicator->world, id, state.position, replicator->settings.view_radius))
            return true;
    return false;
}

static void follow(const tum_replicator *replicator, subscription *sub) {
    const state_cache *cache = &replicator->cache;
    uint32_t index = sub->follow_index;
    tum_body_state state;
    // The state cache is quicker to ask than the world, but only up to date during a frame.
    if (replicator->last_read == replicator->clock && index < cache->bodies.count &&
        cache->bodies.items[index].state.id == sub->follow) {
        sub->center = cache->bodies.items[index].state.position;
    } else if (tum_body_read(replicator->world, sub->follow, &state)) {
        sub->center = state.position;
        sub->follow_index = state.index;
    }
}

void visibility_update_volume(view_volume *volume, const tum_replicator *replicator, subscription *sub) {
    const state_cache *cache = &replicator->cache;
    tum_body_state state;
    bool confined = subscription_is_confined(&replicator->settings, sub);
    // An area that went on following a body out of sight would give away where that is.
    if (sub->follow && (!confined || visibility_allows(replicator, sub->client, sub->owner, sub->follow)))
        follow(replicator, sub);

    volume->center = sub->center;
    volume->radius = sub->radius || confined ? sub->radius : EVERYWHERE;
    volume->view_radius = confined ? replicator->settings.view_radius : 0;

    volume->owned.count = 0;
    const tum_indices *owned = owned_by(cache, confined ? sub->owner : TUM_NONE);
    for (uint32_t i = 0; i < owned->count; i++)
        if (tum_body_read(replicator->world, cache->bodies.items[owned->items[i]].state.id, &state))
            array_push(&volume->owned, state.position);
    if (confined && sub->client->has_viewpoint) array_push(&volume->owned, sub->client->viewpoint);
}

static uint32_t test_area(const view_volume *volume, const body_bounds *bounds, const tum_body_state *state) {
    return volume->radius ? flags_at(area_bands(volume->radius), body_bounds_distance(bounds, state, volume->center))
                          : ~0u;
}

uint32_t visibility_test(const view_volume *volume, const body_bounds *bounds, const tum_body_state *state) {
    uint32_t flags = volume->view_radius ? 0 : ~0u;
    for (uint32_t i = 0; i < volume->owned.count; i++)
        flags |= flags_at(view_radius_bands(volume->view_radius),
                          body_bounds_distance(bounds, state, volume->owned.items[i]));
    return flags & test_area(volume, bounds, state);
}

void visibility_add_interest(const view_volume *volume, interest_grid *grid) {
    if (!volume->view_radius)
        array_push(&grid->balls, (interest_ball){.center = volume->center, .radius = area_bands(volume->radius).far});
    for (uint32_t i = 0; i < volume->owned.count; i++)
        array_push(&grid->balls, (interest_ball){.center = volume->owned.items[i],
                                                 .radius = view_radius_bands(volume->view_radius).far});
}

void visibility_query(const view_volume *volume, const octree *tree, octree_hits *hits) {
    hits->count = 0;
    if (!volume->view_radius) octree_query(tree, volume->center, area_bands(volume->radius).far, hits);
    for (uint32_t i = 0; i < volume->owned.count; i++)
        octree_query(tree, volume->owned.items[i], view_radius_bands(volume->view_radius).far, hits);
}

// Lists and marks the bodies near one centre. For most, the inner and outer radii fall in one band. The few that need
// the exact test are prefetched, and get it in a second pass.
static void mark_ball(const state_cache *cache, dv3 center, distance_bands bands, worker_scratch *scratch) {
    uint8_t *marks = scratch->marks.items;
    uint32_t kept = scratch->hits.count;
    octree_query(&cache->tree, center, bands.far, &scratch->hits);
    octree_hit *hits = scratch->hits.items;
    scratch->selected.count = 0;
    uint32_t count = scratch->hits.count;

    for (uint32_t i = kept; i < count; i++) {
        octree_hit hit = hits[i];
        float distance = sqrtf(hit.distance2);
        uint32_t sure_flags = flags_at(bands, distance - octree_radius(hit.radii.inner));
        if (sure_flags != flags_at(bands, distance - octree_radius(hit.radii.outer))) {
            __builtin_prefetch(&cache->metadata.items[hit.item]);
            __builtin_prefetch(&cache->bodies.items[hit.item].state.position);
            __builtin_prefetch(&cache->bodies.items[hit.item].state.rotation.w);
            array_push(&scratch->selected, hit.item);
        }

        hits[kept] = hit;
        kept += !marks[hit.item];
        marks[hit.item] |= sure_flags | VISIBILITY_LISTED;
    }
    scratch->hits.count = kept;

    for (const uint32_t *index = scratch->selected.items; index < scratch->selected.items + scratch->selected.count;
         index++)
        marks[*index] |= flags_at(bands, body_bounds_distance(&cache->metadata.items[*index].bounds,
                                                              &cache->bodies.items[*index].state, center));
}

void visibility_mark_bodies(const state_cache *cache, worker_scratch *scratch) {
    const view_volume *volume = &scratch->volume;
    uint8_t *marks = scratch_marks(scratch, cache);
    scratch->hits.count = 0;
    if (!volume->view_radius) {
        mark_ball(cache, volume->center, area_bands(volume->radius), scratch);
        return;
    }

    for (uint32_t i = 0; i < volume->owned.count; i++)
        mark_ball(cache, volume->owned.items[i], view_radius_bands(volume->view_radius), scratch);
    for (uint32_t i = 0; volume->radius && i < scratch->hits.count; i++) {
        uint32_t index = scratch->hits.items[i].item;
        marks[index] &= test_area(volume, &cache->metadata.items[index].bounds, &cache->bodies.items[index].state);
    }
}
