#include "client/query/plan.h"

#include "base/units.h"
#include "profile/merge.h"

/* The least time between windows that is a gap: between a run's consecutive windows, which only a
 * step of the clock or a suspend can part, and between any others. */
#define GAP_IN_RUN_NS NS_PER_S
#define GAP_NS NS_PER_MS
/* Two stores whose windows never end together would widen any range to all that they hold. */
#define WIDENINGS_MAX 16

static bool stored_overlaps(struct reader *reader, struct stored_file *stored, struct span range,
                            unsigned parts) {
    if (stored->error)
        return false;
    const struct summary *summary = &stored->file->summary;
    if (!(summary->parts & parts) || summary->start_ns > range.end_ns ||
        summary->end_ns < range.start_ns)
        return false;
    stored->error = file_read_directory(stored->file, &reader->decoder);
    return !stored->error;
}

static bool is_listed(const struct window *window, const struct listed_span *span) {
    return window->run_id == span->run_id && window->sequence >= span->first_sequence &&
           window->sequence <= span->last_sequence;
}

/* Counters have no times, and a stall or an event is of use only whole. */
static bool parts_can_be_cut(unsigned parts) {
    return !(parts & (PART_COUNTERS | PARTS_SPARSE));
}

/* A span that is not cut is left out if the range begins at the span's nominal or printed end and
 * goes on past its true end: the overlap is then only the timer's lateness. */
static bool range_has_span(struct span range, const struct file_span *span, unsigned parts) {
    if (span->has_times && parts_can_be_cut(parts))
        return time_overlaps(span->start_ns, span->end_ns, range.start_ns, range.end_ns);
    int64_t end_ns = span_nominal((struct span){span->start_ns, span->end_ns}).end_ns;
    return time_overlaps(span->start_ns, span->end_ns, range.start_ns, range.end_ns) &&
           (range.start_ns < end_ns - end_ns % NS_PER_MS || range.end_ns <= span->end_ns);
}

/* From the first to the last span in the range that cannot be cut, nominally. */
static struct span range_widen(struct reader *reader, struct span range, unsigned parts) {
    struct span wide = {INT64_MAX, INT64_MIN};
    VECTOR_FOREACH(stored, &reader->files) {
        if (!stored_overlaps(reader, stored, range, parts))
            continue;
        VECTOR_FOREACH(span, &stored->file->directory.spans) {
            if (!range_has_span(range, span, parts) || (span->has_times && parts_can_be_cut(parts)))
                continue;
            struct span nominal = span_nominal((struct span){span->start_ns, span->end_ns});
            wide.start_ns = MIN(wide.start_ns, nominal.start_ns);
            wide.end_ns = MAX(wide.end_ns, nominal.end_ns);
        }
    }
    return wide;
}

/* Where stores of several hosts have spans of different lengths, one host's minute takes the
 * others' windows in that minute along. An answer thus has all that lies in the range it covers. */
static struct span range_complete(struct reader *reader, struct span range, unsigned parts) {
    for (int round = 0; round < WIDENINGS_MAX; round++) {
        struct span wide = range_widen(reader, range, parts);
        if (wide.start_ns >= range.start_ns && wide.end_ns <= range.end_ns)
            break;
        range = (struct span){MIN(range.start_ns, wide.start_ns), MAX(range.end_ns, wide.end_ns)};
    }
    return range;
}

/* Parts are compacted apart, so the windows are chosen first and then looked for in each part.
 * Returns the range that they fill. */
static struct span choose_windows(struct reader *reader, struct span range,
                                  const struct listed_span *only, unsigned parts,
                                  struct table *chosen) {
    struct span filled = range;
    VECTOR_FOREACH(stored, &reader->files) {
        if (!stored_overlaps(reader, stored, range, parts))
            continue;
        const struct directory *directory = &stored->file->directory;
        VECTOR_FOREACH(span, &directory->spans) {
            const struct window *windows = &directory->windows.items[span->first_window];
            if (only ? !time_overlaps(span->start_ns, span->end_ns, range.start_ns, range.end_ns)
                     : !range_has_span(range, span, parts))
                continue;
            for (size_t i = 0; i < span->windows; i++)
                if (!only || is_listed(&windows[i], only))
                    table_insert(chosen, window_key(&windows[i]))->number = 1;
            filled.start_ns = MIN(filled.start_ns, span->start_ns);
            filled.end_ns = MAX(filled.end_ns, span->end_ns);
        }
    }
    return filled;
}

/* A compacted file comes before its inputs, and a finished window before a copy made while it was
 * open. */
static int stored_compare(const void *left, const void *right) {
    const struct stored_file *a = *(struct stored_file *const *)left,
                             *b = *(struct stored_file *const *)right;
    const struct summary *x = &a->file->summary, *y = &b->file->summary;
    return COMPARE(y->recorded_ns, x->recorded_ns) ?: COMPARE(y->step, x->step) ?: COMPARE(a, b);
}

struct planner {
    struct plan *plan;
    struct table chosen;
    struct table found; /* the index in the plan's windows, plus one */
};

