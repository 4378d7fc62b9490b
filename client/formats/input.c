#include "client/formats/input.h"

#include "client/formats/readers.h"

int input_check_limits(const struct lines *lines, const struct profile *profile, size_t pending,
                       size_t depth, uint64_t weight) {
    if (depth > INPUT_DEPTH_MAX)
        return lines_refuse(lines, "the stack is deeper than the limit of %d frames",
                            INPUT_DEPTH_MAX);
    if (weight > INPUT_WEIGHT_MAX)
        return lines_refuse(lines, "the counts add up to more than the limit of 10^18");
    if (profile->stacks.count + profile->frames.count + profile->samples.count + pending >
        INPUT_ENTRIES_MAX)
        return lines_refuse(lines, "more than the limit of %d million distinct call paths",
                            INPUT_ENTRIES_MAX / 1000000);
    return 0;
}

int input_read(const char *path, const struct input_options *options, struct profile *profile) {
    AUTO(lines) *lines = NULL;
    int r = lines_open(path, &lines);
    if (r < 0)
        return r;
    uint64_t lines_before;
    return perf_script_find_start(lines_peek(lines), &lines_before)
               ? perf_script_read(lines, lines_before, options, profile)
               : folded_input_read(lines, options, profile);
}
