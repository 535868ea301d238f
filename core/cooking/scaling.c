// A scale along a compound's axes shears a part that is turned, so the general case here is any linear map.
#include "core/cooking/scaling.h"

#include <xxhash.h>

#include "core/cooking/internal.h"

// Lengths and right angles count as equal within this share, since exporters write a scale of 1 as 0.99999994.
static const double TOLERANCE = 1e-4;

static dm3 diagonal(dv3 factors) { return (dm3){{factors.x, 0, 0}, {0, factors.y, 0}, {0, 0, factors.z}}; }
static dv3 lengths_of(dm3 map) { return (dv3){dv3_length(map.x), dv3_length(map.y), dv3_length(map.z)}; }
static bool are_alike(double a, double b) { return fabs(a - b) <= TOLERANCE * d_max(a, b); }

static double off_diagonal(dm3 map) {
    return d_max(d_max(fabs(map.x.y) + fabs(map.x.z), fabs(map.y.x) + fabs(map.y.z)), fabs(map.z.x) + fabs(map.z.y));
}

static bool are_perpendicular(dv3 a, dv3 b) { return fabs(dv3_dot(dv3_unit(a), dv3_unit(b))) <= TOLERANCE; }

// Where `map` takes a piece that is at `place`. The piece's own shape must then be mapped by `*own`, which is diagonal
// unless it is sheared.
static pose map_pose(dm3 map, pose place, dm3 *own) {
    quat rotation = place.rotation;
    quat back = quat_conjugate(rotation);
    dm3 axes = {dm3_apply(map, dv3_rotate(rotation, (dv3){1, 0, 0})),
                dm3_apply(map, dv3_rotate(rotation, (dv3){0, 1, 0})),
                dm3_apply(map, dv3_rotate(rotation, (dv3){0, 0, 1}))};
    *own = (dm3){dv3_rotate(back, axes.x), dv3_rotate(back, axes.y), dv3_rotate(back, axes.z)};
    dv3 lengths = dv3_rounded(lengths_of(axes)); // so that parts which are scaled alike share a shape
    if (off_diagonal(*own) <= 1e-6 * d_min(lengths.x, d_min(lengths.y, lengths.z))) {
        *own = diagonal(
            (dv3){copysign(lengths.x, own->x.x), copysign(lengths.y, own->y.y), copysign(lengths.z, own->z.z)});
    } else if (are_perpendicular(axes.x, axes.y) && are_perpendicular(axes.y, axes.z) &&
               are_perpendicular(axes.z, axes.x)) {
        if (dm3_determinant(axes) < 0) lengths.x = -lengths.x;
        *own = diagonal(lengths);
        rotation = quat_normalize(tum_quat_from_matrix(
            (m3){v3_from(dv3_scale(axes.x, 1 / lengths.x)), v3_from(dv3_unit(axes.y)), v3_from(dv3_unit(axes.z))}));
    }
    return (pose){.position = v3_from(dm3_apply(map, dv3_from(place.position))), .rotation = rotation};
}

// Of a sphere, capsule, cylinder, box or height field, under a diagonal map. It keeps the original's heights.
static tum_shape_def scaled_definition(const tum_shape *shape, dm3 map) {
    dv3 by = lengths_of(map);
    tum_shape_def def = shape->source->def;
    def.radius *= by.x;
    def.height *= shape->type == TUM_CAPSULE ? by.x : by.y;
    def.size = (dv3){def.size.x * by.x, def.size.y * by.y, def.size.z * by.z};
    def.spacing_x *= by.x;
    def.spacing_z *= by.z;
    return def;
}

static aabb mapped_bounds(aabb box, dm3 map) {
    m3 matrix = {v3_from(map.x), v3_from(map.y), v3_from(map.z)};
    return aabb_around(m3_apply(matrix, aabb_center(box)), m3_apply(m3_abs(matrix), aabb_half(box)));
}

static uint64_t key_of(const tum_shape *shape, dm3 map) { return XXH3_64bits_withSeed(&map, sizeof map, shape->hash); }

// ---- Checking

static bool refuse(tum_error *error, const char *reason) { return tum_fail(error, TUM_BAD_REQUEST, "%s", reason); }

static bool check_extent(const tum_shape *shape, dm3 map, tum_error *error) {
    aabb box = mapped_bounds(shape->bounds, map);
    double reach = v3_largest(v3_max(v3_abs(box.low), v3_abs(box.high)));
    double extent = 2 * v3_largest(aabb_half(box));
    if (reach > 0.999 * TUM_MAX_COORDINATE)
        return tum_fail(error, TUM_BAD_REQUEST, "it would reach %g m from its origin; the limit is %g m", reach,
                        TUM_MAX_COORDINATE);
    return extent >= 0.99 * TUM_MIN_SIZE ||
           tum_fail(error, TUM_BAD_REQUEST, "it would be %g m across, and the least is %g m", extent, TUM_MIN_SIZE);
}

