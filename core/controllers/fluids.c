#include "core/controllers/fluids.h"

#include "core/bodies/motion.h"
#include "core/bodies/sleep.h"
#include "core/contacts/activation.h"

enum { BODIES_IN_A_JOB = 16 };

// s: drag grows by this times speed over radius. With the default `drag`, that is a drag coefficient of 0.8 for a ball.
static const double FORM_DRAG_S = 0.15;
// Of the square of the angle that bobbing turns through in a tick: below this the lift needs no damping, and from 1 up
// it has all of it. A leapfrog is stable up to 4, but the lift is far from linear.
static const double LEAST_STIFF = 0.25;
// Times the tick rate. A body that needs more damping gets less of that and of its lift alike, to the same effect.
static const double MOST_DAMPING = 200;
// Times the speed at which a supported body sleeps. Bobbing is slow at each end of its swing, so this is the less.
static const float FLOATING_SLEEP_SHARE = 0.15f;

// ---- One body

// Per s. With the spring's k = `rate2` times the mass, a damping of 2 k dt halves its stretch in each tick.
static double steadying_damping(double rate2, double dt) {
    return 2 * rate2 * dt * d_clamp((rate2 * dt * dt - LEAST_STIFF) / (1 - LEAST_STIFF), 0, 1);
}

// Per kg: the sum over its principal axes of (distance from that axis)^2 / moment, for a point at `arm` in their frame.
static double leverage_of(const tum_body_properties *props, v3 arm) {
    dv3 a = dv3_from(v3_mul(arm, arm));
    return (a.y + a.z) / props->moments.x + (a.x + a.z) / props->moments.y + (a.x + a.y) / props->moments.z;
}

// Per s^2: a bound on the square of its fastest rate of rolling or pitching, from the wet part's tilting in the surface
// and from the lift's swinging round. `arm` is in the principal frame.
static double rolling_rate2(const tum_body_properties *props, const tum_immersion *wet, v3 arm, double gravity) {
    v3 distance = {v3_length((v3){0, arm.y, arm.z}), v3_length((v3){arm.x, 0, arm.z}),
                   v3_length((v3){arm.x, arm.y, 0})};
    double swinging = d_max((double)distance.x / props->moments.x,
                            d_max((double)distance.y / props->moments.y, (double)distance.z / props->moments.z));
    return gravity * (wet->surface * leverage_of(props, wet->extent) / 6 + wet->mass * swinging);
}

// Whether nothing but gravity and the fluid acts on it.
static bool is_adrift(const tum_pair_store *pairs, const tum_body *body) {
    if (body->first_joint != TUM_NONE || body->props->def.vehicle) return false;
    if (tum_sets_of(pairs->bodies, body->slot)->forced & tum_lane_bit(body->slot)) return false;
    FOR_EACH_PAIR(key, pairs, body) {
        if (EDGE_ITEM(pairs->all.items, key)->contacts) return false;
    }
    return true;
}

// `share` is of the usual limit.
static bool is_slow(const tum_body_properties *props, const tum_rigid_state *state, float share) {
    float fastest = v3_length(state->velocity) + v3_length(tum_spin_of(props, state)) * props->radius;
    return fastest < share * FLOATING_SLEEP_SHARE * TUM_SLEEP_M_PER_S * f_min(10 * props->radius, 1);
}

// One body's part of a step, in world axes. The step will do
//     v' = (v + (gravity + acceleration) dt) / (1 + linear dt),
// and likewise for its spin.
typedef struct {
    const tum_body_properties *props;
    tum_rigid_state now;
    double dt;
    dv3 gravity, up;
    dv3 arm, spin, flow;
    dv3 through; // its velocity through the fluid
    dv3 acceleration, torque;
    double linear, angular; // damping, per s
} floating;

// Drag at the arm joins moving and turning. Each is damped by itself, and feels the other as it is now.
static void add_lift_and_drag(floating *f, const tum_immersion *wet) {
    const tum_body_properties *props = f->props;
    dv3 swing = dv3_cross(f->spin, f->arm);
    double lightness = wet->mass / props->mass;
    double form = 1 + FORM_DRAG_S * dv3_length(dv3_add(f->through, swing)) / props->radius;
    f->linear = wet->drag * lightness * form;
    f->angular = wet->drag * lightness * (form + FORM_DRAG_S * dv3_length(f->spin) / 2) +
                 f->linear * props->mass * leverage_of(props, quat_unrotate(f->now.rotation, wet->arm));
    dv3 lift = dv3_scale(f->gravity, -lightness);
    f->acceleration = dv3_add_scaled(lift, dv3_sub(f->flow, swing), f->linear);
    f->torque = dv3_scale(dv3_cross(f->arm, dv3_add_scaled(lift, f->through, -f->linear)), props->mass);
}

