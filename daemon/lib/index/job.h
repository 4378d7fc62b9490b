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

/* The answer of the "entries" job is a record for each symbol: its offset in the file in 8 bytes;
 * a byte that is 1 for a resolver; its name and its demangled name, each ended by a NUL. */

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
