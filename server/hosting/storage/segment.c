#include "server/hosting/storage/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/base/archive.h"

static const uint8_t MAGIC[8] = "TUMBLEJ";
enum { FORMAT = 1, SALT_AT = sizeof MAGIC + sizeof(uint32_t), LABEL_AT = SALT_AT + sizeof(uint64_t) };
enum { PEEK_BYTES = 4096 }; // more than any label

typedef struct {
    uint64_t size, checksum;
} frame_header;
_Static_assert(sizeof(frame_header) == TUM_FRAME_HEADER_BYTES, "it is written as it lies in memory");

static frame_header header_of(uint64_t salt, uint64_t offset, tum_bytes body) {
    return (frame_header){body.size, XXH3_64bits_withSeed(body.data, body.size, salt ^ offset)};
}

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
    tum_archive_u32(archive, &label->occasion);
}

// ---- Writing

static bool put_bytes(tum_segment_file *segment, const void *data, size_t size) {
    if (!tum_write_all(segment->disk, segment->file, data, size, segment->size)) return false;
    segment->size += size;
    return true;
}

static bool put_frame(tum_segment_file *segment, tum_bytes body) {
    frame_header header = header_of(segment->salt, segment->size, body);
    return put_bytes(segment, &header, sizeof header) && put_bytes(segment, body.data, body.size);
}

static bool put_checkpoint(tum_segment_file *segment, tum_segment_label label, tum_bytes state) {
    uint32_t format = FORMAT;
    tum_archive start = {0}, described = {0};
    tum_archive_bytes(&start, (void *)MAGIC, sizeof MAGIC);
    tum_archive_u32(&start, &format);
    tum_archive_u64(&start, &segment->salt);
    archive_label(&described, &label);
    bool written = put_bytes(segment, start.data, start.size) &&
                   put_frame(segment, (tum_bytes){described.data, described.size}) && put_frame(segment, state) &&
                   put_frame(segment, (tum_bytes){0});
    free(start.data);
    free(described.data);
    return written;
}

bool tum_segment_create(tum_segment_file *segment, tum_disk *disk, const char *path, const tum_segment_label *label,
                        tum_bytes state) {
    *segment =
        (tum_segment_file){disk, .file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR)};
    if (segment->file < 0) return false;
    // Reserving first keeps a checkpoint that can't fit from filling the disk.
    if (getentropy(&segment->salt, sizeof segment->salt) == 0 &&
        disk->reserve(disk, segment->file, 0, state.size) == 0 && put_checkpoint(segment, *label, state) &&
        disk->sync(disk, segment->file) == 0)
        return true;
    int cause = errno;
    tum_segment_close(segment, 0);
    unlink(path);
    errno = cause;
    return false;
}

bool tum_segment_append(tum_segment_file *segment, uint8_t *frame, size_t size) {
    frame_header header =
        header_of(segment->salt, segment->size, (tum_bytes){frame + sizeof header, size - sizeof header});
    memcpy(frame, &header, sizeof header);
    return put_bytes(segment, frame, size);
}

bool tum_segment_seal(tum_segment_file *segment) {
    return segment->disk->sync(segment->disk, segment->file) == 0 && put_frame(segment, (tum_bytes){0});
}

void tum_segment_close(tum_segment_file *segment, uint64_t size) {
    if (segment->file < 0) return;
    // If this fails, what is left is a tail without a seal, and the next segment takes the place of it all.
    (void)!ftruncate(segment->file, (off_t)size);
    close(segment->file);
    segment->file = -1;
}

// ---- Reading

typedef struct {
    tum_bytes file;
    uint64_t salt;
    size_t at;
} reader;

static bool take_frame(reader *from, tum_bytes *body) {
    frame_header header;
    size_t left = from->file.size - from->at;
    if (left < sizeof header) return false;
    memcpy(&header, from->file.data + from->at, sizeof header);
    if (header.size > left - sizeof header) return false;
    *body = (tum_bytes){from->file.data + from->at + sizeof header, header.size};
    if (header_of(from->salt, from->at, *body).checksum != header.checksum) return false;
    from->at += sizeof header + header.size;
    return true;
}

