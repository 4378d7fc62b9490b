#include "naming/tries.h"

#include <xxhash.h>

#include "base/units.h"
#include "profile/track.h"

/* The next try begins within this time of a timeout or, since the thread may have had to wait for a
 * CPU, within one of so many parts of the last try. */
#define RETRY_NS (3 * NS_PER_MS)
#define RETRY_PARTS 8
/* A wait that was last seen so long before its window ended has no other try to come. */
#define FORGOTTEN_NS (2 * NS_PER_S)

struct tried_wait {
    uint32_t tid, owner_tid;
    uint64_t place;
    int64_t start_ns, owner_read_ns;
    struct span last; /* the latest try */
    bool has_timed_out, is_unfinished;
    size_t record; /* its position among this window's, from 1; or 0 */
};

static uint64_t place_of(const struct profile *profile, const struct sample *record) {
    uint64_t hash = 0;
    for (uint32_t node = profile_user_stack(profile, record->stack); node;
         node = profile->stacks.items[node].parent) {
        const struct frame *frame = profile_leaf(profile, node);
        /* A first try may call another function of the C library than the later ones. */
        const char *name =
            frame->nameless || (!hash && strstr(profile_string(profile, frame->name), "pthread_"))
                ? ""
                : profile_string(profile, frame->name);
        hash = *name ? XXH3_64bits_withSeed(name, strlen(name), hash) : hash;
    }
    const char *target = profile_string(profile, sample_labels(profile, record)->target);
    return XXH3_64bits_withSeed(target, strlen(target), hash);
}

/* Wakers can be missed, which should not end a long series of timeouts. */
static bool has_timed_out(const struct profile *profile, const struct sample *record,
                          bool was_tried) {
    return sample_has_timed_out(profile, record) || (was_tried && !record->waker);
}

static bool goes_on(const struct tried_wait *wait, const struct tried_wait *next) {
    if (wait->is_unfinished)
        return llabs(next->last.start_ns - wait->last.start_ns) <= SAME_START_NS;
    return wait->has_timed_out && wait->place == next->place &&
           next->last.start_ns - wait->last.end_ns <=
               MAX(RETRY_NS, span_length_ns(wait->last) / RETRY_PARTS);
}

static int by_thread_and_time(const void *left, const void *right, void *profile) {
    const struct sample *a = left, *b = right;
    return COMPARE(sample_tid(profile, a), sample_tid(profile, b)) ?: COMPARE(a->longest_start_ns, b->longest_start_ns) ?: COMPARE(a->longest_us, b->longest_us);
}

/* A thread that wakes between the sweep and the reading of its memory has no owner read. The last
 * one still holds if that thread has been waiting ever since, and so cannot have let go. */
static void keep_owner(const struct tries *tries, const struct tried_wait *wait,
                       struct profile *profile, struct sample *record) {
    struct label_set labels = *sample_labels(profile, record);
    size_t position = table_number(&tries->positions, wait->owner_tid);
    const struct tried_wait *owner = position ? &tries->waits.items[position - 1] : NULL;
    if (labels.owner_tid || !owner || !owner->record || !owner->is_unfinished ||
        owner->start_ns > wait->owner_read_ns)
        return;
    labels.owner_tid = wait->owner_tid;
    record->labels = profile_add_labels(profile, &labels);
}

static bool ends_tries(const struct tried_wait *wait, const struct profile *profile,
                       const struct sample *record) {
    return wait->has_timed_out && profile->threads.items[record->waker].pid &&
           goes_on(wait, &(struct tried_wait){.place = place_of(profile, record),
                                              .last = sample_longest(record)});
}

/* Add a record to the first `*kept`, or to its wait's record among them. */
static void take_record(struct tried_wait *wait, struct profile *profile, struct sample record,
                        struct sample *records, size_t *kept) {
    struct span span = sample_longest(&record);
    struct tried_wait next = {wait->tid,
                              sample_labels(profile, &record)->owner_tid,
                              place_of(profile, &record),
                              span.start_ns,
                              span.end_ns,
                              span,
                              .is_unfinished = record.unfinished};
    bool was_tried = false;
    if (goes_on(wait, &next)) {
        was_tried = !wait->is_unfinished || wait->start_ns < wait->last.start_ns;
        next.start_ns = was_tried ? wait->start_ns : span.start_ns;
        next.owner_read_ns = next.owner_tid ? span.end_ns : wait->owner_read_ns;
        next.owner_tid = next.owner_tid ?: wait->owner_tid;
        next.record = wait->record;
        record.longest_start_ns = next.start_ns;
        record.longest_us = (span.end_ns - next.start_ns) / NS_PER_US;
        record.total += next.record ? records[next.record - 1].total : 0;
    }
    next.has_timed_out = has_timed_out(profile, &record, was_tried);
    next.record = next.record ?: ++*kept;
    records[next.record - 1] = record;
    *wait = next;
}

void tries_join(const struct tries *before, struct profile *profile, sample_vector *records,
                struct tries *ret) {
    struct tries now = {0};
    VECTOR_FOREACH(wait, &before->waits)
        VECTOR_FOR_KEY(&now.waits, &now.positions, wait->tid, *wait)->record = 0;
    int64_t end_ns = profile->spans.items->end_ns;
    if (records->count)
        qsort_r(records->items, records->count, sizeof(*records->items), by_thread_and_time,
                profile);
    size_t kept = 0;
    VECTOR_FOREACH(record, records) {
        uint32_t tid = sample_tid(profile, record);
        struct tried_wait *wait =
            VECTOR_FOR_KEY(&now.waits, &now.positions, tid, (struct tried_wait){.tid = tid});
        /* A sampled wait stands for many others, but it may still be the end of some tries. */
        if (tid && (sample_is_exact(record) || ends_tries(wait, profile, record)))
            take_record(wait, profile, *record, records->items, &kept);
        else
            records->items[kept++] = *record;
    }
    records->count = kept;
    VECTOR_FOREACH(wait, &now.waits)
        if (wait->record && wait->is_unfinished && wait->owner_tid)
            keep_owner(&now, wait, profile, &records->items[wait->record - 1]);

    tries_clear(ret);
    VECTOR_FOREACH(wait, &now.waits)
        if ((wait->is_unfinished || wait->has_timed_out) &&
            wait->last.end_ns > end_ns - FORGOTTEN_NS)
            VECTOR_FOR_KEY(&ret->waits, &ret->positions, wait->tid, *wait);
    tries_clear(&now);
}

void tries_clear(struct tries *tries) {
    VECTOR_FREE(&tries->waits);
    table_clear(&tries->positions);
}
