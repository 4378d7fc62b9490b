/* Requests, to and from their lines. */
#pragma once

#include "protocol/message.h"

enum request_type {
    REQUEST_STATUS,
    REQUEST_QUERY,
    REQUEST_STACKS,
    REQUEST_NEXT, /* for more of the files of a query or of stacks */
    REQUEST_TYPE_COUNT,
};

struct request {
    enum request_type type;
    /* Of a query. */
    int64_t since_ns, until_ns;
    unsigned parts; /* as in profile/kinds.h */
};

struct json_object *request_to_message(const struct request *request);

/* -EINVAL or -EPROTONOSUPPORT, with words that name what is wrong. */
int request_parse(const char *line, size_t size, struct request *ret,
                  char problem[PROTOCOL_PROBLEM_MAX]);
