/* The state of one walk of a user stack. All of it lives in `struct walk`, in a map, because the
 * verifier of Linux 6.1 does not follow a callback's writes to the stack. */
#pragma once

#include "bpf/abi/events.h"
#include "bpf/abi/files.h"
#include "bpf/abi/runtimes.h"
#include "bpf/arch/arch.h"

#define BLOCK_BYTES 256
#define LOWEST_ADDRESS 4096
#define KNOWN_PROCESSES 32
#define KNOWN_MAPPINGS 4

/* An executable mapping. */
struct mapping {
    __u64 start, end;
    __u64 file_offset;      /* of `start` */
    struct file_entry file; /* if it has one */
    __u64 file_key;
    __u32 has_file;
    __u32 is_shared; /* with other processes, which can write to it */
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

/* Working memory for bpf/runtimes/. The unwinder fills in the first five. */
struct interpreted_walk {
    __u32 build, file_id;                      /* of the runtime nearest the leaf, or 0 */
    __u64 file_key, file_base;                 /* of that file */
    __u32 stack_pointers[USER_FRAMES_MAX + 1]; /* the low half of each native frame's */

    struct runtime_entry entry;
    __u64 thread_pointer;
    __u64 walker_state[10];
    __u64 native_count, native_next, staged_count;
    __u64 copy_from, copy_bytes, bytes_copied;
    __u64 native[USER_FRAMES_MAX], staged[USER_FRAMES_MAX];
    struct code_event code;
};

/* Working memory for the walkers that step through generated code. */
struct generated_walk {
    __u64 code_start, code_bytes; /* the code in which no mapping needs to be looked up */
    __u32 has_begun;
    __u32 is_incomplete; /* `cached` must not be remembered */
    __u64 spent;         /* of the walker's budget for one stack */
    struct runtime_entry entry;
    struct cached_frames cached;
    __u64 key;       /* of the process and its entry, for all that is kept of it */
    __u64 state_key; /* that `walker_state` still holds for, or 0 */
    __u64 walker_state[37];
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
    __u64 frame;            /* as the unwinder would record it */
    struct unwind_rule rule;
    __u64 row_low, row_high;
    __u32 rule_cache; /* where this CPU's part of `rule_caches` begins */

    __u64 word; /* what walk_read() found */
    __u64 block_address;
    __u64 block[BLOCK_BYTES / 8];
    __u64 peeked, unreadable, peeks; /* see walk_peek() */
    _Alignas(8) __u8 copied[CODE_TEXT_BYTES_MAX];

    struct stack_event stack;
    struct mapping_search search;
    struct interpreted_walk interpreted;
    struct generated_walk generated;
    struct known_mappings known_mappings[KNOWN_PROCESSES]; /* by the process's hash */
};
