// The controller for drives. A *drive* is one joint's part of a tum_joint_command, kept while it is scheduled or while
// its effort lasts. Each step hands the efforts to the solver, which applies them along the joints' own rows.
#pragma once
#include "core/controllers/controller.h"
#include "core/controllers/joint_command.h"
#include "core/controllers/joint_inputs.h"

typedef struct {
    tum_id joint;
    uint32_t ticks; // once it has started, it counts down
    uint64_t sender, at_tick;
    float effort, speed, target;
    bool has_effort, has_speed, has_target;
    bool capped, started;
    bool ended; // it is only waiting to be dropped from the list
} tum_joint_drive_entry;

typedef struct {
    tum_controller controller;
    tum_joint_inputs *inputs;
    uint32_t most, most_per_sender;

    TUM_ARRAY(tum_joint_drive_entry) held; // in the order that they came
    uint32_t count;                        // of those that have not ended
    tum_table started;                     // by joint: one of its owner's, and one for each admin's connection
    tum_table capped_counts;               // how many players' drives each sender, and each joint, has
} tum_joint_drives;

// `most` and `most_per_sender` limit those that are held at once.
void tum_joint_drives_init(tum_joint_drives *drives, tum_joint_inputs *inputs, uint32_t most, uint32_t most_per_sender);

// Checks all of it, and then starts or schedules each joint's drive.
bool tum_add_joint_drives(tum_joint_drives *drives, const tum_joint_command *command, tum_error *error);
// Checks its numbers alone.
bool tum_check_joint_drive(const tum_joint_drive_entry *drive, tum_error *error);
// Adds one to the list as it is.
void tum_hold_joint_drive(tum_joint_drives *drives, tum_joint_drive_entry drive);

// Ends the drives of one sender, or of `all`. Efforts of one tick still act.
void tum_drop_senders_joint_drives(tum_joint_drives *drives, bool all, uint64_t sender);
// Ends all that players have asked of a joint, since it has a new owner.
void tum_cancel_players_joint_drives(tum_joint_drives *drives, tum_id joint);
