#include "core/base/memory.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

// Large arrays are read at random, so huge pages, with their fewer TLB misses, save a tenth of a step. But a huge page
// is resident as a whole from its first use. So only a very large block has them beyond the part that is needed now.
enum {
    HUGE_PAGE = 2 << 20,
    LEAST_ON_HUGE_PAGES = 3 << 20,         // bytes needed
    LEAST_WHOLLY_ON_HUGE_PAGES = 32 << 20, // bytes reserved
};

void *tum_checked(void *memory) {
    if (memory) return memory;
    fputs("tumble: out of memory\n", stderr);
    abort();
}

void *tum_alloc_reserved(size_t needed, size_t size) {
    assert(needed <= size);
    size_t alignment = needed < LEAST_ON_HUGE_PAGES ? TUM_CACHE_LINE : HUGE_PAGE;
    void *memory = tum_checked(aligned_alloc(alignment, (size / alignment + 1) * alignment));
#ifdef __linux__
    if (alignment == HUGE_PAGE) {
        size_t advised = size < LEAST_WHOLLY_ON_HUGE_PAGES ? needed : size;
        madvise(memory, advised / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
#endif
    return memory;
}

void *tum_alloc_uninitialized(size_t size) { return tum_alloc_reserved(size, size); }

void *tum_alloc(size_t count, size_t size) { return tum_checked(calloc(count ? count : 1, size ? size : 1)); }

void *tum_alloc_aligned(size_t size) { return memset(tum_alloc_uninitialized(size), 0, size); }

void *tum_copy(const void *data, size_t size) {
    void *copy = tum_checked(malloc(size ? size : 1));
    return size ? memcpy(copy, data, size) : copy;
}

void *tum_array_grow(void *items, uint32_t count, uint32_t *capacity, size_t wanted, size_t item_size) {
    assert(wanted > *capacity && count <= *capacity);
    size_t room = wanted + wanted / 2 + 4;
    size_t size = room * item_size;
    if (room > UINT32_MAX || size / item_size != room) tum_checked(NULL);
    *capacity = (uint32_t)room;

    // A block with pages of its own is remapped, which keeps its alignment and needs no second copy for a moment.
    if (count && size >= TUM_LEAST_MAPPED && wanted * item_size < LEAST_ON_HUGE_PAGES) {
        items = tum_checked(realloc(items, size));
        if ((uintptr_t)items % TUM_CACHE_LINE == 0) return items;
    }

    void *grown = tum_alloc_reserved(wanted * item_size, size);
    if (count) memcpy(grown, items, count * item_size);
    free(items);
    return grown;
}
