#include "client/analysis/waits/ranking.h"
#include "client/analysis/waits/pools.h"
#include "profile/defects.h"
#include "profile/track.h"

/* A wait has grown if it is this many times what it was, and by at least this share of one thread's
 * time. */
#define GROWTH_FACTOR 1.5
#define GROWTH_THREADS 0.05
/* A caller that was already waiting most of the time cannot wait much more in all. So a wait has
 * also grown if its mean length is this many times what it was. */
#define SLOWDOWN_FACTOR 3
#define SLOWDOWN_WAITS_MIN 5
/* What a read from a socket or pipe counts for, if nothing about it has changed: it may be as idle
 * as a poll. */
#define STEADY_READ_WEIGHT 0.1
/* A wait is for a pool if one of so many parts of it ended as something was given back. A waiter
 * often wakes the next, which accounts for the rest. */
#define POOLED_PARTS 5
/* What fewer readings have found of goroutines may be chance. */
#define READINGS_MIN 3

static struct table process_totals(const struct profile *profile) {
    struct table totals = {0};
    VECTOR_FOREACH(sample, &profile->samples)
        weights_add(&totals, program_key(profile, sample->thread), sample->total);
    return totals;
}

/* A window in which the owner was not read has its part of the wait too. */
static bool is_in_deadlock(const struct profile *profile, const struct sample *sample,
                           const struct table *deadlocked) {
    const struct span *deadlock = table_pointer(deadlocked, sample_tid(profile, sample));
    struct span wait = sample_longest(sample);
    return deadlock && sample->reason == REASON_LOCK &&
           (sample_labels(profile, sample)->owner_tid ||
            time_overlaps(wait.start_ns, wait.end_ns, deadlock->start_ns, deadlock->end_ns));
}

/* `positions` count from 1, by key. */
static wait_list group_waits(const struct profile *profile, const struct table *deadlocked,
                             struct table *positions) {
    AUTO_EXCERPTS excerpts = {.profile = profile};
    wait_list waits = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        if (!part_has_waits(sample->kind) || !sample->total ||
            is_in_deadlock(profile, sample, deadlocked))
            continue;
        uint64_t key = excerpt_key(&excerpts, sample);
        struct wait *wait =
            VECTOR_FOR_KEY(&waits, positions, key, (struct wait){key, profile, .longest = sample});
        breakdown_add(&wait->breakdown, sample->thread, sample->stack, sample->total);
        weights_add(&wait->by_target, sample_labels(profile, sample)->target, sample->total);
        estimate_add(&wait->estimate, sample, sample->total);
        const struct label_set *labels = sample_labels(profile, sample);
        wait->working_us += labels->work ? sample->total : 0;
        wait->long_us += labels->parked_s ? sample->total : 0;
        if ((COMPARE(labels->parked_s, wait->parked.longest_s)
                 ?: COMPARE(sample->longest_us, wait->longest->longest_us)) > 0)
            wait->longest = sample;
        wait->parked.longest_s = MAX(wait->parked.longest_s, labels->parked_s);
    }
    return waits;
}

static bool has_mean(const struct estimate *estimate) {
    return estimate->count >= SLOWDOWN_WAITS_MIN &&
           estimate_count_basis(estimate) != BASIS_FEW_SAMPLES;
}

static double mean_us(const struct estimate *estimate) {
    return (double)estimate->total / (double)estimate->count;
}

static bool wait_has_slowed(const struct wait *wait) {
    return has_mean(&wait->estimate) && has_mean(&wait->before) &&
           mean_us(&wait->estimate) >= SLOWDOWN_FACTOR * mean_us(&wait->before);
}

static bool has_grown(double now_us, double before_us, double least_growth_us) {
    return now_us - before_us >= least_growth_us && now_us >= GROWTH_FACTOR * before_us;
}

static uint64_t reason_key(const struct profile *profile, const struct sample *sample) {
    return program_key(profile, sample->thread) + sample->reason;
}

