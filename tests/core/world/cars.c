#include "tests/core/world/cars.h"

tum_vehicle_def car_wheels(double size) {
    tum_vehicle_def vehicle = tum_default_vehicle();
    vehicle.wheel_count = CAR_WHEELS;
    for (int i = 0; i < CAR_WHEELS; i++) {
        bool is_front = i < REAR_LEFT;
        dv3 position = {(i % 2 ? 1 : -1) * CAR_TRACK / 2, CAR_WHEEL_RADIUS - CAR_HEIGHT,
                        (is_front ? -1 : 1) * CAR_WHEELBASE / 2};
        tum_wheel_def *wheel = &vehicle.wheels[i];
        *wheel = tum_default_wheel(v3_from(dv3_scale(position, size)), (float)(CAR_WHEEL_RADIUS * size));
        wheel->steer = is_front ? (float)CAR_LOCK : 0;
        wheel->drive = true;
        wheel->handbrake = !is_front;
    }
    return vehicle;
}

tum_body_def car(const tum_vehicle_def *wheels, double size) {
    tum_body_def def = at(box(1.6 * size, 0.4 * size, 4 * size), 0, CAR_HEIGHT * size, 0);
    def.mass = CAR_MASS * size * size * size;
    def.vehicle = wheels;
    return def;
}

void drive(tum_world *world, tum_id id, tum_controls controls) {
    push(world, (tum_push){.type = TUM_PUSH_DRIVE, .body = id, .controls = controls});
}

tum_wheel_state wheel_of(const tum_world *world, tum_id id, uint32_t wheel) {
    tum_wheel_state wheels[TUM_MAX_WHEELS];
    assert_true(wheel < tum_vehicle_read_wheels(world, id, wheels));
    return wheels[wheel];
}
