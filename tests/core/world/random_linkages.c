// Jointed bodies for random scenes. No two bodies' bounding spheres overlap, and neighbours are jointed between them.
#include "tests/core/world/random_parts.h"

#define CLEARANCE 1.02 // between centres, over the sum of the bounding radii

typedef struct {
    scene_draft *draft;
    tum_body_def *bodies;
    tum_id first;
    uint32_t count;
    joint_style style;
    bool has_gravity;
    double mass;
    bool is_mixed;       // each joint has a type of its own
    tum_joint_type type; // of all, otherwise
    bool is_planar;      // all axes are along z, so that a loop of hinges has redundant constraints
    double limited;      // the share of joints that have limits
} linkage;

static double radius_of(const linkage *links, uint32_t body) { return bounding_radius(links->bodies[body].shape); }

// ---- Joints

static tum_joint_type random_type(const linkage *links) {
    static const tum_joint_type TYPES[] = {TUM_HINGE, TUM_HINGE, TUM_HINGE, TUM_FIXED,   TUM_SLIDER,
                                           TUM_BALL,  TUM_BALL,  TUM_BALL,  TUM_DISTANCE};
    // Ball and distance joints have freedoms that no brake acts on.
    tum_joint_type type = TYPES[pick(links->draft, 0, links->style == BRAKED_JOINTS ? 4 : 8)];
    // Under gravity, a slider with no limits would fall for ever.
    return type == TUM_SLIDER && links->style == IDEAL_JOINTS && links->has_gravity ? TUM_HINGE : type;
}

static void add_limits(const linkage *links, tum_joint_def *joint, double reach) {
    scene_draft *draft = links->draft;
    tum_joint_options *options = &joint->options;
    double range = tum_joint_turns(joint->type) ? 1.5 : reach;
    options->has_limits = true;
    options->low = chance(draft, 0.2) ? 0 : (float)(-range * uniform(draft, 0.1, 1));
    options->high = (float)(range * uniform(draft, 0.1, 1));
    if (joint->type == TUM_DISTANCE) { // a rope, taut or slack
        options->low = 0;
        options->high = (float)distance(joint->anchor, joint->anchor_b) + (chance(draft, 0.5) ? 0 : options->high);
    }
    if (joint->type == TUM_BALL) { // twist has no meaning at half a turn of swing, so it is never limited alone
        options->has_swing_limit = true;
        options->swing_limit = (float)uniform(draft, 0.2, 1.5);
        options->has_limits = chance(draft, 0.6);
    }
}

// Strong enough to stop the whole linkage within a few swings.
static void add_brake(const linkage *links, tum_joint_def *joint) {
    double force = uniform(links->draft, 0.1, 0.5) * links->mass * GRAVITY;
    double arm = tum_joint_turns(joint->type) ? links->draft->scene.size * sqrt(links->count) : 1;
    joint->options.has_motor = true;
    joint->options.motor_max_force = (float)(force * arm);
}

static void add_spring(const linkage *links, tum_joint_def *joint) {
    scene_draft *draft = links->draft;
    double pendulum_hertz = sqrt(GRAVITY / draft->scene.size) / (2 * M_PI);
    joint->options.has_spring = true;
    joint->options.spring_hertz = (float)(pendulum_hertz * log_uniform(draft, 1, 30));
    joint->options.spring_damping_ratio = (float)uniform(draft, 0.1, 1);
    draft->scene.has_springs = true;
}

static void add_options(const linkage *links, tum_joint_def *joint, double reach) {
    scene_draft *draft = links->draft;
    if (links->style == IDEAL_JOINTS || joint->type == TUM_FIXED) return;
    if (links->style == BRAKED_JOINTS) {
        add_brake(links, joint);
    } else if (joint->type != TUM_BALL && chance(draft, 0.15)) {
        if (chance(draft, 0.5))
            add_brake(links, joint);
        else
            add_spring(links, joint);
    }
    bool yields = joint->options.has_motor || joint->options.has_spring;
    bool could_run_out = joint->type == TUM_SLIDER || (joint->type == TUM_DISTANCE && yields);
    if (chance(draft, links->limited) || (could_run_out && links->has_gravity)) add_limits(links, joint, reach);
    joint->options.collide = chance(draft, 0.15);
}

// Joins a body to `other`, which is 0 for the world. `point` is between them.
static void add_link(const linkage *links, uint32_t body, tum_id other, dv3 point) {
    scene_draft *draft = links->draft;
    dv3 inwards = dv3_sub(links->bodies[body].position, point);
    tum_joint_def joint = {.a = links->first + body, .b = other, .has_anchor = true, .anchor = point};
    joint.type = links->is_mixed ? random_type(links) : links->type;
    joint.has_axis = tum_joint_kinds[joint.type].has_axis;
    joint.axis = v3_from(random_unit(draft));
    if (joint.type == TUM_HINGE && links->is_planar) joint.axis = (v3){0, 0, 1};
    if (joint.type == TUM_BALL) joint.axis = v3_from(dv3_unit(inwards));
    if (joint.type == TUM_DISTANCE) {
        joint.anchor = dv3_add_scaled(point, inwards, 0.5);
        joint.has_anchor_b = true;
        joint.anchor_b = dv3_add_scaled(point, inwards, other ? -0.3 : -1);
    }
    add_options(links, &joint, radius_of(links, body));
    draft->scene.joints[draft->scene.joint_count++] = joint;
}

static void join(const linkage *links, uint32_t body, uint32_t other) {
    double share = radius_of(links, body) / (radius_of(links, body) + radius_of(links, other));
    add_link(links, body, links->first + other,
             dv3_lerp(links->bodies[body].position, links->bodies[other].position, share));
}

