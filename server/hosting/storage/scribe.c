// The disk's side of a ledger: it writes parcels in order, syncs once for all that are waiting, and begins new
// segments.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/commands/memory_needs.h"
#include "server/hosting/log.h"
#include "server/hosting/room.h"
#include "server/hosting/storage/state.h"

enum { LEAST_AHEAD_BYTES = 128 << 10, MOST_AHEAD_BYTES = 4 << 20, MAX_OLDER_SEGMENTS = 32 };

static tum_quoted name_of(const tum_ledger *ledger) { return tum_quote(tum_text_of(ledger->name.text)); }

tum_file_path tum_ledger_folder(const tum_ledger *ledger, const char *suffix) {
    return tum_path_of("%s/%s%s", ledger->store->options.directory, ledger->folder_stem, suffix);
}

static tum_file_path present_folder(const tum_ledger *ledger) {
    return tum_ledger_folder(ledger, ledger->is_published ? TUM_WORLD_SUFFIX : TUM_SCRAP_SUFFIX);
}

static tum_file_path segment_name(uint64_t number, const char *suffix) {
    return tum_path_of("%010" PRIu64 "%s", number, suffix);
}

static void wake_room(tum_ledger *ledger) {
    pthread_mutex_lock(&ledger->lock);
    if (ledger->room) tum_room_wake(ledger->room);
    pthread_mutex_unlock(&ledger->lock);
}

static void count_failure(const tum_ledger *ledger) { tum_add_total(&ledger->store->host->totals.storage_failures, 1); }

// ---- Space

static bool reserve_more(tum_ledger *ledger, uint64_t bytes) {
    tum_disk *disk = ledger->store->options.disk;
    errno = EIO;
    if (ledger->segment.file < 0 || disk->reserve(disk, ledger->segment.file, ledger->reserved_end, bytes) != 0)
        return false;
    ledger->reserved_end += bytes;
    atomic_fetch_add(&ledger->credit, (int64_t)bytes);
    return true;
}

// Tries for `ahead` bytes more than it must have, so that it need not ask again soon.
static bool reserve(tum_ledger *ledger, uint64_t bytes, uint64_t ahead) {
    pthread_mutex_lock(&ledger->space_lock);
    int64_t lack = (int64_t)(TUM_MARGIN_BYTES + bytes) - atomic_load(&ledger->credit);
    uint64_t must = lack > 0 ? (uint64_t)lack : 0;
    bool has_plenty = reserve_more(ledger, must + ahead),
         has_enough = has_plenty || !must || reserve_more(ledger, must);
    int cause = errno;
    if (has_plenty && ledger->is_full)
        tum_log(TUM_LOG_INFO, "world %s has room on the disk again", name_of(ledger).text);
    if (!has_enough && !ledger->is_full && ledger->segment.file >= 0)
        tum_log(TUM_LOG_ERROR, "world %s has no room on the disk (%s), and refuses the changes that don't fit",
                name_of(ledger).text, strerror(cause));
    if (!has_enough) count_failure(ledger);
    ledger->is_full = !has_plenty && (ledger->is_full || !has_enough);
    pthread_mutex_unlock(&ledger->space_lock);
    errno = cause;
    return has_enough;
}

bool tum_scribe_reserve(tum_ledger *ledger, uint64_t bytes) { return reserve(ledger, bytes, LEAST_AHEAD_BYTES); }

void tum_scribe_forfeit_excess(tum_ledger *ledger) {
    if (atomic_load(&ledger->credit) <= 2 * MOST_AHEAD_BYTES) return;
    pthread_mutex_lock(&ledger->space_lock);
    int64_t excess = atomic_load(&ledger->credit) - MOST_AHEAD_BYTES;
    ledger->reserved_end -= (uint64_t)excess;
    atomic_fetch_sub(&ledger->credit, excess);
    pthread_mutex_unlock(&ledger->space_lock);
}

// The busier the world, the more it is given, so that its own thread seldom has to ask.
static void reserve_ahead(tum_ledger *ledger) {
    uint64_t ahead = LEAST_AHEAD_BYTES + (ledger->segment.size - ledger->checkpoint_bytes) / 2;
    if (ahead > MOST_AHEAD_BYTES) ahead = MOST_AHEAD_BYTES;
    if (atomic_load(&ledger->credit) < (int64_t)(TUM_MARGIN_BYTES + ahead / 2)) reserve(ledger, 0, ahead);
}

static void close_segment(tum_ledger *ledger, uint64_t size) {
    pthread_mutex_lock(&ledger->space_lock);
    tum_segment_close(&ledger->segment, size);
    pthread_mutex_unlock(&ledger->space_lock);
}