/* The blocked time by reason_key(): of the truncated stacks, or of the whole ones. */
static struct table reason_totals(const struct profile *profile, const uint32_t *defects,
                                  bool truncated) {
    struct table totals = {0};
    VECTOR_FOREACH(sample, &profile->samples)
        if (sample_is_blocked(sample) &&
            (bool)(defects[sample->stack] & DEFECT_TRUNCATED) == truncated)
            weights_add(&totals, reason_key(profile, sample), sample->total);
    return totals;
}

/* Stacks are truncated until their files are indexed, and a wait is not new for being seen whole.
 * So time that is no longer truncated is shared among its process's waits of that reason. */
static void share_out_truncated(wait_list *waits, const struct table *positions,
                                const struct profile *now, const struct profile *before,
                                double scale) {
    AUTO_FREE uint32_t *defects = profile_stack_defects(now);
    AUTO_FREE uint32_t *defects_before = profile_stack_defects(before);
    AUTO_TABLE whole = reason_totals(now, defects, false);
    AUTO_TABLE truncated = reason_totals(now, defects, true);
    AUTO_TABLE truncated_before = reason_totals(before, defects_before, true);
    AUTO_EXCERPTS excerpts = {.profile = now};
    VECTOR_FOREACH(sample, &now->samples) {
        uint64_t key = reason_key(now, sample);
        double freed_us = scale * (double)table_number(&truncated_before, key) -
                          (double)table_number(&truncated, key);
        if (freed_us <= 0 || !sample->total || defects[sample->stack] & DEFECT_TRUNCATED)
            continue;
        size_t position = table_number(positions, excerpt_key(&excerpts, sample));
        if (position)
            VECTOR_AT(waits, position - 1)->before_us +=
                freed_us * (double)sample->total / (double)table_number(&whole, key);
    }
}

static void compare_with_before(wait_list *waits, const struct table *positions,
                                const struct answer *answer, const struct answer *before) {
    double scale = (double)answer->recorded_ns / (double)before->recorded_ns;
    AUTO_EXCERPTS excerpts = {.profile = before->profile};
    VECTOR_FOREACH(sample, &before->profile->samples) {
        size_t position = table_number(positions, excerpt_key(&excerpts, sample));
        if (position) {
            struct wait *wait = VECTOR_AT(waits, position - 1);
            wait->before_us += scale * (double)sample->total;
            if (sample_labels(before->profile, sample)->parked_s)
                wait->long_before_us += scale * (double)sample->total;
            estimate_add(&wait->before, sample, sample->total);
        }
    }
    share_out_truncated(waits, positions, answer->profile, before->profile, scale);

    AUTO_TABLE totals = process_totals(answer->profile);
    AUTO_TABLE totals_before = process_totals(before->profile);
    double least_growth_us = GROWTH_THREADS * (double)answer->recorded_ns / NS_PER_US;
    VECTOR_FOREACH(wait, waits) {
        uint64_t process = program_key(answer->profile, wait->longest->thread);
        double process_before_us = scale * (double)table_number(&totals_before, process);
        wait->compared = process_before_us > 0;
        if (!wait->compared)
            continue;
        if (wait_is_of_goroutines(wait)) {
            wait->grown =
                has_grown((double)wait->breakdown.total, wait->before_us, least_growth_us);
            wait->slowed = has_grown((double)wait->long_us, wait->long_before_us, least_growth_us);
            continue;
        }
        /* A process with more threads waits more with nothing wrong, so the wait's share of the
         * process's time must have grown too. */
        double more_threads = MAX(1, (double)table_number(&totals, process) / process_before_us);
        double now_us = (double)wait->breakdown.total, expected_us = wait->before_us * more_threads;
        wait->grown = has_grown(now_us, expected_us, least_growth_us) ||
                      (now_us - expected_us >= least_growth_us && wait_has_slowed(wait));
    }
}

/* How much of a wait's time does not count, if so much of it is as it was. */
static double steady_discount(const struct wait *wait, double steady_us) {
    if (wait->reason == REASON_NETWORK || wait->reason == REASON_PIPE)
        return (1 - STEADY_READ_WEIGHT) * steady_us;
    return reason_is_idle(wait->reason) ? steady_us : 0;
}

