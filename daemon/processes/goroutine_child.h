/* The child that reads goroutines, one process at a time. It stays for many readings, since a fork
 * costs more than one. For the event loop's thread alone. */
#pragma once

#include "base/event.h"
#include "processes/child.h"
#include "processes/goroutine_reader.h"

struct goroutine_child {
    sd_event *event;
    struct capture *capture;
    /* Called from the event loop, with the child's CPU time. The reading is NULL if the child hung
     * or died, and is otherwise valid until the next is prepared. */
    void (*done)(void *context, const struct goroutine_reading *reading, int64_t cost_ns);
    void *context;

    struct shared_reading *shared;
    struct child *child;
    int sockets[2];           /* ours and the child's */
    sd_event_source *answers; /* owns ours */
    struct timer deadline;
    int64_t started_ns;
    bool is_reading;
};

/* Set the first four members, and leave the rest zero. It must not move afterwards. */
int goroutine_child_init(struct goroutine_child *child);
void goroutine_child_clear(struct goroutine_child *child);

/* A reading to fill in and then start; NULL if there can be no child now. */
struct goroutine_reading *goroutine_child_prepare(struct goroutine_child *child);
void goroutine_child_start(struct goroutine_child *child);
