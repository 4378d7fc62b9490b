/* The stacks and threads that counts name by their hash. The kernel sends each once; one that goes
 * unused is dropped, and the kernel told to send it again. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "capture/capture.h"

/* How far the windows have come, by their sequence numbers. */
struct aging {
    uint64_t open;     /* the window being counted */
    uint64_t finished; /* the last that was named: no earlier counts exist */
};

/* An entry goes in two steps, since counts that name it may exist until the window that was open
 * when it was retired has finished. */
struct age {
    uint64_t used;    /* the open window when it was last looked up */
    uint64_t retired; /* the open window when the kernel was told to forget it, plus 1; or 0 */
};

enum age_step {
    AGE_KEEP,
    AGE_RETIRE,
    AGE_FREE,
};

enum age_step age_advance(struct age *age, const struct aging *aging, uint64_t idle_windows);

static inline void age_touch(struct age *age, const struct aging *aging) {
    *age = (struct age){.used = aging->open};
}

struct raw_stack {
    struct age age;
    uint64_t process;
    uint64_t released; /* the drain in which, unless the kernel has sent it since; or 0 */
    uint16_t depth;
    uint16_t end;      /* enum walk_end */
    bool held;         /* a row or a sleeper has it */
    uint64_t frames[]; /* leaf first */
};

struct raw_thread {
    struct age age;
    struct thread_labels labels;
    bool counted; /* a count or a sweep has named it */
    char cgroup[];
};

typedef VECTOR(uint64_t) hash_list;

struct catalog {
    struct capture *capture;
    const struct aging *aging;
    struct table stacks, threads;
    hash_list pooled;   /* threads to drop, oldest first */
    hash_list released; /* stacks to drop, likewise */
    uint64_t drains;
    size_t stack_bytes_added;              /* since the last drain began */
    size_t pooled_before, released_before; /* how many there were then */
};

void catalog_add_stack(struct catalog *catalog, const struct stack_event *event);
void catalog_add_thread(struct catalog *catalog, const struct thread_event *event,
                        const char *cgroup);

/* Labels that the daemon has made up; returns their hash. */
uint64_t catalog_add_labels(struct catalog *catalog, const struct thread_labels *labels,
                            const char *cgroup);

/* NULL if the event was lost. Borrowed until a drain or a window ends. */
const struct raw_stack *catalog_stack(struct catalog *catalog, uint64_t hash);
const struct raw_thread *catalog_thread(struct catalog *catalog, uint64_t hash);

/* For a thread that has ended: the hash of one without a pid or a name, which stands for all of
 * that command, user and cgroup. */
uint64_t catalog_pool_thread(struct catalog *catalog, uint64_t hash);
/* Keeps a pooled thread from being dropped early. */
void catalog_note_counted(struct catalog *catalog, uint64_t hash);

/* A stack that a count has named and no row has kept is dropped early, unless it is held. */
void catalog_release_stack(struct catalog *catalog, uint64_t hash);
void catalog_hold_stack(struct catalog *catalog, uint64_t hash);

/* Call around each drain. What is pooled or released during one may have counts in the other map,
 * so it is dropped at the end of the next. */
void catalog_begin_drain(struct catalog *catalog);
void catalog_end_drain(struct catalog *catalog);

/* Call after each window has finished. */
void catalog_forget_old(struct catalog *catalog);
void catalog_clear(struct catalog *catalog);
