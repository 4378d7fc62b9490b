/* Merging the shards of a plan into an answer. */
#include <stdatomic.h>

#include "client/query/pipeline.h"
#include "client/query/plan.h"
#include "client/query/steps.h"

/* In a planned file's map, a span whose records go into several steps. */
#define SPAN_DIVIDED (SPAN_LEFT_OUT - 1)

struct job {
    const struct plan *plan;
    const struct planned_file *planned;
    const struct shard *shard;
    const char *process; /* the first of the shard */
};

/* The totals can be read in place of the weights if the query neither asks for nor filters on
 * anything that they are summed over. */
static bool totals_suffice(const struct planned_file *planned, const struct selection *selection,
                           bool all_selected) {
    unsigned summed = DETAIL_THREADS | DETAIL_TIMES;
    if (part_has_waits(planned->part))
        summed |= DETAIL_WAKERS | DETAIL_TARGETS;
    if (planned->stored->file->directory.spans.count > 1)
        summed |= DETAIL_SPANS;
    unsigned filtered = selection_filtered_detail(selection) & ~(all_selected ? DETAIL_THREADS : 0);
    return PARTS_OF_KINDS & 1U << planned->part && planned->whole &&
           !((selection->detail | filtered) & summed);
}

static void merge_rows(struct merge *merge, const struct steps *steps, const struct job *job,
                       struct decoder *decoder) {
    const uint32_t *span_map = job->planned->span_map;
    const struct file_span *spans = job->planned->stored->file->directory.spans.items;
    if (steps->count) {
        VECTOR_FOREACH(sample, &decoder->samples)
            if (span_map[sample->span] == SPAN_DIVIDED)
                steps_merge(steps, merge, sample, plan_taken(job->plan, &spans[sample->span]));
        VECTOR_RETAIN(sample, &decoder->samples, span_map[sample->span] != SPAN_DIVIDED);
    }
    merge_samples(merge, decoder->samples.items, decoder->samples.count, span_map);
    VECTOR_FOREACH(counters, &decoder->counters) {
        counters->span = span_map[counters->span];
        if (counters->span != SPAN_LEFT_OUT && merge_counters(merge, counters))
            profile_add_counters(merge->into, counters);
    }
}

/* A shard that a helper thread has decoded ahead of its merge. */
struct prepared {
    struct decoder decoder;
    struct stack_keys keys;
    bool with_times;
    enum block_type type;            /* of the weights to merge */
    const struct block_entry *block; /* the one in the decoder */
    int result;                      /* of read_shard() */
};

struct work {
    const struct selection *selection;
    VECTOR(struct job) jobs;
    struct prepared slots[PIPELINE_SLOTS];
    struct merge merge;
    struct steps steps;
    bool intact;
    atomic_bool overflowed;
};

/* Split the block's samples into their records, if those are wanted, or the range or a step cuts a
 * span. */
static int read_times(const struct job *job, struct prepared *prepared) {
    const struct file *file = job->planned->stored->file;
    const struct file_span *spans = file->directory.spans.items;
    bool cut = false, divided = false;
    for (uint32_t i = prepared->block->first_span;
         !job->planned->whole && i <= prepared->block->last_span; i++) {
        cut |= job->planned->span_map[i] != SPAN_LEFT_OUT && plan_cuts(job->plan, &spans[i]);
        divided |= job->planned->span_map[i] == SPAN_DIVIDED;
    }
    if (!cut && !divided && !prepared->with_times)
        return 0;
    int error = file_read_times(file, job->shard, prepared->block, &prepared->decoder);
    if (cut && !error)
        VECTOR_RETAIN(
            each, &prepared->decoder.samples,
            !plan_cuts(job->plan, &spans[each->span]) ||
                sample_clip(each,
                            (struct span){spans[each->span].start_ns, spans[each->span].end_ns},
                            job->plan->range));
    return error;
}

/* Decode the next block of weights that the plan wants. Returns 1, or 0 if there is none. */
static int read_next_block(const struct job *job, struct prepared *prepared) {
    const struct file *file = job->planned->stored->file;
    SHARD_FOREACH_BLOCK(entry, file, job->shard) {
        if ((prepared->block && entry <= prepared->block) || entry->type != prepared->type ||
            !block_has_spans(entry, job->planned->span_map))
            continue;
        prepared->block = entry;
        return file_read_weights(file, job->shard, entry, &prepared->decoder) ?: read_times(job, prepared) ?: 1;
    }
    return 0;
}

