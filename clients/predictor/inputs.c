#include "clients/predictor/inputs.h"

#include "clients/c/data.h"
#include "core/base/table.h"
#include "core/world/subset.h"

enum { MAX_INPUTS = 4096 };

// ---- Reading params

typedef char name_buffer[TUM_MAX_NAME_BYTES + 1];

static bool has_key(const uint8_t *map, const char *key) { return tum_data_peek(map, key).type != TUM_DATA_NIL; }

static double number_or(const uint8_t *map, const char *key, double otherwise) {
    tum_data value = tum_data_peek(map, key);
    return value.type == TUM_DATA_NIL ? otherwise : tum_data_number(&value);
}

static uint32_t ticks_or(const uint8_t *map, uint32_t otherwise) {
    double ticks = number_or(map, "ticks", otherwise);
    return ticks >= 0 && ticks <= UINT32_MAX ? (uint32_t)ticks : otherwise;
}

// Reads a list of exactly `count` numbers, or gives NaN, which the world refuses.
static void read_numbers(const uint8_t *list, double *numbers, uint32_t count) {
    tum_data item;
    const uint8_t *at = tum_data_read_head(list, &item);
    bool is_sound = item.type == TUM_DATA_LIST && item.count == count;
    for (uint32_t i = 0; i < count; i++) {
        if (is_sound) at = tum_data_read_head(at, &item);
        numbers[i] = is_sound ? tum_data_number(&item) : NAN;
    }
}

// Zero if it is absent.
static dv3 vector_in(const uint8_t *map, const char *key) {
    double xyz[3] = {0};
    if (has_key(map, key)) read_numbers(tum_data_find(map, key), xyz, 3);
    return (dv3){xyz[0], xyz[1], xyz[2]};
}

static const char *name_of(tum_data value, name_buffer name) {
    if (value.type != TUM_DATA_TEXT || value.count > TUM_MAX_NAME_BYTES) return NULL;
    memcpy(name, value.text, value.count);
    name[value.count] = 0;
    return name;
}

static tum_id id_of(const tum_world *world, tum_data value, tum_id (*named)(const tum_world *, const char *)) {
    name_buffer name;
    if (name_of(value, name)) return named(world, name);
    int64_t id = tum_data_integer(&value);
    return id > 0 && id <= UINT32_MAX ? (tum_id)id : 0;
}

// ---- The methods. In a partial state, only what the player owns has an owner.

typedef struct {
    tum_world *world;
    const uint8_t *params;
    uint64_t at_tick;
    bool capped;
} command;

static void submit(const command *call, tum_push push) {
    push.body = id_of(call->world, tum_data_peek(call->params, "body"), tum_body_named);
    push.sender = TUM_SUBSET_SENDER;
    push.capped = call->capped;
    push.at_tick = call->at_tick;
    tum_body_entry entry;
    if (tum_body_identify(call->world, push.body, &entry) && (entry.owner || !call->capped))
        tum_world_push(call->world, &push, &(tum_error){0});
}

static void submit_at_point(const command *call, tum_push push, const char *linear, const char *angular) {
    push.linear = v3_from(vector_in(call->params, linear));
    push.angular = v3_from(vector_in(call->params, angular));
    if (has_key(call->params, "point")) push.place = TUM_AT_WORLD_POINT;
    if (has_key(call->params, "local_point")) push.place = TUM_AT_LOCAL_POINT;
    push.point = vector_in(call->params, push.place == TUM_AT_WORLD_POINT ? "point" : "local_point");
    name_buffer frame;
    push.local_frame = tum_same_text(name_of(tum_data_peek(call->params, "frame"), frame), "local");
    submit(call, push);
}

static void force(const command *call) {
    name_buffer key;
    tum_push push = {.type = TUM_PUSH_FORCE,
                     .ticks = ticks_or(call->params, 1),
                     .key = name_of(tum_data_peek(call->params, "key"), key)};
    if (has_key(call->params, "spring")) {
        const uint8_t *spring = tum_data_find(call->params, "spring");
        push.spring = (tum_point_spring){.target = vector_in(spring, "target"),
                                         .hertz = (float)number_or(spring, "hertz", 2),
                                         .max_stretch = (float)number_or(spring, "max_stretch", TUM_MAX_COORDINATE)};
    }
    submit_at_point(call, push, "force", "torque");
}

static void impulse(const command *call) {
    submit_at_point(call, (tum_push){.type = TUM_PUSH_IMPULSE}, "impulse", "angular_impulse");
}

static void walk(const command *call) {
    submit(call, (tum_push){.type = TUM_PUSH_WALK,
                            .ticks = ticks_or(call->params, 0),
                            .linear = v3_from(vector_in(call->params, "velocity")),
                            .has_yaw = has_key(call->params, "yaw"),
                            .yaw = (float)number_or(call->params, "yaw", 0),
                            .jump = (float)number_or(call->params, "jump", 0)});
}

