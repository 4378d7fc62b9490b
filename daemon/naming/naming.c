#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "naming/internal.h"
#include "profile/processor.h"

_Static_assert((int)WALK_END_COUNT == STACK_END_COUNT && (int)WALK_SKIPPED == STACK_SKIPPED &&
                   (int)WALK_NO_ROW == STACK_NO_ROW,
               "a walk's end is a stack's");

static const enum kind kind_of_count[COUNT_KINDS] = {
    [COUNT_CPU] = KIND_CPU,          [COUNT_BLOCKED] = KIND_OFFCPU, [COUNT_RUNQUEUE] = KIND_OFFCPU,
    [COUNT_THROTTLED] = KIND_OFFCPU, [COUNT_FAULTS] = KIND_FAULTS,
};

/* Frames */

static struct frame marker_frame(struct naming *naming, const char *marker) {
    return (struct frame){.name = add_string(naming, marker), .kind = FRAME_MARKER};
}

static uint32_t append_marker(struct naming *naming, uint32_t stack, const char *marker) {
    struct frame frame = marker_frame(naming, marker);
    return profile_add_stack(naming->profile, stack, profile_add_frame(naming->profile, &frame));
}

static uint32_t name_module(struct naming *naming, const struct image *image) {
    struct table_entry *entry = table_insert(&naming->modules, (uintptr_t)image);
    if (!entry->number) {
        struct module module = {add_string(naming, image_path(image)),
                                add_string(naming, image_build_id(image))};
        entry->number = profile_add_module(naming->profile, &module);
    }
    return entry->number;
}

static struct frame name_native_frame(struct naming *naming, uint64_t raw) {
    struct image *image = mapped_files_image(naming->namer->options.files, frame_file_id(raw));
    if (!image)
        return (struct frame){.name = add_string(naming, "[unknown]"), .nameless = true};

    struct image_function function = image_function_at(image, frame_file_offset(raw));
    char placeholder[300];
    if (!function.name) {
        const char *file = basename(image_path(image));
        bool bracketed = file[0] == '[';
        snprintf(placeholder, sizeof(placeholder), "[%.*s+0x%" PRIx64 "]",
                 (int)strlen(file) - 2 * bracketed, file + bracketed, function.start);
    }
    return (struct frame){
        .address = function.address,
        .name = add_string(naming, function.name ?: placeholder),
        .module = name_module(naming, image),
        .nameless = !function.name,
    };
}

/* `code` is NULL if it is not known. */
static struct frame name_source_frame(struct naming *naming, enum frame_kind kind,
                                      const struct source_function *code, uint32_t position) {
    if (!code)
        return (struct frame){
            .name = add_string(naming, "[unknown]"), .kind = kind, .nameless = true};
    struct module module = {.path = add_string(naming, code->file ?: "[jit]")};
    return (struct frame){
        .name = add_string(naming, code->name),
        .module = profile_add_module(naming->profile, &module),
        .file = add_string(naming, code->file ?: ""),
        .line = source_function_line(code, position),
        .kind = kind,
    };
}

static struct frame name_jit_frame(struct naming *naming, uint64_t process_hash, uint64_t raw) {
    const struct instance *instance =
        runtimes_find_instance(naming->namer->options.runtimes, process_hash);
    CLEANUP(source_function_clear) struct source_function code = {0};
    bool known = instance && instance_describe_jit_code(instance, frame_rest(raw), &code);
    return name_source_frame(naming, FRAME_JIT, known ? &code : NULL, 0);
}

/* All frames of a runtime that compiles are of one kind, so that a function's tiers merge. */
static struct frame name_described_frame(struct naming *naming, uint64_t raw) {
    struct runtimes *runtimes = naming->namer->options.runtimes;
    const struct runtime *runtime = runtimes_of_frame(runtimes, raw);
    return name_source_frame(
        naming, runtime && walker_steps(runtime->walker) ? FRAME_JIT : FRAME_INTERPRETED,
        runtimes_find_function(runtimes, raw), raw & CODE_POSITION_UNKNOWN);
}

static uint32_t name_user_frame(struct naming *naming, uint64_t process_hash, uint64_t raw) {
    enum frame_tag tag = frame_tag(raw);
    struct table_entry *entry =
        table_insert(&naming->frames, tag == TAG_JIT ? raw ^ process_hash : raw);
    if (!entry->number) {
        struct frame frame;
        if (raw == FRAME_OMITTED)
            frame = marker_frame(naming, MARKER_OMITTED);
        else if (tag == TAG_NATIVE)
            frame = name_native_frame(naming, raw);
        else if (tag == TAG_JIT)
            frame = name_jit_frame(naming, process_hash, raw);
        else
            frame = name_described_frame(naming, raw);
        entry->number = profile_add_frame(naming->profile, &frame);
    }
    return entry->number;
}

