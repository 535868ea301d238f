// Whatever valid commands do to a world, it can be saved and loaded, the copy goes on with the same bits, and no
// number that a client can read is NaN or infinite.
//
// SEEDS=FIRST,COUNT runs other seeds, and TRACE=1 prints each command.
#include <inttypes.h>

#include "server/commands/methods.h"
#include "tests/server/commands/random_params.h"
#include "tests/testing.h"

enum { COMMANDS = 80, TRIES = 20, MOST_ITEMS = 40 };

// The first world is never saved. The second is loaded afresh after every command. The third is loaded or copied now
// and then, so that what a save loses has time to show, and uses the other SIMD path.
enum { ORIGINAL, LATEST_COPY, OLDER_COPY, WORLDS };

typedef struct {
    uint64_t number;
    param_source source;
    tum_instance_config configs[WORLDS];
    tum_instance *instances[WORLDS];
    uint32_t applied, steps_with_contacts;
} trial;

static uint32_t group_moves; // in all trials

#define REQUIRE(run, condition, what)                                                                                  \
    do {                                                                                                               \
        if (!(condition)) fail_msg("seed %" PRIu64 ", after %u commands: %s", (run)->number, (run)->applied, what);    \
    } while (0)

static bool is_finite(const msgpack_object *value) {
    if (value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64) return isfinite(value->via.f64);
    bool finite = true;
    for (uint32_t i = 0; value->type == MSGPACK_OBJECT_ARRAY && i < value->via.array.size; i++)
        finite &= is_finite(&value->via.array.ptr[i]);
    for (uint32_t i = 0; value->type == MSGPACK_OBJECT_MAP && i < value->via.map.size; i++)
        finite &= is_finite(&value->via.map.ptr[i].val);
    return finite;
}

static msgpack_unpacked unpack(const tum_writer *bytes) {
    msgpack_unpacked value;
    msgpack_unpacked_init(&value);
    assert_int_equal(msgpack_unpack_next(&value, (const char *)bytes->data, bytes->size, NULL), MSGPACK_UNPACK_SUCCESS);
    return value;
}

static void trace(const char *what, const msgpack_object *value) {
    if (!getenv("TRACE")) return;
    printf("%s ", what);
    msgpack_object_print(stdout, *value);
    puts("");
}

static bool execute(tum_instance *instance, const tum_sender *sender, const tum_method *method,
                    const msgpack_object *params, tum_writer *reply) {
    return tum_execute(&(tum_call){.method = method,
                                   .params = params,
                                   .sender = sender,
                                   .config = instance->config,
                                   .instance = instance,
                                   .fault = &(tum_fault){0},
                                   .reply = reply});
}

// Returns whether it was applied. The copies must answer alike.
static bool send_to_all(trial *run, const tum_sender *sender, const tum_method *method, const tum_writer *bytes) {
    msgpack_unpacked params = unpack(bytes);
    tum_writer reply = {0};
    bool applied = execute(run->instances[ORIGINAL], sender, method, &params.data, &reply);
    if (applied) {
        msgpack_unpacked result = unpack(&reply);
        if (method->changes || !is_finite(&result.data)) trace(method->name, &params.data);
        if (!is_finite(&result.data)) trace("gives", &result.data);
        REQUIRE(run, is_finite(&result.data), "a result is not finite");
        msgpack_unpacked_destroy(&result);
    }
    for (int copy = LATEST_COPY; applied && copy < WORLDS; copy++) {
        tum_writer other = {0};
        REQUIRE(run, execute(run->instances[copy], sender, method, &params.data, &other), "a copy refuses a command");
        if (other.size != reply.size || memcmp(other.data, reply.data, reply.size) != 0) {
            trace(method->name, &params.data);
            REQUIRE(run, false, "a copy answers otherwise");
        }
        tum_writer_free(&other);
    }
    tum_writer_free(&reply);
    msgpack_unpacked_destroy(&params);
    return applied;
}

// Seeds from this one on favour gears, servos and the commands that drive them.
enum { FIRST_MECHANISM_SEED = 1000000, MECHANISM_SEEDS = 6 };
static uint32_t drives_applied, gears_read;

