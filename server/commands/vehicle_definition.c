#include "server/commands/vehicle_definition.h"

enum { POSITION, FIRST_SCALAR, DRIVE = FIRST_SCALAR + TUM_WHEEL_SCALAR_COUNT, HANDBRAKE, WHEEL_KEYS };

#define SCALAR_FIELD(key, least, most, meaning)                                                                        \
    [FIRST_SCALAR + TUM_WHEEL_##key] =                                                                                 \
        FIELD(#key, NUMBER, meaning, RANGE(least, most), .required = TUM_WHEEL_##key == TUM_WHEEL_radius),

static const tum_field wheel_fields[] = {
    [POSITION] = FIELD("position", VECTOR, "Its centre, in the body's frame, when the vehicle stands on level ground.",
                       WITHIN(TUM_MAX_SIZE), REQUIRED),
    [DRIVE] = FIELD("drive", BOOL, "The engine turns it.", .fallback = "false"),
    [HANDBRAKE] = FIELD("handbrake", BOOL, "The handbrake locks it.", .fallback = "false"),
    TUM_WHEEL_SCALARS(SCALAR_FIELD)};
static const tum_schema wheel_schema = {.name = "Wheel", TUM_FIELDS(wheel_fields)};

enum { WHEELS, POWER, MAX_SPEED, STABILITY, VEHICLE_KEYS };
static const tum_field vehicle_fields[] = {
    [WHEELS] =
        FIELD("wheels", LIST, "At least one.", OF(MAP, .schema = &wheel_schema), .high = TUM_MAX_WHEELS, REQUIRED),
    [POWER] = FIELD("power", NUMBER, "In W, at the wheels. By default 100 W per kg.", RANGE(0, TUM_MAX_POWER)),
    [MAX_SPEED] =
        FIELD("max_speed", NUMBER, "The engine drives it no faster.", RANGE(0, TUM_MAX_SPEED), .fallback = "50"),
    [STABILITY] = FIELD("stability", NUMBER, "How strongly it is kept from spinning. Less lets it drift.", RANGE(0, 1),
                        .fallback = "1"),
};
const tum_schema tum_vehicle_schema = {.name = "Vehicle", TUM_FIELDS(vehicle_fields)};

static const tum_field state_fields[] = {
    FIELD("grounded", BOOL, "It touches something.", REQUIRED),
    FIELD("compression", NUMBER, "In m: 0 when it hangs, half of `travel` at rest, and all of it at the stop.",
          REQUIRED),
    FIELD("angle", NUMBER, "How far it is steered, positive to the left.", REQUIRED),
    FIELD("spin", NUMBER, "In rad/s, positive when it rolls forward.", REQUIRED),
    FIELD("slip", NUMBER, "How fast its tread moves over the ground, in m/s.", REQUIRED),
    FIELD("load", NUMBER, "How hard it presses on the ground, in N.", REQUIRED),
};
const tum_schema tum_wheel_state_schema = {.name = "WheelState", TUM_FIELDS(state_fields)};

static bool read_wheel(const msgpack_object *definition, const tum_path *path, tum_wheel_def *wheel, tum_fault *fault) {
    tum_value values[WHEEL_KEYS];
    if (!tum_read_map(&wheel_schema, definition, path, values, fault)) return false;
    *wheel = tum_default_wheel(tum_v3_in(&values[POSITION]), (float)values[FIRST_SCALAR + TUM_WHEEL_radius].number);
    for (int i = 0; i < TUM_WHEEL_SCALAR_COUNT; i++)
        wheel->scalars[i] = (float)tum_number_or(&values[FIRST_SCALAR + i], wheel->scalars[i]);
    wheel->drive = values[DRIVE].flag;
    wheel->handbrake = values[HANDBRAKE].flag;
    return true;
}

bool tum_read_vehicle(const msgpack_object *definition, const tum_path *path, tum_vehicle_def *vehicle,
                      tum_fault *fault) {
    tum_value values[VEHICLE_KEYS];
    if (!tum_read_map(&tum_vehicle_schema, definition, path, values, fault)) return false;
    const tum_path *wheels = TUM_AT_KEY(path, "wheels");
    if (!values[WHEELS].count) return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, wheels, "got none; want at least one");
    *vehicle = tum_default_vehicle();
    vehicle->power = (float)tum_number_or(&values[POWER], vehicle->power);
    vehicle->max_speed = (float)tum_number_or(&values[MAX_SPEED], vehicle->max_speed);
    vehicle->stability = (float)tum_number_or(&values[STABILITY], vehicle->stability);
    vehicle->wheel_count = values[WHEELS].count;
    for (uint32_t i = 0; i < vehicle->wheel_count; i++)
        if (!read_wheel(tum_item(&values[WHEELS], i), TUM_AT_INDEX(wheels, i), &vehicle->wheels[i], fault))
            return false;
    return true;
}

static void put_wheel(tum_writer *writer, const tum_wheel_def *wheel) {
    tum_put_map(writer, WHEEL_KEYS);
    tum_put_string(writer, "position");
    tum_put_array(writer, 3);
    for (int axis = 0; axis < 3; axis++) tum_put_setting(writer, v3_at(wheel->position, axis));
    for (int i = 0; i < TUM_WHEEL_SCALAR_COUNT; i++) {
        tum_put_string(writer, wheel_fields[FIRST_SCALAR + i].name);
        tum_put_setting(writer, wheel->scalars[i]);
    }
    tum_put_string(writer, "drive");
    tum_put_bool(writer, wheel->drive);
    tum_put_string(writer, "handbrake");
    tum_put_bool(writer, wheel->handbrake);
}

static void put_wheel_state(tum_writer *writer, const tum_wheel_state *state) {
    const float numbers[] = {state->compression, state->angle, state->spin, state->slip, state->load};
    _Static_assert(TUM_COUNT_OF(state_fields) == 1 + TUM_COUNT_OF(numbers), "they are in the schema's order");
    tum_put_map(writer, TUM_COUNT_OF(state_fields));
    tum_put_string(writer, "grounded");
    tum_put_bool(writer, state->grounded);
    for (uint32_t i = 0; i < TUM_COUNT_OF(numbers); i++) {
        tum_put_string(writer, state_fields[1 + i].name);
        tum_put_float(writer, numbers[i]);
    }
}

void tum_put_vehicle(tum_open_map map, const tum_world *world, tum_id id, const tum_vehicle_def *vehicle, double mass) {
    tum_writer *writer = tum_key(map, "vehicle");
    tum_put_map(writer, VEHICLE_KEYS);
    tum_put_string(writer, "wheels");
    tum_put_array(writer, vehicle->wheel_count);
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) put_wheel(writer, &vehicle->wheels[i]);
    tum_put_string(writer, "power");
    tum_put_setting(writer, tum_vehicle_power(vehicle, mass));
    tum_put_string(writer, "max_speed");
    tum_put_setting(writer, vehicle->max_speed);
    tum_put_string(writer, "stability");
    tum_put_setting(writer, vehicle->stability);

    tum_wheel_state states[TUM_MAX_WHEELS];
    uint32_t count = tum_vehicle_read_wheels(world, id, states);
    tum_put_array(tum_key(map, "wheels"), count);
    for (uint32_t i = 0; i < count; i++) put_wheel_state(writer, &states[i]);
}
