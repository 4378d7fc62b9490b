#include "profile/merge.h"

#include "profile/defects.h"
#include "profile/folded.h"

#include <string.h>

/* In `threads` and `label_sets`, where an entry that is kept has its index plus one. */
#define REFUSED UINT32_MAX

/* The bits of a match. Each of the selection's `matches` has one, from bit 0. */
#define MATCH_EXCLUDED (UINT64_C(1) << 62)
#define MATCH_KNOWN (UINT64_C(1) << 63)

#define COPIED_SLOTS_MIN 4096
#define PREFETCHED_CALLERS 4
#define PENDING_MIN 256
#define PREFETCH_DISTANCE 16

#define MAP_RESET(map, size) memset(VECTOR_RESIZE(map, size), 0, (size) * sizeof(*(map)->items))

struct merge merge_make(struct profile *into, const struct selection *selection) {
    if (selection->hooks && selection->hooks->begin)
        selection->hooks->begin(selection->hooks->context, into);
    return (struct merge){.into = into, .selection = selection};
}

void merge_clear(struct merge *merge) {
    index_map *maps[] = {&merge->strings, &merge->modules, &merge->frames, &merge->stacks,
                         &merge->threads, &merge->wakers,  &merge->path,   &merge->label_sets};
    for (size_t i = 0; i < LENGTH(maps); i++)
        VECTOR_FREE(maps[i]);
    VECTOR_FREE(&merge->stack_matches);
    VECTOR_FREE(&merge->frame_matches);
    VECTOR_FREE(&merge->name_matches);
    VECTOR_FREE(&merge->kept);
    VECTOR_FREE(&merge->defect_stacks);
    VECTOR_FREE(&merge->pending.weights);
    VECTOR_FREE(&merge->copied);
    table_clear(&merge->leaves);
    table_clear(&merge->copied_frames);
    table_clear(&merge->copied_label_sets);
}

static bool filters_frames(const struct selection *selection) {
    return selection->matches.count || selection->excludes.count;
}

bool selection_needs_stacks(const struct selection *selection) {
    return (selection->detail & DETAIL_STACKS) || filters_frames(selection);
}

void merge_from(struct merge *merge, const struct profile *from) {
    merge->from = from;
    merge->source_keys = NULL;
    merge->keys = NULL;
    MAP_RESET(&merge->strings, from->strings.count);
    MAP_RESET(&merge->modules, from->modules.count);
    MAP_RESET(&merge->frames, from->frames.count);
    MAP_RESET(&merge->stacks, from->stacks.count);
    MAP_RESET(&merge->threads, from->threads.count);
    MAP_RESET(&merge->wakers, from->threads.count);
    MAP_RESET(&merge->kept, from->threads.count);
    merge->label_sets.count = merge->defect_stacks.count = 0;
    if (filters_frames(merge->selection)) {
        MAP_RESET(&merge->stack_matches, from->stacks.count);
        MAP_RESET(&merge->frame_matches, from->frames.count);
    }
}

void merge_use_keys(struct merge *merge, const struct stack_keys *keys) {
    merge->source_keys = keys;
    if (!keys->stacks.count)
        return;
    merge->keys = keys->stacks.items;
    size_t slots = COPIED_SLOTS_MIN;
    while (slots < 2 * keys->stacks.count)
        slots *= 2;
    /* A much smaller source is another service's, and gains more from a table in the cache. */
    if (slots > merge->copied.count || 32 * slots <= merge->copied.count)
        MAP_RESET(&merge->copied, slots);
}

static struct copied_stack *copied_slot(struct merge *merge, uint32_t stack) {
    return &merge->copied.items[merge->keys[stack] & (merge->copied.count - 1)];
}

static inline bool is_copied(struct merge *merge, uint32_t stack) {
    uint32_t *mapped = &merge->stacks.items[stack];
    if (!*mapped && merge->keys && copied_slot(merge, stack)->key == merge->keys[stack])
        *mapped = copied_slot(merge, stack)->stack;
    return *mapped;
}

