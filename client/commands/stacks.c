#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/log.h"
#include "client/analysis/waits/deadlocks.h"
#include "client/cli/times.h"
#include "client/commands/command.h"
#include "client/query/answer.h"
#include "client/render/describe.h"
#include "client/render/waits/phrases.h"

#define TIDS_NAMED 12
#define ROUNDING_NS (10 * NS_PER_MS)

struct moment {
    struct profile *everyone;
    int64_t time_ns;
    int64_t recording_since_ns; /* 0 if it is not known */
};

/* Reading */

static int read_daemon(const struct query *query, struct snapshot *snapshot,
                       struct moment *moment) {
    struct protocol_call call = {.socket = query->source.socket};
    AUTO_JSON *status = NULL;
    snapshot->reader = reader_new();
    int error = protocol_status(&call, &status);
    moment->recording_since_ns =
        clock_ns(CLOCK_REALTIME) - (int64_t)(member_real(status, "recording_s") * NS_PER_S);
    if (error < 0 || (error = protocol_stacks(&call, reader_add_file, snapshot->reader)) < 0)
        return source_call_failed(&call, error);
    snapshot->held = reader_extent(snapshot->reader);
    return 0;
}

/* A store has the threads that were waiting when it ends. */
static void keep_last_waits(struct moment *moment) {
    struct profile *profile = moment->everyone;
    size_t kept = 0;
    VECTOR_FOREACH(sample, &profile->samples)
        if (sample->unfinished && wait_reaches(sample_longest(sample).end_ns, moment->time_ns))
            profile->samples.items[kept++] = *sample;
    profile->samples.count = kept;
}

static int moment_read(const struct query *query, struct moment *moment) {
    const unsigned detail = DETAIL_THREADS | DETAIL_STACKS | DETAIL_WAKERS;
    bool stored = query->source.dirs.count;
    AUTO(snapshot) *snapshot = stored ? NULL : NEW(struct snapshot);
    int error =
        stored ? snapshot_open(query, detail, &snapshot) : read_daemon(query, snapshot, moment);
    if (error < 0)
        return error;
    moment->time_ns = snapshot->held.end_ns;
    struct query everything = query_for_everything(query, PARTS_WALL);
    AUTO_COVERAGE coverage = {0};
    struct span last = {stored ? moment->time_ns - 1 : snapshot->held.start_ns, moment->time_ns};
    error = snapshot_read(snapshot, &everything, last, detail, &coverage, &moment->everyone);
    describe_skipped_files(&coverage);
    if (error >= 0 && stored)
        keep_last_waits(moment);
    return error;
}

/* Grouping */

struct group {
    VECTOR(const struct sample *) samples;
    bool deadlocked;
    uint64_t longest_us;
};

typedef VECTOR(struct group) group_list;

static int group_class(const struct group *group) {
    enum reason reason = group->samples.items[0]->reason;
    return group->deadlocked ? 0 : reason_is_idle(reason) ? 2 : 1;
}

static int more_urgent_first(const void *left, const void *right) {
    const struct group *a = left, *b = right;
    return COMPARE(group_class(a), group_class(b))         ?:
           COMPARE(b->samples.count, a->samples.count)     ?:
           COMPARE(b->longest_us, a->longest_us)           ?:
           COMPARE(a->samples.items[0], b->samples.items[0]);
}

static int longer_first(const void *left, const void *right) {
    const struct sample *const *a = left, *const *b = right;
    return COMPARE((*b)->longest_us, (*a)->longest_us) ?: COMPARE(*a, *b);
}

static group_list group_threads(const struct profile *profile, const struct table *deadlocked) {
    group_list groups = {0};
    AUTO_TABLE positions = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        const struct thread *thread = &profile->threads.items[sample->thread];
        const struct label_set *labels = sample_labels(profile, sample);
        bool in_cycle = table_find(deadlocked, thread->tid);
        uint32_t alike[] = {thread->comm,      sample->stack, sample->reason,
                            labels->owner_tid, labels->state, in_cycle};
        struct table_entry *position = table_insert(&positions, XXH3_64bits(alike, sizeof(alike)));
        if (!position->number) {
            VECTOR_PUSH(&groups, (struct group){.deadlocked = in_cycle});
            position->number = groups.count;
        }
        struct group *group = VECTOR_AT(&groups, position->number - 1);
        VECTOR_PUSH(&group->samples, sample);
        group->longest_us = MAX(group->longest_us, sample->longest_us);
    }
    VECTOR_FOREACH(group, &groups)
        VECTOR_SORT(&group->samples, longer_first);
    VECTOR_SORT(&groups, more_urgent_first);
    return groups;
}

