// Sweeping over the impact in hand until it has converged.
#include "core/solver/impact_job.h"

enum {
    LEAST_SWEEPS = 40,   // that a phase may take; a jam would never converge
    UNSCALED_SWEEPS = 4, // in which what is free to move finds its velocity
    SWEEPS_A_ROOT = 8,   // more, for the square root of the masses' ratio
    MOST_SWEEPS = 2000,
    RESPONSES_A_VISIT = 4, // jointed bodies that take as long to push as one row takes to solve
    FEW_MEMBERS = 8,       // bodies, up to which an impact is solved finely
};

// Gauss-Seidel passes only a light body's own momentum through it in each sweep. So one that is squeezed between heavy
// ones is made heavy too, s times, and after each sweep is given 1 - 1/s of its last change of velocity again. That is
// the proximal point method: once the changes have died away, every body has the momentum of its true mass.
static void scale_mobility(tum_solver_body *body, float factor) {
    body->inverse_mass *= factor;
    body->inverse_inertia *= factor;
    for (int i = 0; i < 2; i++) body->other_mass[i] *= factor;
    for (int i = 0; i < 5; i++) body->other_inertia[i] *= factor;
}

// The scales are powers of two, so that they can be undone exactly.
static void scale_light_bodies(impact_job *job) {
    tum_impact_solver *solver = job->solver;
    bool has_changed = false;
    for (uint32_t i = 0; i < solver->members.count; i++) {
        tum_impact_body *body = &solver->bodies.items[solver->members.items[i]];
        tum_solver_body *now = &solver->first_body[solver->members.items[i]];
        float ratio = job->heaviest * v3_largest(tum_inverse_mass_of(now));
        if (now->jointed || body->mobility < 1 || !body->has_passed_on || ratio <= TUNING.even_mass_ratio) continue;
        while (ratio * body->mobility > TUNING.even_mass_ratio) body->mobility /= 2;
        scale_mobility(now, body->mobility);
        body->last_velocity = tum_velocity_of(now);
        body->last_spin = tum_spin_of(now);
        has_changed = true;
    }
    if (has_changed) tum_update_impact_masses(&solver->rows);
    job->is_scaled |= has_changed;
}

// Returns the largest change, in m/s.
static float repeat_changes(const tum_impact_solver *solver) {
    float largest = 0;
    for (uint32_t i = 0; i < solver->members.count; i++) {
        tum_impact_body *body = &solver->bodies.items[solver->members.items[i]];
        tum_solver_body *now = &solver->first_body[solver->members.items[i]];
        if (body->mobility == 1) continue;
        vec velocity = tum_velocity_of(now) - body->last_velocity;
        vec spin = tum_spin_of(now) - body->last_spin;
        body->last_velocity = tum_velocity_of(now);
        body->last_spin = tum_spin_of(now);
        tum_add_motion(now, velocity * (1 - body->mobility), spin * (1 - body->mobility));
        largest = f_max(largest, v3_norm1(vec_to_v3(velocity)) + v3_norm1(vec_to_v3(spin)) * now->size / 2);
    }
    return largest;
}

// What the next sweep would have repeated is momentum that the scaled bodies still owe. The heaviest body takes it,
// where it shows least.
static void settle_momentum(const tum_impact_solver *solver) {
    v3 owed = v3_splat(0);
    tum_solver_body *heaviest = NULL;
    for (uint32_t i = 0; i < solver->members.count; i++) {
        const tum_impact_body *body = &solver->bodies.items[solver->members.items[i]];
        tum_solver_body *now = &solver->first_body[solver->members.items[i]];
        if (!(now->inverse_mass > 0)) continue;
        if (body->mobility < 1)
            owed = v3_add_scaled(owed, vec_to_v3(tum_velocity_of(now) - body->last_velocity),
                                 (1 - body->mobility) / now->inverse_mass);
        else if (!now->jointed && (!heaviest || now->inverse_mass < heaviest->inverse_mass))
            heaviest = now;
    }
    if (heaviest && !heaviest->grounded)
        heaviest->velocity = v3_add(heaviest->velocity, v3_mul(tum_inverse_mass_of(heaviest), owed));
}

