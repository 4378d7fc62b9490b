/* What disturbed a recording from outside, so that `status` can explain an odd window or a gap. */
#pragma once

#include <stdint.h>

/* What lasts, or moves the clock, less than a second is not counted. */
struct interruption {
    uint64_t count;
    int64_t last_ns;    /* its length; negative for a clock that was set back */
    int64_t noticed_ns; /* CLOCK_MONOTONIC */
};

struct interruptions {
    struct interruption stalls, suspends, clock_steps;
    int64_t longest_delay_ns; /* of a drain */
    int64_t suspended_ns, boot_time_ns;
};

struct interruptions interruptions_begin(void);

/* Call at each drain, with the CLOCK_MONOTONIC time for which it was set. */
void interruptions_check(struct interruptions *interruptions, int64_t due_ns);
