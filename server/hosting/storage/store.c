#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/commands/memory_needs.h"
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

// ---- Worlds that are stored but not running

// Follows the number in a folder's name. It is only a hint for the operator, so it can be made harmless.
static tum_file_path hint_of(const char *name) {
    tum_file_path hint = {""};
    for (size_t i = 0; i < NAME_HINT_BYTES && name[i]; i++)
        hint.text[i] = isalnum((unsigned char)name[i]) || name[i] == '-' ? name[i] : '_';
    return hint;
}

static void note_unloaded(tum_store *store, const tum_numbered *folder, tum_name name, bool is_aside) {
    tum_unloaded_world *world = array_add(&store->unloaded);
    *world = (tum_unloaded_world){.name = name, .is_aside = is_aside};
    memcpy(world->stem, folder->name, (size_t)(strrchr(folder->name, '.') - folder->name));
}

static void note_earlier_aside(tum_store *store, const tum_numbered *folder) {
    tum_file_path path = tum_path_of("%s/%s", store->options.directory, folder->name);
    tum_listing segments = {0};
    tum_list_numbered(path.text, TUM_SEGMENT_SUFFIX, &segments);
    tum_name name = {0};
    for (uint32_t i = 0; i < segments.count && !*name.text; i++) {
        tum_segment_label label;
        if (tum_segment_peek(&label, store->options.disk, path.text, segments.items[i].name, &(tum_fault){0}))
            name = label.world;
    }
    array_free(&segments);
    note_unloaded(store, folder, name, true);
    tum_log(TUM_LOG_WARNING, "%s holds a world that was set aside; no new world gets its name while it is there",
            path.text);
}

static bool has_name(const tum_unloaded_world *world, const char *name) {
    if (*world->name.text) return !strcmp(world->name.text, name);
    const char *dash = strchr(world->stem, '-');
    return dash && !strcmp(dash + 1, hint_of(name).text);
}

static bool is_in_directory(const tum_store *store, const tum_unloaded_world *world, const char *suffix) {
    return access(tum_path_of("%s/%s%s", store->options.directory, world->stem, suffix).text, F_OK) == 0 ||
           errno != ENOENT;
}

bool tum_store_check_name(const tum_store *store, const char *name, tum_code code, tum_fault *fault) {
    for (uint32_t i = 0; store && i < store->unloaded.count; i++) {
        const tum_unloaded_world *world = &store->unloaded.items[i];
        if (has_name(world, name) &&
            (is_in_directory(store, world, ASIDE_SUFFIX) || is_in_directory(store, world, TUM_WORLD_SUFFIX)))
            return tum_refuse(fault, code, "the stored world %s %s, and keeps its name; see the server's log",
                              tum_quote(tum_text_of(name)).text,
                              world->is_aside ? "was set aside" : "could not be loaded");
    }
    return true;
}

uint32_t tum_store_unloaded_worlds(const tum_store *store) { return store ? store->unloaded.count : 0; }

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
        // A file that there is no memory to check keeps only its own world from starting.
        if (good || fault->code != TUM_CODE_LIMIT) continue;
        tum_segment_label label;
        world->recovered = (tum_recovered){.outcome = TUM_RECOVERY_INTERRUPTED, .fault = *fault};
        good = tum_segment_peek(&label, store->options.disk, folder.text, world->newest.name, fault);
        world->name = label.world;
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
    for (uint32_t i = 0; good && i < all.count; i++) {
        const char *suffix = strrchr(all.items[i].name, '.');
        if (suffix && !strcmp(suffix, ASIDE_SUFFIX)) note_earlier_aside(store, &all.items[i]);
    }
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

// Returns false for damage. It has crashed only if every attempt did.
static bool recover_world(const tum_store *store, tum_stored_world *world, const tum_host_options *host,
                          tum_fault *fault) {
    tum_file_path folder = folder_of(store, world);
    tum_recovery recovery = {store->options.disk, folder.text, world->newest.name, UINT64_MAX, store->options.version};
    tum_recovery_process process = {.threads = host->threads,
                                    .simd = host->simd,
                                    .tick_seconds = store->options.recovery_seconds,
                                    .max_memory_mib = host->limits.max_memory_mib};
    uint32_t crashes = 0;
    for (uint32_t attempt = 0; attempt < RECOVERY_ATTEMPTS; attempt++) {
        world->recovered = tum_recover_apart(&recovery, process);
        tum_recovery_outcome outcome = world->recovered.outcome;
        if (outcome != TUM_RECOVERY_CRASHED && outcome != TUM_RECOVERY_INTERRUPTED) {
            *fault = world->recovered.fault;
            return outcome != TUM_RECOVERY_DAMAGED;
        }
        crashes += outcome == TUM_RECOVERY_CRASHED;
        tum_log(TUM_LOG_ERROR, "world %s failed in recovery: %s", name_of(world).text, world->recovered.fault.message);
    }
    if (crashes == RECOVERY_ATTEMPTS)
        tum_refuse(&world->recovered.fault, TUM_CODE_UNAVAILABLE, "it crashed or hung in recovery twice");
    else
        world->recovered.outcome = TUM_RECOVERY_INTERRUPTED;
    return true;
}

