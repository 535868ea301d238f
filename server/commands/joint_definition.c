#include "server/commands/joint_definition.h"

#include "server/commands/access.h"

#define COORDINATE WITHIN(TUM_MAX_COORDINATE)

static const char *const type_names[] = {"ball", "hinge", "slider", "fixed", "distance", "gear", NULL};

enum { SPEED, MAX_FORCE, MAX_TORQUE, MOTOR_KEYS };
static const tum_field motor_fields[] = {
    [SPEED] = FIELD("speed", NUMBER, "Of the joint's coordinate.", WITHIN(TUM_MAX_SPEED), .fallback = "0"),
    [MAX_FORCE] = FIELD("max_force", NUMBER, "Of a slider's or distance joint's motor.", RANGE(0, TUM_MAX_FORCE),
                        .fallback = "1e18"),
    [MAX_TORQUE] = FIELD("max_torque", NUMBER, "Of a hinge's motor.", RANGE(0, TUM_MAX_FORCE), .fallback = "1e18"),
};
static const tum_schema motor_schema = {.name = "Motor", TUM_FIELDS(motor_fields)};

enum { HERTZ, DAMPING_RATIO, TARGET, STIFFNESS, DAMPING, SPRING_MAX_FORCE, SPRING_MAX_TORQUE, SPRING_KEYS };
static const tum_field spring_fields[] = {
    [HERTZ] = FIELD("hertz", NUMBER, "Its natural frequency.", RANGE(0, 1000), .fallback = "1"),
    [DAMPING_RATIO] = FIELD("damping_ratio", NUMBER, "1 is critical damping.", RANGE(0, 1000), .fallback = "0"),
    [TARGET] = FIELD("target", NUMBER,
                     "The coordinate at rest, clamped to `limits`: by default 0, or a distance joint's present length.",
                     COORDINATE),
    [STIFFNESS] =
        FIELD("stiffness", NUMBER, "In N/m or N·m/rad, in place of `hertz`: a servo. 0 if only `damping` is given.",
              RANGE(0, TUM_MAX_FORCE)),
    [DAMPING] =
        FIELD("damping", NUMBER, "In N·s/m or N·m·s/rad, in place of `damping_ratio`. 0 if only `stiffness` is given.",
              RANGE(0, TUM_MAX_FORCE)),
    [SPRING_MAX_FORCE] = FIELD("max_force", NUMBER, "Of a slider's or distance joint's spring.",
                               RANGE(0, TUM_MAX_FORCE), .fallback = "1e18"),
    [SPRING_MAX_TORQUE] =
        FIELD("max_torque", NUMBER, "Of a hinge's or ball's spring.", RANGE(0, TUM_MAX_FORCE), .fallback = "1e18"),
};
static const tum_schema spring_schema = {.name = "Spring", TUM_FIELDS(spring_fields)};

enum { NAME, OWNER, LIMITS, SWING_LIMIT, MOTOR, SPRING, BREAK_FORCE, BREAK_TORQUE, COLLIDE, KEYS };
static const tum_field fields[] = {
    [NAME] = FIELD("name", TEXT, "Unique among the world's joints. It can be used in place of an id.", NAME_SIZE),
    [OWNER] = FIELD("owner", TEXT, "The player who may drive it, and set its motor's speed and its spring's target.",
                    NAME_SIZE),
    [LIMITS] =
        FIELD("limits", LIST, "`[low, high]` of its coordinate; of the twist, for a ball.", OF(NUMBER, COORDINATE)),
    [SWING_LIMIT] = FIELD("swing_limit", NUMBER, "For a ball: how far its axis may tilt.", RANGE(0, TUM_PI)),
    [MOTOR] = FIELD("motor", MAP, "Drives its coordinate at a speed.", .schema = &motor_schema),
    [SPRING] = FIELD("spring", MAP, "Pulls its coordinate to a target.", .schema = &spring_schema),
    [BREAK_FORCE] = FIELD("break_force", NUMBER, "The force, in N, past which it breaks.", RANGE(1e-9, TUM_MAX_FORCE)),
    [BREAK_TORQUE] =
        FIELD("break_torque", NUMBER, "The torque, in N·m, past which it breaks.", RANGE(1e-9, TUM_MAX_FORCE)),
    [COLLIDE] = FIELD("collide", BOOL, "Whether its two bodies collide.", .fallback = "false"),
};
const tum_schema tum_joint_keys = {.name = "JointKeys", TUM_FIELDS(fields)};

