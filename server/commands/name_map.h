// A hash map from names to numbers. It keeps its own copy of each name.
#pragma once
#include "core/base/memory.h"
#include "core/base/table.h"
#include "protocol/fields.h"

typedef struct {
    char *name; // not terminated
    size_t size;
    uint32_t value;
} tum_name_map_entry;

// Zero is an empty map.
typedef struct {
    TUM_ARRAY(tum_name_map_entry) entries;
    tum_table index_by_hash;
    uint64_t seed; // random, so that a client can't choose names that collide
} tum_name_map;

// The name's value, or `otherwise` if it has none.
uint32_t tum_name_map_get(const tum_name_map *map, tum_text name, uint32_t otherwise);
// Adds the name, or replaces its value. Returns whether it was new.
bool tum_name_map_set(tum_name_map *map, tum_text name, uint32_t value);
// Does nothing if the name is absent.
void tum_name_map_remove(tum_name_map *map, tum_text name);
// Leaves the map empty.
void tum_name_map_free(tum_name_map *map);
