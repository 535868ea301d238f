#include "server/hosting/ensemble.h"

#include <pthread.h>
#include <stdatomic.h>

#include "core/base/lanes.h"
#include "server/commands/memory_needs.h"
#include "server/hosting/helpers.h"
#include "server/system/clock.h"

// Waking another worker costs tens of microseconds. So work of unknown length is begun alone, and where the length is
// known, each thread is to have several times that much to do.
#define SOLO_NS (50 * TUM_MILLISECOND / 1000)
#define LEAST_SHARE_NS (0.2 * TUM_MILLISECOND)

enum { EMPTY_WORLD_BYTES = 128 << 10 }; // once it has stepped with a body and a joint

size_t tum_column_width(const tum_ensemble *ensemble, tum_ensemble_column column) {
    if (column == TUM_COLUMN_TICK) return 1;
    if (column <= TUM_COLUMN_EFFORT) return ensemble->joints.count;
    return (size_t)ensemble->bodies.count * (column == TUM_COLUMN_ROTATION ? 4 : 3);
}

// ---- Creating and destroying

tum_ensemble *tum_ensemble_create(const tum_instance_config *config, tum_world_image *source, uint32_t count) {
    tum_ensemble *ensemble = tum_alloc(1, sizeof *ensemble);
    uint32_t threads = u32_min(u32_max(tum_pool_width(config->pool) - 1, 1), tum_usable_cores());
    *ensemble = (tum_ensemble){.config = config,
                               .world_config = tum_instance_world_config(config),
                               .start = source,
                               .threads = threads,
                               .scratch = tum_alloc_aligned(threads * sizeof *ensemble->scratch),
                               .copies = tum_alloc(count, sizeof *ensemble->copies),
                               .count = count};
    // The threads are busy with other copies. And timing a small step's phases would add a tenth to it.
    ensemble->world_config.pool = NULL;
    ensemble->world_config.now_ns = NULL;
    return ensemble;
}

void tum_ensemble_destroy(tum_ensemble *ensemble) {
    for (uint32_t i = 0; i < ensemble->count; i++) tum_world_destroy(ensemble->copies[i].world);
    tum_set_reservation(ensemble->config->memory, &ensemble->reserved, 0);
    tum_world_image_free(ensemble->start);
    array_free(&ensemble->joints);
    array_free(&ensemble->bodies);
    for (uint32_t i = 0; i < ensemble->threads; i++) free(ensemble->scratch[i].arena.block);
    free(ensemble->scratch);
    free(ensemble->copies);
    free(ensemble->joint_traits);
    free(ensemble->takes_forces);
    free(ensemble);
}

static uint64_t bytes_to_copy(const tum_world *world, const tum_world_image *image) {
    return EMPTY_WORLD_BYTES + tum_world_load_bytes(world, tum_world_image_bytes(image));
}

bool tum_ensemble_settle_start(tum_ensemble *ensemble, tum_fault *fault) {
    tum_memory_budget *budget = ensemble->config->memory;
    if (!tum_has_memory(budget, tum_bytes_to_load(tum_world_image_bytes(ensemble->start)), TUM_MEMORY_GROWTH, fault))
        return false;
    tum_error error;
    tum_world *world = tum_world_from_image(&ensemble->world_config, ensemble->start, &error);
    if (!world) return tum_refuse_error(fault, NULL, &error);

    tum_world_end_held_inputs(world);
    tum_world_image_free(ensemble->start);
    ensemble->start = tum_world_capture(world);
    ensemble->copy_bytes = bytes_to_copy(world, ensemble->start);
    uint64_t step_bytes = tum_world_step_bytes(world, &(tum_step_peaks){0}) + tum_world_new_pair_bytes(world);
    tum_world_stats stats = tum_world_statistics(world);
    ensemble->start_load = stats.awake + stats.contacts;
    tum_world_destroy(world);
    return tum_has_memory(budget, ensemble->count * (ensemble->copy_bytes + step_bytes), TUM_MEMORY_GROWTH, fault);
}

// ---- A run

