// Delta encoding: one string of bytes, as the runs that it shares with another, its *base*, and the bytes between them.
// It is the copy-and-add scheme of VCDIFF (RFC 3284) without the tables. docs/snapshots.md gives the format.
#pragma once
#include "protocol/writer.h"

typedef struct {
    const uint8_t *data;
    size_t size; // under 4 GiB
} tum_bytes;

// Appends the delta. Its time is in proportion to the two sizes.
void tum_delta_encode(tum_writer *out, tum_bytes base, tum_bytes target);
// Appends the target. `delta` is untrusted: this returns false if it is malformed, or gives more than `max_size`.
bool tum_delta_decode(tum_writer *out, tum_bytes base, tum_bytes delta, size_t max_size);
