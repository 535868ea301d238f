// body.force, body.impulse, body.move, character.move and vehicle.drive. The core takes each as a tum_push, which may
// last or wait for its tick.
#include "server/commands/access.h"
#include "server/commands/input_buffer.h"
#include "server/commands/methods.h"

enum { BODY, AT_TICK, OWN_KEYS };
#define BODY_AND_TICK_FIELDS(about_body)                                                                               \
    [BODY] = FIELD("body", ID, about_body, REQUIRED),                                                                  \
    [AT_TICK] = FIELD("at_tick", INTEGER,                                                                              \
                      "Acts in the step that produces this tick, up to 2 s ahead; in the next, if it has passed.",     \
                      RANGE(0, TUM_MAX_INTEGER))
#define PUSH_FIELDS BODY_AND_TICK_FIELDS("Its id or name. A player must own it.")

enum { LINEAR = OWN_KEYS, ANGULAR, POINT, LOCAL_POINT, FRAME, FORCE_TICKS, FORCE_KEY, FORCE_SPRING };
#define POINT_FIELDS                                                                                                   \
    [POINT] = FIELD("point", VECTOR,                                                                                   \
                    "In world space. It attaches to the spot on the body that is there when it starts. By default, "   \
                    "the centre of mass.",                                                                             \
                    WITHIN(TUM_MAX_COORDINATE)),                                                                       \
    [LOCAL_POINT] =                                                                                                    \
        FIELD("local_point", VECTOR, "In the body's frame, in place of `point`.", WITHIN(TUM_MAX_COORDINATE)),         \
    [FRAME] = FIELD("frame", CHOICE, "With `local`, the vectors turn with the body.", CHOICES("world", "local"),       \
                    .fallback = "\"world\"")
#define PUSH_VECTOR(key, text) FIELD(key, VECTOR, text, WITHIN(TUM_MAX_FORCE), .fallback = "[0, 0, 0]")

static bool submit(tum_call *call, tum_push *push) {
    tum_world *world = call->instance->world;
    push->body = tum_read_body_id(call, NULL, &call->values[BODY], TUM_AT_KEY(NULL, "body"));
    if (!push->body) return false;
    push->sender = call->sender->id;
    push->capped = call->sender->role < TUM_ROLE_ADMIN;
    push->at_tick = (uint64_t)call->values[AT_TICK].integer;

    tum_body_entry entry;
    if (push->capped && tum_body_identify(world, push->body, &entry) && !tum_may_control(call, entry.owner, "body")) {
        // "Not yours" would tell a player that a body out of sight exists.
        if (!tum_is_visible_to_sender(call, push->body, 0))
            tum_refuse_unknown(call, "body", &call->values[BODY], TUM_AT_KEY(NULL, "body"));
        return false;
    }

    tum_error error;
    if (!tum_world_push(world, push, &error)) return tum_refuse_error(call->fault, NULL, &error);
    call->at_tick = push->at_tick;
    call->may_last = push->type != TUM_PUSH_IMPULSE && push->ticks != 1;
    return true;
}

static bool submit_at_point(tum_call *call, tum_push *push) {
    const tum_value *values = call->values;
    if (values[POINT].object && values[LOCAL_POINT].object)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "local_point: give this or point, not both");

    push->linear = tum_v3_in(&values[LINEAR]);
    push->angular = tum_v3_in(&values[ANGULAR]);
    push->place = TUM_AT_CENTER;
    if (values[POINT].object) push->place = TUM_AT_WORLD_POINT;
    if (values[LOCAL_POINT].object) push->place = TUM_AT_LOCAL_POINT;
    push->point = tum_dv3_in(&values[values[POINT].object ? POINT : LOCAL_POINT]);
    push->local_frame = values[FRAME].integer;
    return submit(call, push);
}

enum { TARGET, HERTZ, MAX_STRETCH, SPRING_KEYS };
static const tum_field spring_fields[] = {
    [TARGET] = FIELD("target", VECTOR, "In world space.", WITHIN(TUM_MAX_COORDINATE), REQUIRED),
    [HERTZ] =
        FIELD("hertz", NUMBER, "Its natural frequency. It is critically damped.", RANGE(0.001, 1000), .fallback = "2"),
    [MAX_STRETCH] =
        FIELD("max_stretch", NUMBER, "Past this distance it pulls no harder.", RANGE(0, TUM_MAX_COORDINATE)),
};
static const tum_schema spring_schema = {.name = "PointSpring", TUM_FIELDS(spring_fields)};

