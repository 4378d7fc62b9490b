#include <string.h>

#include "base/units.h"
#include "naming/internal.h"
#include "profile/processor.h"

static const enum kind kind_of_count[COUNT_KINDS] = {
    [COUNT_CPU] = KIND_CPU,         [COUNT_BLOCKED] = KIND_OFFCPU,
    [COUNT_RUNQUEUE] = KIND_OFFCPU, [COUNT_THROTTLED] = KIND_OFFCPU,
    [COUNT_FAULTS] = KIND_FAULTS,   [COUNT_ALLOC] = KIND_ALLOC,
    [COUNT_LEAK] = KIND_LEAK,       [COUNT_BRK] = KIND_BRK,
    [COUNT_MMAP] = KIND_MMAP,       [COUNT_CALLS... COUNT_KINDS - 1] = KIND_CALLS,
};

unsigned part_of_count(enum count_kind kind) {
    return 1U << kind_of_count[kind];
}

/* Samples */

/* Each sample's rounding error is carried to the next, so that totals are exact. */
static uint64_t weight_in_units(struct naming *naming, enum kind kind, uint64_t weight) {
    if (kind_info(kind)->unit)
        return weight;
    weight += naming->remainder_ns[kind];
    naming->remainder_ns[kind] = weight % NS_PER_US;
    return weight / NS_PER_US;
}

static const struct runtime *runtime_of_thread(struct naming *naming, uint64_t hash) {
    const struct raw_thread *thread = dictionary_thread(naming->namer->options.dictionary, hash);
    const struct instance *instance =
        thread ? runtimes_find_instance(naming->namer->options.runtimes, thread->labels.process)
               : NULL;
    return instance ? instance_runtime(instance) : NULL;
}

static struct verdict judge_wait(struct naming *naming, const struct count_key *key,
                                 uint32_t stack) {
    if (key->kind != COUNT_BLOCKED)
        return (struct verdict){.reason = key->kind == COUNT_THROTTLED ? REASON_THROTTLED
                                                                       : REASON_RUNQUEUE};
    const struct raw_thread *thread =
        dictionary_thread(naming->namer->options.dictionary, key->stacks.thread);
    struct verdict verdict = wait_verdict(&naming->reasons, naming->profile, stack, &key->wait,
                                          thread && thread->labels.is_kernel);
    if (verdict.reason == REASON_POLL && key->target & TARGET_AWAITED)
        verdict.reason = REASON_NETWORK;
    const struct runtime *runtime = runtime_of_thread(naming, key->stacks.thread);
    if (!runtime || !runtime->explain_wait)
        return verdict;
    struct table_entry *known = table_insert(
        &naming->explained, (uint64_t)stack << 16 | runtime->walker << 8 | verdict.reason);
    known->number = known->number ?: runtime->explain_wait(naming->profile, stack, verdict.reason);
    verdict.reason = known->number;
    return verdict;
}

static unsigned stack_traits(struct naming *naming, uint64_t thread, uint32_t stack) {
    const struct runtime *runtime = runtime_of_thread(naming, thread);
    if (!runtime || !runtime->stack_traits)
        return 0;
    struct table_entry *known = table_insert(&naming->traits, stack);
    known->number = known->number ?: 1U + runtime->stack_traits(naming->profile, stack);
    return known->number - 1;
}

static void expect_owner(struct naming *naming, const struct raw_sample *raw_sample) {
    const struct runtime *runtime = runtime_of_thread(naming, raw_sample->key.stacks.thread);
    if (runtime && runtime->has_lock_owners)
        sleepers_expect_owner(naming->namer->options.sleepers, raw_sample->sleep);
}

