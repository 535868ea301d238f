#include "core/dynamics/solver/solver.h"

#include "core/dynamics/boxes.h"
#include "core/dynamics/solver/contact_bundle.h"
#include "core/dynamics/solver/passes.h"

tum_solver *tum_solver_create(uint32_t width) {
    tum_solver *solver = tum_alloc_aligned(sizeof *solver);
    while (width--) array_push(&solver->of_workers, (tum_solver_scratch){0});
    return solver;
}

void tum_solver_destroy(tum_solver *solver) {
    for (uint32_t i = 0; i < solver->of_workers.count; i++) {
        tum_solver_scratch *scratch = &solver->of_workers.items[i];
        array_free(&scratch->colours);
        array_free(&scratch->order);
        array_free(&scratch->guest_slots);
    }
    tum_plan_free(&solver->plan);
    free(solver->arena.block);
    array_free(&solver->struck);
    array_free(&solver->of_workers);
    free(solver);
}

static void solve_whole(void *context, uint32_t item, uint32_t worker) {
    tum_sim *sim = context;
    tum_solver *solver = sim->solver;
    const tum_part *part = &solver->plan.parts.items[item];
    tum_solver_scratch *scratch = &solver->of_workers.items[worker];
    tum_arena arena = {.block = solver->arena.block + worker * solver->share_bytes, .size = solver->share_bytes};
    tum_workspace space;
    tum_bundle_part(&solver->plan, part, arena_take_array(&arena, tum_record, part->span), scratch, &arena, &space);
    tum_load_part(sim, part, &space);
    for (uint32_t number = 0, needs = 0; number < tum_pass_count(part, needs); number++) {
        tum_pass pass = tum_pass_at(part, needs, number);
        needs |= tum_solve_links(sim, &space, pass);
        tum_move_members(sim, part, &space, pass);
    }
    size_t used = tum_arena_clear(&arena);
    if (used > scratch->most_bytes) scratch->most_bytes = used;
}

// Pages that are never reached cost nothing, so there is room to spare.
static void fit_block(tum_arena *arena, size_t bytes) {
    if (bytes <= arena->size) return;
    free(arena->block);
    arena->size = 2 * bytes;
    arena->block = tum_alloc_room(bytes, arena->size);
}

// About what a part takes if its bundles are full.
static size_t usual_bytes(const tum_part *part) {
    return part->span * (sizeof(tum_record) + sizeof(tum_members) / LANES) +
           part->link_count * (sizeof(contact_bundle) / LANES);
}

static void fit_share(tum_solver *solver, size_t bytes) {
    if (bytes > solver->share_bytes) solver->share_bytes = whole_lines(bytes + bytes / 2) * sizeof(tum_line);
}

static void solve_wholes(tum_sim *sim) {
    tum_solver *solver = sim->solver;
    if (!solver->plan.whole_count) return;
    for (uint32_t i = 0; i < solver->plan.whole_count; i++)
        fit_share(solver, usual_bytes(&solver->plan.parts.items[i]));
    fit_block(&solver->arena, (sim->pool ? solver->of_workers.count : 1) * solver->share_bytes);
    tum_parallel_for(sim->pool, solver->plan.whole_count, solve_whole, sim);
    for (uint32_t i = 0; i < solver->of_workers.count; i++) fit_share(solver, solver->of_workers.items[i].most_bytes);
}

static void mind_outcomes(tum_sim *sim) {
    const tum_plan *plan = &sim->solver->plan;
    tum_indices *struck = &sim->solver->struck;
    bool wayward = false;
    struck->count = 0;
    for (const tum_node *node = plan->nodes.items; plan->nodes.count && node < plan->nodes.items + plan->nodes.count;
         node++) {
        wayward |= node->wayward;
        if (node->struck) array_push(struck, tum_body_in(sim, node->slot));
        if (!node->lost) continue;
        tum_sets_of(sim, node->slot)->lost |= tum_lane_bit(node->slot);
        atomic_store_explicit(&sim->unsettled, true, memory_order_relaxed);
    }
    for (uint32_t i = 0; wayward && i < plan->nodes.count; i++)
        if (plan->nodes.items[i].wayward) tum_refresh_box(sim, tum_body_in(sim, plan->nodes.items[i].slot));
    tum_sweep_struck(sim, struck);
}

void tum_plan_solving(tum_sim *sim) {
    tum_make_plan(sim, &sim->solver->plan, &sim->solver->arena);
    fit_block(&sim->solver->arena, tum_arena_clear(&sim->solver->arena));
}

void tum_solve(tum_sim *sim) {
    solve_wholes(sim);
    if (sim->solver->plan.whole_count < sim->solver->plan.parts.count) {
        tum_solve_slabs(sim);
        fit_block(&sim->solver->arena, tum_arena_clear(&sim->solver->arena));
    }
    mind_outcomes(sim);
}
