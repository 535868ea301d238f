#include "server/commands/input_buffer.h"

// Past this, the oldest are applied early. Each input counts for at least its place in the list.
enum { MAX_BYTES = 128 << 10 };
// A tick that is farther ahead was meant for the world as it was before a reset, or for another.
static const double MAX_WAIT_S = 1;

void tum_input_buffer_clear(tum_input_buffer *buffer) {
    array_free(&buffer->inputs);
    tum_writer_free(&buffer->params);
}

uint64_t tum_predicted_tick_of(const tum_call *call) {
    const msgpack_object *tick = call->method->is_input ? tum_map_find(call->params, "predicted_tick") : NULL;
    return tick && tick->type == MSGPACK_OBJECT_POSITIVE_INTEGER && tick->via.u64 <= (uint64_t)TUM_MAX_INTEGER
               ? tick->via.u64
               : 0;
}

static size_t bytes_held(const tum_input_buffer *buffer) {
    return buffer->params.size + buffer->inputs.count * sizeof(tum_buffered_input);
}

bool tum_buffer_input(tum_input_buffer *buffer, const tum_call *call, uint64_t seq) {
    tum_instance *instance = call->instance;
    uint64_t tick = tum_predicted_tick_of(call);
    uint64_t next = tum_world_tick(instance->world) + 1;
    if (tick <= next || instance->settings.paused ||
        (double)(tick - next) > MAX_WAIT_S * tum_world_settings(instance->world)->tick_rate)
        return false;

    if (buffer->inputs.count && buffer->inputs.items[buffer->inputs.count - 1].tick > tick)
        tum_release_inputs(buffer, instance, UINT64_MAX);
    while (bytes_held(buffer) > MAX_BYTES) tum_release_inputs(buffer, instance, buffer->inputs.items[0].tick);

    size_t start = buffer->params.size;
    msgpack_pack_object(TUM_PACKER(&buffer->params), *call->params);
    array_push(
        &buffer->inputs,
        (tum_buffered_input){.method = call->method, .tick = tick, .seq = seq, .size = buffer->params.size - start});
    return true;
}

void tum_release_inputs(tum_input_buffer *buffer, tum_instance *instance, uint64_t tick) {
    if (!buffer->inputs.count || buffer->inputs.items[0].tick > tick) return;
    msgpack_zone *zone = tum_zone_create();
    tum_writer unused_result = {0};
    uint32_t count = 0;
    size_t offset = 0;
    for (; count < buffer->inputs.count && buffer->inputs.items[count].tick <= tick; count++) {
        const tum_buffered_input *input = &buffer->inputs.items[count];
        msgpack_object params;
        if (!tum_unpack_value(buffer->params.data + offset, input->size, zone, &params)) abort(); // it was packed here
        offset += input->size;

        tum_fault fault;
        uint64_t query_work_left = instance->config->limits.max_query_work;
        tum_call call = {.method = input->method,
                         .params = &params,
                         .sender = buffer->sender,
                         .config = instance->config,
                         .instance = instance,
                         .fault = &fault,
                         .reply = &unused_result,
                         .query_work_left = buffer->sender->role < TUM_ROLE_ADMIN ? &query_work_left : NULL};
        if (!tum_execute(&call)) buffer->on_refusal(buffer->context, &call);
        unused_result.size = 0;
    }
    tum_writer_free(&unused_result);
    msgpack_zone_free(zone);

    buffer->inputs.count -= count;
    buffer->params.size -= offset;
    memmove(buffer->inputs.items, buffer->inputs.items + count, buffer->inputs.count * sizeof(tum_buffered_input));
    memmove(buffer->params.data, buffer->params.data + offset, buffer->params.size);
}

uint64_t tum_first_buffered_seq(const tum_input_buffer *buffer) {
    for (uint32_t i = 0; i < buffer->inputs.count; i++)
        if (buffer->inputs.items[i].seq) return buffer->inputs.items[i].seq;
    return 0;
}
