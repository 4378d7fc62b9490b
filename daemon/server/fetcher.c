/* Answers "next". Opening and closing the store's files can wait for the disk, so a worker does it,
 * for one peer at a time. While it hangs, peers get what is in memory. */
#include "server/internal.h"

#include <errno.h>
#include <fcntl.h>

/* After this a batch is sent as it is, so that a slow disk is not taken for a dead one. */
#define BATCH_NS NS_PER_S
/* Well within a client's timeout. */
#define HUNG_NS (4 * NS_PER_S)

static struct batch batch_begin(const struct peer *peer) {
    struct batch batch = batch_new();
    if (peer->live_fd >= 0) {
        int fd = fcntl(peer->live_fd, F_DUPFD_CLOEXEC, 0);
        batch_add(&batch, peer->wanted == SNAPSHOT_THREADS ? "[stacks]" : "[open window]",
                  fd < 0 ? -errno : fd);
    }
    return batch;
}

/* Returns whether the iterator has more. */
static bool batch_fill(struct batch *batch, struct store *store, struct store_iterator *iterator) {
    int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + BATCH_NS;
    bool more = iterator->parts != 0;
    while (more && !batch_is_full(batch) && clock_ns(CLOCK_MONOTONIC) < end_ns) {
        char name[STORE_NAME_MAX];
        int fd;
        more = store_iterator_next(store, iterator, name, &fd) > 0;
        if (more)
            batch_add(batch, name, fd);
    }
    return more;
}

static void serve_from_memory(struct peer *peer) {
    AUTO_BATCH batch = batch_begin(peer);
    peer->iterator.avoids_disk = true;
    bool more = batch_fill(&batch, peer->server->store, &peer->iterator);
    peer->iterator.avoids_disk = false;
    peer_send_files(peer, &batch, more);
}

static void fetcher_run(struct fetcher *fetcher, void (*run)(struct work *),
                        void (*done)(struct work *)) {
    fetcher->work = (struct work){.run = run, .done = done};
    fetcher->is_busy = true;
    timer_arm(&fetcher->timer, clock_ns(CLOCK_MONOTONIC) + HUNG_NS);
    worker_add(fetcher->worker, &fetcher->work);
}

static void fetcher_take_next(struct fetcher *fetcher);

static void close_run(struct work *work) {
    batch_clear(&((struct fetcher *)work)->batch);
}

static void close_done(struct work *work) {
    struct fetcher *fetcher = (struct fetcher *)work;
    fetcher->is_busy = fetcher->is_hung = false;
    timer_arm(&fetcher->timer, TIMER_NEVER);
    fetcher_take_next(fetcher);
}

static void open_run(struct work *work) {
    struct fetcher *fetcher = (struct fetcher *)work;
    fetcher->more = batch_fill(&fetcher->batch, fetcher->server->store, &fetcher->iterator);
}

static void open_done(struct work *work) {
    struct fetcher *fetcher = (struct fetcher *)work;
    struct peer *peer = fetcher->server->peers[fetcher->slot];
    if (peer && peer->state == PEER_OPENING) {
        peer->iterator = fetcher->iterator;
        peer_send_files(peer, &fetcher->batch, fetcher->more);
    }
    fetcher_run(fetcher, close_run, close_done);
}

/* Round-robin over the peers. */
static void fetcher_take_next(struct fetcher *fetcher) {
    for (size_t i = 0; i < PEERS_MAX && !fetcher->is_busy; i++) {
        fetcher->slot = (fetcher->slot + 1) % PEERS_MAX;
        struct peer *peer = fetcher->server->peers[fetcher->slot];
        if (!peer || peer->state != PEER_WANTS_FILES)
            continue;
        peer->state = PEER_OPENING;
        fetcher->iterator = peer->iterator;
        fetcher->batch = batch_begin(peer);
        fetcher_run(fetcher, open_run, open_done);
    }
}

static void on_hung(void *context) {
    struct fetcher *fetcher = context;
    fetcher->is_hung = true;
    for (size_t i = 0; i < PEERS_MAX; i++) {
        struct peer *peer = fetcher->server->peers[i];
        if (peer && (peer->state == PEER_WANTS_FILES || peer->state == PEER_OPENING))
            serve_from_memory(peer);
    }
}

void fetcher_serve(struct fetcher *fetcher, struct peer *peer) {
    if (fetcher->is_hung || !peer->iterator.parts)
        serve_from_memory(peer);
    else
        fetcher_take_next(fetcher);
}

int fetcher_start(struct fetcher *fetcher, struct server *server) {
    fetcher->server = server;
    int r;
    if ((r = worker_new("lookback-fetch", &fetcher->worker)) < 0 ||
        (r = worker_attach(fetcher->worker, server->event, &fetcher->done)) < 0 ||
        (r = sd_event_source_set_priority(fetcher->done, PRIORITY_PEER)) < 0)
        return r;
    return timer_add(&fetcher->timer, server->event, TIMER_COARSE_NS, PRIORITY_PEER_DEADLINE,
                     on_hung, fetcher);
}

void fetcher_clear(struct fetcher *fetcher) {
    sd_event_source_disable_unref(fetcher->done);
    worker_free(fetcher->worker);
    timer_remove(&fetcher->timer);
}
