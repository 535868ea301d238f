// Undoing an impact that has no rigid answer, and cutting back one whose answer can't be right.
#include "core/solver/impact_job.h"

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
        tum_report_load(job, &solver->contacts.items[row->contact], impulse * job->step->inverse_h);
    }
}

bool tum_undo_jam(const impact_job *job, uint32_t number, bool converged, bool *is_pushed) {
    outside_impulses outside = sum_outside_impulses(job);
    *is_pushed = outside.pushed > 0;
    bool is_wedged = !converged && outside.pushed > TUNING.unopposed_impulse * v3_length(outside.net);
    if (!is_wedged && !is_beyond_its_mass(job)) return false;
    leave_to_substeps(job->solver, number);
    scale_impact(job->solver, 0);
    return true;
}

bool tum_limit_impact(const impact_job *job, uint32_t number, bool may_kick) {
    float held = tum_sum_joint_impulses(job);
    if (held < 1) {
        let_motor_slip(job, number, held);
        return false;
    }
    limit_energy(job->solver, tum_load_joints_with_impact(job));
    if (may_kick) limit_kicks(job, number);
    return true;
}