static bool read_spring(const msgpack_object *map, tum_point_spring *spring, tum_fault *fault) {
    tum_value values[SPRING_KEYS];
    if (!tum_read_map(&spring_schema, map, TUM_AT_KEY(NULL, "spring"), values, fault)) return false;
    *spring = (tum_point_spring){.target = tum_dv3_in(&values[TARGET]),
                                 .hertz = (float)tum_number_or(&values[HERTZ], 2),
                                 .max_stretch = (float)tum_number_or(&values[MAX_STRETCH], TUM_MAX_COORDINATE)};
    return true;
}

static bool force(tum_call *call) {
    const msgpack_object *given = call->values[FORCE_SPRING].object;
    tum_point_spring spring = {0};
    if (given && !read_spring(given, &spring, call->fault)) return false;

    const tum_value *key = &call->values[FORCE_KEY];
    tum_name name;
    return submit_at_point(call, &(tum_push){.type = TUM_PUSH_FORCE,
                                             .ticks = (uint32_t)tum_number_or(&call->values[FORCE_TICKS], 1),
                                             .key = key->object ? tum_name_copy(&name, key->text) : NULL,
                                             .spring = spring});
}

const tum_method tum_body_force_method = {
    .name = "body.force",
    .about = "Applies a force and a torque. Forces add up. One that spans several ticks ends when the connection that "
             "last set it "
             "closes or leaves the world.",
    .role = TUM_ROLE_PLAYER,
    .changes = true,
    .params =
        SCHEMA(PUSH_FIELDS, [LINEAR] = PUSH_VECTOR("force", "In N."), [ANGULAR] = PUSH_VECTOR("torque", "In N·m."),
               POINT_FIELDS,
               [FORCE_TICKS] = FIELD("ticks", INTEGER, "How long it lasts; 0 is until replaced.", RANGE(0, UINT32_MAX),
                                     .fallback = "1"),
               [FORCE_KEY] = FIELD("key", TEXT,
                                   "Replaces the earlier force of this key on this body from the same player, or from "
                                   "the same connection of an admin. A zero force removes it.",
                                   NAME_SIZE),
               [FORCE_SPRING] =
                   FIELD("spring", MAP, "Adds a force that draws the point to a target, and carries the body's weight.",
                         .schema = &spring_schema),
               PREDICTED_TICK_FIELD),
    .is_input = true,
    .run = force,
};

static bool impulse(tum_call *call) { return submit_at_point(call, &(tum_push){.type = TUM_PUSH_IMPULSE}); }

const tum_method tum_body_impulse_method = {
    .name = "body.impulse",
    .about = "Changes a body's momentum, at once unless it has `at_tick`.",
    .role = TUM_ROLE_PLAYER,
    .changes = true,
    .params = SCHEMA(PUSH_FIELDS, [LINEAR] = PUSH_VECTOR("impulse", "In N·s."),
                     [ANGULAR] = PUSH_VECTOR("angular_impulse", "In N·m·s."), POINT_FIELDS, PREDICTED_TICK_FIELD),
    .is_input = true,
    .run = impulse,
};

enum { POSITION = OWN_KEYS, ROTATION, MOVE_TICKS };

static bool move(tum_call *call) {
    const tum_value *values = call->values;
    return submit(call, &(tum_push){.type = TUM_PUSH_MOVE,
                                    .ticks = (uint32_t)tum_number_or(&values[MOVE_TICKS], 1),
                                    .has_position = values[POSITION].object,
                                    .point = tum_dv3_in(&values[POSITION]),
                                    .has_rotation = values[ROTATION].object,
                                    .rotation = tum_quat_in(&values[ROTATION])});
}

const tum_method tum_body_move_method = {
    .name = "body.move",
    .about = "Moves a kinematic body to a pose at constant velocity, then stops it.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params =
        SCHEMA(BODY_AND_TICK_FIELDS("Its id or name."),
               [POSITION] = FIELD("position", VECTOR, "Where it arrives.", WITHIN(TUM_MAX_COORDINATE)),
               [ROTATION] = FIELD("rotation", ROTATION, "Its rotation on arrival."),
               [MOVE_TICKS] = FIELD("ticks", INTEGER, "How long it takes.", RANGE(1, UINT32_MAX), .fallback = "1")),
    .run = move,
};

