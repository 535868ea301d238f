// The host: every world of a process, the threads that run them, and the sessions that use them.
//
//   network loop:  bytes -> whole messages -> tum_session_feed
//   worker pool:   a room serves its sessions in turn, steps, and writes snapshots
//   network loop:  woken by `notify` -> tum_host_take_flagged -> tum_session_collect -> the socket
//
// Locks are taken in the order session, clock, room; the host's own are never held while taking another.
#pragma once
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>

#include "core/base/table.h"
#include "server/commands/call.h"
#include "server/hosting/clock.h"
#include "server/hosting/kitchen.h"
#include "server/hosting/totals.h"

typedef struct tum_room tum_room;
typedef struct tum_session tum_session;

typedef struct {
    uint32_t threads;
    tum_simd simd;
    tum_limits limits;
    tum_role guest;
    // Fills in the role, player and world, or refuses. On any thread. NULL if the server takes no tokens.
    bool (*verify_token)(void *context, tum_text token, tum_sender *sender, tum_fault *fault);
    void *token_context;
} tum_host_options;

typedef struct tum_host {
    tum_host_options options;
    tum_instance_config instances;
    tum_clock *clock;
    tum_kitchen *kitchen;
    tum_room *lobby;         // serves the sessions that are in no world
    struct tum_store *store; // or NULL
    uint64_t started_ns;

    // The network loop sets these before it opens a session. `notify` is called from any thread.
    void (*notify)(void *context);
    void *notify_context;

    pthread_mutex_t directory_lock;
    TUM_ARRAY(tum_room *) rooms; // oldest first

    pthread_mutex_t lock;
    tum_session *first_flagged, *last_flagged; // they have news for the network loop
    TUM_ARRAY(tum_session *) holding;          // their replies wait for a commit
    tum_table unkept_commits;                  // those that are open or lost, to their tum_commit_state
    uint64_t last_commit;
    tum_job *first_overloaded, *last_overloaded;
    uint32_t overloaded_running;
    json_t *seats; // each player's count of connections

    atomic_bool has_news, is_stopping;
    atomic_uint posted_rooms;
    atomic_uint sessions; // not yet finished
    _Atomic uint64_t last_sender, unsent_bytes;
    _Atomic uint64_t refusals[TUM_CODES];
    tum_totals totals;
} tum_host;

tum_host *tum_host_create(const tum_host_options *options);
// Every session must have finished and been released.
void tum_host_destroy(tum_host *host);

// Starts running an instance as a world. It takes the instance even if it refuses.
bool tum_host_add_world(tum_host *host, const char *name, tum_instance *instance, tum_fault *fault);
// Gives the caller a reference, or NULL.
tum_room *tum_host_find_room(tum_host *host, tum_text name);
// Takes a room out of the directory, and drops the directory's reference.
void tum_host_forget_room(tum_host *host, tum_room *room);

// For the network loop: makes room for more of a message that is still arriving, or refuses with `limit`.
bool tum_host_grow_input(tum_host *host, tum_writer *input, size_t more, tum_fault *fault);

// Wakes the network loop if any session has been flagged. Workers call it once for a whole round.
void tum_host_announce(tum_host *host);
// A list through `next_flagged`. Each comes with a reference; read `next_flagged` before tum_session_collect.
tum_session *tum_host_take_flagged(tum_host *host);

// A commit is a promise to store some changes, which their responses wait for. Commits count up over all worlds, but
// each ends by itself, so that no world waits for another. From any thread.
typedef enum { TUM_COMMIT_OPEN, TUM_COMMIT_KEPT, TUM_COMMIT_LOST } tum_commit_state;
#define TUM_LOST_COMMIT UINT64_MAX // and commit 0 is always kept
uint64_t tum_host_open_commit(tum_host *host);
// Sends its responses; or, unless it `is_kept`, `unavailable` in the place of each.
void tum_host_commit(tum_host *host, uint64_t commit, bool is_kept);
tum_commit_state tum_host_commit_state(tum_host *host, uint64_t commit);

// Overloaded worlds take turns on all workers but one, which stays free for those that are on time. Call the second
// when such a job has run.
void tum_host_post_overloaded(tum_host *host, tum_job *job);
void tum_host_finish_overloaded(tum_host *host);
