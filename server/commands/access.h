// Access control: which bodies a sender may see, under `view_radius`, and which it may control, by ownership. Every
// handler finds its bodies through here. What snapshots show is decided in server/replication/visibility.h.
#pragma once
#include "server/commands/call.h"

// Call it for a new body, and for one whose owner has changed. `owner` may be NULL.
void tum_note_owner(tum_instance *instance, tum_id body, const char *owner);

// What one sender can see during one command.
typedef struct {
    const tum_world *world;
    double radius;                  // 0: it sees everything
    TUM_ARRAY(dv3) owned_positions; // of the bodies that it owns, in order of x
    bool is_rewound;
    tum_indices visible_in_past; // ids, ascending, if it is rewound
} tum_visibility;

tum_visibility tum_visibility_of(const tum_call *call);
// Narrows it to the bodies that were also within `radius` of those positions at the filter's `past_tick`.
bool tum_visibility_rewind(const tum_call *call, tum_visibility *visibility, const tum_query_filter *filter);
void tum_visibility_free(tum_visibility *visibility);
bool tum_is_visible(tum_visibility *visibility, tum_id body);
// The same, as a query's `visible`, whose context is a tum_visibility.
bool tum_is_visible_to_query(void *visibility, tum_id body, uint64_t *work);

// For one or two bodies, where 0 is none.
bool tum_is_visible_to_sender(const tum_call *call, tum_id a, tum_id b);

// The body that an id or name means, or 0 and a refusal. One that is out of sight is refused just as if it didn't
// exist. `visibility` may be NULL.
tum_id tum_read_body_id(const tum_call *call, tum_visibility *visibility, const tum_value *id, const tum_path *path);
// The same for each item of the list of ids under `key`. Release the result with free(); NULL is a refusal.
tum_id *tum_read_body_ids(const tum_call *call, tum_visibility *visibility, const tum_value *list, const char *key);
// Refuses an id or name, where `noun` is "body" or "joint".
bool tum_refuse_unknown(const tum_call *call, const char *noun, const tum_value *id, const tum_path *path);

// Whether the sender may control something with this owner, which may be NULL.
bool tum_may_control(const tum_call *call, const char *owner, const char *noun);

// Counts reading this many bodies against the sender's limit for one message.
bool tum_spend_work(const tum_call *call, uint64_t bodies);

// Sorts ids and drops repeats. Returns how many are left.
uint32_t tum_sort_ids(tum_id *ids, uint32_t count);