static void drive(const command *call) {
    tum_data handbrake = tum_data_peek(call->params, "handbrake");
    tum_controls controls = {
        .throttle = (float)number_or(call->params, "throttle", 0),
        .steer = (float)number_or(call->params, "steer", 0),
        .brake = (float)number_or(call->params, "brake", 0),
        .handbrake =
            (float)(handbrake.type == TUM_DATA_BOOL ? handbrake.flag : number_or(call->params, "handbrake", 0))};
    submit(call, (tum_push){.type = TUM_PUSH_DRIVE, .ticks = ticks_or(call->params, 0), .controls = controls});
}

// One number of a column of `joint.drive`. NULL if there is no such column.
static const float *column_item(const uint8_t **cursor, float *number) {
    if (!*cursor) return NULL;
    tum_data item;
    *cursor = tum_data_read_head(*cursor, &item);
    *number = (float)tum_data_number(&item);
    return number;
}

// A joint at a time, since some of the list may not be among the predicted.
static void drive_joints(const command *call) {
    enum { COLUMNS = 3 };
    static const char *const keys[COLUMNS] = {"effort", "speed", "target"};
    tum_data joints, item;
    if (tum_data_peek(call->params, "joints").type != TUM_DATA_LIST) return;
    const uint8_t *next_joint = tum_data_read_head(tum_data_find(call->params, "joints"), &joints);
    const uint8_t *columns[COLUMNS] = {0};
    for (int i = 0; i < COLUMNS; i++) {
        if (!has_key(call->params, keys[i])) continue;
        columns[i] = tum_data_read_head(tum_data_find(call->params, keys[i]), &item);
        if (item.type != TUM_DATA_LIST || item.count != joints.count) return;
    }

    for (uint32_t i = 0; i < joints.count; i++) {
        next_joint = tum_data_read_head(next_joint, &item);
        tum_id id = id_of(call->world, item, tum_joint_named);
        float numbers[COLUMNS];
        tum_joint_command order = {.joints = &id,
                                   .count = 1,
                                   .effort = column_item(&columns[0], &numbers[0]),
                                   .speed = column_item(&columns[1], &numbers[1]),
                                   .target = column_item(&columns[2], &numbers[2]),
                                   .sender = TUM_SUBSET_SENDER,
                                   .capped = call->capped,
                                   .at_tick = call->at_tick,
                                   .ticks = ticks_or(call->params, 1)};
        tum_joint_facts facts;
        if (tum_joint_examine(call->world, id, &facts) && (facts.def.owner || !call->capped))
            tum_world_drive_joints(call->world, &order, &(tum_error){0});
    }
}

static const struct {
    const char *name;
    void (*apply)(const command *call);
} METHODS[] = {{"body.force", force},
               {"body.impulse", impulse},
               {"character.move", walk},
               {"vehicle.drive", drive},
               {"joint.drive", drive_joints}};

uint32_t tum_input_method(const char *method) {
    for (uint32_t i = 0; i < TUM_COUNT_OF(METHODS); i++)
        if (!strcmp(METHODS[i].name, method)) return i;
    return TUM_NONE;
}

// ---- The list

void tum_add_input(tum_inputs *inputs, tum_input input, const uint8_t *params) {
    assert(input.method < TUM_COUNT_OF(METHODS));
    if (inputs->count == MAX_INPUTS) tum_drop_inputs(inputs, inputs->items[0].seq);
    input.params = tum_copy(params, tum_data_size(params));
    array_push(inputs, input);
}

const tum_input *tum_find_input(const tum_inputs *inputs, uint64_t seq) {
    for (uint32_t i = 0; i < inputs->count; i++)
        if (inputs->items[i].seq == seq) return &inputs->items[i];
    return NULL;
}

void tum_drop_inputs(tum_inputs *inputs, uint64_t seq) {
    uint32_t dropped = 0;
    while (dropped < inputs->count && inputs->items[dropped].seq <= seq) free(inputs->items[dropped++].params);
    inputs->count -= dropped;
    if (dropped) memmove(inputs->items, inputs->items + dropped, inputs->count * sizeof *inputs->items);
}

void tum_apply_inputs(tum_inputs *inputs, tum_world *world, bool capped) {
    for (uint32_t i = 0; i < inputs->count; i++) {
        tum_input *input = &inputs->items[i];
        if (input->is_applied || input->tick > tum_world_tick(world) + 1) continue;
        input->is_applied = true;
        double at_tick = fmin(fmax(number_or(input->params, "at_tick", 0), 0), 0x1p53);
        METHODS[input->method].apply(
            &(command){.world = world, .params = input->params, .at_tick = (uint64_t)at_tick, .capped = capped});
    }
}
