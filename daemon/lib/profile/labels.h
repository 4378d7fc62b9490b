/* The labels by which samples are selected and grouped. Those of a thread are in `struct thread`,
 * and those of one sample in its `struct label_set`; a profile interns both. The store, merging,
 * --by, the filters and pprof follow these tables. */
#pragma once

#include "base/text.h"

/* What an answer keeps apart. Whatever is left out is summed, and costs nothing to read. */
enum detail {
    DETAIL_SPANS = 1 << 0,     /* else one span, the range covered */
    DETAIL_THREADS = 1 << 1,   /* all labels of a thread */
    DETAIL_STACKS = 1 << 2,    /* else every stack is 0 */
    DETAIL_ADDRESSES = 1 << 3, /* else one frame a function, with no address or line */
    DETAIL_WAKERS = 1 << 4,    /* of waits: the waker, its stack, and the owner of a mutex */
    DETAIL_SERVICES = 1 << 5,  /* the labels that all threads of a service share */
    DETAIL_TIMES = 1 << 6,     /* each record apart, with its time; only with DETAIL_SPANS */
    DETAIL_TARGETS = 1 << 7,   /* of waits */
    DETAIL_ALL = (1 << 8) - 1,
};

/* Each row is LABEL(NAME, member, column, coding, struct label_info...). The column and its coding
 * are those of docs/format.md, and never change. A value is the index of a string, unless the row
 * says that it is a number; 0 is none. The rows are in the order in which users see them. */
// clang-format off
#define THREAD_LABELS(LABEL)                                                                       \
    LABEL(PID, pid, 1, DELTA, .name = "pid", .is_number = true, .detail = DETAIL_THREADS,          \
          .groups = true, .option = {'p', "PID,...", "only these processes"})                      \
    LABEL(TID, tid, 2, DELTA, .name = "tid", .is_number = true, .detail = DETAIL_THREADS,          \
          .option = {'t', "TID,...", "only these threads"})                                        \
    LABEL(COMM, comm, 4, PLAIN, .name = "comm",                                                    \
          .groups = true, .text = comm_text, .matches = comm_matches,                              \
          .option = {0, "GLOB,...", "processes with these names"})                                 \
    LABEL(THREAD, name, 5, PLAIN, .name = "thread", .detail = DETAIL_THREADS,                      \
          .groups = true, .text = thread_text, .matches = thread_matches,                          \
          .option = {0, "GLOB,...", "threads with these names"})                                   \
    LABEL(USER, user, 6, PLAIN, .name = "user", .detail = DETAIL_SERVICES,                         \
          .groups = true, .text = user_text, .matches = user_matches,                              \
          .option = {0, "USER,...", "processes of these users"})                                   \
    LABEL(UNIT, unit, 8, PLAIN, .name = "unit", .detail = DETAIL_SERVICES,                         \
          .groups = true, .matches = unit_matches,                                                 \
          .option = {'u', "GLOB,...", "processes of these systemd units"})                         \
    LABEL(CGROUP, cgroup, 7, PLAIN, .name = "cgroup", .detail = DETAIL_SERVICES,                   \
          .matches = cgroup_matches,                                                               \
          .option = {0, "PATH,...", "processes in or below these cgroups"})                        \
    LABEL(CONTAINER, container, 9, PLAIN, .name = "container", .detail = DETAIL_SERVICES,          \
          .groups = true, .text = container_text, .matches = container_matches,                    \
          .option = {0, "NAME,...", "processes in these containers, by name or id"})               \
    LABEL(CONTAINER_NAME, container_name, 12, PLAIN, .name = "container_name",                     \
          .detail = DETAIL_SERVICES)                                                               \
    /* NAMESPACE/NAME. */                                                                          \
    LABEL(POD, pod, 13, PLAIN, .name = "pod", .detail = DETAIL_SERVICES,                           \
          .groups = true, .matches = pod_matches,                                                  \
          .option = {0, "GLOB,...", "processes in these Kubernetes pods"})                         \
    /* The name of the parent process. */                                                          \
    LABEL(PARENT, parent, 14, PLAIN, .name = "parent", .detail = DETAIL_THREADS,                   \
          .groups = true, .text = parent_text)                                                     \
    LABEL(PPID, ppid, 15, DELTA, .is_number = true, .detail = DETAIL_THREADS)                      \
    /* Of a brief process, the pid of its nearest ancestor that was not known to be brief too. */  \
    LABEL(ANCESTOR, ancestor, 16, DELTA, .is_number = true, .detail = DETAIL_THREADS)              \
    /* The whole of a name that `comm` has only the start of. */                                   \
    LABEL(PROGRAM, program, 17, PLAIN, .name = "program")                                          \
    /* An interpreter's script or main class. */                                                   \
    LABEL(SCRIPT, script, 10, PLAIN, .name = "script", .detail = DETAIL_SERVICES, .groups = true)  \
    /* What the process needs for better stacks, as a sentence. */                                 \
    LABEL(HINT, hint, 11, PLAIN, .name = NULL)                                                     \
    LABEL(UID, uid, 3, PLAIN, .is_number = true, .detail = DETAIL_SERVICES)                        \
    /* The next column of a thread is 18. */

