#include "core/world/subset_choice.h"

#include "core/bodies/motion.h"

enum {
    MAX_CENTERS = 16,      // of the player's bodies, that are searched around
    MAX_NEIGHBOURS = 2048, // of one centre, before its radius is halved
    MAX_HALVINGS = 8,
    OTHERS_PER_BODY = 4, // scenery and frozen bodies, for each that may be simulated
};

// Scenery is taken from farther off, so that a body at the edge has somewhere to go.
static const float SCENERY_REACH = 1.5f;

typedef struct {
    tum_subset subset;
    dv3 centers[MAX_CENTERS + 1]; // the last is for a while that of any other body of the player's
    uint32_t center_count;
    uint32_t max_total;
    tum_ranking neighbours; // body indices, by distance

    // Within one search.
    v3 center;
    float radius;
    uint32_t visits;
} chooser;

static const tum_body *body_at(const chooser *choice, uint32_t index) {
    return tum_body_at(&choice->subset.world->bodies, index);
}

static bool is_owned(const chooser *choice, uint32_t index) {
    const tum_label *label = body_at(choice, index)->label;
    return label && tum_is_own(&choice->subset, label->owner);
}

static bool is_visible(const chooser *choice, uint32_t index) {
    const tum_subset_query *query = choice->subset.query;
    if (!query->is_visible || is_owned(choice, index)) return true;
    for (uint32_t i = 0; i < choice->center_count; i++)
        if (query->is_visible(query->context, body_at(choice, index)->id, choice->centers[i])) return true;
    return false;
}

// A sensor does nothing to other bodies, unless it is a fluid.
static bool has_effect(const tum_body *body) {
    return !body->props->sensor || body->props->def.has_fluid || body->props->dynamic;
}

// Returns whether it is in the subset afterwards.
static bool include(chooser *choice, uint32_t index, tum_subset_role role, uint32_t most) {
    tum_subset *subset = &choice->subset;
    if (tum_role_in(subset, index) != TUM_LEFT_OUT) return true;
    if (subset->bodies.count >= most || !is_visible(choice, index)) return false;
    array_push(&subset->bodies, index);
    tum_table_add(&subset->roles, index, role);
    return true;
}

// A breadth-first search through its joints and their gears, for as long as there is room.
static void simulate_assembly(chooser *choice, uint32_t first, uint32_t most) {
    const tum_joint_store *joints = &choice->subset.world->joints;
    const tum_indices *chosen = &choice->subset.bodies;
    uint32_t next = chosen->count;
    if (tum_responds(body_at(choice, first))) include(choice, first, TUM_SIMULATED, most);
    for (; next < chosen->count && chosen->count < most; next++) {
        uint32_t edges = 0;
        FOR_EACH_JOINT(key, joints, body_at(choice, chosen->items[next])) {
            if (++edges > TUM_SUBSET_EDGES) break;
            uint32_t other = EDGE_OTHER_BODY(joints->all.items, key);
            if (other != TUM_NONE && tum_responds(body_at(choice, other))) include(choice, other, TUM_SIMULATED, most);
            FOR_EACH_GEAR(gear, joints, EDGE_ITEM(joints->all.items, key)) {
                if (++edges > TUM_SUBSET_EDGES) break;
                other = tum_geared_partner(joints, gear)->body[0];
                if (tum_responds(body_at(choice, other))) include(choice, other, TUM_SIMULATED, most);
            }
        }
    }
}

// ---- The player's own

// Characters and vehicles first, and otherwise by id.
static tum_ranking rank_owned(const chooser *choice) {
    const tum_subset_query *query = choice->subset.query;
    tum_ranking owned = {0};
    for (uint32_t i = 0; i < query->owned_count; i++) {
        uint32_t index = tum_body_index(&choice->subset.world->bodies, query->owned[i]);
        if (index != TUM_NONE && tum_responds(body_at(choice, index)))
            array_push(&owned, (tum_ranked){.rank = query->owned[i], .item = index});
    }
    tum_sort_ranking(&owned);
    for (uint32_t i = 0; i < owned.count; i++) {
        const tum_body_def *def = &body_at(choice, owned.items[i].item)->props->def;
        owned.items[i].rank = def->motion != TUM_CHARACTER && !def->vehicle;
    }
    tum_sort_ranking(&owned);
    return owned;
}

// Bodies that are close together share one search. Returns whether there is one for this body.
static bool add_center(chooser *choice, uint32_t index) {
    dv3 position = tum_state_of(&choice->subset.world->bodies, index).position;
    for (uint32_t i = 0; i < choice->center_count; i++)
        if (dv3_length(dv3_sub(position, choice->centers[i])) < choice->subset.query->radius / 8) return true;
    if (choice->center_count == MAX_CENTERS) return false;
    choice->centers[choice->center_count++] = position;
    return true;
}

// A player that owns a great many leaves half of the room for what is near the first of them.
static void choose_owned(chooser *choice) {
    uint32_t most = choice->subset.query->max_bodies;
    tum_ranking owned = rank_owned(choice);
    for (uint32_t i = 0; i < owned.count && 2 * choice->subset.bodies.count < most; i++)
        if (add_center(choice, owned.items[i].item)) simulate_assembly(choice, owned.items[i].item, most);
    array_free(&owned);
}

