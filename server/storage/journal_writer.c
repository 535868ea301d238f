#include "server/storage/journal_writer.h"

#include <assert.h>
#include <errno.h>

#include "server/commands/memory_needs.h"
#include "server/system/log.h"

static tum_quoted name_of(const tum_journal_writer *writer) { return tum_world_files_name(&writer->files); }

static void wake_world(tum_journal_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    if (writer->room) writer->files.dir->host->wake_world(writer->room);
    pthread_mutex_unlock(&writer->lock);
}

// ---- Failure

// Closes the segment for good, so that every batch until the next checkpoint fails. What was not synced is cut off,
// since its clients are about to be told that it was not stored.
static void stop_writing(tum_journal_writer *writer, tum_journal_state state) {
    tum_count_storage_failure(writer->files.dir);
    atomic_store(&writer->state, state);
    tum_world_files_close_segment(&writer->files, writer->files.synced_bytes);
    wake_world(writer);
}

// `action` failed, with the cause in errno. It is never tried again: see tum_segment_sync_and_seal.
static void fail_journal(tum_journal_writer *writer, const char *action) {
    tum_log(TUM_LOG_ERROR, "world %s: %s failed (%s), so the world goes back to what is on the disk",
            name_of(writer).text, action, strerror(errno));
    writer->has_reloaded = false;
    stop_writing(writer, TUM_JOURNAL_NEEDS_RELOAD);
}

// Builds a second world beside the one that runs, from the part of the newest segment that was synced.
static tum_instance *load_synced_world(tum_journal_writer *writer, tum_fault *fault) {
    const tum_world_files *files = &writer->files;
    const tum_instance_config *config = files->dir->host->config;
    uint64_t claimed = tum_bytes_to_load(files->synced_bytes + 2 * atomic_load(&writer->checkpoints.world_bytes));
    if (!tum_claim_memory(config->memory, claimed, TUM_MEMORY_BRIEF, fault)) return NULL;

    tum_file_path folder = tum_world_files_folder(files);
    tum_file_path segment = tum_world_files_segment_name(files);
    tum_segment_source file = {
        .source = {.read = tum_read_segment_source, .version = files->dir->options.version},
        .disk = files->dir->options.disk,
        .folder = folder.text,
        .name = segment.text,
        .max_bytes = files->synced_bytes,
    };
    tum_recovered recovered = tum_recover(&file.source, config);
    *fault = recovered.fault;
    tum_instance *instance = recovered.state ? tum_instance_load(config, recovered.state, recovered.size, fault) : NULL;

    free(recovered.state);
    tum_release_memory(config->memory, claimed);
    return instance;
}

static void reload_world(tum_journal_writer *writer) {
    assert(!tum_world_files_is_open(&writer->files));
    tum_fault fault;
    tum_instance *instance = load_synced_world(writer, &fault);
    if (!instance) {
        tum_log(TUM_LOG_ERROR, "world %s can't be reloaded: %s", name_of(writer).text, fault.message);
        return;
    }

    writer->has_reloaded = true;
    pthread_mutex_lock(&writer->lock);
    assert(!writer->reloaded);
    writer->reloaded = instance;
    pthread_mutex_unlock(&writer->lock);
    wake_world(writer);
}

// ---- Checkpoints

bool tum_journal_writer_start_segment(tum_journal_writer *writer, const tum_checkpoint *checkpoint) {
    tum_world_files *files = &writer->files;
    if (!tum_world_files_switch_segment(files, checkpoint)) return false;

    // If the rename isn't durable, a crash might leave either segment as the newest, so neither may be appended to.
    if (!tum_sync_folder(files->dir->options.disk, tum_world_files_folder(files).text)) {
        int cause = errno;
        if (atomic_load(&writer->state) == TUM_JOURNAL_WRITABLE)
            fail_journal(writer, "syncing its folder");
        else
            tum_world_files_close_segment(files, files->synced_bytes);
        errno = cause;
        return false;
    }

    atomic_fetch_add(&files->dir->storage.counters.checkpoints, 1);
    tum_world_files_prune(files);
    tum_world_files_reserve_ahead(files);
    atomic_store(&writer->state, TUM_JOURNAL_WRITABLE);
    return true;
}

