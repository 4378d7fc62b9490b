#include "format/disk.h"

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define FOLDER_MODE 0750
#define FILE_MODE 0640
#define UNFINISHED_EXTENSION ".tmp"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* The mode is set apart from the umask. Both may fail harmlessly: what was created is closed to
 * all but its owner, and some file systems have neither groups nor modes. */
static void share_with_group(int fd, gid_t group, mode_t mode) {
    if (fchown(fd, -1, group) == 0)
        fchmod(fd, mode);
}

/* Returns a descriptor or -errno. A folder that is there already is left as it is. */
static int make_folder(int parent_fd, const char *path, gid_t group) {
    int error = mkdirat(parent_fd, path, 0700) < 0 ? -errno : 0;
    int fd = openat(parent_fd, path, FOLDER_FLAGS);
    if (fd < 0)
        return error && error != -EEXIST ? error : -errno;
    if (!error) {
        share_with_group(fd, group, FOLDER_MODE);
        AUTO_CLOSE int parent = openat(fd, "..", FOLDER_FLAGS);
        if (parent >= 0)
            fsync(parent);
    }
    return fd;
}

int disk_open(const char *directory, gid_t group, struct disk *ret) {
    io_make_parents(directory, 0755, false);
    AUTO_CLOSE int fd = make_folder(AT_FDCWD, directory, group);
    if (fd < 0)
        return fd;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? -EBUSY : -errno;
    *ret = (struct disk){.fd = MOVE_FD(fd), .group = group};
    return 0;
}

void disk_close(struct disk *disk) {
    fd_cleanup(&disk->fd);
}

bool disk_is_at(const struct disk *disk, const char *directory) {
    struct stat ours, present;
    if (stat(directory, &present) < 0)
        return errno != ENOENT && errno != ENOTDIR;
    return fstat(disk->fd, &ours) == 0 && ours.st_dev == present.st_dev &&
           ours.st_ino == present.st_ino;
}

int disk_reopen(const struct disk *disk, const char *directory) {
    AUTO_DISK other = {.fd = -1};
    int error = disk_open(directory, disk->group, &other);
    return error ?: dup3(other.fd, disk->fd, O_CLOEXEC) < 0 ? -errno : 0;
}

static int make_folders(const struct disk *disk, unsigned parts) {
    for (int part = -1; part < PART_COUNT; part++) {
        if (part >= 0 && !(parts & 1U << part))
            continue;
        int fd = make_folder(disk->fd, part < 0 ? "profiles" : part_folder(part), disk->group);
        if (fd < 0)
            return fd;
        close(fd);
    }
    return 0;
}

int disk_make_folders(const struct disk *disk) {
    return make_folders(disk, PARTS_OF_SERVICE);
}

static unsigned summary_part(const struct summary *summary) {
    return __builtin_ctz(summary->parts);
}

struct disk_path disk_path(const struct summary *summary) {
    struct disk_path path;
    char start[sizeof("20261225T140500Z")];
    time_t seconds = summary->start_ns / NS_PER_S;
    strftime(start, sizeof(start), "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &(struct tm){0}));
    unsigned part = summary_part(summary);
    snprintf(path.text, sizeof(path.text), "%s/%s-%016" PRIx64 "-%" PRIu64 "-%" PRIu64 "-%u%s",
             part_folder(part), start, summary->run_id, summary->first_sequence,
             summary->last_sequence, summary->step, part_extension(part));
    return path;
}

int disk_open_file(int directory_fd, const char *path) {
    int fd = openat(directory_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}

int disk_list(int directory_fd, unsigned part, bool unfinished,
              void (*found)(void *context, const char *path), void *context) {
    struct dirent **entries;
    int count = scandirat(directory_fd, part_folder(part), &entries, NULL, alphasort);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if ((*name == '.') == unfinished &&
            text_ends(text_of(name), unfinished ? UNFINISHED_EXTENSION : part_extension(part))) {
            AUTO_FREE char *path = xasprintf("%s/%s", part_folder(part), name);
            found(context, path);
        }
        free(entries[i]);
    }
    free(entries);
    return 0;
}

int new_file_create(const struct disk *disk, const struct summary *summary, struct new_file *ret) {
    struct new_file file = {
        .disk = disk, .part = summary_part(summary), .path = disk_path(summary)};
    if (snprintf(file.hidden, sizeof(file.hidden), "%s/.%s" UNFINISHED_EXTENSION,
                 part_folder(file.part), basename(file.path.text)) >= (int)sizeof(file.hidden))
        return -ENAMETOOLONG;
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    file.fd = openat(disk->fd, file.hidden, flags, 0600);
    if (file.fd < 0 && errno == ENOENT) {
        int error = make_folders(disk, PARTS_OF_SERVICE | summary->parts);
        if (error < 0)
            return error;
        file.fd = openat(disk->fd, file.hidden, flags, 0600);
    }
    if (file.fd < 0)
        return -errno;
    share_with_group(file.fd, disk->group, FILE_MODE);
    *ret = file;
    return 0;
}

int new_file_publish(struct new_file *file) {
    int directory_fd = file->disk->fd;
    AUTO_CLOSE int folder = openat(directory_fd, part_folder(file->part), FOLDER_FLAGS);
    if (folder < 0 || fsync(file->fd) < 0 ||
        renameat(directory_fd, file->hidden, directory_fd, file->path.text) < 0)
        return -errno;
    if (fsync(folder) < 0) {
        /* The caller will treat the file as unwritten, so it must not stay. */
        int error = -errno;
        unlinkat(directory_fd, file->path.text, 0);
        return error;
    }
    fd_cleanup(&file->fd);
    file->disk = NULL;
    return 0;
}

void new_file_clear(struct new_file *file) {
    if (!file->disk)
        return;
    fd_cleanup(&file->fd);
    unlinkat(file->disk->fd, file->hidden, 0);
    file->disk = NULL;
}
