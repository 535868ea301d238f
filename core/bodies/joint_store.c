#include "core/bodies/joint_store.h"

#include "core/bodies/joint_geometry.h"

_Static_assert(offsetof(tum_joint, forces[3]) <= TUM_CACHE_LINE, "all that a plain ball joint needs is in one line");

void tum_joint_store_free(tum_joint_store *joints) {
    array_free(&joints->all);
    array_free(&joints->vacant);
    tum_table_free(&joints->by_id);
}

bool tum_locate_joint(const tum_joint_store *joints, tum_id id, uint32_t *index, tum_error *error) {
    *index = tum_joint_index(joints, id);
    return *index != TUM_NONE || tum_fail(error, TUM_NOT_FOUND, "joint: there is no joint %u", id);
}

tum_ranking tum_joints_by_id(const tum_joint_store *joints) {
    tum_ranking order = {0};
    for (uint32_t i = 0; i < joints->all.count; i++) {
        const tum_joint *joint = tum_joint_at(joints, i);
        if (joint->id) array_push(&order, (tum_ranked){.rank = joint->id, .item = i});
    }
    tum_sort_ranking(&order);
    return order;
}

static uint8_t row_layout(const tum_joint *joint, const tum_joint_options *options) {
    uint8_t layout = (joint->layout & TUM_JOINT_ACTUATED) | (joint->first_gear == TUM_NONE ? 0 : TUM_JOINT_GEARED);
    if (layout || options->has_limits || options->has_motor || options->has_spring || joint->type == TUM_DISTANCE)
        layout |= TUM_JOINT_BOUNDS_COORDINATE;
    return layout | (options->has_spring ? TUM_JOINT_HAS_SPRING : 0) |
           (options->has_swing_limit ? TUM_JOINT_BOUNDS_SWING : 0);
}

// The solver doesn't follow a plain ball joint's coordinate. Call before one changes.
static void catch_up_value(const tum_joint_store *joints, tum_joint *joint) {
    joint->value = tum_joint_pose_of(joints->bodies, joint).value;
}

// Nor does it store these for one. Call after a joint may have become one.
static void clear_plain_load(tum_joint *joint) {
    if (!joint->is_plain_ball) return;
    joint->torque = v3_splat(0);
    joint->effort = 0;
}

// Past a limit, the spring would press on the stop with a force that has no bound.
static void hold_target_within_limits(tum_joint *joint) {
    tum_joint_options *options = &joint->options;
    if (!options->has_spring) return;
    if (!options->has_spring_target && options->spring_target == 0) options->spring_target = joint->length;
    options->has_spring_target = true;
    if (options->has_limits) options->spring_target = f_clamp(options->spring_target, options->low, options->high);
}

void tum_refresh_joint(tum_joint_store *joints, uint32_t index) {
    tum_joint *joint = tum_joint_at(joints, index);
    hold_target_within_limits(joint);
    const tum_joint_options *options = &joint->options;
    joint->is_breakable = options->break_force > 0 || options->break_torque > 0;
    if (joint->type == TUM_GEAR) return;
    uint8_t layout = row_layout(joint, options);
    joint->is_plain_ball = joint->type == TUM_BALL && !layout;
    joint->is_driven = options->has_motor && options->motor_speed != 0 && options->motor_max_force > 0;

    for (int side = 0; side < 2 && joint->body[side] != TUM_NONE; side++) {
        const tum_body_properties *props = tum_body_at(joints->bodies, joint->body[side])->props;
        if (props->dynamic) layout |= TUM_JOINT_MOVES_A << side;
        joint->arm[side] = quat_unrotate(props->principal, dv3_relative(joint->anchor[side], dv3_from(props->center)));
    }
    joints->bodies->jointed_slots_changed |= layout != joint->layout;
    joint->layout = layout;
}

void tum_replace_joint_options(tum_joint_store *joints, uint32_t index, const tum_joint_options *options) {
    tum_joint *joint = tum_joint_at(joints, index);
    if (joint->type == TUM_BALL && joint->is_plain_ball != !row_layout(joint, options)) catch_up_value(joints, joint);
    joint->options = *options;
    tum_refresh_joint(joints, index);
    clear_plain_load(joint);
}

void tum_actuate_joint(tum_joint_store *joints, uint32_t index) {
    tum_joint *joint = tum_joint_at(joints, index);
    if (joint->layout & TUM_JOINT_ACTUATED) return;
    if (joint->is_plain_ball) catch_up_value(joints, joint);
    joint->layout |= TUM_JOINT_ACTUATED;
    tum_refresh_joint(joints, index);
}