static const tum_method *random_method(param_source *source, bool favours_groups) {
    static const tum_method *const common[] = {&tum_body_create_method, &tum_body_set_method, &tum_joint_create_method};
    static const tum_method *const of_groups[] = {&tum_prefab_define_method, &tum_prefab_spawn_method,
                                                  &tum_group_set_method, &tum_avatar_spawn_method};
    static const tum_method *const of_mechanisms[] = {
        &tum_body_create_method, &tum_joint_create_method, &tum_joint_create_method, &tum_joint_drive_method,
        &tum_joint_drive_method, &tum_joint_place_method,  &tum_joint_set_method};
    if (source->favours_mechanisms && random_below(&source->seed, 3))
        return of_mechanisms[random_below(&source->seed, TUM_COUNT_OF(of_mechanisms))];
    if (random_below(&source->seed, 2))
        return favours_groups ? of_groups[random_below(&source->seed, TUM_COUNT_OF(of_groups))]
                              : common[random_below(&source->seed, TUM_COUNT_OF(common))];
    uint32_t count = 1;
    while (tum_methods[count]) count++;
    for (;;) {
        const tum_method *method = tum_methods[random_below(&source->seed, count)];
        if (!method->hosted && method != &tum_world_reset_method && method != &tum_world_save_method) return method;
    }
}

static void send_random_command(trial *run, const tum_method *method) {
    param_source *source = &run->source;
    for (int tries = 0; tries < TRIES; tries++) {
        tum_sender sender = {.id = 1 + random_below(&source->seed, 3), .role = TUM_ROLE_SERVER, .player = {"ann"}};
        if (method->role <= TUM_ROLE_PLAYER && random_below(&source->seed, 2)) sender.role = TUM_ROLE_PLAYER;
        source->out->size = 0;
        put_random_params(source, method);
        if (!send_to_all(run, &sender, method, source->out)) continue;
        run->applied++;
        source->last_joint += method == &tum_joint_create_method || method == &tum_prefab_spawn_method;
        drives_applied += method == &tum_joint_drive_method;
        group_moves += method == &tum_group_set_method;
        return;
    }
}

static void require_equal_hashes(trial *run, const char *what) {
    uint64_t hash = tum_instance_hash(run->instances[ORIGINAL]);
    for (int copy = LATEST_COPY; copy < WORLDS; copy++)
        REQUIRE(run, tum_instance_hash(run->instances[copy]) == hash, what);
}

static void load_copy(trial *run, int copy) {
    size_t size;
    tum_fault fault = {0};
    void *state = tum_instance_save(run->instances[ORIGINAL], &size);
    tum_instance_destroy(run->instances[copy]);
    tum_shape_cache_sweep(run->configs[copy].shapes); // or the last copy's shapes would spare it loading its own
    run->instances[copy] = tum_instance_load(&run->configs[copy], state, size, &fault);
    free(state);
    REQUIRE(run, run->instances[copy], fault.message);
}

// As `from` does.
static void copy_by_image(trial *run, int copy) {
    tum_fault fault = {0};
    tum_instance_image *image = tum_instance_capture(run->instances[ORIGINAL]);
    tum_instance_destroy(run->instances[copy]);
    run->instances[copy] = tum_instance_from_image(&run->configs[copy], image, &fault);
    tum_instance_image_free(image);
    REQUIRE(run, run->instances[copy], fault.message);
}

static void step_all(trial *run) {
    if (getenv("TRACE")) puts("step");
    for (int i = 0; i < WORLDS; i++) {
        tum_world_step(run->instances[i]->world);
        const char *fault = tum_world_find_fault(run->instances[i]->world);
        REQUIRE(run, !fault, fault);
    }
    uint32_t count;
    const tum_event *events = tum_world_events(run->instances[ORIGINAL]->world, &count);
    for (int copy = LATEST_COPY; copy < WORLDS; copy++) {
        uint32_t copied_count;
        const tum_event *copied = tum_world_events(run->instances[copy]->world, &copied_count);
        REQUIRE(run, copied_count == count, "a copy has other events");
        for (uint32_t i = 0; i < count; i++) {
            REQUIRE(run, isfinite(dv3_length(events[i].point) + v3_length(events[i].normal) + events[i].impulse),
                    "an event is not finite");
            REQUIRE(run,
                    copied[i].type == events[i].type && copied[i].a == events[i].a && copied[i].b == events[i].b &&
                        copied[i].impulse == events[i].impulse && copied[i].point.y == events[i].point.y,
                    "a copy has other events");
        }
    }
    run->steps_with_contacts += tum_world_statistics(run->instances[ORIGINAL]->world).contacts > 0;
    require_equal_hashes(run, "a step parts a copy from the original");
}

