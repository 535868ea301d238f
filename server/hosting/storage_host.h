// The host's side of server/journal/journal.h.
#pragma once
#include "server/hosting/host.h"

// Runs the stored worlds, and from then on stores every world that a client creates. Call it before opening a session.
// Even after a refusal, stop the storage before destroying the host, and close it afterwards.
bool tum_host_start_storage(tum_host *host, tum_storage *storage, tum_fault *fault);

// The storage's `check_name`, if there is one.
bool tum_host_check_stored_name(const tum_host *host, const char *name, tum_code code, tum_fault *fault);
