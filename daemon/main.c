/* lookbackd: joins the capture, the recorder, the store and the socket on one event loop. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/event.h"
#include "base/log.h"
#include "check.h"
#include "privileges.h"
#include "server/server.h"
#include "status.h"

struct daemon {
    const struct config *config;
    int64_t started_ns;
    sd_event *event;
    char *cache_dir;
    struct siphash_key secret; /* of the files' keys, which name what is in the cache */
    struct cache *cache;
    struct store *store;
    struct server *server;
    struct capture *capture;
    struct recorder *recorder;
};

static void daemon_clear(struct daemon *daemon) {
    server_free(daemon->server);
    recorder_free(daemon->recorder);
    store_free(daemon->store);
    cache_free(daemon->cache);
    free(daemon->cache_dir);
    capture_free(daemon->capture);
    sd_event_unref(daemon->event);
}

static void on_ready(void *context) {
    const struct config *config = ((struct daemon *)context)->config;
    log_info("recording %s into %s", config->cgroup ?: "the whole host", config->state_dir);
    sd_notify(false, "READY=1");
}

/* The unit lets the daemon write only to the directory that systemd mounted for it. If that one is
 * deleted, systemd alone can make another, and does so at a restart. */
static bool needs_restart(struct daemon *daemon) {
    if (strcmp(getenv("STATE_DIRECTORY") ?: "", daemon->config->state_dir) != 0)
        return false;
    struct store_status store = store_status(daemon->store);
    return store.directory_was_lost &&
           (store.write_error == -EROFS || store.write_error == -EACCES);
}

static void on_window(void *context, struct profile *window) {
    struct daemon *daemon = context;
    store_add_window(daemon->store, window);
    if (needs_restart(daemon)) {
        log_error("%s is gone; exiting, so that systemd makes it again", daemon->config->state_dir);
        sd_event_exit(daemon->event, EXIT_FAILURE);
    }
}

static void on_snapshot_taken(void *context, enum snapshot snapshot,
                              const struct profile *profile) {
    server_snapshot_taken(((struct daemon *)context)->server, snapshot, profile);
}

static void on_snapshot_wanted(void *context, enum snapshot snapshot, unsigned parts) {
    recorder_request_snapshot(((struct daemon *)context)->recorder, snapshot, parts);
}

static struct json_object *on_status(void *context) {
    struct daemon *daemon = context;
    return status_to_json(&(struct status_inputs){
        .config = daemon->config,
        .started_ns = daemon->started_ns,
        .capture = capture_status(daemon->capture),
        .recorder = recorder_status(daemon->recorder),
        .store = store_status(daemon->store),
    });
}

static void on_stopped(void *context) {
    sd_event_exit(((struct daemon *)context)->event, 0);
}

static int on_signal(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *signal,
                     void *context) {
    sd_notify(false, "STOPPING=1");
    recorder_stop(((struct daemon *)context)->recorder, on_stopped);
    return 0;
}

static int start_loop(struct daemon *daemon) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int r = sd_event_new(&daemon->event);
    if (r >= 0)
        r = sd_event_set_watchdog(daemon->event, true);
    if (r >= 0)
        r = event_add_stop_signals(daemon->event, on_signal, daemon);
    return r < 0 ? log_errno(r, "cannot make the event loop") : 0;
}

static int start_capture(struct daemon *daemon) {
    const struct config *config = daemon->config;
    daemon->cache_dir = xasprintf("%s/cache", config->state_dir);
    int r = cache_files_read_secret(daemon->cache_dir, &daemon->secret);
    if (r < 0)
        return log_errno(r, "cannot get random numbers");
    struct capture_options options = config_capture_options(config);
    options.file_key_secret = daemon->secret;
    return capture_start(&options, &daemon->capture);
}

static int start_store_and_server(struct daemon *daemon) {
    const struct config *config = daemon->config;
    struct store_options options = store_default_options(capture_cpus(daemon->capture));
    options.retain_ns = config->retain_ns;
    options.max_bytes = config->max_size_bytes;
    options.reserved_bytes = store_cache_bytes(config->max_size_bytes);
    memcpy(options.steps, config->compaction, sizeof(options.steps));
    int r = store_open(config->state_dir, &options, &daemon->store);
    if (r < 0)
        return r;
    struct server_callbacks callbacks = {on_status, on_snapshot_wanted, daemon};
    return server_open(daemon->event, config->socket, options.group, daemon->store, &callbacks,
                       &daemon->server);
}

static int start_recorder(struct daemon *daemon) {
    const struct config *config = daemon->config;
    int r = cache_new(daemon->event, daemon->cache_dir, store_cache_bytes(config->max_size_bytes),
                      &daemon->secret, &daemon->cache);
    if (r < 0)
        return log_errno(r, "cannot start the cache");
    struct recorder_options options = {
        .capture = daemon->capture,
        .frequency_hz = config->frequency_hz,
        .parts = PARTS_OF_SERVICE & ~(config->faults ? 0 : 1U << KIND_FAULTS),
        .targets = config->targets,
        .window_ns = config->window_ns,
        .cache = daemon->cache,
        .store_bytes = config->max_size_bytes,
        .context = daemon,
        .ready = on_ready,
        .window = on_window,
        .snapshot = on_snapshot_taken,
    };
    return recorder_start(daemon->event, &options, &daemon->recorder);
}

static int run(const struct config *config) {
    CLEANUP(daemon_clear)
    struct daemon daemon = {.config = config, .started_ns = clock_ns(CLOCK_MONOTONIC)};
    /* Capabilities are each thread's own, so they are dropped before any other is started. */
    int r;
    if ((r = check_host(config)) < 0 || (r = start_loop(&daemon)) < 0 ||
        (r = start_capture(&daemon)) < 0 || (r = privileges_drop(0)) < 0 ||
        (r = start_store_and_server(&daemon)) < 0 || (r = start_recorder(&daemon)) < 0)
        return r;
    r = sd_event_loop(daemon.event);
    if (r < 0)
        return log_errno(r, "the event loop failed");
    return r == EXIT_SUCCESS ? 0 : -ESTALE;
}

int main(int argc, char **argv) {
    AUTO_CONFIG config = {0};
    int r = config_parse(argc, argv, &config);
    if (r != 0)
        return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;
    r = config.check ? check_host(&config) : run(&config);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
