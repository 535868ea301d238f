#include "core/cooking/cooking.h"

#include <xxhash.h>

#include "core/cooking/internal.h"

static void keep_points(const tum_shape_def *def, tum_shape_def *kept) {
    dv3 scale = tum_definition_scale(def);
    dv3 *points = tum_alloc(def->point_count, sizeof *points);
    // Adding zero turns -0 into 0, so that equal points have equal bytes.
    for (uint32_t i = 0; i < def->point_count; i++)
        points[i] =
            (dv3){def->points[i].x * scale.x + 0.0, def->points[i].y * scale.y + 0.0, def->points[i].z * scale.z + 0.0};
    kept->points = points;
    kept->point_count = def->point_count;
    kept->scale = (dv3){1, 1, 1};
    if (def->type != TUM_MESH) return;
    uint32_t *triangles = tum_copy(def->triangles, sizeof(uint32_t[3]) * def->triangle_count);
    bool mirrored = (scale.x < 0) ^ (scale.y < 0) ^ (scale.z < 0);
    for (uint32_t i = 0; mirrored && i < 3 * def->triangle_count; i += 3) {
        triangles[i + 1] = def->triangles[i + 2];
        triangles[i + 2] = def->triangles[i + 1];
    }
    kept->triangles = triangles;
    kept->triangle_count = def->triangle_count;
}

static void keep_parts(const tum_shape_def *def, tum_shape_def *kept) {
    tum_shape_part *parts = tum_copy(def->parts, def->part_count * sizeof *parts);
    for (uint32_t i = 0; i < def->part_count; i++) {
        tum_shape_retain(parts[i].shape);
        // Normalising twice may change the bits, and a kept definition must give the same shape again.
        quat *rotation = &parts[i].pose.rotation;
        if (fabsf(quat_dot(*rotation, *rotation) - 1) > 1e-6f) *rotation = quat_normalize(*rotation);
    }
    kept->parts = parts;
    kept->part_count = def->part_count;
}

static void keep_materials(const tum_shape_def *def, tum_shape *shape) {
    tum_shape_def *kept = &shape->source->def;
    tum_material *materials = tum_alloc(def->material_count, sizeof *materials);
    for (uint32_t i = 0; i < def->material_count; i++) {
        memcpy(materials[i].name, def->materials[i].name, strlen(def->materials[i].name));
        materials[i].friction = def->materials[i].friction;
        materials[i].restitution = def->materials[i].restitution;
    }
    kept->materials = materials;
    kept->material_count = def->material_count;
    kept->material_of_count = tum_material_places(def);
    kept->material_of = def->material_of_count ? tum_copy(def->material_of, kept->material_of_count)
                                               : tum_alloc(kept->material_of_count, 1);
    shape->has_materials = true;
    if (def->type == TUM_COMPOUND) return;
    shape->materials = kept->materials;
    shape->material_of = kept->material_of; // a mesh's is put in its surface's order as it is cooked
}

static void keep_definition(const tum_shape_def *def, tum_shape *shape) {
    tum_shape_def *kept = &shape->source->def;
    kept->type = def->type;
    switch (def->type) {
    case TUM_CAPSULE:
    case TUM_CYLINDER: kept->height = def->height; // fall through
    case TUM_SPHERE: kept->radius = def->radius; break;
    case TUM_BOX: kept->size = def->size; break;
    case TUM_HULL:
    case TUM_MESH: keep_points(def, kept); break;
    case TUM_COMPOUND: keep_parts(def, kept); break;
    case TUM_HEIGHTFIELD:
        shape->heightfield =
            tum_heightfield_create(def->heights, def->count_x, def->count_z, def->spacing_x, def->spacing_z);
        kept->heights = shape->heightfield->heights;
        kept->count_x = def->count_x;
        kept->count_z = def->count_z;
        kept->spacing_x = def->spacing_x;
        kept->spacing_z = def->spacing_z;
        break;
    default: break;
    }
    if (def->material_count) keep_materials(def, shape);
}

