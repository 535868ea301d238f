// Each batch is a task that goes through *stages*: stage 0 packs and loads it, and stage n + 1 is its pass n. Within a
// pass the order is the overflow, which first solves the whole island's impacts, then the even partitions, then the
// odd. A task may take its next stage as soon as those that share its bodies allow, and any order that keeps to that
// gives the same bits.
//
// Each thread runs a wavefront along its share of the partitions, taking those just behind the front through several
// passes while they are still in its cache: time skewing (Wonnacott, 2000).
#include "core/solver/partitions.h"

#include "core/solver/passes.h"

enum {
    WAVE_PASSES = 4, // the front and the partitions that trail it then about fill a core's own cache
    FIRST_SUBSTEP_STAGE = 2,
    FINISHED = 1 << 20, // in place of a count of stages
    BUSY = 1 << 30,     // a flag beside one: a thread is taking the next
};

typedef struct {
    _Alignas(64) atomic_uint stages; // that it has been through
    // These two are kept by an island's overflow, for the whole island. The extras are complete by its first substep.
    atomic_uint extras;
    tum_impact_solver *impacts;
    const tum_batch *batch;
    tum_workspace space;
} task;

typedef struct {
    const tum_pair_store *pairs;
    const tum_plan *plan;
    tum_arena *arena;
    tum_colouring_scratch *scratch;
    task *tasks;             // an island's overflow, its partitions in order, and so on for the next
    tum_solver_body *bodies; // of them all, by node
    int32_t count;
    _Alignas(64) atomic_uint unfinished;
} schedule;

static task *overflow_of(task *t) { return t - t->batch->place; }
static uint32_t stages_of(task *t) { return atomic_load_explicit(&t->stages, memory_order_acquire) % BUSY; }

static bool is_ready_for(task *t, uint32_t stage) {
    if (stage == 0) return true;
    const tum_batch *batch = t->batch;
    task *overflow = overflow_of(t);

    // The overflow waits for every partition to have had the stage before.
    if (batch->role == TUM_OVERFLOW) {
        for (uint32_t place = 1; place <= batch->partition_count; place++)
            if (stages_of(t + place) < stage) return false;
        return true;
    }
    // An even partition's neighbours must have had the stage before, and an odd one's this stage.
    uint32_t wanted = stage + (batch->role == TUM_ODD_PARTITION);
    return stages_of(overflow) > stage && (batch->place == 1 || stages_of(t - 1) >= wanted) &&
           (batch->place == batch->partition_count || stages_of(t + 1) >= wanted);
}

static void load(const schedule *all, task *t, uint32_t worker) {
    tum_solver_body *bodies = all->bodies + (t->batch->first_node - all->tasks->batch->first_node);
    tum_pack_batch(all->plan, t->batch, bodies, &all->scratch[worker], all->arena, &t->space);
    tum_load_batch(all->pairs, &t->space);
}

// Returns whether that was its last. An overflow with nothing to solve only holds the partitions until all are
// prepared.
static bool take_pass(const schedule *all, task *t, uint32_t number) {
    const tum_batch *batch = t->batch;
    task *overflow = overflow_of(t);
    uint32_t extras = atomic_load(&overflow->extras);
    tum_pass pass = tum_pass_at(batch, extras, number);
    if (t == overflow && extras & TUM_HAS_IMPACTS) tum_solve_impacts(t->impacts, pass, all->pairs->bodies->tick->simd);
    if (t == overflow && !batch->constraint_count) return !(extras & TUM_HAS_IMPACTS) || pass.last;
    uint32_t found = tum_solve_constraints(all->pairs, &t->space, pass);
    if (pass.kind == TUM_PREPARE) atomic_fetch_or(&overflow->extras, found);

    // An odd partition is the last to touch its own bodies and the next one's. No odd one touches the first's.
    bool is_odd = batch->role == TUM_ODD_PARTITION;
    if (is_odd || batch->place <= 1) tum_finish_pass(all->pairs, &t->space, pass);
    if (is_odd && batch->place < batch->partition_count) tum_finish_pass(all->pairs, &t[1].space, pass);
    return pass.kind == TUM_RELAX;
}

// Tells the log what is_ready_for waits on.
static void log_waits(tum_work_log *log, const schedule *all, task *t) {
    uint32_t overflow = (uint32_t)(overflow_of(t) - all->tasks);
    uint32_t place = t->batch->place;
    tum_log_wait(log, overflow);
    for (uint32_t other = 1; other <= t->batch->partition_count; other++)
        if (place == 0 || other + 1 == place || other == place + 1) tum_log_wait(log, overflow + other);
}

