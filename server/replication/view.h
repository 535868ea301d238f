// A client's view: the bodies that it knows or is about to, each in a slot.
#pragma once
#include "server/replication/budget.h"
#include "server/replication/tracks.h"

// The last two are "in view", and code relies on their order.
typedef enum {
    SLOT_FREE,
    SLOT_HIDDEN,   // just past view_radius: remembered, so that it doesn't flicker
    SLOT_ENTERING, // the client hasn't been told yet
    SLOT_KNOWN,
} slot_state;

typedef struct {
    uint32_t index; // in the state cache
    tum_id id;
    uint64_t synced; // the client has the body as it was then; of a hidden one, when it was last too far
    uint8_t state;   // a slot_state
    bool in_columns; // it is sent at full precision
    bool deferred;   // the last snapshot had no room for it
    bool needs_key;  // the client's track is not the one that its next delta would assume
} view_slot;

typedef struct {
    TUM_ARRAY(view_slot) slots; // a slot's index is its number in the packed format
    tum_indices free_slots;
    tum_indices left;                             // ids for the next snapshot's `leave`
    uint32_t unslotted;                           // visible bodies that wait for a later piece
    uint64_t updated;                             // the clock at the last view_update
    bool needs_keys;                              // for every slot
    TUM_ARRAY(priority_accumulator) accumulators; // by slot, under a budget

    // A packed view either shares its stream's tracks,
    bool shares_tracks;
    tum_indices gained, lost; // body indices that the stream's tracks have yet to hear of
    // or has its own, by slot.
    TUM_ARRAY(tum_track) own_tracks;
    double position_step;
    uint32_t rotation_bits;
} client_view;

// Gives the client a view of what it already knows.
void view_create(const tum_replicator *replicator, subscription *sub);
void view_destroy(subscription *sub);
// Finds what has entered, left and been removed. Safe for different subscriptions at once.
void view_update(tum_replicator *replicator, subscription *sub, worker_scratch *scratch);
// Tells the stream's tracks which bodies it now watches: none, unless it `shares`.
void view_share_tracks(subscription *sub, bool shares);
// Sets the mark of every body in view.
void view_mark(const client_view *view, const state_cache *cache, uint8_t *marks, uint8_t value);

static inline bool is_in_view(const view_slot *slot) { return slot->state >= SLOT_ENTERING; }
