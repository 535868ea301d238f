// Taking contacts, bodies and mechanisms into the impact in hand.
#include "core/solver/impact_job.h"

enum { GROUP_VISITS_A_ROW = 2 }; // what a mechanism counts as, against `visits_left`

static void note_body(tum_impact_solver *solver, uint32_t index) {
    tum_impact_body *body = &solver->bodies.items[index];
    body->impact = solver->number;
    body->has_passed_on = false;
    body->mobility = 1;
    body->velocity = solver->first_body[index].velocity;
    body->spin = solver->first_body[index].spin;
    array_push(&solver->members, index);
}

void tum_restore_joints(impact_job *job) {
    for (uint32_t i = 0; i < job->solver->groups.count; i++) {
        tum_mechanism_group *group = job->solver->groups.items[i];
        TUM_PICK(job->avx2, tum_restore_mechanism_rates)(group);
        job->solver->visits_left -= (int64_t)GROUP_VISITS_A_ROW * group->topology->row_count;
    }
}

void tum_settle_mechanism(const impact_job *job, uint32_t index) {
    tum_mechanism_group *group = index == TUM_NONE ? NULL : job->solver->bodies.items[index].group;
    if (group && group->factors == FOR_NOTHING) TUM_PICK(job->avx2, tum_solve_mechanisms)(group, job->step, false);
}

// A point on a mechanism meets the mass of all that is jointed to it, which is found by trying an impulse along each
// axis.
static void measure_masses(impact_job *job, tum_impact_row *row) {
    float trial = job->speed * row->normal_mass;
    if (!(trial > 0)) return;
    float k[3][3];
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) k[i][j] = -tum_rate_along(row, j);
        tum_push_impact_row(row, (const float[3]){i == 0 ? trial : 0, i == 1 ? trial : 0, i == 2 ? trial : 0});
        tum_restore_joints(job);
        for (int j = 0; j < 3; j++) k[i][j] = (k[i][j] + tum_rate_along(row, j)) / trial;
    }
    tum_push_impact_row(row, (const float[3]){-trial, -trial, -trial});
    tum_restore_joints(job);
    tum_set_impact_masses(row, k);
}

// A jointed body brings its whole mechanism.
static void add_body(impact_job *job, uint32_t index) {
    tum_impact_solver *solver = job->solver;
    if (index == TUM_NONE || solver->bodies.items[index].impact == solver->number) return;
    tum_mechanism_group *group = solver->bodies.items[index].group;
    if (!group) {
        note_body(solver, index);
        return;
    }
    tum_settle_mechanism(job, index);
    uint32_t lane = solver->bodies.items[index].group_lane;
    for (uint32_t i = 0; i < group->topology->body_count; i++)
        note_body(solver, (uint32_t)((tum_solver_body *)group->bodies[i].bodies[lane] - solver->first_body));
    for (uint32_t i = 0; i < solver->groups.count; i++)
        if (solver->groups.items[i] == group) return;
    array_push(&solver->groups, group);
    if (group->factors != FOR_IMPACT) group->impact_impulse = group->lightest * (job->speed / 4);
    TUM_PICK(job->avx2, tum_note_mechanism_rates)(group);
}

// The least rate of a point that takes part. One that bounces is to leave at its speed as it lands, and the substep's
// velocity is that of its middle, so its rate is off by the acceleration in between. Jointed bodies can't be moved back
// to where they landed, so their point closes its gap in this substep, and is stopped in the next.
static float least_rate_of(const impact_job *job, const tum_impact_contact *contact, float gap, bool bounces) {
    const tum_solver_body *a = body_of(contact, 0);
    const tum_solver_body *b = body_of(contact, 1);
    if (!bounces) return a->jointed || b->jointed ? -f_max(gap, 0) * job->step->inverse_h : 0;
    float acceleration =
        v3_dot(w3_lane(&contact->bundle->axis[NORMAL], contact->lane), v3_sub(a->acceleration, b->acceleration));
    return acceleration * (job->step->h / 2 - job->time);
}

