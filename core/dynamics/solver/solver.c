#include "core/dynamics/solver/solver.h"

#include "core/dynamics/boxes.h"
#include "core/dynamics/solver/records.h"

// A leak damps best the swaying that is about as slow as it is, and a great island sways slowly.
static const float LEAK_PER_S = 15, GREAT_LEAK_PER_S = 5, MOST_LEAK = 0.25f;
enum { BOUNCE_PASSES = 4 }; // a bounce has to spread through the contacts around it

enum { FIRST_SHARE_BYTES = 4096 };

typedef struct tum_solver {
    tum_plan plan;
    tum_indices struck; // bodies
    TUM_ARRAY(tum_solver_scratch) of_workers;
    TUM_ARRAY(tum_workspace) of_slabs;
    // Whole parts take their memory from this, a share for each worker, and then the slabs take theirs.
    tum_arena arena;
    size_t share_bytes;
    tum_record *slab_records; // by node, from the first that is in a slab
} tum_solver;

typedef struct {
    tum_sim *sim;
    const uint32_t *parts;
    uint32_t pass; // counted through the tick
} turn_of_work;

tum_solver *tum_solver_create(uint32_t width) {
    tum_solver *solver = tum_alloc_aligned(sizeof *solver);
    solver->share_bytes = FIRST_SHARE_BYTES;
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
    array_free(&solver->of_slabs);
    free(solver);
}

static tum_pace pace_of(const tum_sim *sim, const tum_part *part) {
    tum_effort effort = part->effort;
    static const float CUSHION_LEAKS[TUM_CUSHIONS] = {0, 0.017f, 0.033f, 0.065f, 0.13f};
    float h = sim->tick_s / (float)effort.substeps,
          leak = f_min((part->role == TUM_WHOLE_PART ? LEAK_PER_S : GREAT_LEAK_PER_S) * h, MOST_LEAK);
    return (tum_pace){h,
                      1 / h,
                      sim->tick_s,
                      f_max(leak, CUSHION_LEAKS[effort.cushion]),
                      leak / (2 * h),
                      effort.substeps,
                      sim->settings.gravity,
                      part->articulated,
                      effort.cushion > 0};
}

static void load_part(tum_sim *sim, const tum_part *part, tum_workspace *space) {
    space->pace = pace_of(sim, part);
    TUM_PICK(sim->avx2, tum_load_members)(sim, space->members, space->member_count, &space->pace);
    TUM_PICK(sim->avx2, tum_load_members)(sim, space->guests, space->guest_count, &space->pace);
}

static uint32_t first_relaxing_pass(const tum_part *part) {
    return 1 + part->effort.substeps + (part->needs & TUM_OVERLAPS ? 1 : 0);
}
static uint32_t pass_count(const tum_part *part) {
    return first_relaxing_pass(part) + (part->needs & TUM_BOUNCES ? BOUNCE_PASSES : 1);
}

static tum_pass pass_at(const tum_part *part, uint32_t number) {
    if (number == 0) return (tum_pass){TUM_WARM_START, 0, true};
    if (number <= part->effort.substeps) return (tum_pass){TUM_SUBSTEP, number - 1, number == part->effort.substeps};
    if (number < first_relaxing_pass(part)) return (tum_pass){TUM_SEPARATE, 0, true};
    return (tum_pass){TUM_RELAX, number - first_relaxing_pass(part), number + 1 == pass_count(part)};
}

static void solve_links(tum_sim *sim, tum_part *part, tum_workspace *space, tum_pass pass) {
    if (pass.kind <= TUM_SUBSTEP) TUM_PICK(sim->avx2, tum_solve_joints)(sim, space, pass);
    uint32_t needs = TUM_PICK(sim->avx2, tum_solve_contacts)(space, pass);
    if (needs) part->needs = needs;
    if (pass.kind == TUM_SUBSTEP) TUM_PICK(sim->avx2, tum_advance_members)
    (space->guests, space->guest_count, &space->pace, pass.last);
}

// Once every link of the part's bodies has had this pass.
static void move_members(tum_sim *sim, const tum_part *part, tum_workspace *space, tum_pass pass) {
    if (pass.kind == TUM_SUBSTEP) TUM_PICK(sim->avx2, tum_advance_members)
    (space->members, space->member_count, &space->pace, pass.last);
    if (pass.kind == TUM_RELAX && pass.last) TUM_PICK(sim->avx2, tum_store_members)
    (sim, space->members, part, sim->solver->plan.nodes.items + part->first_node, &space->pace);
}

static void solve_whole(void *context, uint32_t item, uint32_t worker) {
    const turn_of_work *job = context;
    tum_solver *solver = job->sim->solver;
    tum_part *part = &solver->plan.parts.items[job->parts[item]];
    tum_solver_scratch *scratch = &solver->of_workers.items[worker];

    tum_arena arena = {.block = solver->arena.block + worker * solver->share_bytes, .size = solver->share_bytes};
    tum_workspace space;
    tum_bundle_part(&solver->plan, part, arena_take_array(&arena, tum_record, part->span), scratch, &arena, &space);
    load_part(job->sim, part, &space);
    for (uint32_t number = 0; number < pass_count(part); number++) {
        tum_pass pass = pass_at(part, number);
        solve_links(job->sim, part, &space, pass);
        move_members(job->sim, part, &space, pass);
    }
    size_t used = tum_arena_clear(&arena);
    if (used > scratch->most_bytes) scratch->most_bytes = used;
}

