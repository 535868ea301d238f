// What the parts of replication share. docs/architecture.md gives the outline.
//
// Subscriptions with one rate belong to a stream, whose frames fall on the same ticks. A client that sees the whole
// world gets a copy of bytes that were written once for all who missed the same frames (whole.c). Any other has a
// view: a list of the bodies that it knows (view.c), for which it gets copies of the stream's records (compose.c).
// Either kind gets a large world in pieces (pieces.c), and quotas.c bounds what is kept for them.
#pragma once
#include "server/replication/message.h"
#include "server/replication/notices.h"
#include "server/replication/tracks.h"

typedef struct tum_subscription subscription;

typedef enum {
    SLOT_FREE,
    SLOT_HIDDEN,   // just past view_radius: remembered, so that it doesn't flicker
    SLOT_ENTERING, // in view, but the client hasn't been told
    SLOT_KNOWN,
} slot_state;

typedef struct {
    uint32_t index;
    tum_id id;
    uint64_t synced; // the client has the body as it was then; of a hidden one, when it was last too far
    uint8_t state;
    bool in_columns;
    bool held_back; // the last snapshot had no room for it
    bool needs_key; // the client's track is not the one that its next delta would assume
} view_slot;

// A slot's claim on a budget, while it has something unsent.
typedef struct {
    uint32_t snapshots; // that it has waited
    float priority;
} slot_claim;

typedef struct {
    TUM_ARRAY(view_slot) slots; // a slot's place is its number in the packed format
    tum_indices spare_slots, left;
    tum_indices gained, lost; // indices that the stream's tracks have yet to hear of
    uint64_t updated;
    bool shares_tracks; // it watches the stream's tracks
    bool needs_keys;    // for every slot
    uint32_t unslotted; // bodies in sight that wait for a later piece
    TUM_ARRAY(tum_track) own_tracks;
    double position_step; // of those
    uint32_t rotation_bits;
    TUM_ARRAY(slot_claim) claims;
} view;

typedef struct {
    double bytes_per_second;                        // 0: no budget
    double credit_bytes, favour_bytes, delta_bytes; // the last is a running mean
    uint64_t refilled_ns;
    bool backlog;
} budget;

// Memory for tracks, beyond what each client may have for itself.
typedef struct {
    uint64_t held_bytes;
    uint64_t refused_bytes; // not 0 while it must do without tracks: what they took
} track_quota;

// How far a client of the whole world has got with one block of the census.
typedef struct {
    uint64_t entered; // it knows the bodies that were there at this clock
    uint64_t synced;  // as they were at this one
} block_progress;

// The bodies part of a snapshot, for every client of the whole world whose last one was at `since`.
typedef struct {
    uint64_t since;
    bool packed, written;
    uint32_t keys;
    tum_writer bytes;
} shared_part;

typedef struct {
    double rate, wait_ticks;
    TUM_ARRAY(subscription *) members;
    uint32_t first_served; // turns, so that the same members aren't always the ones put off
    uint64_t clock;        // of its last frame
    uint64_t midway_ns;    // when its next frame is due during a long world.step; 0 outside one
    track_set tracks;
    track_quota quota;
    uint64_t piece_ns;   // when it has an extra frame for members that wait for a piece; 0 if none does
    notice_queue events; // since the last frame was due, for members that aren't bounded
} stream;

struct tum_subscription {
    tum_subscriber *client;
    stream *stream;
    uint32_t place; // among the stream's members

    bool packed;
    dv3 center;
    double radius; // 0: no area
    tum_id follow;
    uint32_t follow_index;
    uint64_t window;
    tum_indices precise; // ids, ascending
    uint32_t owner;      // in the census, or TUM_NONE
    budget budget;

