// The forces of one vehicle's wheels, which are constant through the tick. Each depends on the velocities that all of
// them together leave the chassis with, and they are found by projected Gauss-Seidel. Being implicit, they are stable
// at any stiffness and tick rate. Wheels have no mass of their own.
//
// Suspension, by the trapezium rule, which is how the chassis will move and adds no damping. With c the compression,
//     force = weight + k ((c + c') / 2 - travel / 2) + damping (c' - c) / dt.
//
// A tread is a spring and a damper, deflected by u. Slip drags it, and rolling lets it relax over a length L (the
// relaxation-length model):
//     du/dt = slip - |speed| u / L,      force = -k u - damping du/dt.
// At speed that gives a force of k L for each radian of slip. At rest it holds a position, so nothing creeps. Along the
// tread the spring is in series with the brake, which slips. The two forces together stay within friction times load.
#include "core/bodies/motion.h"
#include "core/collision/wheel_cast.h"
#include "core/controllers/vehicle.h"
#include "core/controllers/vehicle_tuning.h"

enum { NORMAL = TUM_ALONG_NORMAL, TREAD = TUM_ALONG_TREAD, AXLE = TUM_ALONG_AXLE };

// One direction in which a wheel pushes. Forces here are per kilogram of the chassis, so any mass is in a float's
// range.
typedef struct {
    v3 direction, lever;         // as they are half way through the tick; the lever is arm x direction
    v3 velocity_gain, spin_gain; // of the chassis in the tick, for a unit of force
    float ground_gain;           // likewise of the ground, along the row
    float ground_change;         // what the ground adds to `velocity` in the tick, if the row gave nothing
    float gain;                  // of the two apart
    float velocity;              // of the two apart at the tick's end, if the chassis and the row gave nothing
    float force;
} row;

typedef struct {
    tum_wheel *wheel;
    const tum_wheel_def *def;
    row rows[TUM_WHEEL_AXES];
    v3 end_axes[TUM_WHEEL_AXES]; // the rows' directions at the tick's end
    v3 ground_arm;               // from the ground's centre of mass
    float closing;               // m/s: its speed over the ground as the tick begins
    float reaction_share;        // of its force, that a dynamic ground feels

    // The suspension. Its rates of compression are along its own axis.
    float upright;             // the cosine between that and the normal
    float rate;                // as it is now
    float spring, spring_gain; // its force if that rate holds, and what is added for each m/s more
    float engaged;             // m: how far the spring is compressed, if that rate holds
    float most_rate;           // that its stop allows

    // The tyre. The force that a tread would give is -(tread_gain * slip + tread_bias).
    float stiffness, damping, tread_gain[2], tread_bias[2];
    float speed;       // along the tread
    float lead;        // m: ahead of the centre of mass, in the way that it is rolling; 0 at walking pace
    float drive_share; // of the engine's force
    float driving;     // the force that the engine has for it
    float driven;      // and what it is given of that
} wheel_rows;

typedef struct {
    const tum_body_store *bodies;
    const tum_body_properties *props;
    tum_controls controls;
    float dt;
    float mass;
    float weight, sizing_gravity; // m/s^2
    tum_rigid_state state;
    v3 spin;
    m3 start_axes, middle_axes, end_axes;
    m3 inverse_inertia; // times the mass

    v3 velocity_gain, spin_gain; // in the tick, by all the forces so far
    float stability;
    float leading_grip[2]; // the share of their grip that the leading wheels may push left and right with
    float engine;          // the share of the throttle that max_speed allows
    float drive_speed;     // of the centre of mass over the ground, the way that the throttle pushes
    uint32_t count;
    wheel_rows wheels[TUM_MAX_WHEELS]; // those that have ground
} vehicle_rows;

static inline float row_velocity(const vehicle_rows *v, const row *r) {
    return r->velocity + v3_dot(r->direction, v->velocity_gain) + v3_dot(r->lever, v->spin_gain) +
           r->ground_gain * r->force;
}

// Returns the size of the change.
static inline float set_force(vehicle_rows *v, row *r, float force) {
    float change = force - r->force;
    r->force = force;
    v->velocity_gain = v3_add_scaled(v->velocity_gain, r->velocity_gain, change);
    v->spin_gain = v3_add_scaled(v->spin_gain, r->spin_gain, change);
    return fabsf(change);
}

// ---- Preparing