enum {
    TYPE,
    BODY_A,
    BODY_B,
    ANCHOR,
    ANCHOR_B,
    LOCAL_ANCHOR_A,
    LOCAL_ANCHOR_B,
    AXIS,
    START_VALUE,
    JOINT_A,
    JOINT_B,
    RATIO,
    OFFSET,
    FIXED_KEYS
};
static const tum_field fixed_fields[] = {
    [TYPE] = FIELD("type", CHOICE, "The kind of joint, which sets the motion that it allows.", .choices = type_names,
                   REQUIRED),
    [BODY_A] = FIELD("a", ID, "A body, which all but a gear need. The coordinate is that of `a` relative to `b`."),
    [BODY_B] = FIELD("b", ID, "The other body. Without it, the world."),
    [ANCHOR] = FIELD("anchor", VECTOR, "In world space, at creation.", COORDINATE),
    [ANCHOR_B] = FIELD("anchor_b", VECTOR, "A distance joint's end on `b`, in world space.", COORDINATE),
    [LOCAL_ANCHOR_A] = FIELD("local_anchor_a", VECTOR, "In the frame of `a`, in place of `anchor`.", COORDINATE),
    [LOCAL_ANCHOR_B] = FIELD("local_anchor_b", VECTOR, "In the frame of `b`, in place of an anchor.", COORDINATE),
    [AXIS] = FIELD("axis", VECTOR, "In world space, at creation. Of any length but 0.", COORDINATE),
    [START_VALUE] = FIELD("start_value", NUMBER, "A hinge's, slider's or ball's coordinate at creation.",
                          WITHIN(TUM_MAX_SIZE), .fallback = "0"),
    [JOINT_A] = FIELD("joint_a", ID, "A gear's first joint, which may come earlier in the same list."),
    [JOINT_B] = FIELD("joint_b", ID, "Its second."),
    [RATIO] = FIELD("ratio", NUMBER, "A gear holds its first coordinate at this times its second, plus `offset`.",
                    WITHIN(1e6), .fallback = "1"),
    [OFFSET] = FIELD("offset", NUMBER, "Of a gear. By default, what makes it hold as it is made.", WITHIN(1e18)),
};
const tum_schema tum_joint_schema = {.name = "Joint", TUM_FIELDS(fixed_fields), .more = &tum_joint_keys};

void tum_joint_builder_begin(tum_joint_builder *builder, tum_joint_def def) {
    if (def.name) def.name = tum_name_copy(&builder->name, tum_text_of(def.name));
    if (def.owner) def.owner = tum_name_copy(&builder->owner, tum_text_of(def.owner));
    builder->def = def;
    builder->lacks_target = false;
    builder->order = (tum_joint_order){0};
}

static uint32_t strength_key(const tum_joint_def *def) { return tum_joint_turns(def->type) ? MAX_TORQUE : MAX_FORCE; }

static uint32_t cap_key(const tum_joint_def *def) {
    return tum_joint_turns(def->type) ? SPRING_MAX_TORQUE : SPRING_MAX_FORCE;
}

static bool edit_limits(const tum_value *value, const tum_path *path, tum_joint_options *options, tum_fault *fault) {
    double ends[2] = {0, 0};
    if (value->object && !tum_read_tuple(&fields[LIMITS], value, 2, path, ends, fault)) return false;
    if (ends[0] > ends[1]) return tum_refuse_value(fault, path, value->object, "[low, high], and these are reversed");
    options->has_limits = value->object;
    options->low = (float)ends[0];
    options->high = (float)ends[1];
    return true;
}

