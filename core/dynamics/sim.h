// The state of a simulation: what every phase of the step works on.
#pragma once
#include "core/collision/narrow.h"
#include "core/collision/tree.h"
#include "core/dynamics/shard.h"
#include "core/dynamics/traits.h"

// Bodies list their pairs and their joints, newest first. An entry is the item's index * 2 + the body's side in it.
typedef struct {
    uint32_t next, previous;
} tum_list_edge;

typedef enum { TUM_STATIC_TREE, TUM_RESTING_TREE, TUM_MOVING_TREE, TUM_TREES } tum_tree_kind;

// A body may end a step this far outside its box in the broad phase.
#define TUM_BOX_SLACK 0.05f

typedef struct {
    dv3 center;
    quat rotation; // of the principal frame
    v3 velocity, momentum;
} tum_kinetics;

typedef struct {
    // The pose of a body that is not awake. For one that is awake and collides, its pose as the last step began.
    _Alignas(64) dv3 center;
    quat rotation;
    v3 travel, turn; // through the step: as foreseen, and then as solved

    const tum_traits *traits; // NULL for a vacant index
    struct tum_label *label;  // the world's
    tum_id id;
    uint32_t slot; // TUM_NONE unless awake
    float reach;   // the most that any of it moves in this step, plus `overrun`, but at least 0
    float overrun; // how much farther the last step took it than was foreseen; negative if less far
    float rest_s;  // how long it has been still
    float strain;  // how much its contacts and joints would give at one substep a tick, as a share of its size
    float fillet;  // the radius of its box's edges: see tum_boxes_touch
    uint32_t first_pair, first_joint;
    uint32_t change;     // the world's
    uint16_t pair_count; // of those that count towards its cap
    uint8_t substeps;    // in its last solve
    uint8_t tree;        // a tum_tree_kind, or TUM_TREES for none
    bool frozen;         // out of bounds: it stays as if static until it is set
    bool fresh;          // it is on the list of bodies to find pairs for
    bool moved;          // within a step: its box has changed
    bool disturbed;      // a command has changed its motion, so its contacts are looked at again
} tum_body;

// A manifold, with what the solver carries from tick to tick. Laid out in fours, for gathering into lanes.
typedef struct tum_contact {
    _Alignas(64) v3 normal;
    float friction;
    v3 offset;
    float restitution;
    v3 grip;     // friction force on a
    float twist; // friction torque about the normal
    v3 drift;    // of a across b since friction took hold
    float wear;  // relative motion since the manifold was found
    float force[TUM_MANIFOLD_POINTS];
    float impulse;      // along the normal, over the last tick
    float size, radius; // of the smaller body: the scale of allowed sag, and of turning as motion
    float count;
    float rolling_arm;
    bool brief; // it has one point and no rolling resistance, and its memory ends after that point
    struct tum_contact *next;
    struct {
        v3 arm;
        float separation;
    } points[TUM_MANIFOLD_POINTS];
    v3 rolling; // resisting torque on a
} tum_contact;

// Two bodies whose boxes touch. `body[0]` is the sensor, or else the smaller dynamic one.
typedef struct {
    _Alignas(16) uint32_t body[2];
    float slack; // with contacts, the wear that they stand; without, the gap still to close. Negative: look again.
    uint8_t contact_count;
    bool alive : 1, listed : 1;
    bool sensor : 1, watched : 1; // `watched`: it gives events
    bool touching;                // it has given a begin or an enter, and no end
    uint8_t counted;              // a bit for each body towards whose cap it counts
    tum_contact *contacts;
    tum_pair_hint hint;
    tum_list_edge edges[2];
} tum_pair;

enum { TUM_JOINT_FORCES = 10 };

// A step touches only the first cache line of a plain ball joint.
typedef struct {
    _Alignas(64) uint32_t body[2]; // the second is TUM_NONE for the world
    uint8_t kind;                  // a tum_link_kind; these three follow from the options
    bool driven, breakable;
    v3 force;                       // on a, averaged over the last tick
    v3 arm[2];                      // anchors, in the principal frames
    float forces[TUM_JOINT_FORCES]; // of its rows, for warm starting
    v3 torque;                      // as `force`
    tum_list_edge edges[2];
    tum_id id; // 0 for a vacant index
    tum_joint_type type;
    float value;  // its coordinate, with whole turns counted
    float length; // of a distance joint, as made
    tum_joint_options options;
    float spring_top_speed; // of its coordinate, if the target is a player's; otherwise 0
    dv3 anchor[2];          // in each body's own frame, or the world's
    quat frame[2];          // likewise; x is the axis
    char *name, *owner;     // the world's
} tum_joint;

// A body's box as the last search for pairs left it. Two that touched then have a pair already, unless one is fresh.
typedef struct {
    _Alignas(32) aabb box;
    float fillet;
    bool fresh;
} tum_searched_box;

typedef TUM_ARRAY(tum_event) tum_events;

