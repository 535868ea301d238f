// The worlds that `serve` starts with: those in its data directory, and its scene.
#pragma once
#include "server/hosting/storage/store.h"

// clang-format off
#define TUM_STORE_OPTIONS(store)                                                                                       \
    {"data", "DIR", "Keeps worlds in this directory, so that they outlive the server.", .text = &(store)->directory},  \
    {"journal-kib", "N", "Size of a world's journal at which a checkpoint is made.", .number = &(store)->journal_kib,  \
     .least = 1, .most = 1 << 20},                                                                                     \
    {"history-mib", "N", "Size of the earlier history that a world keeps for `tumble replay`.",                        \
     .number = &(store)->history_mib, .most = 1 << 20},                                                                \
    {"recovery-seconds", "N", "Time at one tick after which a stored world's recovery counts as hung.",                \
     .number = &(store)->recovery_seconds, .least = 1, .most = 86400}
// clang-format on

// Makes the host and starts its worlds. `scene` and the store's directory may be NULL. Call it before starting any
// thread. Returns NULL after saying why, with the exit status in `status`.
tum_host *tum_start_worlds(const tum_host_options *options, const tum_store_options *store, const char *scene,
                           int *status);
// Returns once stored worlds have their last checkpoints.
void tum_settle_worlds(tum_host *host);
// Destroys the host, and its store.
void tum_end_worlds(tum_host *host);
