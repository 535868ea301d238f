#include "core/cooking/union_find.h"

#include <assert.h>

#include "core/base/memory.h"

uint32_t *tum_union_find_create(uint32_t count) {
    uint32_t *sets = tum_alloc(count, sizeof *sets);
    for (uint32_t i = 0; i < count; i++) sets[i] = i;
    return sets;
}

uint32_t tum_union_find_root(uint32_t *sets, uint32_t member) {
    while (sets[member] != member) {
        assert(sets[member] < member);
        sets[member] = sets[sets[member]];
        member = sets[member];
    }
    return member;
}

void tum_union_find_join(uint32_t *sets, uint32_t a, uint32_t b) {
    a = tum_union_find_root(sets, a);
    b = tum_union_find_root(sets, b);
    if (a < b)
        sets[b] = a;
    else
        sets[a] = b;
}