void tum_clear_joint_load(tum_joint *joint) {
    memset(joint->forces, 0, sizeof joint->forces);
    joint->force = v3_splat(0);
    joint->torque = v3_splat(0);
    joint->effort = 0;
    if (!isfinite(joint->value + joint->value_rest)) tum_set_joint_value(joint, 0);
}

static void note_joint_list_changed(tum_body_store *bodies, const tum_body *body) {
    bodies->jointed_slots_changed = true;
    if (tum_is_awake(body))
        tum_set_lane_bit(&tum_sets_of(bodies, body->slot)->jointed, body->slot, body->first_joint != TUM_NONE);
}

static void link_gear(tum_joint_store *joints, uint32_t index) {
    for (uint32_t side = 0; side < 2; side++) {
        uint32_t geared = tum_joint_at(joints, index)->gear.joints[side];
        tum_joint *joint = tum_joint_at(joints, geared);
        EDGE_LINK(joints->all.items, joint->first_gear, tum_edge_key(index, side));
        tum_refresh_joint(joints, geared);
    }
    joints->bodies->jointed_slots_changed = true;
}

static void unlink_gear(tum_joint_store *joints, uint32_t index) {
    for (uint32_t side = 0; side < 2; side++) {
        uint32_t geared = tum_joint_at(joints, index)->gear.joints[side];
        tum_joint *joint = tum_joint_at(joints, geared);
        EDGE_UNLINK(joints->all.items, joint->first_gear, tum_edge_key(index, side));
        if (joint->first_gear == TUM_NONE) joint->value_rest = 0;
        tum_refresh_joint(joints, geared);
        clear_plain_load(joint);
    }
    joints->bodies->jointed_slots_changed = true;
}

// How many bodies' lists it is in.
static uint32_t linked_sides(const tum_joint *joint) {
    if (joint->type == TUM_GEAR) return 0;
    return joint->body[1] == TUM_NONE ? 1 : 2;
}

uint32_t tum_insert_joint(tum_joint_store *joints, const tum_joint *joint) {
    assert(joint->id && tum_joint_index(joints, joint->id) == TUM_NONE);
    assert(joint->body[0] != TUM_NONE && (joint->body[0] != joint->body[1] || joint->type == TUM_GEAR));
    uint32_t index = array_take_index(&joints->all, &joints->vacant);
    *tum_joint_at(joints, index) = *joint;
    tum_table_add(&joints->by_id, joint->id, index);
    joints->count++;
    tum_joint_at(joints, index)->first_gear = TUM_NONE;
    if (joint->type == TUM_GEAR) link_gear(joints, index);
    for (uint32_t side = 0; side < linked_sides(joint); side++) {
        tum_body *body = tum_body_at(joints->bodies, joint->body[side]);
        EDGE_LINK(joints->all.items, body->first_joint, tum_edge_key(index, side));
        note_joint_list_changed(joints->bodies, body);
    }
    tum_refresh_joint(joints, index);
    return index;
}

void tum_erase_joint(tum_joint_store *joints, uint32_t index) {
    tum_joint *joint = tum_joint_at(joints, index);
    assert(joint->id && joints->count && joint->first_gear == TUM_NONE);
    if (joint->type == TUM_GEAR) unlink_gear(joints, index);
    for (uint32_t side = 0; side < linked_sides(joint); side++) {
        tum_body *body = tum_body_at(joints->bodies, joint->body[side]);
        EDGE_UNLINK(joints->all.items, body->first_joint, tum_edge_key(index, side));
        note_joint_list_changed(joints->bodies, body);
    }
    tum_table_remove(&joints->by_id, joint->id, index);
    *joint = (tum_joint){0};
    joints->count--;
    array_push(&joints->vacant, index);
}

// Walks both bodies' lists in step, since either may be an anchor with thousands of joints.
bool tum_joint_prevents_collision(const tum_joint_store *joints, uint32_t index_a, uint32_t index_b) {
    const tum_joint *all = joints->all.items;
    const uint32_t others[2] = {index_b, index_a};
    uint32_t keys[2] = {tum_body_at(joints->bodies, index_a)->first_joint,
                        tum_body_at(joints->bodies, index_b)->first_joint};
    for (int list = 0; keys[0] != TUM_NONE && keys[1] != TUM_NONE; list = 1 - list) {
        uint32_t key = keys[list];
        if (EDGE_OTHER_BODY(all, key) == others[list] && !EDGE_ITEM(all, key)->options.collide) return true;
        keys[list] = EDGE_AT(all, key)->next;
    }
    return false;
}
