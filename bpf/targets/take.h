/* Finds what a thread waits on, from its system call's arguments, and returns the hash of that.
 * The thread has just resumed, or is still asleep. The daemon is sent the targets that it has not
 * seen, and keeps only those that fit the wait's reason. */
#pragma once

#include "bpf/targets/futex.h"
#include "bpf/targets/polls.h"

/* Words below the saved registers, among which a fault's struct vm_fault lies. */
#define FAULT_SEARCH_WORDS 128
/* A futex so close above the stack pointer is the thread's own place to park. */
#define PARKING_BYTES 1024
#define NAME_WORDS 32
/* A file's path is read again after 2^36 ns, about a minute, since a folder can be renamed. */
#define PATH_LIFE_SHIFT 36

/* Files */

INLINE void target_set_path(struct scratch *scratch, enum target_kind kind, struct path *path) {
    struct target *target = &scratch->target.event.target;
    struct task_struct *task = (void *)scratch->walk.task;
    struct dentry *dentry = BPF_CORE_READ(path, dentry), *folder = BPF_CORE_READ(dentry, d_parent);
    scratch->target.base = (__u64)path;
    target->kind = kind;
    target->identity[0] = (__u64)BPF_CORE_READ(path, mnt);
    target->identity[1] = (__u64)BPF_CORE_READ(task, fs, root.dentry);
    /* The kernel's hash of a name includes the address of its folder. */
    target->identity[2] = BPF_CORE_READ(dentry, d_name.hash_len);
    target->identity[3] = BPF_CORE_READ(folder, d_name.hash_len);
    target->identity[4] = (__u64)dentry;
    target->identity[5] = ticks_ns() >> PATH_LIFE_SHIFT;
}

/* With `in_poll`, only a socket or a pipe. */
SUBPROGRAM int target_of_file(struct scratch *scratch, __u64 address, __u32 in_poll) {
    struct file *file = (void *)address;
    if (!scratch || !file)
        return 0;
    struct target *target = &scratch->target.event.target;
    __u32 type = file_type(file);
    __u64 magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);
    if (type == S_IFSOCK) {
        target_of_socket(target, (__u64)file_socket(file));
    } else if (magic == PIPEFS_MAGIC) {
        target->kind = TARGET_PIPE;
        target->number = BPF_CORE_READ(file, f_inode, i_ino);
    } else if (in_poll ? type == S_IFIFO : magic != ANON_INODE_FS_MAGIC) {
        target_set_path(scratch, TARGET_FILE, file_user_path(file));
    }
    return 0;
}

/* A call that is looking up a path, such as open() or stat(). */
SUBPROGRAM int target_of_lookup(struct scratch *scratch) {
    if (!scratch)
        return 0;
    struct task_struct *task = (void *)scratch->walk.task;
    struct nameidata *lookup = BPF_CORE_READ(task, nameidata);
    const char *name = lookup ? BPF_CORE_READ(lookup, name, name) : NULL;
    if (!name)
        return 0;
    struct target *target = &scratch->target.event.target;
    bool is_absolute = (char)kernel_word((__u64)name) == '/';
    int folder_fd = BPF_CORE_READ(lookup, dfd);
    struct fs_struct *fs = BPF_CORE_READ(task, fs);
    struct path *from = __builtin_preserve_access_index(&fs->root);
    if (!is_absolute && folder_fd == AT_FDCWD)
        from = __builtin_preserve_access_index(&fs->pwd);
    else if (!is_absolute)
        from = file_user_path(task_file(task, folder_fd));
    target_set_path(scratch, TARGET_FILE, from);

    struct reversed_path *path = &scratch->walk.search.file.path;
    __u32 *words = (__u32 *)path->components;
    for (int i = 0; i < 2 * NAME_WORDS; i++)
        ((volatile __u32 *)words)[i] = 0;
    path_append(path, name + is_absolute);
    for (int i = 0; i < 2 * NAME_WORDS; i++)
        target->identity[6] = hash_mix(target->identity[6], words[i]);
    return 0;
}

/* A call that moves data from one descriptor to another waits for the file if it sleeps
 * uninterruptibly, and else for the socket or pipe. Of two of a sort, neither can be blamed. */