// ---- Failure

// What was not sealed is cut off, since its clients are about to be told that it was not stored.
static void break_down(tum_ledger *ledger, const char *action) {
    tum_log(TUM_LOG_ERROR, "world %s: %s failed (%s), so the world goes back to what is on the disk",
            name_of(ledger).text, action, strerror(errno));
    count_failure(ledger);
    ledger->has_reloaded = false;
    atomic_store(&ledger->health, TUM_LEDGER_BROKEN);
    close_segment(ledger, ledger->sealed_bytes);
    wake_room(ledger);
}

static void reload(tum_ledger *ledger) {
    tum_store *store = ledger->store;
    tum_file_path folder = present_folder(ledger), name = segment_name(ledger->segment_number, TUM_SEGMENT_SUFFIX);
    // A second world beside the one that runs, for as long as it takes to play the journal.
    uint64_t claimed = tum_bytes_to_load(ledger->sealed_bytes + 2 * atomic_load(&ledger->state_bytes));
    tum_fault refusal;
    if (!tum_claim_memory(store->host->instances.memory, claimed, TUM_MEMORY_BRIEF, &refusal)) {
        tum_log(TUM_LOG_ERROR, "world %s can't be reloaded: %s", name_of(ledger).text, refusal.message);
        return;
    }
    tum_recovered recovered = tum_recover(
        &(tum_recovery){store->options.disk, folder.text, name.text, ledger->sealed_bytes, store->options.version},
        &store->host->instances);
    tum_instance *instance =
        recovered.state ? tum_instance_load(&store->host->instances, recovered.state, recovered.size, &recovered.fault)
                        : NULL;
    free(recovered.state);
    tum_release_memory(store->host->instances.memory, claimed);
    if (!instance) {
        tum_log(TUM_LOG_ERROR, "world %s can't be reloaded: %s", name_of(ledger).text, recovered.fault.message);
        return;
    }
    ledger->has_reloaded = true;
    pthread_mutex_lock(&ledger->lock);
    ledger->reloaded = instance;
    pthread_mutex_unlock(&ledger->lock);
    wake_room(ledger);
}

// ---- Segments

// Oldest first, so that what is left after a crash has no gap.
static void prune_history(const tum_ledger *ledger, const char *folder) {
    tum_listing segments = {0};
    uint32_t first_kept = tum_list_segments(folder, &segments, &(tum_fault){0}) ? segments.count - 1 : 0;
    uint64_t total = 0, budget = (uint64_t)ledger->store->options.history_mib << 20;
    for (; first_kept && segments.count - first_kept <= MAX_OLDER_SEGMENTS; first_kept--) {
        struct stat status;
        if (stat(tum_path_of("%s/%s", folder, segments.items[first_kept - 1].name).text, &status) != 0) break;
        total += (uint64_t)status.st_size;
        if (total > budget) break;
    }
    for (uint32_t i = 0; i < first_kept; i++) unlink(tum_path_of("%s/%s", folder, segments.items[i].name).text);
    array_free(&segments);
}

// Commands that are already on their way have claimed space, so the new file must have as much before it takes over.
static bool take_over(tum_ledger *ledger, tum_segment_file *fresh, const char *scrap, const char *path) {
    pthread_mutex_lock(&ledger->space_lock);
    bool goes_on = ledger->segment.file >= 0;
    int64_t left = goes_on ? (int64_t)(ledger->reserved_end - ledger->segment.size) : 0;
    uint64_t space = left > TUM_MARGIN_BYTES ? (uint64_t)left : TUM_MARGIN_BYTES;
    bool has_taken =
        fresh->disk->reserve(fresh->disk, fresh->file, fresh->size, space) == 0 && rename(scrap, path) == 0;
    if (has_taken) {
        tum_segment_file old = ledger->segment;
        ledger->segment = *fresh;
        *fresh = old;
        ledger->segment_number++;
        ledger->checkpoint_bytes = ledger->sealed_bytes = ledger->segment.size;
        ledger->reserved_end = ledger->segment.size + space;
        if (!goes_on) atomic_store(&ledger->credit, 0);
        atomic_fetch_add(&ledger->credit, (int64_t)space - left);
    }
    int cause = errno;
    pthread_mutex_unlock(&ledger->space_lock);
    tum_segment_close(fresh, fresh->size);
    if (!has_taken) unlink(scrap);
    errno = cause;
    return has_taken;
}

