/* What every thread did during some minutes, window by window, whatever the selection was. */
#pragma once

#include "client/analysis/waits/breakdown.h"
#include "client/query/answer.h"

typedef VECTOR(const struct sample *) sample_list;

struct scene {
    struct span range;
    struct profile *profile;
    struct excerpts excerpts;
    sample_list samples; /* by tid, then by span */
    struct table firsts; /* by tid: its first position in `samples`, from 1 */
};

/* Returns 0, or a logged error that a command can return. */
int scene_read(const struct answer *answer, const struct query *query, struct span range,
               struct scene **ret);
void scene_free(struct scene *scene);
DEFINE_AUTO(scene)

static inline const struct thread *scene_thread(const struct scene *scene, uint32_t thread) {
    return &scene->profile->threads.items[thread];
}

/* A thread's samples, in order of time. The list is borrowed. */
sample_list scene_samples(const struct scene *scene, uint32_t tid);

/* The sample in which its wait ended, which has the waker: itself, or for the early part of a long
 * wait a later one. NULL if the end is not in the scene. */
const struct sample *scene_ending(const struct scene *scene, const struct sample *sample);

/* The part of its window that the sample can have been in, which is exact for a single wait. */
struct span scene_extent(const struct scene *scene, const struct sample *sample);

/* Add `cpus`: what the processors did in the windows where these samples waited for one. */
void json_add_cpus(struct json_object *object, const struct scene *scene, const sample_list *waits);
