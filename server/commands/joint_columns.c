// joint.get, joint.drive and joint.place: many joints at once, as lists with one number for each.
#include "server/commands/access.h"
#include "server/commands/input_buffer.h"
#include "server/commands/methods.h"

#define COLUMN(key, text, most) FIELD(key, LIST, text, OF(NUMBER, WITHIN(most)))

static bool is_visible(tum_visibility *visibility, tum_id id) {
    tum_joint_facts facts;
    if (visibility->radius == 0) return tum_joint_read(visibility->world, id, &(tum_joint_state){0});
    return tum_joint_examine(visibility->world, id, &facts) && tum_is_visible(visibility, facts.def.a) &&
           (!facts.def.b || tum_is_visible(visibility, facts.def.b));
}

// Returns false, and no refusal, for a joint that is to be refused as unknown.
typedef bool joint_test(const tum_call *call, tum_visibility *visibility, tum_id id, const tum_path *path, bool *good);

static bool may_read(const tum_call *call, tum_visibility *visibility, tum_id id, const tum_path *path, bool *good) {
    (void)call;
    (void)path;
    *good = is_visible(visibility, id);
    return *good;
}

// The ids of the first param. Release the result with free(); NULL is a refusal.
static tum_id *read_ids(const tum_call *call, joint_test *test) {
    const tum_value *list = &call->values[0];
    tum_visibility visibility = tum_visibility_of(call);
    tum_id *ids = tum_alloc(list->count, sizeof *ids);
    bool good = true;
    for (uint32_t i = 0; good && i < list->count; i++) {
        const tum_path *path = TUM_AT_INDEX(TUM_AT_KEY(NULL, "joints"), i);
        tum_value id;
        good = tum_read_value(&(tum_field){.type = TUM_FIELD_ID}, tum_item(list, i), path, &id, call->fault);
        if (!good) break;
        ids[i] = id.text.size ? tum_joint_named(call->instance->world, TUM_NAME(id.text)) : (tum_id)id.integer;
        if (!test(call, &visibility, ids[i], path, &good)) good = tum_refuse_unknown(call, "joint", &id, path);
    }
    tum_visibility_free(&visibility);
    if (good) return ids;
    free(ids);
    return NULL;
}

// Reads `count` params after the first. Each that is given has one number for each joint, and gets a column that is to
// be released with free(), even after a refusal.
static bool read_columns(const tum_call *call, uint32_t count, double **columns) {
    const tum_field *fields = call->method->params->fields + 1;
    const tum_value *values = call->values + 1;
    uint32_t joints = call->values[0].count;
    for (uint32_t i = 0; i < count; i++) {
        if (!values[i].object) continue;
        const tum_path *path = TUM_AT_KEY(NULL, fields[i].name);
        if (values[i].count != joints)
            return tum_refuse_at(call->fault, TUM_CODE_BAD_REQUEST, path,
                                 "it has %u numbers; it needs one for each of the %u joints", values[i].count, joints);
        columns[i] = tum_alloc(joints, sizeof **columns);
        if (!tum_read_tuple(&fields[i], &values[i], joints, path, columns[i], call->fault)) return false;
    }
    return true;
}

// ---- joint.get

static tum_id *list_visible(const tum_call *call, uint32_t *count) {
    uint32_t total = tum_world_statistics(call->instance->world).joints;
    tum_id *ids = tum_alloc(total, sizeof *ids);
    tum_world_list_joints(call->instance->world, ids);
    tum_visibility visibility = tum_visibility_of(call);
    *count = 0;
    for (uint32_t i = 0; i < total; i++)
        if (is_visible(&visibility, ids[i])) ids[(*count)++] = ids[i];
    tum_visibility_free(&visibility);
    return ids;
}

