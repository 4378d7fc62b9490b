#include "client/debuginfo/source_file.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/units.h"
#include "client/debuginfo/download.h"

#define SOURCE_BYTES_MAX (64 * MIB)

static int64_t changed_ns(const struct stat *status) {
    return status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
}

/* The first of the candidates that opens, or -ENOENT. */
static int local_open(const candidates *list, int64_t built_ns) {
    VECTOR_FOREACH(candidate, list) {
        int fd = candidate_open(candidate);
        if (fd < 0)
            continue;
        struct stat status;
        if (fstat(fd, &status) == 0 && changed_ns(&status) > built_ns)
            log_warning("%s is newer than the code that ran, so its lines may have moved",
                        candidate->path);
        return fd;
    }
    return -ENOENT;
}

void source_file_read(const struct search *search, const string_list *folders,
                      const struct profile *profile, const struct frame *frame, const char *path,
                      int64_t recorded_ns, struct buffer *ret) {
    const struct module *module = &profile->modules.items[frame->module];
    int64_t built_ns = recorded_ns ?: INT64_MAX;
    struct stat binary;
    if (frame->kind != FRAME_INTERPRETED &&
        stat(profile_string(profile, module->path), &binary) == 0)
        built_ns = MIN(built_ns, changed_ns(&binary));

    AUTO_CANDIDATES list = {0};
    search_source(search, folders, path, &list);
    AUTO_CLOSE int fd = local_open(&list, built_ns);
    if (fd < 0)
        fd = download_open(DOWNLOAD_SOURCE, profile_string(profile, module->build_id), path);
    int error = fd >= 0 ? io_read_all(fd, SOURCE_BYTES_MAX, ret) : 0;
    if (error) {
        log_line(LOG_WARNING, error, "cannot read %s", path);
        buffer_clear(ret);
    }
    if (fd < 0)
        log_info("cannot find the source %s: name its folder with --source-dir", path);
}