#define SAMPLE_LABELS(LABEL)                                                                       \
    /* A file keeps this name once for each number, and so it has no column. */                    \
    LABEL(SYSCALL, syscall, 0, PLAIN, .name = "syscall", .of_waits = true,                         \
          .groups = true, .text = syscall_text)                                                    \
    /* On the recording's processor. A wait outside any system call has SYSCALL_NONE. */           \
    LABEL(SYSCALL_NUMBER, syscall_number, 7, SIGNED, .is_number = true)                            \
    /* Of a wait, the letter that ps shows: R, S, D, T or I. */                                    \
    LABEL(STATE, state, 8, PLAIN, .is_number = true)                                               \
    /* The owner of the mutex that an unfinished wait was for. */                                  \
    LABEL(OWNER_TID, owner_tid, 14, PLAIN, .is_number = true, .detail = DETAIL_WAKERS)             \
    /* In the stalls part, what the sample is there for: enum stall_role. */                       \
    LABEL(ROLE, role, 17, PLAIN, .is_number = true)                                                \
    /* There, of a wait for a CPU: on how many CPUs its rivals were looked for. */                 \
    LABEL(RIVAL_CPUS, rival_cpus, 18, PLAIN, .is_number = true)                                    \
    /* What a wait was on, such as tcp:10.0.0.7:5432 or file:/var/lib/x. */                        \
    LABEL(TARGET, target, 19, PLAIN, .name = "target", .detail = DETAIL_TARGETS, .of_waits = true, \
          .groups = true)                                                                          \
    /* In the events part: enum process_event_type, and how the process ended. */                  \
    LABEL(EVENT, event, 20, PLAIN, .is_number = true)                                              \
    LABEL(SIGNAL, signal, 21, PLAIN, .is_number = true)                                            \
    LABEL(STATUS, status, 22, PLAIN, .is_number = true)                                            \
    /* Of goroutines: each had been parked for so many seconds or more; and their enum goroutine_work. */    \
    LABEL(PARKED_S, parked_s, 23, PLAIN, .is_number = true)                                        \
    LABEL(WORK, work, 24, PLAIN, .is_number = true)                                                \
    /* Of calls: the tracepoint or probe, as it was typed. */                                      \
    LABEL(PROBE, probe, 25, PLAIN, .name = "probe", .of_kind = 1U << KIND_CALLS, .groups = true)   \
    /* Of a leak: for how long it had been held at the end, as age_class_text() gives that. */     \
    LABEL(AGE, age, 26, PLAIN, .name = "age", .of_kind = 1U << KIND_LEAK, .groups = true)          \
    /* The next column of a sample is 27. */
// clang-format on

#define SYSCALL_NONE (-1)

enum stall_role {
    ROLE_EVIDENCE, /* what a stalled thread's waker did meanwhile, or that thread's waker */
    ROLE_STALL,
    /* A stall in a wait for work or for an answer, which says less of what went wrong. */
    ROLE_HELD_UP,
    /* A thread's time on the CPUs for which another was waiting, who is given as its waker. */
    ROLE_RIVAL,
};

/* What a parked goroutine is in the middle of. */
enum goroutine_work {
    WORK_NONE,
    WORK_UNKNOWN, /* something, since its reason is not an idle one */
    WORK_REQUEST, /* it is in a server's handler */
};

/* An event is a timed sample. It lasts for as long as its process had lived, and its waker is who
 * sent the signal, with pid 0 for the kernel. */
