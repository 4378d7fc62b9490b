/* Executable files, and the memory that holds their unwind tables. */
#pragma once

#include "bpf/abi/unwind_table.h"

#define FILES_MAX 8192

enum file_state {
    FILE_PENDING,
    FILE_LOADED,
    FILE_NO_TABLE,
    FILE_JIT, /* no ELF file: its code is walked and named as code in no file is */
};

#define FILE_KEY_VDSO 1
#define NEVER (~0ULL)

/* The value in `files`, by key. BPF adds it; the daemon replaces and deletes it. */
struct file_entry {
    __u64 announce_at; /* the first use after this time sends a file_event */
    __u32 id;
    __u32 state;      /* enum file_state */
    __u32 table_word; /* where its table starts in `tables`: a multiple of 4 */
    __u32 build;      /* the runtime build that the file holds, or 0 */
    struct unwind_layout layout;
};

#define RULE_CACHE_SLOTS 4096 /* for each CPU */

/* `tables` is an array of chunks, each an array of 1 MiB of cells. */
#define TABLE_CHUNKS_MAX 2048
#define TABLE_CHUNK_CELLS 65536

struct table_cell {
    __u32 words[4];
};
