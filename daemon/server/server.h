/* The socket and its peers, on the daemon's event loop. Nothing here waits for a peer, or
 * before server_free() for the disk. */
#pragma once

#include "record/snapshot.h"
#include "store/store.h"

#include <json.h>
#include <systemd/sd-event.h>

struct server_callbacks {
    /* A new object, which the server releases. */
    struct json_object *(*status)(void *context);
    /* Begin a snapshot, and call server_snapshot_taken() when it is done, from here or later. There
     * is one of each kind at a time, and at most five a second. Of the window, only `parts` are
     * wanted. */
    void (*take_snapshot)(void *context, enum snapshot what, unsigned parts);
    void *context;
};

struct server;

/* Listen on `path`, for root and `group` (-1 for the process's own), in place of a stale socket.
 * Logs why it fails; -EADDRINUSE if another daemon is there. The store outlives the server. Its
 * event sources have a lower priority than SD_EVENT_PRIORITY_NORMAL. */
int server_open(sd_event *event, const char *path, gid_t group, struct store *store,
                const struct server_callbacks *callbacks, struct server **ret);
void server_free(struct server *server);
DEFINE_AUTO(server)

/* Answer the requests that waited. The profile is borrowed for this call and has one window. The
 * open window has the run id and sequence that it will be stored under, and ends now; it is NULL
 * if all that is recorded has gone to the store. A NULL profile of the threads fails its requests.
 */
void server_snapshot_taken(struct server *server, enum snapshot what,
                           const struct profile *profile);