// Each is a loop over some items. The new worlds are made beside the old, so that all can be given up.
typedef enum { CAPTURING, BUILDING, REPLACING, STEPPING, PHASES } run_phase;

typedef struct {
    tum_world_image *image;
    uint64_t copy_bytes;
} captured_copy;

struct tum_ensemble_run {
    tum_ensemble *ensemble;
    const tum_ensemble_order *order;

    tum_indices sources;     // the copies that others become, each once
    captured_copy *captured; // by copy; or NULL if there are no sources
    tum_world **built;       // by replacement

    run_phase phase;
    uint32_t item_count, first_unfinished;
    bool *is_finished;   // by item
    uint32_t pack_size;  // copies
    uint32_t *ticks_run; // by pack
    bool is_long;        // it has outlasted SOLO_NS

    // Within a slice.
    uint64_t until_ns;
    atomic_uint next_item;
    atomic_bool is_refused;
    pthread_mutex_t fault_lock;
    uint32_t faulty_item; // the first that was refused, so that the message doesn't depend on timing
    tum_fault fault;
};

static void refuse_item(tum_ensemble_run *run, uint32_t item, const tum_fault *fault) {
    pthread_mutex_lock(&run->fault_lock);
    if (!atomic_exchange(&run->is_refused, true) || item < run->faulty_item) {
        run->faulty_item = item;
        run->fault = *fault;
    }
    pthread_mutex_unlock(&run->fault_lock);
}

// ---- Replacing copies

static bool capture(tum_ensemble_run *run, uint32_t item, tum_fault *fault) {
    uint32_t source = run->sources.items[item];
    const tum_world *world = run->ensemble->copies[source].world;
    if (!tum_has_memory(run->ensemble->config->memory, 2 * tum_world_state_bytes(world), TUM_MEMORY_GROWTH, fault))
        return false;
    tum_world_image *image = tum_world_capture(world);
    run->captured[source] = (captured_copy){.image = image, .copy_bytes = bytes_to_copy(world, image)};
    return true;
}

static bool place_joints(const tum_ensemble *ensemble, tum_world *world, const tum_replacement *replacement,
                         tum_fault *fault) {
    tum_error error;
    if ((!replacement->values && !replacement->speeds) ||
        tum_world_place_joints(world, ensemble->joints.items, ensemble->joints.count, replacement->values,
                               replacement->speeds, &error))
        return true;
    return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "reset: copy %u: %s", replacement->target, error.message);
}

static bool build(tum_ensemble_run *run, uint32_t item, tum_fault *fault) {
    const tum_ensemble *ensemble = run->ensemble;
    const tum_replacement *replacement = &run->order->replacements[item];
    captured_copy source = replacement->source == TUM_NONE ? (captured_copy){ensemble->start, ensemble->copy_bytes}
                                                           : run->captured[replacement->source];
    if (!tum_claim_memory(ensemble->config->memory, source.copy_bytes, TUM_MEMORY_GROWTH, fault)) return false;
    tum_error error;
    run->built[item] = tum_world_from_image(&ensemble->world_config, source.image, &error);
    tum_release_memory(ensemble->config->memory, source.copy_bytes);
    return run->built[item] ? place_joints(ensemble, run->built[item], replacement, fault)
                            : tum_refuse_error(fault, NULL, &error);
}

static void replace(tum_ensemble_run *run, uint32_t item) {
    tum_ensemble_copy *copy = &run->ensemble->copies[run->order->replacements[item].target];
    tum_world_destroy(copy->world);
    *copy = (tum_ensemble_copy){.world = run->built[item]};
    copy->step_bytes = tum_world_step_bytes(copy->world, &copy->peaks);
    run->built[item] = NULL;
}

// ---- Stepping a copy

static const float *from(const float *numbers, size_t first) { return numbers ? numbers + first : NULL; }