static void prepare_chassis(vehicle_rows *v, const tum_body *body) {
    const tum_body_properties *props = body->props;
    const tum_tick *tick = v->bodies->tick;
    v->props = props;
    v->dt = tick->dt;
    v->mass = (float)props->mass;
    v3 gravity = v3_scale(tick->settings.gravity, props->def.gravity_scale);
    v->weight = v3_length(gravity);
    v->sizing_gravity = f_max(v->weight, VEHICLE_TUNING.least_gravity);
    v->state = tum_rigid_state_of(v->bodies, body);
    v->spin = tum_spin_of(props, &v->state);

    quat frame = tum_frame_rotation(props, v->state.rotation);
    quat half_turn = tum_quat_from_rotation_vector(v3_scale(v->spin, v->dt / 2));
    v->start_axes = m3_from_quat(frame);
    v->middle_axes = m3_from_quat(quat_mul(half_turn, frame));
    v->end_axes = m3_from_quat(quat_mul(half_turn, quat_mul(half_turn, frame)));
    m3 inverse = tum_world_inverse_inertia(props, quat_mul(half_turn, v->state.rotation));
    v->inverse_inertia = (m3){v3_scale(inverse.x, v->mass), v3_scale(inverse.y, v->mass), v3_scale(inverse.z, v->mass)};

    v->velocity_gain = v3_scale(v3_mul(gravity, tum_free_axes(props->lock)), v->dt);
    v->spin_gain = v3_splat(0);
    if (!(tum_sets_of(v->bodies, body->slot)->forced & tum_lane_bit(body->slot))) return;
    const tum_force_lanes *forces = &tum_shard_of(v->bodies, body->slot)->forces[tum_bundle_of(body->slot)];
    v3 torque = w3_lane(&forces->torque, body->slot % LANES); // with a locked rotation, it is an acceleration already
    v->velocity_gain = v3_add_scaled(v->velocity_gain, w3_lane(&forces->acceleration, body->slot % LANES), v->dt);
    v->spin_gain = v3_scale(props->lock & TUM_LOCK_ROTATION ? torque : m3_apply(inverse, torque), v->dt);
}

// By TUM_WHEEL_AXES, for a chassis with these axes.
static void find_directions(const tum_wheel_contact *contact, m3 axes, v3 directions[TUM_WHEEL_AXES]) {
    directions[NORMAL] = contact->normal;
    directions[TREAD] = v3_normalize_or(v3_cross(contact->normal, m3_apply(axes, contact->axle)), v3_neg(axes.z));
    directions[AXLE] = v3_cross(directions[TREAD], contact->normal);
}

// The velocities of a wheel's patch as the tick begins and ends, if no body's velocity changes.
typedef struct {
    v3 ground_now, ground_at_end, slip_now, slip_at_end;
} patch_motion;

static patch_motion find_patch_motion(const vehicle_rows *v, wheel_rows *w, const tum_body *ground) {
    const tum_wheel_contact *contact = &w->wheel->contact;
    v3 start_arm = m3_apply(v->start_axes, contact->arm);
    v3 end_arm = m3_apply(v->end_axes, contact->arm);
    v3 now = contact->surface_velocity;
    v3 at_end = now;
    if (tum_is_awake(ground)) {
        tum_rigid_state state = tum_rigid_state_of(v->bodies, ground);
        v3 spin = tum_spin_of(ground->props, &state);
        v3 apart = dv3_relative(v->state.center, state.center);
        v3 from = v3_add(apart, start_arm);
        v3 to = v3_add(v3_add_scaled(apart, v3_sub(v->state.velocity, state.velocity), v->dt), end_arm);
        now = v3_add(now, v3_add(state.velocity, v3_cross(spin, from)));
        at_end = v3_add(at_end, v3_add(state.velocity, v3_cross(spin, to)));
        w->ground_arm = v3_lerp(from, to, 0.5f);
    }
    return (patch_motion){.ground_now = now,
                          .ground_at_end = at_end,
                          .slip_now = v3_sub(v3_add(v->state.velocity, v3_cross(v->spin, start_arm)), now),
                          .slip_at_end = v3_sub(v3_add(v->state.velocity, v3_cross(v->spin, end_arm)), at_end)};
}

