/* What both ends of the socket share: lines of JSON, with descriptors beside them. docs/protocol.md
 * specifies them. */
#pragma once

#include "base/io.h"
#include "protocol/json_add.h"

#include <sys/un.h>

#define PROTOCOL_VERSION 1
/* A line's limits include its line feed. */
#define PROTOCOL_REQUEST_BYTES_MAX 4096
#define PROTOCOL_REPLY_BYTES_MAX 65536
#define PROTOCOL_FILES_MAX DESCRIPTORS_PER_MESSAGE /* in one reply */
#define PROTOCOL_PROBLEM_MAX 256

/* -ENAMETOOLONG if the path does not fit. */
int socket_address(const char *path, struct sockaddr_un *ret);

/* An object with the protocol's version in it. */
struct json_object *message_new(void);

/* A line that is one JSON object. Otherwise NULL, and what is wrong with it in `ret_why`. */
struct json_object *message_parse(const char *line, size_t size, const char **ret_why);

/* The member, or NULL if it is absent or of another type. */
struct json_object *message_member(const struct json_object *message, const char *key,
                                   enum json_type type);

/* Never waits: -EAGAIN if the line does not fit the socket's buffer, after which the connection is
 * of no use. The descriptors may be NULL, and stay the caller's. */
int message_send(int fd, struct json_object *message, const struct descriptors *descriptors);

/* A reply that reports a failure, which is a -errno. */
struct json_object *message_new_error(int error, const char *problem);

/* 0, or the failure that a reply reports, with its words in `problem`. */
int message_error(const struct json_object *reply, char problem[PROTOCOL_PROBLEM_MAX]);

/* Put a failure in words, as printable ASCII since they may quote the other end. Returns `error`.
 */
__attribute__((format(printf, 3, 4))) int problem_set(char problem[PROTOCOL_PROBLEM_MAX], int error,
                                                      const char *format, ...);
