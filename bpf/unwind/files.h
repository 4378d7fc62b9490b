/* The executable files that walks have met. A new one gets an id, and is announced to the daemon,
 * which loads its unwind table. */
#pragma once

#include "bpf/base/events.h"
#include "bpf/unwind/state.h"

#define PATH_DEPTH_MAX 64
#define ANNOUNCE_AGAIN_NS NS_PER_S

__u32 last_file_id SEC(".data.file_ids");

DEFINE_MAP(files, BPF_MAP_TYPE_HASH, __u64, struct file_entry, FILES_MAX, 0);

/* One step from a file towards the process's root. */
static long file_path_step(__attribute__((unused)) __u32 step, struct walk **walk) {
    struct mapping_search *search = &(*walk)->search;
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

/* Add to search.file.path the folders from a struct path up to the root of walk->task. */
INLINE void file_path_append(struct walk *walk, struct path *path) {
    struct task_struct *task = (void *)walk->task;
    struct mapping_search *search = &walk->search;
    search->dentry = (__u64)BPF_CORE_READ(path, dentry);
    search->mount = (__u64)BPF_CORE_READ(path, mnt);
    search->root_dentry = (__u64)BPF_CORE_READ(task, fs, root.dentry);
    search->root_mount = (__u64)BPF_CORE_READ(task, fs, root.mnt);
    struct walk *context = walk;
    bpf_loop(PATH_DEPTH_MAX, file_path_step, &context, 0);
}

/* Tell the daemon of the file in walk->mapping. The path lets it open the file after the process
 * has gone. */
SUBPROGRAM int file_announce(struct walk *walk, __u64 key, __u64 file_address) {
    if (!walk)
        return false;
    struct task_struct *task = (void *)walk->task;
    struct file *file = (void *)file_address;
    struct file_event *event = &walk->search.file;
    event->type = EVENT_FILE;
    event->id = walk->mapping.file.id;
    event->key = key;
    event->start = walk->mapping.start;
    event->end = walk->mapping.end;
    event->tid = BPF_CORE_READ(task, pid);
    event->pid = BPF_CORE_READ(task, tgid);
    event->parent_pid = BPF_CORE_READ(task, real_parent, tgid);
    event->device = BPF_CORE_READ(file, f_inode, i_sb, s_dev);
    event->path.size = 0;
    if (file)
        file_path_append(walk, file_user_path(file));
    return event_send_with_path(event, &event->path, true);
}

/* Fill in walk->mapping.file. Its id is 0 if the file could not be added. */
SUBPROGRAM int file_resolve(struct walk *walk, __u64 key, __u64 file) {
    if (!walk)
        return 0;
    struct file_entry *copy = &walk->mapping.file;
    struct file_entry *entry = bpf_map_lookup_elem(&files, &key);
    bool prefetch = walk->search.file.prefetch;
    walk->mapping.file_key = key;
    if (entry) {
        *copy = *entry;
        if (!prefetch && copy->announce_at != NEVER && bpf_ktime_get_ns() >= copy->announce_at) {
            entry->announce_at = bpf_ktime_get_ns() + ANNOUNCE_AGAIN_NS;
            file_announce(walk, key, file);
        }
        return 0;
    }

    /* The first walk that needs a prefetched file announces it again, which raises its priority. */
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