// A dynamic ground is moved by the main solver, later. So it is taken to go on as it did under the last tick's force,
// and to yield only to a change in that, in the ways that it is free to. Counting a held one as free would make the
// springs lag, and so feed a bounce. Each wheel on it has an equal part of its mass, so that together they don't
// overshoot (Tonge and others, 2012).
static void let_ground_yield(const vehicle_rows *v, wheel_rows *w, const tum_body *ground, v3 ground_velocity) {
    const tum_wheel *wheel = w->wheel;
    float mass_ratio = (float)(ground->props->mass / v->props->mass);
    float weights =
        ground->props->radius < w->def->radius ? VEHICLE_TUNING.debris_weights : VEHICLE_TUNING.borne_weights;
    w->reaction_share = f_min(weights * mass_ratio / wheel->share, 1);
    const tum_wheel_ground *yielding = wheel->contact.yielding;
    bool is_known = wheel->memory.ground == ground->id;
    bool is_held = is_known || ground->effort.stiffness > 0 || ground->first_joint != TUM_NONE; // see tum_effort
    v3 going_on = is_known ? v3_sub(ground_velocity, wheel->memory.ground_velocity) : v3_splat(0);
    float scale = v->mass * w->reaction_share * (float)yielding->wheel_count * v->dt;
    for (int axis = 0; axis < TUM_WHEEL_AXES; axis++) {
        row *r = &w->rows[axis];
        float held = tum_inverse_mass_along(&yielding->held, w->ground_arm, r->direction);
        float free = tum_inverse_mass_along(&yielding->free, w->ground_arm, r->direction);
        // Turning couples the three rows, which are solved as if it didn't. Counting it twice covers that.
        float unturned = tum_inverse_mass_along(&yielding->held, v3_splat(0), r->direction);
        r->ground_gain = scale * (held + f_max(held - unturned, 0));
        r->gain += r->ground_gain;
        if (free > 0) r->ground_change -= v3_dot(going_on, r->direction) * held / free;
        if (is_held) r->ground_change -= r->ground_gain * wheel->memory.force[axis] / v->mass;
        r->velocity += r->ground_change;
    }
}

static void prepare_rows(const vehicle_rows *v, wheel_rows *w, v3 slip_at_end) {
    const tum_wheel_contact *contact = &w->wheel->contact;
    v3 directions[TUM_WHEEL_AXES];
    find_directions(contact, v->middle_axes, directions);
    find_directions(contact, v->end_axes, w->end_axes);
    v3 arm = m3_apply(v->middle_axes, contact->arm);
    for (int axis = 0; axis < TUM_WHEEL_AXES; axis++) {
        row *r = &w->rows[axis];
        *r = (row){.direction = directions[axis],
                   .lever = v3_cross(arm, directions[axis]),
                   .velocity_gain = v3_scale(v3_mul(directions[axis], tum_free_axes(v->props->lock)), v->dt),
                   .velocity = v3_dot(slip_at_end, w->end_axes[axis])};
        r->spin_gain = v3_scale(m3_apply(v->inverse_inertia, r->lever), v->dt);
        // Locks may leave it no way to move.
        r->gain = f_max(v3_dot(r->direction, r->velocity_gain) + v3_dot(r->lever, r->spin_gain), 1e-3f * v->dt);
    }
}

static float walking_pace(const vehicle_rows *v, const tum_wheel_def *def) {
    return VEHICLE_TUNING.walking_pace * sqrtf(v->sizing_gravity * def->radius);
}

// A kerb's edge looks like a steep ramp, which would throw a rigid wheel far higher than the kerb. A tyre wraps round
// it instead. So a slope counts only as far as the last face that the wheel was on agrees.
static float lasting_rate(const vehicle_rows *v, const wheel_rows *w, v3 slip) {
    v3 last_normal = w->wheel->memory.normal;
    float upright = v3_dot(last_normal, v->end_axes.y);
    float rate = -v3_dot(slip, v->end_axes.y);
    if (upright > TUM_LEAST_WHEEL_UP) rate = f_max(rate, -v3_dot(slip, last_normal) / upright);
    return f_min(rate, w->rate);
}

// A rim that slides sideways over a kerb finds its ground suddenly higher. To be lifted there would be energy for
// nothing, and a vehicle parked at the edge would rock for ever. So the wheel stays that deep until it has rolled out.
static void keep_sunk(const vehicle_rows *v, wheel_rows *w, const patch_motion *motion, bool is_continuous) {
    tum_wheel *wheel = w->wheel;
    float pace = walking_pace(v, w->def);
    float rolling = f_max(fabsf(v3_dot(motion->slip_now, w->rows[TREAD].direction)) - VEHICLE_TUNING.rocking * pace, 0);
    float knock = wheel->memory.ground ? v3_length(v3_sub(motion->slip_now, wheel->memory.expected_slip)) : 0;
    float falling = f_max(-v3_dot(motion->slip_at_end, v->end_axes.y), 0);
    float most_rate = (rolling + knock) / TUM_LEAST_WHEEL_UP + f_max(w->rate, falling) + VEHICLE_TUNING.rocking * pace;
    float most = wheel->memory.compression + most_rate * v->dt;
    float raw = wheel->contact.compression;
    float last_sunk = wheel->memory.sunk;
    float sunk = raw - last_sunk > most ? raw - most : last_sunk - rolling / TUM_LEAST_WHEEL_UP * v->dt;
    // If the ground has fallen away again, so has the depth.
    sunk = f_min(sunk, raw - wheel->memory.compression + most_rate * v->dt);
    wheel->memory.sunk = is_continuous ? f_max(sunk, 0) : 0;
    wheel->contact.compression -= wheel->memory.sunk;
}

