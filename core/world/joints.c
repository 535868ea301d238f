// Joints by id and name.
#include <inttypes.h>

#include "core/bodies/gears.h"
#include "core/bodies/joint_geometry.h"
#include "core/contacts/edits.h"
#include "core/world/internal.h"

// ---- Names

tum_id tum_joint_named(const tum_world *world, const char *name) {
    FOR_EACH_MATCH(index, &world->joints_by_name, tum_hash_text(name)) {
        const tum_joint *joint = tum_joint_at(&world->joints, index);
        if (strcmp(joint->name, name) == 0) return joint->id;
    }
    return 0;
}

// For the joint `self`, or for a new one if that is 0.
static bool check_names(const tum_world *world, tum_id self, const tum_joint_def *def, tum_error *error) {
    if (!tum_check_name("name", def->name, error) || !tum_check_name("owner", def->owner, error)) return false;
    tum_id holder = def->name ? tum_joint_named(world, def->name) : 0;
    return !holder || holder == self ||
           tum_fail(error, TUM_EXISTS, "name: \"%s\" is already joint %u", def->name, holder);
}

void tum_register_joint(tum_world *world, uint32_t index) {
    const tum_joint *joint = tum_joint_at(&world->joints, index);
    if (joint->name) tum_table_add(&world->joints_by_name, tum_hash_text(joint->name), index);
}

// Frees the joint's name and owner, and gives it those of `def`, which may be the same strings.
static void replace_names(tum_world *world, uint32_t index, const tum_joint_def *def) {
    tum_joint *joint = tum_joint_at(&world->joints, index);
    char *name = tum_copy_text(def->name);
    char *owner = tum_copy_text(def->owner);
    if (joint->name) tum_table_remove(&world->joints_by_name, tum_hash_text(joint->name), index);
    free(joint->name);
    free(joint->owner);
    joint->name = name;
    joint->owner = owner;
    tum_register_joint(world, index);
}

// ---- Creating, changing and removing

bool tum_world_has_joint_room(const tum_world *world, uint64_t count, tum_error *error) {
    if (count > world->config.max_joints || world->joints.count + count > world->config.max_joints)
        return tum_fail(error, TUM_LIMIT,
                        "%" PRIu64 " more joints don't fit: a world holds at most %u, and has %u (--max-joints)", count,
                        world->config.max_joints, world->joints.count);
    return count < UINT32_MAX - world->last_joint || tum_fail(error, TUM_LIMIT, "this world has used up its joint ids");
}

// Checks `def`, and fills in all of a joint but its id and names.
static bool resolve(const tum_world *world, const tum_joint_def *def, tum_joint *joint, tum_error *error) {
    if (def->type == TUM_GEAR)
        return check_names(world, 0, def, error) && tum_gear_from_def(&world->joints, def, joint, error);
    uint32_t a;
    uint32_t b = TUM_NONE;
    if (!tum_locate_body(&world->bodies, "a", def->a, &a, error)) return false;
    if (def->b && !tum_locate_body(&world->bodies, "b", def->b, &b, error)) return false;
    return check_names(world, 0, def, error) && tum_joint_from_def(&world->bodies, def, a, b, joint, error);
}

bool tum_joint_check(const tum_world *world, const tum_joint_def *def, tum_error *error) {
    tum_joint joint;
    return resolve(world, def, &joint, error);
}

tum_id tum_world_next_joint_id(const tum_world *world) { return world->last_joint + 1; }

bool tum_joint_check_after(const tum_world *world, const tum_joint_def *def, const tum_joint_type *earlier,
                           uint32_t count, tum_error *error) {
    if (def->type != TUM_GEAR) return tum_joint_check(world, def, error);
    return check_names(world, 0, def, error) &&
           tum_check_gear(&world->joints, def, tum_world_next_joint_id(world), earlier, count, error);
}

tum_id tum_joint_create(tum_world *world, const tum_joint_def *def, tum_error *error) {
    tum_joint joint;
    if (!tum_world_has_joint_room(world, 1, error) || !resolve(world, def, &joint, error)) return 0;
    joint.id = ++world->last_joint;
    uint32_t index = tum_add_joint(&world->pairs, &joint);
    replace_names(world, index, def);
    if (def->type != TUM_GEAR || def->has_offset) tum_note_new_joint(world, index);
    return joint.id;
}