static bool seal_follows(reader from) {
    static const uint64_t no_bytes = 0;
    for (from.at++; from.at + sizeof(frame_header) <= from.file.size; from.at++)
        if (!memcmp(from.file.data + from.at, &no_bytes, sizeof no_bytes) && take_frame(&from, &(tum_bytes){0}))
            return true;
    return false;
}

static bool refuse_damage(const tum_segment *segment, const char *what, size_t at, tum_fault *fault) {
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "%s is damaged: %s (at byte %zu)", segment->path.text, what, at);
}

static bool open_segment(tum_segment *segment, tum_disk *disk, uint64_t most, reader *from, tum_fault *fault) {
    segment->data = tum_read_start(disk, segment->path.text, most, &from->file.size);
    if (!segment->data)
        return tum_refuse(fault, errno == ENOMEM ? TUM_CODE_LIMIT : TUM_CODE_UNAVAILABLE, "can't read %s: %s",
                          segment->path.text, strerror(errno));
    if (from->file.size < LABEL_AT || memcmp(segment->data, MAGIC, sizeof MAGIC) != 0)
        return refuse_damage(segment, "it doesn't start as a history file does", 0, fault);
    uint32_t format;
    memcpy(&format, segment->data + sizeof MAGIC, sizeof format);
    if (format != FORMAT)
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE,
                          "%s is damaged, or from a later version: it has format %u, and this version reads %d",
                          segment->path.text, format, FORMAT);
    memcpy(&from->salt, segment->data + SALT_AT, sizeof from->salt);
    from->file.data = segment->data;
    from->at = LABEL_AT;
    tum_bytes label = {0};
    if (!take_frame(from, &label)) return refuse_damage(segment, "its label fails its checksum", LABEL_AT, fault);
    tum_archive archive = tum_archive_reader(label.data, label.size);
    archive_label(&archive, &segment->label);
    return tum_archive_ok(&archive) || refuse_damage(segment, "its label can't be read", LABEL_AT, fault);
}

static bool read_frames(tum_segment *segment, reader *from, tum_fault *fault) {
    if (!take_frame(from, &segment->state))
        return refuse_damage(segment, "its checkpoint is cut short or fails its checksum", from->at, fault);
    for (tum_bytes frame; take_frame(from, &frame);)
        if (frame.size) array_push(&segment->frames, frame);
    segment->sound_bytes = from->at;
    segment->torn_bytes = from->file.size - from->at;
    return !seal_follows(*from) ||
           refuse_damage(segment, "a committed part of its journal fails its checksum", from->at, fault);
}

bool tum_segment_read(tum_segment *segment, tum_disk *disk, const char *folder, const char *name, uint64_t most,
                      tum_fault *fault) {
    *segment = (tum_segment){.path = tum_path_of("%s/%s", folder, name)};
    reader from = {0};
    if (open_segment(segment, disk, most, &from, fault) && read_frames(segment, &from, fault)) return true;
    tum_segment_free(segment);
    return false;
}

bool tum_segment_peek(tum_segment_label *label, tum_disk *disk, const char *folder, const char *name,
                      tum_fault *fault) {
    tum_segment segment = {.path = tum_path_of("%s/%s", folder, name)};
    bool opened = open_segment(&segment, disk, PEEK_BYTES, &(reader){0}, fault);
    *label = segment.label;
    tum_segment_free(&segment);
    return opened;
}

void tum_segment_free(tum_segment *segment) {
    free(segment->data);
    segment->data = NULL;
    array_free(&segment->frames);
}

bool tum_list_segments(const char *folder, tum_listing *listing, tum_fault *fault) {
    if (!tum_list_numbered(folder, TUM_SEGMENT_SUFFIX, listing))
        return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "can't read %s: %s", folder, strerror(errno));
    return listing->count ||
           tum_refuse(fault, TUM_CODE_UNAVAILABLE, "%s is damaged: it holds no " TUM_SEGMENT_SUFFIX " file", folder);
}
