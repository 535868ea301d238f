// Union-find over indices, with path halving.
#pragma once
#include <stdint.h>

// The list 0, 1, 2 and so on: each index in a set of its own. Release with free().
uint32_t *tum_union_find_create(uint32_t count);
// The root of a member's set, which is its lowest member.
uint32_t tum_union_find_root(uint32_t *sets, uint32_t member);
void tum_union_find_join(uint32_t *sets, uint32_t a, uint32_t b);
