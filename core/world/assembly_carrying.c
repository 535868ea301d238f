// The moves of an assembly that have a closed form, and take one pass however large it is.
#include "core/world/assembly.h"

// A joint that a placing has opened by less than both of these was meant to stay closed, and only its coordinate was
// set, in rounded numbers. They are shares of the joint's size, and of how far the placed body's side of it went.
static const double ROUNDING_OF_SIZE = 0.02;
static const double ROUNDING_OF_MOVE = 0.05;

// Unplaced dynamic bodies that are jointed to each other. They stay, or are carried, as one.
typedef struct {
    tum_indices bodies;
    double mass;
    bool is_held;      // by something that has not been placed, and can't be moved
    uint32_t puller;   // a placed body that has left it behind
    uint32_t leader;   // the heaviest placed body that has only set the coordinate of a joint to it
    bool is_on_spring; // such a joint has a spring or a winch, along a line
} branch;

static bool is_partner(const tum_assembly_body *body) { return body->movable && !body->placed; }

static double mass_of(const tum_assembly_body *body) { return body->movable ? body->props->mass : INFINITY; }

static dv3 free_part(dv3 a, v3 free) { return (dv3){a.x * free.x, a.y * free.y, a.z * free.z}; }

static dquat turn_of(const tum_assembly_body *placed) {
    return dquat_mul(placed->pose.rotation, dquat_conjugate(placed->before.rotation));
}

static bool only_sets_coordinate(const tum_assembly *assembly, const tum_assembly_joint *joint, uint32_t side) {
    const tum_assembly_body *placed = &assembly->bodies.items[joint->body[side]];
    dv3 from = dv3_add(placed->before.center, dquat_rotate(placed->before.rotation, joint->arm[side]));
    dv3 to = dv3_add(placed->pose.center, dquat_rotate(placed->pose.rotation, joint->arm[side]));
    double moved = dv3_distance(from, to) + 2 * dv3_length(turn_of(placed).vector) * joint->size;
    double opened = tum_joint_error_in(assembly, joint) - joint->earlier_error;
    return opened <= d_min(ROUNDING_OF_SIZE * joint->size, ROUNDING_OF_MOVE * moved);
}

static bool was_slack(const tum_assembly *assembly, const tum_assembly_joint *joint) {
    if (!tum_joint_has_two_anchors(joint->joint->type)) return false;
    const tum_assembly_body *bodies = assembly->bodies.items;
    tum_joint_placing was = tum_joint_placing_at(joint, &bodies[joint->body[0]].before, &bodies[joint->body[1]].before);
    return dv3_length(was.gap) < (1 - ROUNDING_OF_SIZE) * tum_greatest_length(joint->joint);
}

// `side` is the joint's placed one.
static void note_placed_neighbour(const tum_assembly *assembly, branch *found, const tum_assembly_joint *joint,
                                  uint32_t side) {
    const tum_assembly_body *bodies = assembly->bodies.items;
    const tum_joint_options *options = &joint->joint->options;
    uint32_t placed = joint->body[side];
    bool pulls = !only_sets_coordinate(assembly, joint, side);
    bool is_winch = tum_joint_has_two_anchors(joint->joint->type) && options->has_motor;
    bool is_on_spring = !tum_joint_turns(joint->joint->type) && (options->has_spring || is_winch);
    if (!pulls && !is_on_spring && was_slack(assembly, joint)) return;
    uint32_t *chosen = pulls ? &found->puller : &found->leader;
    if (*chosen == TUM_NONE || mass_of(&bodies[placed]) > mass_of(&bodies[*chosen])) *chosen = placed;
    found->is_on_spring |= is_on_spring;
}

static void find_branch(const tum_assembly *assembly, uint32_t first, bool *visited, branch *found) {
    found->bodies.count = 0;
    *found = (branch){.bodies = found->bodies, .puller = TUM_NONE, .leader = TUM_NONE};
    visited[first] = true;
    array_push(&found->bodies, first);
    for (uint32_t i = 0; i < found->bodies.count; i++) {
        const tum_assembly_body *body = &assembly->bodies.items[found->bodies.items[i]];
        found->mass += mass_of(body);
        FOR_EACH_EDGE(key, assembly->joints.items, body->first_joint) {
            const tum_assembly_joint *joint = EDGE_ITEM(assembly->joints.items, key);
            uint32_t number = EDGE_OTHER_BODY(assembly->joints.items, key);
            const tum_assembly_body *other = &assembly->bodies.items[number];
            if (other->placed && !joint->is_new) {
                note_placed_neighbour(assembly, found, joint, 1 - tum_edge_side(key));
            } else if (!is_partner(other)) {
                found->is_held = true;
            } else if (!visited[number]) {
                visited[number] = true;
                array_push(&found->bodies, number);
            }
        }
    }
}

// Turning a car's door leaves the car, but turning a tank's hull takes its turret. A spring along a line would store
// energy without bound, so it is not stretched if that can be helped.
static uint32_t carrier_of(const tum_assembly *assembly, const branch *found) {
    if (found->puller != TUM_NONE) return found->puller;
    if (found->is_held || found->leader == TUM_NONE) return TUM_NONE;
    bool outweighs = mass_of(&assembly->bodies.items[found->leader]) > 1.001 * found->mass;
    return outweighs || found->is_on_spring ? found->leader : TUM_NONE;
}

