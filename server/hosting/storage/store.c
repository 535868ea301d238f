#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/hosting/log.h"
#include "server/hosting/room.h"
#include "server/hosting/storage/state.h"

#define ASIDE_SUFFIX ".aside"

enum { SCRIBES = 4, RECOVERY_ATTEMPTS = 2, NAME_HINT_BYTES = 32, PATH_TAIL_BYTES = 2 * (NAME_MAX + 1) };

static bool refuse_errno(tum_fault *fault, const char *action, const char *path) {
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "can't %s %s: %s", action, path, strerror(errno));
}

static tum_file_path folder_of(const tum_store *store, const tum_stored_world *world) {
    return tum_path_of("%s/%s", store->options.directory, world->folder.name);
}

static tum_file_path stem_of(const tum_stored_world *world) {
    return tum_path_of("%.*s", (int)(strlen(world->folder.name) - strlen(TUM_WORLD_SUFFIX)), world->folder.name);
}

static tum_quoted name_of(const tum_stored_world *world) { return tum_quote(tum_text_of(world->name.text)); }

// ---- Opening

// A record lock, since a child that is still recovering must not keep it from the next server.
static bool lock_directory(tum_store *store, tum_fault *fault) {
    const char *directory = store->options.directory;
    errno = *directory ? ENAMETOOLONG : ENOENT;
    if (!*directory || strlen(directory) >= PATH_MAX - PATH_TAIL_BYTES ||
        !tum_make_folder(store->options.disk, directory))
        return refuse_errno(fault, "make the data directory", directory);
    store->lock_file = open(tum_path_of("%s/lock", directory).text, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (store->lock_file < 0) return refuse_errno(fault, "write to the data directory", directory);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(store->lock_file, F_SETLK, &lock) == 0) return true;
    if (errno != EAGAIN && errno != EACCES) return refuse_errno(fault, "lock the data directory", directory);
    fcntl(store->lock_file, F_GETLK, &lock);
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the data directory %s is in use by another server (process %d)",
                      directory, (int)lock.l_pid);
}

static bool check_world(const tum_store *store, tum_stored_world *world, tum_fault *fault) {
    tum_file_path folder = folder_of(store, world);
    tum_listing segments = {0};
    bool good = tum_list_segments(folder.text, &segments, fault);
    for (uint32_t i = 0; good && i < segments.count; i++) {
        tum_segment segment;
        world->newest = segments.items[i];
        good = tum_segment_read(&segment, store->options.disk, folder.text, world->newest.name, UINT64_MAX, fault);
        world->name = segment.label.world;
        world->sound_bytes = segment.sound_bytes;
        world->torn_bytes = segment.torn_bytes;
        tum_segment_free(&segment);
    }
    array_free(&segments);
    return good;
}

static bool find_worlds(tum_store *store, tum_fault *fault) {
    const char *directory = store->options.directory;
    tum_listing all = {0}, worlds = {0};
    bool good = (tum_list_numbered(directory, "", &all) && tum_list_numbered(directory, TUM_WORLD_SUFFIX, &worlds)) ||
                refuse_errno(fault, "read", directory);
    atomic_store(&store->last_folder, all.count ? all.items[all.count - 1].number : 0);
    for (uint32_t i = 0; good && i < worlds.count; i++) {
        array_push(&store->found, (tum_stored_world){.folder = worlds.items[i]});
        good = check_world(store, &store->found.items[i], fault);
    }
    array_free(&all);
    array_free(&worlds);
    return good;
}

// A crash can come after a world is made and before an earlier one of its name is off the disk.
static bool is_replaced(const tum_store *store, uint32_t index) {
    for (uint32_t later = index + 1; later < store->found.count; later++)
        if (!strcmp(store->found.items[later].name.text, store->found.items[index].name.text)) return true;
    return false;
}

// A world that is left with no state is to be set aside, and its fault says why.
static bool recover_world(const tum_store *store, tum_stored_world *world, const tum_host_options *host,
                          tum_fault *fault) {
    tum_file_path folder = folder_of(store, world);
    tum_recovery recovery = {store->options.disk, folder.text, world->newest.name, UINT64_MAX, store->options.version};
    tum_recovery_process process = {host->threads, host->simd, store->options.recovery_seconds};
    for (uint32_t attempt = 0; attempt < RECOVERY_ATTEMPTS; attempt++) {
        if (tum_recover_apart(&recovery, process, &world->recovered)) {
            *fault = world->recovered.fault;
            return world->recovered.state;
        }
        tum_log(TUM_LOG_ERROR, "world %s failed in recovery: %s", name_of(world).text, world->recovered.fault.message);
    }
    tum_refuse(&world->recovered.fault, TUM_CODE_UNAVAILABLE, "it crashed or hung in recovery twice");
    return true;
}

