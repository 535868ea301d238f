// Joints by id and name.
#include <inttypes.h>

#include "core/dynamics/joints.h"
#include "core/world/internal.h"

static bool find_joint(const tum_world *world, tum_id id, uint32_t *index, tum_error *error) {
    *index = tum_joint_index(world, id);
    return *index != TUM_NONE || tum_fail(error, TUM_NOT_FOUND, "joint: there is no joint %u", id);
}

tum_id tum_joint_named(const tum_world *world, const char *name) {
    FOR_EACH_MATCH(index, &world->joints_by_name, tum_hash_text(name)) {
        if (strcmp(world->sim.joints.items[index].name, name) == 0) return world->sim.joints.items[index].id;
    }
    return 0;
}

bool tum_world_has_joint_room(const tum_world *world, uint64_t count, tum_error *error) {
    if (count > world->config.max_joints || world->sim.joint_count + count > world->config.max_joints)
        return tum_fail(error, TUM_LIMIT,
                        "%" PRIu64 " more joints don't fit: a world holds at most %u, and has %u (--max-joints)", count,
                        world->config.max_joints, world->sim.joint_count);
    return count < UINT32_MAX - world->last_joint || tum_fail(error, TUM_LIMIT, "this world has used up its joint ids");
}

static bool check_names(const tum_world *world, tum_id self, const tum_joint_def *def, tum_error *error) {
    if (!tum_check_name("name", def->name, error) || !tum_check_name("owner", def->owner, error)) return false;
    tum_id holder = def->name ? tum_joint_named(world, def->name) : 0;
    return !holder || holder == self ||
           tum_fail(error, TUM_EXISTS, "name: \"%s\" is already joint %u", def->name, holder);
}

static bool design(const tum_world *world, const tum_joint_def *def, tum_joint *joint, tum_error *error) {
    uint32_t a, b = TUM_NONE;
    return tum_locate_body(world, "a", def->a, &a, error) &&
           (!def->b || tum_locate_body(world, "b", def->b, &b, error)) && check_names(world, 0, def, error) &&
           tum_design_joint(&world->sim, def, a, b, joint, error);
}

bool tum_joint_check(const tum_world *world, const tum_joint_def *def, tum_error *error) {
    tum_joint joint;
    return design(world, def, &joint, error);
}

void tum_register_joint(tum_world *world, uint32_t index) {
    const tum_joint *joint = &world->sim.joints.items[index];
    tum_table_add(&world->joints_by_id, joint->id, index);
    if (joint->name) tum_table_add(&world->joints_by_name, tum_hash_text(joint->name), index);
}

static void unregister(tum_world *world, uint32_t index) {
    const tum_joint *joint = &world->sim.joints.items[index];
    tum_table_remove(&world->joints_by_id, joint->id, index);
    if (joint->name) tum_table_remove(&world->joints_by_name, tum_hash_text(joint->name), index);
    free(joint->name);
    free(joint->owner);
}

tum_id tum_joint_create(tum_world *world, const tum_joint_def *def, tum_error *error) {
    tum_joint joint;
    if (!tum_world_has_joint_room(world, 1, error) || !design(world, def, &joint, error)) return 0;
    joint.id = ++world->last_joint;
    joint.name = tum_copy_text(def->name), joint.owner = tum_copy_text(def->owner);
    uint32_t index = tum_link_joint(&world->sim, &joint);
    tum_register_joint(world, index);
    tum_announce_joint(&world->sim, index);
    return joint.id;
}

void tum_discard_joint(tum_world *world, uint32_t index) {
    tum_store_joint_input(world, (tum_joint_input){.joint = world->sim.joints.items[index].id});
    unregister(world, index);
    tum_remove_joint(&world->sim, index);
}

bool tum_joint_remove(tum_world *world, tum_id id, tum_error *error) {
    uint32_t index;
    if (!find_joint(world, id, &index, error)) return false;
    tum_discard_joint(world, index);
    return true;
}

bool tum_joint_update(tum_world *world, tum_id id, const tum_joint_def *def, tum_error *error) {
    uint32_t index;
    if (!find_joint(world, id, &index, error)) return false;
    tum_joint *joint = &world->sim.joints.items[index];
    if (!check_names(world, id, def, error) || !tum_check_joint_options(joint->type, &def->options, error))
        return false;
    tum_joint_options options = def->options;
    tum_override_joint_input(world, index, !tum_same_text(joint->owner, def->owner), &options);
    char *name = tum_copy_text(def->name), *owner = tum_copy_text(def->owner);
    unregister(world, index);
    joint->name = name, joint->owner = owner;
    tum_register_joint(world, index);
    tum_set_joint_options(&world->sim, index, &options);
    return true;
}

bool tum_joint_examine(const tum_world *world, tum_id id, tum_joint_facts *facts) {
    uint32_t index = tum_joint_index(world, id);
    if (index == TUM_NONE) return false;
    const tum_sim *sim = &world->sim;
    const tum_joint *joint = &sim->joints.items[index];
    tum_joint_pose now = tum_joint_pose_of(sim, joint);
    *facts = (tum_joint_facts){.value = now.value, .force = joint->force, .torque = joint->torque};
    facts->def = (tum_joint_def){.type = joint->type,
                                 .a = sim->bodies.items[joint->body[0]].id,
                                 .b = joint->body[1] == TUM_NONE ? 0 : sim->bodies.items[joint->body[1]].id,
                                 .name = joint->name,
                                 .owner = joint->owner,
                                 .has_anchor = true,
                                 .has_anchor_b = joint->type == TUM_DISTANCE,
                                 .has_local_anchor_a = true,
                                 .has_local_anchor_b = true,
                                 .has_axis = joint->type != TUM_DISTANCE && joint->type != TUM_FIXED,
                                 .anchor = now.anchor[0],
                                 .anchor_b = now.anchor[1],
                                 .local_anchor_a = joint->anchor[0],
                                 .local_anchor_b = joint->anchor[1],
                                 .axis = quat_rotate(now.frame[1], (v3){1, 0, 0}),
                                 .options = joint->options};
    return true;
}

tum_ranking tum_joints_in_order(const tum_world *world) {
    tum_ranking order = {0};
    for (uint32_t i = 0; i < world->sim.joints.count; i++)
        if (world->sim.joints.items[i].id) array_push(&order, (tum_ranked){world->sim.joints.items[i].id, i});
    tum_sort_ranking(&order);
    return order;
}