tum_store *tum_store_open(const tum_store_options *options, const tum_host_options *host, tum_fault *fault) {
    tum_store *store = tum_alloc(1, sizeof *store);
    store->options = *options;
    store->lock_file = -1;
    bool good = lock_directory(store, fault) && find_worlds(store, fault);
    for (uint32_t i = 0; good && i < store->found.count; i++) {
        tum_stored_world *world = &store->found.items[i];
        world->is_replaced = is_replaced(store, i);
        if (world->is_replaced)
            tum_refuse(&world->recovered.fault, TUM_CODE_EXISTS, "a newer world has its name");
        else if (world->recovered.outcome != TUM_RECOVERY_INTERRUPTED)
            good = recover_world(store, world, host, fault);
    }
    if (good) return store;
    tum_store_close(store);
    return NULL;
}

// ---- Starting

// Returns false only for a limit that was lowered, which is the operator's to settle.
static bool load_world(tum_host *host, tum_stored_world *world, tum_fault *fault) {
    tum_recovered *recovered = &world->recovered;
    if (tum_claim_memory(host->instances.memory, recovered->loaded_bytes, TUM_MEMORY_URGENT, &recovered->fault)) {
        world->instance = tum_instance_load(&host->instances, recovered->state, recovered->size, &recovered->fault);
        tum_release_memory(host->instances.memory, recovered->loaded_bytes);
        if (!world->instance && recovered->fault.code == TUM_CODE_LIMIT)
            return tum_refuse(fault, TUM_CODE_LIMIT, "the stored world %s is past a limit of this server: %s",
                              name_of(world).text, recovered->fault.message);
    }
    free(recovered->state);
    recovered->state = NULL;
    return true;
}

static bool is_to_be_set_aside(const tum_stored_world *world) {
    return world->is_replaced || world->recovered.outcome == TUM_RECOVERY_CRASHED;
}

static bool load_worlds(tum_store *store, tum_fault *fault) {
    tum_host *host = store->host;
    uint32_t count = 0;
    const tum_stored_world *failed = NULL;
    for (uint32_t i = 0; i < store->found.count; i++) {
        tum_stored_world *world = &store->found.items[i];
        if (world->recovered.state && count == host->options.limits.max_worlds)
            return tum_refuse(fault, TUM_CODE_LIMIT, "%s holds more worlds than the limit of %u (--max-worlds)",
                              store->options.directory, host->options.limits.max_worlds);
        if (world->recovered.state && !load_world(host, world, fault)) return false;
        count += world->instance != NULL;
        if (!world->instance && !is_to_be_set_aside(world)) failed = world;
        // A guest's name comes from its number, and must not be that of one who owns a stored body.
        if (world->recovered.last_sender > atomic_load(&host->last_sender))
            atomic_store(&host->last_sender, world->recovered.last_sender);
    }
    // With nothing to serve, it is better to fail where a supervisor sees it, and tries again.
    return count || !failed ||
           tum_refuse(fault, TUM_CODE_UNAVAILABLE,
                      "the stored world %s can't be loaded: %s. No stored world was changed", name_of(failed).text,
                      failed->recovered.fault.message);
}