tum_store *tum_store_open(const tum_store_options *options, const tum_host_options *host, tum_fault *fault) {
    tum_store *store = tum_alloc(1, sizeof *store);
    store->options = *options;
    store->lock_file = -1;
    bool good = lock_directory(store, fault) && find_worlds(store, fault);
    for (uint32_t i = 0; good && i < store->found.count; i++) {
        tum_stored_world *world = &store->found.items[i];
        if (is_replaced(store, i))
            tum_refuse(&world->recovered.fault, TUM_CODE_EXISTS, "a newer world has its name");
        else
            good = recover_world(store, world, host, fault);
    }
    if (good) return store;
    tum_store_close(store);
    return NULL;
}

// ---- Starting

static bool load_worlds(tum_store *store, tum_fault *fault) {
    tum_host *host = store->host;
    uint32_t count = 0;
    for (uint32_t i = 0; i < store->found.count; i++) {
        tum_stored_world *world = &store->found.items[i];
        if (!world->recovered.state) continue;
        if (++count > host->options.limits.max_worlds)
            return tum_refuse(fault, TUM_CODE_LIMIT, "%s holds more worlds than the limit of %u (--max-worlds)",
                              store->options.directory, host->options.limits.max_worlds);
        tum_fault cause;
        world->stage = tum_stage_load(&host->stages, world->recovered.state, world->recovered.size, &cause);
        if (!world->stage)
            return tum_refuse(fault, cause.code, "the stored world %s %s: %s", name_of(world).text,
                              cause.code == TUM_CODE_LIMIT ? "is past a limit of this server" : "can't be loaded",
                              cause.message);
        free(world->recovered.state);
        world->recovered.state = NULL;
        // A guest's name comes from its number, and must not be that of one who owns a stored body.
        if (world->recovered.last_sender > atomic_load(&host->last_sender))
            atomic_store(&host->last_sender, world->recovered.last_sender);
    }
    return true;
}

static bool set_aside(const tum_store *store, const tum_stored_world *world, tum_fault *fault) {
    tum_file_path from = folder_of(store, world),
                  to = tum_path_of("%s/%s" ASIDE_SUFFIX, store->options.directory, stem_of(world).text);
    if (rename(from.text, to.text) != 0) return refuse_errno(fault, "set aside", from.text);
    tum_log(TUM_LOG_ERROR, "world %s is set aside as %s, since %s", name_of(world).text, to.text,
            world->recovered.fault.message);
    return true;
}

static void remove_scraps(const char *folder) {
    tum_listing scraps = {0};
    tum_list_numbered(folder, TUM_SCRAP_SUFFIX, &scraps);
    for (uint32_t i = 0; i < scraps.count; i++) {
        tum_file_path path = tum_path_of("%s/%s", folder, scraps.items[i].name);
        if (unlink(path.text) != 0) tum_remove_folder(path.text);
    }
    array_free(&scraps);
}

// Also gives back the space that the last server had reserved.
static void trim_newest(const tum_store *store, const tum_stored_world *world) {
    tum_file_path path = tum_path_of("%s/%s", folder_of(store, world).text, world->newest.name);
    tum_segment_file segment = {.file = open(path.text, O_WRONLY | O_CLOEXEC)};
    if (segment.file >= 0)
        store->options.disk->sync(store->options.disk, segment.file); // what was recovered but not sealed
    tum_segment_close(&segment, world->sound_bytes);
    if (world->torn_bytes)
        tum_log(TUM_LOG_WARNING, "world %s: dropped a torn tail of %" PRIu64 " bytes from the journal %s",
                name_of(world).text, world->torn_bytes, path.text);
}

static bool write_checkpoint(tum_ledger *ledger, tum_stage *stage, tum_occasion occasion) {
    tum_parcel *checkpoint = tum_ledger_checkpoint(ledger, stage, occasion);
    bool is_written = tum_scribe_begin_segment(ledger, checkpoint);
    tum_parcel_free(checkpoint);
    return is_written;
}

static bool run_world(tum_stage *stage, tum_fault *fault) {
    tum_ledger *ledger = (tum_ledger *)stage->journal;
    tum_store *store = ledger->store;
    // Counted first, so that either this sees the stop or the stop waits for this.
    ledger->is_running = true;
    atomic_fetch_add(&store->running, 1);
    if (!atomic_load(&store->is_stopping))
        return tum_host_add_world(store->host, TUM_NAME(tum_text_of(ledger->name.text)), stage, fault);
    tum_stage_destroy(stage);
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the server is shutting down");
}

