#include "tests/fuzz/world_harness.h"

#include <ctype.h>

#include "clients/c/params.h"
#include "protocol/scan.h"
#include "server/commands/methods.h"
#include "server/commands/preparation.h"
#include "server/storage/disk.h"

enum { MAX_COMMANDS = 64, QUERY_WORK = 1000 };

const tum_instance_config *harness_config(void) {
    static tum_instance_config config;
    if (config.shapes) return &config;
    config = (tum_instance_config){.limits = tum_default_limits(), .shapes = tum_shape_cache_create()};
    config.limits.max_bodies = config.limits.max_joints = config.limits.max_shapes = config.limits.max_forces = 48;
    return &config;
}

static void put_json(tum_writer *out, const char *json, ...) {
    va_list none;
    va_start(none, json);
    fuzz_require(tum_params_write(out, json, &none, 0, &(tum_client_error){0}));
    va_end(none);
}

static char *next_command(char *text) {
    while ((text = strchr(text, '\n')) && !islower((unsigned char)*++text)) continue;
    return text;
}

bool seed_command(const char *tour, uint32_t index, tum_writer *out) {
    size_t size;
    char *text = (char *)tum_read_file(&tum_real_disk, tour, UINT64_MAX, &size);
    fuzz_require(text && size);
    text[size - 1] = 0;
    char *line = next_command(text);
    for (; line && index; index--) line = next_command(line);
    bool exists = line;
    if (exists) {
        char *next = next_command(line), *role_name = strsep(&line, " ");
        if (next) *next = 0;
        tum_role role = TUM_ROLE_NONE;
        while (strcmp(tum_role_names[role], role_name) != 0) role++;
        tum_put_array(out, 3);
        tum_put_uint(out, role);
        tum_put_string(out, strsep(&line, " "));
        tum_put_array(out, 1);
        put_json(out, line);
    }
    free(text);
    return exists;
}

static uint32_t ticks_left;

static bool step(tum_call *call) {
    for (double ticks = tum_number_or(&call->values[TUM_STEP_TICKS], 1); ticks > 0 && ticks_left; ticks--) {
        tum_world_step(call->instance->world);
        fuzz_require(!tum_world_find_fault(call->instance->world));
        ticks_left--;
    }
    return true;
}

static void run_command(tum_instance *instance, tum_role role, const tum_method *method, const msgpack_object *params) {
    static tum_handler *const hosted[TUM_HOSTED_METHODS] = {[TUM_HOSTED_STEP] = step};
    if (!method || (method->hosted && !hosted[method->hosted])) return;
    tum_fault fault = {0};
    tum_writer reply = {0};
    tum_preparation preparation = {0};
    tum_call call = {.method = method,
                     .params = params,
                     .sender = &(tum_sender){.id = role, .role = role, .player = {"ann"}},
                     .config = instance->config,
                     .instance = instance,
                     .fault = &fault,
                     .reply = &reply,
                     .preparation = &preparation,
                     .query_work_left = role < TUM_ROLE_ADMIN ? &(uint64_t){QUERY_WORK} : NULL,
                     .hosted = hosted};
    uint64_t before = tum_instance_hash(instance);
    if (method->prepare && tum_authorise(&call)) method->prepare(&call);
    if (preparation.is_slow) tum_preparation_run(&preparation, call.sender, call.config);
    bool applied = tum_execute(&call);
    size_t length = strlen(fault.message);
    fuzz_require(applied ? tum_scan_value(reply.data, reply.size)
                         : !reply.size && fault.code && length && tum_utf8_prefix(fault.message, length) == length);
    fuzz_require((applied && method->changes) || tum_instance_hash(instance) == before);
    tum_preparation_clear(&preparation);
    tum_writer_free(&reply);
}

void run_commands(tum_instance *instance, const uint8_t *data, size_t size, uint32_t max_ticks) {
    ticks_left = max_ticks;
    msgpack_zone *zone = tum_zone_create();
    for (uint32_t count = 0; count < MAX_COMMANDS && size > 2 && data[0] == 0x93; count++) {
        // A command is [role, method, [params]]. With the role overwritten it is a notification, which tum_scan can
        // frame.
        tum_role role = (tum_role)(data[1] % (TUM_ROLE_SERVER + 1));
        uint8_t *message = tum_copy(data, size);
        message[1] = TUM_NOTIFICATION;
        tum_scanner scanner = {0};
        msgpack_object command;
        bool is_whole = tum_scan(&scanner, message, size, TUM_ADMIN_LIMITS, &(tum_fault){0}) == TUM_SCAN_DONE &&
                        tum_unpack_value(message, scanner.size, zone, &command);
        if (is_whole) {
            const msgpack_object *items = command.via.array.ptr, *params = items[2].via.array.ptr;
            run_command(instance, role, tum_find_method(tum_text_in(&items[1]), role, &(tum_fault){0}),
                        items[2].via.array.size && params->type != MSGPACK_OBJECT_NIL ? params : NULL);
        }
        free(message);
        if (!is_whole) break;
        data += scanner.size;
        size -= scanner.size;
    }
    msgpack_zone_free(zone);
}

static tum_instance *copy_by_saving(tum_instance *instance) {
    size_t size;
    void *state = tum_instance_save(instance, &size);
    tum_fault fault;
    tum_instance *copy = tum_instance_load(instance->config, state, size, &fault); // refuses what is not finite
    free(state);
    if (!copy) fprintf(stderr, "%s\n", fault.message);
    fuzz_require(copy && tum_instance_hash(copy) == tum_instance_hash(instance));
    return copy;
}

void check_reload_steps_identically(tum_instance *instance, uint32_t ticks) {
    tum_instance *copy = copy_by_saving(instance);
    for (; ticks; ticks--) {
        tum_world_step(instance->world);
        tum_world_step(copy->world);
    }
    fuzz_require(tum_instance_hash(copy) == tum_instance_hash(instance));
    tum_instance_destroy(copy);
    tum_instance_destroy(copy_by_saving(instance));
}
