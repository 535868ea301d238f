#include "tests/protocol/packed/sender.h"

void sender_free(sender *server) {
    tum_bin_free(&server->builder);
    tum_writer_free(&server->message);
}

sent_body *sender_add(sender *server, uint32_t place, uint32_t id, uint32_t slot) {
    server->bodies[place] = (sent_body){.id = id, .slot = slot, .rotation = {0, 0, 0, 1}, .turn = {0, 0, 0, 1}};
    return &server->bodies[place];
}

void set_unit(float quaternion[4], double x, double y, double z, double w) {
    double length = sqrt(x * x + y * y + z * z + w * w), parts[] = {x, y, z, w};
    for (int i = 0; i < 4; i++) quaternion[i] = (float)(parts[i] / length);
}

static void move(sent_body *body) {
    const float *a = body->turn, *b = body->rotation;
    for (int i = 0; i < 3; i++) body->position[i] += body->velocity[i];
    if (a[3] == 1) return;
    set_unit(body->rotation, a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1],
             a[3] * b[1] + a[1] * b[3] + a[2] * b[0] - a[0] * b[2],
             a[3] * b[2] + a[2] * b[3] + a[0] * b[1] - a[1] * b[0],
             a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2]);
}

void sender_step(sender *server, uint32_t ticks) {
    server->frame.clock += ticks;
    server->frame.horizon = ticks;
    for (sent_body *body = server->bodies; body < server->bodies + SENDER_BODIES; body++) {
        if (!body->id) continue;
        for (uint32_t i = 0; i < ticks; i++) move(body);
        body->delta = (tum_delta){0};
        body->moved = body->track.id != body->id;
        if (body->moved)
            tum_track_start(&body->track, &server->frame, body->id, body->position, body->rotation);
        else
            body->moved = tum_track_advance(&body->track, &server->frame, body->position, body->rotation, &body->delta);
    }
}

bytes sender_bin(sender *server, bool in_step) {
    for (const sent_body *body = server->bodies; body < server->bodies + SENDER_BODIES; body++) {
        if (!body->id || (in_step && !body->moved)) continue;
        if (in_step && tum_delta_length(body->delta))
            tum_bin_add_delta(&server->builder, body->slot, body->delta);
        else
            tum_bin_add_key(&server->builder, body->slot, &body->track, &server->frame);
    }
    server->message.size = 0;
    tum_put_packed(&server->message, &server->builder, &server->frame);
    size_t header = 1 + ((size_t)1 << (server->message.data[0] - 0xc4)); // bin 8, 16 or 32
    return (bytes){server->message.data + header, server->message.size - header};
}
