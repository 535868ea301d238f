// What a journal holds, and playing it back. Each frame of a segment is one MessagePack list of these records:
//
//   [tick]                                         tick record: the world has reached this tick
//   [tick, hash]                                   the same, and it has this hash after the records before
//   [tick, method, params, sender, role, player]   command record: this was applied at this tick
//
// Steps have no records of their own. Playback steps the world until it is at each record's tick.
#pragma once
#include "server/commands/call.h"
#include "server/journal/segment.h"

// `hash` may be NULL.
void tum_put_tick_record(tum_writer *records, uint64_t tick, const uint64_t *hash);
// Call it before the command is applied.
void tum_put_command_record(tum_writer *records, const tum_call *call);

// Start it with tum_playback_begin, and don't move it.
typedef struct tum_playback {
    tum_instance_config config;
    tum_instance *instance; // NULL until the first segment

    // The caller may set these.
    bool stops_at_difference;
    // Called before each step. To stop the playback, it fills the fault and returns false.
    bool (*before_step)(struct tum_playback *playback, tum_fault *fault);
    void *context;

    // What has been played so far.
    uint64_t ticks, commands, refusals, hashes;
    uint64_t last_sender;
    tum_fault first_refusal;
    bool differs;            // a hash was not the stored one, or a command was refused
    uint64_t agreed_tick;    // of the last hash that was right
    uint64_t differing_tick; // of the first difference
} tum_playback;

// History was made under limits that may since have changed, so it plays under none.
void tum_playback_begin(tum_playback *playback, const tum_instance_config *config);
// The first segment's checkpoint starts the world; a later one's is compared with it. Returns false on damage or, with
// the code `limit`, for want of memory. A difference is no failure.
bool tum_play_segment(tum_playback *playback, const tum_segment *segment, tum_fault *fault);
void tum_playback_end(tum_playback *playback);
