// GJK's simplex as a pair's hint holds it. From its lowest bit, that has a count of 2 bits, and then up to three pairs
// of vertex indices. A triangle is stored anticlockwise about the normal, which tells which of its sides is outside.
#pragma once
#include "core/shapes/convex.h"

enum { TUM_COUNT_BITS = 2, TUM_VERTEX_BITS = 10, TUM_VERTEX_MASK = (1 << TUM_VERTEX_BITS) - 1 };
_Static_assert(TUM_MAX_CONVEX_VERTICES <= 1 << TUM_VERTEX_BITS, "a hint holds six vertex indices and a count");
