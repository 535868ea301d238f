// The narrow phase: contacts, times of impact, ray casts, shape casts and overlaps between two shapes.
//
// Everything is in world axes, relative to an origin that the caller picks near the smaller shape. The functions
// are pure: they allocate nothing, and give the same bits on every platform.
#pragma once
#include "core/base/simd.h"
#include "core/collision/work.h"
#include "core/shapes/shape.h"

typedef struct tum_neighbours tum_neighbours;

// A shape at the start of a tick, and its motion through it: the centre of mass moves in a line while
// the shape rotates about it at a steady rate.
typedef struct {
    const tum_shape *shape;
    pose pose;           // of the shape's frame
    v3 center;           // of mass
    v3 travel;           // of the centre in the tick: velocity * tick length
    v3 turn;             // the rotation vector for the tick: angular velocity * tick length
    bool solid;          // a mesh collides as its convex pieces (dynamic bodies), not as its triangles
    tum_simd simd;       // for the kernels that contacts and sweeps run; zero is the baseline
    uint64_t *work_left; // for a query, or NULL: see work.h
    // What may lie flush with it, or NULL. tum_collide makes no contact with an edge or a face that those hide.
    const tum_neighbours *neighbours;
} tum_collider;

typedef bool tum_collider_test(const void *context, const tum_collider *collider);

// The static and kinematic colliders around one that is static or kinematic itself. Put first in a struct that holds
// the rest of what its functions need.
struct tum_neighbours {
    // Whether `test` holds for any of them that reaches into `box`. It may try others too, and in any order.
    bool (*any)(const tum_neighbours *neighbours, aabb box, tum_collider_test *test, const void *context);
    // The same, but it may leave out those that don't touch the collider itself.
    bool (*any_touching)(const tum_neighbours *neighbours, aabb box, tum_collider_test *test, const void *context);
};

enum { TUM_MANIFOLD_POINTS = 4, TUM_MAX_MANIFOLDS = 16 };

// Up to four speculative contact points with one normal. The solver keeps each point's
//     separation + normal . (travel_a + turn_a x arm_a - travel_b - turn_b x arm_b)
// from going below zero through the tick, where arm_b = arm_a + offset.
typedef struct {
    v3 normal; // unit, from b to a
    v3 offset; // centre of a less centre of b, at the moment that the arms describe
    uint32_t count;
    struct {
        v3 arm;           // from a's centre to the point of contact
        float separation; // at the start of the tick; negative where they overlap
    } points[TUM_MANIFOLD_POINTS];
} tum_manifold;

// A pair's cache, carried from one tick to the next and saved with it. For two convex shapes it is GJK's simplex, and
// otherwise a triangle of a mesh or the last count of manifolds. Zero at first. Any bits are safe.
typedef struct {
    uint32_t words[2];
} tum_pair_hint;

// With this bit in words[1], a hint holds a triangle of a mesh and a node above it. To prefetch that part of the mesh,
// call tum_prefetch_tree some pairs ahead of tum_collide, and tum_prefetch_vertices a little later. They change no
// result.
#define TUM_HINT_ON_SURFACE 0x80000000u
static inline bool tum_hint_is_on_surface(tum_pair_hint hint) { return hint.words[1] & TUM_HINT_ON_SURFACE; }
void tum_prefetch_tree(const tum_shape *shape, tum_pair_hint hint);
void tum_prefetch_vertices(const tum_shape *shape, tum_pair_hint hint);

typedef struct {
    uint32_t count;
    float clearance;  // with no manifolds: a lower bound on the distance at the start of the tick, or 0
    bool swept;       // a manifold was taken later in the tick, so it must not be kept for the next
    bool near_seam;   // the neighbours were looked at, so the contacts may change if one moves
    bool at_seam;     // a contact was changed for their sake, which holds only while they stay
    bool deflected;   // some manifolds lie along a deflected path, and so are needed after an earlier impact
    bool interlocked; // their pieces push opposite ways, so one contact parts their centres instead
    // A piece was met where another hides it. In a hollow crease it may still be in the way a moment later.
    bool has_hidden_piece;
    tum_manifold manifolds[TUM_MAX_MANIFOLDS];
} tum_contacts;

// Finds where two shapes are within `margin` now, or will come within it during the tick. Shapes that meet during
// the tick get their manifold at the time of impact. A near miss gives no plane that the motion crosses.
void tum_collide(const tum_collider *a, const tum_collider *b, float margin, tum_pair_hint *hint, tum_contacts *out);

// For a composite `b` that `a` slides or is carried along, as in a drum. `contacts` are what tum_collide gave for them.
// Adds those that `a` will need once these have turned it aside.
void tum_follow_deflected_path(const tum_collider *a, const tum_collider *b, float margin, tum_contacts *contacts);

// The fraction of the tick, up to 1, for which the two can move before they sink `depth` further into each other
// than they start (or than touching), and never as far as a's middle into a wall that stands still.
// Continuous collision calls this after the solver, to stop tunnelling by
// translation or by rotation.
float tum_time_of_impact(const tum_collider *a, const tum_collider *b, float depth);

typedef struct {
    float distance;
    v3 point;
    v3 normal; // of the surface hit, facing the ray or the swept shape
} tum_cast_hit;

// These three read only `shape`, `pose`, `solid` and `work_left`. `direction` is a unit vector. Starting inside a solid
// hits at 0.
bool tum_cast_ray(const tum_collider *target, v3 origin, v3 direction, float distance, tum_cast_hit *hit);
bool tum_cast_shape(const tum_collider *target, const tum_collider *moving, v3 direction, float distance,
                    tum_cast_hit *hit);
bool tum_shapes_overlap(const tum_collider *a, const tum_collider *b);
