#include "core/solver/passes.h"

// Softness is this rate times the substep. It damps best the oscillation that is about as fast as the rate, and an
// island that is large enough to split oscillates slowly.
static const float SOFTNESS_PER_S = 15;
static const float SPLIT_SOFTNESS_PER_S = 5;
static const float MOST_SOFTNESS = 0.25f;
static const float IMPACT_SOFTNESS[TUM_DAMPING_LEVELS] = {0, 0.017f, 0.033f, 0.065f, 0.13f};
enum { BOUNCE_PASSES = 4 }; // a bounce has to spread through the contacts around it

static tum_step_context step_context_for(const tum_tick *tick, const tum_batch *batch) {
    tum_substepping chosen = batch->substepping;
    assert(chosen.substeps >= 1 && chosen.impact_damping < TUM_DAMPING_LEVELS);
    float h = tick->dt / (float)chosen.substeps;
    float softness =
        f_min((batch->role == TUM_WHOLE_ISLANDS ? SOFTNESS_PER_S : SPLIT_SOFTNESS_PER_S) * h, MOST_SOFTNESS);
    return (tum_step_context){.dt = tick->dt,
                              .h = h,
                              .inverse_h = 1 / h,
                              .substeps = chosen.substeps,
                              .softness = f_max(softness, IMPACT_SOFTNESS[chosen.impact_damping]),
                              .bias_rate = softness / (2 * h), // from the usual softness, even in an impact
                              .gravity = tick->settings.gravity,
                              .articulated = batch->articulated,
                              .damps_impacts = chosen.impact_damping > 0};
}

void tum_load_batch(const tum_pair_store *pairs, tum_workspace *space) {
    const tum_body_store *store = pairs->bodies;
    const tum_batch *batch = space->batch;
    space->step = step_context_for(store->tick, batch);
    TUM_PICK(store->tick->avx2, tum_load_bodies)(store, space->dynamic, space->dynamic_count, &space->step);
    TUM_PICK(store->tick->avx2, tum_load_bodies)(store, space->kinematic, space->kinematic_count, &space->step);
    for (uint32_t i = 0; batch->articulated && i < batch->node_count; i++)
        space->dynamic->bodies[i].island_mass = space->nodes[i].island_mass;
}

static uint32_t first_relaxing_pass(const tum_batch *batch, uint32_t extras) {
    return 1 + batch->substepping.substeps + (extras & TUM_HAS_OVERLAPS ? 1 : 0);
}

uint32_t tum_pass_count(const tum_batch *batch, uint32_t extras) {
    return first_relaxing_pass(batch, extras) + (extras & TUM_HAS_BOUNCES ? BOUNCE_PASSES : 1);
}

tum_pass tum_pass_at(const tum_batch *batch, uint32_t extras, uint32_t number) {
    assert(number < tum_pass_count(batch, extras));
    uint32_t substeps = batch->substepping.substeps;
    uint32_t first_relaxing = first_relaxing_pass(batch, extras);
    if (number == 0) return (tum_pass){.kind = TUM_PREPARE, .last = true};
    if (number <= substeps) return (tum_pass){.kind = TUM_SUBSTEP, .number = number - 1, .last = number == substeps};
    if (number < first_relaxing) return (tum_pass){.kind = TUM_DEPENETRATE, .last = true};
    return (tum_pass){
        .kind = TUM_RELAX, .number = number - first_relaxing, .last = number + 1 == tum_pass_count(batch, extras)};
}

uint32_t tum_solve_constraints(const tum_pair_store *pairs, tum_workspace *space, tum_pass pass) {
    bool avx2 = pairs->bodies->tick->avx2;
    if (pass.kind == TUM_PREPARE || pass.kind == TUM_SUBSTEP)
        TUM_PICK(avx2, tum_solve_joints)(pairs->bodies, space, pass);
    uint32_t extras = TUM_PICK(avx2, tum_solve_contacts)(space, pass);
    // No other batch reads these copies, so they need not wait.
    if (pass.kind == TUM_SUBSTEP)
        TUM_PICK(avx2, tum_integrate_bodies)(space->kinematic, space->kinematic_count, &space->step, pass.last);
    return extras;
}

void tum_finish_pass(const tum_pair_store *pairs, tum_workspace *space, tum_pass pass) {
    bool avx2 = pairs->bodies->tick->avx2;
    if (pass.kind == TUM_SUBSTEP)
        TUM_PICK(avx2, tum_integrate_bodies)(space->dynamic, space->dynamic_count, &space->step, pass.last);
    if (pass.kind == TUM_RELAX && pass.last)
        TUM_PICK(avx2, tum_store_bodies)(pairs, space->dynamic, space->dynamic_count, space->nodes, &space->step);
}
