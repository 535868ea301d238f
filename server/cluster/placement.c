#include "server/cluster/placement.h"

#include <math.h>

#include "server/cluster/schema.h"

// Each is a part of what a node can carry. The gaps between them keep a world from going back and forth: one that is
// shed leaves its new node under SPARE, and is shed again only if that rises past OVERLOADED.
#define SPARE 0.7
#define FULL_LOAD 0.8
#define OVERLOADED_LOAD 0.9
#define FULL_MEMORY 0.9
#define OVERLOADED_MEMORY 0.95
#define NEAR_TIE 0.05
// The most that a world is taken to cost until its node has measured it. Without some, a burst would all go to one
// node.
#define MAX_UNMEASURED_LOAD 0.01

tum_member *tum_find_member(const tum_members *members, uint64_t id) {
    for (uint32_t i = 0; i < members->count; i++)
        if (members->items[i].id == id) return &members->items[i];
    return NULL;
}

const char *tum_why_node_refuses(const tum_member *member, tum_placement world) {
    const tum_node_summary *node = &member->summary;
    if (!tum_member_is_alive(member)) return "its lease has lapsed";
    if (node->is_draining) return "it is draining";
    if (member->format < world.format) return "the world is stored in a newer format than it reads";
    if (node->worlds >= member->max_worlds) return "it has its limit of worlds (--max-worlds)";
    if (world.is_new && node->memory >= FULL_MEMORY) return "its memory is full";
    if (world.is_new && node->load >= FULL_LOAD) return "its threads are busy";
    return NULL;
}

static double unmeasured_load(const tum_members *members) {
    double load = 0;
    uint32_t worlds = 0;
    for (uint32_t i = 0; i < members->count; i++) {
        load += members->items[i].summary.load;
        worlds += members->items[i].measured_worlds;
    }
    return worlds ? fmin(load / worlds, MAX_UNMEASURED_LOAD) : 0;
}

// A product, so that nodes that are alike in one respect are still told apart by the other. Past its capacity a node
// has less than none.
static double room_of(const tum_member *member, double load_of_new_world) {
    const tum_node_summary *node = &member->summary;
    double unmeasured = fmax((double)node->worlds - member->measured_worlds, 0);
    double spare_time = 1 - node->load - unmeasured * load_of_new_world;
    double spare_memory = 1 - node->memory;
    return spare_time > 0 && spare_memory > 0 ? spare_time * spare_memory : fmin(spare_time, spare_memory);
}

static bool is_candidate(const tum_member *member, tum_placement world) {
    return member->id != world.last_resort && !tum_why_node_refuses(member, world);
}

tum_member *tum_choose_node(const tum_members *members, tum_placement world) {
    double guess = unmeasured_load(members);
    double most_room = -INFINITY;
    for (uint32_t i = 0; i < members->count; i++)
        if (is_candidate(&members->items[i], world)) most_room = fmax(most_room, room_of(&members->items[i], guess));

    tum_member *best = NULL;
    for (uint32_t i = 0; i < members->count; i++) {
        tum_member *member = &members->items[i];
        if (!is_candidate(member, world) || room_of(member, guess) < most_room - NEAR_TIE) continue;
        bool has_fewer = !best || member->summary.worlds < best->summary.worlds;
        if (has_fewer ||
            (member->summary.worlds == best->summary.worlds && room_of(member, guess) > room_of(best, guess)))
            best = member;
    }

    if (!best) best = tum_find_member(members, world.last_resort);
    if (!best || tum_why_node_refuses(best, world)) return NULL;
    best->summary.worlds++;
    return best;
}

// ---- Shedding

bool tum_is_overloaded(const tum_member *member) {
    return member->summary.load > OVERLOADED_LOAD || member->summary.memory > OVERLOADED_MEMORY;
}

// The larger of the node's load and memory, were it to take the world.
static double usage_with(const tum_member *member, tum_world_cost world) {
    double load = member->summary.load + world.load / member->threads;
    double memory = member->summary.memory + (double)world.bytes / fmax((double)member->memory_limit, 1);
    return fmax(load, memory);
}

static tum_member *node_with_room_to_spare(const tum_members *members, const tum_member *self, tum_world_cost world) {
    tum_member *best = NULL;
    for (uint32_t i = 0; i < members->count; i++) {
        tum_member *member = &members->items[i];
        if (member == self || tum_why_node_refuses(member, (tum_placement){.format = TUM_WORLD_FORMAT})) continue;
        if (member->summary.worlds > member->measured_worlds) continue; // it has yet to measure what others gave it
        if (usage_with(member, world) < (best ? usage_with(best, world) : SPARE)) best = member;
    }
    return best;
}

tum_member *tum_choose_shedding(const tum_members *members, const tum_member *self, const tum_world_cost *worlds,
                                uint32_t count, uint32_t *chosen) {
    // Its clients have to reconnect, so a world moves only if that brings some relief.
    const double least_relief = 0.001;
    bool lacks_time = self->summary.load > OVERLOADED_LOAD;

    tum_member *target = NULL;
    double most_relief = least_relief;
    for (uint32_t i = 0; i < count; i++) {
        double relief =
            lacks_time ? worlds[i].load / self->threads : (double)worlds[i].bytes / (double)self->memory_limit;
        tum_member *member = relief > most_relief ? node_with_room_to_spare(members, self, worlds[i]) : NULL;
        if (!member) continue;
        target = member;
        most_relief = relief;
        *chosen = i;
    }
    return target;
}
