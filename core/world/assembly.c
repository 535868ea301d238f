// Copying an assembly, and measuring how far its joints are from holding.
#include "core/world/assembly.h"

#include "core/bodies/joint_geometry.h"
#include "core/bodies/motion.h"

// As shares of a joint's size. The stretch that a load gave it is left alone, up to the second.
static const double ERROR_TOLERANCE = 1e-4;
static const double GREATEST_STRETCH = 0.01;

// ---- Errors

static double excess(double value, double low, double high) { return value - d_clamp(value, low, high); }

static double excess_over_limits(const tum_joint *joint, double value) {
    return joint->options.has_limits ? excess(value, joint->options.low, joint->options.high) : 0;
}

static bool is_rod(const tum_joint *joint) {
    return !joint->options.has_limits && !joint->options.has_motor && !joint->options.has_spring;
}

double tum_greatest_length(const tum_joint *joint) {
    if (is_rod(joint)) return joint->length;
    return joint->options.has_limits ? joint->options.high : INFINITY;
}

tum_joint_placing tum_joint_placing_at(const tum_assembly_joint *joint, const tum_assembly_pose *a,
                                       const tum_assembly_pose *b) {
    dv3 arms = dv3_sub(dquat_rotate(a->rotation, joint->arm[0]), dquat_rotate(b->rotation, joint->arm[1]));
    return (tum_joint_placing){.gap = dv3_add(dv3_sub(a->center, b->center), arms),
                               .rotation = {a->rotation, b->rotation}};
}

tum_joint_placing tum_joint_placing_in(const tum_assembly *assembly, const tum_assembly_joint *joint) {
    const tum_assembly_body *bodies = assembly->bodies.items;
    return tum_joint_placing_at(joint, &bodies[joint->body[0]].pose, &bodies[joint->body[1]].pose);
}

dv3 tum_closing_shift(const tum_assembly_joint *joint, const tum_joint_placing *at) {
    dv3 axis = dquat_rotate(dquat_mul(at->rotation[1], joint->frame[1]), (dv3){1, 0, 0});
    switch (tum_joint_kinds[joint->joint->type].coordinate) {
    case TUM_OFFSET_COORDINATE: {
        double offset = dv3_dot(at->gap, axis);
        return dv3_sub(dv3_scale(axis, offset - excess_over_limits(joint->joint, offset)), at->gap);
    }
    case TUM_LENGTH_COORDINATE: {
        double length = dv3_length(at->gap);
        double error = is_rod(joint->joint) ? length - joint->joint->length : excess_over_limits(joint->joint, length);
        return dv3_scale(length > 0 ? dv3_unit(at->gap) : axis, -error);
    }
    default: return dv3_scale(at->gap, -1);
    }
}

// `relative` is a's frame seen from b's.
static dv3 swing_error(const tum_joint *joint, dquat relative) {
    dv3 axis = dquat_rotate(relative, (dv3){1, 0, 0});
    if (joint->type == TUM_HINGE) return dv3_sub(axis, (dv3){1, 0, 0});
    if (joint->type == TUM_SLIDER || joint->type == TUM_FIXED)
        return dv3_scale(relative.vector, relative.w < 0 ? -2 : 2);
    if (!joint->options.has_swing_limit) return (dv3){0, 0, 0};
    double swing = tum_atan2(sqrt(axis.y * axis.y + axis.z * axis.z), axis.x);
    return (dv3){excess(swing, 0, joint->options.swing_limit), 0, 0};
}

static double twist_error(const tum_joint *joint, dquat relative) {
    if (!tum_joint_turns(joint->type) || !joint->options.has_limits) return 0;
    return excess_over_limits(joint, tum_placed_angle(joint, 2 * tum_atan2(relative.vector.x, relative.w)));
}

double tum_joint_errors(const tum_assembly_joint *joint, const tum_joint_placing *at, double errors[TUM_JOINT_ERRORS]) {
    dquat frame_b = dquat_mul(at->rotation[1], joint->frame[1]);
    dquat relative = dquat_mul(dquat_conjugate(frame_b), dquat_mul(at->rotation[0], joint->frame[0]));
    dv3 shift = tum_closing_shift(joint, at);
    dv3 swing = dv3_scale(swing_error(joint->joint, relative), joint->size);
    double twist = twist_error(joint->joint, relative) * joint->size;
    // As a vector, the error of a length would also resist swinging, which it leaves free.
    if (tum_joint_has_two_anchors(joint->joint->type))
        shift = (dv3){dv3_dot(shift, at->gap) < 0 ? -dv3_length(shift) : dv3_length(shift), 0, 0};
    const double all[TUM_JOINT_ERRORS] = {shift.x, shift.y, shift.z, swing.x, swing.y, swing.z, twist};
    memcpy(errors, all, sizeof all);
    return sqrt(dv3_dot(shift, shift) + dv3_dot(swing, swing) + twist * twist);
}

static double error_at(const tum_assembly_joint *joint, tum_joint_placing at) {
    double errors[TUM_JOINT_ERRORS];
    return tum_joint_errors(joint, &at, errors);
}

double tum_joint_error_in(const tum_assembly *assembly, const tum_assembly_joint *joint) {
    return error_at(joint, tum_joint_placing_in(assembly, joint));
}

