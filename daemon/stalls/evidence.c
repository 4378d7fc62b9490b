/* Writes stalls as samples, and copies the records from which the client works out their causes:
 * what each waker did during the wait, and who had the CPUs. */
#include "stalls/search.h"

#include <xxhash.h>

/* What one window keeps, and so much more for each CPU. */
#define STALLS_MAX 256
#define STALLS_PER_CPU 4
#define EVIDENCE_PER_STALL 8
/* One more than the steps that a chain shows, for a lock that was handed on. */
#define DEPTH_MAX 4
/* A waker's wait is followed if it took one of so many parts of the time. */
#define FOLLOWED_PARTS 50
/* Rivals are counted from so many of a window's samples for all stalls, but so many for each. */
#define RIVAL_SAMPLES_IN_ALL (1 << 20)
#define RIVAL_SAMPLES_MIN 1024
/* So many rivals of one wait are kept. */
#define RIVALS_MIN 4
#define RIVALS_MAX 64
/* A thread waited on the CPUs on which it got to run, unless it was moved there at the last moment.
 * It takes so many waits to rule that out. A CPU counts with one of so many parts of their time. */
#define PLACED_WAITS_MIN 3
#define PLACED_PARTS 5

struct writing {
    struct recent *recent;
    bool is_last;
    struct profile *profile; /* the newest window's */
    struct selection everything;
    VECTOR(struct merge) merges; /* from each recent window */
    sample_vector *into;
    size_t end; /* no evidence is added past so many samples */
    size_t rivals_max, rival_samples_max;
    struct table stored; /* by address: what a search that is the last has stored */
};

/* The sample, naming entries of the newest window. */
static struct sample sample_copy(struct writing *writing, const struct profile *from,
                                 const struct sample *sample) {
    struct sample copy = *sample;
    size_t index = recent_window_of(writing->recent, from) - writing->recent->windows.items;
    struct merge *merge = VECTOR_SLOT(&writing->merges, index);
    if (from != writing->profile && !merge->into) {
        *merge = merge_make(writing->profile, &writing->everything);
        merge_from(merge, from);
    }
    if (from != writing->profile)
        merge_sample(merge, &copy);
    return copy;
}

static void sample_write(struct writing *writing, struct sample sample, enum stall_role role,
                         uint32_t rival_cpus) {
    struct label_set labels = *sample_labels(writing->profile, &sample);
    labels.role = role;
    labels.rival_cpus = rival_cpus;
    labels.syscall_number = sample.reason ? labels.syscall_number : (uint32_t)SYSCALL_NONE;
    sample.labels = profile_add_labels(writing->profile, &labels);
    sample.kind = PART_OF_STALLS;
    VECTOR_PUSH(writing->into, sample);
}

/* Make it one record that lasts for a span. */
static struct sample sample_spread(struct sample sample, struct span span, uint64_t weight_us) {
    sample.longest_start_ns = MAX(span.start_ns, 0);
    sample.longest_us = MAX(span_length_ns(span) / NS_PER_US, 1);
    sample.total = MIN(weight_us, sample.longest_us);
    sample.count = 1;
    sample.records = sample.reason != REASON_NONE;
    sample.count_variance = 0;
    return sample;
}

/* False if it has been stored already. A copy of the open window must leave no mark on the rest. */
static bool mark_stored(struct writing *writing, const struct episode *episode, enum stored how) {
    uint8_t *stored = recent_stored(writing->recent, episode);
    if (*stored >= how)
        return false;
    if (writing->is_last)
        return !table_insert(&writing->stored, (uintptr_t)stored)->number++;
    *stored = how;
    return true;
}

/* Rivals */

struct rival {
    const struct profile *profile;
    const struct sample *sample;
    uint64_t weight_us;
};

typedef VECTOR(struct rival) rival_list;

static const char *cgroup_of(const struct profile *profile, const struct sample *sample) {
    return profile_string(profile, profile->threads.items[sample->thread].cgroup);
}

static int heavier_first(const void *left, const void *right) {
    return COMPARE(((const struct rival *)right)->weight_us,
                   ((const struct rival *)left)->weight_us);
}

/* `cpus` is a set, as samples number them, and is empty for all. A quota is used up by its own
 * cgroup. */
