#include "core/dynamics/solver/solver.h"

#include "core/dynamics/boxes.h"
#include "core/dynamics/solver/records.h"

// A leak damps best the swaying that is about as slow as it is, and a great island sways slowly.
static const float LEAK_PER_S = 15, GREAT_LEAK_PER_S = 5, MOST_LEAK = 0.25f;
enum { BOUNCE_PASSES = 4 }; // a bounce has to spread through the contacts around it

typedef struct tum_solver {
    tum_plan plan;
    tum_indices struck;            // bodies
    TUM_ARRAY(tum_record) records; // by node
    TUM_ARRAY(tum_workspace *) of_workers, of_slabs;
} tum_solver;

typedef struct {
    tum_sim *sim;
    const uint32_t *parts;
    uint32_t pass; // counted through the tick
} turn_of_work;

tum_solver *tum_solver_create(uint32_t width) {
    tum_solver *solver = tum_alloc_aligned(sizeof *solver);
    while (width--) array_push(&solver->of_workers, tum_alloc_aligned(sizeof(tum_workspace)));
    return solver;
}

static void free_workspaces(tum_workspace **spaces, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        tum_workspace *space = spaces[i];
        void *owned[] = {space->members.items, space->guests.items,      space->guest_records.items,
                         space->joints.items,  space->contacts.items,    space->colours.items,
                         space->order.items,   space->guest_slots.items, space};
        for (size_t k = 0; k < TUM_COUNT_OF(owned); k++) free(owned[k]);
    }
    free(spaces);
}

void tum_solver_destroy(tum_solver *solver) {
    tum_plan_free(&solver->plan);
    array_free(&solver->records);
    array_free(&solver->struck);
    free_workspaces(solver->of_workers.items, solver->of_workers.count);
    free_workspaces(solver->of_slabs.items, solver->of_slabs.count);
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

static void seat_members(tum_members *members, uint32_t first, uint32_t total, tum_record *records) {
    members->count = u32_min(total - first, LANES);
    for (uint32_t lane = 0; lane < LANES; lane++) members->records[lane] = &records[first + lane];
}

static void load_part(tum_sim *sim, const tum_part *part, tum_workspace *space) {
    tum_solver *solver = sim->solver;
    space->pace = pace_of(sim, part);
    tum_bundle_links(&solver->plan, part, solver->records.items, space);
    space->members.count = space->guests.count = 0;
    for (uint32_t first = 0; first < part->node_count; first += LANES) {
        tum_members *members = array_add(&space->members);
        seat_members(members, first, part->node_count, solver->records.items + part->first_node);
        for (uint32_t lane = 0; lane < members->count; lane++)
            members->slots[lane] = solver->plan.nodes.items[part->first_node + first + lane].slot;
    }
    for (uint32_t first = 0; first < space->guest_slots.count; first += LANES) {
        tum_members *guests = array_add(&space->guests);
        seat_members(guests, first, space->guest_slots.count, space->guest_records.items);
        memcpy(guests->slots, space->guest_slots.items + first, guests->count * sizeof(uint32_t));
    }
    TUM_PICK(sim->avx2, tum_load_members)(sim, space->members.items, space->members.count, &space->pace);
    TUM_PICK(sim->avx2, tum_load_members)(sim, space->guests.items, space->guests.count, &space->pace);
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
    (space->guests.items, space->guests.count, &space->pace, pass.last);
}

// Once every link of the part's bodies has had this pass.
static void move_members(tum_sim *sim, const tum_part *part, tum_workspace *space, tum_pass pass) {
    if (pass.kind == TUM_SUBSTEP) TUM_PICK(sim->avx2, tum_advance_members)
    (space->members.items, space->members.count, &space->pace, pass.last);
    if (pass.kind == TUM_RELAX && pass.last) TUM_PICK(sim->avx2, tum_store_members)
    (sim, space->members.items, part, sim->solver->plan.nodes.items + part->first_node, &space->pace);
}

static void solve_whole(void *context, uint32_t item, uint32_t worker) {
    const turn_of_work *job = context;
    tum_part *part = &job->sim->solver->plan.parts.items[job->parts[item]];
    tum_workspace *space = job->sim->solver->of_workers.items[worker];
    load_part(job->sim, part, space);
    for (uint32_t number = 0; number < pass_count(part); number++) {
        tum_pass pass = pass_at(part, number);
        solve_links(job->sim, part, space, pass);
        move_members(job->sim, part, space, pass);
    }
}

// ---- Islands cut into slabs

static tum_workspace *space_of(const tum_solver *solver, const tum_part *part) {
    return solver->of_slabs.items[part->workspace];
}

// The parts of cut islands are the plan's last, in order, so each worker loads the slabs that it will solve.
static void load_slab(void *context, uint32_t item, uint32_t worker) {
    (void)worker;
    tum_sim *sim = context;
    const tum_plan *plan = &sim->solver->plan;
    const tum_part *part = &plan->parts.items[plan->parts.count - plan->workspace_count + item];
    load_part(sim, part, space_of(sim->solver, part));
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
    while (solver->of_slabs.count < plan->workspace_count)
        array_push(&solver->of_slabs, tum_alloc_aligned(sizeof(tum_workspace)));
    tum_parallel_for(sim->pool, plan->workspace_count, load_slab, sim);
    for (uint32_t pass = 0, passes = 1; pass < passes; pass++) {
        for (int role = TUM_STRAY_PART; role <= TUM_ODD_SLAB; role++)
            tum_parallel_for(sim->pool, plan->by_role[role].count, solve_slab,
                             &(turn_of_work){sim, plan->by_role[role].items, pass});
        if (pass == 0) passes = agree_on_passes(plan);
    }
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
    tum_solver *solver = sim->solver;
    const tum_indices *whole = &solver->plan.by_role[TUM_WHOLE_PART];
    solver->records.count = 0;
    array_resize(&solver->records, solver->plan.nodes.count);
    tum_parallel_for(sim->pool, whole->count, solve_whole, &(turn_of_work){sim, whole->items, 0});
    if (solver->plan.workspace_count) solve_slabs(sim);
    mind_outcomes(sim);
}
