#include "symbols/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/vector.h"

#define SUFFIX ".index"
#define BLOCK_BYTES 4096

static char *cache_path(const struct cache *cache, uint64_t name) {
    return xasprintf("%s/%016" PRIx64 SUFFIX, cache->directory, name);
}

int cache_load(const struct cache *cache, uint64_t name, struct index *ret) {
    AUTO_FREE char *path = cache_path(cache, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    futimens(fd, NULL);
    return index_map(fd, ret);
}

/* There is no fsync and no temporary name: the checksum finds out a file that is not whole. */
int cache_store(const struct cache *cache, uint64_t name, int index_fd) {
    AUTO_FREE char *path = cache_path(cache, name);
    /* An older file may be mapped, and must keep its bytes. */
    unlink(path);
    off_t size = lseek(index_fd, 0, SEEK_END);
    if ((uint64_t)size > cache->bytes_max / 2)
        return -EFBIG;

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    for (off_t done = 0; done < size;)
        if (sendfile(fd, index_fd, &done, size - done) <= 0) {
            unlink(path);
            return -EIO;
        }
    return 0;
}

void cache_grew(struct cache *cache, uint64_t bytes) {
    cache->bytes += roundup(bytes, BLOCK_BYTES);
    if (cache->bytes > cache->bytes_max)
        cache_prune(cache);
}

struct cached {
    uint64_t name, bytes;
    struct timespec used;
};

static int cached_compare(const void *left, const void *right) {
    const struct cached *a = left, *b = right;
    return COMPARE(a->used.tv_sec, b->used.tv_sec) ?: COMPARE(a->used.tv_nsec, b->used.tv_nsec);
}

void cache_prune(struct cache *cache) {
    cache->bytes = 0;
    DIR *directory = opendir(cache->directory);
    if (!directory)
        return;
    AUTO_VECTOR VECTOR(struct cached) files = {0};
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char *suffix;
        uint64_t name = strtoull(entry->d_name, &suffix, 16);
        struct stat status;
        if (strcmp(suffix, SUFFIX) != 0 || fstatat(dirfd(directory), entry->d_name, &status, 0) < 0)
            continue;
        struct cached file = {name, roundup(status.st_size, BLOCK_BYTES), status.st_mtim};
        VECTOR_PUSH(&files, file);
        cache->bytes += file.bytes;
    }
    closedir(directory);
    if (cache->bytes <= cache->bytes_max)
        return;

    /* Well below the limit, so that the directory is not read again for the next file. */
    VECTOR_SORT(&files, cached_compare);
    for (size_t i = 0; i < files.count && cache->bytes > cache->bytes_max / 4 * 3; i++) {
        AUTO_FREE char *path = cache_path(cache, files.items[i].name);
        if (unlink(path) == 0)
            cache->bytes -= files.items[i].bytes;
    }
}