static bool read_motor(const msgpack_object *map, const tum_path *path, const tum_joint_def *def, tum_value *motor,
                       tum_fault *fault) {
    if (!tum_read_map(&motor_schema, map, path, motor, fault)) return false;
    uint32_t right = strength_key(def);
    uint32_t wrong = right == MAX_FORCE ? MAX_TORQUE : MAX_FORCE;
    if (motor[wrong].object)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, motor_fields[wrong].name),
                             "a %s has %s in its place", type_names[def->type], motor_fields[right].name);
    tum_field spin = {.type = TUM_FIELD_NUMBER, WITHIN(TUM_MAX_SPIN)};
    return !tum_joint_turns(def->type) || !motor[SPEED].object ||
           tum_read_value(&spin, motor[SPEED].object, TUM_AT_KEY(path, "speed"), &motor[SPEED], fault);
}

static bool read_spring(const msgpack_object *map, const tum_path *path, const tum_joint_def *def, tum_value *spring,
                        tum_fault *fault) {
    if (!tum_read_map(&spring_schema, map, path, spring, fault)) return false;
    uint32_t right = cap_key(def);
    uint32_t wrong = right == SPRING_MAX_FORCE ? SPRING_MAX_TORQUE : SPRING_MAX_FORCE;
    if (spring[wrong].object)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, spring_fields[wrong].name),
                             "a %s has %s in its place", type_names[def->type], spring_fields[right].name);
    uint32_t gain = spring[STIFFNESS].object ? STIFFNESS : DAMPING;
    if (spring[gain].object && (spring[HERTZ].object || spring[DAMPING_RATIO].object))
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, spring_fields[gain].name),
                             "give stiffness and damping, or hertz and damping_ratio, not some of each");
    return true;
}

static void note_speed(tum_joint_order *order, const tum_value *speed) {
    order->has_speed = speed->object;
    order->speed = (float)speed->number;
}

static void note_target(tum_joint_order *order, const tum_value *target) {
    order->has_target = target->object;
    order->target = (float)target->number;
}

static bool edit_motor(const tum_value *value, const tum_path *path, tum_joint_builder *builder, tum_fault *fault) {
    tum_joint_def *def = &builder->def;
    tum_value motor[MOTOR_KEYS];
    if (!read_motor(value->object, path, def, motor, fault)) return false;
    tum_joint_options *options = &def->options;
    if (!options->has_motor || !value->object) {
        options->motor_speed = 0;
        options->motor_max_force = value->object ? (float)TUM_MAX_FORCE : 0;
    }
    options->has_motor = value->object;
    options->motor_speed = (float)tum_number_or(&motor[SPEED], options->motor_speed);
    options->motor_max_force = (float)tum_number_or(&motor[strength_key(def)], options->motor_max_force);
    note_speed(&builder->order, &motor[SPEED]);
    return true;
}

// A gain of the other kind replaces both of those that the spring has.
static void edit_gains(const tum_value *spring, tum_joint_options *options) {
    bool names_servo = spring[STIFFNESS].object || spring[DAMPING].object;
    bool names_frequency = spring[HERTZ].object || spring[DAMPING_RATIO].object;
    if (options->is_servo ? names_frequency : names_servo) {
        options->is_servo = names_servo;
        options->spring_hertz = names_servo ? 0 : 1;
        options->spring_damping_ratio = 0;
        options->spring_stiffness = 0;
        options->spring_damping = 0;
    }
    options->spring_hertz = (float)tum_number_or(&spring[HERTZ], options->spring_hertz);
    options->spring_damping_ratio = (float)tum_number_or(&spring[DAMPING_RATIO], options->spring_damping_ratio);
    options->spring_stiffness = (float)tum_number_or(&spring[STIFFNESS], options->spring_stiffness);
    options->spring_damping = (float)tum_number_or(&spring[DAMPING], options->spring_damping);
}

