// Sleep. An island is not stored: it wakes by spreading through the contacts and joints that it kept.
#pragma once
#include "core/dynamics/sim.h"

// Wakes a body and its island, and restarts its wait for sleep. A static or frozen body stays as it is.
void tum_wake(tum_sim *sim, uint32_t index);
// Wakes whatever touches a body or is joined to it.
void tum_wake_neighbours(tum_sim *sim, uint32_t index);
void tum_wake_all(tum_sim *sim);
// Between steps: holds a body where it is until a command sets it, as for one that leaves the coordinate range.
void tum_freeze_body(tum_sim *sim, uint32_t index);

// Ends a step: drowsy bodies go to sleep, and lost ones are frozen.
void tum_settle_bodies(tum_sim *sim);
