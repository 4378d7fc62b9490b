/* The members of kernel structures that the programs read. libbpf finds their offsets in the
 * running kernel's BTF, so the build needs no kernel. A name with ___ is the same structure in
 * other versions. */
#pragma once

#include <linux/bpf.h>
#include <linux/magic.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#include "bpf/arch/arch.h"
#include "bpf/base/compiler.h"

/* include/linux/sched.h */
#define DEFAULT_PRIO 120
#define SCHED_IDLE 5

#define TASK_RUNNING 0
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_IS_TRACED 0x8
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_PARKED 0x40
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define TASK_FROZEN 0x8000
#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000

/* include/linux/mm.h. Of shared mappings, only those of a file open for writing are VM_SHARED. */
#define VM_EXEC 0x4
#define VM_ACCESS 0x7 /* these two are also the PROT_* of mmap() */
#define VM_SHARED 0x8
#define VM_MAYSHARE 0x80
#define VM_HUGETLB 0x400000
/* include/linux/fs.h: FMODE_BACKING has been each of these bits. */
#define FMODE_MAYBE_BACKING (1U << 24 | 1U << 25)
#define QUOTA_UNLIMITED (~0ULL)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
    struct list_head *next;
};

typedef struct {
    int counter;
} atomic_t;

struct qstr {
    __u64 hash_len;
    const unsigned char *name;
};

struct dentry {
    struct super_block *d_sb;
    struct dentry *d_parent;
    struct qstr d_name;
};

struct vfsmount {
    struct dentry *mnt_root;
    struct super_block *mnt_sb;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct fs_struct {
    struct path root, pwd;
};

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
};

struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    __s64 i_size;
    __u32 i_generation;
    __s64 i_mtime_sec;
    __u32 i_mtime_nsec;
};

struct inode___before_6_11 {
    struct timespec64 __i_mtime;
};

struct inode___before_6_7 {
    struct timespec64 i_mtime;
};

struct file {
    unsigned int f_mode;
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
    struct hlist_head *f_ep;
};

struct backing_file {
    struct path user_path;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end;
    struct mm_struct *vm_mm;
    unsigned long vm_flags;
    unsigned long vm_pgoff;
    const struct vm_operations_struct *vm_ops;
    struct file *vm_file;
};

struct maple_tree {
    void *ma_root;
};

typedef struct {
    void *vdso;
} mm_context_t;

struct seqcount {
    unsigned int sequence;
};

struct mm_struct___before_6_14 {
    int mm_lock_seq;
};

struct mm_struct___before_6_2 {
    struct mm_rss_stat {
        struct {
            long counter;
        } count[4];
    } rss_stat;
};

struct percpu_counter {
    __s64 count;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct return_instance {
    unsigned long stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    unsigned long vaddr, xol_vaddr; /* of the instruction that is being stepped, and of its copy */
    struct return_instance *return_instances;
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct mm_struct {
    struct seqcount mm_lock_seq;
    struct maple_tree mm_mt;
    unsigned long start_code, end_code, start_data;
    unsigned long brk, arg_start, arg_end;
    struct percpu_counter rss_stat[4];
    struct file *exe_file;
    mm_context_t context;
    struct uprobes_state uprobes_state;
};

struct kernfs_node {
    struct kernfs_node *__parent;
    const char *name;
    __u64 id;
};

struct kernfs_node___before_6_15 {
    struct kernfs_node *parent;
};

struct cgroup {
    int level;
    struct kernfs_node *kn;
    struct cgroup *ancestors[1];
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t euid;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct cfs_bandwidth {
    __u64 quota;
    __u64 throttled_time;
};

struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

struct rq {
    __u64 clock, clock_task;
};

struct cfs_rq {
    struct rq *rq;
    int throttle_count;
    __u64 throttled_clock_pelt_time, throttled_clock_self_time;
};

struct sched_entity {
    __u64 exec_start, sum_exec_runtime;
    __u64 nr_migrations;
    struct cfs_rq *cfs_rq;
};

struct sched_info {
    unsigned long long run_delay, last_arrival, last_queued;
};

struct signal_struct {
    atomic_t live;
    int nr_threads;
    int group_exit_code;
    struct mm_struct *oom_mm;
};

struct new_utsname {
    char nodename[65];
};

struct uts_namespace {
    struct new_utsname name;
};

struct nsproxy {
    struct uts_namespace *uts_ns;
};

struct thread_info {
    __u32 cpu;
};

struct restart_block {
    union {
        struct {
            __u32 *uaddr;
            __u32 val, bitset;
        } futex;
        struct {
            void *ufds;
            __u32 nfds;
        } poll;
    };
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    int exit_state;
    unsigned int flags, ptrace;
    int on_cpu;
    int nr_cpus_allowed, static_prio;
    unsigned int policy;
    void *stack;
    struct restart_block restart_block;
    int pid, tgid;
    unsigned int in_execve : 1;
    unsigned int in_iowait : 1;
    unsigned int in_memstall : 1;
    struct sched_entity se;
    struct sched_info sched_info;
    struct task_group *sched_task_group;
    struct mm_struct *mm;
    struct task_struct *real_parent, *parent, *group_leader;
    struct pid *thread_pid;
    __u64 utime, stime;
    unsigned long nvcsw, nivcsw, min_flt, maj_flt;
    __u64 start_time;
    __u64 self_exec_id;
    const struct cred *real_cred;
    char comm[16];
    struct nameidata *nameidata;
    struct fs_struct *fs;
    struct files_struct *files;
    struct nsproxy *nsproxy;
    struct signal_struct *signal;
    struct list_head thread_node;
    struct sighand_struct *sighand;
    sigset_t blocked;
    struct css_set *cgroups;
    struct uprobe_task *utask;
    int *clear_child_tid;
    struct thread_struct thread;
};

struct hw_perf_event {
    __u64 interrupts;
};

struct perf_event {
    struct hw_perf_event hw;
};

struct bpf_perf_event_data_kern {
    struct perf_event *event;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* Bit-fields, and integers whose width has changed between versions. The analyzer cannot know that
 * a width is always one of the four that libbpf reads.
 * NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign) */
#define READ_FIELD(pointer, field) BPF_CORE_READ_BITFIELD(pointer, field)

/* One call copies the start of a structure to a struct kernel_copy, for any number of its members.
 * A member that lies beyond the copy takes a call of its own. */
#define COPY_START(copy, pointer) \
    bpf_probe_read_kernel(copy, min_u64(bpf_core_type_size(*(pointer)), sizeof(*(copy))), pointer)
#define COPIED(copy, pointer, field)                                                       \
    (bpf_core_field_offset((pointer)->field) + sizeof((pointer)->field) <= sizeof(*(copy)) \
         ? ((typeof(pointer))(copy))->field                                                \
         : BPF_CORE_READ(pointer, field))

/* Zero if the address cannot be read. */
INLINE __u64 kernel_word(__u64 address) {
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
    return word;
}

/* A pointer as a plain number: the verifier allows arithmetic on that, and passing it on. */
INLINE __u64 address_of(const void *pointer) {
    return kernel_word((__u64)&pointer);
}

/* A pid as its own namespace knows it. */
INLINE struct upid *pid_innermost(struct pid *pid) {
    return (void *)((__u64)pid + bpf_core_field_offset(struct pid, numbers) +
                    (__u64)BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid));
}

INLINE bool syscall_has_failed(__u64 result) {
    return result >= (__u64)-4095;
}

INLINE __u64 task_switches(const struct task_struct *task) {
    return task->nvcsw + task->nivcsw;
}