// Gives the scaled bodies the velocities that their impulses would give their true masses. A body's changes d obey
// d' = (1 - mobility) d + mobility impulse / mass, so it is still owed (1 - mobility) / mobility of its last.
static void pay_what_is_owed(const tum_impact_solver *solver) {
    for (uint32_t i = 0; i < solver->members.count; i++) {
        const tum_impact_body *body = &solver->bodies.items[solver->members.items[i]];
        tum_solver_body *now = &solver->first_body[solver->members.items[i]];
        if (body->mobility == 1) continue;
        float owed = (1 - body->mobility) / body->mobility;
        tum_add_motion(now, (tum_velocity_of(now) - body->last_velocity) * owed,
                       (tum_spin_of(now) - body->last_spin) * owed);
    }
}

static void restore_masses(impact_job *job) {
    tum_impact_solver *solver = job->solver;
    for (uint32_t i = 0; i < solver->members.count; i++) {
        tum_impact_body *body = &solver->bodies.items[solver->members.items[i]];
        scale_mobility(&solver->first_body[solver->members.items[i]], 1 / body->mobility);
        body->mobility = 1;
    }
    solver->rows.last_change = 0;
    job->is_scaled = false;
}

// Nothing is scaled in an impact that reaches a mechanism, so there the sweeps grow as the root of the masses' ratio.
static bool may_sweep_again(const impact_job *job, int sweeps) {
    const tum_impact_solver *solver = job->solver;
    float enough = (float)(LEAST_SWEEPS + 2 * solver->members.count);
    if (solver->groups.count) enough += SWEEPS_A_ROOT * sqrtf(job->heaviest * job->most_inverse_mass);
    return (float)sweeps < f_min(enough, MOST_SWEEPS) && solver->visits_left > 0;
}

// A face that lands flat must leave flat, or it would come down on an edge the next time. In a heap that can't be seen.
static float tolerance_of(const impact_job *job) {
    return job->solver->members.count <= FEW_MEMBERS ? f_min(job->flat_tolerance, job->tolerance) : job->tolerance;
}

// Returns the largest error that it met, in m/s.
static float sweep(impact_job *job) {
    tum_impact_solver *solver = job->solver;
    float error = job->is_scaled ? repeat_changes(solver) : 0;
    error = f_max(TUM_PICK(job->simd, tum_sweep_impact_rows)(&solver->rows), error);
    solver->visits_left -= solver->rows.all.count + solver->rows.responses.count / RESPONSES_A_VISIT;
    return error;
}

static bool has_bounce(const tum_impact_rows *rows) {
    for (uint32_t i = 0; i < rows->all.count; i++)
        if (rows->all.items[i].restitution > 0) return true;
    return false;
}

// A bounce gives the impulses again, and would throw a light body by all that it is still owed. So before one
// it is paid. That is much for it and nothing for its heavy neighbours, so plain sweeps soon pass it on to them.
static void finish_unscaled(impact_job *job) {
    if (!has_bounce(&job->solver->rows)) {
        settle_momentum(job->solver);
        restore_masses(job);
        return;
    }
    pay_what_is_owed(job->solver);
    restore_masses(job);
    tum_update_impact_masses(&job->solver->rows);
    int most = LEAST_SWEEPS + 2 * (int)job->solver->members.count;
    for (int sweeps = 1; sweep(job) > job->tolerance && sweeps < most; sweeps++)
        TUM_PICK(job->simd, tum_accelerate_impact)(&job->solver->rows);
}

bool tum_solve_impact_phase(impact_job *job) {
    tum_impact_solver *solver = job->solver;
    bool converged = false;
    for (int sweeps = 1, more = true; more && !converged; sweeps++) {
        float error = sweep(job);
        more = may_sweep_again(job, sweeps);
        bool goes_on = more && error > tolerance_of(job);
        if (goes_on && !job->is_scaled) TUM_PICK(job->simd, tum_accelerate_impact)(&solver->rows);
        converged = more && !tum_grow_impact(job) && !goes_on;
        if (goes_on && sweeps >= UNSCALED_SWEEPS && !solver->groups.count) scale_light_bodies(job);
    }
    if (job->is_scaled) finish_unscaled(job);
    return converged;
}