static void name_wait(struct naming *naming, const struct raw_sample *raw_sample,
                      struct sample *sample) {
    struct verdict verdict = judge_wait(naming, &raw_sample->key, sample->stack);
    sample->reason = verdict.reason;
    if (raw_sample->sleep && sample->reason == REASON_LOCK)
        expect_owner(naming, raw_sample);
    struct label_set labels = {
        .syscall = add_string(naming, syscall_name(PROCESSOR_OWN, raw_sample->key.wait.syscall)),
        .syscall_number = raw_sample->key.wait.syscall,
        .state = raw_sample->key.wait.state,
        /* In any other wait, the futex only looked like a mutex. */
        .owner_tid = sample->reason == REASON_LOCK ? raw_sample->owner_tid : 0,
        .target = name_target(naming, &raw_sample->key, verdict),
    };
    sample->labels = profile_add_labels(naming->profile, &labels);
    sample->unfinished = raw_sample->unfinished;
    sample->records = MIN(raw_sample->value.records, sample->count);
    /* For a single record, the measured variance differs from this default only by rounding, and
     * the default takes no room in a file. */
    sample->count_variance = sample_even_variance(sample);
    if (sample->records > 1 && sample->count > sample->records)
        sample->count_variance = MAX(raw_sample->value.events_variance / EVENT_UNIT, 1);
    sample->longest_us = raw_sample->value.longest_ns / NS_PER_US;
    sample->longest_start_ns = wall_clock_ns(naming->raw_window, raw_sample->value.longest_start);
    name_waker(naming, &raw_sample->key.waker,
               sample->reason == REASON_NETWORK && raw_sample->key.target & TARGET_UNANSWERED,
               sample);
}

/* The labels of the kinds that only `lookback record` has. */
static uint32_t name_probed(struct naming *naming, const struct count_key *key) {
    struct label_set labels = {0};
    if (key->kind == COUNT_LEAK)
        labels.age = add_string(naming, age_class_text(key->target));
    if (key->kind >= COUNT_CALLS)
        labels.probe =
            add_string(naming, naming->namer->options.probes[key->kind - COUNT_CALLS].name);
    return profile_add_labels(naming->profile, &labels);
}

/* A record of calls also stands for those after it that had no stack taken. */
static uint64_t record_weight(const struct sample *sum, const struct count_time *time) {
    if (sum->kind == KIND_CALLS)
        return sum->total / MAX(sum->count, 1);
    return kind_info(sum->kind)->unit ? time->weight : (time->weight + NS_PER_US / 2) / NS_PER_US;
}

static void add_records(struct naming *naming, const struct raw_sample *raw_sample,
                        const struct sample *sum) {
    const struct raw_window *raw = naming->raw_window;
    naming->times.count = naming->records.count = 0;
    for (uint32_t at = raw_sample->value.last_time; at; at = raw->times.items[at - 1].previous) {
        const struct count_time *time = &raw->times.items[at - 1];
        VECTOR_PUSH(&naming->times,
                    (struct record_time){
                        .start_ns = wall_clock_ns(raw, time->start),
                        .length_us = time->length / NS_PER_US,
                        .weight = record_weight(sum, time),
                        .cpu = time->cpu,
                        .is_confined = sum->reason && time->cpus_allowed < raw->window.cpus,
                        .is_niced = time->is_niced,
                        .run = sum->reason ? 0 : time->run,
                    });
    }
    sample_split(sum, naming->times.items, naming->times.count, &naming->records);
    unsigned traits = stack_traits(naming, raw_sample->key.stacks.thread, sum->stack);
    uint32_t pid = naming->profile->threads.items[sum->thread].pid;
    VECTOR_FOREACH(record, &naming->records) {
        if (record->timed && traits & STACK_COLLECTS)
            VECTOR_PUSH(&naming->collections, (struct collection){pid, sample_longest(record)});
        bool is_lock = record->reason == REASON_LOCK;
        bool may_be_gc =
            record->reason == REASON_SAFEPOINT || (is_lock && traits & STACK_ALLOCATES);
        if (record->timed && is_lock && traits & STACK_RETRIES)
            VECTOR_PUSH(&naming->retried_waits, *record);
        else if (record->timed && is_lock && traits & STACK_AWAITS_GLOBAL_LOCK)
            VECTOR_PUSH(&naming->global_lock_waits, *record);
        else if (record->timed && may_be_gc)
            VECTOR_PUSH(&naming->paused_waits, *record);
        else
            profile_add_sample(naming->profile, record);
    }
}

