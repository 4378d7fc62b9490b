#include "protocol/client.h"

#include "base/units.h"
#include "protocol/reply.h"
#include "protocol/request.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#define TIMEOUT_S 10 /* for each reply */

static int call_failed(struct protocol_call *call, int error) {
    if (error == -EAGAIN)
        return problem_set(call->problem, -ETIMEDOUT,
                           "no answer in %s (if it is stopped or stuck, read its store with --dir)",
                           duration_text(TIMEOUT_S * NS_PER_S).text);
    if (error == -ECONNRESET)
        return problem_set(call->problem, error, "it closed the connection without an answer");
    if (error == -EPROTO)
        return problem_set(call->problem, error, "its answer is not in lookback's protocol");
    return problem_set(call->problem, error, "%s", strerror(-error));
}

/* Returns the descriptor or -errno. */
static int call_connect(struct protocol_call *call) {
    call->connected = false;
    struct sockaddr_un address;
    int error = socket_address(call->socket, &address);
    if (error < 0)
        return call_failed(call, error);
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0) {
        /* A full backlog means a daemon that does not answer, not a missing one. */
        call->connected = errno == EAGAIN;
        return call_failed(call, -errno);
    }
    call->connected = true;
    return MOVE_FD(fd);
}

static int receive_reply(int fd, struct descriptors *descriptors, struct json_object **ret) {
    AUTO_FREE char *line = xreallocarray(NULL, PROTOCOL_REPLY_BYTES_MAX, 1);
    for (size_t size = 0; size < PROTOCOL_REPLY_BYTES_MAX;) {
        ssize_t got = io_receive(fd, line + size, PROTOCOL_REPLY_BYTES_MAX - size, descriptors);
        if (got <= 0)
            return (int)got ?: -ECONNRESET;
        const char *end = memchr(line + size, '\n', got), *why;
        if (end) {
            *ret = message_parse(line, end - line, &why);
            return *ret ? 0 : -EPROTO;
        }
        size += got;
    }
    return -EPROTO;
}

static int exchange(struct protocol_call *call, int fd, const struct request *request,
                    struct descriptors *descriptors, struct json_object **ret) {
    AUTO_JSON *message = request_to_message(request);
    AUTO_JSON *reply = NULL;
    int error = message_send(fd, message, NULL);
    /* A daemon that has hung up may have said why. */
    if (error == 0 || error == -EPIPE || error == -ECONNRESET)
        error = receive_reply(fd, descriptors, &reply);
    if (error < 0)
        return call_failed(call, error);
    if ((error = message_error(reply, call->problem)) < 0)
        return error;
    if (json_object_get_int(message_member(reply, "version", json_type_int)) != PROTOCOL_VERSION)
        return call_failed(call, -EPROTO);
    *ret = MOVE(reply);
    return 0;
}

static bool has_more(const struct json_object *reply) {
    return json_object_get_boolean(message_member(reply, "more", json_type_boolean));
}

/* Make a request and, if there is a handler, fetch its files. Yields the first reply. */
static int call_run(struct protocol_call *call, const struct request *request,
                    protocol_file_handler handler, void *context, struct json_object **ret) {
    AUTO_CLOSE int fd = call_connect(call);
    if (fd < 0)
        return fd;
    AUTO_DESCRIPTORS descriptors = {0};
    AUTO_JSON *first = NULL;
    int error = exchange(call, fd, request, &descriptors, &first);
    if (error < 0)
        return error;
    for (bool more = handler && has_more(first); more;) {
        descriptors_close(&descriptors);
        AUTO_JSON *reply = NULL;
        error = exchange(call, fd, &(struct request){.type = REQUEST_NEXT}, &descriptors, &reply);
        if (error < 0)
            return error;
        if ((error = batch_deliver(reply, &descriptors, handler, context)) < 0)
            return call_failed(call, error);
        more = has_more(reply);
    }
    *ret = MOVE(first);
    return 0;
}

int protocol_status(struct protocol_call *call, struct json_object **ret) {
    AUTO_JSON *reply = NULL;
    int error = call_run(call, &(struct request){.type = REQUEST_STATUS}, NULL, NULL, &reply);
    if (error < 0)
        return error;
    struct json_object *status = message_member(reply, "status", json_type_object);
    if (!status)
        return call_failed(call, -EPROTO);
    *ret = json_object_get(status);
    return 0;
}

int protocol_query(struct protocol_call *call, struct span range, unsigned parts,
                   protocol_file_handler handler, void *context, struct span *ret_held) {
    struct request request = {REQUEST_QUERY, MAX(range.start_ns, 0),
                              MAX(range.end_ns, range.start_ns + 1), parts};
    AUTO_JSON *reply = NULL;
    int error = call_run(call, &request, handler, context, &reply);
    if (error < 0)
        return error;
    ret_held->start_ns =
        json_object_get_int64(message_member(reply, "held_start_ns", json_type_int));
    ret_held->end_ns = json_object_get_int64(message_member(reply, "held_end_ns", json_type_int));
    return 0;
}

int protocol_stacks(struct protocol_call *call, protocol_file_handler handler, void *context) {
    AUTO_JSON *reply = NULL;
    return call_run(call, &(struct request){.type = REQUEST_STACKS}, handler, context, &reply);
}
