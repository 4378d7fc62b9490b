/* Threads that did one thing: who they were, and the stack that is typical of them. */
#pragma once

#include "client/analysis/waits/excerpt.h"
#include "client/render/json.h"

/* All zeroes is an empty one. */
struct crowd {
    struct table threads, stacks; /* weights, by the profile's index */
    uint64_t total;
};

void crowd_add(struct crowd *crowd, uint32_t thread, uint32_t stack, uint64_t weight);
void crowd_clear(struct crowd *crowd);
#define AUTO_CROWD CLEANUP(crowd_clear) struct crowd

/* Adds `threads`, heaviest first. */
void json_add_threads(struct json_object *object, const struct profile *profile,
                      const struct crowd *crowd);

/* Adds `stack`, the heaviest, and `frames`, as much of its excerpt as most of the crowd shares. */
void json_add_place(struct json_object *object, struct excerpts *excerpts,
                    const struct crowd *crowd, bool with_kernel);

/* The same for a crowd that was running or waiting as in `sample`.
 */
void json_add_whereabouts(struct json_object *object, struct excerpts *excerpts,
                          const struct crowd *crowd, const struct sample *sample);

/* Adds pid, tid, comm and name. */
void json_add_thread(struct json_object *object, const struct profile *profile, uint32_t thread);

/* Adds `stack`: frames as in folded text, but leaf first. */
void json_add_stack(struct json_object *object, const struct profile *profile, uint32_t stack);

/* Adds KEY, in ISO 8601, and KEY_ns. */
void json_add_moment(struct json_object *object, const char *key, int64_t ns);

/* Helpers for tables of weights. */

static inline void weights_add(struct table *weights, uint64_t key, uint64_t weight) {
    if (weight)
        table_insert(weights, key)->number += weight;
}

/* The key with the greatest weight, and the lowest of equals; 0 if there is none. */
uint64_t weights_heaviest(const struct table *weights);

/* All `weights->count` entries, heaviest first. The caller frees them. */
struct table_entry *weights_sorted(const struct table *weights);
