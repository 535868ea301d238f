// A hash table from 64-bit keys to indices. It has no order, so results can't come to depend on one.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define TUM_NONE UINT32_MAX

// Zero is an empty table.
typedef struct {
    struct tum_table_entry *entries;
    uint32_t count, capacity;
} tum_table;

void tum_table_free(tum_table *table);
void tum_table_clear(tum_table *table);
// A key may be added more than once: it can be the hash of something longer. `value` is not TUM_NONE.
void tum_table_add(tum_table *table, uint64_t key, uint32_t value);
void tum_table_remove(tum_table *table, uint64_t key, uint32_t value);

// The key's values, one for each call, then TUM_NONE. `cursor` starts at 0.
uint32_t tum_table_next(const tum_table *table, uint64_t key, uint32_t *cursor);

static inline uint32_t tum_table_find(const tum_table *table, uint64_t key) {
    uint32_t cursor = 0;
    return tum_table_next(table, key, &cursor);
}

#define FOR_EACH_MATCH(value, table, key)                                                                              \
    for (uint32_t cursor_##value = 0, value; ((value) = tum_table_next(table, key, &cursor_##value)) != TUM_NONE;)

uint64_t tum_hash_text(const char *text);
