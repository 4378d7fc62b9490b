#include "client/analysis/waits/lock_queue.h"

#include "base/units.h"

/* The waiters of a lock that was held for long get it one after another within this time. */
#define RELEASE_NS (20 * NS_PER_MS)
#define RELEASE_PARTS 10
#define RELEASED_WITH_MAX 64

static bool is_same_place(struct history *history, const struct sample *a, const struct sample *b) {
    return a->reason == b->reason &&
           excerpt_key(&history->excerpts, a) == excerpt_key(&history->excerpts, b);
}

/* The waker's own last wait for the lock during a part of a wait: before that, it was no holder. */
static const struct episode *wakers_wait(struct history *history, struct awaited part) {
    uint32_t tid = episode_awaited_tid(part.wait);
    episode_list during =
        tid ? track_during(&history_thread(history, tid)->track, part.span) : (episode_list){0};
    for (size_t i = during.count; i--;) {
        const struct episode *own = &during.items[i];
        if (own != part.wait && span_overlap_ns(own->span, part.span) &&
            own->span.end_ns <= part.span.end_ns + NS_PER_MS &&
            is_same_place(history, own->sample, part.wait->sample))
            return own;
    }
    return NULL;
}

/* A wait in the same place that lasted as long, and ended just before. The lock then changed hands
 * first, even if this wait's waker never had to wait for it. */
static const struct episode *wait_released_before(struct history *history, struct awaited part) {
    const struct sample **waits = history->lock_waits.items;
    int64_t from_ns = part.span.end_ns - MIN(RELEASE_NS, span_length_ns(part.span) / RELEASE_PARTS);
    size_t low =
        FIRST_WHERE(i, history->lock_waits.count, sample_longest(waits[i]).end_ns >= from_ns);
    for (size_t i = low; i < MIN(low + RELEASED_WITH_MAX, history->lock_waits.count); i++) {
        struct span span = sample_longest(waits[i]);
        if (span.end_ns >= part.span.end_ns || waits[i] == part.wait->sample)
            break;
        /* Ends are known to a millisecond, so the true order shows only in who woke whom. */
        uint32_t waker = history->profile->threads.items[waits[i]->waker].tid;
        if (span_overlap_ns(span, part.span) <= span_length_ns(part.span) / 2 || !waker ||
            waker == sample_tid(history->profile, part.wait->sample) ||
            !is_same_place(history, waits[i], part.wait->sample))
            continue;
        const struct episode *earlier = history_episode(history, waits[i]);
        if (earlier && earlier != part.wait && span_overlap_ns(earlier->span, part.span))
            return earlier;
    }
    return NULL;
}

const struct episode *lock_queue_ahead(struct history *history, struct awaited part, bool jump) {
    if (jump)
        return wait_released_before(history, part) ?: wakers_wait(history, part);
    return wakers_wait(history, part) ?: wait_released_before(history, part);
}
