// Awake bodies, packed densely in fixed blocks of columns. A body's `slot` gives its shard, bundle and lane.
#pragma once
#include <stdatomic.h>

#include "core/base/memory.h"
#include "core/base/wide.h"

enum { TUM_SHARD_BUNDLES = 32, TUM_SHARD_SLOTS = TUM_SHARD_BUNDLES * LANES };

// All that free flight reads and writes. A body's frame here is its principal frame, at its centre of mass.
typedef struct {
    _Alignas(32) double x[LANES], y[LANES], z[LANES];
    wquat rotation;
    w3 velocity;
    w3 momentum; // angular, in the body's frame: rounding then can't leak into a slender body's light axis
    w3 turning;  // see tum_traits
} tum_motion_lanes;

static inline dv3 tum_center_in(const tum_motion_lanes *motion, uint32_t lane) {
    return (dv3){motion->x[lane], motion->y[lane], motion->z[lane]};
}
static inline void tum_set_center(tum_motion_lanes *motion, uint32_t lane, dv3 center) {
    motion->x[lane] = center.x, motion->y[lane] = center.y, motion->z[lane] = center.z;
}

// What acts on bodies that are not plain, or are being pushed.
typedef struct {
    w3 gravity_scale;
    w3 acceleration, torque; // from this tick's forces; the torque is the rate of stored momentum, in world axes
    f8 linear_damping, angular_damping;
} tum_drive_lanes;

typedef struct {
    w3 low, high; // its box in the broad phase
    w3 extent;
    f8 radius, swing, margin;
} tum_bounds_lanes;

// Sets of lanes, a bit for each.
typedef struct {
    uint8_t used, colliding, jointed, special; // `special`: not plain
    uint8_t pushed, solved, drowsy, lost;      // within a step only
} tum_lane_sets;

typedef struct {
    tum_motion_lanes motion[TUM_SHARD_BUNDLES];
    tum_lane_sets sets[TUM_SHARD_BUNDLES];
    uint32_t body[TUM_SHARD_SLOTS];
    uint8_t adjusted[TUM_SHARD_BUNDLES]; // lanes that are offset or locked, so that their columns are not their state
    tum_drive_lanes *drive;              // one for each bundle, or NULL until a body needs it
    tum_bounds_lanes *bounds;            // likewise
    uint8_t escaped[TUM_SHARD_BUNDLES];  // lanes that outgrew their boxes in this step
    uint32_t escaped_count;
} tum_shard;