// The stop allows the rate from which the next tick can still halt the wheel within its travel. It gives nothing back.
static void prepare_stop(const vehicle_rows *v, wheel_rows *w, float rate) {
    const tum_wheel *wheel = w->wheel;
    float room = w->def->travel - wheel->contact.compression;
    float past = f_max(-room - f_max(rate, 0) * v->dt, 0);
    float recovery = f_min(VEHICLE_TUNING.recovery * past / v->dt, walking_pace(v, w->def));
    w->most_rate = f_max(room / v->dt + rate / 2, -recovery) + (w->rate - rate);
}

static void prepare_suspension(const vehicle_rows *v, wheel_rows *w, const patch_motion *motion, bool has_stepped) {
    v3 slip = motion->slip_at_end;
    const tum_wheel *wheel = w->wheel;
    const tum_wheel_def *def = w->def;
    w->upright = f_max(v3_dot(wheel->contact.normal, v->end_axes.y), TUM_LEAST_WHEEL_UP);
    w->rate = -v3_dot(slip, wheel->contact.normal) / w->upright;
    // Ground that a command has just moved or made does lift it.
    keep_sunk(v, w, motion, has_stepped && !tum_body_at(v->bodies, wheel->contact.body)->needs_search);
    float omega = 2 * TUM_PI * f_min(def->hertz, VEHICLE_TUNING.most_bounces / v->dt);
    float stiffness = wheel->share * omega * omega;
    float damping = wheel->share * 2 * def->damping_ratio * omega;

    float rate = lasting_rate(v, w, slip);
    float end = f_min(wheel->contact.compression, def->travel);
    float start = has_stepped ? wheel->memory.compression : wheel->contact.compression - rate * v->dt;
    float extended = f_max(def->travel / 2 - v->weight / (omega * omega), 0); // where the spring stops pushing
    w->engaged = wheel->contact.compression - extended;
    start = f_clamp(start, extended, def->travel);
    // A damper's valve opens at a sharp bump, or a kerb would throw the vehicle as high at any speed.
    float stroke = f_min((end - start) / v->dt, f_max(rate, 0) + VEHICLE_TUNING.blow_off * walking_pace(v, def));
    w->spring = wheel->share * v->weight + stiffness * (start + end - def->travel) / 2 + damping * stroke;
    // The trapezium rule rings if the spring is too stiff for the tick. Such a one leans towards backward Euler.
    float gain = stiffness * v->dt / 4 + damping / 2;
    float stiff = 2 * gain * w->rows[NORMAL].gain / (w->upright * w->upright);
    w->spring_gain = stiff > 1 ? gain * (2 - 1 / stiff) : gain;
    prepare_stop(v, w, rate);
}

// By backward Euler, u' = kept (u + slip dt), with kept = 1 / (1 + |speed| dt / L).
static void prepare_tyre(const vehicle_rows *v, wheel_rows *w, v3 slip_now, v3 unexpected) {
    tum_wheel *wheel = w->wheel;
    float radius = w->def->radius;
    w->speed = v3_dot(slip_now, w->rows[TREAD].direction);
    float lead = w->speed > 0 ? -wheel->contact.arm.z : wheel->contact.arm.z;
    w->lead = fabsf(w->speed) > walking_pace(v, w->def) ? lead : 0;
    float length = lead < 0 ? VEHICLE_TUNING.trailing_stiffness * radius : radius;
    const float kept[2] = {1, 1 / (1 + fabsf(w->speed) * v->dt / length)};
    float omega2 = VEHICLE_TUNING.cornering_stiffness * v->sizing_gravity / radius;
    w->stiffness = wheel->share * omega2;
    // Rolling damps it too, so the damper fades with speed.
    w->damping = wheel->share * 2 * VEHICLE_TUNING.tread_damping_ratio * sqrtf(omega2) * kept[1] / v->dt;

    float most = VEHICLE_TUNING.most_deflection * radius;
    for (int k = 0; k < 2; k++) {
        float *deflection = &wheel->memory.deflection[k];
        *deflection += kept[k] * v->dt * v3_dot(unexpected, w->rows[TREAD + k].direction);
        *deflection = f_clamp(*deflection, -most, most);
        w->tread_gain[k] = (w->stiffness + w->damping) * kept[k] * v->dt;
        w->tread_bias[k] = ((w->stiffness + w->damping) * kept[k] - w->damping) * *deflection;
    }
}

