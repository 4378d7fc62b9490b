#include "client/push/follow.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/random.h>

#include "base/backoff.h"
#include "base/log.h"
#include "base/table.h"
#include "base/units.h"
#include "client/query/reader.h"
#include "format/file.h"

#define BACKOFF_FIRST_NS (250 * NS_PER_MS)
#define BACKOFF_MAX_NS NS_PER_MINUTE
#define ONCE_FAILURES_MAX 6
/* A window's files are written within this of its end, or never. */
#define WRITING_NS NS_PER_MINUTE
/* Between lines in the log about trouble that goes on. */
#define WARNING_INTERVAL_NS NS_PER_MINUTE
/* Runs that have left the store stay in the checkpoint up to this many, in case they come back. */
#define RUNS_KEPT 64

struct follower {
    const struct push *push;
    uint64_t *counts;  /* the checkpoint's */
    unsigned failures; /* in a row */
    /* Requests to send at once: one after a failure, and more with each success. */
    size_t concurrency;
    int64_t oldest_ns; /* the server refuses what begins earlier */
    int64_t next_refusal_line_ns, next_failure_line_ns;
    bool store_missed;
    struct table seen; /* a run's id -> the sequence after the last that an earlier look saw */
    bool look_again;   /* at once, for a window that waits for its second look */
    struct exchange exchanges[PYROSCOPE_REQUESTS_MAX];
};

static volatile sig_atomic_t stopping;

static void stop(UNUSED int signal_number) {
    stopping = true;
}

static void follower_clear(struct follower *follower) {
    table_clear(&follower->seen);
    for (size_t i = 0; i < LENGTH(follower->exchanges); i++)
        buffer_clear(&follower->exchanges[i].request);
}

static void sleep_unless_stopping(int64_t ns) {
    sigset_t all, usual;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &usual);
    if (!stopping)
        ppoll(NULL, 0, &(struct timespec){ns / NS_PER_S, ns % NS_PER_S}, &usual);
    sigprocmask(SIG_SETMASK, &usual, NULL);
}

static bool warning_is_due(int64_t *next_ns) {
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns < *next_ns)
        return false;
    *next_ns = now_ns + WARNING_INTERVAL_NS;
    return true;
}

/* Exponential back-off, with jitter so that a fleet does not come back all at once. */
static int back_off(struct follower *follower, const struct exchange *failed) {
    follower->concurrency = 1;
    follower->failures++;
    if (stopping)
        return 0;
    if (follower->push->once &&
        (failed->outcome == OUTCOME_MISCONFIGURED || follower->failures >= ONCE_FAILURES_MAX))
        return log_refusal(-EIO, "cannot push: %s", failed->problem);

    uint16_t chance = 0;
    (void)!getrandom(&chance, sizeof(chance), 0);
    int64_t ns = backoff_delay(BACKOFF_FIRST_NS, BACKOFF_MAX_NS, follower->failures - 1);
    ns = MAX(ns / 2, failed->retry_after_ns) + ns / 2 * chance / UINT16_MAX;
    if (warning_is_due(&follower->next_failure_line_ns))
        log_warning("cannot push: %s; trying again in %s", failed->problem, duration_text(ns).text);
    follower->counts[PUSH_RETRIES]++;
    sleep_unless_stopping(ns);
    return 0;
}

/* Act on an outcome. Returns whether the part is to be sent again as it is. */
static bool outcome_apply(struct follower *follower, struct pyroscope_window *window,
                          int64_t start_ns, struct pyroscope_part part,
                          const struct exchange *exchange) {
    enum outcome outcome = exchange->outcome;
    if (outcome == OUTCOME_UNAVAILABLE || outcome == OUTCOME_MISCONFIGURED) {
        pyroscope_window_retry(window, part);
        return true;
    }
    if (outcome == OUTCOME_ACCEPTED) {
        follower->counts[PUSH_PROFILES_ACCEPTED]++;
    } else if (outcome == OUTCOME_TOO_OLD && exchange->oldest_ns + NS_PER_S > start_ns) {
        follower->oldest_ns = MAX(exchange->oldest_ns, start_ns + 1);
    } else if (outcome != OUTCOME_TOO_LARGE || !pyroscope_window_split(window, part)) {
        follower->counts[PUSH_PROFILES_REFUSED]++;
        if (warning_is_due(&follower->next_refusal_line_ns))
            log_warning("the server refused a profile of %s (%" PRIu64 " refused in all): %s",
                        pyroscope_part_service(window, part),
                        follower->counts[PUSH_PROFILES_REFUSED], exchange->problem);
    }
    return false;
}

