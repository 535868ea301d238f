// What an area and view_radius let a client see.
//
// An area lets a body in at its radius, and out a tenth farther. view_radius is a promise about what a player can
// learn, so there a body leaves at the radius itself, and the margin lies inside: see view.c.
#include "server/replication/state.h"

#define MARGIN 0.1
#define EVERYWHERE (8 * TUM_MAX_COORDINATE)

// The distances at which a verdict changes.
typedef struct {
    float returns, enters, stays, lingers;
} zones;

static zones area_zones(double radius) {
    float outer = (float)(radius * (1 + MARGIN));
    return (zones){outer, (float)radius, outer, outer};
}

static zones confined_zones(double radius) {
    return (zones){(float)(radius * (1 - MARGIN)), (float)radius, (float)radius, (float)(radius * (1 + MARGIN))};
}

static inline uint32_t verdict_at(zones limits, float distance) {
    return (distance <= limits.returns) * SIGHT_RETURNS | (distance <= limits.enters) * SIGHT_ENTERS |
           (distance <= limits.stays) * SIGHT_STAYS | (distance <= limits.lingers) * SIGHT_LINGERS;
}

bool tum_body_touches_ball(const tum_world *world, tum_id id, dv3 center, double radius) {
    tum_body_state state;
    tum_body_entry entry;
    if (!tum_body_read(world, id, &state) || !tum_body_identify(world, id, &entry)) return false;
    census_bounds bounds = census_bounds_of(entry.shape);
    return census_distance(&bounds, &state, center) <= (float)radius;
}

static const tum_indices *owned_by(const census *all, uint32_t owner) {
    static const tum_indices none;
    return owner == TUM_NONE ? &none : &all->owners.items[owner].bodies;
}

bool sight_allows(const tum_replicator *replicator, const tum_subscriber *client, uint32_t owner, tum_id id) {
    tum_body_state state;
    if (!tum_body_read(replicator->world, id, &state)) return false;
    if (!client->confined || !replicator->settings.view_radius) return true;
    const tum_indices *owned = owned_by(&replicator->census, owner);
    for (uint32_t i = 0; i < owned->count; i++)
        if (tum_body_read(replicator->world, replicator->census.bodies.items[owned->items[i]].state.id, &state) &&
            tum_body_touches_ball(replicator->world, id, state.position, replicator->settings.view_radius))
            return true;
    return false;
}

void sight_aim(sight *eyes, const tum_replicator *replicator, subscription *member) {
    const census *all = &replicator->census;
    tum_body_state state;
    bool confined = is_confined(replicator, member);
    // An area that went on following a body out of sight would give away where that is.
    if (member->follow && (!confined || sight_allows(replicator, member->client, member->owner, member->follow)) &&
        tum_body_read(replicator->world, member->follow, &state))
        member->center = state.position;
    eyes->center = member->center;
    eyes->radius = member->radius || confined ? member->radius : EVERYWHERE;
    eyes->view_radius = confined ? replicator->settings.view_radius : 0;
    eyes->owned.count = 0;
    const tum_indices *owned = owned_by(all, confined ? member->owner : TUM_NONE);
    for (uint32_t i = 0; i < owned->count; i++)
        if (tum_body_read(replicator->world, all->bodies.items[owned->items[i]].state.id, &state))
            array_push(&eyes->owned, state.position);
}

static uint32_t judge_by_area(const sight *eyes, const census_bounds *bounds, const tum_body_state *state) {
    return eyes->radius ? verdict_at(area_zones(eyes->radius), census_distance(bounds, state, eyes->center)) : ~0u;
}

uint32_t sight_judge(const sight *eyes, const census_bounds *bounds, const tum_body_state *state) {
    uint32_t verdict = eyes->view_radius ? 0 : ~0u;
    for (uint32_t i = 0; i < eyes->owned.count; i++)
        verdict |= verdict_at(confined_zones(eyes->view_radius), census_distance(bounds, state, eyes->owned.items[i]));
    return verdict & judge_by_area(eyes, bounds, state);
}

void sight_search(const sight *eyes, const octree *tree, octree_hits *hits) {
    hits->count = 0;
    if (!eyes->view_radius) octree_query(tree, eyes->center, area_zones(eyes->radius).lingers, hits);
    for (uint32_t i = 0; i < eyes->owned.count; i++)
        octree_query(tree, eyes->owned.items[i], confined_zones(eyes->view_radius).lingers, hits);
}

// Adds the bodies near one centre that aren't listed yet. Most lie wholly in one zone, and need no closer look.
static void survey_ball(const census *all, dv3 center, zones limits, octree_hits *hits, uint8_t *marks) {
    uint32_t kept = hits->count;
    octree_query(&all->tree, center, limits.lingers, hits);
    octree_hit *items = hits->items;
    for (uint32_t i = kept, count = hits->count; i < count; i++) {
        octree_hit hit = items[i];
        float distance = sqrtf(hit.distance2);
        uint32_t verdict = verdict_at(limits, distance + hit.radius);
        if (verdict != verdict_at(limits, distance - hit.radius))
            verdict = verdict_at(limits, census_distance(&all->facts.items[hit.item].bounds,
                                                         &all->bodies.items[hit.item].state, center));
        items[kept] = hit;
        kept += !marks[hit.item] && verdict;
        marks[hit.item] |= verdict;
    }
    hits->count = kept;
}

void sight_survey(const sight *eyes, const census *all, octree_hits *hits, uint8_t *marks) {
    hits->count = 0;
    if (!eyes->view_radius) {
        survey_ball(all, eyes->center, area_zones(eyes->radius), hits, marks);
        return;
    }
    for (uint32_t i = 0; i < eyes->owned.count; i++)
        survey_ball(all, eyes->owned.items[i], confined_zones(eyes->view_radius), hits, marks);
    for (uint32_t i = 0; eyes->radius && i < hits->count; i++) {
        uint32_t index = hits->items[i].item;
        marks[index] &= judge_by_area(eyes, &all->facts.items[index].bounds, &all->bodies.items[index].state);
    }
}
