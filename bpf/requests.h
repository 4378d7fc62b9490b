/* Programs that are attached to nothing. The daemon and its children run them with
 * BPF_PROG_TEST_RUN, which passes arguments as a raw tracepoint does. None can block. */
#pragma once

#include "bpf/runtimes/hotspot_locks.h"
#include "bpf/sched/waits.h"

#pragma clang diagnostic ignored "-Wunused-parameter" /* BPF_PROG() adds `ctx` */

#define SCAN_MAPPINGS_MAX 1024
#define ERROR_NO_ENTRY (-2)

/* glibc's pthread_mutex_t, as 32-bit words: lock, count, owner, users, kind. */
#define MUTEX_OWNER_OFFSET 8
#define MUTEX_USERS_MAX 65536

char kernel_symbol[KERNEL_SYMBOL_BYTES] SEC(".data.symbol");
struct descriptor_target descriptor_target SEC(".data.descriptor");

/* NULL if the task has gone, and its memory holds something else. */
INLINE struct walk *request_walk(__u64 task_address, __u64 tid) {
    struct task_struct *task = (void *)task_address;
    struct scratch *scratch = scratch_get(SCRATCH_REQUEST);
    if (!scratch || (__u64)BPF_CORE_READ(task, pid) != tid)
        return NULL;
    struct walk *walk = &scratch->walk;
    walk->task = task_address;
    walk->mm = (__u64)BPF_CORE_READ(task, mm);
    walk->process = task_process_hash(task);
    walk->stack.depth = 0;
    registers_assume_64_bit(&walk->saved);
    walk->search.file.prefetch = false;
    walk->from_copy = task_address != bpf_get_current_task();
    return walk->mm ? walk : NULL;
}

INLINE struct walk *request_walk_self(void) {
    return request_walk(bpf_get_current_task(), (__u32)bpf_get_current_pid_tgid());
}

/* Half of the key of the file that the caller has mapped at the address. `shift` is 0 or 32. */
SEC("raw_tp")
int BPF_PROG(lb_file_key, __u64 address, __u64 shift) {
    struct walk *walk = request_walk_self();
    if (!walk || !vma_find(walk, address, &walk->mapping))
        return 0;
    struct vm_area_struct *vma = (void *)walk->search.entry;
    struct file *file = BPF_CORE_READ(vma, vm_file);
    return file ? (int)(file_key(&walk->search.copy, file) >> (shift & 32)) : 0;
}

/* Compare the unwinder's reading of the caller's mappings with the kernel's. */
SEC("raw_tp")
int BPF_PROG(lb_check_walk, __u64 address) {
    struct walk *walk = request_walk_self();
    if (!walk)
        return MAPPING_UNKNOWN;
    int error = vma_find_by_helper(walk, address);
    if (error && error != ERROR_NO_ENTRY)
        return MAPPING_UNKNOWN;
    __u64 expected = walk->search.entry;
    bool agrees = maple_find(walk, address) && walk->search.entry == expected;
    return agrees ? MAPPING_AGREES : MAPPING_DIFFERS;
}

/* Put "function+0x1a/0x80 [module]" in kernel_symbol, from the kernel's own kallsyms, which
 * follow modules and BPF programs as they come and go. */
SEC("raw_tp")
int BPF_PROG(lb_name_address, __u64 address) {
    static const char format[] = "%pS";
    return bpf_snprintf(kernel_symbol, sizeof(kernel_symbol), format, &address, sizeof(address)) >
           0;
}

/* Whether the task is still the main thread of that process, and is in scope. */
SEC("raw_tp")
int BPF_PROG(lb_is_recorded, __u64 address, __u64 tid, __u64 process) {
    struct task_struct *task = (void *)address;
    return (__u64)BPF_CORE_READ(task, pid) == tid && BPF_CORE_READ(task, mm) &&
           task_process_hash(task) == process && address_in_scope(task);
}

INLINE __u64 socket_flags(struct sock *sk, enum target_kind kind) {
    enum request_state state = REQUEST_NONE;
    if (kind == TARGET_TCP)
        state = tcp_request(sk, 0, false).state;
    else if (kind == TARGET_UNIX && BPF_CORE_READ(sk, sk_type) == SOCK_STREAM &&
             unix_server_address((struct unix_sock *)sk))
        state = unix_request(sk, 0, false).state;
    return state == REQUEST_OUTSTANDING ? TARGET_AWAITED
           : state != REQUEST_NONE      ? TARGET_UNANSWERED
                                        : 0;
}

