#include "server/hosting/buffered_inputs.h"

#include "server/hosting/execute.h"

static void report_refusal(void *context, const tum_call *call) {
    tum_session *session = context;
    tum_writer notice = {0};
    tum_put_error_notice(&notice, call->fault, tum_text_of(call->method->name), call->params);
    tum_session_reply(session, &notice, TUM_NO_COMMIT);
    tum_writer_free(&notice);
    tum_count_refusal(&session->host->counters, call->fault);
}

static void stop_buffering(tum_room *room, tum_session *session) {
    tum_session *last = room->buffering.items[--room->buffering.count];
    last->buffering_index = session->buffering_index;
    room->buffering.items[last->buffering_index] = last;
    tum_input_buffer_clear(&session->input_buffer);
    session->subscriber.first_buffered_seq = 0;
}

bool tum_room_buffer_input(tum_room *room, tum_session *session, uint64_t seq) {
    tum_rpc *rpc = &session->rpc;
    uint64_t tick = tum_predicted_tick_of(&rpc->call);
    if (!tick || room != session->room || rpc->target != room || !session->is_in_world) return false;
    tum_note_arrival(room->replicator, &session->subscriber, seq, tick);
    if (rpc->expects_reply) return false;

    tum_input_buffer *buffer = &session->input_buffer;
    bool was_empty = !buffer->inputs.count;
    buffer->sender = &session->sender;
    buffer->on_refusal = report_refusal;
    buffer->context = session;
    rpc->call.instance = room->instance;
    if (!tum_buffer_input(buffer, &rpc->call, seq)) return false;

    if (was_empty) {
        session->buffering_index = room->buffering.count;
        array_push(&room->buffering, session);
    }
    session->subscriber.first_buffered_seq = tum_first_buffered_seq(buffer);
    session->has_lasting_forces = true; // it may turn out to last
    rpc->call.at_tick = tick;
    return true;
}

static void release(tum_room *room, tum_session *session, uint64_t tick) {
    tum_release_inputs(&session->input_buffer, room->instance, tick);
    session->subscriber.first_buffered_seq = tum_first_buffered_seq(&session->input_buffer);
    if (!session->input_buffer.inputs.count) stop_buffering(room, session);
}

void tum_room_release_inputs_of(tum_room *room, tum_session *session) {
    if (room == session->room && session->input_buffer.inputs.count) release(room, session, UINT64_MAX);
}

void tum_room_release_due_inputs(tum_room *room) {
    uint64_t tick = tum_world_tick(room->instance->world) + 1;
    // From the end, since one that is emptied gives its place to the last.
    for (uint32_t i = room->buffering.count; i-- > 0;) release(room, room->buffering.items[i], tick);
}

void tum_room_drop_inputs(tum_room *room) {
    while (room->buffering.count) stop_buffering(room, room->buffering.items[0]);
}
