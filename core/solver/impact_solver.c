#include "core/solver/impact_job.h"

void tum_impact_solver_free(tum_impact_solver *solver) {
    array_free(&solver->spaces);
    array_free(&solver->contacts);
    array_free(&solver->bodies);
    array_free(&solver->watched);
    array_free(&solver->queue);
    array_free(&solver->members);
    array_free(&solver->groups);
    array_free(&solver->rows.all);
    array_free(&solver->rows.responses);
    array_free(&solver->reactions);
    array_free(&solver->joint_impulses);
}

// Tells a contact's bodies of a load, in N, that it is about to bear. They are then stiff enough in the next tick,
// before that has sunk them.
static void report_force(const impact_job *job, const tum_impact_contact *contact, float load) {
    const tum_step_context *step = job->step;
    for (int side = 0; side < 2; side++) {
        if (index_of(job->solver, contact, side) == TUM_NONE) continue;
        tum_solver_body *body = body_of(contact, side);
        float depth = 4 * body->inverse_mass * load * step->h * step->h;
        body->strain.error = f_max(body->strain.error, depth / (TUNING.point_depth * stored_contact(contact)->size));
        body->strain.load = f_max(body->strain.load, load);
    }
}

// An impact's impulse over its speed is the mass behind it, which the contact is about to bear.
static void report_load(const impact_job *job, const tum_impact_contact *contact, float impulse) {
    float weight = fabsf(v3_dot(job->step->gravity, V3_IN(contact->lane, axis[NORMAL])));
    float most_kg = f_max(body_of(contact, 0)->borne_mass, body_of(contact, 1)->borne_mass);
    report_force(job, contact, f_min(impulse / job->speed, most_kg) * weight);
}

static void record_impulses(const impact_job *job) {
    const tum_impact_rows *rows = &job->solver->rows;
    for (uint32_t i = 0; i < rows->all.count;) {
        const tum_impact_row *first = &rows->all.items[i];
        float compression = 0;
        float expansion = 0;
        for (; i < rows->all.count && rows->all.items[i].contact == first->contact; i++) {
            compression += rows->all.items[i].compression[0];
            expansion += rows->all.items[i].impulses[0];
        }
        if (!(compression + expansion > 0)) continue;
        const tum_impact_contact *contact = &job->solver->contacts.items[first->contact];
        tum_contact *stored = tum_contact_in(contact->lane);
        stored->impulse = (IS_IN_SET(contact->lane, struck) ? stored->impulse : 0) + compression + expansion;
        BUNDLE_SCALAR(contact->lane.bundle, struck) |= (uint16_t)(1u << contact->lane.number);
        if (!(expansion > 0)) report_load(job, contact, compression);
    }
}

// Moves the bodies back by their change of velocity, and looks for what they strike next.
static void finish_impact(impact_job *job) {
    tum_impact_solver *solver = job->solver;
    for (uint32_t i = 0; i < solver->members.count; i++) {
        const tum_impact_body *body = &solver->bodies.items[solver->members.items[i]];
        tum_solver_body *now = &solver->first_body[solver->members.items[i]];
        v3 velocity = v3_sub(now->velocity, body->velocity);
        v3 spin = v3_sub(now->spin, body->spin);
        tum_note_kick(body->bundle, (uint32_t)(now - body->bundle->bodies), velocity, spin);
        if (now->jointed) continue;
        now->shift = v3_add_scaled(now->shift, velocity, -job->time);
        now->turn = v3_add_scaled(now->turn, spin, -job->time);
    }
    for (uint32_t i = 0; i < solver->members.count; i++) {
        const tum_impact_body *body = &solver->bodies.items[solver->members.items[i]];
        if (!body->has_passed_on) continue;
        FOR_EACH_LINK(link, solver, body) {
            tum_impact_contact *contact = &solver->contacts.items[link / 2];
            if (!contact->is_watched) array_push(&solver->watched, link / 2);
            contact->is_watched = true;
            tum_enqueue_if_striking(job, link / 2);
            job->solver->visits_left--;
        }
    }
}

static bool is_pusher(const impact_job *job, const tum_solver_body *body) {
    if (body->size == INFINITY) return body != &TUM_IMMOVABLE;
    return body->jointed && tum_is_forced(job->step->plan, body->slot);
}

// What pushers (jams.h) and walls give the other bodies along their normals, in N s.
typedef struct {
    float pushed; // the sum of the sizes of the pushers' impulses
    v3 net;       // the sum of theirs and the walls'
} outside_impulses;