static void read_everything(trial *run) {
    tum_writer *params = run->source.out;
    params->size = 0;
    tum_put_bool(tum_key(tum_begin_map(params), "contact_force"), true);
    assert_true(send_to_all(run, &tum_operator, &tum_body_get_method, params));
    params->size = 0;
    tum_put_map(params, 0);
    assert_true(send_to_all(run, &tum_operator, &tum_joint_get_method, params));
    for (tum_id joint = 1; joint <= run->source.last_joint; joint++) {
        params->size = 0;
        tum_put_uint(tum_key(tum_begin_map(params), "joint"), joint);
        send_to_all(run, &tum_operator, &tum_joint_info_method, params);
        tum_joint_facts facts;
        gears_read += tum_joint_examine(run->source.world, joint, &facts) && facts.def.type == TUM_GEAR;
    }
}

// Most worlds are near the origin and of everyday size, with a few wild numbers in them.
static param_source source_for(uint64_t number) {
    static const float wildnesses[] = {0, 0.01f, 0.03f, 0.1f, 0.3f, 0.7f};
    static const float scales[] = {1, 1, 1, 1, 0.003f, 0.1f, 100, 2e4f};
    static const double homes[] = {0, 0, 0, 0, 1e5, TUM_MAX_COORDINATE - 1};
    param_source source = {.seed = number, .favours_mechanisms = number >= FIRST_MECHANISM_SEED};
    source.wildness = wildnesses[random_below(&source.seed, TUM_COUNT_OF(wildnesses))];
    source.scale = scales[random_below(&source.seed, TUM_COUNT_OF(scales))];
    source.home.x = homes[random_below(&source.seed, TUM_COUNT_OF(homes))];
    source.home.y = -homes[random_below(&source.seed, TUM_COUNT_OF(homes))];
    return source;
}

// Returns how many of its steps had contacts.
static uint32_t run_trial(uint64_t number) {
    tum_writer params = {0};
    tum_shape_cache *shapes = tum_shape_cache_create();
    trial run = {.number = number, .source = source_for(number)};
    bool favours_groups = number % 8 >= 6;
    for (int i = 0; i < WORLDS; i++) {
        tum_instance_config *config = &run.configs[i];
        *config = (tum_instance_config){.limits = tum_default_limits(), .shapes = shapes};
        config->limits.max_bodies = config->limits.max_joints =
            favours_groups || run.source.favours_mechanisms ? MOST_ITEMS / 3 : MOST_ITEMS;
        config->simd = i == OLDER_COPY ? TUM_SIMD_BASELINE : TUM_SIMD_AUTO;
        run.instances[i] = tum_instance_create(config);
    }
    run.source.out = &params;
    run.source.world = run.instances[ORIGINAL]->world;
    uint64_t *seed = &run.source.seed;
    uint32_t long_run = run.source.favours_mechanisms ? 6 : 40; // wild efforts ask for the most substeps
    bool steps_after_each = number % 2 == 0;                    // the others let commands meet between steps
    for (int command = 0; command < COMMANDS; command++) {
        send_random_command(&run, command == 1 ? &tum_world_set_method : random_method(&run.source, favours_groups));
        require_equal_hashes(&run, "a command parts a copy from the original");
        load_copy(&run, LATEST_COPY);
        if (!random_below(seed, 16)) (random_below(seed, 2) ? load_copy : copy_by_image)(&run, OLDER_COPY);
        require_equal_hashes(&run, "a copy loads with another hash");
        if (!steps_after_each && random_below(seed, 3)) continue;
        for (uint32_t ticks = random_below(seed, 24) ? 1 : long_run; ticks; ticks--) step_all(&run);
        read_everything(&run);
    }
    REQUIRE(&run, run.applied > COMMANDS / 4, "too few commands were valid");
    for (int i = 0; i < WORLDS; i++) tum_instance_destroy(run.instances[i]);
    tum_shape_cache_destroy(shapes);
    tum_writer_free(&params);
    return run.steps_with_contacts;
}

static void any_valid_commands_leave_a_world_that_a_save_continues(void **state) {
    (void)state;
    uint64_t first = 0;
    uint64_t count = 48;
    char *chosen = getenv("SEEDS");
    if (chosen) {
        first = strtoull(chosen, &chosen, 10);
        count = *chosen == ',' ? strtoull(chosen + 1, NULL, 10) : 1;
    }
    uint64_t steps_with_contacts = 0;
    for (uint64_t number = first; number < first + count; number++) steps_with_contacts += run_trial(number);
    if (chosen) return;
    assert_true(steps_with_contacts > 30 * count && group_moves > count / 2);
    for (uint64_t i = 0; i < MECHANISM_SEEDS; i++) run_trial(FIRST_MECHANISM_SEED + i);
    assert_true(drives_applied > 5 * MECHANISM_SEEDS && gears_read > 20 * MECHANISM_SEEDS);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_valid_commands_leave_a_world_that_a_save_continues)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
