// A segment as a file: a checkpoint, then the journal of what followed it.
//
//   file  = "TUMBLEJ\0", format (u32), salt (u64), frame of the label, frame of the saved state, seal, {frame | seal}
//   frame = size (u64), checksum (u64), that many bytes
//   seal  = a frame of no bytes
//
// A seal tells damage from a torn write. In the journal, one is appended just after each successful fsync, so it proves
// that all before it had reached the disk. A bad frame with a seal after it is therefore damage. One without is a tail
// that a crash tore, and is dropped. A seal is no commit record: it isn't itself synced until the next fsync, and
// reading keeps every good frame up to the first bad one, sealed or not.
//
// Checksums are XXH3, seeded with the salt and the frame's offset, so that neither a client's bytes nor a stale block
// can pass for a frame.
#pragma once
#include "server/journal/recovery.h"
#include "server/storage/disk.h"

#define TUM_SEGMENT_SUFFIX ".history"

// ---- Writing. These leave the cause of a failure in errno.

typedef struct {
    tum_disk *disk;
    int file; // -1 if it is closed
    uint64_t salt;
    uint64_t size; // and so where the next frame goes
} tum_segment_file;

// Writes and syncs a checkpoint, and leaves the file open. After a failure there is no file.
bool tum_segment_create(tum_segment_file *segment, tum_disk *disk, const char *path, const tum_segment_label *label,
                        tum_bytes state);
// Writes one frame, without a sync. `frame` starts with room for its header, which this fills in.
bool tum_segment_append(tum_segment_file *segment, uint8_t *frame, size_t size);
// After a failure the file must not be synced again: Linux may have dropped the dirty pages, and a second fsync would
// then report success.
bool tum_segment_sync_and_seal(tum_segment_file *segment);
// Truncates it to `size`, which also gives back the space that was reserved. It may be closed already.
void tum_segment_close(tum_segment_file *segment, uint64_t size);

// ---- Reading

// Reads and checks at most `max_bytes`. A refusal names the file and the cause, and leaves nothing to free. Its code
// is `limit` if there was no memory to read it into.
bool tum_segment_read(tum_segment *segment, tum_disk *disk, const char *folder, const char *name, uint64_t max_bytes,
                      tum_fault *fault);
// A segment file, as recovery reads it.
typedef struct {
    tum_recovery_source source; // whose `read` is tum_read_segment_source
    tum_disk *disk;
    const char *folder, *name;
    uint64_t max_bytes;
} tum_segment_source;
bool tum_read_segment_source(const tum_recovery_source *source, tum_segment *segment, tum_fault *fault);
// Reads no further than the label.
bool tum_segment_read_label(tum_segment_label *label, tum_disk *disk, const char *folder, const char *name,
                            tum_fault *fault);

// A world's segments, oldest first. Refuses a folder that has none.
bool tum_list_segments(const char *folder, tum_listing *listing, tum_fault *fault);