/* Send the window's next few parts. Returns how many, with the failure to wait for, if any. */
static size_t round_send(struct follower *follower, struct pyroscope_window *window,
                         int64_t start_ns, const struct exchange **ret_failed) {
    struct pyroscope_part parts[PYROSCOPE_REQUESTS_MAX];
    struct exchange *exchanges = follower->exchanges;
    size_t count = 0;
    while (count < follower->concurrency &&
           pyroscope_window_take(window, &parts[count], &exchanges[count].request))
        count++;
    pyroscope_server_send(follower->push->server, exchanges, count, &stopping);

    *ret_failed = NULL;
    for (size_t i = 0; i < count; i++)
        if (outcome_apply(follower, window, start_ns, parts[i], &exchanges[i]) &&
            (!*ret_failed || exchanges[i].retry_after_ns > (*ret_failed)->retry_after_ns))
            *ret_failed = &exchanges[i];
    if (count && !*ret_failed) {
        if (follower->failures > 2)
            log_info("the server answers again, after %u attempts", follower->failures + 1);
        follower->failures = 0;
        follower->concurrency = MIN(follower->concurrency + 1, PYROSCOPE_REQUESTS_MAX);
    }
    return count;
}

static struct pyroscope_window *window_read(const struct push *push, struct reader *reader,
                                            const struct listed_span *span, size_t done) {
    struct selection selection = query_selection(
        push->query, SPAN_ALL_TIME,
        DETAIL_THREADS | DETAIL_STACKS | (push->options->sends_targets ? DETAIL_TARGETS : 0));
    AUTO_COVERAGE coverage = {0};
    struct profile *profile = reader_read_span(reader, span, &selection, &coverage);
    VECTOR_FOREACH(file, &coverage.skipped)
        log_debug("skipped %s: %s", file->name, file_error_text(file->error));
    if (coverage.partial_windows)
        log_warning("window %" PRIu64 " lacks a part that was recorded; sending the rest",
                    span->first_sequence);
    return pyroscope_window_new(profile, (struct span){span->start_ns, span->end_ns}, push->options,
                                done);
}

/* Returns 0 also when it is stopped before the end. */
static int span_send(struct follower *follower, struct reader *reader,
                     const struct listed_span *span, struct push_run *run) {
    const struct push *push = follower->push;
    AUTO(pyroscope_window) *window = NULL;
    if (run->next_sequence != span->first_sequence || span->last_sequence != span->first_sequence)
        run->samples_done = 0;
    run->next_sequence = span->first_sequence;

    while (span->start_ns >= follower->oldest_ns) {
        if (stopping)
            return 0;
        window = window ?: window_read(push, reader, span, run->samples_done);
        const struct exchange *failed;
        if (!round_send(follower, window, span->start_ns, &failed))
            break;
        run->samples_done = pyroscope_window_done(window);
        int r = failed ? checkpoint_save(push->checkpoint) ?: back_off(follower, failed) : 0;
        if (r < 0)
            return r;
    }
    bool too_old = span->start_ns < follower->oldest_ns;
    follower->counts[too_old ? PUSH_WINDOWS_TOO_OLD : PUSH_WINDOWS_SENT] +=
        span->last_sequence - span->first_sequence + 1;
    *run = (struct push_run){.id = run->id, .next_sequence = span->last_sequence + 1};
    return too_old ? 0 : checkpoint_save(push->checkpoint);
}

/* A window's files appear one by one, and a listing can miss those that appear while it runs. So a
 * window that lacks a part, or follows a missing window, waits for a second listing; the newest
 * window waits until its writing must be over. */
static bool span_is_ready(struct follower *follower, const struct listed_span *span,
                          const struct push_run *run, bool newest) {
    bool whole = span->parts == span->recorded_parts;
    if (whole && (span->first_sequence <= run->next_sequence))
        return true;
    if (!whole && newest && llabs(clock_ns(CLOCK_REALTIME) - span->end_ns) < WRITING_NS)
        return false;
    if (table_number(&follower->seen, run->id) > span->first_sequence)
        return true;
    follower->look_again = true;
    return false;
}

/* Runs by their first window's time, and within a run by sequence, whatever the clock did. */
static int span_compare(const void *left, const void *right, void *ranks) {
    const struct listed_span *a = left, *b = right;
    return COMPARE(table_number(ranks, a->run_id), table_number(ranks, b->run_id))
               ?: COMPARE(a->first_sequence, b->first_sequence);
}

