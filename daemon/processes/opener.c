#include "processes/opener.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "index/paths.h"

enum root {
    ROOT_THREAD,
    ROOT_PARENT,
    ROOT_OURS,
    ROOT_COUNT,
};

struct opener {
    const struct image_mapping *mapping;
    const struct images_options *options;
    pid_t tid;             /* the thread that saw the mapping, or another that outlives it */
    int roots[ROOT_COUNT]; /* -1 if the process has gone */
    uid_t owner;           /* of the file */
};

static int root_open(pid_t pid) {
    AUTO_FREE char *path = xasprintf("/proc/%d/root", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* The /proc entry of a thread that has exited has no root, so try the process's other threads. */
static int live_root_open(const struct image_mapping *mapping, pid_t *ret_tid) {
    int fd = root_open(*ret_tid = mapping->tid);
    if (fd >= 0)
        return fd;
    AUTO_FREE char *path = xasprintf("/proc/%d/task", mapping->pid);
    DIR *threads = opendir(path);
    if (!threads)
        return -1;
    for (struct dirent *thread; fd < 0 && (thread = readdir(threads));)
        fd = root_open(*ret_tid = atoi(thread->d_name));
    closedir(threads);
    return fd;
}

/* The descriptor if it is the mapped file's; otherwise it is closed. */
static int file_confirm(const struct opener *opener, int candidate_fd) {
    AUTO_CLOSE int fd = candidate_fd;
    void *page = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return -1;
    uint64_t key = opener->options->key_at(opener->options->key_fd, page);
    munmap(page, 1);
    return key == opener->mapping->key ? MOVE_FD(fd) : -1;
}

static int link_open(const struct opener *opener, const char *link) {
    AUTO_CLOSE int path_fd = open(link, O_PATH | O_CLOEXEC);
    return file_confirm(opener, path_reopen(path_fd, OWNER_ANY));
}

static int file_open(const struct opener *opener) {
    const struct image_mapping *mapping = opener->mapping;
    AUTO_FREE char *link = xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, opener->tid,
                                     mapping->start, mapping->end);
    int fd = link_open(opener, link);
    for (int root = 0; root < ROOT_COUNT && fd < 0; root++)
        fd = file_confirm(opener, path_open_in_root(opener->roots[root], mapping->path, OWNER_ANY));
    if (fd >= 0)
        return fd;
    /* A deleted program whose mapping has been split since it was seen. */
    AUTO_FREE char *program = xasprintf("/proc/%d/exe", opener->tid);
    return link_open(opener, program);
}

/* Every 64-bit process has the same vDSO as ours. Its section headers come last. */
static int vdso_open(void) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (!header ||
        io_write_all(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) < 0)
        return -1;
    return MOVE_FD(fd);
}

static bool file_lacks_elf_magic(int fd) {
    char magic[SELFMAG] = {0};
    return pread(fd, magic, SELFMAG, 0) >= 0 && memcmp(magic, ELFMAG, SELFMAG) != 0;
}

static int debug_file_open(void *context, const struct debug_query *query) {
    const struct opener *opener = context;
    unsigned root = query->candidate / DEBUG_PATH_COUNT;
    if (root >= ROOT_COUNT)
        return -ERANGE;
    AUTO_FREE char *path = debug_path(query->candidate % DEBUG_PATH_COUNT, DEBUG_DIRECTORY,
                                      opener->mapping->path, query);
    return path ? path_open_in_root(opener->roots[root], path, opener->owner) : -ENOENT;
}

int opener_index(const struct image_mapping *mapping, const struct images_options *options,
                 const char *const *arguments, int output_fd) {
    pid_t tid;
    AUTO_CLOSE int thread_root = live_root_open(mapping, &tid);
    AUTO_CLOSE int parent_root = root_open(mapping->parent_pid);
    AUTO_CLOSE int our_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct opener opener = {mapping, options, tid, {thread_root, parent_root, our_root}, 0};

    AUTO_CLOSE int fd = mapping->vdso ? vdso_open() : file_open(&opener);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return OPENER_UNREACHABLE;
    opener.owner = status.st_uid;
    if (file_lacks_elf_magic(fd))
        return OPENER_NOT_ELF;

    int error = job_run(&(struct job){
        .arguments = arguments,
        .file_fd = fd,
        .request_fd = -1,
        .output_fd = output_fd,
        .open_debug_file = debug_file_open,
        .context = &opener,
    });
    /* If the file was rewritten meanwhile, the index does not match its key. */
    if (!mapping->vdso && (fd = file_confirm(&opener, fd)) < 0)
        return OPENER_UNREACHABLE;
    return error;
}