static void write_checkpoint(tum_journal_writer *writer, const tum_checkpoint *checkpoint) {
    // While the segment is closed, only a recovery checkpoint may be written. Any other was saved before the world was
    // reloaded, and may hold changes whose commits have failed.
    bool is_recovery = checkpoint->label.reason == TUM_CHECKPOINT_RECOVERY;
    if (!is_recovery && !tum_world_files_is_open(&writer->files)) return;

    bool is_written = tum_journal_writer_start_segment(writer, checkpoint);
    bool had_failed = atomic_exchange(&writer->checkpoints.last_failed, !is_written);
    if (is_written) {
        if (is_recovery) tum_log(TUM_LOG_INFO, "world %s takes changes again", name_of(writer).text);
        return;
    }

    if (!had_failed)
        tum_log(TUM_LOG_ERROR, "world %s: a checkpoint failed (%s); %s", name_of(writer).text, strerror(errno),
                tum_world_files_is_open(&writer->files) ? "its journal goes on"
                                                        : "it takes no changes until one succeeds");
    tum_count_storage_failure(writer->files.dir);
}

// A journal may grow as long as its checkpoint, so that a large world doesn't spend most of its writes on checkpoints.
static void request_checkpoint_if_long(tum_journal_writer *writer) {
    const tum_world_files *files = &writer->files;
    uint64_t journal_bytes = files->segment.size - files->checkpoint_bytes;
    uint64_t max_bytes = (uint64_t)files->dir->options.journal_kib << 10;
    if (journal_bytes < max_bytes || journal_bytes < files->checkpoint_bytes) return;

    bool had_asked = atomic_exchange(&writer->checkpoints.is_wanted, true);
    if (!had_asked) wake_world(writer);
}

// ---- Creating and deleting the world

static void publish_world(tum_journal_writer *writer) {
    if (tum_world_files_publish(&writer->files)) return;
    tum_log(TUM_LOG_ERROR, "world %s could not be stored (%s), and is closed", name_of(writer).text, strerror(errno));
    stop_writing(writer, TUM_JOURNAL_CREATE_FAILED);
}

static bool delete_world(tum_journal_writer *writer) {
    if (!writer->files.is_published || tum_world_files_unpublish(&writer->files)) return true;
    tum_log(TUM_LOG_ERROR, "world %s could not be removed from the disk (%s), and will be back after a restart",
            name_of(writer).text, strerror(errno));
    tum_count_storage_failure(writer->files.dir);
    return false;
}

static void close_files(tum_journal_writer *writer) {
    tum_world_files *files = &writer->files;
    tum_world_files_close_segment(files, files->segment.size);
    if (!files->is_published) tum_remove_folder(tum_world_files_folder(files).text);

    if (writer->is_counted) atomic_fetch_sub(&files->dir->running_worlds, 1);
    writer->is_counted = false;
}

// ---- Group commit

// Appends a frame for each batch from `first` up to `end`, and then syncs once if any of them needs it. Returns false
// if they are lost.
static bool append_and_sync(tum_journal_writer *writer, tum_commit_batch *first, const tum_commit_batch *end) {
    tum_world_files *files = &writer->files;
    if (!tum_world_files_is_open(files)) return false;

    uint64_t start = files->segment.size;
    uint64_t record_bytes = 0;
    bool needs_sync = false;
    for (tum_commit_batch *batch = first; batch != end; batch = batch->next) {
        if (batch->commit != TUM_NO_COMMIT || batch->checkpoint.state) needs_sync = true;
        if (!batch->record_count) continue;

        if (!tum_segment_append(&files->segment, batch->frame.data, batch->frame.size)) {
            fail_journal(writer, "writing its journal");
            return false;
        }
        record_bytes += tum_commit_batch_record_bytes(batch);
    }

    if (needs_sync && files->segment.size != files->synced_bytes) {
        if (!tum_segment_sync_and_seal(&files->segment)) {
            fail_journal(writer, "syncing its journal");
            return false;
        }
        files->synced_bytes = files->segment.size;
        atomic_fetch_add(&files->dir->storage.counters.journal_syncs, 1);
    }

    // The world's thread took space for the records, but not for the headers and the seal.
    tum_world_files_use_space(files, (int64_t)(files->segment.size - start - record_bytes));
    return true;
}

