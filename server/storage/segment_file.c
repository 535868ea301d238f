#include "server/storage/segment_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/base/archive.h"

static const uint8_t MAGIC[8] = "TUMBLEJ";
static const tum_bytes SEAL = {0};

enum {
    FORMAT = 1,
    SALT_OFFSET = sizeof MAGIC + sizeof(uint32_t),
    LABEL_OFFSET = SALT_OFFSET + sizeof(uint64_t),
    MAX_LABEL_END = 4096,
};

typedef struct {
    uint64_t size, checksum;
} frame_header;
_Static_assert(sizeof(frame_header) == TUM_FRAME_HEADER_BYTES, "it is written as it lies in memory");

static frame_header header_of(uint64_t salt, uint64_t offset, tum_bytes body) {
    return (frame_header){.size = body.size, .checksum = XXH3_64bits_withSeed(body.data, body.size, salt ^ offset)};
}

// Like all archive functions, these two either write or read.
static void archive_name(tum_archive *archive, tum_name *name) {
    char *text = name->text;
    tum_archive_text(archive, &text, TUM_MAX_NAME_BYTES);
    if (!archive->reading) return;

    if (tum_archive_require(archive, text && *text, "a name is missing") && text)
        tum_name_copy(name, tum_text_of(text));
    free(text);
}

static void archive_label(tum_archive *archive, tum_segment_label *label) {
    archive_name(archive, &label->world);
    archive_name(archive, &label->version);
    tum_archive_u64(archive, &label->tick);
    tum_archive_u64(archive, &label->last_sender);
    tum_archive_u32(archive, &label->reason);
}

// ---- Writing

static bool write_bytes(tum_segment_file *segment, const void *data, size_t size) {
    assert(segment->file >= 0);
    if (!tum_write_all(segment->disk, segment->file, data, size, segment->size)) return false;
    segment->size += size;
    return true;
}

static bool write_frame(tum_segment_file *segment, tum_bytes body) {
    frame_header header = header_of(segment->salt, segment->size, body);
    return write_bytes(segment, &header, sizeof header) && write_bytes(segment, body.data, body.size);
}

static bool write_checkpoint(tum_segment_file *segment, tum_segment_label label, tum_bytes state) {
    uint32_t format = FORMAT;
    tum_archive file_header = {0};
    tum_archive_bytes(&file_header, (void *)MAGIC, sizeof MAGIC);
    tum_archive_u32(&file_header, &format);
    tum_archive_u64(&file_header, &segment->salt);
    assert(file_header.size == LABEL_OFFSET);

    tum_archive label_bytes = {0};
    archive_label(&label_bytes, &label);
    assert(LABEL_OFFSET + sizeof(frame_header) + label_bytes.size <= MAX_LABEL_END);

    // This seal can come before the sync, since the file gets its real name only after that.
    bool ok = write_bytes(segment, file_header.data, file_header.size) &&
              write_frame(segment, (tum_bytes){.data = label_bytes.data, .size = label_bytes.size}) &&
              write_frame(segment, state) && write_frame(segment, SEAL);
    free(file_header.data);
    free(label_bytes.data);
    return ok;
}

bool tum_segment_create(tum_segment_file *segment, tum_disk *disk, const char *path, const tum_segment_label *label,
                        tum_bytes state) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    *segment = (tum_segment_file){.disk = disk, .file = file};
    if (file < 0) return false;

    // Reserving first keeps a checkpoint that can't fit from filling the disk.
    bool ok = getentropy(&segment->salt, sizeof segment->salt) == 0 && disk->reserve(disk, file, 0, state.size) == 0 &&
              write_checkpoint(segment, *label, state) && disk->sync(disk, file) == 0;
    if (ok) return true;

    int cause = errno;
    tum_segment_close(segment, 0);
    unlink(path);
    errno = cause;
    return false;
}

bool tum_segment_append(tum_segment_file *segment, uint8_t *frame, size_t size) {
    assert(size > sizeof(frame_header)); // or it would be a seal
    tum_bytes body = {.data = frame + sizeof(frame_header), .size = size - sizeof(frame_header)};
    frame_header header = header_of(segment->salt, segment->size, body);
    memcpy(frame, &header, sizeof header);
    return write_bytes(segment, frame, size);
}

bool tum_segment_sync_and_seal(tum_segment_file *segment) {
    return segment->disk->sync(segment->disk, segment->file) == 0 && write_frame(segment, SEAL);
}

void tum_segment_close(tum_segment_file *segment, uint64_t size) {
    if (segment->file < 0) return;

    // If this fails, a tail without a seal is left. The next segment supersedes it, but until there is one, recovery
    // after a crash would play the tail's whole frames.
    (void)!ftruncate(segment->file, (off_t)size);
    close(segment->file);
    segment->file = -1;
}

// ---- Reading

typedef struct {
    tum_bytes file;
    uint64_t salt;
    size_t offset;
} frame_reader;

