#include "core/base/table.h"

#include <assert.h>
#include <string.h>
#include <xxhash.h>

#include "core/base/memory.h"

// Open addressing with linear probing. The capacity is a power of two, and at most three quarters are in use.
typedef struct __attribute__((packed, aligned(4))) tum_table_entry {
    uint64_t key;
    uint32_t stored; // the value plus one; 0 marks an empty slot
} entry;

// Fibonacci hashing: the multiplier is 2^64 over the golden ratio.
static uint32_t home_slot(const tum_table *table, uint64_t key) {
    assert(table->capacity > 0 && (table->capacity & (table->capacity - 1)) == 0);
    return (uint32_t)(((key ^ key >> 32) * 0x9e3779b97f4a7c15u) >> 32) & (table->capacity - 1);
}

void tum_table_free(tum_table *table) {
    free(table->entries);
    *table = (tum_table){0};
}

void tum_table_clear(tum_table *table) {
    if (table->count) memset(table->entries, 0, table->capacity * sizeof(entry));
    table->count = 0;
}

static void insert(tum_table *table, entry item) {
    assert(table->count < table->capacity && item.stored);
    uint32_t at = home_slot(table, item.key);
    while (table->entries[at].stored) at = (at + 1) & (table->capacity - 1);
    table->entries[at] = item;
    table->count++;
}

void tum_table_add(tum_table *table, uint64_t key, uint32_t value) {
    if (table->count >= table->capacity / 4 * 3) {
        tum_table grown = {.capacity = table->capacity ? 2 * table->capacity : 16};
        grown.entries = tum_alloc(grown.capacity, sizeof(entry));
        for (uint32_t i = 0; i < table->capacity; i++)
            if (table->entries[i].stored) insert(&grown, table->entries[i]);
        free(table->entries);
        *table = grown;
    }
    insert(table, (entry){.key = key, .stored = value + 1});
}

uint32_t tum_table_next(const tum_table *table, uint64_t key, uint32_t *cursor) {
    while (table->count) {
        entry item = table->entries[(home_slot(table, key) + (*cursor)++) & (table->capacity - 1)];
        if (!item.stored) break;
        if (item.key == key) return item.stored - 1;
    }
    return TUM_NONE;
}

void tum_table_remove(tum_table *table, uint64_t key, uint32_t value) {
    uint32_t cursor = 0;
    uint32_t found;
    do found = tum_table_next(table, key, &cursor);
    while (found != value && found != TUM_NONE);
    if (found == TUM_NONE) return;

    // Backward-shift deletion: move later entries into the hole, unless that would put one before its home slot.
    uint32_t mask = table->capacity - 1;
    uint32_t hole = (home_slot(table, key) + cursor - 1) & mask;
    assert(table->entries[hole].key == key && table->entries[hole].stored == value + 1);
    for (uint32_t at = (hole + 1) & mask; table->entries[at].stored; at = (at + 1) & mask) {
        if (((at - home_slot(table, table->entries[at].key)) & mask) < ((at - hole) & mask)) continue;
        table->entries[hole] = table->entries[at];
        hole = at;
    }
    table->entries[hole].stored = 0;
    table->count--;
}

uint64_t tum_hash_text(const char *text) { return XXH3_64bits(text, strlen(text)); }
