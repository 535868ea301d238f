#include "clients/c/session.h"

#include "clients/c/data.h"
#include "clients/c/support.h"

static tum_text text_of(tum_data value) { return (tum_text){value.text, value.count}; }
static bool has_key(const uint8_t *map, const char *key) { return tum_data_peek(map, key).type != TUM_DATA_NIL; }

static double number_or(const uint8_t *map, const char *key, double otherwise) {
    tum_data value = tum_data_peek(map, key);
    return value.type == TUM_DATA_NIL ? otherwise : tum_data_number(&value);
}

static bool are_equal(tum_data a, tum_data b) {
    if (a.type == TUM_DATA_TEXT && b.type == TUM_DATA_TEXT)
        return a.count == b.count && !memcmp(a.text, b.text, a.count);
    if (a.type == TUM_DATA_NIL) return b.type == TUM_DATA_NIL;
    return tum_data_number(&a) == tum_data_number(&b);
}

// Copies those of the keys that `from` has. The list ends with NULL.
static void put_keys(tum_open_map to, const uint8_t *from, const char *const *keys) {
    for (; *keys; keys++) {
        const uint8_t *value = tum_data_find(from, *keys);
        if (value) tum_put_raw(tum_key(to, *keys), value, tum_data_size(value));
    }
}

void tum_session_set_text(char **text, tum_data value) {
    char *copy = NULL;
    if (value.type == TUM_DATA_TEXT) copy = memcpy(tum_client_alloc(value.count + 1, 1), value.text, value.count);
    free(*text);
    *text = copy;
}

void tum_session_drop_held_inputs(tum_session *session) { tum_commands_fail(&session->held, NULL); }

void tum_session_leave_world(tum_session *session) {
    session->is_in_no_world = true;
    tum_writer_free(&session->subscription);
    tum_session_drop_held_inputs(session);
}

void tum_session_free(tum_session *session) {
    tum_session_leave_world(session);
    free(session->token);
    free(session->ticket);
    free(session->world);
}

// Removes the held input that this one replaces. Returns whether it may replace another too: one that gives a name
// where this gives an id, or the reverse.
static bool remove_replaced(tum_session *session, const tum_command *input) {
    const char *target_key = tum_command_is(input, "joint.set") ? "joint" : "body";
    tum_data target = tum_data_peek(input->params, target_key);
    tum_data key = tum_data_peek(input->params, "key");
    if (tum_command_is(input, "body.force") && key.type == TUM_DATA_NIL) return false;

    bool may_have_alias = false;
    for (size_t left = session->held.count; left; left--) {
        tum_command *held = tum_commands_pop(&session->held);
        if (tum_command_is(held, input->method) && are_equal(key, tum_data_peek(held->params, "key"))) {
            tum_data held_target = tum_data_peek(held->params, target_key);
            may_have_alias |= (held_target.type == TUM_DATA_TEXT) != (target.type == TUM_DATA_TEXT);
            if (are_equal(target, held_target)) {
                free(held);
                continue;
            }
        }
        tum_commands_push(&session->held, held);
    }
    return may_have_alias;
}

// Frees `params`.
static void keep_input(tum_session *session, const char *method, tum_writer *params) {
    tum_command held = {.method = method, .params = params->data, .params_size = params->size};
    tum_commands_push(&session->held, tum_command_copy(&held));
    tum_writer_free(params);
    if (session->held.count > TUM_MAX_HELD_INPUTS) free(tum_commands_pop(&session->held));
}

// An input that isn't held still ends the one before it. If that went by the body's other name it can't be found here,
// so a zero input is kept, to end it again after both have been sent.
static void note_input(tum_session *session, const tum_command *input, bool is_held) {
    static const char *const naming_keys[] = {"body", "joint", "key", NULL};
    static const char *const holding_keys[] = {"force",    "torque",    "local_point", "spring",   "frame",
                                               "velocity", "yaw",       "motor",       "throttle", "brake",
                                               "steer",    "handbrake", "ticks",       NULL};
    if (!remove_replaced(session, input) && !is_held) return;

    tum_writer params = {0};
    tum_open_map map = tum_begin_map(&params);
    put_keys(map, input->params, naming_keys);
    if (is_held) put_keys(map, input->params, holding_keys);
    keep_input(session, input->method, &params);
}

