// Checks that the stages' structures agree with each other. Tests call it between steps.
#include "core/world/internal.h"

#define REQUIRE(condition, fault)                                                                                      \
    do {                                                                                                               \
        if (!(condition)) return fault;                                                                                \
    } while (0)

static bool in_set(uint8_t set, uint32_t slot) { return set & tum_lane_bit(slot); }

static const char *check_slots(const tum_world *world) {
    const tum_body_store *bodies = &world->bodies;
    for (uint32_t slot = 0; slot < bodies->shards.count * TUM_SHARD_SLOTS; slot++) {
        const tum_lane_sets *sets = tum_sets_of(bodies, slot);
        REQUIRE(in_set(sets->used, slot) == (slot < bodies->awake_count), "the slots in use are not dense");
        REQUIRE(!(sets->forced | sets->solved | sets->sleepy | sets->out_of_bounds), "a step left a lane marked");
        if (slot >= bodies->awake_count) continue;
        const tum_body *body = tum_body_in_slot(bodies, slot);
        REQUIRE(body->props && body->slot == slot, "a slot's body has another slot");
        REQUIRE(body->props->def.motion != TUM_STATIC && !body->frozen, "a static or frozen body is awake");
        REQUIRE(in_set(sets->colliding, slot) == body->props->collides, "a lane's `colliding` is wrong");
        REQUIRE(in_set(sets->jointed, slot) == (body->first_joint != TUM_NONE), "a lane's `jointed` is wrong");
    }
    for (uint32_t slot = 0; slot < world->graph.parents.count; slot++)
        REQUIRE(world->graph.parents.items[slot] == TUM_NONE && !world->graph.flags.items[slot],
                "a step left an island in the constraint graph");
    return NULL;
}

static tum_tree_kind tree_for(const tum_body *body) {
    if (tum_is_awake(body)) return body->props->collides ? TUM_AWAKE_TREE : TUM_NO_TREE;
    return body->props->def.motion == TUM_STATIC ? TUM_STATIC_TREE : TUM_SLEEPING_TREE;
}

static const char *check_bodies(const tum_world *world) {
    const tum_body_store *bodies = &world->bodies;
    uint32_t in_tree[TUM_NO_TREE + 1] = {0};
    uint32_t count = 0;
    uint32_t awake = 0;
    for (uint32_t index = 0; index < bodies->all.count; index++) {
        const tum_body *body = tum_body_at(bodies, index);
        if (!body->props) continue;
        REQUIRE(tum_body_index(bodies, body->id) == index, "a body's id doesn't lead to it");
        REQUIRE(body->tree == tree_for(body), "a body is in the wrong tree");
        bool is_character = body->props->def.motion == TUM_CHARACTER;
        REQUIRE(is_character == (tum_find_character(&world->characters, body->id) != NULL),
                "the list of characters is wrong");
        const tum_vehicle *vehicle = tum_find_vehicle(&world->vehicles, body->id);
        const tum_vehicle_def *def = body->props->def.vehicle;
        REQUIRE(def ? vehicle && vehicle->body == index && vehicle->wheel_count == def->wheel_count : !vehicle,
                "the list of vehicles is wrong");
        in_tree[body->tree]++;
        awake += tum_is_awake(body);
        count++;
    }
    REQUIRE(count == bodies->count && count + bodies->vacant.count == bodies->all.count, "the bodies are miscounted");
    REQUIRE(awake == bodies->awake_count, "the awake bodies are miscounted");
    for (int kind = 0; kind < TUM_TREES; kind++) {
        const tum_tree *tree = &world->broad.trees[kind];
        REQUIRE(tree->count == in_tree[kind], "a tree holds the wrong number of bodies");
        REQUIRE(tum_tree_is_valid(tree, world->broad.proxies.items), "a tree is unsound");
    }
    return NULL;
}

// A list that loops fails the test of `previous` when it comes round, so these walks end.
static const char *check_lists(const tum_world *world) {
    const tum_pair *pairs = world->pairs.all.items;
    const tum_joint *joints = world->joints.all.items;
    int64_t pair_ends = 0; // those in bodies' lists, less those that the pairs have
    int64_t joint_ends = 0;
    for (uint32_t index = 0; index < world->bodies.all.count; index++) {
        const tum_body *body = tum_body_at(&world->bodies, index);
        if (!body->props) continue;
        uint32_t previous = TUM_NONE;
        uint32_t counted = 0;
        FOR_EACH_EDGE(key, pairs, body->first_pair) {
            const tum_pair *pair = tum_pair_at(&world->pairs, tum_edge_index(key));
            REQUIRE(pair->alive && pair->body[tum_edge_side(key)] == index, "a body lists a pair that is not its own");
            REQUIRE(EDGE_AT(pairs, key)->previous == previous, "a list of pairs is broken");
            counted += pair->counted >> tum_edge_side(key) & 1;
            previous = key;
            pair_ends++;
        }
        REQUIRE(counted == body->pair_count, "a body's pairs are miscounted");
        previous = TUM_NONE;
        FOR_EACH_EDGE(key, joints, body->first_joint) {
            const tum_joint *joint = tum_joint_at(&world->joints, tum_edge_index(key));
            REQUIRE(joint->id && joint->body[tum_edge_side(key)] == index, "a body lists a joint that is not its own");
            REQUIRE(EDGE_AT(joints, key)->previous == previous, "a list of joints is broken");
            previous = key;
            joint_ends++;
        }
    }
    for (uint32_t i = 0; i < world->pairs.all.count; i++)
        if (pairs[i].alive) pair_ends -= 2;
    for (uint32_t i = 0; i < world->joints.all.count; i++)
        if (joints[i].id && joints[i].type != TUM_GEAR) joint_ends -= joints[i].body[1] == TUM_NONE ? 1 : 2;
    REQUIRE(!pair_ends && !joint_ends, "a pair or a joint is missing from its body's list");
    return NULL;
}

static const char *check_pairs(const tum_world *world) {
    const tum_pair_store *pairs = &world->pairs;
    uint32_t active = 0;
    uint32_t with_contacts = 0;
    for (uint32_t index = 0; index < pairs->all.count; index++) {
        const tum_pair *pair = tum_pair_at(pairs, index);
        active += pair->active;
        if (!pair->alive) continue;
        REQUIRE(tum_may_pair(&world->joints, pair->body[0], pair->body[1]), "a pair's bodies can't collide");
        bool has_awake_body =
            tum_is_awake(tum_pair_body(pairs, pair, 0)) || tum_is_awake(tum_pair_body(pairs, pair, 1));
        REQUIRE(pair->active || !has_awake_body, "an awake body's pair is not active");
        uint32_t contacts = 0;
        for (const tum_contact *contact = pair->contacts; contact; contact = contact->next) contacts++;
        REQUIRE(contacts == pair->contact_count, "a pair's contacts are miscounted");
        with_contacts += contacts > 0;
    }
    REQUIRE(with_contacts == pairs->with_contacts, "the pairs with contacts are miscounted");
    REQUIRE(active == pairs->active.count, "the active pairs are miscounted");
    for (uint32_t i = 0; i < pairs->active.count; i++)
        REQUIRE(tum_pair_at(pairs, pairs->active.items[i])->active, "the active list holds a pair that is not");
    return NULL;
}

const char *tum_world_find_fault(const tum_world *world) {
    const char *fault = check_slots(world);
    if (!fault) fault = check_bodies(world);
    if (!fault) fault = check_lists(world);
    if (!fault) fault = check_pairs(world);
    return fault ? fault : tum_solver_find_fault(world->solver);
}
