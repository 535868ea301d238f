#include "core/controllers/joint_drives.h"

#include <inttypes.h>

#include "core/contacts/edits.h"

static const double MOST_AHEAD_S = 2;
enum { SENDERS_PER_JOINT = 4 }; // a joint may hold this many connections' worth of its owner's drives

static tum_joint_store *joints_of(const tum_joint_drives *drives) { return drives->inputs->pairs->joints; }
static const tum_tick *tick_of(const tum_joint_drives *drives) { return joints_of(drives)->bodies->tick; }

// ---- The list

// A player may have many connections, and its drives may outlive them, so they are also counted by joint.
static uint64_t count_key_of_joint(tum_id joint) { return 1ull << 63 | joint; }

static uint32_t capped_count(const tum_joint_drives *drives, uint64_t key) {
    uint32_t count = tum_table_find(&drives->capped_counts, key);
    return count == TUM_NONE ? 0 : count;
}

static void count_drive(tum_joint_drives *drives, const tum_joint_drive_entry *drive, int change) {
    drives->count += (uint32_t)change;
    const uint64_t keys[2] = {drive->sender, count_key_of_joint(drive->joint)};
    for (int i = 0; i < 2 && drive->capped; i++) {
        uint32_t count = capped_count(drives, keys[i]);
        tum_table_remove(&drives->capped_counts, keys[i], count);
        if (count + (uint32_t)change) tum_table_add(&drives->capped_counts, keys[i], count + (uint32_t)change);
    }
}

// It stays in the list until that is compacted, so indices hold.
static void mark_ended(tum_joint_drives *drives, uint32_t index) {
    tum_joint_drive_entry *drive = &drives->held.items[index];
    assert(!drive->ended);
    if (drive->started) tum_table_remove(&drives->started, drive->joint, index);
    count_drive(drives, drive, -1);
    drive->ended = true;
}

static void compact(tum_joint_drives *drives) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < drives->held.count; i++) {
        const tum_joint_drive_entry *drive = &drives->held.items[i];
        if (drive->ended) continue;
        if (drive->started && kept != i) {
            tum_table_remove(&drives->started, drive->joint, i);
            tum_table_add(&drives->started, drive->joint, kept);
        }
        drives->held.items[kept++] = *drive;
    }
    assert(kept == drives->count);
    drives->held.count = kept;
}

void tum_hold_joint_drive(tum_joint_drives *drives, tum_joint_drive_entry drive) {
    // A paused world may see any number come and go between steps.
    if (drives->held.count > 2 * drives->count + 64) compact(drives);
    if (drive.started) tum_table_add(&drives->started, drive.joint, drives->held.count);
    array_push(&drives->held, drive);
    count_drive(drives, &drive, 1);
}

// Only a joint's owner sends it capped drives, and a new owner ends them, so they are all one player's.
static uint32_t find_replaced(const tum_joint_drives *drives, const tum_joint_drive_entry *drive) {
    uint32_t first = TUM_NONE; // there may be several whose senders have left, and the table has no order
    FOR_EACH_MATCH(index, &drives->started, drive->joint) {
        const tum_joint_drive_entry *other = &drives->held.items[index];
        if (other->capped == drive->capped && (drive->capped || other->sender == drive->sender))
            first = u32_min(first, index);
    }
    return first;
}

// ---- Starting and ending

static void start(tum_joint_drives *drives, uint32_t index) {
    tum_joint_drive_entry *drive = &drives->held.items[index];
    tum_joint_order order = {.joint = drive->joint,
                             .player_sender = drive->capped ? drive->sender : 0,
                             .has_speed = drive->has_speed,
                             .has_target = drive->has_target,
                             .speed = drive->speed,
                             .target = drive->target};
    // It is refused only if the motor or the spring has gone since it was scheduled.
    if (order.has_speed || order.has_target) tum_apply_joint_order(drives->inputs, &order, &(tum_error){0});
    uint32_t replaced = drive->has_effort ? find_replaced(drives, drive) : TUM_NONE;
    if (replaced != TUM_NONE) mark_ended(drives, replaced);
    if (!drive->has_effort || drive->effort == 0) {
        mark_ended(drives, index);
        return;
    }
    drive->started = true;
    tum_table_add(&drives->started, drive->joint, index);
}

