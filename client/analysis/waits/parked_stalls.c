#include "client/analysis/waits/parked_stalls.h"

#include "client/analysis/waits/holder.h"

/* Readings are samples, so a stretch goes on over a gap of this length. */
#define GAP_NS (3 * NS_PER_S)
/* What began sooner after the recording did may be older. */
#define FIRST_READING_NS (3 * NS_PER_S)
/* Long waits in a place are a habit if they took half of this time before, or came so often. */
#define HABIT_NS (5 * NS_PER_MINUTE)
#define HABIT_MIN 3
/* A place is known for short waits if so many readings found those in this time before. */
#define USUAL_NS (20 * NS_PER_S)
#define USUAL_READINGS 3
/* A request that waits for the network for longer is a stream, unless that is unusual there. */
#define REQUEST_MAX_NS (2 * NS_PER_MINUTE)
/* A stretch is explained from so much of its start, and followed into other processes from less. */
#define EXPLAINED_NS NS_PER_MINUTE
#define FOLLOWED_NS (20 * NS_PER_S)

struct stretch {
    uint64_t key; /* excerpt_key() */
    uint32_t pid;
    struct span span; /* to the last reading that found it */
    int64_t counted_until_ns;
    const struct sample *longest;
};

typedef VECTOR(struct stretch) stretch_list;

static struct profile *read_long_waits(const struct answer *answer, struct span range,
                                       struct coverage *ret_coverage) {
    AUTO_SELECTION long_waits = {0};
    for (int64_t ns = NS_PER_S; ns < 4 * span_length_ns(range); ns += MAX(ns / 3, NS_PER_S)) {
        AUTO_FREE char *seconds = xasprintf("%u", parked_seconds(ns));
        selection_add(&long_waits, LABEL_PARKED_S, seconds);
        if (ns > INT32_MAX / 2 * NS_PER_S)
            break;
    }
    AUTO_FREE char *working = xasprintf("%d,%d", WORK_UNKNOWN, WORK_REQUEST);
    selection_add(&long_waits, LABEL_WORK, working);
    struct query query =
        QUERY_WITH(&answer->query, .parts = 1U << KIND_GOROUTINES, .filters = &long_waits);
    return dataset_read(answer->dataset, &query, range, HISTORY_DETAIL, ret_coverage);
}

static int by_place_and_time(const void *left, const void *right) {
    const struct stretch *a = left, *b = right;
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->key, b->key) ?: COMPARE(a->span.end_ns, b->span.end_ns);
}

static bool in_one_place(const struct stretch *a, const struct stretch *b) {
    return a->pid == b->pid && a->key == b->key;
}

static uint32_t parked_s(const struct profile *profile, const struct sample *sample) {
    return sample_labels(profile, sample)->parked_s;
}

static stretch_list stretches_of(const struct profile *profile) {
    AUTO_EXCERPTS excerpts = {.profile = profile};
    stretch_list stretches = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        if (!sample->timed || !sample_time_is_sane(sample))
            continue;
        struct span record = sample_longest(sample);
        VECTOR_PUSH(&stretches,
                    (struct stretch){
                        excerpt_key(&excerpts, sample),
                        profile->threads.items[sample->thread].pid,
                        {record.start_ns - parked_s(profile, sample) * NS_PER_S, record.start_ns},
                        record.end_ns,
                        sample,
                    });
    }
    VECTOR_SORT(&stretches, by_place_and_time);
    size_t kept = 0;
    VECTOR_FOREACH(next, &stretches) {
        struct stretch *last = kept ? &stretches.items[kept - 1] : NULL;
        if (!last || !in_one_place(last, next) ||
            next->span.start_ns > last->span.end_ns + GAP_NS) {
            stretches.items[kept++] = *next;
            continue;
        }
        last->span = span_union(last->span, next->span);
        last->counted_until_ns = MAX(last->counted_until_ns, next->counted_until_ns);
        if (parked_s(profile, next->longest) > parked_s(profile, last->longest))
            last->longest = next->longest;
    }
    stretches.count = kept;
    return stretches;
}

static bool start_was_seen(const struct coverage *coverage, int64_t start_ns) {
    bool was_seen = start_ns >= coverage->start_ns + FIRST_READING_NS;
    VECTOR_FOREACH(gap, &coverage->gaps)
        was_seen &= start_ns < gap->start_ns || start_ns >= gap->end_ns + FIRST_READING_NS;
    return was_seen;
}

/* A lock that is stuck for a moment is worth a line each time. */
static bool is_habit(const stretch_list *all, const struct stretch *stretch, int64_t known_ns) {
    struct span before = {MAX(stretch->span.start_ns - HABIT_NS, known_ns), stretch->span.start_ns};
    int64_t long_ns = 0;
    unsigned count = 0;
    for (const struct stretch *at = stretch;
         at > all->items && in_one_place(at - 1, stretch) && at[-1].span.end_ns > before.start_ns;
         at--, count++)
        long_ns += span_overlap_ns(at[-1].span, before);
    return 2 * long_ns > span_length_ns(before) ||
           (count >= HABIT_MIN && stretch->longest->reason != REASON_LOCK);
}

/* What the readings of a process found in a stretch's place. */
struct findings {
    unsigned short_before; /* readings with short waits, before it */
    struct breakdown breakdown;
    struct table by_target;
    const struct sample *sample;
};

static void findings_clear(struct findings *findings) {
    breakdown_clear(&findings->breakdown);
    table_clear(&findings->by_target);
}

static struct findings findings_of(struct excerpts *excerpts, const struct stretch *stretch,
                                   struct span during) {
    const struct profile *profile = excerpts->profile;
    struct findings findings = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        if (sample->kind != KIND_GOROUTINES || !sample->timed ||
            excerpt_key(excerpts, sample) != stretch->key)
            continue;
        struct episode record = {sample_extent(profile, sample), .weight_us = sample->total};
        uint64_t weight_us = episode_weight_in(&record, during);
        findings.short_before += record.span.end_ns < during.start_ns && !parked_s(profile, sample);
        if (!weight_us)
            continue;
        findings.sample = sample;
        breakdown_add(&findings.breakdown, sample->thread, sample->stack, weight_us);
        if (parked_s(profile, sample))
            weights_add(&findings.by_target, sample_labels(profile, sample)->target, weight_us);
    }
    return findings;
}

/* What the goroutines, or the holder of their lock, awaited an answer from; or NULL. */
static const char *peer_of(const struct stall *stall) {
    return stall->reason == REASON_NETWORK ? stall->target
           : stall->reason == REASON_LOCK  ? holder_peer(&stall->chain)
                                           : NULL;
}

/* False if it proves to be no stall. */
static bool explain(const struct answer *answer, const struct stretch *stretch,
                    const struct label_set *labels, struct arena *arena, struct stall *stall) {
    struct span during = {stretch->span.start_ns,
                          MIN(stretch->counted_until_ns, stretch->span.start_ns + EXPLAINED_NS)};
    AUTO(profile) *profile =
        holder_read(answer, stretch->pid, (struct span){during.start_ns - USUAL_NS, during.end_ns});
    AUTO_EXCERPTS excerpts = {.profile = profile};
    CLEANUP(findings_clear) struct findings findings = findings_of(&excerpts, stretch, during);
    bool holds_up_request = labels->work == WORK_REQUEST && !reason_is_idle(stall->reason) &&
                            span_length_ns(stretch->span) <= REQUEST_MAX_NS;
    if (!findings.sample || (stall->reason != REASON_LOCK && !holds_up_request &&
                             findings.short_before < USUAL_READINGS))
        return false;

    stall->threads = breakdown_threads(&findings.breakdown, profile, arena);
    stall->alike = stall->threads.count;
    stall->stack = breakdown_typical_stack(&findings.breakdown, &excerpts, findings.sample, arena);
    target_list targets = targets_rank(&findings.by_target, profile, arena);
    stall->target = targets_main(&targets);
    stall->parked = (struct parked){(double)findings.breakdown.total * NS_PER_US /
                                        (double)span_length_ns(during),
                                    labels->parked_s};
    stall->chain.cause_key = stretch->key;
    if (stall->reason == REASON_LOCK) {
        VECTOR_RETAIN(sample, &profile->samples,
                      sample_extent(profile, sample).end_ns >= during.start_ns);
        stall->chain = holder_infer(profile, stretch->pid, stretch->key, arena);
    }
    const char *peer = peer_of(stall);
    if (peer) {
        struct query everyone =
            QUERY_WITH(&answer->query, .parts = PARTS_WALL, .drop_filters = FILTERS_ALL);
        during.end_ns = MIN(during.end_ns, during.start_ns + FOLLOWED_NS);
        CLEANUP(history_clear)
        struct history history = history_of(
            dataset_read(answer->dataset, &everyone, during, HISTORY_DETAIL, NULL), during);
        chain_follow_poller(&(struct following){&history, &(struct table){0}, .arena = arena},
                            stretch->pid, peer, &stall->chain);
    }
    return true;
}

static int longer_first(const void *left, const void *right) {
    const struct stretch *a = left, *b = right;
    return COMPARE(span_length_ns(b->span), span_length_ns(a->span)) ?: by_place_and_time(a, b);
}

/* A stall's ends are known only to a reading. */
static bool happened_in(const struct stall *stall, uint32_t pid, struct span span) {
    struct span near = {stall->span.start_ns - GAP_NS, stall->span.end_ns + GAP_NS};
    return stall->threads.items->pid == pid &&
           2 * span_overlap_ns(near, span) > span_length_ns(span);
}

bool parked_stalls_have_poll(const struct stalls *stalls, const struct profile *profile,
                             const struct sample *wait) {
    const char *target = profile_string(profile, sample_labels(profile, wait)->target);
    VECTOR_FOREACH(stall, &stalls->list)
        if (peer_of(stall) && strcmp(peer_of(stall), target) == 0 &&
            sample_is_in_poll(profile, wait) &&
            happened_in(stall, profile->threads.items[wait->thread].pid, sample_longest(wait)))
            return true;
    return false;
}

/* A holder's own wait is on the line of those who waited for it. */
static bool is_of_holder(const struct stall *stall, const struct stalls *all) {
    VECTOR_FOREACH(other, &all->list)
        if (other->reason == REASON_LOCK && other->chain.step_count &&
            other->chain.steps->activity->key == stall->key &&
            happened_in(other, stall->threads.items->pid, stall->span))
            return true;
    return false;
}

struct stalls parked_stalls_find(const struct answer *answer, struct stall_request request,
                                 struct arena *arena) {
    AUTO_COVERAGE coverage = {0};
    AUTO(profile) *profile =
        read_long_waits(answer, dataset_sparse_range(answer->asked), &coverage);
    AUTO_VECTOR stretch_list all = stretches_of(profile);
    AUTO_VECTOR stretch_list unusual = {0};
    VECTOR_FOREACH(stretch, &all)
        if (span_length_ns(stretch->span) >= request.min_ns &&
            span_overlap_ns((struct span){stretch->span.start_ns, stretch->counted_until_ns},
                            answer->asked) &&
            start_was_seen(&coverage, stretch->span.start_ns) &&
            !is_habit(&all, stretch, coverage.start_ns))
            VECTOR_PUSH(&unusual, *stretch);
    VECTOR_SORT(&unusual, longer_first);

    AUTO_VECTOR struct stalls found = {0};
    size_t explained = 0;
    /* One more than the limit, which may be a holder's wait or the one that it explains. */
    while (explained < unusual.count && (!request.limit || found.list.count <= request.limit)) {
        const struct stretch *stretch = &unusual.items[explained++];
        struct stall stall = {stretch->span,
                              wait_reaches(stretch->counted_until_ns, coverage.end_ns),
                              stretch->longest->reason, .key = stretch->key};
        if (explain(answer, stretch, sample_labels(profile, stretch->longest), arena, &stall))
            VECTOR_PUSH(&found.list, stall);
    }
    struct stalls stalls = {0};
    VECTOR_FOREACH(stall, &found.list)
        if (!is_of_holder(stall, &found))
            VECTOR_PUSH(&stalls.list, *stall);
    return stalls;
}
