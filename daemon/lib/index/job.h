/* Running lookback-indexer. It can open nothing: it is handed a file and a descriptor for its
 * answer, and asks its caller for the debug files that the file turns out to name. */
#pragma once

#include <limits.h>

#include "bpf/abi/runtimes.h"
#include "index/index.h"

/* The indexer's descriptors. It exits with 0 or an errno. */
enum {
    JOB_REQUEST_FD = 0,
    JOB_OUTPUT_FD = 1,
    JOB_FILE_FD = 3,
    JOB_SOCKET_FD = 4,
};

/* The indexer sends this on its socket. The answer is the number to try next, with a descriptor
 * unless there are no more candidates. */
struct debug_query {
    uint32_t candidate;
    uint32_t is_shared; /* what is wanted is the file that dwz split off a debug file */
    char build_id[BUILD_ID_TEXT_SIZE]; /* hexadecimal, or empty */
    char link[PATH_MAX];               /* from .gnu_debuglink or .gnu_debugaltlink, or empty */
};

/* The answer of the "identify" job. */
struct identity {
    char build_id[BUILD_ID_TEXT_SIZE]; /* as an index has it */
    uint8_t has_code;                  /* a debug file has none */
};

#define PROBE_ARGUMENTS 3

/* Where in a function a uprobe is quicker than at its start, and still finds its caller on top of
 * the stack. All zeroes if there is no such place. */
struct probe_place {
    int32_t jump;       /* to where the instruction there leads, from the start, if it is a jump */
    uint16_t skip;      /* in bytes from the start */
    uint16_t arguments; /* how many of the first are unchanged there */
};

/* The answer of the "entries" job is one of these for each symbol, followed by its name and its
 * demangled name, each ended by a NUL. */
struct entry_record {
    uint64_t offset;      /* in the file */
    uint64_t is_resolver; /* it only chooses the function's code, as strlen's does */
    struct probe_place quick;
};

/* The answer of the "container" job. Either may be empty. */
struct container_names {
    char name[256];
    char pod[320]; /* NAMESPACE/NAME */
};

/* What is known of a runtime's layout, and the answer of the "hotspot" job. */
struct runtime_report {
    char version[24]; /* or empty */
    char problem[96]; /* why its frames cannot be walked, or empty */
    struct runtime_entry entry;
};

struct job {
    /* The name of a job type in main.c, its arguments, and NULL. */
    const char *const *arguments;
    int file_fd;
    int request_fd; /* read from its start, or -1 */
    int output_fd;  /* an empty file, or -1 */
    /* For each debug file that the indexer wants, this is asked for candidates 0, 1, … until one
     * matches. Returns a descriptor, -ERANGE past the last, or another -errno to skip one.
     * May be NULL. */
    int (*open_debug_file)(void *context, const struct debug_query *query);
    void *context;
};

/* The path of a program in libexec: in the build tree that this one runs from, where it is in
 * `build_folder`, or else the installed one. */
void helper_find(const char *name, const char *build_folder, char path[PATH_MAX]);
/* That of the indexer. */
const char *job_program(void);

/* Blocks until the indexer ends. -ENOPKG: it cannot be started; -ENOEXEC: not a file that it
 * reads; -EBADMSG: damaged; -EOWNERDEAD: it crashed, or passed its limits of time or memory. */
int job_run(const struct job *job);