bool tum_scribe_begin_segment(tum_ledger *ledger, const tum_parcel *checkpoint) {
    tum_disk *disk = ledger->store->options.disk;
    tum_file_path folder = present_folder(ledger);
    uint64_t number = ledger->segment_number + 1;
    tum_file_path scrap = tum_path_of("%s/%s", folder.text, segment_name(number, TUM_SCRAP_SUFFIX).text),
                  path = tum_path_of("%s/%s", folder.text, segment_name(number, TUM_SEGMENT_SUFFIX).text);
    tum_segment_file fresh;
    if (!tum_segment_create(&fresh, disk, scrap.text, &checkpoint->label,
                            (tum_bytes){checkpoint->state, checkpoint->state_size}) ||
        !take_over(ledger, &fresh, scrap.text, path.text))
        return false;
    // Which segment a crash would leave is now unknown, so neither may be written to.
    if (!tum_sync_folder(disk, folder.text)) {
        int cause = errno;
        if (atomic_load(&ledger->health) == TUM_LEDGER_SOUND)
            break_down(ledger, "syncing its folder");
        else
            close_segment(ledger, ledger->sealed_bytes);
        errno = cause;
        return false;
    }
    tum_add_total(&ledger->store->host->totals.checkpoints, 1);
    prune_history(ledger, folder.text);
    reserve_ahead(ledger);
    atomic_store(&ledger->health, TUM_LEDGER_SOUND);
    return true;
}

static void write_checkpoint(tum_ledger *ledger, const tum_parcel *parcel) {
    bool is_recovery = parcel->label.occasion == TUM_AT_RECOVERY;
    // One that was made before a failure holds changes that have since been lost.
    if (is_recovery || ledger->segment.file >= 0) {
        bool is_written = tum_scribe_begin_segment(ledger, parcel);
        if (!atomic_exchange(&ledger->has_failed_checkpoint, !is_written) && !is_written)
            tum_log(TUM_LOG_ERROR, "world %s: a checkpoint failed (%s); %s", name_of(ledger).text, strerror(errno),
                    ledger->segment.file < 0 ? "it takes no changes until one succeeds" : "its journal goes on");
        if (!is_written) count_failure(ledger);
        if (is_written && is_recovery) tum_log(TUM_LOG_INFO, "world %s takes changes again", name_of(ledger).text);
    }
    atomic_store(&ledger->checkpoint_is_due, false);
    atomic_store(&ledger->checkpoint_is_pending, false);
}

// ---- Adding and removing the world

// A change of name that can't be made durable is taken back.
static bool rename_folder(tum_ledger *ledger, bool publishes) {
    const tum_store_options *options = &ledger->store->options;
    tum_file_path from = present_folder(ledger),
                  to = tum_ledger_folder(ledger, publishes ? TUM_WORLD_SUFFIX : TUM_SCRAP_SUFFIX);
    if (rename(from.text, to.text) != 0) return false;
    bool is_synced = tum_sync_folder(options->disk, options->directory);
    int cause = errno;
    if (is_synced || rename(to.text, from.text) != 0) ledger->is_published = publishes;
    errno = cause;
    return is_synced;
}

bool tum_scribe_publish(tum_ledger *ledger) { return rename_folder(ledger, true); }

static void publish(tum_ledger *ledger) {
    if (tum_scribe_publish(ledger)) return;
    tum_log(TUM_LOG_ERROR, "world %s could not be stored (%s), and is closed", name_of(ledger).text, strerror(errno));
    count_failure(ledger);
    atomic_store(&ledger->health, TUM_LEDGER_DOOMED);
    close_segment(ledger, ledger->sealed_bytes);
    wake_room(ledger);
}

static bool erase(tum_ledger *ledger) {
    if (!ledger->is_published || rename_folder(ledger, false)) return true;
    tum_log(TUM_LOG_ERROR, "world %s could not be removed from the disk (%s), and will be back after a restart",
            name_of(ledger).text, strerror(errno));
    count_failure(ledger);
    return false;
}

// ---- Parcels

static void finish(tum_ledger *ledger) {
    close_segment(ledger, ledger->segment.size);
    if (!ledger->is_published) tum_remove_folder(present_folder(ledger).text);
    if (ledger->is_running) atomic_fetch_sub(&ledger->store->running, 1);
    ledger->is_running = false;
}

