/* A profile in memory: what the daemon builds for a window, what a file holds, and what a query
 * merges. Everything is interned and named by its index; index 0 is always "none" (the empty
 * string, no module, the empty stack, no thread, no labels). Read the vectors freely and add
 * through the functions. Times are nanoseconds since the epoch. One thread uses a profile at a
 * time. */
#pragma once

#include "base/vector.h"
#include "profile/kinds.h"
#include "profile/labels.h"

enum frame_kind {
    FRAME_NATIVE,
    FRAME_KERNEL,
    FRAME_JIT,
    FRAME_INTERPRETED,
    FRAME_INLINED,
    FRAME_MARKER, /* no function: [truncated], [lost], a label of --by */
    FRAME_WAKER,  /* only in what profile_fold() makes */
};

enum reason {
    REASON_NONE, /* not a wait */
    REASON_LOCK,
    REASON_DISK,
    REASON_NETWORK,
    REASON_PIPE,
    REASON_FAULT,
    REASON_MEMORY,
    REASON_STOPPED,
    REASON_RUNQUEUE,
    REASON_THROTTLED,
    REASON_OTHER,
    REASON_CONDITION, /* from here to REASON_IDLE, usually idle */
    REASON_POLL,
    REASON_SLEEP,
    REASON_CHILD,
    REASON_IDLE,
    REASON_GC,
    REASON_SAFEPOINT,
    REASON_COUNT,
};

/* How the walk of a user stack ended. All but the first put MARKER_TRUNCATED at its root. */
enum stack_end {
    STACK_WHOLE,
    STACK_TOO_DEEP,
    STACK_TABLE_PENDING, /* a file's unwind table was not loaded yet */
    STACK_NO_TABLE,      /* the file could not be read, or its table did not fit */
    STACK_NO_ROW,        /* code without unwind information or a frame pointer */
    STACK_UNSUPPORTED,   /* unwind information that no rule expresses */
    STACK_UNREADABLE,    /* stack memory that was not present */
    STACK_NO_MAPPING,    /* an address in no executable mapping */
    STACK_32_BIT,
    STACK_SKIPPED, /* over the unwinding budget, or a sleeper that was not read in time */
    STACK_END_COUNT,
};

#define MARKER_TRUNCATED "[truncated]"
/* Weight without its stack has this one frame; without its thread too, this process name. */
#define MARKER_LOST "[lost]"
/* Frames, or threads, that were merged because their process was over its share. */
#define MARKER_OMITTED "[omitted]"
/* The leaf of goroutines that have work in hand, and have not run for a second or more. */
#define MARKER_PARKED "[parked 1s+]"
/* The name of the thread, with tid 0, that stands for a process's goroutines. */
#define GOROUTINES_THREAD "[goroutines]"
/* The process names, with pid 0, of wakers that are no thread in the recording. */
#define WAKER_TIMER "[timer]"
#define WAKER_INTERRUPT "[interrupt]"
#define WAKER_OUTSIDE "[outside]"
#define SENDER_KERNEL "[kernel]"

struct module {
    uint32_t path;     /* string: as the process saw it; "[kernel]", "[vdso]", "[ext4]" */
    uint32_t build_id; /* string: lower-case hexadecimal, or empty */
};

struct frame {
    uint64_t address; /* native: the ELF virtual address, inside the call for a caller; else 0 */
    uint32_t name;    /* string, without a suffix such as _[k] */
    uint32_t module;
    uint32_t file; /* string: the source file, where it is known */
    uint32_t line;
    uint8_t kind;  /* enum frame_kind */
    bool nameless; /* the name is a stand-in such as [libfoo.so+0x1a40] */
};

/* A stack is its leaf's node. A parent's index is below its children's. User frames come before
 * kernel frames; the process's name and the wait's reason are not in the stack. */
struct stack {
    uint32_t parent;
    uint32_t frame;
};

/* The stretch of time that weights belong to: a window, a minute of old data, or a whole range. */
struct span {
    int64_t start_ns, end_ns;
};

/* In a map from one numbering of spans to another. */
#define SPAN_LEFT_OUT UINT32_MAX

struct sample {
    /* Samples that agree in these fields are one. */
    uint32_t span; /* index into `spans`, where 0 is an ordinary one */
    uint32_t thread;
    uint32_t stack;
    uint32_t waker; /* thread */
    uint32_t waker_stack;
    uint32_t labels;
    uint8_t kind;    /* enum kind */
    uint8_t reason;  /* enum reason */
    bool unfinished; /* the wait went on past the end of its window */