static uint32_t map_string(struct merge *merge, uint32_t string) {
    uint32_t *mapped = &merge->strings.items[string];
    if (string && !*mapped)
        *mapped = profile_add_string(merge->into, profile_string(merge->from, string));
    return *mapped;
}

static uint32_t map_module(struct merge *merge, uint32_t module) {
    uint32_t *mapped = &merge->modules.items[module];
    if (module && !*mapped) {
        struct module copy = merge->from->modules.items[module];
        copy.path = map_string(merge, copy.path);
        copy.build_id = map_string(merge, copy.build_id);
        *mapped = profile_add_module(merge->into, &copy);
    }
    return *mapped;
}

static uint32_t copy_frame(struct merge *merge, uint32_t frame) {
    struct frame copy = merge->from->frames.items[frame];
    copy.name = map_string(merge, copy.name);
    copy.module = map_module(merge, copy.module);
    copy.file = map_string(merge, copy.file);
    if (!(merge->selection->detail & DETAIL_ADDRESSES))
        copy.address = copy.line = 0;
    return profile_add_frame(merge->into, &copy);
}

static uint32_t map_frame(struct merge *merge, uint32_t frame) {
    uint32_t *mapped = &merge->frames.items[frame];
    if (*mapped)
        return *mapped;
    if (!merge->source_keys)
        return *mapped = copy_frame(merge, frame);
    struct table_entry *known =
        table_insert(&merge->copied_frames, merge->source_keys->frames.items[frame]);
    if (!known->number)
        known->number = copy_frame(merge, frame) + 1;
    return *mapped = known->number - 1;
}

static uint32_t copy_stack(struct merge *merge, uint32_t stack) {
    const struct stack *stacks = merge->from->stacks.items;
    uint32_t *mapped = merge->stacks.items;
    merge->path.count = 0;
    /* Some of these will be looked at, and so their cache misses overlap. */
    for (uint32_t i = 0, at = stack; merge->keys && at && i < PREFETCHED_CALLERS; i++)
        __builtin_prefetch(copied_slot(merge, at = stacks[at].parent));
    for (; stack && !is_copied(merge, stack); stack = stacks[stack].parent) {
        VECTOR_PUSH(&merge->path, stack);
        if (merge->source_keys)
            table_prefetch(&merge->copied_frames,
                           merge->source_keys->frames.items[stacks[stack].frame]);
    }
    uint32_t copy = mapped[stack];
    for (size_t i = merge->path.count; i--;) {
        uint32_t node = merge->path.items[i], frame = map_frame(merge, stacks[node].frame);
        copy = mapped[node] = profile_add_stack(merge->into, copy, frame);
        if (merge->keys)
            *copied_slot(merge, node) = (struct copied_stack){merge->keys[node], copy};
    }
    return copy;
}

static inline uint32_t map_stack(struct merge *merge, uint32_t stack) {
    if (!stack || !(merge->selection->detail & DETAIL_STACKS))
        return 0;
    return is_copied(merge, stack) ? merge->stacks.items[stack] : copy_stack(merge, stack);
}

static inline uint32_t map_defects(struct merge *merge, uint32_t stack) {
    uint32_t defects = merge->source_keys->defects[stack];
    if (!defects)
        return 0;
    uint32_t *mapped = VECTOR_SLOT(&merge->defect_stacks, defects);
    if (!*mapped)
        *mapped = profile_add_defects(merge->into, defects,
                                      map_module(merge, defects_nameless_module(defects)));
    return *mapped;
}

/* The leaf above the defects. Each key has a stack of its own, so that samples are summed just as
 * they would be with their callers. */
