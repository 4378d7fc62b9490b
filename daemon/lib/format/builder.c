#include "format/builder.h"

#include "base/table.h"
#include "format/times.h"

#include <xxhash.h>

struct builder {
    struct writer *writer;
    unsigned part;
    struct selection everything;
    struct merge merge; /* into the shard's profile, whose samples are the totals */

    /* The threads that have weights. In the totals, the first of a service stands for it. */
    struct table services;     /* by the hash of its labels: that thread plus one */
    index_map representatives; /* by thread: the same, or 0 if it has no weights */

    /* The file numbers strings in the order of their use: those of labels, then those of threads,
     * then those of stacks. A query may so leave out the last. */
    index_map string_numbers; /* by the profile's string; 0 until it is used */
    VECTOR(const char *) strings;

    /* What has been added of `span`, in no order yet. */
    uint32_t span;
    sample_vector samples;
    VECTOR(struct thread_counters) counters;

    /* The block being filled. */
    sample_vector sample_rows;
    struct block_times times;
    VECTOR(struct thread_counters) counter_rows;
};

struct builder *builder_new(struct writer *writer, unsigned part) {
    struct builder *builder = NEW(struct builder);
    builder->writer = writer;
    builder->part = part;
    builder->everything = SELECTION_ALL;
    builder->merge = merge_make(profile_new(), &builder->everything);
    VECTOR_PUSH(&builder->strings, "");
    return builder;
}

void builder_free(struct builder *builder) {
    if (!builder)
        return;
    profile_free(builder->merge.into);
    merge_clear(&builder->merge);
    table_clear(&builder->services);
    VECTOR_FREE(&builder->representatives);
    VECTOR_FREE(&builder->string_numbers);
    VECTOR_FREE(&builder->strings);
    VECTOR_FREE(&builder->samples);
    VECTOR_FREE(&builder->counters);
    VECTOR_FREE(&builder->sample_rows);
    VECTOR_FREE(&builder->counter_rows);
    block_times_clear(&builder->times);
    free(builder);
}

void builder_from(struct builder *builder, const struct profile *source) {
    merge_from(&builder->merge, source);
}

bool builder_keeps_times(const struct builder *builder, uint32_t span) {
    return builder->writer->directory.spans.items[span].has_times;
}

size_t builder_bytes(const struct builder *builder) {
    return profile_bytes(builder->merge.into) +
           (builder->samples.capacity + builder->sample_rows.capacity) * sizeof(struct sample) +
           (builder->counters.capacity + builder->counter_rows.capacity) *
               sizeof(struct thread_counters);
}

static uint32_t note_weighted(struct builder *builder, uint32_t thread) {
    uint32_t *representative = VECTOR_SLOT(&builder->representatives, thread);
    if (!*representative) {
        struct thread service = builder->merge.into->threads.items[thread];
        LABELS_KEEP(&service, DETAIL_SERVICES);
        struct table_entry *entry =
            table_insert(&builder->services, XXH3_64bits(&service, sizeof(service)));
        entry->number = entry->number ?: thread + 1;
        *representative = entry->number;
    }
    return *representative - 1;
}

static int sample_compare(const void *left, const void *right) {
    const struct sample *a = left, *b = right;
    if (a->stack != b->stack)
        return COMPARE(a->stack, b->stack);
    return COMPARE(a->thread, b->thread) ?: memcmp(a, b, SAMPLE_KEY_SIZE) ?: COMPARE(a->longest_start_ns, b->longest_start_ns);
}

static int counters_compare(const void *a, const void *b) {
    return COMPARE(((const struct thread_counters *)a)->thread,
                   ((const struct thread_counters *)b)->thread);
}

static void renumber(struct builder *builder, uint32_t *string) {
    uint32_t *number = VECTOR_SLOT(&builder->string_numbers, *string);
    if (*string && !*number) {
        *number = builder->strings.count;
        VECTOR_PUSH(&builder->strings, profile_string(builder->merge.into, *string));
    }
    *string = *number;
}

