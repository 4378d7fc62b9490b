#include "client/render/describe.h"

#include <string.h>

#include "base/log.h"
#include "base/table.h"
#include "client/analysis/weights.h"
#include "client/render/answer.h"
#include "client/render/terminal.h"
#include "client/render/time_text.h"
#include "format/file.h"
#include "profile/defects.h"
#include "profile/times.h"

#define GAPS_NAMED 3
#define AGES_NAMED 3
#define PROCESSES_NAMED 6
#define VALUES_NAMED 12
#define MODULES_NAMED 3
#define SKIPPED_FILES_NAMED 10
#define SUGGESTIONS 3
#define HINTS_MAX 10
#define HINT_PERCENT_TO_MENTION 1
#define NAMELESS_PERCENT_TO_MENTION 20

static void add_percent(struct phrase *line, double percent, const char *of_what) {
    if (percent > 0)
        phrase_add(line, "; %s%.1f%% %s", percent < 0.1 ? "under " : "", MAX(percent, 0.1),
                   of_what);
}

static void add_range(struct phrase *line, const struct coverage *coverage) {
    phrase_add(line, "%s (%s recorded)",
               span_text((struct span){coverage->start_ns, coverage->end_ns}).text,
               duration_text(coverage->recorded_ns).text);
    for (size_t i = 0; i < MIN(coverage->gaps.count, GAPS_NAMED); i++) {
        struct span gap = coverage->gaps.items[i];
        phrase_add(line, "; gap of %s from %s", duration_text(gap.end_ns - gap.start_ns).text,
                   time_text(gap.start_ns).text);
    }
    if (coverage->gaps.count > GAPS_NAMED)
        phrase_add(line, " and %zu more", coverage->gaps.count - GAPS_NAMED);
    if (coverage->partial_windows)
        phrase_add(line, "; %zu of %zu windows partial", coverage->partial_windows,
                   coverage->windows);
}

void describe_skipped_files(const struct coverage *coverage) {
    for (size_t i = 0; i < MIN(coverage->skipped.count, SKIPPED_FILES_NAMED); i++)
        log_warning("skipped %s: %s", coverage->skipped.items[i].name,
                    file_error_text(coverage->skipped.items[i].error));
    if (coverage->skipped.count > SKIPPED_FILES_NAMED)
        log_warning("skipped %zu more files", coverage->skipped.count - SKIPPED_FILES_NAMED);
}

void describe_coverage(const char *prefix, const struct coverage *coverage) {
    struct phrase line = {0};
    add_range(&line, coverage);
    log_info("%s%s", prefix, line.text);
}

void describe_empty_range(const struct dataset *dataset) {
    const string_list *recorded = &dataset->recorded;
    if (recorded->count && span_overlap_ns(dataset->asked, dataset->held))
        log_info("this recording has nothing for that; %s",
                 words_join("it has ", recorded->items, recorded->count, " and ").text);
    else if (dataset->held.end_ns)
        log_info("nothing was recorded from %s; the store holds %s", span_text(dataset->asked).text,
                 span_text(dataset->held).text);
    else
        log_info("the store is empty");
}

void describe_missing_function(const struct profile *profile, const char *name) {
    struct phrase similar = {0};
    AUTO_TABLE given = {0};
    VECTOR_FOREACH(frame, &profile->frames) {
        const char *text = profile_string(profile, frame->name);
        if (given.count < SUGGESTIONS && strcasestr(text, name) &&
            !table_insert(&given, frame->name)->number++)
            phrase_add(&similar, "%s%s", *similar.text ? ", " : "; there is ", text);
    }
    log_info("no stack of the selection has \"%s\"%s", name, similar.text);
}

/* The weight of an answer's stacks that have each defect. */
struct defect_weights {
    uint64_t truncated, omitted, nameless;
    struct table modules; /* of the nameless, by path */
};

static struct defect_weights defects_weigh(const struct profile *profile) {
    struct defect_weights weights = {0};
    AUTO_FREE uint32_t *of_stack = profile_stack_defects(profile);
    VECTOR_FOREACH(sample, &profile->samples) {
        uint32_t defects = of_stack[sample->stack], module = defects_nameless_module(defects);
        weights.truncated += defects & DEFECT_TRUNCATED ? sample->total : 0;
        weights.omitted += defects & DEFECT_OMITTED ? sample->total : 0;
        /* A runtime's hint says what would name its functions, which debug symbols would not. */
        if (module && !profile->threads.items[sample->thread].hint) {
            weights.nameless += sample->total;
            weights_add(&weights.modules, profile->modules.items[module].path, sample->total);
        }
    }
    return weights;
}