// ---- What is near them

static bool rank_neighbour(void *context, uint32_t index) {
    chooser *choice = context;
    const tum_body *body = body_at(choice, index);
    aabb box = tum_fat_aabb(&choice->subset.world->broad, index);
    float distance = v3_length(v3_sub(choice->center, v3_min(v3_max(choice->center, box.low), box.high)));
    if (has_effect(body) && distance <= choice->radius * (tum_responds(body) ? 1 : SCENERY_REACH)) {
        tum_ranked neighbour = {.item = index};
        memcpy(&neighbour.rank, &distance, sizeof distance); // positive floats sort as their bits do
        array_push(&choice->neighbours, neighbour);
    }
    return ++choice->visits < MAX_NEIGHBOURS;
}

// In a crowd it narrows the search, so that its time has a bound and the nearest are still found. Each tree has its own
// radius, so that a crowd doesn't hide the level.
static void find_neighbours(chooser *choice, dv3 center, const tum_tree *tree) {
    uint32_t count_before = choice->neighbours.count;
    choice->center = v3_from(center);
    choice->radius = choice->subset.query->radius;
    for (int halvings = 0; halvings <= MAX_HALVINGS; halvings++) {
        choice->neighbours.count = count_before;
        choice->visits = 0;
        aabb box = tum_aabb_in_world(center, aabb_around(v3_splat(0), v3_splat(SCENERY_REACH * choice->radius)));
        if (tum_tree_query(tree, box, rank_neighbour, choice)) return;
        choice->radius /= 2;
    }
}

static bool include_support(chooser *choice, uint32_t index) {
    if (index == TUM_NONE || !has_effect(body_at(choice, index))) return true;
    return include(choice, index, body_at(choice, index)->props->dynamic ? TUM_HELD_STILL : TUM_SCENERY,
                   choice->max_total);
}

// Returns whether all that bears on it is in the subset.
static bool include_supports(chooser *choice, uint32_t index) {
    const tum_world *world = choice->subset.world;
    const tum_body *body = body_at(choice, index);
    bool has_all = true;
    const tum_vehicle *vehicle = tum_find_vehicle(&world->vehicles, body->id);
    for (uint32_t i = 0; vehicle && i < vehicle->wheel_count; i++)
        has_all &= include_support(choice, tum_body_index(&world->bodies, vehicle->wheels[i].memory.ground));

    uint32_t edges = 0;
    FOR_EACH_JOINT(key, &world->joints, body) {
        if (++edges > TUM_SUBSET_EDGES) break;
        has_all &= include_support(choice, EDGE_OTHER_BODY(world->joints.all.items, key));
    }
    edges = 0;
    FOR_EACH_PAIR(key, &world->pairs, body) {
        if (++edges > TUM_SUBSET_EDGES) break;
        bool is_included = include_support(choice, EDGE_OTHER_BODY(world->pairs.all.items, key));
        has_all &= is_included || !EDGE_ITEM(world->pairs.all.items, key)->contact_count;
    }
    return has_all;
}

tum_subset tum_choose_subset(const tum_world *world, const tum_subset_query *query) {
    assert(query->max_bodies <= TUM_MAX_SUBSET_BODIES);
    chooser choice = {.subset = {.world = world, .query = query},
                      .max_total = (1 + OTHERS_PER_BODY) * query->max_bodies};
    tum_subset *subset = &choice.subset;
    choose_owned(&choice);
    for (uint32_t i = 0; i < choice.center_count; i++)
        for (int tree = 0; tree < TUM_TREES; tree++)
            find_neighbours(&choice, choice.centers[i], &world->broad.trees[tree]);
    tum_sort_ranking(&choice.neighbours);
    for (uint32_t i = 0; i < choice.neighbours.count && subset->bodies.count < query->max_bodies; i++)
        simulate_assembly(&choice, choice.neighbours.items[i].item, query->max_bodies);

    // One whose support is out of sight would fall, so it is held still instead.
    for (uint32_t i = 0, simulated = subset->bodies.count; i < simulated; i++) {
        uint32_t index = subset->bodies.items[i];
        bool is_own = is_owned(&choice, index);
        if (is_own) choice.centers[choice.center_count++] = tum_state_of(&world->bodies, index).position;
        bool is_supported = include_supports(&choice, index);
        choice.center_count -= is_own;
        if (is_supported || is_own) continue;
        tum_table_remove(&subset->roles, index, TUM_SIMULATED);
        tum_table_add(&subset->roles, index, TUM_HELD_STILL);
    }

    for (uint32_t i = 0; i < choice.neighbours.count && subset->bodies.count < choice.max_total; i++) {
        uint32_t index = choice.neighbours.items[i].item;
        if (!tum_responds(body_at(&choice, index))) include_support(&choice, index);
    }
    array_free(&choice.neighbours);
    return choice.subset;
}

void tum_subset_free(tum_subset *subset) {
    array_free(&subset->bodies);
    tum_table_free(&subset->roles);
}