static bool drive_joints(const tum_ensemble_run *run, uint32_t index, uint32_t first, uint32_t count) {
    const tum_ensemble *ensemble = run->ensemble;
    const tum_ensemble_order *order = run->order;
    size_t at = (size_t)index * ensemble->joints.count + first;
    tum_joint_command command = {.joints = ensemble->joints.items + first,
                                 .count = count,
                                 .effort = from(order->effort, at),
                                 .speed = from(order->speed, at),
                                 .target = from(order->target, at),
                                 .ticks = order->ticks};
    tum_error error;
    return tum_world_drive_joints(ensemble->copies[index].world, &command, &error);
}

static v3 vector_at(const float *numbers, size_t index) {
    return numbers ? (v3){numbers[3 * index], numbers[3 * index + 1], numbers[3 * index + 2]} : v3_splat(0);
}

static void apply_inputs(const tum_ensemble_run *run, uint32_t index) {
    const tum_ensemble *ensemble = run->ensemble;
    const tum_ensemble_order *order = run->order;
    // The order was checked, so only a joint that has broken refuses, and the others are still driven.
    uint32_t joints = ensemble->joints.count;
    if ((order->effort || order->speed || order->target) && joints && !drive_joints(run, index, 0, joints))
        for (uint32_t joint = 0; joint < joints; joint++) drive_joints(run, index, joint, 1);

    for (uint32_t body = 0; (order->force || order->torque) && body < ensemble->bodies.count; body++) {
        size_t at = (size_t)index * ensemble->bodies.count + body;
        tum_push push = {.type = TUM_PUSH_FORCE,
                         .body = ensemble->bodies.items[body],
                         .ticks = order->ticks,
                         .linear = vector_at(order->force, at),
                         .angular = vector_at(order->torque, at)};
        tum_error error;
        if (!v3_is_zero(push.linear) || !v3_is_zero(push.angular))
            tum_world_push(ensemble->copies[index].world, &push, &error);
    }
}

static inline void write_numbers(uint8_t *column, size_t row, const double *numbers, size_t width) {
    memcpy(column + row * width * sizeof *numbers, numbers, width * sizeof *numbers);
}

static void write_vector(uint8_t *column, size_t row, v3 vector) {
    write_numbers(column, row, (double[]){vector.x, vector.y, vector.z}, 3);
}

static void read_copy(const tum_ensemble_run *run, uint32_t index) {
    const tum_ensemble *ensemble = run->ensemble;
    const tum_world *world = ensemble->copies[index].world;
    uint8_t *const *columns = run->order->columns;
    if (run->order->hashes) run->order->hashes[index] = tum_world_hash(world);
    if (!columns[TUM_COLUMN_TICK]) return;
    write_numbers(columns[TUM_COLUMN_TICK], index, &(double){(double)tum_world_tick(world)}, 1);

    for (uint32_t joint = 0; joint < ensemble->joints.count; joint++) {
        size_t row = (size_t)index * ensemble->joints.count + joint;
        tum_joint_state state = {.value = NAN, .speed = NAN, .effort = NAN};
        tum_joint_read(world, ensemble->joints.items[joint], &state);
        write_numbers(columns[TUM_COLUMN_VALUE], row, &state.value, 1);
        write_numbers(columns[TUM_COLUMN_SPEED], row, &(double){state.speed}, 1);
        write_numbers(columns[TUM_COLUMN_EFFORT], row, &(double){state.effort}, 1);
    }

    for (uint32_t body = 0; body < ensemble->bodies.count; body++) {
        size_t row = (size_t)index * ensemble->bodies.count + body;
        tum_body_state state;
        v3 contact_force;
        tum_body_read(world, ensemble->bodies.items[body], &state);
        tum_body_contact_force(world, state.id, &contact_force);
        dv3 at = state.position;
        quat turn = state.rotation;
        write_numbers(columns[TUM_COLUMN_POSITION], row, (double[]){at.x, at.y, at.z}, 3);
        write_numbers(columns[TUM_COLUMN_ROTATION], row, (double[]){turn.x, turn.y, turn.z, turn.w}, 4);
        write_vector(columns[TUM_COLUMN_VELOCITY], row, state.velocity);
        write_vector(columns[TUM_COLUMN_ANGULAR_VELOCITY], row, state.angular_velocity);
        write_vector(columns[TUM_COLUMN_CONTACT_FORCE], row, contact_force);
    }
}