/* Memory that was allocated just before the end may simply be in use. */
static void add_ages(struct phrase *line, const struct answer *answer) {
    AUTO_TABLE weights = {0};
    VECTOR_FOREACH(sample, &answer->profile->samples)
        weights_add(&weights, sample_labels(answer->profile, sample)->age, sample->total);
    AUTO_FREE struct table_entry *sorted = weights_sorted(&weights);
    for (size_t i = 0; i < MIN(weights.count, AGES_NAMED); i++)
        phrase_add(line, "%s%s for %.0f%%",
                   i ? ", " : "; age at the end: ", profile_string(answer->profile, sorted[i].key),
                   percent_of(sorted[i].number, answer->total));
}

static void describe_range(const struct answer *answer, const struct defect_weights *defects) {
    uint64_t lost = 0, threshold_us = 0;
    VECTOR_FOREACH(window, &answer->profile->windows) {
        KIND_FOREACH(kind)
            lost += answer->query.parts & 1U << kind ? window->lost[kind] : 0;
        threshold_us = MAX(threshold_us, window->threshold_us);
    }

    struct phrase line = {0};
    add_range(&line, &answer->coverage);
    /* Lost weight may have no thread, so its share of a narrower selection is not known. */
    if (lost && query_filters(&answer->query))
        phrase_add(&line, "; %s lost in all processes", answer_weight_text(answer, lost).text);
    else
        add_percent(&line, percent_of(lost, answer->total), "lost");
    add_percent(&line, percent_of(defects->truncated, answer->total), "in truncated stacks");
    add_percent(&line, percent_of(defects->omitted, answer->total), "with frames omitted");
    if (threshold_us && answer->query.parts & 1U << KIND_OFFCPU)
        phrase_add(&line, "; waits under %s sampled",
                   duration_text((int64_t)threshold_us * NS_PER_US).text);
    if (answer->query.parts == 1U << KIND_GOROUTINES)
        phrase_add(&line, "; estimated from readings about a second apart");
    if (answer->query.parts == 1U << KIND_LEAK)
        add_ages(&line, answer);
    log_info("%s, %s", query_kind_name(&answer->query), line.text);
}

/* `weights` are by string. */
static struct phrase heaviest_names(const struct profile *profile, const struct table *weights,
                                    size_t count) {
    struct phrase names = {0};
    AUTO_FREE struct table_entry *sorted = weights_sorted(weights);
    for (size_t i = 0; i < MIN(weights->count, count); i++)
        phrase_add(&names, "%s%s", i ? ", " : "", profile_string(profile, sorted[i].key));
    if (weights->count > count)
        phrase_add(&names, " and others");
    return names;
}

/* Whether a pattern of the selection has a value of this label, and the heaviest that there are. */
struct label_values {
    bool is_matched;
    struct table weights; /* by string */
};

static void label_values_add(struct label_values *values, const struct selection *filters,
                             const struct profile *profile, const struct sample *sample,
                             enum label label) {
    const struct thread *thread = &profile->threads.items[sample->thread];
    uint32_t value = label_value(profile, sample, label);
    uint32_t shown = label == LABEL_CONTAINER ? thread->container_name ?: value : value;
    for (size_t i = 0; !values->is_matched && i < filters->lists[label].count; i++)
        values->is_matched = label_matches(label, value, filters->lists[label].items[i],
                                           profile->strings.items, thread);
    if (shown)
        weights_add(&values->weights, shown, sample->total + 1);
}

/* For each label that the selection has no match in, such as a misspelt unit: what there is. An
 * idle process shows only in the counters. */
