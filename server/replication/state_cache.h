// A copy of every body's state, by its index, stamped with when each thing about it last changed.
//
// Stamps are readings of the replicator's clock, which rises with every step and between snapshots; 0 is never. So
// "what has this client missed" is a comparison with the stamp of its last snapshot, however long ago that was.
//
// A body's "entry" is its item in a snapshot's `enter`: its shape, motion type, name, owner and data. An "edit" is any
// change but motion: a body is created, removed or teleported, or its entry changes.
#pragma once
#include <stdatomic.h>

#include "core/base/table.h"
#include "core/world/world.h"
#include "server/replication/interest_grid.h"
#include "server/replication/octree.h"

// Bodies are stamped in blocks too, so that a search for changes passes quickly over those at rest.
enum { BLOCK_BODIES = 64 };

typedef struct {
    tum_body_state state; // with an id of 0 at a free index
    uint64_t changed;     // the last motion or edit
} cached_body;

// In the body's frame.
typedef struct {
    aabb box;
    float radius; // from the origin to the farthest point
    octree_radii radii;
    bool is_sphere;
} body_bounds;

// The cold part of a body: it changes only by an edit.
typedef struct {
    body_bounds bounds;
    uint32_t owner; // an index in `owners`, or TUM_NONE
    uint32_t index_in_owner;
    uint64_t created;
    uint64_t entered; // when its entry was made or last changed
    uint64_t teleported;
    uint32_t entry_bytes; // about what its entry takes in a message
    bool is_vehicle, is_character;
    uint64_t entry_hash; // of its shape's name and its motion type, if its entry has no more than those; or 0
} body_metadata;

typedef enum {
    NOT_IN_TREE,
    IN_TREE,
    CULLED, // awake outside the interest grid: not in the tree, and its cached state is out of date
} tree_status;

// All that is read of a culled body, packed small.
typedef struct {
    uint16_t radius; // as in octree_radii
    uint8_t status;  // a tree_status
} cull_state;

// As with a broad phase's fat AABB, the tree is updated only once a body is farther than `margin` from this centre.
typedef struct {
    float x, y, z;
    float margin;
} fat_sphere;

// The latest stamps of BLOCK_BODIES bodies.
typedef struct {
    _Atomic uint64_t changed;
    _Atomic uint64_t detailed; // the last change to a vehicle, or to a body that is_spinning: see details.h
    uint64_t edited;
} cached_block;

typedef struct {
    char *name;
    tum_indices bodies;
    uint32_t references; // from bodies and subscriptions
} cached_owner;

typedef struct {
    tum_id id;
    uint32_t index;
    uint64_t created;
} body_removal;
typedef TUM_ARRAY(body_removal) body_removals;

// Running totals. The difference between two readings bounds the size of a snapshot that spans them.
typedef struct {
    uint64_t changes;         // to bodies, by anything but a step that leaves them awake
    uint64_t created;         // bodies
    uint64_t created_bytes;   // of their entries
    uint64_t rewritten_bytes; // of entries that replaced others
} change_counters;

// Zero is a cache that has yet to read its world.
typedef struct {
    bool started;
    tum_indices unread; // ids of the bodies that were there at the start, while some have yet to be read
    uint32_t next_unread;

    // By body index, in a whole number of blocks.
    TUM_ARRAY(cached_body) bodies;
    TUM_ARRAY(body_metadata) metadata;
    TUM_ARRAY(cull_state) cull_states;
    TUM_ARRAY(fat_sphere) fat_spheres;

    TUM_ARRAY(cached_block) blocks;
    uint32_t body_count;
    uint64_t entry_bytes; // of all bodies
    change_counters counters;
    uint64_t edited;           // the last edit of any body
    _Atomic uint64_t detailed; // the latest of its blocks'
    float tick_s;              // the length of a tick
    body_removals removals;    // by the last state_cache_update

    octree tree;
    bool has_tree;
    uint32_t tree_progress; // until it has a tree: how many indices state_cache_build_tree has been through
    TUM_ARRAY(tum_indices) tree_updates; // for each worker: bodies to insert, reinsert or cull

    TUM_ARRAY(cached_owner) owners;
    tum_indices free_owners;
    tum_table owner_names;
} state_cache;

// Forgets the bodies, for a new world. Owners that subscriptions have retained stay.
void state_cache_clear(state_cache *cache);
void state_cache_free(state_cache *cache);

// Takes what commands and sleep have changed, and returns whether there was any.
bool state_cache_update(state_cache *cache, tum_world *world, uint64_t clock);
// Reads up to `limit` of the bodies that were there before the first update. A large world takes many calls.
void state_cache_load(state_cache *cache, const tum_world *world, uint64_t clock, uint32_t limit);
// Reads one of those ahead of its turn.
void state_cache_load_body(state_cache *cache, const tum_world *world, tum_id id, uint64_t clock);
// Reads the bodies that steps have moved. The cache must be loaded and updated. With an `interest` grid, which needs
// the tree, the bodies outside it are culled until the next call.
void state_cache_read_awake(state_cache *cache, const tum_world *world, tum_pool *pool, uint64_t clock, bool needs_tree,
                            const interest_grid *interest);

// Inserts up to `limit` bodies, to spread out what the first read that needs the tree would do all at once.
void state_cache_build_tree(state_cache *cache, const tum_world *world, const interest_grid *interest, uint32_t limit);
// The tree costs time on every read, so it is kept only while areas need it.
void state_cache_drop_tree(state_cache *cache);

// Returns an index in `owners` that stays valid until it is released.
uint32_t state_cache_retain_owner(state_cache *cache, const char *name);
void state_cache_release_owner(state_cache *cache, uint32_t owner);

body_bounds body_bounds_of(const tum_shape *shape);
// From a point to a body's bounds; 0 inside them.
float body_bounds_distance(const body_bounds *bounds, const tum_body_state *state, dv3 point);

// Slower than this, a body turns by under half a turn between snapshots that come four or more a second.
static inline bool is_spinning(const tum_body_state *state) {
    const float least_rad_per_s = 12;
    return v3_length2(state->angular_velocity) > least_rad_per_s * least_rad_per_s;
}

// Whether a change after `since` may have been one with details.
static inline bool state_cache_has_details(const state_cache *cache, uint64_t since) {
    return atomic_load_explicit(&cache->detailed, memory_order_relaxed) > since;
}

static inline bool state_cache_block_has_details(const state_cache *cache, uint32_t block, uint64_t since) {
    return atomic_load_explicit(&cache->blocks.items[block].detailed, memory_order_relaxed) > since;
}

static inline bool state_cache_is_loaded(const state_cache *cache) { return cache->started && !cache->unread.count; }

static inline bool state_cache_tree_is_built(const state_cache *cache) {
    return cache->has_tree || cache->tree_progress >= cache->bodies.count;
}

static inline uint64_t state_cache_block_changed(const state_cache *cache, uint32_t block) {
    return atomic_load_explicit(&cache->blocks.items[block].changed, memory_order_relaxed);
}
