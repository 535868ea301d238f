// The data directory, where worlds outlive the process.
//
//   lock                                   held while a server uses it
//   000001-main.world/0000000007.history   see segment.h; the newest is the world, and the others are its history
//   000002-old.aside/                      a world that was set aside
//
// In order: open, tum_host_create, start, serve, stop, tum_host_destroy, close.
#pragma once
#include "server/hosting/host.h"
#include "server/hosting/storage/disk.h"

#define TUM_WORLD_SUFFIX ".world"

typedef struct tum_store tum_store;

typedef struct {
    const char *directory;
    uint32_t journal_kib;      // of commands, past which a checkpoint is made
    uint32_t history_mib;      // of a world's older segments
    uint32_t recovery_seconds; // at one tick, after which a recovery counts as hung
    const char *version;       // of this program
    tum_disk *disk;
} tum_store_options;

#define TUM_DEFAULT_STORE_OPTIONS                                                                                      \
    ((tum_store_options){.journal_kib = 8192,                                                                          \
                         .history_mib = 32,                                                                            \
                         .recovery_seconds = 60,                                                                       \
                         .version = TUMBLE_VERSION,                                                                    \
                         .disk = &tum_real_disk})

// Locks the directory, checks all that it holds, and recovers each world in a child process, so the caller must have
// no other threads. A refusal has overwritten nothing.
tum_store *tum_store_open(const tum_store_options *options, const tum_host_options *host, tum_fault *fault);
// Gives the host the stored worlds. From here on it stores every world that a client creates.
bool tum_store_start(tum_store *store, tum_host *host, tum_fault *fault);
// Makes a checkpoint of every world and waits for them. Changes are refused from then on.
void tum_store_stop(tum_store *store);
void tum_store_close(tum_store *store);

// Refuses with `code`, and says why, if a stored world of this name is not running: it was set aside, or could not be
// loaded. `store` may be NULL. From any thread.
bool tum_store_check_name(const tum_store *store, const char *name, tum_code code, tum_fault *fault);
// How many such worlds there were at start-up.
uint32_t tum_store_unloaded_worlds(const tum_store *store);

// Writes a new world's first checkpoint, which is slow, and gives the instance a ledger. The world is no part of the
// store until a room runs it; destroying the instance before that removes it.
bool tum_store_prepare(tum_store *store, const char *name, tum_instance *instance, tum_fault *fault);
// As tum_host_add_world, for an instance that was prepared. `commit` gets what a response must wait for.
bool tum_store_add_world(tum_instance *instance, uint64_t *commit, tum_fault *fault);
// Both of those, and durable on return. It takes the instance even if it refuses.
bool tum_store_found_world(tum_store *store, const char *name, tum_instance *instance, tum_fault *fault);
