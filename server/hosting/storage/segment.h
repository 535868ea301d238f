// A segment is one file of a world's history: a checkpoint, then the journal of what followed it.
//
//   segment = "TUMBLEJ\0", format (u32), salt (u64), frame of the label, frame of the saved state, seal, {frame | seal}
//   frame   = size (u64), checksum (u64), that many bytes
//   seal    = a frame of no bytes
//
// A seal is written only once all before it is on disk. So a bad frame is damage if a seal follows it, and otherwise
// a tail that a crash tore, of which no client was told. Checksums are XXH3, seeded with the salt and the frame's
// offset, so that neither a client's bytes nor a stale block can pass for a frame.
#pragma once
#include "server/commands/values.h"
#include "server/hosting/storage/disk.h"

#define TUM_SEGMENT_SUFFIX ".history"
// Of a file or folder that is not yet, or no longer, part of the store.
#define TUM_SCRAP_SUFFIX ".scrap"

enum { TUM_FRAME_HEADER_BYTES = 16 };

// Why a checkpoint was made. Stored, so only ever add to it.
typedef enum {
    TUM_AT_CREATION,
    TUM_AT_INTERVAL,
    TUM_AT_SHUTDOWN,
    TUM_AT_RECOVERY, // every sender was dropped at the end of the segment before
} tum_occasion;

typedef struct {
    tum_name world, version; // of the program that wrote it
    uint64_t tick;
    uint64_t last_sender; // no connection before the checkpoint had a higher number
    uint32_t occasion;
} tum_segment_label;

typedef struct {
    const uint8_t *data;
    size_t size;
} tum_bytes;

// ---- Writing. These leave the cause of a failure in errno.

typedef struct {
    tum_disk *disk;
    int file; // -1 for none
    uint64_t salt, size;
} tum_segment_file;

// Leaves it durable and open, or else removed.
bool tum_segment_create(tum_segment_file *segment, tum_disk *disk, const char *path, const tum_segment_label *label,
                        tum_bytes state);
// `frame` starts with room for its header.
bool tum_segment_append(tum_segment_file *segment, uint8_t *frame, size_t size);
// Syncs, then says so in the file. After a failure the file must not be synced again: the system may have dropped the
// bytes, and would then report success.
bool tum_segment_seal(tum_segment_file *segment);
// Cuts it to `size`, which also gives back the space that was reserved.
void tum_segment_close(tum_segment_file *segment, uint64_t size);

// ---- Reading

typedef struct {
    tum_file_path path;
    uint8_t *data;
    tum_segment_label label;
    tum_bytes state;
    TUM_ARRAY(tum_bytes) frames; // of the journal, without the seals
    size_t sound_bytes, torn_bytes;
} tum_segment;

// Reads and checks at most `most` bytes. A refusal names the file and the cause, and leaves nothing to free. Its code
// is `limit` if there was no memory to read it into.
bool tum_segment_read(tum_segment *segment, tum_disk *disk, const char *folder, const char *name, uint64_t most,
                      tum_fault *fault);
// Reads no further than the label.
bool tum_segment_peek(tum_segment_label *label, tum_disk *disk, const char *folder, const char *name, tum_fault *fault);
void tum_segment_free(tum_segment *segment);

// A world's segments, oldest first. Refuses a folder that has none.
bool tum_list_segments(const char *folder, tum_listing *listing, tum_fault *fault);
