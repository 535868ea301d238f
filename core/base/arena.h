// A bump allocator for scratch memory, which is all released at once.
#pragma once
#include <stdatomic.h>
#include <stddef.h>

typedef struct {
    _Alignas(64) char *block;                 // owned by the arena's user, and aligned to a cache line; may be NULL
    size_t size;                              // of `block`
    atomic_size_t used;                       // bytes taken since the last clear, which may pass `size`
    _Atomic(struct tum_overflow *) overflows; // heap allocations for what `block` had no room for
} tum_arena;

// Aligned to a cache line, and not zeroed. Safe from many threads at once.
void *tum_arena_take(tum_arena *arena, size_t size) __attribute__((returns_nonnull));
// Releases every allocation, and returns their total in bytes: the size of block that would have held them.
size_t tum_arena_clear(tum_arena *arena);

#define arena_take_array(arena, type, count) ((type *)tum_arena_take(arena, (count) * sizeof(type)))
