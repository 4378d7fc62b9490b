#include "client/answer.h"

#include <inttypes.h>

#include "client/times.h"

int answer_load(const struct query *query, unsigned detail, struct answer **ret) {
    AUTO(answer) *answer = NEW(struct answer);
    answer->detail = detail | grouping_detail(&query->by);
    int error = snapshot_open(query, answer->detail, &answer->snapshot);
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

void answer_free(struct answer *answer) {
    if (!answer)
        return;
    profile_free(answer->profile);
    coverage_clear(&answer->coverage);
    snapshot_free(answer->snapshot);
    free(answer);
}

bool answer_is_time(const struct answer *answer, const struct query *query) {
    return answer->timed && !(query->parts & 1U << KIND_FAULTS);
}

struct unit_text answer_weight_text(const struct answer *answer, const struct query *query,
                                    uint64_t weight) {
    if (answer_is_time(answer, query))
        return duration_text((int64_t)MIN(weight, INT64_MAX / NS_PER_US / 2) * NS_PER_US);
    struct unit_text out;
    snprintf(out.text, sizeof(out.text), "%" PRIu64, weight);
    return out;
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
                    : answer->timed               ? "faults"
                                                  : "count");
    json_add_span(root, answer->covered);
    json_add_real(root, "recorded_s", (double)answer->recorded_ns / NS_PER_S);
    struct json_object *gaps = json_add_array(root, "gaps");
    VECTOR_FOREACH(gap, &answer->coverage.gaps)
        json_add_span(json_add_object(gaps, NULL), *gap);
    json_add_uint(root, "total", answer->total);
    return root;
}
