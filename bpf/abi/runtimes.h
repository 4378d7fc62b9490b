/* What the BPF programs and the daemon agree on about language runtimes.
 *
 * The daemon gives each build of a runtime that it recognises a number, which it stores in the
 * entry of the runtime's file. A walk that passes through such a file asks the build's walker for
 * the interpreted frames. */
#pragma once

#include <linux/types.h>

#define RUNTIME_BUILDS_MAX 8193 /* one for each file in `files`; number 0 is no build */
#define CODE_WORDS_MAX 600

enum walker {
    WALKER_NONE, /* the unwinder finds all frames, as it does in JIT code */
    WALKER_PYTHON,
};

/* The value in `runtime_builds`. */
struct runtime_entry {
    __u16 walker;     /* enum walker */
    __u16 layout[31]; /* the walker's own */
};

/* An interpreted frame is a code object's id and a position in that code. The id is a hash of the
 * code's description, so it is the same in every process, and cannot come to mean other code. */
#define CODE_POSITION_BITS 14
#define CODE_POSITION_UNKNOWN ((1U << CODE_POSITION_BITS) - 1)
#define CODE_ID_BITS (62 - CODE_POSITION_BITS)

/* A code object's description. Only `size` words are sent, in a format of the walker's own. */
struct code_event {
    __u32 type;
    __u16 build;
    __u16 size;
    __u64 id;
    __u64 words[CODE_WORDS_MAX];
};

enum process_trait {
    PROCESS_HAS_BUILD = 1,
    PROCESS_HAS_JIT_CODE = 2,
    PROCESS_TRAITS_ALL = 3,
};

/* A walk met a runtime or JIT code. Its hash in `seen` is `process` ^ `traits`. */
struct process_event {
    __u32 type;
    __u16 build;
    __u16 traits; /* enum process_trait */
    __u64 process;
    __u64 started;
    __u32 pid, namespace_pid;
    __u32 uid;
};
