#include "core/bodies/vehicle_definition.h"

#include "core/bodies/definitions.h"

static const float ROAD_WHEEL_RADIUS_M = 0.35f;
static const float ROAD_CAR_HERTZ = 1.5f;
static const double DEFAULT_W_PER_KG = 100;

_Static_assert(sizeof(tum_wheel_def) == sizeof(v3) + sizeof(float) * TUM_WHEEL_SCALAR_COUNT + 4, "it has no padding");

// A spring sags by g / omega^2. For that to keep its share of the travel, frequency goes as one over the root of size.
tum_wheel_def tum_default_wheel(v3 position, float radius) {
    return (tum_wheel_def){.position = position,
                           .radius = radius,
                           .width = 0.6f * radius,
                           .travel = 0.7f * radius,
                           .hertz = ROAD_CAR_HERTZ * sqrtf(ROAD_WHEEL_RADIUS_M / radius),
                           .damping_ratio = 0.5f,
                           .friction = 1,
                           .rolling_resistance = 0.015f};
}

tum_vehicle_def tum_default_vehicle(void) {
    return (tum_vehicle_def){.power = TUM_DERIVED, .max_speed = 50, .stability = 1};
}

static bool check_wheel(const tum_wheel_def *wheel, tum_error *error) {
#define IS_IN_RANGE(name, least, most, meaning) &&tum_check_range(#name, wheel->name, least, most, error)
    return tum_check_vector("position", wheel->position, TUM_MAX_SIZE, error) TUM_WHEEL_SCALARS(IS_IN_RANGE);
#undef IS_IN_RANGE
}

bool tum_check_vehicle(const tum_vehicle_def *vehicle, tum_error *error) {
    if (vehicle->wheel_count < 1 || vehicle->wheel_count > TUM_MAX_WHEELS)
        return tum_fail(error, TUM_BAD_REQUEST, "vehicle.wheels: got %u; allowed is 1 to %d", vehicle->wheel_count,
                        TUM_MAX_WHEELS);
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) {
        tum_error fault;
        if (!check_wheel(&vehicle->wheels[i], &fault))
            return tum_fail(error, fault.status, "vehicle.wheels[%u].%s", i, fault.message);
    }
    return (vehicle->power == TUM_DERIVED ||
            tum_check_range("vehicle.power", vehicle->power, 0, TUM_MAX_POWER, error)) &&
           tum_check_range("vehicle.max_speed", vehicle->max_speed, 0, TUM_MAX_SPEED, error) &&
           tum_check_range("vehicle.stability", vehicle->stability, 0, 1, error);
}

float tum_vehicle_power(const tum_vehicle_def *vehicle, double mass) {
    return vehicle->power >= 0 ? vehicle->power : (float)(DEFAULT_W_PER_KG * mass);
}

bool tum_same_vehicle(const tum_vehicle_def *a, const tum_vehicle_def *b) {
    if (!a || !b) return a == b;
    return a->wheel_count == b->wheel_count && memcmp(a, b, tum_vehicle_bytes(a)) == 0;
}
