/* How often a CPU is sampled. */
#pragma once

#include "base/units.h"

/* The golden ratio less one, in millionths. No number is further from all simple fractions. */
#define GOLDEN_PPM 618034
#define GOLDEN_SLACK_PPM 900

/* The timer's period, which is also the weight of a sample.
 *
 * With a whole number of samples in a second, a job that runs every second, or at a simple fraction
 * or multiple of it, meets the timer at the same phase each time, and is seen always or never. So
 * the rate is a little lower, and ends in .618: the samples of successive seconds then fill each
 * other's gaps, more evenly than random ones would. */
static inline int64_t sample_period_ns(unsigned frequency_hz) {
    const int64_t million = 1000000;
    int64_t period = NS_PER_S * million / ((frequency_hz - 1) * million + GOLDEN_PPM);
    /* At thousands of hertz, rounding to nanoseconds can spoil that fraction. */
    for (;; period++) {
        int64_t error = NS_PER_S % period * million / period - GOLDEN_PPM;
        if (error >= -GOLDEN_SLACK_PPM && error <= GOLDEN_SLACK_PPM)
            return period;
    }
}
