// Every body of a world. A body has an *id*, which users see; an *index* into the store, which it keeps for life; and,
// while it is awake, a *slot* in the shards, which changes as others come and go.
//
// These functions touch one body and nothing else. Those that also mind its contacts are in core/contacts.
#pragma once
#include <assert.h>
#include <stdatomic.h>

#include "core/base/ranked.h"
#include "core/bodies/properties.h"
#include "core/bodies/shard.h"
#include "core/bodies/tick.h"

// A body's motion as it is stored: that of its principal frame, at its centre of mass.
typedef struct {
    dv3 center;
    quat rotation;
    v3 velocity; // in world axes
    v3 momentum; // angular, in the principal frame
} tum_rigid_state;

// What the solver has measured of a body, from which it chooses how stiff to make it: see core/solver/effort.h. All are
// 0 for one that it has not met.
typedef struct {
    uint8_t wanted;    // substeps
    uint8_t substeps;  // that it last had
    uint8_t stiffness; // 0 if no contact bore on it, and otherwise the logarithm of what it is given
    uint8_t layers;    // of bodies that are stacked on it
    uint8_t tick;      // the low byte of the one that it was last solved in
} tum_effort;

// The later stages keep their few numbers for each body here too, so that a pair costs one visit to each of its bodies.
typedef struct {
    // The pose of a body that is not awake. For one that is awake and collides, its pose as the last step began.
    _Alignas(64) dv3 center;
    quat rotation;
    v3 travel, turn; // the centre's shift and the rotation vector through the step: predicted, and then as solved

    const tum_body_properties *props; // NULL for a vacant index
    struct tum_label *label;          // the world's: its name, owner and data
    tum_id id;
    uint32_t slot;          // TUM_NONE unless awake
    float motion_bound;     // m: the most that any of it moves in this step, plus `prediction_error`, but at least 0
    float prediction_error; // m: how much farther the last step took it than predicted; negative if less far
    float sleep_time;       // s: how long it has been still
    float corner_radius;    // m: of its fat AABB; see tum_fat_aabbs_touch
    uint32_t first_pair, first_joint; // edge keys
    uint32_t change;                  // its place in the store's `changes`, or TUM_NONE
    uint16_t pair_count;              // of those that count towards its cap
    tum_effort effort;
    uint8_t tree;        // a tum_tree_kind
    bool frozen : 1;     // out of bounds: it stays as if static until it is set
    bool is_braced : 1;  // within a step: see tum_path_avoids
    bool needs_search;   // it is in the broad phase's move buffer
    bool aabb_changed;   // within a step: it has a new fat AABB, or is treated so
    bool motion_changed; // by a command, so its cached manifolds are void
} tum_body;

// The broad phase's trees.
typedef enum { TUM_STATIC_TREE, TUM_SLEEPING_TREE, TUM_AWAKE_TREE, TUM_TREES, TUM_NO_TREE = TUM_TREES } tum_tree_kind;

typedef TUM_ARRAY(tum_change) tum_changes;

typedef struct tum_body_store {
    const tum_tick *tick;
    TUM_ARRAY(tum_body) all;
    tum_indices vacant;
    uint32_t count; // of those that are not vacant
    tum_table by_id;
    tum_property_store properties;
    // By index. Bodies with the same number don't collide or sense each other. TUM_NONE, or past the end, is none.
    tum_indices collision_groups;

    TUM_ARRAY(tum_shard *) shards;
    uint32_t awake_count;                 // they have the slots from 0 up
    uint64_t ghost_changes;               // counts changes to the slots of bodies that collide with nothing
    bool jointed_slots_changed;           // or a joint's layout, since the solver last listed the awake joints
    atomic_bool has_bodies_to_deactivate; // some lane is sleepy or out of bounds

    // Told of a body that is not awake just before it is woken or moved.
    void (*before_rest_ends)(void *context, uint32_t index);
    void *rest_context;

    bool tracks_changes;
    tum_changes changes;
} tum_body_store;

void tum_body_store_free(tum_body_store *bodies);

// The body takes over the caller's hold on `props`. Returns its index.
uint32_t tum_insert_body(tum_body_store *bodies, tum_id id, const tum_body_properties *props,
                         const tum_rigid_state *state, bool awake);
