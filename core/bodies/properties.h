// All of a body that motion doesn't change: its shape, mass and material. Bodies that are alike share one record.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/bodies/definitions.h"

enum { TUM_LOCK_ROTATION = TUM_LOCK_RX | TUM_LOCK_RY | TUM_LOCK_RZ };

// `def` holds what was given. The rest is worked out from it, or copied to the first cache line for the step's sake.
typedef struct {
    const tum_shape *shape; // with the body's scale, unlike `def.shape`
    bool dynamic;           // forces and contacts move it
    bool collides;          // it has a layer and a mask
    bool has_offset;        // its principal frame is not its shape's
    bool ballistic;         // in free flight only the world's gravity acts on it
    bool sensor, reports_contacts;
    bool plans_path; // a controller sweeps a path for it each tick, clear of all but dynamic bodies
    bool isotropic;  // constraints find its mass, and its inertia, the same in every direction
    uint32_t layer, mask, lock;
    float friction, restitution, rolling_resistance;
    float radius;      // m: from the centre of mass to its farthest point
    float turn_radius; // m: the most that its surface moves for each radian that it turns; 0 for a sphere
    float thickness;   // m: of its thinnest part
    float margin;      // m: its half of the distance at which contacts are made

    v3 center;                  // of mass, in the shape's frame
    quat principal;             // from the principal frame to the shape's
    v3 extent;                  // half lengths of a box about the centre, in the principal frame
    v3 inverse_mass;            // along the world's axes: 0 where locked
    v3 constraint_inverse_mass; // the same, as contacts and joints find it
    // The inverse principal moments, which turn stored momentum into spin. A body that is not dynamic, or has a
    // locked rotation, stores its spin in place of its momentum, so for that they are 1.
    v3 spin_per_momentum;
    v3 moments;         // principal
    float skin;         // m: the gap that a planned path keeps from what it touches, or 0
    bool has_materials; // its shape has
    bool conveys;       // it has a surface velocity
    double mass, inertia[9];
    float max_force, max_impulse;

    tum_body_def def; // with no name, owner, data or state
    uint64_t hash;    // of `def`
    uint32_t uses, index;
} tum_body_properties;

typedef struct {
    TUM_ARRAY(tum_body_properties *) all; // NULL where one has gone
    tum_indices vacant;
    tum_table by_hash;
    uint32_t fluid_count; // of the records
} tum_property_store;

// Whether its shape must be made solid.
static inline bool tum_needs_solid(const tum_body_def *def) {
    return tum_has_mass(def->motion) || (def->has_fluid && def->shape->type != TUM_PLANE);
}

// `def->shape` must be set.
bool tum_check_properties(const tum_body_def *def, tum_error *error);
// `def` has been checked; its shape and `shape_name` outlive the record.
const tum_body_properties *tum_acquire_properties(tum_property_store *store, const tum_body_def *def);
void tum_release_properties(tum_property_store *store, const tum_body_properties *props);
void tum_property_store_free(tum_property_store *store);

// The spin that a unit of angular impulse gives, in world axes, with locks respected. `rotation` is the principal
// frame's.
m3 tum_world_inverse_inertia(const tum_body_properties *props, quat rotation);

// 1 along each world axis that it may move along, and 0 along the others.
static inline v3 tum_free_axes(uint32_t lock) {
    return (v3){lock & TUM_LOCK_X ? 0.0f : 1.0f, lock & TUM_LOCK_Y ? 0.0f : 1.0f, lock & TUM_LOCK_Z ? 0.0f : 1.0f};
}

// The same for the axes that it may turn about.
static inline v3 tum_free_spin_axes(uint32_t lock) { return tum_free_axes(lock / TUM_LOCK_RX); }
