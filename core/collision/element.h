// An element is one convex part of a collider, placed and moving: a primitive, a hull, a plane or a triangle.
// It is a core, rounded by `radius`: a sphere's core is a point and a capsule's a segment.
#pragma once
#include "core/collision/narrow.h"
#include "core/collision/vec.h"

#define TUM_TRIANGLE TUM_MESH // as the type of an element
#define TUM_HOT static inline __attribute__((always_inline))

// A triangle in its element's frame, whose origin is near the other shape so that far meshes stay precise.
typedef struct {
    vec corners[3], normal;
    tum_f4 out_x, out_y, out_z, out_offset; // by edge, the upright plane through it; lane 3 repeats lane 0
    const tum_shape *shape;                 // the mesh or height field
    uint32_t index;                         // of the triangle; in a height field, 2 * (z * count_x + x) + half
    uint32_t node;                          // in a mesh's tree: one just above it, or near that
    vec origin;                             // of the element's frame, in the shape's
} tum_facet;

typedef struct {
    tum_shape_type type;
    float radius;
    vec half;       // of a box on `axes` around `center` that holds the core
    mat axes, rows; // the rotation and its inverse
    vec position, center;
    float inner, outer; // radii about `center`, rounding included
    const tum_convex *hull;
    const tum_facet *facet;
    vec pivot, travel, turn; // the collider's centre and motion
    float swing;             // the farthest that turning moves its surface in the tick
} tum_element;

static inline void tum_set_axes(tum_element *e, mat axes) { e->axes = axes, e->rows = mat_transpose(axes); }

static inline void tum_set_motion(tum_element *e, const tum_collider *collider) {
    e->pivot = vec_from(collider->center), e->travel = vec_from(collider->travel), e->turn = vec_from(collider->turn);
}

static inline bool tum_is_one_element(const tum_collider *collider) {
    tum_shape_type type = collider->shape->type;
    return type != TUM_MESH && type != TUM_HEIGHTFIELD && type != TUM_COMPOUND;
}

// The part of `turn` that matters: spinning about an axis of symmetry moves no surface.
static inline vec tum_visible_turn(const tum_element *e) {
    if (e->type != TUM_CAPSULE && e->type != TUM_CYLINDER) return e->turn;
    return e->turn - e->axes.y * vec_dot(e->turn, e->axes.y);
}

static inline float tum_swing(const tum_element *e) {
    return vec_length(tum_visible_turn(e)) * (e->outer - e->radius) +
           vec_length(vec_cross(e->turn, e->center - e->pivot));
}

// `shape`, at `at`, is the collider's own or one of its pieces.
void tum_make_element(const tum_collider *collider, const tum_shape *shape, const pose *at, tum_element *e);
// A sphere or a point that stays still.
tum_element tum_ball_element(vec center, float radius);
// A segment that stays still. `direction` is a unit vector.
tum_element tum_line_element(vec center, vec direction, float half_length);
// `e` after a fraction `time` of the tick, seen by an observer whose travel is `observer`.
void tum_move_element(const tum_element *e, float time, vec observer, tum_element *moved);
// The part of a box that `other` can come within `margin` of. It is as far from `other` as the whole is.
void tum_crop_box(const tum_element *box, const tum_element *other, float margin, tum_element *cropped);

// Cuts a box down if it dwarfs `other`, which keeps rounding errors and bounds on turning to the smaller's scale.
static inline const tum_element *tum_near_part(const tum_element *e, const tum_element *other, float margin,
                                               tum_element *storage) {
    if (e->type != TUM_BOX || e->outer < 8 * other->outer) return e;
    tum_crop_box(e, other, margin, storage);
    return storage;
}

static inline vec tum_to_local(const tum_element *e, vec point) { return mat_apply(e->rows, point - e->position); }
static inline vec tum_from_local(const tum_element *e, vec point) { return e->position + mat_apply(e->axes, point); }

// How far a point is outside each edge of a triangle, along its plane.
static inline tum_f4 tum_facet_overhang(const tum_facet *facet, vec point) {
    return facet->out_x * point[0] + facet->out_y * point[1] + facet->out_z * point[2] - facet->out_offset;
}

