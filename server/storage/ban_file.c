#include "server/storage/ban_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIGNATURE "tumble bans 1\n"

static void archive_file(tum_archive *archive, tum_bans *bans) {
    char signature[] = SIGNATURE;
    tum_archive_bytes(archive, signature, strlen(SIGNATURE));
    if (tum_archive_require(archive, !strcmp(signature, SIGNATURE), "it is no list of bans of this version"))
        tum_archive_bans(archive, bans);
}

bool tum_read_ban_file(const tum_data_dir_options *options, tum_bans *bans, tum_fault *fault) {
    tum_file_path path = tum_path_of("%s/bans", options->directory);
    size_t size;
    uint8_t *bytes = tum_read_file(options->disk, path.text, UINT32_MAX, &size);
    if (!bytes) return errno == ENOENT || tum_refuse_errno(fault, "read", path.text);

    tum_archive archive = tum_archive_reader(bytes, size);
    archive_file(&archive, bans);
    tum_archive_require(&archive, archive.cursor == size, "more follows its end");
    free(bytes);
    return tum_archive_ok(&archive) ||
           tum_refuse(fault, TUM_CODE_UNAVAILABLE, "%s is damaged (%s); removing it lifts every ban", path.text,
                      archive.error.message);
}

static bool write_synced(tum_disk *disk, const char *path, const tum_archive *archive) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) return false;
    bool is_written = tum_write_all(disk, file, archive->data, archive->size, 0) && disk->sync(disk, file) == 0;
    int cause = errno;
    close(file);
    errno = cause;
    return is_written;
}

bool tum_write_ban_file(const tum_data_dir_options *options, tum_bans *bans, tum_fault *fault) {
    tum_file_path path = tum_path_of("%s/bans", options->directory);
    tum_file_path scrap = tum_path_of("%s" TUM_SCRAP_SUFFIX, path.text);
    tum_archive archive = {0};
    archive_file(&archive, bans);

    bool is_stored = write_synced(options->disk, scrap.text, &archive) && rename(scrap.text, path.text) == 0 &&
                     tum_sync_folder(options->disk, options->directory);
    if (!is_stored) {
        tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the ban can't be stored: %s", strerror(errno));
        unlink(scrap.text);
    }
    free(archive.data);
    return is_stored;
}
