// Taking contacts, bodies and mechanisms into the impact in hand.
#include "core/solver/impact_job.h"

static void note_body(tum_impact_solver *solver, uint32_t index) {
    tum_impact_body *body = &solver->bodies.items[index];
    body->impact = solver->number;
    body->has_passed_on = false;
    body->mobility = 1;
    body->velocity = solver->first_body[index].velocity;
    body->spin = solver->first_body[index].spin;
    array_push(&solver->members, index);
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
    tum_add_impact_group(job, group);
}

// The least rate of a point that takes part. One that bounces is to leave at its speed as it lands, and the substep's
// velocity is that of its middle, so its rate is off by the acceleration in between. Jointed bodies can't be moved back
// to where they landed, so their point closes its gap in this substep, and is stopped in the next.
static float least_rate_of(const impact_job *job, const tum_impact_contact *contact, float gap, bool bounces) {
    const tum_solver_body *a = body_of(contact, 0);
    const tum_solver_body *b = body_of(contact, 1);
    if (!bounces) return a->jointed || b->jointed ? -f_max(gap, 0) * job->step->inverse_h : 0;
    float acceleration = v3_dot(V3_IN(contact->lane, axis[NORMAL]), v3_sub(a->acceleration, b->acceleration));
    return acceleration * (job->step->h / 2 - job->time);
}

static void note_first_rates(const tum_impact_solver *solver, const tum_impact_contact *contact, tum_impact_row *row) {
    for (int side = 0; side < 2; side++) {
        uint32_t index = index_of(solver, contact, side);
        v3 velocity = index == TUM_NONE ? row->bodies[side]->velocity : solver->bodies.items[index].velocity;
        v3 spin = index == TUM_NONE ? row->bodies[side]->spin : solver->bodies.items[index].spin;
        vec rates = mat_apply(row->along, vec_from(velocity)) + mat_apply(row->angular[side], vec_from(spin));
        row->first_rates += side ? -rates : rates;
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
    for (int side = 0; side < 2; side++) {
        add_body(job, index_of(solver, contact, side));
        job->heaviest = f_max(job->heaviest, body_of(contact, side)->borne_mass);
        job->most_inverse_mass = f_max(job->most_inverse_mass, body_of(contact, side)->inverse_mass);
    }
    for (int i = 0; i < state.count; i++) {
        if (!is_touching[i]) continue;
        tum_impact_row *row = tum_add_impact_row(&solver->rows, contact->lane, i);
        row->contact = number;
        row->restitution = bounces ? stored_contact(contact)->restitution : 0;
        row->targets[NORMAL] = least_rate_of(job, contact, state.gaps[i], bounces);
        row->resting_rate = bounces ? row->targets[NORMAL] : 0;
        note_first_rates(solver, contact, row);
        tum_find_impact_responses(job, contact);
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
        // Each row on a mechanism takes memory for all its bodies, so that too is bounded by the work.
        FOR_EACH_LINK(link, solver, body) {
            if (!solver->groups.count || solver->visits_left > 0) tum_add_impact_contact(job, link / 2);
        }
    }
    return solver->rows.all.count > rows;
}
