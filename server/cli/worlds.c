#include "server/cli/worlds.h"

#include <signal.h>

#include "server/cli/options.h"
#include "server/cli/scene_file.h"
#include "server/hosting/calls.h"
#include "server/hosting/log.h"

static int start_first_world(tum_host *host, const char *scene) {
    tum_room *stored = tum_host_find_room(host, tum_text_of(TUM_FIRST_WORLD));
    if (stored && scene)
        tum_log(TUM_LOG_INFO, "the stored world \"" TUM_FIRST_WORLD "\" wins over the scene %s, which is not read",
                scene);
    tum_room_release(stored);
    if (stored) return TUM_EXIT_DONE;

    tum_fault fault;
    if (!tum_store_check_name(host->store, TUM_FIRST_WORLD, TUM_CODE_EXISTS, &fault)) {
        tum_log(TUM_LOG_ERROR, "there is no world \"" TUM_FIRST_WORLD
                               "\": the stored one is not running, and no other is made in its place");
        return TUM_EXIT_DONE;
    }
    tum_instance *instance =
        scene ? tum_load_scene_file(scene, &host->instances, &fault) : tum_instance_create(&host->instances);
    if (!instance) return tum_complain(TUM_EXIT_USAGE, "%s", fault.message);
    bool runs = host->store ? tum_store_found_world(host->store, TUM_FIRST_WORLD, instance, &fault)
                            : tum_host_add_world(host, TUM_FIRST_WORLD, instance, &fault);
    return runs ? TUM_EXIT_DONE : tum_complain(TUM_EXIT_FAILED, "world \"" TUM_FIRST_WORLD "\": %s", fault.message);
}

tum_host *tum_start_worlds(const tum_host_options *options, const tum_store_options *store_options, const char *scene,
                           int *status) {
    signal(SIGXFSZ, SIG_IGN); // the write fails instead
    tum_fault fault;
    tum_store *store = store_options->directory ? tum_store_open(store_options, options, &fault) : NULL;
    if (store_options->directory && !store) {
        *status = tum_complain(TUM_EXIT_FAILED, "%s. No stored world was changed", fault.message);
        return NULL;
    }
    tum_host *host = tum_host_create(options);
    *status = store && !tum_store_start(store, host, &fault) ? tum_complain(TUM_EXIT_FAILED, "%s", fault.message)
                                                             : start_first_world(host, scene);
    if (*status != TUM_EXIT_DONE) {
        tum_settle_worlds(host);
        tum_end_worlds(host);
        return NULL;
    }
    if (store)
        tum_log(TUM_LOG_INFO, "worlds are stored in %s", store_options->directory);
    else
        tum_log(TUM_LOG_INFO, "worlds live in memory only, and go when the server stops; --data DIR keeps them");
    return host;
}

void tum_settle_worlds(tum_host *host) {
    if (host->store) tum_store_stop(host->store);
}

void tum_end_worlds(tum_host *host) {
    tum_store *store = host->store;
    tum_host_destroy(host);
    tum_store_close(store);
}
