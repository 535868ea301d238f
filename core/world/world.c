// Making a world from its stages, and what concerns it as a whole.
#include "core/contacts/activation.h"
#include "core/world/internal.h"

tum_world_config tum_default_world_config(void) {
    return (tum_world_config){.max_bodies = 2000000,
                              .max_joints = 2000000,
                              .max_shapes = 100000,
                              .max_pushes = 2000000,
                              .max_pushes_per_sender = 1024};
}

static void take_settings(tum_tick *tick, const tum_settings *settings) {
    tick->settings = *settings;
    tick->dt = (float)(1 / settings->tick_rate);
}

static void connect_stages(tum_world *world) {
    uint32_t width = tum_pool_width(world->config.pool);
    world->bodies.tick = &world->tick;
    world->bodies.before_rest_ends = tum_write_back_rest;
    world->bodies.rest_context = world;
    world->joints.bodies = &world->bodies;
    world->broad.bodies = &world->bodies;
    world->pairs = (tum_pair_store){.bodies = &world->bodies,
                                    .joints = &world->joints,
                                    .broad = &world->broad,
                                    .contact_pool = tum_contact_pool_create(width)};
    world->search.pairs = &world->pairs;
    world->graph.bodies = &world->bodies;
    world->narrow.pairs = &world->pairs;
    world->narrow.graph = &world->graph;
    world->solver = tum_solver_create(&world->pairs, &world->graph, width);
    world->joint_inputs.pairs = &world->pairs;
}

// Vehicles and characters come last, since they plan around the forces and velocities that the others have set.
static void add_controllers(tum_world *world) {
    tum_pushes_init(&world->pushes, &world->pairs, world->config.max_pushes, world->config.max_pushes_per_sender);
    array_push(&world->controllers, &world->pushes.controller);
    tum_joint_drives_init(&world->joint_drives, &world->joint_inputs, world->config.max_pushes,
                          world->config.max_pushes_per_sender);
    array_push(&world->controllers, &world->joint_drives.controller);
    tum_paths_init(&world->paths, &world->pushes.effects);
    array_push(&world->controllers, &world->paths.controller);
    tum_barnes_hut_init(&world->mutual_gravity, &world->bodies);
    array_push(&world->controllers, &world->mutual_gravity.controller);
    tum_fluids_init(&world->fluids, &world->pairs, tum_pool_width(world->config.pool));
    array_push(&world->controllers, &world->fluids.controller);
    tum_vehicles_init(&world->vehicles, &world->pairs, &world->pushes);
    array_push(&world->controllers, &world->vehicles.controller);
    tum_characters_init(&world->characters, &world->pairs, &world->pushes);
    array_push(&world->controllers, &world->characters.controller);
}

tum_world *tum_world_create(const tum_world_config *config) {
    tum_world *world = tum_alloc_aligned(sizeof *world);
    world->config = *config;
    world->tick.simd = config->simd == TUM_SIMD_AUTO || config->simd > tum_best_simd() ? tum_best_simd() : config->simd;
    tum_settings settings = tum_default_settings();
    take_settings(&world->tick, &settings);
    connect_stages(world);
    add_controllers(world);
    return world;
}

static void free_stages(tum_world *world) {
    for (uint32_t i = 0; i < world->controllers.count; i++) {
        tum_controller *controller = world->controllers.items[i];
        controller->hooks->free(controller);
    }
    array_free(&world->controllers);
    tum_joint_inputs_free(&world->joint_inputs);
    tum_solver_destroy(world->solver);
    tum_narrow_phase_free(&world->narrow);
    tum_graph_free(&world->graph);
    tum_pair_search_free(&world->search);
    tum_pair_store_free(&world->pairs);
    tum_broad_phase_free(&world->broad);
    tum_joint_store_free(&world->joints);
    tum_body_store_free(&world->bodies);
}

