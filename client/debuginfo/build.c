#include "client/debuginfo/build.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/log.h"
#include "client/debuginfo/download.h"

static int build_open(struct build *build, const struct candidate *candidate) {
    int fd = candidate_open(candidate);
    if (fd >= 0) {
        free(build->latest.path);
        build->latest = (struct candidate){candidate->root_fd, xstrdup(candidate->path)};
    }
    return fd;
}

static int debug_file_offer(void *context, const struct debug_query *query) {
    struct build *build = context;
    candidates *offered = &build->offered;
    if (query->candidate == 0) {
        candidates_clear(offered);
        if (query->is_shared)
            search_shared_file(build->search, &build->latest, query->link, offered);
        search_debug_file(build->search, build->path, query, offered);
    }
    if (query->candidate < offered->count)
        return build_open(build, &offered->items[query->candidate]);
    if (query->candidate > offered->count)
        return -ERANGE;
    return download_open(DOWNLOAD_DEBUG_FILE, query->build_id, build->path);
}

/* A descriptor with the job's answer, or -errno. */
static int build_run(struct build *build, const char *type, int request_fd) {
    AUTO_CLOSE int output_fd = memfd_create(type, MFD_CLOEXEC);
    if (output_fd < 0)
        return -errno;
    int error = job_run(&(struct job){
        .arguments = (const char *const[]){type, NULL},
        .file_fd = build->fd,
        .request_fd = request_fd,
        .output_fd = output_fd,
        .open_debug_file = debug_file_offer,
        .context = build,
    });
    return error ?: MOVE_FD(output_fd);
}

static int build_fail(const struct build *build, int error) {
    static bool has_warned_of_indexer;
    if (error != -ENOPKG)
        log_warning("cannot read the debug symbols of %s: %s", build->path,
                    error == -EOWNERDEAD ? "damaged, or too large" : strerror(-error));
    else if (!has_warned_of_indexer)
        log_warning("cannot run %s, which reads debug symbols", job_program());
    has_warned_of_indexer |= error == -ENOPKG;
    return error;
}

/* Takes over the descriptor, and keeps it if the file is the right one. */
static bool build_try(struct build *build, int fd, bool needs_code) {
    if (fd < 0)
        return false;
    build->fd = fd;
    AUTO_CLOSE int answer_fd = build_run(build, "identify", -1);
    if (answer_fd == -ENOPKG)
        build_fail(build, answer_fd);
    struct identity identity;
    if (answer_fd >= 0 && pread(answer_fd, &identity, sizeof(identity), 0) == sizeof(identity) &&
        strncmp(identity.build_id, build->build_id, sizeof(identity.build_id)) == 0 &&
        (identity.has_code || !needs_code))
        return true;
    fd_cleanup(&build->fd);
    return false;
}

struct build *build_find(const struct search *search, const struct profile *profile,
                         uint32_t module, bool needs_code) {
    AUTO(build) *build = NEW(struct build);
    *build = (struct build){
        .search = search,
        .path = profile_string(profile, profile->modules.items[module].path),
        .build_id = profile_string(profile, profile->modules.items[module].build_id),
        .fd = -1,
    };
    struct debug_query query = {0};
    size_t length = strspn(build->build_id, "0123456789abcdef");
    if (!length || length >= sizeof(query.build_id) || build->build_id[length])
        return NULL;
    memcpy(query.build_id, build->build_id, length);

    AUTO_CANDIDATES list = {0};
    search_executable(search, build->path, &list);
    search_debug_file(search, build->path, &query, &list);
    VECTOR_FOREACH(candidate, &list)
        if (build_try(build, build_open(build, candidate), needs_code))
            return MOVE(build);
    enum download what = needs_code ? DOWNLOAD_EXECUTABLE : DOWNLOAD_DEBUG_FILE;
    return build_try(build, download_open(what, build->build_id, build->path), needs_code)
               ? MOVE(build)
               : NULL;
}

void build_free(struct build *build) {
    if (!build)
        return;
    fd_cleanup(&build->fd);
    free(build->latest.path);
    candidates_clear(&build->offered);
    buffer_clear(&build->answer);
    free(build);
}

int build_index(struct build *build, struct index *ret) {
    AUTO_CLOSE int fd = build_run(build, "index", -1);
    int error = fd < 0 ? fd : index_map(fd, ret);
    return error ? build_fail(build, error) : 0;
}

static int chains_ask(struct build *build, const uint64_t *addresses, size_t count) {
    AUTO_CLOSE int request_fd = memfd_create("addresses", MFD_CLOEXEC);
    int error = io_write_all(request_fd, addresses, count * sizeof(*addresses));
    AUTO_CLOSE int fd = error ?: build_run(build, "lines", request_fd);
    if (fd < 0)
        return fd;
    lseek(fd, 0, SEEK_SET);
    buffer_clear(&build->answer);
    return io_read_all(fd, INDEX_BYTES_MAX, &build->answer);
}

int build_chains(struct build *build, const uint64_t *addresses, size_t count,
                 struct inline_stacks **ret) {
    int error = chains_ask(build, addresses, count)
                    ?: inline_stacks_parse(cursor_over(build->answer.bytes, build->answer.size),
                                           count, ret);
    if (error)
        return build_fail(build, error);
    if ((*ret)->state == LINES_UNREADABLE)
        log_warning("cannot read the DWARF of %s: it is damaged, or compressed in a way that this "
                    "host's libdw does not know",
                    build->path);
    if ((*ret)->state == LINES_LACK_SHARED_FILE)
        log_warning("the debug symbols of %s lack the file that dwz split off (in .dwz/), so some "
                    "inlined functions are left out",
                    build->path);
    return 0;
}
