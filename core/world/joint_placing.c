// Setting joints' coordinates and speeds: forward kinematics, over a spanning tree of each assembly.
//
// A joint that is not placed keeps its coordinate and its speed, so what hangs from a placed one moves with it. Where
// a placed joint is in a loop, only the tree's paths to the placed joints are moved, and placing.h closes the loop.
#include "core/bodies/joint_geometry.h"
#include "core/bodies/motion.h"
#include "core/contacts/edits.h"
#include "core/world/assembly.h"
#include "core/world/internal.h"

typedef struct {
    uint32_t joint; // its index
    double value, speed;
    bool is_done;
} goal;

typedef struct {
    dv3 center, velocity, spin;
} motion;

typedef struct {
    uint32_t index; // of its body
    uint32_t key;   // the edge of the joint that it hangs by, on its own side; TUM_NONE for a root
    motion before, after;
    dquat turn; // from before to after
    bool has_moved, has_changed;
    bool is_on_path; // from the root to a placed joint
} member;

typedef struct {
    tum_world *world;
    bool has_values, has_speeds;
    TUM_ARRAY(goal) goals;
    tum_table goals_by_joint;

    // Of one assembly.
    TUM_ARRAY(member) members; // each after the one that it hangs from
    tum_table members_by_body;
    tum_indices anchors; // the edges by which it is held to what is not dynamic
    tum_indices placed;  // its goals
    tum_indices queues[2];
} placing;

static const dquat NO_TURN = {.w = 1};

// ---- Goals

static goal *goal_of(const placing *p, uint32_t joint) {
    uint32_t at = tum_table_find(&p->goals_by_joint, joint);
    return at == TUM_NONE ? NULL : &p->goals.items[at];
}

static bool is_dynamic(const tum_world *world, uint32_t body) {
    return body != TUM_NONE && tum_body_at(&world->bodies, body)->props->dynamic;
}

static bool can_move(const tum_world *world, const tum_joint *joint) {
    return is_dynamic(world, joint->body[0]) || is_dynamic(world, joint->body[1]);
}

static double within_limits(const tum_joint *joint, double value) {
    const tum_joint_options *options = &joint->options;
    if (options->has_limits) return d_clamp(value, options->low, options->high);
    if (joint->type != TUM_DISTANCE) return d_clamp(value, -TUM_MAX_COORDINATE, TUM_MAX_COORDINATE);
    return options->has_motor || options->has_spring ? d_clamp(value, 0, TUM_MAX_COORDINATE) : joint->length;
}

static double top_speed_of(const tum_joint *joint) {
    return tum_joint_turns(joint->type) ? TUM_MAX_SPIN : TUM_MAX_SPEED;
}

static void set_goal(placing *p, uint32_t index, double value, double speed) {
    const tum_joint *joint = tum_joint_at(&p->world->joints, index);
    if (!goal_of(p, index)) {
        tum_table_add(&p->goals_by_joint, index, p->goals.count);
        array_push(&p->goals, (goal){0});
    }
    *goal_of(p, index) = (goal){.joint = index,
                                .value = within_limits(joint, value),
                                .speed = d_clamp(speed, -top_speed_of(joint), top_speed_of(joint))};
}

// A joint that is geared to a placed one follows it, unless it has a goal of its own.
static void follow_gears(placing *p, uint32_t first_goal) {
    const tum_joint_store *joints = &p->world->joints;
    for (uint32_t i = first_goal; i < p->goals.count; i++) {
        const goal known = p->goals.items[i];
        FOR_EACH_GEAR(key, joints, tum_joint_at(joints, known.joint)) {
            const tum_gear *gear = &EDGE_ITEM(joints->all.items, key)->gear;
            uint32_t other = gear->joints[1 - tum_edge_side(key)];
            if (goal_of(p, other) || !can_move(p->world, tum_joint_at(joints, other))) continue;
            if (tum_edge_side(key) == 1)
                set_goal(p, other, gear->ratio * known.value + gear->offset, gear->ratio * known.speed);
            else if (gear->ratio != 0)
                set_goal(p, other, (known.value - gear->offset) / gear->ratio, known.speed / gear->ratio);
        }
    }
}

// ---- The tree

static member *member_of(const placing *p, uint32_t body) {
    uint32_t at = body == TUM_NONE ? TUM_NONE : tum_table_find(&p->members_by_body, body);
    return at == TUM_NONE ? NULL : &p->members.items[at];
}

static const tum_joint *joint_at_edge(const placing *p, uint32_t key) {
    return EDGE_ITEM(p->world->joints.all.items, key);
}

