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

void tum_report_load(const impact_job *job, const tum_impact_contact *contact, float load) {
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
static void report_mass_behind(const impact_job *job, const tum_impact_contact *contact, float impulse) {
    float weight = fabsf(v3_dot(job->step->gravity, V3_IN(contact->lane, axis[NORMAL])));
    float most_kg = f_max(body_of(contact, 0)->borne_mass, body_of(contact, 1)->borne_mass);
    tum_report_load(job, contact, f_min(impulse / job->speed, most_kg) * weight);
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
        if (!(expansion > 0)) report_mass_behind(job, contact, compression);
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
    bool is_pushed;
    if (tum_undo_jam(job, number, converged, &is_pushed)) return;
    job->is_expanding = tum_begin_expansion(&solver->rows);
    if (job->is_expanding) tum_solve_impact_phase(job);
    if (!tum_limit_impact(job, number, is_pushed || !converged)) return;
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
