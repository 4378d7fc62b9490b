#include "processes/cache_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/vector.h"

#define SUFFIX ".index"
#define SECRET_NAME "secret"
#define BLOCK_BYTES 4096

/* mmap() sets the access time, which can wait for the disk, while it holds the lock that the other
 * threads' page faults need. */
#define OPEN_FLAGS (O_NOATIME | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

struct path {
    char text[PATH_MAX];
};

static struct path index_path(const struct cache_files *files, uint64_t name) {
    struct path path;
    snprintf(path.text, sizeof(path.text), "%s/%016" PRIx64 SUFFIX, files->directory, name);
    return path;
}

static struct path secret_path(const char *directory) {
    struct path path;
    snprintf(path.text, sizeof(path.text), "%s/" SECRET_NAME, directory);
    return path;
}

static bool secret_load(const char *directory, struct siphash_key *ret) {
    AUTO_CLOSE int fd = open(secret_path(directory).text, O_RDONLY | OPEN_FLAGS);
    /* A crash can leave zeroes in place of what was written. */
    return fd >= 0 && read(fd, ret, sizeof(*ret)) == sizeof(*ret) && ret->low && ret->high;
}

int cache_files_read_secret(const char *directory, struct siphash_key *ret) {
    return secret_load(directory, ret) || getrandom(ret, sizeof(*ret), 0) > 0 ? 0 : -errno;
}

static bool secret_is_stored(const struct cache_files *files) {
    struct siphash_key stored;
    return secret_load(files->directory, &stored) &&
           !memcmp(&stored, &files->secret, sizeof(stored));
}

/* There is no fsync and no temporary name: an index's checksum detects an incomplete file.
 * Returns a read-only descriptor, which does not keep the disk from being made read-only; or -1. */
static int file_replace(const char *path, const void *bytes, size_t size) {
    /* An older file may be mapped, and must keep its bytes. */
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | OPEN_FLAGS, 0600);
    if (fd >= 0 && io_write_all(fd, bytes, size) == 0)
        return open(path, O_RDONLY | OPEN_FLAGS);
    unlink(path);
    return -1;
}

struct listed_index {
    uint64_t name, bytes;
    struct timespec used;
};

static int listed_compare(const void *left, const void *right) {
    const struct listed_index *a = left, *b = right;
    return COMPARE(a->used.tv_sec, b->used.tv_sec) ?: COMPARE(a->used.tv_nsec, b->used.tv_nsec);
}

/* The secret takes a block. */
static uint64_t room_for_indexes(const struct cache_files *files) {
    return files->bytes_max - MIN(files->bytes_max, BLOCK_BYTES);
}

/* Measure the directory and, if it is too large, remove what was used longest ago. */
static void prune(struct cache_files *files) {
    AUTO_VECTOR VECTOR(struct listed_index) indexes = {0};
    uint64_t bytes = 0;
    DIR *directory = opendir(files->directory);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        char *suffix;
        uint64_t name = strtoull(entry->d_name, &suffix, 16);
        struct stat status;
        if (strcmp(suffix, SUFFIX) != 0 || fstatat(dirfd(directory), entry->d_name, &status, 0) < 0)
            continue;
        struct listed_index index = {name, roundup(status.st_size, BLOCK_BYTES), status.st_mtim};
        VECTOR_PUSH(&indexes, index);
        bytes += index.bytes;
    }
    if (directory)
        closedir(directory);

    /* Well below the limit, so that the directory is not read again for the next file. */
    uint64_t goal = bytes > room_for_indexes(files) ? room_for_indexes(files) / 4 * 3 : bytes;
    VECTOR_SORT(&indexes, listed_compare);
    for (size_t i = 0; i < indexes.count && bytes > goal; i++)
        if (unlink(index_path(files, indexes.items[i].name).text) == 0)
            bytes -= indexes.items[i].bytes;
    files->bytes = bytes;
}

void cache_files_prepare(struct cache_files *files) {
    if (!secret_is_stored(files)) {
        mkdir(files->directory, 0700);
        fd_cleanup(&(int){file_replace(secret_path(files->directory).text, &files->secret,
                                       sizeof(files->secret))});
    }
    prune(files);
}

int cache_files_load(const struct cache_files *files, uint64_t name, struct index *ret) {
    AUTO_CLOSE int fd = open(index_path(files, name).text, O_RDONLY | OPEN_FLAGS);
    return fd < 0 ? -errno : index_map(fd, ret);
}

static int store_index(struct cache_files *files, uint64_t name, const void *bytes, size_t size) {
    int fd = file_replace(index_path(files, name).text, bytes, size);
    if (fd < 0)
        return fd;
    files->bytes += roundup(size, BLOCK_BYTES);
    if (files->bytes > room_for_indexes(files))
        prune(files);
    return fd;
}

static int store_nameless(const struct cache_files *files, const void *bytes, size_t size) {
    AUTO_CLOSE int fd = open(files->directory, O_TMPFILE | O_RDWR | OPEN_FLAGS, 0600);
    return fd >= 0 && io_write_all(fd, bytes, size) == 0 ? MOVE_FD(fd) : -1;
}

void *cache_files_store(struct cache_files *files, uint64_t name, const void *bytes, size_t size) {
    if (!secret_is_stored(files)) /* the cache has been deleted */
        cache_files_prepare(files);
    AUTO_CLOSE int fd = name == CACHE_NAMELESS ? store_nameless(files, bytes, size)
                                               : store_index(files, name, bytes, size);
    void *copy = fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    return copy == MAP_FAILED ? NULL : copy;
}

void cache_files_touch(const struct cache_files *files, uint64_t name) {
    utimensat(AT_FDCWD, index_path(files, name).text, NULL, AT_SYMLINK_NOFOLLOW);
}