static void score_wait(struct wait *wait, const struct answer *answer, uint64_t pooled_us,
                       bool with_idle) {
    enum reason reason = wait->longest->reason;
    wait->reason = reason ?: REASON_OTHER;
    wait->ongoing = wait->longest->unfinished &&
                    wait_reaches(sample_longest(wait->longest).end_ns, answer->covered.end_ns);
    double total = (double)wait->breakdown.total, steady = MIN(total, wait->before_us);
    int64_t began_ns = wait->longest->longest_start_ns;
    if (!wait->compared && !wait->estimate.count &&
        wait_reaches(answer->covered.start_ns, began_ns))
        steady = total;

    bool has_work = pooled_us > wait->breakdown.total / POOLED_PARTS ||
                    sample_is_nested_loop(answer->profile, wait->longest);
    wait->idle = reason_is_idle(reason) && (!wait->grown || reason == REASON_IDLE) && !has_work &&
                 !with_idle;
    wait->score = total;
    if (!with_idle && !wait->idle && !has_work)
        wait->score -= steady_discount(wait, steady);
}

/* Goroutines are cheap, so any number can come to wait for work. Only those that have some count.
 */
static void score_goroutines(struct wait *wait, const struct answer *answer, bool with_idle) {
    double total = (double)wait->breakdown.total, long_us = (double)wait->long_us;
    wait->reason = wait->longest->reason;
    wait->parked.goroutines = total * NS_PER_US / (double)MAX(answer->recorded_ns, 1);
    wait->idle = reason_is_idle(wait->reason) && !with_idle &&
                 (2 * wait->working_us < wait->breakdown.total || !(wait->grown || wait->slowed));
    /* A fixed number of callers cannot wait more in all, so long waits are compared apart. */
    double steady = MIN(long_us, wait->long_before_us) +
                    MIN(total - long_us, wait->before_us - wait->long_before_us);
    if (!wait->compared && wait->parked.longest_s * NS_PER_S > answer->recorded_ns)
        steady = total;
    wait->score = total;
    if (!with_idle && !wait->idle)
        wait->score =
            wait->estimate.records < READINGS_MIN ? 0 : total - steady_discount(wait, steady);
    /* A handler that waits on a channel may also be one that serves a stream of events. */
    if (!with_idle && !wait->idle && reason_is_idle(wait->reason))
        wait->score *= STEADY_READ_WEIGHT;
}

static int higher_score_first(const void *left, const void *right) {
    const struct wait *a = left, *b = right;
    return COMPARE(a->idle, b->idle) ?: COMPARE(b->score, a->score) ?: COMPARE(a->key, b->key);
}

wait_list waits_rank(const struct answer *answer, const struct answer *before,
                     const struct table *deadlocked, bool with_idle) {
    AUTO_TABLE positions = {0};
    wait_list waits = group_waits(answer->profile, deadlocked, &positions);
    AUTO_TABLE pooled_us = pools_find(answer->profile);
    if (before && before->recorded_ns > 0)
        compare_with_before(&waits, &positions, answer, before);
    VECTOR_FOREACH(wait, &waits)
        if (wait_is_of_goroutines(wait))
            score_goroutines(wait, answer, with_idle);
        else
            score_wait(wait, answer, table_number(&pooled_us, wait->key), with_idle);
    VECTOR_SORT(&waits, higher_score_first);
    return waits;
}

void waits_merge(wait_list *waits, wait_list *others) {
    VECTOR_FOREACH(wait, others)
        VECTOR_PUSH(waits, *wait);
    VECTOR_FREE(others);
    VECTOR_SORT(waits, higher_score_first);
}

void waits_clear(wait_list *waits) {
    VECTOR_FOREACH(wait, waits) {
        breakdown_clear(&wait->breakdown);
        table_clear(&wait->by_target);
    }
    VECTOR_FREE(waits);
}
