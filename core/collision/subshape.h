// A subshape is one convex part of a collider, with its pose and its motion through the tick: a primitive, a hull, a
// plane or one triangle. It is a core grown by a convex radius: a sphere's core is a point, and a capsule's a segment.
#pragma once
#include <assert.h>

#include "core/collision/narrow.h"
#include "core/collision/vec.h"

#define TUM_TRIANGLE TUM_MESH // as the type of a subshape
#define TUM_FORCE_INLINE static inline __attribute__((always_inline))

// A triangle of a mesh or a height field, in its subshape's frame. That has the shape's axes, but its origin is at the
// other subshape's centre, so that far parts of a mesh stay precise.
typedef struct {
    vec corners[3], normal;
    // By edge, the plane through it that is perpendicular to the face and faces outwards. Lane 3 repeats lane 0.
    tum_f4 edge_x, edge_y, edge_z, edge_offset;
    const tum_shape *shape; // the mesh or height field
    uint32_t index;         // of the triangle; in a height field, 2 * (z * count_x + x) + half
    uint32_t node;          // in a mesh's tree: its parent, or one near that; only for prefetching
    vec origin;             // of the subshape's frame, in the shape's
} tum_local_triangle;

typedef struct {
    tum_shape_type type;
    float radius;                       // the convex radius; 0 but for spheres and capsules
    vec half;                           // half extents of a box on `axes` around `center` that holds the core
    mat axes, inverse_axes;             // its rotation, and the transpose of that
    vec position;                       // the origin of its frame
    vec center;                         // a point well inside
    float inner_radius, outer_radius;   // of spheres about `center`, inside and around it, `radius` included
    const tum_convex *hull;             // for a hull
    const tum_local_triangle *triangle; // for a triangle
    vec mass_center, travel, turn;      // the collider's: see tum_collider
    float angular_bound;                // the farthest that rotation moves its surface in the tick
} tum_subshape;

// ---- Making them

// `shape`, at `at`, is the collider's own or one of its pieces.
void tum_make_subshape(const tum_collider *collider, const tum_shape *shape, const pose *at, tum_subshape *s);
// A sphere or a point that stays still.
tum_subshape tum_sphere_subshape(vec center, float radius);
// A segment that stays still. `direction` is a unit vector.
tum_subshape tum_segment_subshape(vec center, vec direction, float half_length);
// `s` after a fraction `time` of the tick, in a frame that moves by `frame_travel` in the whole tick.
void tum_move_subshape(const tum_subshape *s, float time, vec frame_travel, tum_subshape *moved);
// The part of a box that `other` can come within `margin` of. It is as far from `other` as the whole is.
void tum_crop_box(const tum_subshape *box, const tum_subshape *other, float margin, tum_subshape *cropped);

// In a solid subshape's frame: a point about as far inside it as its centre is, and as near as that allows to `point`.
vec tum_inner_point_near(const tum_subshape *s, vec point);

// Returns `s`, or if it is a box that dwarfs `other`, a cropped copy in `storage`. That keeps rounding errors and the
// angular bound to the scale of the smaller.
static inline const tum_subshape *tum_crop_if_large(const tum_subshape *s, const tum_subshape *other, float margin,
                                                    tum_subshape *storage) {
    if (s->type != TUM_BOX || s->outer_radius < 8 * other->outer_radius) return s;
    tum_crop_box(s, other, margin, storage);
    return storage;
}

// Whether a collider has many subshapes, or else is one.
static inline bool tum_is_composite(const tum_collider *collider) { return tum_shape_is_composite(collider->shape); }

static inline void tum_set_axes(tum_subshape *s, mat axes) {
    s->axes = axes;
    s->inverse_axes = mat_transpose(axes);
}

static inline void tum_set_motion(tum_subshape *s, const tum_collider *collider) {
    s->mass_center = vec_from(collider->center);
    s->travel = vec_load(&collider->travel);
    s->turn = vec_load(&collider->turn);
}

