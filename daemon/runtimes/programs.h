/* What each process runs, beyond the 15 bytes that the kernel keeps: its whole name, and its
 * script. They come with its exec. For a process that is older than the recording, or that may have
 * rewritten its title, a child reads the command line. Nothing is kept for a process that has
 * neither. */
#pragma once

#include "base/table.h"
#include "capture/capture.h"
#include "capture/expiry.h"
#include "processes/errands.h"

struct known_programs {
    const struct window_clock *clock;
    struct errands *errands;
    struct table by_process;
};

/* It must not move afterwards. `settled` is called from the event loop when some have been read. */
void programs_start(struct known_programs *programs, sd_event *event,
                    const struct window_clock *clock, void (*settled)(void *context),
                    void *context);
void programs_clear(struct known_programs *programs);

void programs_note_exec(struct known_programs *programs, const struct exec_event *event);
/* For a process that a sweep has found. Queues an errand if there is more to know. */
void programs_note_living(struct known_programs *programs, const struct thread_labels *labels,
                          const struct process_origin *origin);

/* Each is empty if there is none, and is borrowed until the event loop next runs. */
struct program_labels {
    const char *name;
    const char *script;
    const char *application; /* from its title */
} programs_find(struct known_programs *programs, const struct thread_labels *labels,
                const struct process_origin *origin);

/* Call after each window has finished. */
void programs_expire(struct known_programs *programs);
