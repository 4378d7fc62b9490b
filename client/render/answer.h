/* What all views show of an answer: its weights as text, and the fields that JSON has in common. */
#pragma once

#include "client/analysis/weights.h"
#include "client/query/answer.h"
#include "client/render/json.h"
#include "client/render/terminal.h"

/* The start of every --json result: {kind, unit, start, end, start_ns, end_ns, recorded_s, gaps,
 * total}. */
struct json_object *answer_json(const struct answer *answer);

/* Of those, the six from start to gaps. */
void json_add_coverage(struct json_object *root, const struct answer *answer);

/* Adds a label of --by, whose text is given. A container has its id there, and its names beside. */
void json_add_label(struct json_object *object, enum label label, const char *text,
                    const struct profile *profile, const struct thread *thread);

/* Adds KEY, in ISO 8601, and KEY_ns. */
void json_add_time(struct json_object *object, const char *key, int64_t ns);

/* Adds count, count_basis and records. */
void json_add_wait_count(struct json_object *object, const struct estimate *estimate);

/* Adds start and end, in ISO 8601, and start_ns and end_ns. */
void json_add_span(struct json_object *object, struct span span);

/* A weight of this answer for people: "1.50s", or a plain number. */
struct unit_text answer_weight_text(const struct answer *answer, uint64_t weight);

/* For other tools' files: "nginx (1234)", or with a name of its own "java/GC (1240)". */
struct phrase thread_title(const struct profile *profile, const struct thread *thread);

/* "850us", "1.50s". */
struct unit_text microseconds_text(uint64_t us);
