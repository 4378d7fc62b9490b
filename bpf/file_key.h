/* The key by which the programs and the daemon know a file. */
#pragma once

#include "bpf/maps.h"

/* Inode numbers are reused at once and files are rewritten in place, so the key takes in whatever
 * changes with the content. */
INLINE __u64 file_key(struct file *file) {
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    __u64 key = hash_mix(BPF_CORE_READ(inode, i_sb, s_dev), 0);
    key = hash_mix(key, BPF_CORE_READ(inode, i_ino));
    key = hash_mix(key, BPF_CORE_READ(inode, i_generation));
    key = hash_mix(key, BPF_CORE_READ(inode, i_size));

    struct timespec64 *mtime;
    struct inode___before_6_11 *older = (void *)inode;
    if (bpf_core_field_exists(inode->i_mtime_sec))
        return hash_finish(hash_mix(hash_mix(key, BPF_CORE_READ(inode, i_mtime_sec)),
                                    BPF_CORE_READ(inode, i_mtime_nsec)));
    if (bpf_core_field_exists(older->__i_mtime))
        mtime = __builtin_preserve_access_index(&older->__i_mtime);
    else
        mtime = __builtin_preserve_access_index(&((struct inode___before_6_7 *)inode)->i_mtime);
    key = hash_mix(key, BPF_CORE_READ(mtime, tv_sec));
    return hash_finish(hash_mix(key, BPF_CORE_READ(mtime, tv_nsec)));
}