/* Where a runtime calls out of its own file, it may add a marker frame, such as [GIL]. */
static uint32_t mark_call(struct naming *naming, uint32_t stack, uint64_t caller, uint64_t callee,
                          uint32_t callee_frame) {
    const struct namer *namer = naming->namer;
    const struct builds *builds = runtimes_builds(namer->options.runtimes);
    if (!builds->last || frame_tag(callee) != TAG_NATIVE)
        return stack;
    const struct runtime *runtime = NULL;
    if (frame_tag(caller) == TAG_INTERPRETED)
        runtime = runtimes_of_frame(namer->options.runtimes, caller);
    else if (frame_tag(caller) == TAG_NATIVE && frame_file_id(caller) != frame_file_id(callee))
        runtime =
            builds_runtime(builds, mapped_files_build(namer->options.files, frame_file_id(caller)));
    if (!runtime || !runtime->mark_call)
        return stack;
    uint32_t name = naming->profile->frames.items[callee_frame].name;
    const char *marker = runtime->mark_call(profile_string(naming->profile, name));
    return marker ? append_marker(naming, stack, marker) : stack;
}

static uint32_t name_kernel_frame(struct naming *naming, const struct kernel_symbol *symbol) {
    struct table_entry *entry = table_insert(&naming->kernel_frames, (uintptr_t)symbol);
    if (!entry->number) {
        struct module module = {.path = add_string(naming, symbol->module)};
        struct frame frame = {
            .name = add_string(naming, symbol->name),
            .module = profile_add_module(naming->profile, &module),
            .kind = FRAME_KERNEL,
            .nameless = symbol->nameless,
        };
        entry->number = profile_add_frame(naming->profile, &frame);
    }
    return entry->number;
}

/* Stacks */

static const struct raw_stack *raw_stack(struct naming *naming, uint64_t hash) {
    static const struct raw_stack none = {.end = WALK_WHOLE}, skipped = {.end = WALK_SKIPPED};
    if (hash < HASH_FIRST)
        return hash == HASH_SKIPPED ? &skipped : &none;
    return dictionary_stack(naming->namer->options.dictionary, hash);
}

static uint32_t name_user_stack(struct naming *naming, const struct raw_stack *raw) {
    uint32_t stack = table_number(&naming->user_stacks, (uintptr_t)raw);
    if (stack)
        return stack;
    if (raw->end != WALK_WHOLE)
        stack = append_marker(naming, 0, MARKER_TRUNCATED);
    for (size_t i = raw->depth; i-- > 0;) {
        uint32_t frame = name_user_frame(naming, raw->process, raw->frames[i]);
        if (i + 1 < raw->depth)
            stack = mark_call(naming, stack, raw->frames[i + 1], raw->frames[i], frame);
        stack = profile_add_stack(naming->profile, stack, frame);
    }
    if (stack)
        table_insert(&naming->user_stacks, (uintptr_t)raw)->number = stack;
    return stack;
}

static uint32_t append_kernel_stack(struct naming *naming, uint32_t stack,
                                    const struct kernel_stack *kernel) {
    for (size_t i = kernel->depth; i-- > kernel->leaf;)
        stack =
            profile_add_stack(naming->profile, stack, name_kernel_frame(naming, kernel->frames[i]));
    return stack;
}

/* False if either part was lost on its way here. */
static bool name_stack(struct naming *naming, const struct thread_stacks *stacks,
                       enum kernel_stack_use use, uint32_t *ret) {
    const struct raw_stack *user = raw_stack(naming, stacks->user_stack);
    const struct raw_stack *raw_kernel = raw_stack(naming, stacks->kernel_stack);
    if (!user || !raw_kernel)
        return false;
    uint32_t stack = name_user_stack(naming, user);
    uint64_t key = stacks->kernel_stack ^ ((uint64_t)stack << 2 | use);
    *ret = table_number(&naming->whole_stacks, key);
    if (!*ret) {
        struct kernel_stack kernel;
        kernel_stack_read(&naming->namer->kernel, raw_kernel, use, &kernel);
        if (raw_kernel->end != WALK_WHOLE)
            stack = append_marker(naming, stack, MARKER_OMITTED);
        *ret = append_kernel_stack(naming, stack, &kernel);
        if (*ret)
            table_insert(&naming->whole_stacks, key)->number = *ret;
    }
    return true;
}

