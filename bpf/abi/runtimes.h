/* What the BPF programs and the daemon agree on about language runtimes.
 *
 * The daemon gives each build of a runtime that it recognises a number, which it stores in the
 * entry of the runtime's file. A walk that passes through such a file asks the build's walker for
 * the interpreted frames. A walk that comes to generated code may have met no such file yet, so a
 * process whose runtime generates code has an entry of its own. */
#pragma once

#include <linux/types.h>

#define RUNTIME_BUILDS_MAX 8193 /* one for each file in `files`; number 0 is no build */
#define RUNTIME_PROCESSES_MAX 8191
#define CODE_WORDS_MAX 600
/* A text in a description is a word with its size in bytes (low half) and the size of a character
 * (high half), and then the bytes, padded with zeroes to whole words. Of a longer name or path, the
 * end is kept. */
#define CODE_TEXT_BYTES_MAX 256

enum walker {
    WALKER_NONE, /* the unwinder finds all frames, as it does in JIT code */
    WALKER_PYTHON,
    WALKER_PHP,
    WALKER_RUBY,    /* from here on, they have a cache of frames */
    WALKER_HOTSPOT, /* from here on, they step through generated code */
    WALKER_V8,
};

static inline int walker_steps(__u32 walker) {
    return walker >= WALKER_HOTSPOT;
}

/* The value in `runtime_entries`, by a build's number or by thread_labels.process. */
struct runtime_entry {
    __u32 walker;     /* enum walker */
    __u32 is_pending; /* the layout has yet to be read from a process */
    __u64 base;       /* of a process: an address in the file's code, less its offset in the file */
    __u64 lender;     /* of a build whose layout is from a process: one more than that one's uid */
    __u64 layout[20]; /* the walker's own */
};

#define FRAME_CACHE_SLOTS 16384
#define CACHED_WITNESSES 2
#define CACHED_FRAMES 11

struct cached_frames {
    __u64 key, check;
    __u64 witnesses[CACHED_WITNESSES]; /* addresses, or 0 */
    __u32 count;
    __u32 value; /* the walker's own */
    __u64 frames[CACHED_FRAMES];
};

/* An interpreted frame is a code object's id and a position in that code. The id is a hash of the
 * code's description, so it is the same in every process, and cannot come to mean other code. */
#define CODE_POSITION_BITS 14
#define CODE_POSITION_UNKNOWN ((1U << CODE_POSITION_BITS) - 1)
#define CODE_ID_BITS (62 - CODE_POSITION_BITS)

/* A code object's description. Only `size` words are sent, in a format of the walker's own. */
struct code_event {
    __u32 type;
    __u16 walker;
    __u16 size;
    __u64 id;
    __u64 words[CODE_WORDS_MAX];
};

enum process_trait {
    PROCESS_HAS_BUILD = 1,
    PROCESS_HAS_JIT_CODE = 2,
    PROCESS_BUILD_STEPS = 4, /* its walker does; a process can have two runtimes */
    PROCESS_BUILD_WALKS = 8, /* it has a walker */
    PROCESS_TRAITS_ALL = 15,
};

/* A walk met a runtime or JIT code. Its hash in `seen` is `process` ^ `traits`. */
struct process_event {
    __u32 type;
    __u16 build;
    __u16 traits; /* enum process_trait */
    __u64 process;
    __u64 started;
    __u64 base;   /* as in its entry */
    __u64 leader; /* the address of its main thread's task */
    __u32 pid, namespace_pid;
    __u32 uid;
    __u32 file_id; /* of the file that holds the runtime */
};
