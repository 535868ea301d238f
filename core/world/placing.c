#include "core/world/placing.h"

#include "core/bodies/joint_geometry.h"
#include "core/bodies/motion.h"
#include "core/contacts/edits.h"
#include "core/world/assembly.h"
#include "core/world/internal.h"

// Arithmetic operations for each try at fitting an assembly: about a fifth of a second.
static const double FITTING_BUDGET = 4e8;

// ---- What commands have done

void tum_placements_free(tum_placements *placements) {
    array_free(&placements->list);
    tum_table_free(&placements->by_body);
    *placements = (tum_placements){0};
}

tum_placement *tum_find_placement(const tum_placements *placements, tum_id body) {
    uint32_t at = tum_table_find(&placements->by_body, body);
    return at == TUM_NONE ? NULL : &placements->list.items[at];
}

void tum_add_placement(tum_placements *placements, tum_placement placement) {
    tum_table_add(&placements->by_body, placement.body, placements->list.count);
    array_push(&placements->list, placement);
}

void tum_forget_placement(tum_placements *placements, tum_id body) {
    uint32_t at = tum_table_find(&placements->by_body, body);
    if (at == TUM_NONE) return;
    tum_table_remove(&placements->by_body, body, at);
    uint32_t last = --placements->list.count;
    if (at == last) return;
    placements->list.items[at] = placements->list.items[last];
    tum_table_remove(&placements->by_body, placements->list.items[at].body, last);
    tum_table_add(&placements->by_body, placements->list.items[at].body, at);
}

static tum_placement *placement_of(tum_world *world, uint32_t index) {
    tum_body_state now = tum_state_of(&world->bodies, index);
    if (!tum_find_placement(&world->placements, now.id)) {
        tum_placement placement = {
            .body = now.id, .position = now.position, .rotation = now.rotation, .velocity = now.velocity};
        tum_add_placement(&world->placements, placement);
    }
    return tum_find_placement(&world->placements, now.id);
}

void tum_note_placement(tum_world *world, uint32_t index, bool moves, bool sets_velocity) {
    if (tum_body_at(&world->bodies, index)->first_joint == TUM_NONE || !(moves || sets_velocity)) return;
    tum_placement *placement = placement_of(world, index);
    if (moves && !placement->moved) placement->last_joint = world->last_joint;
    placement->moved |= moves;
    placement->has_velocity |= sets_velocity;
}

void tum_note_new_joint(tum_world *world, uint32_t index) {
    const tum_joint *joint = tum_joint_at(&world->joints, index);
    if (joint->type == TUM_GEAR || tum_joint_is_open(&world->bodies, joint))
        placement_of(world, joint->body[0])->has_open_joint = true;
}

float tum_joint_value(const tum_world *world, const tum_joint *joint) {
    float value = tum_joint_pose_of(&world->bodies, joint).value;
    for (int side = 0; side < 2 && tum_joint_turns(joint->type); side++) {
        const tum_placement *placement = tum_find_placement(&world->placements, tum_body_id(world, joint->body[side]));
        if (placement && placement->moved) return (float)tum_placed_angle(joint, value);
    }
    return value;
}

// ---- Finding an assembly's poses

// No body can go farther than this while the assembly stays held where it is.
static double greatest_travel(const tum_assembly *assembly) {
    double length = 0;
    FOR_EACH_ITEM_OF(joint, assembly->joints) {
        if (joint->joint->type == TUM_SLIDER) return INFINITY;
        if (tum_joint_has_two_anchors(joint->joint->type)) length += tum_greatest_length(joint->joint);
        for (int side = 0; side < 2; side++)
            if (assembly->bodies.items[joint->body[side]].movable) length += dv3_length(joint->arm[side]);
    }
    return 2.1 * length;
}

