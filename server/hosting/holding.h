// A world whose next step there is no memory for is held: it stands still, serves commands, and goes on from the same
// state when there is room. To its history that is no different from a slow tick.
#pragma once
#include "server/hosting/host.h"

// How long a held world waits before it asks again.
#define TUM_HELD_NS (250 * TUM_MILLISECOND)

// From the room's own job, before each step. `more_bytes` is what the caller may allocate with it.
bool tum_room_may_step(tum_room *room, uint64_t more_bytes, tum_fault *fault);
