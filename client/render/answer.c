#include "client/render/answer.h"

#include <inttypes.h>

#include "client/render/time_text.h"

struct unit_text microseconds_text(uint64_t us) {
    return duration_text((int64_t)MIN(us, INT64_MAX / NS_PER_US / 2) * NS_PER_US);
}

struct unit_text answer_weight_text(const struct answer *answer, uint64_t weight) {
    if (answer_is_time(answer))
        return microseconds_text(weight);
    if (answer_is_bytes(answer))
        return size_text(weight);
    struct unit_text out;
    snprintf(out.text, sizeof(out.text), "%" PRIu64, weight);
    return out;
}

struct phrase thread_title(const struct profile *profile, const struct thread *thread) {
    struct phrase out = {0};
    phrase_add(&out, "%s", profile_string(profile, thread->comm));
    if (thread->name && thread->name != thread->comm)
        phrase_add(&out, "/%s", profile_string(profile, thread->name));
    if (thread->tid)
        phrase_add(&out, " (%" PRIu32 ")", thread->tid);
    return out;
}

void json_add_wait_count(struct json_object *object, const struct estimate *estimate) {
    json_add_uint(object, "count", estimate->count);
    json_add_string(object, "count_basis", count_basis_names[estimate_count_basis(estimate)]);
    json_add_uint(object, "records", estimate->records);
}

void json_add_time(struct json_object *object, const char *key, int64_t ns) {
    AUTO_FREE char *exact_key = xasprintf("%s_ns", key);
    json_add_string(object, key, time_iso_text(ns).text);
    json_add_int(object, exact_key, ns);
}

void json_add_span(struct json_object *object, struct span span) {
    json_add_string(object, "start", span.end_ns ? time_iso_text(span.start_ns).text : NULL);
    json_add_string(object, "end", span.end_ns ? time_iso_text(span.end_ns).text : NULL);
    json_add(object, "start_ns", span.end_ns ? json_object_new_int64(span.start_ns) : NULL);
    json_add(object, "end_ns", span.end_ns ? json_object_new_int64(span.end_ns) : NULL);
}

void json_add_coverage(struct json_object *root, const struct answer *answer) {
    json_add_span(root, answer->covered);
    json_add_real(root, "recorded_s", (double)answer->recorded_ns / NS_PER_S);
    struct json_object *gaps = json_add_array(root, "gaps");
    VECTOR_FOREACH(gap, &answer->coverage.gaps)
        json_add_span(json_add_object(gaps, NULL), *gap);
}

void json_add_label(struct json_object *object, enum label label, const char *text,
                    const struct profile *profile, const struct thread *thread) {
    bool has_id = label == LABEL_CONTAINER && thread->container;
    json_add_string(object, label_table[label].name,
                    has_id ? profile_string(profile, thread->container) : text);
    if (has_id && thread->container_name)
        json_add_string(object, "container_name", profile_string(profile, thread->container_name));
    if (has_id && thread->pod)
        json_add_string(object, "pod", profile_string(profile, thread->pod));
}

struct json_object *answer_json(const struct answer *answer) {
    struct json_object *root = json_object_new_object();
    json_add_string(root, "kind",
                    answer->timed || answer->query.kind_given ? query_kind_name(&answer->query)
                                                              : NULL);
    json_add_string(root, "unit",
                    answer_is_time(answer) ? "us"
                    : answer->timed        ? answer_kind(answer)->unit
                                           : "count");
    json_add_coverage(root, answer);
    json_add_uint(root, "total", answer->total);
    return root;
}
