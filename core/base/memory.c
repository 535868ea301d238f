#include "core/base/memory.h"

#include <stdio.h>
#include <string.h>

enum { CACHE_LINE = 64 };

void *tum_checked(void *memory) {
    if (memory) return memory;
    fputs("tumble: out of memory\n", stderr);
    abort();
}

static void *uninitialised_lines(size_t size) {
    return tum_checked(aligned_alloc(CACHE_LINE, (size / CACHE_LINE + 1) * CACHE_LINE));
}

void *tum_alloc(size_t count, size_t size) { return tum_checked(calloc(count ? count : 1, size ? size : 1)); }

void *tum_alloc_aligned(size_t size) { return memset(uninitialised_lines(size), 0, size); }

void *tum_copy(const void *data, size_t size) {
    void *copy = tum_checked(malloc(size ? size : 1));
    return size ? memcpy(copy, data, size) : copy;
}

void *tum_array_grow(void *items, uint32_t count, uint32_t *capacity, size_t wanted, size_t item_size) {
    size_t room = wanted + wanted / 2 + 4;
    void *grown = room <= UINT32_MAX ? uninitialised_lines(room * item_size) : tum_checked(NULL);
    if (count) memcpy(grown, items, count * item_size);
    free(items);
    *capacity = (uint32_t)room;
    return grown;
}
