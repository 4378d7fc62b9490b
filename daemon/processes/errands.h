/* A queue of small jobs that can block, each with an answer of a fixed size. One child at a time
 * does many of them. A job on which it hangs gets no answer, and the others go to the next. */
#pragma once

#include "processes/child.h"

struct errands;

struct errands_options {
    size_t size;         /* of a job, which has room for its answer */
    int64_t deadline_ns; /* of one child */
    /* In the child: fill in the answer. */
    void (*run)(void *job);
    /* From the event loop: for each job, with or without its answer; and after each child. */
    void (*answered)(void *context, const void *job);
    void *context;
    void (*settled)(void *settled_context);
    void *settled_context;
};

struct errands *errands_new(sd_event *event, const struct errands_options *options);
void errands_free(struct errands *errands);

void errands_add(struct errands *errands, const void *job);
/* Start on what has been added, unless a child is running. */
void errands_start(struct errands *errands);
bool errands_busy(const struct errands *errands);
