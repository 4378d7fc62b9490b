/* What a query asks for, and the merge that answers it. */
#pragma once

#include "profile/profile.h"

#include <regex.h>

#define SELECTION_MATCHES_MAX 60

/* Start from SELECTION_ALL, or from zeroes and set the first four members. */
struct selection {
    int64_t since_ns, until_ns; /* a span that overlaps this is taken whole */
    unsigned parts;             /* 1 << kind for each kind, and PART_COUNTERS */
    unsigned detail;            /* enum detail */
    bool no_idle;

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
