// One world's folder: its segment files, and the disk space that is reserved for its journal.
//
// Space is reserved with fallocate before a command is admitted, so that a full disk refuses the command before it is
// applied, in place of failing the write afterwards.
//
// Only the world's journal writer calls these, unless a comment says otherwise. Each leaves the cause of a failure in
// errno.
#pragma once
#include <pthread.h>

#include "server/journal/recorder.h"
#include "server/storage/data_dir.h"

typedef struct {
    tum_data_dir *dir;
    tum_name world;
    char stem[NAME_MAX + 1]; // the folder's name without its suffix
    bool is_published;       // that suffix is .world, and not .scrap

    tum_segment_file segment; // the newest
    uint64_t segment_number;
    uint64_t checkpoint_bytes; // where its journal starts
    uint64_t synced_bytes;     // where its last seal ends

    // Reserved space that no record has been promised. The world's thread takes from it as it makes records.
    _Atomic int64_t free_bytes;

    // Over the segment's descriptor and the two below. The world's thread takes it only when it is short of space.
    pthread_mutex_t space_lock;
    uint64_t reserved_end; // an offset in the segment
    bool is_disk_full;     // as last logged
} tum_world_files;

// It has no open segment at first.
void tum_world_files_init(tum_world_files *files, tum_data_dir *dir, const char *world, const char *stem);
void tum_world_files_free(tum_world_files *files);

static inline bool tum_world_files_is_open(const tum_world_files *files) { return files->segment.file >= 0; }

// For the log. From any thread.
static inline tum_quoted tum_world_files_name(const tum_world_files *files) {
    return tum_quote(tum_text_of(files->world.text));
}

// ---- The folder

tum_file_path tum_world_files_folder(const tum_world_files *files);
bool tum_world_files_make_folder(const tum_world_files *files);
// These rename it and sync the data directory. That is what creates or deletes the world, atomically.
bool tum_world_files_publish(tum_world_files *files);
bool tum_world_files_unpublish(tum_world_files *files);

// ---- Segments

tum_file_path tum_world_files_segment_name(const tum_world_files *files);
// Writes and syncs a new segment under a temporary name, renames it, and closes the last. The caller must then sync
// the folder. After a failure the last segment is still in use.
bool tum_world_files_switch_segment(tum_world_files *files, const tum_checkpoint *checkpoint);
// Removes the older segments that are past the limits on history.
void tum_world_files_prune(const tum_world_files *files);
// Truncates the newest segment to `size`, and closes it.
void tum_world_files_close_segment(tum_world_files *files, uint64_t size);

// ---- Space

// From the world's thread too.
static inline bool tum_world_files_has_space(const tum_world_files *files, uint64_t bytes) {
    return atomic_load_explicit(&files->free_bytes, memory_order_relaxed) >= (int64_t)bytes;
}

// From the world's thread too.
static inline void tum_world_files_use_space(tum_world_files *files, int64_t bytes) {
    atomic_fetch_sub(&files->free_bytes, bytes);
}

// From the world's thread: reserves until `bytes` are free beyond the margin.
bool tum_world_files_reserve(tum_world_files *files, uint64_t bytes);
// From the world's thread, between commands. A large command may have had space reserved and then been refused, and
// the next segment need not reserve all that again.
void tum_world_files_forget_excess(tum_world_files *files);
// Tops up the free space, so that the world's thread seldom has to.
void tum_world_files_reserve_ahead(tum_world_files *files);
