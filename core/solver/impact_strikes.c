// Whether a contact strikes in this substep, and when.
#include "core/solver/impact_job.h"
#include "core/solver/impact_speed.h"

static void find_least_speeds(const impact_job *job, const tum_impact_contact *contact, contact_state *state) {
    const tum_step_context *step = job->step;
    const tum_solver_body *a = body_of(contact, 0);
    const tum_solver_body *b = body_of(contact, 1);
    bool is_spent = contact->substep == job->substep && contact->bounces >= TUNING.most_bounces;
    bool may_bounce = stored_contact(contact)->restitution > 0 && !IS_IN_SET(contact->lane, supports);
    float falling = fabsf(v3_dot(step->gravity, V3_IN(contact->lane, axis[NORMAL]))) * step->dt;
    state->bounce_speed =
        may_bounce && !is_spent ? f_max(TUNING.least_bounce_speed, TUNING.least_bounce_ticks * falling) : INFINITY;

    float mass_ratio = f_max(a->borne_mass, b->borne_mass) * f_max(a->inverse_mass, b->inverse_mass);
    state->hard_speed = tum_hard_speed(mass_ratio, stored_contact(contact)->size, step->gravity);
}

// Its velocity and spin as the last substep and any impacts since have left them, before warm starting.
static wf velocities_before_loads(const tum_impact_solver *solver, const tum_impact_contact *contact, int side) {
    const tum_solver_body *body = body_of(contact, side);
    uint32_t index = index_of(solver, contact, side);
    if (index == TUM_NONE) return *(const wf_in_place *)body;
    const tum_body_bundle *bundle = solver->bodies.items[index].bundle;
    return bundle->previous[body - bundle->bodies];
}

// Whether a point closes only because warm starting has repeated the impulses of other contacts. If it bounced, those
// would have more to stop, and so more to repeat, and the speed would grow at each substep.
static bool is_only_pressed(const tum_impact_solver *solver, const tum_impact_contact *contact, int point,
                            float speed) {
    v3 normal = V3_IN(contact->lane, axis[NORMAL]);
    v3 from_center = v3_sub(tum_point_arm(contact->lane, point), V3_IN(contact->lane, arm[0]));
    float closing = 0;
    for (int side = 0; side < 2; side++) {
        wf v = velocities_before_loads(solver, contact, side);
        v3 arm = v3_add(V3_IN(contact->lane, arm[side]), from_center);
        float rate = v3_dot(normal, v3_add((v3){v[0], v[1], v[2]}, v3_cross((v3){v[4], v[5], v[6]}, arm)));
        closing += side ? rate : -rate;
    }
    return closing < TUNING.least_unpressed_share * speed;
}

contact_state tum_examine_contact(const impact_job *job, const tum_impact_contact *contact, bool is_in_impact) {
    tum_contact_lane lane = contact->lane;
    v3 velocities[2];
    v3 spins[2];
    for (int side = 0; side < 2; side++) {
        uint32_t index = is_in_impact ? index_of(job->solver, contact, side) : TUM_NONE;
        const tum_impact_body *noted = index == TUM_NONE ? NULL : &job->solver->bodies.items[index];
        bool is_member = noted && noted->impact == job->solver->number;
        velocities[side] = is_member ? noted->velocity : body_of(contact, side)->velocity;
        spins[side] = is_member ? noted->spin : body_of(contact, side)->spin;
    }

    const tum_solver_body *a = body_of(contact, 0);
    const tum_solver_body *b = body_of(contact, 1);
    v3 normal = V3_IN(lane, axis[NORMAL]);
    v3 offset = v3_sub(V3_IN(lane, arm[1]), V3_IN(lane, arm[0]));
    float shifted = v3_dot(normal, v3_sub(a->shift, b->shift));
    float parting = v3_dot(normal, v3_sub(velocities[0], velocities[1]));
    contact_state state = {.count = (int)stored_contact(contact)->point_count};
    for (int i = 0; i < state.count; i++) {
        v3 arm = tum_point_arm(lane, i);
        v3 on_a = v3_cross(arm, normal);
        v3 on_b = v3_cross(v3_add(arm, offset), normal);
        state.gaps[i] = tum_point_separation(lane, i) + shifted + v3_dot(on_a, a->turn) - v3_dot(on_b, b->turn);
        state.speeds[i] = v3_dot(on_b, spins[1]) - v3_dot(on_a, spins[0]) - parting;
    }
    find_least_speeds(job, contact, &state);
    if (state.bounce_speed == INFINITY || !job->solver->is_linked) return state;
    int fastest = 0;
    for (int i = 1; i < state.count; i++)
        if (state.speeds[i] > state.speeds[fastest]) fastest = i;
    float speed = state.speeds[fastest];
    if (speed > state.bounce_speed && is_only_pressed(job->solver, contact, fastest, speed))
        state.bounce_speed = INFINITY;
    return state;
}

float tum_time_of_strike(const contact_state *state, float h, float *speed) {
    float first = INFINITY;
    for (int i = 0; i < state->count; i++) {
        float closing = state->speeds[i];
        if (!(closing > f_min(state->bounce_speed, state->hard_speed) && state->gaps[i] < closing * h)) continue;
        float time = f_max(state->gaps[i], 0) / closing;
        if (time >= first) continue;
        first = time;
        *speed = closing;
    }
    return first;
}

// How many substeps may pass before a contact that doesn't strike now is looked at again, unless an impact reaches it.
// One that would bounce with much of its energy is never left.
static uint32_t substeps_to_spare(const impact_job *job, const tum_impact_contact *contact,
                                  const contact_state *state) {
    const tum_step_context *step = job->step;
    if (state->bounce_speed < INFINITY && stored_contact(contact)->restitution > TUNING.lively_restitution) return 1;
    float gain = v3_length(step->gravity) * step->dt;
    float soonest = step->dt / 2;
    for (int i = 0; i < state->count; i++) {
        float speed = state->speeds[i] + gain;
        if (speed > f_min(state->bounce_speed, state->hard_speed))
            soonest = f_min(soonest, f_max(state->gaps[i], 0) / speed);
    }
    return u32_max((uint32_t)(soonest * step->inverse_h), 1);
}

void tum_enqueue_if_striking(impact_job *job, uint32_t number) {
    tum_impact_contact *contact = &job->solver->contacts.items[number];
    if (contact->is_queued || contact->is_jammed) return;
    contact_state state = tum_examine_contact(job, contact, false);
    float speed;
    float time = tum_time_of_strike(&state, job->step->h, &speed);
    contact->next_look = job->substep + (time == INFINITY ? substeps_to_spare(job, contact, &state) : 1);
    if (time == INFINITY) return;
    contact->is_queued = true;
    array_push(&job->solver->queue,
               (tum_ranked){.rank = (uint32_t)(time * job->step->inverse_h * UINT16_MAX), .item = number});
}