// What contacts and joints did in the last tick has dragged the tread too. A kinematic ground changes speed between
// ticks, and the chassis catches up through the next, so of that change only half is slip.
static v3 unexpected_slip(const tum_wheel_memory *memory, const patch_motion *motion, bool is_dynamic) {
    if (!memory->ground) return v3_splat(0);
    v3 slip = v3_sub(motion->slip_now, memory->expected_slip);
    return is_dynamic ? slip : v3_add_scaled(slip, v3_sub(motion->ground_now, memory->ground_velocity), 0.5f);
}

static void prepare_wheel(vehicle_rows *v, tum_wheel *wheel, const tum_wheel_def *def, bool has_stepped) {
    wheel_rows *w = &v->wheels[v->count++];
    w->wheel = wheel;
    w->def = def;
    w->ground_arm = v3_splat(0);
    w->reaction_share = 0;
    w->drive_share = 0;
    w->driving = 0;
    w->driven = 0;
    const tum_body *ground = tum_body_at(v->bodies, wheel->contact.body);
    patch_motion motion = find_patch_motion(v, w, ground);
    prepare_rows(v, w, motion.slip_at_end);
    w->closing = v3_length(motion.slip_now);
    bool is_dynamic = wheel->contact.yielding;
    if (is_dynamic) let_ground_yield(v, w, ground, motion.ground_now);
    prepare_suspension(v, w, &motion, has_stepped);
    prepare_tyre(v, w, motion.slip_now, unexpected_slip(&wheel->memory, &motion, is_dynamic));
    wheel->memory.ground = ground->id;
    wheel->memory.ground_velocity = is_dynamic ? motion.ground_now : motion.ground_at_end;
    for (int axis = 0; axis < TUM_WHEEL_AXES; axis++) set_force(v, &w->rows[axis], wheel->memory.force[axis] / v->mass);
}

static bool is_locked(const tum_controls *controls, const tum_wheel_def *def) {
    return def->handbrake && controls->handbrake == 1;
}

// A force f for the tick does work at f (speed + f dt / 2), and that is the engine's power. The driven wheels that have
// ground share it by their weights at rest.
static void prepare_engine(vehicle_rows *v) {
    float shares = 0;
    float speed = 0;
    v3 ground_velocity = v3_splat(0);
    for (const wheel_rows *w = v->wheels; w < v->wheels + v->count; w++) {
        if (!w->def->drive || is_locked(&v->controls, w->def)) continue;
        shares += w->wheel->share;
        speed += w->wheel->share * fabsf(w->speed);
        ground_velocity = v3_add_scaled(ground_velocity, w->wheel->memory.ground_velocity, w->wheel->share);
    }
    float power = tum_vehicle_power(v->props->def.vehicle, v->props->mass) / v->mass;
    v->engine = 0;
    if (shares == 0 || v->controls.throttle == 0 || power < 1e-20f) return;
    speed /= shares;
    float force = 2 * power / (speed + sqrtf(speed * speed + 2 * power * v->dt));
    for (wheel_rows *w = v->wheels; w < v->wheels + v->count; w++) {
        if (w->def->drive && !is_locked(&v->controls, w->def)) w->drive_share = w->wheel->share / shares;
        w->driving = force * w->drive_share;
    }
    v3 over_ground = v3_add_scaled(v->state.velocity, ground_velocity, -1 / shares);
    v->drive_speed = v3_dot(over_ground, v->middle_axes.z) * (v->controls.throttle > 0 ? -1.0f : 1.0f);
    v->engine = 1;
}

// ---- Stability control. With every tyre at its limit nothing restores a vehicle's heading, and at speed the least
// excess of yaw grows into a spin. A driver would feel that and ease off; a player on a network can't in time.

