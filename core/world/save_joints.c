// Saving joints. They go by id, which brings each body's list back as it was.
#include "core/bodies/joint_geometry.h"
#include "core/world/save.h"

static void archive_joint(tum_archive *archive, const tum_world *world, tum_joint *joint) {
    tum_joint_options *options = &joint->options;
    tum_archive_u32(archive, &joint->id);
    ARCHIVE_ENUM(archive, joint->type, TUM_JOINT_TYPES - 1);
    for (int side = 0; side < 2; side++) {
        tum_archive_body_ref(archive, world, &joint->body[side], side == 1);
        tum_archive_dv3(archive, &joint->anchor[side]);
        tum_archive_quat(archive, &joint->frame[side]);
    }
    ARCHIVE_BOOLS(archive, &options->has_limits, &options->has_swing_limit, &options->has_motor, &options->has_spring,
                  &options->has_spring_target, &options->collide);
    ARCHIVE_FLOATS(archive, &options->low, &options->high, &options->swing_limit, &options->motor_speed,
                   &options->motor_max_force, &options->spring_hertz, &options->spring_damping_ratio,
                   &options->spring_target, &options->break_force);
    ARCHIVE_RECORD(archive, &joint->value);
    tum_archive_f32(archive, &joint->length);
    ARCHIVE_RECORD(archive, &joint->forces);
    ARCHIVE_RECORD(archive, &joint->force);
    ARCHIVE_RECORD(archive, &joint->torque);
    tum_archive_text(archive, &joint->name, TUM_MAX_NAME_BYTES);
    tum_archive_text(archive, &joint->owner, TUM_MAX_NAME_BYTES);
}

static bool is_load_in_range(const tum_joint *joint) {
    float load = v3_norm1(joint->force) + v3_norm1(joint->torque) + fabsf(joint->value);
    for (int row = 0; row < TUM_JOINT_FORCES; row++) load += fabsf(joint->forces[row]);
    return isfinite(load);
}

// `*last` is the id of the one before.
static void read_joint(tum_archive *archive, tum_world *world, tum_id *last) {
    tum_joint joint = {0};
    tum_error error;
    archive_joint(archive, world, &joint);
    if (!is_load_in_range(&joint)) tum_clear_joint_load(&joint);
    bool sound = joint.id > *last && joint.id <= world->last_joint && joint.body[0] != joint.body[1] &&
                 dv3_length(joint.anchor[0]) + dv3_length(joint.anchor[1]) < 1e4 * TUM_MAX_COORDINATE &&
                 !(joint.name && tum_joint_named(world, joint.name));
    tum_archive_require(archive, sound, "a joint is out of order or out of range");
    if (tum_archive_accept(archive, tum_check_joint_options(joint.type, &joint.options, &error), &error)) {
        tum_register_joint(world, tum_insert_joint(&world->joints, &joint));
        *last = joint.id;
        return;
    }
    free(joint.name);
    free(joint.owner);
}

void tum_archive_joints(tum_archive *archive, tum_world *world) {
    tum_ranking order = tum_joints_by_id(&world->joints);
    uint32_t count = order.count;
    tum_id last = 0;
    tum_error error;
    tum_archive_count(archive, &count, 128);
    if (count > world->config.max_joints && archive->reading)
        tum_archive_accept(archive, tum_world_has_joint_room(world, count, &error), &error);
    for (uint32_t i = 0; archive->reading && i < count && tum_archive_ok(archive); i++)
        read_joint(archive, world, &last);
    for (uint32_t i = 0; i < order.count; i++) {
        tum_joint copy = world->joints.all.items[order.items[i].item];
        archive_joint(archive, world, &copy);
    }
    array_free(&order);
}