// The part of `turn` that matters: spinning about an axis of symmetry moves no surface.
static inline vec tum_effective_turn(const tum_subshape *s) {
    if (s->type != TUM_CAPSULE && s->type != TUM_CYLINDER) return s->turn;
    return s->turn - s->axes.y * vec_dot(s->turn, s->axes.y);
}

// The core's rotation about its own centre, plus that centre's about the centre of mass:
//     |effective turn| (outer_radius - radius) + |turn x (center - mass_center)|
static inline float tum_angular_bound(const tum_subshape *s) {
    return vec_length(tum_effective_turn(s)) * (s->outer_radius - s->radius) +
           vec_length(vec_cross(s->turn, s->center - s->mass_center));
}

static inline vec tum_to_local(const tum_subshape *s, vec point) {
    return mat_apply(s->inverse_axes, point - s->position);
}

static inline vec tum_from_local(const tum_subshape *s, vec point) { return s->position + mat_apply(s->axes, point); }

// ---- Triangles

// How far a local point is outside each edge, measured in the triangle's plane. Negative inside.
static inline tum_f4 tum_edge_distances(const tum_local_triangle *triangle, vec point) {
    return triangle->edge_x * point[0] + triangle->edge_y * point[1] + triangle->edge_z * point[2] -
           triangle->edge_offset;
}

// A triangle's normal, on the side where `point` is.
static inline vec tum_normal_towards(const tum_subshape *s, vec point) {
    assert(s->type == TUM_TRIANGLE);
    vec normal = mat_apply(s->axes, s->triangle->normal);
    return normal * copysignf(1, vec_dot(normal, point - s->center));
}

// The triangle with its neighbours, in the shape's frame.
tum_triangle tum_triangle_with_neighbours(const tum_local_triangle *triangle);
// Its `active_edges` alone, which for a mesh reads less memory.
uint32_t tum_triangle_active_edges(const tum_local_triangle *triangle);

// From a triangle's `active_edges`, a bit for each edge that is active from one side.
static inline uint32_t tum_active_edges_from(uint32_t active_edges, bool front) {
    return 7 & (front ? active_edges / TUM_ACTIVE_FRONT : active_edges / TUM_ACTIVE_BACK);
}

// ---- Flat faces of solids, in their own frames

static inline uint32_t tum_flat_face_count(const tum_subshape *s) {
    switch (s->type) {
    case TUM_HULL: return s->hull->face_count;
    case TUM_BOX: return 6;
    case TUM_CYLINDER: return 2;
    default: return 0;
    }
}

static inline tum_plane tum_face_plane(const tum_subshape *s, uint32_t face) {
    static const vec NORMALS[6] = {{0, 1, 0}, {0, -1, 0}, {1, 0, 0}, {-1, 0, 0}, {0, 0, 1}, {0, 0, -1}};
    assert(face < tum_flat_face_count(s));
    if (s->type == TUM_HULL) return s->hull->planes[face];
    return (tum_plane){.normal = vec_to_v3(NORMALS[face]), .offset = vec_dot(vec_abs(NORMALS[face]), s->half)};
}

// ---- Support functions: the farthest point along a direction

