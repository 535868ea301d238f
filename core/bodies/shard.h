// Awake bodies, packed densely as an array of structures of arrays. A *bundle* is eight bodies, one in each SIMD lane,
// and a *shard* is the 32 bundles that make one job. A body's *slot* gives its shard, bundle and lane.
#pragma once
#include "core/base/memory.h"
#include "core/base/wide.h"

_Static_assert(LANES == 8, "a kernel of another width would misread these");
enum { TUM_SHARD_BUNDLES = 32, TUM_SHARD_SLOTS = TUM_SHARD_BUNDLES * LANES };

// All that free flight reads and writes. A body's frame here is its principal frame, at its centre of mass.
typedef struct {
    _Alignas(32) double x[LANES], y[LANES], z[LANES];
    wquat rotation;
    w3 velocity;
    w3 momentum;          // angular, in the body's frame: rounding then can't leak into a slender body's light axis
    w3 spin_per_momentum; // a copy of the property
} tum_motion_lanes;

static inline dv3 tum_center_in(const tum_motion_lanes *motion, uint32_t lane) {
    return (dv3){motion->x[lane], motion->y[lane], motion->z[lane]};
}

static inline void tum_set_center(tum_motion_lanes *motion, uint32_t lane, dv3 center) {
    motion->x[lane] = center.x;
    motion->y[lane] = center.y;
    motion->z[lane] = center.z;
}

// What acts on a body beside the world's gravity. A bundle of ballistic bodies with no force on them never reads it.
typedef struct {
    w3 gravity_scale; // 0 along a locked axis
    w3 acceleration;  // from this tick's forces
    w3 torque;        // likewise: the rate of change of the stored momentum, in world axes
    wf linear_damping, angular_damping;
    uint8_t immersed; // lanes whose damping is a fluid's in this step, and may be far too fast for a substep
} tum_force_lanes;

// Copies of what the broad phase needs to tell whether a body is leaving its fat AABB.
typedef struct {
    w3 low, high; // the fat AABB
    w3 extent;
    wf radius, turn_radius, margin;
} tum_bounds_lanes;

// Each is a set of a bundle's lanes, with a bit for each.
typedef struct {
    uint8_t used, colliding, jointed;
    uint8_t non_ballistic;
    // These are empty between steps.
    uint8_t forced;        // a force acts in this tick
    uint8_t solved;        // in an island, so free flight leaves it alone
    uint8_t sleepy;        // goes to sleep as the step ends
    uint8_t out_of_bounds; // is frozen as the step ends
} tum_lane_sets;

typedef struct {
    tum_motion_lanes motion[TUM_SHARD_BUNDLES];
    tum_lane_sets sets[TUM_SHARD_BUNDLES];
    uint32_t body[TUM_SHARD_SLOTS];              // each slot's index in the body store
    uint8_t needs_conversion[TUM_SHARD_BUNDLES]; // lanes whose motion is not yet what users see: offset or locked
    tum_force_lanes *forces;                     // one for each bundle, or NULL until a body needs it
    tum_bounds_lanes *bounds;                    // likewise
    uint8_t refitted[TUM_SHARD_BUNDLES];         // lanes that were given a new fat AABB in this step
    uint32_t refitted_count;
} tum_shard;

static inline uint32_t tum_bundle_of(uint32_t slot) { return slot % TUM_SHARD_SLOTS / LANES; }
static inline uint8_t tum_lane_bit(uint32_t slot) { return (uint8_t)(1u << slot % LANES); }

static inline void tum_set_lane_bit(uint8_t *set, uint32_t slot, bool is_in_set) {
    *set = (uint8_t)(is_in_set ? *set | tum_lane_bit(slot) : *set & ~tum_lane_bit(slot));
}

// Whether a bundle's tum_force_lanes must be read.
LANE_INLINE bool tum_has_forces(const tum_lane_sets *sets) { return sets->non_ballistic | sets->forced; }
