/* The user stacks and targets of waits in progress. Each is read once, by a child with a deadline,
 * and kept for as long as the thread does not run. */
#pragma once

#include <systemd/sd-event.h>

#include "capture/capture.h"
#include "capture/expiry.h"

struct sleepers;

struct sleep_result {
    uint64_t user_stack; /* HASH_SKIPPED if it was not read */
    uint64_t target;     /* as in a count's key */
    uint32_t owner_tid;
};

/* Identifies one period that one thread spends off the CPU. Never 0. */
static inline uint64_t sleep_id(uint32_t tid, uint64_t switches) {
    return switches << 22 | tid;
}

/* `read` is called from the event loop each time that a child has ended. Its events are in the
 * ring by then. */
struct sleepers *sleepers_new(sd_event *event, struct capture *capture,
                              const struct window_clock *clock, void (*read)(void *context),
                              void *context);
void sleepers_free(struct sleepers *sleepers);

/* Ask for the stack of a thread that a sweep found waiting. */
void sleepers_want(struct sleepers *sleepers, const struct sweep_row *row);

/* `owner_tid` is the event's owner as the host knows it. */
void sleepers_answer(struct sleepers *sleepers, const struct sleeper_event *event,
                     uint32_t owner_tid);

/* Read a sleep again at each sweep: it is for a lock, which may have been between two owners. */
void sleepers_expect_owner(struct sleepers *sleepers, uint64_t id);

/* Have a process's stacks walked again, as if they had met a file without its table. */
void sleepers_repeat(struct sleepers *sleepers, uint32_t pid);

/* Start reading what is wanted, unless a child is running. A walk that met a file without its
 * table is repeated if `tables_arrived`. */
void sleepers_read(struct sleepers *sleepers, bool tables_arrived);

/* Whether any stack that was asked for may yet arrive or improve. */
bool sleepers_busy(const struct sleepers *sleepers);

struct sleep_result sleepers_result(struct sleepers *sleepers, uint64_t id);

/* Call after each window has finished. */
void sleepers_expire(struct sleepers *sleepers);

/* How often a process kept its reader past the deadline. */
uint64_t sleepers_abandoned(const struct sleepers *sleepers);