static inline uint32_t map_leaf(struct merge *merge, uint32_t stack) {
    if (!stack)
        return 0;
    struct table_entry *known = table_insert(&merge->leaves, merge->keys[stack]);
    if (!known->number)
        known->number =
            profile_append_stack(merge->into, map_defects(merge, stack),
                                 map_frame(merge, merge->from->stacks.items[stack].frame));
    return known->number;
}

void merge_flush(struct merge *merge) {
    if (!merge->pending.weights.count)
        return;
    merge->pending.from = merge->from;
    merge->pending.string_keys = merge->source_keys->strings.items;
    merge->selection->hooks->visit(merge->selection->hooks->context, &merge->pending);
    merge->pending.weights.count = 0;
}

static inline void add_pending(struct merge *merge, const struct sample *sample) {
    VECTOR_PUSH(&merge->pending.weights, stack_weight_of(merge->into, sample));
    /* A visit takes time for each of the source's stacks, so it waits for as many samples. */
    if (merge->pending.weights.count >= merge->from->stacks.count + PENDING_MIN)
        merge_flush(merge);
}

static uint32_t copy_thread(struct merge *merge, uint32_t thread) {
    struct thread copy = merge->from->threads.items[thread];
    unsigned detail = merge->selection->detail;
    /* A hint is shown with the script that it is about. */
    uint32_t script = copy.hint ? copy.script : 0;
    LABELS_KEEP(&copy, detail & DETAIL_THREADS ? DETAIL_ALL : detail);
    copy.script = copy.script ?: script;
    LABEL_FOREACH(value, info, &copy)
        *value = info->is_number ? *value : map_string(merge, *value);
    return profile_add_thread(merge->into, &copy);
}

static uint32_t select_thread(struct merge *merge, uint32_t thread) {
    const struct stack_hooks *hooks = merge->selection->hooks;
    if (!selection_has_thread(merge->selection, merge->from, thread))
        return REFUSED;
    merge->kept.items[thread] =
        !hooks || (hooks->keeps && hooks->keeps(hooks->context, merge->from, thread));
    return copy_thread(merge, thread) + 1;
}

static inline bool map_thread(struct merge *merge, uint32_t *thread) {
    uint32_t *mapped = &merge->threads.items[*thread];
    if (!*mapped)
        *mapped = select_thread(merge, *thread);
    *thread = *mapped - 1;
    return *mapped != REFUSED;
}

static uint32_t copy_labels(struct merge *merge, uint32_t labels) {
    struct label_set copy = merge->from->label_sets.items[labels];
    LABELS_KEEP(&copy, merge->selection->detail);
    LABEL_FOREACH(value, info, &copy)
        if (*value && !info->is_number)
            *value = profile_add_string(merge->into, profile_string(merge->from, *value));
    return profile_add_labels(merge->into, &copy);
}

static uint32_t select_labels(struct merge *merge, uint32_t labels) {
    struct table_entry *known =
        table_insert(&merge->copied_label_sets, label_set_key(merge->from, labels));
    if (!known->number)
        known->number = selection_has_labels(merge->selection, merge->from, labels)
                            ? copy_labels(merge, labels) + 1
                            : REFUSED;
    return known->number;
}

static inline bool map_labels(struct merge *merge, uint32_t *labels) {
    uint32_t *mapped = VECTOR_SLOT(&merge->label_sets, *labels);
    if (!*mapped)
        *mapped = select_labels(merge, *labels);
    *labels = *mapped - 1;
    return *mapped != REFUSED;
}

static uint32_t map_waker(struct merge *merge, uint32_t waker) {
    uint32_t *mapped = &merge->wakers.items[waker];
    if (waker && !*mapped)
        *mapped = copy_thread(merge, waker);
    return *mapped;
}

