/* Makes the processes of a recording ready: their files indexed, and their uprobes attached. Those
 * that already run are ready before it begins, and a command's before they run their code. */
#pragma once

#include "base/event.h"
#include "base/table.h"
#include "probes/uprobes.h"
#include "record/recorder.h"

/* Set the members up to `context`, and `recorder` as soon as there is one. */
struct processes {
    struct capture *capture;
    struct uprobes *uprobes; /* NULL if none are wanted */
    bool of_host;
    void (*ready)(void *context, pid_t pid); /* with 0 for those that ran at the start */
    void *context;

    struct recorder *recorder;
    struct table known; /* by pid */
    VECTOR(struct waiter {
        pid_t pid;
        int64_t deadline_ns;
    }) waiters;
    struct timer timer;
    bool is_probing;
    uint64_t probed_late; /* processes that ran before they had their uprobes */
};

int processes_start(struct processes *processes, sd_event *event);
void processes_clear(struct processes *processes);

/* As the recorder reports them. */
void processes_note_found(struct processes *processes, pid_t pid, const struct task_handle *task);
void processes_note_code(struct processes *processes, const struct new_code_event *event);
void processes_note_end(struct processes *processes, pid_t pid);

/* Call `ready` for a process that is being held, or for 0, as soon as it is. */
void processes_await(struct processes *processes, pid_t pid);

/* Detach from them all. */
void processes_stop(struct processes *processes);
