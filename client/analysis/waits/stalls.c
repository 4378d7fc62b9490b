#include "client/analysis/waits/stalls.h"

#include "client/analysis/waits/parked_stalls.h"

/* A run's length is known to one sample. */
#define RUN_ERROR_NS (11 * NS_PER_MS)
/* Stalls that are so near each other are explained from one read. */
#define BATCH_NS (20 * NS_PER_MINUTE)

/* The stall of one thread. */
struct single {
    struct span span;
    int64_t stored_until_ns; /* the end of the last window that has it */
    uint32_t tid;
    enum reason reason;
    enum stall_role role;
    bool ongoing;

    /* Once it has been explained: */
    struct stall stall;
    int rank;      /* how telling it is */
    size_t leader; /* an earlier one with its cause, or itself */
    bool is_in_pause;
};

typedef VECTOR(struct single) single_list;

/* Singles that overlap, directly or through others. */
struct cluster {
    size_t first, end;
    struct span span;
    int64_t longest_ns, stored_until_ns;
};

typedef VECTOR(struct cluster) cluster_list;

static int64_t counted_length_ns(struct span span, enum reason reason) {
    return span_length_ns(span) + (reason ? 0 : RUN_ERROR_NS);
}

/* Listing */

static int reason_class(enum reason reason) {
    return !reason ? 0 : reason_is_runnable(reason) ? 1 : 2;
}

static int earlier_first(const void *left, const void *right) {
    const struct single *a = left, *b = right;
    return COMPARE(a->span.start_ns, b->span.start_ns) ?: COMPARE(a->tid, b->tid) ?: COMPARE(a->stored_until_ns, b->stored_until_ns);
}

static int by_thread_and_time(const void *left, const void *right) {
    const struct single *a = left, *b = right;
    return COMPARE(a->tid, b->tid) ?: COMPARE(reason_class(a->reason), reason_class(b->reason)) ?: earlier_first(a, b);
}

/* A stall that lasts is in several windows, and a run can be found as two that touch. */
static void join_parts(single_list *singles) {
    VECTOR_SORT(singles, by_thread_and_time);
    size_t kept = 0;
    VECTOR_FOREACH(single, singles) {
        struct single *last = kept ? &singles->items[kept - 1] : NULL;
        int64_t least_ns = single->reason ? FOLLOWED_WAIT_MIN_NS : -RUN_ERROR_NS;
        if (!last || last->tid != single->tid ||
            reason_class(last->reason) != reason_class(single->reason) ||
            last->span.end_ns - single->span.start_ns < least_ns) {
            singles->items[kept++] = *single;
            continue;
        }
        struct span both = span_union(last->span, single->span);
        /* Once windows have been merged, the parts can be in one span. */
        if ((COMPARE(single->stored_until_ns, last->stored_until_ns)
                 ?: COMPARE(single->span.end_ns, last->span.end_ns)) >= 0)
            *last = *single;
        last->span = both;
    }
    singles->count = kept;
}

/* `parked` are the stalls of goroutines. */
static single_list singles_read(const struct answer *answer, const struct stalls *parked) {
    struct span range = answer->asked, wide = dataset_sparse_range(range);
    AUTO_SELECTION roles = {0};
    AUTO_FREE char *numbers = xasprintf("%d,%d", ROLE_STALL, ROLE_HELD_UP);
    selection_add(&roles, LABEL_ROLE, numbers);
    struct query query =
        QUERY_WITH(&answer->query, .parts = PART_STALLS, .filters = &roles,
                   .drop_debuginfo = !(query_filters(&answer->query) & FILTERS_FRAME));
    AUTO(profile) *profile =
        dataset_read(answer->dataset, &query, wide,
                     DETAIL_SPANS | DETAIL_TIMES | DETAIL_THREADS | DETAIL_TARGETS, NULL);
    int64_t known_until_ns = MIN(wide.end_ns, answer->dataset->held.end_ns);

    single_list singles = {0};
    VECTOR_FOREACH(sample, &profile->samples) {
        if (!sample_time_is_sane(sample) || parked_stalls_have_poll(parked, profile, sample))
            continue;
        struct span span = sample_longest(sample);
        VECTOR_PUSH(&singles,
                    (struct single){span, profile->spans.items[sample->span].end_ns,
                                    sample_tid(profile, sample), sample->reason,
                                    sample_labels(profile, sample)->role,
                                    .ongoing = sample->unfinished &&
                                               wait_reaches(span.end_ns, known_until_ns)});
    }
    join_parts(&singles);
    VECTOR_RETAIN(each, &singles, span_overlap_ns(each->span, range) > 0);
    return singles;
}

