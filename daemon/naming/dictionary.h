/* The stacks and threads that counts name by their hash. The kernel sends each once; one that goes
 * unused is dropped, and the kernel told to send it again. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "capture/capture.h"
#include "capture/expiry.h"

struct raw_stack {
    struct expiry expiry;
    uint64_t process;
    uint64_t released; /* the drain in which, unless the kernel has sent it since; or 0 */
    uint16_t depth;
    uint16_t end;      /* enum walk_end */
    bool held;         /* a row or a sleeper has it */
    uint64_t frames[]; /* leaf first */
};

struct raw_thread {
    struct expiry expiry;
    struct thread_labels labels;
    bool counted; /* a count or a sweep has named it */
    char cgroup[];
};

typedef VECTOR(uint64_t) hash_list;

struct dictionary {
    struct capture *capture;
    const struct window_clock *clock;
    struct table stacks, threads;
    hash_list pooled;   /* threads to drop, oldest first */
    hash_list released; /* stacks to drop, likewise */
    uint64_t drains;
    size_t stack_bytes_added;              /* since the last drain began */
    size_t pooled_before, released_before; /* how many there were then */
};

void dictionary_add_stack(struct dictionary *dictionary, const struct stack_event *event);
void dictionary_add_thread(struct dictionary *dictionary, const struct thread_event *event,
                           const char *cgroup);

/* Labels that the daemon has made up; returns their hash. */
uint64_t dictionary_add_labels(struct dictionary *dictionary, const struct thread_labels *labels,
                               const char *cgroup);

/* NULL if the event was lost. Borrowed until a drain or a window ends. */
const struct raw_stack *dictionary_stack(struct dictionary *dictionary, uint64_t hash);
const struct raw_thread *dictionary_thread(struct dictionary *dictionary, uint64_t hash);

/* For a thread that has ended: the hash of one without a pid or a name, which stands for all of
 * that command, user and cgroup. */
uint64_t dictionary_pool_thread(struct dictionary *dictionary, uint64_t hash);
/* Keeps a pooled thread from being dropped early. */
void dictionary_note_counted(struct dictionary *dictionary, uint64_t hash);

/* A stack that a count has named and no row has kept is dropped early, unless it is held. */
void dictionary_release_stack(struct dictionary *dictionary, uint64_t hash);
void dictionary_hold_stack(struct dictionary *dictionary, uint64_t hash);

/* Call around each drain. What is pooled or released during one may have counts in the other map,
 * so it is dropped at the end of the next. */
void dictionary_begin_drain(struct dictionary *dictionary);
void dictionary_end_drain(struct dictionary *dictionary);

/* Call after each window has finished. */
void dictionary_expire(struct dictionary *dictionary);
void dictionary_clear(struct dictionary *dictionary);
