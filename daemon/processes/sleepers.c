#include "processes/sleepers.h"

#include <errno.h>

#include "base/backoff.h"
#include "base/table.h"
#include "base/vector.h"
#include "processes/child.h"

/* A child that has made progress by its deadline is followed by another. A process on which one
 * has made none is left alone for a while, so that the others get their turn. */
#define DEADLINE_NS (400 * NS_PER_MS)
#define BACKOFF_FIRST_NS (5 * NS_PER_S)
#define BACKOFF_MAX_NS (64 * BACKOFF_FIRST_NS)

/* Walks of one stack, each of which may have come upon a new file. */
#define ATTEMPTS_MAX 12

struct sleep {
    struct sleeper sleeper;
    struct sleep_result result;
    uint64_t wanted_in; /* the open window when it was last asked for */
    uint32_t pid;
    uint8_t attempts;
    bool queued;
    bool lacked_table;
    bool may_have_owner;
};

struct sleepers {
    sd_event *event;
    struct capture *capture;
    const struct window_clock *clock;
    void (*read)(void *context);
    void *context;

    struct table by_id;
    struct table backoffs;    /* by pid */
    VECTOR(uint64_t) queue;   /* ids to read */
    VECTOR(uint64_t) stalled; /* ids to read when tables arrive */
    VECTOR(struct sleeper) batch;
    struct child *child; /* reads the batch */
    uint64_t abandoned;
};

struct sleepers *sleepers_new(sd_event *event, struct capture *capture,
                              const struct window_clock *clock, void (*read)(void *context),
                              void *context) {
    struct sleepers *sleepers = NEW(struct sleepers);
    *sleepers = (struct sleepers){
        .event = event, .capture = capture, .clock = clock, .read = read, .context = context};
    return sleepers;
}

void sleepers_free(struct sleepers *sleepers) {
    if (!sleepers)
        return;
    child_free(sleepers->child);
    table_free_values(&sleepers->by_id);
    table_free_values(&sleepers->backoffs);
    VECTOR_FREE(&sleepers->queue);
    VECTOR_FREE(&sleepers->stalled);
    VECTOR_FREE(&sleepers->batch);
    free(sleepers);
}

static void enqueue(struct sleepers *sleepers, uint64_t id) {
    struct sleep *sleep = table_pointer(&sleepers->by_id, id);
    if (!sleep || sleep->queued)
        return;
    sleep->queued = true;
    VECTOR_PUSH(&sleepers->queue, id);
}

void sleepers_want(struct sleepers *sleepers, const struct sweep_row *row) {
    uint64_t id = sleep_id(row->totals.tid, row->switches);
    struct sleep *sleep = table_pointer(&sleepers->by_id, id);
    if (!sleep) {
        sleep = table_insert(&sleepers->by_id, id)->pointer = NEW(struct sleep);
        sleep->result.user_stack = HASH_SKIPPED;
    }
    /* An id can repeat when a tid is reused, or when a thread that calls exec takes the leader's.
     */
    if (sleep->sleeper.task.address && sleep->sleeper.task.address != row->task.address)
        sleep->result = (struct sleep_result){.user_stack = HASH_SKIPPED};
    sleep->sleeper = (struct sleeper){row->task, row->registers, row->switches};
    sleep->pid = row->pid;
    /* Walk a truncated stack again once a window: only a walk makes the kernel announce the file
     * again, or shows that its table has arrived. */
    bool may_improve = sleep->lacked_table && sleep->wanted_in != sleepers->clock->open;
    sleep->wanted_in = sleepers->clock->open;
    /* While this thread sleeps on, a mutex can change hands, and a request become too old. */
    bool may_change = row->wait.flags & WAIT_MUTEX || sleep->may_have_owner ||
                      sleep->result.target & TARGET_AWAITED;
    if (sleep->result.user_stack == HASH_SKIPPED || may_change || may_improve)
        enqueue(sleepers, id);
}

void sleepers_answer(struct sleepers *sleepers, const struct sleeper_event *event,
                     uint32_t owner_tid) {
    uint64_t id = sleep_id(event->tid, event->switches);
    struct table_entry *entry = table_insert(&sleepers->by_id, id);
    if (!entry->pointer) /* the thread woke before the sweep's row was read */
        entry->pointer = NEW(struct sleep);
    else if (event->user_stack == HASH_SKIPPED)
        return;
    struct sleep *sleep = entry->pointer;
    sleep->result = (struct sleep_result){event->user_stack, event->target, owner_tid};
    sleep->may_have_owner |= owner_tid != 0;
    sleep->wanted_in = sleepers->clock->open;
    sleep->lacked_table = event->end == WALK_TABLE_PENDING || event->end == WALK_NO_TABLE;
    if (event->end == WALK_TABLE_PENDING && sleep->attempts < ATTEMPTS_MAX) {
        sleep->attempts++;
        VECTOR_PUSH(&sleepers->stalled, id);
    }
}

