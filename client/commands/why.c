#include <string.h>

#include "client/analysis/waits/chain.h"
#include "client/analysis/waits/deadlocks.h"
#include "client/commands/command.h"
#include "client/render/tables.h"
#include "client/render/waits/why_text.h"

#define WAITS_ON_A_SCREEN 5
/* A wait is too small to show if it is under these parts of both the range and the first wait. */
#define RANGE_PARTS 50
#define FIRST_WAIT_PARTS 10

static uint64_t limit = LIMIT_UNSET;

static const struct option_spec options[] = {
    {"limit", 'n', "N", option_number, &limit, "explain this many waits (default: 5); 0 for all"},
    {0},
};

static bool filters_stacks(const struct selection *filters) {
    return filters->reasons || filters->no_idle || filters->matches.count ||
           filters->excludes.count;
}

/* Whoever names threads or waits knows that they are not idle. */
static bool asks_for_all(const struct selection *filters) {
    return filters->lists[LABEL_TID].count || filters->lists[LABEL_THREAD].count ||
           filters->reasons || filters->matches.count;
}

static void add_time_of(struct json_object *root, const struct profile *profile) {
    AUTO_CROWD everyone = {0};
    AUTO_TABLE reasons = {0};
    uint64_t running = 0, runnable = 0;
    VECTOR_FOREACH(sample, &profile->samples) {
        crowd_add(&everyone, sample->thread, 0, sample->total);
        if (sample->kind == KIND_CPU)
            running += sample->total;
        else
            weights_add(&reasons, sample->reason ?: REASON_OTHER, sample->total);
        runnable += reason_is_runnable(sample->reason) ? sample->total : 0;
    }
    struct json_object *time = json_add_object(root, "time");
    json_add_uint(time, "running", running);
    json_add_uint(time, "runnable", runnable);
    json_add_uint(time, "blocked", everyone.total - running - runnable);
    struct json_object *by_reason = json_add_object(root, "reasons");
    AUTO_FREE struct table_entry *sorted = weights_sorted(&reasons);
    for (size_t i = 0; i < reasons.count; i++)
        json_add_uint(by_reason, reason_names[sorted[i].key], sorted[i].number);
    json_add_threads(root, profile, &everyone);
}

/* All the time of the selected threads, also where only some of their waits were asked about. */
static int add_time(struct json_object *root, const struct answer *answer,
                    const struct query *query) {
    AUTO(profile) *whole = NULL;
    if (filters_stacks(&query->filters)) {
        struct query threads = {.parts = query->parts};
        memcpy(threads.filters.lists, query->filters.lists, sizeof(threads.filters.lists));
        int error =
            snapshot_read(answer->snapshot, &threads, answer->asked, DETAIL_THREADS, NULL, &whole);
        if (error < 0)
            return error;
    }
    add_time_of(root, whole ?: answer->profile);
    return 0;
}

/* A cycle may pass through threads that are not selected. */
static int add_deadlocks(struct json_object *root, const struct answer *answer,
                         const struct query *query, struct table *members) {
    AUTO_TABLE waiters = {0};
    VECTOR_FOREACH(sample, &answer->profile->samples)
        weights_add(&waiters, answer->profile->threads.items[sample->thread].tid,
                    sample_labels(answer->profile, sample)->owner_tid != 0);
    AUTO(profile) *locks = NULL;
    if (waiters.count && query_has_filters(query)) {
        struct query all_locks = query_for_everything(query, 1U << KIND_OFFCPU);
        all_locks.filters.reasons = 1U << REASON_LOCK;
        int error = snapshot_read(answer->snapshot, &all_locks, answer->asked, answer->detail, NULL,
                                  &locks);
        if (error < 0)
            return error;
    }
    json_add_deadlocks(root, locks ?: answer->profile, answer->covered.end_ns, &waiters, members);
    return 0;
}

static int load_before(const struct answer *answer, const struct query *query,
                       struct answer **ret) {
    struct span covered = answer->covered;
    if (!covered.end_ns || answer->snapshot->held.start_ns >= covered.start_ns)
        return 0;
    struct query before = *query;
    before.range =
        (struct range){.until_ns = covered.start_ns, .last_ns = covered.end_ns - covered.start_ns};
    return answer_load_counted(&before, DETAIL_STACKS, ret);
}