// Returns a vertex's index. `start` is a guess, which speeds up a large hull.
TUM_FORCE_INLINE uint32_t tum_hull_support(const tum_convex *hull, vec direction, uint32_t start) {
    assert(start < hull->vertex_count);
    if (hull->vertex_count > TUM_MAX_SCANNED_VERTICES) return tum_convex_support(hull, vec_to_v3(direction), start);

    // Indices are kept as floats, since SSE2 has no maximum of integers. The last of equals wins.
    const tum_f4 *x = (const tum_f4 *)hull->x;
    const tum_f4 *y = (const tum_f4 *)hull->y;
    const tum_f4 *z = (const tum_f4 *)hull->z;
    tum_f4 best = f4_splat(-INFINITY);
    tum_f4 best_index = f4_splat(0);
    tum_f4 index = {0, 1, 2, 3};
    size_t groups = (hull->vertex_count + 3) / 4;
    for (size_t g = 0; g < groups; g++) {
        tum_f4 height = x[g] * direction[0] + y[g] * direction[1] + z[g] * direction[2];
        best = f4_max(best, height);
        best_index = f4_max(best_index, f4_keep(height == best, index));
        index += 4;
    }

    uint32_t found = (uint32_t)f4_largest(f4_keep(best == f4_largest(best), best_index))[0];
    return found < hull->vertex_count ? found : 0; // the padding repeats vertex 0
}

// Points and segments are numbered as boxes with sides of no length. A cylinder's rim has no vertices to number.
static inline uint32_t tum_vertex_count(const tum_subshape *s) {
    if (s->type == TUM_HULL) return s->hull->vertex_count;
    if (s->type == TUM_TRIANGLE) return 3;
    return s->type == TUM_CYLINDER ? 0 : 8;
}

static inline vec tum_local_vertex(const tum_subshape *s, uint32_t vertex) {
    assert(vertex < tum_vertex_count(s));
    if (s->type == TUM_HULL) return vec_load(&s->hull->vertices[vertex]);
    if (s->type == TUM_TRIANGLE) return s->triangle->corners[vertex];
    static const vec SIGNS[8] = {{1, 1, 1},  {-1, 1, 1},  {1, -1, 1},  {-1, -1, 1},
                                 {1, 1, -1}, {-1, 1, -1}, {1, -1, -1}, {-1, -1, -1}};
    return s->half * SIGNS[vertex];
}

// The core's support point, with it and the direction in the subshape's frame. `vertex` holds a guess, and gets its
// index. Not for planes.
TUM_FORCE_INLINE vec tum_local_support(const tum_subshape *s, vec direction, uint32_t *vertex) {
    assert(s->type != TUM_PLANE);
    if (s->type == TUM_HULL) {
        *vertex = tum_hull_support(s->hull, direction, *vertex);
        return vec_load(&s->hull->vertices[*vertex]);
    }

    if (s->type == TUM_TRIANGLE) {
        const vec *corners = s->triangle->corners;
        float height0 = vec_dot(corners[0], direction);
        float height1 = vec_dot(corners[1], direction);
        uint32_t third_is_highest = vec_dot(corners[2], direction) > f_max(height0, height1);
        *vertex = u32_max(height1 > height0, 2 * third_is_highest);
        return corners[*vertex];
    }

    if (s->type == TUM_CYLINDER) {
        vec rim = vec_normalize_or((vec){direction[0], 0, direction[2]}, (vec){0, 0, 0}) * s->half[0];
        return (vec){rim[0], copysignf(s->half[1], direction[1]), rim[2]};
    }

    // A box, a segment or a point: `half` with the direction's signs.
    tum_i4 negative = direction < 0;
    *vertex = i4_bits(negative) & 7;
    return (vec)((tum_i4)s->half ^ (negative & INT32_MIN));
}

TUM_FORCE_INLINE vec tum_support(const tum_subshape *s, vec direction, uint32_t *vertex) {
    return tum_from_local(s, tum_local_support(s, mat_apply(s->inverse_axes, direction), vertex));
}

// The greatest direction . point on the surface, `radius` included, for a unit direction. For a plane, that must be
// its normal.
static inline float tum_support_height(const tum_subshape *s, vec direction) {
    if (s->type == TUM_PLANE || s->type == TUM_SPHERE) return vec_dot(direction, s->position) + s->radius;
    uint32_t vertex = 0;
    vec local = mat_apply(s->inverse_axes, direction);
    return vec_dot(direction, s->position) + vec_dot(local, tum_local_support(s, local, &vertex)) + s->radius;
}
