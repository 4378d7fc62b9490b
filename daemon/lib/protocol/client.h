/* The client's side of the socket: blocking calls, each on a connection of its own. They return 0
 * or -errno, and log nothing. */
#pragma once

#include "protocol/message.h"

#define PROTOCOL_DEFAULT_SOCKET "/run/lookback/socket"

struct protocol_call {
    const char *socket;
    int timeout_ms; /* for each reply; 0 for 10 seconds */

    /* After a failure. */
    bool connected; /* false: no daemon (-ENOENT, -ECONNREFUSED) or no permission (-EACCES) */
    char problem[PROTOCOL_PROBLEM_MAX]; /* the cause in words, the daemon's own if it refused */
};

/* Takes over `fd`, which is a -errno if the daemon could not open the file. */
typedef void (*protocol_file_handler)(void *context, const char *name, int fd);

/* The daemon's status. The caller releases it with json_object_put(). */
int protocol_status(struct protocol_call *call, struct json_object **ret);

struct protocol_query {
    int64_t since_ns, until_ns;
    unsigned parts; /* as in profile.h */

    /* From the reply: all that the daemon holds, the open window included. */
    int64_t held_start_ns, held_end_ns;
};

/* Hand over the files that cover the range, the open window among them. */
int protocol_query(struct protocol_call *call, struct protocol_query *query,
                   protocol_file_handler handler, void *context);

/* Hand over one file, with a sample for each thread as it is now. */
int protocol_stacks(struct protocol_call *call, protocol_file_handler handler, void *context);
