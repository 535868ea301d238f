// A disk that fails on request, and remembers what a power cut would leave: only what was synced.
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "server/storage/disk.h"

typedef struct {
    ino_t inode;
    char name[NAME_MAX + 1];
} synced_entry;

typedef struct {
    ino_t inode;
    int pin; // keeps the number from being used again
    bool is_folder, has_failed_sync;
    uint8_t *bytes;
    size_t size;
    TUM_ARRAY(synced_entry) entries;
    uint64_t reserved_end;
} known_file;

typedef struct {
    tum_disk disk;

    // Set these at any time.
    atomic_int calls_before_failure; // the write, sync or reservation that finds 0 fails, once
    atomic_bool fails_syncs, is_full;
    atomic_uint most_written; // by one call; 0 for no limit
    // Set these before the store opens.
    const char *crashes_on; // a child process dies on reading a path that holds this
    atomic_uint *crashes_left;
    int crash_signal, crash_errno;
    const char *hangs_on; // or never returns from it

    atomic_uint syncs, held_syncs;
    atomic_bool has_retried_sync;
    pthread_mutex_t lock;
    pthread_cond_t released;
    const char *holds; // syncs of a path that holds this wait
    pid_t process;
    TUM_ARRAY(known_file) files;
} faulty_disk;

void faulty_disk_begin(faulty_disk *disk);
void faulty_disk_end(faulty_disk *disk);
// NULL lets them all go on.
void faulty_disk_hold_syncs(faulty_disk *disk, const char *path_part);
// Makes the new folder `image` as `folder` would be after a power cut.
void faulty_disk_cut_power(faulty_disk *disk, const char *folder, const char *image);