// Returns false, and stays where it is, unless there is a whole frame with the right checksum.
static bool read_frame(frame_reader *reader, tum_bytes *body) {
    assert(reader->offset <= reader->file.size);
    const uint8_t *start = reader->file.data + reader->offset;
    size_t left = reader->file.size - reader->offset;

    frame_header header;
    if (left < sizeof header) return false;
    memcpy(&header, start, sizeof header);
    if (header.size > left - sizeof header) return false;

    *body = (tum_bytes){.data = start + sizeof header, .size = header.size};
    if (header_of(reader->salt, reader->offset, *body).checksum != header.checksum) return false;
    reader->offset += sizeof header + header.size;
    return true;
}

// A bad frame's size can't be trusted, so this tries every later offset.
static bool has_later_seal(frame_reader reader) {
    static const uint64_t seal_size = 0;
    for (reader.offset++; reader.offset + sizeof(frame_header) <= reader.file.size; reader.offset++) {
        bool may_be_seal = !memcmp(reader.file.data + reader.offset, &seal_size, sizeof seal_size);
        if (may_be_seal && read_frame(&reader, &(tum_bytes){0})) return true;
    }
    return false;
}

static bool refuse_damage(const tum_segment *segment, const char *cause, size_t offset, tum_fault *fault) {
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "%s is damaged: %s (at byte %zu)", segment->source, cause, offset);
}

static bool load_file(tum_segment *segment, tum_disk *disk, const char *folder, const char *name, uint64_t max_bytes,
                      frame_reader *reader, tum_fault *fault) {
    *segment = (tum_segment){0};
    snprintf(segment->source, sizeof segment->source, "%s/%s", folder, name);
    segment->data = tum_read_file(disk, segment->source, max_bytes, &reader->file.size);
    reader->file.data = segment->data;
    if (segment->data) return true;

    tum_code code = errno == ENOMEM ? TUM_CODE_LIMIT : TUM_CODE_UNAVAILABLE;
    tum_refuse(fault, code, "can't read %s: %s", segment->source, strerror(errno));
    return false;
}

static bool read_header_and_label(tum_segment *segment, frame_reader *reader, tum_fault *fault) {
    if (reader->file.size < LABEL_OFFSET || memcmp(segment->data, MAGIC, sizeof MAGIC) != 0)
        return refuse_damage(segment, "it doesn't start as a history file does", 0, fault);

    uint32_t format;
    memcpy(&format, segment->data + sizeof MAGIC, sizeof format);
    if (format != FORMAT)
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE,
                          "%s is damaged, or from a later version: it has format %u, and this version reads %d",
                          segment->source, format, FORMAT);
    memcpy(&reader->salt, segment->data + SALT_OFFSET, sizeof reader->salt);

    reader->offset = LABEL_OFFSET;
    tum_bytes label = {0};
    if (!read_frame(reader, &label)) return refuse_damage(segment, "its label fails its checksum", LABEL_OFFSET, fault);
    tum_archive archive = tum_archive_reader(label.data, label.size);
    archive_label(&archive, &segment->label);
    return tum_archive_ok(&archive) || refuse_damage(segment, "its label can't be read", LABEL_OFFSET, fault);
}

static bool read_checkpoint_and_journal(tum_segment *segment, frame_reader *reader, tum_fault *fault) {
    if (!read_frame(reader, &segment->state))
        return refuse_damage(segment, "its checkpoint is cut short or fails its checksum", reader->offset, fault);

    tum_bytes frame;
    while (read_frame(reader, &frame)) {
        bool is_seal = !frame.size;
        if (!is_seal) array_push(&segment->frames, frame);
    }
    segment->valid_bytes = reader->offset;
    segment->torn_bytes = reader->file.size - reader->offset;

    if (has_later_seal(*reader))
        return refuse_damage(segment, "a committed part of its journal fails its checksum", reader->offset, fault);
    return true;
}

bool tum_segment_read(tum_segment *segment, tum_disk *disk, const char *folder, const char *name, uint64_t max_bytes,
                      tum_fault *fault) {
    frame_reader reader = {0};
    bool ok = load_file(segment, disk, folder, name, max_bytes, &reader, fault) &&
              read_header_and_label(segment, &reader, fault) && read_checkpoint_and_journal(segment, &reader, fault);
    if (!ok) tum_segment_free(segment);
    return ok;
}

bool tum_read_segment_source(const tum_recovery_source *source, tum_segment *segment, tum_fault *fault) {
    const tum_segment_source *file = (const tum_segment_source *)source;
    return tum_segment_read(segment, file->disk, file->folder, file->name, file->max_bytes, fault);
}

bool tum_segment_read_label(tum_segment_label *label, tum_disk *disk, const char *folder, const char *name,
                            tum_fault *fault) {
    tum_segment segment;
    frame_reader reader = {0};
    bool ok = load_file(&segment, disk, folder, name, MAX_LABEL_END, &reader, fault) &&
              read_header_and_label(&segment, &reader, fault);
    *label = segment.label;
    tum_segment_free(&segment);
    return ok;
}

bool tum_list_segments(const char *folder, tum_listing *listing, tum_fault *fault) {
    if (!tum_list_numbered(folder, TUM_SEGMENT_SUFFIX, listing))
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "can't read %s: %s", folder, strerror(errno));
    if (!listing->count)
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "%s is damaged: it holds no " TUM_SEGMENT_SUFFIX " file",
                          folder);
    return true;
}