    /* It is one record, which began at `longest_start_ns`, and is summed with no other: see
     * times.h. */
    bool timed;
    /* These are known only in the daemon. */
    uint16_t cpu : 14;        /* on which it ran, or got to run */
    uint16_t is_confined : 1; /* of a wait: the thread may not run on all CPUs */
    uint16_t is_niced : 1;    /* of a wait: the thread has less than the usual priority */
    uint16_t run;             /* of an on-CPU sample: the same as in the one before, in one run */

    uint64_t total; /* in its kind's unit */
    uint64_t count; /* samples taken; of waits or allocations, an estimate of their number */
    /* Of those: the variance of that estimate, and how many of them were recorded. */
    uint64_t count_variance;
    uint32_t records;
    uint32_t count_cut; /* what profile_bound_wait_counts() took off `count`; never stored */
    /* The longest wait, whole: it may have begun before the span. Files keep whole
     * milliseconds of its start. */
    uint64_t longest_us;
    int64_t longest_start_ns;
};

#define SAMPLE_KEY_SIZE (offsetof(struct sample, unfinished) + 1)

/* The variance of its count if each record stands for equally many waits. */
static inline uint64_t sample_even_variance(const struct sample *sample) {
    if (!sample->records || sample->count <= sample->records)
        return 0;
    return sample->count * (sample->count - sample->records) / sample->records;
}

static inline void sample_add_weights(struct sample *sum, const struct sample *sample) {
    sum->total += sample->total;
    sum->count += sample->count;
    sum->records += sample->records;
    sum->count_variance += sample->count_variance;
    /* The earlier of equal waits wins, so that the order of merging does not matter. */
    if (sample->longest_us > sum->longest_us ||
        (sample->longest_us == sum->longest_us &&
         sample->longest_start_ns < sum->longest_start_ns)) {
        sum->longest_us = sample->longest_us;
        sum->longest_start_ns = sample->longest_start_ns;
    }
}

/* The scheduler's exact counts for one thread in one span. */
enum thread_counter {
    THREAD_USER_US,
    THREAD_SYSTEM_US,
    THREAD_RUNNABLE_US,
    THREAD_BLOCKED_US,
    THREAD_VOLUNTARY_SWITCHES,
    THREAD_INVOLUNTARY_SWITCHES,
    THREAD_MIGRATIONS,
    THREAD_MINOR_FAULTS,
    THREAD_MAJOR_FAULTS,
    THREAD_COUNTER_COUNT,
};

/* A process's resident memory, as measured at the end of a span. */
struct resident {
    int64_t at_ns; /* 0 if it was not measured */
    uint32_t all_kib, anonymous_kib;
};

struct resident_range {
    struct resident first, last;
};

static inline void resident_range_add(struct resident_range *sum,
                                      const struct resident_range *other) {
    if (!other->last.at_ns)
        return;
    if (!sum->first.at_ns || other->first.at_ns < sum->first.at_ns)
        sum->first = other->first;
    if (other->last.at_ns > sum->last.at_ns)
        sum->last = other->last;
}

struct thread_counters {
    uint32_t span;
    uint32_t thread;
    uint64_t values[THREAD_COUNTER_COUNT];
    struct resident_range resident; /* of its process. Usually only the main thread has it. */
};

static inline void thread_counters_add(struct thread_counters *sum,
                                       const struct thread_counters *other) {
    for (size_t i = 0; i < THREAD_COUNTER_COUNT; i++)
        sum->values[i] += other->values[i];
    resident_range_add(&sum->resident, &other->resident);
}

/* Summed over the host's CPUs, whatever the recording's scope. */
enum host_counter {
    HOST_USER_US,
    HOST_SYSTEM_US,
    HOST_IDLE_US,
    HOST_IOWAIT_US,
    HOST_IRQ_US,
    HOST_SOFTIRQ_US,
    HOST_STEAL_US,
    HOST_SWITCHES,
    /* Pressure: the time for which some task, or all that had work, lacked a resource. */
    HOST_CPU_SOME_US,
    HOST_MEMORY_SOME_US,
    HOST_MEMORY_FULL_US,
    HOST_IO_SOME_US,
    HOST_IO_FULL_US,
    HOST_COUNTER_COUNT,
};

