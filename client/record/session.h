/* One run of `lookback record`: starts the private daemon and the command, waits for the end, and
 * sums it up. */
#pragma once

#include "protocol/record.h"

struct session_options {
    struct record_request *request;
    char *const *command; /* or NULL; it is recorded only if the request says so */
    int64_t duration_ns;  /* 0 for none */
    bool traces;          /* the command, to hold it: see launcher.h */
};

/* How long running processes are probed, unless the options say. */
#define UPROBES_DURATION_NS (10 * NS_PER_S)

/* Returns the command's exit status, 0, or a logged error. */
int session_run(const struct session_options *options);

/* For a request that lists events. */
int session_list(const struct record_request *request);
