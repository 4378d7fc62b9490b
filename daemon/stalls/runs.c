/* Unbroken runs of a thread that usually returns to its poll.
 *
 * No hook sees a poll that does not block, so the evidence is in the thread's samples. A run is a
 * series of them with one number (bpf/sched/runs.h), and none in a poll. That is enough for a loop
 * that is mostly idle. A saturated loop never sleeps, and there a stall is a series that stays in
 * one function for far longer than that function's usual share of the samples explains. */
#include "stalls/search.h"

#include <math.h>

/* Samples that are closer are not independent, and are passed over. */
#define SPACING_MIN_NS (8 * NS_PER_MS)
#define SAMPLES_MIN 5
/* A poll takes microseconds, so a thread that samples find in so many has made thousands. */
#define POLLS_MIN 3
/* A function's usual share is known from so many other samples, and is taken to be at least this.
 */
#define BASELINE_MIN 50
#define SHARE_MIN 0.05
#define CHANCE_MAX 1e-9
/* A run that has lasted so long is reported before it ends. */
#define ONGOING_MIN_NS NS_PER_S

struct point {
    const struct episode *episode;
    int64_t time_ns;
    bool breaks;         /* it is not in one run with the point before */
    size_t rooted;       /* how many points up to this one have a path of their own */
    size_t path, depth;  /* its callers' keys, from the root, in `paths`; a poll has none */
    size_t common_depth; /* how many of those it shares with the point before, in one run */
};

struct function {
    uint32_t points, series, long_series; /* a long one has more than one point */
};

struct loop {
    struct search *search;
    const struct recent_thread *thread;
    int64_t period_ns;
    VECTOR(struct point) points;
    VECTOR(uint64_t) paths;
    size_t polls; /* points that are in one, after a point that is not */
    bool waits_in_polls;
    VECTOR(struct function) functions;
    struct table positions;
};

/* The points from `first` up to `end`. */
struct series {
    size_t first, end;
};

static void loop_clear(struct loop *loop) {
    VECTOR_FREE(&loop->points);
    VECTOR_FREE(&loop->paths);
    VECTOR_FREE(&loop->functions);
    table_clear(&loop->positions);
}

static bool is_in_poll(const struct profile *profile, uint32_t stack) {
    uint32_t user = profile_user_stack(profile, stack);
    for (; stack != user; stack = profile->stacks.items[stack].parent) {
        const char *name = profile_leaf_name(profile, stack);
        if (strstr(name, "do_epoll_wait") || strstr(name, "do_sys_poll") ||
            strstr(name, "sys_select") || strstr(name, "sys_epoll_pwait") ||
            strstr(name, "sys_epoll_wait") || strstr(name, "sys_io_uring_enter"))
            return true;
    }
    return false;
}

/* A stack without its root is taken to be where the one before was, and is no evidence of it. */
static void point_take_path(struct loop *loop, struct point *point) {
    const struct profile *profile = point->episode->profile;
    const uint64_t *keys = recent_stack_keys(loop->search->recent, profile);
    uint32_t leaf = profile_user_stack(profile, point->episode->sample->stack), root = 0;
    for (uint32_t node = leaf; node; node = profile->stacks.items[node].parent, point->depth++)
        root = node;
    bool is_rooted = root && strcmp(profile_leaf_name(profile, root), MARKER_TRUNCATED) != 0;
    point->rooted = is_rooted + (point > loop->points.items ? point[-1].rooted : 0);
    if (!is_rooted) {
        point->path = point->breaks ? 0 : point[-1].path;
        point->depth = point->common_depth = point->breaks ? 0 : point[-1].depth;
        return;
    }
    point->path = loop->paths.count;
    uint64_t *paths = VECTOR_RESIZE(&loop->paths, point->path + point->depth);
    for (size_t i = point->depth; i--; leaf = profile->stacks.items[leaf].parent)
        paths[point->path + i] = keys[leaf];
    while (!point->breaks && point->common_depth < MIN(point->depth, point[-1].depth) &&
           paths[point->path + point->common_depth] == paths[point[-1].path + point->common_depth])
        point->common_depth++;
}

/* Returns the most points that one run has. */
static size_t loop_take_points(struct loop *loop) {
    size_t longest = 0, length = 0;
    const struct episode *last = NULL;
    bool polled = false;
    VECTOR_FOREACH(episode, &loop->thread->track) {
        if (episode->sample->reason ||
            (last && episode->span.start_ns - last->span.start_ns < SPACING_MIN_NS))
            continue;
        bool polls = is_in_poll(episode->profile, episode->sample->stack);
        bool breaks = !last || polls || polled || last->sample->run != episode->sample->run;
        VECTOR_PUSH(&loop->points,
                    (struct point){episode, episode->span.start_ns, .breaks = breaks});
        length = breaks ? 1 : length + 1;
        longest = MAX(longest, length);
        loop->polls += polls && !polled;
        polled = polls;
        last = episode;
    }
    return longest;
}

