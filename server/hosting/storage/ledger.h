// A ledger is the journal of a stored world. On the world's thread it gathers changes into parcels, in memory; the
// store's threads write them, and release the responses that wait for them.
//
// These are for a room's own job. Each does nothing if the host stores nothing.
#pragma once
#include "server/hosting/host.h"

// How often a world that only moves has its tick written down.
#define TUM_MARK_INTERVAL_NS TUM_SECOND

// Around each tick.
void tum_ledger_before_step(tum_room *room);
void tum_ledger_after_step(tum_room *room);
// After each round of work: sends off what is due, makes checkpoints, and takes up a world that was reloaded. It may
// close the room. Returns when it next needs a round.
uint64_t tum_ledger_tend(tum_room *room);

// Just before the room is closed: has the world removed from the disk. Returns the commit that does so, or 0.
uint64_t tum_ledger_erase(tum_room *room);
