#include "tests/core/world/scene_figures.h"

#include <stdlib.h>

#include "core/collision/shape_queries.h"

const char *const FIGURE_NAMES[FIGURES] = {
    [ENERGY_GAIN] = "energy_gain",
    [ENERGY_LOSS] = "energy_loss",
    [MOMENTUM] = "momentum",
    [ANGULAR_MOMENTUM] = "angular_momentum",
    [PENETRATION] = "penetration",
    [RESTING_PENETRATION] = "resting_penetration",
    [ESCAPE] = "escape",
    [DRIFT] = "drift",
    [JOINT_GAP] = "joint_gap",
    [JOINT_TWIST] = "joint_twist",
    [LIMIT_EXCESS] = "limit_excess",
    [TIME_AWAKE] = "time_awake",
};

typedef struct {
    tum_body_state state;
    dv3 center;        // of mass
    dv3 spin_momentum; // about that
    double energy;
} body_reading;

// A body's extent along x, for finding the pairs that may overlap.
typedef struct {
    double low, high;
    uint32_t body;
} span;

typedef struct {
    double mass, kinetic, potential;
    dv3 center, momentum;
    dv3 angular_momentum; // about `center`
} totals;

struct scene_gauge {
    const random_scene *scene;
    const tum_world *world;
    body_reading *bodies; // the dynamic ones
    span *spans;
    uint64_t *exempt_pairs; // jointed bodies that don't collide, ascending
    uint32_t exempt_count;
    totals start;
    double lowest_energy, lowest_potential;
    double least_available; // J
    double momentum_scale, angular_momentum_scale;
    tum_id greatest_gainer; // of energy, since the last reading
    readings now;
};

static void note(scene_gauge *gauge, figure kind, double value, tum_id body, tum_id other) {
    if (value <= gauge->now.of[kind].value) return;
    gauge->now.of[kind] = (reading){
        .value = isnan(value) ? INFINITY : value, .tick = tum_world_tick(gauge->world), .body = body, .other = other};
}

static double length_of(const tum_body_def *body) { return 2.0 * body->shape->outer_radius; }

// ---- Energy and momentum

static dv3 spin_momentum_of(const tum_body_def *body, const tum_body_state *state) {
    const tum_mass *unit = &body->shape->mass;
    const double *m = unit->inertia;
    dv3 spin = dv3_rotate(quat_conjugate(state->rotation), dv3_from(state->angular_velocity));
    dv3 local = {dv3_dot((dv3){m[0], m[1], m[2]}, spin), dv3_dot((dv3){m[3], m[4], m[5]}, spin),
                 dv3_dot((dv3){m[6], m[7], m[8]}, spin)};
    return dv3_scale(dv3_rotate(state->rotation, local), body->mass / unit->volume);
}

static totals read_bodies(scene_gauge *gauge) {
    const random_scene *scene = gauge->scene;
    totals sum = {0};
    double greatest_gain = -INFINITY;
    for (uint32_t i = 0; i < scene->dynamic_count; i++) {
        const tum_body_def *def = &scene->bodies[i];
        body_reading *body = &gauge->bodies[i];
        body->state = state_of(gauge->world, i + 1);
        body->center = dv3_add(body->state.position, dv3_rotate(body->state.rotation, def->shape->mass.center));
        body->spin_momentum = spin_momentum_of(def, &body->state);

        dv3 velocity = dv3_from(body->state.velocity);
        dv3 momentum = dv3_scale(velocity, def->mass);
        double kinetic =
            (dv3_dot(momentum, velocity) + dv3_dot(body->spin_momentum, dv3_from(body->state.angular_velocity))) / 2;
        double potential = -def->mass * dv3_dot(dv3_from(scene->settings.gravity), body->center);
        double gain = kinetic + potential - body->energy;
        if (gain > greatest_gain) gauge->greatest_gainer = i + 1;
        greatest_gain = d_max(greatest_gain, gain);
        body->energy = kinetic + potential;

        sum.mass += def->mass;
        sum.kinetic += kinetic;
        sum.potential += potential;
        sum.center = dv3_add_scaled(sum.center, body->center, def->mass);
        sum.momentum = dv3_add(sum.momentum, momentum);
        sum.angular_momentum =
            dv3_add(sum.angular_momentum, dv3_add(body->spin_momentum, dv3_cross(body->center, momentum)));
    }
    sum.center = dv3_scale(sum.center, 1 / sum.mass);
    sum.angular_momentum = dv3_sub(sum.angular_momentum, dv3_cross(sum.center, sum.momentum));
    return sum;
}

