/* The client's side of the socket: blocking calls, each on a connection of its own. They return 0
 * or -errno, and log nothing. */
#pragma once

#include "profile/profile.h"
#include "protocol/message.h"

#define PROTOCOL_DEFAULT_SOCKET "/run/lookback/socket"

struct protocol_call {
    const char *socket;

    /* After a failure. */
    bool connected; /* false: no daemon (-ENOENT, -ECONNREFUSED) or no permission (-EACCES) */
    char problem[PROTOCOL_PROBLEM_MAX]; /* the cause in words, the daemon's own if it refused */
};

/* Takes over `fd`, which is a -errno if the daemon could not open the file. */
typedef void (*protocol_file_handler)(void *context, const char *name, int fd);

/* The daemon's status. The caller releases it with json_object_put(). */
int protocol_status(struct protocol_call *call, struct json_object **ret);

/* Hand over the files of these parts that cover the range, the open window among them. `ret_held`
 * is all that the daemon holds. */
int protocol_query(struct protocol_call *call, struct span range, unsigned parts,
                   protocol_file_handler handler, void *context, struct span *ret_held);

/* Hand over one file, with a sample for each thread as it is now. */
int protocol_stacks(struct protocol_call *call, protocol_file_handler handler, void *context);
