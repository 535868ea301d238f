// GJK's simplex as a pair's hint holds it. From its lowest bit, that has a count of 2 bits, and then up to three pairs
// of vertex indices. A triangle is stored anticlockwise about the normal, which tells which of its sides is outside.
#pragma once
#include "core/collision/narrow.h"
#include "core/shapes/convex.h"

enum { TUM_COUNT_BITS = 2, TUM_VERTEX_BITS = 10, TUM_VERTEX_MASK = (1 << TUM_VERTEX_BITS) - 1 };
_Static_assert(TUM_MAX_CONVEX_VERTICES <= 1 << TUM_VERTEX_BITS, "a hint holds six vertex indices and a count");

// Each pair has a's vertex in its low bits, and b's above.
static inline tum_pair_hint tum_pack_hint(const uint32_t *pairs, uint32_t count) {
    uint64_t bits = count;
    for (uint32_t k = 0; k < count; k++) bits |= (uint64_t)pairs[k] << (TUM_COUNT_BITS + 2 * TUM_VERTEX_BITS * k);
    return (tum_pair_hint){{(uint32_t)bits, (uint32_t)(bits >> 32)}};
}
