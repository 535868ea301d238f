#include "server/cluster/committer.h"

#include <assert.h>
#include <time.h>

#include "server/system/log.h"

// For how long batches that no response waits for gather, to share a commit.
#define GATHER_NS (50 * TUM_MILLISECOND)
#define RETRY_NS (100 * TUM_MILLISECOND)

enum { GROUP_BYTES = 4 << 20 }; // once a group has this much, the rest go in the next

typedef struct queued_batch {
    tum_job job; // first, so that a checkpoint's job can cast it
    struct queued_batch *next;
    tum_owned_world *world;
    tum_commit_batch *batch;
    tum_fence fence;
    tum_history_position position;
    uint64_t queued_ns;
} queued_batch;

struct tum_committer {
    tum_node *node;
    pthread_t thread;
    tum_database database;
    atomic_bool is_failing;
    _Atomic uint64_t queued_bytes;

    // Under the node's lock. A batch stays in the queue while it is written, and only the committer takes any out.
    pthread_cond_t has_work;
    queued_batch *first, *last;
    uint32_t urgent; // those that a response or a handover waits for
    bool is_stopping;
};

bool tum_can_commit(const tum_committer *committer) {
    return !atomic_load(&committer->is_failing) && atomic_load(&committer->node->cluster.gauges.has_database);
}

uint64_t tum_queued_bytes(const tum_committer *committer) { return atomic_load(&committer->queued_bytes); }

// ---- Ending batches

static void doubt_batch(tum_owned_world *world, tum_commit_batch *batch) {
    if (batch->commit == TUM_NO_COMMIT) return;
    if (batch->commit > atomic_load(&world->last_doubted)) atomic_store(&world->last_doubted, batch->commit);
    world->node->host->doubt_commit(world->node->host, batch->commit);
    batch->commit = TUM_NO_COMMIT;
}

void tum_drop_batch(tum_owned_world *world, tum_commit_batch *batch) {
    doubt_batch(world, batch);
    tum_commit_batch_destroy(batch);
}

// With the node's lock held.
static void finish(queued_batch *queued) {
    tum_drop_batch(queued->world, queued->batch);
    tum_end_pending(queued->world);
    free(queued);
}

// With the node's lock held.
static void note_fenced_out(tum_owned_world *world) {
    if (tum_may_write(world))
        tum_log(TUM_LOG_WARNING, "world %s is no longer this node's, and stops here", tum_owned_name(world).text);
    tum_stop_owned_world(world);
}

// ---- Checkpoints, which go on the history pool so that no commit waits for one

static tum_write_outcome store_checkpoint(tum_node *node, const queued_batch *queued) {
    tum_owned_world *world = queued->world;
    const tum_checkpoint *checkpoint = &queued->batch->checkpoint;
    if (!tum_may_write(world) || !tum_can_commit(node->committer)) return TUM_WRITE_FAILED;

    tum_fault fault;
    tum_database *database = tum_borrow_database(node);
    tum_write_outcome outcome = tum_write_checkpoint(database, queued->fence, queued->position, checkpoint, &fault);
    if (outcome == TUM_WRITTEN) {
        atomic_fetch_add(&node->storage.counters.checkpoints, 1);
        atomic_fetch_add(&node->cluster.gauges.checkpoint_bytes, checkpoint->size);
        // The next owner prunes after a handover, once the world runs. A failure here is made good by the next time.
        if (checkpoint->label.reason != TUM_CHECKPOINT_SHUTDOWN)
            tum_prune_history(database, world->id, (uint64_t)node->options.history_mib << 20, &fault);
    } else if (outcome == TUM_WRITE_FAILED) {
        atomic_fetch_add(&node->storage.counters.failures, 1);
        if (!atomic_load(&world->checkpoints.last_failed))
            tum_log(TUM_LOG_ERROR, "world %s: a checkpoint failed (%s); its journal goes on",
                    tum_owned_name(world).text, fault.message);
    }
    tum_return_database(node, database);
    return outcome;
}

