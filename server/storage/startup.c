#include "server/storage/startup.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "server/commands/memory_needs.h"
#include "server/storage/file_journal.h"
#include "server/storage/unloaded_worlds.h"
#include "server/system/log.h"

// A world on its way from the disk to the host.
typedef struct {
    tum_numbered_entry folder, newest_segment;
    tum_name name;
    uint64_t valid_bytes, torn_bytes; // of the newest segment
    bool is_superseded;               // a newer folder has a world of the same name
    tum_recovered recovered;
    tum_instance *instance; // once it is loaded, and until the host has it
} stored_world;

struct tum_startup {
    tum_data_dir *dir;
    TUM_ARRAY(stored_world) worlds; // oldest first
};

static tum_file_path folder_of(const tum_data_dir *dir, const stored_world *world) {
    return tum_path_of("%s/%s", dir->options.directory, world->folder.name);
}

// Its folder's name without the suffix.
static tum_file_path stem_of(const stored_world *world) {
    size_t size = strlen(world->folder.name) - strlen(TUM_WORLD_SUFFIX);
    return tum_path_of("%.*s", (int)size, world->folder.name);
}

static tum_quoted name_of(const stored_world *world) { return tum_quote(tum_text_of(world->name.text)); }

// ---- Finding and checking

// Of a world that an earlier server set aside.
static void note_aside_folder(tum_data_dir *dir, const char *folder_name) {
    tum_file_path path = tum_path_of("%s/%s", dir->options.directory, folder_name);
    tum_listing segments = {0};
    tum_list_numbered(path.text, TUM_SEGMENT_SUFFIX, &segments);

    tum_name name = {0};
    for (uint32_t i = 0; i < segments.count && !*name.text; i++) {
        tum_segment_label label;
        if (tum_segment_read_label(&label, dir->options.disk, path.text, segments.items[i].name, &(tum_fault){0}))
            name = label.world;
    }
    array_free(&segments);

    tum_unloaded_worlds_add(dir->unloaded, folder_name, name, true);
    tum_log(TUM_LOG_WARNING, "%s holds a world that was set aside; no new world gets its name while it is there",
            path.text);
}

// Checks the segment that is the newest so far.
static bool check_segment(const tum_data_dir *dir, stored_world *world, const char *folder, tum_fault *fault) {
    const char *file = world->newest_segment.name;
    tum_segment segment;
    bool ok = tum_segment_read(&segment, dir->options.disk, folder, file, UINT64_MAX, fault);
    world->name = segment.label.world;
    world->valid_bytes = segment.valid_bytes;
    world->torn_bytes = segment.torn_bytes;
    tum_segment_free(&segment);
    if (ok || fault->code != TUM_CODE_LIMIT) return ok;

    // A file that there is no memory to check keeps only its own world from starting.
    world->recovered = (tum_recovered){.outcome = TUM_RECOVERY_INTERRUPTED, .fault = *fault};
    tum_segment_label label;
    ok = tum_segment_read_label(&label, dir->options.disk, folder, file, fault);
    world->name = label.world;
    return ok;
}

static bool check_world(const tum_data_dir *dir, stored_world *world, tum_fault *fault) {
    tum_file_path folder = folder_of(dir, world);
    tum_listing segments = {0};
    bool ok = tum_list_segments(folder.text, &segments, fault);
    for (uint32_t i = 0; ok && i < segments.count; i++) {
        world->newest_segment = segments.items[i];
        ok = check_segment(dir, world, folder.text, fault);
    }
    array_free(&segments);
    return ok;
}

static bool find_worlds(tum_startup *startup, tum_fault *fault) {
    tum_data_dir *dir = startup->dir;
    const char *directory = dir->options.directory;
    tum_listing all = {0};
    tum_listing worlds = {0};
    bool ok = tum_list_numbered(directory, "", &all) && tum_list_numbered(directory, TUM_WORLD_SUFFIX, &worlds);
    if (!ok) tum_refuse_errno(fault, "read", directory);
    if (all.count) atomic_store(&dir->last_folder_number, all.items[all.count - 1].number);

    for (uint32_t i = 0; ok && i < all.count; i++) {
        const char *suffix = strrchr(all.items[i].name, '.');
        if (suffix && !strcmp(suffix, TUM_ASIDE_SUFFIX)) note_aside_folder(dir, all.items[i].name);
    }
    for (uint32_t i = 0; ok && i < worlds.count; i++) {
        array_push(&startup->worlds, (stored_world){.folder = worlds.items[i]});
        ok = check_world(dir, &startup->worlds.items[i], fault);
    }

    array_free(&all);
    array_free(&worlds);
    return ok;
}

