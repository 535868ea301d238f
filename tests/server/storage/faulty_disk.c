#include "tests/server/storage/faulty_disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static tum_file_path link_of(int file) { return tum_path_of("/proc/self/fd/%d", file); }

static bool path_holds(int file, const char *part) {
    tum_file_path path = {""};
    return part && readlink(link_of(file).text, path.text, sizeof path.text - 1) > 0 && strstr(path.text, part);
}

static known_file *find(faulty_disk *disk, ino_t inode) {
    for (uint32_t i = 0; i < disk->files.count; i++)
        if (disk->files.items[i].inode == inode) return &disk->files.items[i];
    return NULL;
}

static known_file *know(faulty_disk *disk, int file) {
    struct stat status;
    if (fstat(file, &status) != 0) abort();
    if (!find(disk, status.st_ino))
        array_push(&disk->files, (known_file){status.st_ino, dup(file), .is_folder = S_ISDIR(status.st_mode)});
    return find(disk, status.st_ino);
}

static int fail_with(int cause) {
    errno = cause;
    return -1;
}

static bool must_fail(faulty_disk *disk) { return atomic_fetch_sub(&disk->calls_before_failure, 1) == 0; }

static ssize_t read_at(tum_disk *base, int file, void *data, size_t size, uint64_t offset) {
    faulty_disk *disk = (faulty_disk *)base;
    if (getpid() != disk->process && path_holds(file, disk->crashes_on) && atomic_load(disk->crashes_left)) {
        atomic_fetch_sub(disk->crashes_left, 1);
        errno = disk->crash_errno;
        raise(disk->crash_signal);
    }
    while (getpid() != disk->process && path_holds(file, disk->hangs_on)) pause();
    return tum_real_disk.read(base, file, data, size, offset);
}

static ssize_t write_at(tum_disk *base, int file, const void *data, size_t size, uint64_t offset) {
    faulty_disk *disk = (faulty_disk *)base;
    pthread_mutex_lock(&disk->lock);
    bool fits = !atomic_load(&disk->is_full) || offset + size <= know(disk, file)->reserved_end;
    pthread_mutex_unlock(&disk->lock);
    if (!fits) return fail_with(ENOSPC);
    if (must_fail(disk)) {
        tum_real_disk.write(base, file, data, size / 2, offset);
        return fail_with(EIO);
    }
    size_t most = atomic_load(&disk->most_written);
    return tum_real_disk.write(base, file, data, most && most < size ? most : size, offset);
}

static void remember_entries(known_file *known, int file) {
    DIR *folder = opendir(link_of(file).text);
    if (!folder) abort();
    known->entries.count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.') continue;
        synced_entry *item = array_add(&known->entries);
        item->inode = entry->d_ino;
        snprintf(item->name, sizeof item->name, "%s", entry->d_name);
    }
    closedir(folder);
}

static int sync_file(tum_disk *base, int file) {
    faulty_disk *disk = (faulty_disk *)base;
    pthread_mutex_lock(&disk->lock);
    if (path_holds(file, disk->holds)) atomic_fetch_add(&disk->held_syncs, 1);
    while (path_holds(file, disk->holds)) pthread_cond_wait(&disk->released, &disk->lock);
    atomic_fetch_add(&disk->syncs, 1);
    known_file *known = know(disk, file);
    if (known->has_failed_sync) atomic_store(&disk->has_retried_sync, true);
    bool fails = atomic_load(&disk->fails_syncs) || must_fail(disk);
    if (fails) {
        known->has_failed_sync = !known->is_folder;
    } else if (known->is_folder) {
        remember_entries(known, file);
    } else {
        free(known->bytes);
        known->bytes = tum_read_file(&tum_real_disk, link_of(file).text, UINT64_MAX, &known->size);
    }
    pthread_mutex_unlock(&disk->lock);
    return fails ? fail_with(EIO) : 0;
}

static int reserve(tum_disk *base, int file, uint64_t offset, uint64_t size) {
    faulty_disk *disk = (faulty_disk *)base;
    if (atomic_load(&disk->is_full) || must_fail(disk)) return fail_with(ENOSPC);
    pthread_mutex_lock(&disk->lock);
    known_file *known = know(disk, file);
    if (offset + size > known->reserved_end) known->reserved_end = offset + size;
    pthread_mutex_unlock(&disk->lock);
    return 0;
}

void faulty_disk_begin(faulty_disk *disk) {
    *disk = (faulty_disk){{read_at, write_at, sync_file, reserve}, .calls_before_failure = -1, .process = getpid()};
    disk->crashes_left = mmap(NULL, sizeof(atomic_uint), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutex_init(&disk->lock, NULL);
    pthread_cond_init(&disk->released, NULL);
}

void faulty_disk_end(faulty_disk *disk) {
    for (uint32_t i = 0; i < disk->files.count; i++) {
        close(disk->files.items[i].pin);
        free(disk->files.items[i].bytes);
        array_free(&disk->files.items[i].entries);
    }
    array_free(&disk->files);
    munmap(disk->crashes_left, sizeof(atomic_uint));
    pthread_cond_destroy(&disk->released);
    pthread_mutex_destroy(&disk->lock);
}

void faulty_disk_hold_syncs(faulty_disk *disk, const char *path_part) {
    pthread_mutex_lock(&disk->lock);
    disk->holds = path_part;
    pthread_cond_broadcast(&disk->released);
    pthread_mutex_unlock(&disk->lock);
}

// What was never synced comes back as an empty file.
static void restore(faulty_disk *disk, ino_t inode, const char *path) {
    const known_file *known = find(disk, inode);
    if (known && known->is_folder) {
        if (mkdir(path, S_IRWXU) != 0) abort();
        for (uint32_t i = 0; i < known->entries.count; i++)
            restore(disk, known->entries.items[i].inode, tum_path_of("%s/%s", path, known->entries.items[i].name).text);
        return;
    }
    int file = open(path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
    if (file < 0 || (known && !tum_write_all(&tum_real_disk, file, known->bytes, known->size, 0))) abort();
    close(file);
}

void faulty_disk_cut_power(faulty_disk *disk, const char *folder, const char *image) {
    struct stat status;
    if (stat(folder, &status) != 0) abort();
    pthread_mutex_lock(&disk->lock);
    restore(disk, status.st_ino, image);
    pthread_mutex_unlock(&disk->lock);
}
