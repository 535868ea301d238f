// Which bodies and joints belong to which group, and saving that.
#include "core/world/group_store.h"

#include "core/world/save.h"

enum { SAVED_GROUP_BYTES = 21, SAVED_POSE_BYTES = sizeof(dv3) + sizeof(quat) };

static void free_group(tum_group *group) {
    free((void *)group->name);
    free((void *)group->prefab_poses);
}

void tum_group_store_free(tum_group_store *groups) {
    for (uint32_t i = 0; i < groups->entries.count; i++) free_group(&groups->entries.items[i].group);
    array_free(&groups->entries);
    array_free(&groups->vacant);
    tum_table_free(&groups->by_name);
    tum_table_free(&groups->by_body);
}

const tum_group *tum_group_named(const tum_world *world, const char *name) {
    FOR_EACH_MATCH(index, &world->groups.by_name, tum_hash_text(name)) {
        const tum_group *group = &world->groups.entries.items[index].group;
        if (strcmp(group->name, name) == 0) return group;
    }
    return NULL;
}

const tum_group *tum_group_of(const tum_world *world, tum_id body) {
    uint32_t index = tum_table_find(&world->groups.by_body, body);
    return index == TUM_NONE ? NULL : &world->groups.entries.items[index].group;
}

tum_id tum_group_leader(const tum_world *world, const tum_group *group) {
    for (tum_id id = group->first_body; id - group->first_body < group->body_count; id++)
        if (tum_body_index(&world->bodies, id) != TUM_NONE) return id;
    return 0;
}

void tum_group_create(tum_world *world, const tum_group *group) {
    assert(tum_group_leader(world, group) && !(group->name && tum_group_named(world, group->name)));
    tum_group_store *groups = &world->groups;
    uint32_t index = array_take_index(&groups->entries, &groups->vacant);
    tum_group_entry *entry = &groups->entries.items[index];
    *entry = (tum_group_entry){.group = *group};
    entry->group.name = tum_copy_text(group->name);
    entry->group.prefab_poses = tum_copy(group->prefab_poses, group->body_count * sizeof *group->prefab_poses);
    if (group->name) tum_table_add(&groups->by_name, tum_hash_text(group->name), index);

    tum_indices *collision_groups = &world->bodies.collision_groups;
    for (tum_id id = group->first_body; id - group->first_body < group->body_count; id++) {
        uint32_t body = tum_body_index(&world->bodies, id);
        if (body == TUM_NONE) continue;
        tum_table_add(&groups->by_body, id, index);
        entry->bodies_left++;
        if (group->self_collide) continue;
        while (collision_groups->count <= body) array_push(collision_groups, TUM_NONE);
        collision_groups->items[body] = index;
    }
}

void tum_leave_group(tum_world *world, uint32_t body_index) {
    tum_group_store *groups = &world->groups;
    tum_id id = tum_body_id(world, body_index);
    uint32_t index = tum_table_find(&groups->by_body, id);
    if (index == TUM_NONE) return;
    tum_table_remove(&groups->by_body, id, index);

    tum_group_entry *entry = &groups->entries.items[index];
    if (!entry->group.self_collide) world->bodies.collision_groups.items[body_index] = TUM_NONE;
    if (--entry->bodies_left) return;
    if (entry->group.name) tum_table_remove(&groups->by_name, tum_hash_text(entry->group.name), index);
    free_group(&entry->group);
    *entry = (tum_group_entry){0};
    array_push(&groups->vacant, index);
}

// ---- Saving, in the order of their ids

static void archive_group(tum_archive *archive, tum_group *group) {
    tum_archive_text(archive, (char **)&group->name, TUM_MAX_NAME_BYTES);
    ARCHIVE_EACH(archive, uint32_t, tum_archive_u32, &group->first_body, &group->first_joint, &group->joint_count);
    tum_archive_bool(archive, &group->self_collide);
    tum_archive_count(archive, &group->body_count, SAVED_POSE_BYTES);
    tum_frame_pose *read = archive->reading ? tum_alloc(group->body_count, sizeof *read) : NULL;
    if (read) group->prefab_poses = read;

    for (uint32_t i = 0; i < group->body_count; i++) {
        tum_frame_pose at = group->prefab_poses[i];
        tum_archive_dv3(archive, &at.position);
        tum_archive_quat(archive, &at.rotation);
        if (!read) continue;
        tum_archive_require(archive, dv3_is_within(at.position, 2 * TUM_MAX_COORDINATE),
                            "a group's body is out of range");
        read[i] = at;
    }
}

// The last ids of the groups so far.
typedef struct {
    uint64_t body, joint;
} last_ids;

static void read_group(tum_archive *archive, tum_world *world, last_ids *last) {
    tum_group group = {0};
    archive_group(archive, &group);
    bool is_in_order = group.first_body > last->body && (!group.joint_count || group.first_joint > last->joint);
    last->body = (uint64_t)group.first_body + group.body_count - 1;
    if (group.joint_count) last->joint = (uint64_t)group.first_joint + group.joint_count - 1;

    bool has_free_name = !group.name || (group.name[0] && !tum_group_named(world, group.name));
    bool sound = is_in_order && last->body <= world->last_body && last->joint <= world->last_joint &&
                 group.body_count <= TUM_MAX_GROUP_BODIES && group.joint_count <= TUM_MAX_GROUP_JOINTS &&
                 has_free_name && tum_group_leader(world, &group);
    if (tum_archive_require(archive, sound, "a group is empty, out of order or there twice"))
        tum_group_create(world, &group);
    free_group(&group);
}

void tum_archive_groups(tum_archive *archive, tum_world *world) {
    if (archive->format < 2) return;
    const tum_group_store *groups = &world->groups;
    uint32_t count = groups->entries.count - groups->vacant.count;
    tum_archive_count(archive, &count, SAVED_POSE_BYTES);
    if (archive->reading) {
        last_ids last = {0};
        for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) read_group(archive, world, &last);
        return;
    }

    tum_ranking order = {0};
    for (uint32_t i = 0; i < groups->entries.count; i++)
        if (groups->entries.items[i].bodies_left)
            array_push(&order, (tum_ranked){.rank = groups->entries.items[i].group.first_body, .item = i});
    tum_sort_ranking(&order);
    for (uint32_t i = 0; i < order.count; i++) {
        tum_group copy = groups->entries.items[order.items[i].item].group;
        archive_group(archive, &copy);
    }
    array_free(&order);
}

uint64_t tum_group_store_bytes(const tum_group_store *groups) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < groups->entries.count; i++) {
        const tum_group *group = &groups->entries.items[i].group;
        bytes += SAVED_GROUP_BYTES + (group->name ? strlen(group->name) : 0);
        bytes += (uint64_t)group->body_count * SAVED_POSE_BYTES;
    }
    return bytes;
}
