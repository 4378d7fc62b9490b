/* The state of one walk of a user stack. All of it lives in `struct walk`, in a map, because the
 * verifier of Linux 6.1 does not follow a callback's writes to the stack. */
#pragma once

#include "bpf/abi/events.h"
#include "bpf/abi/files.h"
#include "bpf/abi/runtimes.h"
#include "bpf/arch/arch.h"

#define BLOCK_BYTES 256
#define KNOWN_PROCESSES 32
#define KNOWN_MAPPINGS 4

/* An executable mapping. */
struct mapping {
    __u64 start, end;
    __u64 file_offset;      /* of `start` */
    struct file_entry file; /* if it has one */
    __u64 file_key;
    __u64 has_file;
};

/* The mappings that walks of one process have met. */
struct known_mappings {
    __u64 version; /* from mappings_version(); 0 if they hold for one walk only */
    __u64 next;
    struct mapping items[KNOWN_MAPPINGS];
};

struct kernel_copy {
    __u64 words[32];
};

/* Working memory for walk_find_mapping(). */
struct mapping_search {
    __u64 entry; /* a node of the process's tree of mappings, then what its leaf holds */
    __u64 last;  /* the last address that `entry` covers */
    struct kernel_copy copy;                      /* of that node, that mapping, or its inode */
    __u64 dentry, mount, root_dentry, root_mount; /* while file.path is built */
    struct file_event file;
};

/* Working memory for bpf/runtimes/. The unwinder fills in the first four. */
struct interpreted_walk {
    __u32 build, file_id;                      /* of the runtime nearest the leaf, or 0 */
    __u64 file_key;                            /* of that file */
    __u32 stack_pointers[USER_FRAMES_MAX + 1]; /* the low half of each native frame's */

    struct runtime_entry entry;
    __u64 thread_pointer;
    __u64 walker_state[4];
    __u64 native_count, native_next, staged_count;
    __u64 copy_from, copy_bytes, bytes_copied;
    __u64 native[USER_FRAMES_MAX], staged[USER_FRAMES_MAX];
    struct code_event code;
};

struct walk {
    struct saved_registers saved; /* where the walk starts */
    __u64 registers[REGISTER_COUNT];
    __u64 ip;
    __u32 known;       /* a bit for each register that holds this frame's value */
    __u32 interrupted; /* `ip` is the next instruction to run, not a return address */
    __u32 guessed;     /* a frame pointer led here, out of code without rows */
    __u32 from_copy;
    __u64 task, mm;
    __u64 process;

    struct mapping mapping; /* of this frame */
    struct unwind_rule rule;
    __u64 row_low, row_high;
    __u32 rule_cache; /* where this CPU's part of `rule_caches` begins */

    __u64 word; /* what walk_read() found */
    __u64 block_address;
    __u64 block[BLOCK_BYTES / 8];

    struct stack_event stack;
    struct mapping_search search;
    struct interpreted_walk interpreted;
    struct known_mappings known_mappings[KNOWN_PROCESSES]; /* by the process's hash */
};