static uint64_t match_name(struct merge *merge, uint32_t name) {
    uint64_t *bits = VECTOR_SLOT(&merge->name_matches, name);
    if (*bits)
        return *bits;
    const struct selection *selection = merge->selection;
    const char *text = profile_string(merge->into, name);
    for (size_t i = 0; i < selection->matches.count; i++)
        if (regexec(&selection->matches.items[i], text, 0, NULL, 0) == 0)
            *bits |= UINT64_C(1) << i;
    VECTOR_FOREACH(regex, &selection->excludes)
        if (regexec(regex, text, 0, NULL, 0) == 0)
            *bits |= MATCH_EXCLUDED;
    return *bits |= MATCH_KNOWN;
}

/* A pattern is tried on the name and on the name with its suffix, since people type both. */
static uint64_t match_frame(struct merge *merge, uint32_t index) {
    uint64_t *bits = &merge->frame_matches.items[index];
    if (*bits)
        return *bits;
    const struct frame *frame = &merge->from->frames.items[index];
    *bits = match_name(merge, map_string(merge, frame->name));
    if (*frame_suffix(frame->kind)) {
        AUTO_FREE char *shown = folded_frame(profile_string(merge->from, frame->name), frame->kind);
        *bits |= match_name(merge, profile_add_string(merge->into, shown));
    }
    return *bits;
}

static bool stack_is_selected(struct merge *merge, uint32_t stack) {
    const struct stack *stacks = merge->from->stacks.items;
    uint64_t *known = merge->stack_matches.items;
    merge->path.count = 0;
    for (; stack && !known[stack]; stack = stacks[stack].parent)
        VECTOR_PUSH(&merge->path, stack);
    uint64_t bits = known[stack];
    for (size_t i = merge->path.count; i--;) {
        uint32_t node = merge->path.items[i];
        bits = known[node] = bits | match_frame(merge, stacks[node].frame);
    }
    return (bits & ~MATCH_KNOWN) == (UINT64_C(1) << merge->selection->matches.count) - 1;
}

/* Whether the selection has it. Its thread and labels then name entries of `into`. */
static inline __attribute__((always_inline)) bool select_sample(struct merge *merge,
                                                                struct sample *sample) {
    const struct selection *selection = merge->selection;
    return selection->parts & 1U << sample->kind &&
           (!selection->reasons || selection->reasons & 1U << sample->reason) &&
           !(selection->no_idle && reason_is_idle(sample->reason)) &&
           map_thread(merge, &sample->thread) && map_labels(merge, &sample->labels) &&
           (!filters_frames(selection) || stack_is_selected(merge, sample->stack));
}

static inline __attribute__((always_inline)) bool map_sample(struct merge *merge,
                                                             struct sample *sample) {
    const struct selection *selection = merge->selection;
    const bool *kept = &merge->kept.items[sample->thread];
    if (!select_sample(merge, sample))
        return false;
    if (selection->hooks && selection->hooks->visit)
        add_pending(merge, sample);
    if (!*kept)
        sample->stack = map_defects(merge, sample->stack);
    else if (selection->hooks && !part_has_waits(sample->kind))
        sample->stack = map_leaf(merge, sample->stack);
    else
        sample->stack = map_stack(merge, sample->stack);
    if (selection->detail & DETAIL_WAKERS) {
        sample->waker = map_waker(merge, sample->waker);
        sample->waker_stack = map_stack(merge, sample->waker_stack);
    } else {
        sample->waker = sample->waker_stack = 0;
    }
    if (!(selection->detail & DETAIL_TIMES))
        sample_drop_time(sample);
    return true;
}

bool merge_sample(struct merge *merge, struct sample *sample) {
    return map_sample(merge, sample);
}

void merge_samples(struct merge *merge, struct sample *samples, size_t count,
                   const uint32_t *spans) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (merge->keys && i + PREFETCH_DISTANCE < count) {
            const struct sample *ahead = &samples[i + PREFETCH_DISTANCE];
            uint32_t stack = merge->kept.items[ahead->thread] ? ahead->stack : 0;
            if (merge->leaves.count)
                table_prefetch(&merge->leaves, merge->keys[stack]);
            else
                __builtin_prefetch(copied_slot(merge, stack));
        }
        samples[i].span = spans[samples[i].span];
        if (samples[i].span != SPAN_LEFT_OUT && map_sample(merge, &samples[i]) && kept++ != i)
            samples[kept - 1] = samples[i];
    }
    profile_add_samples(merge->into, samples, kept);
}

