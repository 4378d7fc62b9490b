#include "format/times.h"

#include "base/units.h"

/* Each half of a delay is then one byte, and has an entropy table to itself. */
#define LOW_BITS 7
#define USUAL_WEIGHT 0

void block_times_clear(struct block_times *block) {
    VECTOR_FREE(&block->counts);
    VECTOR_FREE(&block->times);
}

static uint64_t expected_times(const struct sample *row) {
    return sample_is_one_wait(row) ? 0 : sample_records(row);
}

/* A wait's length, or an even share of the row's weight. */
static uint64_t usual_weight(const struct sample *row, uint64_t length_us, uint64_t index) {
    unsigned __int128 total = row->total;
    return length_us
               ?: row->count ? total * (index + 1) / row->count - total * index / row->count
                             : 0;
}

void block_times_add(struct block_times *block, const struct sample *row,
                     const struct sample *samples, size_t count, int64_t span_start_ns) {
    int64_t previous_ms = span_start_ns / NS_PER_MS;
    uint64_t added = 0;
    for (size_t i = count == 1 && sample_is_one_wait(row); i < count && added < ROW_TIMES_MAX;
         i++) {
        const struct sample *record = &samples[i];
        if (!record->timed)
            continue;
        int64_t delay_ms = record->longest_start_ns / NS_PER_MS - previous_ms;
        previous_ms += delay_ms;
        uint64_t usual = usual_weight(row, record->longest_us, added++);
        /* Weights are rounded to microseconds, and the last record makes up for that. */
        bool is_usual = MAX(usual, record->total) - MIN(usual, record->total) <= 1;
        VECTOR_PUSH(&block->times, (struct stored_time){
                                       .low = llabs(delay_ms) % (1 << LOW_BITS),
                                       .high = llabs(delay_ms) >> LOW_BITS,
                                       .is_earlier = delay_ms < 0,
                                       .length_us = record->longest_us,
                                       .weight = is_usual ? USUAL_WEIGHT : record->total + 1,
                                   });
    }
    VECTOR_PUSH(&block->counts, (int64_t)(added - expected_times(row)));
}

void block_times_write(struct block_times *block, struct block_draft *draft) {
    draft_add_sheet(draft, &time_count_schema, block->counts.items, block->counts.count);
    draft_add_sheet(draft, &time_schema, block->times.items, block->times.count);
    block->counts.count = block->times.count = 0;
}

bool block_times_read(struct block_times *block, const struct block *from,
                      const struct directory *directory, const sample_vector *rows,
                      sample_vector *into) {
    if (from &&
        (!BLOCK_READ(from, &time_count_schema, &block->counts) ||
         !BLOCK_READ(from, &time_schema, &block->times) || block->counts.count != rows->count))
        return false;
    AUTO_VECTOR VECTOR(struct record_time) times = {0};
    size_t used = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const struct sample *row = &rows->items[i];
        uint64_t count = from ? expected_times(row) + block->counts.items[i] : 0;
        if (count && count > block->times.count - used)
            return false;
        uint64_t start_ms = directory->spans.items[row->span].start_ns / NS_PER_MS;
        for (times.count = 0; times.count < count;) {
            const struct stored_time *time = &block->times.items[used++];
            uint64_t delay_ms = time->high << LOW_BITS | time->low;
            start_ms += time->is_earlier ? -delay_ms : delay_ms;
            if (start_ms > TIME_MAX_NS / NS_PER_MS)
                return false;
            uint64_t weight = time->weight == USUAL_WEIGHT
                                  ? usual_weight(row, time->length_us, times.count)
                                  : time->weight - 1;
            VECTOR_PUSH(&times, (struct record_time){.start_ns = (int64_t)start_ms * NS_PER_MS,
                                                     .length_us = time->length_us,
                                                     .weight = weight});
        }
        sample_split(row, times.items, times.count, into);
    }
    return !from || used == block->times.count;
}
