/* Folded text. */
#pragma once

#include "profile/profile.h"

enum count_unit {
    COUNT_US, /* or the unit of a kind that is no time */
    COUNT_MS, /* rounded; a stack that rounds to nothing is left out */
    COUNT_SAMPLES,
};

/* All zeroes is the default. */
struct fold_options {
    struct grouping by; /* leading frames such as [unit:nginx.service] */
    bool wakers;        /* needs DETAIL_WAKERS */
    enum count_unit unit;
};

/* A new profile in which a stack is all that a folded line shows: labels, the process's name
 * (unless the thread is 0), frames, [wait:R] and the waker. Frames have only a name, without a
 * suffix, and a kind; all that is not a function is FRAME_MARKER. Samples keep their span, kind,
 * reason and weights, and have thread 0. Spans and windows are copied. */
struct profile *profile_fold(const struct profile *profile, const struct fold_options *options);

/* The same with no samples. `ret_lines` gets, for each of the original's, its stack in the result.
 */
struct profile *profile_fold_lines(const struct profile *profile,
                                   const struct fold_options *options, uint32_t *ret_lines);

/* "_[k]", "_[j]", "_[i]", "_[w]" or "". */
const char *frame_suffix(enum frame_kind kind);

/* A frame as a folded line has it, which the caller frees: with its suffix, and with '_' for a
 * space before a final number, which would read as a second count. */
char *folded_frame(const char *name, enum frame_kind kind);

/* Takes whole lines. Returns 0, or a -errno that ends the writing. */
typedef int (*folded_sink)(void *context, const void *bytes, size_t size);

/* Every sample of the profile as folded text: sorted by the stack's bytes, each stack once. */
int folded_write(const struct profile *profile, const struct fold_options *options,
                 folded_sink sink, void *context);
int folded_print(const struct profile *profile, const struct fold_options *options, FILE *stream);