/* JSON */

/* `by_tid` has the threads of `everyone`. */
static void add_owner(struct json_object *object, const struct profile *everyone,
                      const struct table *by_tid, uint32_t tid) {
    json_add(object, "owner_tid", tid ? json_object_new_int64(tid) : NULL);
    uint32_t thread = tid ? table_number(by_tid, tid) : 0;
    if (thread)
        json_add_thread(json_add_object(object, "owner"), everyone, thread);
    else
        json_add(object, "owner", NULL);
}

static void add_group(struct json_object *object, const struct profile *profile,
                      const struct group *group, const struct moment *moment) {
    const struct sample *first = group->samples.items[0];
    const struct label_set *labels = sample_labels(profile, first);
    bool running = first->kind == KIND_CPU;
    json_add_string(object, "state",
                    running ? "R"
                            : (char[]){isupper(labels->state) ? (char)labels->state : '?', 0});
    json_add_string(object, "reason", running ? NULL : reason_names[first->reason]);
    json_add_string(object, "syscall",
                    labels->syscall ? profile_string(profile, labels->syscall) : NULL);
    json_add_bool(object, "deadlocked", group->deadlocked);
    struct json_object *threads = json_add_array(object, "threads");
    VECTOR_FOREACH(each, &group->samples) {
        const struct sample *sample = *each;
        struct json_object *thread = json_add_object(threads, NULL);
        json_add_thread(thread, profile, sample->thread);
        json_add(thread, "duration_us",
                 running ? NULL : json_object_new_uint64(sample->longest_us));
        json_add_bool(thread, "at_least",
                      !running &&
                          sample->longest_start_ns < moment->recording_since_ns + ROUNDING_NS);
    }
    json_add_stack(object, profile, first->stack);
}

static struct json_object *stacks_json(const struct moment *moment,
                                       const struct profile *selected) {
    struct json_object *root = json_object_new_object();
    json_add_moment(root, "time", moment->time_ns);
    AUTO_TABLE wanted = {0};
    AUTO_TABLE by_tid = {0};
    AUTO_TABLE deadlocked = {0};
    VECTOR_FOREACH(sample, &selected->samples)
        weights_add(&wanted, selected->threads.items[sample->thread].tid, 1);
    for (size_t i = 1; i < moment->everyone->threads.count; i++)
        table_insert(&by_tid, moment->everyone->threads.items[i].tid)->number = i;
    json_add_uint(root, "thread_count", wanted.count);
    json_add_deadlocks(root, moment->everyone, moment->time_ns, &wanted, &deadlocked);

    struct json_object *objects = json_add_array(root, "groups");
    AUTO_VECTOR group_list groups = group_threads(selected, &deadlocked);
    VECTOR_FOREACH(group, &groups) {
        struct json_object *object = json_add_object(objects, NULL);
        add_group(object, selected, group, moment);
        add_owner(object, moment->everyone, &by_tid,
                  sample_labels(selected, group->samples.items[0])->owner_tid);
        VECTOR_FREE(&group->samples);
    }
    return root;
}

/* Text */

static void put_durations(struct json_object *threads) {
    struct json_object *longest = json_object_array_get_idx(threads, 0);
    struct json_object *shortest =
        json_object_array_get_idx(threads, json_object_array_length(threads) - 1);
    struct unit_text from = member_duration(shortest, "duration_us");
    struct unit_text to = member_duration(longest, "duration_us");
    bool equal = strcmp(from.text, to.text) == 0;
    line_put(STYLE_PLAIN, " for %s%s%s%s", equal ? "" : from.text, equal ? "" : " to ", to.text,
             member_flag(longest, "at_least") ? " or more" : "");
}