// Pages that are never reached cost nothing, so there is room to spare.
static void fit_block(tum_arena *arena, size_t bytes) {
    if (bytes <= arena->size) return;
    free(arena->block);
    arena->size = 2 * bytes;
    arena->block = tum_alloc_lines(arena->size);
}

static void solve_wholes(tum_sim *sim) {
    tum_solver *solver = sim->solver;
    const tum_indices *whole = &solver->plan.by_role[TUM_WHOLE_PART];
    if (!whole->count) return;
    fit_block(&solver->arena, (sim->pool ? solver->of_workers.count : 1) * solver->share_bytes);
    tum_parallel_for(sim->pool, whole->count, solve_whole, &(turn_of_work){sim, whole->items, 0});
    for (uint32_t i = 0; i < solver->of_workers.count; i++)
        if (solver->of_workers.items[i].most_bytes > solver->share_bytes)
            solver->share_bytes = 2 * solver->of_workers.items[i].most_bytes;
}

// ---- Islands cut into slabs

static tum_workspace *space_of(const tum_solver *solver, const tum_part *part) {
    return &solver->of_slabs.items[part->workspace];
}

// The parts of cut islands are the plan's last, in order, so each worker loads the slabs that it will solve.
static const tum_part *first_cut_part(const tum_plan *plan) {
    return &plan->parts.items[plan->parts.count - plan->workspace_count];
}

static void load_slab(void *context, uint32_t item, uint32_t worker) {
    tum_sim *sim = context;
    tum_solver *solver = sim->solver;
    const tum_part *first = first_cut_part(&solver->plan), *part = first + item;
    tum_bundle_part(&solver->plan, part, solver->slab_records + (part->first_node - first->first_node),
                    &solver->of_workers.items[worker], &solver->arena, space_of(solver, part));
    load_part(sim, part, space_of(solver, part));
}

static void solve_slab(void *context, uint32_t item, uint32_t worker) {
    (void)worker;
    const turn_of_work *job = context;
    tum_solver *solver = job->sim->solver;
    uint32_t index = job->parts[item];
    tum_part *part = &solver->plan.parts.items[index];
    if (job->pass >= pass_count(part)) return;
    tum_pass pass = pass_at(part, job->pass);
    solve_links(job->sim, part, space_of(solver, part), pass);
    // An odd slab is the last to touch its own bodies and the next slab's. No odd slab touches the first.
    if (part->role == TUM_ODD_SLAB || index == part->leader + 1)
        move_members(job->sim, part, space_of(solver, part), pass);
    if (part->role == TUM_ODD_SLAB && index < part->leader + part->slab_count)
        move_members(job->sim, part + 1, space_of(solver, part + 1), pass);
}

// All of an island's slabs take the passes that any needs. Returns the most passes that any island takes.
static uint32_t agree_on_passes(tum_plan *plan) {
    uint32_t most = 0;
    for (uint32_t i = 0; i < plan->by_role[TUM_STRAY_PART].count; i++) {
        tum_part *leader = &plan->parts.items[plan->by_role[TUM_STRAY_PART].items[i]];
        for (uint32_t slab = 1; slab <= leader->slab_count; slab++) leader->needs |= leader[slab].needs;
        for (uint32_t slab = 1; slab <= leader->slab_count; slab++) leader[slab].needs = leader->needs;
        most = u32_max(most, pass_count(leader));
    }
    return most;
}

static void solve_slabs(tum_sim *sim) {
    tum_solver *solver = sim->solver;
    tum_plan *plan = &solver->plan;
    array_resize(&solver->of_slabs, plan->workspace_count);

    solver->slab_records =
        arena_take_array(&solver->arena, tum_record, plan->nodes.count - first_cut_part(plan)->first_node);
    tum_parallel_for(sim->pool, plan->workspace_count, load_slab, sim);
    for (uint32_t pass = 0, passes = 1; pass < passes; pass++) {
        for (int role = TUM_STRAY_PART; role <= TUM_ODD_SLAB; role++)
            tum_parallel_for(sim->pool, plan->by_role[role].count, solve_slab,
                             &(turn_of_work){sim, plan->by_role[role].items, pass});
        if (pass == 0) passes = agree_on_passes(plan);
    }
    fit_block(&solver->arena, tum_arena_clear(&solver->arena));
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

void tum_plan_solving(tum_sim *sim) { tum_make_plan(sim, &sim->solver->plan); }

void tum_solve(tum_sim *sim) {
    solve_wholes(sim);
    if (sim->solver->plan.workspace_count) solve_slabs(sim);
    mind_outcomes(sim);
}