static void enqueue(placing *p, uint32_t key, bool placed_first) {
    bool is_placed = goal_of(p, tum_edge_index(key));
    array_push(&p->queues[is_placed != placed_first], key);
}

static void add_member(placing *p, uint32_t body, uint32_t key, bool placed_first) {
    tum_table_add(&p->members_by_body, body, p->members.count);
    array_push(&p->members, (member){.index = body, .key = key});
    FOR_EACH_JOINT(each, &p->world->joints, tum_body_at(&p->world->bodies, body)) {
        if (is_dynamic(p->world, EDGE_OTHER_BODY(p->world->joints.all.items, each))) enqueue(p, each ^ 1, placed_first);
    }
}

// From the body `root`, or if that is TUM_NONE from the anchors. It takes the joints that are placed, or else those
// that are not, wherever it has the choice.
static void grow_tree(placing *p, uint32_t root, bool placed_first) {
    FOR_EACH_ITEM_OF(each, p->members) {
        tum_table_remove(&p->members_by_body, each->index, (uint32_t)(each - p->members.items));
    }
    p->members.count = 0;
    p->queues[0].count = 0;
    p->queues[1].count = 0;
    if (root != TUM_NONE) add_member(p, root, TUM_NONE, placed_first);
    for (uint32_t i = 0; root == TUM_NONE && i < p->anchors.count; i++) enqueue(p, p->anchors.items[i], placed_first);
    uint32_t next[2] = {0, 0};
    while (next[0] < p->queues[0].count || next[1] < p->queues[1].count) {
        int queue = next[0] < p->queues[0].count ? 0 : 1;
        uint32_t key = p->queues[queue].items[next[queue]++];
        uint32_t body = joint_at_edge(p, key)->body[tum_edge_side(key)];
        if (!member_of(p, body)) add_member(p, body, key, placed_first);
    }
}

// Lists its anchors and its goals.
static void survey_assembly(placing *p) {
    p->anchors.count = 0;
    p->placed.count = 0;
    FOR_EACH_ITEM_OF(each, p->members) {
        FOR_EACH_JOINT(key, &p->world->joints, tum_body_at(&p->world->bodies, each->index)) {
            if (!member_of(p, EDGE_OTHER_BODY(p->world->joints.all.items, key))) array_push(&p->anchors, key);
            goal *found = goal_of(p, tum_edge_index(key));
            if (!found || found->is_done) continue;
            found->is_done = true;
            array_push(&p->placed, (uint32_t)(found - p->goals.items));
        }
    }
}

// What stays still in an assembly that nothing holds: the `b` of the last placed joint that the tree meets from `a`.
static uint32_t choose_root(const placing *p) {
    uint32_t root = p->members.items[0].index;
    FOR_EACH_ITEM_OF(each, p->members) {
        if (each->key != TUM_NONE && tum_edge_side(each->key) == 1 && goal_of(p, tum_edge_index(each->key)))
            root = each->index;
    }
    return root;
}

static bool has_every_goal(const placing *p) {
    uint32_t count = 0;
    FOR_EACH_ITEM_OF(each, p->members) { count += each->key != TUM_NONE && goal_of(p, tum_edge_index(each->key)); }
    return count == p->placed.count;
}

// ---- Kinematics

static member unmoved(const tum_world *world, uint32_t body, uint32_t key) {
    member still = {.index = body, .key = key, .turn = NO_TURN};
    if (body == TUM_NONE) return still;
    tum_body_state state = tum_state_of(&world->bodies, body);
    still.before = (motion){.center = tum_rigid_state_of(&world->bodies, tum_body_at(&world->bodies, body)).center,
                            .velocity = dv3_from(state.velocity),
                            .spin = dv3_from(state.angular_velocity)};
    still.after = still.before;
    return still;
}

static dv3 velocity_at(const motion *of, dv3 point) {
    return dv3_add(of->velocity, dv3_cross(of->spin, dv3_sub(point, of->center)));
}

