/* From an address to its mapping and file, by the process's own maple tree. The tree is read
 * without its lock, so the target never waits, and what comes out is checked before it is used.
 * Tables are kept by file: there is no state for a process that could be missing. */
#pragma once

#include "bpf/unwind/file_key.h"
#include "bpf/unwind/files.h"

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

/* A number that changes with the process's mappings and with the daemon's entries in `files`. It
 * also changes every 4 s, since a file can be rewritten while it stays mapped. It is 0 on a kernel
 * that does not count a process's changes: one before 6.4, or without CONFIG_PER_VMA_LOCK. */
INLINE __u64 mappings_version(const struct walk *walk) {
    struct mm_struct *mm = (void *)walk->mm;
    __u32 changes;
    if (controls.distrust_maple_walk)
        return 0;
    if (bpf_core_field_exists(mm->mm_lock_seq))
        changes = BPF_CORE_READ(mm, mm_lock_seq.sequence);
    else if (bpf_core_field_exists(struct mm_struct___before_6_14, mm_lock_seq))
        changes = BPF_CORE_READ((struct mm_struct___before_6_14 *)mm, mm_lock_seq);
    else
        return 0;
    __u64 process = hash_mix(hash_mix(walk->process, walk->mm), ticks_ns() >> 32);
    return hash_mix(process, (__u64)controls.files_version << 32 | changes);
}

/* Replace the node in search.entry by its slot for the address, and return the node's type. */
SUBPROGRAM int maple_descend(struct walk *walk, __u64 address) {
    if (!walk)
        return 0;
    struct mapping_search *search = &walk->search;
    __u64 type = MAPLE_TYPE(search->entry);
    if (bpf_probe_read_kernel(&search->copy, sizeof(search->copy),
                              (void *)MAPLE_NODE(search->entry)))
        return 0;

    __u64 pivots =
        type == MAPLE_ALLOCATION_RANGE ? MAPLE_ALLOCATION_RANGE_PIVOTS : MAPLE_RANGE_PIVOTS;
    __u64 slot = 0;
    for (; slot < pivots; slot++) {
        __u64 pivot = search->copy.words[1 + slot];
        if (!pivot && slot) /* the last slot in use ends where the node does */
            break;
        if (pivot >= address) {
            search->last = pivot;
            break;
        }
    }
    search->entry = search->copy.words[(1 + pivots + slot) % 32];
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
SUBPROGRAM int vma_find_by_helper(struct walk *walk, __u64 address) {
    if (!walk)
        return -1;
    struct walk *context = walk;
    walk->search.entry = 0;
    return (int)bpf_find_vma(bpf_get_current_task_btf(), address, note_vma, &context, 0);
}

/* A member of the mapping that vma_find() has just found. The variable keeps the compiler from
 * taking `walk` for a structure of the kernel's. */
#define VMA(walk, field)                                             \
    ({                                                               \
        struct vm_area_struct *found = (void *)(walk)->search.entry; \
        COPIED(&(walk)->search.copy, found, field);                  \
    })

/* Leave the address's mapping in search.entry, and its bounds in `ret`. */
INLINE bool vma_find(struct walk *walk, __u64 address, struct mapping *ret) {
    if (!controls.distrust_maple_walk) {
        if (!maple_find(walk, address))
            return false;
    } else if (walk->stack.depth || walk->from_copy || vma_find_by_helper(walk, address)) {
        return false;
    }
    struct vm_area_struct *vma = (void *)walk->search.entry;
    COPY_START(&walk->search.copy, vma);
    ret->start = VMA(walk, vm_start);
    ret->end = VMA(walk, vm_end);
    return address >= ret->start && address < ret->end && (__u64)VMA(walk, vm_mm) == walk->mm;
}

/* The file that a mapping was loaded from, or NULL. Shared memory, huge pages and a mapping of
 * /dev/zero have files too, but hold what the process wrote. Loaders map files privately. */
INLINE struct file *vma_loaded_file(struct walk *walk) {
    struct file *file = VMA(walk, vm_file);
    __u64 flags = VMA(walk, vm_flags);
    if (!file || flags & (VM_SHARED | VM_HUGETLB) || !VMA(walk, vm_ops))
        return NULL;
    bool is_shared_memory =
        flags & VM_MAYSHARE && BPF_CORE_READ(file, f_inode, i_sb, s_magic) == TMPFS_MAGIC;
    return is_shared_memory ? NULL : file;
}

/* The same for whatever is mapped at an address. It leaves search.last as it was. */
INLINE struct file *loaded_file_at(struct walk *walk, __u64 address) {
    __u64 last = walk->search.last;
    struct mapping bounds;
    bool found = vma_find(walk, address, &bounds);
    walk->search.last = last;
    return found ? vma_loaded_file(walk) : NULL;
}

/* Some programs copy their text to huge pages, and map those in its place. Describe such a mapping
 * in walk->mapping as the executable's; false if it is not one. The file comes from a mapping that
 * was left alone, because on overlayfs mm->exe_file is not the file that is mapped. */
INLINE bool moved_text_resolve(struct walk *walk, __u64 address) {
    struct mapping *mapping = &walk->mapping;
    struct mm_struct *mm = (void *)walk->mm;
    __u64 text_end = BPF_CORE_READ(mm, end_code);
    if (address >= text_end)
        return false;
    __u64 text_start = BPF_CORE_READ(mm, start_code);
    if (address < text_start)
        return false;

    /* The last segment has no file if it is all zeroes. */
    struct file *file = loaded_file_at(walk, BPF_CORE_READ(mm, start_data));
    if (!file && mapping->start > text_start)
        file = loaded_file_at(walk, mapping->start - 1);
    if (!file)
        return false;
    file_resolve(walk, file_key(&walk->search.copy, file), (__u64)file);

    mapping->start = mapping->start > text_start ? mapping->start : text_start;
    mapping->end = mapping->end < text_end ? mapping->end : text_end;
    mapping->file_offset = mapping->file.layout.text_offset + (mapping->start - text_start);
    if (mapping->file.state != FILE_LOADED) /* the offset comes with the table */
        mapping->file.id = 0;
    return mapping->file.layout.text_offset != TEXT_OFFSET_NONE;
}

/* Describe the executable mapping at an address in walk->mapping. */
SUBPROGRAM int walk_find_mapping(struct walk *walk, __u64 address) {
    if (!walk)
        return false;
    struct mapping *mapping = &walk->mapping;
    if (!vma_find(walk, address, mapping) || !(VMA(walk, vm_flags) & VM_EXEC)) {
        mapping->end = 0;
        return false;
    }

    struct mm_struct *mm = (void *)walk->mm;
    struct file *file = vma_loaded_file(walk);
    mapping->is_shared = VMA(walk, vm_flags) & VM_SHARED;
    if (file) {
        mapping->file_offset = VMA(walk, vm_pgoff) << PAGE_SHIFT;
        file_resolve(walk, file_key(&walk->search.copy, file), (__u64)file);
        mapping->has_file = mapping->file.state != FILE_JIT;
    } else if (mapping->start == (__u64)BPF_CORE_READ(mm, context.vdso)) {
        /* A 32-bit process has another vDSO than the one that the daemon reads. */
        mapping->file_offset = 0;
        mapping->has_file = !registers_are_32_bit(&walk->saved);
        if (mapping->has_file)
            file_resolve(walk, FILE_KEY_VDSO, 0);
    } else {
        mapping->has_file = moved_text_resolve(walk, address);
    }
    return true;
}
