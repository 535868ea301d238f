#include "core/controllers/character_motion.h"

#include "core/bodies/motion.h"
#include "core/bodies/surface.h"
#include "core/contacts/activation.h"
#include "core/controllers/character_crushing.h"
#include "core/controllers/character_overlaps.h"
#include "core/controllers/character_slides.h"
#include "core/controllers/character_swimming.h"

static const float PUSH_M_PER_S2 = 10;    // the force that it pushes with, for each kg of its own
static const float DEBRIS_SHARE = 0.125f; // of its own mass: anything lighter is no platform
static const double BORNE_WEIGHTS = 20;   // the most that it presses on a body, in that body's own weights
static const float BRACED_DEPTH = 0.3f;   // of its radius: the most that the solver may press it into a wall

// ---- What it does to other bodies

// It pushes level with the body's centre, so a door turns but a crate doesn't tip. The force is what would bring the
// body up to `velocity` within the tick, if it is strong enough for that.
static void push_obstacle(const tum_mover *m, const tum_mover_hit *wall, v3 velocity) {
    tum_body *other = tum_body_at(m->bodies, wall->body);
    if (!tum_responds(other) || tum_is_character(other)) return;
    v3 into = v3_normalize_or(horizontal(v3_neg(wall->normal)), v3_splat(0));
    tum_rigid_state now = tum_rigid_state_of(m->bodies, other);
    v3 center = dv3_relative(now.center, m->origin);
    v3 arm = horizontal(v3_sub(wall->point, center));
    float lag = v3_dot(v3_sub(velocity, tum_velocity_at(m, wall->body, v3_add(center, arm))), into);
    if (lag <= 0) return;
    v3 lever = v3_cross(arm, into);
    float inverse_mass = (float)(1 / other->props->mass) +
                         v3_dot(lever, m3_apply(tum_world_inverse_inertia(other->props, now.rotation), lever));
    tum_wake(m->scene->pairs, wall->body);
    // A force, not an impulse: that would kick even what friction holds, and let it creep.
    float force = f_min(lag / inverse_mass / m->dt, PUSH_M_PER_S2 * (float)m->props->mass);
    tum_apply_force(m->bodies, other, v3_scale(into, force), v3_scale(lever, force));
}

// What is light, small or a thin roller would skid, flip or spin underfoot, and fling it.
static bool is_debris(const tum_body_properties *other, const tum_body_properties *self) {
    if (other->def.motion != TUM_DYNAMIC) return false;
    bool rolls = other->shape->type == TUM_CYLINDER || other->shape->type == TUM_CAPSULE;
    return other->mass < DEBRIS_SHARE * self->mass || other->radius < self->shape->radius ||
           (rolls && other->shape->radius < self->shape->radius);
}

// Puts its weight on the ground, and gives how far that carries the point `at` in this tick.
static v3 ride_ground(const tum_mover *m, const tum_mover_hit *ground, v3 at, float gravity) {
    tum_body *other = tum_body_at(m->bodies, ground->body);
    if (tum_responds(other) && !tum_is_character(other)) tum_wake(m->scene->pairs, ground->body);
    if (!tum_is_awake(other)) return v3_splat(0);
    tum_rigid_state now = tum_rigid_state_of(m->bodies, other);
    v3 center = dv3_relative(now.center, m->origin);
    bool on_debris = is_debris(other->props, m->props);
    if (!tum_is_character(other)) {
        v3 weight = {0, gravity * (float)fmin(m->props->mass, BORNE_WEIGHTS * other->props->mass), 0};
        tum_apply_force(m->bodies, other, weight,
                        on_debris ? v3_splat(0) : v3_cross(v3_sub(ground->point, center), weight));
    }
    if (on_debris) return v3_splat(0);
    v3 arm = v3_sub((v3){at.x, tum_foot_height(m, at), at.z}, center);
    quat turn = tum_quat_from_rotation_vector(v3_scale(tum_spin_of(other->props, &now), m->dt));
    return v3_add_scaled(v3_sub(quat_rotate(turn, arm), arm), now.velocity, m->dt);
}

