#include "core/base/memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static void *checked(void *memory) {
    if (memory) return memory;
    fputs("tumble: out of memory\n", stderr);
    abort();
}

void *tum_alloc_lines(size_t size) {
    size_t alignment = size < HUGE_PAGE ? CACHE_LINE : HUGE_PAGE;
    void *memory = checked(aligned_alloc(alignment, (size / alignment + 1) * alignment));
    // Large arrays are read at random, where huge pages save a tenth of a step. It is only advice.
    if (size >= HUGE_PAGE) madvise(memory, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void *tum_alloc(size_t count, size_t size) { return checked(calloc(count ? count : 1, size ? size : 1)); }

void *tum_alloc_aligned(size_t size) { return memset(tum_alloc_lines(size), 0, size); }

void *tum_copy(const void *data, size_t size) {
    void *copy = checked(malloc(size ? size : 1));
    return size ? memcpy(copy, data, size) : copy;
}

void *tum_array_grow(void *items, uint32_t count, uint32_t *capacity, size_t wanted, size_t item_size) {
    size_t room = wanted + wanted / 2 + 4;
    void *grown = room <= UINT32_MAX ? tum_alloc_lines(room * item_size) : checked(NULL);
    if (count) memcpy(grown, items, count * item_size);
    free(items);
    *capacity = (uint32_t)room;
    return grown;
}