static cluster_list clusters_of(single_list *singles, int64_t min_ns) {
    VECTOR_SORT(singles, earlier_first);
    cluster_list clusters = {0};
    for (size_t i = 0; i < singles->count; i++) {
        const struct single *single = &singles->items[i];
        if (!i || single->span.start_ns >= clusters.items[clusters.count - 1].span.end_ns)
            VECTOR_PUSH(&clusters, (struct cluster){.first = i, .span = single->span});
        struct cluster *cluster = &clusters.items[clusters.count - 1];
        cluster->end = i + 1;
        cluster->span = span_union(cluster->span, single->span);
        cluster->longest_ns =
            MAX(cluster->longest_ns, counted_length_ns(single->span, single->reason));
        cluster->stored_until_ns = MAX(cluster->stored_until_ns, single->stored_until_ns);
    }
    VECTOR_RETAIN(each, &clusters, each->longest_ns >= min_ns);
    return clusters;
}

/* Explaining */

static const struct episode *wait_of(struct history *history, const struct single *single) {
    const struct episode *best = NULL;
    int64_t best_ns = 0;
    episode_list during = track_during(&history_thread(history, single->tid)->track, single->span);
    VECTOR_FOREACH(episode, &during) {
        int64_t overlap_ns = span_overlap_ns(episode->span, single->span);
        if (episode->sample->reason == single->reason && overlap_ns > best_ns) {
            best = episode;
            best_ns = overlap_ns;
        }
    }
    return best;
}

/* Of the threads that a JVM has stopped, the one that asked for it. */
static bool asked_for_pause(const struct profile *profile, const struct episode *wait) {
    for (uint32_t node = wait && reason_is_pause(wait->sample->reason) ? wait->sample->stack : 0;
         node; node = profile->stacks.items[node].parent)
        if (strcmp(profile_leaf_name(profile, node), "VMThread::execute") == 0)
            return true;
    return false;
}

/* A collection says more than another obstruction, that more than a blocked loop, and that more
 * than a wait for an answer. Of equals, the one that is followed further says more. */
static int rank_of(const struct single *single, bool asked) {
    const struct chain *chain = &single->stall.chain;
    int rank = single->role != ROLE_STALL ? 0
               : !single->reason || reason_is_idle(single->reason)
                   ? 1
                   : 2 + (single->reason == REASON_GC) + asked;
    return 2 * rank + (rank && chain->step_count && chain->steps[0].activity);
}

static void single_explain(struct single *single, const struct following *following) {
    struct history *history = following->history;
    struct arena *arena = following->arena;
    const struct thread_history *thread = history_thread(history, single->tid);
    const struct episode *wait = single->reason ? wait_of(history, single) : NULL;
    AUTO_BREAKDOWN breakdown = {0};
    struct stall *stall = &single->stall;
    *stall = (struct stall){single->span, single->ongoing, .reason = single->reason};
    episode_list during =
        single->reason ? (episode_list){0} : track_during(&thread->track, single->span);
    VECTOR_FOREACH(episode, &during)
        if (!episode->sample->reason)
            breakdown_add(&breakdown, episode->sample->thread, episode->sample->stack,
                          episode_weight_in(episode, single->span));
    if (wait) {
        breakdown_add(&breakdown, wait->sample->thread, wait->sample->stack, 1);
        struct awaited whole = awaited_whole(wait);
        stall->chain = chain_follow(following, &(awaited_list){.items = &whole, .count = 1});
        stall->key = excerpt_key(&history->excerpts, wait->sample);
        uint32_t target = sample_labels(history->profile, wait->sample)->target;
        stall->target = target ? string_copy(arena, history->profile, target) : NULL;
    } else if (single->reason) {
        stall->chain.doubt = DOUBT_FEW_RECORDS;
    }
    struct named_thread named =
        named_thread_of(arena, history->profile, wait ? wait->sample->thread : thread->thread);
    stall->threads = (thread_list){.items = arena_copy(arena, &named, sizeof(named)), .count = 1};
    if (!following->without_stacks)
        stall->stack = breakdown_typical_stack(&breakdown, &history->excerpts,
                                               wait ? wait->sample : &(struct sample){0}, arena);
    single->rank = rank_of(single, asked_for_pause(history->profile, wait));
}

/* Grouping */

static size_t leader_of(struct single *singles, size_t index) {
    while (singles[index].leader != index)
        index = singles[index].leader = singles[singles[index].leader].leader;
    return index;
}