typedef struct {
    tum_settings settings;
    float tick_s;
    uint64_t tick;
    bool avx2;
    tum_pool *pool; // for this step; NULL when it is too small to share

    TUM_ARRAY(tum_body) bodies;
    tum_indices vacant_bodies;
    tum_traits_store traits;
    TUM_ARRAY(tum_shard *) shards;
    uint32_t awake;
    uint64_t slot_changes; // counts those of bodies that collide with nothing
    // Told of a body that is not awake just before it is woken or moved.
    void (*on_stir)(void *context, uint32_t index);
    void *stir_context;
    atomic_bool unsettled; // some shard has drowsy or lost lanes

    TUM_ARRAY(tum_proxy) proxies;         // by body
    TUM_ARRAY(tum_searched_box) searched; // likewise
    tum_tree trees[TUM_TREES];
    tum_indices fresh; // bodies; may hold ones that no longer are
    bool crowded;      // the last search for pairs was cut short
    uint64_t dropped_pairs;
    uint64_t bodies_tried; // by searches for pairs and by characters: a measure of work, which is not saved

    TUM_ARRAY(tum_pair) pairs;
    tum_indices vacant_pairs;
    tum_indices listed_pairs; // those with an awake body, in the order that they are solved
    uint32_t touching_pairs, costly_pairs;

    TUM_ARRAY(tum_joint) joints;
    tum_indices vacant_joints;
    uint32_t joint_count;
    tum_indices awake_joints; // in the order that they are solved
    bool awake_joints_stale;

    tum_events events;         // since the last step ended
    tum_indices slept;         // bodies, in this step
    tum_indices broken;        // joints, in this step
    tum_ranking overtakers;    // scratch
    tum_indices waking;        // scratch
    tum_indices spiral_places; // by body, for characters that are yet to leave a stack in this step; otherwise 0

    // Each phase's own working memory, kept so that a steady tick allocates nothing.
    struct tum_search *search;
    struct tum_contact_store *contact_store;
    struct tum_graph *graph;
    struct tum_solver *solver;
} tum_sim;

// `width` is the pool's. The state must not move afterwards.
void tum_sim_init(tum_sim *sim, uint32_t width, bool avx2);
void tum_sim_free(tum_sim *sim);

static inline tum_shard *tum_shard_of(const tum_sim *sim, uint32_t slot) {
    return sim->shards.items[slot / TUM_SHARD_SLOTS];
}
static inline uint32_t tum_bundle_of(uint32_t slot) { return slot % TUM_SHARD_SLOTS / LANES; }
static inline uint8_t tum_lane_bit(uint32_t slot) { return (uint8_t)(1u << slot % LANES); }
static inline uint32_t tum_shards_in_use(const tum_sim *sim) {
    return (sim->awake + TUM_SHARD_SLOTS - 1) / TUM_SHARD_SLOTS;
}
static inline tum_motion_lanes *tum_motion_of(const tum_sim *sim, uint32_t slot) {
    return &tum_shard_of(sim, slot)->motion[tum_bundle_of(slot)];
}
static inline tum_lane_sets *tum_sets_of(const tum_sim *sim, uint32_t slot) {
    return &tum_shard_of(sim, slot)->sets[tum_bundle_of(slot)];
}
static inline uint32_t tum_body_in(const tum_sim *sim, uint32_t slot) {
    return tum_shard_of(sim, slot)->body[slot % TUM_SHARD_SLOTS];
}

static inline bool tum_is_awake(const tum_body *body) { return body->slot != TUM_NONE; }
// Whether contacts and joints can move it.
static inline bool tum_responds(const tum_body *body) { return body->traits->dynamic && !body->frozen; }

#define FOR_EACH_PAIR(entry, sim, body)                                                                                \
    for (uint32_t entry = (body)->first_pair; (entry) != TUM_NONE;                                                     \
         (entry) = (sim)->pairs.items[(entry) / 2].edges[(entry) % 2].next)
#define FOR_EACH_JOINT(entry, sim, body)                                                                               \
    for (uint32_t entry = (body)->first_joint; (entry) != TUM_NONE;                                                    \
         (entry) = (sim)->joints.items[(entry) / 2].edges[(entry) % 2].next)

// For both lists: `items` is the array of pairs or of joints.
#define EDGE_AT(items, entry) (&(items)[(entry) / 2].edges[(entry) % 2])
#define EDGE_LINK(items, first, entry)                                                                                 \
    do {                                                                                                               \
        *EDGE_AT(items, entry) = (tum_list_edge){.next = (first), .previous = TUM_NONE};                               \
        if ((first) != TUM_NONE) EDGE_AT(items, first)->previous = (entry);                                            \
        (first) = (entry);                                                                                             \
    } while (0)
#define EDGE_UNLINK(items, first, entry)                                                                               \
    do {                                                                                                               \
        tum_list_edge gone = *EDGE_AT(items, entry);                                                                   \
        *(gone.previous == TUM_NONE ? &(first) : &EDGE_AT(items, gone.previous)->next) = gone.next;                    \
        if (gone.next != TUM_NONE) EDGE_AT(items, gone.next)->previous = gone.previous;                                \
    } while (0)

// Takes a vacant index of `array`, or adds one.
#define TAKE_INDEX(array, vacant)                                                                                      \
    ((vacant)->count ? (vacant)->items[--(vacant)->count] : ((void)array_add(array), (array)->count - 1))