    uint64_t synced; // the clock at its last snapshot; 0 until the one with `reset`
    uint64_t sent_seq;
    uint64_t behind_since_ns; // 0 unless its last snapshot was skipped
    uint64_t overdraft_bytes; // by which the events that wait for it are past its own allowance
    uint32_t epoch;
    uint32_t misses;        // rises with each snapshot that follows a gap, and falls with the others
    uint32_t lagging_slots; // not 0 while it has its own tracks for falling behind: its share of the allowance
    bool bounded;           // by an area or view_radius
    view *view;             // or NULL
    uint32_t view_size;
    tum_indices removed; // ids
    notice_queue events;
    pair_set open;    // of a bounded one: those whose begin it has
    bool check_pairs; // some may be out of view

    bool more;                 // its last snapshot left bodies for a later piece
    bool held_back;            // or had no room for all that had changed
    uint64_t piece_bytes;      // that it could spend on newcomers
    uint64_t update_bytes;     // that it spent on all else
    census_tally tally;        // at its last snapshot
    census_tally full_tally;   // at the last that held nothing back
    uint32_t next_update;      // the slot or block at which one that was held back stopped
    uint64_t stalled_since_ns; // 0 unless its socket or its window has kept it from its last snapshot
    uint64_t stalled_bytes;    // of its tables since then, beyond its own allowance
    bool is_too_large;         // they don't fit, so it is about to be closed
    track_quota quota;         // for its view's own tracks

    // With no view.
    uint32_t known_blocks; // it knows no body past these
    bool is_partial;       // it has `progress` for each of those, and can't share a part
    TUM_ARRAY(block_progress) progress;
    uint32_t next_piece; // the block at which its last piece ended

    // During a frame that serves it.
    uint64_t most_update_bytes; // UINT64_MAX, unless memory is short
    uint64_t newcomer_bytes;
    tum_indices piece; // of a partial one: the blocks whose newcomers enter
    tum_writer *out;
    uint32_t part;
    size_t written;
};

// What a subscription can see at one moment.
typedef struct {
    dv3 center;
    double radius;      // 0: no area
    double view_radius; // 0: not confined
    TUM_ARRAY(dv3) owned;
} sight;

typedef struct {
    uint64_t key;
    uint32_t slot;
} ranked_slot;
typedef TUM_ARRAY(ranked_slot) slot_heap;

// One worker's temporary lists.
typedef struct {
    _Alignas(64) sight sight;
    octree_hits hits;
    TUM_ARRAY(uint8_t) marks; // by body index; all zero between uses
    TUM_ARRAY(uint64_t) sorted;
    tum_indices chosen;
    slot_heap by_priority, by_age;
    message_bodies bodies;
    tum_writer event;
} scratch;

typedef struct {
    const tum_event *event;
    notice *notice;
    tum_body_state a, b; // with an id of 0 for none, and for an end
    dv3 place;           // of a begin: where it happened, which a fast body has left by the end of the step
} step_event;

struct tum_replicator {
    tum_world *world;
    tum_pool *pool;
    tum_replication_settings settings;
    tum_replication_host host;
    tum_replication_totals totals;
    census census;
    TUM_ARRAY(stream *) streams;
    uint32_t first_stream; // turns, so that the same streams aren't always the ones put off
    scratch *scratch;

    uint64_t steps; // unlike the tick, it never goes back
    uint64_t clock;
    uint64_t framed, changed; // the clock at the last frame, and at the last step or change
    uint64_t read, tree_used; // when awake bodies were last read, and when an area last needed the tree
    bool glances;             // the last read was only of the bodies in `watched`
    vicinity watched;
    bool touched, stepped_since_read, clock_is_early;
    int64_t catch_up_credit; // bodies
    bool is_short_of_time;
    uint64_t large_bodies; // the work of this publish's large snapshots
    uint32_t lagging_slots;
    uint64_t overdraft_bytes, stalled_bytes; // of all members
    uint64_t track_bytes;                    // in all quotas
    uint64_t requantised;                    // the first clock with the present precision

    tum_replication_memory memory;
    _Atomic uint64_t unsent_bytes; // with those of this publish
    uint64_t crowded_since_ns;     // 0 while there is room for large snapshots
    uint32_t fillings;             // how often this publish has used up the room for snapshots of some size
    bool has_planted;              // during this publish
    uint32_t awake;                // bodies, at this publish

    uint32_t epoch;
    bool epoch_has_events;
    pair_set open;