static bool leave_unloaded(tum_store *store, const tum_stored_world *world, tum_fault *fault) {
    tum_file_path from = folder_of(store, world),
                  to = tum_path_of("%s/%s" ASIDE_SUFFIX, store->options.directory, stem_of(world).text);
    note_unloaded(store, &world->folder, world->name, is_to_be_set_aside(world));
    if (!is_to_be_set_aside(world)) {
        tum_log(TUM_LOG_ERROR, "world %s is not loaded: %s. It stays as it is in %s, and the next start tries again",
                name_of(world).text, world->recovered.fault.message, from.text);
        return true;
    }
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

static bool write_checkpoint(tum_ledger *ledger, tum_instance *instance, tum_occasion occasion) {
    tum_parcel *checkpoint = tum_ledger_checkpoint(ledger, instance, occasion);
    if (!checkpoint) return false;
    bool is_written = tum_scribe_begin_segment(ledger, checkpoint);
    tum_parcel_free(checkpoint);
    return is_written;
}

static bool run_world(tum_instance *instance, tum_fault *fault) {
    tum_ledger *ledger = (tum_ledger *)instance->journal;
    tum_store *store = ledger->store;
    // Counted first, so that either this sees the stop or the stop waits for this.
    ledger->is_running = true;
    atomic_fetch_add(&store->running, 1);
    if (!atomic_load(&store->is_stopping))
        return tum_host_add_world(store->host, TUM_NAME(tum_text_of(ledger->name.text)), instance, fault);
    tum_instance_destroy(instance);
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the server is shutting down");
}

static bool resume_world(tum_store *store, tum_stored_world *world, tum_fault *fault) {
    remove_scraps(folder_of(store, world).text);
    trim_newest(store, world);
    tum_instance *instance = world->instance;
    world->instance = NULL;
    tum_ledger *ledger = tum_ledger_create(store, world->name.text, stem_of(world).text);
    instance->journal = &ledger->journal;
    tum_renew_reservation(instance);
    ledger->is_published = true;
    ledger->segment_number = world->newest.number;
    if (!write_checkpoint(ledger, instance, TUM_AT_RECOVERY)) {
        atomic_store(&ledger->has_failed_checkpoint, true);
        tum_log(TUM_LOG_ERROR, "world %s: a checkpoint failed (%s); it takes no changes until one succeeds",
                name_of(world).text, strerror(errno));
    }
    return run_world(instance, fault);
}

static void forget_found(tum_store *store) {
    for (uint32_t i = 0; i < store->found.count; i++) {
        free(store->found.items[i].recovered.state);
        tum_instance_destroy(store->found.items[i].instance);
    }
    array_free(&store->found);
}

bool tum_store_start(tum_store *store, tum_host *host, tum_fault *fault) {
    store->host = host;
    host->store = store;
    host->instances.is_stored = true;
    store->scribes = tum_pool_create(SCRIBES);
    bool good = load_worlds(store, fault);
    if (good) remove_scraps(store->options.directory);
    for (uint32_t i = 0; good && i < store->found.count; i++) {
        tum_stored_world *world = &store->found.items[i];
        good = world->instance ? resume_world(store, world, fault) : leave_unloaded(store, world, fault);
    }
    forget_found(store);
    // The last server may have been killed between a change of name and its sync.
    return good && (tum_sync_folder(store->options.disk, store->options.directory) ||
                    refuse_errno(fault, "sync", store->options.directory));
}

// ---- New worlds

static tum_file_path new_stem(tum_store *store, const char *name) {
    return tum_path_of("%06" PRIu64 "-%s", atomic_fetch_add(&store->last_folder, 1) + 1, hint_of(name).text);
}

static bool refuse_new_world(tum_fault *fault) {
    return tum_refuse(fault, errno == ENOMEM ? TUM_CODE_LIMIT : TUM_CODE_UNAVAILABLE, "the world can't be stored: %s",
                      strerror(errno));
}

bool tum_store_prepare(tum_store *store, const char *name, tum_instance *instance, tum_fault *fault) {
    if (!tum_store_check_name(store, name, TUM_CODE_EXISTS, fault)) return false;
    tum_ledger *ledger = tum_ledger_create(store, name, new_stem(store, name).text);
    instance->journal = &ledger->journal;
    return (mkdir(tum_ledger_folder(ledger, TUM_SCRAP_SUFFIX).text, S_IRWXU) == 0 &&
            write_checkpoint(ledger, instance, TUM_AT_CREATION)) ||
           refuse_new_world(fault);
}

bool tum_store_add_world(tum_instance *instance, uint64_t *commit, tum_fault *fault) {
    uint64_t first_commit = tum_ledger_await((tum_ledger *)instance->journal);
    if (!run_world(instance, fault)) return false;
    *commit = first_commit;
    return true;
}

bool tum_store_found_world(tum_store *store, const char *name, tum_instance *instance, tum_fault *fault) {
    // Published last, so there must be a place for it first.
    bool has_place = atomic_load(&store->running) < store->host->options.limits.max_worlds ||
                     tum_refuse(fault, TUM_CODE_LIMIT, "the stored worlds leave no place for it (--max-worlds)");
    if (has_place && tum_store_prepare(store, name, instance, fault) &&
        (tum_scribe_publish((tum_ledger *)instance->journal) || refuse_new_world(fault)))
        return run_world(instance, fault);
    tum_instance_destroy(instance);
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
    array_free(&store->unloaded);
    if (store->lock_file >= 0) close(store->lock_file);
    free(store);
}
