#include "server/cli/worlds.h"

#include <signal.h>

#include "server/cli/options.h"
#include "server/cli/scene_file.h"
#include "server/hosting/room.h"
#include "server/hosting/storage_host.h"
#include "server/system/log.h"

static int start_main_world(tum_host *host, const char *scene) {
    tum_room *stored = tum_host_find_room(host, tum_text_of(TUM_MAIN_WORLD));
    if (stored && scene)
        tum_log(TUM_LOG_INFO, "the stored world \"" TUM_MAIN_WORLD "\" wins over the scene %s, which is not read",
                scene);
    tum_room_release(stored);
    if (stored) return TUM_EXIT_DONE;

    tum_fault fault;
    if (!tum_host_check_stored_name(host, TUM_MAIN_WORLD, TUM_CODE_EXISTS, &fault)) {
        tum_log(TUM_LOG_ERROR, "there is no world \"" TUM_MAIN_WORLD
                               "\": the stored one is not running, and no other is made in its place");
        return TUM_EXIT_DONE;
    }

    tum_instance *instance =
        scene ? tum_load_scene_file(scene, &host->config, &fault) : tum_instance_create(&host->config);
    if (!instance) return tum_print_error(TUM_EXIT_USAGE, "%s", fault.message);

    bool is_added = host->storage ? host->storage->add_world_now(host->storage, TUM_MAIN_WORLD, instance, &fault)
                                  : tum_host_add_world(host, TUM_MAIN_WORLD, instance, &fault);
    if (is_added) return TUM_EXIT_DONE;
    return tum_print_error(TUM_EXIT_FAILED, "world \"" TUM_MAIN_WORLD "\": %s", fault.message);
}

static tum_storage *open_storage(const tum_host_options *options, const tum_data_dir_options *data, tum_fault *fault) {
    tum_recovery_resources resources = {
        .threads = options->threads,
        .simd = options->simd,
        .max_memory_mib = options->limits.max_memory_mib,
    };
    return tum_data_dir_open(data, resources, fault);
}

tum_host *tum_start_worlds(const tum_host_options *options, const tum_data_dir_options *data, const char *scene,
                           int *status) {
    signal(SIGXFSZ, SIG_IGN); // so that a write past the limit on a file's size just fails
    tum_fault fault;
    tum_storage *storage = data->directory ? open_storage(options, data, &fault) : NULL;
    if (data->directory && !storage) {
        *status = tum_print_error(TUM_EXIT_FAILED, "%s. No stored world was changed", fault.message);
        return NULL;
    }

    tum_host *host = tum_host_create(options);
    if (storage && !tum_host_start_storage(host, storage, &fault))
        *status = tum_print_error(TUM_EXIT_FAILED, "%s", fault.message);
    else
        *status = start_main_world(host, scene);
    if (*status != TUM_EXIT_DONE) {
        tum_checkpoint_worlds(host);
        tum_destroy_worlds(host);
        return NULL;
    }

    if (storage)
        tum_log(TUM_LOG_INFO, "worlds are stored in %s", data->directory);
    else
        tum_log(TUM_LOG_INFO, "worlds live in memory only, and go when the server stops; --data DIR keeps them");
    return host;
}

void tum_checkpoint_worlds(tum_host *host) {
    if (host->storage) host->storage->stop(host->storage);
}

void tum_destroy_worlds(tum_host *host) {
    tum_storage *storage = host->storage;
    tum_host_destroy(host);
    if (storage) storage->close(storage);
}
