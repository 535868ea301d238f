// A contact: a cached manifold, with what the solver carries from tick to tick.
#pragma once
#include "core/bodies/properties.h"
#include "core/collision/narrow.h"

// `a` and `b` are its pair's first and second bodies. The solver gathers it into lanes four floats at a time, so each
// group of four here stays together: core/solver/contact_bundle.h asserts that.
typedef struct tum_contact {
    _Alignas(64) v3 normal; // from b to a
    float friction;

    v3 offset; // a's centre less b's, at the moment that the arms describe
    float restitution;

    v3 friction_force;  // N on a, for warm starting
    float twist_torque; // N m of friction about the normal, likewise

    v3 slip;           // m: of a across b since static friction took hold
    float cache_error; // m: how far the bodies have moved on each other since the manifold was found

    float force[TUM_MANIFOLD_POINTS]; // N along the normal at each point, for warm starting

    float impulse;     // N s along the normal, over the last tick
    float size;        // m: about the thinner body's thickness; the scale of the penetration that is allowed
    float radius;      // m: a's, which turns an angle into a distance
    float point_count; // a float, so that it can be gathered with the rest

    float rolling_arm;        // m: the most torque against rolling, for each N of load
    bool is_compact;          // it has one point and no rolling resistance, and its memory ends after that point
    bool is_on_kinematic;     // b is, moving or not
    struct tum_contact *next; // of the same pair

    _Alignas(16) struct {
        v3 arm;           // from a's centre
        float separation; // m: negative where they overlap
    } points[TUM_MANIFOLD_POINTS];

    v3 rolling_torque; // N m on a, for warm starting
    float twist_slip;  // rad: as `slip`, about the normal
} tum_contact;

static inline size_t tum_contact_bytes(bool is_compact) {
    return is_compact ? offsetof(tum_contact, points[1]) : sizeof(tum_contact);
}

static inline bool tum_may_be_compact(uint32_t points, const tum_body_properties *a, const tum_body_properties *b) {
    return points == 1 && a->rolling_resistance == 0 && b->rolling_resistance == 0;
}

// Closer than this, two bodies are touching. `a` is the first of their pair.
static inline float tum_touching_gap(const tum_body_properties *a) { return 0.05f * a->margin; }

// The size that penetration is measured against. A sheet may sink up to twice as far for its thickness, or a pile of
// cards would cost far more substeps than anyone could see the good of.
static inline float tum_tolerance_size(const tum_body_properties *props) {
    return f_clamp(props->radius / 4, props->thickness, 2 * props->thickness);
}

static inline float tum_least_separation(const tum_contact *contact) {
    float least = INFINITY;
    for (uint32_t i = 0; i < (uint32_t)contact->point_count; i++) least = f_min(least, contact->points[i].separation);
    return least;
}

// N along the normal, as the last tick ended.
static inline float tum_contact_load(const tum_contact *contact) {
    float load = 0;
    for (uint32_t i = 0; i < (uint32_t)contact->point_count; i++) load += contact->force[i];
    return load;
}

static inline float tum_mix_friction(float a, float b) { return a == b ? a : sqrtf(a * b); }

// Fills in what a contact takes from its bodies: friction, restitution, rolling resistance, size and kind.
void tum_mix_materials(tum_contact *contact, const tum_body_properties *a, const tum_body_properties *b);
// `forces` are an old contact's, each moved to the nearest of a new manifold's points. This moves them on among those
// so that their centre of pressure is where it was. A round face gets other points as it tilts, and a moment that
// turned with them would set it whirling.
void tum_keep_center_of_pressure(const tum_contact *old, const tum_manifold *manifold,
                                 float forces[TUM_MANIFOLD_POINTS]);
// Forgets all that the solver stored in it, and has its manifold found again.
void tum_reset_contact(tum_contact *contact);

// ---- Where contacts live

typedef struct tum_contact_pool tum_contact_pool;

// `width` is the worker pool's.
tum_contact_pool *tum_contact_pool_create(uint32_t width);
void tum_contact_pool_destroy(tum_contact_pool *pool);
// Both are safe from many threads at once, each with its own `worker`. Only `is_compact` and `next` are set.
tum_contact *tum_allocate_contact(tum_contact_pool *pool, bool is_compact, uint32_t worker);
// Takes a list through `next`, or NULL.
void tum_free_contacts(tum_contact_pool *pool, tum_contact *first, uint32_t worker);