// A lock gives way only if the carrier has it too, as in a game on a plane. A character stays upright in any case.
static tum_assembly_pose carried_pose(const tum_assembly_body *body, const tum_assembly_body *carrier) {
    uint32_t lock = carrier->movable ? body->props->lock & ~carrier->props->lock : 0;
    if (body->props->def.motion == TUM_CHARACTER) lock = (lock & ~TUM_LOCK_RY) | TUM_LOCK_RX | TUM_LOCK_RZ;
    tum_assembly_pose moved = body->before;
    dv3 shift = dv3_sub(carrier->pose.center, carrier->before.center);
    if (!tum_same_rotation(&carrier->pose, &carrier->before)) {
        dquat turn = turn_of(carrier);
        dv3 arm = dv3_sub(moved.center, carrier->before.center);
        shift = dv3_add(shift, dv3_sub(dquat_rotate(turn, arm), arm));
        turn.vector = free_part(turn.vector, tum_free_spin_axes(lock));
        if (dv3_length(turn.vector) > 1e-12) moved.rotation = dquat_mul(dquat_normalize(turn), moved.rotation);
    }
    moved.center = dv3_add(moved.center, free_part(shift, tum_free_axes(lock)));
    return moved;
}

static void move_branch(tum_assembly *assembly, const branch *found, uint32_t carrier) {
    FOR_EACH_ITEM_OF(number, found->bodies) {
        tum_assembly_body *body = &assembly->bodies.items[*number];
        body->carrier = carrier;
        body->pose = carrier == TUM_NONE ? body->before : carried_pose(body, &assembly->bodies.items[carrier]);
    }
}

static bool has_opened_a_joint(const tum_assembly *assembly, const branch *found) {
    FOR_EACH_ITEM_OF(number, found->bodies) {
        FOR_EACH_EDGE(key, assembly->joints.items, assembly->bodies.items[*number].first_joint) {
            const tum_assembly_joint *joint = EDGE_ITEM(assembly->joints.items, key);
            if (tum_joint_error_in(assembly, joint) > joint->earlier_error + joint->allowed_error) return true;
        }
    }
    return false;
}

void tum_carry_partners(tum_assembly *assembly) {
    FOR_EACH_ITEM_OF(body, assembly->bodies) {
        if (is_partner(body)) body->pose = body->before;
        body->carrier = TUM_NONE;
    }
    bool *visited = tum_alloc(assembly->bodies.count, sizeof *visited);
    branch found = {0};
    for (uint32_t first = 0; first < assembly->bodies.count; first++) {
        if (visited[first] || !is_partner(&assembly->bodies.items[first])) continue;
        find_branch(assembly, first, visited, &found);
        move_branch(assembly, &found, carrier_of(assembly, &found));
        bool is_better_left = found.is_held || found.puller == TUM_NONE;
        if (is_better_left && has_opened_a_joint(assembly, &found)) move_branch(assembly, &found, TUM_NONE);
    }
    array_free(&found.bodies);
    free(visited);
}

// The bodies that the others are shifted towards: those that are placed or can't move, or else the heaviest.
static tum_indices find_roots(const tum_assembly *assembly) {
    tum_indices roots = {0};
    uint32_t heaviest = 0;
    for (uint32_t i = 0; i < assembly->bodies.count; i++) {
        const tum_assembly_body *body = &assembly->bodies.items[i];
        if (!is_partner(body)) array_push(&roots, i);
        if (mass_of(body) >= mass_of(&assembly->bodies.items[heaviest])) heaviest = i;
    }
    if (!roots.count) array_push(&roots, heaviest);
    return roots;
}

void tum_close_open_joints(tum_assembly *assembly) {
    tum_indices queue = find_roots(assembly);
    bool *visited = tum_alloc(assembly->bodies.count, sizeof *visited);
    dv3 *shifts = tum_alloc(assembly->bodies.count, sizeof *shifts);
    FOR_EACH_ITEM_OF(root, queue) { visited[*root] = true; }
    for (uint32_t i = 0; i < queue.count; i++) {
        uint32_t parent = queue.items[i];
        FOR_EACH_EDGE(key, assembly->joints.items, assembly->bodies.items[parent].first_joint) {
            const tum_assembly_joint *joint = EDGE_ITEM(assembly->joints.items, key);
            uint32_t child = EDGE_OTHER_BODY(assembly->joints.items, key);
            if (visited[child]) continue;
            visited[child] = true;
            array_push(&queue, child);
            dv3 shift = shifts[parent];
            if (joint->earlier_error > joint->allowed_error) {
                tum_joint_placing at = tum_joint_placing_in(assembly, joint);
                shift = dv3_add_scaled(shift, tum_closing_shift(joint, &at), tum_edge_side(key) == 1 ? 1 : -1);
            }
            shifts[child] = free_part(shift, tum_free_axes(assembly->bodies.items[child].props->lock));
        }
    }
    for (uint32_t i = 0; i < assembly->bodies.count; i++)
        assembly->bodies.items[i].pose.center = dv3_add(assembly->bodies.items[i].pose.center, shifts[i]);
    free(shifts);
    free(visited);
    array_free(&queue);
}
