#include "record/shorten.h"

#include <string.h>

#include "profile/profile.h"

static struct frame_list frames_of(const struct raw_stack *stack) {
    return stack ? (struct frame_list){stack->frames, stack->depth} : (struct frame_list){0};
}

static uint64_t add_shortened(struct catalog *catalog, const struct raw_stack *whole,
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
    catalog_add_stack(catalog, &event);
    return event.hash;
}

/* A process that keeps renaming itself must not make a new one of these each time. */
static uint64_t add_omitted_thread(struct catalog *catalog, const struct raw_thread *thread,
                                   const char comm[COMM_BYTES]) {
    struct thread_labels labels = thread->labels;
    labels.tid = 0;
    strncpy(labels.name, MARKER_OMITTED, COMM_BYTES);
    memcpy(labels.comm, comm, COMM_BYTES);
    return catalog_add_labels(catalog, &labels, thread->cgroup);
}

void site_admit(struct thread_stacks *site, enum site_use use, struct shares *shares,
                struct catalog *catalog) {
    const struct raw_thread *thread = catalog_thread(catalog, site->thread);
    const struct raw_stack *user = catalog_stack(catalog, site->user_stack);
    if (thread) {
        struct share_request request = {
            .labels = &thread->labels,
            .thread = use == SITE_OF_SLEEPER ? 0 : site->thread,
            .for_wait = use != SITE_OF_SAMPLE,
            .user = frames_of(user),
            .kernel = frames_of(catalog_stack(catalog, site->kernel_stack)),
        };
        enum shortening detail = shares_charge(shares, &request);
        uint64_t buffer[SHORTENED_FRAMES_MAX];
        struct frame_list shortened = frames_shorten(request.user, detail, buffer);
        if (user && shortened.frames == buffer) {
            catalog_release_stack(catalog, site->user_stack);
            site->user_stack = add_shortened(catalog, user, shortened);
        }
        if (detail == KEEP_NONE && request.thread)
            site->thread = add_omitted_thread(catalog, thread, shares_comm(shares, &request));
    }
    catalog_hold_stack(catalog, site->user_stack);
}
