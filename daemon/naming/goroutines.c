/* The samples of parked goroutines. */
#include "base/units.h"
#include "naming/internal.h"
#include "runtimes/golang.h"

static struct goroutine_verdict judge(struct naming *naming, uint32_t stack, uint64_t target) {
    const struct raw_target *raw =
        dictionary_target(naming->namer->options.dictionary, TARGET_HASH(target));
    struct goroutine_socket socket = {raw ? raw->target.kind : TARGET_NONE,
                                      target - TARGET_HASH(target)};
    struct table_entry *known = table_insert(&naming->goroutine_verdicts,
                                             socket.flags | (uint64_t)stack << 8 | socket.kind);
    if (!known->number) {
        struct goroutine_verdict verdict = goroutine_judge(naming->profile, stack, socket);
        known->number = verdict.reason << 8 | verdict.work;
    }
    return (struct goroutine_verdict){known->number >> 8, known->number & 0xff};
}

void name_goroutines(struct naming *naming, const struct raw_goroutines *raw) {
    uint64_t length_us = (raw->end_ns - raw->start_ns + NS_PER_US / 2) / NS_PER_US;
    struct sample sample = {
        .kind = KIND_GOROUTINES,
        .thread = name_thread(naming, raw->stacks.thread),
        .total = raw->count * length_us,
        .count = 1,
        .records = 1,
    };
    if (!name_stack(naming, &raw->stacks, KERNEL_STACK_WAIT, &sample.stack))
        sample.stack = append_marker(naming, 0, MARKER_LOST);

    /* A snapshot of where everything is now is not stored, so its lengths need not be few. */
    bool is_window = naming->raw_window->window.has_times;
    uint32_t parked_s = is_window ? parked_seconds(raw->parked_ns) : raw->parked_ns / NS_PER_S;
    struct goroutine_verdict verdict =
        goroutine_age(judge(naming, sample.stack, raw->target), parked_s);
    struct label_set labels = {
        .syscall_number = SYSCALL_NONE,
        .target = name_target(naming, &(struct count_key){.target = raw->target},
                              (struct verdict){verdict.reason, WORD_OF_WAITER}),
        .parked_s = parked_s,
        .work = verdict.work,
    };
    sample.reason = verdict.reason;
    sample.labels = profile_add_labels(naming->profile, &labels);
    /* The idle are most, and their times are not worth the room. */
    if (verdict.work && is_window) {
        sample.timed = true;
        sample.longest_start_ns = wall_clock_ns(naming->raw_window, raw->start_ns);
        sample.longest_us = length_us;
        /* As many goroutines can be in one place when all is well, but not for as long. */
        if (parked_s)
            sample.stack = append_marker(naming, sample.stack, MARKER_PARKED);
    }
    if (sample.total)
        profile_add_sample(naming->profile, &sample);
}
