/* When samples were taken. A timed sample is one record: a sample of a CPU or of page faults, or a
 * recorded wait. Any other is a sum, whose time is known only to its span. */
#pragma once

#include "profile/profile.h"

typedef VECTOR(struct sample) sample_vector;

/* One of the records that a sample sums. */
struct record_time {
    int64_t start_ns;
    uint64_t length_us; /* of a wait, whole */
    uint64_t weight;
    uint16_t cpu, is_confined, is_niced, run; /* as in struct sample */
};

static inline int64_t span_length_ns(struct span span) {
    return span.end_ns - span.start_ns;
}

/* What two spans share. If that is nothing, it ends where it starts or earlier. */
static inline struct span span_intersection(struct span a, struct span b) {
    return (struct span){MAX(a.start_ns, b.start_ns), MIN(a.end_ns, b.end_ns)};
}

static inline int64_t span_overlap_ns(struct span a, struct span b) {
    struct span both = span_intersection(a, b);
    return both.end_ns > both.start_ns ? span_length_ns(both) : 0;
}

static inline struct span span_union(struct span a, struct span b) {
    return (struct span){MIN(a.start_ns, b.start_ns), MAX(a.end_ns, b.end_ns)};
}

/* Whether a stretch of time is in a range. One with no length is in the range that it lies in. */
static inline bool time_overlaps(int64_t start_ns, int64_t end_ns, int64_t since_ns,
                                 int64_t until_ns) {
    return start_ns < until_ns && (end_ns > since_ns || start_ns >= since_ns);
}

/* When the longest of its waits was, as far as the sample saw it; or a timed sample's moment. */
static inline struct span sample_longest(const struct sample *sample) {
    int64_t end_ns;
    if (__builtin_mul_overflow(sample->longest_us, 1000, &end_ns) ||
        __builtin_add_overflow(end_ns, MAX(sample->longest_start_ns, 0), &end_ns))
        end_ns = INT64_MAX;
    return (struct span){MAX(sample->longest_start_ns, 0), end_ns};
}

/* Whether a wait that was last seen at `seen_ns` was still going at `end_ns`. The two are from
 * different clocks, hence the margin. */
static inline bool wait_reaches(int64_t seen_ns, int64_t end_ns) {
    return seen_ns >= end_ns - 50000000;
}

/* A value for the label `parked_s`. It is rounded down to two binary digits, so that there are few:
 * 0, 1, 2, 3, 4, 6, 8, 12, … */
static inline uint32_t parked_seconds(int64_t parked_ns) {
    uint32_t seconds = parked_ns / 1000000000;
    int dropped = seconds < 4 ? 0 : 30 - __builtin_clz(seconds);
    return seconds >> dropped << dropped;
}

/* Make it a sample that can be summed with others. */
static inline void sample_drop_time(struct sample *sample) {
    if (sample->timed && !sample->longest_us)
        sample->longest_start_ns = 0;
    sample->timed = false;
}

/* How many records it sums. The part of a wait that has not ended counts as none. */
static inline uint64_t sample_records(const struct sample *sample) {
    return sample->reason || sample->records ? sample->records : sample->count;
}

/* Whether it has one wait, which is then its longest and needs no other time. */
bool sample_is_one_wait(const struct sample *sample);
/* Whether it stands for no other waits than its own. */
bool sample_is_exact(const struct sample *sample);

/* Append a timed sample for each of the records that `sum` has, and one without a time for any
 * that are missing from `times`. Their weights and counts add up to those of `sum`. */
void sample_split(const struct sample *sum, const struct record_time *times, size_t count,
                  sample_vector *into);

/* The stretch of time over which its weight lies evenly, which is within its span. Only the sparse
 * parts have samples that reach outside theirs. */
struct span sample_extent(const struct profile *profile, const struct sample *sample);
struct span sample_extent_in(const struct sample *sample, struct span span);

/* Cut a sample of that span down to its part in a range; false if it has none. The parts in
 * adjacent ranges add up to the whole, and a wait is counted in the range in which it ends. */
bool sample_clip(struct sample *sample, struct span span, struct span range);
