/* Shortens the stacks of a process that is over its share. */
#include <string.h>

#include "record/internal.h"

static struct frame_list frames_of(const struct raw_stack *stack) {
    return stack ? (struct frame_list){stack->frames, stack->depth} : (struct frame_list){0};
}

static uint64_t add_shortened(struct dictionary *dictionary, const struct raw_stack *whole,
                              struct frame_list shortened) {
    struct stack_event event;
    event.depth = shortened.depth;
    event.process = whole->process;
    /* If its root is omitted, nothing shows whether the walk reached it. */
    event.end = shortened.frames[shortened.depth - 1] == FRAME_OMITTED ? WALK_SKIPPED : whole->end;
    event.hash = hash_mix(event.process, event.end);
    for (size_t i = 0; i < shortened.depth; i++)
        event.hash = hash_mix(event.hash, event.frames[i] = shortened.frames[i]);
    event.hash = hash_finish(event.hash);
    dictionary_add_stack(dictionary, &event);
    return event.hash;
}

/* A process that keeps renaming itself must not get a new synthetic thread each time, so `comm` is
 * the one that its share began with. */
static uint64_t add_omitted_thread(struct dictionary *dictionary, const struct raw_thread *thread,
                                   const char comm[COMM_BYTES]) {
    struct thread_labels labels = thread->labels;
    labels.tid = 0;
    strncpy(labels.name, MARKER_OMITTED, COMM_BYTES);
    memcpy(labels.comm, comm, COMM_BYTES);
    return dictionary_add_labels(dictionary, &labels, &thread->origin, thread->cgroup);
}

void shorten_to_share(struct recorder *recorder, struct thread_stacks *stacks, enum stack_use use) {
    struct dictionary *dictionary = &recorder->dictionary;
    const struct raw_thread *thread = dictionary_thread(dictionary, stacks->thread);
    const struct raw_stack *user = dictionary_stack(dictionary, stacks->user_stack);
    if (thread) {
        struct share_request request = {
            .labels = &thread->labels,
            .thread = use == STACK_OF_SLEEPER ? 0 : stacks->thread,
            .for_wait = use != STACK_OF_SAMPLE,
            .user = frames_of(user),
            .kernel = frames_of(dictionary_stack(dictionary, stacks->kernel_stack)),
        };
        enum shortening detail = shares_charge(recorder->shares, &request);
        uint64_t buffer[SHORTENED_FRAMES_MAX];
        struct frame_list shortened = frames_shorten(request.user, detail, buffer);
        if (user && shortened.frames == buffer) {
            dictionary_release_stack(dictionary, stacks->user_stack);
            stacks->user_stack = add_shortened(dictionary, user, shortened);
        }
        if (detail == KEEP_NONE && request.thread)
            stacks->thread =
                add_omitted_thread(dictionary, thread, shares_comm(recorder->shares, &request));
    }
    dictionary_hold_stack(dictionary, stacks->user_stack);
}
