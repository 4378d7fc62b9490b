#include "base/log.h"
#include "format/encode.h"
#include "server/internal.h"
#include "server/listener.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* With every slot taken, a peer that has been silent this long is dropped for a new one. */
#define STALLED_NS NS_PER_S
/* Bounds the cost of a flood, and of accept() failing while descriptors are short. */
#define ACCEPT_INTERVAL_US 100000
#define ACCEPTS_PER_INTERVAL 100

/* Admitting peers */

/* NULL if no slot is free and none can be freed. */
static struct peer **make_room(struct server *server) {
    struct peer **stalled = NULL;
    int64_t earliest_ns = clock_ns(CLOCK_MONOTONIC) - STALLED_NS;
    for (struct peer **slot = server->peers; slot < server->peers + PEERS_MAX; slot++) {
        const struct peer *peer = *slot;
        if (!peer)
            return slot;
        bool is_awaited = peer->state == PEER_NEW || peer->state == PEER_FETCHING;
        if (is_awaited && peer->silent_since_ns < earliest_ns) {
            earliest_ns = peer->silent_since_ns;
            stalled = slot;
        }
    }
    if (stalled)
        peer_refuse(*stalled, -ETIMEDOUT, "this connection was silent while others waited");
    return stalled;
}

static int on_connection(UNUSED sd_event_source *source, int listening_fd, UNUSED uint32_t events,
                         void *server) {
    AUTO_CLOSE int fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return 0;
    struct peer **slot = make_room(server);
    if (slot) {
        peer_start(server, slot, MOVE_FD(fd));
        return 0;
    }
    AUTO_FREE char *problem =
        xasprintf("%d clients are connected, which is the limit (try again)", PEERS_MAX);
    connection_refuse(fd, -EBUSY, problem);
    return 0;
}

/* Snapshots */

static bool peer_awaits(const struct peer *peer, enum peer_state state, enum snapshot what) {
    return peer && peer->state == state && peer->wanted == what;
}

static int64_t *next_start_ns(struct snapshot_limiter *limiter) {
    return &limiter->not_before_ns[limiter->begun % SNAPSHOTS_PER_SECOND];
}

void server_schedule(struct server *server, enum snapshot what) {
    struct snapshot_limiter *limiter = &server->limiters[what];
    if (!limiter->under_way)
        timer_arm(&limiter->timer, *next_start_ns(limiter));
}

static void on_snapshot_due(void *context) {
    struct snapshot_limiter *limiter = context;
    struct server *server = limiter->server;
    unsigned parts = 0;
    for (size_t i = 0; i < PEERS_MAX; i++)
        if (peer_awaits(server->peers[i], PEER_QUEUED, limiter->what)) {
            server->peers[i]->state = PEER_IN_SNAPSHOT;
            parts |= server->peers[i]->iterator.parts;
            limiter->under_way = true;
        }
    if (!limiter->under_way)
        return;
    *next_start_ns(limiter) = clock_ns(CLOCK_MONOTONIC) + NS_PER_S;
    limiter->begun++;
    server->callbacks.take_snapshot(server->callbacks.context, limiter->what, parts);
}

/* The parts that a waiting peer gets of the snapshot's window, which may be NULL. */
static unsigned parts_wanted(const struct peer *peer, const struct window *window) {
    if (!window)
        return 0;
    if (peer->wanted == SNAPSHOT_THREADS)
        return window->recorded_parts;
    bool in_range =
        window->start_ns < peer->iterator.until_ns && peer->iterator.since_ns < window->end_ns;
    return in_range ? peer->iterator.parts & window->recorded_parts : 0;
}

void server_snapshot_taken(struct server *server, enum snapshot what,
                           const struct profile *profile) {
    const struct window *window = profile ? profile->windows.items : NULL;
    struct span live = window ? (struct span){window->start_ns, window->end_ns} : (struct span){0};

    /* One file serves all, so that the cost does not grow with their number. */
    unsigned parts = 0;
    for (size_t i = 0; i < PEERS_MAX; i++)
        if (peer_awaits(server->peers[i], PEER_IN_SNAPSHOT, what))
            parts |= parts_wanted(server->peers[i], window);
    AUTO_CLOSE int fd = parts ? encode_for_query(profile, parts) : -ENODATA;

    for (size_t i = 0; i < PEERS_MAX; i++) {
        struct peer *peer = server->peers[i];
        if (!peer_awaits(peer, PEER_IN_SNAPSHOT, what))
            continue;
        bool needs_file = what == SNAPSHOT_THREADS || parts_wanted(peer, window);
        if (needs_file && fd < 0) {
            AUTO_FREE char *problem = xasprintf("cannot hand over the present: %s", strerror(-fd));
            peer_refuse(peer, -EIO, problem);
        } else {
            peer_answer(peer, live, needs_file ? fd : -1);
        }
    }
    server->limiters[what].under_way = false;
    server_schedule(server, what);
}

/* Opening and closing */

static int add_sources(struct server *server) {
    int r = sd_event_add_io(server->event, &server->accepting, server->listener->fd, EPOLLIN,
                            on_connection, server);
    if (r >= 0)
        r = sd_event_source_set_priority(server->accepting, PRIORITY_LISTENER);
    if (r >= 0)
        r = sd_event_source_set_ratelimit(server->accepting, ACCEPT_INTERVAL_US,
                                          ACCEPTS_PER_INTERVAL);
    for (enum snapshot what = 0; r >= 0 && what < SNAPSHOT_COUNT; what++) {
        struct snapshot_limiter *limiter = &server->limiters[what];
        *limiter = (struct snapshot_limiter){.server = server, .what = what};
        r = timer_add(&limiter->timer, server->event, TIMER_EXACT_NS, PRIORITY_PEER,
                      on_snapshot_due, limiter);
    }
    return r;
}

int server_open(sd_event *event, const char *path, gid_t group, struct store *store,
                const struct server_callbacks *callbacks, struct server **ret) {
    AUTO(server) *server = NEW(struct server);
    *server = (struct server){.event = event, .store = store, .callbacks = *callbacks};
    int r = listener_open(path, group, &server->listener);
    if (r < 0)
        return r;
    if ((r = add_sources(server)) < 0 || (r = fetcher_start(&server->fetcher, server)) < 0)
        return log_errno(r, "cannot serve %s", path);
    *ret = MOVE(server);
    return 0;
}

void server_free(struct server *server) {
    if (!server)
        return;
    sd_event_source_disable_unref(server->accepting);
    listener_free(server->listener);
    for (size_t i = 0; i < PEERS_MAX; i++)
        if (server->peers[i])
            peer_refuse(server->peers[i], -ESHUTDOWN, "it is stopping");
    for (enum snapshot what = 0; what < SNAPSHOT_COUNT; what++)
        timer_remove(&server->limiters[what].timer);
    fetcher_clear(&server->fetcher);
    free(server);
}
