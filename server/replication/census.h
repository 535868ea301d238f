// A copy of every body's state, by its index, stamped with when each thing about it last changed.
//
// Stamps are readings of the replicator's clock, which rises with every step and between snapshots; 0 is never. So
// "what has this client missed" is a comparison with the stamp of its last snapshot, however long ago that was.
#pragma once
#include <stdatomic.h>

#include "core/base/table.h"
#include "core/world/world.h"
#include "server/replication/octree.h"
#include "server/replication/vicinity.h"

// Bodies are stamped in blocks too, so that a search for changes passes quickly over those at rest.
enum { BLOCK_BODIES = 64 };

typedef struct {
    tum_body_state state; // with an id of 0 at a free index
    uint64_t changed;     // anything: its state, or one of the stamps in its facts
} census_body;

// In the body's frame.
typedef struct {
    aabb box;
    float reach; // from the origin to the farthest point
    octree_radii radii;
    bool round;
} census_bounds;

typedef struct {
    census_bounds bounds;
    uint32_t owner, place;                 // TUM_NONE, or where it is in `owners` and in that one's list
    uint64_t created, entered, teleported; // `entered` is when its entry was made or last changed
    uint32_t entry_bytes;                  // about what it takes in `enter`
    uint64_t kind; // a hash of its shape's name and its motion, if its entry has no more than those; or 0
} census_facts;

typedef enum {
    CENSUS_UNFILED,
    CENSUS_FILED, // in the tree
    CENSUS_AFAR,  // awake where nobody is looking: not in the tree, and its state here is out of date
} census_standing;

// All that is touched of a body that is afar.
typedef struct {
    uint16_t reach; // as in octree_radii
    uint8_t standing;
} census_filing;

// The tree is told of a move only once a body is farther than `slack` from where it was filed.
typedef struct {
    float x, y, z, slack;
} census_tether;

typedef struct {
    _Atomic uint64_t changed;
    uint64_t noticed; // a body was created, removed or teleported, or its entry changed
} census_block;

typedef struct {
    char *name;
    tum_indices bodies;
    uint32_t holders;
} census_owner;

typedef struct {
    tum_id id;
    uint32_t index;
    uint64_t created;
} census_removal;
typedef TUM_ARRAY(census_removal) census_removals;

// Running totals. The difference between two readings bounds the size of a snapshot that spans them.
typedef struct {
    uint64_t changes;                // to bodies, by anything but a step that leaves them awake
    uint64_t created, created_bytes; // bodies, and their entries
    uint64_t rewritten_bytes;        // of entries that replaced others
} census_tally;

// Zero is one that has yet to read its world.
typedef struct {
    bool started, has_tree;
    tum_indices unread; // ids of the bodies that were there at the start, while some have yet to be read
    uint32_t next_unread;
    uint32_t planted;              // until it has a tree: how many indices census_plant has been through
    TUM_ARRAY(census_body) bodies; // a whole number of blocks
    TUM_ARRAY(census_facts) facts;
    TUM_ARRAY(census_filing) filings;
    TUM_ARRAY(census_tether) tethers;
    TUM_ARRAY(census_block) blocks;
    uint32_t population;
    uint64_t entry_bytes; // of them all
    census_tally tally;
    uint64_t noticed;
    census_removals removals; // by the last census_update
    octree tree;
    TUM_ARRAY(census_owner) owners;
    tum_indices spare_owners;
    tum_table owner_names;
    TUM_ARRAY(tum_indices) strays; // for each worker: bodies whose place in the tree must change
} census;

// Forgets the bodies, for a new world. Owners that are held stay.
void census_clear(census *all);
void census_free(census *all);

// Takes what commands and sleep have changed, and says if there was any.
bool census_update(census *all, tum_world *world, uint64_t clock);
// Reads up to `most` of the bodies that were there before the first census_update. A large world takes many calls.
void census_load(census *all, const tum_world *world, uint64_t clock, uint32_t most);
// Reads one of those out of turn.
void census_load_body(census *all, const tum_world *world, tum_id id, uint64_t clock);
static inline bool census_is_loaded(const census *all) { return all->started && !all->unread.count; }
// Does a part of the work of making the tree, which the first census_read_awake that needs it would do all at once.
void census_plant(census *all, const tum_world *world, const vicinity *watched, uint32_t most);
static inline bool census_is_planted(const census *all) { return all->has_tree || all->planted >= all->bodies.count; }
// Reads the bodies that steps have moved, once it is loaded. Call census_update first. With a `watched` map, which
// needs the tree, only the bodies there are read, and the rest are afar until the next call.
void census_read_awake(census *all, const tum_world *world, tum_pool *pool, uint64_t clock, bool needs_tree,
                       const vicinity *watched);
// The tree costs time on every read, so it is kept only while areas need it.
void census_drop_tree(census *all);

// A place in `owners` that stays valid until it is released.
uint32_t census_hold_owner(census *all, const char *name);
void census_release_owner(census *all, uint32_t owner);

census_bounds census_bounds_of(const tum_shape *shape);
// From a point to a body's bounds; 0 inside them.
float census_distance(const census_bounds *bounds, const tum_body_state *state, dv3 point);

static inline uint64_t census_block_changed(const census *all, uint32_t block) {
    return atomic_load_explicit(&all->blocks.items[block].changed, memory_order_relaxed);
}