// ---- The parts of its tick

// A tick as far as it has been planned.
typedef struct {
    tum_character *character;
    tum_character_input input;
    float gravity; // m/s^2 along Y
    v3 present;    // its body's velocity as the tick begins

    v3 start;             // where its straight path begins. Getting there from where it was is no speed.
    v3 at;                // where that has got to
    tum_mover_hit ground; // that it began on
    bool grounded;        // and has not left
    bool landed;          // it was in the air, and has come down
    uint32_t carrier;     // the body that the tick is planned relative to, or TUM_NONE
    v3 carried;           // how far that goes in the tick
    v3 belt;              // m/s: of the conveyor that it stands on, level
    float risen;          // by sliding up a slope or a step
    float ground_rise;    // of what it has landed on, in this tick
} tick_plan;

static v3 slowed(v3 velocity, float by) {
    return v3_scale(velocity, f_max(1 - by / f_max(v3_length(velocity), 1e-9f), 0));
}

// What it stands on as the tick begins. In the air its free velocity is in the world; on the ground it is relative to
// that.
static tum_mover_hit find_first_ground(const tum_mover *m, tick_plan *plan) {
    const tum_mover_hit none = {.body = TUM_NONE};
    tum_character *character = plan->character;
    bool is_knocked_up = character->grounded && character->free_velocity.y >= -plan->gravity * m->dt;
    if (plan->gravity >= 0 || is_knocked_up) return none;
    v3 standing = plan->at;
    tum_mover_hit ground = tum_find_ground(m, &standing, character->grounded ? 4 * m->skin : m->skin);
    if (ground.body == TUM_NONE) return none;
    if (!character->grounded) {
        v3 underfoot = tum_velocity_at(m, ground.body, ground.point);
        if (character->free_velocity.y > f_max(underfoot.y, 0)) return none;
        if (!v3_is_zero(underfoot)) character->free_velocity = v3_splat(0);
    }
    plan->at = standing;
    return ground;
}

// On a material with less friction than its own, its feet can change its speed by only
//     mixed friction * g / (1 - material's friction / its own).
// On ice that is Coulomb's limit, and it grows without bound towards ground that grips as well as plain ground does.
static void slip(const tum_mover *m, tick_plan *plan, float friction) {
    float own = m->props->def.friction;
    v3 normal = plan->ground.normal;
    float pressing = -plan->gravity * normal.y * m->dt; // m/s in this tick, along the normal
    v3 underfoot = v3_add_scaled(plan->belt, horizontal(plan->carried), 1 / m->dt);
    v3 sliding = v3_add_scaled(v3_sub(horizontal(plan->present), underfoot), horizontal(normal), pressing);
    float grip = tum_mix_friction(own, friction) * pressing * normal.y / (1 - friction / own);
    v3 wanted = plan->input.velocity;
    sliding = v3_add(wanted, slowed(v3_sub(sliding, wanted), grip));

    // As much of that as it asked for counts as walking, and so ends with the walk once it is off the ice.
    float share = f_clamp(v3_dot(sliding, wanted) / f_max(v3_length2(wanted), 1e-12f), 0, 1);
    plan->input.velocity = v3_scale(wanted, share);
    plan->character->free_velocity = v3_sub(sliding, plan->input.velocity);
}

static void feel_ground(const tum_mover *m, tick_plan *plan) {
    const tum_body_properties *ground = tum_body_at(m->bodies, plan->ground.body)->props;
    if (!tum_has_surface_detail(ground)) return;
    pose frame = tum_obstacle(m, plan->ground.body).pose;
    tum_surface_point surface = tum_surface_at(ground, frame, plan->ground.point, plan->ground.normal);
    plan->belt = horizontal(surface.velocity);
    if (surface.material && surface.friction < m->props->def.friction) slip(m, plan, surface.friction);
}