/* As read_next_block(), for the first. */
static int read_shard(const struct job *job, const struct selection *selection,
                      struct prepared *prepared) {
    const struct file *file = job->planned->stored->file;
    struct decoder *decoder = &prepared->decoder;
    int error = file_read_threads(file, job->shard, decoder);
    if (error < 0)
        return error;
    size_t selected = 0;
    VECTOR_FOREACH(thread, &decoder->weighted)
        selected += selection_has_thread(selection, &decoder->shard, *thread);
    if (!selected)
        return 0;
    if (selection_needs_stacks(selection))
        error = file_read_stacks(file, job->shard, selection->detail & DETAIL_ADDRESSES, decoder);
    if (error < 0)
        return error;
    stack_keys_make(&prepared->keys, &decoder->shard, selection);

    bool totals = totals_suffice(job->planned, selection, selected == decoder->weighted.count);
    prepared->type = totals ? BLOCK_TOTALS : BLOCK_WEIGHTS;
    prepared->with_times = selection->detail & DETAIL_TIMES;
    prepared->block = NULL;
    return read_next_block(job, prepared);
}

static void prepare_shard(void *context, size_t index, size_t slot) {
    struct work *work = context;
    struct prepared *prepared = &work->slots[slot];
    prepared->result =
        work->overflowed ? 0 : read_shard(&work->jobs.items[index], work->selection, prepared);
}

static int merge_shard(struct work *work, const struct job *job, struct prepared *prepared) {
    struct merge *merge = &work->merge;
    size_t samples_max = work->selection->samples_max ?: SIZE_MAX;
    int result = prepared->result;
    if (result <= 0 || work->overflowed)
        return MIN(result, 0);
    merge_from(merge, &prepared->decoder.shard);
    merge_use_keys(merge, &prepared->keys);
    while (result > 0) {
        merge_rows(merge, &work->steps, job, &prepared->decoder);
        work->overflowed = merge->into->samples.count > samples_max;
        result = work->overflowed ? 0 : read_next_block(job, prepared);
    }
    merge_flush(merge);
    return result;
}

static void finish_shard(void *context, size_t index, size_t slot) {
    struct work *work = context;
    const struct job *job = &work->jobs.items[index];
    struct stored_file *stored = job->planned->stored;
    stored->error = stored->error ?: merge_shard(work, job, &work->slots[slot]);
    work->intact &= !stored->error;
}

/* A process's shards are taken together, while its names and stacks are in the cache. */
static int job_compare(const void *left, const void *right) {
    const struct job *a = left, *b = right;
    return strcmp(a->process, b->process)
               ?: COMPARE(a->planned, b->planned) ?: COMPARE(a->shard, b->shard);
}

/* Returns false after marking a file that could not be read. */
static bool merge_plan(const struct plan *plan, const struct selection *selection,
                       struct steps steps, struct profile *into) {
    struct work work = {.selection = selection,
                        .merge = merge_make(into, selection),
                        .steps = steps,
                        .intact = true};
    VECTOR_FOREACH(planned, &plan->files) {
        const struct directory *directory = &planned->stored->file->directory;
        VECTOR_FOREACH(shard, &directory->shards)
            if (shard->part == planned->part && selection->parts & 1U << shard->part)
                VECTOR_PUSH(&work.jobs,
                            (struct job){plan, planned, shard,
                                         directory->processes.items[shard->first_process].name});
    }
    VECTOR_SORT(&work.jobs, job_compare);
    pipeline_run(work.jobs.count, prepare_shard, finish_shard, &work);
    for (size_t i = 0; i < PIPELINE_SLOTS; i++) {
        decoder_clear(&work.slots[i].decoder);
        stack_keys_clear(&work.slots[i].keys);
    }
    merge_clear(&work.merge);
    VECTOR_FREE(&work.jobs);
    return work.intact;
}

static int span_compare(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->end_ns, b->end_ns);
}

/* The step in which a span ends. */
static struct span step_at_end(struct span span, int64_t step_ns) {
    int64_t last_ns = MAX(span_nominal(span).end_ns - 1, 0);
    return (struct span){last_ns - last_ns % step_ns, last_ns - last_ns % step_ns + step_ns};
}

/* Give the answer its spans in order of time, and point the plan's at them. With a step, those that
 * end in one become one. */
static void number_spans(struct plan *plan, int64_t step_ns, struct profile *into) {
    struct span_slot {
        struct span span;
        uint32_t *mapped;
    };
    AUTO_VECTOR VECTOR(struct span_slot) slots = {0};
    VECTOR_FOREACH(planned, &plan->files) {
        const struct directory *directory = &planned->stored->file->directory;
        for (size_t i = 0; i < directory->spans.count; i++) {
            struct span taken = plan_taken(plan, &directory->spans.items[i]);
            if (planned->span_map[i] != SPAN_LEFT_OUT)
                VECTOR_PUSH(&slots,
                            (struct span_slot){step_ns ? step_at_end(taken, step_ns) : taken,
                                               &planned->span_map[i]});
        }
    }
    VECTOR_SORT(&slots, span_compare);
    VECTOR_FOREACH(slot, &slots)
        *slot->mapped = profile_add_span(into, &slot->span);
}