static bool edit_spring(const tum_value *value, const tum_path *path, tum_joint_builder *builder, tum_fault *fault) {
    tum_value spring[SPRING_KEYS];
    if (!read_spring(value->object, path, &builder->def, spring, fault)) return false;
    tum_joint_options *options = &builder->def.options;
    if (!options->has_spring || !value->object) {
        options->spring_hertz = value->object ? 1 : 0;
        options->spring_damping_ratio = 0;
        options->spring_target = 0;
        options->is_servo = false;
        options->spring_stiffness = 0;
        options->spring_damping = 0;
        options->has_spring_cap = false;
        options->spring_max_force = 0;
        builder->lacks_target = value->object && !spring[TARGET].object;
    }
    options->has_spring = value->object;
    options->has_spring_target = value->object;
    edit_gains(spring, options);
    const tum_value *cap = &spring[cap_key(&builder->def)];
    if (cap->object) {
        options->has_spring_cap = cap->number < TUM_MAX_FORCE / 2;
        options->spring_max_force = options->has_spring_cap ? (float)cap->number : 0;
    }
    options->spring_target = (float)tum_number_or(&spring[TARGET], options->spring_target);
    note_target(&builder->order, &spring[TARGET]);
    return true;
}

// An absent value restores the default.
static bool edit_key(uint32_t key, const tum_value *value, const tum_path *path, tum_joint_builder *builder,
                     tum_fault *fault) {
    tum_joint_def *def = &builder->def;
    switch (key) {
    case NAME: def->name = value->object ? tum_name_copy(&builder->name, value->text) : NULL; break;
    case OWNER: def->owner = value->object ? tum_name_copy(&builder->owner, value->text) : NULL; break;
    case LIMITS: return edit_limits(value, path, &def->options, fault);
    case SWING_LIMIT:
        def->options.has_swing_limit = value->object;
        def->options.swing_limit = (float)value->number;
        break;
    case MOTOR: return edit_motor(value, path, builder, fault);
    case SPRING: return edit_spring(value, path, builder, fault);
    case BREAK_FORCE: def->options.break_force = (float)value->number; break;
    case BREAK_TORQUE: def->options.break_torque = (float)value->number; break;
    default: def->options.collide = value->flag;
    }
    return true;
}

bool tum_edit_joint(const tum_value *values, uint64_t cleared, const tum_path *path, tum_joint_builder *builder,
                    tum_fault *fault) {
    for (uint32_t key = 0; key < KEYS; key++)
        if ((values[key].object || cleared >> key & 1) &&
            !edit_key(key, &values[key], TUM_AT_KEY(path, fields[key].name), builder, fault))
            return false;
    return true;
}

static bool refuse_player(const char *key, tum_fault *fault) {
    return tum_refuse(fault, TUM_CODE_FORBIDDEN,
                      "%s: a player may set only the speed of a joint's motor and the target of its spring", key);
}

static bool leaves_alone(const tum_value *value, float present) {
    return !value->object || (float)value->number == present;
}

bool tum_read_joint_order(const tum_value *values, tum_joint_builder *builder, tum_fault *fault) {
    const tum_joint_options *options = &builder->def.options;
    for (uint32_t key = 0; key < KEYS; key++)
        if (values[key].object && !(key == MOTOR && options->has_motor) && !(key == SPRING && options->has_spring))
            return refuse_player(fields[key].name, fault);
    tum_value motor[MOTOR_KEYS];
    tum_value spring[SPRING_KEYS];
    if (!read_motor(values[MOTOR].object, TUM_AT_KEY(NULL, "motor"), &builder->def, motor, fault) ||
        !read_spring(values[SPRING].object, TUM_AT_KEY(NULL, "spring"), &builder->def, spring, fault))
        return false;
    if (!leaves_alone(&motor[strength_key(&builder->def)], options->motor_max_force))
        return refuse_player("motor", fault);
    if (!leaves_alone(&spring[HERTZ], options->spring_hertz) ||
        !leaves_alone(&spring[DAMPING_RATIO], options->spring_damping_ratio) ||
        !leaves_alone(&spring[STIFFNESS], options->spring_stiffness) ||
        !leaves_alone(&spring[DAMPING], options->spring_damping) ||
        !leaves_alone(&spring[cap_key(&builder->def)],
                      options->has_spring_cap ? options->spring_max_force : (float)TUM_MAX_FORCE))
        return refuse_player("spring", fault);
    note_speed(&builder->order, &motor[SPEED]);
    note_target(&builder->order, &spring[TARGET]);
    return true;
}

