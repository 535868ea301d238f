// Storage in a data directory, as `--data` gives it.
//
//   lock                                   held while a server uses the directory
//   bans                                   the players that are banned, if any has been
//   000001-main.world/0000000007.history   a segment file; the newest is the world, and the others are its history
//   000002-old.aside/                      a world that was set aside, because its recovery crashes
//   000003-new.scrap/                      a world that is being made or deleted; start-up removes it
//
// To follow a change to the disk, start at file_journal.h.
#pragma once
#include "server/journal/journal.h"
#include "server/storage/segment_file.h"

#define TUM_WORLD_SUFFIX ".world"
#define TUM_ASIDE_SUFFIX ".aside"
#define TUM_SCRAP_SUFFIX ".scrap" // of a segment file too, until it is complete

typedef struct {
    const char *directory;
    uint32_t journal_kib;      // the size of a journal at which a checkpoint is made
    uint32_t history_mib;      // the size of the older segments that a world keeps
    uint32_t recovery_seconds; // the time at one tick after which a recovery counts as hung
    const char *version;       // of this program
    tum_disk *disk;
} tum_data_dir_options;

#define TUM_DEFAULT_DATA_DIR_OPTIONS                                                                                   \
    ((tum_data_dir_options){.journal_kib = 8192,                                                                       \
                            .history_mib = 32,                                                                         \
                            .recovery_seconds = 60,                                                                    \
                            .version = TUMBLE_VERSION,                                                                 \
                            .disk = &tum_real_disk})

// Locks the directory, checks all that it holds, and recovers each world in a child process, so the caller must have
// no other threads. Returns NULL after a refusal, which has overwritten nothing.
tum_storage *tum_data_dir_open(const tum_data_dir_options *options, tum_recovery_resources resources, tum_fault *fault);

// ---- For the other files of storage

typedef struct {
    tum_storage storage; // first, so that the interface's functions can cast it
    tum_data_dir_options options;
    int lock_file;
    struct tum_startup *startup;          // between opening and starting
    tum_bans bans;                        // likewise
    struct tum_unloaded_worlds *unloaded; // unchanged once it has started

    tum_storage_host *host;
    tum_pool *writer_pool;
    _Atomic uint64_t last_folder_number;
    _Atomic uint64_t queued_bytes; // of all the commit batches that have been submitted but not written
    atomic_uint running_worlds;    // those whose last commit batch is yet to be written
    atomic_bool is_stopping;
} tum_data_dir;

// Refuses with "can't ACTION PATH" and the cause that is in errno.
bool tum_refuse_errno(tum_fault *fault, const char *action, const char *path);

static inline void tum_count_storage_failure(tum_data_dir *dir) {
    atomic_fetch_add(&dir->storage.counters.failures, 1);
}
