#include "core/controllers/vehicles.h"

#include "core/bodies/motion.h"
#include "core/bodies/sleep.h"
#include "core/contacts/activation.h"
#include "core/controllers/vehicle_tuning.h"

enum { VEHICLES_IN_A_JOB = 8 };

static tum_body *chassis_of(const tum_vehicles *vehicles, const tum_vehicle *vehicle) {
    return tum_body_at(vehicles->pairs->bodies, vehicle->body);
}

// ---- The list

tum_vehicle *tum_find_vehicle(const tum_vehicles *vehicles, tum_id id) {
    uint32_t place = tum_table_find(&vehicles->by_id, id);
    return place == TUM_NONE ? NULL : vehicles->all.items[place];
}

void tum_move_vehicle(tum_vehicles *vehicles, tum_id id, uint32_t place) {
    uint32_t from = tum_table_find(&vehicles->by_id, id);
    if (from == place) return;
    tum_vehicle *other = vehicles->all.items[place];
    tum_table_remove(&vehicles->by_id, id, from);
    tum_table_remove(&vehicles->by_id, other->id, place);
    tum_table_add(&vehicles->by_id, id, place);
    tum_table_add(&vehicles->by_id, other->id, from);
    vehicles->all.items[place] = vehicles->all.items[from];
    vehicles->all.items[from] = other;
}

void tum_forget_vehicle(tum_vehicles *vehicles, tum_id id) {
    tum_vehicle *vehicle = tum_find_vehicle(vehicles, id);
    if (!vehicle) return;
    tum_move_vehicle(vehicles, id, vehicles->all.count - 1);
    tum_table_remove(&vehicles->by_id, id, --vehicles->all.count);
    vehicles->wheel_count -= vehicle->wheel_count;
    free(vehicle);
}

static tum_vehicle *add_vehicle(tum_vehicles *vehicles, uint32_t index, tum_id id, uint32_t wheel_count) {
    tum_vehicle *vehicle = tum_alloc(1, sizeof *vehicle + wheel_count * sizeof(tum_wheel));
    vehicle->id = id;
    vehicle->body = index;
    vehicle->wheel_count = wheel_count;
    tum_table_add(&vehicles->by_id, id, vehicles->all.count);
    array_push(&vehicles->all, vehicle);
    vehicles->wheel_count += wheel_count;
    return vehicle;
}

// Until its next step, it is shown standing.
static void reset_wheels(tum_vehicle *vehicle, const tum_vehicle_def *def) {
    vehicle->has_stepped = false;
    for (uint32_t i = 0; i < vehicle->wheel_count; i++)
        vehicle->wheels[i].memory = (tum_wheel_memory){.compression = def->wheels[i].travel / 2};
}

void tum_update_vehicle(tum_vehicles *vehicles, uint32_t index, bool placed) {
    const tum_body *body = tum_body_at(vehicles->pairs->bodies, index);
    const tum_vehicle_def *def = body->props->def.vehicle;
    tum_vehicle *vehicle = tum_find_vehicle(vehicles, body->id);
    bool is_listed = def && vehicle && vehicle->wheel_count == def->wheel_count;
    if (!is_listed) tum_forget_vehicle(vehicles, body->id);
    if (!def) return;
    if (!is_listed) vehicle = add_vehicle(vehicles, index, body->id, def->wheel_count);
    tum_lay_out_wheels(vehicle, body->props);
    if (placed || !is_listed) reset_wheels(vehicle, def);
}

tum_wheel_state tum_wheel_state_of(const tum_vehicles *vehicles, const tum_vehicle *vehicle, uint32_t wheel) {
    const tum_wheel_def *def = &chassis_of(vehicles, vehicle)->props->def.vehicle->wheels[wheel];
    const tum_wheel_memory *memory = &vehicle->wheels[wheel].memory;
    v3 axle = tum_steered_axle(&vehicle->wheels[wheel], def, vehicle->steering);
    return (tum_wheel_state){.grounded = memory->grounded,
                             .compression = f_min(memory->compression, def->travel),
                             .angle = axle.z == 0 ? 0 : (float)tum_atan2(-axle.z, axle.x),
                             .spin = memory->spin,
                             .turns = memory->turns,
                             .slip = memory->slip,
                             .load = memory->force[TUM_ALONG_NORMAL]};
}