static void run_checkpoint(tum_job *job) {
    queued_batch *queued = (queued_batch *)job;
    tum_owned_world *world = queued->world;
    tum_node *node = world->node;
    tum_write_outcome outcome = store_checkpoint(node, queued);
    atomic_store(&world->checkpoints.last_failed, outcome != TUM_WRITTEN);
    atomic_store(&world->checkpoints.is_queued, false);

    pthread_mutex_lock(&node->lock);
    if (outcome == TUM_FENCED_OUT) note_fenced_out(world);
    finish(queued);
    pthread_mutex_unlock(&node->lock);
}

// ---- The queue. These need the node's lock.

static queued_batch *take_first(tum_committer *committer) {
    queued_batch *queued = committer->first;
    committer->first = queued->next;
    committer->urgent -= queued->batch->is_awaited;
    atomic_fetch_sub(&committer->queued_bytes, queued->batch->frame.size);
    return queued;
}

static void append(tum_committer *committer, queued_batch *queued) {
    queued->next = NULL;
    if (committer->first)
        committer->last->next = queued;
    else
        committer->first = queued;
    committer->last = queued;
    committer->urgent += queued->batch->is_awaited;
    atomic_fetch_add(&committer->queued_bytes, queued->batch->frame.size);
}

// Drops the batches of worlds that have stopped, and gives up the commits that have waited too long.
static void review_queue(tum_committer *committer) {
    uint64_t now_ns = tum_now_ns();
    const queued_batch *last = committer->last;
    bool has_more = committer->first;
    while (has_more) {
        queued_batch *queued = take_first(committer);
        has_more = queued != last;
        if (!tum_may_write(queued->world)) {
            finish(queued);
            continue;
        }
        if (now_ns - queued->queued_ns >= tum_lease_ns(committer->node)) doubt_batch(queued->world, queued->batch);
        append(committer, queued);
    }
}

static void wait_until(tum_committer *committer, uint64_t deadline_ns) {
    struct timespec deadline = {.tv_sec = (time_t)(deadline_ns / TUM_SECOND),
                                .tv_nsec = (long)(deadline_ns % TUM_SECOND)};
    pthread_cond_clockwait(&committer->has_work, &committer->node->lock, CLOCK_MONOTONIC, &deadline);
}

// ---- Group commit

// The batches at the front of the queue, and a row for each that isn't a checkpoint.
typedef struct {
    uint32_t count;
    size_t bytes;
    TUM_ARRAY(tum_journal_row) rows;
} commit_group;

static commit_group gather_group(const tum_committer *committer) {
    commit_group group = {0};
    for (const queued_batch *queued = committer->first; queued && group.bytes < GROUP_BYTES; queued = queued->next) {
        group.count++;
        if (queued->batch->checkpoint.state) continue;
        tum_journal_row row = {
            .fence = queued->fence, .sequence = queued->position.sequence, .records = tum_batch_records(queued->batch)};
        array_push(&group.rows, row);
        group.bytes += row.records.size;
    }
    return group;
}

static void count_commit(tum_node *node, const commit_group *group, uint64_t took_ns) {
    tum_cluster_gauges *gauges = &node->cluster.gauges;
    uint32_t bucket = 0;
    while (bucket < TUM_COMMIT_BUCKETS && took_ns > 1000 * tum_commit_bounds_us[bucket]) bucket++;
    atomic_fetch_add(&gauges->commits[bucket], 1);
    atomic_fetch_add(&gauges->commit_ns, took_ns);
    atomic_fetch_add(&gauges->journal_bytes, group->bytes);
    atomic_fetch_add(&node->storage.counters.journal_syncs, 1);
}

// Without the lock. After a failure even an empty group is tried, to learn when the database is back.
static bool write_group(tum_committer *committer, commit_group *group) {
    bool was_failing = atomic_load(&committer->is_failing);
    if (!group->rows.count && !was_failing) return true;

    tum_fault fault;
    uint64_t start_ns = tum_now_ns();
    bool is_written = tum_append_batches(&committer->database, group->rows.items, group->rows.count, &fault);
    if (group->bytes > 4 * GROUP_BYTES) tum_database_close(&committer->database); // libpq never shrinks its buffer
    atomic_store(&committer->is_failing, !is_written);
    if (is_written) {
        count_commit(committer->node, group, tum_now_ns() - start_ns);
        if (was_failing) tum_log(TUM_LOG_INFO, "the journal is being stored again");
    } else {
        atomic_fetch_add(&committer->node->storage.counters.failures, 1);
        if (!was_failing)
            tum_log(TUM_LOG_ERROR, "the journal can't be stored, so worlds take no changes until it can (%s)",
                    fault.message);
    }
    return is_written;
}

