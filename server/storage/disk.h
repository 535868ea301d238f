// Files and folders, over four system calls that a test can replace in order to make them fail.
// A function that returns false or NULL leaves the cause in errno.
#pragma once
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "core/base/memory.h"

// Each is called from any thread, and returns what its system call would.
typedef struct tum_disk {
    ssize_t (*read)(struct tum_disk *disk, int file, void *data, size_t size, uint64_t offset);
    ssize_t (*write)(struct tum_disk *disk, int file, const void *data, size_t size, uint64_t offset);
    // fsync, of a file or a folder.
    int (*sync)(struct tum_disk *disk, int file);
    // fallocate: sets space aside past the file's end, and leaves its size as it is.
    int (*reserve)(struct tum_disk *disk, int file, uint64_t offset, uint64_t size);
} tum_disk;

extern tum_disk tum_real_disk;

typedef struct {
    char text[PATH_MAX];
} tum_file_path;
tum_file_path tum_path_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

bool tum_write_all(tum_disk *disk, int file, const void *data, size_t size, uint64_t offset);
// At most the first `max_bytes`. Release them with free().
uint8_t *tum_read_file(tum_disk *disk, const char *path, uint64_t max_bytes, size_t *size);
// Makes durable what was created, renamed or removed in it.
bool tum_sync_folder(tum_disk *disk, const char *path);
// Makes it and any missing parents, durably, for this user alone.
bool tum_make_folder(tum_disk *disk, const char *path);
// Removes the files in it too.
void tum_remove_folder(const char *path);

// A file or folder whose name starts with a number.
typedef struct {
    uint64_t number;
    char name[NAME_MAX + 1];
} tum_numbered_entry;
typedef TUM_ARRAY(tum_numbered_entry) tum_listing;

// Adds the entries whose names start with a number and end with `suffix`, in the order of those numbers.
bool tum_list_numbered(const char *folder, const char *suffix, tum_listing *listing);
