/* The kinds of profile: what a sample's weight measures. The store, the protocol, every view and
 * the page follow this table. */
#pragma once

#include <stdbool.h>

/* A window is stored in parts: one for each kind, one for the scheduler's counters, and one each
 * for its stalls and its events if it has any. A part's id is in the files, so it never changes. It
 * is below 31. A set of parts has the bit 1 << id for each.
 *
 * The rows are in the order in which users see them: KIND(NAME, its part's id, struct
 * kind_info...), or SUM(parts, struct kind_info...) for kinds that are shown together. */
// clang-format off
#define KINDS(KIND, SUM)                                                                           \
    KIND(CPU, 0, .name = "cpu", .folder = "profiles/cpu", .color = COLOR_WARM,                     \
         .title = "On-CPU time", .phrase = "on CPU", .button = "On CPU", .tooltip = "Running",     \
         .rate = "CPUs busy", .short_rate = "CPUs",                                                \
         .pprof_type = "cpu", .pprof_count_type = "samples", .pyroscope_name = "process_cpu")      \
    KIND(OFFCPU, 1, .name = "offcpu", .folder = "profiles/offcpu", .color = COLOR_COOL,            \
         .title = "Off-CPU time", .phrase = "off CPU", .button = "Off CPU", .tooltip = "Waiting",  \
         .rate = "threads waiting", .short_rate = "threads waiting",                               \
         .pprof_type = "wait", .pprof_count_type = "waits", .pyroscope_name = "off_cpu")           \
    SUM(PARTS_WALL, .name = "wall", .color = COLOR_WARM,                                           \
        .title = "Wall time", .button = "Wall", .tooltip = "Both",                                 \
        .rate = "threads running or waiting", .short_rate = "threads", .pprof_type = "wall")       \
    KIND(FAULTS, 2, .name = "faults", .folder = "profiles/faults", .color = COLOR_GREEN,           \
         .unit = "faults", .singular = "fault",                                                    \
         .title = "Page faults", .phrase = "page faults", .button = "Faults",                      \
         .tooltip = "Page faults", .rate = "faults a second", .short_rate = "faults/s",            \
         .pprof_type = "faults", .pyroscope_name = "page_faults")                                  \
    KIND(GOROUTINES, 6, .name = "goroutines", .folder = "profiles/goroutines",                     \
         .color = COLOR_COOL, .title = "Estimated time of parked goroutines",                      \
         .phrase = "in parked goroutines", .button = "Goroutines",                                 \
         .tooltip = "Parked goroutines, estimated", .rate = "goroutines parked",                   \
         .short_rate = "goroutines", .pprof_type = "parked", .pyroscope_name = "parked")           \
    KIND(ALLOC, 7, .name = "alloc", .folder = "profiles/alloc", .color = COLOR_GREEN,              \
         .unit = "bytes", .singular = "byte", .title = "Allocated memory",                         \
         .phrase = "allocated", .button = "Allocated", .tooltip = "Allocated memory",              \
         .rate = "bytes allocated a second", .short_rate = "bytes/s",                              \
         .pprof_type = "alloc_space", .pprof_count_type = "alloc_objects",                         \
         .pyroscope_name = "memory")                                                               \
    KIND(LEAK, 8, .name = "leak", .folder = "profiles/leak", .color = COLOR_GREEN,                 \
         .unit = "bytes", .singular = "byte", .title = "Memory held at the end",                   \
         .phrase = "held at the end", .button = "Leaked", .tooltip = "Memory held at the end",     \
         .rate = "bytes a second that stayed allocated", .short_rate = "bytes/s",                  \
         .pprof_type = "inuse_space", .pprof_count_type = "inuse_objects",                         \
         .pyroscope_name = "memory")                                                               \
    KIND(BRK, 9, .name = "brk", .folder = "profiles/brk", .color = COLOR_GREEN,                    \
         .unit = "bytes", .singular = "byte", .title = "Growth of the heap",                       \
         .phrase = "of growth by brk", .button = "brk", .tooltip = "Growth of the heap",           \
         .rate = "bytes of growth a second", .short_rate = "bytes/s",                              \
         .pprof_type = "brk_space", .pyroscope_name = "memory")                                    \
    KIND(MMAP, 10, .name = "mmap", .folder = "profiles/mmap", .color = COLOR_GREEN,                \
         .unit = "bytes", .singular = "byte", .title = "Growth of mappings",                       \
         .phrase = "of growth by mmap", .button = "mmap", .tooltip = "Growth of mappings",         \
         .rate = "bytes of growth a second", .short_rate = "bytes/s",                              \
         .pprof_type = "mmap_space", .pyroscope_name = "memory")                                   \
    KIND(CALLS, 11, .name = "calls", .folder = "profiles/calls", .color = COLOR_GREEN,             \
         .unit = "calls", .singular = "call", .title = "Calls",                                    \
         .phrase = "calls", .button = "Calls", .tooltip = "Calls",                                 \
         .rate = "calls a second", .short_rate = "calls/s",                                        \
         .pprof_type = "calls", .pyroscope_name = "calls")                                         \
    /* The next kind's id is 12. */