// A place that is far out of reach says nothing of where within reach a body should be. Returns whether there was one.
static bool undo_far_moves(tum_assembly *assembly) {
    double reach = greatest_travel(assembly);
    bool found = false;
    FOR_EACH_ITEM_OF(body, assembly->bodies) {
        if (!body->movable || !body->placed || dv3_distance(body->pose.center, body->before.center) <= reach) continue;
        body->pose.center = body->before.center;
        found = true;
    }
    return found;
}

static bool carry(tum_assembly *assembly) {
    tum_carry_partners(assembly);
    tum_close_open_joints(assembly);
    return tum_assembly_holds(assembly);
}

static bool fit(tum_assembly *assembly, tum_keeping keeping) {
    double budget = FITTING_BUDGET;
    return tum_fit_assembly(assembly, keeping, &budget);
}

// No poses were found at which the joints hold. Takes the best of the carried ones, the fitted ones and the old ones.
static void take_least_error(tum_assembly *assembly, const tum_assembly_pose *carried, double carried_cost) {
    tum_assembly_pose *fitted = tum_copy_poses(assembly);
    double fitted_cost = tum_assembly_cost(assembly);
    FOR_EACH_ITEM_OF(body, assembly->bodies) {
        if (body->movable) body->pose = body->before;
    }
    double old_cost = tum_assembly_cost(assembly);
    if (carried_cost <= 1.1 * d_min(fitted_cost, old_cost))
        tum_restore_poses(assembly, carried);
    else if (fitted_cost < old_cost)
        tum_restore_poses(assembly, fitted);
    free(fitted);
}

// Each try gives up more of what the commands asked for.
static void find_poses(tum_assembly *assembly) {
    bool is_held = false;
    bool is_held_in_place = false;
    bool can_draw_back = false;
    FOR_EACH_ITEM_OF(body, assembly->bodies) {
        is_held |= !body->movable;
        is_held_in_place |= !body->movable && !body->placed;
        can_draw_back |= body->movable && body->placed;
    }
    if (carry(assembly)) return;
    if (is_held_in_place && undo_far_moves(assembly) && carry(assembly)) return;

    tum_assembly_pose *carried = tum_copy_poses(assembly);
    double carried_cost = tum_assembly_cost(assembly);
    bool holds = fit(assembly, TUM_KEEP_POSE);
    if (!holds && can_draw_back && is_held) holds = fit(assembly, TUM_KEEP_WHAT_WAS_SET);
    if (!holds && can_draw_back) holds = fit(assembly, TUM_KEEP_NOTHING);
    if (!holds) take_least_error(assembly, carried, carried_cost);
    free(carried);
}

// ---- Moving its bodies there

// A carried body keeps its velocity relative to its carrier, turned as it is, so it stops if that was stopped. It is
// never made faster.
static v3 carried_velocity(const tum_assembly *assembly, const tum_assembly_body *body, dquat turn) {
    dv3 velocity = dv3_from(body->velocity);
    if (body->carrier == TUM_NONE) return v3_from(dquat_rotate(turn, velocity));
    const tum_assembly_body *carrier = &assembly->bodies.items[body->carrier];
    dv3 relative = dquat_rotate(turn, dv3_sub(velocity, dv3_from(carrier->placement->velocity)));
    return v3_from(dv3_clamp_length(dv3_offset(relative, carrier->velocity), dv3_length(velocity)));
}

