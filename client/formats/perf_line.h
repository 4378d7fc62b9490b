/* The two kinds of line that `perf script` prints, whatever fields -F chose:
 *
 *     [COMM] [PID/TID] [[CPU]] [MISC] [TIME:] [PERIOD] [EVENT:] [anything, perhaps a frame]
 *     <tab>ADDRESS [SYMBOL[+OFFSET]] [(MODULE)]
 *
 * The first begins a sample. Its frames follow, leaf first; without a call graph, its one frame
 * ends the first line. */
#pragma once

#include "base/text.h"

/* perf pads its fields on the left, which tells them apart where nothing else does. With the blank
 * before it, a field takes at least this many columns. */
#define THREAD_COLUMNS 6
#define PERIOD_COLUMNS 11
#define ADDRESS_COLUMNS 17

struct perf_header {
    struct text comm, event; /* empty if not printed */
    struct text rest;        /* what follows the fields above */
    uint32_t pid, tid;       /* 0 if not printed; the same if only one is */
    int64_t time_ns;         /* -1 if not printed */
    uint64_t period;         /* 1 if not printed */
};

struct perf_frame {
    struct text address;
    struct text symbol, module; /* without offsets; empty if not printed */
};

struct perf_header perf_header_parse(struct text line);

/* False if the text does not begin with an address. */
bool perf_frame_parse(struct text text, struct perf_frame *ret);

/* The frame at the end of a header's `rest`, if there is one. */
bool perf_header_frame(const struct perf_header *header, struct text *ret);

/* Whether it has fields that no other kind of line has. */
bool perf_header_is_clear(const struct perf_header *header);

/* Whether the line can only be a frame, wherever it stands. */
bool perf_line_is_frame(struct text line);
