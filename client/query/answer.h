/* An answer is the profile that a query selects, with the time that it covers. */
#pragma once

#include "base/units.h"
#include "client/query/dataset.h"
#include "profile/estimates.h"

struct answer {
    struct query query; /* a copy, which borrows what the original did */
    /* Only what was selected, merged over the sources. With --by, its stacks are unchanged. */
    struct profile *profile;
    uint64_t total; /* of all samples */
    /* False for --input, which has no clock and no unit: the next four are then zero. */
    bool timed;
    struct span asked;        /* the range, resolved */
    struct span covered;      /* from the first window's start to the last one's end */
    int64_t recorded_ns;      /* the time that windows cover: divide by this for a rate */
    struct coverage coverage; /* with the gaps and the skipped files */
    unsigned detail;
    bool counts_waits;
    struct dataset *dataset; /* for further reads of the same data */
    bool borrows_dataset;
};

/* Add this to the detail for a view that shows counts of waits. They are then bounded by the
 * threads' context switches. */
#define DETAIL_WAIT_COUNTS (DETAIL_ALL + 1)

/* And these for one that goes on to read that part from the answer's dataset. */
#define DETAIL_WITH_STALLS (DETAIL_WAIT_COUNTS << 1)
#define DETAIL_WITH_EVENTS (DETAIL_WAIT_COUNTS << 2)

/* `detail` is what to keep apart, of enum detail, besides what --by needs; less is faster. Returns
 * 0, also when nothing is selected, or a logged error that a command can return. */
int answer_load(const struct query *query, unsigned detail, struct answer **ret);
/* Its two steps, for a view that has hooks for the stacks. Another read replaces the first. */
int answer_open(const struct query *query, unsigned detail, struct answer **ret);
void answer_read(struct answer *answer, const struct stack_hooks *hooks);
/* The same selection of the goroutines, for an answer that has the waits of threads. It borrows
 * that one's dataset. */
struct answer *answer_of_goroutines(const struct answer *answer, unsigned detail);
/* In place of a read, find the coverage and the spans. A store's samples are not read. */
void answer_outline(struct answer *answer);
void answer_free(struct answer *answer);
DEFINE_AUTO(answer)

static inline const struct kind_info *answer_kind(const struct answer *answer) {
    return kind_of_parts(answer->query.parts);
}

/* The longest span in it that has no times, less the lateness of its end; 0 if there is none. */
int64_t answer_precision_ns(const struct answer *answer);

/* Whether the samples cover another range than the counters beside them do. */
bool answer_cuts_samples(const struct answer *answer);

/* Whether its weights are microseconds, and not faults or the counts of an --input. */
bool answer_is_time(const struct answer *answer);

static inline bool answer_is_bytes(const struct answer *answer) {
    return answer->timed && kind_is_of_bytes(answer_kind(answer));
}

/* Never for --input, which does not say how many samples its counts rest on. */
static inline bool answer_has_few_samples(const struct answer *answer,
                                          const struct estimate *estimate) {
    return answer->timed && estimate_has_few_samples(estimate);
}