static struct steps number_steps(struct plan *plan, struct span covered, int64_t step_ns,
                                 struct profile *into) {
    struct steps steps = steps_add(into, covered, step_ns);
    VECTOR_FOREACH(planned, &plan->files) {
        const struct directory *directory = &planned->stored->file->directory;
        for (size_t i = 0; i < directory->spans.count; i++) {
            const struct file_span *span = &directory->spans.items[i];
            struct span taken = plan_taken(plan, span);
            if (planned->span_map[i] == SPAN_LEFT_OUT)
                continue;
            bool divided = steps_divide(&steps, span, taken);
            planned->span_map[i] = divided ? SPAN_DIVIDED : steps_place(&steps, into, span, taken);
            planned->whole &= !divided;
        }
    }
    return steps;
}

/* The counters follow the plan, and the samples one of their own, which can cut spans. */
static bool merge_apart(struct reader *reader, const struct plan *plan,
                        const struct selection *selection, struct profile *into,
                        struct span *ret_of_samples) {
    struct selection samples = *selection, counters = *selection;
    samples.parts &= PARTS_OF_KINDS;
    counters.parts = PART_COUNTERS;
    counters.hooks = NULL;
    AUTO_PLAN cut = {0};
    plan_make(reader, selection->since_ns, selection->until_ns, NULL, samples.parts, &cut);
    AUTO_COVERAGE coverage = plan_coverage(&cut, reader, samples.parts);
    *ret_of_samples = (struct span){coverage.start_ns, coverage.end_ns};
    return merge_plan(plan, &counters, (struct steps){0}, into) &&
           merge_plan(&cut, &samples, (struct steps){0}, into);
}

static struct profile *read_planned(struct reader *reader, struct span range,
                                    const struct listed_span *only,
                                    const struct selection *selection,
                                    struct coverage *ret_coverage) {
    /* With no part, the question is about the windows alone. */
    unsigned parts = selection->parts ?: PARTS_REGULAR;
    /* Damage shows only when it is reached, so the answer is then made again without that file. */
    for (;;) {
        AUTO_PLAN plan = {0};
        plan_make(reader, range.start_ns, range.end_ns, only, parts, &plan);
        AUTO_COVERAGE coverage = plan_coverage(&plan, reader, parts);
        AUTO(profile) *profile = profile_new();
        struct span covered = {coverage.start_ns, coverage.end_ns};
        struct steps steps = {0};
        if (!(selection->detail & DETAIL_SPANS))
            profile_add_span(profile, &covered);
        else if (selection->step_ns && plan.cuts && coverage.windows)
            steps = number_steps(&plan, covered, selection->step_ns, profile);
        else
            number_spans(&plan, selection->of_memory ? selection->step_ns : 0, profile);
        bool apart = selection->cuts_samples && parts & PART_COUNTERS && parts & PARTS_OF_KINDS &&
                     !(selection->detail & DETAIL_SPANS);
        if (apart ? !merge_apart(reader, &plan, selection, profile, &coverage.of_samples)
                  : !merge_plan(&plan, selection, steps, profile))
            continue;
        coverage.overflowed = profile->samples.count > (selection->samples_max ?: SIZE_MAX);
        VECTOR_FOREACH(window, &plan.windows)
            VECTOR_PUSH(&profile->windows, *window);
        if (ret_coverage) {
            *ret_coverage = coverage;
            coverage = (struct coverage){0};
        }
        return MOVE(profile);
    }
}

struct profile *reader_read(struct reader *reader, const struct selection *selection,
                            struct coverage *ret_coverage) {
    struct span range = {selection->since_ns, selection->until_ns};
    return read_planned(reader, range, NULL, selection, ret_coverage);
}

struct profile *reader_outline(struct reader *reader, struct span range, unsigned parts,
                               struct coverage *ret_coverage) {
    AUTO_PLAN plan = {0};
    plan_make(reader, range.start_ns, range.end_ns, NULL, parts, &plan);
    *ret_coverage = plan_coverage(&plan, reader, parts);
    struct profile *profile = profile_new();
    number_spans(&plan, 0, profile);
    VECTOR_FOREACH(window, &plan.windows)
        VECTOR_PUSH(&profile->windows, *window);
    return profile;
}

struct profile *reader_read_span(struct reader *reader, const struct listed_span *span,
                                 const struct selection *selection, struct coverage *ret_coverage) {
    struct span range = {span->start_ns, span->end_ns + 1};
    return read_planned(reader, range, span, selection, ret_coverage);
}
