/* Which blocked waits are stalls. */
#include "stalls/search.h"

/* A thread that runs without waiting has had a turn in each so much of its time. */
#define TURN_US 10000
/* Only a thread that has waited so often is known to be busy, and then for half as long as its wait
 * lasted, or for long enough. */
#define BUSY_WAITS_MIN 20
#define BUSY_ENOUGH_US 5000000
/* A connection that was quiet for longer was idle, however busy it was before. */
#define READ_STALL_MAX_NS (2 * NS_PER_MINUTE)
#define HELD_UP_ROUNDS 3
/* A wait that timed out goes on if the thread is back in it within this time. */
#define RETRY_NS (3 * NS_PER_MS)
/* A nested loop wakes for each piece of its child's output, and its short waits are sampled. */
#define NESTED_GAP_NS (50 * NS_PER_MS)

enum wait_class {
    CLASS_OBSTRUCTED, /* the thread had work, and something was in its way */
    CLASS_READ,       /* it waited for an answer, or for more work */
    CLASS_IDLE,       /* it had nothing to do, unless this is not where it waits for work */
};

static enum wait_class class_of(const struct profile *profile, const struct sample *wait) {
    const struct label_set *labels = sample_labels(profile, wait);
    const char *call = profile_string(profile, labels->syscall);
    if (reason_is_idle(wait->reason) && !sample_is_nested_loop(profile, wait))
        return CLASS_IDLE;
    if (wait->reason == REASON_OTHER)
        return labels->state == 'D' ? CLASS_OBSTRUCTED : CLASS_READ;
    if (wait->reason != REASON_NETWORK && wait->reason != REASON_PIPE)
        return CLASS_OBSTRUCTED;
    bool writes = strstr(call, "write") || strstr(call, "send") || strcmp(call, "connect") == 0;
    return writes ? CLASS_OBSTRUCTED : CLASS_READ;
}

/* An event loop waits in one place, whether or not it has a request outstanding. */
static bool is_loop_wait(const struct episode *wait) {
    const struct label_set *labels = sample_labels(wait->profile, wait->sample);
    return wait->sample->reason == REASON_POLL ||
           (wait->sample->reason == REASON_NETWORK &&
            text_starts(text_of(profile_string(wait->profile, labels->syscall)), "epoll"));
}

static uint64_t place_of(const struct search *search, const struct episode *episode) {
    uint32_t stack = profile_user_stack(episode->profile, episode->sample->stack);
    return recent_stack_keys(search->recent, episode->profile)[stack] + episode->sample->reason;
}

static int64_t retry_ns(const struct episode *wait) {
    return sample_is_nested_loop(wait->profile, wait->sample) ? NESTED_GAP_NS : RETRY_NS;
}

static bool is_retry(const struct search *search, const struct episode *timed_out,
                     const struct episode *wait) {
    return (sample_has_timed_out(timed_out->profile, timed_out->sample) ||
            sample_is_nested_loop(timed_out->profile, timed_out->sample)) &&
           timed_out->span.end_ns >= wait->span.start_ns - retry_ns(wait) &&
           place_of(search, timed_out) == place_of(search, wait);
}

/* The thread's blocked wait before this one or, with a step of 1, after it, if that is near. */
static const struct episode *neighbour_of(const struct recent_thread *thread,
                                          const struct episode *wait, int step) {
    struct span near = {wait->span.start_ns - retry_ns(wait), wait->span.end_ns + retry_ns(wait)};
    for (size_t at = wait - thread->track.items + step; at < thread->track.count; at += step) {
        const struct episode *other = &thread->track.items[at];
        if (!time_overlaps(other->span.start_ns, other->span.end_ns, near.start_ns, near.end_ns))
            break;
        if (sample_is_blocked(other->sample))
            return other;
    }
    return NULL;
}

/* A wait, from the start of the tries before it that timed out. */
static struct span span_with_tries(const struct search *search, const struct recent_thread *thread,
                                   const struct episode *wait) {
    const struct episode *first = wait, *before;
    while ((before = neighbour_of(thread, first, -1)) && is_retry(search, before, first))
        first = before;
    return (struct span){sample_longest(first->sample).start_ns,
                         sample_longest(wait->sample).end_ns};
}

static bool is_tried_again(const struct search *search, const struct recent_thread *thread,
                           const struct episode *wait) {
    const struct episode *after = neighbour_of(thread, wait, 1);
    return after && is_retry(search, wait, after);
}

static size_t depth_of(const struct episode *episode) {
    size_t depth = 0;
    for (uint32_t node = profile_user_stack(episode->profile, episode->sample->stack); node;
         node = episode->profile->stacks.items[node].parent)
        depth++;
    return depth;
}

/* The thread's other blocked waits. */
struct others {
    uint64_t here, elsewhere;     /* how many were in the same place, and how many not */
    uint64_t long_count, long_us; /* of those here, the ones that this is not unusual beside */
    const struct episode *home;   /* the poll that stands for the most waits */
};

