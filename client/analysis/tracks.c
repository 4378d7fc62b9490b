#include "client/analysis/tracks.h"

#include "base/units.h"

/* Each window converts a wait's start to the wall clock anew, and rounds it. */
#define START_TOLERANCE_NS (2 * NS_PER_MS)

/* Where there is no tid, as in text, a process's name stands for its threads. */
static int thread_compare(const struct profile *profile, const struct event *left,
                          const struct event *right) {
    const struct thread *a = &profile->threads.items[left->sample->thread];
    const struct thread *b = &profile->threads.items[right->sample->thread];
    return COMPARE(a->pid, b->pid)
               ?: COMPARE(a->tid, b->tid)
                  ?: a->tid ? 0
                            : COMPARE(a->comm, b->comm);
}

/* A thread runs before it waits, so a sample comes before a wait of the same millisecond. */
static int event_compare(const void *left, const void *right, void *profile) {
    const struct event *a = left, *b = right;
    return thread_compare(profile, a, b)
               ?: COMPARE(a->extent.start_ns, b->extent.start_ns)
                  ?: COMPARE(a->extent.end_ns, b->extent.end_ns) ?: COMPARE(a->sample, b->sample);
}

static bool continues(const struct sample *piece, const struct sample *earlier) {
    return earlier->unfinished && piece->reason &&
           (piece->reason == REASON_RUNQUEUE || piece->reason == REASON_THROTTLED) ==
               (earlier->reason == REASON_RUNQUEUE || earlier->reason == REASON_THROTTLED) &&
           piece->span != earlier->span &&
           llabs(piece->longest_start_ns - earlier->longest_start_ns) <= START_TOLERANCE_NS;
}

struct tracks *tracks_new(const struct profile *profile) {
    struct tracks *tracks = NEW(struct tracks);
    VECTOR_RESERVE(&tracks->events, profile->samples.count);
    VECTOR_FOREACH(sample, &profile->samples)
        VECTOR_PUSH(&tracks->events,
                    (struct event){sample, sample_extent(profile, sample), sample->total});
    qsort_r(tracks->events.items, tracks->events.count, sizeof(struct event), event_compare,
            (void *)profile);

    struct event *next = tracks->events.items, *last_wait = NULL;
    VECTOR_FOREACH(event, &tracks->events) {
        const struct sample *sample = event->sample;
        if (!tracks->list.count || thread_compare(profile, next - 1, event)) {
            VECTOR_PUSH(&tracks->list, (struct track){.events = next});
            last_wait = NULL;
        }
        struct track *track = VECTOR_AT(&tracks->list, tracks->list.count - 1);
        track->thread = &profile->threads.items[sample->thread];
        if (last_wait && sample->timed && continues(sample, last_wait->sample)) {
            *last_wait = (struct event){sample, span_union(last_wait->extent, event->extent),
                                        last_wait->total + event->total};
            continue;
        }
        if (sample->timed && sample->reason)
            last_wait = next;
        *next++ = *event;
        track->count++;
    }
    tracks->events.count = next - tracks->events.items;
    return tracks;
}

void tracks_free(struct tracks *tracks) {
    if (!tracks)
        return;
    VECTOR_FREE(&tracks->list);
    VECTOR_FREE(&tracks->events);
    free(tracks);
}