bool tum_assembly_holds(const tum_assembly *assembly) {
    FOR_EACH_ITEM_OF(joint, assembly->joints) {
        if (tum_joint_error_in(assembly, joint) > joint->allowed_error) return false;
    }
    return true;
}

double tum_assembly_cost(const tum_assembly *assembly) {
    double cost = 0;
    FOR_EACH_ITEM_OF(joint, assembly->joints) {
        double error = tum_joint_error_in(assembly, joint);
        cost += error * error;
    }
    return cost;
}

// ---- Copying

tum_assembly_pose *tum_copy_poses(const tum_assembly *assembly) {
    tum_assembly_pose *poses = tum_alloc(assembly->bodies.count, sizeof *poses);
    for (uint32_t i = 0; i < assembly->bodies.count; i++) poses[i] = assembly->bodies.items[i].pose;
    return poses;
}

void tum_restore_poses(tum_assembly *assembly, const tum_assembly_pose *poses) {
    for (uint32_t i = 0; i < assembly->bodies.count; i++) assembly->bodies.items[i].pose = poses[i];
}

static tum_assembly_pose pose_from(const tum_body_properties *props, dv3 position, quat rotation) {
    dquat exact = dquat_from(rotation);
    return (tum_assembly_pose){.center = dv3_add(position, dquat_rotate(exact, dv3_from(props->center))),
                               .rotation = exact};
}

static tum_assembly_body copy_body(const tum_body_store *bodies, const tum_placements *placements, uint32_t index) {
    tum_assembly_body copy = {.index = index, .given.rotation.w = 1, .carrier = TUM_NONE, .first_joint = TUM_NONE};
    if (index != TUM_NONE) {
        tum_body_state now = tum_state_of(bodies, index);
        copy.props = tum_body_at(bodies, index)->props;
        copy.placement = tum_find_placement(placements, now.id);
        copy.movable = copy.props->dynamic;
        copy.placed = copy.placement && copy.placement->moved;
        copy.given = pose_from(copy.props, now.position, now.rotation);
        copy.velocity = now.velocity;
    }
    copy.pose = copy.given;
    copy.before = copy.placed ? pose_from(copy.props, copy.placement->position, copy.placement->rotation) : copy.given;
    return copy;
}

static void add_joint(tum_assembly *assembly, tum_joint *joint, const uint32_t numbers[2]) {
    tum_assembly_body *bodies[2] = {&assembly->bodies.items[numbers[0]], &assembly->bodies.items[numbers[1]]};
    tum_assembly_joint copy = {.body = {numbers[0], numbers[1]}, .joint = joint, .size = INFINITY};
    for (int side = 0; side < 2; side++) {
        const tum_assembly_body *body = bodies[side];
        copy.arm[side] = dv3_sub(joint->anchor[side], dv3_from(body->props ? body->props->center : v3_splat(0)));
        copy.frame[side] = dquat_from(joint->frame[side]);
        copy.is_new |= body->placed && joint->id > body->placement->last_joint;
        if (body->props && body->movable)
            copy.size = d_min(copy.size, body->props->radius + dv3_length(copy.arm[side]));
    }
    copy.earlier_error =
        error_at(&copy, copy.is_new ? tum_joint_placing_at(&copy, &bodies[0]->given, &bodies[1]->given)
                                    : tum_joint_placing_at(&copy, &bodies[0]->before, &bodies[1]->before));
    bool may_be_open = bodies[0]->placement && bodies[0]->placement->has_open_joint;
    double stretch = may_be_open ? 0 : d_min(copy.earlier_error, GREATEST_STRETCH * copy.size);
    copy.allowed_error = stretch + ERROR_TOLERANCE * copy.size;

    array_push(&assembly->joints, copy);
    for (uint32_t side = 0; side < 2; side++)
        EDGE_LINK(assembly->joints.items, bodies[side]->first_joint, tum_edge_key(assembly->joints.count - 1, side));
}

tum_assembly tum_gather_assembly(const tum_joint_store *joints, const tum_placements *placements, uint32_t first,
                                 tum_table *gathered) {
    tum_assembly assembly = {0};
    tum_table numbers = {0}; // by index
    tum_table_add(&numbers, first, 0);
    array_push(&assembly.bodies, copy_body(joints->bodies, placements, first));
    for (uint32_t own = 0; own < assembly.bodies.count; own++) {
        if (!assembly.bodies.items[own].movable) continue;
        uint32_t index = assembly.bodies.items[own].index;
        tum_table_add(gathered, index, 0);
        FOR_EACH_JOINT(key, joints, tum_body_at(joints->bodies, index)) {
            uint32_t other_index = EDGE_OTHER_BODY(joints->all.items, key);
            uint32_t other = tum_table_find(&numbers, other_index);
            if (other == TUM_NONE) {
                other = assembly.bodies.count;
                tum_table_add(&numbers, other_index, other);
                array_push(&assembly.bodies, copy_body(joints->bodies, placements, other_index));
            }
            if (other < own && assembly.bodies.items[other].movable) continue; // that one has added it
            uint32_t ends[2] = {other, other};
            ends[tum_edge_side(key)] = own;
            add_joint(&assembly, EDGE_ITEM(joints->all.items, key), ends);
        }
    }
    tum_table_free(&numbers);
    return assembly;
}

void tum_assembly_free(tum_assembly *assembly) {
    array_free(&assembly->bodies);
    array_free(&assembly->joints);
}