static void join(struct single *singles, size_t one, size_t other) {
    size_t a = leader_of(singles, one), b = leader_of(singles, other);
    singles[MAX(a, b)].leader = MIN(a, b);
}

/* Join a single to the longest-lasting earlier one that has the key too, if they mostly overlap. */
static void join_by_key(struct single *singles, size_t index, struct table *holders, uint64_t key) {
    struct table_entry *holder = table_insert(holders, key);
    size_t other = holder->number ? holder->number - 1 : index;
    struct span own = singles[index].span, its = singles[other].span;
    if (2 * span_overlap_ns(own, its) >= MIN(span_length_ns(own), span_length_ns(its)))
        join(singles, index, other);
    if (own.end_ns >= its.end_ns)
        holder->number = index + 1;
}

/* What else stalls in a process during its pause, such as a collector's thread for want of a CPU,
 * is part of that pause. It must not tie the pause to other processes that have the same rival. */
static void join_with_pauses(struct single *singles, size_t count) {
    AUTO_TABLE pauses = {0}; /* by pid: the one that lasts until the latest time */
    for (size_t i = 0; i < count; i++) {
        struct single *single = &singles[i];
        uint32_t pid = single->stall.threads.items->pid;
        size_t pause = table_number(&pauses, pid);
        single->is_in_pause = pause && 2 * span_overlap_ns(singles[pause - 1].span, single->span) >
                                           span_length_ns(single->span);
        if (single->is_in_pause)
            join(singles, i, pause - 1);
        if (reason_is_pause(single->reason) &&
            (!pause || single->span.end_ns > singles[pause - 1].span.end_ns))
            table_insert(&pauses, pid)->number = i + 1;
    }
}

/* Stalls have one cause if they have a thread in common, as a victim or on their chains, or if
 * those end in the same rival or quota; failing any thread, if they are the same wait, on the same
 * target. */
static void join_by_cause(struct single *singles, size_t count) {
    AUTO_TABLE holders = {0};
    for (size_t i = 0; i < count; i++) {
        const struct stall *stall = &singles[i].stall;
        const struct chain *chain = &stall->chain;
        join_by_key(singles, i, &holders, singles[i].tid);
        bool lacked_cpu = cpu_use_is_known(chain->cpus);
        /* Who let a stopped thread go on is not why it was stopped. */
        enum reason awaited = stall->reason;
        for (const struct chain_step *step = chain->steps;
             step < chain->steps + chain->step_count && awaited != REASON_STOPPED; step++) {
            if (step->threads.count)
                join_by_key(singles, i, &holders, step->threads.items->tid);
            lacked_cpu |= step->activity && cpu_use_is_known(step->activity->cpus);
            awaited = step->activity ? step->activity->reason : REASON_NONE;
        }
        if (stall->reason == REASON_STOPPED || reason_is_pause(stall->reason))
            join_by_key(singles, i, &holders, text_hash("stopped", stall->threads.items->pid));
        else if (stall->key && !singles[i].is_in_pause &&
                 (lacked_cpu || !chain->step_count || !chain->steps[0].threads.count))
            join_by_key(singles, i, &holders,
                        lacked_cpu
                            ? chain->cause_key
                            : text_hash(stall->target ?: "", chain->cause_key ?: stall->key));
    }
}

static int by_group_and_rank(const void *left, const void *right) {
    const struct single *a = left, *b = right;
    return COMPARE(a->leader, b->leader) ?: COMPARE(b->rank, a->rank) ?: COMPARE(span_length_ns(b->span), span_length_ns(a->span)) ?: earlier_first(a, b);
}

static struct stall stall_of_group(struct single *members, size_t count,
                                   const struct following *following) {
    struct arena *arena = following->arena;
    single_explain(members, following);
    struct stall stall = members->stall;
    AUTO_TABLE listed = {0};
    stall.threads =
        (thread_list){.items = arena_allocate(arena, count, sizeof(struct named_thread))};
    for (int alike = 1; alike >= 0; alike--)
        for (const struct single *member = members; member < members + count; member++) {
            if ((member->reason == stall.reason) != alike)
                continue;
            stall.span = alike ? span_union(stall.span, member->span) : stall.span;
            stall.ongoing |= alike && member->ongoing;
            if (table_insert(&listed, member->tid)->number++)
                continue;
            stall.threads.items[stall.threads.count++] = *member->stall.threads.items;
            stall.alike += alike;
        }
    return stall;
}

