#include "core/solver/linkage_paths.h"

#include "core/bodies/motion.h"
#include "core/solver/tuning.h"

enum { MOST_SWEEPS = 8 };

void tum_linkage_free(tum_linkage *linkage) {
    array_free(&linkage->members);
    array_free(&linkage->order);
    tum_table_free(&linkage->places);
}

static const tum_body *body_of(const tum_linkage *linkage, const tum_linkage_member *member) {
    return tum_body_at(linkage->joints->bodies, member->index);
}

// NULL for a body that is not one.
static tum_linkage_member *member_at(const tum_linkage *linkage, uint32_t index) {
    uint32_t place = index == TUM_NONE ? TUM_NONE : tum_table_find(&linkage->places, index);
    return place == TUM_NONE ? NULL : &linkage->members.items[place];
}

// From now, at its present velocities.
static pose pose_after(const tum_linkage *linkage, const tum_body *body, float seconds) {
    tum_rigid_state state = tum_rigid_state_of(linkage->joints->bodies, body);
    quat turn = tum_quat_from_rotation_vector(v3_scale(tum_spin_of(body->props, &state), seconds));
    return (pose){v3_add_scaled(dv3_relative(state.center, linkage->origin), state.velocity, seconds),
                  quat_mul(turn, state.rotation)};
}

static void add_member(tum_linkage *linkage, uint32_t index) {
    const tum_body *body = tum_body_at(linkage->joints->bodies, index);
    tum_table_add(&linkage->places, index, linkage->members.count);
    array_push(&linkage->members,
               (tum_linkage_member){.index = index,
                                    .start = {dv3_relative(body->center, linkage->origin), body->rotation},
                                    .end = pose_after(linkage, body, 0)});
}

// One that is about to be frozen has stayed where it was, and its path has not been recorded.
static bool has_path(const tum_body_store *bodies, const tum_body *body) {
    return tum_is_awake_dynamic(body) && !(tum_sets_of(bodies, body->slot)->out_of_bounds & tum_lane_bit(body->slot));
}

bool tum_list_linkage(tum_linkage *linkage, const tum_joint_store *joints, uint32_t index, uint32_t most) {
    linkage->joints = joints;
    linkage->members.count = 0;
    linkage->is_held = false;
    linkage->origin = tum_body_at(joints->bodies, index)->center;
    tum_table_clear(&linkage->places);
    add_member(linkage, index);
    for (uint32_t i = 0; i < linkage->members.count; i++) {
        FOR_EACH_JOINT(key, joints, body_of(linkage, &linkage->members.items[i])) {
            uint32_t other = EDGE_OTHER_BODY(joints->all.items, key);
            bool is_moved = other != TUM_NONE && has_path(joints->bodies, tum_body_at(joints->bodies, other));
            linkage->is_held |= !is_moved;
            if (is_moved && !member_at(linkage, other)) add_member(linkage, other);
            if (linkage->members.count > most) return false;
        }
    }
    return true;
}

// ---- Interpolating

// One side of a joint: its body's axes, at its anchor.
typedef struct {
    pose start, end, between;
} anchor_path;

// A kinematic body is not stopped, so its joint opens by the rest of its way.
static anchor_path path_of_anchor(const tum_linkage *linkage, const tum_joint *joint, int side, float fraction) {
    pose arm = {joint->arm[side], QUAT_IDENTITY};
    const tum_linkage_member *member = member_at(linkage, joint->body[side]);
    if (member)
        return (anchor_path){pose_mul(member->start, arm), pose_mul(member->end, arm), pose_mul(member->between, arm)};
    if (joint->body[side] == TUM_NONE) {
        pose fixed = {dv3_relative(joint->anchor[side], linkage->origin), QUAT_IDENTITY};
        return (anchor_path){fixed, fixed, fixed};
    }
    // It has yet to take its step.
    const tum_body_store *bodies = linkage->joints->bodies;
    const tum_body *body = tum_body_at(bodies, joint->body[side]);
    return (anchor_path){pose_mul(pose_after(linkage, body, 0), arm),
                         pose_mul(pose_after(linkage, body, bodies->tick->dt), arm),
                         pose_mul(pose_after(linkage, body, fraction * bodies->tick->dt), arm)};
}

// Where the joint's other side puts the anchor on `side`. What the joint leaves free is left as it is.
static pose anchor_between(const tum_linkage *linkage, const tum_joint *joint, int side, float fraction) {
    anchor_path own = path_of_anchor(linkage, joint, side, fraction);
    anchor_path other = path_of_anchor(linkage, joint, 1 - side, fraction);
    pose first = pose_relative(own.start, other.start);
    pose last = pose_relative(own.end, other.end);
    if (joint->type == TUM_DISTANCE) {
        float length = (1 - fraction) * v3_length(first.position) + fraction * v3_length(last.position);
        v3 along = v3_normalize_or(v3_sub(own.between.position, other.between.position), v3_splat(0));
        return (pose){v3_add_scaled(other.between.position, along, length), own.between.rotation};
    }
    v3 turn = tum_quat_to_rotation_vector(quat_mul(last.rotation, quat_conjugate(first.rotation)));
    pose relative = {v3_lerp(first.position, last.position, fraction),
                     quat_mul(tum_quat_from_rotation_vector(v3_scale(turn, fraction)), first.rotation)};
    pose anchor = pose_mul(other.between, relative);
    if (joint->is_plain_ball) anchor.rotation = own.between.rotation;
    return anchor;
}