// So that the trailing wheels can resist the moment of the leading ones, by the loads of the last tick.
static float balanced_grip(const vehicle_rows *v) {
    float leading = 0;
    float trailing = 0;
    for (const wheel_rows *w = v->wheels; w < v->wheels + v->count; w++) {
        leading += f_max(w->lead, 0) * w->rows[NORMAL].force;
        trailing += f_max(-w->lead, 0) * w->rows[NORMAL].force;
    }
    return trailing > 0 && trailing < leading ? f_max(trailing / leading, VEHICLE_TUNING.least_balanced_grip) : 1;
}

// How far the trailing wheels are about to slide past their limit: from -1, wholly to the left, to 1. Their slip angle
// grows by as much as the chassis turns faster than its path does.
static float coming_slide(const vehicle_rows *v) {
    float shares = 0;
    float angle = 0;
    float limit = 0;
    float warning_s = 0;
    float authority = 0; // rad/s: the yaw that the leading wheels can give in a tick
    for (const wheel_rows *w = v->wheels; w < v->wheels + v->count; w++) {
        const row *across = &w->rows[AXLE];
        float friction = w->wheel->contact.friction;
        if (w->lead > 0)
            authority += friction * w->rows[NORMAL].force * fabsf(v3_dot(across->spin_gain, v->middle_axes.y));
        if (w->lead >= 0) continue;
        float growth = v3_dot(v->velocity_gain, across->direction) / v->dt -
                       v3_dot(v3_cross(v->spin, w->rows[TREAD].direction), across->direction) * w->speed;
        warning_s = VEHICLE_TUNING.slide_warning * sqrtf(w->def->radius / v->sizing_gravity);
        shares += w->wheel->share;
        angle += w->wheel->share * (across->velocity + warning_s * growth) / fabsf(w->speed);
        limit += w->wheel->share * friction * VEHICLE_TUNING.slide_onset;
    }
    if (shares == 0) return 0;
    // It acts a tick late, so it must not undo more than the whole error in one.
    float range = f_max(VEHICLE_TUNING.slide_range, authority * (warning_s + v->dt));
    return copysignf(f_clamp((fabsf(angle) - limit) / shares / range, 0, 1), angle);
}

// Eases the throttle, and the leading wheels' push into the turn. The handbrake asks for a slide, and switches it off.
static void control_stability(vehicle_rows *v) {
    v->stability = v->controls.handbrake > 0 ? 0 : v->props->def.vehicle->stability;
    float grip = 1 - v->stability * (1 - balanced_grip(v));
    float slide = v->stability * coming_slide(v);
    v->leading_grip[0] = grip * (1 - f_max(slide, 0));
    v->leading_grip[1] = grip * (1 - f_max(-slide, 0));
    v->controls.throttle *= 1 - fabsf(slide);
}

// ---- Solving

static float solve_suspension(vehicle_rows *v, wheel_rows *w) {
    row *r = &w->rows[NORMAL];
    float rate = -row_velocity(v, r) / w->upright;
    float per_rate = w->upright / r->gain; // the force that takes 1 m/s off the rate
    float wanted = (w->spring + w->spring_gain * (rate - w->rate)) / w->upright;
    float sprung = (wanted - r->force) / (1 + w->spring_gain / (w->upright * per_rate));
    // It pushes no farther than to where it ends, looking ahead as the stop does.
    float hanging = (rate - w->rate / 2 + w->engaged / v->dt) * per_rate;
    float stopped = (rate - w->most_rate) * per_rate;
    return set_force(v, r, f_max(r->force + f_max(f_min(sprung, hanging), stopped), 0));
}

// The force that the tread would give if it held, beside `other`. `gain` may be more than the row's own.
static inline float holding_force(const vehicle_rows *v, const wheel_rows *w, int axis, float other, float gain) {
    const row *r = &w->rows[axis];
    float tread_gain = w->tread_gain[axis - TREAD];
    float wanted = other - tread_gain * row_velocity(v, r) - w->tread_bias[axis - TREAD];
    return r->force + (wanted - r->force) / (1 + tread_gain * gain);
}

static float set_tyre_forces(vehicle_rows *v, wheel_rows *w, float along, float across, float grip) {
    float size2 = along * along + across * across;
    float scale = size2 > grip * grip ? grip / sqrtf(size2) : 1;
    return set_force(v, &w->rows[TREAD], along * scale) + set_force(v, &w->rows[AXLE], across * scale);
}

