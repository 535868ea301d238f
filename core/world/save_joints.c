// Saving joints and their drives. Joints go by id, which brings each body's list back as it was, and puts each gear
// after its joints.
#include "core/bodies/gears.h"
#include "core/bodies/joint_geometry.h"
#include "core/world/save.h"

// A gear is saved as its definition.
static void archive_gear(tum_archive *archive, const tum_world *world, tum_joint *joint) {
    tum_joint_def def = {.ratio = joint->gear.ratio, .offset = joint->gear.offset, .has_offset = true};
    if (!archive->reading) {
        def.joint_a = tum_joint_at(&world->joints, joint->gear.joints[0])->id;
        def.joint_b = tum_joint_at(&world->joints, joint->gear.joints[1])->id;
    }
    ARCHIVE_EACH(archive, uint32_t, tum_archive_u32, &def.joint_a, &def.joint_b);
    ARCHIVE_EACH(archive, double, tum_archive_f64, &def.ratio, &def.offset);
    if (!archive->reading) return;
    tum_id id = joint->id;
    tum_error error;
    tum_archive_accept(archive, tum_gear_from_def(&world->joints, &def, joint, &error), &error);
    joint->id = id;
}

static void archive_actuation(tum_archive *archive, tum_joint *joint) {
    tum_joint_options *options = &joint->options;
    bool is_actuated = joint->layout & TUM_JOINT_ACTUATED;
    ARCHIVE_BOOLS(archive, &options->has_spring_cap, &options->is_servo, &is_actuated);
    ARCHIVE_FLOATS(archive, &options->spring_stiffness, &options->spring_damping, &options->spring_max_force,
                   &options->break_torque);
    ARCHIVE_RECORD(archive, &joint->value_rest);
    ARCHIVE_RECORD(archive, &joint->effort);
    if (is_actuated) joint->layout |= TUM_JOINT_ACTUATED;
    tum_archive_require(archive, !is_actuated || tum_joint_kinds[joint->type].coordinate != TUM_NO_COORDINATE,
                        "a joint that has no coordinate is driven");
}

void tum_archive_joint(tum_archive *archive, const tum_world *world, tum_joint *joint) {
    tum_joint_options *options = &joint->options;
    tum_archive_u32(archive, &joint->id);
    ARCHIVE_ENUM(archive, joint->type, archive->format < 2 ? TUM_DISTANCE : TUM_GEAR);
    if (joint->type == TUM_GEAR) archive_gear(archive, world, joint);
    for (int side = 0; side < 2 && joint->type != TUM_GEAR; side++) {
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
    if (archive->format >= 2) archive_actuation(archive, joint);
    tum_archive_text(archive, &joint->name, TUM_MAX_NAME_BYTES);
    tum_archive_text(archive, &joint->owner, TUM_MAX_NAME_BYTES);
}

static bool is_load_in_range(const tum_joint *joint) {
    float load = v3_norm1(joint->force) + v3_norm1(joint->torque) + fabsf(joint->value) + fabsf(joint->value_rest) +
                 fabsf(joint->effort);
    for (int row = 0; row < TUM_JOINT_FORCES; row++) load += fabsf(joint->forces[row]);
    return isfinite(load);
}

// `*last` is the id of the one before.
static void read_joint(tum_archive *archive, tum_world *world, tum_id *last) {
    tum_joint joint = {0};
    tum_error error;
    tum_archive_joint(archive, world, &joint);
    if (!is_load_in_range(&joint)) tum_clear_joint_load(&joint);
    bool has_sound_ends = joint.type == TUM_GEAR ||
                          (joint.body[0] != joint.body[1] &&
                           dv3_length(joint.anchor[0]) + dv3_length(joint.anchor[1]) < 1e4 * TUM_MAX_COORDINATE);
    bool sound = joint.id > *last && joint.id <= world->last_joint && has_sound_ends &&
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

void tum_archive_drive(tum_archive *archive, tum_joint_drive_entry *drive) {
    ARCHIVE_EACH(archive, uint32_t, tum_archive_u32, &drive->joint, &drive->ticks);
    ARCHIVE_EACH(archive, uint64_t, tum_archive_u64, &drive->sender, &drive->at_tick);
    ARCHIVE_FLOATS(archive, &drive->effort, &drive->speed, &drive->target);
    ARCHIVE_BOOLS(archive, &drive->has_effort, &drive->has_speed, &drive->has_target, &drive->capped, &drive->started);
}

static void archive_drives(tum_archive *archive, tum_joint_drives *drives) {
    uint32_t count = drives->count;
    tum_archive_count(archive, &count, 41);
    for (uint32_t i = 0; archive->reading && i < count && tum_archive_ok(archive); i++) {
        tum_joint_drive_entry drive = {0};
        tum_error error;
        tum_archive_drive(archive, &drive);
        tum_archive_require(archive, drive.sender < 1ull << 63, "a drive's sender is out of range");
        if (tum_archive_accept(archive, tum_check_joint_drive(&drive, &error), &error))
            tum_hold_joint_drive(drives, drive);
    }
    for (uint32_t i = 0; !archive->reading && i < drives->held.count; i++) {
        tum_joint_drive_entry copy = drives->held.items[i];
        if (!copy.ended) tum_archive_drive(archive, &copy);
    }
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
        tum_archive_joint(archive, world, &copy);
    }
    array_free(&order);
    if (archive->format >= 2) archive_drives(archive, &world->joint_drives);
}
