#include "core/base/limits.h"
#include "core/cooking/internal.h"
#include "core/shapes/keys.h"

typedef TUM_ARRAY(tum_piece) piece_list;

// Adds the pieces of `inner`, or if that is NULL the shape itself, at `place`.
static void add_placed(piece_list *list, const tum_shape *shape, const tum_pieces *inner, pose place) {
    if (!inner) array_push(list, (tum_piece){.shape = shape, .pose = place});
    for (uint32_t i = 0; inner && i < inner->count; i++) {
        pose placed = pose_mul(place, inner->items[i].pose);
        placed.rotation = quat_normalize(placed.rotation);
        array_push(list, (tum_piece){.shape = inner->items[i].shape, .pose = placed});
    }
}

// Totals the triangles of the distinct meshes among the pieces. Returns whether there are any.
static bool count_triangles(tum_shape *shape) {
    tum_table seen = {0};
    for (uint32_t i = 0; i < shape->pieces->count; i++) {
        const tum_shape *part = shape->pieces->items[i].shape;
        if (part->type == TUM_MESH && tum_table_find_or_add(&seen, part->hash, i) == i)
            shape->source->triangles += part->source->triangles;
    }
    tum_table_free(&seen);
    return shape->source->triangles > 0;
}

// A bound on the distance from `center` to any point of a piece.
static float radius_about(const tum_piece *piece, v3 center) {
    const tum_shape *shape = piece->shape;
    v3 local = pose_unapply(piece->pose, center);
    v3 corner = v3_add(v3_abs(v3_sub(aabb_center(shape->bounds), local)), aabb_half(shape->bounds));
    return f_min(v3_length(corner), v3_length(v3_sub(v3_from(shape->mass.center), local)) + shape->outer_radius);
}

void tum_bound_compound(tum_shape *shape) {
    shape->bounds = AABB_EMPTY;
    shape->thickness = shape->pieces->thickness;
    for (uint32_t i = 0; i < shape->pieces->count; i++) {
        const tum_piece *piece = &shape->pieces->items[i];
        shape->bounds = aabb_union(shape->bounds, piece->bounds);
        shape->outer_radius = f_max(shape->outer_radius, radius_about(piece, v3_from(shape->mass.center)));
    }
}

// In the order that add_placed lists the pieces. A compound within it keeps the materials that it gives.
static void list_piece_materials(tum_shape *shape) {
    const tum_shape_def *def = &shape->source->def;
    const tum_material **next = tum_alloc(shape->pieces->count, sizeof(const tum_material *));
    shape->piece_materials = next;
    for (uint32_t i = 0; i < def->part_count; i++) {
        const tum_shape *part = def->parts[i].shape;
        const tum_material *given = def->material_count ? &def->materials[def->material_of[i]] : NULL;
        if (!part->pieces) *next++ = given;
        for (uint32_t k = 0; part->pieces && k < part->pieces->count; k++) {
            const tum_material *own = tum_piece_material(part, &part->pieces->items[k]);
            *next++ = own ? own : given;
        }
    }
}

bool tum_cook_compound(tum_shape *shape, tum_error *error) {
    struct tum_shape_source *source = shape->source;
    piece_list list = {0};
    bool solid = true;
    for (uint32_t i = 0; i < source->def.part_count; i++) {
        const tum_shape *part = source->def.parts[i].shape;
        add_placed(&list, part, part->pieces, source->def.parts[i].pose);
        source->depth = u32_max(source->depth, part->source->depth + 1);
        source->static_only |= part->source->static_only;
        shape->has_materials |= part->has_materials;
        solid &= part->mass.volume > 0;
    }
    shape->pieces = tum_pieces_create(list.items, list.count);
    array_free(&list);
    for (uint32_t i = 0; i < shape->pieces->count; i++)
        if (v3_largest(v3_abs(shape->pieces->items[i].pose.position)) > TUM_MAX_COORDINATE)
            return tum_fail(error, TUM_BAD_REQUEST, "parts: a nested part lies outside ±%g m", TUM_MAX_COORDINATE);
    if (solid && !tum_compound_mass(shape, error)) return false;
    tum_bound_compound(shape);
    if (shape->has_materials) list_piece_materials(shape);
    if (!count_triangles(shape) && solid) {
        shape->solid = shape->pieces;
        source->settled = true;
    }
    return true;
}

bool tum_cook_compound_solid(tum_shape *shape, tum_error *error) {
    tum_table cooked = {0}; // equal meshes are cooked once: the first piece with each hash
    piece_list list = {0};
    bool sound = true;
    for (uint32_t i = 0; sound && i < shape->pieces->count; i++) {
        uint32_t first = tum_table_find_or_add(&cooked, shape->pieces->items[i].shape->hash, i);
        tum_shape *part = (tum_shape *)shape->pieces->items[first].shape;
        sound = tum_shape_make_solid(part, error);
        if (sound) add_placed(&list, part, part->solid, shape->pieces->items[i].pose);
        if (list.count > TUM_MAX_PIECES)
            sound = tum_fail(error, TUM_LIMIT, "shape: its meshes make more than the limit of %d convex pieces",
                             TUM_MAX_PIECES);
    }
    if (sound) shape->solid = tum_pieces_create(list.items, list.count);
    array_free(&list);
    tum_table_free(&cooked);
    return sound;
}
