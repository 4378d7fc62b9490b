/* The text of `why` and `stacks` is made from their JSON, so that the two cannot differ. */
#pragma once

#include "base/units.h"
#include "client/render/json.h"
#include "client/render/terminal.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define JSON_FOREACH(item, array)                                                   \
    for (struct json_object *array_ = (array), *item = NULL; array_; array_ = NULL) \
        for (size_t i_ = 0; (item = json_object_array_get_idx(array_, i_)); i_++)
// NOLINTEND(bugprone-macro-parentheses)

/* A member that is absent or null reads as empty, or as zero. */

static inline struct json_object *member(struct json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static inline const char *member_text(struct json_object *object, const char *key) {
    return json_object_get_string(member(object, key)) ?: "";
}

static inline int64_t member_int(struct json_object *object, const char *key) {
    return json_object_get_int64(member(object, key));
}

static inline double member_real(struct json_object *object, const char *key) {
    return json_object_get_double(member(object, key));
}

static inline bool member_flag(struct json_object *object, const char *key) {
    return json_object_get_boolean(member(object, key));
}

static inline size_t member_count(struct json_object *object, const char *key) {
    return member(object, key) ? json_object_array_length(member(object, key)) : 0;
}

/* Of a member in microseconds. */
struct unit_text member_duration(struct json_object *object, const char *key);

struct phrase {
    char text[400];
};

/* Of an object with pid, tid, comm and name: "flusher/1235 of shop[1234]", or "shop[1234]" for a
 * main thread. The process is left out if it is `known_pid`. */
struct phrase thread_phrase(struct json_object *thread, int64_t known_pid);

/* Of an object's `threads`: "8 threads (worker) of shop[1234]", "3 processes of postgres (7, 8,
 * 9)", "shop[1234] and 2 other programs". */
struct phrase threads_phrase(struct json_object *object, int64_t known_pid);

/* Only the process or processes: "shop[1234]", "cc1 (40 processes)". */
struct phrase processes_phrase(struct json_object *object);

/* The pid that all of an object's `threads` have, or 0. */
int64_t threads_pid(struct json_object *object);

/* A line is written in pieces, and breaks between them at the terminal's width. */
void line_begin(int indent, int hanging_indent);
__attribute__((format(printf, 2, 3))) void line_put(enum style style, const char *format, ...);
/* An object's `frames`, as many as fit: "read ← load_page ← main". */
void line_put_frames(struct json_object *object);
void line_end(void);

/* The `deadlocks` of a result, each followed by an empty line. */
void print_deadlocks(struct json_object *root);