void tum_drop_senders_joint_drives(tum_joint_drives *drives, bool all, uint64_t sender) {
    for (uint32_t i = 0; i < drives->held.count; i++) {
        tum_joint_drive_entry *drive = &drives->held.items[i];
        if (drive->ended || !drive->sender || !(all || drive->sender == sender)) continue;
        // An admin's speed or target is a setting of the joint's, which outlives its connection.
        if (drive->capped || drive->started) drive->has_speed = drive->has_target = false;
        drive->has_effort &= drive->ticks == 1;
        if (!drive->has_effort && !drive->has_speed && !drive->has_target) {
            mark_ended(drives, i);
            continue;
        }
        // It still acts, but for nobody: a later connection may get the same number.
        count_drive(drives, drive, -1);
        drive->sender = 0;
        count_drive(drives, drive, 1);
    }
}

void tum_cancel_players_joint_drives(tum_joint_drives *drives, tum_id joint) {
    for (uint32_t i = 0; i < drives->held.count && capped_count(drives, count_key_of_joint(joint)); i++) {
        const tum_joint_drive_entry *drive = &drives->held.items[i];
        if (!drive->ended && drive->capped && drive->joint == joint) mark_ended(drives, i);
    }
}

// ---- Checking

bool tum_check_joint_drive(const tum_joint_drive_entry *drive, tum_error *error) {
    return tum_check_range("effort", drive->effort, -TUM_MAX_FORCE, TUM_MAX_FORCE, error) &&
           tum_check_range("speed", drive->speed, -TUM_MAX_SPEED, TUM_MAX_SPEED, error) &&
           tum_check_range("target", drive->target, -TUM_MAX_COORDINATE, TUM_MAX_COORDINATE, error);
}

static bool check_against_joint(const tum_joint_store *joints, const tum_joint_drive_entry *drive, tum_error *error) {
    uint32_t index = tum_joint_index(joints, drive->joint);
    if (index == TUM_NONE) return tum_fail(error, TUM_NOT_FOUND, "joints: there is no joint %u", drive->joint);
    const tum_joint *joint = tum_joint_at(joints, index);
    if (tum_joint_kinds[joint->type].coordinate == TUM_NO_COORDINATE)
        return tum_fail(error, TUM_BAD_REQUEST, "joints: joint %u has no coordinate to drive", joint->id);
    if (drive->has_speed && !joint->options.has_motor)
        return tum_fail(error, TUM_BAD_REQUEST, "speed: joint %u has no motor", joint->id);
    if (drive->has_target && !joint->options.has_spring)
        return tum_fail(error, TUM_BAD_REQUEST, "target: joint %u has no spring", joint->id);
    if (tum_joint_turns(joint->type)) return tum_check_range("speed", drive->speed, -TUM_MAX_SPIN, TUM_MAX_SPIN, error);
    return joint->type != TUM_DISTANCE || tum_check_range("target", drive->target, 0, TUM_MAX_COORDINATE, error);
}

static tum_joint_drive_entry drive_in(const tum_joint_command *command, uint32_t i) {
    return (tum_joint_drive_entry){.joint = command->joints[i],
                                   .ticks = command->ticks,
                                   .sender = command->sender,
                                   .at_tick = command->at_tick,
                                   .effort = command->effort ? command->effort[i] : 0,
                                   .speed = command->speed ? command->speed[i] : 0,
                                   .target = command->target ? command->target[i] : 0,
                                   .has_effort = command->effort,
                                   .has_speed = command->speed,
                                   .has_target = command->target,
                                   .capped = command->capped};
}

// One that replaces another takes no more room, but from now on it counts against its own connection.
static bool check_all(const tum_joint_drives *drives, const tum_joint_command *command, bool due, tum_error *error) {
    uint64_t in_world = 0;
    uint64_t of_sender = 0;
    for (uint32_t i = 0; i < command->count; i++) {
        tum_joint_drive_entry drive = drive_in(command, i);
        if (!tum_check_joint_drive(&drive, error) || !check_against_joint(joints_of(drives), &drive, error))
            return false;
        if (due && drive.effort == 0) continue;
        uint32_t replaced = due ? find_replaced(drives, &drive) : TUM_NONE;
        in_world += replaced == TUM_NONE;
        of_sender += replaced == TUM_NONE || drives->held.items[replaced].sender != drive.sender;
        if (drive.capped && replaced == TUM_NONE &&
            capped_count(drives, count_key_of_joint(drive.joint)) / SENDERS_PER_JOINT >= drives->most_per_sender)
            return tum_fail(error, TUM_LIMIT, "a joint takes at most %d times --max-player-forces from its owner",
                            SENDERS_PER_JOINT);
    }
    if (in_world && drives->count + in_world > drives->most)
        return tum_fail(error, TUM_LIMIT, "a world holds at most %u pending and lasting drives (--max-forces)",
                        drives->most);
    if (command->capped && of_sender && capped_count(drives, command->sender) + of_sender > drives->most_per_sender)
        return tum_fail(error, TUM_LIMIT,
                        "a player may have at most %u pending and lasting drives (--max-player-forces)",
                        drives->most_per_sender);
    return true;
}

