/* The daemon's answer to `status`. docs/protocol.md lists its fields. */
#pragma once

#include <json.h>

#include "config.h"
#include "record/recorder.h"
#include "store/store.h"

struct status_inputs {
    const struct config *config;
    int64_t started_ns; /* CLOCK_MONOTONIC */
    struct capture_status capture;
    struct recorder_status recorder;
    struct store_status store;
};

/* A new object. */
struct json_object *status_to_json(const struct status_inputs *inputs);
