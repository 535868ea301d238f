// A run's results, as a verdict, a table or JSON.
#pragma once
#include "clients/load/load.h"

// Whether the tester itself held the run back, so that its figures understate the server.
bool tum_load_was_bottleneck(const tum_load_result *result);
// NULL if the server carried the load, or a constant text that says how it fell short.
const char *tum_load_shortfall(const tum_load_result *result, const tum_load_plan *plan, double tick_rate,
                               double max_p99_ms);

void tum_load_print_table(const tum_load_result *result, const tum_load_plan *plan, double tick_rate);
// The keys of an object, without its braces.
void tum_load_print_json(const tum_load_result *result, const tum_load_plan *plan);
// One line on stderr.
void tum_load_log_trial(const tum_load_result *result, const char *shortfall);
// The first drop, the first error and any bottleneck, on stderr.
void tum_load_log_problems(const tum_load_result *result);
