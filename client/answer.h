/* The one way from a query to its data. */
#pragma once

#include "base/units.h"
#include "client/query.h"
#include "client/render/json.h"

struct answer {
    /* Only what was selected, merged over the sources. With --by, its stacks are unchanged. */
    struct profile *profile;
    /* False for --input, which has no times or units: the rest is then zero. */
    bool timed;
    struct span asked;        /* the range, resolved */
    struct span covered;      /* from the first window's start to the last one's end */
    int64_t recorded_ns;      /* the time that windows cover: divide by this for a rate */
    VECTOR(struct span) gaps; /* inside `covered`, in order */
    uint64_t total;           /* of all samples */
};

/* `detail` is what to keep apart, of profile/selection.h's bits; less is faster. Returns 0, also
 * when nothing is selected, or a logged error that a command can return. Prints nothing else. */
int answer_load(const struct query *query, unsigned detail, struct answer **ret);
void answer_free(struct answer *answer);
DEFINE_AUTO(answer)

/* On stderr: the range covered, gaps, losses and hints; if nothing was selected, what there is. */
void answer_describe(const struct answer *answer, const struct query *query);

/* The start of every --json result: {kind, unit, start, end, recorded_s, gaps, total}. */
struct json_object *answer_json(const struct answer *answer, const struct query *query);

/* A weight of this answer for people: "1.50s", or a plain number for faults and --input. */
struct unit_text answer_weight_text(const struct answer *answer, const struct query *query,
                                    uint64_t weight);