static rival_list rivals_find(struct writing *writing, const struct episode *wait, struct span span,
                              const struct table *cpus) {
    rival_list rivals = {0};
    AUTO_TABLE positions = {0};
    bool throttled = wait->sample->reason == REASON_THROTTLED;
    const char *cgroup = cgroup_of(wait->profile, wait->sample);
    VECTOR_FOREACH(window, &writing->recent->windows) {
        const struct profile *profile = window->profile;
        index_map running = recent_running_during(window, span);
        /* The CPUs take their samples in turn, so an even stride could meet only some of them. */
        size_t stride = running.count / writing->rival_samples_max + 1;
        for (size_t i = 0; i < running.count; i += stride) {
            size_t chosen =
                MIN(i + (i * UINT64_C(0x9e3779b97f4a7c15) >> 40) % stride, running.count - 1);
            const struct sample *sample = &profile->samples.items[running.items[chosen]];
            if (throttled ? strcmp(cgroup_of(profile, sample), cgroup) != 0
                          : cpus->count && !table_find(cpus, sample->cpu))
                continue;
            VECTOR_FOR_KEY(&rivals, &positions, sample_tid(profile, sample),
                           (struct rival){profile, sample, 0})
                ->weight_us += sample->total * stride;
        }
    }
    VECTOR_SORT(&rivals, heavier_first);
    return rivals;
}

/* The time of the rivals that have no room goes to a thread of the same program, or to none. */
static void rivals_write(struct writing *writing, const rival_list *rivals, uint32_t waiter,
                         struct span span) {
    AUTO_TABLE programs = {0};
    for (size_t i = 0; i < rivals->count; i++) {
        const struct rival *rival = &rivals->items[i];
        struct sample bare = {.thread = rival->sample->thread, .timed = true};
        struct sample sample = sample_spread(sample_copy(writing, rival->profile, &bare), span, 0);
        uint32_t comm = writing->profile->threads.items[sample.thread].comm;
        if (i >= writing->rivals_max && !table_find(&programs, comm))
            sample.thread = comm = 0;
        struct table_entry *position = table_insert(&programs, comm);
        if (i < writing->rivals_max || !position->number) {
            sample.waker = waiter;
            sample_write(writing, sample, ROLE_RIVAL, 0);
            position->number = writing->into->count;
        }
        VECTOR_AT(writing->into, position->number - 1)->total += rival->weight_us;
    }
}

/* Add the CPUs that went mostly to threads which usually run far less. What held up a thread that
 * does not usually wait is not the steady work on another CPU. */
static void add_newly_busy_cpus(struct writing *writing, const struct episode *wait,
                                struct span span, struct table *cpus) {
    AUTO_VECTOR rival_list rivals = rivals_find(writing, wait, span, cpus);
    double length_us = (double)span_length_ns(span) / NS_PER_US;
    double other_us = (double)span_length_ns(recent_span(writing->recent)) / NS_PER_US - length_us;
    AUTO_TABLE new_us = {0};
    VECTOR_FOREACH(rival, &rivals) {
        uint64_t run_us =
            recent_counters(writing->recent, sample_tid(rival->profile, rival->sample)).run_us;
        if (2 * ((double)run_us - (double)rival->weight_us) * length_us <
            (double)rival->weight_us * other_us)
            table_insert(&new_us, rival->sample->cpu)->number += rival->weight_us + 1;
    }
    TABLE_FOREACH(cpu, &new_us)
        if ((double)cpu->number > length_us / 2)
            table_insert(cpus, cpu->key)->number = true;
}

/* Write a wait for a CPU, or a stretch of them, with its rivals. */
static void queued_write(struct writing *writing, const struct episode *wait, struct sample sample,
                         enum stall_role role) {
    struct span span = span_intersection(sample_longest(&sample), recent_span(writing->recent));
    AUTO_TABLE by_cpu = {0};
    uint64_t most_us = 0, waits = 0;
    uint32_t tid = sample_tid(wait->profile, wait->sample);
    episode_list during = track_during(&recent_thread(writing->recent, tid)->track, span);
    VECTOR_FOREACH(each, &during) {
        if (!reason_is_runnable(each->sample->reason) || !span_overlap_ns(each->span, span))
            continue;
        mark_stored(writing, each, STORED_AS_EVIDENCE);
        uint64_t cpu_us = table_insert(&by_cpu, each->sample->cpu)->number +=
            each->sample->longest_us + 1;
        most_us = MAX(most_us, cpu_us);
        waits++;
    }
    bool is_placed =
        wait->sample->is_confined ||
        (waits >= PLACED_WAITS_MIN && 2 * wait->sample->longest_us < sample.longest_us);
    AUTO_TABLE cpus = {0};
    TABLE_FOREACH(cpu, &by_cpu)
        if (is_placed && cpu->number >= most_us / PLACED_PARTS)
            table_insert(&cpus, cpu->key)->number = true;
    bool has_room = writing->into->count < writing->end;
    if (has_room && !is_placed && wait->sample->reason == REASON_RUNQUEUE)
        add_newly_busy_cpus(writing, wait, span, &cpus);
    sample_write(writing, sample, role, !has_room ? 0 : cpus.count ?: writing->profile->windows.items->cpus);
    AUTO_VECTOR rival_list rivals =
        has_room ? rivals_find(writing, wait, span, &cpus) : (rival_list){0};
    rivals_write(writing, &rivals, sample.thread, span);
}