static bool resume_world(tum_store *store, tum_stored_world *world, tum_fault *fault) {
    remove_scraps(folder_of(store, world).text);
    trim_newest(store, world);
    tum_stage *stage = world->stage;
    world->stage = NULL;
    tum_ledger *ledger = tum_ledger_create(store, world->name.text, stem_of(world).text);
    stage->journal = &ledger->journal;
    ledger->is_published = true;
    ledger->segment_number = world->newest.number;
    if (!write_checkpoint(ledger, stage, TUM_AT_RECOVERY)) {
        atomic_store(&ledger->has_failed_checkpoint, true);
        tum_log(TUM_LOG_ERROR, "world %s: a checkpoint failed (%s); it takes no changes until one succeeds",
                name_of(world).text, strerror(errno));
    }
    return run_world(stage, fault);
}

static void forget_found(tum_store *store) {
    for (uint32_t i = 0; i < store->found.count; i++) {
        free(store->found.items[i].recovered.state);
        tum_stage_destroy(store->found.items[i].stage);
    }
    array_free(&store->found);
}

bool tum_store_start(tum_store *store, tum_host *host, tum_fault *fault) {
    store->host = host;
    host->store = store;
    store->scribes = tum_pool_create(SCRIBES);
    bool good = load_worlds(store, fault);
    if (good) remove_scraps(store->options.directory);
    for (uint32_t i = 0; good && i < store->found.count; i++) {
        tum_stored_world *world = &store->found.items[i];
        good = world->stage ? resume_world(store, world, fault) : set_aside(store, world, fault);
    }
    forget_found(store);
    // The last server may have been killed between a change of name and its sync.
    return good && (tum_sync_folder(store->options.disk, store->options.directory) ||
                    refuse_errno(fault, "sync", store->options.directory));
}

// ---- New worlds

// The number tells worlds apart. What follows is only a hint for the operator, so it can be made harmless.
static tum_file_path new_stem(tum_store *store, const char *name) {
    char hint[NAME_HINT_BYTES + 1] = "";
    for (size_t i = 0; i < NAME_HINT_BYTES && name[i]; i++)
        hint[i] = isalnum((unsigned char)name[i]) || name[i] == '-' ? name[i] : '_';
    return tum_path_of("%06" PRIu64 "-%s", atomic_fetch_add(&store->last_folder, 1) + 1, hint);
}

static bool refuse_new_world(tum_fault *fault) {
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the world can't be stored: %s", strerror(errno));
}

bool tum_store_prepare(tum_store *store, const char *name, tum_stage *stage, tum_fault *fault) {
    tum_ledger *ledger = tum_ledger_create(store, name, new_stem(store, name).text);
    stage->journal = &ledger->journal;
    return (mkdir(tum_ledger_folder(ledger, TUM_SCRAP_SUFFIX).text, S_IRWXU) == 0 &&
            write_checkpoint(ledger, stage, TUM_AT_CREATION)) ||
           refuse_new_world(fault);
}

bool tum_store_add_world(tum_stage *stage, uint64_t *commit, tum_fault *fault) {
    uint64_t first_commit = tum_ledger_await((tum_ledger *)stage->journal);
    if (!run_world(stage, fault)) return false;
    *commit = first_commit;
    return true;
}

bool tum_store_found_world(tum_store *store, const char *name, tum_stage *stage, tum_fault *fault) {
    // Published last, so there must be a place for it first.
    bool has_place = atomic_load(&store->running) < store->host->options.limits.max_worlds ||
                     tum_refuse(fault, TUM_CODE_LIMIT, "the stored worlds leave no place for it (--max-worlds)");
    if (has_place && tum_store_prepare(store, name, stage, fault) &&
        (tum_scribe_publish((tum_ledger *)stage->journal) || refuse_new_world(fault)))
        return run_world(stage, fault);
    tum_stage_destroy(stage);
    return false;
}

// ---- Stopping

void tum_store_stop(tum_store *store) {
    tum_host *host = store->host;
    atomic_store(&store->is_stopping, true);
    TUM_ARRAY(tum_room *) rooms = {0};
    pthread_mutex_lock(&host->directory_lock);
    for (uint32_t i = 0; i < host->rooms.count; i++) array_push(&rooms, tum_room_retain(host->rooms.items[i]));
    pthread_mutex_unlock(&host->directory_lock);
    for (uint32_t i = 0; i < rooms.count; i++) {
        tum_room_wake(rooms.items[i]);
        tum_room_release(rooms.items[i]);
    }
    array_free(&rooms);
    while (atomic_load(&store->running)) nanosleep(&(struct timespec){.tv_nsec = TUM_MILLISECOND}, NULL);
}

void tum_store_close(tum_store *store) {
    if (!store) return;
    if (store->scribes) tum_pool_destroy(store->scribes);
    forget_found(store);
    if (store->lock_file >= 0) close(store->lock_file);
    free(store);
}