// Takes a task's next stage, if that is before `limit`, is ready, and no other thread has it.
static bool try_stage(schedule *all, task *t, uint32_t limit, const tum_task_slot *seat) {
    uint32_t stage = atomic_load_explicit(&t->stages, memory_order_relaxed);
    if (stage >= u32_min(limit, FINISHED) || !is_ready_for(t, stage)) return false;
    if (!atomic_compare_exchange_strong(&t->stages, &stage, stage | BUSY)) return false;
    if (seat->log && stage > 0) log_waits(seat->log, all, t);
    if (seat->log) tum_begin_task(seat->log);
    bool finished = false;
    if (stage == 0)
        load(all, t, seat->worker);
    else
        finished = take_pass(all, t, stage - 1);
    if (seat->log) tum_end_task(seat->log, (uint32_t)(t - all->tasks));
    atomic_store_explicit(&t->stages, finished ? FINISHED : stage + 1, memory_order_release);
    if (finished) atomic_fetch_sub(&all->unfinished, 1);
    return true;
}

// Takes the tasks from `first` to `end` up to `limit` stages, and one beyond the last, to close the gap to a
// neighbour's. Returns whether it did anything.
static bool run_wave(schedule *all, const tum_task_slot *seat, int32_t first, int32_t end, bool forwards,
                     uint32_t limit) {
    const int32_t depth = 2 * WAVE_PASSES + 1;
    int32_t length = end - first;
    bool worked = false;
    for (int32_t front = 0; front < length + depth && !tum_should_yield(seat); front++) {
        for (int32_t along = front < length ? front : length; along >= 0 && along >= front - depth; along--) {
            int32_t index = forwards ? first + along : end - 1 - along;
            if (index >= 0 && index < all->count) worked |= try_stage(all, &all->tasks[index], limit, seat);
        }
    }
    return worked;
}

// A thread with nothing to do in its own share helps anywhere, since another may not have come.
static void work(void *context, const tum_task_slot *seat) {
    schedule *all = context;
    int32_t first = (int32_t)(all->count * (int64_t)seat->number / seat->count);
    int32_t end = (int32_t)(all->count * (int64_t)(seat->number + 1) / seat->count);
    // Neighbours run opposite ways, and each turns back where its data is still warm.
    bool forwards = seat->number % 2 == 0;
    uint32_t limit = 0;
    uint32_t idle = 0;
    while (atomic_load(&all->unfinished) && !tum_should_yield(seat)) {
        limit = u32_min(limit + WAVE_PASSES, FINISHED);
        if (run_wave(all, seat, first, end, forwards, limit) || run_wave(all, seat, 0, all->count, forwards, limit))
            idle = 0;
        else
            tum_spin_pause(idle++);
        forwards = !forwards;
    }
}

void tum_solve_partitions(const tum_pair_store *pairs, const tum_plan *plan, tum_arena *arena,
                          tum_colouring_scratch *scratch, tum_impact_solver *impacts) {
    const tum_batch *batches = plan->batches.items + plan->whole_count;
    uint32_t count = plan->batches.count - plan->whole_count;
    assert(count > 0 && batches->role == TUM_OVERFLOW);
    schedule all = {.pairs = pairs, .plan = plan, .arena = arena, .scratch = scratch, .count = (int32_t)count};
    all.tasks = arena_take_array(arena, task, count);
    all.bodies = arena_take_array(arena, tum_solver_body, plan->nodes.count - batches->first_node);
    for (task *t = all.tasks; t < all.tasks + count; t++) {
        t->batch = &batches[t - all.tasks];
        bool is_empty = t->batch->role == TUM_OVERFLOW && !t->batch->constraint_count;
        atomic_init(&t->stages, is_empty ? FIRST_SUBSTEP_STAGE : 0);
        atomic_init(&t->extras, 0);
        if (t->batch->role == TUM_OVERFLOW) {
            t->impacts = impacts++;
            t->impacts->spaces.count = 0;
        }
        if (!is_empty) array_push(&overflow_of(t)->impacts->spaces, &t->space);
    }
    atomic_init(&all.unfinished, count);
    tum_share_task(pairs->bodies->tick->pool, work, &all);
}
