#include "server/replication/scratch.h"

#include "server/replication/message.h"

void scratch_free(worker_scratch *scratch) {
    array_free(&scratch->volume.owned);
    array_free(&scratch->hits);
    array_free(&scratch->marks);
    array_free(&scratch->sorted);
    array_free(&scratch->selected);
    array_free(&scratch->by_priority);
    array_free(&scratch->by_age);
    message_bodies_free(&scratch->bodies);
    tum_writer_free(&scratch->event);
    tum_writer_free(&scratch->delta);
}

uint8_t *scratch_marks(worker_scratch *scratch, const state_cache *cache) {
    uint32_t had = scratch->marks.count;
    if (had < cache->bodies.count) {
        array_resize(&scratch->marks, cache->bodies.count);
        memset(scratch->marks.items + had, 0, cache->bodies.count - had);
    }
    return scratch->marks.items;
}

static int compare_keys(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

void sort_keys(uint64_t *keys, uint32_t count) {
    if (count > 1) qsort(keys, count, sizeof *keys, compare_keys);
}
