#include "format/builder.h"

#include "base/table.h"

#include <xxhash.h>

struct builder {
    struct writer *writer;
    unsigned part;
    struct selection everything;
    struct merge merge; /* into the shard's profile, whose samples are the totals */

    /* The threads that have weights. In the totals, the first of a service stands for it. */
    struct table services; /* by the hash of its labels: that thread plus one */
    index_map stand_ins;   /* by thread: the same, or 0 if it has no weights */

    /* Rows not yet written. Those from `settled` on are of `span`, and in no order yet. */
    VECTOR(struct sample) samples;
    VECTOR(struct thread_counters) counters;
    size_t settled;
    uint32_t span;
};

struct builder *builder_new(struct writer *writer, unsigned part) {
    struct builder *builder = NEW(struct builder);
    builder->writer = writer;
    builder->part = part;
    builder->everything = SELECTION_ALL;
    builder->merge = (struct merge){.into = profile_new(), .selection = &builder->everything};
    return builder;
}

void builder_free(struct builder *builder) {
    if (!builder)
        return;
    profile_free(builder->merge.into);
    merge_clear(&builder->merge);
    table_clear(&builder->services);
    VECTOR_FREE(&builder->stand_ins);
    VECTOR_FREE(&builder->samples);
    VECTOR_FREE(&builder->counters);
    free(builder);
}

void builder_from(struct builder *builder, const struct profile *source) {
    merge_from(&builder->merge, source);
}

size_t builder_bytes(const struct builder *builder) {
    return profile_bytes(builder->merge.into) + builder->samples.capacity * sizeof(struct sample) +
           builder->counters.capacity * sizeof(struct thread_counters);
}

static uint32_t note_owner(struct builder *builder, uint32_t thread) {
    while (builder->stand_ins.count <= thread)
        VECTOR_PUSH(&builder->stand_ins, 0);
    uint32_t *stand_in = &builder->stand_ins.items[thread];
    if (!*stand_in) {
        struct thread service = thread_service(builder->merge.into->threads.items[thread]);
        struct table_entry *entry =
            table_insert(&builder->services, XXH3_64bits(&service, sizeof(service)));
        entry->number = entry->number ?: thread + 1;
        *stand_in = entry->number;
    }
    return *stand_in - 1;
}

static int sample_compare(const void *left, const void *right) {
    const struct sample *a = left, *b = right;
    if (a->stack != b->stack)
        return COMPARE(a->stack, b->stack);
    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : memcmp(a, b, SAMPLE_KEY_SIZE);
}

static int counters_compare(const void *a, const void *b) {
    return COMPARE(((const struct thread_counters *)a)->thread,
                   ((const struct thread_counters *)b)->thread);
}

/* These sort rows of one span, sum the equal ones, and return how many are left. */
static size_t settle_samples(struct sample *samples, size_t count) {
    qsort(samples, count, sizeof(*samples), sample_compare);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (memcmp(&samples[kept - 1], &samples[i], SAMPLE_KEY_SIZE) == 0)
            sample_add_weights(&samples[kept - 1], &samples[i]);
        else
            samples[kept++] = samples[i];
    }
    return kept;
}

static size_t settle_counters(struct thread_counters *counters, size_t count) {
    qsort(counters, count, sizeof(*counters), counters_compare);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (counters[kept - 1].thread != counters[i].thread) {
            counters[kept++] = counters[i];
            continue;
        }
        for (size_t value = 0; value < THREAD_COUNTER_COUNT; value++)
            counters[kept - 1].values[value] += counters[i].values[value];
    }
    return kept;
}

/* The rows are spoiled. */
static void write_samples(struct builder *builder, enum block_type type, struct sample *samples,
                          size_t count) {
    struct writer *writer = builder->writer;
    const struct sample *last = &samples[count - 1];
    uint64_t unit = builder->part != KIND_OFFCPU && last->count ? last->total / last->count : 0;
    for (size_t i = 0; i < count; i++)
        sample_pack(&samples[i], unit, writer->directory.spans.items[samples[i].span].start_ns);
    draft_add_sheet(&writer->draft, &unit_schema, &unit, 1);
    draft_add_sheet(&writer->draft, &sample_schema, samples, count);
    writer_add_block(writer, type, samples[0].span, last->span);
}

static void write_counters(struct builder *builder, enum block_type type,
                           const struct thread_counters *counters, size_t count) {
    draft_add_sheet(&builder->writer->draft, &counters_schema, counters, count);
    writer_add_block(builder->writer, type, counters[0].span, counters[count - 1].span);
}

/* Settle the rows of the span that ends, and write all blocks that are full, or all if `last`. */
#define END_SPAN(builder, rows, settle, write, last)                                         \
    do {                                                                                     \
        size_t done = 0, *settled = &(builder)->settled;                                     \
        if ((rows)->count > *settled)                                                        \
            *settled += settle((rows)->items + *settled, (rows)->count - *settled);          \
        for (size_t size; (size = MIN(*settled - done, BLOCK_ROWS)); done += size) {         \
            if (size < BLOCK_ROWS && !(last))                                                \
                break;                                                                       \
            write(builder, BLOCK_WEIGHTS, (rows)->items + done, size);                       \
        }                                                                                    \
        (rows)->count = *settled -= done;                                                    \
        if (done)                                                                            \
            memmove((rows)->items, (rows)->items + done, *settled * sizeof(*(rows)->items)); \
    } while (0)