// A body's spin counts towards the scale of momentum, and its speed towards that of angular momentum, with its radius
// as the arm: one impact turns either into the other.
static void set_scales(scene_gauge *gauge) {
    const random_scene *scene = gauge->scene;
    for (uint32_t i = 0; i < scene->dynamic_count; i++) {
        const body_reading *body = &gauge->bodies[i];
        double mass = scene->bodies[i].mass;
        double radius = length_of(&scene->bodies[i]) / 2;
        dv3 momentum = dv3_scale(dv3_from(body->state.velocity), mass);
        double own = dv3_length(body->spin_momentum) + dv3_length(momentum) * radius;
        gauge->momentum_scale += own / radius;
        gauge->angular_momentum_scale +=
            own + dv3_length(dv3_cross(dv3_sub(body->center, gauge->start.center), momentum));
        // A scene that starts in balance releases nothing, so it counts as able to fall a tenth of its bodies' lengths.
        gauge->least_available += mass * v3_length(scene->settings.gravity) * 0.2 * radius;
    }
}

static void measure_conservation(scene_gauge *gauge, const totals *sum) {
    const random_scene *scene = gauge->scene;
    double first = gauge->start.kinetic + gauge->start.potential;
    double energy = sum->kinetic + sum->potential;
    if (!scene->has_springs) gauge->lowest_energy = fmin(gauge->lowest_energy, energy);
    // With a floor, all could fall to it. Without one, the lowest that the scene has been stands for that.
    if (!scene->has_floor) gauge->lowest_potential = fmin(gauge->lowest_potential, sum->potential);
    double available = fmax(first - gauge->lowest_potential, gauge->least_available);
    note(gauge, ENERGY_GAIN, (energy - gauge->lowest_energy) / available, gauge->greatest_gainer, 0);
    if (scene->keeps_energy) note(gauge, ENERGY_LOSS, (first - energy) / available, 0, 0);
    if (!scene->keeps_momentum) return;
    note(gauge, MOMENTUM, distance(sum->momentum, gauge->start.momentum) / gauge->momentum_scale, 0, 0);
    note(gauge, ANGULAR_MOMENTUM,
         distance(sum->angular_momentum, gauge->start.angular_momentum) / gauge->angular_momentum_scale, 0, 0);
}

// ---- Places

static void measure_places(scene_gauge *gauge) {
    const random_scene *scene = gauge->scene;
    for (uint32_t i = 0; i < scene->dynamic_count; i++) {
        const tum_body_def *def = &scene->bodies[i];
        const body_reading *body = &gauge->bodies[i];
        if (scene->must_stand) {
            double top = def->position.y + def->shape->bounds.high.y;
            note(gauge, DRIFT, distance(body->state.position, def->position) / top, i + 1, 0);
        }
        if (scene->has_bin) {
            dbox both = dbox_include(scene->bin, body->center);
            double outside = distance(both.low, scene->bin.low) + distance(both.high, scene->bin.high);
            note(gauge, ESCAPE, outside / length_of(def), i + 1, 0);
        }
    }
}

static void measure_coarseness(scene_gauge *gauge) {
    const random_scene *scene = gauge->scene;
    double dt = 1 / scene->settings.tick_rate;
    for (uint32_t i = 0; i < scene->dynamic_count; i++) {
        const tum_body_def *def = &scene->bodies[i];
        const tum_body_state *state = &gauge->bodies[i].state;
        double speed = v3_length(state->velocity) + v3_length(state->angular_velocity) * length_of(def) / 2;
        double fall = v3_length(scene->settings.gravity) * dt * dt / 2;
        if (def->mask)
            gauge->now.coarseness = d_max(gauge->now.coarseness, (speed * dt + 10 * fall) / def->shape->thickness);
    }
}

// ---- Joints

// The rotation of a body since the start. The world has the id 0.
static quat turn_of(const scene_gauge *gauge, tum_id id) {
    if (!id) return QUAT_IDENTITY;
    return quat_mul(gauge->bodies[id - 1].state.rotation, quat_conjugate(gauge->scene->bodies[id - 1].rotation));
}

// Where a body has carried the point that started at `point`.
static dv3 carried(const scene_gauge *gauge, tum_id id, dv3 point) {
    if (!id) return point;
    dv3 arm = dv3_sub(point, gauge->scene->bodies[id - 1].position);
    return dv3_add(gauge->bodies[id - 1].state.position, dv3_rotate(turn_of(gauge, id), arm));
}

