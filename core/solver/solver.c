#include "core/solver/solver.h"

#include "core/solver/colouring.h"
#include "core/solver/contact_bundle.h"
#include "core/solver/continuous.h"
#include "core/solver/joint_constraints.h"
#include "core/solver/partitions.h"
#include "core/solver/passes.h"
#include "core/solver/prefetching.h"
#include "core/solver/shared_batches.h"

struct tum_solver {
    // Planning takes its scratch from this, then whole batches a share for each worker, and then the partitions.
    tum_arena *arena; // its own, or the caller's
    size_t share_bytes;
    TUM_ARRAY(tum_colouring_scratch) scratch; // by worker
    TUM_ARRAY(tum_impact_solver) impacts;     // in turn by worker, and by split island

    tum_pair_store *pairs;
    tum_joint_constraints joints;
    tum_plan plan;
    tum_continuous continuous;
    tum_arena own_arena;
};

tum_solver *tum_solver_create(tum_pair_store *pairs, tum_constraint_graph *graph, uint32_t width) {
    tum_solver *solver = tum_alloc_aligned(sizeof *solver);
    solver->pairs = pairs;
    solver->joints.store = pairs->joints;
    solver->joints.graph = graph;
    solver->plan.bodies = pairs->bodies;
    solver->plan.graph = graph;
    solver->plan.mechanisms = &solver->joints.mechanisms;
    solver->continuous.pairs = pairs;
    for (uint32_t i = 0; i < width; i++) array_push(&solver->scratch, (tum_colouring_scratch){0});
    return solver;
}

void tum_solver_destroy(tum_solver *solver) {
    for (uint32_t i = 0; i < solver->scratch.count; i++) tum_colouring_scratch_free(&solver->scratch.items[i]);
    array_free(&solver->scratch);
    for (uint32_t i = 0; i < solver->impacts.count; i++) tum_impact_solver_free(&solver->impacts.items[i]);
    array_free(&solver->impacts);
    tum_joint_constraints_free(&solver->joints);
    tum_plan_free(&solver->plan);
    tum_continuous_free(&solver->continuous);
    free(solver->own_arena.block);
    free(solver);
}

void tum_solver_add_joints(tum_solver *solver) { tum_add_joint_constraints(&solver->joints); }
const tum_indices *tum_solver_find_broken_joints(tum_solver *solver) { return tum_find_broken_joints(&solver->joints); }
uint32_t tum_solver_joint_count(const tum_solver *solver) { return solver->joints.awake.count; }

const char *tum_solver_find_fault(const tum_solver *solver) {
    const char *fault = NULL;
    for (uint32_t i = 0; !fault && i < solver->plan.batches.count; i++)
        fault = tum_find_colouring_fault(&solver->plan, &solver->plan.batches.items[i]);
    return fault;
}

void tum_solver_prefetch(const tum_solver *solver, int depth) {
    const tum_mechanism_list *list = &solver->joints.mechanisms;
    const tum_plan *plan = &solver->plan;
    if (depth == 1) {
        PREFETCH_FIELDS(*solver, list->topologies);
        PREFETCH_FIELDS(solver->joints.broken, solver->joints.chunks[1]);
        PREFETCH_FIELDS(*plan, plan->run_chunks[1]);
        PREFETCH_FIELDS(plan->run_chunk_count, solver->own_arena);
    } else if (depth == 2) {
        __builtin_prefetch(solver->joints.awake.items);
        __builtin_prefetch(list->all.items);
        __builtin_prefetch(list->joints.items);
        __builtin_prefetch(list->slots.items);
        __builtin_prefetch(list->direct.items);
        __builtin_prefetch(plan->batches.items);
        __builtin_prefetch(plan->batch_mechanisms.items);
        __builtin_prefetch(plan->by_slot.items);
        __builtin_prefetch(plan->places.items);
        PREFETCH_ARRAY(plan->nodes);
        PREFETCH_ARRAY(plan->islands);
    } else if (depth == 3 && list->all.count) {
        tum_prefetch_start(list->all.items[0].topology, sizeof(tum_topology));
    } else if (depth == 4 && list->all.count) {
        __builtin_prefetch(list->all.items[0].topology->joints.items);
    }
}

// ---- The arena, which grows until a steady tick allocates nothing

// Pages that are never reached cost nothing, so there is room to spare.
static void grow_arena(tum_arena *arena, size_t bytes) {
    if (bytes <= arena->size) return;
    free(arena->block);
    arena->size = 2 * bytes;
    arena->block = tum_alloc_reserved(bytes, arena->size);
}

static void recycle_arena(tum_arena *arena) { grow_arena(arena, tum_arena_clear(arena)); }

static void grow_shares(tum_solver *solver, size_t bytes) {
    if (bytes > solver->share_bytes) solver->share_bytes = cache_lines_for(bytes + bytes / 2) * sizeof(tum_cache_line);
}

// About what a batch takes if its bundles are full.
static size_t usual_bytes(const tum_batch *batch) {
    return batch->node_span * (sizeof(tum_solver_body) + sizeof(tum_body_bundle) / LANES) +
           batch->constraint_count * (sizeof(contact_bundle) / LANES);
}

// ---- Solving

size_t tum_solver_batch_bytes(const tum_solver *solver) { return solver->share_bytes; }

void tum_solver_plan(tum_solver *solver, tum_arena *scratch) {
    solver->arena = scratch ? scratch : &solver->own_arena;
    tum_make_plan(&solver->plan, solver->arena);
    recycle_arena(solver->arena);
}