bool tum_is_wheel_sound(const tum_wheel_memory *memory) {
    float forces = fabsf(memory->force[0]) + fabsf(memory->force[1]) + fabsf(memory->force[2]);
    float motion = fabsf(memory->sunk) + fabsf(memory->spin) + fabsf(memory->slip) + fabsf(memory->deflection[0]) +
                   fabsf(memory->deflection[1]) + v3_norm1(memory->ground_velocity) + v3_norm1(memory->expected_slip);
    return forces < TUM_MAX_LOAD && motion < 1e15f && v3_norm1(memory->normal) < 2 &&
           fabsf(memory->turns) <= 2 * TUM_COUNTED_TURNS && memory->compression >= 0 &&
           memory->compression <= 2 * TUM_MAX_WHEEL_SIZE;
}

// ---- Waking. A wheel is in no pair, so waking doesn't spread through it by itself.

void tum_note_parked(tum_vehicles *vehicles, const tum_vehicle *vehicle) {
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) {
        tum_id ground = vehicle->wheels[i].memory.ground;
        if (ground && tum_table_find(&vehicles->parked_on, ground) == TUM_NONE)
            tum_table_add(&vehicles->parked_on, ground, 0);
    }
}

void tum_wake_vehicles_on(tum_vehicles *vehicles, tum_id ground) {
    if (tum_table_find(&vehicles->parked_on, ground) == TUM_NONE) return;
    tum_table_remove(&vehicles->parked_on, ground, 0);
    for (uint32_t i = 0; i < vehicles->all.count; i++) {
        const tum_vehicle *vehicle = vehicles->all.items[i];
        for (uint32_t k = 0; k < vehicle->wheel_count && !tum_is_awake(chassis_of(vehicles, vehicle)); k++)
            if (vehicle->wheels[k].memory.ground == ground) tum_wake(vehicles->pairs, vehicle->body);
    }
}

static bool has_moving_ground(const tum_body_store *bodies, const tum_vehicle *vehicle) {
    tum_id last = 0;
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) {
        tum_id ground = vehicle->wheels[i].memory.ground;
        if (!ground || ground == last) continue;
        last = ground;
        uint32_t index = tum_body_index(bodies, ground);
        if (index != TUM_NONE && tum_is_moving(bodies, tum_body_at(bodies, index))) return true;
    }
    return false;
}

// ---- The step

static bool same_controls(const tum_controls *a, const tum_controls *b) {
    return a->throttle == b->throttle && a->brake == b->brake && a->steer == b->steer && a->handbrake == b->handbrake;
}

static void take_controls(tum_vehicles *vehicles, tum_vehicle *vehicle) {
    const tum_body_store *bodies = vehicles->pairs->bodies;
    const tum_push *drive = tum_drive_of(vehicles->pushes, vehicle->id);
    tum_controls controls = drive ? drive->controls : (tum_controls){0};
    vehicle->is_restless =
        !same_controls(&controls, &vehicle->controls) || controls.throttle != 0 || controls.steer != vehicle->steering;
    vehicle->controls = controls;
    float most = bodies->tick->dt / VEHICLE_TUNING.steering_time;
    vehicle->steering = f_clamp(controls.steer, vehicle->steering - most, vehicle->steering + most);
    if (tum_is_awake(chassis_of(vehicles, vehicle))) return;
    if (vehicle->is_restless || has_moving_ground(bodies, vehicle)) tum_wake(vehicles->pairs, vehicle->body);
}

static void sweep_some(void *context, uint32_t job, uint32_t worker) {
    (void)worker;
    const tum_vehicles *vehicles = context;
    uint32_t end = u32_min((job + 1) * VEHICLES_IN_A_JOB, vehicles->running.count);
    for (uint32_t i = job * VEHICLES_IN_A_JOB; i < end; i++)
        tum_sweep_wheels(vehicles->pairs, vehicles->running.items[i]);
}

static void solve_some(void *context, uint32_t job, uint32_t worker) {
    (void)worker;
    const tum_vehicles *vehicles = context;
    uint32_t end = u32_min((job + 1) * VEHICLES_IN_A_JOB, vehicles->running.count);
    for (uint32_t i = job * VEHICLES_IN_A_JOB; i < end; i++)
        tum_solve_wheels(vehicles->pairs->bodies, vehicles->running.items[i]);
}

