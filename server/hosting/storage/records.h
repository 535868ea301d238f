// What a journal's frames hold, and playing them back. A frame is one MessagePack list of these:
//
//   [tick]                                         the world has reached this tick
//   [tick, hash]                                   and has this hash, after the records before
//   [tick, method, params, sender, role, player]   a command that was applied at this tick
#pragma once
#include "server/commands/call.h"
#include "server/hosting/storage/segment.h"

// `hash` may be NULL.
void tum_put_mark(tum_writer *records, uint64_t tick, const uint64_t *hash);
// Before it is applied.
void tum_put_command(tum_writer *records, const tum_call *call);

// Start it with tum_playback_begin, and don't move it.
typedef struct tum_playback {
    tum_instance_config config;
    tum_instance *instance; // NULL until the first segment

    // The caller may set these.
    bool stops_at_difference;
    // Called with each tick as the world leaves it. Returning false fills the fault, and stops the playback.
    bool (*before_step)(struct tum_playback *playback, tum_fault *fault);
    void *context;

    uint64_t ticks, commands, refusals, hashes; // so far
    uint64_t last_sender;
    tum_fault first_refusal;
    bool differs; // a hash was not the stored one, or a command was refused
    uint64_t agreed_tick, differing_tick;
} tum_playback;

// History was made under limits that may since have changed, so it plays under none.
void tum_playback_begin(tum_playback *playback, const tum_instance_config *config);
// The first segment's checkpoint starts the world; a later one's is held against it. Returns false on damage or, with
// `limit`, for want of memory; not for a difference.
bool tum_play_segment(tum_playback *playback, const tum_segment *segment, tum_fault *fault);
void tum_playback_end(tum_playback *playback);