static void begin_on_ground(const tum_mover *m, tick_plan *plan) {
    v3 *free_velocity = &plan->character->free_velocity;
    plan->start = plan->at;
    plan->carrier = plan->ground.body;
    plan->carried = ride_ground(m, &plan->ground, plan->at, plan->gravity);
    *free_velocity = slowed(horizontal(*free_velocity), -plan->gravity * m->props->def.friction * m->dt);
    feel_ground(m, plan);
    plan->grounded = !(plan->input.jump > 0);
    if (!plan->grounded) free_velocity->y = plan->input.jump;
}

static bool is_kinematic(const tum_body *body) { return body->props->def.motion == TUM_KINEMATIC; }

// Bodies are swept against as they were when the tick began, so a jump in a train would lose its speed to the front
// wall. If its move meets a kinematic wall or ceiling, the tick is planned relative to that body.
static void begin_in_air(const tum_mover *m, tick_plan *plan) {
    v3 *free_velocity = &plan->character->free_velocity;
    bool any_kinematic = false;
    for (uint32_t i = 0; i < m->scene->nearby.count; i++) any_kinematic |= is_kinematic(tum_nearby_body(m, i));
    v3 move = v3_scale(v3_add(plan->input.velocity, *free_velocity), m->dt);
    const v3 legs[2] = {{0, f_max(move.y, 0), 0}, horizontal(move)};
    for (int leg = 0; any_kinematic && leg < 2; leg++) {
        float length = v3_length(legs[leg]);
        if (length < 1e-6f) continue;
        tum_mover_hit hit = tum_sweep_mover(m, plan->at, v3_scale(legs[leg], 1 / length), length);
        if (hit.body == TUM_NONE || hit.normal.y >= m->least_up || !is_kinematic(tum_body_at(m->bodies, hit.body)))
            continue;
        v3 travel = v3_scale(tum_velocity_at(m, hit.body, hit.point), m->dt);
        plan->carried = (v3){travel.x, leg == 0 ? travel.y : plan->carried.y, travel.z};
        plan->carrier = hit.body;
    }
    *free_velocity = v3_add_scaled(*free_velocity, plan->carried, -1 / m->dt);
}

static void walk(const tum_mover *m, tick_plan *plan) {
    v3 *free_velocity = &plan->character->free_velocity;
    v3 velocity = v3_add(plan->input.velocity, *free_velocity);
    if (!v3_is_zero(plan->belt)) velocity = v3_add(velocity, plan->belt);
    v3 wanted = v3_scale(horizontal(velocity), m->dt);
    plan->character->desired_velocity = v3_add_scaled(velocity, plan->carried, 1 / m->dt);
    tum_slide slide = tum_slide_horizontally(m, plan->at, wanted);
    if (slide.wall.body != TUM_NONE && plan->grounded) tum_try_step(m, plan->at, &plan->ground, wanted, &slide);
    // A step may reach further than it walks, which is no speed either.
    if (v3_length2(horizontal(v3_sub(slide.at, plan->at))) > 1.1f * v3_length2(wanted))
        plan->start = v3_sub(slide.at, wanted);
    plan->risen = slide.at.y - plan->at.y;
    plan->at = slide.at;

    if (slide.wall.body != TUM_NONE) {
        // The ground's own motion doesn't count against a wall that is part of it.
        float per_s = slide.wall.body == plan->ground.body ? 0 : 1 / m->dt;
        push_obstacle(m, &slide.wall, v3_add_scaled(plan->input.velocity, plan->carried, per_s));
        v3 away = v3_normalize_or(horizontal(slide.wall.normal), v3_splat(0));
        *free_velocity = v3_add_scaled(*free_velocity, away, f_max(-v3_dot(*free_velocity, away), 0));
    }
    // It keeps to the ground down any step or slope that it could climb.
    if (plan->grounded && !v3_is_zero(wanted)) {
        float steepest = sqrtf(1 - m->least_up * m->least_up) / m->least_up;
        float drop = m->props->def.step_height + v3_length(wanted) * f_min(steepest, 2) + m->skin;
        plan->grounded = tum_find_ground(m, &plan->at, drop).body != TUM_NONE;
    }
    if (!plan->grounded && !v3_is_zero(plan->belt)) *free_velocity = v3_add(*free_velocity, plan->belt);
}

