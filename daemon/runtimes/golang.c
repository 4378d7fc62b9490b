/* Go. Its frames are native, so it has no walker. But its waits are on no thread: the daemon reads
 * its goroutines, and this file says what they and the runtime's threads wait for. */
#include "runtimes/golang.h"

#include "index/golang.h"

/* Builds */

_Static_assert(sizeof(struct golang_layout) <= sizeof(((struct runtime_entry *)0)->layout),
               "the layout fits");

static bool layout_is_usable(const struct golang_layout *layout) {
    uint16_t offsets[sizeof(layout->g) / sizeof(uint16_t)];
    memcpy(offsets, &layout->g, sizeof(offsets));
    for (size_t i = 0; i < LENGTH(offsets); i++)
        if (offsets[i] > GOLANG_G_BYTES_MAX - 8)
            return false;
    return layout->allglen;
}

static void golang_describe_build(struct image *image, struct runtime_build *build) {
    struct runtime_report *report = &build->report;
    struct golang_description description = {0};
    struct cursor bytes = image_symbol_bytes(image, GOLANG_SYMBOL);
    if (cursor_left(&bytes) == sizeof(description))
        memcpy(&description, bytes.at, sizeof(description));
    description.version[sizeof(description.version) - 1] = '\0';
    memcpy(report->version, description.version, strspn(description.version, "0123456789."));

    if (*report->version && strverscmp(report->version, "1.19") < 0)
        strcpy(report->problem, "only 1.19 and later are supported");
    else if (!layout_is_usable(&description.layout))
        strcpy(report->problem, "its runtime is not laid out as expected");
    else
        memcpy(report->entry.layout, &description.layout, sizeof(description.layout));
}

static char *golang_hint(const struct process_facts *facts) {
    return xasprintf(
        "the parked goroutines of Go %s are not shown: %s. Go's own goroutine profile has them",
        facts->report->version, facts->report->problem);
}

/* Frames */

/* Whether one of the innermost frames starts so. */
static bool has_near(const struct profile *profile, uint32_t stack, unsigned frames,
                     const char *const *prefixes) {
    for (; stack && frames--; stack = profile->stacks.items[stack].parent)
        if (text_starts_any(text_of(profile_leaf_name(profile, stack)), prefixes))
            return true;
    return false;
}

static bool has(const struct profile *profile, uint32_t stack, const char *const *prefixes) {
    return has_near(profile, stack, UINT32_MAX, prefixes);
}

/* Threads */

static enum reason golang_explain_wait(const struct profile *profile, uint32_t stack,
                                       enum reason reason) {
    bool has_no_work =
        reason_is_idle(reason) &&
        has(profile, profile_user_stack(profile, stack),
            LIST("runtime.schedule", "runtime.findRunnable", "runtime.stopm", "runtime.stoplockedm",
                 "runtime.sysmon", "runtime.templateThread", "os/signal.signal_recv"));
    return has_no_work ? REASON_IDLE : reason;
}

/* Goroutines */

/* The frames from the function that parks to its caller's caller. */
#define NEAR 3

/* A handler that copies from a bare connection has taken over its own, as for a WebSocket. */
static bool relays_stream(const struct profile *profile, uint32_t stack) {
    return has(profile, stack, LIST("io.copyBuffer")) &&
           has(profile, stack, LIST("internal/poll.(*FD).Read", "internal/poll.spliceDrain")) &&
           !has(profile, stack, LIST("net/http.(*body).Read"));
}

static bool serves_request(const struct profile *profile, uint32_t stack) {
    return has(profile, stack,
               LIST("net/http.serverHandler.ServeHTTP", "net/http.HandlerFunc.ServeHTTP",
                    "net/http.(*http2serverConn).runHandler",
                    "golang.org/x/net/http2.(*serverConn).runHandler",
                    "google.golang.org/grpc.(*Server).processUnaryRPC")) &&
           !relays_stream(profile, stack);
}

/* These belong to a connection or a pool, and look the same whether it is in use or not. */
static bool is_helper(const struct profile *profile, uint32_t stack) {
    return has(profile, stack,
               LIST("net/http.(*persistConn).readLoop", "net/http.(*persistConn).writeLoop",
                    "net/http.(*connReader).backgroundRead", "net/http.(*http2ClientConn).readLoop",
                    "golang.org/x/net/http2.(*ClientConn).readLoop",
                    "google.golang.org/grpc/internal/transport.(*http2Client).reader",
                    "database/sql.(*DB).connectionOpener"));
}

static bool is_runtimes_own(const struct profile *profile, uint32_t stack) {
    for (; stack; stack = profile->stacks.items[stack].parent)
        if (!text_starts(text_of(profile_leaf_name(profile, stack)), "runtime."))
            return false;
    return true;
}

