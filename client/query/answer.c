#include "client/query/answer.h"

static void bound_wait_counts(struct answer *answer) {
    bool estimated = false;
    VECTOR_FOREACH(sample, &answer->profile->samples)
        estimated |= sample->count_variance != 0;
    if (!estimated)
        return;
    struct query threads = QUERY_WITH(&answer->query, .parts = PART_COUNTERS,
                                      .drop_filters = FILTERS_STACK, .drop_debuginfo = true);
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *counters = dataset_read(answer->dataset, &threads, answer->covered,
                                           answer->detail & DETAIL_THREADS, &coverage);
    /* Counters that cover less time than the waits do are no upper bound on them. */
    if (coverage.recorded_ns >= answer->recorded_ns && !coverage.partial_windows &&
        !coverage.skipped.count)
        profile_bound_wait_counts(answer->profile, counters, answer->detail & DETAIL_THREADS);
}

int answer_open(const struct query *query, unsigned detail, struct answer **ret) {
    AUTO(answer) *answer = NEW(struct answer);
    answer->query = *query;
    answer->detail = (detail & DETAIL_ALL) | grouping_detail(&query->by);
    answer->counts_waits = detail & DETAIL_WAIT_COUNTS && query->parts & 1U << KIND_OFFCPU;
    struct query opened = QUERY_WITH(query, .more_parts = answer->counts_waits ? PART_COUNTERS : 0);
    int error = dataset_open(&opened, answer->detail, &answer->dataset);
    if (error < 0)
        return error;
    answer->asked = answer->dataset->asked;
    answer->timed = answer->dataset->reader;
    *ret = MOVE(answer);
    return 0;
}

void answer_read(struct answer *answer, const struct stack_hooks *hooks) {
    profile_free(answer->profile);
    coverage_clear(&answer->coverage);
    answer->profile = dataset_read_hooked(answer->dataset, &answer->query, answer->asked,
                                          answer->detail, hooks, &answer->coverage);
    answer->covered = (struct span){answer->coverage.start_ns, answer->coverage.end_ns};
    answer->recorded_ns = answer->coverage.recorded_ns;
    answer->total = 0;
    VECTOR_FOREACH(sample, &answer->profile->samples)
        answer->total += sample->total;
    if (answer->counts_waits)
        bound_wait_counts(answer);
}

int answer_load(const struct query *query, unsigned detail, struct answer **ret) {
    int error = answer_open(query, detail, ret);
    if (error == 0)
        answer_read(*ret, NULL);
    return error;
}

void answer_free(struct answer *answer) {
    if (!answer)
        return;
    profile_free(answer->profile);
    coverage_clear(&answer->coverage);
    dataset_free(answer->dataset);
    free(answer);
}

bool answer_is_time(const struct answer *answer) {
    return answer->timed && !answer_kind(answer)->unit;
}