static float solve_tyre(vehicle_rows *v, wheel_rows *w) {
    const tum_controls *controls = &v->controls;
    float load = w->rows[NORMAL].force;
    float grip = w->wheel->contact.friction * load;
    if (is_locked(controls, w->def)) {
        // It doesn't roll, so it is the same both ways. With one gain for both, it slides against its slip.
        w->tread_gain[1] = w->tread_gain[0];
        w->tread_bias[1] = w->stiffness * w->wheel->memory.deflection[1];
        float gain = f_max(w->rows[TREAD].gain, w->rows[AXLE].gain);
        return set_tyre_forces(v, w, holding_force(v, w, TREAD, 0, gain), holding_force(v, w, AXLE, 0, gain), grip);
    }

    float pedal = f_max(controls->brake, w->def->handbrake ? controls->handbrake : 0);
    float resistance = pedal * grip + w->def->rolling_resistance * load;
    // The brake wins against the throttle.
    w->driven = v->engine * controls->throttle * (1 - pedal) * f_min(w->driving, grip + resistance);
    float along = holding_force(v, w, TREAD, w->driven, w->rows[TREAD].gain);
    along = f_clamp(f_clamp(along, w->driven - resistance, w->driven + resistance), -grip, grip);
    float across = f_clamp(holding_force(v, w, AXLE, 0, w->rows[AXLE].gain), -grip, grip);
    if (w->lead > 0) across = f_clamp(across, -v->leading_grip[0] * grip, v->leading_grip[1] * grip);
    // A trailing wheel corners first, and drives or brakes with what grip is left: that is what keeps the tail in.
    if (w->lead < 0) {
        float left = sqrtf(f_max(grip * grip - v->stability * across * across, 0));
        along = f_clamp(along, -left, left);
    }
    return set_tyre_forces(v, w, along, across, grip);
}

// Eases the throttle just enough to end the tick at max_speed.
static void govern_engine(vehicle_rows *v) {
    float most_gain = 0;
    float ground_gained = 0;
    for (const wheel_rows *w = v->wheels; w < v->wheels + v->count; w++) {
        const row *tread = &w->rows[TREAD];
        float most =
            f_min(w->driving, (w->wheel->contact.friction + w->def->rolling_resistance) * w->rows[NORMAL].force);
        most_gain += most * fabsf(v->controls.throttle) * (v->dt + tread->ground_gain * w->drive_share);
        ground_gained += (tread->ground_change + tread->ground_gain * tread->force) * w->drive_share;
    }
    if (most_gain < 1e-20f) return;
    float gained =
        (ground_gained - v3_dot(v->velocity_gain, v->middle_axes.z)) * (v->controls.throttle > 0 ? 1.0f : -1.0f);
    v->engine = f_clamp(v->engine + (v->props->def.vehicle->max_speed - v->drive_speed - gained) / most_gain, 0, 1);
}

static void solve_rows(vehicle_rows *v) {
    float tolerance = VEHICLE_TUNING.tolerance * v->sizing_gravity;
    for (int pass = 0; pass < VEHICLE_TUNING.most_passes; pass++) {
        float change = 0;
        for (uint32_t i = 0; i < v->count; i++) change = f_max(change, solve_suspension(v, &v->wheels[i]));
        for (uint32_t i = 0; i < v->count; i++) change = f_max(change, solve_tyre(v, &v->wheels[i]));
        float engine = v->engine;
        govern_engine(v);
        if (change <= tolerance && fabsf(v->engine - engine) <= VEHICLE_TUNING.tolerance) return;
    }
}

// ---- Finishing

static void spin_in_air(const vehicle_rows *v, tum_wheel_memory *memory, const tum_wheel_def *def) {
    const tum_controls *controls = &v->controls;
    bool is_driven = def->drive && controls->throttle != 0;
    float target = is_driven ? controls->throttle * v->props->def.vehicle->max_speed / def->radius : 0;
    float rate = is_driven ? VEHICLE_TUNING.spin_up : VEHICLE_TUNING.run_down;
    memory->spin = target + (memory->spin - target) / (1 + rate * v->dt);
    if (controls->brake > 0 || (def->handbrake && controls->handbrake > 0) || fabsf(memory->spin) < 1e-3f)
        memory->spin = 0;
}