// For a body whose step can be foretold, the damper is solved for here. It acts only on the rising of the wet part, so
// a rod that lands on its end falls over freely.
static void steady_adrift(floating *f, double rate) {
    const tum_body_properties *props = f->props;
    double linear_kept = 1 / (1 + f->linear * f->dt);
    double angular_kept = 1 / (1 + f->angular * f->dt);
    dv3 lever = dv3_cross(f->arm, f->up);
    m3 inverse_inertia = tum_world_inverse_inertia(props, f->now.rotation);
    dv3 response = dv3_from(m3_apply(inverse_inertia, v3_from(lever)));
    double free_up = dv3_dot(f->up, dv3_from(v3_mul(v3_from(f->up), tum_free_axes(props->lock))));
    dv3 velocity = dv3_add_scaled(dv3_from(f->now.velocity), dv3_add(f->gravity, f->acceleration), f->dt * free_up);
    double rising = dv3_dot(velocity, f->up) * linear_kept - dv3_dot(f->flow, f->up) +
                    (dv3_dot(f->spin, lever) + dv3_dot(f->torque, response) * f->dt) * angular_kept;
    double mobility = free_up * linear_kept + props->mass * dv3_dot(lever, response) * angular_kept;
    double push = -rate * rising / (1 + rate * f->dt * mobility); // m/s^2
    f->acceleration = dv3_add_scaled(f->acceleration, f->up, push);
    f->torque = dv3_add_scaled(f->torque, lever, push * props->mass);
}

// For one that something else acts on, it is left to the step, so that at rest it bears its load with the whole lift.
// It is towards the level velocity that drag alone would leave, so that a raft can still be towed.
static void steady_by_damping(floating *f, double rate) {
    dv3 level = dv3_add_scaled(f->through, f->up, -dv3_dot(f->through, f->up));
    f->acceleration =
        dv3_add_scaled(f->acceleration, dv3_add_scaled(f->flow, level, 1 / (1 + f->linear * f->dt)), rate);
    f->linear += rate;
    dv3 lever = dv3_cross(f->arm, f->up);
    v3 response = m3_apply(tum_world_inverse_inertia(f->props, f->now.rotation), v3_from(lever));
    f->angular += rate * f->props->mass * d_max(dv3_dot(lever, dv3_from(response)), 0);
}

static void find_forces(const tum_pair_store *pairs, const tum_immersion *wet, tum_immersed_body *out) {
    const tum_body_store *bodies = pairs->bodies;
    const tum_body *body = tum_body_at(bodies, out->index);
    const tum_body_properties *props = body->props;
    floating f = {.props = props,
                  .now = tum_rigid_state_of(bodies, body),
                  .dt = bodies->tick->dt,
                  .gravity = dv3_scale(dv3_from(bodies->tick->settings.gravity), props->def.gravity_scale),
                  .arm = dv3_from(wet->arm),
                  .flow = dv3_from(wet->flow)};
    f.up = dv3_scale(dv3_unit(f.gravity), -1);
    f.spin = dv3_from(tum_spin_of(props, &f.now));
    f.through = dv3_sub(dv3_from(f.now.velocity), f.flow);
    add_lift_and_drag(&f, wet);

    double gravity = dv3_length(f.gravity);
    f.angular += steadying_damping(rolling_rate2(props, wet, quat_unrotate(f.now.rotation, wet->arm), gravity), f.dt);
    double steadying = steadying_damping(gravity * wet->surface / props->mass, f.dt);
    if (steadying > 0 && is_adrift(pairs, body))
        steady_adrift(&f, steadying);
    else if (steadying > 0)
        steady_by_damping(&f, steadying);

    double linear_share = MOST_DAMPING / d_max(f.linear * f.dt, MOST_DAMPING);
    double angular_share = MOST_DAMPING / d_max(f.angular * f.dt, MOST_DAMPING);
    dv3 acceleration = dv3_add_scaled(dv3_scale(f.acceleration, linear_share), f.gravity, linear_share - 1);
    out->acceleration = v3_from(dv3_clamp_length(acceleration, 2 * TUM_MAX_SPEED / f.dt));
    out->torque = v3_from(dv3_clamp_length(dv3_scale(f.torque, angular_share), TUM_MAX_LOAD));
    out->linear_damping = (float)(f.linear * linear_share);
    out->angular_damping = (float)(f.angular * angular_share);
    // In treacle a body is slow while it is still far from its level.
    float patience = TUM_DEFAULT_FLUID.drag / f_max(wet->drag, TUM_DEFAULT_FLUID.drag);
    out->is_restless = !is_slow(props, &f.now, patience) || (wet->drag > 0 && !v3_is_zero(wet->flow));
}