static void name_sample(struct naming *naming, const struct raw_sample *raw_sample,
                        struct window *window) {
    enum kind kind = kind_of_count[raw_sample->key.kind];
    const struct thread_stacks stacks = raw_sample->key.stacks;
    struct sample sample = {
        .kind = kind,
        .thread = name_thread(naming, stacks.thread),
        .total = weight_in_units(naming, kind, raw_sample->value.total),
        .count = (raw_sample->value.events + EVENT_UNIT / 2) / EVENT_UNIT,
    };

    enum kernel_stack_use use = kind == KIND_OFFCPU  ? KERNEL_STACK_WAIT
                                : kind == KIND_CALLS ? KERNEL_STACK_CALL
                                                     : KERNEL_STACK_SAMPLE;
    if (!name_stack(naming, &stacks, use, &sample.stack)) {
        sample.stack = append_marker(naming, 0, MARKER_LOST);
        window->lost[kind] += sample.total;
    } else if (!dictionary_thread(naming->namer->options.dictionary, stacks.thread)) {
        window->lost[kind] += sample.total;
    } else if (stacks.user_stack != HASH_NONE) {
        window->stack_ends[raw_stack(naming, stacks.user_stack)->end] += raw_sample->value.records;
    }
    if (kind == KIND_OFFCPU)
        name_wait(naming, raw_sample, &sample);
    else if (PARTS_ON_DEMAND & 1U << kind)
        sample.labels = name_probed(naming, &raw_sample->key);
    if (PARTS_OF_BYTES & 1U << kind) {
        sample.records = MIN(raw_sample->value.records, sample.count);
        sample.count_variance = sample_even_variance(&sample);
    }
    add_records(naming, raw_sample, &sample);
}

static void name_lost_weight(struct naming *naming, enum count_kind counted,
                             struct window *window) {
    enum kind kind = kind_of_count[counted];
    struct sample sample = {
        .kind = kind,
        .thread = name_no_thread(naming, MARKER_LOST),
        .total = weight_in_units(naming, kind, naming->raw_window->lost[counted]),
    };
    if (kind == KIND_OFFCPU) {
        struct count_key key = {.kind = counted, .wait.syscall = SYSCALL_NONE};
        sample.reason = judge_wait(naming, &key, 0).reason;
        sample.labels = profile_add_labels(naming->profile,
                                           &(struct label_set){.syscall_number = SYSCALL_NONE});
    } else if (kind == KIND_CALLS) {
        sample.labels = name_probed(naming, &(struct count_key){.kind = counted});
    }
    window->lost[kind] += sample.total;
    profile_add_sample(naming->profile, &sample);
}

static void name_counters(struct naming *naming, const struct raw_counters *raw) {
    struct thread_counters counters = {.thread = name_thread(naming, raw->thread)};
    for (int i = 0; i < THREAD_COUNTER_COUNT; i++)
        counters.values[i] =
            i <= THREAD_BLOCKED_US ? (raw->values[i] + NS_PER_US / 2) / NS_PER_US : raw->values[i];
    uint64_t page_kib = getpagesize() / KIB;
    if (raw->resident.all)
        counters.resident.first = counters.resident.last = (struct resident){
            naming->raw_window->window.end_ns, MIN(raw->resident.all * page_kib, UINT32_MAX),
            MIN(raw->resident.anonymous * page_kib, UINT32_MAX)};
    profile_add_counters(naming->profile, &counters);
}

static void name_event(struct naming *naming, const struct raw_event *event) {
    struct label_set labels = {
        .event = event->type, .signal = event->signal.number, .status = event->status};
    struct sample sample = {
        .kind = PART_OF_EVENTS,
        .thread = name_thread(naming, event->thread),
        .waker = event->has_sender ? name_sender(naming, &event->signal) : 0,
        .labels = profile_add_labels(naming->profile, &labels),
        .timed = true,
        .total = event->processes,
        .count = 1,
        .longest_start_ns = wall_clock_ns(naming->raw_window, event->start_ns),
        .longest_us = (event->end_ns - event->start_ns) / NS_PER_US,
    };
    profile_add_sample(naming->profile, &sample);
}

/* `tries` are brought up to the window's end, from `tried`. So are `collections`, from the namer's.
 */
