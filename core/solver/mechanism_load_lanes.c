// A group's bodies and joints, as the tick begins.
#include "core/solver/mechanism_gears.h"
#include "core/solver/mechanism_loads.h"

// A lock leaves a tensor that stands still in the world, and has axes of its own.
static void load_fixed_axes(mechanism_body *body, uint32_t lane, w3 *inverse_moments) {
    const tum_solver_body *solved = body->bodies[lane];
    const float *other = solved->other_inertia;
    double tensor[9] = {
        solved->inverse_inertia, other[2], other[3], other[2], other[0], other[4], other[3], other[4], other[1]};
    dv3 principal;
    quat rotation;
    tum_principal_axes(tensor, &principal, &rotation);
    m3 axes = m3_from_quat(rotation);
    w3_set_lane(&body->axes.x, lane, axes.x);
    w3_set_lane(&body->axes.y, lane, axes.y);
    w3_set_lane(&body->axes.z, lane, axes.z);
    w3_set_lane(inverse_moments, lane, v3_max(v3_from(principal), v3_splat(0)));
}

static void load_body(const tum_body_store *const stores[LANES], mechanism_body *body, uint32_t lane_count,
                      uint32_t substeps) {
    uint32_t locked = 0;
    wf mobility = WF_ZERO;
    for (uint32_t lane = 0; lane < lane_count; lane++) {
        const tum_body *stored = tum_body_in_slot(stores[lane], ((const tum_solver_body *)body->bodies[lane])->slot);
        w3_set_lane(&body->spin_per_momentum, lane, stored->props->spin_per_momentum);
        body->radius[lane] = stored->props->radius;
        mobility[lane] = 1 / tum_mass_scale(stored->effort, substeps);
        if (stored->props->lock & TUM_LOCK_ROTATION) locked |= 1u << lane;
    }
    w3 inverse_moments = w3_scale(limit_inverse_moments(body->spin_per_momentum), mobility);
    body->has_fixed_axes = wmask_from_bits(locked);
    FOR_EACH_LANE(lane, locked) { load_fixed_axes(body, lane, &inverse_moments); }

    w3 inverse_mass = gather_mobility(body->bodies, wf_gather(body->bodies, BODY(velocity)).w, WF_ZERO).inverse_mass;
    const wf all[BODY_FREEDOMS] = {inverse_mass.x,    inverse_mass.y,    inverse_mass.z,
                                   inverse_moments.x, inverse_moments.y, inverse_moments.z};
    memcpy(body->mobility, all, sizeof all);
    for (int i = 0; i < BODY_FREEDOMS; i++) {
        body->inertia[i] = wf_inverse_or_zero(all[i]);
        body->plain_root[i] = wf_sqrt(all[i]);
    }
    body->mean_velocity = w3_of(wf_gather(body->previous, BODY(velocity)));
    body->mean_spin = w3_of(wf_gather(body->previous, BODY(spin)));
}

// N: the size of the forces on it, with a torque as a force at `length`. They are all that has yet acted on it.
static wf applied_force(const mechanism_body *body, wf length, float inverse_h) {
    wf gained[BODY_FREEDOMS];
    to_freedoms(body, w3_sub(body->velocity, body->mean_velocity), w3_sub(body->spin, body->mean_spin), gained);
    wf sum = WF_ZERO;
    UNROLLED for (int i = 0; i < BODY_FREEDOMS; i++) {
        sum += wf_abs(gained[i]) * wf_inverse_or_zero(i < 3 ? body->mobility[i] : body->mobility[i] * length);
    }
    return sum * inverse_h;
}

// A joint that was last at a limit starts there. With a motor, one that was not at its full strength starts held.
static wf first_piece(wf at_low, wf at_high, wf motor, wf most) {
    wf piece = wf_select(wf_positive(motor), wf_splat(BELOW_SPEED), wf_splat(ABOVE_SPEED));
    piece = wf_select(wf_less(wf_abs(motor), 0.999f * most), wf_splat(AT_SPEED), piece);
    piece = wf_select(wf_positive(at_low), wf_splat(AT_LOW_LIMIT), piece);
    return wf_select(wf_positive(at_high), wf_splat(AT_HIGH_LIMIT), piece);
}

static void load_joint(const tum_body_store *const stores[LANES], tum_mechanism_group *group, uint32_t number,
                       const tum_step_context *step) {
    mechanism_joint *joint = &group->joints[number];
    joint_bundle *j = &joint->joint;
    TUM_LANES(tum_load_joints)(stores, j, step);
    wf arms = w3_length(j->arm[0]) + w3_length(j->arm[1]);
    group->length = wf_max(group->length, wf_max(w3_length(j->arm[0]), w3_length(j->arm[1])));
    group->span += arms;
    if (j->header.kind == TUM_PLAIN_BALL_JOINT) return;

    if (is_linear_row(&group->topology->joints.items[number], group->topology->joints.items[number].locked))
        group->span += wf_abs(j->value);
    joint->coordinate.piece =
        first_piece(j->impulses[LIMIT], j->upper_impulse, j->impulses[MOTOR], j->most_motor_impulse);
    joint->swing.piece = first_piece(WF_ZERO, j->impulses[SWING], WF_ZERO, WF_ZERO);
    if (!j->has_servo) return;
    wf last = j->impulses[SPRING];
    joint->saturation = wf_keep(wf_less(0.999f * j->servo.most_impulse, wf_abs(last)),
                                wf_select(wf_positive(last), wf_splat(1), wf_splat(-1)));
    joint->has_own_mass = false;
}

