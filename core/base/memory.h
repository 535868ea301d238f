// Allocation and growable arrays. Requests are bounded by limits elsewhere, so running out of memory ends the process.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    TUM_CACHE_LINE = 64,
    TUM_LEAST_MAPPED = 64 << 10, // a block this large is best given pages of its own: see M_MMAP_THRESHOLD
};

// Returns an allocator's result, or ends the process if that is NULL.
void *tum_checked(void *memory) __attribute__((returns_nonnull));
// Aligned to a cache line, and not zeroed. Release with free().
void *tum_alloc_uninitialized(size_t size) __attribute__((returns_nonnull, malloc));
// The same, where all but the first `needed` bytes may never be used.
void *tum_alloc_reserved(size_t needed, size_t size) __attribute__((returns_nonnull, malloc));
// Zeroed. Release with free().
void *tum_alloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
// Zeroed and aligned to a cache line. Release with free().
void *tum_alloc_aligned(size_t size) __attribute__((returns_nonnull, malloc));
// Release with free().
void *tum_copy(const void *data, size_t size) __attribute__((returns_nonnull, malloc));

// Zero is an empty array. Items are aligned to a cache line, move when it grows, and start uninitialised.
#define TUM_ARRAY(type)                                                                                                \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        uint32_t count, capacity;                                                                                      \
    }

typedef TUM_ARRAY(uint32_t) tum_indices;

// For array_reserve. Returns the items at their new address.
void *tum_array_grow(void *items, uint32_t count, uint32_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

#define array_reserve(array, wanted)                                                                                   \
    ((wanted) > (array)->capacity                                                                                      \
         ? (void)((array)->items = tum_array_grow((array)->items, (array)->count, &(array)->capacity, (wanted),        \
                                                  sizeof *(array)->items))                                             \
         : (void)0)
#define array_resize(array, wanted) (array_reserve(array, wanted), (void)((array)->count = (wanted)))
// Appends an uninitialised item and gives its address.
#define array_add(array) (array_reserve(array, (array)->count + 1), &(array)->items[(array)->count++])
#define array_push(array, ...)                                                                                         \
    do {                                                                                                               \
        array_reserve(array, (array)->count + 1);                                                                      \
        (array)->items[(array)->count] = (__VA_ARGS__);                                                                \
        (array)->count++;                                                                                              \
    } while (0)
// Gives the last index in the tum_indices `vacant`, and takes it out; or else appends an uninitialised item to `array`
// and gives its index.
#define array_take_index(array, vacant)                                                                                \
    ((vacant)->count ? (vacant)->items[--(vacant)->count] : ((void)array_add(array), (array)->count - 1))
#define array_free(array) (free((array)->items), (array)->items = NULL, (void)((array)->count = (array)->capacity = 0))

// For a function that only prefetches. GCC takes one that is not inlined early to do nothing, and drops its calls.
#define PREFETCHER static inline __attribute__((always_inline)) void

// Asks for the cache lines of a short run of bytes.
PREFETCHER tum_prefetch(const void *start, size_t size) {
    for (size_t at = 0; at < size; at += 64) __builtin_prefetch((const char *)start + at);
    __builtin_prefetch((const char *)start + size - 1);
}

#define TUM_COUNT_OF(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))
