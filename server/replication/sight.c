// What an area and view_radius let a client see.
//
// An area lets a body in at its radius, and out a tenth farther. view_radius is a promise about what a player can
// learn, so there a body leaves at the radius itself, and the margin lies inside: see view.c.
#include "server/replication/state.h"

#define MARGIN 0.1
#define EVERYWHERE (8 * TUM_MAX_COORDINATE)

// Three distances, from the nearest out, and the verdict on a body that is within none, one, two or all of them.
typedef struct {
    float near, middle, far;
    uint8_t verdicts[4];
} zones;

enum { NEAR = SIGHT_LINGERS | SIGHT_STAYS, IN = NEAR | SIGHT_ENTERS, WELL_IN = IN | SIGHT_RETURNS };

static zones area_zones(double radius) {
    return (zones){(float)radius, (float)radius, (float)(radius * (1 + MARGIN)), {0, NEAR, WELL_IN, WELL_IN}};
}

static zones confined_zones(double radius) {
    return (zones){
        (float)(radius * (1 - MARGIN)), (float)radius, (float)(radius * (1 + MARGIN)), {0, SIGHT_LINGERS, IN, WELL_IN}};
}

static inline uint32_t verdict_at(zones limits, float distance) {
    return limits.verdicts[(distance <= limits.near) + (distance <= limits.middle) + (distance <= limits.far)];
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

static void follow(const tum_replicator *replicator, subscription *member) {
    const census *all = &replicator->census;
    uint32_t index = member->follow_index;
    tum_body_state state;
    // The census is quicker to ask than the world, but only up to date during a frame.
    if (replicator->read == replicator->clock && index < all->bodies.count &&
        all->bodies.items[index].state.id == member->follow) {
        member->center = all->bodies.items[index].state.position;
    } else if (tum_body_read(replicator->world, member->follow, &state)) {
        member->center = state.position;
        member->follow_index = state.index;
    }
}

void sight_aim(sight *eyes, const tum_replicator *replicator, subscription *member) {
    const census *all = &replicator->census;
    tum_body_state state;
    bool confined = is_confined(replicator, member);
    // An area that went on following a body out of sight would give away where that is.
    if (member->follow && (!confined || sight_allows(replicator, member->client, member->owner, member->follow)))
        follow(replicator, member);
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

void sight_add_balls(const sight *eyes, vicinity *map) {
    if (!eyes->view_radius) array_push(&map->balls, (vicinity_ball){eyes->center, area_zones(eyes->radius).far});
    for (uint32_t i = 0; i < eyes->owned.count; i++)
        array_push(&map->balls, (vicinity_ball){eyes->owned.items[i], confined_zones(eyes->view_radius).far});
}

void sight_search(const sight *eyes, const octree *tree, octree_hits *hits) {
    hits->count = 0;
    if (!eyes->view_radius) octree_query(tree, eyes->center, area_zones(eyes->radius).far, hits);
    for (uint32_t i = 0; i < eyes->owned.count; i++)
        octree_query(tree, eyes->owned.items[i], confined_zones(eyes->view_radius).far, hits);
}

// Adds the bodies near one centre that aren't listed yet. Most lie wholly in one zone; the few that need a closer
// look get it afterwards, by when their memory has been fetched.
static void survey_ball(const census *all, dv3 center, zones limits, scratch *work) {
    uint8_t *marks = work->marks.items;
    uint32_t kept = work->hits.count;
    octree_query(&all->tree, center, limits.far, &work->hits);
    octree_hit *hits = work->hits.items;
    work->chosen.count = 0;
    for (uint32_t i = kept, count = work->hits.count; i < count; i++) {
        octree_hit hit = hits[i];
        float distance = sqrtf(hit.distance2);
        uint32_t least = verdict_at(limits, distance - octree_radius(hit.radii.inner));
        if (least != verdict_at(limits, distance - octree_radius(hit.radii.outer))) {
            __builtin_prefetch(&all->facts.items[hit.item]);
            __builtin_prefetch(&all->bodies.items[hit.item].state.position);
            __builtin_prefetch(&all->bodies.items[hit.item].state.rotation.w);
            array_push(&work->chosen, hit.item);
        }
        hits[kept] = hit;
        kept += !marks[hit.item];
        marks[hit.item] |= least | SIGHT_LISTED;
    }
    work->hits.count = kept;
    for (const uint32_t *index = work->chosen.items; index < work->chosen.items + work->chosen.count; index++)
        marks[*index] |= verdict_at(
            limits, census_distance(&all->facts.items[*index].bounds, &all->bodies.items[*index].state, center));
}

void sight_survey(const census *all, scratch *work) {
    const sight *eyes = &work->sight;
    uint8_t *marks = scratch_marks(work, all);
    work->hits.count = 0;
    if (!eyes->view_radius) {
        survey_ball(all, eyes->center, area_zones(eyes->radius), work);
        return;
    }
    for (uint32_t i = 0; i < eyes->owned.count; i++)
        survey_ball(all, eyes->owned.items[i], confined_zones(eyes->view_radius), work);
    for (uint32_t i = 0; eyes->radius && i < work->hits.count; i++) {
        uint32_t index = work->hits.items[i].item;
        marks[index] &= judge_by_area(eyes, &all->facts.items[index].bounds, &all->bodies.items[index].state);
    }
}
