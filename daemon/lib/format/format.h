/* The layout of a file, which docs/format.md specifies.
 *
 *   preamble, summary, shard..., directory, trailer
 *
 * A shard has one part of the data of a run of processes, in the order of their names: its folded
 * text, and blocks. Everything but the text is in frames that zstdcat passes over. */
#pragma once

#include "format/sheet.h"
#include "profile/profile.h"

#define FORMAT_VERSION 1
#define FORMAT_SIGNATURE "lookback"
#define SIGNATURE_SIZE 8
#define FRAME_MAGIC UINT32_C(0x184D2A5B)
#define FRAME_HEADER_SIZE 8
#define PREAMBLE_SIZE (FRAME_HEADER_SIZE + SIGNATURE_SIZE + 4)
#define TRAILER_SIZE (FRAME_HEADER_SIZE + 8 + SIGNATURE_SIZE)
#define BLOCK_BYTES_MAX (UINT32_C(1) << 28)
/* Rows of weights in a block: few enough to stay in the cache while they are merged. */
#define BLOCK_ROWS 8192
#define BLOCK_TIMES_MAX (1 << 20)
#define SYSCALLS_MAX 4096
/* The year 2116: sums and differences of two times do not overflow. */
#define TIME_MAX_NS (INT64_MAX / 2)

/* The steps of compaction, named for their default lengths. */
enum step {
    STEP_WINDOW,
    STEP_MINUTE,
    STEP_COMPACT,
    STEP_HOUR,
    STEP_COARSE,
};

/* The start of a file, which is enough to tell whether a query needs it. */
struct summary {
    uint32_t parts;
    uint32_t step; /* enum step */
    int64_t start_ns, end_ns;
    uint64_t run_id, first_sequence, last_sequence;
    int64_t recorded_ns; /* the sum of its windows' lengths */
    int64_t position_ns; /* the same for all that its store had recorded by its end */
    bool has_text;
    bool has_times; /* in all of its spans */
};

/* Each span takes the next `windows` windows. */
struct file_span {
    int64_t start_ns, end_ns;
    uint32_t windows;
    /* Not stored. A span has times if it is a single window that has them. */
    uint32_t first_window;
    bool has_times;
};

/* Each shard takes the next `blocks` blocks and `processes` processes. */
struct shard {
    uint32_t part, blocks, processes;
    uint32_t first_block, first_process; /* not stored */
};

enum block_type {
    BLOCK_THREADS = 1,
    BLOCK_STACKS,
    BLOCK_ADDRESSES, /* of the frames, which few queries want */
    BLOCK_TOTALS,    /* samples summed over the spans, the wakers and each service's threads */
    BLOCK_WEIGHTS,   /* samples or counters, by span */
    BLOCK_TIMES,     /* of the block of weights just before it */
};

/* A record's start is the delay in milliseconds from the row's record before, or from the span's
 * start. */
struct stored_time {
    uint64_t high, length_us, weight;
    uint8_t low;
    bool is_earlier;
};

struct block_entry {
    uint64_t offset; /* of its frame */
    uint32_t size;   /* with the frame's header */
    uint32_t type;
    uint32_t first_span, last_span;
};

struct shard_process {
    uint64_t rows;    /* of weights */
    const char *name; /* as in folded text; stored in the sheet of strings */
};

struct directory {
    VECTOR(struct window) windows;
    VECTOR(struct file_span) spans;
    VECTOR(struct shard) shards;
    VECTOR(struct block_entry) blocks;
    VECTOR(struct shard_process) processes;
    VECTOR(const char *) syscalls; /* names by number; NULL or empty where no sample has that one */
};

void directory_clear(struct directory *directory);

extern const struct schema summary_schema, window_schema, span_schema, shard_schema, block_schema,
    process_schema, string_schema, thread_schema, weighted_schema, module_schema, frame_schema,
    address_schema, stack_schema, unit_schema, sample_schema, label_set_schema, counters_schema,
    syscall_schema, time_count_schema, time_schema;

/* Samples are stored with their weights as differences from what is likely. `unit` is the usual
 * weight of one count, and `threshold_us` the highest of the file's windows. */
void sample_pack(struct sample *sample, uint64_t unit, int64_t span_start_ns);
void sample_unpack(struct sample *sample, uint64_t unit, int64_t span_start_ns,
                   uint64_t threshold_us);

/* The order of processes' lines in folded text. */
int process_name_compare(const char *a, const char *b);

/* Below the state directory: "profiles/cpu", "counters". */
const char *part_folder(unsigned part);
const char *part_extension(unsigned part);