// The contacts that held a ground in the last tick may not in this: a light slab rocks, or is squeezed out like a pip.
// So beyond what they bore, it gets no more than would bring it to the wheel's speed if it were free.
static v3 reaction_to(const vehicle_rows *v, const wheel_rows *w, v3 force) {
    v3 reaction = v3_scale(force, -w->reaction_share);
    const tum_wheel_ground *ground = w->wheel->contact.yielding;
    float size = v3_length(reaction);
    if (!ground || ground->load == 0 || size == 0) return reaction;
    float borne = f_min(ground->load, w->reaction_share * v->mass * v->sizing_gravity);
    float inverse_mass = tum_inverse_mass_along(&ground->free, w->ground_arm, v3_scale(reaction, 1 / size));
    float most_gain = (w->closing + walking_pace(v, w->def)) / v->dt;
    if ((size - borne) * inverse_mass <= most_gain) return reaction;
    return v3_scale(reaction, (borne + most_gain / inverse_mass) / size);
}

static void finish_wheel(const vehicle_rows *v, const wheel_rows *w, tum_vehicle *vehicle) {
    tum_wheel *wheel = w->wheel;
    tum_wheel_memory *memory = &wheel->memory;
    float velocities[TUM_WHEEL_AXES];
    v3 force = v3_splat(0);
    memory->expected_slip = v3_splat(0);
    for (int axis = 0; axis < TUM_WHEEL_AXES; axis++) {
        const row *r = &w->rows[axis];
        velocities[axis] = row_velocity(v, r);
        memory->expected_slip = v3_add_scaled(memory->expected_slip, w->end_axes[axis], velocities[axis]);
        memory->force[axis] = r->force * v->mass;
        force = v3_add_scaled(force, r->direction, memory->force[axis]);
        vehicle->torque = v3_add_scaled(vehicle->torque, r->lever, memory->force[axis]);
    }
    vehicle->force = v3_add(vehicle->force, force);
    wheel->reaction = reaction_to(v, w, force);
    wheel->reaction_torque = v3_cross(w->ground_arm, wheel->reaction);

    float compression = wheel->contact.compression + (-velocities[NORMAL] / w->upright - w->rate) * v->dt / 2;
    memory->compression = f_clamp(compression, 0, w->def->travel);
    memory->grounded = compression > 0 || w->rows[NORMAL].force > 0;
    if (!wheel->contact.is_on_edge) memory->normal = wheel->contact.normal;
    // From the force that it really gave, which is less than it would have if it slid.
    const float held[2] = {w->rows[TREAD].force - w->driven, w->rows[AXLE].force};
    for (int k = 0; k < 2; k++)
        memory->deflection[k] = (w->damping * memory->deflection[k] - held[k]) / (w->stiffness + w->damping);

    float rolling = is_locked(&v->controls, w->def) ? 0 : velocities[TREAD];
    memory->slip = memory->grounded ? v3_length((v3){velocities[TREAD] - rolling, velocities[AXLE], 0}) : 0;
    if (memory->grounded)
        memory->spin = rolling / w->def->radius;
    else
        spin_in_air(v, memory, w->def);
    // A conveyor can turn the wheels under a chassis that stands still.
    vehicle->is_restless |= memory->grounded && !v3_is_zero(wheel->contact.surface_velocity);
}

void tum_solve_wheels(const tum_body_store *bodies, tum_vehicle *vehicle) {
    vehicle_rows v; // set field by field, as clearing the whole is slow
    v.bodies = bodies;
    v.controls = vehicle->controls;
    v.count = 0;
    v.drive_speed = 0;
    prepare_chassis(&v, tum_body_at(bodies, vehicle->body));
    for (uint32_t i = 0; i < vehicle->wheel_count; i++) {
        tum_wheel *wheel = &vehicle->wheels[i];
        const tum_wheel_def *def = &v.props->def.vehicle->wheels[i];
        if (wheel->contact.body != TUM_NONE) {
            prepare_wheel(&v, wheel, def, vehicle->has_stepped);
            continue;
        }
        wheel->memory = (tum_wheel_memory){.spin = wheel->memory.spin, .turns = wheel->memory.turns};
        spin_in_air(&v, &wheel->memory, def);
    }
    control_stability(&v);
    prepare_engine(&v);
    solve_rows(&v);

    vehicle->force = v3_splat(0);
    vehicle->torque = v3_splat(0);
    for (uint32_t i = 0; i < v.count; i++) finish_wheel(&v, &v.wheels[i], vehicle);
    for (tum_wheel *wheel = vehicle->wheels; wheel < vehicle->wheels + vehicle->wheel_count; wheel++) {
        float turns = wheel->memory.turns + wheel->memory.spin * v.dt / (2 * TUM_PI);
        wheel->memory.turns = turns - TUM_COUNTED_TURNS * floorf(turns / TUM_COUNTED_TURNS);
    }
    vehicle->has_stepped = true;
}
