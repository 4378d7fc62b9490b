/* Runs the programs of bpf/requests.h. */
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "capture/internal.h"

/* Enough mappings to give the tree three levels. */
#define CHECK_PAGES 600
#define CHECK_STRIDE 7

/* The program's result, or 0 if it could not be run. */
static uint32_t request(int program_fd, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    uint64_t arguments[] = {a, b, c, d};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
    return bpf_prog_test_run_opts(program_fd, &run) == 0 ? run.retval : 0;
}

bool mapping_walk_agrees(struct capture *capture) {
    size_t page = getpagesize();
    char *area = mmap(NULL, CHECK_PAGES * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return false;
    for (size_t i = 0; i < CHECK_PAGES; i += 2)
        mprotect(area + i * page, page, PROT_READ);

    int program = bpf_program__fd(capture->programs->progs.lb_check_walk);
    const void *others[] = {NULL, mapping_walk_agrees, mmap, capture, &page};
    unsigned results = 0;
    for (size_t i = 0; i < LENGTH(others); i++)
        results |= 1U << request(program, (uintptr_t)others[i], 0, 0, 0);
    for (size_t i = 0; i < CHECK_PAGES; i += CHECK_STRIDE)
        results |= 1U << request(program, (uintptr_t)(area + i * page), 0, 0, 0);
    munmap(area, CHECK_PAGES * page);
    return (results & ~(1U << MAPPING_UNKNOWN)) == 1U << MAPPING_AGREES;
}

void capture_scan_files(struct capture *capture, const struct task_handle *task) {
    request(bpf_program__fd(capture->programs->progs.lb_scan_files), task->address, task->tid, 0,
            0);
}

const char *capture_name_address(struct capture *capture, uint64_t address) {
    if (!request(bpf_program__fd(capture->programs->progs.lb_name_address), address, 0, 0, 0))
        return "0x";
    return capture->programs->data_symbol->kernel_symbol;
}

struct capture_fds capture_fds(const struct capture *capture) {
    return (struct capture_fds){
        .file_key = bpf_program__fd(capture->programs->progs.lb_file_key),
        .walk_sleeper = bpf_program__fd(capture->programs->progs.lb_walk_sleeper),
        .snapshot = bpf_map__fd(capture->programs->maps.snapshots),
    };
}

uint64_t capture_file_key(int file_key_fd, const void *address) {
    /* A program's result has 32 bits. */
    uint64_t high = request(file_key_fd, (uintptr_t)address, 32, 0, 0);
    return high << 32 | request(file_key_fd, (uintptr_t)address, 0, 0, 0);
}

/* The page goes through a buffer of our own: a child that was abandoned in the read must not
 * write to the snapshot of the one that took its place. */
static void snapshot_copy_page(struct snapshot *snapshot, pid_t tid) {
    size_t index = snapshot->pages_copied % SNAPSHOT_PAGES;
    uint64_t address = snapshot->addresses[index];
    uint8_t page[SNAPSHOT_PAGE_BYTES];
    struct iovec local = {page, sizeof(page)}, remote = {(void *)address, sizeof(page)};
    bool copied = !(address & SNAPSHOT_UNREADABLE) &&
                  process_vm_readv(tid, &local, 1, &remote, 1, 0) == sizeof(page);
    snapshot->pages_copied++;
    if (copied)
        memcpy(snapshot->pages[index], page, sizeof(page));
    snapshot->addresses[index] = address | (copied ? 0 : SNAPSHOT_UNREADABLE);
}

int capture_read_sleepers(const struct capture_fds *fds, const struct sleeper *sleepers,
                          size_t count) {
    CLEANUP(mapped_close) struct mapped mapped = {0};
    int r = mapped_open(fds->snapshot, 0, sizeof(struct snapshot), &mapped);
    if (r < 0)
        return r;
    struct snapshot *snapshot = mapped.memory;
    for (const struct sleeper *sleeper = sleepers; sleeper < sleepers + count; sleeper++) {
        for (snapshot->page_count = snapshot->pages_copied = 0;;) {
            request(fds->walk_sleeper, sleeper->task.address, sleeper->task.tid, sleeper->registers,
                    sleeper->switches);
            if (snapshot->pages_copied >= snapshot->page_count)
                break;
            while (snapshot->pages_copied < snapshot->page_count)
                snapshot_copy_page(snapshot, (pid_t)sleeper->task.tid);
        }
        snapshot->sleepers_done++;
    }
    return 0;
}

size_t capture_take_sleepers_done(struct capture *capture) {
    struct snapshot *snapshot = capture->snapshot.memory;
    return __atomic_exchange_n(&snapshot->sleepers_done, 0, __ATOMIC_RELAXED);
}