// As an angle on the side that moves less, with a slider's travel taken at the scene's size.
static void measure_gear(scene_gauge *gauge, const tum_joint_def *gear) {
    const tum_joint_def *joints[2] = {&gauge->scene->joints[gear->joint_a - 1],
                                      &gauge->scene->joints[gear->joint_b - 1]};
    tum_joint_state states[2];
    assert_true(tum_joint_read(gauge->world, gear->joint_a, &states[0]));
    assert_true(tum_joint_read(gauge->world, gear->joint_b, &states[1]));
    double units[2];
    for (int i = 0; i < 2; i++) units[i] = tum_joint_turns(joints[i]->type) ? 1 : gauge->scene->size;
    double error = fabs(states[0].value - gear->ratio * states[1].value);
    note(gauge, JOINT_TWIST, error / fmax(units[0], fabs(gear->ratio) * units[1]), joints[0]->a, joints[1]->a);
}

static void measure_joint(scene_gauge *gauge, const tum_joint_def *joint) {
    if (joint->type == TUM_GEAR) {
        measure_gear(gauge, joint);
        return;
    }
    const tum_body_def *bodies = gauge->scene->bodies;
    double length = length_of(&bodies[joint->a - 1]);
    if (joint->b) length = fmin(length, length_of(&bodies[joint->b - 1]));

    // Both are of `a` as `b` sees it, in the axes that the world had at the start.
    quat undo = quat_conjugate(turn_of(gauge, joint->b));
    quat turn = quat_mul(undo, turn_of(gauge, joint->a));
    dv3 anchor_b = joint->has_anchor_b ? joint->anchor_b : joint->anchor;
    dv3 offset = dv3_rotate(undo, dv3_sub(carried(gauge, joint->a, joint->anchor), carried(gauge, joint->b, anchor_b)));

    // The turn is a twist about the axis, and a swing of the axis.
    dv3 axis = dv3_unit(dv3_from(joint->axis));
    dv3 vector = dv3_scale(dv3_from(quat_vector(turn)), turn.w < 0 ? -1 : 1);
    double twist = 2 * atan2(dv3_dot(vector, axis), fabsf(turn.w));
    double swing = 2 * asin(d_min(1, dv3_length(dv3_cross(vector, axis))));
    double angle = 2 * asin(d_min(1, dv3_length(vector)));

    const tum_joint_options *options = &joint->options;
    double gap = dv3_length(offset);
    double locked_angle = 0;
    double coordinate = twist;
    switch (joint->type) {
    case TUM_BALL: break;
    case TUM_HINGE: locked_angle = swing; break;
    case TUM_SLIDER:
        coordinate = dv3_dot(offset, axis);
        gap = dv3_length(dv3_cross(offset, axis));
        locked_angle = angle;
        // Far out on its axis, the gap is only as good as the axis's direction.
        length = fmax(length, fabs(coordinate));
        break;
    case TUM_FIXED: locked_angle = angle; break;
    default:
        coordinate = gap;
        bool is_rod = !options->has_limits && !options->has_motor && !options->has_spring;
        gap = is_rod ? fabs(coordinate - distance(joint->anchor, anchor_b)) : 0;
    }
    note(gauge, JOINT_GAP, gap / length, joint->a, joint->b);
    note(gauge, JOINT_TWIST, locked_angle, joint->a, joint->b);
    if (options->has_swing_limit) note(gauge, LIMIT_EXCESS, swing - options->swing_limit, joint->a, joint->b);
    if (options->has_limits) {
        double excess = d_max(options->low - coordinate, coordinate - options->high);
        note(gauge, LIMIT_EXCESS, tum_joint_turns(joint->type) ? excess : excess / length, joint->a, joint->b);
    }
}

// ---- Penetration

static uint64_t pair_key(tum_id a, tum_id b) { return (uint64_t)u32_min(a, b) << 32 | u32_max(a, b); }

