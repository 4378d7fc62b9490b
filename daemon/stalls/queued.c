/* Stalls for want of a CPU. A fair scheduler and a quota both deal out many waits in place of a
 * long one, so a stall is a stretch of time that such waits mostly fill. */
#include "stalls/search.h"

/* How much of a stretch they must fill. One rival takes half, as happens on any healthy host. Being
 * throttled is never healthy, and counts for more. */
#define FILLED_SHARE 0.6
#define THROTTLED_FACTOR 1.5
/* A sampled wait stands for others that may lie anywhere in its stratum. Of a long stratum, only so
 * much is taken to be near it. */
#define NEAR_US 40000
/* It takes so many of those to vouch for a stretch, unless the waits' own lengths fill so much. */
#define SAMPLED_MIN 3
#define MEASURED_SHARE 0.4
/* The thread waits so many times less outside its stretches. */
#define CONTRAST 3
/* A job that always runs shares its CPU as a matter of course, and is stalled only if it all but
 * stops. */
#define BATCH_FILLED_SHARE 0.85

struct stretch {
    struct span span;
    uint64_t weight_us, long_us;    /* of its waits, and of those that are long themselves */
    uint64_t measured_us, sampled;  /* their own lengths, and how many stand for others too */
    const struct episode *heaviest; /* of the reason that has more of the weight */
};

typedef VECTOR(struct stretch) stretch_list;

static uint64_t near_weight_us(const struct episode *wait) {
    return MIN(wait->weight_us, MAX(wait->sample->longest_us, NEAR_US));
}

static double score_ns(const struct episode *wait, uint64_t weight_us) {
    return (wait->sample->reason == REASON_THROTTLED ? THROTTLED_FACTOR : 1) * (double)weight_us *
           NS_PER_US;
}

/* The stretch from the first episode on that is fullest beyond FILLED_SHARE (Kadane's algorithm).
 * Returns the episode after it. */
static const struct episode *stretch_grow(const struct episode *first, const struct episode *end,
                                          struct stretch *ret) {
    struct stretch grown = {{first->span.start_ns, first->span.start_ns}, .heaviest = first};
    const struct episode *after = first + 1;
    double score = 0, best = -1;
    struct stretch by_reason[2] = {0};
    for (const struct episode *wait = first; wait < end; wait++) {
        if (!reason_is_runnable(wait->sample->reason))
            continue;
        uint64_t weight_us =
            wait == first ? MIN(wait->weight_us, wait->sample->longest_us) : near_weight_us(wait);
        score -= FILLED_SHARE * (double)MAX(wait->span.start_ns - grown.span.end_ns, 0);
        /* A long wait must not carry the stretch over a long calm to the next. */
        if (score + score_ns(wait, NEAR_US) < MAX(best - 2 * STALL_MIN_NS, 0))
            break;
        score += score_ns(wait, weight_us) -
                 FILLED_SHARE * (double)span_overlap_ns(
                                    wait->span, (struct span){grown.span.end_ns, INT64_MAX});
        grown.span = span_union(grown.span, wait->span);
        grown.weight_us += weight_us;
        grown.measured_us += MIN(weight_us, wait->sample->longest_us);
        grown.sampled += wait->weight_us > wait->sample->longest_us;
        grown.long_us += span_length_ns(wait->span) >= STALL_MIN_NS ? weight_us : 0;
        struct stretch *own = &by_reason[wait->sample->reason == REASON_THROTTLED];
        own->weight_us += weight_us;
        if (!own->heaviest || weight_us > near_weight_us(own->heaviest))
            own->heaviest = wait;
        if (2 * own->weight_us >= grown.weight_us)
            grown.heaviest = own->heaviest;
        if (score > best || wait == first) {
            best = score;
            *ret = grown;
            after = wait + 1;
        }
    }
    return after;
}

/* Most threads hardly wait for a CPU, which shows without their tracks. */
static bool may_have_stalled(const struct search *search, uint32_t tid) {
    const struct recent_window *window = recent_newest(search->recent);
    uint64_t queued_us = 0;
    for (size_t at = table_number(&window->latest, tid); at; at = window->earlier[at - 1]) {
        const struct sample *sample = &window->profile->samples.items[at - 1];
        queued_us +=
            reason_is_runnable(sample->reason) ? MAX(sample->total, sample->longest_us) : 0;
    }
    return (int64_t)queued_us >= STALL_MIN_NS / NS_PER_US / 2;
}

