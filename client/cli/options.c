#include "client/cli/options.h"

#include "base/log.h"
#include "base/units.h"
#include "client/cli/times.h"
#include "client/render/time_text.h"
#include "format/recorded.h"
#include "protocol/client.h"

#define DEFAULT_LAST_NS (5 * NS_PER_MINUTE)

static struct query parsed = {.parts = 1U << KIND_CPU};
static const char *since_text, *until_text, *at_text;
static bool has_service_store;

static const char *parse_kind(const char *text, void *target) {
    parsed.kind_given = true;
    parsed.filters.probe = strchr(text, ':') ? text : NULL;
    return kind_parse(text, target);
}

static const char *parse_filter(const char *text, void *target) {
    return selection_add(&parsed.filters, (const struct label_info *)target - label_table, text);
}

static const char *parse_match(const char *text, void *target) {
    return selection_add_regex(target, false, text);
}

static const char *parse_exclude(const char *text, void *target) {
    return selection_add_regex(target, true, text);
}

static const char *parse_grouping(const char *text, void *target) {
    return grouping_add(target, text);
}

static const struct option_spec source_options[] = {
    {"socket", 0, "PATH", option_string, &parsed.source.socket,
     "ask this daemon (default: $LOOKBACK_SOCKET, or the host's)"},
    {"dir", 0, "DIR", option_strings, &parsed.source.dirs,
     "read a store, with no daemon; several merge"},
    {0},
};

static const struct option_spec input_options[] = {
    {"input", 0, "FILE", option_strings, &parsed.source.inputs,
     "read folded or perf script text (- is stdin); several merge"},
    {"event", 0, "NAME", option_string, &parsed.source.event, "the event to take from perf's text"},
    {0},
};

static const struct option_spec range_options[] = {
    {"last", 0, "DURATION", option_duration, &parsed.range.last_ns,
     "such as 90s, 15m or 1h30m (default: 5m)"},
    {"since", 0, "TIME", option_string, &since_text,
     "such as 14:05, -10m, or a time copied from a log"},
    {"until", 0, "TIME", option_string, &until_text, "(default: now, or the end of a --dir)"},
    {"at", 0, "TIME", option_string, &at_text,
     "14:05 is that minute, 14:05:30 that second, 14:05:30.2 100ms"},
    {0},
};

/* shared_option_groups() completes these from the tables of kinds and labels. */
static struct word_list kind_help, by_help;
static struct option_spec label_options[LABEL_COUNT + 1];

static const struct option_spec kind_options[] = {
    {"kind", 0, "KIND", parse_kind, &parsed.parts, kind_help.text},
    {0},
};

static const struct option_spec stack_options[] = {
    {"reason", 0, "REASON,...", parse_filter, (void *)&label_table[LABEL_REASON],
     "waits for lock, disk, network, runqueue..."},
    {"target", 0, "GLOB,...", parse_filter, (void *)&label_table[LABEL_TARGET],
     "waits on these, such as tcp:10.0.0.7:* or file:/var/*"},
    {"no-idle", 0, NULL, option_flag, &parsed.filters.no_idle,
     "leave out waits that are usually idle"},
    {"match", 0, "REGEX", parse_match, &parsed.filters, "stacks with such a frame"},
    {"exclude", 0, "REGEX", parse_exclude, &parsed.filters, "stacks without such a frame"},
    {"debuginfo", 0, NULL, option_flag, &parsed.debuginfo,
     "add inlined frames and names from debug files"},
    {"debug-dir", 0, "DIR", option_folders, &parsed.debug_dirs,
     "the same, looking for binaries and debug files here first"},
    {0},
};

static const struct option_spec by_options[] = {
    {"by", 0, "LABEL,...", parse_grouping, &parsed.by, by_help.text},
    {0},
};

static const struct option_spec json_options[] = {
    {"json", 0, NULL, option_flag, &parsed.json, "print JSON"},
    {0},
};