static void describe_unmatched_labels(const struct answer *answer) {
    const struct selection *filters = &answer->query.filters;
    for (enum label label = 0; answer->timed && label < LABEL_COUNT; label++) {
        if (!filters->lists[label].count || label_table[label].is_number || label == LABEL_COMM)
            continue;
        struct query query = QUERY_WITH(
            &answer->query, .parts = label < THREAD_LABEL_COUNT ? PART_COUNTERS : 1U << KIND_OFFCPU,
            .drop_filters = FILTERS_ALL, .drop_debuginfo = true);
        query.of_memory = false;
        query.by.count = 0;
        AUTO(answer) *all = NULL;
        if (answer_load(&query, label_table[label].detail, &all) < 0)
            return;
        struct label_values values = {0};
        VECTOR_FOREACH(sample, &all->profile->samples)
            label_values_add(&values, filters, all->profile, sample, label);
        VECTOR_FOREACH(counters, &all->profile->counters) {
            struct sample ran = {.thread = counters->thread,
                                 .total = counters->values[THREAD_USER_US]};
            label_values_add(&values, filters, all->profile, &ran, label);
        }
        if (!values.is_matched)
            log_info("no %s matches; the range has %s", label_table[label].name,
                     values.weights.count
                         ? heaviest_names(all->profile, &values.weights, VALUES_NAMED).text
                         : "none");
        table_clear(&values.weights);
    }
}

static void describe_empty_selection(const struct answer *answer) {
    struct query unfiltered =
        QUERY_WITH(&answer->query, .parts = answer->timed ? answer->query.parts : PARTS_ALL,
                   .drop_filters = FILTERS_ALL, .drop_debuginfo = true);
    AUTO(profile) *profile = dataset_read(answer->dataset, &unfiltered, answer->asked, 0, NULL);
    AUTO_TABLE weights = {0};
    VECTOR_FOREACH(sample, &profile->samples)
        if (*sample_comm(profile, sample))
            weights_add(&weights, profile->threads.items[sample->thread].comm, sample->total);

    struct phrase names = heaviest_names(profile, &weights, PROCESSES_NAMED), line = {0};
    if (*names.text)
        phrase_add(&line, "; the %s has %s", answer->timed ? "range" : "input", names.text);
    if (answer->timed)
        phrase_add(&line, "; the store holds %s", span_text(answer->dataset->held).text);
    log_info("%s%s", profile->samples.count ? "nothing matches the selection" : "no samples",
             line.text);
    describe_unmatched_labels(answer);
}

static void describe_nameless(const struct answer *answer, const struct defect_weights *defects) {
    double percent = percent_of(defects->nameless, answer->total);
    if (percent < NAMELESS_PERCENT_TO_MENTION)
        return;
    log_info("%.0f%% is in functions without names: install the debug symbols of %s, or set "
             "$DEBUGINFOD_URLS%s",
             percent, heaviest_names(answer->profile, &defects->modules, MODULES_NAMED).text,
             answer->query.debuginfo ? "" : ", and add --debuginfo");
}

static void describe_hints(const struct answer *answer) {
    const struct profile *profile = answer->profile;
    AUTO_TABLE weights = {0};
    AUTO_TABLE given = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        const struct thread *thread = &profile->threads.items[sample->thread];
        if (!thread->hint)
            continue;
        uint64_t key = (uint64_t)thread->script << 32 | thread->hint;
        weights_add(&weights, key, sample->total);
        if (100 * table_number(&weights, key) < HINT_PERCENT_TO_MENTION * answer->total ||
            given.count == HINTS_MAX || table_insert(&given, key)->number++)
            continue;
        log_info("%s%s%s: %s", profile_string(profile, thread->comm), thread->script ? " " : "",
                 profile_string(profile, thread->script), profile_string(profile, thread->hint));
    }
}

/* `why` has both kinds of time without being asked, and shows goroutines itself. */
static void describe_goroutines(const struct answer *answer) {
    unsigned parts = answer->query.parts;
    if (!answer->timed || !(parts & 1U << KIND_OFFCPU) ||
        (parts & 1U << KIND_CPU && !answer->query.kind_given))
        return;
    AUTO(answer) *parked = answer_of_goroutines(answer, 0);
    AUTO_TABLE weights = {0};
    VECTOR_FOREACH(sample, &parked->profile->samples)
        weights_add(&weights, parked->profile->threads.items[sample->thread].comm, sample->total);
    if (weights.count)
        log_info("the goroutines of %s wait on no thread: --kind goroutines shows them",
                 heaviest_names(parked->profile, &weights, MODULES_NAMED).text);
}