bool merge_counters(struct merge *merge, struct thread_counters *counters) {
    const struct selection *selection = merge->selection;
    return (selection->parts & PART_COUNTERS) &&
           (!selection->of_memory || counters->resident.last.at_ns) &&
           map_thread(merge, &counters->thread);
}

/* Without DETAIL_SPANS the one span grows to cover each that is merged. */
static uint32_t widen_only_span(struct profile *into, const struct span *span) {
    if (!into->spans.count)
        VECTOR_PUSH(&into->spans, *span);
    struct span *only = into->spans.items;
    if (!only->start_ns && !only->end_ns)
        *only = *span;
    else if (span->start_ns || span->end_ns)
        *only = (struct span){MIN(only->start_ns, span->start_ns), MAX(only->end_ns, span->end_ns)};
    return 0;
}

/* A source that has no spans is given one. */
static uint32_t *map_spans(struct profile *into, const struct profile *from,
                           const struct selection *selection) {
    uint32_t *mapped = xcalloc(MAX(from->spans.count, 1), sizeof(*mapped));
    for (size_t i = 0; i < MAX(from->spans.count, 1); i++) {
        struct span span = from->spans.count ? from->spans.items[i] : (struct span){0};
        if (from->windows.count && from->spans.count &&
            !time_overlaps(span.start_ns, span.end_ns, selection->since_ns, selection->until_ns))
            mapped[i] = SPAN_LEFT_OUT;
        else if (selection->detail & DETAIL_SPANS)
            mapped[i] = profile_add_span(into, &span);
        else
            mapped[i] = widen_only_span(into, &span);
    }
    return mapped;
}

/* A window outside the range is merged too if the longer span that holds it was. */
static bool window_is_merged(const struct profile *from, const uint32_t *spans,
                             const struct window *window, const struct selection *selection) {
    if (time_overlaps(window->start_ns, window->end_ns, selection->since_ns, selection->until_ns))
        return true;
    for (size_t i = 0; i < from->spans.count; i++)
        if (spans[i] != SPAN_LEFT_OUT && from->spans.items[i].start_ns <= window->start_ns &&
            window->end_ns <= from->spans.items[i].end_ns)
            return true;
    return false;
}

void profile_merge(struct profile *into, const struct profile *from,
                   const struct selection *selection) {
    AUTO_FREE uint32_t *spans = map_spans(into, from, selection);
    AUTO_MERGE merge = merge_make(into, selection);
    merge_from(&merge, from);
    CLEANUP(stack_keys_clear) struct stack_keys keys = {0};
    if (selection->hooks) {
        stack_keys_make(&keys, from, selection);
        merge_use_keys(&merge, &keys);
    }
    VECTOR_FOREACH(original, &from->samples) {
        struct sample sample = *original;
        sample.span = spans[sample.span];
        if (sample.span != SPAN_LEFT_OUT && merge_sample(&merge, &sample))
            profile_add_sample(into, &sample);
    }
    merge_flush(&merge);
    VECTOR_FOREACH(original, &from->counters) {
        struct thread_counters counters = *original;
        counters.span = spans[counters.span];
        if (counters.span != SPAN_LEFT_OUT && merge_counters(&merge, &counters))
            profile_add_counters(into, &counters);
    }
    VECTOR_FOREACH(window, &from->windows)
        if (window_is_merged(from, spans, window, selection))
            VECTOR_PUSH(&into->windows, *window);
}

struct profile *profile_select(const struct profile *from, const struct selection *selection) {
    struct profile *selected = profile_new();
    profile_merge(selected, from, selection);
    return selected;
}
