/* A language runtime: how to recognise its file, and what its frames, waits and command line mean.
 * Each is one file in this folder and a row in builds.c, or a row in unwalked.c. What it is given
 * comes from a profiled process, and is hostile. */
#pragma once

#include "base/text.h"
#include "index/job.h"
#include "processes/images.h"
#include "profile/profile.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Files that agree in all of this are one build. */
struct runtime_build {
    const struct runtime *runtime;
    struct runtime_report report;
    uint64_t tables[2]; /* where a process has what describe_process() reads, from its base */
};

/* The positions below `end`, from the run before on, are on this line. */
struct line_run {
    uint32_t end, line;
};

/* A function of the profiled program. */
struct source_function {
    char *name;
    char *file; /* or NULL */
    uint32_t line;
    VECTOR(struct line_run) lines; /* if they are known by position */
    bool has_line_positions;       /* or else a position is so many lines after `line` */
};

void source_function_clear(struct source_function *code);
/* 0 if it is not known. */
uint32_t source_function_line(const struct source_function *code, uint32_t position);

/* What a hint is based on. */
struct process_facts {
    pid_t pid;
    const struct runtime *runtime;
    const struct runtime_report *report;
    bool has_perf_map;
    bool perf_map_is_stale; /* much of the JIT code that ran is not in it */
};

/* What a thread's stack shows, besides the reason of its wait. */
enum stack_trait {
    STACK_COLLECTS = 1,  /* its process is stopped for a collection */
    STACK_ALLOCATES = 2, /* a wait here during a collection is for that */
    STACK_RETRIES = 4,   /* after a timeout the runtime waits again, unseen by the program */
    STACK_AWAITS_GLOBAL_LOCK = 8,
};

/* It needs a name, symbols and describe_build(). The rest is optional. */
struct runtime {
    const char *name;
    enum walker walker;
    bool may_have_perf_map; /* from its start, so one is looked for before any JIT code is met */
    bool has_lock_owners;   /* its walker reads them */
    /* The ELF symbols to index. A file that defines the first one holds this runtime. */
    const char *const *symbols;
    /* Fill in the rest of the build, which starts as all zeroes. */
    void (*describe_build)(struct image *image, struct runtime_build *build);
    /* For a build whose entry is pending, in a child: read the report from a process. Returns 0,
     * -EAGAIN if that is still starting, or another -errno. */
    int (*describe_process)(const struct runtime_build *build, pid_t pid, uint64_t base,
                            struct runtime_report *ret);

    /* From a command line, ended by NULL: the script or main class, borrowed; or NULL. */
    const char *(*script)(char *const *arguments);
    /* For a report with a problem: what to tell the user, for the caller to free; or NULL. */
    char *(*hint)(const struct process_facts *facts);
    /* What a build with a problem shows, if that is not "only native frames". */
    const char *without_layout;
    /* For a runtime of which no build is walked: what would name its functions. */
    const char *remedy;

    /* Read what its walker sent. */
    void (*describe_code)(const __u64 *words, size_t count, struct source_function *ret);
    /* For a compiler that cannot be walked: read the name that it gave some code in its perf map.
     */
    void (*describe_jit_code)(const char *entry, struct source_function *ret);

    /* A frame to put where the runtime's own code calls that function of a library; or NULL. */
    const char *(*mark_call)(const char *callee);
    /* The real reason of a wait that looks like `reason`. */
    enum reason (*explain_wait)(const struct profile *profile, uint32_t stack, enum reason reason);
    /* A set of enum stack_trait. */
    unsigned (*stack_traits)(const struct profile *profile, uint32_t stack);
};

extern const struct runtime python_runtime, java_runtime, node_runtime, php_runtime, ruby_runtime,
    golang_runtime;

#define UNWALKED_RUNTIMES 4
extern const struct runtime unwalked_runtimes[UNWALKED_RUNTIMES];

/* For the runtimes' own use. */
bool word_is_any(const char *word, const char *const *list);
/* STACK_AWAITS_GLOBAL_LOCK if the innermost interpreted frame has called that marker; or 0. */
unsigned global_lock_trait(const struct profile *profile, uint32_t stack, const char *marker);
/* Where a process has a symbol, from its base. For code, that is the offset in the file. */
uint64_t offset_from_base(struct image *image, const struct index_symbol *symbol);
/* Set a report's version to the digits and dots that a text starts with. */
void version_read(struct cursor text, struct runtime_report *report);