/* Sampled waits can overstate a stretch, but the thread's samples in it show how much it ran. */
static bool has_run_little(const struct recent_thread *thread, struct span span) {
    uint64_t run_us = 0;
    episode_list during = track_during(&thread->track, span);
    VECTOR_FOREACH(episode, &during)
        run_us += episode->sample->reason ? 0 : episode_weight_in(episode, span);
    return (int64_t)run_us * 3 <= span_length_ns(span) / NS_PER_US;
}

static bool is_vouched_for(const struct stretch *stretch) {
    return stretch->sampled >= SAMPLED_MIN ||
           (double)stretch->measured_us * NS_PER_US >=
               MEASURED_SHARE * (double)span_length_ns(stretch->span);
}

static bool is_stall(const struct search *search, const struct recent_thread *thread,
                     const stretch_list *stretches, const struct stretch *stretch,
                     uint64_t queued_us) {
    const struct episode *heaviest = stretch->heaviest;
    uint64_t length_us = span_length_ns(stretch->span) / NS_PER_US, likes = 0, like_us = 0;
    uint64_t other_us = time_besides_us(search, thread, stretch->span),
             calm_us = thread->observed_us;
    VECTOR_FOREACH(other, stretches) {
        uint64_t its_us = span_length_ns(other->span) / NS_PER_US;
        calm_us -= MIN(its_us, calm_us);
        queued_us -= MIN(other->weight_us, queued_us);
        if (other != stretch && its_us * UNUSUAL_TIMES > length_us) {
            likes++;
            like_us += its_us;
        }
    }
    bool has_long_waits = 2 * stretch->long_us > length_us;
    bool stands_out =
        has_long_waits ||
        (queued_us * CONTRAST * length_us <= stretch->weight_us * calm_us &&
         (heaviest->sample->reason == REASON_THROTTLED || has_run_little(thread, stretch->span)));
    /* A niced one is meant to give way. */
    if (10 * thread->run_us >= 9 * (calm_us - MIN(queued_us, calm_us)))
        stands_out &= !heaviest->sample->is_niced &&
                      (has_long_waits ||
                       (double)stretch->weight_us >= BATCH_FILLED_SHARE * (double)length_us);
    /* A process that has been short of CPU all its life shows only that the host is busy. */
    return stands_out && (int64_t)calm_us >= HISTORY_MIN_NS / NS_PER_US &&
           profile_user_stack(heaviest->profile, heaviest->sample->stack) &&
           !is_habit(likes, thread->sleeps + thread->preemptions, like_us, other_us, 0.75);
}

void search_queued(struct search *search, uint32_t tid) {
    if (!may_have_stalled(search, tid))
        return;
    const struct recent_thread *thread = recent_thread(search->recent, tid);
    const struct episode *end = thread->track.items + thread->track.count;
    AUTO_VECTOR stretch_list stretches = {0};
    uint64_t queued_us = 0;
    for (const struct episode *at = thread->track.items, *next = at; at < end; at++) {
        if (!reason_is_runnable(at->sample->reason))
            continue;
        queued_us += at->weight_us;
        struct stretch stretch = {0};
        if (at >= next)
            next = stretch_grow(at, end, &stretch);
        if (span_length_ns(stretch.span) >= STALL_MIN_NS && is_vouched_for(&stretch))
            VECTOR_PUSH(&stretches, stretch);
    }

    VECTOR_FOREACH(stretch, &stretches) {
        struct span span = stretch->span;
        const struct stall *open = search_continued(search, tid, STALL_QUEUED, span);
        if (span.end_ns <= search->window.start_ns ||
            (!open && !is_stall(search, thread, &stretches, stretch, queued_us)))
            continue;
        if (open)
            span.start_ns = open->span.start_ns;
        uint64_t weight_us = (unsigned __int128)stretch->weight_us * span_length_ns(span) /
                             span_length_ns(stretch->span);
        /* Under a quota, a wait is recorded only when it ends. */
        bool ongoing = span.end_ns > search->window.end_ns - HINDSIGHT_NS;
        search_add(search, (struct stall){STALL_QUEUED, ROLE_STALL, tid, span, weight_us, ongoing,
                                          .episode = stretch->heaviest});
    }
}