// Returns 0, or the substeps to try again with.
static uint32_t try_passes(const tum_solver *solver, tum_workspace *space, tum_impact_solver *impacts) {
    tum_load_batch(solver->pairs, space);
    uint32_t extras = 0;
    for (uint32_t i = 0; i < tum_pass_count(space->batch, extras); i++) {
        tum_pass pass = tum_pass_at(space->batch, extras, i);
        if (extras & TUM_HAS_IMPACTS) tum_solve_impacts(impacts, pass, solver->pairs->bodies->tick->simd);
        extras |= tum_solve_constraints(solver->pairs, space, pass);
        tum_finish_pass(solver->pairs, space, pass);
        uint32_t substeps = pass.kind == TUM_SUBSTEP ? tum_substeps_to_retry_with(space, ALL_LANES) : 0;
        if (substeps) return substeps;
    }
    return 0;
}

// One worker takes it through every pass, in its own share of the arena.
static void solve_whole_batch(void *context, uint32_t number, uint32_t worker) {
    tum_solver *solver = context;
    tum_batch *batch = &solver->plan.batches.items[number];
    assert(batch->role == TUM_WHOLE_ISLANDS);
    tum_colouring_scratch *scratch = &solver->scratch.items[worker];
    tum_arena arena = {.block = solver->arena->block + worker * solver->share_bytes, .size = solver->share_bytes};
    tum_workspace space;
    tum_solver_body *bodies = arena_take_array(&arena, tum_solver_body, batch->node_span);
    tum_pack_batch(&solver->plan, batch, bodies, scratch, &arena, &space);

    tum_impact_solver *impacts = &solver->impacts.items[worker];
    impacts->spaces.count = 0;
    array_push(&impacts->spaces, &space);
    for (uint32_t substeps = batch->substeps; substeps; substeps = try_passes(solver, &space, impacts))
        batch->substeps = substeps;
    size_t used = tum_arena_clear(&arena);
    if (used > scratch->most_bytes) scratch->most_bytes = used;
}

static void solve_whole_batches(tum_solver *solver) {
    tum_pool *pool = solver->pairs->bodies->tick->pool;
    for (uint32_t i = 0; i < solver->plan.whole_count; i++)
        grow_shares(solver, usual_bytes(&solver->plan.batches.items[i]));
    grow_arena(solver->arena, (pool ? solver->scratch.count : 1) * solver->share_bytes);
    tum_parallel_for(pool, solver->plan.whole_count, solve_whole_batch, solver);
    for (uint32_t i = 0; i < solver->scratch.count; i++) grow_shares(solver, solver->scratch.items[i].most_bytes);
}

// What the workers could only note, since it changes what they share.
static void act_on_outcomes(tum_solver *solver) {
    tum_body_store *bodies = solver->pairs->bodies;
    const tum_node *nodes = solver->plan.nodes.items;
    uint32_t count = solver->plan.nodes.count;
    tum_indices *deflected = &solver->continuous.queue;
    bool any_left_aabb = false;
    deflected->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        any_left_aabb |= nodes[i].left_aabb;
        if (nodes[i].deflected) array_push(deflected, tum_index_in_slot(bodies, nodes[i].slot));
        if (!nodes[i].out_of_bounds) continue;
        tum_sets_of(bodies, nodes[i].slot)->out_of_bounds |= tum_lane_bit(nodes[i].slot);
        tum_request_deactivation(bodies);
    }
    for (uint32_t i = 0; any_left_aabb && i < count; i++)
        if (nodes[i].left_aabb) tum_reset_proxy(solver->pairs->broad, tum_index_in_slot(bodies, nodes[i].slot));
    tum_sweep_deflected(&solver->continuous);
}

void tum_solver_run(tum_solver *solver) {
    while (solver->impacts.count < u32_max(solver->scratch.count, solver->plan.splits.count))
        array_push(&solver->impacts, (tum_impact_solver){0});
    if (solver->plan.whole_count) solve_whole_batches(solver);
    if (solver->plan.whole_count < solver->plan.batches.count) {
        tum_solve_partitions(solver->pairs, &solver->plan, solver->arena, solver->scratch.items, solver->impacts.items);
        recycle_arena(solver->arena);
    }
    act_on_outcomes(solver);
}

void tum_solver_run_together(tum_solver *const *solvers, uint32_t count) {
    assert(count >= 1 && count <= TUM_MOST_SOLVED_TOGETHER);
    tum_shared_batch waiting[TUM_MOST_SOLVED_TOGETHER];
    tum_solver *sharing[TUM_MOST_SOLVED_TOGETHER];
    uint32_t sharing_count = 0;
    tum_arena *arena = solvers[0]->arena;
    for (uint32_t i = 0; i < count; i++) {
        tum_solver *solver = solvers[i];
        assert(solver->arena == arena && !solver->pairs->bodies->tick->pool);
        if (tum_offer_batch(solver->pairs, &solver->plan, &waiting[sharing_count]))
            sharing[sharing_count++] = solver;
        else
            tum_solver_run(solver);
    }
    for (uint32_t left = sharing_count; left > 0;) {
        left = tum_solve_alike_batches(waiting, left, arena);
        recycle_arena(arena);
    }
    for (uint32_t i = 0; i < sharing_count; i++) act_on_outcomes(sharing[i]);
}
