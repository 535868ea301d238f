#include <inttypes.h>
#include <stdio.h>

#include "core/world/internal.h"

enum { REMOVED_NAMES_PER_SHAPE = 10 }; // how many removed names are remembered, for each shape that the limit allows

tum_catalog_entry *tum_catalog_find(const tum_catalog *catalog, const char *name) {
    FOR_EACH_MATCH(index, &catalog->by_name, tum_hash_text(name)) {
        if (strcmp(catalog->entries.items[index].name, name) == 0) return &catalog->entries.items[index];
    }
    return NULL;
}

tum_catalog_entry *tum_catalog_add(tum_catalog *catalog, char *name, tum_shape *shape, uint64_t hash) {
    uint32_t index = array_take_index(&catalog->entries, &catalog->vacant);
    catalog->entries.items[index] = (tum_catalog_entry){.name = name, .shape = shape, .hash = hash};
    tum_table_add(&catalog->by_name, tum_hash_text(name), index);
    if (name[0] == '#')
        tum_table_add(&catalog->unnamed_by_hash, hash, index);
    else if (shape)
        catalog->named_count++;
    else
        catalog->removed_count++;
    return &catalog->entries.items[index];
}

static tum_catalog_entry *entry_for_unnamed(tum_catalog *catalog, tum_shape *shape) {
    uint32_t index = tum_table_find(&catalog->unnamed_by_hash, shape->hash);
    if (index != TUM_NONE) return &catalog->entries.items[index];
    char name[24];
    do snprintf(name, sizeof name, "#%" PRIu64, ++catalog->last_unnamed);
    while (tum_catalog_find(catalog, name));
    return tum_catalog_add(catalog, tum_copy_text(name), tum_shape_retain(shape), shape->hash);
}

void tum_catalog_use(tum_catalog *catalog, tum_body_def *def) {
    tum_catalog_entry *entry =
        def->shape_name ? tum_catalog_find(catalog, def->shape_name) : entry_for_unnamed(catalog, def->shape);
    // An equal shape may have been here first, with no convex pieces. Making them can't fail, since it didn't for this.
    tum_error unused;
    def->shape = entry->shape;
    if (tum_needs_solid(def)) tum_shape_make_solid(entry->shape, &unused);
    entry->bodies++;
    entry->solid_bodies += tum_needs_solid(def);
    def->shape_name = entry->name;
}

void tum_catalog_release(tum_catalog *catalog, const tum_body_def *def) {
    tum_catalog_entry *entry = tum_catalog_find(catalog, def->shape_name);
    assert(entry && entry->bodies > 0);
    entry->solid_bodies -= tum_needs_solid(def);
    entry->bodies--;
    if (entry->bodies || entry->name[0] != '#') return; // an unnamed shape goes with its last body
    uint32_t index = (uint32_t)(entry - catalog->entries.items);
    tum_table_remove(&catalog->by_name, tum_hash_text(entry->name), index);
    tum_table_remove(&catalog->unnamed_by_hash, entry->hash, index);
    tum_shape_release(entry->shape);
    free(entry->name);
    *entry = (tum_catalog_entry){0};
    array_push(&catalog->vacant, index);
}

void tum_catalog_free(tum_catalog *catalog) {
    for (uint32_t i = 0; i < catalog->entries.count; i++) {
        if (catalog->entries.items[i].shape) tum_shape_release(catalog->entries.items[i].shape);
        free(catalog->entries.items[i].name);
    }
    array_free(&catalog->entries);
    array_free(&catalog->vacant);
    tum_table_free(&catalog->by_name);
    tum_table_free(&catalog->unnamed_by_hash);
}

bool tum_world_define_shape(tum_world *world, const char *name, tum_shape *shape, tum_error *error) {
    tum_catalog *catalog = &world->catalog;
    if (!tum_check_name("name", name, error)) return false;
    if (name[0] == '#') return tum_fail(error, TUM_BAD_REQUEST, "name: those that start with '#' are the server's own");
    tum_catalog_entry *entry = tum_catalog_find(catalog, name);
    if (entry && entry->hash != shape->hash)
        return tum_fail(error, TUM_EXISTS, "name: \"%s\" %s another shape, and a name never changes meaning in a world",
                        name, entry->shape ? "is" : "was");
    if (entry && entry->shape) return true;
    if (catalog->named_count >= world->config.max_shapes)
        return tum_fail(error, TUM_LIMIT, "a world holds at most %u named shapes (--max-shapes)",
                        world->config.max_shapes);
    if (entry) {
        entry->shape = tum_shape_retain(shape);
        catalog->named_count++;
        catalog->removed_count--;
        return true;
    }
    if (catalog->removed_count / REMOVED_NAMES_PER_SHAPE >= world->config.max_shapes)
        return tum_fail(error, TUM_LIMIT, "this world has used up its %u shape names; give short-lived shapes inline",
                        catalog->removed_count);
    tum_catalog_add(catalog, tum_copy_text(name), tum_shape_retain(shape), shape->hash);
    return true;
}

bool tum_world_remove_shape(tum_world *world, const char *name, tum_error *error) {
    tum_catalog_entry *entry = tum_catalog_find(&world->catalog, name);
    if (!entry || !entry->shape) return tum_fail(error, TUM_NOT_FOUND, "name: there is no shape \"%s\"", name);
    if (entry->bodies)
        return tum_fail(error, TUM_BAD_REQUEST, "name: \"%s\" is in use by %u %s", name, entry->bodies,
                        entry->bodies == 1 ? "body" : "bodies");
    tum_shape_release(entry->shape);
    entry->shape = NULL;
    world->catalog.named_count--;
    world->catalog.removed_count++;
    return true;
}

tum_shape *tum_world_find_shape(const tum_world *world, const char *name) {
    const tum_catalog_entry *entry = tum_catalog_find(&world->catalog, name);
    return entry ? entry->shape : NULL;
}
