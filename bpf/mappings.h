/* From an address to its mapping and file, by the process's own maple tree. The tree is read
 * without its lock, so the target never waits, and what comes out is checked before it is used.
 * Tables are kept by file: there is no state for a process that could be missing or stale. */
#pragma once

#include "bpf/file_key.h"
#include "bpf/tables.h"

/* lib/maple_tree.c. A node's address carries its type. Its first word is the parent; then come
 * the pivots, each the last address of the slot with its index; then the slots. */
#define MAPLE_TYPE(entry) (((entry) >> 3) & 0xf)
#define MAPLE_NODE(entry) ((entry) & ~0xffULL)
#define MAPLE_LEAF 1
#define MAPLE_RANGE 2
#define MAPLE_ALLOCATION_RANGE 3
#define MAPLE_RANGE_PIVOTS 15
#define MAPLE_ALLOCATION_RANGE_PIVOTS 9
#define MAPLE_HEIGHT_MAX 12

#define PATH_DEPTH_MAX 64
#define ANNOUNCE_AGAIN_NS NS_PER_S

__u32 last_file_id SEC(".data.file_ids");

/* Replace the node in search.entry by its slot for the address, and return the node's type. */
SUBPROGRAM int maple_descend(struct walk *walk, __u64 address) {
    if (!walk)
        return 0;
    struct code_search *search = &walk->search;
    __u64 type = MAPLE_TYPE(search->entry);
    if (bpf_probe_read_kernel(search->node, sizeof(search->node),
                              (void *)MAPLE_NODE(search->entry)))
        return 0;

    __u64 pivots =
        type == MAPLE_ALLOCATION_RANGE ? MAPLE_ALLOCATION_RANGE_PIVOTS : MAPLE_RANGE_PIVOTS;
    __u64 slot = 0;
    for (; slot < pivots; slot++) {
        __u64 pivot = search->node[1 + slot];
        if (!pivot && slot) /* the last slot in use ends where the node does */
            break;
        if (pivot >= address) {
            search->last = pivot;
            break;
        }
    }
    search->entry = search->node[(1 + pivots + slot) % 32];
    return (int)type;
}

/* Leave the address's mapping, or 0 for a gap, in search.entry. */
SUBPROGRAM int maple_find(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    struct mm_struct *mm = (void *)walk->mm;
    walk->search.entry = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
    walk->search.last = NEVER;
    for (int height = 0; height < MAPLE_HEIGHT_MAX; height++) {
        int type = maple_descend(walk, address);
        if (type != MAPLE_RANGE && type != MAPLE_ALLOCATION_RANGE)
            return type == MAPLE_LEAF;
    }
    return false;
}

static long note_vma(__attribute__((unused)) struct task_struct *task, struct vm_area_struct *vma,
                     struct walk **walk) {
    (*walk)->search.entry = (__u64)vma;
    return 0;
}

/* The same by the kernel's helper, which takes the lock and so works once in a sample. */
SUBPROGRAM int kernel_find_vma(struct walk *walk, __u64 address) {
    if (!walk)
        return -1;
    struct walk *context = walk;
    walk->search.entry = 0;
    return (int)bpf_find_vma(bpf_get_current_task_btf(), address, note_vma, &context, 0);
}

/* Leave the address's mapping in search.entry, and its bounds in `ret`. */
INLINE bool mapping_find(struct walk *walk, __u64 address, struct code *ret) {
    if (!controls.distrust_maple_walk) {
        if (!maple_find(walk, address))
            return false;
    } else if (walk->stack.depth || walk->from_snapshot || kernel_find_vma(walk, address)) {
        return false;
    }
    struct vm_area_struct *vma = (void *)walk->search.entry;
    ret->start = BPF_CORE_READ(vma, vm_start);
    ret->end = BPF_CORE_READ(vma, vm_end);
    return address >= ret->start && address < ret->end &&
           (__u64)BPF_CORE_READ(vma, vm_mm) == walk->mm;
}