// ---- Recovering

// A crash can come after a world is made and before an earlier one of its name is off the disk.
static bool is_superseded(const tum_startup *startup, uint32_t index) {
    const stored_world *worlds = startup->worlds.items;
    for (uint32_t later = index + 1; later < startup->worlds.count; later++)
        if (!strcmp(worlds[later].name.text, worlds[index].name.text)) return true;
    return false;
}

typedef struct {
    tum_segment_source file;
    tum_recovery_resources resources;
    uint32_t max_tick_seconds;
} recovery_attempt;

static tum_recovered attempt_recovery(void *context) {
    const recovery_attempt *attempt = context;
    return tum_recover_in_child(&attempt->file.source, attempt->resources, attempt->max_tick_seconds);
}

// Returns false only for damage.
static bool recover_world(const tum_data_dir *dir, stored_world *world, tum_recovery_resources resources,
                          tum_fault *fault) {
    tum_file_path folder = folder_of(dir, world);
    tum_segment_source file = {
        .source = {.read = tum_read_segment_source, .version = dir->options.version},
        .disk = dir->options.disk,
        .folder = folder.text,
        .name = world->newest_segment.name,
        .max_bytes = UINT64_MAX,
    };
    recovery_attempt attempt = {
        .file = file, .resources = resources, .max_tick_seconds = dir->options.recovery_seconds};
    world->recovered = tum_recover_with_retries(world->name.text, attempt_recovery, &attempt);
    *fault = world->recovered.fault;
    return world->recovered.outcome != TUM_RECOVERY_DAMAGED;
}

tum_startup *tum_startup_recover_worlds(tum_data_dir *dir, tum_recovery_resources resources, tum_fault *fault) {
    tum_startup *startup = tum_alloc(1, sizeof *startup);
    startup->dir = dir;

    bool ok = find_worlds(startup, fault);
    for (uint32_t i = 0; ok && i < startup->worlds.count; i++) {
        stored_world *world = &startup->worlds.items[i];
        world->is_superseded = is_superseded(startup, i);
        if (world->is_superseded)
            tum_refuse(&world->recovered.fault, TUM_CODE_EXISTS, "a newer world has its name");
        else if (world->recovered.outcome != TUM_RECOVERY_INTERRUPTED)
            ok = recover_world(dir, world, resources, fault);
    }
    if (ok) return startup;

    tum_startup_destroy(startup);
    return NULL;
}

// ---- Loading

// Returns false only if the world is past a limit that was lowered, which is the operator's to settle. After any other
// failure it just has no instance.
static bool load_world(const tum_instance_config *config, stored_world *world, tum_fault *fault) {
    tum_recovered *recovered = &world->recovered;
    if (tum_claim_memory(config->memory, recovered->load_bytes, TUM_MEMORY_URGENT, &recovered->fault)) {
        world->instance = tum_instance_load(config, recovered->state, recovered->size, &recovered->fault);
        tum_release_memory(config->memory, recovered->load_bytes);
        if (!world->instance && recovered->fault.code == TUM_CODE_LIMIT)
            return tum_refuse(fault, TUM_CODE_LIMIT, "the stored world %s is past a limit of this server: %s",
                              name_of(world).text, recovered->fault.message);
    }

    free(recovered->state);
    recovered->state = NULL;
    return true;
}

static bool must_be_set_aside(const stored_world *world) {
    return world->is_superseded || world->recovered.outcome == TUM_RECOVERY_CRASHED;
}

