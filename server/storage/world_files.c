#include "server/storage/world_files.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/system/log.h"

enum {
    // How much more than it needs a world reserves at once.
    MIN_AHEAD_BYTES = 128 << 10,
    MAX_AHEAD_BYTES = 4 << 20,
    MAX_OLDER_SEGMENTS = 32,
};

void tum_world_files_init(tum_world_files *files, tum_data_dir *dir, const char *world, const char *stem) {
    *files = (tum_world_files){.dir = dir, .segment.file = -1};
    tum_name_copy(&files->world, tum_text_of(world));
    snprintf(files->stem, sizeof files->stem, "%s", stem);
    pthread_mutex_init(&files->space_lock, NULL);
}

void tum_world_files_free(tum_world_files *files) {
    assert(!tum_world_files_is_open(files));
    pthread_mutex_destroy(&files->space_lock);
}

// ---- The folder

static tum_file_path folder_path(const tum_world_files *files, bool is_published) {
    const char *suffix = is_published ? TUM_WORLD_SUFFIX : TUM_SCRAP_SUFFIX;
    return tum_path_of("%s/%s%s", files->dir->options.directory, files->stem, suffix);
}

tum_file_path tum_world_files_folder(const tum_world_files *files) { return folder_path(files, files->is_published); }

bool tum_world_files_make_folder(const tum_world_files *files) {
    assert(!files->is_published);
    return mkdir(tum_world_files_folder(files).text, S_IRWXU) == 0;
}

static bool rename_folder(tum_world_files *files, bool is_published) {
    assert(files->is_published != is_published);
    const tum_data_dir_options *options = &files->dir->options;
    tum_file_path from = tum_world_files_folder(files);
    tum_file_path to = folder_path(files, is_published);
    if (rename(from.text, to.text) != 0) return false;
    files->is_published = is_published;
    if (tum_sync_folder(options->disk, options->directory)) return true;

    // A rename that can't be made durable is undone.
    int cause = errno;
    if (rename(to.text, from.text) == 0) files->is_published = !is_published;
    errno = cause;
    return false;
}

bool tum_world_files_publish(tum_world_files *files) { return rename_folder(files, true); }

bool tum_world_files_unpublish(tum_world_files *files) { return rename_folder(files, false); }

// ---- Segments

static tum_file_path segment_name(uint64_t number, const char *suffix) {
    return tum_path_of("%010" PRIu64 "%s", number, suffix);
}

tum_file_path tum_world_files_segment_name(const tum_world_files *files) {
    return segment_name(files->segment_number, TUM_SEGMENT_SUFFIX);
}

// With the space lock held. Records that are still on their way have been promised space, so the new file must reserve
// as much as the old one has left. On success, `fresh` is swapped for the old segment.
static bool install_segment(tum_world_files *files, tum_segment_file *fresh, const char *scrap, const char *path) {
    bool was_open = tum_world_files_is_open(files);
    int64_t old_space = was_open ? (int64_t)(files->reserved_end - files->segment.size) : 0;
    uint64_t new_space = old_space > TUM_SPACE_MARGIN_BYTES ? (uint64_t)old_space : TUM_SPACE_MARGIN_BYTES;
    if (fresh->disk->reserve(fresh->disk, fresh->file, fresh->size, new_space) != 0) return false;
    if (rename(scrap, path) != 0) return false;

    tum_segment_file old = files->segment;
    files->segment = *fresh;
    *fresh = old;

    files->segment_number++;
    files->checkpoint_bytes = files->segment.size;
    files->synced_bytes = files->segment.size;
    files->reserved_end = files->segment.size + new_space;
    if (!was_open) atomic_store(&files->free_bytes, 0);
    atomic_fetch_add(&files->free_bytes, (int64_t)new_space - old_space);
    return true;
}

bool tum_world_files_switch_segment(tum_world_files *files, const tum_checkpoint *checkpoint) {
    tum_file_path folder = tum_world_files_folder(files);
    uint64_t number = files->segment_number + 1;
    tum_file_path scrap = tum_path_of("%s/%s", folder.text, segment_name(number, TUM_SCRAP_SUFFIX).text);
    tum_file_path path = tum_path_of("%s/%s", folder.text, segment_name(number, TUM_SEGMENT_SUFFIX).text);

    tum_segment_file segment;
    tum_bytes state = {.data = checkpoint->state, .size = checkpoint->size};
    if (!tum_segment_create(&segment, files->dir->options.disk, scrap.text, &checkpoint->label, state)) return false;

    pthread_mutex_lock(&files->space_lock);
    bool is_installed = install_segment(files, &segment, scrap.text, path.text);
    int cause = errno;
    pthread_mutex_unlock(&files->space_lock);

    tum_segment_close(&segment, segment.size); // whichever of the two is not in use
    if (!is_installed) unlink(scrap.text);
    errno = cause;
    return is_installed;
}