enum process_event_type {
    PROCESS_STARTED = 1,
    PROCESS_EXITED, /* with a status, perhaps after a signal had asked it to */
    PROCESS_KILLED, /* by a signal */
    PROCESS_OOM_KILLED,
    PROCESS_BURST, /* its weight is a number of brief descendants; it lasts as long as those did */
    PROCESS_EVENT_END,
};

/* The least age, in seconds, of the class that an age is in; and that class's name: "10s-30s". */
unsigned age_class_s(int64_t age_ns);
const char *age_class_text(unsigned class_s);

/* Stands for the targets that a process had too many of. */
#define TARGET_OTHER "other"

#define LABELS_ID(NAME, ...) LABEL_##NAME,
#define LABELS_MEMBER(NAME, member, ...) uint32_t member;

enum label {
    THREAD_LABELS(LABELS_ID)
    /* These two are read from the sample itself. */
    LABEL_MODULE, /* of the leaf frame; for a wait, of the last user frame */
    LABEL_REASON,
    SAMPLE_LABELS(LABELS_ID) LABEL_COUNT,
};

#define THREAD_LABEL_COUNT LABEL_MODULE
#define FIRST_SAMPLE_LABEL (LABEL_REASON + 1)

/* A thread with one set of labels: after an exec or a rename it is another entry. `comm` is the
 * process's name, and `name` the thread's. */
struct thread {
    union {
        struct {
            THREAD_LABELS(LABELS_MEMBER)
        };
        uint32_t values[THREAD_LABEL_COUNT];
    };
};

struct label_set {
    union {
        struct {
            SAMPLE_LABELS(LABELS_MEMBER)
        };
        uint32_t values[LABEL_COUNT - FIRST_SAMPLE_LABEL];
    };
};

struct profile;
struct sample;

struct label_text {
    char text[320];
};

struct label_info {
    const char *name; /* for options, JSON and pprof; NULL if users never see it as a label */
    unsigned detail;  /* the enum detail that keeps it; 0 if every answer does */
    bool is_number;
    bool of_waits;    /* only waits have it */
    unsigned of_kind; /* the part that alone has it, or 0 */
    bool groups;      /* --by takes it */
    /* The option that selects by it, if it has `help`. */
    struct {
        char letter;
        const char *value, *help;
    } option;
    /* Where the value alone does not do. By default, a pattern is a number or a glob. */
    struct label_text (*text)(const struct profile *profile, const struct sample *sample);
    bool (*matches)(const char *pattern, const char *const *strings, const struct thread *thread);
};

extern const struct label_info label_table[LABEL_COUNT];

/* Loop over the values of a thread, or of a label set, and over their rows of the table. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LABEL_FOREACH(value, info, labels)                                \
    for (const struct label_info *info =                                  \
             label_table + _Generic(*(labels), struct thread : 0, default \
                                    : FIRST_SAMPLE_LABEL);                \
         info; info = NULL)                                               \
        for (typeof(&(labels)->values[0]) value = (labels)->values;       \
             value < (labels)->values + LENGTH((labels)->values); value++, info++)
// NOLINTEND(bugprone-macro-parentheses)

/* Clear the labels that this enum detail does not keep. */
#define LABELS_KEEP(labels, detail_)              \
    LABEL_FOREACH(value_, info_, labels)          \
        if (info_->detail & ~(unsigned)(detail_)) \
    *value_ = 0

/* Whether a pattern of a selection matches a label's value. `thread` is for a thread's labels. */
bool label_matches(enum label label, uint32_t value, const char *pattern,
                   const char *const *strings, const struct thread *thread);

/* Of a label of the sample or of its thread. */
uint32_t label_value(const struct profile *profile, const struct sample *sample, enum label label);

/* "1234", "worker/1235", "postgres", "libc.so.6", "disk", "futex"; "none" where there is none. */
struct label_text label_text(const struct profile *profile, const struct sample *sample,
                             enum label label);

/* The labels of --by, in the order given. All zeroes is no grouping. */
struct grouping {
    enum label labels[LABEL_COUNT];
    size_t count;
};

/* Add a list with commas. Returns NULL, or what is wrong, valid until the next call. */
const char *grouping_add(struct grouping *grouping, const char *text);

/* The enum detail bits that a query needs for these labels. */
unsigned grouping_detail(const struct grouping *grouping);

/* The names that --by takes, of the labels before `end`, as words_join() lists them. */
struct word_list grouping_names(const char *before, enum label end, const char *last_separator);
