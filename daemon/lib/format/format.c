#include "format/format.h"

#include "base/units.h"

#define MEMBER(member) (((ROW *)0)->member)
#define COLUMN(id, member, coding) \
    { id, CODING_##coding, sizeof(MEMBER(member)), 1, offsetof(ROW, member) }
#define COLUMNS(id, member) \
    { id, CODING_PLAIN, sizeof(MEMBER(member)[0]), LENGTH(MEMBER(member)), offsetof(ROW, member) }
#define SCHEMA(name, id, rows_max, ...)                                             \
    static const struct column name##_columns[] = {__VA_ARGS__};                    \
    const struct schema name##_schema = {id, sizeof(ROW), rows_max, name##_columns, \
                                         LENGTH(name##_columns)}

#define LABEL_COLUMN(NAME, member, id, coding, ...) COLUMN(id, member, coding),

/* An id never changes its meaning. Each array has 32 of them, so that it can grow. */

const struct schema string_schema = {.id = 1, .rows_max = 1 << 24};
const struct schema syscall_schema = {.id = 17, .rows_max = SYSCALLS_MAX};

#define ROW struct summary
SCHEMA(summary, 2, 1, COLUMN(1, parts, PLAIN), COLUMN(2, step, PLAIN), COLUMN(3, start_ns, PLAIN),
       COLUMN(4, end_ns, PLAIN), COLUMN(5, run_id, PLAIN), COLUMN(6, first_sequence, PLAIN),
       COLUMN(7, last_sequence, PLAIN), COLUMN(8, recorded_ns, PLAIN),
       COLUMN(9, position_ns, PLAIN), COLUMN(10, has_text, FLAG), COLUMN(11, has_times, FLAG));
#undef ROW

#define ROW struct window
SCHEMA(window, 3, 1 << 20, COLUMN(1, run_id, DELTA), COLUMN(2, sequence, DELTA),
       COLUMN(3, start_ns, DELTA), COLUMN(4, end_ns, DELTA), COLUMN(5, recorded_parts, PLAIN),
       COLUMN(6, frequency_hz, PLAIN), COLUMN(7, cpus, PLAIN), COLUMN(8, threshold_us, PLAIN),
       COLUMN(9, processor, DELTA), COLUMN(10, has_times, FLAG), COLUMN(11, stalls_dropped, PLAIN),
       COLUMN(12, events_dropped, PLAIN), COLUMN(13, has_pressure, FLAG),
       COLUMN(14, memory_kib, DELTA), COLUMN(15, available_kib, DELTA), COLUMNS(32, lost),
       COLUMNS(64, stack_ends), COLUMNS(96, host));
#undef ROW

#define ROW struct file_span
SCHEMA(span, 4, 1 << 20, COLUMN(1, windows, PLAIN), COLUMN(2, start_ns, DELTA),
       COLUMN(3, end_ns, DELTA));
#undef ROW

#define ROW struct shard
SCHEMA(shard, 5, 1 << 20, COLUMN(1, part, PLAIN), COLUMN(2, blocks, PLAIN),
       COLUMN(3, processes, PLAIN));
#undef ROW

#define ROW struct block_entry
SCHEMA(block, 6, 1 << 24, COLUMN(1, type, PLAIN), COLUMN(2, offset, DELTA), COLUMN(3, size, PLAIN),
       COLUMN(4, first_span, PLAIN), COLUMN(5, last_span, PLAIN));
#undef ROW

#define ROW struct shard_process
SCHEMA(process, 7, 1 << 24, COLUMN(1, rows, PLAIN));
#undef ROW

#define ROW struct thread
SCHEMA(thread, 8, 1 << 24, THREAD_LABELS(LABEL_COLUMN));
#undef ROW

#define ROW uint32_t
SCHEMA(weighted, 9, 1 << 24, {1, CODING_DELTA, sizeof(ROW), 1, 0});
#undef ROW

#define ROW struct module
SCHEMA(module, 10, 1 << 24, COLUMN(1, path, DELTA), COLUMN(2, build_id, PLAIN));
#undef ROW

#define ROW struct frame
SCHEMA(frame, 11, 1 << 24, COLUMN(1, name, DELTA), COLUMN(2, module, PLAIN), COLUMN(3, file, PLAIN),
       COLUMN(4, kind, PLAIN), COLUMN(5, nameless, FLAG));
SCHEMA(address, 16, 1 << 24, COLUMN(1, address, PLAIN), COLUMN(2, line, PLAIN));
#undef ROW

#define ROW struct stack
SCHEMA(stack, 12, 1 << 26, COLUMN(1, parent, BACK), COLUMN(2, frame, DELTA));
#undef ROW

#define ROW uint64_t
SCHEMA(unit, 13, 1, {1, CODING_PLAIN, sizeof(ROW), 1, 0});
#undef ROW

#define ROW struct sample
SCHEMA(sample, 14, 1 << 16, COLUMN(1, stack, DELTA), COLUMN(2, span, DELTA),
       COLUMN(3, thread, PLAIN), COLUMN(4, count, PLAIN), COLUMN(5, total, SIGNED),
       COLUMN(6, reason, PLAIN), COLUMN(9, unfinished, FLAG), COLUMN(10, longest_us, PLAIN),
       COLUMN(11, longest_start_ns, SIGNED), COLUMN(12, waker, PLAIN),
       COLUMN(13, waker_stack, PLAIN), COLUMN(15, records, PLAIN),
       COLUMN(16, count_variance, SIGNED));
#undef ROW

/* More columns of the same sheet. */
#define ROW struct label_set
SCHEMA(label_set, 14, 1 << 16, SAMPLE_LABELS(LABEL_COLUMN));
#undef ROW

#define ROW int64_t
SCHEMA(time_count, 18, 1 << 16, {1, CODING_SIGNED, sizeof(ROW), 1, 0});
#undef ROW

#define ROW struct stored_time
SCHEMA(time, 19, BLOCK_TIMES_MAX, COLUMN(1, low, PLAIN), COLUMN(2, high, PLAIN),
       COLUMN(3, is_earlier, FLAG), COLUMN(4, length_us, PLAIN), COLUMN(5, weight, PLAIN));
#undef ROW

#define ROW struct thread_counters
SCHEMA(counters, 15, 1 << 16, COLUMN(1, thread, DELTA), COLUMN(2, span, DELTA),
       COLUMN(3, resident.last.all_kib, PLAIN), COLUMN(4, resident.last.anonymous_kib, PLAIN),
       COLUMNS(32, values));
#undef ROW

void directory_clear(struct directory *directory) {
    VECTOR_FREE(&directory->windows);
    VECTOR_FREE(&directory->spans);
    VECTOR_FREE(&directory->shards);
    VECTOR_FREE(&directory->blocks);
    VECTOR_FREE(&directory->processes);
    VECTOR_FREE(&directory->syscalls);
}

#define LONGEST_IS_TOTAL 1

void sample_pack(struct sample *sample, uint64_t unit, int64_t span_start_ns) {
    sample->count_variance -= sample_even_variance(sample);
    if (sample->longest_us) {
        sample->longest_us =
            sample->longest_us == sample->total ? LONGEST_IS_TOTAL : sample->longest_us + 1;
        sample->longest_start_ns = sample->longest_start_ns / NS_PER_MS - span_start_ns / NS_PER_MS;
    } else {
        sample->longest_start_ns = 0;
    }
    sample->total -= sample->count * unit;
}

/* The first release kept no number of records. None weighs more than the threshold, unless it is
 * exact, and of those only the longest is known. */
static uint32_t likely_records(const struct sample *sample, uint64_t threshold_us) {
    uint64_t others_us = sample->total - MIN(sample->longest_us, sample->total);
    return 1 + MIN(others_us / MAX(threshold_us, 1), MIN(sample->count, UINT32_MAX) - 1);
}

void sample_unpack(struct sample *sample, uint64_t unit, int64_t span_start_ns,
                   uint64_t threshold_us) {
    sample->total += sample->count * unit;
    if (sample->longest_us) {
        sample->longest_us =
            sample->longest_us == LONGEST_IS_TOTAL ? sample->total : sample->longest_us - 1;
        uint64_t start_ms = (uint64_t)sample->longest_start_ns + span_start_ns / NS_PER_MS;
        sample->longest_start_ns = (int64_t)(start_ms * NS_PER_MS);
    }
    if (sample->kind == KIND_OFFCPU && sample->count && !sample->records)
        sample->records = likely_records(sample, threshold_us);
    sample->count_variance += sample_even_variance(sample);
}

int process_name_compare(const char *a, const char *b) {
    for (; *a && *a == *b; a++)
        b++;
    return ((uint8_t)*a ?: ';') - ((uint8_t)*b ?: ';');
}

const char *part_folder(unsigned part) {
    return PARTS_OF_KINDS & 1U << part ? kind_info(part)->folder : part_name(part);
}

const char *part_extension(unsigned part) {
    return part == PART_OF_COUNTERS ? ".counters.zst"
           : part == PART_OF_STALLS ? ".stalls.zst"
           : part == PART_OF_EVENTS ? ".events.zst"
                                    : ".folded.zst";
}