INLINE void target_of_transfer(struct scratch *scratch, __u32 one_fd, __u32 other_fd) {
    struct task_struct *task = (void *)scratch->walk.task;
    struct file *one = task_file(task, one_fd), *other = task_file(task, other_fd);
    __u32 one_type = file_type(one), other_type = file_type(other);
    bool one_streams = one_type == S_IFSOCK || one_type == S_IFIFO;
    if (one_streams != (other_type == S_IFSOCK || other_type == S_IFIFO))
        target_of_file(scratch, (__u64)(one_streams == !scratch->target.is_for_disk ? one : other),
                       false);
}

/* Until a Unix socket is connected, only the call's argument names its server. */
SUBPROGRAM int target_of_unix_connect(struct scratch *scratch) {
    if (!scratch)
        return 0;
    struct walk *walk = &scratch->walk;
    struct target_search *search = &scratch->target;
    __u64 address = syscall_argument(&walk->saved, 1), skew = address % 8;
    __u32 size = syscall_argument(&walk->saved, 2);
    for (__u64 i = 0; i < sizeof(search->words) / 8 && 8 * i < skew + size; i++) {
        if (!walk_read(walk, address - skew + 8 * i))
            return 0;
        search->words[i] = walk->word;
    }
    if ((__u16)kernel_word(address_of(search->words) + skew) == AF_UNIX)
        target_set_unix_name(&search->event.target, address_of(search->words) + skew, size);
    return 0;
}

/* Memory */

/* The saved registers lack the address, and so the kernel stack is searched for the structure that
 * has it twice, exact and rounded, beside a mapping of this process that holds it. */
static long fault_search_step(__u32 step, struct scratch **context) {
    struct scratch *scratch = *context;
    struct vm_fault *fault = (void *)(scratch->target.registers - 8ULL * step);
    __u64 page = BPF_CORE_READ(fault, address);
    if (!page || page != BPF_CORE_READ(fault, real_address) >> PAGE_SHIFT << PAGE_SHIFT)
        return 0;
    struct vm_area_struct *vma = BPF_CORE_READ(fault, vma);
    if ((__u64)BPF_CORE_READ(vma, vm_mm) != scratch->walk.mm ||
        page < BPF_CORE_READ(vma, vm_start) || page >= BPF_CORE_READ(vma, vm_end))
        return 0;
    struct file *file = BPF_CORE_READ(vma, vm_file);
    if (file)
        target_set_path(scratch, TARGET_FAULT, file_user_path(file));
    return 1;
}

SUBPROGRAM int target_of_mapping(struct scratch *scratch, __u64 address) {
    struct mapping bounds;
    if (scratch && vma_find(&scratch->walk, address, &bounds))
        target_of_file(scratch, (__u64)VMA(&scratch->walk, vm_file), false);
    return 0;
}

/* Most of a file's zeroed variables are in an anonymous mapping, right after its last. */
SUBPROGRAM int target_of_futex(struct scratch *scratch) {
    if (!scratch)
        return 0;
    struct walk *walk = &scratch->walk;
    struct target *target = &scratch->target.event.target;
    __u64 address = syscall_argument(&walk->saved, 0);
    if (!futex_flags(&walk->saved) && address - walk->saved.sp < PARKING_BYTES)
        return 0;
    target->kind = TARGET_FUTEX;
    target->number = address;
    struct mapping *mapping = &walk->mapping;
    if (!vma_find(walk, address, mapping) ||
        (!VMA(walk, vm_file) && !vma_find(walk, mapping->start - 1, mapping)))
        return 0;
    struct file *file = vma_loaded_file(walk);
    __u64 offset = (VMA(walk, vm_pgoff) << PAGE_SHIFT) + address - mapping->start;
    if (!file || offset >> FRAME_OFFSET_BITS)
        return 0;
    __u64 key = file_key(&walk->search.copy, file);
    const struct file_entry *entry = bpf_map_lookup_elem(&files, &key);
    if (entry)
        target->place = (__u64)entry->id << FRAME_OFFSET_BITS | offset;
    return 0;
}

/* Returns whether the call is a poll. */
SUBPROGRAM int target_of_poll(struct scratch *scratch, __u64 waited_ns) {
    if (!scratch)
        return false;
    struct poll_search *poll = &scratch->target.poll;
    poll_search_begin(poll, waited_ns);
    switch (scratch->walk.saved.syscall) {
    case __NR_poll:
    case __NR_ppoll:
        poll_search_pollfds(scratch);
        break;
    case __NR_select:
    case __NR_pselect6:
        poll_search_fd_sets(scratch);
        break;
    case __NR_epoll_wait:
    case __NR_epoll_pwait:
    case __NR_epoll_pwait2:
        poll_search_epoll(scratch, !waited_ns || waited_ns >= WAIT_THRESHOLD_NS);
        break;
    default:
        return false;
    }
    scratch->target.result = poll_search_end(poll);
    target_of_file(scratch, poll->best.file, true);
    return true;
}