// Its motion relative to its parent is taken at its own anchor, changed along the coordinate, and turned as the parent
// is.
static void follow_parent(const placing *p, member *child, const member *parent) {
    const tum_joint *joint = joint_at_edge(p, child->key);
    const goal *wanted = goal_of(p, tum_edge_index(child->key));
    if (!wanted && !parent->has_changed) return;
    uint32_t side = tum_edge_side(child->key);
    tum_joint_pose ends = tum_joint_pose_of(&p->world->bodies, joint);
    tum_joint_motion now = tum_joint_motion_of(&p->world->bodies, joint);
    double travel = wanted && p->has_values ? (side ? -1 : 1) * (wanted->value - now.value) : 0;
    double gain = wanted && p->has_speeds ? (side ? -1 : 1) * (wanted->speed - now.speed) : 0;
    child->has_moved = parent->has_moved || travel != 0;
    child->has_changed = parent->has_changed || travel != 0 || gain != 0;

    dv3 anchor = ends.anchor[side];
    dv3 velocity = dv3_sub(velocity_at(&child->before, anchor), velocity_at(&parent->before, anchor));
    dv3 spin = dv3_sub(child->before.spin, parent->before.spin);
    dv3 arm = dv3_sub(child->before.center, anchor);
    child->turn = parent->turn;
    if (tum_joint_turns(joint->type)) {
        dv3 axis = dquat_rotate(dquat_from(ends.frame[side]), (dv3){1, 0, 0});
        double sine, cosine;
        tum_sincos(travel / 2, &sine, &cosine);
        child->turn = dquat_mul(parent->turn, (dquat){dv3_scale(axis, sine), cosine});
        spin = dv3_add_scaled(spin, axis, gain);
    } else {
        anchor = dv3_add_scaled(anchor, dv3_from(now.axis), travel);
        velocity = dv3_add_scaled(velocity, dv3_from(now.axis), gain);
    }
    anchor = dv3_add(parent->after.center, dquat_rotate(parent->turn, dv3_sub(anchor, parent->before.center)));
    motion at_anchor = {.center = anchor,
                        .velocity = dv3_add(velocity_at(&parent->after, anchor), dquat_rotate(parent->turn, velocity)),
                        .spin = dv3_add(parent->after.spin, dquat_rotate(parent->turn, spin))};
    dv3 center = dv3_add(anchor, dquat_rotate(child->turn, arm));
    child->after = (motion){.center = center, .velocity = velocity_at(&at_anchor, center), .spin = at_anchor.spin};
}

static void find_motions(placing *p) {
    const tum_joint *all = p->world->joints.all.items;
    FOR_EACH_ITEM_OF(each, p->members) {
        *each = unmoved(p->world, each->index, each->key);
        if (each->key == TUM_NONE) continue;
        uint32_t holder = EDGE_OTHER_BODY(all, each->key);
        const member anchor = unmoved(p->world, holder, TUM_NONE);
        const member *parent = member_of(p, holder);
        follow_parent(p, each, parent ? parent : &anchor);
    }
    for (uint32_t i = p->members.count; i-- > 0;) {
        member *each = &p->members.items[i];
        if (each->key == TUM_NONE) continue;
        each->is_on_path |= goal_of(p, tum_edge_index(each->key)) != NULL;
        member *parent = member_of(p, EDGE_OTHER_BODY(all, each->key));
        if (parent) parent->is_on_path |= each->is_on_path;
    }
}

static void move_body(tum_world *world, const member *moved) {
    if (!dv3_is_within(moved->after.center, TUM_MAX_COORDINATE)) return;
    const tum_body *body = tum_body_at(&world->bodies, moved->index);
    const tum_body_properties *props = tum_acquire_properties(&world->bodies.properties, &body->props->def);
    tum_rigid_state old = tum_rigid_state_of(&world->bodies, body);
    dquat exact = dquat_normalize(dquat_mul(moved->turn, dquat_from(tum_frame_rotation(props, old.rotation))));
    quat rotation = {(float)exact.vector.x, (float)exact.vector.y, (float)exact.vector.z, (float)exact.w};
    dv3 position = dv3_sub(moved->after.center, dquat_rotate(exact, dv3_from(props->center)));
    tum_rigid_state state =
        tum_rigid_state_from(props, position, rotation, v3_from(moved->after.velocity), v3_from(moved->after.spin));
    if (moved->has_moved) {
        tum_note_character_placed(&world->characters, body->id);
        FOR_EACH_JOINT(key, &world->joints, body) { tum_clear_joint_load(EDGE_ITEM(world->joints.all.items, key)); }
    } else {
        state.center = old.center;
        state.rotation = old.rotation;
    }
    tum_change_body(&world->pairs, moved->index, props, &state);
    tum_note_change(&world->bodies, moved->index, TUM_CHANGE_STATE | (moved->has_moved ? TUM_CHANGE_TELEPORTED : 0));
}

