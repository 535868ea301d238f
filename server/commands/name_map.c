#include "server/commands/name_map.h"

#include <string.h>
#include <sys/random.h>
#include <xxhash.h>

static uint64_t hash_of(const tum_name_map *map, const char *name, size_t size) {
    return XXH3_64bits_withSeed(name, size, map->seed);
}

static uint32_t find_entry(const tum_name_map *map, tum_text name) {
    uint64_t hash = hash_of(map, name.data, name.size);
    FOR_EACH_MATCH(index, &map->index_by_hash, hash) {
        const tum_name_map_entry *entry = &map->entries.items[index];
        if (entry->size == name.size && (!name.size || memcmp(entry->name, name.data, name.size) == 0)) return index;
    }
    return TUM_NONE;
}

uint32_t tum_name_map_get(const tum_name_map *map, tum_text name, uint32_t otherwise) {
    uint32_t index = find_entry(map, name);
    return index == TUM_NONE ? otherwise : map->entries.items[index].value;
}

bool tum_name_map_set(tum_name_map *map, tum_text name, uint32_t value) {
    uint32_t index = find_entry(map, name);
    if (index != TUM_NONE) {
        map->entries.items[index].value = value;
        return false;
    }

    if (!map->entries.capacity && getentropy(&map->seed, sizeof map->seed) != 0) abort();
    tum_table_add(&map->index_by_hash, hash_of(map, name.data, name.size), map->entries.count);
    tum_name_map_entry entry = {.name = tum_copy(name.data, name.size), .size = name.size, .value = value};
    array_push(&map->entries, entry);
    return true;
}

void tum_name_map_remove(tum_name_map *map, tum_text name) {
    uint32_t index = find_entry(map, name);
    if (index == TUM_NONE) return;
    tum_table_remove(&map->index_by_hash, hash_of(map, name.data, name.size), index);
    free(map->entries.items[index].name);

    // The last entry fills the gap.
    uint32_t last = --map->entries.count;
    if (index == last) return;
    tum_name_map_entry moved = map->entries.items[last];
    uint64_t hash = hash_of(map, moved.name, moved.size);
    tum_table_remove(&map->index_by_hash, hash, last);
    tum_table_add(&map->index_by_hash, hash, index);
    map->entries.items[index] = moved;
}

void tum_name_map_free(tum_name_map *map) {
    for (uint32_t i = 0; i < map->entries.count; i++) free(map->entries.items[i].name);
    array_free(&map->entries);
    tum_table_free(&map->index_by_hash);
    *map = (tum_name_map){0};
}