static void move_body(tum_world *world, const tum_assembly *assembly, const tum_assembly_body *body) {
    if (tum_same_position(&body->pose, &body->given) && tum_same_rotation(&body->pose, &body->given)) return;
    tum_body_state state = tum_state_of(&world->bodies, body->index);
    tum_note_character_placed(&world->characters, state.id);
    if (body->props->def.motion != TUM_CHARACTER && !(body->placement && body->placement->has_velocity)) {
        dquat turn = dquat_mul(body->pose.rotation, dquat_conjugate(body->given.rotation));
        state.velocity = carried_velocity(assembly, body, turn);
        state.angular_velocity = v3_from(dquat_rotate(turn, dv3_from(state.angular_velocity)));
    }
    dquat exact = body->pose.rotation;
    quat rotation = {(float)exact.vector.x, (float)exact.vector.y, (float)exact.vector.z, (float)exact.w};
    dv3 position = dv3_sub(body->pose.center, dquat_rotate(exact, dv3_from(body->props->center)));
    if (!dv3_is_within(body->pose.center, TUM_MAX_CENTER)) return;

    const tum_body_properties *props = tum_acquire_properties(&world->bodies.properties, &body->props->def);
    tum_rigid_state moved = tum_rigid_state_from(props, position, rotation, state.velocity, state.angular_velocity);
    tum_change_body(&world->pairs, body->index, props, &moved);
    tum_note_change(&world->bodies, body->index, TUM_CHANGE_TELEPORTED | TUM_CHANGE_STATE);
}

// The solver starts from a joint's last load, which would now push the wrong way. What hangs from a kinematic or static
// body, and has only been shifted with it, is loaded as it was.
static bool keeps_its_load(const tum_assembly *assembly, const tum_assembly_joint *joint) {
    for (int side = 0; side < 2; side++) {
        const tum_assembly_body *body = &assembly->bodies.items[joint->body[side]];
        bool is_shifted = !tum_same_position(&body->pose, &body->before);
        bool is_hanging = body->carrier != TUM_NONE && !assembly->bodies.items[body->carrier].movable;
        if (!tum_same_rotation(&body->pose, &body->before)) return false;
        if (is_shifted && body->movable && !is_hanging) return false;
    }
    return true;
}

static void count_turns(const tum_world *world, tum_joint *joint) {
    joint->value = tum_joint_pose_of(&world->bodies, joint).value;
    if (tum_joint_turns(joint->type)) joint->value = (float)tum_placed_angle(joint, joint->value);
}

static void place_assembly_of(tum_world *world, uint32_t index, tum_table *gathered) {
    if (tum_table_find(gathered, index) != TUM_NONE) return;
    tum_assembly assembly = tum_gather_assembly(&world->joints, &world->placements, index, gathered);
    find_poses(&assembly);
    FOR_EACH_ITEM_OF(body, assembly.bodies) {
        if (body->movable) move_body(world, &assembly, body);
    }
    FOR_EACH_ITEM_OF(joint, assembly.joints) {
        if (!keeps_its_load(&assembly, joint)) tum_clear_joint_load(joint->joint);
        count_turns(world, joint->joint);
    }
    tum_assembly_free(&assembly);
}

static bool is_dynamic(const tum_world *world, uint32_t index) {
    return index != TUM_NONE && tum_body_at(&world->bodies, index)->props->dynamic;
}

// Empties the list, and gives what it held.
static tum_placements place_listed(tum_world *world) {
    tum_table gathered = {0};
    FOR_EACH_ITEM_OF(placement, world->placements.list) {
        if (!placement->moved && !placement->has_open_joint) continue;
        uint32_t index = tum_body_index(&world->bodies, placement->body);
        FOR_EACH_JOINT(key, &world->joints, tum_body_at(&world->bodies, index)) {
            uint32_t start = is_dynamic(world, index) ? index : EDGE_OTHER_BODY(world->joints.all.items, key);
            if (is_dynamic(world, start))
                place_assembly_of(world, start, &gathered);
            else
                count_turns(world, EDGE_ITEM(world->joints.all.items, key));
        }
    }
    tum_table_free(&gathered);
    tum_placements done = world->placements;
    world->placements = (tum_placements){0};
    return done;
}

// Moving a geared partner may open a loop, which is then listed in its turn.
void tum_place_assemblies(tum_world *world) {
    if (!world->placements.list.count) return;
    tum_placements done = place_listed(world);
    tum_place_geared_partners(world, &done);
    tum_placements_free(&done);
    done = place_listed(world);
    tum_placements_free(&done);
}
