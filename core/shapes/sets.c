#include "core/shapes/sets.h"

#include <string.h>
#include <xxhash.h>

uint32_t tum_float_rank(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

void tum_sort_keys(uint64_t *keys, uint32_t count) {
    if (count > 24) {
        qsort(keys, count, sizeof *keys, compare_keys);
        return;
    }
    for (uint32_t i = 1; i < count; i++) {
        uint64_t key = keys[i];
        uint32_t at = i;
        for (; at && keys[at - 1] > key; at--) keys[at] = keys[at - 1];
        keys[at] = key;
    }
}

uint32_t *tum_sets_create(uint32_t count) {
    uint32_t *sets = tum_alloc(count, sizeof *sets);
    for (uint32_t i = 0; i < count; i++) sets[i] = i;
    return sets;
}

uint32_t tum_sets_find(uint32_t *sets, uint32_t member) {
    while (sets[member] != member) member = sets[member] = sets[sets[member]];
    return member;
}

void tum_sets_join(uint32_t *sets, uint32_t a, uint32_t b) {
    a = tum_sets_find(sets, a);
    b = tum_sets_find(sets, b);
    if (a < b)
        sets[b] = a;
    else
        sets[a] = b;
}

struct tum_map_slot {
    uint64_t key;
    uint32_t value;
    bool used;
};

static struct tum_map_slot *find_slot(const tum_map *map, uint64_t key) {
    uint32_t mask = map->capacity - 1, at = (uint32_t)XXH3_64bits(&key, sizeof key) & mask;
    while (map->slots[at].used && map->slots[at].key != key) at = (at + 1) & mask;
    return &map->slots[at];
}

static void grow(tum_map *map) {
    tum_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->slots = tum_alloc(map->capacity, sizeof *map->slots);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.slots[i].used) *find_slot(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

uint32_t *tum_map_at(tum_map *map, uint64_t key) {
    if (2 * map->count >= map->capacity) grow(map);
    struct tum_map_slot *slot = find_slot(map, key);
    if (!slot->used) {
        *slot = (struct tum_map_slot){key, TUM_NO_INDEX, true};
        map->count++;
    }
    return &slot->value;
}

void tum_map_free(tum_map *map) {
    free(map->slots);
    *map = (tum_map){0};
}
