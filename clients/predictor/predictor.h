// Client-side prediction by rollback. It keeps a small world of its own, ahead of the server's by the time that an
// input takes to get there. With each partial state that the server sends, it restores that, replays the inputs that
// the server had yet to apply, and fades out the difference from what was drawn.
//
//     inputs         the commands that it has yet to see in a state
//     lead_clock     how far ahead to be
//     shape_cache    cooked shapes, by hash
//     drawn_bodies   poses between ticks, and their corrections
//
// It has no socket and no clock. The C client (clients/c_prediction) and the JavaScript one (clients/wasm) feed it. All
// MessagePack that it is given must have passed tum_scan, or be the client's own.
#pragma once
#include <tumble/client.h>

#include "clients/predictor/lead_clock.h"
#include "core/world/groups.h"

typedef struct tum_predictor tum_predictor;

tum_predictor *tum_predictor_create(void);
// Takes NULL.
void tum_predictor_destroy(tum_predictor *predictor);

// ---- From the server

// Every snapshot, in order. It reads `reset`, `teleported` and `prediction`. At first, and after a refusal, it waits
// for one with `reset`.
bool tum_predictor_take_snapshot(tum_predictor *predictor, const uint8_t *snapshot, tum_error *error);
// The subscription has ended.
void tum_predictor_clear(tum_predictor *predictor);

// A name to call `shape.cooked` with, or NULL. It lasts until that shape is given.
const char *tum_predictor_next_wanted_shape(tum_predictor *predictor);
// Once for each of those calls. `cooked` is NULL if it failed.
bool tum_predictor_take_shape(tum_predictor *predictor, const char *name, const uint8_t *cooked, size_t size,
                              tum_error *error);

// ---- From the program

// Whether it predicts this method.
bool tum_is_predicted_method(const char *method);
// For a command of such a method that is about to be sent with this `seq`. Returns the `predicted_tick` to add to it,
// or 0.
uint64_t tum_predictor_take_input(tum_predictor *predictor, tum_client_time now, const char *method,
                                  const uint8_t *params, uint64_t seq);

// Brings the prediction up to now, and returns the fractional tick that it is at: 0 until it has a state. Other bodies
// are drawn at `render_tick`.
double tum_predictor_advance(tum_predictor *predictor, tum_client_time now, double render_tick);

// ---- As of the last advance

// The ids of the bodies whose poses it has a say in: those that are predicted, and those that have just been.
const uint32_t *tum_predictor_bodies(const tum_predictor *predictor, uint32_t *count);
// Returns whether the body is predicted. `velocity` may be NULL.
bool tum_predictor_has(const tum_predictor *predictor, uint32_t id, float velocity[3]);
// Turns a body's interpolated pose into the one to draw.
void tum_predictor_pose(tum_predictor *predictor, uint32_t id, tum_client_pose *drawn);
// Turns the pose that was drawn for a vehicle into its wheel's. Returns false unless that wheel is predicted.
bool tum_predictor_wheel_pose(const tum_predictor *predictor, uint32_t id, uint32_t wheel, tum_client_pose *drawn);

static inline tum_frame_pose tum_frame_of(tum_client_pose given) {
    const float *turn = given.rotation;
    return (tum_frame_pose){.position = {given.position[0], given.position[1], given.position[2]},
                            .rotation = {turn[0], turn[1], turn[2], turn[3]}};
}

static inline tum_client_pose tum_client_pose_of(tum_frame_pose frame) {
    return (tum_client_pose){.position = {frame.position.x, frame.position.y, frame.position.z},
                             .rotation = {frame.rotation.x, frame.rotation.y, frame.rotation.z, frame.rotation.w}};
}
