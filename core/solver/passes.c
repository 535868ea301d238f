#include "core/solver/passes.h"

#include "core/solver/contact_bundle.h"

static tum_step_context step_context_for(const tum_tick *tick, uint32_t substeps) {
    assert(substeps >= 1);
    float h = tick->dt / (float)substeps;
    float softness = f_min(TUNING.softness_rate * h, TUNING.most_softness);
    return (tum_step_context){.dt = tick->dt,
                              .h = h,
                              .inverse_h = 1 / h,
                              .substeps = substeps,
                              .softness = softness,
                              .bias_rate = softness / (2 * h),
                              .gravity = tick->settings.gravity,
                              .down = v3_normalize_or(tick->settings.gravity, v3_splat(0)),
                              .reference_gravity = tum_reference_gravity(tick->settings.gravity),
                              .is_lowering_tick = tum_is_lowering_tick(tick)};
}

#define FOR_EACH_GROUP(group, space)                                                                                   \
    for (tum_mechanism_group *group = (space)->groups; (group) < (space)->groups + (space)->group_count; (group)++)

void tum_load_batch(const tum_pair_store *pairs, tum_workspace *space) {
    const tum_body_store *store = pairs->bodies;
    tum_simd simd = store->tick->simd;
    space->step = step_context_for(store->tick, space->batch->substeps);
    if (pairs->conveyed.velocities.count) space->step.conveyed = &pairs->conveyed;
    space->step.has_joints = space->batch->articulated;
    space->step.has_contacts = space->contacts < space->end || space->batch->role != TUM_WHOLE_ISLANDS;
    space->step.plan = space->plan;
    if (space->plan && space->plan->jams.islands.count) space->step.jams = &space->plan->jams;
    space->widest_opening = 0;
    TUM_PICK(simd, tum_load_bodies)(store, space->dynamic, space->dynamic_count, space->nodes, &space->step);
    TUM_PICK(simd, tum_load_bodies)(store, space->kinematic, space->kinematic_count, NULL, &space->step);
    FOR_EACH_GROUP(group, space) { TUM_PICK(simd, tum_load_mechanisms)(group, &space->step); }
}

uint32_t tum_pass_count(const tum_batch *batch, uint32_t extras) {
    return batch->substeps + (extras & TUM_HAS_OVERLAPS ? 3 : 2);
}

tum_pass tum_pass_at(const tum_batch *batch, uint32_t extras, uint32_t number) {
    assert(number < tum_pass_count(batch, extras));
    if (number == 0) return (tum_pass){.kind = TUM_PREPARE};
    if (number <= batch->substeps)
        return (tum_pass){.kind = TUM_SUBSTEP, .number = number - 1, .last = number == batch->substeps};
    return (tum_pass){.kind = number + 1 < tum_pass_count(batch, extras) ? TUM_DEPENETRATE : TUM_RELAX};
}

uint32_t tum_solve_constraints(const tum_pair_store *pairs, tum_workspace *space, tum_pass pass) {
    tum_simd simd = pairs->bodies->tick->simd;
    if (pass.kind != TUM_DEPENETRATE) TUM_PICK(simd, tum_solve_joints)(pairs->bodies, space, pass);
    return TUM_PICK_FOR_WIDTH(simd, space->most_lanes, tum_solve_contacts)(pairs->bodies, space->contacts, space->end,
                                                                           &space->step, pass);
}

static void finish_substep(tum_workspace *space, tum_simd simd, bool last) {
    const tum_step_context *step = &space->step;
    FOR_EACH_GROUP(group, space) { TUM_PICK(simd, tum_solve_mechanisms)(group, step, true); }
    TUM_PICK(simd, tum_integrate_bodies)(space->kinematic, space->kinematic_count, step, last);
    TUM_PICK(simd, tum_integrate_bodies)(space->dynamic, space->dynamic_count, step, last);
    if (!last) return;
    FOR_EACH_GROUP(group, space) { TUM_PICK(simd, tum_close_mechanisms)(group, step); }
}

void tum_finish_pass(const tum_pair_store *pairs, tum_workspace *space, tum_pass pass) {
    tum_simd simd = pairs->bodies->tick->simd;
    switch (pass.kind) {
    case TUM_PREPARE:
        FOR_EACH_GROUP(group, space) {
            if (space->step.has_contacts || group->topology->is_train)
                TUM_PICK(simd, tum_solve_mechanisms)(group, &space->step, false);
        }
        break;
    case TUM_SUBSTEP: finish_substep(space, simd, pass.last); break;
    case TUM_DEPENETRATE: FOR_EACH_GROUP(group, space) { TUM_PICK(simd, tum_restore_mechanism_poses)(group);
        }
        break;
    case TUM_RELAX: FOR_EACH_GROUP(group, space) { TUM_PICK(simd, tum_relax_mechanisms)(group, &space->step);
        }
        TUM_PICK(simd, tum_store_bodies)(pairs, space->dynamic, space->dynamic_count, space->nodes, &space->step);
        break;
    }
}

uint32_t tum_substeps_to_retry_with(const tum_workspace *space, uint32_t lanes) {
    // The square of how many times too long the substep is. The gap that a blow opens is in proportion to that.
    float excess = space->widest_opening > 0 ? f_max(space->widest_opening, TUNING.retried_excess) : 0;
    float excess2 = excess * excess;
    FOR_EACH_GROUP(group, space) {
        FOR_EACH_LANE(lane, lanes & ((1u << group->lane_count) - 1)) {
            excess2 = f_max(group->most_turn2[lane] / (TUNING.substep_turn * TUNING.substep_turn), excess2);
            excess2 = f_max(group->most_added[lane] / TUNING.added_inertia, excess2);
        }
        if (wmask_bits(group->gained_energy) & lanes)
            excess2 = f_max(excess2, TUNING.retried_excess * TUNING.retried_excess);
    }
    uint32_t substeps = space->step.substeps;
    if (excess2 < TUNING.retried_excess * TUNING.retried_excess || substeps >= TUM_MOST_SUBSTEPS_TAKEN) return 0;
    return tum_round_up_substeps((float)substeps * sqrtf(excess2));
}