// A gear has joints and a ratio where the others have bodies, anchors and an axis.
static bool check_keys_suit_type(const tum_value *values, const tum_path *path, tum_fault *fault) {
    bool is_gear = values[TYPE].integer == TUM_GEAR;
    for (uint32_t key = BODY_A; key < FIXED_KEYS; key++) {
        const tum_field *field = &fixed_fields[key];
        bool is_needed = is_gear ? key == JOINT_A || key == JOINT_B : key == BODY_A;
        if (is_needed && !values[key].object)
            return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, field->name), "missing; want %s",
                                 tum_field_allows(field).text);
        if (values[key].object && is_gear != (key >= JOINT_A))
            return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_KEY(path, field->name), "%s",
                                 is_gear ? "a gear has joint_a and joint_b, and no bodies, anchors or axis"
                                         : "only a gear has one");
    }
    return true;
}

static bool read_gear(tum_call *call, const tum_value *values, const tum_path *path, const tum_name_map *earlier,
                      tum_joint_def *def) {
    for (uint32_t key = JOINT_A; key <= JOINT_B; key++) {
        tum_text name = values[key].text;
        tum_id id = name.size ? tum_joint_named(call->instance->world, TUM_NAME(name)) : (tum_id)values[key].integer;
        if (!id && name.size && earlier) id = tum_name_map_get(earlier, name, 0);
        if (!id) return tum_refuse_unknown(call, "joint", &values[key], TUM_AT_KEY(path, fixed_fields[key].name));
        *(key == JOINT_A ? &def->joint_a : &def->joint_b) = id;
    }
    def->ratio = tum_number_or(&values[RATIO], 1);
    def->has_offset = values[OFFSET].object;
    def->offset = values[OFFSET].number;
    return true;
}

bool tum_read_joint(tum_call *call, const msgpack_object *definition, const tum_path *path,
                    tum_joint_builder *builder) {
    return tum_read_joint_after(call, definition, path, NULL, builder);
}

bool tum_read_joint_after(tum_call *call, const msgpack_object *definition, const tum_path *path,
                          const tum_name_map *earlier, tum_joint_builder *builder) {
    tum_value values[FIXED_KEYS + KEYS];
    if (!tum_read_map(&tum_joint_schema, definition, path, values, call->fault) ||
        !check_keys_suit_type(values, path, call->fault))
        return false;
    tum_joint_builder_begin(builder, (tum_joint_def){
                                         .type = (tum_joint_type)values[TYPE].integer,
                                         .has_anchor = values[ANCHOR].object,
                                         .anchor = tum_dv3_in(&values[ANCHOR]),
                                         .has_anchor_b = values[ANCHOR_B].object,
                                         .anchor_b = tum_dv3_in(&values[ANCHOR_B]),
                                         .has_local_anchor_a = values[LOCAL_ANCHOR_A].object,
                                         .local_anchor_a = tum_dv3_in(&values[LOCAL_ANCHOR_A]),
                                         .has_local_anchor_b = values[LOCAL_ANCHOR_B].object,
                                         .local_anchor_b = tum_dv3_in(&values[LOCAL_ANCHOR_B]),
                                         .has_axis = values[AXIS].object,
                                         .start_value = values[START_VALUE].number,
                                     });
    tum_joint_def *def = &builder->def;
    if (def->type == TUM_GEAR)
        return read_gear(call, values, path, earlier, def) &&
               tum_edit_joint(values + FIXED_KEYS, 0, path, builder, call->fault);
    def->a = tum_read_body_id(call, NULL, &values[BODY_A], TUM_AT_KEY(path, "a"));
    if (!def->a) return false;
    def->b = values[BODY_B].object ? tum_read_body_id(call, NULL, &values[BODY_B], TUM_AT_KEY(path, "b")) : 0;
    if (values[BODY_B].object && !def->b) return false;
    if (def->has_axis && !tum_read_direction(&values[AXIS], TUM_AT_KEY(path, "axis"), &def->axis, call->fault))
        return false;
    return tum_edit_joint(values + FIXED_KEYS, 0, path, builder, call->fault);
}

