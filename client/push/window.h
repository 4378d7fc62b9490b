/* A window as Pyroscope takes it: a profile for each service and kind, in as many parts as the
 * server's limits ask for. The same window gives the same parts however the store holds it. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

struct pyroscope_label {
    const char *name, *value;
};

struct pyroscope_options {
    VECTOR(struct pyroscope_label) labels; /* of every profile */
    uint64_t max_bytes;                    /* of one profile, before compression */
    uint64_t max_samples;
    bool sends_targets;
};

/* Set a label from "NAME=VALUE", in place of any of that name. Returns NULL, or what is wrong. */
const char *pyroscope_label_add(struct pyroscope_options *options, const char *text);

/* A stretch of a window's samples, all of one service and kind. */
struct pyroscope_part {
    size_t begin, end;
    uint32_t number; /* 1 for a whole profile; 2n and 2n + 1 for the halves of n */
};

struct pyroscope_window;

/* Takes over the profile, which has the threads and stacks of one span. The first `done` samples
 * have been dealt with, as pyroscope_window_done() said earlier. */
struct pyroscope_window *pyroscope_window_new(struct profile *profile, struct span time,
                                              const struct pyroscope_options *options, size_t done);
void pyroscope_window_free(struct pyroscope_window *window);
DEFINE_AUTO(pyroscope_window)

/* Take the first part that is still to be sent, and make its request. False if there is none. */
bool pyroscope_window_take(struct pyroscope_window *window, struct pyroscope_part *ret,
                           struct buffer *request);

/* Give back a part that was taken: as it is, or in halves, which fails if it is too small. */
void pyroscope_window_retry(struct pyroscope_window *window, struct pyroscope_part part);
bool pyroscope_window_split(struct pyroscope_window *window, struct pyroscope_part part);

/* How many samples come before the first part that is still to be sent. */
size_t pyroscope_window_done(const struct pyroscope_window *window);

const char *pyroscope_part_service(const struct pyroscope_window *window,
                                   struct pyroscope_part part);
