#include "core/dynamics/sleep.h"
#include "core/world/internal.h"

tum_simd tum_best_simd(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) return TUM_SIMD_AVX2;
#endif
    return TUM_SIMD_BASELINE;
}

tum_world_config tum_default_world_config(void) {
    return (tum_world_config){.max_bodies = 2000000,
                              .max_joints = 2000000,
                              .max_shapes = 100000,
                              .max_pushes = 2000000,
                              .max_pushes_per_sender = 1024};
}

tum_world *tum_world_create(const tum_world_config *config) {
    tum_world *world = tum_alloc(1, sizeof *world);
    world->config = *config;
    tum_sim_init(&world->sim, tum_pool_width(config->pool),
                 config->simd != TUM_SIMD_BASELINE && tum_best_simd() == TUM_SIMD_AVX2);
    world->sim.on_stir = tum_write_back_rest;
    world->sim.stir_context = world;
    return world;
}

void tum_world_destroy(tum_world *world) {
    if (!world) return;
    tum_sim *sim = &world->sim;
    for (uint32_t i = 0; i < sim->bodies.count; i++) tum_free_label(sim->bodies.items[i].label);
    for (uint32_t i = 0; i < sim->joints.count; i++) {
        free(sim->joints.items[i].name);
        free(sim->joints.items[i].owner);
    }
    tum_sim_free(sim);
    tum_table_free(&world->bodies_by_id);
    tum_table_free(&world->bodies_by_name);
    tum_table_free(&world->joints_by_id);
    tum_table_free(&world->joints_by_name);
    tum_catalog_free(&world->catalog);
    tum_pushes_free(&world->pushes);
    array_free(&world->characters.walkers);
    array_free(&world->characters.nearby);
    tum_attraction_free(&world->attraction);
    tum_history_free(&world->history);
    tum_ghosts_free(&world->ghosts);
    array_free(&world->events);
    array_free(&world->scratch);
    array_free(&world->found);
    array_free(&world->changes);
    array_free(&world->taken_changes);
    free(world->annex);
    free(world);
}

const tum_settings *tum_world_settings(const tum_world *world) { return &world->sim.settings; }

bool tum_world_configure(tum_world *world, const tum_settings *settings, tum_error *error) {
    if (!tum_check_settings(settings, error)) return false;
    tum_sim *sim = &world->sim;
    bool stirs = !v3_is_zero(v3_sub(settings->gravity, sim->settings.gravity)) ||
                 settings->mutual_gravity != sim->settings.mutual_gravity || (sim->settings.sleep && !settings->sleep);
    sim->settings = *settings;
    sim->tick_s = (float)(1 / settings->tick_rate);
    tum_trim_history(world);
    if (stirs) tum_wake_all(sim);
    return true;
}

void tum_world_set_annex(tum_world *world, const void *data, size_t size) {
    uint8_t *copy = tum_copy(data, size);
    free(world->annex);
    world->annex = copy;
    world->annex_size = size;
}

const void *tum_world_annex(const tum_world *world, size_t *size) {
    *size = world->annex_size;
    return world->annex;
}

uint64_t tum_world_tick(const tum_world *world) { return world->sim.tick; }

tum_world_stats tum_world_statistics(const tum_world *world) {
    const tum_sim *sim = &world->sim;
    tum_world_stats stats = {.tick = sim->tick,
                             .bodies = world->body_count,
                             .awake = sim->awake,
                             .joints = sim->joint_count,
                             .contacts = sim->touching_pairs,
                             .pushes = world->pushes.count,
                             .dropped_pairs = sim->dropped_pairs};
    memcpy(stats.phase_ns, world->phase_ns, sizeof stats.phase_ns);
    return stats;
}

const tum_event *tum_world_events(const tum_world *world, uint32_t *count) {
    *count = world->events.count;
    return world->events.items;
}

// ---- The record of changes

void tum_note_change(tum_world *world, uint32_t index, uint32_t what) {
    if (!world->tracking) return;
    tum_body *body = &world->sim.bodies.items[index];
    if (body->change == TUM_NONE) {
        body->change = world->changes.count;
        array_push(&world->changes, (tum_change){.id = body->id, .index = index});
    }
    world->changes.items[body->change].what |= what;
}

const tum_change *tum_world_take_changes(tum_world *world, uint32_t *count) {
    __typeof__(world->changes) taken = world->changes;
    world->changes = world->taken_changes;
    world->changes.count = 0;
    world->taken_changes = taken;
    world->tracking = true;
    for (uint32_t i = 0; i < taken.count; i++) world->sim.bodies.items[taken.items[i].index].change = TUM_NONE;
    *count = taken.count;
    return taken.items;
}

// ---- Names

bool tum_check_name(const char *key, const char *name, tum_error *error) {
    if (!name || (name[0] && strlen(name) <= TUM_MAX_NAME_BYTES)) return true;
    return tum_fail(error, TUM_BAD_REQUEST, "%s: it has %zu bytes; allowed is 1 to %d", key, strlen(name),
                    TUM_MAX_NAME_BYTES);
}

char *tum_copy_text(const char *text) { return text ? tum_copy(text, strlen(text) + 1) : NULL; }

bool tum_same_text(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }
