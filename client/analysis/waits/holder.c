#include "client/analysis/waits/holder.h"

/* Of the time for which some goroutine waited: the holder must be seen for so much, and there is no
 * room in a mutex for more than so much. */
#define HELD_SHARE_MIN 0.5
#define HELD_SHARE_MAX 1.4

/* Readings are a second apart or more, so a wait may have begun so much before it was seen. */
#define UNSEEN_NS (3 * NS_PER_S)

typedef VECTOR(struct span) span_list;

/* The goroutines that wait for one lock. */
struct waiters {
    uint32_t pid;
    const struct frame *call;
    span_list spans;
    int64_t earliest_ns; /* none of them can have been waiting before */
};

struct profile *holder_read(const struct answer *answer, uint32_t pid, struct span range) {
    AUTO_SELECTION process = {0};
    AUTO_FREE char *number = xasprintf("%u", pid);
    selection_add(&process, LABEL_PID, number);
    struct query all = QUERY_WITH(&answer->query, .parts = PARTS_WALL | 1U << KIND_GOROUTINES,
                                  .drop_filters = FILTERS_ALL, .filters = &process);
    return dataset_read(answer->dataset, &all, range, HOLDER_DETAIL, NULL);
}

static int span_compare(const void *left, const void *right) {
    return COMPARE(((const struct span *)left)->start_ns, ((const struct span *)right)->start_ns);
}

/* Returns their length in all. */
static int64_t spans_unite(span_list *spans) {
    VECTOR_SORT(spans, span_compare);
    size_t kept = 0;
    VECTOR_FOREACH(span, spans)
        if (kept && span->start_ns <= spans->items[kept - 1].end_ns)
            spans->items[kept - 1] = span_union(spans->items[kept - 1], *span);
        else
            spans->items[kept++] = *span;
    spans->count = kept;
    int64_t length_ns = 0;
    VECTOR_FOREACH(span, spans)
        length_ns += span_length_ns(*span);
    return length_ns;
}

static uint64_t weight_during(const struct profile *profile, const struct sample *sample,
                              const span_list *spans) {
    struct episode episode = {sample_extent(profile, sample), .weight_us = sample->total};
    uint64_t weight_us = 0;
    for (size_t i = FIRST_WHERE(at, spans->count, spans->items[at].end_ns > episode.span.start_ns);
         i < spans->count && spans->items[i].start_ns <= episode.span.end_ns; i++)
        weight_us += episode_weight_in(&episode, spans->items[i]);
    return weight_us;
}

static bool is_locking(const struct profile *profile, const struct frame *frame) {
    struct text name = text_of(profile_string(profile, frame->name));
    text_strip_start(&name, "internal/");
    return frame->kind != FRAME_NATIVE || text_starts(name, "runtime.") ||
           text_starts(name, "sync.runtime_") || text_starts(name, "sync.(*Mutex).") ||
           text_starts(name, "sync.(*RWMutex).");
}

/* The node of the function that called for the lock, or 0. */
static uint32_t locker_of(const struct profile *profile, uint32_t stack) {
    while (stack && is_locking(profile, profile_leaf(profile, stack)))
        stack = profile->stacks.items[stack].parent;
    return stack;
}

/* Where the stack is in the function of `call`, if that is further on; or 0. */
static uint64_t address_past(const struct profile *profile, uint32_t stack,
                             const struct frame *call) {
    for (; stack; stack = profile->stacks.items[stack].parent) {
        const struct frame *frame = profile_leaf(profile, stack);
        if (frame->name == call->name && frame->address > call->address)
            return frame->address;
    }
    return 0;
}

/* One thing that is done past the lock. */
struct candidate {
    uint64_t key, address;
    const struct sample *sample;
    struct breakdown breakdown;
    struct table by_target;
    struct estimate estimate;
};

typedef VECTOR(struct candidate) candidate_list;

static void candidates_clear(candidate_list *candidates) {
    VECTOR_FOREACH(candidate, candidates) {
        breakdown_clear(&candidate->breakdown);
        table_clear(&candidate->by_target);
    }
    VECTOR_FREE(candidates);
}

static int nearer_first(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->key, b->key);
}

/* When its wait can have begun. A length is rounded down, by up to a third. */
static struct span parked_since(const struct profile *profile, const struct sample *sample) {
    int64_t parked_ns = sample_labels(profile, sample)->parked_s * NS_PER_S;
    struct span seen = sample_extent(profile, sample);
    return (struct span){seen.start_ns - parked_ns - parked_ns / 2 - UNSEEN_NS,
                         seen.end_ns - parked_ns};
}

/* One that was idle there long before anybody waited is in another branch of the function. */
static bool is_bystander(const struct profile *profile, const struct sample *sample,
                         const struct waiters *waiters) {
    return reason_is_idle(sample->reason) &&
           parked_since(profile, sample).end_ns < waiters->earliest_ns;
}

static candidate_list candidates_find(struct excerpts *excerpts, const struct waiters *waiters) {
    const struct profile *profile = excerpts->profile;
    candidate_list candidates = {0};
    AUTO_TABLE positions = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        uint64_t address = profile->threads.items[sample->thread].pid == waiters->pid
                               ? address_past(profile, sample->stack, waiters->call)
                               : 0;
        uint64_t weight_us = address ? weight_during(profile, sample, &waiters->spans) : 0;
        if (!weight_us || is_bystander(profile, sample, waiters))
            continue;
        uint64_t key = excerpt_key(excerpts, sample);
        struct candidate *candidate = VECTOR_FOR_KEY(
            &candidates, &positions, key, (struct candidate){key, address, .sample = sample});
        candidate->address = MIN(candidate->address, address);
        breakdown_add(&candidate->breakdown, sample->thread, sample->stack, weight_us);
        weights_add(&candidate->by_target, sample_labels(profile, sample)->target, weight_us);
        estimate_add(&candidate->estimate, sample, weight_us);
    }
    VECTOR_SORT(&candidates, nearer_first);
    return candidates;
}

/* From where several goroutines are at once, the mutex has been unlocked. */
static const struct candidate *likeliest(const candidate_list *candidates, double waiting_us) {
    const struct candidate *best = NULL;
    double held_us = 0;
    VECTOR_FOREACH(candidate, candidates) {
        held_us += (double)candidate->breakdown.total;
        if (held_us > HELD_SHARE_MAX * waiting_us)
            return best && best->address < candidate->address ? best : NULL;
        if (!best && (double)candidate->breakdown.total >= HELD_SHARE_MIN * waiting_us)
            best = candidate;
    }
    return best;
}

/* A later call to Lock in the same function can be for the same mutex. */
static bool may_await_same_lock(const struct profile *profile, const struct sample *sample,
                                const struct frame *call) {
    return sample->reason == REASON_LOCK &&
           profile_leaf(profile, locker_of(profile, sample->stack))->name == call->name;
}

struct chain holder_infer(const struct profile *profile, uint32_t pid, uint64_t key,
                          struct arena *arena) {
    struct chain chain = {.doubt = DOUBT_NO_HOLDER, .cause_key = key};
    AUTO_EXCERPTS excerpts = {.profile = profile};
    struct waiters waiters = {pid, .earliest_ns = INT64_MAX};
    AUTO_TABLE lockers = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        if (sample->kind != KIND_GOROUTINES || profile->threads.items[sample->thread].pid != pid ||
            excerpt_key(&excerpts, sample) != key)
            continue;
        VECTOR_PUSH(&waiters.spans, sample_extent(profile, sample));
        waiters.earliest_ns = MIN(waiters.earliest_ns, parked_since(profile, sample).start_ns);
        weights_add(&lockers, locker_of(profile, sample->stack), sample->total);
    }
    uint32_t locker = lockers.count ? weights_heaviest(&lockers) : 0;
    double waiting_us = (double)spans_unite(&waiters.spans) / NS_PER_US;
    waiters.call = profile_leaf(profile, locker);
    CLEANUP(candidates_clear)
    candidate_list candidates =
        locker && waiting_us ? candidates_find(&excerpts, &waiters) : (candidate_list){0};
    VECTOR_FREE(&waiters.spans);
    const struct candidate *holder = likeliest(&candidates, waiting_us);
    if (!holder || may_await_same_lock(profile, holder->sample, waiters.call))
        return chain;
    struct chain_activity activity = {
        .key = holder->key,
        .reason = holder->sample->reason,
        .share = {MIN((double)holder->breakdown.total / waiting_us, 1), holder->estimate},
        .stack = breakdown_typical_stack(&holder->breakdown, &excerpts, holder->sample, arena),
        .targets = targets_rank(&holder->by_target, profile, arena),
    };
    frame_list place = frame_list_of(arena, profile, locker);
    chain.steps[chain.step_count++] = (struct chain_step){
        .link = LINK_LIKELY_HOLDER,
        .share = activity.share,
        .threads = breakdown_threads(&holder->breakdown, profile, arena),
        .stack = {{.items = place.items, .count = 1}, place},
        .activity = arena_copy(arena, &activity, sizeof(activity)),
    };
    chain.doubt = DOUBT_NONE;
    chain.cause_key = holder->key;
    return chain;
}
