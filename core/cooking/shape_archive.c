// A shape is stored as its definition, with its hulls and convex pieces: those are slow to cook, and another version
// may cook them differently. The rest is cooked again on reading, by the code that checks a user's definitions.
#include "core/cooking/internal.h"
#include "core/shapes/keys.h"

// Within one compound, a shape that comes again is stored as its place among those before.
typedef struct {
    tum_archive *archive;
    bool solid;
    tum_table places; // when writing, by hash

    TUM_ARRAY(tum_shape *) known; // when reading; holds references
    uint64_t pieces;              // read so far, since a few bytes can stand for very many
} archive_context;

// Returns the list: when reading, a new one.
static const void *archive_list(tum_archive *archive, const void *items, uint32_t *count, size_t item_bytes) {
    tum_archive_count(archive, count, item_bytes);
    void *list = archive->reading ? tum_alloc(*count, item_bytes) : (void *)items;
    tum_archive_bytes(archive, list, *count * item_bytes);
    return list;
}

static void archive_heights(tum_archive *archive, tum_shape_def *def) {
    tum_archive_u32(archive, &def->count_x);
    tum_archive_u32(archive, &def->count_z);
    tum_archive_f64(archive, &def->spacing_x);
    tum_archive_f64(archive, &def->spacing_z);
    uint32_t count = def->count_x * def->count_z;
    def->heights = archive_list(archive, def->heights, &count, sizeof(float));
    tum_archive_require(archive, count == (uint64_t)def->count_x * def->count_z, "a height field is the wrong size");
}

static tum_shape *archive_shape(archive_context *context, tum_shape *shape, uint32_t depth);

// NOLINTBEGIN(misc-no-recursion): compounds nest only so deep
static void archive_parts(archive_context *context, tum_shape_def *def, uint32_t depth) {
    tum_archive *archive = context->archive;
    tum_archive_require(archive, depth < TUM_MAX_COMPOUND_DEPTH, "compounds nest too deep");
    tum_archive_count(archive, &def->part_count, sizeof(pose) + sizeof(uint32_t));
    tum_shape_part *read = archive->reading ? tum_alloc(def->part_count, sizeof *read) : NULL;
    if (read) def->parts = read;
    for (uint32_t i = 0; i < def->part_count && tum_archive_ok(archive); i++) {
        tum_shape_part part = def->parts[i];
        tum_archive_v3(archive, &part.pose.position);
        tum_archive_quat(archive, &part.pose.rotation);
        part.shape = archive_shape(context, part.shape, depth + 1);
        if (!read || !part.shape) continue;
        read[i] = part;
        context->pieces += part.shape->pieces ? part.shape->pieces->count : 1;
        tum_archive_require(archive, context->pieces <= (uint64_t)TUM_MAX_COMPOUND_DEPTH * TUM_MAX_PIECES,
                            "a compound has too many parts");
    }
}

static void archive_materials(tum_archive *archive, tum_shape_def *def) {
    tum_archive_count(archive, &def->material_count, 3 * sizeof(uint32_t));
    if (!tum_archive_require(archive, def->material_count <= TUM_MAX_MATERIALS, "a shape has too many materials"))
        return;
    tum_material *read = archive->reading ? tum_alloc(def->material_count, sizeof *read) : NULL;
    if (read) def->materials = read;
    for (uint32_t i = 0; i < def->material_count; i++) {
        tum_material material = def->materials[i];
        char *name = material.name;
        tum_archive_text(archive, &name, TUM_MAX_NAME_BYTES);
        tum_archive_f32(archive, &material.friction);
        tum_archive_f32(archive, &material.restitution);
        if (!read) continue;
        read[i] = material;
        if (name) memcpy(read[i].name, name, strlen(name) + 1);
        free(name);
    }
    def->material_of = archive_list(archive, def->material_of, &def->material_of_count, 1);
}

