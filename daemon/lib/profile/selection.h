/* What a query asks for, and the merge that answers it. */
#pragma once

#include "profile/profile.h"

#include <regex.h>

#define SELECTION_MATCHES_MAX 60

struct stack_weight {
    uint32_t stack;
    uint32_t process; /* its name: a string of the merged profile */
    uint64_t total;
    uint8_t kind, reason;
};
typedef VECTOR(struct stack_weight) stack_weights;

/* `profile` has the sample's thread. */
static inline struct stack_weight stack_weight_of(const struct profile *profile,
                                                  const struct sample *sample) {
    return (struct stack_weight){sample->stack, profile->threads.items[sample->thread].comm,
                                 sample->total, sample->kind, sample->reason};
}

/* Selected samples, with their stacks as one source of a merge has them. */
struct source_stacks {
    const struct profile *from;  /* has no samples, and its strings may not be safe to print */
    const uint64_t *string_keys; /* a hash of each of those, which is the same in every source */
    stack_weights weights;
};

/* Building one tree of all stacks is most of the cost of a merge, and some views need little of it.
 * With these, a merged stack has only its defects (see defects.h). Each may be NULL. */
struct stack_hooks {
    void *context;
    /* Whether a thread's stacks also stay apart and keep their leaves; those of waits stay whole.
     * Several threads may call it at once. */
    bool (*keeps)(const void *context, const struct profile *from, uint32_t thread);
    /* Called before any stacks, and again if the merge starts over with another profile. */
    void (*begin)(void *context, struct profile *into);
    /* Sees each selected sample once. */
    void (*visit)(void *context, const struct source_stacks *stacks);
};

/* Start from SELECTION_ALL, or from zeroes and set the first four members. */
struct selection {
    int64_t since_ns, until_ns; /* profile_merge() takes a span that overlaps this whole */
    unsigned parts;             /* 1 << kind for each kind, and PART_COUNTERS */
    unsigned detail;            /* enum detail */
    const char *probe;          /* of the calls, only this one's; NULL for all */
    bool no_idle;
    bool of_memory; /* only the counters that have it; with `step_ns`, those are kept in steps */
    const struct stack_hooks *hooks; /* or NULL; only with DETAIL_STACKS */

    /* Only a reader of stores heeds these three. */
    int64_t step_ns;    /* with DETAIL_SPANS: sum what has times in steps of this length */
    size_t samples_max; /* give up once the answer has more; 0 for no limit */
    bool cuts_samples;  /* to the range, although the counters beside them cannot be cut */

    /* Set by selection_add(). A sample must match one pattern of every label that has any. */
    VECTOR(char *) lists[LABEL_COUNT];
    uint32_t reasons; /* 1 << reason for each; 0 for all */
    VECTOR(regex_t) matches, excludes;
};

#define SELECTION_ALL    \
    ((struct selection){ \
        .since_ns = INT64_MIN, .until_ns = INT64_MAX, .parts = PARTS_ALL, .detail = DETAIL_ALL})

/* A plain copy of a selection, to change its range, parts or detail, borrows the filters: clear
 * only the original. */
void selection_clear(struct selection *selection);
#define AUTO_SELECTION CLEANUP(selection_clear) struct selection

/* These add an option's argument. They return NULL, or what is wrong in words that can follow the
 * quoted text and a colon, valid until the next call. */

/* A list of patterns, with commas. */
const char *selection_add(struct selection *selection, enum label label, const char *text);
/* An extended regular expression on frames. A stack must match each one, or with `exclude` none. */
const char *selection_add_regex(struct selection *selection, bool exclude, const char *text);

bool selection_has_thread(const struct selection *selection, const struct profile *profile,
                          uint32_t thread);
bool selection_has_labels(const struct selection *selection, const struct profile *profile,
                          uint32_t labels);

/* The enum detail of the labels that it filters on. */
unsigned selection_filtered_detail(const struct selection *selection);

/* Add to `into` what the selection keeps of `from`, at its detail, and the windows in its range.
 * A profile without windows has no time, and is in every range. Counters pass only the filters
 * on threads. */
void profile_merge(struct profile *into, const struct profile *from,
                   const struct selection *selection);
/* The same into a new profile. */
struct profile *profile_select(const struct profile *from, const struct selection *selection);