static bool check_polyhedron(const tum_shape *shape, dm3 map, tum_error *error) {
    if (!check_extent(shape, map, error)) return false;
    dv3 by = lengths_of(map);
    if (off_diagonal(map) == 0 && shape->thickness * d_min(by.x, d_min(by.y, by.z)) >= TUM_MIN_SIZE) return true;
    tum_convex *convex = tum_convex_mapped(shape->convex, map);
    double width = tum_convex_width(convex);
    free(convex);
    return width >= 0.99 * TUM_MIN_SIZE ||
           tum_fail(error, TUM_BAD_REQUEST, "it would be %.3g m thick, and the least is %g m", width, TUM_MIN_SIZE);
}

static bool check_heightfield(const tum_shape *shape, dm3 map, tum_error *error) {
    if (off_diagonal(map) > 0 || map.x.x < 0 || map.y.y < 0 || map.z.z < 0)
        return refuse(error, "a height field can't be mirrored or sheared");
    tum_shape_def def = scaled_definition(shape, map);
    if (d_min(def.spacing_x, def.spacing_z) < TUM_MIN_SIZE || d_max(def.spacing_x, def.spacing_z) > TUM_MAX_SIZE)
        return tum_fail(error, TUM_BAD_REQUEST, "its spacing would be outside %g to %g m", TUM_MIN_SIZE, TUM_MAX_SIZE);
    return check_extent(shape, map, error);
}

static bool check_simple_shape(const tum_shape *shape, dm3 map, tum_error *error) {
    bool is_sheared = off_diagonal(map) > 0;
    dv3 by = lengths_of(map);
    switch (shape->type) {
    case TUM_MESH: return check_extent(shape, map, error);
    case TUM_HULL: return check_polyhedron(shape, map, error);
    case TUM_HEIGHTFIELD: return check_heightfield(shape, map, error);
    case TUM_PLANE: return (!is_sheared && map.y.y > 0) || refuse(error, "a plane can't be turned over or sheared");
    case TUM_BOX:
        if (is_sheared) return check_polyhedron(shape, map, error);
        break;
    case TUM_CYLINDER:
        if (is_sheared || !are_alike(by.x, by.z))
            return refuse(error, "a cylinder must stay round, so it needs one factor for every way across its axis");
        break;
    default:
        if (is_sheared || !are_alike(by.x, by.y) || !are_alike(by.x, by.z))
            return refuse(error, "a sphere or a capsule must stay round, so it needs the same factor on every axis");
    }
    tum_shape_def def = scaled_definition(shape, map);
    return tum_validate_definition(&def, error);
}

static bool check_parts(const tum_shape *shape, dm3 map, tum_error *error) {
    for (uint32_t i = 0; i < shape->pieces->count; i++) {
        const tum_piece *piece = &shape->pieces->items[i];
        dm3 own;
        pose placed = map_pose(map, piece->pose, &own);
        if (v3_largest(v3_abs(placed.position)) > TUM_MAX_COORDINATE)
            return tum_fail(error, TUM_BAD_REQUEST, "it would lie outside ±%g m", TUM_MAX_COORDINATE);
        if (!check_simple_shape(piece->shape, own, error)) return false;
    }
    return true;
}

bool tum_check_scale(const tum_shape *shape, v3 scale, tum_error *error) {
    if (!tum_is_scaled(scale)) return true;
    for (int axis = 0; axis < 3; axis++) {
        float size = fabsf(v3_at(scale, axis));
        if (!(size >= (float)TUM_MIN_SCALE && size <= (float)TUM_MAX_SCALE))
            return tum_fail(error, TUM_BAD_REQUEST, "scale: got %g; allowed is %g to %g, or the negative of that",
                            v3_at(scale, axis), TUM_MIN_SCALE, TUM_MAX_SCALE);
    }
    dm3 map = diagonal(dv3_from(scale));
    tum_shape *known = tum_find_variant(shape, key_of(shape, map));
    tum_shape_release(known);
    tum_error cause = {0};
    if (known || (shape->pieces ? check_parts(shape, map, &cause) : check_simple_shape(shape, map, &cause)))
        return true;
    return tum_fail(error, TUM_BAD_REQUEST, "scale: [%g, %g, %g] doesn't suit %s: %s", scale.x, scale.y, scale.z,
                    shape->pieces ? "one of its parts" : "its shape", cause.message);
}

// ---- Meshes