// One tick of the parabola. What it has risen already, up a slope, is part of a jump's rise and not extra.
static void fall(const tum_mover *m, tick_plan *plan) {
    v3 *free_velocity = &plan->character->free_velocity;
    float dt = m->dt;
    plan->character->desired_velocity.y += plan->gravity * dt / 2;
    float rise = f_clamp(free_velocity->y + plan->gravity * dt / 2, -TUM_MAX_SPEED, TUM_MAX_SPEED) * dt;
    if (rise > 0) rise = f_max(rise - plan->risen, 0);
    float unhindered = plan->at.y + rise;
    free_velocity->y = f_clamp(free_velocity->y + plan->gravity * dt, -TUM_MAX_SPEED, TUM_MAX_SPEED);

    tum_mover_hit ground = tum_slide_vertically(m, &plan->at, rise, &free_velocity->y);
    if (ground.body != TUM_NONE) {
        // That was swept against as it was, and may be going down faster than the character falls.
        plan->ground_rise = tum_velocity_at(m, ground.body, ground.point).y * dt;
        bool is_outrun = plan->ground_rise < 0 && plan->at.y + plan->ground_rise < unhindered;
        if (is_outrun) plan->ground_rise = unhindered - plan->at.y;
        plan->landed = !is_outrun;
    }
    *free_velocity = plan->landed ? v3_splat(0) : v3_add_scaled(*free_velocity, plan->carried, 1 / dt);
}

static void follow_carrier(tum_mover *m, tick_plan *plan) {
    if (!v3_is_zero(plan->carried)) {
        m->ignored = plan->carrier;
        m->is_carried = true;
        plan->at = tum_slide_horizontally(m, plan->at, horizontal(plan->carried)).at;
    }
    float rise = plan->landed ? plan->ground_rise : plan->ground_rise + plan->carried.y;
    if (rise == 0) return;
    v3 way = rise > 0 ? UP : DOWN;
    plan->at = v3_add_scaled(plan->at, way, f_max(tum_sweep_scenery(m, plan->at, way, fabsf(rise), true).distance, 0));
}

// So far the other bodies have been where they were as the tick began, and `clear` is clear of them there.
static void yield_to_pushers(tum_mover *m, tick_plan *plan, v3 clear) {
    tum_yielding yielding = tum_yield_to_pushers(m, clear, plan->at);
    v3 *free_velocity = &plan->character->free_velocity;
    plan->at = yielding.at;
    if (yielding.is_pressed_down) free_velocity->y = f_min(free_velocity->y, 0);
    if (!yielding.is_lifted || plan->grounded || plan->gravity >= 0) return;
    plan->landed = true;
    *free_velocity = v3_splat(0);
}

// Its sweeps had to start clear. But a wall bears a load only while the character is pressed against it, and what
// presses would gain, in each tick, the gap that was opened.
static void stay_pressed(const tum_mover *m, tick_plan *plan, v3 escaped) {
    v3 back = v3_from(dv3_clamp_length(dv3_from(horizontal(escaped)), BRACED_DEPTH * m->self.shape->radius));
    plan->start = v3_sub(plan->start, back);
    plan->at = v3_sub(plan->at, back);
}