/* Fill in descriptor_target, which the caller has cleared. */
SEC("raw_tp")
int BPF_PROG(lb_descriptor, __u64 address, __u64 tid, __u64 fd) {
    struct task_struct *task = (void *)address;
    struct file *file = (__u64)BPF_CORE_READ(task, pid) == tid ? task_file(task, fd) : NULL;
    struct target *target = &descriptor_target.target;
    if (file && file_type(file) == S_IFSOCK) {
        target_of_socket(target, (__u64)file_socket(file));
        descriptor_target.flags = socket_flags(file_socket(file), target->kind);
        if (target->kind == TARGET_TCP || target->kind == TARGET_TCP_IN)
            descriptor_target.received =
                BPF_CORE_READ((struct tcp_sock *)file_socket(file), bytes_received);
    } else if (file && BPF_CORE_READ(file, f_inode, i_sb, s_magic) == PIPEFS_MAGIC) {
        target->kind = TARGET_PIPE;
        target->number = BPF_CORE_READ(file, f_inode, i_ino);
    }
    return 0;
}

static long scan_mapping(__u32 step, struct walk **context) {
    struct walk *walk = *context;
    if (walk_find_mapping(walk, walk->ip) && walk->mapping.has_file && walk->mapping.file.build)
        runtime_file_store(walk, walk->mapping.file_key,
                           walk->mapping.start - walk->mapping.file_offset);
    walk->ip = walk->search.last + 1;
    return !walk->ip;
}

/* Announce the files that a process has mapped, before their first sample, and note which
 * holds its runtime. */
SEC("raw_tp")
int BPF_PROG(lb_scan_files, __u64 task, __u64 tid) {
    struct walk *walk = request_walk(task, tid);
    if (!walk || controls.distrust_maple_walk)
        return 0;
    walk->ip = 0;
    walk->search.file.prefetch = true;
    bpf_loop(SCAN_MAPPINGS_MAX, scan_mapping, &walk, 0);
    return 0;
}

/* A timed wait for a mutex has the arguments of one for a rwlock, which has zeros in the owner's
 * place. */
INLINE __u32 mutex_owner(struct walk *walk) {
    __u8 flags = futex_flags(&walk->saved);
    bool timed = flags == WAIT_LOCK_LIKE && syscall_argument(&walk->saved, 3);
    if ((flags != WAIT_MUTEX && !timed) ||
        !walk_read(walk, syscall_argument(&walk->saved, 0) + MUTEX_OWNER_OFFSET))
        return 0;
    __u32 owner = walk->word, users = walk->word >> 32;
    return owner < PID_LIMIT && users && users < MUTEX_USERS_MAX ? owner : 0;
}

/* Only what lies in a mapping may be read: a read below a stack would make the stack grow. */
static long check_wanted_range(__u32 step, struct walk **walk) {
    struct memory_copy *copy = memory_copy_get();
    __u64 index = copy ? copy->ranges_copied + step : NEVER;
    OPAQUE(index);
    if (!copy || index >= MEMORY_COPY_RANGES)
        return 1;
    struct mapping *last = &(*walk)->mapping;
    __u64 address = copy->ranges[index].address;
    if ((!step || address < last->start || address >= last->end) &&
        !vma_find(*walk, address, last)) {
        copy->ranges[index].address |= MEMORY_COPY_UNREADABLE;
        last->end = 0;
    }
    return 0;
}

INLINE bool task_has_run(struct task_struct *task, __u64 switches) {
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) ||
           BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw) != switches;
}

/* Walk a sleeper's stack in the copy of its memory, unless the thread has run since the sweep.
 * If that leaves no memory wanted, the result is sent as a sleeper_event. */
SEC("raw_tp")
int BPF_PROG(lb_walk_sleeper, struct task_struct *task, __u64 tid, void *registers,
             __u64 switches) {
    struct memory_copy *copy = memory_copy_get();
    struct walk *walk = request_walk((__u64)task, tid);
    struct scratch *scratch = scratch_get(SCRATCH_REQUEST);
    if (!copy || !walk || !scratch || registers_read(task, registers, &walk->saved) ||
        task_has_run(task, switches))
        return 0;

    walk_run(walk);
    __u32 owner = mutex_owner(walk) ?: hotspot_lock_owner(walk);
    if (copy->range_count == copy->ranges_copied)
        target_take(scratch, (__u64)registers, 0, BPF_CORE_READ(task, __state));
    bpf_loop(copy->range_count - copy->ranges_copied, check_wanted_range, &walk, 0);
    if (copy->range_count == copy->ranges_copied && !task_has_run(task, switches) &&
        !stack_send(walk, walk->process)) {
        scratch->key.stacks.user_stack = walk->stack.hash;
        sleeper_send(scratch, tid, switches, owner, walk->stack.end);
    }
    return 0;
}
