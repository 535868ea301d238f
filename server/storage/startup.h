// Start-up: from what a data directory holds to running worlds. No stored world is changed until every one has
// been checked, recovered and loaded.
#pragma once
#include "server/storage/data_dir.h"

typedef struct tum_startup tum_startup;

// Checks every segment file, and recovers each world in a child process. NULL after a refusal, as for a damaged file.
tum_startup *tum_startup_recover_worlds(tum_data_dir *dir, tum_recovery_resources resources, tum_fault *fault);
// Once there is a host: loads the recovered worlds, starts a new segment for each, and runs them. Those that could not
// be recovered are set aside, or left as they are.
bool tum_startup_run_worlds(tum_startup *startup, tum_fault *fault);
// `startup` may be NULL.
void tum_startup_destroy(tum_startup *startup);
