/* Profiles in text, as --input names them: folded stacks or the output of `perf script`. */
#pragma once

#include "base/units.h"
#include "profile/profile.h"

/* Input past a limit is refused. Sizes are those of the text, after decompression. */
#define INPUT_SIZE_MAX (4 * GIB)
#define INPUT_LINE_MAX MIB
#define INPUT_DEPTH_MAX 4096
/* Distinct call paths, names and samples together: what memory grows with. */
#define INPUT_ENTRIES_MAX 32000000
/* Leaves room to add several files' weights and to scale them. */
#define INPUT_WEIGHT_MAX UINT64_C(1000000000000000000)

struct input_options {
    /* The kind of the samples where the text does not tell. It does tell for lines that end in a
     * wait's reason (and so for the others in that file), and for perf's page-fault events. */
    enum kind kind;
    const char *event; /* the perf event to read; NULL for the first in the file */
    int64_t span_ns;   /* cut perf's samples into spans this long, on its own clock; 0 for one */
};

/* Add the file ("-" is stdin), plain or compressed with zstd, to the profile. A sample's `total`
 * is the file's own count, in no known unit. It adds no windows. In a file without process names,
 * samples have thread 0. Returns 0, or -errno after logging the cause and its line; the profile
 * may then hold a part of the file. */
int input_read(const char *path, const struct input_options *options, struct profile *profile);