// clang-format on

#define PART_OF_COUNTERS 3
/* Timed samples, with this as their kind: stalls, and copies of the records that show their causes.
 * Those with a reason are waits, and the others are of running threads. */
#define PART_OF_STALLS 4
/* Likewise, what happened to processes: see enum process_event_type. */
#define PART_OF_EVENTS 5

enum color {
    COLOR_WARM,
    COLOR_COOL,
    COLOR_GREEN,
    COLOR_COUNT,
};

struct kind_info {
    unsigned parts;
    enum color color;
    const char *name;             /* for --kind, the protocol and JSON */
    const char *folder;           /* in a store; NULL for a sum */
    const char *unit, *singular;  /* what its weights count; NULL if they are microseconds */
    const char *title;            /* of a flame graph */
    const char *phrase;           /* follows an amount in `status` */
    const char *button, *tooltip; /* on the page */
    /* What its weight for each second is: in `timeline`, and on the page. */
    const char *rate, *short_rate;
    /* The sample types of its weights and, if they are worth showing, of its counts. Pyroscope
     * takes any type with "cpu" in its name for CPU time, and refuses hyphens. */
    const char *pprof_type, *pprof_count_type;
    const char *pyroscope_name; /* under which Pyroscope files such profiles from other agents */
};

#define KINDS_SKIP(...)
#define KINDS_ID(NAME, id, ...) KIND_##NAME = (id),
#define KINDS_BIT(NAME, id, ...) | 1U << (id)
#define KINDS_ONE(...) +1 // NOLINT(bugprone-macro-parentheses)

enum kind {
    KINDS(KINDS_ID, KINDS_SKIP)
};

enum {
    PART_COUNTERS = 1U << PART_OF_COUNTERS,
    PART_STALLS = 1U << PART_OF_STALLS,
    PART_EVENTS = 1U << PART_OF_EVENTS,
    /* Only some windows have these. Their records keep their times, and are never cut. */
    PARTS_SPARSE = PART_STALLS | PART_EVENTS,
    PARTS_WALL = 1U << KIND_CPU | 1U << KIND_OFFCPU,
    PARTS_OF_WAITS = 1U << KIND_OFFCPU | 1U << KIND_GOROUTINES,
    PARTS_OF_KINDS = 0 KINDS(KINDS_BIT, KINDS_SKIP),
    PARTS_OF_BYTES = 1U << KIND_ALLOC | 1U << KIND_LEAK | 1U << KIND_BRK | 1U << KIND_MMAP,
    PARTS_ALL = PARTS_OF_KINDS | PART_COUNTERS | PARTS_SPARSE,
    /* Only `lookback record` has these. */
    PARTS_ON_DEMAND = PARTS_OF_BYTES | 1U << KIND_CALLS,
    PARTS_OF_SERVICE = PARTS_ALL & ~PARTS_ON_DEMAND,
    /* Those of every window of the service. Goroutines are only in those of a host that runs Go. */
    PARTS_REGULAR = PARTS_OF_SERVICE & ~(PARTS_SPARSE | 1U << KIND_GOROUTINES),
    PART_COUNT = 3 KINDS(KINDS_ONE, KINDS_SKIP),
    KIND_ROWS = 0 KINDS(KINDS_ONE, KINDS_ONE),
};
_Static_assert(PARTS_ALL == (1U << PART_COUNT) - 1, "each id is used once, and none is left out");

extern const struct kind_info kinds[KIND_ROWS];

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KIND_FOREACH(id) \
    for (enum kind id = 0; (int)id < PART_COUNT; id += id + 1 == PART_OF_COUNTERS ? 4 : 1)
#define SERVICE_KIND_FOREACH(id) \
    KIND_FOREACH(id)             \
        if (PARTS_OF_SERVICE & 1U << id)
#define KIND_ROW_FOREACH(row) \
    for (const struct kind_info *row = kinds; row < kinds + KIND_ROWS; row++)
// NOLINTEND(bugprone-macro-parentheses)

static inline bool part_has_waits(unsigned part) {
    return (PARTS_OF_WAITS | PART_STALLS) & 1U << part;
}

static inline bool kind_is_of_bytes(const struct kind_info *kind) {
    return kind->parts & PARTS_OF_BYTES;
}

/* The row that shows a set of parts: the sum that it includes, or else its first kind. */
const struct kind_info *kind_of_parts(unsigned parts);

static inline const struct kind_info *kind_info(enum kind kind) {
    return kind_of_parts(1U << kind);
}

/* That of a name in a store's list of kinds. Any other than a row's is a probe's. */
const struct kind_info *kind_named(const char *name);

/* Parse the value of --kind. Returns NULL, or what is wrong, valid until the next call. */
const char *kind_parse(const char *text, unsigned *ret_parts);

/* The key of its weight in the status document: "cpu_us", "faults". */
struct kind_key {
    char text[32];
} kind_status_key(enum kind kind);

/* As the protocol calls it. */
const char *part_name(unsigned part);
