// ensemble.create, ensemble.step and ensemble.destroy.
#include "server/commands/ensemble.h"

#include "server/commands/methods.h"

#define ID_FIELD                                                                                                       \
    FIELD("ensemble", INTEGER, "From `ensemble.create` on this connection.", RANGE(1, UINT32_MAX), REQUIRED)

const tum_method tum_ensemble_create_method = {
    .name = "ensemble.create",
    .about =
        "Makes paused copies of the world, to be stepped together. They aren't stored, and go with the connection.",
    .role = TUM_ROLE_ADMIN,
    .unbatched = true,
    .params = SCHEMA([TUM_ENSEMBLE_COUNT] = FIELD("count", INTEGER, "How many.", RANGE(1, TUM_MAX_INTEGER), REQUIRED),
                     [TUM_ENSEMBLE_JOINTS] = FIELD(
                         "joints", LIST, "To drive and read. By default, all that have a coordinate, by id.", OF(ID)),
                     [TUM_ENSEMBLE_BODIES] = FIELD("bodies", LIST, "To push and read. By default, none.", OF(ID))),
    .result = SCHEMA(FIELD("ensemble", INTEGER, "Its id.", REQUIRED),
                     FIELD("joints", LIST, "Their ids, in the order of its columns.", OF(INTEGER), REQUIRED),
                     FIELD("bodies", LIST, "Likewise.", OF(INTEGER), REQUIRED)),
    .hosted = TUM_HOSTED_CREATE_ENSEMBLE,
};

static const tum_field step_fields[] = {
    [TUM_ENSEMBLE_ID] = ID_FIELD,
    [TUM_ENSEMBLE_COPY_FROM] = FIELD("copy_from", INDICES, "One copy, counted from 0, or one for each of `copy_to`."),
    [TUM_ENSEMBLE_COPY_TO] = FIELD("copy_to", INDICES, "Copies that become what those were before this call."),
    [TUM_ENSEMBLE_RESET] = FIELD("reset", INDICES, "Copies that go back to the start."),
    [TUM_ENSEMBLE_RESET_VALUE] = FIELD("reset_value", FLOATS, "For each of those and each joint, as in `joint.place`.",
                                       WITHIN(TUM_MAX_COORDINATE)),
    [TUM_ENSEMBLE_RESET_SPEED] = FIELD("reset_speed", FLOATS, "Likewise.", WITHIN(TUM_MAX_SPEED)),
    [TUM_ENSEMBLE_EFFORT] = FIELD(
        "effort", FLOATS, "For each copy and joint, as in `joint.drive`. It lasts for `ticks`.", WITHIN(TUM_MAX_FORCE)),
    [TUM_ENSEMBLE_SPEED] = FIELD("speed", FLOATS, "Likewise, for their motors. It stays.", WITHIN(TUM_MAX_SPEED)),
    [TUM_ENSEMBLE_TARGET] =
        FIELD("target", FLOATS, "Likewise, for their springs. It stays.", WITHIN(TUM_MAX_COORDINATE)),
    [TUM_ENSEMBLE_FORCE] =
        FIELD("force", FLOATS, "3 for each copy and body, in world axes. It lasts for `ticks`.", WITHIN(TUM_MAX_FORCE)),
    [TUM_ENSEMBLE_TORQUE] = FIELD("torque", FLOATS, "Likewise.", WITHIN(TUM_MAX_FORCE)),
    [TUM_ENSEMBLE_TICKS] = FIELD("ticks", INTEGER, "How many.", RANGE(0, UINT32_MAX), .fallback = "1"),
    [TUM_ENSEMBLE_HASH] = FIELD("hash", BOOL, "Asks for each copy's hash.", .fallback = "false"),
};

const tum_method tum_ensemble_step_method = {
    .name = "ensemble.step",
    .about =
        "Copies and resets some of an ensemble's copies, and then drives, steps and reads them all. Each column of "
        "the result is little-endian float64, copy by copy. A joint that has broken gives NaN.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NO_WORLD,
    .unbatched = true,
    .params = &(const tum_schema){TUM_FIELDS(step_fields)},
    .result =
        SCHEMA(FIELD("tick", BYTES, "One for each copy.", REQUIRED),
               FIELD("value", BYTES, "One for each copy and joint, as in `joint.get`.", REQUIRED),
               FIELD("speed", BYTES, "Likewise.", REQUIRED), FIELD("effort", BYTES, "Likewise.", REQUIRED),
               FIELD("position", BYTES, "3 for each copy and body, as in `body.get`.", REQUIRED),
               FIELD("rotation", BYTES, "4 for each.", REQUIRED), FIELD("velocity", BYTES, "3 for each.", REQUIRED),
               FIELD("angular_velocity", BYTES, "3 for each.", REQUIRED),
               FIELD("contact_force", BYTES, "3 for each.", REQUIRED),
               FIELD("hash", LIST, "One for each copy, as in `world.info`.", OF(TEXT))),
    .hosted = TUM_HOSTED_STEP_ENSEMBLE,
};

const tum_method tum_ensemble_destroy_method = {
    .name = "ensemble.destroy",
    .about = "Frees an ensemble's copies.",
    .role = TUM_ROLE_ADMIN,
    .scope = TUM_IN_NO_WORLD,
    .unbatched = true,
    .params = SCHEMA([TUM_ENSEMBLE_ID] = ID_FIELD),
    .hosted = TUM_HOSTED_DESTROY_ENSEMBLE,
};
