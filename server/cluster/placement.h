// Which node a world goes to, and which world an overloaded node gives up. These only compute.
#pragma once
#include "server/journal/cluster.h"

// A node as the database has it.
typedef struct {
    uint64_t id;
    tum_node_summary summary;
    double lease_seconds; // that are left; the node is alive while this is positive
    uint32_t format, threads, max_worlds;
    uint32_t measured_worlds; // those that its load and memory cover
    uint64_t memory_limit;    // in bytes
} tum_member;
typedef TUM_ARRAY(tum_member) tum_members;

static inline bool tum_member_is_alive(const tum_member *member) { return member->lease_seconds > 0; }
// NULL if there is none.
tum_member *tum_find_member(const tum_members *members, uint64_t id);

typedef struct {
    uint32_t format;
    bool is_new;          // it can be refused, where one that exists must go somewhere even if every node is busy
    uint64_t last_resort; // a node that is chosen only if no other can be, or 0
} tum_placement;

// Why the node can't take such a world, or NULL if it can.
const char *tum_why_node_refuses(const tum_member *member, tum_placement world);
// The node with the most room, or of those that come near it, the one with the fewest worlds. NULL if none can take it.
// It counts the world as that node's, so that the next choice allows for it.
tum_member *tum_choose_node(const tum_members *members, tum_placement world);

// ---- Shedding

typedef struct {
    double load; // in threads
    uint64_t bytes;
} tum_world_cost;

bool tum_is_overloaded(const tum_member *member);
// Chooses the world whose leaving relieves `self` the most, and a node that will still have room to spare with it.
// Returns NULL if there are none.
tum_member *tum_choose_shedding(const tum_members *members, const tum_member *self, const tum_world_cost *worlds,
                                uint32_t count, uint32_t *chosen);
