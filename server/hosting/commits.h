// The state of each commit, and the sessions whose replies wait for one. See server/journal/journal.h.
// Safe from any thread.
#pragma once
#include <pthread.h>

#include "core/base/table.h"
#include "server/journal/journal.h"

typedef struct tum_session tum_session;

typedef enum { TUM_COMMIT_PENDING, TUM_COMMIT_DURABLE, TUM_COMMIT_FAILED, TUM_COMMIT_IN_DOUBT } tum_commit_state;

typedef struct {
    pthread_mutex_t lock;
    uint64_t last_number;
    tum_table states;                 // by number; a durable commit has no entry, and a failed one's stays
    TUM_ARRAY(tum_session *) waiters; // each with a reference
} tum_commits;

void tum_commits_init(tum_commits *commits);
void tum_commits_free(tum_commits *commits);

uint64_t tum_commit_begin(tum_commits *commits);
// Has each waiting session send the replies that it now can. Wake the network loop afterwards.
void tum_commit_end(tum_commits *commits, uint64_t commit, tum_commit_state state);
tum_commit_state tum_commit_state_of(tum_commits *commits, uint64_t commit);

// The next commit to end, whichever it is, calls tum_session_on_commit once. Takes over a reference.
void tum_commits_add_waiter(tum_commits *commits, tum_session *session);