static bool get(tum_call *call) {
    const tum_world *world = call->instance->world;
    const tum_value *joints = &call->values[0];
    uint32_t count = joints->object ? joints->count : tum_world_statistics(world).joints;
    if (!tum_spend_work(call, 2ull * count)) return false;
    tum_id *ids = joints->object ? read_ids(call, may_read) : list_visible(call, &count);
    if (!ids) return false;

    tum_joint_state *states = tum_alloc(count, sizeof *states);
    for (uint32_t i = 0; i < count; i++) tum_joint_read(world, ids[i], &states[i]);
    tum_put_uint(tum_key(call->result, "tick"), tum_world_tick(world));
    tum_put_uints(tum_key(call->result, "ids"), ids, count);
    tum_put_array(tum_key(call->result, "value"), count);
    for (uint32_t i = 0; i < count; i++) tum_put_double(call->reply, states[i].value);
    tum_put_array(tum_key(call->result, "speed"), count);
    for (uint32_t i = 0; i < count; i++) tum_put_float(call->reply, states[i].speed);
    tum_put_array(tum_key(call->result, "effort"), count);
    for (uint32_t i = 0; i < count; i++) tum_put_float(call->reply, states[i].effort);
    free(states);
    free(ids);
    return true;
}

const tum_method tum_joint_get_method = {
    .name = "joint.get",
    .about = "Reads joints' coordinates as columns, in the order asked.",
    .role = TUM_ROLE_SPECTATOR,
    .costly = true,
    .params =
        SCHEMA(FIELD("joints", LIST, "Their ids or names. Without it, all that the client may see, by id.", OF(ID))),
    .result = SCHEMA(FIELD("tick", INTEGER, "Finished steps.", REQUIRED),
                     FIELD("ids", LIST, "One for each joint.", OF(INTEGER), REQUIRED),
                     FIELD("value", LIST, "Its coordinate, in rad or m.", OF(NUMBER), REQUIRED),
                     FIELD("speed", LIST, "Of its coordinate.", OF(NUMBER), REQUIRED),
                     FIELD("effort", LIST,
                           "What its motor, spring and drives gave along the coordinate, averaged over the last tick, "
                           "in N·m or N. For a gear, what it gave along its first joint's.",
                           OF(NUMBER), REQUIRED)),
    .run = get,
};

// ---- joint.drive

enum { EFFORT, SPEED, TARGET, DRIVE_COLUMNS };
enum { DRIVE_TICKS = 1 + DRIVE_COLUMNS, DRIVE_AT_TICK };

static const char *missing_cap(const tum_value *columns, const tum_joint_options *options) {
    bool has_motor_cap = tum_motor_cap(options) > 0;
    bool has_spring_cap = tum_spring_cap(options) > 0;
    if (columns[SPEED].object && options->has_motor && !has_motor_cap) return "motor";
    if (columns[TARGET].object && options->has_spring && !has_spring_cap) return "spring";
    return has_motor_cap || has_spring_cap ? NULL : "motor or spring";
}

static bool may_drive(const tum_call *call, tum_visibility *visibility, tum_id id, const tum_path *path, bool *good) {
    if (call->sender->role >= TUM_ROLE_ADMIN) return may_read(call, visibility, id, path, good);
    tum_joint_facts facts;
    if (!tum_joint_examine(call->instance->world, id, &facts)) return false;
    *good = tum_may_control(call, facts.def.owner, "joint");
    // "Not yours" would tell a player that a joint out of sight exists.
    if (!*good) return is_visible(visibility, id);
    const char *uncapped = missing_cap(call->values + 1, &facts.def.options);
    *good = !uncapped || tum_refuse_at(call->fault, TUM_CODE_FORBIDDEN, path,
                                       "a player may drive a joint only if its %s was given a %s", uncapped,
                                       tum_joint_turns(facts.def.type) ? "max_torque" : "max_force");
    return true;
}

