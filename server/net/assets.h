// The viewer's files, which embed.cmake builds into the program.
#pragma once
#include <stdint.h>

typedef struct {
    const char *path; // as in a URL
    const uint8_t *start, *end;
} tum_asset;

// Ends with a NULL path.
extern const tum_asset tum_assets[];