// NULL unless the wheel is on a body that its force can move.
static tum_body *yielding_ground(const tum_vehicles *vehicles, const tum_wheel *wheel) {
    if (wheel->contact.body == TUM_NONE) return NULL;
    tum_body *ground = tum_body_at(vehicles->pairs->bodies, wheel->contact.body);
    return tum_responds(ground) ? ground : NULL;
}

#define FOR_EACH_RUNNING_WHEEL(wheel, vehicles)                                                                        \
    for (uint32_t place = 0; place < (vehicles)->running.count; place++)                                               \
        for (tum_wheel * (wheel) = (vehicles)->running.items[place]->wheels,                                           \
                         *end = (wheel) + (vehicles)->running.items[place]->wheel_count;                               \
             (wheel) < end; (wheel)++)

// Wakes and examines the dynamic bodies that wheels are on, and counts the wheels on each.
static void share_grounds(tum_vehicles *vehicles) {
    vehicles->grounds.count = 0;
    FOR_EACH_RUNNING_WHEEL(wheel, vehicles) {
        const tum_body *ground = yielding_ground(vehicles, wheel);
        if (!ground || tum_table_find(&vehicles->ground_places, wheel->contact.body) != TUM_NONE) continue;
        if (!tum_is_awake(ground)) tum_wake(vehicles->pairs, wheel->contact.body);
        tum_table_add(&vehicles->ground_places, wheel->contact.body, vehicles->grounds.count);
        array_push(&vehicles->grounds, tum_examine_ground(vehicles->pairs, ground));
    }
    if (!vehicles->grounds.count) return;
    FOR_EACH_RUNNING_WHEEL(wheel, vehicles) {
        if (!yielding_ground(vehicles, wheel)) continue;
        tum_wheel_ground *ground =
            &vehicles->grounds.items[tum_table_find(&vehicles->ground_places, wheel->contact.body)];
        ground->wheel_count++;
        wheel->contact.yielding = ground;
    }
    tum_table_clear(&vehicles->ground_places);
}

// Unlike other forces, a wheel's is there at rest too, so it keeps nothing awake.
static void apply_steady_force(tum_body_store *bodies, tum_body *body, v3 force, v3 torque) {
    float sleep_time = body->sleep_time;
    tum_apply_force(bodies, body, force, torque);
    body->sleep_time = sleep_time;
}

static void apply_forces(tum_vehicles *vehicles, tum_vehicle *vehicle) {
    tum_body_store *bodies = vehicles->pairs->bodies;
    tum_body *chassis = chassis_of(vehicles, vehicle);
    if (vehicle->is_restless) chassis->sleep_time = 0;
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) {
        if (tum_is_wheel_sound(&vehicle->wheels[i].memory)) continue;
        // Only sizes, speeds and masses from opposite ends of their ranges can overflow.
        reset_wheels(vehicle, chassis->props->def.vehicle);
        return;
    }
    if (!v3_is_zero(vehicle->force)) apply_steady_force(bodies, chassis, vehicle->force, vehicle->torque);
    for (const tum_wheel *wheel = vehicle->wheels; wheel < vehicle->wheels + vehicle->wheel_count; wheel++) {
        tum_body *ground = yielding_ground(vehicles, wheel);
        if (ground) apply_steady_force(bodies, ground, wheel->reaction, wheel->reaction_torque);
    }
}

static void run_vehicles(tum_controller *controller) {
    tum_vehicles *vehicles = (tum_vehicles *)controller;
    vehicles->running.count = 0;
    for (uint32_t i = 0; i < vehicles->all.count; i++) take_controls(vehicles, vehicles->all.items[i]);
    for (uint32_t i = 0; i < vehicles->all.count; i++) {
        tum_vehicle *vehicle = vehicles->all.items[i];
        vehicle->is_running = tum_is_awake(chassis_of(vehicles, vehicle));
        if (vehicle->is_running) array_push(&vehicles->running, vehicle);
    }
    if (!vehicles->running.count) return;

    tum_pool *pool = vehicles->pairs->bodies->tick->pool;
    uint32_t jobs = (vehicles->running.count + VEHICLES_IN_A_JOB - 1) / VEHICLES_IN_A_JOB;
    tum_update_trees(vehicles->pairs->broad);
    tum_parallel_for(pool, jobs, sweep_some, vehicles);
    share_grounds(vehicles);
    tum_parallel_for(pool, jobs, solve_some, vehicles);
    for (uint32_t i = 0; i < vehicles->running.count; i++) apply_forces(vehicles, vehicles->running.items[i]);
}

