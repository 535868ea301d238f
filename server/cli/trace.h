// The trace: a CSV row for every body at chosen ticks.
#pragma once
#include <stdio.h>

#include "core/world/world.h"

// Creates the file and writes its header. NULL leaves the cause in errno.
FILE *tum_trace_open(const char *path);
// Returns false, with errno, if writing has failed.
bool tum_trace_write(FILE *trace, const tum_world *world, tum_pool *pool);

enum { TUM_NUMBER_BYTES = 32 };
// Writes a finite number with 17 significant digits, less trailing zeros, so that it reads back as the same double.
// Returns the end, which is not terminated.
char *tum_format_number(char *out, double number);
