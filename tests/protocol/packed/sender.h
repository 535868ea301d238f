// A small server's side of a packed stream: bodies that move by simple rules, and the bins that encode them.
#pragma once
#include "protocol/packed.h"
#include "protocol/packed_encoder.h"

enum { SENDER_BODIES = 64 };

typedef struct {
    uint32_t id, slot; // an id of 0 is no body; slots ascend
    double position[3], velocity[3];
    float rotation[4], turn[4]; // `velocity` and `turn` are for each tick
    tum_track track;
    tum_delta delta;
    bool moved;
} sent_body;

typedef struct {
    tum_packed_frame frame;
    sent_body bodies[SENDER_BODIES];
    tum_bin_builder builder;
    tum_writer message;
} sender;

typedef struct {
    const uint8_t *data;
    size_t size;
} bytes;

void sender_free(sender *server);
// At rest at the origin.
sent_body *sender_add(sender *server, uint32_t place, uint32_t id, uint32_t slot);
// The quaternion along [x, y, z, w].
void set_unit(float quaternion[4], double x, double y, double z, double w);
// Moves the bodies on, then their tracks. The horizon is the number of ticks.
void sender_step(sender *server, uint32_t ticks);
// Of the last step: for a client that had the one before, or for one that has nothing. It lasts until the next.
bytes sender_bin(sender *server, bool in_step);
