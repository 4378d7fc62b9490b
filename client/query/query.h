/* What the user asks about: a source, a range and a selection, from the options that commands
 * share. To ask a related question, derive a query with QUERY_WITH(). */
#pragma once

#include <errno.h>

#include "base/options.h"
#include "profile/selection.h"

/* Results that have exit codes of their own. */
#define ERROR_USAGE (-EBADRQC)
#define ERROR_UNAVAILABLE (-EHOSTDOWN) /* no daemon, or no permission */

/* Where the data comes from: the daemon's socket, unless one of the lists has an item. */
struct data_source {
    const char *socket;
    string_list dirs;
    string_list inputs;
    const char *event; /* of perf script text, or NULL */
};

/* From `since_ns` to `until_ns`. If the end is 0, it is now, or the end of a --dir. If the start is
 * 0, it is `last_ns` before the end. */
struct range {
    int64_t since_ns, until_ns, last_ns;
    bool given;    /* by the user, and not the default */
    bool at;       /* given by --at, as one moment */
    bool is_whole; /* without a start, it begins where its --dir does */
    bool undated;  /* given as times of day, which in an older --dir mean its last day */
};

struct query {
    struct data_source source;
    struct range range;
    unsigned parts; /* 1 << kind for each kind, and PART_COUNTERS */
    bool kind_given;
    string_list recorded; /* the kinds of a --dir that `record` wrote; else empty */
    bool any_kind; /* --input without --kind: the default kind must not hide what the text has */
    struct selection filters; /* only its filters count; derived queries borrow them */
    struct grouping by;
    bool debuginfo;
    string_list debug_dirs;
    bool json;
    /* As in struct selection. */
    int64_t step_ns;
    size_t samples_max;
    bool cuts_samples, of_memory;
};

/* As --kind takes it. */
static inline const char *query_kind_name(const struct query *query) {
    bool of_probe = query->parts == 1U << KIND_CALLS && query->filters.probe;
    return of_probe ? query->filters.probe : kind_of_parts(query->parts)->name;
}

enum filter_group {
    FILTERS_THREAD = 1 << 0, /* --pid, --comm, --unit and the like */
    FILTERS_SAMPLE = 1 << 1, /* --reason, and any filter on a label of samples */
    FILTERS_IDLE = 1 << 2,   /* --no-idle */
    FILTERS_FRAME = 1 << 3,  /* --match, --exclude */
    FILTERS_STACK = FILTERS_SAMPLE | FILTERS_IDLE | FILTERS_FRAME,
    FILTERS_ALL = FILTERS_THREAD | FILTERS_STACK,
};

/* The parts of the kinds that its source can have. */
unsigned query_source_parts(const struct query *query);

/* For a view that explains waits: 0, or a logged error if its source is a recording without them.
 */
int query_require_waits(const struct query *query);

/* The groups, of enum filter_group, in which the query has a filter. */
unsigned query_filters(const struct query *query);

/* How a derived query differs from its original. A member that is zero changes nothing. */
struct query_change {
    const struct data_source *source;
    const struct range *range;
    unsigned parts;                  /* in place of the original's */
    unsigned more_parts;             /* besides them */
    unsigned drop_filters;           /* enum filter_group */
    const struct selection *filters; /* replaces the patterns of each label for which it has any */
    bool drop_debuginfo;
    int64_t step_ns;
    size_t samples_max;
    bool cuts_samples, of_memory;
};

/* The one way to make a query from another, so that all that is not named is kept:
 * `struct query waits = QUERY_WITH(query, .parts = 1U << KIND_OFFCPU);`. The result borrows from
 * the original and from the change. */
struct query query_derive(const struct query *query, const struct query_change *change);
#define QUERY_WITH(query, ...) query_derive(query, &(struct query_change){__VA_ARGS__})

#define SPAN_ALL_TIME ((struct span){INT64_MIN, INT64_MAX})

/* What the query selects of a range, at a detail of enum detail. It borrows the filters. */
struct selection query_selection(const struct query *query, struct span range, unsigned detail);
/* A new profile with that selection of another. One without windows is in every range. */
struct profile *query_select(const struct query *query, const struct profile *from,
                             struct span range, unsigned detail);
