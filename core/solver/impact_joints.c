// Mechanisms in an impact. A point on one meets the mass of all that is jointed to it: mechanism_response.h.
#include "core/solver/impact_job.h"

static const tum_impact_body *jointed_body(const tum_impact_solver *solver, uint32_t index) {
    return index != TUM_NONE && solver->bodies.items[index].group ? &solver->bodies.items[index] : NULL;
}

void tum_settle_mechanism(const impact_job *job, uint32_t index) {
    const tum_impact_body *body = jointed_body(job->solver, index);
    if (body && body->group->factors == FOR_NOTHING)
        TUM_PICK(job->simd, tum_solve_mechanisms)(body->group, job->step, false);
}

void tum_add_impact_group(impact_job *job, tum_mechanism_group *group) {
    tum_impact_solver *solver = job->solver;
    for (uint32_t i = 0; i < solver->groups.count; i++)
        if (solver->groups.items[i] == group) return;
    array_push(&solver->groups, group);
    if (group->factors != FOR_IMPACT) group->impact_impulse = group->lightest * (job->speed / 4);
    TUM_PICK(job->simd, tum_note_mechanism_rates)(group);
}

static tum_trial_impulses trials_on(const tum_impact_row *row, int side) {
    float sign = side ? -1.0f : 1.0f;
    const mat *angular = &row->angular[side];
    return (tum_trial_impulses){.body = row->bodies[side],
                                .linear = {row->along.x * sign, row->along.y * sign, row->along.z * sign},
                                .angular = {angular->x * sign, angular->y * sign, angular->z * sign}};
}

static void add_responses(impact_job *job, tum_impact_row *row, const tum_impact_body *body) {
    tum_impact_solver *solver = job->solver;
    const tum_topology *t = body->group->topology;
    uint32_t first_response = solver->rows.responses.count;
    uint32_t first_impulse = solver->joint_impulses.count;
    assert(first_response == row->first_response + row->response_count);
    array_resize(&solver->rows.responses, first_response + t->body_count);
    array_resize(&solver->joint_impulses, first_impulse + t->row_count);
    array_push(&solver->reactions, (tum_joint_reaction){.group = body->group,
                                                        .lane = body->group_lane,
                                                        .row = (uint32_t)(row - solver->rows.all.items),
                                                        .first_impulse = first_impulse});
    row->response_count += t->body_count;
    solver->visits_left -= t->row_count;

    const tum_trial_impulses trials[2] = {trials_on(row, 0), trials_on(row, 1)};
    TUM_PICK(job->simd, tum_find_mechanism_response)
    (body->group, body->group_lane, trials, solver->rows.responses.items + first_response,
     solver->joint_impulses.items + first_impulse);
}

void tum_find_impact_responses(impact_job *job, const tum_impact_contact *contact) {
    tum_impact_rows *rows = &job->solver->rows;
    tum_impact_row *row = &rows->all.items[rows->all.count - 1];
    const tum_impact_body *jointed[2];
    for (int side = 0; side < 2; side++) {
        uint32_t index = index_of(job->solver, contact, side);
        jointed[side] = jointed_body(job->solver, index);
        row->is_alone[side] = index != TUM_NONE && !jointed[side];
    }
    bool share_one = jointed[0] && jointed[1] && jointed[0]->group == jointed[1]->group &&
                     jointed[0]->group_lane == jointed[1]->group_lane;
    if (jointed[0]) add_responses(job, row, jointed[0]);
    if (jointed[1] && !share_one) add_responses(job, row, jointed[1]);
    tum_find_impact_masses(rows, row);
}

float tum_sum_joint_impulses(const impact_job *job) {
    const tum_impact_solver *solver = job->solver;
    for (uint32_t i = 0; i < solver->groups.count; i++) {
        tum_mechanism_group *group = solver->groups.items[i];
        memset(group->solution, 0, group->topology->row_count * sizeof *group->solution);
    }
    for (uint32_t i = 0; i < solver->reactions.count; i++) {
        const tum_joint_reaction *reaction = &solver->reactions.items[i];
        const tum_impact_row *row = &solver->rows.all.items[reaction->row];
        vec amounts = row->compression + row->impulses;
        const vec *impulses = solver->joint_impulses.items + reaction->first_impulse;
        for (uint32_t k = 0; k < reaction->group->topology->row_count; k++)
            ((double *)&reaction->group->solution[k])[reaction->lane] += vec_dot(impulses[k], amounts);
    }
    float share = 1;
    for (uint32_t i = 0; i < solver->groups.count; i++)
        share = f_min(share, TUM_PICK(job->simd, tum_share_that_motors_hold)(solver->groups.items[i]));
    return share;
}

double tum_load_joints_with_impact(const impact_job *job) {
    const tum_impact_solver *solver = job->solver;
    double work = 0;
    for (uint32_t i = 0; i < solver->groups.count; i++)
        work += TUM_PICK(job->simd, tum_load_mechanisms_with_impact)(solver->groups.items[i]);
    return work;
}