void tum_world_destroy(tum_world *world) {
    if (!world) return;
    for (uint32_t i = 0; i < world->bodies.all.count; i++) tum_free_label(tum_body_at(&world->bodies, i)->label);
    for (uint32_t i = 0; i < world->joints.all.count; i++) {
        free(tum_joint_at(&world->joints, i)->name);
        free(tum_joint_at(&world->joints, i)->owner);
    }
    free_stages(world);
    tum_table_free(&world->bodies_by_name);
    tum_table_free(&world->joints_by_name);
    tum_catalog_free(&world->catalog);
    tum_group_store_free(&world->groups);
    tum_placements_free(&world->placements);
    tum_history_free(&world->history);
    tum_ghosts_free(&world->ghosts);
    free(world->annex);
    array_free(&world->events);
    array_free(&world->found);
    array_free(&world->taken_changes);
    array_free(&world->scratch);
    array_free(&world->deactivated);
    free(world);
}

// ---- Settings

const tum_settings *tum_world_settings(const tum_world *world) { return &world->tick.settings; }

bool tum_world_configure(tum_world *world, const tum_settings *settings, tum_error *error) {
    if (!tum_check_settings(settings, error)) return false;
    const tum_settings *old = &world->tick.settings;
    bool changes_gravity =
        !v3_is_zero(v3_sub(settings->gravity, old->gravity)) || settings->mutual_gravity != old->mutual_gravity;
    bool ends_sleep = old->sleep && !settings->sleep;
    take_settings(&world->tick, settings);
    tum_trim_history(world);
    if (changes_gravity || ends_sleep) tum_wake_all(&world->pairs);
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

// ---- What has happened

uint64_t tum_world_tick(const tum_world *world) { return world->tick.number; }

tum_world_stats tum_world_statistics(const tum_world *world) {
    tum_world_stats stats = {.tick = world->tick.number,
                             .bodies = world->bodies.count,
                             .awake = world->bodies.awake_count,
                             .joints = world->joints.count,
                             .contacts = world->pairs.with_contacts,
                             .pushes = world->pushes.count + world->joint_drives.count,
                             .dropped_pairs = world->pairs.dropped};
    memcpy(stats.phase_ns, world->phase_ns, sizeof stats.phase_ns);
    return stats;
}

const tum_event *tum_world_events(const tum_world *world, uint32_t *count) {
    *count = world->events.count;
    return world->events.items;
}

// Two arrays take turns, so that the caller's stays whole while new changes come.
const tum_change *tum_world_take_changes(tum_world *world, uint32_t *count) {
    tum_body_store *bodies = &world->bodies;
    tum_changes taken = bodies->changes;
    bodies->changes = world->taken_changes;
    bodies->changes.count = 0;
    bodies->tracks_changes = true;
    world->taken_changes = taken;
    for (uint32_t i = 0; i < taken.count; i++) tum_body_at(bodies, taken.items[i].index)->change = TUM_NONE;
    *count = taken.count;
    return taken.items;
}

// ---- Commands that controllers carry out

bool tum_world_push(tum_world *world, const tum_push *push, tum_error *error) {
    if (push->type == TUM_PUSH_MOVE && tum_find_follower(&world->paths, push->body))
        return tum_fail(error, TUM_BAD_REQUEST, "body: it follows a path; clear that first");
    return tum_add_push(&world->pushes, push, error);
}

uint32_t tum_vehicle_read_wheels(const tum_world *world, tum_id id, tum_wheel_state wheels[TUM_MAX_WHEELS]) {
    const tum_vehicle *vehicle = tum_find_vehicle(&world->vehicles, id);
    if (!vehicle) return 0;
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) wheels[i] = tum_wheel_state_of(&world->vehicles, vehicle, i);
    return vehicle->wheel_count;
}

bool tum_joint_drive(tum_world *world, const tum_joint_order *order, tum_error *error) {
    return tum_apply_joint_order(&world->joint_inputs, order, error);
}

static void drop_senders(tum_world *world, bool all, uint64_t sender) {
    tum_release_motors(&world->joint_inputs, all, sender);
    tum_drop_senders_joint_drives(&world->joint_drives, all, sender);
    tum_drop_senders_pushes(&world->pushes, all, sender);
}

void tum_world_drop_sender(tum_world *world, uint64_t sender) { drop_senders(world, false, sender); }
void tum_world_drop_all_senders(tum_world *world) { drop_senders(world, true, 0); }
