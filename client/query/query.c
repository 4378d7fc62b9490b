#include "client/query/query.h"

#include "base/log.h"

static enum filter_group group_of(enum label label) {
    return label < THREAD_LABEL_COUNT ? FILTERS_THREAD : FILTERS_SAMPLE;
}

unsigned query_filters(const struct query *query) {
    const struct selection *filters = &query->filters;
    unsigned groups =
        (filters->reasons ? FILTERS_SAMPLE : 0) | (filters->no_idle ? FILTERS_IDLE : 0);
    for (size_t i = 0; i < LENGTH(filters->lists); i++)
        groups |= filters->lists[i].count ? group_of(i) : 0;
    return groups | (filters->matches.count || filters->excludes.count ? FILTERS_FRAME : 0);
}

unsigned query_source_parts(const struct query *query) {
    unsigned parts = 0;
    VECTOR_FOREACH(name, &query->recorded)
        parts |= kind_named(*name)->parts;
    return (parts & PARTS_OF_WAITS ? parts | PARTS_OF_WAITS : parts)
               ?: PARTS_OF_KINDS & PARTS_OF_SERVICE;
}

int query_require_waits(const struct query *query) {
    if (query_source_parts(query) & 1U << KIND_OFFCPU)
        return 0;
    return log_refusal(ERROR_USAGE,
                       "this recording has no waits: record without -e, or add -e offcpu");
}

static void filters_drop(struct selection *filters, unsigned groups) {
    for (size_t i = 0; i < LENGTH(filters->lists); i++)
        if (groups & group_of(i))
            filters->lists[i].count = 0;
    if (groups & FILTERS_SAMPLE)
        filters->reasons = 0;
    if (groups & FILTERS_IDLE)
        filters->no_idle = false;
    if (groups & FILTERS_FRAME)
        filters->matches.count = filters->excludes.count = 0;
}

struct query query_derive(const struct query *query, const struct query_change *change) {
    struct query derived = *query;
    derived.source = *(change->source ?: &query->source);
    derived.range = *(change->range ?: &query->range);
    derived.parts = (change->parts ?: query->parts) | change->more_parts;
    derived.debuginfo &= !change->drop_debuginfo;
    derived.step_ns = change->step_ns ?: query->step_ns;
    derived.samples_max = change->samples_max ?: query->samples_max;
    derived.cuts_samples |= change->cuts_samples;
    derived.of_memory |= change->of_memory;
    filters_drop(&derived.filters, change->drop_filters);
    if (!change->filters)
        return derived;
    for (size_t i = 0; i < LENGTH(derived.filters.lists); i++)
        if (change->filters->lists[i].count)
            derived.filters.lists[i] = change->filters->lists[i];
    derived.filters.reasons = change->filters->reasons ?: derived.filters.reasons;
    return derived;
}

struct selection query_selection(const struct query *query, struct span range, unsigned detail) {
    struct selection selection = query->filters;
    selection.since_ns = range.start_ns;
    selection.until_ns = range.end_ns;
    selection.parts = query->any_kind && query->source.inputs.count ? PARTS_ALL : query->parts;
    selection.detail = detail;
    selection.step_ns = query->step_ns;
    selection.samples_max = query->samples_max;
    selection.cuts_samples = query->cuts_samples;
    selection.of_memory = query->of_memory;
    return selection;
}

struct profile *query_select(const struct query *query, const struct profile *from,
                             struct span range, unsigned detail) {
    struct selection selection = query_selection(query, range, detail);
    return profile_select(from, &selection);
}