static void archive_definition(archive_context *context, tum_shape_def *def, uint32_t depth) {
    tum_archive *archive = context->archive;
    enum { WITH_MATERIALS = 0x80 }; // in the type's byte
    uint8_t type = (uint8_t)(def->type | (def->material_count ? WITH_MATERIALS : 0));
    tum_archive_u8(archive, &type);
    def->type = (tum_shape_type)(type & ~WITH_MATERIALS);
    if (type & WITH_MATERIALS) archive_materials(archive, def);
    switch (def->type) {
    case TUM_CAPSULE:
    case TUM_CYLINDER: tum_archive_f64(archive, &def->height); // fall through
    case TUM_SPHERE: tum_archive_f64(archive, &def->radius); break;
    case TUM_BOX: tum_archive_dv3(archive, &def->size); break;
    case TUM_MESH:
        def->triangles =
            archive_list(archive, def->triangles, &def->triangle_count, sizeof(uint32_t[3])); // fall through
    case TUM_HULL: def->points = archive_list(archive, def->points, &def->point_count, sizeof(dv3)); break;
    case TUM_HEIGHTFIELD: archive_heights(archive, def); break;
    case TUM_COMPOUND: archive_parts(context, def, depth); break;
    default: break;
    }
}

// Whether a hull and a mass that were read could have come from these points.
static bool mass_is_plausible(const tum_mass *mass, const tum_shape_def *def, const tum_convex *convex) {
    dbox box = dbox_of(def->points, def->point_count);
    double extent = dbox_extent(box);
    double slack = 2 * dbox_float_step(box);
    for (uint32_t i = 0; i < convex->vertex_count; i++)
        if (!dbox_contains(box, dv3_from(convex->vertices[i]), slack)) return false;
    if (!(mass->volume > 1e-12 && mass->volume <= 1.01 * extent * extent * extent)) return false;
    for (int axis = 0; axis < 3; axis++) {
        double spread = dv3_at(mass->moments, axis) / mass->volume;
        if (!(spread > 1e-12 && spread <= 3 * extent * extent)) return false;
    }
    return dbox_contains(box, mass->center, 0);
}

static void archive_hull(tum_archive *archive, tum_shape *shape) {
    tum_mass mass = shape->mass;
    tum_convex *convex = shape->convex;
    tum_archive_f64(archive, &mass.volume);
    tum_archive_dv3(archive, &mass.center);
    for (int row = 0; row < 3; row++) {
        for (int column = row; column < 3; column++) {
            tum_archive_f64(archive, &mass.inertia[3 * row + column]);
            mass.inertia[3 * column + row] = mass.inertia[3 * row + column];
        }
    }
    tum_convex_archive(archive, &convex);
    if (!archive->reading || !convex) return;
    tum_principal_axes(mass.inertia, &mass.moments, &mass.axes);
    tum_archive_require(archive, mass_is_plausible(&mass, &shape->source->def, convex),
                        "a hull's mass doesn't suit its points");
    shape->mass = mass;
    tum_hull_set_convex(shape, convex);
}

static void archive_piece(tum_archive *archive, tum_placed_convex *piece) {
    tum_archive_v3(archive, &piece->pose.position);
    tum_archive_quat(archive, &piece->pose.rotation);
    tum_convex_archive(archive, &piece->convex);
}

static void read_mesh_solid(tum_archive *archive, tum_shape *shape) {
    uint32_t count = 0;
    uint32_t read = 0;
    tum_archive_count(archive, &count, 4 * sizeof(v3));
    tum_archive_require(archive, count && count <= TUM_MAX_MESH_PIECES && !tum_shape_is_decomposed(shape),
                        "a mesh can't have the solid that is given");
    if (!tum_archive_ok(archive)) return;
    tum_placed_convex *pieces = tum_alloc(count, sizeof *pieces);
    dbox box = {dv3_from(shape->bounds.low), dv3_from(shape->bounds.high)};
    double slack = 0.1 * dbox_extent(box) + 4 * dbox_float_step(box);
    for (; read < count && tum_archive_ok(archive); read++) {
        tum_placed_convex *piece = &pieces[read];
        archive_piece(archive, piece);
        for (uint32_t i = 0; piece->convex && i < piece->convex->vertex_count; i++)
            tum_archive_require(
                archive, dbox_contains(box, dv3_from(pose_apply(piece->pose, piece->convex->vertices[i])), slack),
                "a piece lies outside its mesh");
    }
    if (tum_archive_ok(archive)) {
        tum_mesh_set_solid(shape, pieces, count);
        shape->source->settled = true;
    }
    for (uint32_t i = 0; i < read && !tum_archive_ok(archive); i++) free(pieces[i].convex);
    free(pieces);
}