static bool load_worlds(tum_startup *startup, tum_fault *fault) {
    tum_storage_host *host = startup->dir->host;
    uint32_t max_worlds = host->config->limits.max_worlds;
    uint32_t loaded = 0;
    const stored_world *failed = NULL;

    for (uint32_t i = 0; i < startup->worlds.count; i++) {
        stored_world *world = &startup->worlds.items[i];
        if (world->recovered.state && loaded == max_worlds)
            return tum_refuse(fault, TUM_CODE_LIMIT, "%s holds more worlds than the limit of %u (--max-worlds)",
                              startup->dir->options.directory, max_worlds);
        if (world->recovered.state && !load_world(host->config, world, fault)) return false;

        if (world->instance)
            loaded++;
        else if (!must_be_set_aside(world))
            failed = world;

        // A guest's name comes from its number, and must not be that of one who owns a stored body.
        if (world->recovered.last_sender > atomic_load(host->last_sender))
            atomic_store(host->last_sender, world->recovered.last_sender);
    }
    if (loaded || !failed) return true;

    // With nothing to serve, it is better to fail where a supervisor sees it, and tries again.
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE,
                      "the stored world %s can't be loaded: %s. No stored world was changed", name_of(failed).text,
                      failed->recovered.fault.message);
}

// ---- Running

static bool leave_unloaded(tum_data_dir *dir, const stored_world *world, tum_fault *fault) {
    tum_file_path folder = folder_of(dir, world);
    const char *cause = world->recovered.fault.message;
    tum_unloaded_worlds_add(dir->unloaded, world->folder.name, world->name, must_be_set_aside(world));
    if (!must_be_set_aside(world)) {
        tum_log(TUM_LOG_ERROR, "world %s is not loaded: %s. It stays as it is in %s, and the next start tries again",
                name_of(world).text, cause, folder.text);
        return true;
    }

    tum_file_path aside = tum_path_of("%s/%s" TUM_ASIDE_SUFFIX, dir->options.directory, stem_of(world).text);
    if (rename(folder.text, aside.text) != 0) return tum_refuse_errno(fault, "set aside", folder.text);
    tum_log(TUM_LOG_ERROR, "world %s is set aside as %s, since %s", name_of(world).text, aside.text, cause);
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
static void drop_torn_tail(const tum_data_dir *dir, const stored_world *world) {
    tum_file_path path = tum_path_of("%s/%s", folder_of(dir, world).text, world->newest_segment.name);
    tum_segment_file segment = {.file = open(path.text, O_WRONLY | O_CLOEXEC)};

    // Recovery may have played frames that the last server wrote but never synced.
    if (segment.file >= 0) dir->options.disk->sync(dir->options.disk, segment.file);
    tum_segment_close(&segment, world->valid_bytes);

    if (world->torn_bytes)
        tum_log(TUM_LOG_WARNING, "world %s: dropped a torn tail of %" PRIu64 " bytes from the journal %s",
                name_of(world).text, world->torn_bytes, path.text);
}

static bool resume_world(tum_data_dir *dir, stored_world *world, tum_fault *fault) {
    remove_scraps(folder_of(dir, world).text);
    drop_torn_tail(dir, world);

    tum_instance *instance = world->instance;
    world->instance = NULL;
    tum_journal_writer *writer = tum_file_journal_attach(instance, dir, world->name.text, stem_of(world).text);
    tum_renew_reservation(instance);
    writer->files.is_published = true;
    writer->files.segment_number = world->newest_segment.number;

    if (!tum_file_journal_first_checkpoint(instance, TUM_CHECKPOINT_RECOVERY)) {
        atomic_store(&writer->checkpoints.last_failed, true);
        tum_log(TUM_LOG_ERROR, "world %s: a checkpoint failed (%s); it takes no changes until one succeeds",
                name_of(world).text, strerror(errno));
    }
    return tum_file_journal_run_world(instance, fault);
}

bool tum_startup_run_worlds(tum_startup *startup, tum_fault *fault) {
    tum_data_dir *dir = startup->dir;
    assert(dir->host);
    if (!load_worlds(startup, fault)) return false;

    remove_scraps(dir->options.directory);
    for (uint32_t i = 0; i < startup->worlds.count; i++) {
        stored_world *world = &startup->worlds.items[i];
        bool ok = world->instance ? resume_world(dir, world, fault) : leave_unloaded(dir, world, fault);
        if (!ok) return false;
    }
    return true;
}

void tum_startup_destroy(tum_startup *startup) {
    if (!startup) return;
    for (uint32_t i = 0; i < startup->worlds.count; i++) {
        free(startup->worlds.items[i].recovered.state);
        tum_instance_destroy(startup->worlds.items[i].instance);
    }
    array_free(&startup->worlds);
    free(startup);
}
