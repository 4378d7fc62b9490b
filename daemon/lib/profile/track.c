#include "profile/track.h"

#include "base/units.h"

/* A thread does one thing at a time, but a wait for a CPU can be both queued and throttled, and
 * rounding can put a sample inside a wait. So an episode overlaps only so many after it, unless it
 * is a wait that was joined from tries. */
#define OVERLAPPING_MAX 4

void track_add(episode_list *track, const struct profile *profile, const struct sample *sample) {
    VECTOR_PUSH(track, (struct episode){sample_extent(profile, sample), sample->total, profile,
                                        .sample = sample});
}

static int earlier_first(const void *left, const void *right) {
    const struct episode *a = left, *b = right;
    return COMPARE(a->span.start_ns, b->span.start_ns)
               ?: COMPARE(a->span.end_ns, b->span.end_ns) ?: COMPARE(a->sample, b->sample);
}

/* A stall is stored whole each time that it is seen. */
static bool may_go_on(const struct episode *episode) {
    return episode->sample->unfinished || sample_labels(episode->profile, episode->sample)->role;
}

static bool is_same_wait(const struct episode *earlier, const struct episode *later) {
    const struct sample *a = earlier->sample, *b = later->sample;
    /* The sweep and the wait's end can class a blocked wait differently. */
    bool alike = a->reason == b->reason || (sample_is_blocked(a) && sample_is_blocked(b));
    return a->reason && alike && (may_go_on(earlier) || sample_labels(later->profile, b)->role) &&
           llabs(sample_longest(a).start_ns - sample_longest(b).start_ns) <= SAME_START_NS &&
           MIN(a->longest_us, b->longest_us) * NS_PER_US > SAME_START_NS;
}

static void episode_join(struct episode *whole, const struct episode *part) {
    whole->weight_us += episode_weight_in(part, (struct span){whole->span.end_ns, INT64_MAX});
    whole->span = span_union(whole->span, part->span);
    if (part->sample->longest_us >= whole->sample->longest_us || !part->sample->unfinished) {
        whole->profile = part->profile;
        whole->sample = part->sample;
    }
}

/* The earlier part of the same wait, among the first `count`; or NULL. */
static struct episode *earlier_part(episode_list *track, size_t count, size_t last_blocked,
                                    const struct episode *episode) {
    for (size_t back = 1; back <= MIN(count, OVERLAPPING_MAX); back++)
        if (is_same_wait(&track->items[count - back], episode))
            return &track->items[count - back];
    return last_blocked < count && is_same_wait(&track->items[last_blocked], episode)
               ? &track->items[last_blocked]
               : NULL;
}

void track_finish(episode_list *track) {
    VECTOR_SORT(track, earlier_first);
    size_t kept = 0, last_blocked = 0;
    VECTOR_FOREACH(episode, track) {
        struct episode *earlier = earlier_part(track, kept, last_blocked, episode);
        if (earlier) {
            episode_join(earlier, episode);
            continue;
        }
        last_blocked = sample_is_blocked(episode->sample) ? kept : last_blocked;
        track->items[kept++] = *episode;
    }
    track->count = kept;
    int64_t until_ns = INT64_MIN;
    VECTOR_FOREACH(episode, track) {
        if (episode->sample->reason == REASON_LOCK)
            until_ns = MAX(until_ns, episode->span.end_ns);
        episode->locked_out_until_ns = until_ns;
    }
}

episode_list track_during(const episode_list *whole, struct span span) {
    const struct episode *items = whole->items;
    size_t end = FIRST_WHERE(i, whole->count, items[i].span.start_ns >= span.end_ns);
    size_t first = FIRST_WHERE(i, whole->count, items[i].span.start_ns >= span.start_ns);
    first -= MIN(first, OVERLAPPING_MAX);
    first = FIRST_WHERE(i, first, items[i].locked_out_until_ns > span.start_ns);
    return end > first ? (episode_list){.items = whole->items + first, .count = end - first}
                       : (episode_list){0};
}

uint64_t episode_weight_in(const struct episode *episode, struct span span) {
    struct span own = episode->span;
    if (own.end_ns == own.start_ns)
        return own.start_ns >= span.start_ns && own.start_ns < span.end_ns ? episode->weight_us : 0;
    return (unsigned __int128)episode->weight_us * span_overlap_ns(own, span) / span_length_ns(own);
}