static void print_heading(struct json_object *group) {
    line_begin(0, 2);
    line_put(STYLE_BOLD, "%s:", threads_phrase(group, 0).text);
    if (member(group, "reason")) {
        line_put(STYLE_PLAIN, " %s (%s)", member_text(group, "reason"),
                 member_text(group, "state"));
        put_durations(member(group, "threads"));
    } else {
        line_put(STYLE_GREEN, " running%s", member_count(group, "stack") ? ", last seen in" : "");
    }
    if (member(group, "owner"))
        line_put(STYLE_YELLOW, ", held by %s",
                 thread_phrase(member(group, "owner"), threads_pid(group)).text);
    else if (member(group, "owner_tid"))
        line_put(STYLE_YELLOW, ", held by thread %" PRId64 " (exited, or not recorded)",
                 member_int(group, "owner_tid"));
    if (member_flag(group, "deadlocked"))
        line_put(STYLE_RED, ", deadlocked");
    line_end();
}

static void print_group(struct json_object *group) {
    print_heading(group);
    size_t count = member_count(group, "threads");
    if (count > 1) {
        line_begin(2, 7);
        for (size_t i = 0; i < MIN(count, TIDS_NAMED); i++)
            line_put(STYLE_DIM, "%s %" PRId64, i ? "" : "tids",
                     member_int(json_object_array_get_idx(member(group, "threads"), i), "tid"));
        if (count > TIDS_NAMED)
            line_put(STYLE_DIM, " and %zu more", count - TIDS_NAMED);
        line_end();
    }
    JSON_FOREACH(frame, member(group, "stack")) {
        AUTO_FREE char *name = text_fit(json_object_get_string(frame), TERMINAL_UNLIMITED);
        size_t length = strlen(name);
        bool kernel = length > 4 && strcmp(name + length - 4, frame_suffix(FRAME_KERNEL)) == 0;
        style_printf(kernel ? STYLE_DIM : STYLE_PLAIN, "    %s", name);
        line_end();
    }
    line_end();
}

static void describe_moment(struct json_object *root, const struct moment *moment, bool stored) {
    fflush(stdout);
    int64_t count = member_int(root, "thread_count");
    if (!moment->time_ns && stored)
        log_info("the store is empty");
    else if (!count && moment->everyone->samples.count)
        log_info("nothing matches the selection among %zu threads at %s",
                 moment->everyone->samples.count, time_text(moment->time_ns).text);
    else
        log_info("%" PRId64 " thread%s %s %s", count, count == 1 ? "" : "s",
                 stored ? "waiting at the store's end," : "at", time_text(moment->time_ns).text);
}

static int stacks_run(const struct query *query, const char *operand) {
    (void)operand;
    struct moment moment = {0};
    int error = moment_read(query, &moment);
    AUTO(profile) *everyone = moment.everyone;
    if (error < 0)
        return error;

    struct selection selection = query->filters;
    selection.since_ns = INT64_MIN;
    selection.until_ns = INT64_MAX;
    selection.parts = PARTS_ALL;
    selection.detail = DETAIL_ALL;
    AUTO(profile) *selected = profile_new();
    profile_merge(selected, everyone, &selection);

    AUTO_JSON *root = stacks_json(&moment, selected);
    if (query->json) {
        json_print(root);
    } else {
        print_deadlocks(root);
        JSON_FOREACH(group, member(root, "groups"))
        print_group(group);
    }
    describe_moment(root, &moment, query->source.dirs.count);
    return 0;
}

const struct command stacks_command = {
    .name = "stacks",
    .summary = "Show where each thread is now, who owns its mutex, and deadlocks",
    .details =
        "No thread is stopped or traced. Equal stacks are grouped, and idle ones come last.\n"
        "With --dir, it shows the threads that were waiting when the store ends.\n\n"
        "  lookback stacks -p 1234\n"
        "  lookback stacks -u nginx --no-idle\n",
    .shared = OPTIONS_SOURCE | OPTIONS_THREADS | OPTIONS_STACKS | OPTIONS_JSON,
    .run = stacks_run,
};
