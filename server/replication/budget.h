// Chooses which changed bodies fit a client's bytes a second.
//
// Each snapshot that a body waits adds its weight to its priority (Fiedler's priority accumulator). Priority alone
// would starve distant bodies, so it spends only a share of the bytes, and the rest go to whatever has waited
// longest. That bounds any wait at 1 / (1 - PRIORITY_SHARE) of what taking turns would give, and leaves room below
// twice that for the rounding to whole snapshots.
#pragma once
#include "server/replication/frame.h"
#include "server/replication/message.h"

typedef struct tum_subscription subscription;
typedef struct worker_scratch worker_scratch;

// A token bucket.
typedef struct {
    double bytes_per_second; // 0: no budget
    double credit_bytes;
    double priority_credit_bytes; // of the share that goes by priority; negative after an overspend
    double delta_bytes;           // a running mean of a delta record's size
    uint64_t refilled_ns;
    bool backlog; // the last snapshot left changes unsent
} bandwidth_budget;

// Of a slot that has something unsent.
typedef struct {
    uint32_t snapshots; // that it has waited
    float priority;
} priority_accumulator;

typedef struct {
    uint64_t key;
    uint32_t slot;
} ranked_slot;
// The greatest key is first.
typedef TUM_ARRAY(ranked_slot) slot_heap;

// Returns whether it can afford a snapshot now.
bool budget_refill(bandwidth_budget *budget, double rate, uint64_t now_ns);
// Leaves in `scratch->selected`, ascending, the slots that the next snapshot can afford.
void budget_choose(const stream_frame *frame, subscription *sub, worker_scratch *scratch);
// How much a body matters to the client: more than 0.
float budget_weight(const state_cache *cache, const subscription *sub, uint32_t index);
void budget_update_delta_size(bandwidth_budget *budget, const tum_bin_builder *bin);
