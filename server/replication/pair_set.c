#include "server/replication/pair_set.h"

#include <assert.h>

void pair_set_add(pair_set *set, open_pair pair) {
    tum_table_add(&set->index_by_key, pair_key(pair.a, pair.b), set->list.count);
    array_push(&set->list, pair);
}

uint32_t pair_set_find(const pair_set *set, const tum_event *end) {
    FOR_EACH_MATCH(index, &set->index_by_key, pair_key(end->a, end->b)) {
        const open_pair *pair = &set->list.items[index];
        // Two sensors may each hold the other, but a contact has no direction.
        if (pair->end == end->type && (pair->a == end->a || end->type == TUM_CONTACT_END)) return index;
    }
    return TUM_NONE;
}

void pair_set_remove(pair_set *set, uint32_t index) {
    assert(index < set->list.count);
    open_pair removed = set->list.items[index];
    open_pair last = set->list.items[--set->list.count];
    tum_table_remove(&set->index_by_key, pair_key(removed.a, removed.b), index);
    if (index == set->list.count) return;
    tum_table_remove(&set->index_by_key, pair_key(last.a, last.b), set->list.count);
    tum_table_add(&set->index_by_key, pair_key(last.a, last.b), index);
    set->list.items[index] = last;
}

void pair_set_free(pair_set *set) {
    array_free(&set->list);
    tum_table_free(&set->index_by_key);
}
