#include "server/cluster/loader.h"

#include "server/cluster/coordinator.h"
#include "server/cluster/schema.h"
#include "server/commands/memory_needs.h"
#include "server/system/log.h"

// After a failure of the database.
#define RETRY_NS (250 * TUM_MILLISECOND)
// For how long a world that was handed to this node is not shed.
#define SETTLE_NS (20 * TUM_SECOND)

typedef enum {
    LOADED,
    ABANDONED, // the database failed, or the world is no longer this node's
    REFUSED,   // another node may be able to run it
    UNUSABLE,  // none can
} load_outcome;

typedef struct {
    tum_recovery_source source; // first, so that `read` can cast it
    tum_owned_world *world;
    tum_database *database;
    tum_fault fault;

    tum_fence fence;
    bool is_handed_over, is_failing_over;
    bool is_suspect; // its last two nodes died in quick succession
    tum_stored_segment stored;
    tum_segment *segment;
} load;

static bool raise_epoch(load *job) {
    tum_node *node = job->world->node;
    PGresult *rows =
        tum_query(job->database, &job->fault,
                  "UPDATE tumble_worlds SET epoch = epoch + 1, state = 'loading' "
                  "WHERE id = $1 AND owner = $2 AND name IS NOT NULL AND format <= $3 "
                  "RETURNING epoch, handed_by IS NOT NULL, failing_over, failing_over AND failovers > 1",
                  tum_sql_int(job->world->id), tum_sql_int(atomic_load(&node->id)), tum_sql_int(TUM_WORLD_FORMAT));
    if (!rows) return false;

    FOR_EACH_ROW(row, rows) {
        job->fence = (tum_fence){.world = job->world->id, .epoch = tum_next_int(&row)};
        job->is_handed_over = tum_next_int(&row);
        job->is_failing_over = tum_next_int(&row);
        job->is_suspect = tum_next_int(&row);
    }
    PQclear(rows);
    return job->fence.epoch;
}

static load_outcome outcome_of_reading(const tum_fault *fault) {
    if (fault->code == TUM_CODE_NOT_FOUND) return UNUSABLE;
    return fault->code == TUM_CODE_LIMIT ? REFUSED : ABANDONED;
}

// ---- Recovering

static bool give_segment(const tum_recovery_source *source, tum_segment *segment, tum_fault *fault) {
    (void)fault;
    const load *job = (const load *)source;
    *segment = *job->segment;
    *job->segment = (tum_segment){0};
    return true;
}

static tum_recovered attempt_in_new_process(void *context) {
    const load *job = context;
    const tum_node_options *options = &job->world->node->options;
    return tum_recover_in_new_process(job->segment, options->resources, options->recovery_seconds);
}

// A world that crashes its node would go on to crash every other. So one that may have, and a journal that this
// version has never played, are tried where they can do no harm. The rest are spared the time that takes.
static tum_recovered recover(load *job) {
    bool is_foreign = job->segment->frames.count && strcmp(job->segment->label.version.text, TUMBLE_VERSION) != 0;
    if (job->is_suspect || is_foreign)
        return tum_recover_with_retries(job->world->name.text, attempt_in_new_process, job);
    return tum_recover(&job->source, job->world->node->host->config);
}

// ---- Running

// From here on its history may hold what only this format has.
static bool stamp_format(load *job) {
    return tum_succeeded(tum_query(
        job->database, &job->fault, "UPDATE tumble_worlds SET format = $3 WHERE id = $1 AND epoch = $2 AND format < $3",
        tum_sql_int(job->fence.world), tum_sql_int(job->fence.epoch), tum_sql_int(TUM_WORLD_FORMAT)));
}

static load_outcome checkpoint_and_run(load *job, const tum_recovered *recovered) {
    tum_owned_world *world = job->world;
    tum_node *node = world->node;
    tum_instance *instance = tum_instance_load(node->host->config, recovered->state, recovered->size, &job->fault);
    if (!instance) return REFUSED;

    tum_checkpoint checkpoint = {
        .state = recovered->state,
        .size = recovered->size,
        .label = {.version = {TUMBLE_VERSION},
                  .tick = tum_world_tick(instance->world),
                  .reason = TUM_CHECKPOINT_RECOVERY},
    };
    tum_history_position position = job->stored.end;
    position.checkpoint++;
    if (!stamp_format(job) ||
        tum_write_checkpoint(job->database, job->fence, position, &checkpoint, &job->fault) != TUM_WRITTEN) {
        tum_instance_destroy(instance);
        return ABANDONED;
    }
    atomic_fetch_add(&node->storage.counters.checkpoints, 1);
    atomic_fetch_add(&node->cluster.gauges.checkpoint_bytes, checkpoint.size);

    pthread_mutex_lock(&node->lock);
    world->epoch = job->fence.epoch;
    world->settled_ns = job->is_handed_over ? tum_now_ns() + SETTLE_NS : 0;
    world->position = position;
    world->bytes_at_checkpoint = position.journal_bytes;
    world->checkpoint_bytes = checkpoint.size;
    pthread_mutex_unlock(&node->lock);
    return tum_run_owned_world(world, instance, &job->fault) ? LOADED : REFUSED;
}

