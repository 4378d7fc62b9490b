/* The one way from a query to its data. */
#pragma once

#include "base/units.h"
#include "client/query/snapshot.h"
#include "client/render/json.h"
#include "profile/estimates.h"

struct answer {
    /* Only what was selected, merged over the sources. With --by, its stacks are unchanged. */
    struct profile *profile;
    uint64_t total; /* of all samples */
    /* False for --input, which has no clock and no unit: the next four are then zero. */
    bool timed;
    struct span asked;        /* the range, resolved */
    struct span covered;      /* from the first window's start to the last one's end */
    int64_t recorded_ns;      /* the time that windows cover: divide by this for a rate */
    struct coverage coverage; /* has the gaps */
    unsigned detail;
    struct snapshot *snapshot; /* to read more of the same data */
};

/* `detail` is what to keep apart, of enum detail, besides what --by needs; less is faster. Returns
 * 0, also when nothing is selected, or a logged error that a command can return. */
int answer_load(const struct query *query, unsigned detail, struct answer **ret);
/* The same for a view that shows counts of waits, which this bounds by the threads' switches. */
int answer_load_counted(const struct query *query, unsigned detail, struct answer **ret);
void answer_free(struct answer *answer);
DEFINE_AUTO(answer)

/* A query for all threads and stacks of these parts, whose frames are named as in `query`. */
static inline struct query query_for_everything(const struct query *query, unsigned parts) {
    struct query everything = *query;
    everything.filters = (struct selection){0};
    everything.parts = parts;
    return everything;
}

/* On stderr: the range covered, gaps, losses and hints; if nothing was selected, what there is. */
void answer_describe(const struct answer *answer, const struct query *query);

/* The start of every --json result: {kind, unit, start, end, start_ns, end_ns, recorded_s, gaps,
 * total}. */
struct json_object *answer_json(const struct answer *answer, const struct query *query);

/* Adds count, count_basis and records. */
void json_add_wait_count(struct json_object *object, const struct estimate *estimate);

/* Adds start and end, in ISO 8601, and start_ns and end_ns. */
void json_add_span(struct json_object *object, struct span span);

/* Whether its weights are microseconds, and not faults or the counts of an --input. */
bool answer_is_time(const struct answer *answer, const struct query *query);

/* A weight of this answer for people: "1.50s", or a plain number. */
struct unit_text answer_weight_text(const struct answer *answer, const struct query *query,
                                    uint64_t weight);

/* What the counts of an --input rest on is not known. */
static inline bool answer_has_few_samples(const struct answer *answer,
                                          const struct estimate *estimate) {
    return answer->timed && estimate_has_few_samples(estimate);
}

static inline double percent_of(double part, double whole) {
    return whole > 0 ? 100 * part / whole : 0;
}