static struct others others_of(const struct search *search, const struct recent_thread *thread,
                               const struct episode *wait, struct span span) {
    struct others others = {0};
    uint64_t place = place_of(search, wait);
    VECTOR_FOREACH(other, &thread->track) {
        const struct sample *sample = other->sample;
        if (!sample_is_blocked(sample) ||
            2 * span_overlap_ns(other->span, span) > span_length_ns(other->span))
            continue;
        bool is_here = place_of(search, other) == place;
        *(is_here ? &others.here : &others.elsewhere) += MAX(sample->count, 1);
        if (is_here &&
            (int64_t)sample->longest_us * UNUSUAL_TIMES > span_length_ns(span) / NS_PER_US) {
            others.long_count += MAX(sample->count, 1);
            others.long_us += other->weight_us;
        }
        if (is_loop_wait(other) && (!others.home || sample->count > others.home->sample->count))
            others.home = other;
    }
    return others;
}

bool thread_is_loop(const struct recent_thread *thread) {
    uint64_t polls = 0, poll_us = 0, others = 0, other_us = 0;
    VECTOR_FOREACH(episode, &thread->track) {
        bool is_poll = is_loop_wait(episode);
        if (episode->sample->reason == REASON_IDLE)
            return false;
        if (!sample_is_blocked(episode->sample))
            continue;
        *(is_poll ? &polls : &others) += MAX(episode->sample->count, 1);
        *(is_poll ? &poll_us : &other_us) += episode->weight_us;
    }
    return polls > 1 && (polls >= others || poll_us >= other_us);
}

/* Whether the thread was kept busy until this wait, with waits far shorter. The counters are exact,
 * but only the records show what came before the wait, and not after it. */
static bool was_busy(const struct search *search, const struct recent_thread *thread,
                     struct span wait) {
    uint64_t other_us = time_besides_us(search, thread, wait),
             length_us = span_length_ns(wait) / NS_PER_US;
    if (thread->sleeps < BUSY_WAITS_MIN || other_us < MIN(length_us / 2, BUSY_ENOUGH_US) ||
        (other_us - MIN(thread->run_us, other_us)) / thread->sleeps * UNUSUAL_TIMES > length_us)
        return false;
    uint64_t turns = 0;
    const struct episode *earlier = thread->track.items;
    if (earlier->span.start_ns > wait.start_ns - HISTORY_MIN_NS)
        return false;
    for (; turns < BUSY_WAITS_MIN && earlier->span.start_ns < wait.start_ns &&
           earlier + 1 < thread->track.items + thread->track.count;
         earlier++)
        turns += MAX(earlier->sample->count, 1);
    return turns >= BUSY_WAITS_MIN;
}

/* Whether the stack can be told from that in which the thread waits for work. Go's scheduler parks
 * its threads in several places. */
static bool is_own_code(const struct profile *profile, const struct sample *wait) {
    uint32_t stack = profile_user_stack(profile, wait->stack);
    for (uint32_t node = stack; node; node = profile->stacks.items[node].parent) {
        const struct frame *frame = profile_leaf(profile, node);
        const char *name = profile_string(profile, frame->name);
        if (strcmp(name, MARKER_TRUNCATED) == 0 || strcmp(name, MARKER_OMITTED) == 0 ||
            text_starts(text_of(name), "runtime.futex") || strcmp(name, "runtime.netpoll") == 0)
            return false;
    }
    return stack;
}

static bool is_stall(const struct search *search, const struct recent_thread *thread,
                     const struct episode *wait, struct span span, enum wait_class class) {
    const struct sample *sample = wait->sample;
    if (class != CLASS_OBSTRUCTED && !was_busy(search, thread, span))
        return false;
    uint64_t other_us = time_besides_us(search, thread, span);
    struct others others = others_of(search, thread, wait, span);
    switch (class) {
    case CLASS_OBSTRUCTED:
        if (sample_is_nested_loop(wait->profile, sample))
            return others.home;
        return sample->reason == REASON_STOPPED ||
               !is_habit(others.long_count, thread->sleeps + thread->run_us / TURN_US,
                         others.long_us, other_us, 0.75);
    case CLASS_READ:
        return !is_habit(others.long_count, thread->sleeps, others.long_us, other_us, 0.5);
    case CLASS_IDLE:
        break;
    }
    /* Any thread may wait for a pool that has run out, but only a loop must never sleep, or poll
     * from within one of its handlers. A worker that waits often during each job may seldom wait
     * for the next. */
    bool is_loop = others.home && thread_is_loop(thread);
    bool may_be = sample->reason == REASON_POLL
                      ? is_loop && depth_of(wait) > depth_of(others.home) &&
                            is_own_code(others.home->profile, others.home->sample)
                      : is_loop || sample->reason == REASON_CONDITION;
    uint64_t rarity = is_loop ? UNUSUAL_TIMES : UNUSUAL_TIMES * UNUSUAL_TIMES;
    return may_be && (others.here + 1) * rarity <= MIN(thread->sleeps, others.elsewhere) &&
           2 * others.long_us < other_us && is_own_code(wait->profile, sample);
}