/* One step from a file towards the process's root. */
static long climb_file_path(__attribute__((unused)) __u32 step, struct walk **walk) {
    struct code_search *search = &(*walk)->search;
    struct dentry *dentry = (void *)search->dentry;
    struct vfsmount *visible = (void *)search->mount;
    if (search->dentry == search->root_dentry && search->mount == search->root_mount)
        return 1;

    if (dentry == BPF_CORE_READ(visible, mnt_root)) {
        __u64 offset = bpf_core_field_offset(struct mount, mnt);
        struct mount *mount = (void *)(search->mount - offset);
        struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
        search->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
        search->mount = (__u64)parent + offset;
        return parent == mount;
    }
    search->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
    return !path_append(&search->file.path, BPF_CORE_READ(dentry, d_name.name)) ||
           search->dentry == (__u64)dentry;
}

/* The path by which the process opened the file. overlayfs maps a file of one of its layers, and
 * since Linux 6.7 f_path is the path in that layer. The bit that marks such a file differs between
 * versions, so what follows the file must also look like a path. */
INLINE struct path *file_user_path(struct file *file) {
    struct backing_file *backing = (void *)file;
    if (bpf_core_field_exists(backing->user_path) &&
        BPF_CORE_READ(file, f_mode) & FMODE_MAYBE_BACKING) {
        struct super_block *mounted = BPF_CORE_READ(backing, user_path.mnt, mnt_sb);
        if (mounted && mounted == BPF_CORE_READ(backing, user_path.dentry, d_sb))
            return __builtin_preserve_access_index(&backing->user_path);
    }
    return __builtin_preserve_access_index(&file->f_path);
}

/* Tell the daemon of the file in walk->code. The path lets it open the file after the process has
 * gone. */
SUBPROGRAM int file_announce(struct walk *walk, __u64 key, __u64 file_address) {
    if (!walk)
        return false;
    struct task_struct *task = (void *)walk->task;
    struct file *file = (void *)file_address;
    struct code_search *search = &walk->search;
    struct file_event *event = &search->file;
    event->type = EVENT_FILE;
    event->id = walk->code.file.id;
    event->key = key;
    event->start = walk->code.start;
    event->end = walk->code.end;
    event->tid = BPF_CORE_READ(task, pid);
    event->pid = BPF_CORE_READ(task, tgid);
    event->parent_pid = BPF_CORE_READ(task, real_parent, tgid);
    event->device = BPF_CORE_READ(file, f_inode, i_sb, s_dev);
    event->path.size = 0;

    struct path *path = file_user_path(file);
    search->dentry = (__u64)BPF_CORE_READ(path, dentry);
    search->mount = (__u64)BPF_CORE_READ(path, mnt);
    search->root_dentry = (__u64)BPF_CORE_READ(task, fs, root.dentry);
    search->root_mount = (__u64)BPF_CORE_READ(task, fs, root.mnt);
    struct walk *context = walk;
    bpf_loop(file ? PATH_DEPTH_MAX : 0, climb_file_path, &context, 0);
    return event_send_with_path(event, &event->path, true);
}

/* Fill in walk->code.file. A file with id 0 could not be kept. */
SUBPROGRAM int file_resolve(struct walk *walk, __u64 key, __u64 file) {
    if (!walk)
        return 0;
    struct file_entry *copy = &walk->code.file;
    struct file_entry *entry = bpf_map_lookup_elem(&files, &key);
    bool prefetch = walk->search.file.prefetch;
    walk->code.file_key = key;
    if (entry) {
        *copy = *entry;
        if (!prefetch && copy->announce_at != NEVER && bpf_ktime_get_ns() >= copy->announce_at) {
            entry->announce_at = bpf_ktime_get_ns() + ANNOUNCE_AGAIN_NS;
            file_announce(walk, key, file);
        }
        return 0;
    }

    /* The first walk that comes to a prefetch file announces it again, which hurries it. */
    struct file_entry added = {
        .announce_at = prefetch ? 0 : bpf_ktime_get_ns() + ANNOUNCE_AGAIN_NS,
        .id = __sync_fetch_and_add(&last_file_id, 1) % FILE_ID_MASK + 1,
        .state = FILE_PENDING,
    };
    if (!bpf_map_update_elem(&files, &key, &added, BPF_NOEXIST)) {
        *copy = added;
        if (file_announce(walk, key, file))
            return 0;
        bpf_map_delete_elem(&files, &key);
    } else if ((entry = bpf_map_lookup_elem(&files, &key))) {
        *copy = *entry;
        return 0;
    } else {
        count_loss(LOSS_FILES_FULL);
    }
    *copy = (struct file_entry){.state = FILE_NO_TABLE};
    return 0;
}