static outside_impulses sum_outside_impulses(const impact_job *job) {
    const tum_impact_rows *rows = &job->solver->rows;
    outside_impulses sum = {0};
    for (const tum_impact_row *row = rows->all.items; row < rows->all.items + rows->all.count; row++) {
        bool pushes[2] = {is_pusher(job, row->bodies[0]), is_pusher(job, row->bodies[1])};
        bool is_outside[2] = {pushes[0] || row->bodies[0] == &TUM_IMMOVABLE,
                              pushes[1] || row->bodies[1] == &TUM_IMMOVABLE};
        if (is_outside[0] == is_outside[1]) continue;
        float impulse = row->impulses[NORMAL];
        if (pushes[0] || pushes[1]) sum.pushed += impulse;
        sum.net = v3_add_scaled(sum.net, vec_to_v3(row->axes.x), is_outside[1] ? impulse : -impulse);
    }
    return sum;
}

// What can't be stopped, as a kinematic body can't, may wedge a body against a wall. The rigid answer is then an
// impulse at some contact far beyond what all their masses could explain, and it would throw them.
static bool is_beyond_its_mass(const impact_job *job) {
    const tum_impact_solver *solver = job->solver;
    float mass = 0;
    for (uint32_t i = 0; i < solver->members.count; i++) {
        float inverse = v3_largest(tum_inverse_mass_of(&solver->first_body[solver->members.items[i]]));
        mass += inverse > 0 ? 1 / inverse : INFINITY;
    }
    const tum_impact_row *rows = solver->rows.all.items;
    float impulse = 0; // of one contact's rows
    for (uint32_t i = 0; i < solver->rows.all.count; i++) {
        impulse = (i && rows[i].contact == rows[i - 1].contact ? impulse : 0) + rows[i].impulses[NORMAL];
        if (!(impulse <= TUNING.jamming_mass * mass * job->fastest)) return true;
    }
    return false;
}

// Any contact that pushed in a jam would only start the same impact again.
static void leave_to_substeps(tum_impact_solver *solver, uint32_t number) {
    const tum_impact_rows *rows = &solver->rows;
    solver->contacts.items[number].is_jammed = true;
    for (const tum_impact_row *row = rows->all.items; row < rows->all.items + rows->all.count; row++)
        if (row->impulses[NORMAL] > 0) solver->contacts.items[row->contact].is_jammed = true;
}

// Leaves only that share of each change of velocity.
static void scale_impact(tum_impact_solver *solver, float share) {
    for (uint32_t i = 0; i < solver->members.count; i++) {
        const tum_impact_body *before = &solver->bodies.items[solver->members.items[i]];
        tum_solver_body *now = &solver->first_body[solver->members.items[i]];
        now->velocity = share > 0 ? v3_lerp(before->velocity, now->velocity, share) : before->velocity;
        now->spin = share > 0 ? v3_lerp(before->spin, now->spin, share) : before->spin;
    }
}

// Impulses l that take the rates from r to r + d add the energy l . r + l . d / 2. One that has not converged, or that
// mixes restitutions, can add some, and is then cut back to the share that adds none.
static void limit_energy(tum_impact_solver *solver, double joints_work) {
    double before = joints_work;
    double change = 0;
    for (const tum_impact_row *row = solver->rows.all.items; row < solver->rows.all.items + solver->rows.all.count;
         row++) {
        vec rates = tum_rates_of(row);
        for (int axis = 0; axis < 3; axis++) {
            double impulse = row->compression[axis] + row->impulses[axis];
            before += impulse * (row->first_rates[axis] - (axis ? row->targets[axis] : row->resting_rate));
            change += impulse * (rates[axis] - row->first_rates[axis]);
        }
    }
    if (!(before + change / 2 <= 0)) scale_impact(solver, before < 0 ? (float)(-2 * before / change) : 0);
}

// A light body between heavy ones gets whatever unconverged impulses leave unbalanced, and a kinematic body has no end
// of energy to squeeze one out with. Either could give it far more speed than anything struck with, so that is cut back
// too. A body that rattles gains at each bounce, in a geometric series of its restitution.
static void limit_kicks(const impact_job *job, uint32_t number) {
    tum_impact_solver *solver = job->solver;
    float greatest2 = 0;
    for (uint32_t i = 0; i < solver->members.count; i++) {
        uint32_t index = solver->members.items[i];
        v3 change = v3_sub(solver->first_body[index].velocity, solver->bodies.items[index].velocity);
        greatest2 = f_max(greatest2, v3_length2(change));
    }
    float kick = sqrtf(greatest2) * (1 - stored_contact(&solver->contacts.items[number])->restitution);
    float most = TUNING.most_kick * job->fastest;
    if (kick <= most) return;
    scale_impact(solver, most / kick);
    leave_to_substeps(solver, number);
}

