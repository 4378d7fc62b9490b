#include "client/analysis/waits/screen.h"

#define ENTRIES_MAX 5
#define FOLDED_MAX 4 /* under one entry */
#define CANDIDATES_MAX 20

/* Waiting is large from this share of the range on. */
#define RANGE_SHARE 0.02
/* It slows its threads from this share of their active time on, if it is long enough to notice. */
#define ACTIVE_SHARE 0.1
#define NOTICEABLE_US 50000
/* A wait that is not large is also left out if it is under this share of the first. */
#define FIRST_WAIT_SHARE 0.1

/* One or more waits of one reason. */
struct waiting {
    enum reason reason;
    double score;
    uint64_t longest_us, active_us;
    struct table tids;
};

static void waiting_clear(struct waiting *waiting) {
    table_clear(&waiting->tids);
}

static void waiting_add(struct waiting *waiting, const struct wait *wait,
                        const struct table *active) {
    waiting->reason = wait->reason;
    waiting->score += wait->score;
    waiting->longest_us = MAX(waiting->longest_us, wait->longest->longest_us);
    /* How much time goroutines are active for is not known. */
    if (wait_is_of_goroutines(wait)) {
        waiting->active_us = UINT64_MAX;
        return;
    }
    TABLE_FOREACH(thread, &wait->breakdown.threads) {
        uint32_t tid = wait->profile->threads.items[thread->key].tid;
        if (!table_insert(&waiting->tids, tid)->number++)
            waiting->active_us += table_number(active, tid);
    }
}

static bool stands_out(const struct waiting *waiting, double large_us) {
    bool large = waiting->score >= large_us && waiting->score >= NOTICEABLE_US;
    bool slows = waiting->score >= MAX(NOTICEABLE_US, ACTIVE_SHARE * (double)waiting->active_us);
    /* Every wake-up adds a little time on a run queue, also on a healthy host. */
    if (waiting->reason == REASON_RUNQUEUE && waiting->longest_us < NOTICEABLE_US)
        return large && slows;
    return large || slows;
}

static uint64_t kin_key(const struct wait *wait) {
    return text_hash(sample_comm(wait->profile, wait->longest),
                     wait->longest->kind * REASON_COUNT + wait->reason);
}

/* Both the kept waits and the others stay in their order. */
static size_t move_to_front(wait_list *waits, const bool *kept, size_t count) {
    size_t front = 0;
    for (size_t i = 0; i < count; i++) {
        if (!kept[i])
            continue;
        struct wait wait = waits->items[i];
        memmove(&waits->items[front + 1], &waits->items[front], (i - front) * sizeof(wait));
        waits->items[front++] = wait;
    }
    return front;
}

size_t screen_select(wait_list *waits, const struct answer *answer, const struct table *active) {
    /* A lock that is taken in a hundred places is a hundred small waits, which count together. */
    AUTO_VECTOR VECTOR(struct waiting) kin = {0};
    AUTO_TABLE positions = {0};
    size_t count = 0;
    for (; count < waits->count && !waits->items[count].idle; count++) {
        const struct wait *wait = &waits->items[count];
        waiting_add(VECTOR_FOR_KEY(&kin, &positions, kin_key(wait), (struct waiting){0}), wait,
                    active);
    }

    double large_us = RANGE_SHARE * (double)answer->recorded_ns / NS_PER_US, least_us = 0;
    AUTO_FREE bool *kept = xcalloc(count + 1, sizeof(*kept));
    for (size_t i = 0, found = 0; i < count && found < CANDIDATES_MAX; i++) {
        const struct wait *wait = &waits->items[i];
        if (wait->score < least_us || !wait->score)
            break;
        CLEANUP(waiting_clear) struct waiting alone = {0};
        waiting_add(&alone, wait, active);
        size_t position = table_number(&positions, kin_key(wait));
        kept[i] =
            stands_out(&alone, large_us) || stands_out(VECTOR_AT(&kin, position - 1), large_us);
        if (kept[i] && !found++)
            least_us = MIN(large_us, FIRST_WAIT_SHARE * wait->score);
    }
    VECTOR_FOREACH(each, &kin)
        waiting_clear(each);
    return move_to_front(waits, kept, count);
}

/* The index of the first wait that has this one on its chain or has its cause; else its own. */
static size_t first_of_cause(const struct chain *chains, size_t index) {
    if (chains[index].cause_of)
        return first_of_cause(chains, chains[index].cause_of - 1);
    for (size_t i = 0; chains[index].cause_key && i < index; i++)
        if (chains[i].cause_key == chains[index].cause_key)
            return first_of_cause(chains, i);
    return index;
}

size_t screen_fold(wait_list *waits, struct chain *chains, size_t count) {
    assert(count <= CANDIDATES_MAX);
    bool kept[CANDIDATES_MAX] = {0};
    size_t numbers[CANDIDATES_MAX] = {0}; /* among the kept waits, from 1 */
    size_t folded[CANDIDATES_MAX] = {0}, entries = 0, shown = 0;
    for (size_t i = 0; i < count; i++) {
        size_t first = first_of_cause(chains, i);
        kept[i] =
            first == i ? entries++ < ENTRIES_MAX : kept[first] && folded[first]++ < FOLDED_MAX;
        if (!kept[i])
            continue;
        waits->items[i].folded_under = numbers[first];
        numbers[i] = ++shown;
    }
    for (size_t i = 0; i < count; i++) {
        if (chains[i].cause_of)
            chains[i].cause_of = numbers[chains[i].cause_of - 1];
        if (kept[i])
            chains[numbers[i] - 1] = chains[i];
    }
    return move_to_front(waits, kept, count);
}