static void refit_tree(tum_surface *surface) {
    for (uint32_t index = surface->bvh.node_count; index-- > 0;) { // children come after their parents
        tum_bvh_node *node = &surface->bvh.nodes[index];
        for (int k = 0; k < 4; k++) {
            uint32_t first = node->children[k] >> TUM_BVH_COUNT_BITS;
            uint32_t count = node->children[k] & TUM_BVH_COUNT_MASK;
            aabb box = AABB_EMPTY;
            for (int child = 0; first && !count && child < 4; child++)
                box = aabb_union(box, tum_bvh_child_box(&surface->bvh.nodes[first], child));
            for (uint32_t i = 0; i < 3 * count; i++)
                box = aabb_include(box, surface->vertices[surface->corners[first + i / 3][i % 3]]);
            for (int axis = 0; axis < 3; axis++) {
                node->low[axis][k] = v3_at(box.low, axis);
                node->high[axis][k] = v3_at(box.high, axis);
            }
        }
    }
}

static uint32_t sides_by_wing(const tum_triangle *triangle, int edge) {
    const v3 *corners = triangle->corners;
    v3 normal = v3_cross(v3_sub(corners[1], corners[0]), v3_sub(corners[2], corners[0]));
    return tum_edge_active_sides(corners[edge], corners[(edge + 1) % 3], normal, triangle->wings[edge]);
}

// A map keeps convex edges convex, though a mirror exchanges front and back. But stretching may make a ridge of an edge
// that was too flat to count.
static uint8_t mapped_active_edges(const tum_surface *from, const tum_surface *to, uint32_t index, bool is_mirrored,
                                   bool is_stretched) {
    uint32_t edges = from->active_edges[index];
    if (is_mirrored) edges = edges / TUM_ACTIVE_BACK | edges % TUM_ACTIVE_BACK * TUM_ACTIVE_BACK;
    for (int edge = 0; is_stretched && edge < 3; edge++) {
        if (edges >> edge & (TUM_ACTIVE_FRONT | TUM_ACTIVE_BACK)) continue;
        tum_triangle before = tum_surface_triangle(from, index);
        tum_triangle after = tum_surface_triangle(to, index);
        if (!sides_by_wing(&before, edge)) edges |= sides_by_wing(&after, edge) << edge;
    }
    return (uint8_t)edges;
}

static void map_mesh(tum_shape *shape, const tum_shape *original, dm3 map) {
    const tum_surface *from = original->surface;
    tum_surface *to = tum_copy(from, sizeof *from);
    shape->surface = to;
    to->borrows_triangles = true;
    to->vertices = tum_alloc(from->vertex_count, sizeof(v3));
    for (uint32_t i = 0; i < from->vertex_count; i++) {
        dv3 vertex = dm3_apply(map, dv3_from(from->vertices[i]));
        to->vertices[i] = v3_from(vertex);
        shape->outer_radius = f_max(shape->outer_radius, (float)dv3_distance(vertex, shape->mass.center));
    }
    to->bvh.nodes = tum_copy(from->bvh.nodes, from->bvh.node_count * sizeof *from->bvh.nodes);
    refit_tree(to);
    shape->bounds = AABB_EMPTY;
    for (int child = 0; child < 4; child++)
        shape->bounds = aabb_union(shape->bounds, tum_bvh_child_box(to->bvh.nodes, child));

    dv3 by = lengths_of(map);
    bool is_stretched = off_diagonal(map) > 0 || !are_alike(by.x, by.y) || !are_alike(by.x, by.z);
    bool is_mirrored = dm3_determinant(map) < 0;
    to->active_edges = tum_alloc(from->triangle_count, 1);
    for (uint32_t i = 0; i < from->triangle_count; i++)
        to->active_edges[i] = mapped_active_edges(from, to, i, is_mirrored, is_stretched);

    shape->thickness = original->thickness * (float)d_min(by.x, d_min(by.y, by.z)); // at least
    shape->materials = original->materials;
    shape->material_of = original->material_of;
}

bool tum_map_mesh_solid(tum_shape *shape, tum_error *error) {
    tum_shape *original = shape->source->original;
    if (!tum_shape_make_solid(original, error)) return false;
    const tum_pieces *pieces = original->solid;
    tum_placed_convex *placed = tum_alloc(pieces->count, sizeof *placed);
    for (uint32_t i = 0; i < pieces->count; i++) {
        dm3 own;
        placed[i].pose = map_pose(shape->source->map, pieces->items[i].pose, &own);
        placed[i].convex = tum_convex_mapped(pieces->items[i].shape->convex, own);
    }
    tum_mesh_set_solid(shape, placed, pieces->count);
    free(placed);
    return true;
}

// ---- Any shape

static tum_shape *mapped(tum_shape *original, dm3 map);

