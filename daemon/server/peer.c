#include "base/log.h"
#include "server/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

#define REQUEST_TIMEOUT_NS (10 * NS_PER_S)

static void peer_drop(struct peer *peer) {
    *peer->slot = NULL;
    sd_event_source_disable_unref(peer->input);
    timer_remove(&peer->deadline);
    fd_cleanup(&peer->fd);
    fd_cleanup(&peer->live_fd);
    free(peer);
}

void connection_refuse(int fd, int error, const char *problem) {
    log_debug("refusing a client: %s", problem);
    AUTO_JSON *reply = message_new_error(error, problem);
    message_send(fd, reply, NULL);
}

void peer_refuse(struct peer *peer, int error, const char *problem) {
    connection_refuse(peer->fd, error, problem);
    peer_drop(peer);
}

static void peer_fail(struct peer *peer, int error, const char *action) {
    AUTO_FREE char *problem = xasprintf("cannot %s: %s", action, strerror(-error));
    peer_refuse(peer, -EIO, problem);
}

static void await_request(struct peer *peer, enum peer_state state) {
    peer->state = state;
    peer->line_size = 0;
    peer->silent_since_ns = clock_ns(CLOCK_MONOTONIC);
    sd_event_source_set_io_events(peer->input, EPOLLIN);
    timer_arm(&peer->deadline, peer->silent_since_ns + REQUEST_TIMEOUT_NS);
}

static void await_server(struct peer *peer, enum peer_state state) {
    peer->state = state;
    sd_event_source_set_io_events(peer->input, 0); /* a hang-up is reported all the same */
    timer_arm(&peer->deadline, TIMER_NEVER);
}

static void await_snapshot(struct peer *peer, enum snapshot what) {
    await_server(peer, PEER_QUEUED);
    peer->wanted = what;
    server_schedule(peer->server, what);
}

/* Call after a reply. Closes the connection unless there is more to fetch. */
static void peer_sent(struct peer *peer, int error, bool more) {
    if (error < 0)
        peer_fail(peer, error, "send the reply");
    else if (more)
        await_request(peer, PEER_FETCHING);
    else
        peer_drop(peer);
}

void peer_answer(struct peer *peer, struct span live, int live_fd) {
    if (live_fd >= 0 && (peer->live_fd = fcntl(live_fd, F_DUPFD_CLOEXEC, 0)) < 0) {
        peer_fail(peer, -errno, "hold the answer");
        return;
    }
    struct store_status stored = store_status(peer->server->store);
    struct span held = {stored.start_ns, MAX(stored.end_ns, live.end_ns)};
    if (live.end_ns && (!stored.end_ns || live.start_ns < held.start_ns))
        held.start_ns = live.start_ns;
    AUTO_JSON *reply = message_new();
    json_add_int(reply, "held_start_ns", held.start_ns);
    json_add_int(reply, "held_end_ns", held.end_ns);
    json_add_bool(reply, "more", true);
    peer_sent(peer, message_send(peer->fd, reply, NULL), true);
}

static void serve_status(struct peer *peer) {
    const struct server_callbacks *callbacks = &peer->server->callbacks;
    AUTO_JSON *reply = message_new();
    json_add(reply, "status", callbacks->status(callbacks->context));
    peer_sent(peer, message_send(peer->fd, reply, NULL), false);
}

static void serve_query(struct peer *peer, const struct request *request) {
    peer->iterator =
        (struct store_iterator){request->since_ns, request->until_ns, .parts = request->parts};
    int64_t stored_end_ns = store_status(peer->server->store).end_ns;
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    /* The past needs no drain. If the clock stepped back, the store's end is not yet the past. */
    if (request->until_ns <= stored_end_ns && stored_end_ns <= now_ns)
        peer_answer(peer, (struct span){stored_end_ns, now_ns}, -1);
    else
        await_snapshot(peer, SNAPSHOT_WINDOW);
}

void peer_send_files(struct peer *peer, const struct batch *batch, bool more) {
    fd_cleanup(&peer->live_fd);
    peer_sent(peer, batch_send(peer->fd, batch, more), more);
}

static void serve_next(struct peer *peer) {
    await_server(peer, PEER_WANTS_FILES);
    fetcher_serve(&peer->server->fetcher, peer);
}

static int check_order(const struct peer *peer, const struct request *request, char *problem) {
    if (peer->state == PEER_NEW && request->type == REQUEST_NEXT)
        return problem_set(problem, -EINVAL, "\"next\" must follow a query or stacks request");
    if (peer->state == PEER_FETCHING && request->type != REQUEST_NEXT)
        return problem_set(problem, -EINVAL, "only \"next\" can follow on this connection");
    return 0;
}

static bool has_unread_reply(const struct peer *peer) {
    int bytes = 0;
    return ioctl(peer->fd, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

static void serve_line(struct peer *peer, size_t size) {
    char problem[PROTOCOL_PROBLEM_MAX];
    struct request request;
    int error =
        request_parse(peer->line, size, &request, problem) ?: check_order(peer, &request, problem);
    if (error < 0)
        peer_refuse(peer, error, problem);
    else if (size < peer->line_size || has_unread_reply(peer))
        peer_refuse(peer, -EINVAL, "read the reply to one request before sending another");
    else if (request.type == REQUEST_STATUS)
        serve_status(peer);
    else if (request.type == REQUEST_QUERY)
        serve_query(peer, &request);
    else if (request.type == REQUEST_STACKS)
        await_snapshot(peer, SNAPSHOT_THREADS);
    else
        serve_next(peer);
}

static int on_input(UNUSED sd_event_source *source, int fd, uint32_t events, void *context) {
    struct peer *peer = context;
    char *room = peer->line + peer->line_size;
    bool gone = events & (EPOLLHUP | EPOLLERR);
    ssize_t got = gone ? 0 : read(fd, room, sizeof(peer->line) - peer->line_size);
    if (got < 0 && errno == EAGAIN)
        return 0;
    if (gone || got < 0 || (got == 0 && peer->line_size == 0)) {
        peer_drop(peer);
        return 0;
    }
    peer->line_size += got;
    const char *end = memchr(room, '\n', got);
    if (end || got == 0) {
        serve_line(peer, end ? (size_t)(end + 1 - peer->line) : peer->line_size);
    } else if (peer->line_size == sizeof(peer->line)) {
        AUTO_FREE char *problem =
            xasprintf("the request is longer than %zu bytes", sizeof(peer->line));
        peer_refuse(peer, -EMSGSIZE, problem);
    }
    return 0;
}

static void on_deadline(void *peer) {
    AUTO_FREE char *problem =
        xasprintf("no whole request came in %s", duration_text(REQUEST_TIMEOUT_NS).text);
    peer_refuse(peer, -ETIMEDOUT, problem);
}

void peer_start(struct server *server, struct peer **slot, int fd) {
    struct peer *peer = *slot = NEW(struct peer);
    *peer = (struct peer){.server = server, .slot = slot, .fd = fd, .live_fd = -1};
    int error;
    if ((error = sd_event_add_io(server->event, &peer->input, fd, EPOLLIN, on_input, peer)) < 0 ||
        (error = sd_event_source_set_priority(peer->input, PRIORITY_PEER)) < 0 ||
        (error = timer_add(&peer->deadline, server->event, TIMER_COARSE_NS, PRIORITY_PEER_DEADLINE,
                           on_deadline, peer)) < 0)
        peer_fail(peer, error, "watch the connection");
    else
        await_request(peer, PEER_NEW);
}
