// For the targets that need a world: small limits, the tours of tests/fixtures, and what must always hold.
// Run them from the top of the project.
#pragma once
#include "server/commands/call.h"
#include "tests/fuzz/fuzz.h"

const tum_instance_config *harness_config(void);
#define TOUR "tests/fixtures/tour.txt"
#define GAME_TOUR "tests/fixtures/game_tour.txt"
// Appends a command of that tour, as `[role, method, [params]]`. Returns false past the last.
bool seed_command(const char *tour, uint32_t index, tum_writer *out);

// Runs such commands, as far as they are well-formed. It checks that a read or a refusal changes nothing.
void run_commands(tum_instance *instance, const uint8_t *data, size_t size, uint32_t max_ticks);
// Steps it beside a copy that was saved and loaded, which must stay the same and finite.
void check_reload_steps_identically(tum_instance *instance, uint32_t ticks);
