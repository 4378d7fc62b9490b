/* Follows a store, and sends each of its windows to a Pyroscope server once. */
#pragma once

#include "client/push/checkpoint.h"
#include "client/push/server.h"
#include "client/push/window.h"
#include "client/query/query.h"

struct push {
    const char *directory;
    const struct query *query; /* only its filters and parts count */
    const struct pyroscope_options *options;
    struct pyroscope_server *server;
    struct checkpoint *checkpoint;
    int64_t backfill_ns; /* how far before the store's end a new checkpoint starts */
    int64_t interval_ns; /* between looks at the store */
    bool once;           /* end when the store is sent, or when the server keeps failing */
};

/* Runs until SIGTERM or SIGINT, and saves the checkpoint. Returns 0 or a logged -errno: -EACCES if
 * the store is closed to us. */
int push_follow(const struct push *push);
