/* The key by which the programs and the daemon know a file. */
#pragma once

#include "bpf/abi/files.h"
#include "bpf/abi/siphash.h"
#include "bpf/base/kernel.h"

const volatile struct siphash_key file_key_secret;

INLINE void inode_read_mtime(struct inode *inode, __u64 *ret_seconds, __u32 *ret_nanoseconds) {
    if (bpf_core_field_exists(inode->i_mtime_sec)) {
        *ret_seconds = BPF_CORE_READ(inode, i_mtime_sec);
        *ret_nanoseconds = BPF_CORE_READ(inode, i_mtime_nsec);
        return;
    }
    struct timespec64 *mtime;
    struct inode___before_6_11 *older = (void *)inode;
    if (bpf_core_field_exists(older->__i_mtime))
        mtime = __builtin_preserve_access_index(&older->__i_mtime);
    else
        mtime = __builtin_preserve_access_index(&((struct inode___before_6_7 *)inode)->i_mtime);
    *ret_seconds = BPF_CORE_READ(mtime, tv_sec);
    *ret_nanoseconds = BPF_CORE_READ(mtime, tv_nsec);
}

/* Inode numbers are reused at once and files are rewritten in place, so the key includes whatever
 * changes with the content. A file's owner chooses its size and time, and with an unkeyed hash
 * could choose another file's key, and so supply that file's names. */
INLINE __u64 file_key(struct file *file) {
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    __u64 device = BPF_CORE_READ(inode, i_sb, s_dev);
    __u64 generation = BPF_CORE_READ(inode, i_generation);
    __u64 number = BPF_CORE_READ(inode, i_ino), size = BPF_CORE_READ(inode, i_size), seconds;
    __u32 nanoseconds;
    inode_read_mtime(inode, &seconds, &nanoseconds);

    struct siphash hash =
        siphash_begin((struct siphash_key){file_key_secret.low, file_key_secret.high});
    siphash_add(&hash, device << 32 | generation);
    siphash_add(&hash, number);
    siphash_add(&hash, size);
    siphash_add(&hash, seconds);
    __u64 key = siphash_finish(&hash, nanoseconds, 4 * sizeof(__u64) + sizeof(nanoseconds));
    return key > FILE_KEY_VDSO ? key : FILE_KEY_VDSO + 1;
}
