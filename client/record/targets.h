/* From the options that say what to record to the members of a request. Each is the parser of an
 * option, with a struct record_request as its target. */
#pragma once

#include "protocol/record.h"

const char *record_parse_pids(const char *text, void *request);
/* As in "0,2-3". */
const char *record_parse_cpus(const char *text, void *request);
/* A running systemd unit, by its cgroup. */
const char *record_parse_unit(const char *text, void *request);
/* A directory, or a path as /proc/PID/cgroup has it. */
const char *record_parse_cgroup(const char *text, void *request);

/* Say what a user might expect of -p's processes, and will not get. */
void record_mention_left_out(const struct record_request *request, bool has_uprobes);
