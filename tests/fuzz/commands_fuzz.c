// Commands from any role, against a world that has one of everything. Beside what world_harness.h checks, playing back
// a journal of them must reach the same state.
#include "server/journal/records.h"
#include "tests/fuzz/world_harness.h"

enum { MOST_TICKS = 3, SEED_COMMANDS = 3 };

typedef struct {
    tum_journal journal;
    tum_writer frame;
    size_t kept_bytes;
    uint32_t records;
} recorder;

static bool admit(tum_journal *journal, const tum_call *call) {
    recorder *own = (recorder *)journal;
    own->frame.size = own->kept_bytes;
    tum_put_command_record(&own->frame, call);
    return true;
}

static uint64_t record(tum_journal *journal, const tum_call *call) {
    recorder *own = (recorder *)journal;
    if (!call->method->changes) return 0;
    own->kept_bytes = own->frame.size;
    own->records++;
    return 0;
}

static tum_bytes first_state(void) {
    static tum_bytes state;
    if (state.data) return state;
    tum_instance *instance = tum_instance_create(harness_config());
    tum_writer commands = {0};
    fuzz_require(seed_command(TOUR, 0, &commands) && seed_command(TOUR, 1, &commands));
    run_commands(instance, commands.data, commands.size, UINT32_MAX);
    fuzz_require(tum_world_statistics(instance->world).contacts);
    state.data = tum_instance_save(instance, &state.size);
    tum_writer_free(&commands);
    tum_instance_destroy(instance);
    return state;
}

static void check_plays_back(recorder *own, size_t count_at, tum_instance *instance) {
    uint64_t hash = tum_instance_hash(instance);
    own->frame.size = own->kept_bytes;
    tum_put_tick_record(&own->frame, tum_world_tick(instance->world), &hash);
    tum_end_array(&own->frame, count_at, own->records + 1);
    tum_segment segment = {.state = first_state(), .frames = {&(tum_bytes){own->frame.data, own->frame.size}, 1, 1}};
    tum_playback playback;
    tum_playback_begin(&playback, instance->config);
    fuzz_require(tum_play_segment(&playback, &segment, &(tum_fault){0}) && !playback.differs && playback.hashes == 1);
    tum_playback_end(&playback);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tum_instance *instance =
        tum_instance_load(harness_config(), first_state().data, first_state().size, &(tum_fault){0});
    fuzz_require(instance);
    recorder own = {.journal = {.admit = admit, .record = record}};
    size_t count_at = tum_begin_array(&own.frame);
    own.kept_bytes = own.frame.size;
    instance->journal = &own.journal;
    run_commands(instance, data, size, MOST_TICKS);
    if (own.records) {
        check_plays_back(&own, count_at, instance);
        check_reload_steps_identically(instance, 2);
    }
    tum_instance_destroy(instance);
    tum_writer_free(&own.frame);
    tum_shape_cache_sweep(harness_config()->shapes);
    return 0;
}

bool fuzz_seed(uint32_t index, tum_writer *out) {
    static const char *const own_methods[] = {"avatar.spawn", "avatar.remove", "sender.drop"};
    for (uint32_t i = 0; !index && i < TUM_COUNT_OF(own_methods); i++) {
        bool names_player = own_methods[i][0] == 'a';
        tum_put_array(out, 3);
        tum_put_uint(out, TUM_ROLE_SERVER);
        tum_put_string(out, own_methods[i]);
        tum_put_array(out, names_player);
        if (names_player) tum_put_string(tum_key(tum_begin_map(out), "player"), "ann");
    }
    for (uint32_t i = 0; index == 1 && seed_command(GAME_TOUR, i, out);) i++;
    for (uint32_t i = 0; index > 1 && i < SEED_COMMANDS; i++) seed_command(TOUR, index - 2 + i, out);
    return out->size;
}
