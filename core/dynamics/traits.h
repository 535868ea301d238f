// All of a body that motion doesn't change. Bodies that are alike share one record.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/dynamics/definitions.h"

enum { TUM_LOCK_ROTATION = TUM_LOCK_RX | TUM_LOCK_RY | TUM_LOCK_RZ };

typedef struct {
    const tum_shape *shape;
    bool dynamic;  // forces and contacts move it
    bool collides; // it has a layer and a mask
    bool offset;   // its principal frame is not its shape's
    bool plain;    // in free flight only the world's gravity acts on it
    bool sensor, reports, character;
    uint32_t layer, mask, lock;
    float friction, restitution, rolling_resistance;
    float radius;    // from the centre of mass to its farthest point
    float swing;     // the most that its surface moves for each radian it turns: 0 for a sphere
    float thickness; // of its thinnest part
    float margin;    // its half of the distance at which contacts are made

    v3 center;       // of mass, in the shape's frame
    quat principal;  // from the principal frame to the shape's
    v3 extent;       // half lengths of a box about the centre, in the principal frame
    v3 inverse_mass; // along the world's axes: 0 where locked
    v3 turning;      // spin for each unit of stored momentum: the inverse moments, or 1 if it is steered or locked
    v3 moments;
    double mass, inertia[9];
    float max_force, max_impulse;

    tum_body_def def; // with no name, owner, data or state
    uint64_t hash;
    uint32_t uses, index;
} tum_traits;

typedef struct {
    TUM_ARRAY(tum_traits *) all; // NULL where one has gone
    tum_indices vacant;
    tum_table by_hash;
} tum_traits_store;

// `def->shape` must be set.
bool tum_check_traits(const tum_body_def *def, tum_error *error);
// `def` has been checked; its shape and `shape_name` outlive the record.
const tum_traits *tum_traits_acquire(tum_traits_store *store, const tum_body_def *def);
void tum_traits_release(tum_traits_store *store, const tum_traits *traits);
void tum_traits_store_free(tum_traits_store *store);

// The spin that a unit of angular impulse gives, in world axes, with locks respected. `rotation` is the principal
// frame's.
m3 tum_world_inverse_inertia(const tum_traits *traits, quat rotation);

// 1 along each axis that `lock` leaves free; shift it down by 3 for the axes of rotation.
static inline v3 tum_free_axes(uint32_t lock) {
    return (v3){lock & 1 ? 0.0f : 1.0f, lock & 2 ? 0.0f : 1.0f, lock & 4 ? 0.0f : 1.0f};
}
