/* The key by which the programs and the daemon know a file. */
#pragma once

#include "bpf/abi/files.h"
#include "bpf/abi/siphash.h"
#include "bpf/base/kernel.h"
#include "bpf/unwind/state.h"

const volatile struct siphash_key file_key_secret;

struct file_time {
    __u64 seconds;
    __u32 nanoseconds;
};

INLINE struct file_time inode_mtime(struct kernel_copy *copy, struct inode *inode) {
    struct inode___before_6_11 *older = (void *)inode;
    struct inode___before_6_7 *oldest = (void *)inode;
    if (bpf_core_field_exists(inode->i_mtime_sec))
        return (struct file_time){COPIED(copy, inode, i_mtime_sec),
                                  COPIED(copy, inode, i_mtime_nsec)};
    if (bpf_core_field_exists(older->__i_mtime))
        return (struct file_time){COPIED(copy, older, __i_mtime.tv_sec),
                                  COPIED(copy, older, __i_mtime.tv_nsec)};
    return (struct file_time){COPIED(copy, oldest, i_mtime.tv_sec),
                              COPIED(copy, oldest, i_mtime.tv_nsec)};
}

/* Inode numbers are reused at once and files are rewritten in place, so the key includes whatever
 * changes with the content. A file's owner chooses its size and time, and with an unkeyed hash
 * could choose another file's key, and so supply that file's names. */
INLINE __u64 file_key(struct kernel_copy *copy, struct file *file) {
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    COPY_START(copy, inode);
    struct super_block *file_system = COPIED(copy, inode, i_sb);
    __u64 device = BPF_CORE_READ(file_system, s_dev),
          generation = COPIED(copy, inode, i_generation);
    struct file_time mtime = inode_mtime(copy, inode);

    struct siphash hash =
        siphash_begin((struct siphash_key){file_key_secret.low, file_key_secret.high});
    siphash_add(&hash, device << 32 | generation);
    siphash_add(&hash, COPIED(copy, inode, i_ino));
    siphash_add(&hash, COPIED(copy, inode, i_size));
    siphash_add(&hash, mtime.seconds);
    __u64 key = siphash_finish(&hash, mtime.nanoseconds, 4 * sizeof(__u64) + sizeof(__u32));
    return key > FILE_KEY_VDSO ? key : FILE_KEY_VDSO + 1;
}
