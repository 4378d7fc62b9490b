/* What `lookback record` tells its user, on stderr: stdout is the command's. */
#pragma once

#include "base/options.h"
#include "protocol/record.h"

enum event_count {
    COUNTED_SWITCHES,
    COUNTED_MIGRATIONS,
    COUNTED_FAULTS,
    COUNTED_CYCLES,
    COUNTED_INSTRUCTIONS,
    COUNTED_EVENTS,
};

struct counted {
    bool is_supported;
    uint64_t value;
    double running_share; /* of the time; the value is scaled up from that */
};

struct record_summary {
    const char *directory;
    string_list kind_names; /* in the order of the report's totals */
    struct record_report report;
    int64_t elapsed_ns;
    int64_t held_ns; /* of that, for how long the command's children were held */
    struct counted counts[COUNTED_EVENTS];
};

void record_print_summary(FILE *out, const struct record_summary *summary);

/* On a terminal, one line that each call replaces. `duration_ns` may be 0. Beside a command's
 * output it keeps to the right margin. */
void record_show_progress(const struct record_report *report, int64_t elapsed_ns,
                          int64_t duration_ns, bool has_command);
void record_hide_progress(void);