static void archive_mesh_solid(archive_context *context, tum_shape *shape) {
    bool present = context->solid && shape->solid;
    tum_archive_bool(context->archive, &present);
    if (!present) return;
    if (context->archive->reading) {
        read_mesh_solid(context->archive, shape);
        return;
    }
    uint32_t count = shape->solid->count;
    tum_archive_u32(context->archive, &count);
    // In the order that they were made, so that reading builds the same tree.
    pose *poses = tum_alloc(count, sizeof *poses);
    const tum_shape *hulls = shape->source->solid_hulls;
    for (uint32_t i = 0; i < count; i++) poses[shape->solid->items[i].shape - hulls] = shape->solid->items[i].pose;
    for (uint32_t i = 0; i < count; i++)
        archive_piece(context->archive, &(tum_placed_convex){.convex = hulls[i].convex, .pose = poses[i]});
    free(poses);
}

static tum_shape *read_definition(archive_context *context, uint32_t depth) {
    tum_shape_def def = {0};
    archive_definition(context, &def, depth);
    tum_error error = {0};
    tum_shape *shape = tum_archive_ok(context->archive) ? tum_shape_define(&def, &error) : NULL;
    free((void *)def.points);
    free((void *)def.triangles);
    free((void *)def.heights);
    free((void *)def.parts);
    free((void *)def.materials);
    free((void *)def.material_of);
    bool cooked = shape && (shape->type == TUM_HULL || tum_shape_cook(shape, &error));
    tum_archive_require(context->archive, cooked, error.message);
    return shape;
}

// Returns the shape, which `context` keeps alive, or NULL after a fault.
static tum_shape *archive_shape(archive_context *context, tum_shape *shape, uint32_t depth) {
    tum_archive *archive = context->archive;
    uint32_t place = archive->reading ? 0 : tum_table_find(&context->places, shape->hash);
    if (depth) tum_archive_u32(archive, &place);
    if (depth && place != TUM_NONE) {
        if (!archive->reading) return shape;
        return tum_archive_require(archive, place < context->known.count, "a part is missing")
                   ? context->known.items[place]
                   : NULL;
    }
    if (archive->reading) {
        shape = read_definition(context, depth);
        if (shape) array_push(&context->known, shape);
    } else {
        tum_shape_def def = shape->source->def;
        archive_definition(context, &def, depth);
        tum_table_add(&context->places, shape->hash, context->places.count);
    }
    if (!shape || !tum_archive_ok(archive)) return NULL;
    if (shape->type == TUM_HULL) archive_hull(archive, shape);
    if (shape->type == TUM_MESH) archive_mesh_solid(context, shape);
    return tum_archive_ok(archive) ? shape : NULL;
}
// NOLINTEND(misc-no-recursion)

void tum_shape_archive(tum_archive *archive, tum_shape **shape, bool solid) {
    archive_context context = {.archive = archive, .solid = solid && !archive->reading};
    tum_shape *whole = archive_shape(&context, archive->reading ? NULL : *shape, 0);
    // A compound's solid is its meshes' pieces put together, so only whether it has one is stored.
    bool assembled = context.solid && whole && whole->pieces && whole->solid;
    tum_archive_bool(archive, &assembled);
    if (archive->reading) {
        tum_error error = {0};
        if (whole && assembled) tum_archive_require(archive, tum_shape_make_solid(whole, &error), error.message);
        *shape = whole && tum_archive_ok(archive) ? tum_shape_retain(whole) : NULL;
    }
    for (uint32_t i = 0; i < context.known.count; i++) tum_shape_release(context.known.items[i]);
    array_free(&context.known);
    tum_table_free(&context.places);
}