static void end_span(struct builder *builder, bool last) {
    if (builder->part == PART_OF_COUNTERS)
        END_SPAN(builder, &builder->counters, settle_counters, write_counters, last);
    else
        END_SPAN(builder, &builder->samples, settle_samples, write_samples, last);
}

static void enter_span(struct builder *builder, uint32_t span) {
    if (span != builder->span)
        end_span(builder, false);
    builder->span = span;
}

void builder_add_sample(struct builder *builder, const struct sample *sample, uint32_t span) {
    enter_span(builder, span);
    struct sample row = *sample;
    merge_sample(&builder->merge, &row);
    row.span = span;
    VECTOR_PUSH(&builder->samples, row);

    row.span = row.waker = row.waker_stack = row.owner_tid = 0;
    row.thread = note_owner(builder, row.thread);
    profile_add_sample(builder->merge.into, &row);
}

void builder_add_counters(struct builder *builder, const struct thread_counters *counters,
                          uint32_t span) {
    enter_span(builder, span);
    struct thread_counters row = *counters;
    merge_counters(&builder->merge, &row);
    row.span = span;
    note_owner(builder, row.thread);
    VECTOR_PUSH(&builder->counters, row);
}

/* Numbers strings anew in the order of their use, so that those of threads come first. */
struct string_order {
    const struct profile *profile;
    uint32_t *numbers; /* 0 until it is used */
    VECTOR(const char *) strings;
};

static void renumber(struct string_order *order, uint32_t *string) {
    if (*string && !order->numbers[*string]) {
        order->numbers[*string] = order->strings.count;
        VECTOR_PUSH(&order->strings, profile_string(order->profile, *string));
    }
    *string = order->numbers[*string];
}

static void write_threads(struct builder *builder, struct string_order *order) {
    const struct profile *profile = builder->merge.into;
    struct block_draft *draft = &builder->writer->draft;
    VECTOR_FOREACH(thread, &profile->threads) {
        uint32_t *strings[] = {&thread->comm, &thread->name,      &thread->user,   &thread->cgroup,
                               &thread->unit, &thread->container, &thread->script, &thread->hint};
        for (size_t i = 0; i < LENGTH(strings); i++)
            renumber(order, strings[i]);
    }
    AUTO_VECTOR index_map owners = {0};
    for (uint32_t thread = 0; thread < builder->stand_ins.count; thread++)
        if (builder->stand_ins.items[thread])
            VECTOR_PUSH(&owners, thread);
    draft_add_strings(draft, &string_schema, order->strings.items, order->strings.count);
    draft_add_sheet(draft, &thread_schema, profile->threads.items, profile->threads.count);
    draft_add_sheet(draft, &owner_schema, owners.items, owners.count);
    writer_add_block(builder->writer, BLOCK_THREADS, 0, 0);
}

static void write_stacks(struct builder *builder, struct string_order *order) {
    const struct profile *profile = builder->merge.into;
    struct block_draft *draft = &builder->writer->draft;
    size_t first = order->strings.count;
    VECTOR_FOREACH(module, &profile->modules) {
        renumber(order, &module->path);
        renumber(order, &module->build_id);
    }
    VECTOR_FOREACH(frame, &profile->frames)
        renumber(order, &frame->file);
    VECTOR_FOREACH(frame, &profile->frames)
        renumber(order, &frame->name);
    draft_add_strings(draft, &string_schema, order->strings.items + first,
                      order->strings.count - first);
    draft_add_sheet(draft, &module_schema, profile->modules.items, profile->modules.count);
    draft_add_sheet(draft, &frame_schema, profile->frames.items, profile->frames.count);
    draft_add_sheet(draft, &stack_schema, profile->stacks.items, profile->stacks.count);
    writer_add_block(builder->writer, BLOCK_STACKS, 0, 0);
    draft_add_sheet(draft, &address_schema, profile->frames.items, profile->frames.count);
    writer_add_block(builder->writer, BLOCK_ADDRESSES, 0, 0);
}

void builder_finish(struct builder *builder, const struct process *processes, size_t count) {
    struct writer *writer = builder->writer;
    struct profile *profile = builder->merge.into;
    bool has_stacks = builder->part != PART_OF_COUNTERS;
    end_span(builder, true);
    VECTOR_FREE(&builder->samples);
    merge_clear(&builder->merge);
    if (has_stacks && writer->summary.has_text)
        writer_add_text(writer, profile);

    /* From here on the profile is rewritten in place. Its samples are in the order in which their
     * stacks were first seen, which is nearly that of the stacks. */
    for (size_t done = 0; done < profile->samples.count; done += BLOCK_ROWS)
        write_samples(builder, BLOCK_TOTALS, profile->samples.items + done,
                      MIN(profile->samples.count - done, BLOCK_ROWS));
    AUTO_FREE uint32_t *numbers = xcalloc(profile->strings.count, sizeof(*numbers));
    struct string_order order = {.profile = profile, .numbers = numbers};
    VECTOR_PUSH(&order.strings, "");
    write_threads(builder, &order);
    if (has_stacks)
        write_stacks(builder, &order);
    VECTOR_FREE(&order.strings);
    writer_add_shard(writer, builder->part, processes, count);
}
