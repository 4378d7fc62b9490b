/* Profiles in pprof's format. Ids count from 1 without holes, and only what the samples use is
 * written. */
#pragma once

#include "base/buffer.h"
#include "profile/folded.h"

struct pprof_options {
    unsigned kinds;   /* 1 << kind for each; they choose the sample types */
    bool unitless;    /* weights are the counts of an --input */
    struct span time; /* zeroes if it is not known */
    struct grouping by;
    /* Pyroscope makes a series of each sample type and each set of labels. For it, write one type
     * and no label but `reason` and `target`, and the process's name as the root frame. */
    bool few_series;
};

/* Append these samples, which refer to the profile, as gzip. Returns the uncompressed size. */
size_t pprof_encode(const struct profile *profile, const struct sample *samples, size_t count,
                    const struct pprof_options *options, struct buffer *out);