/* List the store in the order to send it, and bring the checkpoint's runs up to date with it. */
static size_t spans_list(const struct push *push, struct reader *reader, struct listed_span **ret) {
    struct checkpoint *checkpoint = push->checkpoint;
    size_t count = reader_list(reader, INT64_MIN, INT64_MAX, ret);
    AUTO_TABLE ranks = {0};
    for (size_t i = 0; i < count; i++) {
        struct table_entry *rank = table_insert(&ranks, (*ret)[i].run_id);
        rank->number = rank->number ?: ranks.count;
    }
    if (count)
        qsort_r(*ret, count, sizeof(**ret), span_compare, &ranks);

    int64_t start_ns = reader_extent(reader).end_ns - push->backfill_ns;
    for (size_t i = 0; i < count && checkpoint->is_new; i++)
        if ((*ret)[i].end_ns <= start_ns)
            checkpoint_run(checkpoint, (*ret)[i].run_id)->next_sequence =
                (*ret)[i].last_sequence + 1;
    checkpoint->is_new = false;

    for (size_t i = checkpoint->runs.count;
         i-- > 0 && checkpoint->runs.count > ranks.count + RUNS_KEPT;)
        if (!table_find(&ranks, checkpoint->runs.items[i].id))
            checkpoint->runs.items[i] = checkpoint->runs.items[--checkpoint->runs.count];
    return count;
}

static int store_open_failed(struct follower *follower, int error) {
    const char *directory = follower->push->directory;
    if (error == -EACCES)
        return log_refusal(error, "cannot read %s: permission denied (join the group \"lookback\")",
                           directory);
    if (error != -ENOENT && error != -ENODATA)
        return log_errno(error, "cannot read %s", directory);
    if (follower->push->once)
        return log_refusal(error, "there is no store at %s (choose with --dir)", directory);
    if (!follower->store_missed)
        log_warning("there is no store at %s; waiting for one", directory);
    follower->store_missed = true;
    return 0;
}

static int store_send(struct follower *follower) {
    const struct push *push = follower->push;
    follower->look_again = false;
    AUTO(reader) *reader = reader_new();
    int r = reader_add_directory(reader, push->directory);
    if (r < 0)
        return store_open_failed(follower, r);

    AUTO_FREE struct listed_span *spans = NULL;
    size_t count = spans_list(push, reader, &spans);
    uint64_t too_old = follower->counts[PUSH_WINDOWS_TOO_OLD];
    bool held = false; /* the run's later windows wait behind one that is not ready */
    for (size_t i = 0; i < count && r == 0 && !stopping; i++) {
        held &= i && spans[i - 1].run_id == spans[i].run_id;
        struct push_run *run = checkpoint_run(push->checkpoint, spans[i].run_id);
        if (held || spans[i].last_sequence < run->next_sequence)
            continue;
        held = !span_is_ready(follower, &spans[i], run, i + 1 == count);
        r = held ? 0 : span_send(follower, reader, &spans[i], run);
    }
    for (size_t i = 0; i < count; i++)
        table_insert(&follower->seen, spans[i].run_id)->number = spans[i].last_sequence + 1;

    too_old = follower->counts[PUSH_WINDOWS_TOO_OLD] - too_old;
    if (too_old)
        log_warning("passed %" PRIu64 " windows that are older than the server accepts", too_old);
    /* The server's limit, or its clock, may change. */
    follower->oldest_ns = 0;
    return r;
}

int push_follow(const struct push *push) {
    struct sigaction action = {.sa_handler = stop};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);

    uint64_t before[PUSH_COUNT_COUNT], *counts = push->checkpoint->counts;
    memcpy(before, counts, sizeof(before));
    CLEANUP(follower_clear)
    struct follower follower = {.push = push, .counts = counts, .concurrency = 1};
    int r;
    while ((r = store_send(&follower)) == 0 && !stopping && (!push->once || follower.look_again))
        sleep_unless_stopping(follower.look_again ? 0 : push->interval_ns);

    if (push->checkpoint->is_new)
        return r;
    log_info("windows: %" PRIu64 " sent, %" PRIu64 " too old; profiles: %" PRIu64
             " accepted, %" PRIu64 " refused",
             counts[PUSH_WINDOWS_SENT] - before[PUSH_WINDOWS_SENT],
             counts[PUSH_WINDOWS_TOO_OLD] - before[PUSH_WINDOWS_TOO_OLD],
             counts[PUSH_PROFILES_ACCEPTED] - before[PUSH_PROFILES_ACCEPTED],
             counts[PUSH_PROFILES_REFUSED] - before[PUSH_PROFILES_REFUSED]);
    return checkpoint_save(push->checkpoint) ?: r;
}