static load_outcome read_and_run(load *job) {
    tum_segment segment;
    if (!tum_read_stored_segment(job->database, &job->stored, &segment, &job->fault))
        return outcome_of_reading(&job->fault);
    job->segment = &segment;
    tum_recovered recovered = recover(job);
    tum_segment_free(&segment);
    job->segment = NULL;

    if (recovered.outcome != TUM_RECOVERED) {
        job->fault = recovered.fault;
        return recovered.outcome == TUM_RECOVERY_CRASHED ? UNUSABLE : REFUSED;
    }
    load_outcome outcome = checkpoint_and_run(job, &recovered);
    free(recovered.state);
    return outcome;
}

static load_outcome load_world(load *job) {
    tum_owned_world *world = job->world;
    if (atomic_load(&world->state) != TUM_OWNED_LOADING || !atomic_load(&world->node->cluster.gauges.has_database))
        return ABANDONED;
    if (!raise_epoch(job)) return ABANDONED;

    tum_stored_segments segments = {0};
    if (!tum_list_stored_segments(job->database, world->id, world->name.text, &segments, &job->fault))
        return outcome_of_reading(&job->fault);
    job->stored = segments.items[segments.count - 1];
    array_free(&segments);

    tum_memory_budget *memory = world->node->host->config->memory;
    uint64_t claimed = tum_bytes_to_read_segment(&job->stored) + tum_bytes_to_load(job->stored.state_bytes);
    if (!tum_claim_memory(memory, claimed, TUM_MEMORY_URGENT, &job->fault)) return REFUSED;
    load_outcome outcome = read_and_run(job);
    tum_release_memory(memory, claimed);
    return outcome;
}

// ---- The job

// The first refusal sends it straight to another node. Later ones wait a second longer each, up to 30.
static const char give_up_sql[] =
    "WITH given_up AS ("
    "  UPDATE tumble_worlds SET state = $3, failure = $4, refused_by = owner, owner = NULL, epoch = epoch + 1,"
    "    retry_at = now() + least(refusals, 30) * interval '1 s', refusals = refusals + 1"
    "  WHERE id = $1 AND epoch = $2 RETURNING refused_by)"
    "SELECT " TUM_NOTIFY_SURVEY("refused_by") " FROM given_up";

static bool give_up(load *job, bool is_unusable) {
    tum_log(TUM_LOG_ERROR, is_unusable ? "world %s is set aside: %s" : "world %s can't run on this node: %s",
            tum_owned_name(job->world).text, job->fault.message);
    return tum_succeeded(tum_query(job->database, &(tum_fault){0}, give_up_sql, tum_sql_int(job->fence.world),
                                   tum_sql_int(job->fence.epoch), tum_sql_text(is_unusable ? "aside" : "loading"),
                                   tum_sql_text(job->fault.message)));
}

static void note_loaded(load *job) {
    tum_node *node = job->world->node;
    tum_request_reconciliation(node->coordinator);
    if (job->is_failing_over)
        atomic_fetch_add(&node->cluster.gauges.failovers, 1);
    else if (job->is_handed_over)
        atomic_fetch_add(&node->cluster.gauges.moves_in, 1);
    tum_prune_history(job->database, job->world->id, (uint64_t)node->options.history_mib << 20, &job->fault);
}

static void run(tum_job *pool_job) {
    tum_owned_world *world = (tum_owned_world *)((char *)pool_job - offsetof(tum_owned_world, load_job));
    tum_node *node = world->node;
    load job = {.source = {.read = give_segment, .version = TUMBLE_VERSION},
                .world = world,
                .database = tum_borrow_database(node)};

    load_outcome outcome = load_world(&job);
    bool must_wait = outcome == ABANDONED;
    if (outcome == LOADED) note_loaded(&job);
    if (outcome == REFUSED || outcome == UNUSABLE) must_wait = !give_up(&job, outcome == UNUSABLE);
    if (outcome == ABANDONED && job.fault.code) {
        atomic_fetch_add(&node->storage.counters.failures, 1);
        tum_log(TUM_LOG_WARNING, "world %s could not be loaded, and will be tried again (%s)",
                tum_owned_name(world).text, job.fault.message);
    }
    tum_return_database(node, job.database);

    pthread_mutex_lock(&node->lock);
    if (must_wait) world->keep_until_ns = tum_now_ns() + RETRY_NS;
    if (outcome != LOADED) tum_stop_owned_world(world);
    tum_end_pending(world);
    pthread_mutex_unlock(&node->lock);
}

void tum_begin_loading(tum_node *node, uint64_t id, const char *name) {
    tum_owned_world *world = tum_owned_world_create(node, id, name);
    array_push(&node->worlds, world);
    world->pending++;
    world->load_job.run = run;
    tum_pool_post(world->node->history_pool, &world->load_job, true);
}