// A triangle's normal, on the side where `point` is.
static inline vec tum_normal_towards(const tum_element *triangle, vec point) {
    vec normal = mat_apply(triangle->axes, triangle->facet->normal);
    return normal * copysignf(1, vec_dot(normal, point - triangle->center));
}

static inline uint32_t tum_hull_support(const tum_convex *hull, vec direction, uint32_t start) {
    if (hull->vertex_count > 128) return tum_convex_support(hull, vec_to_v3(direction), start);
    tum_f4 best = f4_splat(-INFINITY), best_index = f4_splat(0), index = {0, 1, 2, 3};
    const tum_f4 *x = (const tum_f4 *)hull->x, *y = (const tum_f4 *)hull->y, *z = (const tum_f4 *)hull->z;
    for (size_t g = 0, groups = (hull->vertex_count + 3) / 4; g < groups; g++, index += 4) {
        tum_f4 height = x[g] * direction[0] + y[g] * direction[1] + z[g] * direction[2];
        best = f4_max(best, height);
        best_index = f4_max(best_index, f4_keep(height == best, index));
    }
    uint32_t found = (uint32_t)f4_largest(f4_keep(best == f4_largest(best), best_index))[0];
    return found < hull->vertex_count ? found : 0;
}

// A cylinder's rim has no vertices to number.
static inline uint32_t tum_vertex_count(const tum_element *e) {
    if (e->type == TUM_HULL) return e->hull->vertex_count;
    return e->type == TUM_TRIANGLE ? 3 : e->type == TUM_CYLINDER ? 0 : 8;
}

// Points and segments are numbered as boxes with sides of no length.
static inline vec tum_local_vertex(const tum_element *e, uint32_t vertex) {
    if (e->type == TUM_HULL) return vec_from(e->hull->vertices[vertex]);
    if (e->type == TUM_TRIANGLE) return e->facet->corners[vertex];
    static const vec SIGNS[8] = {{1, 1, 1},  {-1, 1, 1},  {1, -1, 1},  {-1, -1, 1},
                                 {1, 1, -1}, {-1, 1, -1}, {1, -1, -1}, {-1, -1, -1}};
    return e->half * SIGNS[vertex];
}

// The core's farthest point along a direction, both in the element's frame. `vertex` holds a guess, and gets its
// number. Not for planes.
TUM_HOT vec tum_local_support(const tum_element *e, vec direction, uint32_t *vertex) {
    if (e->type == TUM_HULL)
        return vec_from(e->hull->vertices[*vertex = tum_hull_support(e->hull, direction, *vertex)]);
    if (e->type == TUM_TRIANGLE) {
        const vec *corners = e->facet->corners;
        float h0 = vec_dot(corners[0], direction), h1 = vec_dot(corners[1], direction);
        uint32_t third = vec_dot(corners[2], direction) > f_max(h0, h1);
        return corners[*vertex = u32_max(h1 > h0, 2 * third)];
    }
    if (e->type == TUM_CYLINDER) {
        vec rim = vec_normalize_or((vec){direction[0], 0, direction[2]}, (vec){0, 0, 0}) * e->half[0];
        return (vec){rim[0], copysignf(e->half[1], direction[1]), rim[2]};
    }
    tum_i4 negative = direction < 0;
    *vertex = i4_bits(negative) & 7;
    return (vec)((tum_i4)e->half ^ (negative & INT32_MIN));
}

TUM_HOT vec tum_support(const tum_element *e, vec direction, uint32_t *vertex) {
    return tum_from_local(e, tum_local_support(e, mat_apply(e->rows, direction), vertex));
}

// How far the surface reaches along a unit direction. For a plane, that must be its normal.
static inline float tum_extent(const tum_element *e, vec direction) {
    if (e->type == TUM_PLANE || e->type == TUM_SPHERE) return vec_dot(direction, e->position) + e->radius;
    uint32_t vertex = 0;
    vec local = mat_apply(e->rows, direction);
    return vec_dot(direction, e->position) + vec_dot(local, tum_local_support(e, local, &vertex)) + e->radius;
}
