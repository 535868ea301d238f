// Decodes a snapshot's `packed` value, a MessagePack bin of compressed poses. A key record gives a body's whole state,
// as a video's keyframe does, and a delta record corrects a prediction from it. docs/snapshots.md gives the format.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TUM_MIN_POSITION_STEP 1e-6 // m
#define TUM_MAX_POSITION_STEP 1e3  // m
enum { TUM_MIN_ROTATION_BITS = 4, TUM_MAX_ROTATION_BITS = 16 };

typedef struct {
    uint32_t id;
    double position[3];
    float rotation[4];
} tum_packed_pose;

// The decoding state of one subscription. Zero it to start. It need not be told when a body leaves, since the server
// reuses that body's slot with a key record.
typedef struct {
    struct tum_packed_slot *slots; // an open-addressing hash table from slot number to track
    uint32_t slot_count;
    uint32_t slot_capacity; // 0 or a power of two
    tum_packed_pose *poses; // the last call's result
    uint32_t pose_capacity;
    uint32_t rotation_bits; // 0 until the first key record
    double position_step;   // m
    uint64_t clock;         // of the last bin
} tum_packed_decoder;

// Releases its memory and leaves it as new. Do this too for a snapshot with `reset`, before decoding that.
void tum_packed_reset(tum_packed_decoder *decoder);

// Give it every bin, in order. Returns NULL, with poses that last until the next call; or a constant text that says
// what is wrong with the bytes, after which only a reset helps. Its memory is in proportion to the bytes it has seen.
// A body may also be in the snapshot's plain columns, which are more exact: apply those second.
const char *tum_packed_decode(tum_packed_decoder *decoder, const void *bin, size_t size, const tum_packed_pose **poses,
                              uint32_t *count);

// How many poses a bin claims to hold, from its header alone; 0 if that is damaged.
uint32_t tum_packed_count(const void *bin, size_t size);