static void write_labels(struct builder *builder, const struct sample *samples, size_t count) {
    AUTO_FREE struct label_set *rows = xcalloc(count, sizeof(*rows));
    for (size_t i = 0; i < count; i++) {
        rows[i] = *sample_labels(builder->merge.into, &samples[i]);
        LABEL_FOREACH(value, info, &rows[i])
            if (*value && !info->is_number && value != &rows[i].syscall)
                renumber(builder, value);
    }
    draft_add_columns(&builder->writer->draft, &label_set_schema, rows, count);
}

/* The rows are overwritten. */
static void write_samples(struct builder *builder, enum block_type type, struct sample *samples,
                          size_t count) {
    struct writer *writer = builder->writer;
    const struct sample *last = &samples[count - 1];
    uint64_t unit = !part_has_waits(builder->part) && last->count ? last->total / last->count : 0;
    for (size_t i = 0; i < count; i++)
        sample_pack(&samples[i], unit, writer->directory.spans.items[samples[i].span].start_ns);
    draft_add_sheet(&writer->draft, &unit_schema, &unit, 1);
    draft_add_sheet(&writer->draft, &sample_schema, samples, count);
    /* With only the empty set, every column would be zeroes, and so be left out. */
    if (builder->merge.into->label_sets.count > 1)
        write_labels(builder, samples, count);
    writer_add_block(writer, type, samples[0].span, last->span);
}

/* Write the block being filled, unless it is empty. */
static void end_block(struct builder *builder) {
    struct writer *writer = builder->writer;
    if (builder->counter_rows.count) {
        const struct thread_counters *rows = builder->counter_rows.items;
        size_t count = builder->counter_rows.count;
        draft_add_sheet(&writer->draft, &counters_schema, rows, count);
        writer_add_block(writer, BLOCK_WEIGHTS, rows[0].span, rows[count - 1].span);
    }
    if (builder->sample_rows.count)
        write_samples(builder, BLOCK_WEIGHTS, builder->sample_rows.items,
                      builder->sample_rows.count);
    if (builder->times.times.count) {
        block_times_write(&builder->times, &writer->draft);
        writer_add_block(writer, BLOCK_TIMES, 0, 0);
    }
    builder->counter_rows.count = builder->sample_rows.count = builder->times.counts.count = 0;
}

static void sum_samples(struct builder *builder) {
    int64_t start_ns = builder->writer->directory.spans.items[builder->span].start_ns;
    const struct sample *samples = builder->samples.items;
    VECTOR_SORT(&builder->samples, sample_compare);
    for (size_t first = 0, end; first < builder->samples.count; first = end) {
        struct sample row = samples[first];
        for (end = first + 1;
             end < builder->samples.count && memcmp(&row, &samples[end], SAMPLE_KEY_SIZE) == 0;
             end++)
            sample_add_weights(&row, &samples[end]);
        VECTOR_PUSH(&builder->sample_rows, row);
        block_times_add(&builder->times, &row, samples + first, end - first, start_ns);
        if (builder->sample_rows.count == BLOCK_ROWS ||
            builder->times.times.count >= BLOCK_TIMES_USUAL)
            end_block(builder);
    }
}

static void sum_counters(struct builder *builder) {
    const struct thread_counters *counters = builder->counters.items;
    VECTOR_SORT(&builder->counters, counters_compare);
    for (size_t first = 0, end; first < builder->counters.count; first = end) {
        struct thread_counters row = counters[first];
        for (end = first + 1; end < builder->counters.count && counters[end].thread == row.thread;
             end++)
            thread_counters_add(&row, &counters[end]);
        VECTOR_PUSH(&builder->counter_rows, row);
        if (builder->counter_rows.count == BLOCK_ROWS)
            end_block(builder);
    }
}

static void end_span(struct builder *builder) {
    sum_samples(builder);
    sum_counters(builder);
    builder->samples.count = builder->counters.count = 0;
}

static void enter_span(struct builder *builder, uint32_t span) {
    if (span != builder->span)
        end_span(builder);
    builder->span = span;
}

