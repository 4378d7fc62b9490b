/* Inside the reader: its files, and which spans of which a query takes. */
#pragma once

#include "base/table.h"
#include "client/query/reader.h"
#include "format/file.h"

struct stored_file {
    char *name;
    struct file *file; /* NULL if it could not be opened */
    int error;         /* why it is skipped, or 0 */
};

struct reader {
    VECTOR(struct stored_file) files;
    struct decoder decoder;
};

/* One part of one file. */
struct planned_file {
    struct stored_file *stored;
    unsigned part;
    uint32_t *span_map; /* for each of its spans, SPAN_LEFT_OUT or else 0, for the caller to set */
    bool whole;         /* all of its spans are taken, and none is cut */
};

/* Each window is in it once for each part. */
struct plan {
    struct span range;                  /* widened to the whole of each span without times */
    bool cuts;                          /* spans with times are cut to the range */
    int64_t untimed_ns, untimed_end_ns; /* as in struct coverage */
    VECTOR(struct planned_file) files;
    VECTOR(struct window) windows; /* in order of time, with the parts that were found */
};

/* Plan the windows of a range, or if `only` is set those of that span. With the counters or the
 * stalls among the parts, all spans are taken whole. */
void plan_make(struct reader *reader, int64_t since_ns, int64_t until_ns,
               const struct listed_span *only, unsigned parts, struct plan *ret);
void plan_clear(struct plan *plan);
#define AUTO_PLAN CLEANUP(plan_clear) struct plan

static inline bool plan_cuts(const struct plan *plan, const struct file_span *span) {
    return plan->cuts && span->has_times &&
           (span->start_ns < plan->range.start_ns || span->end_ns > plan->range.end_ns);
}

/* The part of a span that the plan takes. */
static inline struct span plan_taken(const struct plan *plan, const struct file_span *span) {
    struct span whole = {span->start_ns, span->end_ns};
    return plan_cuts(plan, span) ? span_intersection(whole, plan->range) : whole;
}

struct coverage plan_coverage(const struct plan *plan, const struct reader *reader, unsigned parts);

static inline uint64_t window_key(const struct window *window) {
    return window->run_id + window->sequence * UINT64_C(0x9e3779b97f4a7c15);
}
