#include "probes/files.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cursor.h"
#include "base/io.h"
#include "base/options.h"
#include "index/paths.h"

#define OTHER_LIBRARY_FOLDERS "/usr/local/lib:/usr/lib64:/usr/lib"

static int debug_file_open(UNUSED void *context, const struct debug_query *query) {
    /* Only by its build id: the other paths start from the file's own. */
    AUTO_FREE char *path = query->candidate ? NULL : debug_path(0, DEBUG_DIRECTORY, "/", query);
    return path ? path_open(path) : -ERANGE;
}

int file_visit_entries(int fd, const char *const *symbols,
                       void (*visit)(void *context, const struct function_entry *entry),
                       void *context) {
    AUTO_VECTOR string_list arguments = {0};
    VECTOR_PUSH(&arguments, "entries");
    do
        VECTOR_PUSH(&arguments, *symbols);
    while (*symbols++);
    AUTO_CLOSE int output = memfd_create("entries", MFD_CLOEXEC);
    if (output < 0)
        return -errno;
    int error = job_run(&(struct job){arguments.items, fd, -1, output, debug_file_open, NULL});
    AUTO_BUFFER bytes = {0};
    lseek(output, 0, SEEK_SET);
    if (error || (error = io_read_all(output, INDEX_BYTES_MAX, &bytes)))
        return error;
    for (struct cursor cursor = cursor_over(bytes.bytes, bytes.size); cursor_left(&cursor);) {
        struct function_entry entry;
        const void *record = cursor_bytes(&cursor, sizeof(entry.record));
        entry.symbol = cursor_string(&cursor);
        entry.demangled = cursor_string(&cursor);
        if (!record || cursor.overrun)
            return -EBADMSG;
        memcpy(&entry.record, record, sizeof(entry.record));
        visit(context, &entry);
    }
    return 0;
}

void uprobe_set_add(struct uprobe_set *set, struct uprobe_site site) {
    VECTOR_FOREACH(other, &set->sites)
        if (other->offset == site.offset)
            return;
    VECTOR_PUSH(&set->sites, site);
}

void uprobe_set_clear(struct uprobe_set *set) {
    fd_cleanup(&set->fd);
    VECTOR_FREE(&set->sites);
}

void process_visit_files(pid_t pid,
                         void (*visit)(void *context, const char *path, const char *link),
                         void *context) {
    AUTO_FREE char *maps_path = xasprintf("/proc/%d/maps", pid);
    AUTO_FCLOSE FILE *maps = fopen(maps_path, "re");
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        char *at = line, *path = strchr(line, '/');
        uint64_t start = strtoull(at, &at, 16), end = strtoull(at + 1, &at, 16);
        if (!path || strncmp(at, " r-xp", strlen(" r-xp")) != 0)
            continue;
        *strchrnul(path, '\n') = '\0';
        AUTO_FREE char *link =
            xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
        visit(context, path, link);
    }
}

struct search {
    const char *name;
    int fd;
};

/* As the name itself, or as that of a library: "libc.so.6" is also "libc" and "c". */
#define NAME_FORMS 4
static char *name_form(const char *folder, const char *name, int form) {
    static const char *const forms[NAME_FORMS][2] = {
        {"", ""}, {"", ".[0-9]*"}, {"", ".so.[0-9]*"}, {"lib", ".so.[0-9]*"}};
    return xasprintf("%s/%s%s%s", folder, forms[form][0], name, forms[form][1]);
}

/* The process may still run a file that an upgrade has replaced. */
static void search_mapped(void *context, const char *path, const char *link) {
    struct search *search = context;
    AUTO_FREE char *plain = xstrdup(path);
    *(strstr(plain, " (deleted)") ?: strchr(plain, '\0')) = '\0';
    bool matches = strcmp(plain, search->name) == 0;
    for (int form = 0; form < NAME_FORMS; form++) {
        AUTO_FREE char *pattern = name_form("*", search->name, form);
        matches |= fnmatch(pattern, plain, 0) == 0;
    }
    if (matches && search->fd < 0)
        search->fd = path_open(link);
}

static void search_folders(struct search *search, const char *folders, int first_form, int forms) {
    AUTO_FREE char *copy = xstrdup(folders);
    for (char *rest = copy; rest;) {
        const char *folder = strsep(&rest, ":");
        for (int form = first_form; form < first_form + forms && search->fd < 0; form++) {
            AUTO_FREE char *pattern = name_form(folder, search->name, form);
            glob_t found;
            if (glob(pattern, 0, NULL, &found) == 0)
                search->fd = path_open(found.gl_pathv[0]);
            globfree(&found);
        }
    }
}

int file_open_named(const char *name, pid_t pid) {
    struct search search = {name, -ENOENT};
    if (pid)
        process_visit_files(pid, search_mapped, &search);
    if (pid && *name == '/' && search.fd < 0) {
        AUTO_FREE char *root_path = xasprintf("/proc/%d/root", pid);
        AUTO_CLOSE int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        search.fd = path_open_in_root(root, name, OWNER_ANY);
    }
    if (search.fd < 0)
        search.fd = path_open(name);
    if (search.fd >= 0 || strchr(name, '/'))
        return search.fd;

    search_folders(&search, getenv("PATH") ?: "/usr/bin", 0, 1);
    Dl_info libc = {.dli_fname = "/"};
    dladdr(stdin, &libc);
    AUTO_FREE char *folders =
        xasprintf("%.*s:" OTHER_LIBRARY_FOLDERS,
                  (int)(strrchr(libc.dli_fname, '/') - libc.dli_fname), libc.dli_fname);
    search_folders(&search, folders, 1, NAME_FORMS - 1);
    search_folders(&search, folders, 0, 1);
    return search.fd;
}