/* The file that a mapping was loaded from, or NULL. Shared memory, huge pages and a mapping of
 * /dev/zero have files too, but hold what the process wrote. Loaders map files privately. */
INLINE struct file *mapping_loaded_file(struct vm_area_struct *vma, __u64 flags) {
    struct file *file = BPF_CORE_READ(vma, vm_file);
    if (!file || flags & (VM_SHARED | VM_HUGETLB) || !BPF_CORE_READ(vma, vm_ops))
        return NULL;
    bool is_shared_memory =
        flags & VM_MAYSHARE && BPF_CORE_READ(file, f_inode, i_sb, s_magic) == TMPFS_MAGIC;
    return is_shared_memory ? NULL : file;
}

/* The same for whatever is mapped at an address. It leaves search.last as it was. */
INLINE struct file *loaded_file_at(struct walk *walk, __u64 address) {
    __u64 last = walk->search.last;
    struct code bounds;
    bool found = mapping_find(walk, address, &bounds);
    walk->search.last = last;
    struct vm_area_struct *vma = (void *)walk->search.entry;
    return found ? mapping_loaded_file(vma, BPF_CORE_READ(vma, vm_flags)) : NULL;
}

/* Some programs copy their text to huge pages, and map those in its place. Describe such a mapping
 * in walk->code as the executable's; false if it is not one. The file comes from a mapping that
 * was left alone, because on overlayfs mm->exe_file is not the file that is mapped. */
INLINE bool moved_text_resolve(struct walk *walk, __u64 address) {
    struct code *code = &walk->code;
    struct mm_struct *mm = (void *)walk->mm;
    __u64 text_end = BPF_CORE_READ(mm, end_code);
    if (address >= text_end)
        return false;
    __u64 text_start = BPF_CORE_READ(mm, start_code);
    if (address < text_start)
        return false;

    /* The last segment has no file if it is all zeroes. */
    struct file *file = loaded_file_at(walk, BPF_CORE_READ(mm, start_data));
    if (!file && code->start > text_start)
        file = loaded_file_at(walk, code->start - 1);
    if (!file)
        return false;
    file_resolve(walk, file_key(file), (__u64)file);

    code->start = code->start > text_start ? code->start : text_start;
    code->end = code->end < text_end ? code->end : text_end;
    code->file_offset = code->file.layout.text_offset + (code->start - text_start);
    if (code->file.state != FILE_LOADED) /* the offset comes with the table */
        code->file.id = 0;
    return code->file.layout.text_offset != TEXT_OFFSET_NONE;
}

SUBPROGRAM int walk_find_code(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    struct code *code = &walk->code;
    bool found = mapping_find(walk, address, code);
    struct vm_area_struct *vma = (void *)walk->search.entry;
    __u64 flags = found ? BPF_CORE_READ(vma, vm_flags) : 0;
    if (!(flags & VM_EXEC)) {
        code->end = 0;
        return false;
    }

    struct mm_struct *mm = (void *)walk->mm;
    struct file *file = mapping_loaded_file(vma, flags);
    if (file) {
        code->file_offset = BPF_CORE_READ(vma, vm_pgoff) << PAGE_SHIFT;
        file_resolve(walk, file_key(file), (__u64)file);
        code->has_file = code->file.state != FILE_JIT;
    } else if (code->start == (__u64)BPF_CORE_READ(mm, context.vdso)) {
        /* A 32-bit process has another vDSO than the one that the daemon reads. */
        code->file_offset = 0;
        code->has_file = !registers_are_32_bit(&walk->saved);
        if (code->has_file)
            file_resolve(walk, FILE_KEY_VDSO, 0);
    } else {
        code->has_file = moved_text_resolve(walk, address);
    }
    return true;
}