// A group is the batches that go to one segment: all that are queued, or those up to and including the next
// checkpoint. Writes and frees the first group, and returns the rest.
static tum_commit_batch *write_group(tum_journal_writer *writer, tum_commit_batch *first) {
    tum_data_dir *dir = writer->files.dir;
    tum_commit_batch *last = first;
    while (last->next && !last->checkpoint.state) last = last->next;
    tum_commit_batch *rest = last->next;

    bool is_stored = append_and_sync(writer, first, rest);
    bool is_deleted = last->deletes_world && delete_world(writer);

    // This releases the responses. They don't wait for the checkpoint, since the journal has their changes.
    for (const tum_commit_batch *batch = first; batch != rest; batch = batch->next) {
        assert(!batch->is_last || !batch->next);
        assert(!batch->deletes_world || batch->is_last);
        if (batch->commit != TUM_NO_COMMIT)
            dir->host->end_commit(dir->host, batch->commit, batch->deletes_world ? is_deleted : is_stored);
    }

    if (last->checkpoint.state) {
        write_checkpoint(writer, &last->checkpoint);
        atomic_store(&writer->checkpoints.is_wanted, false);
        atomic_store(&writer->checkpoints.is_queued, false);
    }
    if (last->is_last) close_files(writer);

    while (first != rest) {
        tum_commit_batch *next = first->next;
        atomic_fetch_sub(&dir->queued_bytes, first->frame.size);
        tum_commit_batch_destroy(first);
        first = next;
    }
    return rest;
}

static void write_batches(tum_journal_writer *writer, tum_commit_batch *batches) {
    tum_world_files *files = &writer->files;
    if (batches && !files->is_published && tum_world_files_is_open(files)) publish_world(writer);
    while (batches) batches = write_group(writer, batches);

    if (!tum_world_files_is_open(files)) return;
    tum_world_files_reserve_ahead(files);
    request_checkpoint_if_long(writer);
}

// ---- The job

static void destroy(tum_journal_writer *writer) {
    close_files(writer);
    tum_world_files_free(&writer->files);
    tum_instance_destroy(writer->reloaded);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

// Takes all that is queued. What is submitted during the sync is left for the next run, and shares that one's sync.
static void run(tum_job *job) {
    tum_journal_writer *writer = (tum_journal_writer *)job;
    pthread_mutex_lock(&writer->lock);
    assert(writer->is_posted);
    tum_commit_batch *batches = writer->first_queued;
    writer->first_queued = NULL;
    pthread_mutex_unlock(&writer->lock);

    write_batches(writer, batches);
    bool needs_reload = atomic_load(&writer->state) == TUM_JOURNAL_NEEDS_RELOAD && !writer->has_reloaded;
    if (needs_reload && writer->is_counted) reload_world(writer);

    pthread_mutex_lock(&writer->lock);
    bool has_more = writer->first_queued;
    bool is_released = writer->is_released;
    writer->is_posted = has_more;
    pthread_mutex_unlock(&writer->lock);

    if (has_more)
        tum_pool_post(writer->files.dir->writer_pool, job, false); // behind the other worlds' writers
    else if (is_released)
        destroy(writer);
}

static void post_and_unlock(tum_journal_writer *writer) {
    tum_pool *pool = writer->files.dir->writer_pool;
    bool must_post = !writer->is_posted;
    writer->is_posted = true;
    pthread_mutex_unlock(&writer->lock);
    if (must_post) tum_pool_post(pool, &writer->job, false);
}

// ---- For the world's thread

tum_journal_writer *tum_journal_writer_create(tum_data_dir *dir, const char *world, const char *folder_stem) {
    tum_journal_writer *writer = tum_alloc(1, sizeof *writer);
    writer->job.run = run;
    tum_world_files_init(&writer->files, dir, world, folder_stem);
    atomic_init(&writer->state, TUM_JOURNAL_NEEDS_CHECKPOINT);
    pthread_mutex_init(&writer->lock, NULL);
    return writer;
}

void tum_journal_writer_release(tum_journal_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    assert(!writer->is_released);
    writer->is_released = true;
    writer->room = NULL;
    post_and_unlock(writer);
}

void tum_journal_writer_set_room(tum_journal_writer *writer, tum_room *room) {
    pthread_mutex_lock(&writer->lock);
    writer->room = room;
    pthread_mutex_unlock(&writer->lock);
}

void tum_journal_writer_submit(tum_journal_writer *writer, tum_commit_batch *batch) {
    assert(!batch->next);
    atomic_fetch_add(&writer->files.dir->queued_bytes, batch->frame.size);

    pthread_mutex_lock(&writer->lock);
    assert(!writer->is_released);
    if (writer->first_queued)
        writer->last_queued->next = batch;
    else
        writer->first_queued = batch;
    writer->last_queued = batch;
    post_and_unlock(writer);
}

void tum_journal_writer_retry_reload(tum_journal_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    post_and_unlock(writer);
}

tum_instance *tum_journal_writer_take_reloaded(tum_journal_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    tum_instance *reloaded = writer->reloaded;
    writer->reloaded = NULL;
    pthread_mutex_unlock(&writer->lock);
    return reloaded;
}