static void add_groups(struct stalls *stalls, struct single *singles, size_t count, int64_t min_ns,
                       const struct following *following) {
    /* Only the one that leads a line needs its stacks, which are half of the cost. */
    struct following brief = *following;
    brief.without_stacks = true;
    for (size_t i = 0; i < count; i++) {
        single_explain(&singles[i], &brief);
        singles[i].leader = i;
    }
    join_with_pauses(singles, count);
    join_by_cause(singles, count);
    AUTO_TABLE longest = {0};
    for (size_t i = 0; i < count; i++) {
        singles[i].leader = leader_of(singles, i);
        struct table_entry *entry = table_insert(&longest, singles[i].leader);
        entry->number =
            MAX(entry->number, (uint64_t)counted_length_ns(singles[i].span, singles[i].reason));
    }
    /* One that had only a small part in it does not speak for the group. */
    for (size_t i = 0; i < count; i++)
        if (2 * (uint64_t)span_length_ns(singles[i].span) <
            table_number(&longest, singles[i].leader))
            singles[i].rank = -1;
    qsort(singles, count, sizeof(*singles), by_group_and_rank);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first; end < count && singles[end].leader == singles[first].leader;)
            end++;
        if ((int64_t)table_number(&longest, singles[first].leader) >= min_ns)
            VECTOR_PUSH(&stalls->list, stall_of_group(singles + first, end - first, following));
    }
}

/* Choosing */

static int longer_cluster_first(const void *left, const void *right) {
    const struct cluster *a = left, *b = right;
    return COMPARE(b->longest_ns, a->longest_ns) ?: COMPARE(a->first, b->first);
}

static int earlier_cluster_first(const void *a, const void *b) {
    return COMPARE(((const struct cluster *)a)->first, ((const struct cluster *)b)->first);
}

static int earlier_stall_first(const void *left, const void *right) {
    const struct stall *a = left, *b = right;
    return COMPARE(a->span.start_ns, b->span.start_ns)
               ?: COMPARE(a->threads.items->tid, b->threads.items->tid);
}

static int longer_stall_first(const void *left, const void *right) {
    const struct stall *a = left, *b = right;
    return COMPARE(span_length_ns(b->span), span_length_ns(a->span)) ?: earlier_stall_first(a, b);
}

/* Keep the first `limit` by one order, sort them by another, and count the rest. */
#define KEEP_FIRST(vector, limit, by, then, left_out)             \
    do {                                                          \
        VECTOR_SORT(vector, by);                                  \
        size_t kept_ = MIN((vector)->count, (limit) ?: SIZE_MAX); \
        *(left_out) += (vector)->count - kept_;                   \
        (vector)->count = kept_;                                  \
        VECTOR_SORT(vector, then);                                \
    } while (0)

struct stalls stalls_find(const struct answer *answer, struct stall_request request,
                          struct arena *arena) {
    struct stalls stalls = parked_stalls_find(answer, request, arena);
    const struct table *deadlocked = request.deadlocked ?: &(struct table){0};
    AUTO_VECTOR single_list singles = singles_read(answer, &stalls);
    VECTOR_RETAIN(each, &singles,
                  each->reason != REASON_LOCK || !table_find(deadlocked, each->tid));
    AUTO_VECTOR cluster_list clusters = clusters_of(&singles, request.min_ns);
    KEEP_FIRST(&clusters, request.limit, longer_cluster_first, earlier_cluster_first,
               &stalls.left_out);

    struct query everyone =
        QUERY_WITH(&answer->query, .parts = PART_STALLS, .drop_filters = FILTERS_ALL);
    for (size_t first = 0, end; first < clusters.count; first = end) {
        struct span range = clusters.items[first].span;
        for (end = first;
             end == first || (end < clusters.count &&
                              clusters.items[end].span.start_ns < range.start_ns + BATCH_NS);
             end++)
            range.end_ns = MAX(range.end_ns, clusters.items[end].stored_until_ns);
        CLEANUP(history_clear)
        struct history history = history_of(
            dataset_read(answer->dataset, &everyone, range, HISTORY_DETAIL, NULL), range);
        for (const struct cluster *cluster = clusters.items + first; cluster < clusters.items + end;
             cluster++)
            add_groups(&stalls, singles.items + cluster->first, cluster->end - cluster->first,
                       request.min_ns, &(struct following){&history, deadlocked, .arena = arena});
    }
    KEEP_FIRST(&stalls.list, request.limit, longer_stall_first, earlier_stall_first,
               &stalls.left_out);
    arena_adopt(arena, stalls.list.items);
    return stalls;
}