struct window {
    uint64_t run_id; /* random, one for each start of the daemon */
    uint64_t sequence;
    int64_t start_ns, end_ns;
    uint32_t recorded_parts; /* what the daemon wrote */
    uint32_t parts;          /* what this profile has of that */
    uint32_t frequency_hz;
    uint32_t cpus;
    uint32_t processor;        /* see processor.h */
    bool has_times;            /* its records were timed, and it was searched for stalls */
    uint32_t stalls_dropped;   /* for being more than a window keeps */
    uint32_t events_dropped;   /* likewise */
    uint64_t threshold_us;     /* no wait this long was missed; shorter ones were sampled */
    uint64_t lost[PART_COUNT]; /* by kind: weight under MARKER_LOST */
    uint64_t stack_ends[STACK_END_COUNT]; /* user stacks walked */
    uint64_t host[HOST_COUNTER_COUNT];
    bool has_pressure;                  /* the kernel measured it */
    uint64_t memory_kib, available_kib; /* of the host, at the end; 0 if they are not known */
};

struct profile {
    VECTOR(const char *) strings; /* each stays where it is for the profile's life */
    VECTOR(struct module) modules;
    VECTOR(struct frame) frames;
    VECTOR(struct stack) stacks;
    VECTOR(struct thread) threads;
    VECTOR(struct label_set) label_sets;
    VECTOR(struct span) spans;
    VECTOR(struct sample) samples;
    VECTOR(struct thread_counters) counters;
    VECTOR(struct window) windows; /* none in a profile read from text */
    struct profile_lookup *lookup;
};

struct profile *profile_new(void);
/* Another owner, who must free it too, perhaps in another thread. Nobody may change it any more. */
struct profile *profile_share(struct profile *profile);
void profile_free(struct profile *profile);
DEFINE_AUTO(profile)

/* Each returns the index of the equal entry, adding one if there is none. */

/* The one place where names are made safe: ';' becomes ':', and control characters and invalid
 * UTF-8 become '?'. */
uint32_t profile_add_string(struct profile *profile, const char *text);
uint32_t profile_add_bytes(struct profile *profile, const char *text, size_t length);
uint32_t profile_add_module(struct profile *profile, const struct module *module);
uint32_t profile_add_frame(struct profile *profile, const struct frame *frame);
uint32_t profile_add_stack(struct profile *profile, uint32_t parent, uint32_t frame);
uint32_t profile_add_thread(struct profile *profile, const struct thread *thread);
uint32_t profile_add_labels(struct profile *profile, const struct label_set *labels);
uint32_t profile_add_span(struct profile *profile, const struct span *span);

/* A new stack, even if there is an equal one. profile_add_stack() never finds it. */
uint32_t profile_append_stack(struct profile *profile, uint32_t parent, uint32_t frame);

/* A safe copy that lasts as long as the profile. It has no index, which spares looking for one. */
const char *profile_keep_string(struct profile *profile, const char *text);

/* These add to the equal entry's weights, unless a sample is timed. */
void profile_add_sample(struct profile *profile, const struct sample *sample);
void profile_add_samples(struct profile *profile, const struct sample *samples, size_t count);
void profile_add_counters(struct profile *profile, const struct thread_counters *counters);

/* Roughly the memory that the profile holds. */
size_t profile_bytes(const struct profile *profile);

static inline const char *profile_string(const struct profile *profile, uint32_t string) {
    return profile->strings.items[string];
}

/* The innermost frame of a stack. */
static inline const struct frame *profile_leaf(const struct profile *profile, uint32_t stack) {
    return &profile->frames.items[profile->stacks.items[stack].frame];
}

static inline const char *profile_leaf_name(const struct profile *profile, uint32_t stack) {
    return profile_string(profile, profile_leaf(profile, stack)->name);
}

static inline const struct label_set *sample_labels(const struct profile *profile,
                                                    const struct sample *sample) {
    return &profile->label_sets.items[sample->labels];
}

/* The name of a thread's process, whole where that is known. */
static inline const char *thread_program(const struct profile *profile,
                                         const struct thread *thread) {
    return profile_string(profile, thread->program ?: thread->comm);
}

/* The names that users see, in lower case. */
extern const char *const reason_names[REASON_COUNT];
extern const char *const stack_end_names[STACK_END_COUNT];

static inline bool reason_is_idle(enum reason reason) {
    return reason >= REASON_CONDITION && reason <= REASON_IDLE;
}

/* Whether a runtime has stopped all of its threads. */
static inline bool reason_is_pause(enum reason reason) {
    return reason == REASON_GC || reason == REASON_SAFEPOINT;
}

/* The stack without its kernel frames: 0 for a kernel thread's. */
uint32_t profile_user_stack(const struct profile *profile, uint32_t stack);
