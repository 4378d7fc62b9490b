/* Maps the hashes in counts to the stacks, threads and targets that they stand for. The kernel
 * sends each once, and unused ones expire. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "capture/capture.h"
#include "capture/expiry.h"

struct raw_stack {
    struct expiry expiry;
    uint64_t process;
    uint64_t released; /* the drain that released it; 0 if none has since the kernel last sent it */
    uint16_t depth;
    uint16_t end;      /* enum walk_end */
    bool held;         /* a raw sample or a sleeper refers to it */
    uint64_t frames[]; /* leaf first */
};

struct raw_thread {
    struct expiry expiry;
    struct thread_labels labels;
    struct process_origin origin;
    bool counted; /* a count or a sweep has referred to it */
    char cgroup[];
};

struct raw_target {
    struct expiry expiry;
    struct target target;
    char path[];
};

typedef VECTOR(uint64_t) hash_list;

struct dictionary {
    struct capture *capture;
    const struct window_clock *clock;
    struct table stacks, threads, targets;
    hash_list merged;   /* threads to drop, oldest first */
    hash_list released; /* stacks to drop, likewise */
    uint64_t drains;
    size_t stack_bytes_added;              /* since the last drain began */
    size_t merged_before, released_before; /* how many there were then */
};

void dictionary_add_stack(struct dictionary *dictionary, const struct stack_event *event);
void dictionary_add_thread(struct dictionary *dictionary, const struct thread_event *event,
                           const char *cgroup);

void dictionary_add_target(struct dictionary *dictionary, const struct target_event *event,
                           const char *path);

/* Add a synthetic thread, and return its hash. */
uint64_t dictionary_add_labels(struct dictionary *dictionary, const struct thread_labels *labels,
                               const struct process_origin *origin, const char *cgroup);

/* NULL if the event was lost. Borrowed until a drain or a window ends. */
const struct raw_stack *dictionary_stack(struct dictionary *dictionary, uint64_t hash);
const struct raw_thread *dictionary_thread(struct dictionary *dictionary, uint64_t hash);
const struct raw_target *dictionary_target(struct dictionary *dictionary, uint64_t hash);

/* For a thread that has ended: the hash of a synthetic thread without a tid, which stands for all
 * such threads of a process that had lasted when the thread started. For any other it has no pid
 * either, and stands for all of that command, user, cgroup and lasting ancestor. The original is
 * dropped early. */
uint64_t dictionary_merge_thread(struct dictionary *dictionary, uint64_t hash, int64_t started_ns);
/* Keeps a merged thread from being dropped early. */
void dictionary_note_counted(struct dictionary *dictionary, uint64_t hash);

/* A released stack, one that was replaced by a shorter one, is dropped early unless it is also
 * held. */
void dictionary_release_stack(struct dictionary *dictionary, uint64_t hash);
void dictionary_hold_stack(struct dictionary *dictionary, uint64_t hash);

/* Call around each drain. What is merged or released during one may still have counts in the other
 * count map, so it is dropped at the end of the next. */
void dictionary_begin_drain(struct dictionary *dictionary);
void dictionary_end_drain(struct dictionary *dictionary);

/* Call after each window has finished. */
void dictionary_expire(struct dictionary *dictionary);
void dictionary_clear(struct dictionary *dictionary);
