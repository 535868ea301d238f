#include "server/replication/notices.h"

static const char *const event_names[] = {
    [TUM_CONTACT_BEGIN] = "contact_begin", [TUM_CONTACT_END] = "contact_end", [TUM_SENSOR_ENTER] = "sensor_enter",
    [TUM_SENSOR_EXIT] = "sensor_exit",     [TUM_JOINT_BREAK] = "joint_break", [TUM_OUT_OF_BOUNDS] = "out_of_bounds"};

void tum_put_event(tum_writer *writer, const tum_event *event) {
    tum_open_map map = tum_begin_map(writer);
    tum_put_uint(tum_key(map, "tick"), event->tick);
    tum_put_string(tum_key(map, "type"), event_names[event->type]);
    tum_put_uint(tum_key(map, "a"), event->a);
    if (event->b) tum_put_uint(tum_key(map, "b"), event->b);
    if (event->type == TUM_JOINT_BREAK) tum_put_uint(tum_key(map, "joint"), event->joint);
    if (event->type != TUM_CONTACT_BEGIN) return;
    tum_put_doubles(tum_key(map, "point"), (double[]){event->point.x, event->point.y, event->point.z}, 3);
    tum_put_floats(tum_key(map, "normal"), (float[]){event->normal.x, event->normal.y, event->normal.z}, 3);
    tum_put_float(tum_key(map, "impulse"), event->impulse);
}

notice *notice_create(tum_writer *encoded, uint32_t epoch, bool for_admins) {
    notice *item = tum_alloc(1, sizeof *item + encoded->size);
    atomic_init(&item->references, 1);
    item->size = (uint32_t)encoded->size;
    item->epoch = epoch;
    item->for_admins = for_admins;
    memcpy(item->bytes, encoded->data, encoded->size);
    encoded->size = 0;
    return item;
}

void notice_release(notice *item) {
    if (atomic_fetch_sub_explicit(&item->references, 1, memory_order_acq_rel) == 1) free(item);
}

void notices_push(notice_queue *queue, notice *item) {
    atomic_fetch_add_explicit(&item->references, 1, memory_order_relaxed);
    array_push(queue, item);
}

void notices_clear(notice_queue *queue) {
    enum { KEPT_CAPACITY = 1024 };
    while (queue->count) notice_release(queue->items[--queue->count]);
    if (queue->capacity > KEPT_CAPACITY) array_free(queue);
}

uint64_t notices_share_bytes(const notice_queue *queue) {
    enum { SAMPLES = 15, ALLOCATOR_BYTES = 16 };
    uint64_t sampled = 0;
    for (uint64_t i = 0; queue->count && i < SAMPLES; i++) {
        notice *item = queue->items[i * queue->count / SAMPLES];
        sampled += (sizeof *item + item->size + ALLOCATOR_BYTES) / atomic_load(&item->references);
    }
    return queue->capacity * sizeof(notice *) + sampled * queue->count / SAMPLES;
}

void notices_keep_announcements(notice_queue *queue) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < queue->count; i++) {
        if (queue->items[i]->for_admins)
            queue->items[kept++] = queue->items[i];
        else
            notice_release(queue->items[i]);
    }
    queue->count = kept;
}

void pairs_add(pair_set *set, open_pair pair) {
    tum_table_add(&set->places, pair_key(pair.a, pair.b), set->list.count);
    array_push(&set->list, pair);
}

uint32_t pairs_find(const pair_set *set, const tum_event *end) {
    FOR_EACH_MATCH(place, &set->places, pair_key(end->a, end->b)) {
        const open_pair *pair = &set->list.items[place];
        // Two sensors may each hold the other, but a contact has no direction.
        if (pair->end == end->type && (pair->a == end->a || end->type == TUM_CONTACT_END)) return place;
    }
    return TUM_NONE;
}

void pairs_remove(pair_set *set, uint32_t place) {
    open_pair gone = set->list.items[place], last = set->list.items[--set->list.count];
    tum_table_remove(&set->places, pair_key(gone.a, gone.b), place);
    if (place == set->list.count) return;
    tum_table_remove(&set->places, pair_key(last.a, last.b), set->list.count);
    tum_table_add(&set->places, pair_key(last.a, last.b), place);
    set->list.items[place] = last;
}

void pairs_free(pair_set *set) {
    array_free(&set->list);
    tum_table_free(&set->places);
}