static bool is_writing(const struct profile *profile, uint32_t stack) {
    return has_near(profile, stack, NEAR + 2,
                    LIST("internal/poll.(*FD).Write", "internal/poll.(*FD).WaitWrite",
                         "internal/poll.SendFile", "internal/poll.sendFile",
                         "internal/poll.splicePump", "net.(*netFD).connect"));
}

/* A read goes by the rule for event loops. But a handler is known to have work, so less will do. */
static enum reason poller_reason(const struct profile *profile, uint32_t stack,
                                 struct goroutine_socket socket) {
    if (is_writing(profile, stack))
        return socket.kind == TARGET_PIPE ? REASON_PIPE : REASON_NETWORK;
    bool is_awaited =
        socket.flags & TARGET_AWAITED ||
        (socket.flags & TARGET_UNANSWERED && serves_request(profile, stack)) ||
        (socket.kind == TARGET_TCP_IN && has(profile, stack, LIST("net/http.(*body).Read")));
    return is_awaited ? REASON_NETWORK : REASON_POLL;
}

/* Libraries wait for the network, and for their pools, on channels. */
static enum reason channel_reason(const struct profile *profile, uint32_t stack) {
    if (has_near(profile, stack, NEAR, LIST("database/sql.(*DB).conn")) &&
        !has_near(profile, stack, NEAR, LIST("database/sql.(*DB).connectionCleaner")))
        return REASON_LOCK;
    bool calls_server =
        has_near(profile, stack, NEAR,
                 LIST("net/http.(*persistConn).roundTrip", "net/http.(*Transport).getConn",
                      "net/http.(*http2ClientConn).roundTrip",
                      "net/http.(*http2ClientConn).RoundTrip",
                      "net/http/internal/http2.(*ClientConn).roundTrip",
                      "golang.org/x/net/http2.(*ClientConn).roundTrip",
                      "golang.org/x/net/http2.(*ClientConn).RoundTrip",
                      "net.(*Resolver).lookupIPAddr", "net.(*sysDialer).dialParallel")) ||
        has(profile, stack, LIST("google.golang.org/grpc.invoke"));
    return calls_server ? REASON_NETWORK : REASON_CONDITION;
}

static enum reason goroutine_reason(const struct profile *profile, uint32_t stack,
                                    struct goroutine_socket socket) {
    if (is_runtimes_own(profile, stack) || is_helper(profile, stack))
        return REASON_IDLE;
    if (has_near(profile, stack, NEAR, LIST("internal/poll.runtime_pollWait")))
        return poller_reason(profile, stack, socket);
    /* Goroutines that share a descriptor queue for it, also to accept. */
    if (has_near(profile, stack, NEAR, LIST("internal/poll.runtime_Semacquire")))
        return is_writing(profile, stack) ? REASON_LOCK : REASON_POLL;
    if (has_near(profile, stack, NEAR,
                 LIST("sync.runtime_SemacquireMutex", "sync.runtime_SemacquireRWMutex",
                      "internal/sync.runtime_SemacquireMutex")))
        return REASON_LOCK;
    if (has_near(profile, stack, NEAR, LIST("runtime.gcParkAssist", "runtime.gcWaitOnMark")))
        return REASON_GC;
    if (has_near(profile, stack, 1, LIST("time.Sleep")))
        return REASON_SLEEP;
    return channel_reason(profile, stack);
}

struct goroutine_verdict goroutine_judge(const struct profile *profile, uint32_t stack,
                                         struct goroutine_socket socket) {
    enum reason reason = goroutine_reason(profile, stack, socket);
    if (reason != REASON_POLL && reason != REASON_IDLE && serves_request(profile, stack))
        return (struct goroutine_verdict){reason, WORK_REQUEST};
    return (struct goroutine_verdict){reason, reason_is_idle(reason) ? WORK_NONE : WORK_UNKNOWN};
}

/* A handler that has waited on a channel for so long serves a stream. Any other goroutine that has
 * waited for an answer for so long makes a long poll, as Docker does for each container's end. */
#define STREAM_S 64
#define LONG_POLL_S 128

struct goroutine_verdict goroutine_age(struct goroutine_verdict verdict, uint32_t parked_s) {
    if (reason_is_idle(verdict.reason) && parked_s >= STREAM_S)
        verdict.work = WORK_NONE;
    if (verdict.reason == REASON_NETWORK && verdict.work != WORK_REQUEST && parked_s >= LONG_POLL_S)
        verdict = (struct goroutine_verdict){REASON_POLL, WORK_NONE};
    return verdict;
}

const struct runtime golang_runtime = {
    .name = "go",
    .walker = WALKER_NONE,
    .symbols = LIST(GOLANG_SYMBOL),
    .describe_build = golang_describe_build,
    .hint = golang_hint,
    .without_layout = "no parked goroutines",
    .explain_wait = golang_explain_wait,
};
