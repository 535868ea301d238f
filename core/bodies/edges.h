// Each body lists its pairs, and its joints, newest first. The lists are doubly linked through the items, each of which
// has an `edges[2]` for its two bodies. An *edge key* names one of those: the item's index * 2 + the body's side.
#pragma once
#include <assert.h>

#include "core/base/table.h"

typedef struct {
    uint32_t next, previous; // edge keys, or TUM_NONE
} tum_edge;

static inline uint32_t tum_edge_key(uint32_t index, uint32_t side) { return 2 * index + side; }
static inline uint32_t tum_edge_index(uint32_t key) { return key / 2; }
static inline uint32_t tum_edge_side(uint32_t key) { return key % 2; }

// In all of these, `items` is the array of pairs or of joints.
#define EDGE_ITEM(items, key) (&(items)[tum_edge_index(key)])
#define EDGE_AT(items, key) (&EDGE_ITEM(items, key)->edges[tum_edge_side(key)])
// The index of the body at the item's other end.
#define EDGE_OTHER_BODY(items, key) (EDGE_ITEM(items, key)->body[1 - tum_edge_side(key)])

#define FOR_EACH_EDGE(key, items, first)                                                                               \
    for (uint32_t key = (first); (key) != TUM_NONE; (key) = EDGE_AT(items, key)->next)

#define EDGE_LINK(items, first, key)                                                                                   \
    do {                                                                                                               \
        *EDGE_AT(items, key) = (tum_edge){.next = (first), .previous = TUM_NONE};                                      \
        if ((first) != TUM_NONE) EDGE_AT(items, first)->previous = (key);                                              \
        (first) = (key);                                                                                               \
    } while (0)

#define EDGE_UNLINK(items, first, key)                                                                                 \
    do {                                                                                                               \
        tum_edge gone = *EDGE_AT(items, key);                                                                          \
        assert((gone.previous == TUM_NONE) == ((first) == (key)));                                                     \
        if (gone.previous == TUM_NONE) (first) = gone.next;                                                            \
        if (gone.previous != TUM_NONE) EDGE_AT(items, gone.previous)->next = gone.next;                                \
        if (gone.next != TUM_NONE) EDGE_AT(items, gone.next)->previous = gone.previous;                                \
    } while (0)