static struct function *function_at(struct loop *loop, const struct point *point, size_t depth) {
    uint64_t key = *VECTOR_AT(&loop->paths, point->path + depth);
    return VECTOR_FOR_KEY(&loop->functions, &loop->positions, key, (struct function){0});
}

static void loop_count_functions(struct loop *loop) {
    VECTOR_FOREACH(point, &loop->points)
        point_take_path(loop, point);
    for (size_t i = 0; i < loop->points.count; i++) {
        const struct point *point = &loop->points.items[i];
        size_t next_common = i + 1 < loop->points.count ? point[1].common_depth : 0;
        for (size_t depth = 0; depth < point->depth; depth++) {
            struct function *function = function_at(loop, point, depth);
            function->points++;
            function->series += depth >= point->common_depth;
            function->long_series += depth >= point->common_depth && depth < next_common;
        }
    }
}

/* The run itself began and ended somewhere within a period of its first and last points. */
static struct span series_span(const struct loop *loop, struct series series) {
    return (struct span){loop->points.items[series.first].time_ns - loop->period_ns / 2,
                         loop->points.items[series.end - 1].time_ns + loop->period_ns / 2};
}

/* The logarithm of the chance that the function at this depth has so many points in a row. */
static double series_chance(struct loop *loop, struct series series, size_t depth) {
    const struct function *function = function_at(loop, &loop->points.items[series.first], depth);
    size_t length = series.end - series.first, others = loop->points.count - length;
    size_t rooted =
        loop->points.items[series.end - 1].rooted - loop->points.items[series.first].rooted + 1;
    if (rooted < SAMPLES_MIN || others < BASELINE_MIN)
        return 0;
    double share = (double)(function->points - length) / (double)others;
    double stays = (double)(function->long_series - 1) / (function->series - 1 + UNUSUAL_TIMES);
    return (double)rooted * log(MAX(MAX(share, stays), SHARE_MIN));
}

/* The least likely series that begins at a point, or an empty one if none is less likely than
 * `least`, which is lowered to its chance. */
static struct series rarest_series_from(struct loop *loop, size_t first, double *least) {
    const struct point *points = loop->points.items;
    struct series rarest = {first, first}, series = {first, first + 1};
    for (size_t depth = points[first].depth; depth-- > points[first].common_depth;) {
        while (series.end < loop->points.count && points[series.end].common_depth > depth)
            series.end++;
        double chance = series_chance(loop, series, depth);
        if (chance < *least) {
            *least = chance;
            rarest = series;
        }
    }
    return rarest;
}

/* Whether a series is long enough to stand for one that holds it. */
static bool is_most_of(size_t length, struct series whole) {
    return length >= whole.end - whole.first - (whole.end - whole.first) / 5;
}

/* A series that is unlikely enough, or an empty one. A caller of the slow function may have the
 * points just before it too, from its usual work, so a rarer series inside marks the start better.
 */
static struct series rare_series_from(struct loop *loop, size_t first) {
    double least = log(CHANCE_MAX);
    struct series outer = rarest_series_from(loop, first, &least), rarest = outer;
    for (size_t at = first + 1; at < outer.end && is_most_of(outer.end - at, outer); at++) {
        double chance = least;
        struct series inner = rarest_series_from(loop, at, &chance);
        if (is_most_of(inner.end - at, outer)) {
            least = chance;
            rarest = inner;
        }
    }
    return rarest;
}

/* Whether the thread ran for less than half of the time just before and just after a run. */
static bool is_between_calms(const struct loop *loop, struct series run) {
    struct span span = series_span(loop, run);
    size_t before = 0, after = 0, most = HINDSIGHT_NS / loop->period_ns / 2;
    while (before < run.first &&
           loop->points.items[run.first - before - 1].time_ns > span.start_ns - HINDSIGHT_NS)
        before++;
    while (run.end + after < loop->points.count &&
           loop->points.items[run.end + after].time_ns < span.end_ns + HINDSIGHT_NS)
        after++;
    return before <= most && after <= most &&
           span.start_ns - HINDSIGHT_NS >= recent_span(loop->search->recent).start_ns;
}

static struct series run_from(const struct loop *loop, size_t first) {
    struct series run = {first, first + 1};
    while (run.end < loop->points.count && !loop->points.items[run.end].breaks)
        run.end++;
    return run;
}

