#include "server/hosting/commits.h"

#include <assert.h>

#include "server/hosting/session.h"

void tum_commits_init(tum_commits *commits) {
    *commits = (tum_commits){0};
    pthread_mutex_init(&commits->lock, NULL);
}

void tum_commits_free(tum_commits *commits) {
    for (uint32_t i = 0; i < commits->waiters.count; i++) tum_session_release(commits->waiters.items[i]);
    array_free(&commits->waiters);
    tum_table_free(&commits->states);
    pthread_mutex_destroy(&commits->lock);
}

uint64_t tum_commit_begin(tum_commits *commits) {
    pthread_mutex_lock(&commits->lock);
    uint64_t commit = ++commits->last_number;
    tum_table_add(&commits->states, commit, TUM_COMMIT_PENDING);
    pthread_mutex_unlock(&commits->lock);
    return commit;
}

void tum_commit_end(tum_commits *commits, uint64_t commit, tum_commit_state state) {
    pthread_mutex_lock(&commits->lock);
    assert(tum_table_find(&commits->states, commit) == TUM_COMMIT_PENDING);
    tum_table_remove(&commits->states, commit, TUM_COMMIT_PENDING);
    if (state != TUM_COMMIT_DURABLE) tum_table_add(&commits->states, commit, state);

    // The list is taken whole, since a session that must go on waiting adds itself again.
    tum_session **waiters = commits->waiters.items;
    uint32_t count = commits->waiters.count;
    memset(&commits->waiters, 0, sizeof commits->waiters);
    pthread_mutex_unlock(&commits->lock);

    for (uint32_t i = 0; i < count; i++) {
        tum_session_on_commit(waiters[i]);
        tum_session_release(waiters[i]);
    }
    free(waiters);
}

tum_commit_state tum_commit_state_of(tum_commits *commits, uint64_t commit) {
    if (commit == TUM_NO_COMMIT) return TUM_COMMIT_DURABLE;
    if (commit == TUM_FAILED_COMMIT) return TUM_COMMIT_FAILED;
    if (commit == TUM_DOUBTFUL_COMMIT) return TUM_COMMIT_IN_DOUBT;

    pthread_mutex_lock(&commits->lock);
    assert(commit <= commits->last_number);
    uint32_t state = tum_table_find(&commits->states, commit);
    pthread_mutex_unlock(&commits->lock);
    return state == TUM_NONE ? TUM_COMMIT_DURABLE : (tum_commit_state)state;
}

void tum_commits_add_waiter(tum_commits *commits, tum_session *session) {
    pthread_mutex_lock(&commits->lock);
    array_push(&commits->waiters, session);
    pthread_mutex_unlock(&commits->lock);
}