// One that was woken too late for its wheels to act was at rest on them, so they go on bearing its weight.
static void hold_up(tum_body_store *bodies, tum_body *chassis, const tum_vehicle *vehicle) {
    bool stands = false;
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) stands |= vehicle->wheels[i].memory.grounded;
    if (stands)
        tum_accelerate(bodies, chassis, v3_scale(bodies->tick->settings.gravity, -chassis->props->def.gravity_scale));
}

// Returns whether it has put it in an island. One that is under way, and touches nothing, is left to free flight.
static bool join_grounds(const tum_vehicles *vehicles, const tum_vehicle *vehicle, const tum_constraint_graph *graph) {
    const tum_body_store *bodies = vehicles->pairs->bodies;
    const tum_body *chassis = chassis_of(vehicles, vehicle);
    bool is_slow = v3_length(tum_rigid_state_of(bodies, chassis).velocity) < TUM_SLEEP_M_PER_S;
    bool needs_island = is_slow || graph->parents.items[chassis->slot] != TUM_NONE;
    bool has_joined = false;
    for (const tum_wheel *wheel = vehicle->wheels; wheel < vehicle->wheels + vehicle->wheel_count; wheel++) {
        if (wheel->contact.body == TUM_NONE || !(needs_island || yielding_ground(vehicles, wheel))) continue;
        // Even if it only hangs near a dynamic body: each would wake the other if they slept apart.
        if (!wheel->memory.grounded && !yielding_ground(vehicles, wheel)) continue;
        tum_graph_join(graph, chassis, tum_body_at(bodies, wheel->contact.body), TUM_GROUNDED, &(tum_constraint){0});
        has_joined = true;
    }
    return has_joined;
}

void tum_add_wheels_to_graph(tum_vehicles *vehicles, tum_constraint_graph *graph) {
    if (!vehicles->all.count) return;
    tum_graph_reserve(graph);
    bool has_islands = false;
    for (uint32_t i = 0; i < vehicles->all.count; i++) {
        const tum_vehicle *vehicle = vehicles->all.items[i];
        tum_body *chassis = chassis_of(vehicles, vehicle);
        if (vehicle->is_running)
            has_islands |= join_grounds(vehicles, vehicle, graph);
        else if (tum_is_awake(chassis))
            hold_up(vehicles->pairs->bodies, chassis, vehicle);
    }
    if (has_islands) graph->chunks[tum_graph_take_chunks(graph, 1)].has_islands = true;
}

static void park_sleepers(tum_controller *controller) {
    tum_vehicles *vehicles = (tum_vehicles *)controller;
    for (uint32_t i = 0; i < vehicles->running.count; i++) {
        tum_vehicle *vehicle = vehicles->running.items[i];
        if (tum_is_awake(chassis_of(vehicles, vehicle))) continue;
        for (uint32_t k = 0; k < vehicle->wheel_count; k++) {
            tum_wheel_memory *memory = &vehicle->wheels[k].memory;
            memory->spin = 0;
            memory->slip = 0;
            memory->expected_slip = v3_splat(0);
        }
        tum_note_parked(vehicles, vehicle);
    }
    vehicles->running.count = 0;
}

static void free_vehicles(tum_controller *controller) {
    tum_vehicles *vehicles = (tum_vehicles *)controller;
    for (uint32_t i = 0; i < vehicles->all.count; i++) free(vehicles->all.items[i]);
    array_free(&vehicles->all);
    array_free(&vehicles->running);
    tum_table_free(&vehicles->by_id);
    tum_table_free(&vehicles->parked_on);
    array_free(&vehicles->grounds);
    tum_table_free(&vehicles->ground_places);
}

void tum_vehicles_init(tum_vehicles *vehicles, tum_pair_store *pairs, const tum_pushes *pushes) {
    static const tum_controller_hooks hooks = {
        .before_solve = run_vehicles, .after_step = park_sleepers, .free = free_vehicles};
    *vehicles = (tum_vehicles){.controller.hooks = &hooks, .pairs = pairs, .pushes = pushes};
}
