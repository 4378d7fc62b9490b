/* Both ends of the socket. The input goes to a real server a line at a time, and each line is also
 * read as a client reads a reply. */
#include "fuzz.h"

#include "protocol/reply.h"
#include "server/internal.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/socket.h>

static char folder[] = "/tmp/lookback-fuzz-XXXXXX";
static struct server *server;

static struct profile *window_new(uint64_t sequence) {
    struct profile *profile = profile_new();
    struct span span = {(int64_t)sequence * NS_PER_S, (int64_t)(sequence + 1) * NS_PER_S};
    profile_add_span(profile, &span);
    VECTOR_PUSH(&profile->windows, (struct window){1, sequence, span.start_ns, span.end_ns,
                                                   .recorded_parts = PARTS_ALL});
    return profile;
}

static struct json_object *on_status(UNUSED void *context) {
    return json_object_new_object();
}

static void on_snapshot(UNUSED void *context, enum snapshot what, UNUSED unsigned parts) {
    AUTO(profile) *open = window_new(100);
    server_snapshot_taken(server, what, open);
    /* Five a second would be all the runs. */
    memset(server->limiters[what].not_before_ns, 0, sizeof(server->limiters->not_before_ns));
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *place) {
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* With more files than one reply holds. */
static void start_server(void) {
    struct store_options options = store_default_options(1);
    memset(options.steps, 0, sizeof(options.steps));
    struct store *store;
    sd_event *event;
    if (!mkdtemp(folder) || atexit(remove_folder) || store_open(folder, &options, &store) < 0 ||
        sd_event_new(&event) < 0)
        abort();
    for (uint64_t sequence = 1; sequence <= PROTOCOL_FILES_MAX / PART_COUNT + 1; sequence++)
        store_add_window(store, window_new(sequence));
    AUTO_FREE char *path = xasprintf("%s/socket", folder);
    struct server_callbacks callbacks = {on_status, on_snapshot, NULL};
    if (store_flush(store) < 0 || server_open(event, path, -1, store, &callbacks, &server) < 0)
        abort();
}

static void close_file(UNUSED void *context, const char *name, int fd) {
    assert(name && (fd < 0 || fcntl(fd, F_GETFD) >= 0));
    fd_cleanup(&fd);
}

/* False if it is no reply that a client would take. */
static bool read_as_reply(const char *line, size_t size, struct descriptors *descriptors) {
    const char *why;
    char problem[PROTOCOL_PROBLEM_MAX];
    AUTO_JSON *reply = message_parse(line, size, &why);
    return reply && (message_error(reply, problem) < 0 || !json_object_object_get(reply, "files") ||
                     batch_deliver(reply, descriptors, close_file, NULL) == 0);
}

static void run_server(void) {
    while (sd_event_run(server->event, server->fetcher.is_busy ? UINT64_MAX : 0) > 0)
        ;
}

/* Whatever it was sent, the server says nothing but whole, valid replies. */
static void check_replies(int fd) {
    static char bytes[PROTOCOL_REPLY_BYTES_MAX];
    AUTO_DESCRIPTORS descriptors = {0};
    ssize_t size = io_receive(fd, bytes, sizeof(bytes), &descriptors);
    assert(size >= 0 || size == -EAGAIN || size == -ECONNRESET);
    bool valid = size <= 0 || (bytes[size - 1] == '\n' && read_as_reply(bytes, size, &descriptors));
    assert(valid);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!server)
        start_server();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    peer_start(server, &server->peers[0], ends[1]);

    for (const char *line = (const char *)bytes, *end = line + size, *next; line < end;
         line = next) {
        next = (const char *)memchr(line, '\n', end - line) ?: end - 1;
        size_t length = ++next - line;
        AUTO_DESCRIPTORS descriptors = {.fds = {dup(ends[0])}, .count = 1};
        read_as_reply(line, length, &descriptors);
        send(ends[0], line, length, MSG_NOSIGNAL);
        run_server();
        check_replies(ends[0]);
    }
    if (size % 2) {
        shutdown(ends[0], SHUT_WR);
        run_server();
        check_replies(ends[0]);
    }
    close(ends[0]);
    run_server();
    assert(!server->peers[0]);
    return 0;
}