// Its pairs, joints and fat AABB must have gone.
void tum_erase_body(tum_body_store *bodies, uint32_t index);
// Gives it new properties, as tum_insert_body takes them, and a new state. It is then awake unless it is static.
void tum_replace_body(tum_body_store *bodies, uint32_t index, const tum_body_properties *props,
                      const tum_rigid_state *state);
// Gives a sleeping body a slot, or takes an awake one's.
void tum_activate_body(tum_body_store *bodies, uint32_t index);
void tum_deactivate_body(tum_body_store *bodies, uint32_t index);

// A bundle's, which are made when they are first asked for.
tum_force_lanes *tum_force_lanes_of(tum_body_store *bodies, uint32_t slot);
// Adds TUM_CHANGE_ bits to what is reported of a body.
void tum_note_change(tum_body_store *bodies, uint32_t index, uint32_t what);

// Every body's index, ranked by id. Release with array_free().
tum_ranking tum_bodies_by_id(const tum_body_store *bodies);

// TUM_NONE for an unknown id.
static inline uint32_t tum_body_index(const tum_body_store *bodies, tum_id id) {
    return tum_table_find(&bodies->by_id, id);
}
// The same, with a refusal that names `key`.
bool tum_locate_body(const tum_body_store *bodies, const char *key, tum_id id, uint32_t *index, tum_error *error);

static inline tum_body *tum_body_at(const tum_body_store *bodies, uint32_t index) {
    assert(index < bodies->all.count);
    return &bodies->all.items[index];
}

static inline bool tum_is_awake(const tum_body *body) { return body->slot != TUM_NONE; }
// Whether contacts and joints can move it.
static inline bool tum_responds(const tum_body *body) { return body->props->dynamic && !body->frozen; }
static inline bool tum_is_awake_dynamic(const tum_body *body) { return tum_is_awake(body) && body->props->dynamic; }
static inline bool tum_is_sleeping_dynamic(const tum_body *body) { return !tum_is_awake(body) && tum_responds(body); }

// ---- By slot

static inline uint32_t tum_shards_in_use(const tum_body_store *bodies) {
    return (bodies->awake_count + TUM_SHARD_SLOTS - 1) / TUM_SHARD_SLOTS;
}

static inline tum_shard *tum_shard_of(const tum_body_store *bodies, uint32_t slot) {
    assert(slot / TUM_SHARD_SLOTS < bodies->shards.count);
    return bodies->shards.items[slot / TUM_SHARD_SLOTS];
}

static inline tum_motion_lanes *tum_motion_of(const tum_body_store *bodies, uint32_t slot) {
    return &tum_shard_of(bodies, slot)->motion[tum_bundle_of(slot)];
}

static inline tum_lane_sets *tum_sets_of(const tum_body_store *bodies, uint32_t slot) {
    return &tum_shard_of(bodies, slot)->sets[tum_bundle_of(slot)];
}

static inline uint32_t tum_index_in_slot(const tum_body_store *bodies, uint32_t slot) {
    return tum_shard_of(bodies, slot)->body[slot % TUM_SHARD_SLOTS];
}

static inline tum_body *tum_body_in_slot(const tum_body_store *bodies, uint32_t slot) {
    assert(slot < bodies->awake_count);
    return tum_body_at(bodies, tum_index_in_slot(bodies, slot));
}

// Call after marking a lane as sleepy or out of bounds. Safe from many threads at once.
static inline void tum_request_deactivation(tum_body_store *bodies) {
    atomic_store_explicit(&bodies->has_bodies_to_deactivate, true, memory_order_relaxed);
}

// For a loop over the shards. The processor's own prefetching starts afresh at each page, and too late.
PREFETCHER prefetch_motion_after(const tum_body_store *bodies, uint32_t shard_index, uint32_t bundle) {
    enum { BUNDLES_AHEAD = 4 };
    uint32_t slot = shard_index * TUM_SHARD_SLOTS + (bundle + BUNDLES_AHEAD) * LANES;
    if (slot >= bodies->awake_count) return;
    UNROLLED for (size_t at = 0; at < sizeof(tum_motion_lanes); at += TUM_CACHE_LINE)
        __builtin_prefetch((const char *)tum_motion_of(bodies, slot) + at);
    __builtin_prefetch(tum_sets_of(bodies, slot));
}

tum_rigid_state tum_rigid_state_of(const tum_body_store *bodies, const tum_body *body);
// For an awake body.
void tum_write_rigid_state(const tum_body_store *bodies, const tum_body *body, const tum_rigid_state *state);