/* Of any other wait. */
SUBPROGRAM int target_of_call(struct scratch *scratch) {
    if (!scratch)
        return 0;
    const struct saved_registers *saved = &scratch->walk.saved;
    __u64 first = syscall_argument(saved, 0);
    struct scratch *context = scratch;
    switch (saved->syscall) {
    case ~0ULL:
        bpf_loop(FAULT_SEARCH_WORDS, fault_search_step, &context, 0);
        break;
    case __NR_futex:
        target_of_futex(scratch);
        break;
    case __NR_msync:
        target_of_mapping(scratch, first);
        break;
    case __NR_sendfile:
        target_of_transfer(scratch, first, syscall_argument(saved, 1));
        break;
    case __NR_splice:
        target_of_transfer(scratch, first, syscall_argument(saved, 2));
        break;
    // clang-format off
    case __NR_read: case __NR_readv: case __NR_pread64: case __NR_preadv: case __NR_preadv2:
    case __NR_write: case __NR_writev: case __NR_pwrite64: case __NR_pwritev: case __NR_pwritev2:
    case __NR_recvfrom: case __NR_recvmsg: case __NR_recvmmsg: case __NR_accept: case __NR_accept4:
    case __NR_sendto: case __NR_sendmsg: case __NR_sendmmsg: case __NR_connect:
    case __NR_fsync: case __NR_fdatasync: case __NR_sync_file_range: case __NR_syncfs:
    case __NR_flock: case __NR_fcntl: case __NR_fallocate: case __NR_ftruncate: case __NR_fstat:
    case __NR_getdents64: case __NR_readahead: case __NR_fadvise64: case __NR_vmsplice:
        // clang-format on
        target_of_file(scratch, (__u64)task_file((void *)scratch->walk.task, first), false);
        if (saved->syscall == __NR_connect && !scratch->target.event.target.kind)
            target_of_unix_connect(scratch);
        break;
    default:
        target_of_lookup(scratch);
    }
    return 0;
}

SUBPROGRAM int target_send(struct scratch *scratch) {
    if (!scratch)
        return 0;
    struct target_search *search = &scratch->target;
    struct target_event *event = &search->event;
    __u64 hash = 0;
    for (unsigned i = 0; i < sizeof(event->target) / 8; i++)
        hash = hash_mix(hash, ((const __u64 *)&event->target)[i]);
    event->hash = TARGET_HASH(hash_finish(hash));
    search->result |= event->hash;
    __u64 *slot = seen_slot(event->hash);
    if (!slot || *slot == event->hash)
        return 0;
    event->type = EVENT_TARGET;
    event->path.size = 0;
    if (search->base) {
        file_path_append(&scratch->walk, (void *)search->base);
        bpf_probe_read_kernel(&event->path, sizeof(event->path), &scratch->walk.search.file.path);
    }
    if (event_send_with_path(event, &event->path, false))
        *slot = event->hash;
    return 0;
}

/* Leave the hash in scratch->target.result. The walk is prepared, and `registers` is the address of
 * its saved ones. `waited_ns` is 0 for a wait that has not ended. */
INLINE void target_take(struct scratch *scratch, __u64 registers, __u64 waited_ns,
                        __u32 sleep_state) {
    struct target_search *search = &scratch->target;
    search->result = search->base = 0;
    search->registers = registers;
    search->is_for_disk = sleep_state & TASK_UNINTERRUPTIBLE;
    __builtin_memset(&search->event.target, 0, sizeof(search->event.target));
    scratch->walk.search.file.path.size = 0;
    if (!registers_are_32_bit(&scratch->walk.saved) && !target_of_poll(scratch, waited_ns))
        target_of_call(scratch);
    if (search->event.target.kind)
        target_send(scratch);
}

/* After target_take(): the socket that a poll waited for, if something else ended it; or 0. */
SUBPROGRAM __u64 target_unanswered_socket(struct scratch *scratch) {
    if (!scratch || !(scratch->target.result & TARGET_UNANSWERED))
        return 0;
    return (__u64)file_socket((void *)scratch->target.poll.best.file);
}