// A motor that can't hold slips at its full strength, for as long as that takes. That is a load and no impact: `share`
// of this one's impulses in each substep.
static void let_motor_slip(const impact_job *job, uint32_t number, float share) {
    tum_impact_solver *solver = job->solver;
    scale_impact(solver, 0);
    leave_to_substeps(solver, number);
    for (const tum_impact_row *row = solver->rows.all.items; row < solver->rows.all.items + solver->rows.all.count;
         row++) {
        float impulse = share * (row->compression[NORMAL] + row->impulses[NORMAL]);
        report_force(job, &solver->contacts.items[row->contact], impulse * job->step->inverse_h);
    }
}

// Whether the impact's first contact is a face whose points all strike alike.
static bool lands_flat(const impact_job *job) {
    const tum_impact_rows *rows = &job->solver->rows;
    for (uint32_t i = 0; i < rows->all.count; i++)
        if (fabsf(rows->all.items[i].first_rates[0] + job->speed) > TUNING.inelastic_tolerance * job->speed)
            return false;
    return rows->all.count > 2;
}

static void solve_impact(impact_job *job, uint32_t number) {
    tum_impact_solver *solver = job->solver;
    for (int side = 0; side < 2; side++)
        tum_settle_mechanism(job, index_of(solver, &solver->contacts.items[number], side));
    contact_state state = tum_examine_contact(job, &solver->contacts.items[number], false);
    job->time = tum_time_of_strike(&state, job->step->h, &job->speed);
    if (job->time == INFINITY) return;
    // The substeps absorb whatever is well under the hard speed.
    job->spread = state.hard_speed / 2;
    job->tolerance = job->spread / 2;
    if (job->speed > state.bounce_speed) {
        float lost = 1 - stored_contact(&solver->contacts.items[number])->restitution;
        float error = job->speed * TUNING.elastic_tolerance +
                      lost * lost * (job->speed * TUNING.inelastic_tolerance + TUNING.least_bounce_speed);
        job->tolerance = f_min(job->tolerance, error);
        job->spread = f_min(job->spread, TUNING.bounce_spread * error);
    }
    job->fastest = job->speed;
    job->heaviest = 0;
    job->most_inverse_mass = 0;

    solver->number++;
    solver->members.count = 0;
    solver->groups.count = 0;
    solver->rows.all.count = 0;
    solver->rows.responses.count = 0;
    solver->reactions.count = 0;
    solver->joint_impulses.count = 0;
    job->is_expanding = false;
    tum_add_impact_contact(job, number);
    job->flat_tolerance =
        job->speed * (job->speed > state.bounce_speed ? TUNING.flat_bounce_tolerance : TUNING.flat_tolerance);
    if (!lands_flat(job)) job->flat_tolerance = INFINITY;
    bool converged = tum_solve_impact_phase(job);
    tum_impact_contact *contact = &solver->contacts.items[number];
    contact->stops += !(job->speed > state.bounce_speed);
    contact->is_jammed = !(job->speed > state.bounce_speed) && (!converged || contact->stops >= TUNING.most_stops);
    outside_impulses outside = sum_outside_impulses(job);
    bool is_wedged = !converged && outside.pushed > TUNING.unopposed_impulse * v3_length(outside.net);
    if (is_wedged || is_beyond_its_mass(job)) {
        leave_to_substeps(solver, number);
        scale_impact(solver, 0);
        return;
    }
    job->is_expanding = tum_begin_expansion(&solver->rows);
    if (job->is_expanding) tum_solve_impact_phase(job);
    float held = tum_sum_joint_impulses(job);
    if (held < 1) {
        let_motor_slip(job, number, held);
        return;
    }
    limit_energy(solver, tum_load_joints_with_impact(job));
    if (outside.pushed > 0 || !converged) limit_kicks(job, number);
    record_impulses(job);
    finish_impact(job);
}

void tum_solve_impacts(tum_impact_solver *solver, tum_pass pass, tum_simd simd) {
    if (pass.kind != TUM_SUBSTEP) return;
    if (pass.number == 0) tum_watch_contacts(solver);
    impact_job job = {.solver = solver, .step = &solver->spaces.items[0]->step, .substep = pass.number, .simd = simd};
    if (solver->is_linked && solver->visits_left <= 0) return;
    solver->queue.count = 0;
    for (uint32_t i = 0; i < solver->watched.count; i++)
        if (solver->contacts.items[solver->watched.items[i]].next_look <= pass.number)
            tum_enqueue_if_striking(&job, solver->watched.items[i]);
    if (!solver->queue.count) return;
    if (!solver->is_linked) tum_link_impact_graph(solver);

    // Those that follow from these are no earlier, and join the end of the queue.
    tum_sort_ranking(&solver->queue);
    for (uint32_t i = 0; i < solver->queue.count; i++) {
        uint32_t number = solver->queue.items[i].item;
        solver->contacts.items[number].is_queued = false;
        if (solver->visits_left > 0) solve_impact(&job, number);
    }
}
