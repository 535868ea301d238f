#include "core/dynamics/solver/passes.h"

// A leak damps best the swaying that is about as slow as it is, and a great island sways slowly.
static const float LEAK_PER_S = 15, GREAT_LEAK_PER_S = 5, MOST_LEAK = 0.25f;
enum { BOUNCE_PASSES = 4 }; // a bounce has to spread through the contacts around it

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

void tum_load_part(tum_sim *sim, const tum_part *part, tum_workspace *space) {
    space->pace = pace_of(sim, part);
    TUM_PICK(sim->avx2, tum_load_members)(sim, space->members, space->member_count, &space->pace);
    TUM_PICK(sim->avx2, tum_load_members)(sim, space->guests, space->guest_count, &space->pace);
    for (uint32_t i = 0; part->articulated && i < part->node_count; i++)
        space->members->records[i].heft = sim->solver->plan.nodes.items[part->first_node + i].heft;
}

static uint32_t first_relaxing_pass(const tum_part *part, uint32_t needs) {
    return 1 + part->effort.substeps + (needs & TUM_OVERLAPS ? 1 : 0);
}

uint32_t tum_pass_count(const tum_part *part, uint32_t needs) {
    return first_relaxing_pass(part, needs) + (needs & TUM_BOUNCES ? BOUNCE_PASSES : 1);
}

tum_pass tum_pass_at(const tum_part *part, uint32_t needs, uint32_t number) {
    if (number == 0) return (tum_pass){TUM_WARM_START, 0, true};
    if (number <= part->effort.substeps) return (tum_pass){TUM_SUBSTEP, number - 1, number == part->effort.substeps};
    if (number < first_relaxing_pass(part, needs)) return (tum_pass){TUM_SEPARATE, 0, true};
    return (tum_pass){TUM_RELAX, number - first_relaxing_pass(part, needs), number + 1 == tum_pass_count(part, needs)};
}

static void advance(const tum_sim *sim, tum_members *members, uint32_t count, const tum_pace *pace, tum_pass pass) {
    if (pass.kind != TUM_SUBSTEP) return;
    TUM_PICK(sim->avx2, tum_advance_members)(members, count, pace, pass.last);
}

uint32_t tum_solve_links(tum_sim *sim, tum_workspace *space, tum_pass pass) {
    if (pass.kind <= TUM_SUBSTEP) TUM_PICK(sim->avx2, tum_solve_joints)(sim, space, pass);
    uint32_t needs = TUM_PICK(sim->avx2, tum_solve_contacts)(space, pass);
    advance(sim, space->guests, space->guest_count, &space->pace, pass);
    return needs;
}

void tum_move_members(tum_sim *sim, const tum_part *part, tum_workspace *space, tum_pass pass) {
    advance(sim, space->members, space->member_count, &space->pace, pass);
    if (pass.kind != TUM_RELAX || !pass.last) return;
    tum_node *nodes = sim->solver->plan.nodes.items + part->first_node;
    TUM_PICK(sim->avx2, tum_store_members)(sim, space->members, part, nodes, &space->pace);
}