// NOLINTBEGIN(misc-no-recursion): a piece is never a compound
static void map_compound(tum_shape *shape, const tum_shape *original, dm3 map) {
    uint32_t count = original->pieces->count;
    tum_shape_part *parts = tum_alloc(count, sizeof *parts);
    tum_piece *items = tum_alloc(count, sizeof *items);
    if (original->has_materials) shape->piece_materials = tum_alloc(count, sizeof(const tum_material *));
    for (uint32_t i = 0; i < count; i++) {
        const tum_piece *piece = &original->pieces->items[i];
        dm3 own;
        parts[i].pose = map_pose(map, piece->pose, &own);
        parts[i].shape = mapped((tum_shape *)piece->shape, own);
        items[i] = (tum_piece){.shape = parts[i].shape, .pose = parts[i].pose};
        if (original->has_materials) shape->piece_materials[i] = tum_piece_material(original, piece);
    }
    shape->source->def.parts = parts; // which holds the references
    shape->source->def.part_count = count;
    shape->pieces = tum_pieces_create(items, count);
    free(items);
    tum_bound_compound(shape);
    if (original->solid != original->pieces) return;
    shape->solid = shape->pieces;
    shape->source->settled = true;
}

static tum_shape *create_from_definition(const tum_shape *original, dm3 map) {
    tum_shape_def def = scaled_definition(original, map);
    size_t count = (size_t)def.count_x * def.count_z;
    float *heights = tum_alloc(count, sizeof *heights);
    for (size_t i = 0; i < count; i++) heights[i] = (float)(def.heights[i] * map.y.y);
    def.heights = heights;
    tum_shape *shape = tum_shape_create(&def, &(tum_error){0});
    assert(shape);
    free(heights);
    return shape;
}

static tum_shape *create(const tum_shape *original, dm3 map) {
    bool is_polyhedron = original->type == TUM_HULL || (original->type == TUM_BOX && off_diagonal(map) > 0);
    if (!is_polyhedron && !TUM_SHAPE_KINDS[original->type].decomposable) return create_from_definition(original, map);

    tum_shape *shape = tum_shape_allocate(is_polyhedron ? TUM_HULL : original->type);
    shape->hash = key_of(original, map);
    shape->mass = tum_mass_mapped(&original->mass, map);
    shape->has_materials = original->has_materials;
    shape->source->static_only = original->source->static_only;
    shape->source->triangles = original->source->triangles;
    if (is_polyhedron)
        tum_hull_set_convex(shape, tum_convex_mapped(original->convex, map));
    else if (original->type == TUM_MESH)
        map_mesh(shape, original, map);
    else
        map_compound(shape, original, map);
    return shape;
}

static tum_shape *mapped(tum_shape *original, dm3 map) {
    bool is_identity = off_diagonal(map) == 0 && map.x.x == 1 && map.y.y == 1 && map.z.z == 1;
    if (is_identity || original->type == TUM_PLANE) return tum_shape_retain(original);
    uint64_t key = key_of(original, map);
    tum_shape *shape = tum_find_variant(original, key);
    if (shape) return shape;
    shape = create(original, map);
    shape->source->map = map;
    tum_add_variant(original, key, shape);
    return shape;
}
// NOLINTEND(misc-no-recursion)

tum_shape *tum_shape_scaled(tum_shape *shape, v3 scale) { return mapped(shape, diagonal(dv3_from(scale))); }

double tum_scaled_volume(const tum_shape *shape, v3 scale) {
    return shape->mass.volume * fabs((double)scale.x * scale.y * scale.z);
}

static uint64_t simple_shape_bytes(const tum_shape *shape) {
    enum { SHAPE_BYTES = 1500, CONVEX_VERTEX_BYTES = 110, PIECE_BYTES = 500, HEIGHT_BYTES = 12 };
    uint64_t bytes = SHAPE_BYTES + (shape->convex ? (uint64_t)shape->convex->vertex_count * CONVEX_VERTEX_BYTES : 0);
    if (shape->heightfield) bytes += (uint64_t)shape->heightfield->count_x * shape->heightfield->count_z * HEIGHT_BYTES;
    const tum_surface *surface = shape->surface;
    if (!surface) return bytes;
    bytes +=
        surface->vertex_count * sizeof(v3) + surface->triangle_count + surface->bvh.node_count * sizeof(tum_bvh_node);
    const tum_pieces *solid = shape->solid;
    for (uint32_t i = 0; solid && i < solid->count; i++)
        bytes += 2 * PIECE_BYTES + (uint64_t)solid->items[i].shape->convex->vertex_count * CONVEX_VERTEX_BYTES;
    return bytes;
}

uint64_t tum_scaled_shape_bytes(const tum_shape *shape) {
    uint64_t bytes = simple_shape_bytes(shape);
    for (uint32_t i = 0; shape->pieces && i < shape->pieces->count; i++)
        bytes += simple_shape_bytes(shape->pieces->items[i].shape);
    return bytes;
}
