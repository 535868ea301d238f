#include "server/storage/disk.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static ssize_t read_at(tum_disk *disk, int file, void *data, size_t size, uint64_t offset) {
    (void)disk;
    return pread(file, data, size, (off_t)offset);
}

static ssize_t write_at(tum_disk *disk, int file, const void *data, size_t size, uint64_t offset) {
    (void)disk;
    return pwrite(file, data, size, (off_t)offset);
}

static int sync_file(tum_disk *disk, int file) {
    (void)disk;
    return fsync(file);
}

// fallocate ignores the limit on a file's size, and when it fails it keeps all the space that it found. So both are
// checked first, which is also all that can be done on a file system that can't set space aside.
static int reserve(tum_disk *disk, int file, uint64_t offset, uint64_t size) {
    (void)disk;
    struct rlimit limit;
    struct statvfs space;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || fstatvfs(file, &space) != 0) return -1;

    if (offset + size > limit.rlim_cur) {
        errno = EFBIG;
        return -1;
    }
    if (space.f_blocks && size > (uint64_t)space.f_bavail * space.f_frsize) {
        errno = ENOSPC;
        return -1;
    }

    if (fallocate(file, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) == 0) return 0;
    return errno == EOPNOTSUPP ? 0 : -1;
}

tum_disk tum_real_disk = {.read = read_at, .write = write_at, .sync = sync_file, .reserve = reserve};

tum_file_path tum_path_of(const char *format, ...) {
    tum_file_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

bool tum_write_all(tum_disk *disk, int file, const void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t taken = disk->write(disk, file, (const uint8_t *)data + done, size - done, offset + done);
        if (taken < 0 && errno == EINTR) continue;
        if (taken == 0) errno = ENOSPC;
        if (taken <= 0) return false;
        done += (size_t)taken;
    }
    return true;
}

static void close_keeping_errno(int file) {
    int cause = errno;
    close(file);
    errno = cause;
}

static uint8_t *read_open_file(tum_disk *disk, int file, uint64_t max_bytes, size_t *size) {
    struct stat status;
    if (fstat(file, &status) != 0) return NULL;
    size_t wanted = (uint64_t)status.st_size < max_bytes ? (size_t)status.st_size : max_bytes;
    uint8_t *data = malloc(wanted + 1);
    if (!data) return NULL;

    *size = 0;
    while (*size < wanted) {
        ssize_t got = disk->read(disk, file, data + *size, wanted - *size, *size);
        if (got == 0) break;
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) {
            free(data);
            return NULL;
        }
        *size += (size_t)got;
    }
    return data;
}

uint8_t *tum_read_file(tum_disk *disk, const char *path, uint64_t max_bytes, size_t *size) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return NULL;
    uint8_t *data = read_open_file(disk, file, max_bytes, size);
    close_keeping_errno(file);
    return data;
}

bool tum_sync_folder(tum_disk *disk, const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return false;
    bool synced = disk->sync(disk, folder) == 0;
    close_keeping_errno(folder);
    return synced;
}

bool tum_make_folder(tum_disk *disk, const char *path) {
    if (access(path, F_OK) == 0) return true;
    if (errno != ENOENT) return false;

    tum_file_path copy = tum_path_of("%s", path);
    const char *parent = dirname(copy.text);
    if (!strcmp(parent, path) || !tum_make_folder(disk, parent)) return false;
    if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST) return false;
    return tum_sync_folder(disk, parent);
}

void tum_remove_folder(const char *path) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!folder) return;

    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        unlinkat(descriptor, entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}

static int by_number(const void *a, const void *b) {
    uint64_t first = ((const tum_numbered_entry *)a)->number;
    uint64_t second = ((const tum_numbered_entry *)b)->number;
    return (first > second) - (first < second);
}

static bool is_numbered(const char *name, const char *suffix) {
    size_t size = strlen(name);
    size_t suffix_size = strlen(suffix);
    return isdigit((unsigned char)*name) && size > suffix_size && !strcmp(name + size - suffix_size, suffix);
}

bool tum_list_numbered(const char *folder, const char *suffix, tum_listing *listing) {
    DIR *open_folder = opendir(folder);
    if (!open_folder) return false;

    for (;;) {
        errno = 0; // only this tells readdir's failure from the folder's end
        const struct dirent *found = readdir(open_folder);
        if (!found) break;
        if (!is_numbered(found->d_name, suffix)) continue;

        tum_numbered_entry *entry = array_add(listing);
        entry->number = strtoull(found->d_name, NULL, 10);
        memcpy(entry->name, found->d_name, strlen(found->d_name) + 1);
    }
    int cause = errno;
    closedir(open_folder);

    if (listing->count) qsort(listing->items, listing->count, sizeof *listing->items, by_number);
    errno = cause;
    return !cause;
}