void builder_add_sample(struct builder *builder, const struct sample *sample, uint32_t span) {
    enter_span(builder, span);
    struct sample row = *sample;
    merge_sample(&builder->merge, &row);
    row.span = span;
    if (!builder_keeps_times(builder, span))
        sample_drop_time(&row);
    VECTOR_PUSH(&builder->samples, row);

    sample_drop_time(&row);
    row.span = row.waker = row.waker_stack = 0;
    if (row.labels) {
        struct label_set labels = *sample_labels(builder->merge.into, &row);
        LABELS_KEEP(&labels, 0);
        row.labels = profile_add_labels(builder->merge.into, &labels);
    }
    row.thread = note_weighted(builder, row.thread);
    if (PARTS_OF_KINDS & 1U << builder->part)
        profile_add_sample(builder->merge.into, &row);
}

void builder_add_counters(struct builder *builder, const struct thread_counters *counters,
                          uint32_t span) {
    enter_span(builder, span);
    struct thread_counters row = *counters;
    merge_counters(&builder->merge, &row);
    row.span = span;
    note_weighted(builder, row.thread);
    VECTOR_PUSH(&builder->counters, row);
}

static void write_threads(struct builder *builder) {
    const struct profile *profile = builder->merge.into;
    struct block_draft *draft = &builder->writer->draft;
    VECTOR_FOREACH(thread, &profile->threads)
        LABEL_FOREACH(value, info, thread)
            if (!info->is_number)
                renumber(builder, value);
    AUTO_VECTOR index_map weighted = {0};
    for (uint32_t thread = 0; thread < builder->representatives.count; thread++)
        if (builder->representatives.items[thread])
            VECTOR_PUSH(&weighted, thread);
    draft_add_strings(draft, &string_schema, builder->strings.items, builder->strings.count);
    draft_add_sheet(draft, &thread_schema, profile->threads.items, profile->threads.count);
    draft_add_sheet(draft, &weighted_schema, weighted.items, weighted.count);
    writer_add_block(builder->writer, BLOCK_THREADS, 0, 0);
}

static void write_stacks(struct builder *builder) {
    const struct profile *profile = builder->merge.into;
    struct block_draft *draft = &builder->writer->draft;
    size_t first = builder->strings.count;
    VECTOR_FOREACH(module, &profile->modules) {
        renumber(builder, &module->path);
        renumber(builder, &module->build_id);
    }
    VECTOR_FOREACH(frame, &profile->frames)
        renumber(builder, &frame->file);
    VECTOR_FOREACH(frame, &profile->frames)
        renumber(builder, &frame->name);
    draft_add_strings(draft, &string_schema, builder->strings.items + first,
                      builder->strings.count - first);
    draft_add_sheet(draft, &module_schema, profile->modules.items, profile->modules.count);
    draft_add_sheet(draft, &frame_schema, profile->frames.items, profile->frames.count);
    draft_add_sheet(draft, &stack_schema, profile->stacks.items, profile->stacks.count);
    writer_add_block(builder->writer, BLOCK_STACKS, 0, 0);
    draft_add_sheet(draft, &address_schema, profile->frames.items, profile->frames.count);
    writer_add_block(builder->writer, BLOCK_ADDRESSES, 0, 0);
}

void builder_finish(struct builder *builder, const struct shard_process *processes, size_t count) {
    struct writer *writer = builder->writer;
    struct profile *profile = builder->merge.into;
    bool has_stacks = builder->part != PART_OF_COUNTERS;
    end_span(builder);
    end_block(builder);
    VECTOR_FREE(&builder->samples);
    VECTOR_FREE(&builder->sample_rows);
    merge_clear(&builder->merge);
    if (PARTS_OF_KINDS & 1U << builder->part && writer->summary.has_text)
        writer_add_text(writer, profile);

    VECTOR_FOREACH(labels, &profile->label_sets)
        if (labels->syscall)
            writer_name_syscall(writer, labels->syscall_number,
                                profile_string(profile, labels->syscall));

    /* From here on the profile is rewritten in place. Its samples are in the order in which their
     * stacks were first seen, which is nearly that of the stacks. */
    for (size_t done = 0; done < profile->samples.count; done += BLOCK_ROWS)
        write_samples(builder, BLOCK_TOTALS, profile->samples.items + done,
                      MIN(profile->samples.count - done, BLOCK_ROWS));
    write_threads(builder);
    if (has_stacks)
        write_stacks(builder);
    writer_add_shard(writer, builder->part, processes, count);
}
