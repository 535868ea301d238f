// The module's exports, for clients/js/src/engine.ts. An instance has one predictor. Counts that may pass 2^32 are
// doubles, which JavaScript has without BigInt. A refusal returns the address of its message, and success 0.
#include <string.h>

#include "clients/predictor/predictor.h"

#ifdef __wasm__
#define EXPORT(name) __attribute__((export_name(#name)))
#else // for the linter
#define EXPORT(name)
#endif

static tum_predictor *predictor;
static tum_error error;

// What is passed that is more than a number: a pose, as a position and a rotation; or a velocity.
static double numbers[7];

EXPORT(start) double *start(void) {
    predictor = tum_predictor_create();
    return numbers;
}

EXPORT(clear) void clear(void) { tum_predictor_clear(predictor); }

EXPORT(takeSnapshot) const char *take_snapshot(const uint8_t *snapshot) {
    return tum_predictor_take_snapshot(predictor, snapshot, &error) ? NULL : error.message;
}

EXPORT(nextWantedShape) const char *next_wanted_shape(void) { return tum_predictor_next_wanted_shape(predictor); }

EXPORT(takeShape) const char *take_shape(const char *name, const uint8_t *cooked, size_t size) {
    return tum_predictor_take_shape(predictor, name, cooked, size, &error) ? NULL : error.message;
}

EXPORT(takeInput)
double take_input(double now_s, double arrival_tick, double rate, const char *method, const uint8_t *params,
                  double seq) {
    tum_client_time now = {.now_s = now_s, .arrival_tick = arrival_tick, .rate = rate};
    return (double)tum_predictor_take_input(predictor, now, method, params, (uint64_t)seq);
}

EXPORT(advance) double advance(double now_s, double arrival_tick, double rate, double render_tick) {
    tum_client_time now = {.now_s = now_s, .arrival_tick = arrival_tick, .rate = rate};
    return tum_predictor_advance(predictor, now, render_tick);
}

// Their count is left in `numbers`.
EXPORT(bodies) const uint32_t *bodies(void) {
    uint32_t count;
    const uint32_t *ids = tum_predictor_bodies(predictor, &count);
    numbers[0] = count;
    return ids;
}

EXPORT(has) bool has(uint32_t id) {
    float velocity[3] = {0};
    bool is_predicted = tum_predictor_has(predictor, id, velocity);
    for (int i = 0; i < 3; i++) numbers[i] = velocity[i];
    return is_predicted;
}

static tum_client_pose read_pose(void) {
    tum_client_pose drawn;
    memcpy(drawn.position, numbers, sizeof drawn.position);
    for (int i = 0; i < 4; i++) drawn.rotation[i] = (float)numbers[3 + i];
    return drawn;
}

static void write_pose(const tum_client_pose *drawn) {
    memcpy(numbers, drawn->position, sizeof drawn->position);
    for (int i = 0; i < 4; i++) numbers[3 + i] = drawn->rotation[i];
}

EXPORT(pose) void pose_to_draw(uint32_t id) {
    tum_client_pose drawn = read_pose();
    tum_predictor_pose(predictor, id, &drawn);
    write_pose(&drawn);
}

EXPORT(wheelPose) bool wheel_pose(uint32_t id, uint32_t wheel) {
    tum_client_pose drawn = read_pose();
    bool is_predicted = tum_predictor_wheel_pose(predictor, id, wheel, &drawn);
    write_pose(&drawn);
    return is_predicted;
}
