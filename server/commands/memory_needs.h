// What commands and steps ask of the memory budget. A config with no budget, as in playback, refuses nothing.
#pragma once
#include "server/commands/call.h"

// ---- Commands

// Before a method's handler, with its values read. tum_release_call gives back all that a call has claimed.
bool tum_claim_for_method(tum_call *call);
void tum_release_call(tum_call *call);
// More for the same call.
bool tum_claim_for_call(tum_call *call, uint64_t bytes, tum_memory_use use);

// What the definitions of some new bodies add up to. Zero is none.
typedef struct {
    uint64_t count, content_bytes, other_bytes;
    uint64_t recent_shapes[64]; // by hash, so that a list of alike bodies pays for their shape once
} tum_body_tally;
void tum_tally_bodies(tum_body_tally *tally, const tum_body_def *def, uint64_t count);
// Nothing more of the call is refused for want of memory after this, so that it makes all of them or none.
bool tum_claim_for_bodies(tum_call *call, const tum_body_tally *tally);
// For what `body.set` adds: a scaled shape, or a path.
bool tum_claim_for_edit(tum_call *call, const tum_body_def *before, const tum_body_def *after);
bool tum_claim_for_joints(tum_call *call, uint64_t count);
// For a named shape, apart from its cooking.
bool tum_claim_for_shape(tum_call *call);

// The most that cooking takes at once.
uint64_t tum_bytes_to_cook(uint64_t triangles, uint64_t vertices, uint64_t hull_points, uint64_t heights,
                           uint64_t parts);
// Refuses only for want of memory. If the shape can't be solid, the core says why when it is asked.
bool tum_make_solid_within_budget(tum_call *call, tum_shape *shape);
uint64_t tum_bytes_to_describe(const tum_shape *shape);
// For a saved state whose contents are not known.
uint64_t tum_bytes_to_load(uint64_t state_size);

// ---- Instances

// After a change: reserves what the next step and checkpoint will need, or gives back what they no longer do.
void tum_renew_reservation(tum_instance *instance);
// Whether there is memory for the next step, with `more_bytes` beside it. A world that waits loses nothing.
bool tum_reserve_step(tum_instance *instance, uint64_t more_bytes, tum_fault *fault);
// Whether a new world's first step has room, as tum_reserve_step asks, and whether the world leaves the margin free.
bool tum_admit_instance(tum_instance *instance, tum_fault *fault);
// After each step.
void tum_note_step(tum_instance *instance);
// As tum_instance_save, or NULL.
void *tum_save_within_budget(tum_instance *instance, size_t *size, tum_fault *fault);