/* Kernel threads wait in all manner of ways for work. */
static bool is_user_wait(const struct profile *profile, const struct sample *sample) {
    return sample_is_blocked(sample) && profile_user_stack(profile, sample->stack);
}

static bool is_long(struct span span) {
    return span_length_ns(span) >= STALL_MIN_NS;
}

static bool is_unjudged(const struct search *search, const struct episode *episode) {
    return is_user_wait(episode->profile, episode->sample) &&
           search_covers(search, episode->span.end_ns) &&
           *recent_stored(search->recent, episode) != STORED_AS_STALL;
}

static void add_stall(struct search *search, const struct episode *wait, struct span span,
                      enum stall_role role) {
    search_add(search, (struct stall){STALL_BLOCKED, role, sample_tid(wait->profile, wait->sample),
                                      span, span_length_ns(span) / NS_PER_US,
                                      wait->sample->unfinished, .episode = wait});
}

/* Most threads with long waits are idle, which shows without their tracks. */
static bool may_have_stalled(const struct search *search, uint32_t tid) {
    struct recent_thread counters = recent_counters(search->recent, tid);
    if (counters.sleeps >= BUSY_WAITS_MIN ||
        table_find(search->open_positions, stall_key(tid, STALL_BLOCKED)))
        return true;
    const struct recent_window *window = recent_newest(search->recent);
    size_t at = counters.sleeps ? table_number(&window->latest, tid) : 0;
    for (; at; at = window->earlier[at - 1]) {
        const struct sample *sample = &window->profile->samples.items[at - 1];
        if (is_long(sample_longest(sample)) && is_user_wait(window->profile, sample) &&
            class_of(window->profile, sample) == CLASS_OBSTRUCTED)
            return true;
    }
    return false;
}

void search_blocked(struct search *search, uint32_t tid) {
    if (!may_have_stalled(search, tid))
        return;
    const struct recent_thread *thread = recent_thread(search->recent, tid);
    VECTOR_FOREACH(wait, &thread->track) {
        if (!is_unjudged(search, wait))
            continue;
        const struct sample *sample = wait->sample;
        enum wait_class class = class_of(wait->profile, sample);
        /* An idle thread's timeouts are its usual ticks. */
        if (class == CLASS_OBSTRUCTED && is_tried_again(search, thread, wait))
            continue;
        struct span span = class == CLASS_OBSTRUCTED ? span_with_tries(search, thread, wait)
                                                     : sample_longest(sample);
        if (!is_long(span))
            continue;
        const struct stall *open = search_continued(search, tid, STALL_BLOCKED, span);
        bool seen_whole = span.start_ns >= recent_span(search->recent).start_ns - NS_PER_MS;
        if (!open && !(seen_whole && is_stall(search, thread, wait, span, class)))
            continue;
        span.start_ns = open ? open->span.start_ns : span.start_ns;
        if (class == CLASS_OBSTRUCTED)
            add_stall(search, wait, span, ROLE_STALL);
        else if (span_length_ns(span) <= READ_STALL_MAX_NS)
            add_stall(search, wait, span,
                      sample->unfinished                                     ? ROLE_EVIDENCE
                      : class == CLASS_IDLE && sample->reason != REASON_POLL ? ROLE_STALL
                                                                             : ROLE_HELD_UP);
    }
}

/* Only the first `count` that were found are looked at. */
static bool has_stall_during(const struct search *search, size_t count, uint32_t tid,
                             struct span span) {
    const struct stall *found = search->found.items;
    int64_t covered_ns = 0;
    for (size_t at = table_number(&search->latest, tid); at; at = found[at - 1].earlier)
        if (at <= count && found[at - 1].role)
            covered_ns += span_overlap_ns(found[at - 1].span, span);
    return covered_ns >= span_length_ns(span) - span_length_ns(span) / 4;
}

/* A wait for work is a stall too if a busy thread's waker was stalled for nearly all of it. */
static void find_held_up(struct search *search, const struct table *stalled, size_t count) {
    TABLE_FOREACH(entry, &search->recent->threads) {
        const struct recent_thread *thread = entry->pointer;
        VECTOR_FOREACH(wait, &thread->track) {
            if (!table_find(stalled, episode_awaited_tid(wait)) || !is_unjudged(search, wait) ||
                (wait->sample->reason == REASON_IDLE && !is_own_code(wait->profile, wait->sample)))
                continue;
            struct span span = span_with_tries(search, thread, wait);
            if (is_long(span) && was_busy(search, thread, span) &&
                has_stall_during(search, count, episode_awaited_tid(wait), span) &&
                !has_stall_during(search, search->found.count, thread->tid, span))
                add_stall(search, wait, span, ROLE_HELD_UP);
        }
    }
}

void search_held_up(struct search *search) {
    for (size_t round = 0, done = 0; round < HELD_UP_ROUNDS && done < search->found.count;
         round++) {
        AUTO_TABLE stalled = {0};
        for (; done < search->found.count; done++)
            table_insert(&stalled, search->found.items[done].tid)->number = true;
        find_held_up(search, &stalled, done);
    }
}
