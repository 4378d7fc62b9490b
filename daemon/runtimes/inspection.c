#include "runtimes/inspection.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/units.h"
#include "processes/child.h"

#define DEADLINE_NS (20 * NS_PER_S)

/* The child sends each result at once, so that a step that hangs loses no earlier one. The messages
 * are: the command; the layout; a byte, with the descriptor of /tmp; a stamp, with that of the map.
 */
struct inspection {
    const struct inspection_request *request; /* for the child */
    int sockets[2];                           /* ours and the child's */
    struct child *child;
    void (*ended)(void *context, const struct inspection_result *result);
    void *context;
};

static int read_perf_map(const struct inspection_request *request, int socket_fd) {
    bool private = false;
    AUTO_CLOSE int tmp_fd =
        request->tmp_fd >= 0 ? request->tmp_fd : jit_open_tmp(&request->process, &private);
    io_send_with_fd(socket_fd, &private, sizeof(private), private ? tmp_fd : -1);

    struct jit_stamp stamp;
    AUTO_CLOSE int file_fd = jit_open_map(&request->process, tmp_fd, &stamp);
    if (file_fd < 0 || !memcmp(&stamp, &request->stamp, sizeof(stamp)))
        return 0;
    child_limit_cpus();
    AUTO_CLOSE int map_fd = jit_read_map(file_fd, request->previous);
    return map_fd < 0 ? map_fd : io_send_with_fd(socket_fd, &stamp, sizeof(stamp), map_fd);
}

static int inspect_in_child(void *context) {
    const struct inspection *inspection = context;
    const struct inspection_request *request = inspection->request;
    struct command command = {0};
    if (request->runtime)
        command = command_read(request->runtime, request->process.pid);
    io_send_with_fd(inspection->sockets[1], &command, sizeof(command), -1);
    struct inspected_layout layout = {.error = -ENOENT};
    if (request->pending)
        layout.error = request->pending->runtime->describe_process(
            request->pending, request->process.pid, request->base, &layout.report);
    io_send_with_fd(inspection->sockets[1], &layout, sizeof(layout), -1);
    return request->wants_map ? read_perf_map(request, inspection->sockets[1]) : 0;
}

static void on_child_ended(void *context, int error) {
    const struct inspection *inspection = context;
    struct inspection_result result = {.error = error, .layout.error = -ENOENT};
    int socket_fd = inspection->sockets[0];
    io_receive_with_fd(socket_fd, &result.command, sizeof(result.command));
    io_receive_with_fd(socket_fd, &result.layout, sizeof(result.layout));
    result.tmp_fd = io_receive_with_fd(socket_fd, &(bool){0}, sizeof(bool));
    AUTO_CLOSE int map_fd = io_receive_with_fd(socket_fd, &result.stamp, sizeof(result.stamp));
    if (map_fd >= 0)
        result.error = perf_map_map(map_fd, &result.map);
    inspection->ended(inspection->context, &result);
}

int inspection_start(sd_event *event, const struct inspection_request *request,
                     void (*ended)(void *context, const struct inspection_result *result),
                     void *context, struct inspection **ret) {
    AUTO(inspection) *inspection = NEW(struct inspection);
    *inspection = (struct inspection){request, {-1, -1}, NULL, ended, context};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, inspection->sockets) <
        0)
        return -errno;
    struct child_options options = {
        .run = inspect_in_child,
        .ended = on_child_ended,
        .context = inspection,
        .kept_fds = (int[]){inspection->sockets[1], request->tmp_fd},
        .kept_count = 2,
        .deadline_ns = DEADLINE_NS,
    };
    int error = child_start(event, &options, &inspection->child);
    if (error < 0)
        return error;
    fd_cleanup(&inspection->sockets[1]);
    *ret = MOVE(inspection);
    return 0;
}

void inspection_free(struct inspection *inspection) {
    if (!inspection)
        return;
    child_free(inspection->child);
    fd_cleanup(&inspection->sockets[0]);
    fd_cleanup(&inspection->sockets[1]);
    free(inspection);
}