static uint64_t hash_definition(const tum_shape_def *def) {
    const double numbers[] = {def->type,   def->radius,  def->height,  def->size.x,    def->size.y,
                              def->size.z, def->count_x, def->count_z, def->spacing_x, def->spacing_z};
    uint64_t hash = XXH3_64bits(numbers, sizeof numbers);
    hash = XXH3_64bits_withSeed(def->points, def->point_count * sizeof(dv3), hash);
    hash = XXH3_64bits_withSeed(def->triangles, def->triangle_count * sizeof(uint32_t[3]), hash);
    hash = XXH3_64bits_withSeed(def->heights, sizeof(float) * def->count_x * def->count_z, hash);
    for (uint32_t i = 0; i < def->part_count; i++) {
        hash = XXH3_64bits_withSeed(&def->parts[i].shape->hash, sizeof(uint64_t), hash);
        hash = XXH3_64bits_withSeed(&def->parts[i].pose, sizeof(pose), hash);
    }
    if (!def->material_count) return hash;
    hash = XXH3_64bits_withSeed(def->materials, def->material_count * sizeof *def->materials, hash);
    return XXH3_64bits_withSeed(def->material_of, def->material_of_count, hash);
}

tum_shape *tum_shape_allocate(tum_shape_type type) {
    tum_shape *shape = tum_alloc(1, sizeof *shape);
    shape->type = type;
    shape->mass.axes = QUAT_IDENTITY;
    shape->references = 1;
    shape->source = tum_alloc(1, sizeof *shape->source);
    shape->source->static_only = TUM_SHAPE_KINDS[type].static_only;
    pthread_mutex_init(&shape->source->lock, NULL);
    return shape;
}

tum_shape *tum_shape_define(const tum_shape_def *def, tum_error *error) {
    if (!tum_validate_definition(def, error)) return NULL;
    tum_shape *shape = tum_shape_allocate(def->type);
    keep_definition(def, shape);
    shape->hash = hash_definition(&shape->source->def);
    return shape;
}

bool tum_shape_cook(tum_shape *shape, tum_error *error) {
    switch (shape->type) {
    case TUM_HULL: return tum_cook_hull(shape, error);
    case TUM_MESH: return tum_cook_mesh(shape, error);
    case TUM_COMPOUND: return tum_cook_compound(shape, error);
    case TUM_HEIGHTFIELD: tum_cook_heightfield(shape); return true;
    default: tum_cook_primitive(shape); return true;
    }
}

tum_shape *tum_shape_create(const tum_shape_def *def, tum_error *error) {
    tum_shape *shape = tum_shape_define(def, error);
    if (!shape || tum_shape_cook(shape, error)) return shape;
    tum_shape_release(shape);
    return NULL;
}

// Refuses a shape that can't be dynamic for a reason that is known without decomposing it.
static bool may_be_solid(const tum_shape *shape, tum_error *error) {
    if (shape->source->static_only)
        return tum_fail(error, TUM_BAD_REQUEST,
                        "shape: planes, height fields and compounds that hold them are static only");
    if (shape->source->triangles > TUM_MAX_DYNAMIC_TRIANGLES)
        return tum_fail(error, TUM_LIMIT, "shape: %llu triangles is more than the limit of %d for a dynamic body",
                        (unsigned long long)shape->source->triangles, TUM_MAX_DYNAMIC_TRIANGLES);
    return shape->mass.volume > 0 ||
           tum_fail(error, TUM_BAD_REQUEST,
                    "shape: a mesh that encloses no volume can't be dynamic; make it static or kinematic");
}

static bool needs_cooking(const tum_shape *shape) {
    return TUM_SHAPE_KINDS[shape->type].decomposable && !shape->source->settled;
}

static void cook_solid(tum_shape *shape, tum_error *error) {
    bool cooked = shape->type == TUM_MESH ? tum_cook_mesh_solid(shape, error) : tum_cook_compound_solid(shape, error);
    assert(cooked == (shape->solid != NULL));
    for (uint32_t i = 0; cooked && i < shape->solid->count; i++)
        assert(TUM_SHAPE_KINDS[shape->solid->items[i].shape->type].convex);
}

bool tum_shape_make_solid(tum_shape *shape, tum_error *error) {
    if (!may_be_solid(shape, error)) return false;
    struct tum_shape_source *source = shape->source;
    if (needs_cooking(shape)) {
        pthread_mutex_lock(&source->lock);
        if (!source->settled) cook_solid(shape, &source->solid_error);
        source->settled = true;
        pthread_mutex_unlock(&source->lock);
    }
    if (source->solid_error.status == TUM_OK) return true;
    return tum_fail(error, source->solid_error.status, "%s", source->solid_error.message);
}

bool tum_shape_is_decomposed(const tum_shape *shape) {
    tum_error unused;
    return !needs_cooking(shape) || !may_be_solid(shape, &unused);
}
