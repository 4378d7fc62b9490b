#include "client/debuginfo/download.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <string.h>

#include "base/library.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/units.h"
#include "client/formats/printable.h"

#define TERMINAL_INTERVAL_NS (100 * NS_PER_MS)
#define LOG_INTERVAL_NS (5 * NS_PER_S)
/* A server may take minutes to unpack a package, before it sends a byte. */
#define SILENCE_NS NS_PER_S
#define NAME_WIDTH 24
#define ERASE_LINE "\r\033[K"

// clang-format off
#define DEBUGINFOD_FUNCTIONS(X) \
    X(debuginfod_begin) X(debuginfod_find_debuginfo) X(debuginfod_find_executable) \
    X(debuginfod_find_source) X(debuginfod_get_user_data) X(debuginfod_set_progressfn) \
    X(debuginfod_set_user_data)
// clang-format on

static struct { DEBUGINFOD_FUNCTIONS(LIBRARY_POINTER) } libdebuginfod;

static int libdebuginfod_load(void) {
    static const char *const files[] = {DEBUGINFOD_SONAME, NULL};
    static const char *const functions[] = {DEBUGINFOD_FUNCTIONS(LIBRARY_NAME) NULL};
    return library_load(files, functions, &libdebuginfod);
}

struct progress {
    const char *subject;
    bool on_terminal;
    int64_t started_ns, shown_ns;
};

/* It is also called before the download, with a count of attempts and no size. */
static int progress_show(debuginfod_client *client, long done, long size) {
    struct progress *progress = libdebuginfod.debuginfod_get_user_data(client);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t interval_ns = progress->on_terminal ? TERMINAL_INTERVAL_NS : LOG_INTERVAL_NS;
    if ((progress->shown_ns && now_ns - progress->shown_ns < interval_ns) ||
        (size <= 0 && now_ns - progress->started_ns < SILENCE_NS))
        return 0;
    progress->shown_ns = now_ns;

    AUTO_FREE char *line = size > 0 ? xasprintf("downloading %s: %ld%% of %s", progress->subject,
                                                100 * done / size, size_text(size).text)
                                    : xasprintf("waiting for %s", progress->subject);
    if (progress->on_terminal)
        fprintf(stderr, ERASE_LINE "%s", line);
    else
        log_info("%s", line);
    return 0;
}

static int download_ask(debuginfod_client *client, enum download what, const char *build_id,
                        const char *path) {
    const unsigned char *id = (const unsigned char *)build_id;
    switch (what) {
    case DOWNLOAD_DEBUG_FILE:
        return libdebuginfod.debuginfod_find_debuginfo(client, id, 0, NULL);
    case DOWNLOAD_EXECUTABLE:
        return libdebuginfod.debuginfod_find_executable(client, id, 0, NULL);
    default:
        return *path == '/' ? libdebuginfod.debuginfod_find_source(client, id, 0, path, NULL)
                            : -ENOENT;
    }
}

int download_open(enum download what, const char *build_id, const char *path) {
    static const char *const nouns[] = {"the debug symbols of ", "", ""};
    static debuginfod_client *client;
    static bool has_failed;
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR) ?: "";
    if (!*urls || !*build_id || has_failed)
        return -ENOENT;
    has_failed = !client && libdebuginfod_load() < 0;
    if (has_failed || !(client = client ?: libdebuginfod.debuginfod_begin()))
        return -ENOENT;

    AUTO_FREE char *name = text_fit(basename(path), NAME_WIDTH);
    AUTO_FREE char *subject = xasprintf("%s%s", nouns[what], name);
    struct progress progress = {subject, isatty(STDERR_FILENO), clock_ns(CLOCK_MONOTONIC), 0};
    libdebuginfod.debuginfod_set_user_data(client, &progress);
    libdebuginfod.debuginfod_set_progressfn(client, progress_show);
    int fd = download_ask(client, what, build_id, path);
    if (progress.shown_ns && progress.on_terminal)
        fputs(ERASE_LINE, stderr);
    if (fd >= 0)
        lseek(fd, 0, SEEK_SET); /* a new download is left at its end */
    if (fd >= 0 || fd == -ENOENT)
        return fd;

    /* A file over $DEBUGINFOD_MAXSIZE says nothing of the next. */
    has_failed = fd != -EFBIG;
    log_line(LOG_WARNING, fd, "cannot download %s from $" DEBUGINFOD_URLS_ENV_VAR, subject);
    return -ENOENT;
}