// Writes the parcels from `first` to `last`, and syncs them together.
static bool write_frames(tum_ledger *ledger, tum_parcel *first, const tum_parcel *last) {
    if (ledger->segment.file < 0) return false;
    int64_t unclaimed = -(int64_t)ledger->segment.size; // headers and seals
    bool good = true, must_sync = false;
    for (tum_parcel *parcel = first; good && parcel != last->next; parcel = parcel->next) {
        must_sync |= parcel->commit || parcel->state;
        if (!parcel->records) continue;
        good = tum_segment_append(&ledger->segment, parcel->frame.data, parcel->frame.size);
        unclaimed -= (int64_t)(parcel->frame.size - parcel->count_at - sizeof(uint32_t));
    }
    must_sync &= ledger->segment.size != ledger->sealed_bytes;
    if (!good || (must_sync && !tum_segment_seal(&ledger->segment))) {
        break_down(ledger, good ? "syncing its journal" : "writing its journal");
        return false;
    }
    if (must_sync) ledger->sealed_bytes = ledger->segment.size;
    tum_add_total(&ledger->store->host->totals.journal_syncs, must_sync);
    atomic_fetch_sub(&ledger->credit, unclaimed + (int64_t)ledger->segment.size);
    return true;
}

// Takes the parcels up to the next that does more than hold records. Returns the rest.
static tum_parcel *write_group(tum_ledger *ledger, tum_parcel *first) {
    tum_parcel *last = first;
    while (last->next && !last->state) last = last->next;
    tum_parcel *rest = last->next;
    bool is_kept = write_frames(ledger, first, last), is_erased = last->erases && erase(ledger);
    for (const tum_parcel *parcel = first; parcel != rest; parcel = parcel->next)
        if (parcel->commit) tum_host_commit(ledger->store->host, parcel->commit, parcel->erases ? is_erased : is_kept);
    if (last->state) write_checkpoint(ledger, last);
    if (last->is_last) finish(ledger);
    for (tum_parcel *next; first != rest; first = next) {
        next = first->next;
        atomic_fetch_sub(&ledger->store->queued_bytes, first->frame.size);
        tum_parcel_free(first);
    }
    return rest;
}

static void write_parcels(tum_ledger *ledger, tum_parcel *parcels) {
    if (parcels && !ledger->is_published && ledger->segment.file >= 0) publish(ledger);
    while (parcels) parcels = write_group(ledger, parcels);
    if (ledger->segment.file < 0) return;
    reserve_ahead(ledger);
    uint64_t journal_bytes = ledger->segment.size - ledger->checkpoint_bytes;
    if (journal_bytes >= (uint64_t)ledger->store->options.journal_kib << 10 &&
        journal_bytes >= ledger->checkpoint_bytes && !atomic_exchange(&ledger->checkpoint_is_due, true))
        wake_room(ledger);
}

static void destroy(tum_ledger *ledger) {
    finish(ledger);
    tum_instance_destroy(ledger->reloaded);
    pthread_mutex_destroy(&ledger->lock);
    pthread_mutex_destroy(&ledger->space_lock);
    free(ledger);
}

static void run(tum_job *job) {
    tum_ledger *ledger = (tum_ledger *)((char *)job - offsetof(tum_ledger, job));
    pthread_mutex_lock(&ledger->lock);
    tum_parcel *parcels = ledger->first;
    ledger->first = NULL;
    pthread_mutex_unlock(&ledger->lock);

    write_parcels(ledger, parcels);
    if (ledger->is_running && atomic_load(&ledger->health) == TUM_LEDGER_BROKEN && !ledger->has_reloaded)
        reload(ledger);

    pthread_mutex_lock(&ledger->lock);
    bool again = ledger->is_posted = ledger->first, is_done = !again && ledger->is_closed;
    pthread_mutex_unlock(&ledger->lock);
    if (again) tum_pool_post(ledger->store->scribes, job, false); // behind the other worlds
    if (is_done) destroy(ledger);
}

static void post_and_unlock(tum_ledger *ledger) {
    tum_pool *scribes = ledger->store->scribes;
    bool must_post = !ledger->is_posted;
    ledger->is_posted = true;
    if (must_post) ledger->job.run = run;
    pthread_mutex_unlock(&ledger->lock);
    if (must_post) tum_pool_post(scribes, &ledger->job, false);
}

void tum_scribe_post(tum_ledger *ledger, tum_parcel *parcel) {
    pthread_mutex_lock(&ledger->lock);
    if (parcel) {
        atomic_fetch_add(&ledger->store->queued_bytes, parcel->frame.size);
        *(ledger->first ? &ledger->last->next : &ledger->first) = parcel;
        ledger->last = parcel;
    }
    post_and_unlock(ledger);
}

void tum_scribe_dismiss(tum_ledger *ledger) {
    pthread_mutex_lock(&ledger->lock);
    ledger->is_closed = true;
    ledger->room = NULL;
    post_and_unlock(ledger);
}
