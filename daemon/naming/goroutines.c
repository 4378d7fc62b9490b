/* The samples of parked goroutines. */
#include "runtimes/golang.h"

#include "base/units.h"
#include "naming/internal.h"

/* A handler that has waited on a channel for so long serves a stream or a long poll. */
#define REQUEST_SECONDS_MAX 60

static struct goroutine_verdict judge(struct naming *naming, uint32_t stack, uint64_t target) {
    const struct raw_target *raw =
        dictionary_target(naming->namer->options.dictionary, TARGET_HASH(target));
    enum target_kind kind = raw ? raw->target.kind : TARGET_NONE;
    bool is_awaited = target & TARGET_AWAITED;
    struct table_entry *known =
        table_insert(&naming->goroutine_verdicts, (uint64_t)stack << 16 | kind << 1 | is_awaited);
    if (!known->number) {
        struct goroutine_verdict verdict =
            goroutine_judge(naming->profile, stack, kind, is_awaited);
        known->number = verdict.reason << 8 | verdict.work;
    }
    return (struct goroutine_verdict){known->number >> 8, known->number & 0xff};
}

void name_goroutines(struct naming *naming, const struct raw_goroutines *raw) {
    int64_t length_ns = raw->end_ns - raw->start_ns;
    struct sample sample = {
        .kind = KIND_GOROUTINES,
        .thread = name_thread(naming, raw->stacks.thread),
        .total = raw->count * ((length_ns + NS_PER_US / 2) / NS_PER_US),
        .count = 1,
        .records = 1,
    };
    if (!name_stack(naming, &raw->stacks, KERNEL_STACK_WAIT, &sample.stack))
        sample.stack = append_marker(naming, 0, MARKER_LOST);
    struct goroutine_verdict verdict = judge(naming, sample.stack, raw->target);
    sample.reason = verdict.reason;

    /* Where the threads are asked for, and no window, the lengths need not be few. */
    bool is_window = naming->raw_window->window.has_times;
    uint32_t parked_s = is_window ? parked_seconds(raw->parked_ns) : raw->parked_ns / NS_PER_S;
    bool has_work =
        verdict.work && (!reason_is_idle(verdict.reason) || parked_s < REQUEST_SECONDS_MAX);
    struct label_set labels = {
        .syscall_number = SYSCALL_NONE,
        .target = name_target(naming, &(struct count_key){.target = raw->target},
                              (struct verdict){verdict.reason, WORD_OF_WAITER}),
        .parked_s = parked_s,
        .work = has_work ? verdict.work : WORK_NONE,
    };
    sample.labels = profile_add_labels(naming->profile, &labels);
    /* As many goroutines can be in one place when all is well, but not for as long. */
    if (has_work && parked_s && is_window)
        sample.stack = append_marker(naming, sample.stack, MARKER_PARKED);
    /* The idle are most, and their times are not worth the room. */
    if (has_work && is_window && length_ns >= NS_PER_US) {
        sample.timed = true;
        sample.longest_start_ns = wall_clock_ns(naming->raw_window, raw->start_ns);
        sample.longest_us = length_ns / NS_PER_US;
    }
    if (sample.total)
        profile_add_sample(naming->profile, &sample);
}
