// A segment is one stretch of a world's history: a checkpoint, then the journal of what followed it. This is a segment
// in memory, wherever it was read from.
#pragma once
#include <limits.h>

#include "server/commands/values.h"

// The room that a writer has before a frame's records, for their size and checksum.
enum { TUM_FRAME_HEADER_BYTES = 16 };

// Stored, so only ever add to it.
typedef enum {
    TUM_CHECKPOINT_CREATION,
    TUM_CHECKPOINT_PERIODIC,
    TUM_CHECKPOINT_SHUTDOWN,
    TUM_CHECKPOINT_RECOVERY, // every sender was dropped at the end of the segment before
} tum_checkpoint_reason;

// Describes a segment's checkpoint.
typedef struct {
    tum_name world;
    tum_name version; // of the program that wrote it
    uint64_t tick;
    uint64_t last_sender; // no connection before the checkpoint had a higher number
    uint32_t reason;      // a tum_checkpoint_reason
} tum_segment_label;

typedef struct {
    const uint8_t *data;
    size_t size;
} tum_bytes;

typedef struct {
    char source[PATH_MAX]; // where it was read from, for messages
    tum_segment_label label;
    tum_bytes state;             // the checkpoint, for tum_instance_load
    TUM_ARRAY(tum_bytes) frames; // the journal: each is a list of records (records.h)
    uint8_t *data;               // what those point into
    size_t valid_bytes;          // of `data`
    size_t torn_bytes;           // after those: a write that a crash cut short
} tum_segment;

static inline void tum_segment_free(tum_segment *segment) {
    free(segment->data);
    segment->data = NULL;
    array_free(&segment->frames);
}