// One tick, or none if the order has none. Returns whether the pack is finished.
static bool step_pack(tum_ensemble_run *run, uint32_t pack, uint32_t thread) {
    uint32_t first = pack * run->pack_size;
    uint32_t count = u32_min(run->pack_size, run->ensemble->count - first);
    tum_ensemble_copy *copies = run->ensemble->copies + first;
    uint32_t *ticks_run = &run->ticks_run[pack];
    if (run->order->ticks) {
        tum_world *worlds[TUM_MOST_STEPPED_TOGETHER] = {0};
        for (uint32_t i = 0; i < count; i++) worlds[i] = copies[i].world;
        if (!*ticks_run) {
            tum_worlds_prefetch(worlds, count);
            for (uint32_t i = 0; i < count; i++) apply_inputs(run, first + i);
        }
        tum_worlds_step_together(worlds, count, &run->ensemble->scratch[thread].arena);
        for (tum_ensemble_copy *copy = copies; copy < copies + count; copy++) {
            tum_note_step_peaks(copy->world, &copy->peaks);
            copy->step_bytes = tum_world_step_bytes(copy->world, &copy->peaks);
        }
        ++*ticks_run;
    }
    if (*ticks_run < run->order->ticks) return false;
    for (uint32_t i = 0; i < count; i++) read_copy(run, first + i);
    return true;
}

// A pack's tick can't be interrupted, so it is held to about PACK_LOAD joints and contacts. Nor does a pack take
// copies that would leave a thread with none.
static uint32_t choose_pack_size(const tum_ensemble *ensemble) {
    enum { PACK_LOAD = 256, MOST_COPIES = 2 * LANES }; // more than one set of lanes, since not all copies are alike
    uint32_t load = u32_max(ensemble->start_load, 1);
    for (const tum_ensemble_copy *copy = ensemble->copies; copy < ensemble->copies + ensemble->count; copy++)
        load = u32_max(load, copy->peaks.joints + copy->peaks.contacts);
    uint32_t size = u32_min(PACK_LOAD / load, (ensemble->count + ensemble->threads - 1) / ensemble->threads);
    return size >= LANES ? u32_min(size - size % LANES, MOST_COPIES) : u32_max(size, 1);
}

// ---- Slices

static bool is_ticking(const tum_ensemble_run *run) { return run->phase == STEPPING && run->order->ticks; }

// Returns whether the item is finished.
static bool work_on_item(tum_ensemble_run *run, uint32_t item, uint32_t thread) {
    if (run->phase == STEPPING) return step_pack(run, item, thread);
    tum_fault fault;
    if (run->phase == REPLACING)
        replace(run, item);
    else if (!(run->phase == CAPTURING ? capture(run, item, &fault) : build(run, item, &fault)))
        refuse_item(run, item, &fault);
    return true;
}

// One thread's part of a slice. It keeps to one item until that is finished, while it is in its cache.
static void work(void *context, uint32_t thread) {
    tum_ensemble_run *run = context;
    uint64_t now_ns = tum_now_ns();
    if (thread && now_ns >= run->until_ns) return;

    while (!atomic_load_explicit(&run->is_refused, memory_order_relaxed)) {
        uint32_t item = atomic_fetch_add_explicit(&run->next_item, 1, memory_order_relaxed);
        if (item >= run->item_count) return;
        while (!run->is_finished[item]) {
            run->is_finished[item] = work_on_item(run, item, thread);
            uint64_t began_ns = now_ns;
            now_ns = tum_now_ns();
            if (!thread && is_ticking(run) && (item + 1) * run->pack_size <= run->ensemble->count)
                run->ensemble->pack_tick_ns = now_ns - began_ns;
            if (now_ns >= run->until_ns) return;
        }
    }
}

