// For many small worlds that take turns on one thread. Each finds the cache cold, and its step would wait for a hundred
// scattered lines one after another. Asking for several worlds' lines beforehand lets those waits overlap.
//
// A line can't be asked for until the pointer to it has come, so this goes by *depth*: how many pointers lie between
// the world and the line. Nothing here affects a result, and a line that is left out only comes later.
#pragma once
#include "core/base/memory.h"

enum { TUM_PREFETCH_DEPTHS = 5 };

// The processor sees for itself that a long array is being read.
PREFETCHER tum_prefetch_start(const void *start, size_t size) {
    enum { MOST_BYTES = 1024 };
    if (!size) return;
    const char *last = (const char *)start + (size < MOST_BYTES ? size : MOST_BYTES) - 1;
    for (const char *at = start; at < last; at += TUM_CACHE_LINE) __builtin_prefetch(at);
    __builtin_prefetch(last);
}

// From one field of a struct up to another, which is left out.
#define PREFETCH_FIELDS(first, end)                                                                                    \
    tum_prefetch_start(&(first), (size_t)((const char *)&(end) - (const char *)&(first)))
#define PREFETCH_ARRAY(array) tum_prefetch_start((array).items, (array).count * sizeof *(array).items)