static bool take_span(struct planner *planner, const struct window *windows, size_t count,
                      unsigned part) {
    struct plan *plan = planner->plan;
    bool chosen = false;
    for (size_t i = 0; i < count; i++) {
        uint64_t found = table_number(&planner->found, window_key(&windows[i]));
        if (found && plan->windows.items[found - 1].parts & 1U << part)
            return false;
        chosen = chosen || table_find(&planner->chosen, window_key(&windows[i]));
    }
    for (size_t i = 0; chosen && i < count; i++)
        VECTOR_FOR_KEY(&plan->windows, &planner->found, window_key(&windows[i]), windows[i])
            ->parts |= 1U << part;
    return chosen;
}

static void take_file(struct planner *planner, struct stored_file *stored, unsigned part) {
    const struct directory *directory = &stored->file->directory;
    AUTO_FREE uint32_t *span_map = xcalloc(directory->spans.count, sizeof(*span_map));
    struct plan *plan = planner->plan;
    size_t taken = 0, whole = 0;
    for (size_t i = 0; i < directory->spans.count; i++) {
        const struct file_span *span = &directory->spans.items[i];
        if (!take_span(planner, &directory->windows.items[span->first_window], span->windows,
                       part)) {
            span_map[i] = SPAN_LEFT_OUT;
            continue;
        }
        taken++;
        whole += !plan_cuts(plan, span);
        if (span->has_times)
            continue;
        plan->untimed_ns = MAX(plan->untimed_ns, span->end_ns - span->start_ns);
        plan->untimed_end_ns = MAX(plan->untimed_end_ns, span->end_ns);
    }
    if (taken)
        VECTOR_PUSH(&plan->files, (struct planned_file){stored, part, MOVE(span_map),
                                                        whole == directory->spans.count});
}

static int window_compare(const void *left, const void *right) {
    const struct window *a = left, *b = right;
    return COMPARE(a->start_ns, b->start_ns)
               ?: COMPARE(a->run_id, b->run_id) ?: COMPARE(a->sequence, b->sequence);
}

void plan_make(struct reader *reader, int64_t since_ns, int64_t until_ns,
               const struct listed_span *only, unsigned parts, struct plan *ret) {
    *ret = (struct plan){0};
    struct planner planner = {.plan = ret};
    struct span range = {since_ns, until_ns};
    if (!only)
        range = range_complete(reader, range, parts);
    ret->range = range;
    ret->cuts = !only && parts_can_be_cut(parts);
    range = choose_windows(reader, range, only, parts, &planner.chosen);

    AUTO_VECTOR VECTOR(struct stored_file *) files = {0};
    VECTOR_FOREACH(stored, &reader->files)
        if (stored_overlaps(reader, stored, range, parts))
            VECTOR_PUSH(&files, stored);
    VECTOR_SORT(&files, stored_compare);
    VECTOR_FOREACH(stored, &files)
        for (unsigned part = 0; part < PART_COUNT; part++)
            if (parts & (*stored)->file->summary.parts & 1U << part)
                take_file(&planner, *stored, part);
    VECTOR_SORT(&ret->windows, window_compare);
    table_clear(&planner.chosen);
    table_clear(&planner.found);
}

void plan_clear(struct plan *plan) {
    VECTOR_FOREACH(planned, &plan->files)
        free(planned->span_map);
    VECTOR_FREE(&plan->files);
    VECTOR_FREE(&plan->windows);
}

struct coverage plan_coverage(const struct plan *plan, const struct reader *reader,
                              unsigned parts) {
    struct coverage coverage = {.windows = plan->windows.count,
                                .untimed_ns = plan->untimed_ns,
                                .untimed_end_ns = plan->untimed_end_ns};
    const struct window *latest = NULL;
    VECTOR_FOREACH(window, &plan->windows) {
        coverage.partial_windows += (parts & window->recorded_parts & ~window->parts) != 0;
        if (!latest) {
            coverage.start_ns = window->start_ns;
        } else {
            bool next =
                window->run_id == latest->run_id && window->sequence == latest->sequence + 1;
            if (window->start_ns - latest->end_ns > (next ? GAP_IN_RUN_NS : GAP_NS))
                VECTOR_PUSH(&coverage.gaps, (struct span){latest->end_ns, window->start_ns});
        }
        if (!latest || window->end_ns >= latest->end_ns)
            latest = window;
        coverage.end_ns = latest->end_ns;
    }
    bool cut_start = latest && plan->cuts && plan->windows.items->has_times;
    bool cut_end = latest && plan->cuts && latest->has_times;
    if (cut_start)
        coverage.start_ns = MAX(coverage.start_ns, plan->range.start_ns);
    if (cut_end)
        coverage.end_ns = MIN(coverage.end_ns, plan->range.end_ns);
    coverage.recorded_ns = coverage.end_ns - coverage.start_ns;
    VECTOR_FOREACH(gap, &coverage.gaps)
        coverage.recorded_ns -= gap->end_ns - gap->start_ns;
    if (latest && !cut_start)
        coverage.start_ns =
            span_nominal((struct span){coverage.start_ns, coverage.end_ns}).start_ns;
    if (latest && !cut_end)
        coverage.end_ns = span_nominal((struct span){latest->start_ns, latest->end_ns}).end_ns;
    VECTOR_FOREACH(stored, &reader->files)
        if (stored->error)
            VECTOR_PUSH(&coverage.skipped,
                        (struct skipped_file){xstrdup(stored->name), stored->error});
    return coverage;
}

void coverage_clear(struct coverage *coverage) {
    VECTOR_FOREACH(file, &coverage->skipped)
        free(file->name);
    VECTOR_FREE(&coverage->skipped);
    VECTOR_FREE(&coverage->gaps);
}
