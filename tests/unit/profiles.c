#include "profiles.h"

#define SAMPLE_MS 10

uint32_t add_thread(struct profile *profile, struct who who) {
    if (!who.comm)
        return 0;
    uint32_t name = profile_add_string(profile, who.comm);
    return profile_add_thread(
        profile,
        &(struct thread){.pid = who.pid, .tid = who.tid ?: who.pid, .comm = name, .name = name});
}

uint32_t add_stack(struct profile *profile, const char *folded) {
    uint32_t stack = 0;
    for (struct text rest = text_of(folded ?: ""); rest.length;) {
        struct text path = text_take_until(&rest, ';'), name = text_take_until(&path, '@');
        struct frame frame = {.kind = text_strip_end(&name, "_[k]") ? FRAME_KERNEL : FRAME_NATIVE};
        frame.kind = text_strip_end(&name, "_[j]") ? FRAME_JIT : frame.kind;
        struct module module = {.path = profile_add_bytes(profile, path.at, path.length)};
        frame.module = profile_add_module(profile, &module);
        frame.name = profile_add_bytes(profile, name.at, name.length);
        stack = profile_add_stack(profile, stack, profile_add_frame(profile, &frame));
    }
    return stack;
}

static void add_records(struct profile *profile, struct sample sample, int64_t start_ns) {
    uint64_t count = sample.reason ? 1 : sample.count;
    sample.timed = true;
    sample.total /= count;
    sample.count = !sample.unfinished;
    sample.records = sample.reason ? sample.count : 0;
    sample.longest_us = sample.reason ? sample.total : 0;
    for (uint64_t i = 0; i < count; i++) {
        sample.longest_start_ns = start_ns + (int64_t)i * SAMPLE_MS * NS_PER_MS;
        profile_add_sample(profile, &sample);
    }
}

static void add_row(struct profile *profile, const struct row *row, struct span time) {
    struct sample sample = {
        .span = profile_add_span(profile, &time),
        .thread = add_thread(profile, row->who),
        .stack = add_stack(profile, row->stack),
        .kind = KIND_CPU,
        .total = row->ms * 1000,
        .count = row->ms / SAMPLE_MS,
    };
    if (row->reason) {
        struct label_set labels = {.state = 'S', .owner_tid = row->owner_tid};
        sample.labels = profile_add_labels(profile, &labels);
        sample.kind = KIND_OFFCPU;
        sample.reason = row->reason;
        sample.waker = add_thread(profile, row->waker);
        sample.waker_stack = add_stack(profile, row->waker_stack);
        sample.unfinished = row->unfinished;
        sample.count = sample.records = row->unfinished ? 0 : row->waits ?: 100;
        sample.longest_us = sample.total / MAX(sample.count, 1);
        sample.longest_start_ns = time.end_ns - (int64_t)sample.total * NS_PER_US;
    }
    if (row->timed)
        add_records(profile, sample, time.start_ns + (int64_t)row->start_ms * NS_PER_MS);
    else
        profile_add_sample(profile, &sample);
}

static struct span windows_span(int64_t first, int64_t last) {
    return (struct span){PROFILE_START_NS + first * PROFILE_WINDOW_NS,
                         PROFILE_START_NS + (last + 1) * PROFILE_WINDOW_NS};
}

void profile_add_rows(struct profile *profile, const struct row *rows, size_t count) {
    int64_t index = (int64_t)profile->windows.count;
    struct span time = windows_span(index, index);
    struct window window = {.start_ns = time.start_ns,
                            .end_ns = time.end_ns,
                            .cpus = PROFILE_CPUS,
                            .threshold_us = 10000};
    for (size_t i = 0; i < count; i++) {
        add_row(profile, &rows[i], time);
        window.host[HOST_USER_US] += rows[i].reason ? 0 : rows[i].ms * 1000;
    }
    window.host[HOST_IDLE_US] =
        PROFILE_CPUS * PROFILE_WINDOW_NS / NS_PER_US - window.host[HOST_USER_US];
    VECTOR_PUSH(&profile->windows, window);
}

struct answer *answer_of(const struct profile *profile, const struct query *query, unsigned detail,
                         int first, int last) {
    struct span range = windows_span(first, last);
    struct dataset *dataset = NEW(struct dataset);
    dataset->profile = profile_new();
    dataset->held = windows_span(0, (int64_t)profile->windows.count - 1);
    profile_merge(dataset->profile, profile, &SELECTION_ALL);

    struct answer *answer = NEW(struct answer);
    *answer = (struct answer){
        .query = *query,
        .profile = dataset_read(dataset, query, range, detail, NULL),
        .timed = true,
        .asked = range,
        .covered = range,
        .recorded_ns = range.end_ns - range.start_ns,
        .detail = detail,
        .dataset = dataset,
    };
    VECTOR_FOREACH(sample, &answer->profile->samples)
        answer->total += sample->total;
    return answer;
}
