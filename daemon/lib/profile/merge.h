/* The steps of profile_merge(), for callers whose samples are not in a profile. An entry of the
 * source profile is copied when the first sample that is kept refers to it. */
#pragma once

#include "base/table.h"
#include "profile/selection.h"
#include "profile/times.h"

typedef VECTOR(uint32_t) index_map;

/* What a merge works out for each stack of a source, which any thread can do ahead of it. All
 * zeroes is an empty one. */
struct stack_keys {
    /* Hashes of all that the merge keeps; empty if it has no use for them. Most stacks of a source
     * were in the one before, and hashing them all costs a fraction of looking up their frames. */
    VECTOR(uint64_t) strings, modules, frames, stacks;
    uint32_t *defects; /* if the selection has hooks */
};

/* Keys can be compared if they were made for one selection. */
void stack_keys_make(struct stack_keys *keys, const struct profile *source,
                     const struct selection *selection);
void stack_keys_clear(struct stack_keys *keys);

/* A hash of a label set that is the same in every source. */
uint64_t label_set_key(const struct profile *source, uint32_t labels);

struct merge {
    struct profile *into;
    const struct selection *selection;

    const struct profile *from;
    /* By the source's index: the index in `into`, or 0 if it is not known yet. */
    index_map strings, modules, frames, stacks, threads, wakers, label_sets;
    /* Bits for the regular expressions that match, by the source's stack and frame, and by name
     * in `into`, which lasts from one source to the next. */
    VECTOR(uint64_t) stack_matches, frame_matches, name_matches;
    index_map path;

    /* For the selection's hooks. */
    VECTOR(bool) kept;            /* by the source's thread */
    index_map defect_stacks;      /* by the source's defects: a stack of `into` */
    struct table leaves;          /* by a stack's key: a stack of `into` without the callers */
    struct source_stacks pending; /* not yet visited */

    /* The source's keys, or NULL. By key, what earlier sources have added to `into`: all frames
     * and label sets, and the stacks that were copied recently. */
    const struct stack_keys *source_keys;
    const uint64_t *keys; /* of its stacks */
    struct table copied_frames, copied_label_sets;
    VECTOR(struct copied_stack {
        uint64_t key;
        uint32_t stack;
    } __attribute__((packed))) copied;
};

struct merge merge_make(struct profile *into, const struct selection *selection);
void merge_clear(struct merge *merge);
#define AUTO_MERGE CLEANUP(merge_clear) struct merge

/* Switch to another source. Only its strings, modules, frames, stacks, threads and label sets
 * are read. It may gain label sets, and their strings, while it is the source. */
void merge_from(struct merge *merge, const struct profile *from);

/* Skip copying those stacks of the present source that an earlier one had. Borrows the keys. A
 * selection with hooks needs this for each source, and merge_flush() after its last sample. */
void merge_use_keys(struct merge *merge, const struct stack_keys *keys);
void merge_flush(struct merge *merge);

/* Whether the source's stacks are needed at all. */
bool selection_needs_stacks(const struct selection *selection);

/* False if the selection refuses it. Otherwise it now names entries of `into`, its span aside. */
bool merge_sample(struct merge *merge, struct sample *sample);
bool merge_counters(struct merge *merge, struct thread_counters *counters);

/* Add to `into` the samples that the selection keeps, and overwrite the array. `spans` has, for
 * each of the source's, the one in `into` or SPAN_LEFT_OUT. */
void merge_samples(struct merge *merge, struct sample *samples, size_t count,
                   const uint32_t *spans);
