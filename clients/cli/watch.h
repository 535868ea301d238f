// `tumble-cli watch`: snapshots as JSON Lines.
#pragma once
#include <tumble/client.h>

// Subscribes with `params`, and prints until `count` snapshots or `seconds` have passed, where those aren't 0, or
// until interrupted. `silence_s` is 0 for the default. Returns the exit status.
int tum_watch(tum_client_options options, double silence_s, const tum_data *params, uint32_t count, double seconds);