void tum_discard_joint(tum_world *world, uint32_t index) {
    const tum_joint *joint = tum_joint_at(&world->joints, index);
    while (joint->first_gear != TUM_NONE) tum_discard_joint(world, tum_edge_index(joint->first_gear));
    tum_store_joint_input(&world->joint_inputs, (tum_joint_input){.joint = joint->id});
    replace_names(world, index, &(tum_joint_def){0});
    tum_remove_joint(&world->pairs, index);
}

bool tum_joint_remove(tum_world *world, tum_id id, tum_error *error) {
    uint32_t index;
    if (!tum_locate_joint(&world->joints, id, &index, error)) return false;
    tum_discard_joint(world, index);
    return true;
}

bool tum_joint_update(tum_world *world, tum_id id, const tum_joint_def *def, tum_error *error) {
    uint32_t index;
    if (!tum_locate_joint(&world->joints, id, &index, error)) return false;
    const tum_joint *joint = tum_joint_at(&world->joints, index);
    if (!check_names(world, id, def, error) || !tum_check_joint_options(joint->type, &def->options, error))
        return false;
    tum_joint_options options = def->options;
    bool has_new_owner = !tum_same_text(joint->owner, def->owner);
    tum_override_joint_input(&world->joint_inputs, index, has_new_owner, &options);
    if (has_new_owner) tum_cancel_players_joint_drives(&world->joint_drives, id);
    replace_names(world, index, def);
    tum_set_joint_options(&world->pairs, index, &options);
    return true;
}

bool tum_world_drive_joints(tum_world *world, const tum_joint_command *command, tum_error *error) {
    return tum_add_joint_drives(&world->joint_drives, command, error);
}

// ---- Reading

void tum_world_list_joints(const tum_world *world, tum_id *ids) {
    tum_ranking order = tum_joints_by_id(&world->joints);
    for (uint32_t i = 0; i < order.count; i++) ids[i] = (tum_id)order.items[i].rank;
    array_free(&order);
}

bool tum_joint_read(const tum_world *world, tum_id id, tum_joint_state *state) {
    uint32_t index = tum_joint_index(&world->joints, id);
    if (index == TUM_NONE) return false;
    const tum_joint *joint = tum_joint_at(&world->joints, index);
    tum_joint_motion now = tum_joint_motion_of(&world->bodies, joint);
    if (world->placements.list.count) now.value = tum_joint_value(world, joint);
    *state = (tum_joint_state){.value = now.value, .speed = now.speed, .effort = joint->effort};
    return true;
}

bool tum_joint_examine(const tum_world *world, tum_id id, tum_joint_facts *facts) {
    uint32_t index = tum_joint_index(&world->joints, id);
    if (index == TUM_NONE) return false;
    const tum_joint *joint = tum_joint_at(&world->joints, index);
    tum_joint_pose now = tum_joint_pose_of(&world->bodies, joint);
    *facts = (tum_joint_facts){.value = tum_joint_value(world, joint),
                               .made_length = joint->length,
                               .force = joint->force,
                               .torque = joint->torque};
    facts->def = (tum_joint_def){.type = joint->type,
                                 .a = tum_body_id(world, joint->body[0]),
                                 .b = tum_body_id(world, joint->body[1]),
                                 .name = joint->name,
                                 .owner = joint->owner,
                                 .has_anchor = true,
                                 .has_anchor_b = tum_joint_has_two_anchors(joint->type),
                                 .has_local_anchor_a = true,
                                 .has_local_anchor_b = true,
                                 .has_axis = tum_joint_kinds[joint->type].has_axis,
                                 .anchor = now.anchor[0],
                                 .anchor_b = now.anchor[1],
                                 .local_anchor_a = joint->anchor[0],
                                 .local_anchor_b = joint->anchor[1],
                                 .axis = quat_rotate(now.frame[1], (v3){1, 0, 0}),
                                 .options = joint->options};
    if (joint->type != TUM_GEAR) return true;
    facts->def = (tum_joint_def){.type = TUM_GEAR,
                                 .a = facts->def.a,
                                 .b = facts->def.b,
                                 .name = joint->name,
                                 .owner = joint->owner,
                                 .options = joint->options,
                                 .joint_a = tum_joint_at(&world->joints, joint->gear.joints[0])->id,
                                 .joint_b = tum_joint_at(&world->joints, joint->gear.joints[1])->id,
                                 .ratio = joint->gear.ratio,
                                 .offset = joint->gear.offset,
                                 .has_offset = true};
    return true;
}