enum { VELOCITY = OWN_KEYS, YAW, JUMP, CHARACTER_TICKS };

static bool move_character(tum_call *call) {
    const tum_value *values = call->values;
    return submit(call, &(tum_push){.type = TUM_PUSH_WALK,
                                    .ticks = (uint32_t)values[CHARACTER_TICKS].integer,
                                    .linear = tum_v3_in(&values[VELOCITY]),
                                    .has_yaw = values[YAW].object,
                                    .yaw = (float)values[YAW].number,
                                    .jump = (float)values[JUMP].number});
}

const tum_method tum_character_move_method = {
    .name = "character.move",
    .about = "Walks, turns and jumps a character.",
    .role = TUM_ROLE_PLAYER,
    .changes = true,
    .params =
        SCHEMA(PUSH_FIELDS,
               [VELOCITY] = FIELD("velocity", VECTOR, "Applies until the next move; its Y only while it swims.",
                                  WITHIN(TUM_MAX_SPEED), .fallback = "[0, 0, 0]"),
               [YAW] = FIELD("yaw", NUMBER, "Its heading, about Y.", WITHIN(1e6)),
               [JUMP] = FIELD("jump", NUMBER, "Upward speed, given once if it is grounded or afloat.",
                              RANGE(0, TUM_MAX_SPEED), .fallback = "0"),
               [CHARACTER_TICKS] = FIELD("ticks", INTEGER, "How long the velocity holds; 0 is until the next move.",
                                         RANGE(0, UINT32_MAX), .fallback = "0"),
               PREDICTED_TICK_FIELD),
    .is_input = true,
    .run = move_character,
};

enum { THROTTLE = OWN_KEYS, BRAKE, STEER, HANDBRAKE, DRIVE_TICKS };

static bool drive(tum_call *call) {
    const tum_value *values = call->values;
    const tum_value *handbrake = &values[HANDBRAKE];
    tum_controls controls = {.throttle = (float)values[THROTTLE].number,
                             .steer = (float)values[STEER].number,
                             .brake = (float)values[BRAKE].number,
                             .handbrake = handbrake->second ? (float)handbrake->number : (float)handbrake->flag};
    return submit(
        call,
        &(tum_push){.type = TUM_PUSH_DRIVE, .ticks = (uint32_t)values[DRIVE_TICKS].integer, .controls = controls});
}

static const tum_field handbrake_forms[] = {{.type = TUM_FIELD_BOOL}, {.type = TUM_FIELD_NUMBER, RANGE(0, 1)}};

const tum_method tum_vehicle_drive_method = {
    .name = "vehicle.drive",
    .about = "Sets all of a vehicle's controls. They hold until the next drive, or until the connection that last set "
             "them closes or leaves the world.",
    .role = TUM_ROLE_PLAYER,
    .changes = true,
    .params = SCHEMA(
        PUSH_FIELDS,
        [THROTTLE] = FIELD("throttle", NUMBER, "Positive is forward, along its −Z.", WITHIN(1), .fallback = "0"),
        [BRAKE] = FIELD("brake", NUMBER, "The share of each tyre's grip to brake with. It never locks a wheel.",
                        RANGE(0, 1), .fallback = "0"),
        [STEER] = FIELD("steer", NUMBER, "Positive is left.", WITHIN(1), .fallback = "0"),
        [HANDBRAKE] = FIELD("handbrake", EITHER, "True or 1 locks the wheels that have it; less only brakes them.",
                            .item = handbrake_forms, .fallback = "false"),
        [DRIVE_TICKS] = FIELD("ticks", INTEGER, "How long they hold; 0 is until the next drive.", RANGE(0, UINT32_MAX),
                              .fallback = "0"),
        PREDICTED_TICK_FIELD),
    .is_input = true,
    .run = drive,
};

static bool drop_sender(tum_call *call) {
    if (call->values[0].object)
        tum_world_drop_sender(call->instance->world, (uint64_t)call->values[0].integer);
    else
        tum_world_drop_all_senders(call->instance->world);
    return true;
}

const tum_method tum_sender_drop_method = {
    .name = "sender.drop",
    .about = "Ends the lasting forces, moves and motor speeds of a connection that has left.",
    .role = TUM_ROLE_SERVER,
    .changes = true,
    .params = SCHEMA(FIELD("sender", INTEGER, "Its number. Without it, every sender.", RANGE(1, TUM_MAX_INTEGER))),
    .run = drop_sender,
};