// Removes the held `joint.drive` of this column and these joints. Returns whether the column is held for other lists.
static bool remove_replaced_column(tum_session *session, const uint8_t *joints, const char *column) {
    size_t size = tum_data_size(joints);
    bool has_others = false;
    for (size_t left = session->held.count; left; left--) {
        tum_command *held = tum_commands_pop(&session->held);
        if (tum_command_is(held, "joint.drive") && has_key(held->params, column)) {
            const uint8_t *held_joints = tum_data_find(held->params, "joints");
            if (tum_data_size(held_joints) == size && !memcmp(held_joints, joints, size)) {
                free(held);
                continue;
            }
            has_others = true;
        }
        tum_commands_push(&session->held, held);
    }
    return has_others;
}

// Holds one column of a `joint.drive`. Lists of joints that overlap come out right by being sent in order. An effort
// that isn't held still ends its joints' part of other lists, so zeros are kept to end it again.
static void note_column(tum_session *session, const uint8_t *drive, const char *column, bool is_held) {
    tum_data joints = tum_data_peek(drive, "joints");
    if (joints.type != TUM_DATA_LIST || !has_key(drive, column)) return;
    if (!remove_replaced_column(session, tum_data_find(drive, "joints"), column) && !is_held) return;

    tum_writer params = {0};
    tum_open_map map = tum_begin_map(&params);
    put_keys(map, drive, (const char *const[]){"joints", is_held ? column : NULL, NULL});
    if (!is_held) {
        tum_put_array(tum_key(map, column), joints.count);
        for (uint32_t i = 0; i < joints.count; i++) tum_put_uint(&params, 0);
    }
    tum_put_uint(tum_key(map, "ticks"), is_held ? 0 : 1);
    keep_input(session, "joint.drive", &params);
}

static void note_subscription(tum_session *session, const uint8_t *params) {
    static const char *const keys[] = {"rate",    "format", "area",    "budget", "window",
                                       "precise", "bodies", "predict", NULL};
    session->subscription.size = 0;
    put_keys(tum_begin_map(&session->subscription), params, keys);
}

static void note_join(tum_session *session, const uint8_t *params) {
    tum_data name = tum_data_peek(params, "name");
    tum_data avatar = tum_data_peek(params, "avatar");
    if (session->is_in_no_world) tum_session_drop_held_inputs(session);
    if (name.type == TUM_DATA_TEXT) {
        if (!tum_text_is(text_of(name), session->world ? session->world : "main"))
            tum_session_drop_held_inputs(session);
        tum_session_set_text(&session->world, name);
    }
    tum_writer_free(&session->subscription);
    session->wants_avatar = tum_data_bool(&avatar);
    session->is_in_no_world = false;
}

// Reads one `[method, params]` of a batch. Returns false if it has another form.
static bool read_call(const uint8_t *call, tum_data *method, const uint8_t **params) {
    tum_data pair;
    const uint8_t *at = tum_data_read_head(call, &pair);
    if (pair.type != TUM_DATA_LIST || pair.count != 2) return false;
    *params = tum_data_read_head(at, method);
    return method->type == TUM_DATA_TEXT;
}

// Gives the number of a batch's calls, and where the first one is.
static uint32_t find_calls(const uint8_t *params, const uint8_t **first) {
    tum_data calls = {0};
    *first = tum_data_find(params, "calls");
    if (*first) *first = tum_data_read_head(*first, &calls);
    return calls.type == TUM_DATA_LIST ? calls.count : 0;
}

static void note_batch(tum_session *session, const uint8_t *params, const tum_data *results) {
    const uint8_t *call;
    uint32_t count = find_calls(params, &call);
    for (uint32_t i = 0; i < count; i++) {
        tum_data name;
        char *method = NULL;
        tum_command inner = {0};
        bool is_refused = tum_data_at(tum_data_at(results, i), 0);
        if (!is_refused && read_call(call, &name, &inner.params)) tum_session_set_text(&method, name);
        inner.method = method;
        if (method && !tum_command_is(&inner, "batch")) tum_session_note(session, &inner, NULL);
        free(method);
        call += tum_data_size(call);
    }
}