static struct profile *name_window(struct namer *namer, const struct raw_window *raw_window,
                                   const struct tries *tried, struct tries *tries,
                                   collection_list *collections) {
    struct naming naming = {.raw_window = raw_window, .namer = namer, .profile = profile_new()};
    struct window window = raw_window->window;
    users_refresh(&namer->users);
    table_reserve(&naming.threads, raw_window->counters.count);
    profile_add_span(naming.profile, &(struct span){window.start_ns, window.end_ns});

    VECTOR_FOREACH(raw_sample, &raw_window->samples)
        if (window.parts & part_of_count(raw_sample->key.kind))
            name_sample(&naming, raw_sample, &window);
    tries_join(tried, naming.profile, &naming.retried_waits, tries);
    VECTOR_FOREACH(collection, &namer->collections)
        VECTOR_PUSH(&naming.collections, *collection);
    pauses_explain(&naming.collections, naming.profile, &naming.paused_waits);
    pauses_keep_latest(&naming.collections, window.start_ns);
    VECTOR_FREE(collections);
    *collections = naming.collections;
    global_lock_infer_holders(&namer->runs, naming.profile, &naming.global_lock_waits);
    VECTOR_FOREACH(record, &naming.global_lock_waits)
        profile_add_sample(naming.profile, record);
    VECTOR_FOREACH(record, &naming.retried_waits)
        profile_add_sample(naming.profile, record);
    VECTOR_FOREACH(record, &naming.paused_waits)
        profile_add_sample(naming.profile, record);
    for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++)
        if (raw_window->lost[kind])
            name_lost_weight(&naming, kind, &window);
    VECTOR_FOREACH(counters, &raw_window->counters)
        if (window.parts & PART_COUNTERS)
            name_counters(&naming, counters);
    VECTOR_FOREACH(parked, &raw_window->goroutines)
        if (window.parts & 1U << KIND_GOROUTINES)
            name_goroutines(&naming, parked);
    if (naming.targets.count)
        targets_limit(naming.profile);
    VECTOR_FOREACH(event, &raw_window->events)
        if (window.parts & PART_EVENTS)
            name_event(&naming, event);
    VECTOR_PUSH(&naming.profile->windows, window);

    table_clear(&naming.threads);
    table_clear(&naming.processes);
    table_clear(&naming.user_stacks);
    table_clear(&naming.frames);
    table_clear(&naming.kernel_frames);
    table_clear(&naming.modules);
    table_clear(&naming.whole_stacks);
    table_clear(&naming.reasons);
    table_clear(&naming.targets);
    VECTOR_FREE(&naming.times);
    table_clear(&naming.explained);
    table_clear(&naming.traits);
    table_clear(&naming.goroutine_verdicts);
    VECTOR_FREE(&naming.records);
    VECTOR_FREE(&naming.retried_waits);
    VECTOR_FREE(&naming.global_lock_waits);
    VECTOR_FREE(&naming.paused_waits);
    return naming.profile;
}

struct profile *namer_name(struct namer *namer, const struct raw_window *raw_window) {
    struct profile *profile =
        name_window(namer, raw_window, &namer->tries, &namer->tries, &namer->collections);
    global_lock_keep_runs(&namer->runs, profile, raw_window->window.end_ns);
    return profile;
}

/* The open window's blocked waits, of the threads that now wait for a known owner. */
static struct raw_window *earlier_waits(const struct raw_window *snapshot,
                                        const struct raw_window *open) {
    AUTO_TABLE waiters = {0};
    VECTOR_FOREACH(sample, &snapshot->samples)
        if (sample->owner_tid)
            table_insert(&waiters, sample->key.stacks.thread)->number = true;
    if (!waiters.count)
        return NULL;
    struct raw_window *earlier = NEW(struct raw_window);
    earlier->window = snapshot->window;
    earlier->end_monotonic_ns = snapshot->end_monotonic_ns;
    VECTOR_FOREACH(sample, &open->samples)
        if (sample->key.kind == COUNT_BLOCKED && table_find(&waiters, sample->key.stacks.thread))
            raw_window_add(earlier, sample, open->times.items);
    return earlier;
}

struct profile *namer_name_snapshot(struct namer *namer, const struct raw_window *snapshot,
                                    const struct raw_window *open) {
    CLEANUP(tries_clear) struct tries tries = {0};
    AUTO_VECTOR collection_list collections = {0};
    AUTO(raw_window) *earlier = open ? earlier_waits(snapshot, open) : NULL;
    if (earlier)
        profile_free(name_window(namer, earlier, &namer->tries, &tries, &collections));
    return name_window(namer, snapshot, earlier ? &tries : &namer->tries, &tries, &collections);
}

static const char *describe_kernel_address(void *capture, uint64_t address) {
    return capture_name_address(capture, address);
}

struct namer *namer_new(const struct namer_options *options) {
    struct namer *namer = NEW(struct namer);
    namer->options = *options;
    namer->kernel =
        (struct kernel_symbols){.describe = describe_kernel_address, .context = options->capture};
    return namer;
}

void namer_expire(struct namer *namer) {
    kernel_symbols_expire(&namer->kernel);
}

void namer_free(struct namer *namer) {
    if (!namer)
        return;
    kernel_symbols_clear(&namer->kernel);
    users_clear(&namer->users);
    tries_clear(&namer->tries);
    VECTOR_FREE(&namer->collections);
    VECTOR_FREE(&namer->runs);
    free(namer);
}
