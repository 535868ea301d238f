#include "server/cli/worlds.h"

#include <signal.h>

#include "server/cli/options.h"
#include "server/cli/scene_file.h"
#include "server/cluster/node.h"
#include "server/hosting/room.h"
#include "server/hosting/storage_host.h"
#include "server/system/log.h"

static int start_main_world(tum_host *host, tum_world_sources *sources) {
    const char *scene = sources->scene;
    tum_fault fault;
    bool is_name_free = tum_host_check_stored_name(host, TUM_MAIN_WORLD, TUM_CODE_EXISTS, &fault);
    tum_room *room = tum_host_find_room(host, tum_text_of(TUM_MAIN_WORLD));
    bool is_stored = room || (sources->cluster.url && !is_name_free);
    if (is_stored && scene)
        tum_log(TUM_LOG_INFO, "the stored world \"" TUM_MAIN_WORLD "\" wins over the scene %s, which is not read",
                scene);
    tum_room_release(room);
    if (is_stored) return TUM_EXIT_DONE;

    if (!is_name_free) {
        tum_log(TUM_LOG_ERROR, "there is no world \"" TUM_MAIN_WORLD
                               "\": the stored one is not running, and no other is made in its place");
        return TUM_EXIT_DONE;
    }

    tum_instance *instance =
        scene ? tum_load_scene_file(scene, &host->config, &fault) : tum_instance_create(&host->config);
    if (!instance) return tum_print_error(TUM_EXIT_USAGE, "%s", fault.message);
    if (sources->cluster.url) {
        sources->new_main = instance;
        return TUM_EXIT_DONE;
    }

    bool is_added = host->storage ? host->storage->add_world_now(host->storage, TUM_MAIN_WORLD, instance, &fault)
                                  : tum_host_add_world(host, TUM_MAIN_WORLD, instance, &fault);
    if (is_added) return TUM_EXIT_DONE;
    return tum_print_error(TUM_EXIT_FAILED, "world \"" TUM_MAIN_WORLD "\": %s", fault.message);
}

// Returns an exit status. `storage` gets NULL if worlds live in memory only.
static int open_storage(const tum_host_options *options, const tum_world_sources *sources, tum_storage **storage) {
    const tum_data_dir_options *data = &sources->data;
    tum_recovery_resources resources = {
        .threads = options->threads,
        .simd = options->simd,
        .max_memory_mib = options->limits.max_memory_mib,
    };
    tum_fault fault;
    if (!sources->cluster.url) {
        *storage = data->directory ? tum_data_dir_open(data, resources, &fault) : NULL;
        if (*storage || !data->directory) return TUM_EXIT_DONE;
        return tum_print_error(TUM_EXIT_FAILED, "%s. No stored world was changed", fault.message);
    }

    tum_node_options node = {
        .url = sources->cluster.url,
        .lease_seconds = sources->cluster.lease_seconds,
        .journal_kib = data->journal_kib,
        .history_mib = data->history_mib,
        .recovery_seconds = data->recovery_seconds,
        .max_worlds = options->limits.max_worlds,
        .resources = resources,
    };
    *storage = tum_node_open(&node, &fault);
    if (*storage) return TUM_EXIT_DONE;
    return tum_print_error(fault.code == TUM_CODE_BAD_REQUEST ? TUM_EXIT_USAGE : TUM_EXIT_FAILED, "--cluster: %s",
                           fault.message);
}

tum_host *tum_start_worlds(const tum_host_options *options, tum_world_sources *sources, int *status) {
    signal(SIGXFSZ, SIG_IGN); // so that a write past the limit on a file's size just fails
    tum_storage *storage;
    *status = open_storage(options, sources, &storage);
    if (*status != TUM_EXIT_DONE) return NULL;

    tum_fault fault;
    tum_host *host = tum_host_create(options);
    if (storage && !tum_host_start_storage(host, storage, &fault))
        *status = tum_print_error(TUM_EXIT_FAILED, "%s", fault.message);
    else
        *status = start_main_world(host, sources);
    if (*status != TUM_EXIT_DONE) {
        tum_checkpoint_worlds(host);
        tum_destroy_worlds(host);
        return NULL;
    }

    if (sources->data.directory) tum_log(TUM_LOG_INFO, "worlds are stored in %s", sources->data.directory);
    if (!storage)
        tum_log(TUM_LOG_INFO, "worlds live in memory only, and go when the server stops; --data DIR keeps them");
    return host;
}

int tum_join_cluster(tum_host *host, tum_world_sources *sources, const tum_node_address *self) {
    tum_storage *storage = host->storage;
    tum_fault fault;
    if (!storage->cluster->join(storage->cluster, self, &fault))
        return tum_print_error(TUM_EXIT_FAILED, "--cluster: %s", fault.message);

    // Another node may have made it meanwhile. If it can't be made, the node is still of use to the other worlds.
    tum_instance *instance = sources->new_main;
    sources->new_main = NULL;
    if (instance && !storage->add_world_now(storage, TUM_MAIN_WORLD, instance, &fault) && fault.code != TUM_CODE_EXISTS)
        tum_log(TUM_LOG_ERROR, "the world \"" TUM_MAIN_WORLD "\" was not made: %s", fault.message);
    return TUM_EXIT_DONE;
}

void tum_checkpoint_worlds(tum_host *host) {
    if (host->storage) host->storage->stop(host->storage);
}

void tum_destroy_worlds(tum_host *host) {
    tum_storage *storage = host->storage;
    tum_host_destroy(host);
    if (storage) storage->close(storage);
}