// N: the strengths of the motors that have been given one, and the drives' efforts.
static wf motor_force(const tum_mechanism_group *group, uint32_t number, float inverse_h) {
    const tum_topology_joint *described = &group->topology->joints.items[number];
    if (!(described->layout & TUM_JOINT_BOUNDS_COORDINATE)) return WF_ZERO;
    const joint_bundle *j = &group->joints[number].joint;
    wf most = j->most_motor_impulse * inverse_h;
    most = wf_keep(wf_less(most, wf_splat(TUM_MAX_FORCE / 2)), most);
    if (j->has_servo) most += (wf_abs(j->servo.drive) + wf_abs(j->servo.players_drive)) * inverse_h;
    return is_linear_row(described, described->locked) ? most : most / group->length;
}

// Tells its bodies of the mass that is behind each in an impact. Joints fold, so that is seldom all of it.
static void report_own_mass(tum_mechanism_group *group) {
    const mechanism_body *end = group->bodies + group->topology->body_count;
    wf mass = WF_ZERO;
    wf heaviest = WF_ZERO;
    group->lightest = wf_splat(INFINITY);
    for (const mechanism_body *body = group->bodies; body < end; body++) {
        mass += w3_largest(linear_part(body->inertia));
        group->lightest = wf_min(group->lightest, w3_largest(linear_part(body->inertia)));
        heaviest = wf_max(heaviest, w3_largest(linear_part(body->inertia)));
    }
    group->own_mass = mass;
    for (const mechanism_body *body = group->bodies; body < end; body++)
        wf_scatter(body->bodies, BODY(start_velocity),
                   w3_with(w3_of(wf_gather(body->bodies, BODY(start_velocity))), wf_max(heaviest, mass / 4)));
}

void TUM_LANES(tum_load_mechanisms)(tum_mechanism_group *group, const tum_step_context *step) {
    const tum_topology *t = group->topology;
    const tum_body_store *stores[LANES] = {0};
    for (uint32_t lane = 0; lane < group->lane_count; lane++) stores[lane] = group->stores[lane]->bodies;
    group->spare = TUM_IMMOVABLE;
    group->spare.borne_mass = 1;
    group->length = wf_splat(1e-4f);
    for (uint32_t i = 0; i < group->body_count; i++) {
        mechanism_body *body = &group->bodies[i];
        memset(&body->rotation, 0, sizeof *body - offsetof(mechanism_body, rotation));
        body->spin_per_momentum = w3_splat(v3_splat(1));
    }
    for (uint32_t i = 0; i < t->body_count; i++) {
        load_body(stores, &group->bodies[i], group->lane_count, step->substeps);
        group->length = wf_max(group->length, group->bodies[i].radius);
    }
    group->span = group->length;
    for (uint32_t i = 0; i < t->joints.count; i++) load_joint(stores, group, i, step);

    for (uint32_t i = 0; i < t->row_count; i++) group->rows[i].last_curvature = WF_ZERO;
    group->has_rows = false;
    group->factors = FOR_NOTHING;
    group->most_turn2 = WF_ZERO;
    group->work = WF_ZERO;
    group->gained_energy = (wmask){0};
    group->impact_impulse = WF_ZERO;
    group->most_added = WF_ZERO;
    TUM_LANES(tum_build_mechanism_rows)(group);
    TUM_LANES(tum_gather_mechanism_motion)(group, BODY(velocity), BODY(spin));
    group->mass = wf_gather(group->bodies[0].bodies, BODY(start_velocity)).w;
    report_own_mass(group);
    for (uint32_t lane = 0; lane < LANES; lane++) {
        bool is_supported = ((const tum_solver_body *)group->bodies[0].bodies[lane])->supported;
        group->substep_turn[lane] = is_supported ? TUNING.substep_turn : TUNING.free_substep_turn;
        group->tolerance[lane] = is_supported ? TUNING.curvature_tolerance : TUNING.free_curvature_tolerance;
    }
    group->least_compliance = (t->has_loops ? TUNING.loop_compliance : TUNING.tree_compliance) / group->mass;
    wf force = group->mass * step->reference_gravity;
    for (uint32_t i = 0; i < t->body_count; i++)
        force += applied_force(&group->bodies[i], group->length, step->inverse_h);
    for (uint32_t i = 0; i < t->joints.count; i++) {
        force += motor_force(group, i, step->inverse_h);
        group->joints[i].compliance = group->least_compliance;
    }
    if (t->gears.count) TUM_LANES(tum_load_gears)(group);
    group->weight = t->gears.count ? force * group->advantage : force;
    TUM_LANES(tum_predict_added_inertia)(group, step->h);
}