bool tum_add_joint_drives(tum_joint_drives *drives, const tum_joint_command *command, tum_error *error) {
    const tum_tick *tick = tick_of(drives);
    uint64_t latest = tick->number + (uint64_t)ceil(MOST_AHEAD_S * tick->settings.tick_rate);
    if (command->at_tick > latest)
        return tum_fail(error, TUM_BAD_REQUEST, "at_tick: got %" PRIu64 "; allowed is up to %" PRIu64 ", 2 s ahead",
                        command->at_tick, latest);
    bool due = command->at_tick <= tick->number + 1;
    if (!check_all(drives, command, due, error)) return false;
    for (uint32_t i = 0; i < command->count; i++) {
        tum_hold_joint_drive(drives, drive_in(command, i));
        if (due) start(drives, drives->held.count - 1);
    }
    return true;
}

// ---- In the step

// The index of the joint that a drive acts on. If that has gone, the drive ends and this gives TUM_NONE.
static uint32_t target_of(tum_joint_drives *drives, uint32_t index) {
    if (drives->held.items[index].ended) return TUM_NONE;
    const tum_joint_store *joints = joints_of(drives);
    uint32_t joint = tum_joint_index(joints, drives->held.items[index].joint);
    if (joint != TUM_NONE && tum_joint_kinds[tum_joint_at(joints, joint)->type].coordinate != TUM_NO_COORDINATE)
        return joint;
    mark_ended(drives, index);
    return TUM_NONE;
}

static void apply_efforts(tum_controller *controller) {
    tum_joint_drives *drives = (tum_joint_drives *)controller;
    tum_joint_store *joints = joints_of(drives);
    for (uint32_t i = 0; i < drives->held.count; i++) {
        const tum_joint_drive_entry *drive = &drives->held.items[i];
        uint32_t index = drive->started ? target_of(drives, i) : TUM_NONE;
        if (index == TUM_NONE) continue;
        tum_joint *joint = tum_joint_at(joints, index);
        tum_actuate_joint(joints, index);
        tum_wake_joint(drives->inputs->pairs, joint);
        if (drive->capped) {
            float cap = f_max(tum_motor_cap(&joint->options), tum_spring_cap(&joint->options));
            joint->players_drive = f_clamp(drive->effort, -cap, cap);
            joint->players_top_speed = tum_player_motor_speed(joints, index);
        } else {
            joint->drive = f_clamp(joint->drive + drive->effort, -(float)TUM_MAX_FORCE, (float)TUM_MAX_FORCE);
        }
    }
}

static void expire_drives(tum_controller *controller) {
    tum_joint_drives *drives = (tum_joint_drives *)controller;
    for (uint32_t i = 0; i < drives->held.count; i++) {
        tum_joint_drive_entry *drive = &drives->held.items[i];
        uint32_t index = target_of(drives, i);
        if (index == TUM_NONE || !drive->started) continue;
        tum_joint *joint = tum_joint_at(joints_of(drives), index);
        joint->drive = 0;
        joint->players_drive = 0;
        joint->players_top_speed = 0;
        if (drive->ticks && --drive->ticks == 0) mark_ended(drives, i);
    }
    // These start now, so that a command that comes before the next step replaces them and not the other way round.
    for (uint32_t i = 0; i < drives->held.count; i++) {
        const tum_joint_drive_entry *drive = &drives->held.items[i];
        if (!drive->ended && !drive->started && drive->at_tick <= tick_of(drives)->number + 1) start(drives, i);
    }
    compact(drives);
}

static void free_drives(tum_controller *controller) {
    tum_joint_drives *drives = (tum_joint_drives *)controller;
    array_free(&drives->held);
    tum_table_free(&drives->started);
    tum_table_free(&drives->capped_counts);
}

void tum_joint_drives_init(tum_joint_drives *drives, tum_joint_inputs *inputs, uint32_t most,
                           uint32_t most_per_sender) {
    static const tum_controller_hooks hooks = {
        .before_solve = apply_efforts, .after_step = expire_drives, .free = free_drives};
    *drives = (tum_joint_drives){
        .controller.hooks = &hooks, .inputs = inputs, .most = most, .most_per_sender = most_per_sender};
}