void tum_session_note(tum_session *session, const tum_command *command, const tum_data *result) {
    const uint8_t *params = command->params;
    if (tum_command_is(command, "body.force")) {
        // A `point` was where the body was then, so it would now be another spot on the body.
        note_input(session, command, number_or(params, "ticks", 1) == 0 && !has_key(params, "point"));
    } else if (tum_command_is(command, "character.move") || tum_command_is(command, "vehicle.drive")) {
        note_input(session, command, number_or(params, "ticks", 0) == 0);
    } else if (tum_command_is(command, "joint.set")) {
        // An admin's speed is part of the world.
        const uint8_t *motor = tum_data_find(params, "motor");
        if (!session->is_admin && motor && has_key(motor, "speed")) note_input(session, command, true);
    } else if (tum_command_is(command, "joint.drive")) {
        note_column(session, params, "effort", number_or(params, "ticks", 1) == 0);
        if (!session->is_admin) note_column(session, params, "speed", true);
    } else if (tum_command_is(command, "subscribe")) {
        note_subscription(session, params);
    } else if (tum_command_is(command, "unsubscribe")) {
        tum_writer_free(&session->subscription);
    } else if (tum_command_is(command, "world.join")) {
        note_join(session, params);
    } else if (tum_command_is(command, "world.reset")) {
        tum_session_drop_held_inputs(session);
    } else if (tum_command_is(command, "hello") && has_key(params, "token")) {
        const char *role = tum_data_text(tum_data_get(result, "role"));
        if (role) session->is_admin = !strcmp(role, "admin");
        tum_session_set_text(&session->token, tum_data_peek(params, "token"));
    } else if (tum_command_is(command, "batch")) {
        note_batch(session, params, tum_data_get(result, "results"));
    }
}

// Copies a value, with the new id for the old wherever a body is named. Returns the address after the value.
static const uint8_t *put_with_id(tum_writer *out, const uint8_t *value, bool names_bodies, uint32_t old_id,
                                  uint32_t new_id) {
    tum_data head;
    const uint8_t *at = tum_data_read_head(value, &head);
    if (names_bodies && tum_data_number(&head) == old_id)
        tum_put_uint(out, new_id);
    else
        tum_put_raw(out, value, (size_t)(at - value));

    for (size_t i = 0; i < tum_data_children(&head); i++) {
        if (head.type != TUM_DATA_MAP || i % 2) {
            at = put_with_id(out, at, names_bodies, old_id, new_id);
            continue;
        }
        tum_data key;
        tum_data_read_head(at, &key);
        tum_text name = key.type == TUM_DATA_TEXT ? text_of(key) : tum_text_of("");
        names_bodies = tum_text_is(name, "body") || tum_text_is(name, "follow") || tum_text_is(name, "precise");
        at = put_with_id(out, at, false, old_id, new_id);
    }
    return at;
}

static void replace_in_inputs(tum_command_queue *queue, uint32_t old_id, uint32_t new_id) {
    for (size_t left = queue->count; left; left--) {
        tum_command *command = tum_commands_pop(queue);
        if (tum_command_is(command, "body.force") || tum_command_is(command, "body.impulse") ||
            tum_command_is(command, "character.move") || tum_command_is(command, "vehicle.drive")) {
            tum_command *old = command;
            tum_writer params = {0};
            put_with_id(&params, old->params, false, old_id, new_id);
            old->params = params.data;
            old->params_size = params.size;
            command = tum_command_copy(old);
            tum_writer_free(&params);
            free(old);
        }
        tum_commands_push(queue, command);
    }
}

void tum_session_replace_avatar(tum_session *session, tum_command_queue *waiting, uint32_t old_id, uint32_t new_id) {
    replace_in_inputs(&session->held, old_id, new_id);
    replace_in_inputs(waiting, old_id, new_id);
    tum_writer params = {0};
    if (session->subscription.size) put_with_id(&params, session->subscription.data, false, old_id, new_id);
    tum_writer_free(&session->subscription);
    session->subscription = params;
}

bool tum_is_passing_force(const tum_command *command) {
    return command->seq && tum_command_is(command, "body.force") && !has_key(command->params, "key") &&
           number_or(command->params, "ticks", 1) != 0;
}

bool tum_is_cluster_method(const char *method) {
    static const char *const methods[] = {"hello",     "world.list", "world.create", "world.destroy", "world.move",
                                          "node.list", "node.drain", "client.list",  "client.kick"};
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        if (!strcmp(method, methods[i])) return true;
    return false;
}

tum_data tum_command_world(const tum_command *command) {
    tum_data world = tum_data_peek(command->params, "world");
    if (world.type != TUM_DATA_NIL || !tum_command_is(command, "batch")) return world;

    // A batch may instead name the same world in every call.
    const uint8_t *call, *params;
    tum_data method;
    if (!find_calls(command->params, &call) || !read_call(call, &method, &params)) return world;
    return tum_data_peek(params, "world");
}