static void measure_some(void *context, uint32_t job, uint32_t worker) {
    tum_fluids *fluids = context;
    const tum_body_store *bodies = fluids->pairs->bodies;
    uint32_t first = fluids->first_unmeasured + job * BODIES_IN_A_JOB;
    for (uint32_t i = first; i < u32_min(first + BODIES_IN_A_JOB, fluids->immersed.count); i++) {
        tum_immersed_body *body = &fluids->immersed.items[i];
        tum_immersion wet =
            tum_measure_immersion(fluids->pairs, body->index, bodies->tick->dt / 2, &fluids->scratch[worker]);
        body->is_wet = wet.mass > 0;
        if (body->is_wet) find_forces(fluids->pairs, &wet, body);
    }
}

// Adds and measures the awake dynamic bodies that have a pair with a fluid, and are not yet listed.
static void measure_new_bodies(tum_fluids *fluids) {
    const tum_pair_store *pairs = fluids->pairs;
    fluids->first_unmeasured = fluids->immersed.count;
    for (uint32_t i = 0; i < pairs->active.count; i++) {
        const tum_pair *pair = tum_pair_at(pairs, pairs->active.items[i]);
        if (!pair->sensor || !pair->alive || !tum_pair_body(pairs, pair, 0)->props->def.has_fluid) continue;
        const tum_body *body = tum_pair_body(pairs, pair, 1);
        if (!tum_is_awake(body) || body->props->def.motion != TUM_DYNAMIC) continue;
        if (tum_table_find(&fluids->by_index, pair->body[1]) != TUM_NONE) continue;
        tum_table_add(&fluids->by_index, pair->body[1], fluids->immersed.count);
        array_push(&fluids->immersed, (tum_immersed_body){.index = pair->body[1]});
    }
    uint32_t jobs = (fluids->immersed.count - fluids->first_unmeasured + BODIES_IN_A_JOB - 1) / BODIES_IN_A_JOB;
    tum_parallel_for(pairs->bodies->tick->pool, jobs, measure_some, fluids);
}

// Unlike other forces, these leave a body free to sleep.
static void exert(tum_body_store *bodies, tum_body *body, v3 acceleration, v3 torque) {
    float sleep_time = body->sleep_time;
    tum_accelerate(bodies, body, acceleration);
    tum_apply_force(bodies, body, v3_splat(0), torque);
    body->sleep_time = sleep_time;
}

// ---- Before the bounds are found

static void wake_in_moving_fluids(tum_pair_store *pairs) {
    for (uint32_t i = 0, count = pairs->active.count; i < count; i++) {
        const tum_pair *pair = tum_pair_at(pairs, pairs->active.items[i]);
        if (!pair->sensor || !pair->alive) continue;
        const tum_body *sensor = tum_pair_body(pairs, pair, 0);
        if (sensor->props->def.has_fluid && tum_is_moving(pairs->bodies, sensor) &&
            tum_is_sleeping_dynamic(tum_pair_body(pairs, pair, 1)))
            tum_wake(pairs, pair->body[1]);
    }
}

// Predicted paths know nothing of damping, so for their sake each body gets the acceleration that it will come to.
static void foresee(tum_controller *controller) {
    tum_fluids *fluids = (tum_fluids *)controller;
    tum_body_store *bodies = fluids->pairs->bodies;
    if (!bodies->properties.fluid_count) return;
    wake_in_moving_fluids(fluids->pairs);
    measure_new_bodies(fluids);
    for (uint32_t i = 0; i < fluids->immersed.count; i++) {
        tum_immersed_body *wet = &fluids->immersed.items[i];
        if (!wet->is_wet) continue;
        tum_body *body = tum_body_at(bodies, wet->index);
        v3 gravity = v3_scale(bodies->tick->settings.gravity, body->props->def.gravity_scale);
        v3 net = v3_add_scaled(v3_add(wet->acceleration, gravity), tum_rigid_state_of(bodies, body).velocity,
                               -wet->linear_damping);
        wet->foreseen = v3_sub(v3_scale(net, 1 / (1 + wet->linear_damping * bodies->tick->dt)), gravity);
        exert(bodies, body, wet->foreseen, v3_splat(0));
    }
}

// ---- Before the solver

