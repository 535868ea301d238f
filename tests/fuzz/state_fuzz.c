// Saved state. The input lacks the checksum, which is added here so that mutations reach the parser. A world that loads
// must be fit to read, to step and to save again.
#include <xxhash.h>

#include "tests/fuzz/world_harness.h"

// The last commands of tests/fixtures/tour.txt only read.
static const tum_writer *reads(void) {
    static tum_writer commands;
    enum { READS = 10 };
    if (commands.size) return &commands;
    uint32_t count = 0;
    while (seed_command(TOUR, count, &commands)) count++;
    commands.size = 0;
    for (uint32_t i = count - READS; i < count; i++) seed_command(TOUR, i, &commands);
    return &commands;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t checksum = XXH3_64bits(data, size);
    uint8_t *sealed = tum_alloc(size + sizeof checksum, 1);
    if (size) memcpy(sealed, data, size);
    memcpy(sealed + size, &checksum, sizeof checksum);
    tum_fault fault = {0};
    tum_instance *instance = tum_instance_load(harness_config(), sealed, size + sizeof checksum, &fault);
    free(sealed);
    fuzz_require(instance || (fault.code && !strstr(fault.message, "checksum")));
    if (instance) {
        run_commands(instance, reads()->data, reads()->size, 0);
        check_reload_steps_identically(instance, 2);
    }
    tum_instance_destroy(instance);
    tum_shape_cache_sweep(harness_config()->shapes);
    return 0;
}

// An empty world, the scene of tour.txt, that scene in motion, and the world after each whole tour.
bool fuzz_seed(uint32_t index, tum_writer *out) {
    if (index > 4) return false;
    tum_instance *instance = tum_instance_create(harness_config());
    tum_writer commands = {0};
    const char *tour = index == 4 ? GAME_TOUR : TOUR;
    for (uint32_t i = 0; (i < index || index >= 3) && seed_command(tour, i, &commands);) i++;
    run_commands(instance, commands.data, commands.size, UINT32_MAX);
    fuzz_require(!index || tum_world_statistics(instance->world).joints);
    size_t size;
    void *state = tum_instance_save(instance, &size);
    tum_put_raw(out, state, size - sizeof(uint64_t));
    free(state);
    tum_writer_free(&commands);
    tum_instance_destroy(instance);
    return true;
}