static void place_assembly_of(placing *p, const tum_joint *first) {
    tum_world *world = p->world;
    grow_tree(p, first->body[is_dynamic(world, first->body[1])], false);
    survey_assembly(p);
    uint32_t root = p->anchors.count ? TUM_NONE : choose_root(p);
    grow_tree(p, root, false);
    bool has_loop = !has_every_goal(p);
    if (has_loop) grow_tree(p, root, true);

    find_motions(p);
    FOR_EACH_ITEM_OF(each, p->members) {
        if (!each->has_changed || (has_loop && !each->is_on_path)) continue;
        if (has_loop) tum_note_placement(world, each->index, each->has_moved, true);
        move_body(world, each);
    }
    for (uint32_t i = 0; p->has_values && i < p->placed.count; i++) {
        const goal *each = &p->goals.items[p->placed.items[i]];
        tum_set_joint_value(tum_joint_at(&world->joints, each->joint), each->value);
    }
}

// Frees all that `p` holds.
static void reach_goals(placing *p) {
    FOR_EACH_ITEM_OF(each, p->goals) {
        if (!each->is_done) place_assembly_of(p, tum_joint_at(&p->world->joints, each->joint));
    }
    array_free(&p->goals);
    array_free(&p->members);
    array_free(&p->anchors);
    array_free(&p->placed);
    array_free(&p->queues[0]);
    array_free(&p->queues[1]);
    tum_table_free(&p->goals_by_joint);
    tum_table_free(&p->members_by_body);
}

// ---- Gears that commands have put out of step

static bool is_out_of_step(const tum_joint_store *joints, const tum_gear *gear) {
    double first = tum_joint_motion_of(joints->bodies, tum_joint_at(joints, gear->joints[0])).value;
    double second = tum_joint_motion_of(joints->bodies, tum_joint_at(joints, gear->joints[1])).value;
    return fabs(first - gear->ratio * second - gear->offset) > 1e-5 * (1 + fabs(gear->ratio));
}

// A joint whose body was moved leads. Otherwise the gear is new, and its second joint does.
static void follow_gears_of(placing *p, const tum_placement *placement, uint32_t joint) {
    const tum_joint_store *joints = &p->world->joints;
    FOR_EACH_GEAR(key, joints, tum_joint_at(joints, joint)) {
        const tum_gear *gear = &EDGE_ITEM(joints->all.items, key)->gear;
        uint32_t leader = placement->moved ? joint : gear->joints[1];
        if (goal_of(p, leader) || !is_out_of_step(joints, gear)) continue;
        set_goal(p, leader, tum_joint_motion_of(joints->bodies, tum_joint_at(joints, leader)).value, 0);
        goal_of(p, leader)->is_done = !can_move(p->world, tum_joint_at(joints, leader));
        follow_gears(p, p->goals.count - 1);
    }
}

void tum_place_geared_partners(tum_world *world, const tum_placements *placements) {
    placing p = {.world = world, .has_values = true};
    FOR_EACH_ITEM_OF(placement, placements->list) {
        if (!placement->moved && !placement->has_open_joint) continue;
        const tum_body *body = tum_body_at(&world->bodies, tum_body_index(&world->bodies, placement->body));
        FOR_EACH_JOINT(key, &world->joints, body) { follow_gears_of(&p, placement, tum_edge_index(key)); }
    }
    reach_goals(&p);
}

// ---- The command

static bool check_goal(const tum_world *world, tum_id id, double value, double speed, tum_error *error) {
    uint32_t index = tum_joint_index(&world->joints, id);
    if (index == TUM_NONE) return tum_fail(error, TUM_NOT_FOUND, "joints: there is no joint %u", id);
    const tum_joint *joint = tum_joint_at(&world->joints, index);
    if (tum_joint_kinds[joint->type].coordinate == TUM_NO_COORDINATE)
        return tum_fail(error, TUM_BAD_REQUEST, "joints: joint %u has no coordinate to set", id);
    if (!can_move(world, joint))
        return tum_fail(error, TUM_BAD_REQUEST, "joints: neither body of joint %u is dynamic", id);
    return tum_check_range("value", value, -TUM_MAX_COORDINATE, TUM_MAX_COORDINATE, error) &&
           tum_check_range("speed", speed, -top_speed_of(joint), top_speed_of(joint), error);
}

bool tum_world_place_joints(tum_world *world, const tum_id *ids, uint32_t count, const double *values,
                            const double *speeds, tum_error *error) {
    for (uint32_t i = 0; i < count; i++)
        if (!check_goal(world, ids[i], values ? values[i] : 0, speeds ? speeds[i] : 0, error)) return false;
    // Bodies that earlier commands have placed get their partners first, so that there are coordinates to change.
    tum_place_assemblies(world);

    placing p = {.world = world, .has_values = values, .has_speeds = speeds};
    for (uint32_t i = 0; i < count; i++)
        set_goal(&p, tum_joint_index(&world->joints, ids[i]), values ? values[i] : 0, speeds ? speeds[i] : 0);
    follow_gears(&p, 0);
    reach_goals(&p);
    return true;
}