/* Other traffic that ends a wait for an unanswered request is no cause of it. */
static void name_waker(struct naming *naming, const struct thread_stacks *waker, bool is_unanswered,
                       struct sample *sample) {
    const struct raw_stack *raw_kernel = raw_stack(naming, waker->kernel_stack);
    /* Only the kernel stack tells a waker from an interrupted thread. */
    if (!waker->thread || !raw_kernel)
        return;
    struct kernel_stack kernel;
    kernel_stack_read(&naming->namer->kernel, raw_kernel, KERNEL_STACK_WAKER, &kernel);
    /* An interrupt's entry may be among the frames that the kernel did not give. */
    if (kernel.context == WAKER_IS_TASK && (raw_kernel->end != WALK_WHOLE || !raw_kernel->depth))
        return;
    if (is_unanswered && kernel.context != WAKER_IS_TIMER)
        return;
    if (kernel.context != WAKER_IS_TASK) {
        bool timer = kernel.context == WAKER_IS_TIMER;
        sample->waker = name_no_thread(naming, timer ? WAKER_TIMER : WAKER_INTERRUPT);
        sample->waker_stack = append_kernel_stack(naming, 0, &kernel);
    } else if (waker->thread == HASH_OUTSIDE) {
        sample->waker = name_no_thread(naming, WAKER_OUTSIDE);
    } else {
        sample->waker = name_thread(naming, waker->thread);
        if (!name_stack(naming, waker, KERNEL_STACK_WAKER, &sample->waker_stack))
            sample->waker_stack = append_marker(naming, 0, MARKER_LOST);
    }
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

static bool is_collecting(struct naming *naming, uint64_t thread, uint32_t stack) {
    const struct runtime *runtime = runtime_of_thread(naming, thread);
    if (!runtime || !runtime->is_collecting)
        return false;
    struct table_entry *known = table_insert(&naming->collecting, stack);
    known->number = known->number ?: 1U + runtime->is_collecting(naming->profile, stack);
    return known->number > 1;
}

static void name_wait(struct naming *naming, const struct raw_sample *raw_sample,
                      struct sample *sample) {
    struct verdict verdict = judge_wait(naming, &raw_sample->key, sample->stack);
    sample->reason = verdict.reason;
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
                        .weight = kind_info(sum->kind)->unit
                                      ? time->weight
                                      : (time->weight + NS_PER_US / 2) / NS_PER_US,
                        .cpu = time->cpu,
                        .is_confined = sum->reason && time->cpus_allowed < raw->window.cpus,
                        .is_niced = time->is_niced,
                        .run = sum->reason ? 0 : time->run,
                    });
    }
    sample_split(sum, naming->times.items, naming->times.count, &naming->records);
    bool collects = is_collecting(naming, raw_sample->key.stacks.thread, sum->stack);
    uint32_t pid = naming->profile->threads.items[sum->thread].pid;
    VECTOR_FOREACH(record, &naming->records) {
        if (record->timed && collects)
            VECTOR_PUSH(&naming->collections, (struct collection){pid, sample_longest(record)});
        if (record->timed && record->reason == REASON_LOCK)
            VECTOR_PUSH(&naming->lock_waits, *record);
        else if (record->timed && record->reason == REASON_SAFEPOINT)
            VECTOR_PUSH(&naming->safepoint_waits, *record);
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

    enum kernel_stack_use use = kind == KIND_OFFCPU ? KERNEL_STACK_WAIT : KERNEL_STACK_SAMPLE;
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
        if (window.parts & 1U << kind_of_count[raw_sample->key.kind])
            name_sample(&naming, raw_sample, &window);
    tries_join(tried, naming.profile, &naming.lock_waits, tries);
    VECTOR_FOREACH(collection, &namer->collections)
        VECTOR_PUSH(&naming.collections, *collection);
    pauses_explain(&naming.collections, naming.profile, &naming.safepoint_waits);
    pauses_keep_latest(&naming.collections, window.start_ns);
    VECTOR_FREE(collections);
    *collections = naming.collections;
    VECTOR_FOREACH(record, &naming.lock_waits)
        profile_add_sample(naming.profile, record);
    VECTOR_FOREACH(record, &naming.safepoint_waits)
        profile_add_sample(naming.profile, record);
    for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++)
        if (raw_window->lost[kind])
            name_lost_weight(&naming, kind, &window);
    VECTOR_FOREACH(counters, &raw_window->counters)
        if (window.parts & PART_COUNTERS)
            name_counters(&naming, counters);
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
    table_clear(&naming.collecting);
    VECTOR_FREE(&naming.records);
    VECTOR_FREE(&naming.lock_waits);
    VECTOR_FREE(&naming.safepoint_waits);
    return naming.profile;
}

struct profile *namer_name(struct namer *namer, const struct raw_window *raw_window) {
    return name_window(namer, raw_window, &namer->tries, &namer->tries, &namer->collections);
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
    free(namer);
}