static void begin_phase(tum_ensemble_run *run, run_phase phase) {
    const uint32_t counts[] = {[CAPTURING] = run->sources.count,
                               [BUILDING] = run->order->replacement_count,
                               [REPLACING] = run->order->replacement_count,
                               [STEPPING] = (run->ensemble->count + run->pack_size - 1) / run->pack_size,
                               [PHASES] = 0};
    run->phase = phase;
    run->item_count = counts[phase];
    run->first_unfinished = 0;
    memset(run->is_finished, 0, run->item_count * sizeof *run->is_finished);
}

// The copies' working memory stays from step to step, so this is only what it may grow by.
static bool reserve_steps(tum_ensemble *ensemble, tum_fault *fault) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < ensemble->count; i++) bytes += ensemble->copies[i].step_bytes;
    return tum_reserve_memory(ensemble->config->memory, &ensemble->reserved, bytes, bytes, fault);
}

static void run_slice(tum_ensemble_run *run, uint64_t until_ns) {
    uint32_t left = run->item_count - run->first_unfinished;
    uint32_t threads = u32_min(run->ensemble->threads, left);
    if (is_ticking(run) && run->ensemble->pack_tick_ns) {
        double work_ns = (double)run->ensemble->pack_tick_ns * run->order->ticks * left;
        threads = (uint32_t)fmax(fmin(work_ns / LEAST_SHARE_NS, threads), 1);
    } else if (!run->is_long) {
        threads = 1;
        until_ns = tum_min_ns(until_ns, tum_now_ns() + SOLO_NS);
    }
    run->until_ns = until_ns;
    atomic_store(&run->next_item, run->first_unfinished);
    tum_work_with_helpers(run->ensemble->config->pool, threads - 1, work, run);

    while (run->first_unfinished < run->item_count && run->is_finished[run->first_unfinished]) run->first_unfinished++;
    run->is_long |= run->first_unfinished < run->item_count;
}

tum_run_outcome tum_ensemble_continue(tum_ensemble_run *run, uint64_t until_ns, tum_fault *fault) {
    do {
        if (run->first_unfinished == run->item_count) begin_phase(run, run->phase + 1);
        if (run->phase == PHASES) return TUM_RUN_DONE;
        if (!run->item_count) continue;
        if (is_ticking(run) && !reserve_steps(run->ensemble, fault)) return TUM_RUN_REFUSED;

        run_slice(run, until_ns);
        if (!atomic_load(&run->is_refused)) continue;
        *fault = run->fault;
        return TUM_RUN_REFUSED;
    } while (run->first_unfinished == run->item_count || tum_now_ns() < until_ns);
    return TUM_RUN_GOES_ON;
}

tum_ensemble_run *tum_ensemble_begin(tum_ensemble *ensemble, const tum_ensemble_order *order) {
    tum_ensemble_run *run = tum_alloc(1, sizeof *run);
    run->ensemble = ensemble;
    run->order = order;
    run->pack_size = choose_pack_size(ensemble);
    run->built = tum_alloc(order->replacement_count, sizeof(tum_world *));
    run->is_finished = tum_alloc(ensemble->count, sizeof *run->is_finished);
    run->ticks_run = tum_alloc(ensemble->count, sizeof *run->ticks_run);
    pthread_mutex_init(&run->fault_lock, NULL);

    bool *is_source = run->is_finished; // which is not in use yet
    for (uint32_t i = 0; i < order->replacement_count; i++) {
        uint32_t source = order->replacements[i].source;
        if (source == TUM_NONE || is_source[source]) continue;
        is_source[source] = true;
        array_push(&run->sources, source);
    }
    if (run->sources.count) run->captured = tum_alloc(ensemble->count, sizeof *run->captured);
    begin_phase(run, CAPTURING);
    return run;
}

void tum_ensemble_end(tum_ensemble_run *run) {
    for (uint32_t i = 0; i < run->sources.count; i++) tum_world_image_free(run->captured[run->sources.items[i]].image);
    for (uint32_t i = 0; i < run->order->replacement_count; i++) tum_world_destroy(run->built[i]);
    pthread_mutex_destroy(&run->fault_lock);
    array_free(&run->sources);
    free(run->captured);
    free(run->built);
    free(run->is_finished);
    free(run->ticks_run);
    free(run);
}