// A batch that was fenced out is in doubt all the same, since an earlier attempt may have stored it.
static void end_group(tum_committer *committer, const commit_group *group) {
    tum_node *node = committer->node;
    const tum_journal_row *row = group->rows.items;
    for (uint32_t i = 0; i < group->count; i++) {
        queued_batch *queued = take_first(committer);
        tum_commit_batch *batch = queued->batch;
        if (batch->checkpoint.state) {
            tum_pool_post(node->history_pool, &queued->job, batch->is_awaited);
            continue;
        }

        if (!row->is_stored) {
            note_fenced_out(queued->world);
        } else if (batch->commit != TUM_NO_COMMIT) {
            node->host->end_commit(node->host, batch->commit, true);
            batch->commit = TUM_NO_COMMIT;
        }
        row++;
        finish(queued);
    }
}

static void commit_next_group(tum_committer *committer) {
    tum_node *node = committer->node;
    commit_group group = gather_group(committer);
    pthread_mutex_unlock(&node->lock);
    bool is_written = write_group(committer, &group);
    pthread_mutex_lock(&node->lock);

    if (is_written) end_group(committer, &group);
    array_free(&group.rows);
    if (is_written) return;

    review_queue(committer);
    if (!committer->is_stopping) wait_until(committer, tum_now_ns() + RETRY_NS);
}

static void *run(void *argument) {
    tum_committer *committer = argument;
    tum_node *node = committer->node;
    pthread_mutex_lock(&node->lock);
    while (!committer->is_stopping) {
        bool is_due =
            committer->urgent || atomic_load(&committer->is_failing) || tum_queued_bytes(committer) >= GROUP_BYTES;
        if (is_due || (committer->first && tum_now_ns() >= committer->first->queued_ns + GATHER_NS))
            commit_next_group(committer);
        else if (committer->first)
            wait_until(committer, committer->first->queued_ns + GATHER_NS);
        else
            pthread_cond_wait(&committer->has_work, &node->lock);
    }

    review_queue(committer);
    assert(!committer->first);
    pthread_mutex_unlock(&node->lock);
    return NULL;
}

// ---- For other threads

void tum_queue_batch(tum_committer *committer, tum_owned_world *world, tum_commit_batch *batch) {
    tum_node *node = committer->node;
    pthread_mutex_lock(&node->lock);
    if (!tum_may_write(world)) {
        pthread_mutex_unlock(&node->lock);
        tum_drop_batch(world, batch);
        return;
    }

    queued_batch *queued = tum_alloc(1, sizeof *queued);
    *queued = (queued_batch){
        .job.run = run_checkpoint,
        .world = world,
        .batch = batch,
        .fence = {.world = world->id, .epoch = world->epoch},
        .position = world->position,
        .queued_ns = tum_now_ns(),
    };
    if (atomic_load(&world->state) == TUM_OWNED_LEAVING) batch->is_awaited = true; // by the handover
    bool must_wake = !committer->first || batch->is_awaited;
    world->pending++;
    append(committer, queued);
    if (must_wake) pthread_cond_signal(&committer->has_work);
    pthread_mutex_unlock(&node->lock);
}

tum_committer *tum_committer_create(tum_node *node) {
    tum_committer *committer = tum_alloc(1, sizeof *committer);
    committer->node = node;
    committer->database.options = &node->database;
    pthread_cond_init(&committer->has_work, NULL);
    committer->thread = tum_start_thread(run, committer);
    return committer;
}

void tum_committer_stop(tum_committer *committer) {
    pthread_mutex_lock(&committer->node->lock);
    committer->is_stopping = true;
    pthread_cond_signal(&committer->has_work);
    pthread_mutex_unlock(&committer->node->lock);
    pthread_join(committer->thread, NULL);
}

void tum_committer_destroy(tum_committer *committer) {
    tum_database_close(&committer->database);
    pthread_cond_destroy(&committer->has_work);
    free(committer);
}
