#include "server/storage/data_dir.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/storage/ban_file.h"
#include "server/storage/file_journal.h"
#include "server/storage/startup.h"
#include "server/storage/unloaded_worlds.h"
#include "server/system/clock.h"

enum {
    WRITER_THREADS = 4,
    PATH_TAIL_BYTES = 2 * (NAME_MAX + 1), // a world's folder and a file in it
};

bool tum_refuse_errno(tum_fault *fault, const char *action, const char *path) {
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "can't %s %s: %s", action, path, strerror(errno));
}

// ---- New worlds

static bool check_name(const tum_storage *storage, const char *name, tum_code code, tum_fault *fault) {
    return tum_check_unloaded_name(((const tum_data_dir *)storage)->unloaded, name, code, fault);
}

static bool refuse_new_world(tum_fault *fault) {
    tum_code code = errno == ENOMEM ? TUM_CODE_LIMIT : TUM_CODE_UNAVAILABLE;
    return tum_refuse(fault, code, "the world can't be stored: %s", strerror(errno));
}

static bool prepare_world(tum_storage *storage, const char *name, tum_instance *instance, tum_fault *fault) {
    tum_data_dir *dir = (tum_data_dir *)storage;
    if (!check_name(storage, name, TUM_CODE_EXISTS, fault)) return false;

    uint64_t number = atomic_fetch_add(&dir->last_folder_number, 1) + 1;
    tum_file_path stem = tum_path_of("%06" PRIu64 "-%s", number, tum_folder_hint(name).text);
    tum_journal_writer *writer = tum_file_journal_attach(instance, dir, name, stem.text);
    if (!tum_world_files_make_folder(&writer->files)) return refuse_new_world(fault);
    return tum_file_journal_first_checkpoint(instance, TUM_CHECKPOINT_CREATION) || refuse_new_world(fault);
}

// The writer publishes the world's folder before it deals with the first commit batch.
static bool add_world(tum_storage *storage, tum_instance *instance, uint64_t *commit, tum_fault *fault) {
    (void)storage;
    uint64_t first_commit = tum_file_journal_await_commit(instance);
    if (!tum_file_journal_run_world(instance, fault)) return false;
    *commit = first_commit;
    return true;
}

static bool store_world_now(tum_data_dir *dir, const char *name, tum_instance *instance, tum_fault *fault) {
    // It will be on the disk before the host sees it, so the host must not then refuse it.
    if (atomic_load(&dir->running_worlds) >= dir->host->config->limits.max_worlds)
        return tum_refuse(fault, TUM_CODE_LIMIT, "the stored worlds leave no place for it (--max-worlds)");
    if (!prepare_world(&dir->storage, name, instance, fault)) return false;
    return tum_world_files_publish(&tum_file_journal_writer(instance)->files) || refuse_new_world(fault);
}

static bool add_world_now(tum_storage *storage, const char *name, tum_instance *instance, tum_fault *fault) {
    if (store_world_now((tum_data_dir *)storage, name, instance, fault))
        return tum_file_journal_run_world(instance, fault);
    tum_instance_destroy(instance);
    return false;
}

// ---- Bans

static bool store_bans(tum_storage *storage, tum_bans *bans, tum_fault *fault) {
    tum_data_dir *dir = (tum_data_dir *)storage;
    if (tum_write_ban_file(&dir->options, bans, fault)) return true;
    tum_count_storage_failure(dir);
    return false;
}

// ---- Opening and closing

static bool start(tum_storage *storage, tum_storage_host *host, tum_fault *fault) {
    tum_data_dir *dir = (tum_data_dir *)storage;
    assert(!dir->host);
    dir->host = host;
    dir->writer_pool = tum_pool_create(WRITER_THREADS);
    host->replace_bans(host, &dir->bans);

    bool ok = tum_startup_run_worlds(dir->startup, fault);
    tum_startup_destroy(dir->startup);
    dir->startup = NULL;
    atomic_store(&storage->counters.unloaded_worlds, tum_unloaded_worlds_count(dir->unloaded));
    if (!ok) return false;

    // The last server may have been killed between a rename and its sync.
    return tum_sync_folder(dir->options.disk, dir->options.directory) ||
           tum_refuse_errno(fault, "sync", dir->options.directory);
}

// Each world's next poll sees `is_stopping`, and submits its last commit batch.
static void stop(tum_storage *storage) {
    tum_data_dir *dir = (tum_data_dir *)storage;
    atomic_store(&dir->is_stopping, true);
    dir->host->wake_all_worlds(dir->host);
    while (atomic_load(&dir->running_worlds)) tum_sleep_a_millisecond();
}

static void close_directory(tum_storage *storage) {
    tum_data_dir *dir = (tum_data_dir *)storage;
    if (dir->writer_pool) tum_pool_destroy(dir->writer_pool);
    assert(!atomic_load(&dir->running_worlds) && !atomic_load(&dir->queued_bytes));

    tum_startup_destroy(dir->startup);
    tum_bans_free(&dir->bans);
    tum_unloaded_worlds_destroy(dir->unloaded);
    if (dir->lock_file >= 0) close(dir->lock_file);
    free(dir);
}

static bool make_directory(const tum_data_dir_options *options) {
    size_t size = strlen(options->directory);
    if (size && size < PATH_MAX - PATH_TAIL_BYTES) return tum_make_folder(options->disk, options->directory);
    errno = size ? ENAMETOOLONG : ENOENT;
    return false;
}

// A POSIX record lock, which fork doesn't pass on: a child that is still recovering must not keep out the next server.
static bool lock_directory(tum_data_dir *dir, tum_fault *fault) {
    const char *directory = dir->options.directory;
    if (!make_directory(&dir->options)) return tum_refuse_errno(fault, "make the data directory", directory);

    dir->lock_file = open(tum_path_of("%s/lock", directory).text, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (dir->lock_file < 0) return tum_refuse_errno(fault, "write to the data directory", directory);

    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(dir->lock_file, F_SETLK, &lock) == 0) return true;
    if (errno != EAGAIN && errno != EACCES) return tum_refuse_errno(fault, "lock the data directory", directory);

    fcntl(dir->lock_file, F_GETLK, &lock);
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the data directory %s is in use by another server (process %d)",
                      directory, (int)lock.l_pid);
}

tum_storage *tum_data_dir_open(const tum_data_dir_options *options, tum_recovery_resources resources,
                               tum_fault *fault) {
    tum_data_dir *dir = tum_alloc(1, sizeof *dir);
    dir->storage = (tum_storage){
        .start = start,
        .check_name = check_name,
        .prepare_world = prepare_world,
        .add_world = add_world,
        .add_world_now = add_world_now,
        .store_bans = store_bans,
        .stop = stop,
        .close = close_directory,
    };
    dir->options = *options;
    dir->lock_file = -1;
    dir->unloaded = tum_unloaded_worlds_create(options->directory);

    if (lock_directory(dir, fault) && tum_read_ban_file(options, &dir->bans, fault))
        dir->startup = tum_startup_recover_worlds(dir, resources, fault);
    if (dir->startup) return &dir->storage;
    close_directory(&dir->storage);
    return NULL;
}