    // During one step or one frame.
    TUM_ARRAY(step_event) step_events;
    TUM_ARRAY(subscription *) chosen, overrun;
    TUM_ARRAY(uint64_t) ranked;
    track_briefs briefs;
    TUM_ARRAY(shared_part) parts;
    uint32_t part_count;
};

// One frame of one stream.
typedef struct {
    tum_replicator *replicator;
    stream *stream;
    tum_packed_frame packed;
    uint64_t tick;
    float tick_s;
} frame;

static inline bool is_confined(const tum_replicator *replicator, const subscription *member) {
    return member->client->confined && replicator->settings.view_radius > 0;
}

static inline uint32_t horizon_since(const tum_replicator *replicator, uint64_t clock) {
    uint64_t gap = clock ? replicator->clock - clock : 4; // with no earlier frame, any will do
    return gap < TUM_PACKED_MAX_HORIZON ? (uint32_t)gap : TUM_PACKED_MAX_HORIZON;
}

static inline bool is_owned_by(const census *all, const subscription *member, uint32_t index) {
    return member->owner != TUM_NONE && all->facts.items[index].owner == member->owner;
}

// What a body that enters counts for in a piece. Its time is much the same in either format.
static inline uint32_t newcomer_bytes(const census *all, uint32_t index) {
    return all->facts.items[index].entry_bytes + COLUMN_BYTES;
}

// Of a client with no view.
static inline block_progress progress_at(const subscription *member, uint32_t index) {
    if (!member->is_partial) return (block_progress){member->synced, member->synced};
    uint32_t block = index / BLOCK_BODIES;
    return block < member->progress.count ? member->progress.items[block] : (block_progress){0};
}

// ---- replicator.c

// Brings the census up to date with commands, at a clock that no snapshot has had.
void replicator_take_changes(tum_replicator *replicator);
// Then with steps, as far as any client can see.
void replicator_read_world(tum_replicator *replicator);
// Takes changes, and reads at once all that is unread of a large world. It must, to know what a player owns.
void replicator_load_world(tum_replicator *replicator);
// Whether areas can be searched yet. If not, it goes on with making the tree.
bool replicator_plant_tree(tum_replicator *replicator);

// ---- sight.c

enum {
    SIGHT_STAYS = 1,   // if it is in view
    SIGHT_ENTERS = 2,  // if it isn't
    SIGHT_LINGERS = 4, // near enough to view_radius to be remembered
    SIGHT_RETURNS = 8, // far enough inside view_radius to come back at once
    SIGHT_LISTED = 16,
};

// Reads where the followed and the owned bodies are now.
void sight_aim(sight *eyes, const tum_replicator *replicator, subscription *member);
uint32_t sight_judge(const sight *eyes, const census_bounds *bounds, const tum_body_state *state);
void sight_add_balls(const sight *eyes, vicinity *map);
// All in a tree that may be in sight, some more than once.
void sight_search(const sight *eyes, const octree *tree, octree_hits *hits);
// Leaves in its `hits` the bodies that may be in its `sight`, and in its `marks` the verdict on each.
void sight_survey(const census *all, scratch *work);
bool sight_allows(const tum_replicator *replicator, const tum_subscriber *client, uint32_t owner, tum_id id);

// ---- view.c

// Gives it a view of what it already knows.
void view_create(const tum_replicator *replicator, subscription *member);
void view_destroy(subscription *member);
// Finds what has entered, left and gone. Safe for different members at once.
void view_update(tum_replicator *replicator, subscription *member, scratch *work);
// Tells the stream's tracks what it now watches.
void view_share_tracks(subscription *member, bool shares);
uint8_t *scratch_marks(scratch *work, const census *all);
// Sets the mark of every body in view.
void view_mark(const view *seen, const census *all, uint8_t *marks, uint8_t value);
void sort_keys(uint64_t *keys, uint32_t count);

// ---- compose.c, whole.c, partial.c

// Writes the member's snapshot. Safe for different members at once.
void compose_snapshot(const frame *now, subscription *member, scratch *work);
// Owned, or listed in `precise`.
bool is_favoured(const census *all, const subscription *member, uint32_t index);

