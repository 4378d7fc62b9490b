/* What the server's files share: server.c accepts peers and rate-limits snapshots, peer.c answers
 * requests, and fetcher.c opens files.
 *
 * Requests and replies alternate, and a reply is far smaller than a socket's buffer, so nothing is
 * ever queued for a peer. Descriptors go only to a peer that has read a reply and asked for them:
 * those in a socket that nobody reads would hold deleted files, and count against our limit. */
#pragma once

#include "base/event.h"
#include "protocol/reply.h"
#include "protocol/request.h"
#include "server/server.h"

#define PEERS_MAX 128
#define SNAPSHOTS_PER_SECOND 5

/* All are lower than the recording's. A peer's input is read before its deadline is checked. */
enum {
    PRIORITY_PEER = SD_EVENT_PRIORITY_NORMAL + 10,
    PRIORITY_PEER_DEADLINE,
    PRIORITY_LISTENER,
};

enum peer_state {
    PEER_NEW,         /* waiting for its request */
    PEER_QUEUED,      /* for a snapshot that has yet to begin */
    PEER_IN_SNAPSHOT, /* waiting for the one under way */
    PEER_FETCHING,    /* waiting for its "next" */
    PEER_WANTS_FILES, /* "next" has come, and the fetcher is busy */
    PEER_OPENING,     /* the fetcher is busy for this peer */
};

struct peer {
    struct server *server;
    struct peer **slot;
    int fd;
    sd_event_source *input;
    struct timer deadline;
    enum peer_state state;
    int64_t silent_since_ns;

    enum snapshot wanted;
    struct store_iterator iterator; /* no parts for stacks */
    int live_fd;                    /* the snapshot, until it is sent */

    size_t line_size;
    char line[PROTOCOL_REQUEST_BYTES_MAX];
};

struct snapshot_limiter {
    struct server *server;
    enum snapshot what;
    struct timer timer;
    bool under_way;
    uint64_t begun;
    int64_t not_before_ns[SNAPSHOTS_PER_SECOND]; /* a second after each recent start */
};

struct fetcher {
    struct work work; /* first, so that a pointer to it can be cast */
    struct server *server;
    struct worker *worker;
    sd_event_source *done;
    struct timer timer;
    bool is_busy, is_hung;
    size_t slot; /* of the peer whose turn it is, or last was */

    /* The worker's, while it is busy. */
    struct store_iterator iterator;
    struct batch batch;
    bool more;
};

struct server {
    sd_event *event;
    struct store *store;
    struct server_callbacks callbacks;
    struct listener *listener;
    sd_event_source *accepting;
    struct snapshot_limiter limiters[SNAPSHOT_COUNT];
    struct fetcher fetcher;
    struct peer *peers[PEERS_MAX]; /* NULL where free */
};

/* Have a snapshot begin for the peers that are queued, as soon as one may. */
void server_schedule(struct server *server, enum snapshot what);

int fetcher_start(struct fetcher *fetcher, struct server *server);
/* Waits for the disk. Drop the peers first. */
void fetcher_clear(struct fetcher *fetcher);
/* For a peer that wants files: call peer_send_files(), from here or later. */
void fetcher_serve(struct fetcher *fetcher, struct peer *peer);

/* Takes over the connection, and fills the slot until the peer is dropped. */
void peer_start(struct server *server, struct peer **slot, int fd);

/* Tell a connection why it is about to be closed. */
void connection_refuse(int fd, int error, const char *problem);
/* The same, and drop the peer. */
void peer_refuse(struct peer *peer, int error, const char *problem);

/* Send the first reply to a query or to stacks, which may drop the peer. `live` is the time that
 * the daemon holds outside the store, and `live_fd` a borrowed file for this peer, or -1. */
void peer_answer(struct peer *peer, struct span live, int live_fd);

/* Reply to "next", which may drop the peer. The batch has its live file, if it has one. */
void peer_send_files(struct peer *peer, const struct batch *batch, bool more);