static const struct option_group groups[] = {
    {OPTIONS_JSON, "Options", json_options},
    {OPTIONS_SOURCE, "Source", source_options},
    {OPTIONS_INPUT, "Source", input_options},
    {OPTIONS_RANGE, "Selection", range_options},
    {OPTIONS_KIND, "Selection", kind_options},
    {OPTIONS_THREADS, "Selection", label_options},
    {OPTIONS_STACKS, "Selection", stack_options},
    {OPTIONS_BY, "Selection", by_options},
    {0},
};

const struct option_group *shared_option_groups(void) {
    struct option_spec *option = label_options;
    for (const struct label_info *label = label_table; label < label_table + LABEL_COUNT; label++)
        if (label->option.help)
            *option++ =
                (struct option_spec){label->name,  label->option.letter, label->option.value,
                                     parse_filter, (void *)label,        label->option.help};
    by_help = grouping_names("", LABEL_COUNT, " or ");

    const char *names[KIND_ROWS + 1];
    size_t count = 0;
    KIND_ROW_FOREACH(kind)
        if (kind->parts & PARTS_OF_SERVICE)
            names[count++] = kind == kinds               ? "cpu (default)"
                             : kind->parts == PARTS_WALL ? "wall (both)"
                                                         : kind->name;
    names[count++] = "one that record wrote";
    kind_help = words_join("", names, count, " or ");
    return groups;
}

static int finish_source(struct data_source *source) {
    if ((source->socket != NULL) + (source->dirs.count > 0) + (source->inputs.count > 0) > 1)
        return log_refusal(-EINVAL, "choose one of --socket, --dir and --input");
    if (source->event && !source->inputs.count)
        return log_refusal(-EINVAL, "--event needs --input, with perf script text");
    VECTOR_FOREACH(directory, &source->dirs) {
        string_list names = recorded_kinds_read(*directory);
        VECTOR_FOREACH(name, &names)
            VECTOR_PUSH(&parsed.recorded, *name);
        has_service_store |= !names.count;
        VECTOR_FREE(&names);
    }
    KIND_ROW_FOREACH(kind)
        if (has_service_store && parsed.recorded.count && kind->parts & PARTS_OF_SERVICE &&
            !recorded_kinds_have(&parsed.recorded, kind->name))
            VECTOR_PUSH(&parsed.recorded, xstrdup(kind->name));
    const char *from_environment = getenv("LOOKBACK_SOCKET") ?: "";
    if (!source->socket)
        source->socket = *from_environment ? from_environment : PROTOCOL_DEFAULT_SOCKET;
    return 0;
}

static int parse_time(const char *name, const char *text, int64_t now_ns, int64_t since_ns,
                      int64_t *ret_ns) {
    if (!text)
        return 0;
    const char *problem = time_parse(text, now_ns, since_ns, ret_ns);
    if (problem)
        return log_refusal(-EINVAL, "--%s \"%s\": %s", name, text, problem);
    *ret_ns = MAX(*ret_ns, 1); /* 0 would mean that none was given */
    return 0;
}

/* A folder may come from a host whose clock is ahead. */
static int refuse_future(const char *name, int64_t ns, int64_t now_ns,
                         const struct data_source *source) {
    if (ns < now_ns || source->dirs.count || source->inputs.count)
        return 0;
    return log_refusal(-EINVAL, "--%s (%s) must be before now (%s)", name, time_text(ns).text,
                       time_format(now_ns, "%F %T %Z").text);
}

static int finish_moment(struct range *range, const struct data_source *source) {
    if (range->last_ns || since_text || until_text)
        return log_refusal(-EINVAL, "--at is a whole range: give it without --%s",
                           since_text   ? "since"
                           : until_text ? "until"
                                        : "last");
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    struct span span;
    const char *problem = time_parse_range(at_text, now_ns, &span);
    if (problem)
        return log_refusal(-EINVAL, "--at \"%s\": %s", at_text, problem);
    *range = (struct range){
        .since_ns = MAX(span.start_ns, 1),
        .until_ns = span.end_ns,
        .last_ns = span.end_ns - span.start_ns,
        .given = true,
        .at = true,
        .undated = time_lacks_date(at_text),
    };
    return refuse_future("at", span.start_ns, now_ns, source);
}