static size_t count_to_show(const wait_list *waits, const struct answer *answer,
                            const struct query *query) {
    bool all = limit == 0 || (limit == LIMIT_UNSET && asks_for_all(&query->filters));
    size_t most = all ? SIZE_MAX : limit == LIMIT_UNSET ? WAITS_ON_A_SCREEN : limit, count = 0;
    double least = 0;
    if (waits->count && !all && limit == LIMIT_UNSET)
        least = MIN((double)answer->recorded_ns / NS_PER_US / RANGE_PARTS,
                    waits->items[0].score / FIRST_WAIT_PARTS);
    while (count < MIN(most, waits->count) && !waits->items[count].idle &&
           waits->items[count].score >= least)
        count++;
    return count;
}

static void add_wait(struct json_object *object, const struct wait *wait, struct excerpts *excerpts,
                     const struct answer *answer) {
    const struct sample *longest = wait->longest;
    json_add_string(object, "reason", reason_names[longest->reason ?: REASON_OTHER]);
    json_add_uint(object, "total", wait->crowd.total);
    json_add_wait_count(object, &wait->estimate);
    json_add_uint(object, "longest_us", longest->longest_us);
    json_add_moment(object, "longest_start", longest->longest_start_ns);
    json_add_bool(object, "longest_ongoing",
                  longest->unfinished &&
                      wait_reaches(sample_longest(longest).end_ns, answer->covered.end_ns));
    json_add(object, "before",
             wait->compared ? json_object_new_int64((int64_t)MIN(wait->before_us, 1e18)) : NULL);
    json_add_bool(object, "grown", wait->grown);
    json_add_threads(object, answer->profile, &wait->crowd);
    json_add_whereabouts(object, excerpts, &wait->crowd, longest);
}

static void add_rest(struct json_object *object, const struct profile *profile,
                     const wait_list *waits, size_t shown, bool idle) {
    AUTO_CROWD crowd = {0};
    size_t count = 0;
    for (size_t i = shown; i < waits->count; i++) {
        if (waits->items[i].idle != idle)
            continue;
        count++;
        TABLE_FOREACH(thread, &waits->items[i].crowd.threads)
            crowd_add(&crowd, thread->key, 0, thread->number);
    }
    json_add_uint(object, "waits", count);
    json_add_uint(object, "total", crowd.total);
    json_add_threads(object, profile, &crowd);
}

static int add_waits(struct json_object *root, const struct answer *answer,
                     const struct query *query, const struct table *deadlocked) {
    AUTO(answer) *before = NULL;
    int error = load_before(answer, query, &before);
    if (error < 0)
        return error;
    json_add_bool(root, "compared", before && before->total);
    bool with_idle = asks_for_all(&query->filters);
    CLEANUP(waits_clear)
    wait_list waits = waits_rank(&(struct ranking_input){answer, before, deadlocked, with_idle});

    size_t shown = count_to_show(&waits, answer, query);
    struct json_object *objects = json_add_array(root, "waits");
    AUTO_EXCERPTS excerpts = {.profile = answer->profile};
    for (size_t i = 0; i < shown; i++)
        add_wait(json_add_object(objects, NULL), &waits.items[i], &excerpts, answer);
    add_rest(json_add_object(root, "more"), answer->profile, &waits, shown, false);
    add_rest(json_add_object(root, "idle"), answer->profile, &waits, shown, true);
    return json_add_chains(objects, waits.items, shown, answer, query, deadlocked);
}

static int why_run(const struct query *asked, const char *operand) {
    (void)operand;
    struct query query = *asked;
    query.parts = PARTS_WALL;
    AUTO(answer) *answer = NULL;
    int error =
        answer_load_counted(&query, DETAIL_THREADS | DETAIL_STACKS | DETAIL_WAKERS, &answer);
    if (error < 0)
        return error;

    AUTO_JSON *root = answer_json(answer, &query);
    AUTO_TABLE deadlocked = {0};
    if ((error = add_time(root, answer, &query)) < 0 ||
        (error = add_deadlocks(root, answer, &query, &deadlocked)) < 0 ||
        (error = add_waits(root, answer, &query, &deadlocked)) < 0)
        return error;
    if (query.json)
        json_print(root);
    else
        why_print(root);
    answer_describe(answer, &query);
    return 0;
}

const struct command why_command = {
    .name = "why",
    .summary = "Explain the waits: for what, on whom, and what that thread was doing",
    .details = "Deadlocks come first, then the waits that matter, each followed to its cause.\n"
               "Idle waits are folded unless they have grown against the range before;\n"
               "--reason, --thread, --tid or --match shows them all.\n\n"
               "  lookback why -u postgresql --since 14:00 --until 14:05\n"
               "  lookback why -p 1234 --reason poll\n",
    .shared = OPTIONS_SOURCE | OPTIONS_RANGE | OPTIONS_THREADS | OPTIONS_STACKS | OPTIONS_JSON,
    .options = options,
    .run = why_run,
};