static void note_first_rates(const tum_impact_solver *solver, const tum_impact_contact *contact, tum_impact_row *row) {
    for (int side = 0; side < 2; side++) {
        uint32_t index = index_of(solver, contact, side);
        v3 velocity = index == TUM_NONE ? row->bodies[side]->velocity : solver->bodies.items[index].velocity;
        v3 spin = index == TUM_NONE ? row->bodies[side]->spin : solver->bodies.items[index].spin;
        for (int axis = 0; axis < 3; axis++) {
            float rate = v3_dot(row->axes[axis], velocity) + v3_dot(row->angular[side][axis], spin);
            row->first_rates[axis] += side ? -rate : rate;
        }
    }
}

void tum_add_impact_contact(impact_job *job, uint32_t number) {
    tum_impact_solver *solver = job->solver;
    tum_impact_contact *contact = &solver->contacts.items[number];
    if (contact->impact == solver->number) return;
    contact->impact = solver->number;
    contact_state state = tum_examine_contact(job, contact, true);
    float touching = TUNING.impact_gap * stored_contact(contact)->size;
    bool is_touching[TUM_MANIFOLD_POINTS];
    float fastest = -INFINITY;
    for (int i = 0; i < state.count; i++) {
        is_touching[i] = state.gaps[i] - state.speeds[i] * job->time <= touching;
        if (is_touching[i]) fastest = f_max(fastest, state.speeds[i]);
    }
    // One that rattles joins in even if it is not closing, so that all that is squeezed bounces back as one.
    bool rattles = contact->substep == job->substep && contact->bounces >= TUNING.separate_bounces;
    bool bounces = fastest > state.bounce_speed || (rattles && state.bounce_speed < INFINITY && !job->is_expanding);
    bool waits = bounces ? job->is_expanding : state.bounce_speed < INFINITY && fastest <= state.hard_speed;
    if (fastest == -INFINITY || waits) return;

    job->fastest = f_max(job->fastest, fastest);
    if (contact->substep != job->substep) contact->bounces = 0;
    contact->substep = job->substep;
    contact->bounces += bounces;
    bool is_jointed = false;
    for (int side = 0; side < 2; side++) {
        uint32_t index = index_of(solver, contact, side);
        add_body(job, index);
        is_jointed |= index != TUM_NONE && solver->bodies.items[index].group;
        job->heaviest = f_max(job->heaviest, body_of(contact, side)->borne_mass);
        job->most_inverse_mass = f_max(job->most_inverse_mass, body_of(contact, side)->inverse_mass);
    }
    for (int i = 0; i < state.count; i++) {
        if (!is_touching[i]) continue;
        tum_impact_row *row = tum_add_impact_row(&solver->rows, contact->bundle, contact->lane, i);
        row->contact = number;
        row->restitution = bounces ? stored_contact(contact)->restitution : 0;
        row->least_rate = least_rate_of(job, contact, state.gaps[i], bounces);
        row->resting_rate = bounces ? row->least_rate : 0;
        note_first_rates(solver, contact, row);
        row->is_jointed = is_jointed;
        if (is_jointed) measure_masses(job, row);
    }
}

bool tum_grow_impact(impact_job *job) {
    tum_impact_solver *solver = job->solver;
    uint32_t rows = solver->rows.all.count;
    for (uint32_t i = 0; i < solver->members.count; i++) {
        tum_impact_body *body = &solver->bodies.items[solver->members.items[i]];
        const tum_solver_body *now = &solver->first_body[solver->members.items[i]];
        if (body->has_passed_on) continue;
        float change =
            v3_norm1(v3_sub(now->velocity, body->velocity)) + v3_norm1(v3_sub(now->spin, body->spin)) * now->size / 2;
        if (!(change > job->spread)) continue;
        body->has_passed_on = true;
        FOR_EACH_LINK(link, solver, body) { tum_add_impact_contact(job, link / 2); }
    }
    return solver->rows.all.count > rows;
}
