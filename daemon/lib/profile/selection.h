/* What a query asks for, and the merge that answers it. */
#pragma once

#include "profile/profile.h"

#include <regex.h>

/* What an answer keeps apart. Whatever is left out is summed, and costs nothing to read. */
enum detail {
    DETAIL_SPANS = 1 << 0,     /* else one span, the range covered */
    DETAIL_THREADS = 1 << 1,   /* else a thread has only its `comm`, and any hint */
    DETAIL_STACKS = 1 << 2,    /* else every stack is 0 */
    DETAIL_ADDRESSES = 1 << 3, /* else one frame a function, with no address or line */
    DETAIL_WAKERS = 1 << 4,    /* else `waker`, `waker_stack` and `owner_tid` are 0 */
    DETAIL_SERVICES = 1 << 5,  /* a cheaper DETAIL_THREADS: all labels but pid, tid and name */
    DETAIL_ALL = (1 << 6) - 1,
};

enum filter {
    FILTER_PID,
    FILTER_TID,
    FILTER_COMM, /* the process's name, or its script with or without the folders */
    FILTER_THREAD,
    FILTER_USER,      /* a name or a uid */
    FILTER_UNIT,      /* ".service" may be left out */
    FILTER_CGROUP,    /* it and all below; with or without /sys/fs/cgroup in front */
    FILTER_CONTAINER, /* a name, or an id cut to any length from 4 */
    FILTER_REASON,    /* keeps only waits */
    FILTER_MATCH,     /* an extended regular expression on frames; a stack must match each one */
    FILTER_EXCLUDE,
    FILTER_COUNT,
};

#define SELECTION_MATCHES_MAX 60

/* Start from SELECTION_ALL, or from zeroes and set the first four members. */
struct selection {
    int64_t since_ns, until_ns; /* a span that overlaps this is taken whole */
    unsigned parts;             /* 1 << kind for each kind, and PART_COUNTERS */
    unsigned detail;            /* enum detail */
    bool no_idle;

    /* Set by selection_add(). A thread must match one entry of every list that has any. */
    VECTOR(char *) lists[FILTER_REASON];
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

/* Add an option's argument: a list with commas, or one regular expression. Returns NULL, or what
 * is wrong in words that can follow the quoted text and a colon, valid until the next call. */
const char *selection_add(struct selection *selection, enum filter filter, const char *text);

/* "cpu", "offcpu", "wall" or "faults" as parts. Returns NULL, or what is wrong. */
const char *kind_parse(const char *text, unsigned *ret_parts);

bool selection_has_thread(const struct selection *selection, const struct profile *profile,
                          uint32_t thread);

/* Whether threads of one service may fare differently. */
bool selection_splits_services(const struct selection *selection);

/* Add to `into` what the selection keeps of `from`, at its detail, and the windows in its range.
 * A profile without windows has no time, and is in every range. Counters pass only the filters
 * on threads. */
void profile_merge(struct profile *into, const struct profile *from,
                   const struct selection *selection);
