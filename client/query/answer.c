#include "client/query/answer.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/times.h"

/* The snapshot also has `more_parts`, for later reads. */
static int load(const struct query *query, unsigned detail, unsigned more_parts,
                struct answer **ret) {
    AUTO(answer) *answer = NEW(struct answer);
    answer->detail = detail | grouping_detail(&query->by);
    struct query opened = *query;
    opened.parts |= more_parts;
    int error = snapshot_open(&opened, answer->detail, &answer->snapshot);
    if (error < 0)
        return error;
    answer->asked = answer->snapshot->asked;
    error = snapshot_read(answer->snapshot, query, answer->asked, answer->detail, &answer->coverage,
                          &answer->profile);
    if (error < 0)
        return error;

    answer->timed = !answer->snapshot->input;
    answer->covered = (struct span){answer->coverage.start_ns, answer->coverage.end_ns};
    answer->recorded_ns = answer->coverage.recorded_ns;
    VECTOR_FOREACH(sample, &answer->profile->samples)
        answer->total += sample->total;
    *ret = MOVE(answer);
    return 0;
}

int answer_load(const struct query *query, unsigned detail, struct answer **ret) {
    return load(query, detail, 0, ret);
}

static int bound_wait_counts(struct answer *answer, const struct query *query) {
    bool estimated = false;
    VECTOR_FOREACH(sample, &answer->profile->samples)
        estimated |= sample->count_variance != 0;
    if (!estimated)
        return 0;
    struct query threads = {.parts = PART_COUNTERS};
    memcpy(threads.filters.lists, query->filters.lists, sizeof(threads.filters.lists));
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *counters = NULL;
    int error = snapshot_read(answer->snapshot, &threads, answer->covered,
                              answer->detail & DETAIL_THREADS, &coverage, &counters);
    /* Counters of less time than the waits' are no bound. */
    if (error >= 0 && coverage.recorded_ns >= answer->recorded_ns && !coverage.partial_windows &&
        !coverage.skipped.count)
        profile_bound_wait_counts(answer->profile, counters, answer->detail & DETAIL_THREADS);
    return error;
}

int answer_load_counted(const struct query *query, unsigned detail, struct answer **ret) {
    AUTO(answer) *answer = NULL;
    bool waits = query->parts & 1U << KIND_OFFCPU;
    int error = load(query, detail, waits ? PART_COUNTERS : 0, &answer);
    if (error < 0 || (error = bound_wait_counts(answer, query)) < 0)
        return error;
    *ret = MOVE(answer);
    return 0;
}

void answer_free(struct answer *answer) {
    if (!answer)
        return;
    profile_free(answer->profile);
    coverage_clear(&answer->coverage);
    snapshot_free(answer->snapshot);
    free(answer);
}

bool answer_is_time(const struct answer *answer, const struct query *query) {
    return answer->timed && !kind_of_parts(query->parts)->unit;
}

struct unit_text answer_weight_text(const struct answer *answer, const struct query *query,
                                    uint64_t weight) {
    if (answer_is_time(answer, query))
        return duration_text((int64_t)MIN(weight, INT64_MAX / NS_PER_US / 2) * NS_PER_US);
    struct unit_text out;
    snprintf(out.text, sizeof(out.text), "%" PRIu64, weight);
    return out;
}

void json_add_wait_count(struct json_object *object, const struct estimate *estimate) {
    json_add_uint(object, "count", estimate->count);
    json_add_string(object, "count_basis", count_basis_names[estimate_count_basis(estimate)]);
    json_add_uint(object, "records", estimate->records);
}

void json_add_span(struct json_object *object, struct span span) {
    json_add_string(object, "start", span.end_ns ? time_iso_text(span.start_ns).text : NULL);
    json_add_string(object, "end", span.end_ns ? time_iso_text(span.end_ns).text : NULL);
    json_add(object, "start_ns", span.end_ns ? json_object_new_int64(span.start_ns) : NULL);
    json_add(object, "end_ns", span.end_ns ? json_object_new_int64(span.end_ns) : NULL);
}

struct json_object *answer_json(const struct answer *answer, const struct query *query) {
    struct json_object *root = json_object_new_object();
    json_add_string(root, "kind",
                    answer->timed || query->kind_given ? query_kind_name(query) : NULL);
    json_add_string(root, "unit",
                    answer_is_time(answer, query) ? "us"
                    : answer->timed               ? kind_of_parts(query->parts)->unit
                                                  : "count");
    json_add_span(root, answer->covered);
    json_add_real(root, "recorded_s", (double)answer->recorded_ns / NS_PER_S);
    struct json_object *gaps = json_add_array(root, "gaps");
    VECTOR_FOREACH(gap, &answer->coverage.gaps)
        json_add_span(json_add_object(gaps, NULL), *gap);
    json_add_uint(root, "total", answer->total);
    return root;
}
