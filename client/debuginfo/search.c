#include "client/debuginfo/search.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/table.h"
#include "index/paths.h"

#define ROOTS_MAX 256

/* True the first time that it is shown a file. */
static bool is_new(struct table *seen, const struct stat *status) {
    const uint64_t parts[] = {status->st_dev, status->st_ino};
    return table_insert(seen, XXH3_64bits(parts, sizeof(parts)))->number++ == 0;
}

static void root_add(struct search *search, struct table *seen, const char *path) {
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && search->roots.count < ROOTS_MAX && fstat(fd, &status) == 0 &&
        is_new(seen, &status))
        VECTOR_PUSH(&search->roots, MOVE_FD(fd));
}

struct search *search_new(const struct profile *profile, const string_list *folders) {
    struct search *search = NEW(struct search);
    search->folders = folders;
    AUTO_TABLE pids = {0};
    AUTO_TABLE files = {0};
    root_add(search, &files, "/");
    VECTOR_FOREACH(thread, &profile->threads) {
        if (!thread->pid || table_insert(&pids, thread->pid)->number++)
            continue;
        AUTO_FREE char *root = xasprintf("/proc/%u/root", thread->pid);
        AUTO_FREE char *program = xasprintf("/proc/%u/exe", thread->pid);
        root_add(search, &files, root);
        struct stat status;
        if (stat(program, &status) == 0 && status.st_nlink == 0 && is_new(&files, &status))
            VECTOR_PUSH(&search->deleted_exe_pids, thread->pid);
    }
    return search;
}

void search_free(struct search *search) {
    if (!search)
        return;
    VECTOR_FOREACH(fd, &search->roots)
        close(*fd);
    free(search->roots.items);
    free(search->deleted_exe_pids.items);
    free(search);
}

void candidates_clear(candidates *list) {
    VECTOR_FOREACH(candidate, list)
        free(candidate->path);
    VECTOR_FREE(list);
}

int candidate_open(const struct candidate *candidate) {
    if (candidate->root_fd != AT_FDCWD)
        return path_open_in_root(candidate->root_fd, candidate->path, OWNER_ANY);
    return path_open(candidate->path);
}

/* Takes over the path, which may be NULL. */
static void candidate_add(candidates *list, int root_fd, char *path) {
    if (path)
        VECTOR_PUSH(list, (struct candidate){root_fd, path});
}

static void tails_add(const string_list *folders, const char *path, candidates *list) {
    for (const char *tail = path; tail; tail = strchr(tail, '/')) {
        tail += strspn(tail, "/");
        VECTOR_FOREACH(folder, folders)
            candidate_add(list, AT_FDCWD, xasprintf("%s/%s", *folder, tail));
    }
}

static void roots_add(const struct search *search, const char *path, candidates *list) {
    for (size_t i = 0; i < search->roots.count && *path == '/'; i++)
        candidate_add(list, search->roots.items[i], xstrdup(path));
}

void search_executable(const struct search *search, const char *path, candidates *list) {
    tails_add(search->folders, path, list);
    roots_add(search, path, list);
    VECTOR_FOREACH(pid, &search->deleted_exe_pids) {
        AUTO_FREE char *link = xasprintf("/proc/%d/exe", *pid);
        char target[PATH_MAX] = {0};
        if (readlink(link, target, sizeof(target) - 1) > 0 && strstr(target, basename(path)))
            candidate_add(list, AT_FDCWD, MOVE(link));
    }
}

void search_debug_file(const struct search *search, const char *path,
                       const struct debug_query *asked, candidates *list) {
    /* Without the binary its link is not known, but nearly all are alike. */
    struct debug_query query = *asked;
    if (!*query.link)
        snprintf(query.link, sizeof(query.link), "%s.debug", basename(path));

    VECTOR_FOREACH(folder, search->folders) {
        AUTO_FREE char *unpacked = xasprintf("%s" DEBUG_DIRECTORY, *folder);
        candidate_add(list, AT_FDCWD, debug_path(0, *folder, path, &query));
        candidate_add(list, AT_FDCWD, debug_path(0, unpacked, path, &query));
        candidate_add(list, AT_FDCWD, xasprintf("%s/%s", *folder, basename(query.link)));
    }
    tails_add(search->folders, path, list);
    VECTOR_FOREACH(root_fd, &search->roots)
        for (unsigned place = 0; place < DEBUG_PATH_COUNT; place++)
            candidate_add(list, *root_fd, debug_path(place, DEBUG_DIRECTORY, path, &query));
}

void search_shared_file(const struct search *search, const struct candidate *from, const char *link,
                        candidates *list) {
    tails_add(search->folders, link, list);
    roots_add(search, link, list);
    if (*link == '/' || !from->path)
        return;
    /* Fedora's .build-id holds symbolic links, and the path is from where they lead. */
    AUTO_FREE char *real = realpath(from->path, NULL);
    const char *path = real ?: from->path;
    candidate_add(list, from->root_fd,
                  xasprintf("%.*s%s", (int)(basename(path) - path), path, link));
}

void search_source(const struct search *search, const string_list *folders, const char *path,
                   candidates *list) {
    tails_add(folders, path, list);
    roots_add(search, path, list);
    if (*path != '/')
        candidate_add(list, AT_FDCWD, xstrdup(path));
}