// The index of the oldest segment that is within the limits on history. The newest doesn't count towards them.
static uint32_t first_segment_to_keep(const tum_world_files *files, const char *folder, const tum_listing *segments) {
    uint64_t max_bytes = (uint64_t)files->dir->options.history_mib << 20;
    uint64_t bytes = 0;
    uint32_t first = segments->count - 1;
    while (first && segments->count - first <= MAX_OLDER_SEGMENTS) {
        struct stat status;
        if (stat(tum_path_of("%s/%s", folder, segments->items[first - 1].name).text, &status) != 0) break;
        bytes += (uint64_t)status.st_size;
        if (bytes > max_bytes) break;
        first--;
    }
    return first;
}

void tum_world_files_prune(const tum_world_files *files) {
    tum_file_path folder = tum_world_files_folder(files);
    tum_listing segments = {0};
    if (tum_list_segments(folder.text, &segments, &(tum_fault){0})) {
        // Oldest first, so that what is left after a crash has no gap.
        uint32_t first_kept = first_segment_to_keep(files, folder.text, &segments);
        for (uint32_t i = 0; i < first_kept; i++)
            unlink(tum_path_of("%s/%s", folder.text, segments.items[i].name).text);
    }
    array_free(&segments);
}

void tum_world_files_close_segment(tum_world_files *files, uint64_t size) {
    assert(size >= files->synced_bytes);
    pthread_mutex_lock(&files->space_lock);
    tum_segment_close(&files->segment, size);
    pthread_mutex_unlock(&files->space_lock);
}

// ---- Space

// With the space lock held.
static bool extend_reservation(tum_world_files *files, uint64_t bytes) {
    tum_disk *disk = files->dir->options.disk;
    errno = EIO;
    if (!tum_world_files_is_open(files)) return false;
    if (disk->reserve(disk, files->segment.file, files->reserved_end, bytes) != 0) return false;

    files->reserved_end += bytes;
    atomic_fetch_add(&files->free_bytes, (int64_t)bytes);
    return true;
}

// Succeeds if `bytes` are then free beyond the margin. It tries for `ahead` more, so that it need not ask again soon.
static bool reserve(tum_world_files *files, uint64_t bytes, uint64_t ahead) {
    pthread_mutex_lock(&files->space_lock);
    int64_t shortfall = (int64_t)(TUM_SPACE_MARGIN_BYTES + bytes) - atomic_load(&files->free_bytes);
    uint64_t needed = shortfall > 0 ? (uint64_t)shortfall : 0;
    bool has_plenty = extend_reservation(files, needed + ahead);
    bool has_enough = has_plenty || !needed || extend_reservation(files, needed);
    int cause = errno;

    if (has_plenty) {
        if (files->is_disk_full)
            tum_log(TUM_LOG_INFO, "world %s has room on the disk again", tum_world_files_name(files).text);
        files->is_disk_full = false;
    } else if (!has_enough) {
        if (!files->is_disk_full && tum_world_files_is_open(files))
            tum_log(TUM_LOG_ERROR, "world %s has no room on the disk (%s), and refuses the changes that don't fit",
                    tum_world_files_name(files).text, strerror(cause));
        files->is_disk_full = true;
        tum_count_storage_failure(files->dir);
    }
    pthread_mutex_unlock(&files->space_lock);

    errno = cause;
    return has_enough;
}

bool tum_world_files_reserve(tum_world_files *files, uint64_t bytes) { return reserve(files, bytes, MIN_AHEAD_BYTES); }

void tum_world_files_forget_excess(tum_world_files *files) {
    if (atomic_load(&files->free_bytes) <= 2 * MAX_AHEAD_BYTES) return;

    pthread_mutex_lock(&files->space_lock);
    int64_t excess = atomic_load(&files->free_bytes) - MAX_AHEAD_BYTES;
    files->reserved_end -= (uint64_t)excess;
    atomic_fetch_sub(&files->free_bytes, excess);
    pthread_mutex_unlock(&files->space_lock);
}

// The longer a world's journal has grown, the further ahead it reserves.
void tum_world_files_reserve_ahead(tum_world_files *files) {
    uint64_t ahead = MIN_AHEAD_BYTES + (files->segment.size - files->checkpoint_bytes) / 2;
    if (ahead > MAX_AHEAD_BYTES) ahead = MAX_AHEAD_BYTES;
    if (!tum_world_files_has_space(files, TUM_SPACE_MARGIN_BYTES + ahead / 2)) reserve(files, 0, ahead);
}
