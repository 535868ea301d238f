#include "core/shapes/shape.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/base/limits.h"
#include "core/shapes/source.h"

const tum_shape_kind TUM_SHAPE_KINDS[TUM_SHAPE_TYPES] = {
    [TUM_SPHERE] = {.convex = true, .rounded = true},
    [TUM_CAPSULE] = {.convex = true, .rounded = true},
    [TUM_BOX] = {.convex = true},
    [TUM_CYLINDER] = {.convex = true},
    [TUM_HULL] = {.convex = true},
    [TUM_PLANE] = {.static_only = true},
    [TUM_MESH] = {.composite = true, .decomposable = true},
    [TUM_HEIGHTFIELD] = {.composite = true, .static_only = true},
    [TUM_COMPOUND] = {.composite = true, .decomposable = true},
};

tum_shape *tum_shape_retain(tum_shape *shape) {
    assert(shape->references > 0);
    atomic_fetch_add_explicit(&shape->references, 1, memory_order_relaxed);
    return shape;
}

// Guards every shape's list of variants. A shape's own lock may be held through a whole decomposition.
static pthread_mutex_t variants_lock = PTHREAD_MUTEX_INITIALIZER;

// Fails for a shape whose last reference has gone, and which is about to leave the list.
static bool try_to_retain(tum_shape *shape) {
    uint32_t seen = atomic_load(&shape->references);
    while (seen && !atomic_compare_exchange_weak(&shape->references, &seen, seen + 1)) continue;
    return seen;
}

tum_shape *tum_find_variant(const tum_shape *original, uint64_t key) {
    const struct tum_shape_source *source = original->source;
    tum_shape *found = NULL;
    pthread_mutex_lock(&variants_lock);
    FOR_EACH_MATCH(index, &source->variants_by_key, key) {
        if (!found && try_to_retain(source->variants.items[index])) found = source->variants.items[index];
    }
    pthread_mutex_unlock(&variants_lock);
    return found;
}

void tum_add_variant(tum_shape *original, uint64_t key, tum_shape *variant) {
    struct tum_shape_source *source = original->source;
    variant->source->original = tum_shape_retain(original);
    variant->source->variant_key = key;
    pthread_mutex_lock(&variants_lock);
    variant->source->variant_index = source->variants.count;
    tum_table_add(&source->variants_by_key, key, source->variants.count);
    array_push(&source->variants, variant);
    pthread_mutex_unlock(&variants_lock);
}

// The last in the list fills the gap.
static void remove_variant(const struct tum_shape_source *variant) {
    struct tum_shape_source *source = variant->original->source;
    pthread_mutex_lock(&variants_lock);
    uint32_t index = variant->variant_index;
    tum_table_remove(&source->variants_by_key, variant->variant_key, index);
    tum_shape *last = source->variants.items[--source->variants.count];
    if (last->source != variant) {
        tum_table_remove(&source->variants_by_key, last->source->variant_key, source->variants.count);
        tum_table_add(&source->variants_by_key, last->source->variant_key, index);
        last->source->variant_index = index;
        source->variants.items[index] = last;
    }
    pthread_mutex_unlock(&variants_lock);
}

void tum_shape_release(tum_shape *shape) { // NOLINT(misc-no-recursion): compounds nest only so deep
    if (!shape) return;
    assert(shape->references > 0);
    if (atomic_fetch_sub_explicit(&shape->references, 1, memory_order_acq_rel) > 1) return;
    struct tum_shape_source *source = shape->source;
    if (source->original) remove_variant(source);
    for (uint32_t i = 0; i < source->def.part_count; i++) tum_shape_release(source->def.parts[i].shape);
    for (uint32_t i = 0; source->solid_hulls && i < shape->solid->count; i++) free(source->solid_hulls[i].convex);
    if (shape->solid != shape->pieces) tum_pieces_destroy(shape->solid);
    tum_pieces_destroy(shape->pieces);
    tum_heightfield_destroy(shape->heightfield);
    tum_surface_destroy(shape->surface);
    free(shape->convex);
    free(source->solid_hulls);
    free((void *)source->def.points);
    free((void *)source->def.triangles);
    free((void *)source->def.parts);
    free((void *)source->def.materials);
    free((void *)source->def.material_of);
    free(source->triangle_materials);
    free(shape->piece_materials);
    free(source->displaced);
    array_free(&source->variants);
    tum_table_free(&source->variants_by_key);
    tum_shape_release(source->original);
    pthread_mutex_destroy(&source->lock);
    free(source);
    free(shape);
}

void tum_shape_describe_core(tum_shape *shape) {
    tum_shape_core *core = &shape->core;
    static const v3 SIGNS[8 + 1] = {{1, 1, 1},  {-1, 1, 1},  {1, -1, 1},  {-1, -1, 1},
                                    {1, 1, -1}, {-1, 1, -1}, {1, -1, -1}, {-1, -1, -1}};
    *core = (tum_shape_core){
        .outer_radius = shape->outer_radius, .type = (float)shape->type, .vertex_count = 8, .vertices = SIGNS};
    switch (shape->type) {
    case TUM_SPHERE:
    case TUM_CAPSULE:
        core->half.y = shape->half_height;
        core->radius = shape->radius;
        core->inner_radius = shape->radius;
        break;
    case TUM_BOX:
        core->half = shape->half;
        core->inner_radius = v3_smallest(core->half);
        break;
    case TUM_CYLINDER:
        core->half = (v3){shape->radius, shape->half_height, shape->radius};
        core->inner_radius = v3_smallest(core->half);
        core->vertex_count = 0;
        break;
    case TUM_HULL:
        core->center = shape->convex->center;
        core->half = v3_max(v3_sub(shape->bounds.high, core->center), v3_sub(core->center, shape->bounds.low));
        core->inner_radius = shape->convex->inner_radius;
        core->outer_radius = shape->convex->outer_radius;
        core->vertex_count = shape->convex->vertex_count;
        core->vertices = shape->convex->vertices;
        break;
    default:
        assert(shape->type == TUM_PLANE);
        core->outer_radius = (float)(8 * TUM_MAX_COORDINATE);
        core->inner_radius = core->outer_radius;
        core->half = v3_splat(core->outer_radius);
    }
}

bool tum_shape_is_static_only(const tum_shape *shape) { return shape->source->static_only; }

tum_shape_def tum_shape_describe(const tum_shape *shape) {
    return (shape->source->original ? shape->source->original : shape)->source->def;
}