static void set_damping(tum_body_store *bodies, const tum_body *body, float linear, float angular, bool is_immersed) {
    tum_force_lanes *forces = tum_force_lanes_of(bodies, body->slot);
    forces->linear_damping[body->slot % LANES] = body->props->def.linear_damping + linear;
    forces->angular_damping[body->slot % LANES] = body->props->def.angular_damping + angular;
    tum_set_lane_bit(&forces->immersed, body->slot, is_immersed);
}

void tum_apply_fluids(tum_fluids *fluids, const tum_constraint_graph *graph) {
    tum_body_store *bodies = fluids->pairs->bodies;
    if (!bodies->properties.fluid_count) return;
    measure_new_bodies(fluids);
    for (uint32_t i = 0; i < fluids->immersed.count; i++) {
        tum_immersed_body *wet = &fluids->immersed.items[i];
        if (!wet->is_wet) continue;
        tum_body *body = tum_body_at(bodies, wet->index);
        exert(bodies, body, v3_sub(wet->acceleration, wet->foreseen), wet->torque);
        set_damping(bodies, body, wet->linear_damping, wet->angular_damping, true);
        wet->is_free = body->slot >= graph->parents.count || atomic_load(&graph->parents.items[body->slot]) == TUM_NONE;
        bool is_supported = body->effort.stiffness > 0;
        if (!wet->is_free)
            tum_graph_flag(graph, body->slot, TUM_GROUNDED | (wet->is_restless && !is_supported ? TUM_SWINGING : 0));
    }
}

// ---- After it

// Free flight lets a body sleep only if it is exactly still, so one that floats alone is timed here, at half the rate.
static void time_rest(tum_body_store *bodies, tum_body *body, const tum_immersed_body *wet) {
    tum_rigid_state now = tum_rigid_state_of(bodies, body);
    bool rests = bodies->tick->settings.sleep && !wet->is_restless && is_slow(body->props, &now, 1);
    body->sleep_time = rests ? body->sleep_time + bodies->tick->dt / 2 : 0;
    if (body->sleep_time < TUM_SLEEP_AFTER_S) return;
    tum_sets_of(bodies, body->slot)->sleepy |= tum_lane_bit(body->slot);
    tum_request_deactivation(bodies);
}

static void end_step(tum_controller *controller) {
    tum_fluids *fluids = (tum_fluids *)controller;
    tum_body_store *bodies = fluids->pairs->bodies;
    if (!fluids->immersed.count) return;
    for (uint32_t i = 0; i < fluids->immersed.count; i++) {
        const tum_immersed_body *wet = &fluids->immersed.items[i];
        if (!wet->is_wet) continue;
        tum_body *body = tum_body_at(bodies, wet->index);
        set_damping(bodies, body, 0, 0, false);
        if (wet->is_free) time_rest(bodies, body, wet);
    }
    fluids->immersed.count = 0;
    tum_table_clear(&fluids->by_index);
}

// ---- Between steps

static bool note_sleeper(void *context, uint32_t index) {
    tum_fluids *fluids = context;
    const tum_body *body = tum_body_at(fluids->pairs->bodies, index);
    if (tum_is_sleeping_dynamic(body)) array_push(&fluids->found, (tum_ranked){.rank = body->id, .item = index});
    return true;
}

void tum_wake_around_fluid(tum_fluids *fluids, uint32_t index) {
    tum_pair_store *pairs = fluids->pairs;
    const tum_body_properties *props = tum_body_at(pairs->bodies, index)->props;
    if (!props->def.has_fluid || !props->collides) return;
    tum_update_trees(pairs->broad);
    fluids->found.count = 0;
    tum_tree_query(&pairs->broad->trees[TUM_SLEEPING_TREE], tum_fat_aabb(pairs->broad, index), note_sleeper, fluids);
    tum_sort_ranking(&fluids->found); // the tree's order is an accident
    for (uint32_t i = 0; i < fluids->found.count; i++) tum_wake(pairs, fluids->found.items[i].item);
}

static void free_fluids(tum_controller *controller) {
    tum_fluids *fluids = (tum_fluids *)controller;
    for (uint32_t i = 0; i < fluids->workers; i++) tum_immersion_scratch_free(&fluids->scratch[i]);
    free(fluids->scratch);
    array_free(&fluids->immersed);
    array_free(&fluids->found);
    tum_table_free(&fluids->by_index);
}

void tum_fluids_init(tum_fluids *fluids, tum_pair_store *pairs, uint32_t workers) {
    static const tum_controller_hooks hooks = {.before_solve = foresee, .after_solve = end_step, .free = free_fluids};
    *fluids = (tum_fluids){.controller.hooks = &hooks,
                           .pairs = pairs,
                           .scratch = tum_alloc(workers, sizeof *fluids->scratch),
                           .workers = workers};
}
