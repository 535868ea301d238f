// What a fuzz target, tests/fuzz/NAME_fuzz.c, defines. ctest runs each briefly with driver.c; `./dev fuzz NAME` runs
// it with libFuzzer.
#pragma once
#include <stdio.h>

#include "protocol/writer.h"

// Returns 0. It crashes to report a fault.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
// Writes the valid input with this index, for mutation to start from. Returns false past the last.
bool fuzz_seed(uint32_t index, tum_writer *out);

#define fuzz_require(condition)                                                                                        \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), abort()))