/* Wakers */

/* Copy what a thread did during a span, and what those for which it waited did. */
static void evidence_write(struct writing *writing, uint32_t tid, struct span span, int depth) {
    if (!tid || depth > DEPTH_MAX)
        return;
    int64_t least_ns = MAX(span_length_ns(span) / FOLLOWED_PARTS, FOLLOWED_WAIT_MIN_NS);
    episode_list during = track_during(&recent_thread(writing->recent, tid)->track, span);
    VECTOR_FOREACH(episode, &during) {
        if (writing->into->count >= writing->end || !episode_weight_in(episode, span))
            continue;
        bool matters = span_overlap_ns(episode->span, span) >= least_ns;
        if (mark_stored(writing, episode, STORED_AS_EVIDENCE)) {
            struct sample copy = sample_copy(writing, episode->profile, episode->sample);
            /* Its last part stands for all of it. */
            if (span_length_ns(episode->span) > 0)
                copy.total = (unsigned __int128)episode->weight_us * copy.longest_us * NS_PER_US /
                             span_length_ns(episode->span);
            if (matters && reason_is_runnable(copy.reason))
                queued_write(writing, episode, copy, ROLE_EVIDENCE);
            else
                sample_write(writing, copy, ROLE_EVIDENCE, 0);
        }
        if (matters && sample_is_blocked(episode->sample))
            evidence_write(writing, episode_awaited_tid(episode),
                           span_intersection(episode->span, span), depth + 1);
    }
}

/* Stalls */

static void stall_write(struct writing *writing, const struct stall *stall) {
    const struct episode *episode = stall->episode;
    struct sample sample = sample_copy(writing, episode->profile, episode->sample);
    sample = sample_spread(sample, stall->span, stall->weight_us);
    sample.unfinished = stall->ongoing;
    if (stall->type == STALL_QUEUED) {
        queued_write(writing, episode, sample, stall->role);
        return;
    }
    if (stall->type == STALL_BLOCKED)
        mark_stored(writing, episode, STORED_AS_STALL);
    sample_write(writing, sample, stall->role, 0);
}

struct ranked {
    const struct stall *stall;
    uint64_t rank; /* among its program's */
};

static int ranked_compare(const void *left, const void *right) {
    const struct ranked *a = left, *b = right;
    return COMPARE(a->rank, b->rank) ?: COMPARE(span_length_ns(b->stall->span), span_length_ns(a->stall->span)) ?: COMPARE(a->stall, b->stall);
}

size_t stalls_to_samples(struct search *search, sample_vector *into) {
    /* The longest stall of each program comes before the second of any. */
    AUTO_VECTOR VECTOR(struct ranked) ranked = {0};
    VECTOR_FOREACH(stall, &search->found)
        if (stall->role)
            VECTOR_PUSH(&ranked, (struct ranked){stall, 0});
    VECTOR_SORT(&ranked, ranked_compare);
    AUTO_TABLE programs = {0};
    VECTOR_FOREACH(each, &ranked) {
        const struct episode *episode = each->stall->episode;
        const char *comm = sample_comm(episode->profile, episode->sample);
        each->rank = ++table_insert(&programs, XXH3_64bits(comm, strlen(comm)))->number;
    }
    VECTOR_SORT(&ranked, ranked_compare);

    struct writing writing = {search->recent, search->is_last,
                              recent_newest(search->recent)->profile, SELECTION_ALL, .into = into};
    size_t most = STALLS_MAX + (size_t)STALLS_PER_CPU * writing.profile->windows.items->cpus;
    size_t found = ranked.count;
    ranked.count = MIN(found, most);
    writing.end = most * (1 + EVIDENCE_PER_STALL);
    writing.rivals_max =
        MIN(MAX(most * EVIDENCE_PER_STALL / 2 / MAX(ranked.count, 1), RIVALS_MIN), RIVALS_MAX);
    writing.rival_samples_max = MAX(RIVAL_SAMPLES_IN_ALL / MAX(ranked.count, 1), RIVAL_SAMPLES_MIN);
    VECTOR_FOREACH(each, &ranked)
        stall_write(&writing, each->stall);
    VECTOR_FOREACH(each, &ranked) {
        const struct stall *stall = each->stall;
        if (stall->type != STALL_QUEUED)
            evidence_write(&writing,
                           stall->type == STALL_RUN ? stall->tid
                                                    : episode_awaited_tid(stall->episode),
                           stall->span, 1);
    }
    VECTOR_FOREACH(merge, &writing.merges)
        merge_clear(merge);
    VECTOR_FREE(&writing.merges);
    table_clear(&writing.stored);
    return found - ranked.count;
}
