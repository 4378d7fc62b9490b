#include "profile/times.h"

/* Rounding can leave a total so many microseconds over its wait's length. */
#define ROUNDING_US 2

bool sample_is_exact(const struct sample *sample) {
    return sample->count <= 1 && sample->total <= sample->longest_us + ROUNDING_US;
}

bool sample_is_one_wait(const struct sample *sample) {
    return sample->longest_us &&
           ((sample->records == 1 && !sample->unfinished) || sample_is_exact(sample));
}

/* Divides a whole number into shares that add up to it. */
struct divider {
    uint64_t amount, given;
    double whole, taken;
};

static uint64_t divider_take(struct divider *divider, double share) {
    divider->taken += share;
    double due = (double)divider->amount * divider->taken / divider->whole + 0.5;
    uint64_t until = due < (double)divider->amount ? (uint64_t)due : divider->amount;
    uint64_t before = divider->given;
    divider->given = MAX(until, before);
    return divider->given - before;
}

/* How many more waits than itself a record stands for. */
static double others_of(const struct record_time *time) {
    uint64_t length_us = MAX(time->length_us, 1);
    return time->weight > length_us ? (double)(time->weight - length_us) / (double)length_us : 0;
}

void sample_split(const struct sample *sum, const struct record_time *times, size_t count,
                  sample_vector *into) {
    if (!count) {
        VECTOR_PUSH(into, *sum);
        into->items[into->count - 1].timed = sample_is_one_wait(sum);
        return;
    }
    uint64_t records = sample_records(sum), missing = records - MIN(count, records);
    struct divider others = {.amount = sum->count - MIN(records, sum->count)};
    struct divider variance = {.amount = sum->count_variance};
    for (size_t i = 0; others.amount && i < count; i++) {
        others.whole += others_of(&times[i]);
        variance.whole += others_of(&times[i]) * (others_of(&times[i]) + 1);
    }
    /* The missing records are taken to be like the others. */
    double scale = (double)(count + missing) / (double)count;
    others.whole = others.whole * scale ?: 1;
    variance.whole = variance.whole * scale ?: 1;

    struct sample rest = *sum;
    for (size_t i = 0; i < count; i++) {
        struct sample record = rest;
        if (missing || i + 1 < count) {
            double more = others_of(&times[i]);
            uint64_t waits = 1 + divider_take(&others, more); /* MIN() would take it twice */
            record.total = MIN(times[i].weight, rest.total);
            record.count = MIN(waits, rest.count);
            record.records = MIN(1, rest.records);
            record.count_variance = divider_take(&variance, more * (more + 1));
        }
        rest.total -= record.total;
        rest.count -= record.count;
        rest.records -= record.records;
        rest.count_variance -= record.count_variance;
        record.timed = true;
        record.longest_start_ns = times[i].start_ns;
        record.longest_us = times[i].length_us;
        record.cpu = times[i].cpu;
        record.is_confined = times[i].is_confined;
        record.is_niced = times[i].is_niced;
        record.run = times[i].run;
        VECTOR_PUSH(into, record);
    }
    if (missing)
        VECTOR_PUSH(into, rest);
}

struct span sample_extent_in(const struct sample *sample, struct span span) {
    if (!sample->timed)
        return span;
    struct span own = sample_longest(sample);
    if (PARTS_SPARSE & 1U << sample->kind)
        return own;
    if (sample->unfinished && wait_reaches(own.end_ns, span.end_ns))
        own.end_ns = span.end_ns;
    int64_t start_ns = MAX(MIN(own.start_ns, span.end_ns - 1), span.start_ns);
    return (struct span){start_ns, MAX(MIN(own.end_ns, span.end_ns), start_ns)};
}

struct span sample_extent(const struct profile *profile, const struct sample *sample) {
    return sample_extent_in(sample, profile->spans.items[sample->span]);
}

/* The part of an amount that lies in `part`, if it lies evenly in `whole`. */
static uint64_t share_in(uint64_t amount, struct span part, struct span whole) {
    unsigned __int128 wide = amount;
    return wide * (part.end_ns - whole.start_ns) / span_length_ns(whole) -
           wide * (part.start_ns - whole.start_ns) / span_length_ns(whole);
}

bool sample_clip(struct sample *sample, struct span span, struct span range) {
    struct span extent = sample_extent_in(sample, span), part = span_intersection(extent, range);
    if (!time_overlaps(extent.start_ns, extent.end_ns, range.start_ns, range.end_ns))
        return false;
    if (!span_length_ns(extent) || span_length_ns(part) == span_length_ns(extent))
        return true;
    sample->total = share_in(sample->total, part, extent);
    if (!sample->timed) {
        sample->count = share_in(sample->count, part, extent);
        sample->records = MIN(share_in(sample->records, part, extent), sample->count);
        sample->count_variance = share_in(sample->count_variance, part, extent);
    } else if (part.end_ns < extent.end_ns) {
        sample->count = sample->records = sample->count_variance = 0;
    }
    return true;
}