static void put_options(tum_open_map map, const tum_joint_def *def) {
    const tum_joint_options *options = &def->options;
    if (options->has_limits) {
        tum_put_array(tum_key(map, "limits"), 2);
        tum_put_setting(map.writer, options->low);
        tum_put_setting(map.writer, options->high);
    }
    if (options->has_swing_limit) tum_put_setting(tum_key(map, "swing_limit"), options->swing_limit);
    if (options->has_motor) {
        tum_open_map motor = tum_begin_map(tum_key(map, "motor"));
        tum_put_setting(tum_key(motor, "speed"), options->motor_speed);
        tum_put_setting(tum_key(motor, motor_fields[strength_key(def)].name), options->motor_max_force);
    }
    if (options->has_spring) {
        tum_open_map spring = tum_begin_map(tum_key(map, "spring"));
        if (options->is_servo) {
            tum_put_setting(tum_key(spring, "stiffness"), options->spring_stiffness);
            tum_put_setting(tum_key(spring, "damping"), options->spring_damping);
        } else {
            tum_put_setting(tum_key(spring, "hertz"), options->spring_hertz);
            tum_put_setting(tum_key(spring, "damping_ratio"), options->spring_damping_ratio);
        }
        if (options->has_spring_cap)
            tum_put_setting(tum_key(spring, spring_fields[cap_key(def)].name), options->spring_max_force);
        tum_put_setting(tum_key(spring, "target"), options->spring_target);
    }
    if (options->break_force > 0) tum_put_setting(tum_key(map, "break_force"), options->break_force);
    if (options->break_torque > 0) tum_put_setting(tum_key(map, "break_torque"), options->break_torque);
    tum_put_bool(tum_key(map, "collide"), options->collide);
}

static void put_gear(tum_open_map map, const tum_joint_def *def) {
    tum_put_uint(tum_key(map, "joint_a"), def->joint_a);
    tum_put_uint(tum_key(map, "joint_b"), def->joint_b);
    tum_put_double(tum_key(map, "ratio"), def->ratio);
    tum_put_double(tum_key(map, "offset"), def->offset);
}

void tum_put_joint(tum_open_map map, const tum_joint_def *def) {
    tum_put_string(tum_key(map, "type"), type_names[def->type]);
    if (def->name) tum_put_string(tum_key(map, "name"), def->name);
    if (def->owner) tum_put_string(tum_key(map, "owner"), def->owner);
    if (def->type == TUM_GEAR) {
        put_gear(map, def);
        put_options(map, def);
        return;
    }
    tum_put_uint(tum_key(map, "a"), def->a);
    if (def->b) tum_put_uint(tum_key(map, "b"), def->b);
    tum_put_dv3(tum_key(map, "anchor"), def->anchor);
    if (tum_joint_has_two_anchors(def->type)) tum_put_dv3(tum_key(map, "anchor_b"), def->anchor_b);
    tum_put_dv3(tum_key(map, "local_anchor_a"), def->local_anchor_a);
    tum_put_dv3(tum_key(map, "local_anchor_b"), def->local_anchor_b);
    if (def->has_axis) tum_put_v3(tum_key(map, "axis"), def->axis);
    put_options(map, def);
}
