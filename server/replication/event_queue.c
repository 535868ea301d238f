#include "server/replication/event_queue.h"

#include <assert.h>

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
    if (event->material) tum_put_string(tum_key(map, "material"), event->material);
}

encoded_event *encoded_event_create(tum_writer *encoded, uint32_t epoch, bool outlives_reset) {
    assert(encoded->size > 0);
    encoded_event *item = tum_alloc(1, sizeof *item + encoded->size);
    atomic_init(&item->references, 1);
    item->size = (uint32_t)encoded->size;
    item->epoch = epoch;
    item->outlives_reset = outlives_reset;
    memcpy(item->bytes, encoded->data, encoded->size);
    encoded->size = 0;
    return item;
}

void encoded_event_release(encoded_event *item) {
    assert(atomic_load(&item->references) > 0);
    if (atomic_fetch_sub_explicit(&item->references, 1, memory_order_acq_rel) == 1) free(item);
}

void event_queue_push(event_queue *queue, encoded_event *item) {
    atomic_fetch_add_explicit(&item->references, 1, memory_order_relaxed);
    array_push(queue, item);
}

void event_queue_clear(event_queue *queue) {
    enum { KEPT_CAPACITY = 1024 };
    while (queue->count) encoded_event_release(queue->items[--queue->count]);
    if (queue->capacity > KEPT_CAPACITY) array_free(queue);
}

uint64_t event_queue_share_bytes(const event_queue *queue) {
    // Estimated from a few, since the queue may be long.
    enum { SAMPLES = 15, ALLOCATOR_BYTES = 16 };
    uint64_t sampled = 0;
    for (uint64_t i = 0; queue->count && i < SAMPLES; i++) {
        encoded_event *item = queue->items[i * queue->count / SAMPLES];
        sampled += (sizeof *item + item->size + ALLOCATOR_BYTES) / atomic_load(&item->references);
    }
    return queue->capacity * sizeof(encoded_event *) + sampled * queue->count / SAMPLES;
}

void event_queue_drop_step_events(event_queue *queue) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < queue->count; i++) {
        if (queue->items[i]->outlives_reset)
            queue->items[kept++] = queue->items[i];
        else
            encoded_event_release(queue->items[i]);
    }
    queue->count = kept;
}