static void describe(const struct answer *answer, bool advises) {
    struct defect_weights defects = defects_weigh(answer->profile);
    fflush(stdout);
    describe_skipped_files(&answer->coverage);
    if (answer->timed && !answer->coverage.windows) {
        describe_empty_range(answer->dataset);
    } else {
        if (answer->timed)
            describe_range(answer, &defects);
        if (!answer->profile->samples.count && !answer->profile->counters.count)
            describe_empty_selection(answer);
    }
    if (advises) {
        describe_nameless(answer, &defects);
        describe_hints(answer);
        describe_goroutines(answer);
    }
    table_clear(&defects.modules);
}

void describe_basis(const struct answer *answer) {
    describe(answer, false);
}

void answer_describe(const struct answer *answer) {
    describe(answer, true);
}

void describe_precision(const struct answer *answer, int64_t wanted_ns) {
    int64_t untimed_ns = answer_precision_ns(answer);
    if (untimed_ns > wanted_ns && answer->total)
        log_info("some of this range has only sums over %s, which are spread evenly over that time",
                 duration_text(untimed_ns).text);
}

/* The files that were skipped and, if the range has no window, what the source does hold. */
static bool describe_has_windows(const struct answer *answer) {
    fflush(stdout);
    describe_skipped_files(&answer->coverage);
    if (!answer->coverage.windows)
        describe_empty_range(answer->dataset);
    return answer->coverage.windows;
}

/* The host's memory came with the releases that keep events and the memory of processes. */
static void describe_older_release(const struct answer *answer, const char *what) {
    int64_t older_ns = 0;
    VECTOR_FOREACH(window, &answer->profile->windows)
        older_ns += window->memory_kib ? 0 : window->end_ns - window->start_ns;
    if (older_ns)
        log_info("%s was recorded by a release that kept no %s", duration_text(older_ns).text,
                 what);
}

void describe_memory(const struct answer *answer) {
    if (!describe_has_windows(answer))
        return;
    describe_coverage(answer->total ? "memory, " : "no process was measured, ", &answer->coverage);
    if (!answer->total)
        describe_unmatched_labels(answer);
    describe_older_release(answer, "measurements of memory");
}

void describe_events(const struct answer *answer, size_t shown, size_t left_out) {
    if (!describe_has_windows(answer))
        return;
    describe_coverage(shown                           ? "events, "
                      : query_filters(&answer->query) ? "no event in the selection, "
                                                      : "no event, ",
                      &answer->coverage);
    if (!shown)
        describe_unmatched_labels(answer);
    describe_older_release(answer, "events");
    size_t dropped = 0;
    VECTOR_FOREACH(window, &answer->profile->windows)
        dropped += window->events_dropped;
    if (dropped)
        log_info("%zu events were not kept, since too many came at once", dropped);
    if (left_out)
        log_info("showing the %zu that matter most of %zu; --limit 0 shows all", shown,
                 shown + left_out);
}

void describe_stalls(const struct answer *answer, size_t shown, size_t left_out, int64_t min_ns) {
    int64_t unsearched_ns = 0;
    bool searched = false;
    size_t dropped = 0;
    VECTOR_FOREACH(window, &answer->profile->windows) {
        unsearched_ns += window->has_times ? 0 : window->end_ns - window->start_ns;
        searched |= window->has_times;
        dropped += window->stalls_dropped;
    }
    if (!describe_has_windows(answer))
        return;
    AUTO_FREE char *none = xasprintf("no stall of %s or more%s, ", duration_text(min_ns).text,
                                     query_filters(&answer->query) ? " in the selection" : "");
    describe_coverage(shown || !searched ? "stalls, " : none, &answer->coverage);
    if (!shown)
        describe_unmatched_labels(answer);
    if (unsearched_ns)
        log_info("%s was recorded by a release that did not look for stalls; \"lookback why\" has "
                 "its longest waits",
                 duration_text(unsearched_ns).text);
    if (dropped)
        log_info("%zu stalls of single threads were not kept, since too many came at once",
                 dropped);
    if (left_out)
        log_info("showing the %zu longest of at least %zu; --limit 0 shows all", shown,
                 shown + left_out);
}

void describe_limit(size_t shown, size_t count, const char *things) {
    fflush(stdout);
    if (shown < count)
        log_info("showing %zu of %zu %s; --limit 0 shows all", shown, count, things);
}