static bool submit(tum_call *call, const tum_id *ids, double *const columns[DRIVE_COLUMNS]) {
    uint32_t count = call->values[0].count;
    float *floats[DRIVE_COLUMNS] = {0};
    for (int column = 0; column < DRIVE_COLUMNS; column++) {
        if (columns[column]) floats[column] = tum_alloc(count, sizeof **floats);
        for (uint32_t i = 0; columns[column] && i < count; i++) floats[column][i] = (float)columns[column][i];
    }
    tum_joint_command command = {.joints = ids,
                                 .count = count,
                                 .effort = floats[EFFORT],
                                 .speed = floats[SPEED],
                                 .target = floats[TARGET],
                                 .sender = call->sender->id,
                                 .capped = call->sender->role < TUM_ROLE_ADMIN,
                                 .at_tick = (uint64_t)call->values[DRIVE_AT_TICK].integer,
                                 .ticks = (uint32_t)tum_number_or(&call->values[DRIVE_TICKS], 1)};
    tum_error error;
    bool good = tum_world_drive_joints(call->instance->world, &command, &error);
    for (int column = 0; column < DRIVE_COLUMNS; column++) free(floats[column]);
    if (!good) return tum_refuse_error(call->fault, NULL, &error);
    call->at_tick = command.at_tick;
    call->may_last = (columns[EFFORT] && command.ticks != 1) || (command.capped && (columns[SPEED] || command.at_tick));
    return true;
}

static bool drive(tum_call *call) {
    const tum_value *given = call->values + 1;
    if (!given[EFFORT].object && !given[SPEED].object && !given[TARGET].object)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "effort: give this, speed or target");
    if (!tum_spend_work(call, call->values[0].count)) return false;
    double *columns[DRIVE_COLUMNS] = {0};
    tum_id *ids = read_ids(call, may_drive);
    bool good = ids && read_columns(call, DRIVE_COLUMNS, columns) && submit(call, ids, columns);
    for (int column = 0; column < DRIVE_COLUMNS; column++) free(columns[column]);
    free(ids);
    return good;
}

const tum_method tum_joint_drive_method = {
    .name = "joint.drive",
    .about = "Drives all of the joints, or none. Each list has one number for each joint. A player must own them, and "
             "gets no more than the force cap that their motor or spring was given.",
    .role = TUM_ROLE_PLAYER,
    .changes = true,
    .params = SCHEMA(
        FIELD("joints", LIST, "Their ids or names.", OF(ID), REQUIRED),
        COLUMN("effort",
               "In N·m or N along the coordinate, on both bodies. It replaces the earlier one from the same player, or "
               "from the same connection of an admin, and ends when the connection that last set it goes.",
               TUM_MAX_FORCE),
        COLUMN("speed", "For its motor, as `joint.set` gives it.", TUM_MAX_SPEED),
        COLUMN("target", "For its spring, as `joint.set` gives it.", TUM_MAX_COORDINATE),
        FIELD("ticks", INTEGER, "How long an effort lasts; 0 is until replaced.", RANGE(0, UINT32_MAX),
              .fallback = "1"),
        FIELD("at_tick", INTEGER,
              "Acts in the step that produces this tick, up to 2 s ahead; in the next, if it has passed.",
              RANGE(0, TUM_MAX_INTEGER)),
        PREDICTED_TICK_FIELD),
    .is_input = true,
    .run = drive,
};

// ---- joint.place

static bool place(tum_call *call) {
    if (!call->values[1].object && !call->values[2].object)
        return tum_refuse(call->fault, TUM_CODE_BAD_REQUEST, "value: give this or speed");
    double *columns[2] = {0};
    tum_error error;
    tum_id *ids = read_ids(call, may_read);
    bool good =
        ids && read_columns(call, 2, columns) &&
        (tum_world_place_joints(call->instance->world, ids, call->values[0].count, columns[0], columns[1], &error) ||
         tum_refuse_error(call->fault, NULL, &error));
    free(columns[0]);
    free(columns[1]);
    free(ids);
    return good;
}

const tum_method tum_joint_place_method = {
    .name = "joint.place",
    .about = "Sets joints' coordinates at once, by moving `a` and all that hangs from it. Joints that are geared to "
             "them follow. Each list has one number for each joint; what is left out stays as it is.",
    .role = TUM_ROLE_ADMIN,
    .changes = true,
    .params = SCHEMA(FIELD("joints", LIST, "Their ids or names.", OF(ID), REQUIRED),
                     COLUMN("value", "Its coordinate, clamped to its `limits`.", TUM_MAX_COORDINATE),
                     COLUMN("speed", "Of its coordinate.", TUM_MAX_SPEED)),
    .run = place,
};