static void mark_placed(tum_linkage *linkage, tum_linkage_member *member) {
    member->is_placed = true;
    array_push(&linkage->order, (uint32_t)(member - linkage->members.items));
}

static void place_by_joint(tum_linkage *linkage, const tum_joint *joint, int side, float fraction) {
    tum_linkage_member *member = member_at(linkage, joint->body[side]);
    if (!member || member->is_placed) return;
    pose anchor = anchor_between(linkage, joint, side, fraction);
    quat rotation = quat_normalize(anchor.rotation);
    member->between = (pose){v3_sub(anchor.position, quat_rotate(rotation, joint->arm[side])), rotation};
    mark_placed(linkage, member);
}

static void place_on_own_paths(tum_linkage *linkage, float fraction) {
    linkage->order.count = 0;
    for (uint32_t i = 0; i < linkage->members.count; i++) {
        tum_linkage_member *member = &linkage->members.items[i];
        quat turn = tum_quat_from_rotation_vector(v3_scale(body_of(linkage, member)->turn, fraction));
        member->between = (pose){v3_lerp(member->start.position, member->end.position, fraction),
                                 quat_mul(turn, member->start.rotation)};
        member->is_placed = false;
    }
}

// Call with each on its own path.
static void place_along_joints(tum_linkage *linkage, float fraction) {
    const tum_joint_store *joints = linkage->joints;
    tum_linkage_member *heaviest = linkage->members.items;
    for (uint32_t i = 0; i < linkage->members.count; i++) {
        const tum_body *body = body_of(linkage, &linkage->members.items[i]);
        if (body->props->mass > body_of(linkage, heaviest)->props->mass) heaviest = &linkage->members.items[i];
        FOR_EACH_JOINT(key, joints, body) {
            if (!member_at(linkage, EDGE_OTHER_BODY(joints->all.items, key)))
                place_by_joint(linkage, EDGE_ITEM(joints->all.items, key), tum_edge_side(key), fraction);
        }
    }
    if (!linkage->is_held) mark_placed(linkage, heaviest);
    for (uint32_t i = 0; i < linkage->order.count; i++) {
        FOR_EACH_JOINT(key, joints, body_of(linkage, &linkage->members.items[linkage->order.items[i]])) {
            place_by_joint(linkage, EDGE_ITEM(joints->all.items, key), 1 - tum_edge_side(key), fraction);
        }
    }
    assert(linkage->order.count == linkage->members.count);
}

// Returns the widest gap, over the radius of the body on either side. Each body is also moved by `share` of its gaps.
static float visit_gaps(tum_linkage *linkage, float fraction, float share) {
    const tum_joint_store *joints = linkage->joints;
    float widest = 0;
    for (uint32_t i = 0; i < linkage->members.count; i++) {
        tum_linkage_member *member = &linkage->members.items[i];
        const tum_body *body = body_of(linkage, member);
        FOR_EACH_JOINT(key, joints, body) {
            const tum_joint *joint = EDGE_ITEM(joints->all.items, key);
            v3 wanted = anchor_between(linkage, joint, tum_edge_side(key), fraction).position;
            v3 gap = v3_sub(wanted, path_of_anchor(linkage, joint, tum_edge_side(key), fraction).between.position);
            widest = f_max(widest, v3_length(gap) / body->props->radius);
            member->between.position = v3_add_scaled(member->between.position, gap, share);
        }
    }
    return widest;
}

// What takes its centre of mass from `between` on to where it would have ended.
static v3 rest_of_travel(const tum_linkage *linkage) {
    v3 rest = v3_splat(0);
    double mass = 0;
    for (uint32_t i = 0; i < linkage->members.count; i++) {
        const tum_linkage_member *member = &linkage->members.items[i];
        double own = body_of(linkage, member)->props->mass;
        mass += own;
        rest = v3_lerp(rest, v3_sub(member->end.position, member->between.position), (float)(own / mass));
    }
    return rest;
}

float tum_shorten_paths(tum_linkage *linkage, float fraction, const tum_body *obstacle) {
    const tum_linkage_member *first = linkage->members.items;
    place_on_own_paths(linkage, fraction);
    v3 first_position = first->between.position;
    float own_gap = visit_gaps(linkage, fraction, 0);
    place_along_joints(linkage, fraction);
    // Round a loop, the differences all gather at the joint that closes it. They are then shared among its joints.
    float gap = visit_gaps(linkage, fraction, 0);
    if (gap > own_gap) place_on_own_paths(linkage, fraction);
    gap = f_min(gap, own_gap);
    for (int sweep = 0; sweep < MOST_SWEEPS && gap > TUNING.shut_gap; sweep++)
        gap = visit_gaps(linkage, fraction, 0.5f);

    v3 shift = v3_add_scaled(v3_sub(first_position, first->between.position), obstacle->travel, 1 - fraction);
    if (member_at(linkage, (uint32_t)(obstacle - linkage->joints->bodies->all.items))) shift = rest_of_travel(linkage);
    for (uint32_t i = 0; i < linkage->members.count; i++) {
        tum_linkage_member *member = &linkage->members.items[i];
        member->travel = v3_sub(member->between.position, member->start.position);
        if (!linkage->is_held) member->travel = v3_add(member->travel, shift);
        member->turn =
            tum_quat_to_rotation_vector(quat_mul(member->between.rotation, quat_conjugate(member->start.rotation)));
    }
    return gap;
}
