// Materials are looked up by place, once a contact or a hit is known. So collision carries no triangle numbers, and a
// dynamic mesh, which collides as convex pieces, gets its triangles' materials too.
#include "core/shapes/material.h"

#include "core/shapes/doubles.h"
#include "core/shapes/shape.h"

// Only a point far from any surface, as of a ray that starts inside a solid, comes near this many.
enum { MOST_TESTS = 512 };

typedef struct {
    v3 point, normal;
    float tolerance;
} probe;

// The lowest score wins: it is the distance, plus up to the tolerance for a surface that faces another way.
typedef struct {
    float score;
    const tum_material *material;
} candidate;

static const candidate NO_CANDIDATE = {.score = INFINITY};

static candidate try_triangle(const tum_shape *mesh, uint32_t triangle, const probe *at) {
    v3 corners[3];
    tum_surface_corners(mesh->surface, triangle, corners);
    dv3 a = dv3_from(corners[0]);
    dv3 b = dv3_from(corners[1]);
    dv3 c = dv3_from(corners[2]);
    double distance = dv3_distance(closest_on_triangle(a, b, c, dv3_from(at->point)), dv3_from(at->point));
    double facing = fabs(dv3_dot(dv3_unit(triangle_normal(a, b, c)), dv3_from(at->normal)));
    return (candidate){.score = (float)(distance + at->tolerance * (1 - facing)),
                       .material = mesh->materials ? &mesh->materials[mesh->material_of[triangle]] : NULL};
}

static uint32_t cell_along(float place, uint32_t samples, double spacing) {
    double cells = samples - 1;
    return (uint32_t)d_min(d_max(place / spacing + 0.5 * cells, 0), cells - 1);
}

static candidate try_heightfield(const tum_shape *shape, const probe *at) {
    const tum_heightfield *field = shape->heightfield;
    uint32_t x = cell_along(at->point.x, field->count_x, field->spacing_x);
    uint32_t z = cell_along(at->point.z, field->count_z, field->spacing_z);
    double distance = INFINITY;
    for (uint32_t half = 0; half < 2; half++) {
        v3 corners[3];
        tum_heightfield_corners(field, x, z, half, corners);
        dv3 foot =
            closest_on_triangle(dv3_from(corners[0]), dv3_from(corners[1]), dv3_from(corners[2]), dv3_from(at->point));
        distance = d_min(distance, dv3_distance(foot, dv3_from(at->point)));
    }
    size_t cell = (size_t)z * (field->count_x - 1) + x;
    return (candidate){.score = (float)distance,
                       .material = shape->materials ? &shape->materials[shape->material_of[cell]] : NULL};
}

static float score_of_face(float height, v3 normal, const probe *at) {
    return fabsf(height) + at->tolerance * (1 - v3_dot(normal, at->normal)) / 2;
}

// A convex solid's distance is taken as the greatest height over its faces. Of those that the point is about on, the
// one that best fits the normal counts.
static float score_of_polyhedron(const tum_convex *convex, const probe *at) {
    float highest = -INFINITY;
    float best = INFINITY;
    for (uint32_t face = 0; face < convex->face_count; face++) {
        float height = tum_plane_distance(convex->planes[face], at->point);
        highest = f_max(highest, height);
        best = f_min(best, score_of_face(height, convex->planes[face].normal, at));
    }
    return f_max(best, highest);
}

static float score_of_primitive(const tum_shape *shape, const probe *at) {
    const v3 up = {0, 1, 0};
    if (shape->type == TUM_PLANE) return score_of_face(at->point.y, up, at);
    v3 on_axis = {0, f_clamp(at->point.y, -shape->half_height, shape->half_height), 0};
    v3 outwards = v3_sub(at->point, on_axis);
    if (shape->type == TUM_CYLINDER) outwards.y = 0;
    float over_side = v3_length(outwards) - shape->radius;
    float side = score_of_face(over_side, v3_normalize_or(outwards, up), at);
    if (shape->type != TUM_CYLINDER) return side;
    float over_cap = fabsf(at->point.y) - shape->half_height;
    float cap = score_of_face(over_cap, at->point.y < 0 ? v3_neg(up) : up, at);
    return f_max(f_min(side, cap), f_max(over_side, over_cap));
}

static candidate search(const tum_shape *shape, const probe *at, uint32_t *tests_left);

// NOLINTBEGIN(misc-no-recursion): a piece is never a compound
static candidate try_piece(const tum_shape *compound, uint32_t index, const probe *at, uint32_t *tests_left) {
    const tum_piece *piece = &compound->pieces->items[index];
    probe local = {.point = pose_unapply(piece->pose, at->point),
                   .normal = quat_unrotate(piece->pose.rotation, at->normal),
                   .tolerance = at->tolerance};
    candidate found = search(piece->shape, &local, tests_left);
    if (!found.material) found.material = tum_piece_material(compound, piece);
    return found;
}

// Looks in a box that grows until the best so far is within it.
static candidate search_tree(const tum_shape *shape, const probe *at, uint32_t *tests_left) {
    candidate best = NO_CANDIDATE;
    float reach = 2 * at->tolerance;
    while (*tests_left && reach < 100 * TUM_MAX_COORDINATE) {
        tum_bvh_walk walk;
        tum_bvh_start(&walk, shape->pieces ? &shape->pieces->bvh : &shape->surface->bvh);
        aabb box = aabb_around(at->point, v3_splat(reach));
        for (uint32_t item; *tests_left && tum_bvh_next_in_box(&walk, box, &item);) {
            --*tests_left;
            candidate found = shape->pieces ? try_piece(shape, item, at, tests_left) : try_triangle(shape, item, at);
            if (found.score < best.score) best = found;
        }
        if (best.score <= reach) break;
        reach = f_min(4 * reach, best.score);
    }
    return best;
}

static candidate search(const tum_shape *shape, const probe *at, uint32_t *tests_left) {
    if (shape->pieces || shape->surface) return search_tree(shape, at, tests_left);
    if (shape->heightfield) return try_heightfield(shape, at);
    return (candidate){.score = shape->convex ? score_of_polyhedron(shape->convex, at) : score_of_primitive(shape, at)};
}
// NOLINTEND(misc-no-recursion)

const tum_material *tum_material_at(const tum_shape *shape, v3 point, v3 normal, float tolerance) {
    if (!shape->has_materials || !(v3_norm1(point) < 100 * TUM_MAX_COORDINATE)) return NULL;
    float rounding = 1e-6f * (1 + v3_largest(v3_abs(point)));
    uint32_t tests_left = MOST_TESTS;
    return search(shape, &(probe){.point = point, .normal = normal, .tolerance = tolerance + rounding}, &tests_left)
        .material;
}