// Puts the body at the start of its path, with the velocity that reaches the end.
static void commit(const tum_mover *m, tick_plan *plan) {
    tum_character *character = plan->character;
    character->grounded = plan->grounded || plan->landed;
    // The rim of a large, fast platform can hand it more than any body may have.
    character->free_velocity = v3_from(dv3_clamp_length(dv3_from(character->free_velocity), TUM_MAX_SPEED));
    character->desired_velocity = v3_from(dv3_clamp_length(dv3_from(character->desired_velocity), 2 * TUM_MAX_SPEED));

    v3 velocity = v3_scale(v3_sub(plan->at, plan->start), 1 / m->dt);
    if (!character->grounded) { // users expect to read the speed at the tick's end, not the mean
        velocity.y = character->free_velocity.y;
        plan->start.y = plan->at.y - velocity.y * m->dt;
    }
    tum_body *body = tum_body_at(m->bodies, m->index);
    float sleep_time = body->sleep_time;
    tum_shift_body(m->bodies, body, plan->start);
    tum_set_motion(m->bodies, body, velocity, v3_splat(0));
    character->planned_velocity = tum_rigid_state_of(m->bodies, body).velocity;
    if (v3_is_zero(velocity) && v3_is_zero(plan->start)) body->sleep_time = sleep_time;
}

static tum_mover mover_for(tum_character_scene *scene, uint32_t index, tum_character *character) {
    tum_body_store *bodies = scene->pairs->bodies;
    const tum_body *body = tum_body_at(bodies, index);
    assert(tum_is_awake(body) && tum_is_character(body));
    tum_rigid_state now = tum_rigid_state_of(bodies, body);
    double sine;
    double cosine;
    tum_sincos(body->props->def.max_slope, &sine, &cosine);
    return (tum_mover){.scene = scene,
                       .bodies = bodies,
                       .index = index,
                       .props = body->props,
                       .dt = bodies->tick->dt,
                       .origin = now.center,
                       .self = tum_collider_at(body->props, now.center, now.rotation, now.center),
                       .skin = body->props->skin,
                       .least_up = f_max((float)cosine - 1e-4f, 0.05f),
                       .crushers = &character->crushers,
                       .ignored = TUM_NONE};
}

void tum_plan_character(tum_character_scene *scene, uint32_t index, tum_character *character,
                        tum_character_input input) {
    tum_mover m = mover_for(scene, index, character);
    tick_plan plan = {.character = character,
                      .input = input,
                      .gravity = m.bodies->tick->settings.gravity.y * m.props->def.gravity_scale,
                      .carrier = TUM_NONE};
    // A knock becomes free velocity. The little that is taken off is rounding, which would keep it from ever resting.
    tum_body *body = tum_body_at(m.bodies, index);
    v3 present = tum_rigid_state_of(m.bodies, body).velocity;
    plan.present = present;
    character->free_velocity =
        slowed(v3_add(character->free_velocity, v3_sub(present, character->planned_velocity)), 1e-4f);
    if (m.bodies->properties.fluid_count) plan.gravity = tum_swim(&m, character, &plan.input, plan.gravity);
    float most_speed = v3_length(input.velocity) + v3_length(character->free_velocity) +
                       v3_length(horizontal(present)) + input.jump + fabsf(plan.gravity) * m.dt;

    tum_look_around(&m, f_max(2 * most_speed * m.dt, character->pusher_reach));
    v3 escaped = tum_escape_overlaps(&m);
    plan.start = escaped;
    plan.at = escaped;
    plan.ground = find_first_ground(&m, &plan);
    if (plan.ground.body != TUM_NONE)
        begin_on_ground(&m, &plan);
    else
        begin_in_air(&m, &plan);
    walk(&m, &plan);
    // Its straight path up or down a step cuts the corner, which the solver must not mind.
    if (plan.grounded && fabsf(plan.at.y - plan.start.y) > m.skin) body->is_braced = false;
    if (!plan.grounded) fall(&m, &plan);
    v3 clear = character->crushers.count ? escaped : plan.at; // its sweeps have passed its crushers by
    follow_carrier(&m, &plan);
    yield_to_pushers(&m, &plan, clear);
    if (character->crushers.count) body->is_braced = false;
    if (body->is_braced) stay_pressed(&m, &plan, escaped);
    commit(&m, &plan);
}
