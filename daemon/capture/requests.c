/* Runs the programs of bpf/requests.h. */
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "capture/internal.h"

/* Enough mappings to give the tree three levels. */
#define CHECK_PAGES 600
#define CHECK_STRIDE 7

#define BATCH_RANGES 128
#define BATCH_BYTES (8ULL * MEMORY_COPY_PAGE_BYTES)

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

bool capture_process_is_recorded(struct capture *capture, const struct task_handle *task,
                                 uint64_t process) {
    return request(bpf_program__fd(capture->programs->progs.lb_is_recorded), task->address,
                   task->tid, process, 0);
}

struct descriptor_target capture_describe_descriptor(struct capture *capture,
                                                     const struct task_handle *task, uint32_t fd) {
    struct descriptor_target *found = &capture->programs->data_descriptor->descriptor_target;
    memset(found, 0, sizeof(*found));
    request(capture_fds(capture).descriptor, task->address, task->tid, fd, 0);
    return *found;
}

struct capture_fds capture_fds(const struct capture *capture) {
    return (struct capture_fds){
        .file_key = bpf_program__fd(capture->programs->progs.lb_file_key),
        .descriptor = bpf_program__fd(capture->programs->progs.lb_descriptor),
        .walk_sleeper = bpf_program__fd(capture->programs->progs.lb_walk_sleeper),
        .memory_copy = bpf_map__fd(capture->programs->maps.memory_copies),
    };
}

uint64_t capture_file_key(int file_key_fd, const void *address) {
    /* A program's result has 32 bits. */
    uint64_t high = request(file_key_fd, (uintptr_t)address, 32, 0, 0);
    return high << 32 | request(file_key_fd, (uintptr_t)address, 0, 0, 0);
}

/* Copy some of the ranges that are wanted. They go through a buffer of our own: a child that was
 * abandoned in the read must not write to the copy of the one that took its place. */
static void copy_ranges(struct memory_copy *copy, pid_t tid) {
    uint8_t buffer[BATCH_BYTES];
    struct iovec local = {buffer, 0}, remote[BATCH_RANGES];
    struct memory_range *first = copy->ranges + copy->ranges_copied;
    size_t count = 0, most = MIN(copy->range_count - copy->ranges_copied, BATCH_RANGES);
    for (; count < most && !(first[count].address & MEMORY_COPY_UNREADABLE) &&
           local.iov_len + first[count].bytes <= sizeof(buffer);
         count++) {
        remote[count] = (struct iovec){(void *)first[count].address, first[count].bytes};
        local.iov_len += first[count].bytes;
    }
    /* It stops at the first range that it cannot read. */
    ssize_t left = count ? process_vm_readv(tid, &local, 1, remote, count, 0) : 0;
    size_t done = 0;
    for (const uint8_t *from = buffer; done < count && left >= first[done].bytes; done++) {
        memcpy(copy->bytes + first[done].at, from, first[done].bytes);
        from += first[done].bytes;
        left -= first[done].bytes;
    }
    if (done < count || !count)
        first[done++].address |= MEMORY_COPY_UNREADABLE;
    copy->ranges_copied += done;
}

int capture_read_sleepers(const struct capture_fds *fds, const struct sleeper *sleepers,
                          size_t count) {
    CLEANUP(mapped_close) struct mapped mapped = {0};
    int r = mapped_open(fds->memory_copy, 0, sizeof(struct memory_copy), &mapped);
    if (r < 0)
        return r;
    struct memory_copy *copy = mapped.memory;
    for (const struct sleeper *sleeper = sleepers; sleeper < sleepers + count; sleeper++) {
        for (copy->range_count = copy->ranges_copied = copy->bytes_used = 0;;) {
            request(fds->walk_sleeper, sleeper->task.address, sleeper->task.tid, sleeper->registers,
                    sleeper->switches);
            if (copy->ranges_copied >= copy->range_count)
                break;
            while (copy->ranges_copied < copy->range_count)
                copy_ranges(copy, (pid_t)sleeper->task.tid);
        }
        copy->sleepers_done++;
    }
    return 0;
}

size_t capture_take_sleepers_done(struct capture *capture) {
    struct memory_copy *copy = capture->memory_copy.memory;
    return __atomic_exchange_n(&copy->sleepers_done, 0, __ATOMIC_RELAXED);
}
