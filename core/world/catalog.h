// A world's shapes, by name.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"
#include "core/bodies/definitions.h"

typedef struct {
    char *name;       // NULL for a vacant index
    tum_shape *shape; // NULL once removed: the name stays, so that it can't come to mean something else
    uint64_t hash;    // the shape's
    uint32_t bodies;  // that use it
    uint32_t solid_bodies;
} tum_catalog_entry;

typedef struct {
    TUM_ARRAY(tum_catalog_entry) entries;
    tum_indices vacant;
    tum_table by_name, unnamed_by_hash;
    uint32_t named_count, removed_count;
    uint64_t last_unnamed;
} tum_catalog;

void tum_catalog_free(tum_catalog *catalog);
tum_catalog_entry *tum_catalog_find(const tum_catalog *catalog, const char *name);
// Takes over `name` and the reference to `shape`.
tum_catalog_entry *tum_catalog_add(tum_catalog *catalog, char *name, tum_shape *shape, uint64_t hash);
// Counts a body of this definition, naming its shape if it has no name, and points `def` at the entry's own.
void tum_catalog_use(tum_catalog *catalog, tum_body_def *def);
void tum_catalog_release(tum_catalog *catalog, const tum_body_def *def);
