#include "core/base/arena.h"

#include <assert.h>

#include "core/base/memory.h"

// The header of a heap allocation, which follows it.
typedef struct tum_overflow {
    _Alignas(TUM_CACHE_LINE) struct tum_overflow *next;
} overflow;

void *tum_arena_take(tum_arena *arena, size_t size) {
    assert((uintptr_t)arena->block % TUM_CACHE_LINE == 0);
    size = (size + TUM_CACHE_LINE - 1) / TUM_CACHE_LINE * TUM_CACHE_LINE;
    size_t start = atomic_fetch_add_explicit(&arena->used, size, memory_order_relaxed);
    if (arena->block && start + size <= arena->size) return arena->block + start;

    overflow *added = tum_alloc_uninitialized(sizeof *added + size);
    added->next = atomic_exchange(&arena->overflows, added);
    return added + 1;
}

size_t tum_arena_clear(tum_arena *arena) {
    overflow *allocation = atomic_exchange(&arena->overflows, NULL);
    while (allocation) {
        overflow *next = allocation->next;
        free(allocation);
        allocation = next;
    }
    return atomic_exchange(&arena->used, 0);
}
