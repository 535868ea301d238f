// Whether a contact strikes in this substep, and when.
#include "core/solver/impact_job.h"
#include "core/solver/impact_speed.h"

// In substeps: how far ahead a strike is looked for. A point that is due just as a substep ends must strike in it.
// Otherwise rounding could let the substep touch it, and relaxing would then stop it dead.
static const float HORIZON = 1.001f;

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
    state->hard_speed = tum_hard_speed(mass_ratio, stored_contact(contact)->size, step->reference_gravity);
}

// What turns two bodies' motions into that along the normal at each of a contact's points: see contact_bundle.h.
typedef struct {
    vec normal, about[2]; // the second is each arm times the normal
    bool is_patch;
    vec tangents[2];  // these two only for a patch
    tum_f4 levers[2]; // by point
} point_jacobians;

static inline void find_jacobians(tum_contact_lane lane, int count, point_jacobians *j) {
    j->normal = vec_from(V3_IN(lane, axis[NORMAL]));
    UNROLLED for (int side = 0; side < 2; side++) j->about[side] =
        vec_cross(vec_from(V3_IN(lane, arm[side])), j->normal);
    j->is_patch = count > 1;
    if (!j->is_patch) return;
    UNROLLED for (int k = 0; k < 2; k++) {
        j->tangents[k] = vec_from(V3_IN(lane, axis[TANGENT_1 + k]));
        j->levers[k] =
            (tum_f4){tum_point_lever(lane, 0, k), tum_point_lever(lane, 1, k),
                     count > 2 ? tum_point_lever(lane, 2, k) : 0, count > 3 ? tum_point_lever(lane, 3, k) : 0};
    }
}

// A body's velocities, or its displacements.
typedef struct {
    vec linear, angular;
} motion;

static inline motion motion_at(const void *eight_floats) {
    return (motion){f4_load(eight_floats), f4_load((const float *)eight_floats + 4)};
}

// By point: how fast, or how far, they part.
static inline tum_f4 parting_of(const point_jacobians *j, motion a, motion b) {
    vec terms = (a.linear - b.linear) * j->normal + (a.angular * j->about[0] - b.angular * j->about[1]);
    tum_f4 parting = f4_splat(terms[0] + terms[1] + terms[2]);
    if (!j->is_patch) return parting;
    vec tilt = a.angular - b.angular;
    return parting + (j->levers[0] * vec_dot(tilt, j->tangents[0]) + j->levers[1] * vec_dot(tilt, j->tangents[1]));
}

// As the last substep and any impacts since have left them, before warm starting.
static inline motion velocities_before_loads(const tum_impact_solver *solver, const tum_impact_contact *contact,
                                             int side) {
    const tum_solver_body *body = body_of(contact, side);
    uint32_t index = index_of(solver, contact, side);
    if (index == TUM_NONE) return motion_at(body);
    return motion_at(&solver->bodies.items[index].bundle->previous[index % LANES]);
}

static inline motion velocities_before_impact(const tum_impact_solver *solver, const tum_impact_contact *contact,
                                              int side) {
    uint32_t index = index_of(solver, contact, side);
    const tum_impact_body *noted = index == TUM_NONE ? NULL : &solver->bodies.items[index];
    if (!noted || noted->impact != solver->number) return motion_at(body_of(contact, side));
    return (motion){vec_load(&noted->velocity), vec_load(&noted->spin)};
}

contact_state tum_examine_contact(const impact_job *job, const tum_impact_contact *contact, bool is_in_impact) {
    const tum_impact_solver *solver = job->solver;
    const tum_solver_body *a = body_of(contact, 0);
    const tum_solver_body *b = body_of(contact, 1);
    contact_state state = {.count = (int)stored_contact(contact)->point_count};
    point_jacobians j;
    find_jacobians(contact->lane, state.count, &j);
    state.speeds = is_in_impact ? -parting_of(&j, velocities_before_impact(solver, contact, 0),
                                              velocities_before_impact(solver, contact, 1))
                                : -parting_of(&j, motion_at(a), motion_at(b));
    tum_f4 separations = {FLOAT_IN(contact->lane, first.separation), 0, 0, 0};
    UNROLLED for (int i = 1; i < TUM_MANIFOLD_POINTS; i++) if (i < state.count) separations[i] =
        tum_point_separation(contact->lane, i);
    state.gaps = separations + parting_of(&j, motion_at(&a->shift), motion_at(&b->shift));
    find_least_speeds(job, contact, &state);
    if (state.bounce_speed == INFINITY || !solver->is_linked) return state;

    // A point may close only because warm starting has repeated the impulses of other contacts. If it bounced, those
    // would have more to stop, and so more to repeat, and the speed would grow at each substep.
    int fastest = 0;
    for (int i = 1; i < state.count; i++)
        if (state.speeds[i] > state.speeds[fastest]) fastest = i;
    if (!(state.speeds[fastest] > state.bounce_speed)) return state;
    tum_f4 unpressed =
        -parting_of(&j, velocities_before_loads(solver, contact, 0), velocities_before_loads(solver, contact, 1));
    if (unpressed[fastest] < TUNING.least_unpressed_share * state.speeds[fastest]) state.bounce_speed = INFINITY;
    return state;
}

float tum_time_of_strike(const contact_state *state, float h, float *speed) {
    float first = INFINITY;
    for (int i = 0; i < state->count; i++) {
        float closing = state->speeds[i];
        if (!(closing > f_min(state->bounce_speed, state->hard_speed) && state->gaps[i] < closing * HORIZON * h))
            continue;
        float time = f_min(f_max(state->gaps[i], 0) / closing, h);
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
    return u32_max((uint32_t)(soonest * step->inverse_h / HORIZON), 1);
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