static inline bool wants_columns(const census *all, const subscription *member, uint32_t index) {
    return !member->packed || is_favoured(all, member, index);
}

// Finds the member's shared part for this frame, and says whether it is the first to need that one.
bool whole_reserve_part(tum_replicator *replicator, subscription *member);
// Writes the member's part if nobody has, and returns its size.
size_t whole_prepare(const frame *now, subscription *member);
void whole_release_parts(tum_replicator *replicator);
void whole_write(const frame *now, const subscription *member, scratch *work, message *out);

// Decides whether the member can share a part in this frame, and if not, which bodies enter.
void partial_plan(tum_replicator *replicator, subscription *member);
void partial_write(const frame *now, subscription *member, scratch *work, message *out);
void partial_free(subscription *member);

// ---- pieces.c

// At the start of a publish.
void pieces_begin(tum_replicator *replicator, uint64_t now_ns);
// Whether there is room now for what has changed among the bodies that it knows. Sets `most_update_bytes`.
bool pieces_reserve_updates(tum_replicator *replicator, subscription *member, uint64_t now_ns);
// The most that its next snapshot can spend on newcomers, if more wait than fit in one piece.
uint64_t pieces_next_bytes(const tum_replicator *replicator, const subscription *member);
// How many bytes of newcomers, of those that wait, this snapshot takes. Safe for different members at once.
uint64_t pieces_reserve_newcomers(tum_replicator *replicator, subscription *member, uint64_t waiting_bytes);
// About what these will take in a message, without their entries.
uint64_t pieces_pose_bytes(const message_bodies *bodies);

// ---- quotas.c

// After a frame, drops the tracks that there is no room for, and allows those that there is room for again.
void quotas_review(tum_replicator *replicator, stream *feed);
void quotas_release(tum_replicator *replicator, track_quota *quota);
// Counts the tables of a member that has long taken no snapshots, or stops. Returns false if they don't fit.
bool quotas_set_stalled(tum_replicator *replicator, subscription *member, bool is_stalled);

// ---- budget.c

// Whether it can afford a snapshot now.
bool budget_refill(budget *account, double rate, uint64_t now_ns);
// Leaves in `work->chosen`, ascending, the slots that the next snapshot can afford.
void budget_choose(const frame *now, subscription *member, scratch *work);
// How much a body matters to the client: more than 0.
float budget_weight(const census *all, const subscription *member, uint32_t index);
void budget_learn(budget *account, const tum_bin_builder *bin);

// ---- events.c

void events_route(tum_replicator *replicator);
// From now on it gets only the events that it can see.
void events_bound(tum_replicator *replicator, subscription *member);
uint32_t events_waiting(const subscription *member);
// Copies to its own queue what waits for it in its stream's.
void events_hold(subscription *member);
// Writes and empties its queue, with an end for each pair that has left its view.
void events_write(const frame *now, subscription *member, scratch *work, message *out);

// ---- stream.c

#define DUE_WITHIN 1e-6 // ticks

void stream_join(tum_replicator *replicator, subscription *member, double rate);
void stream_leave(tum_replicator *replicator, subscription *member);
double stream_period_ticks(const tum_replicator *replicator, double rate);
void stream_set_overdraft(tum_replicator *replicator, subscription *member, uint64_t bytes);
// Whether this tick has done all that it may for clients that are catching up, or for those with large views.
bool stream_work_is_spent(const tum_replicator *replicator);
// Serves the members that can take a snapshot, or only those that wait for a piece. Returns whether any that had to
// wait may be ready soon.
bool stream_serve(tum_replicator *replicator, stream *feed, uint64_t now_ns, bool only_pieces);
// Whether any member could use a snapshot before the next frame is due.
bool stream_wants_piece(const stream *feed);

// ---- subscribers.c

uint64_t subscriber_seq(const tum_replicator *replicator, tum_subscriber *client);
// Forgets all that the client has been told, so that its next snapshot has `reset`.
void subscription_restart(tum_replicator *replicator, subscription *member);
