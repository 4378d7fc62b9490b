#include "client/analysis/waits/requests.h"

#include "base/units.h"

/* Answers that are further apart say too little of the time between them. */
#define REQUEST_MAX_NS (2 * NS_PER_MINUTE)
/* A server's records are searched so far back for the start of its work. */
#define RECORDS_SEARCHED 4096

static uint64_t loop_and_target(const struct awaited *part) {
    const struct episode *wait = part->wait;
    return (uint64_t)sample_tid(wait->profile, wait->sample) << 32 |
           sample_labels(wait->profile, wait->sample)->target;
}

static int by_loop_and_time(const void *left, const void *right) {
    const struct awaited *a = left, *b = right;
    return COMPARE(loop_and_target(a), loop_and_target(b))
               ?: COMPARE(a->span.start_ns, b->span.start_ns);
}

static bool is_for_backend(const struct episode *wait) {
    return wait->sample->timed && wait->sample->reason == REASON_NETWORK &&
           sample_is_in_poll(wait->profile, wait->sample);
}

static bool is_answered(const struct episode *wait) {
    return wait->sample->waker && !sample_has_timed_out(wait->profile, wait->sample);
}

static bool is_wait_for_client(const struct episode *episode) {
    const struct label_set *labels = sample_labels(episode->profile, episode->sample);
    return episode->sample->reason == REASON_POLL ||
           text_starts(text_of(profile_string(episode->profile, labels->target)), "tcp-in:");
}

/* Not every answer is recorded, so the time since the last can be more than one request's. The
 * thread that answered was at work on it at most since it last waited for a client. */
static int64_t work_start_ns(struct history *history, const struct awaited *answer,
                             int64_t earliest_ns) {
    uint32_t tid = episode_awaited_tid(answer->wait);
    struct span before = {earliest_ns, answer->span.start_ns};
    episode_list during =
        tid ? track_during(&history_thread(history, tid)->track, before) : (episode_list){0};
    for (size_t i = during.count; i-- && during.count - i <= RECORDS_SEARCHED;)
        if (is_wait_for_client(&during.items[i]))
            return MIN(MAX(during.items[i].span.end_ns, earliest_ns), answer->span.start_ns);
    return earliest_ns;
}

awaited_list requests_join(struct history *history, const awaited_list *waits) {
    awaited_list joined = {0};
    AUTO_VECTOR awaited_list polls = {0};
    VECTOR_FOREACH(part, waits)
        if (is_for_backend(part->wait))
            VECTOR_PUSH(&polls, *part);
        else
            VECTOR_PUSH(&joined, *part);
    VECTOR_SORT(&polls, by_loop_and_time);

    size_t first = joined.count; /* of those that await the next answer */
    VECTOR_FOREACH(part, &polls) {
        if (part > polls.items && loop_and_target(part - 1) != loop_and_target(part))
            first = joined.count;
        struct awaited request = *part;
        if (is_answered(part->wait)) {
            for (; joined.count > first; joined.count--) {
                const struct awaited *earlier = &joined.items[joined.count - 1];
                if (part->span.end_ns - earlier->span.start_ns > REQUEST_MAX_NS)
                    break;
                request.span.start_ns = earlier->span.start_ns;
                request.weight_us += earlier->weight_us;
            }
            if (request.span.start_ns < part->span.start_ns)
                request.span.start_ns = work_start_ns(history, part, request.span.start_ns);
            first = joined.count + 1;
        }
        VECTOR_PUSH(&joined, request);
    }
    return joined;
}
