// Tracks that are advanced together get the bits of those advanced one by one.
#include "protocol/packed_encoder.h"
#include "tests/testing.h"

typedef struct {
    double position[3], velocity[3], rotation[4], spin[4];
    float unit[4];
    double shake; // m, and a tenth of that in the quaternion, each frame
} mover;

static double within(double most) { return most * (2 * drand48() - 1); }

static void go_on(mover *body) {
    double length2 = 0;
    for (int i = 0; i < 3; i++) body->position[i] += body->velocity[i] += within(body->shake);
    for (int i = 0; i < 4; i++) {
        body->rotation[i] += body->spin[i] += within(body->shake / 10) - body->rotation[i] * fmin(body->shake, 0.1);
        length2 += body->rotation[i] * body->rotation[i];
    }
    for (int i = 0; i < 4; i++) body->unit[i] = (float)(body->rotation[i] / sqrt(length2));
}

static void compare(uint32_t count, double position_step, uint32_t rotation_bits) {
    mover bodies[TUM_MAX_TRACK_UPDATES] = {0};
    tum_track together[TUM_MAX_TRACK_UPDATES], alone[TUM_MAX_TRACK_UPDATES];
    tum_delta deltas[TUM_MAX_TRACK_UPDATES];
    tum_track_update moves[TUM_MAX_TRACK_UPDATES];
    tum_packed_frame frame = {.clock = UINT32_MAX - 100, .horizon = 3};
    tum_packed_set_precision(&frame, position_step, rotation_bits);
    for (uint32_t i = 0; i < count; i++) {
        mover *body = &bodies[i];
        *body = (mover){.position = {within(9e6), within(1), 0}, .rotation = {within(1), within(1), within(1), 0.1}};
        body->shake = pow(10, within(3) - 2);
        go_on(body);
        tum_track_start(&alone[i], &frame, i + 1, body->position, body->unit);
        together[i] = alone[i];
        moves[i] = (tum_track_update){&together[i], body->position, body->unit, &deltas[i]};
    }
    for (uint32_t turn = 0; turn < 200; turn++) {
        frame.clock += frame.horizon = turn % 20 ? 3 : 2;
        for (uint32_t i = 0; i < count; i++)
            if (drand48() < 0.95) go_on(&bodies[i]);
        uint64_t made = tum_tracks_advance(moves, count, &frame);
        for (uint32_t i = 0; i < count; i++) {
            tum_delta delta;
            bool has_record = tum_track_advance(&alone[i], &frame, bodies[i].position, bodies[i].unit, &delta);
            assert_int_equal(made >> i & 1, has_record);
            assert_memory_equal(&together[i], &alone[i], sizeof *alone);
            if (has_record) assert_memory_equal(&deltas[i], &delta, sizeof delta);
        }
    }
}

static void any_count_and_precision(void **state) {
    (void)state;
    static const double steps[] = {1.0 / 512, 0.01, 1e-6, 1};
    srand48(1);
    for (uint32_t i = 0; i < 260; i++) compare(i % (TUM_MAX_TRACK_UPDATES + 1), steps[i % 4], 4 + i / 3 % 13);
}

static void tracks_stop_at_the_largest_position(void **state) {
    (void)state;
    enum { COUNT = 8, STEPS_PER_TURN = 100 };
    tum_packed_frame frame = {.clock = 1, .horizon = 1};
    tum_packed_set_precision(&frame, 1e-6, 10);
    tum_track tracks[COUNT];
    tum_delta deltas[COUNT];
    tum_track_update moves[COUNT];
    double positions[COUNT][3] = {0};
    const float rotation[4] = {0, 0, 0, 1};
    for (int64_t turn = -5; turn <= 5; turn++, frame.clock++) {
        for (int i = 0; i < COUNT; i++) {
            positions[i][i % 3] = (i % 2 ? 1e-6 : -1e-6) * (double)(TUM_PACKED_MAX_POSITION + turn * STEPS_PER_TURN);
            if (turn == -5) tum_track_start(&tracks[i], &frame, i + 1, positions[i], rotation);
            moves[i] = (tum_track_update){&tracks[i], positions[i], rotation, &deltas[i]};
        }
        tum_tracks_advance(moves, COUNT, &frame);
        int64_t expected = TUM_PACKED_MAX_POSITION + (turn < 0 ? turn * STEPS_PER_TURN : 0);
        for (int i = 0; i < COUNT; i++) assert_int_equal(tracks[i].position[i % 3], i % 2 ? expected : -expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_count_and_precision),
                                       cmocka_unit_test(tracks_stop_at_the_largest_position)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