static bool run_is_habit(const struct loop *loop, struct series run) {
    uint64_t likes = 0, like_ns = 0;
    for (struct series other = {0}; other.end < loop->points.count;) {
        other = run_from(loop, other.end);
        size_t length = other.end - other.first;
        if (other.first != run.first && length >= SAMPLES_MIN &&
            length * UNUSUAL_TIMES > run.end - run.first) {
            likes++;
            like_ns += span_length_ns(series_span(loop, other));
        }
    }
    return is_habit(likes, loop->thread->sleeps, like_ns / NS_PER_US,
                    time_besides_us(loop->search, loop->thread, series_span(loop, run)), 0.75);
}

static void add_stall(struct loop *loop, struct series series) {
    struct search *search = loop->search;
    uint32_t tid = loop->thread->tid;
    struct span span = series_span(loop, series);
    const struct stall *open = search_continued(search, tid, STALL_RUN, span);
    span.start_ns = open ? open->span.start_ns : span.start_ns;
    bool too_new = span.end_ns > search->window.end_ns - HINDSIGHT_NS;
    if (!search_covers(search, span.end_ns) ||
        (too_new && !search->is_last && span_length_ns(span) < ONGOING_MIN_NS))
        return;
    bool ongoing = series.end == loop->points.count &&
                   span.end_ns + 2 * loop->period_ns > search->window.end_ns;
    search_add(search,
               (struct stall){STALL_RUN, ROLE_STALL, tid, span, span_length_ns(span) / NS_PER_US,
                              ongoing, .episode = loop->points.items[series.end - 1].episode});
}

/* A batch job may poll now and then, for its children or its input. A loop returns there often, or
 * spends most of its time there. */
static bool usually_returns(const struct loop *loop, struct span run) {
    const struct recent_thread *thread = loop->thread;
    uint64_t length_us = span_length_ns(run) / NS_PER_US;
    uint64_t other_run_us = thread->run_us - MIN(length_us, thread->run_us);
    return loop->polls >= POLLS_MIN ||
           (thread->track.items->span.start_ns <= run.start_ns - HISTORY_MIN_NS &&
            loop->waits_in_polls &&
            (other_run_us * UNUSUAL_TIMES <= length_us * thread->sleeps ||
             other_run_us * 4 <= time_besides_us(loop->search, thread, run)));
}

static void judge_run(struct loop *loop, struct series run) {
    struct span span = series_span(loop, run);
    bool is_loop = usually_returns(loop, span);
    const struct stall *open = search_continued(loop->search, loop->thread->tid, STALL_RUN, span);
    AUTO_VECTOR VECTOR(struct series) rare = {0};
    size_t longest = 0;
    for (size_t at = run.first; (is_loop || open) && at < run.end;) {
        struct series series = rare_series_from(loop, at);
        if (series.end > at)
            VECTOR_PUSH(&rare, series);
        longest = MAX(longest, series.end - series.first);
        at = MAX(series.end, at + 1);
    }
    /* A rare function marks the ends better: the run may go on with the work that has piled up. */
    bool whole = open ? open->span.start_ns <= span.start_ns + loop->period_ns
                      : is_loop && is_between_calms(loop, run) && !run_is_habit(loop, run);
    if (whole && !is_most_of(longest, run))
        add_stall(loop, run);
    else
        VECTOR_FOREACH(series, &rare)
            add_stall(loop, *series);
}

void search_runs(struct search *search, uint32_t tid) {
    if ((int64_t)recent_counters(search->recent, tid).run_us < STALL_MIN_NS / NS_PER_US)
        return;
    CLEANUP(loop_clear)
    struct loop loop = {search, .thread = recent_thread(search->recent, tid)};
    if (loop_take_points(&loop) < SAMPLES_MIN)
        return;
    loop.waits_in_polls = thread_is_loop(loop.thread);
    if (loop.polls < POLLS_MIN && !loop.waits_in_polls &&
        !table_find(search->open_positions, stall_key(tid, STALL_RUN)))
        return;
    int64_t period_ns = (int64_t)MAX(loop.points.items->episode->weight_us, 1) * NS_PER_US;
    loop.period_ns = roundup(SPACING_MIN_NS, period_ns);
    loop_count_functions(&loop);
    for (struct series run = {0}; run.end < loop.points.count;) {
        run = run_from(&loop, run.end);
        if (run.end - run.first >= SAMPLES_MIN &&
            search_covers(search, series_span(&loop, run).end_ns))
            judge_run(&loop, run);
    }
}
