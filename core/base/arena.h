// Working memory that is taken piece by piece and given back all at once.
#pragma once
#include <stdatomic.h>
#include <stddef.h>

// Deals out a block, which is its user's. Pieces that the block has no room for are allocated.
typedef struct {
    _Alignas(64) char *block;
    size_t size;
    atomic_size_t used;
    _Atomic(struct tum_overflow *) overflows;
} tum_arena;

// Aligned to a cache line, and not zeroed. Safe from many threads at once.
void *tum_arena_take(tum_arena *arena, size_t size) __attribute__((returns_nonnull));
// Gives every piece back, and returns the bytes that they came to.
size_t tum_arena_clear(tum_arena *arena);

#define arena_take_array(arena, type, count) ((type *)tum_arena_take(arena, (count) * sizeof(type)))