void sleepers_expect_owner(struct sleepers *sleepers, uint64_t id) {
    struct sleep *sleep = table_pointer(&sleepers->by_id, id);
    if (sleep)
        sleep->may_have_owner = true;
}

void sleepers_repeat(struct sleepers *sleepers, uint32_t pid) {
    TABLE_FOREACH(entry, &sleepers->by_id)
        if (((struct sleep *)entry->pointer)->pid == pid)
            VECTOR_PUSH(&sleepers->stalled, entry->key);
}

static int read_batch(void *context) {
    struct sleepers *sleepers = context;
    struct capture_fds fds = capture_fds(sleepers->capture);
    return capture_read_sleepers(&fds, sleepers->batch.items, sleepers->batch.count);
}

static uint64_t batch_id(const struct sleepers *sleepers, size_t index) {
    const struct sleeper *sleeper = &sleepers->batch.items[index];
    return sleep_id(sleeper->task.tid, sleeper->switches);
}

static void back_off_process(struct sleepers *sleepers, uint64_t id) {
    const struct sleep *sleep = table_pointer(&sleepers->by_id, id);
    if (!sleep)
        return;
    struct table_entry *entry = table_insert(&sleepers->backoffs, sleep->pid);
    entry->pointer = entry->pointer ?: NEW(struct backoff);
    backoff_fail(entry->pointer, BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
    sleepers->abandoned++;
}

static void on_batch_ended(void *context, int result) {
    struct sleepers *sleepers = context;
    child_free(MOVE(sleepers->child));
    size_t done = capture_take_sleepers_done(sleepers->capture);
    if (result == -ETIME) {
        if (done == 0)
            back_off_process(sleepers, batch_id(sleepers, 0));
        for (size_t i = done; i < sleepers->batch.count; i++)
            enqueue(sleepers, batch_id(sleepers, i));
    }
    VECTOR_FREE(&sleepers->batch);
    sleepers->read(sleepers->context);
}

void sleepers_read(struct sleepers *sleepers, bool tables_arrived) {
    if (tables_arrived) {
        VECTOR_FOREACH(id, &sleepers->stalled)
            enqueue(sleepers, *id);
        VECTOR_FREE(&sleepers->stalled);
    }
    if (sleepers->child)
        return;

    int64_t now = clock_ns(CLOCK_MONOTONIC);
    VECTOR_FOREACH(id, &sleepers->queue) {
        struct sleep *sleep = table_pointer(&sleepers->by_id, *id);
        if (!sleep)
            continue;
        sleep->queued = false;
        const struct backoff *backoff = table_pointer(&sleepers->backoffs, sleep->pid);
        if (!backoff || backoff->until_ns <= now)
            VECTOR_PUSH(&sleepers->batch, sleep->sleeper);
    }
    VECTOR_FREE(&sleepers->queue);

    struct capture_fds fds = capture_fds(sleepers->capture);
    struct child_options options = {
        .run = read_batch,
        .ended = on_batch_ended,
        .context = sleepers,
        .kept_fds = (int[]){fds.walk_sleeper, fds.memory_copy},
        .kept_count = 2,
        .deadline_ns = DEADLINE_NS,
    };
    /* Without a child the stacks stay unread, and the next sweep asks again. */
    if (sleepers->batch.count && child_start(sleepers->event, &options, &sleepers->child) < 0)
        VECTOR_FREE(&sleepers->batch);
}

bool sleepers_busy(const struct sleepers *sleepers) {
    return sleepers->child || sleepers->queue.count || sleepers->stalled.count;
}

struct sleep_result sleepers_result(struct sleepers *sleepers, uint64_t id) {
    const struct sleep *sleep = table_pointer(&sleepers->by_id, id);
    return sleep ? sleep->result : (struct sleep_result){.user_stack = HASH_SKIPPED};
}

/* The sweep that ends a window asks again for every thread that still sleeps, so a sleep that the
 * last finished window did not ask for is over. */
static bool keep_sleep(struct table_entry *entry, void *context) {
    const struct sleepers *sleepers = context;
    return ((struct sleep *)entry->pointer)->wanted_in >= sleepers->clock->finished;
}

static bool keep_backoff(struct table_entry *entry, void *now_ns) {
    const struct backoff *backoff = entry->pointer;
    return *(int64_t *)now_ns < backoff->until_ns + BACKOFF_MAX_NS;
}

void sleepers_expire(struct sleepers *sleepers) {
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    table_retain(&sleepers->by_id, keep_sleep, sleepers, free);
    table_retain(&sleepers->backoffs, keep_backoff, &now, free);
}

uint64_t sleepers_abandoned(const struct sleepers *sleepers) {
    return sleepers->abandoned;
}