// ---- Layouts

// Turns a body's y axis, which is usually its longest, to lie along a unit vector or against it.
static void align(tum_body_def *body, dv3 direction) {
    v3 up = v3_from(direction.y < 0 ? dv3_scale(direction, -1) : direction);
    body->rotation = quat_normalize((quat){up.z, 0, -up.x, 1 + up.y});
}

// Returns whether it is clear there of all the bodies before it.
static bool place_beside(const linkage *links, uint32_t body, uint32_t parent, dv3 direction) {
    double apart = CLEARANCE * (radius_of(links, body) + radius_of(links, parent));
    dv3 position = dv3_add_scaled(links->bodies[parent].position, direction, apart);
    links->bodies[body].position = position;
    align(&links->bodies[body], direction);
    for (uint32_t i = 0; i < body; i++)
        if (distance(position, links->bodies[i].position) < radius_of(links, body) + radius_of(links, i)) return false;
    return true;
}

// Each body goes beside the last, or in a tree beside any. One that finds no room there goes beyond the body that
// reaches farthest along `heading`, where there always is some.
static void lay_branches(const linkage *links, dv3 heading, double wander, bool is_tree) {
    align(&links->bodies[0], heading);
    for (uint32_t body = 1; body < links->count; body++) {
        uint32_t parent = 0;
        bool is_clear = false;
        for (int attempt = 0; attempt < 30 && !is_clear; attempt++) {
            parent = is_tree ? pick(links->draft, 0, body - 1) : body - 1;
            dv3 direction = dv3_add_scaled(heading, random_unit(links->draft), wander);
            is_clear = place_beside(links, body, parent, dv3_unit(direction));
        }
        double farthest = -INFINITY;
        for (uint32_t i = 0; i < body && !is_clear; i++) {
            double reach = dv3_dot(links->bodies[i].position, heading) + radius_of(links, i);
            if (reach > farthest) parent = i;
            farthest = fmax(farthest, reach);
        }
        if (!is_clear) place_beside(links, body, parent, heading);
        join(links, body, parent);
    }
}

static double widest_pitch(const linkage *links) {
    double radius = 0;
    for (uint32_t i = 0; i < links->count; i++) radius = fmax(radius, radius_of(links, i));
    return 2 * CLEARANCE * radius;
}

// In the xy plane, with its centre on the x axis.
static void lay_ring(const linkage *links) {
    double radius = widest_pitch(links) / (2 * sin(M_PI / links->count));
    for (uint32_t i = 0; i < links->count; i++) {
        double angle = 2 * M_PI * i / links->count;
        links->bodies[i].position = (dv3){radius * (1 - cos(angle)), radius * sin(angle), 0};
        align(&links->bodies[i], (dv3){sin(angle), cos(angle), 0});
    }
    for (uint32_t i = 0; i < links->count; i++) join(links, i, (i + 1) % links->count);
}

// Rows along z, each one step along `heading` from the last.
static void lay_net(const linkage *links, dv3 heading, uint32_t columns) {
    double pitch = widest_pitch(links);
    for (uint32_t i = 0; i < links->count; i++) {
        uint32_t row = i / columns;
        links->bodies[i].position = dv3_add_scaled((dv3){0, 0, pitch * (i % columns)}, heading, pitch * row);
        if (i % columns > 0) join(links, i, i - 1);
        if (row > 0) join(links, i, i - columns);
    }
}

static void hang(const linkage *links, uint32_t body, dv3 direction) {
    add_link(links, body, 0, dv3_add_scaled(links->bodies[body].position, direction, radius_of(links, body)));
}

void draft_linkage(scene_draft *draft, linkage_layout layout, uint32_t count, joint_style style, bool hung) {
    linkage links = {.draft = draft,
                     .bodies = draft->scene.bodies + draft->scene.body_count,
                     .first = draft->scene.body_count + 1,
                     .count = count,
                     .style = style,
                     .has_gravity = !v3_is_zero(draft->scene.settings.gravity)};
    for (uint32_t i = 0; i < count; i++) links.mass += draft_random_body(draft)->mass;
    links.is_mixed = chance(draft, 0.5);
    links.type = random_type(&links);
    links.is_planar = chance(draft, 0.4);
    links.limited = pick(draft, 0, 2) / 2.0;

    double lean = layout == PLUMB_CHAIN ? uniform(draft, 0.2, 0.7) : uniform(draft, 0, 2);
    dv3 heading = {sin(lean), -cos(lean), 0};
    if (count < 4 && (layout == RING || layout == NET)) layout = CHAIN;
    uint32_t columns = layout == NET ? (uint32_t)sqrt(count) : 1;
    switch (layout) {
    case CHAIN: lay_branches(&links, heading, uniform(draft, 0, 1), false); break;
    case TREE: lay_branches(&links, heading, 2, true); break;
    case RING: lay_ring(&links); break;
    case NET: lay_net(&links, heading, columns); break;
    case PLUMB_CHAIN: lay_branches(&links, heading, 0, false); break;
    }
    if (!hung) return;

    for (uint32_t i = 0; i < columns; i++) hang(&links, i, dv3_scale(heading, -1));
    // A chain may hang by both ends, but only if it has slack: a straight one would need an infinite tension.
    double length = 0;
    for (uint32_t i = 1; i < count; i++) length += distance(links.bodies[i].position, links.bodies[i - 1].position);
    bool has_slack = dv3_length(links.bodies[count - 1].position) < 0.92 * length;
    if (layout == CHAIN && style != IDEAL_JOINTS && has_slack && chance(draft, 0.6))
        hang(&links, count - 1, (dv3){0, 1, 0});
}