static int compare_keys(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static int compare_spans(const void *a, const void *b) {
    double first = ((const span *)a)->low;
    double second = ((const span *)b)->low;
    return (first > second) - (first < second);
}

static tum_collider collider_of(const scene_gauge *gauge, uint32_t body, dv3 origin) {
    const tum_body_def *def = &gauge->scene->bodies[body];
    tum_collider collider = {.shape = def->shape, .solid = def->motion == TUM_DYNAMIC};
    if (collider.solid) {
        const tum_body_state *state = &gauge->bodies[body].state;
        collider.pose = (pose){dv3_relative(state->position, origin), state->rotation};
    } else {
        collider.pose = (pose){dv3_relative(def->position, origin), def->rotation};
    }
    collider.center = pose_apply(collider.pose, v3_from(def->shape->mass.center));
    return collider;
}

// `a` is dynamic.
static void measure_overlap(scene_gauge *gauge, uint32_t a, uint32_t b) {
    uint64_t key = pair_key(a + 1, b + 1);
    if (bsearch(&key, gauge->exempt_pairs, gauge->exempt_count, sizeof key, compare_keys)) return;
    tum_collider first = collider_of(gauge, a, gauge->bodies[a].center);
    tum_collider second = collider_of(gauge, b, gauge->bodies[a].center);
    double thickness = second.solid ? f_min(first.shape->thickness, second.shape->thickness) : first.shape->thickness;
    note(gauge, PENETRATION, -tum_deepest_overlap(&first, &second) / thickness, a + 1, b + 1);
}

static void measure_penetration(scene_gauge *gauge) {
    const random_scene *scene = gauge->scene;
    uint32_t count = 0;
    for (uint32_t i = 0; i < scene->dynamic_count; i++) {
        if (!scene->bodies[i].mask) continue;
        double radius = length_of(&scene->bodies[i]) / 2;
        double x = gauge->bodies[i].center.x;
        gauge->spans[count++] = (span){.low = x - radius, .high = x + radius, .body = i};
        for (uint32_t other = scene->dynamic_count; other < scene->body_count; other++) {
            // Static bodies are never turned.
            aabb bounds = aabb_grow(scene->bodies[other].shape->bounds, (float)radius);
            v3 center = dv3_relative(gauge->bodies[i].center, scene->bodies[other].position);
            if (aabb_overlap(bounds, (aabb){center, center})) measure_overlap(gauge, i, other);
        }
    }
    qsort(gauge->spans, count, sizeof *gauge->spans, compare_spans);
    for (const span *a = gauge->spans; a < gauge->spans + count; a++) {
        for (const span *b = a + 1; b < gauge->spans + count && b->low < a->high; b++) {
            double reach = (a->high - a->low + b->high - b->low) / 2;
            dv3 apart = dv3_sub(gauge->bodies[a->body].center, gauge->bodies[b->body].center);
            if (dv3_dot(apart, apart) < reach * reach) measure_overlap(gauge, a->body, b->body);
        }
    }
}

// ---- Rest

static void measure_rest(scene_gauge *gauge) {
    const random_scene *scene = gauge->scene;
    tum_id fastest = 0;
    double top_speed = -1;
    for (uint32_t i = 0; i < scene->dynamic_count; i++) {
        const tum_body_state *state = &gauge->bodies[i].state;
        double speed =
            v3_length(state->velocity) + v3_length(state->angular_velocity) * length_of(&scene->bodies[i]) / 2;
        if (state->asleep || speed <= top_speed) continue;
        top_speed = speed;
        fastest = i + 1;
    }
    double seconds = (double)tum_world_tick(gauge->world) / scene->settings.tick_rate;
    if (scene->must_sleep && fastest) note(gauge, TIME_AWAKE, seconds / scene->seconds, fastest, 0);
    bool has_stood = scene->must_stand && seconds >= scene->seconds;
    if (!fastest || has_stood) gauge->now.of[RESTING_PENETRATION] = gauge->now.of[PENETRATION];
}

// ---- The gauge

scene_gauge *create_gauge(const random_scene *scene, const tum_world *world) {
    scene_gauge *gauge = calloc(1, sizeof *gauge);
    assert_non_null(gauge);
    gauge->scene = scene;
    gauge->world = world;
    gauge->bodies = calloc(scene->dynamic_count, sizeof *gauge->bodies);
    gauge->spans = calloc(scene->dynamic_count, sizeof *gauge->spans);
    gauge->exempt_pairs = calloc(scene->joint_count + 1, sizeof *gauge->exempt_pairs);
    assert_true(gauge->bodies && gauge->spans && gauge->exempt_pairs);
    for (const tum_joint_def *joint = scene->joints; joint < scene->joints + scene->joint_count; joint++)
        if (!joint->options.collide) gauge->exempt_pairs[gauge->exempt_count++] = pair_key(joint->a, joint->b);
    qsort(gauge->exempt_pairs, gauge->exempt_count, sizeof *gauge->exempt_pairs, compare_keys);

    gauge->start = read_bodies(gauge);
    gauge->lowest_energy = gauge->start.kinetic + gauge->start.potential;
    gauge->lowest_potential = scene->has_floor ? 0 : gauge->start.potential;
    set_scales(gauge);
    return gauge;
}

void destroy_gauge(scene_gauge *gauge) {
    free(gauge->bodies);
    free(gauge->spans);
    free(gauge->exempt_pairs);
    free(gauge);
}

readings read_gauge(scene_gauge *gauge, bool with_penetration) {
    gauge->now = (readings){0};
    totals sum = read_bodies(gauge);
    measure_conservation(gauge, &sum);
    measure_places(gauge);
    measure_coarseness(gauge);
    for (uint32_t i = 0; i < gauge->scene->joint_count; i++) measure_joint(gauge, &gauge->scene->joints[i]);
    if (with_penetration) measure_penetration(gauge);
    measure_rest(gauge);
    return gauge->now;
}
