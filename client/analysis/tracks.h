/* What each thread did, in order of time. */
#pragma once

#include "profile/times.h"

/* A sample, and where its weight lies. The pieces of a wait that crossed windows are one event,
 * with the last piece as its sample. */
struct event {
    const struct sample *sample;
    struct span extent;
    uint64_t total;
};

struct track {
    const struct thread *thread; /* its last labels, if it was renamed or called exec */
    const struct event *events;  /* by their starts */
    size_t count;
};

struct tracks {
    VECTOR(struct track) list; /* by pid and tid */
    VECTOR(struct event) events;
};

#define DETAIL_TRACKS (DETAIL_TIMES | DETAIL_SPANS | DETAIL_THREADS)

/* Borrows the profile, which has DETAIL_TRACKS. */
struct tracks *tracks_new(const struct profile *profile);
void tracks_free(struct tracks *tracks);
DEFINE_AUTO(tracks)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TRACK_FOREACH(event, track)                                                             \
    for (const struct event *event = (track)->events; event < (track)->events + (track)->count; \
         event++)
// NOLINTEND(bugprone-macro-parentheses)
