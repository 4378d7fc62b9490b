#include "client/query/answer.h"

#define PRECISION_NS (10 * NS_PER_MS)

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
    struct query opened =
        QUERY_WITH(query, .more_parts = (answer->counts_waits ? PART_COUNTERS : 0) |
                                        (detail & DETAIL_WITH_STALLS ? PART_STALLS : 0) |
                                        (detail & DETAIL_WITH_EVENTS ? PART_EVENTS : 0) |
                                        (query->parts & 1U << KIND_OFFCPU ? PARTS_OF_WAITS : 0));
    int error = dataset_open(&opened, answer->detail, &answer->dataset);
    if (error < 0)
        return error;
    answer->asked = answer->dataset->asked;
    answer->timed = answer->dataset->reader;
    *ret = MOVE(answer);
    return 0;
}

static void answer_clear(struct answer *answer) {
    profile_free(MOVE(answer->profile));
    coverage_clear(&answer->coverage);
}

static void answer_sum_up(struct answer *answer) {
    answer->covered = (struct span){answer->coverage.start_ns, answer->coverage.end_ns};
    answer->recorded_ns = answer->coverage.recorded_ns;
    answer->total = 0;
    VECTOR_FOREACH(sample, &answer->profile->samples)
        answer->total += sample->total;
}

void answer_outline(struct answer *answer) {
    answer_clear(answer);
    answer->profile = answer->timed ? reader_outline(answer->dataset->reader, answer->asked,
                                                     answer->query.parts, &answer->coverage)
                                    : dataset_read(answer->dataset, &answer->query, answer->asked,
                                                   DETAIL_SPANS, NULL);
    answer_sum_up(answer);
}

void answer_read(struct answer *answer, const struct stack_hooks *hooks) {
    answer_clear(answer);
    answer->profile = dataset_read_hooked(answer->dataset, &answer->query, answer->asked,
                                          answer->detail, hooks, &answer->coverage);
    answer_sum_up(answer);
    if (answer->counts_waits)
        bound_wait_counts(answer);
}

struct answer *answer_of_goroutines(const struct answer *answer, unsigned detail) {
    struct answer *parked = NEW(struct answer);
    *parked = (struct answer){
        .query = QUERY_WITH(&answer->query, .parts = 1U << KIND_GOROUTINES),
        .timed = answer->timed,
        .asked = answer->asked,
        .detail = detail,
        .dataset = answer->dataset,
        .borrows_dataset = true,
    };
    answer_read(parked, NULL);
    return parked;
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
    answer_clear(answer);
    if (!answer->borrows_dataset)
        dataset_free(answer->dataset);
    free(answer);
}

int64_t answer_precision_ns(const struct answer *answer) {
    int64_t untimed_ns = answer->coverage.untimed_ns;
    return untimed_ns < NS_PER_S / 2 ? untimed_ns
                                     : (untimed_ns + NS_PER_S / 2) / NS_PER_S * NS_PER_S;
}

bool answer_cuts_samples(const struct answer *answer) {
    struct span cut = answer->coverage.of_samples;
    return cut.end_ns && (llabs(cut.start_ns - answer->covered.start_ns) >= PRECISION_NS ||
                          llabs(cut.end_ns - answer->covered.end_ns) >= PRECISION_NS);
}

bool answer_is_time(const struct answer *answer) {
    return answer->timed && !answer_kind(answer)->unit;
}