static int finish_range(struct range *range, const struct data_source *source) {
    if (at_text)
        return finish_moment(range, source);
    range->given = range->last_ns || since_text || until_text;
    if (range->last_ns && since_text)
        return log_refusal(-EINVAL, "--last and --since both set the start: give one of them");
    range->undated = time_lacks_date(since_text ?: until_text ?: "") &&
                     (!until_text || time_lacks_date(until_text));
    range->is_whole = parsed.recorded.count && !has_service_store && !range->last_ns && !since_text;
    range->last_ns = range->last_ns ?: DEFAULT_LAST_NS;
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    if (parse_time("since", since_text, now_ns, 0, &range->since_ns) < 0 ||
        parse_time("until", until_text, now_ns, range->since_ns, &range->until_ns) < 0)
        return -EINVAL;
    struct span span = {range->since_ns, range->until_ns};
    if (since_text && until_text && span.end_ns <= span.start_ns)
        return log_refusal(-EINVAL, "--until (%s) must be after --since (%s)",
                           span_start_text((struct span){span.end_ns, span.end_ns}).text,
                           span_start_text(span).text);
    return until_text ? 0 : refuse_future("since", span.start_ns, now_ns, source);
}

/* In a store of `record` without cpu, the first kind is the default; and of its probes the first.
 */
static void choose_recorded_kind(struct query *query) {
    unsigned of_labels = 0;
    for (size_t i = 0; i < query->by.count; i++)
        of_labels |= label_table[query->by.labels[i]].of_kind;
    if (!query->kind_given && of_labels)
        query->parts = kind_of_parts(of_labels)->parts;
    if (query->parts == 1U << KIND_CALLS)
        return;
    if (!query->kind_given && query->parts == 1U << KIND_CPU &&
        !(query_source_parts(query) & query->parts))
        query->parts = kind_named(*query->recorded.items)->parts;
    VECTOR_FOREACH(name, &query->recorded)
        if (!query->filters.probe && strchr(*name, ':'))
            query->filters.probe = *name;
}

static int check_recorded_kind(const struct query *query) {
    const char *name = query_kind_name(query);
    bool is_unreadable = query->source.dirs.count && access(*query->source.dirs.items, X_OK) < 0;
    if (!query->kind_given || query->source.inputs.count || is_unreadable ||
        (strchr(name, ':') ? recorded_kinds_have(&query->recorded, name)
                           : !(query->parts & ~query_source_parts(query))))
        return 0;
    if (!query->recorded.count)
        return log_refusal(
            -EINVAL, "only \"lookback record -e %s\" records that: read its folder with --dir",
            query->parts == 1U << KIND_LEAK ? "alloc" : name);
    return log_refusal(
        -EINVAL, "this recording has no %s; %s", name,
        words_join("it has ", query->recorded.items, query->recorded.count, " and ").text);
}

/* Options that only concern waits choose that kind, where the user chose none. */
static int finish_kind(struct query *query) {
    bool of_waits = query->filters.reasons || query->filters.no_idle;
    for (size_t i = 0; i < query->by.count; i++)
        of_waits |= label_table[query->by.labels[i]].of_waits;
    for (enum label label = 0; label < LABEL_COUNT; label++)
        of_waits |= label_table[label].of_waits && query->filters.lists[label].count;
    query->any_kind = !query->kind_given && query->source.inputs.count;
    if (of_waits && !query->kind_given && !query->any_kind)
        query->parts = 1U << KIND_OFFCPU;
    choose_recorded_kind(query);
    if ((query->filters.reasons || query->filters.lists[LABEL_TARGET].count) && query->kind_given &&
        !(query->parts & PARTS_OF_WAITS))
        return log_refusal(-EINVAL, "--%s selects waits: use --kind offcpu, not %s",
                           query->filters.reasons ? "reason" : "target", query_kind_name(query));
    return check_recorded_kind(query);
}

const struct query *query_from_options(void) {
    if (finish_source(&parsed.source) < 0 || finish_range(&parsed.range, &parsed.source) < 0 ||
        finish_kind(&parsed) < 0)
        return NULL;
    parsed.debuginfo |= parsed.debug_dirs.count > 0;
    if (parsed.range.given && parsed.source.inputs.count)
        log_warning("--input is read whole: --last, --since, --until and --at do not apply to it");
    return &parsed;
}
