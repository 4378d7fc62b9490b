/* Lines on stderr, after the program's name. Control characters in them become '?', since they
 * may quote a profiled process. Safe from any thread. */
#pragma once

#include <syslog.h>

/* `error`, a -errno or 0, adds ": its description". */
__attribute__((format(printf, 3, 4))) void log_line(int priority, int error, const char *format,
                                                    ...);

#define log_error(...) log_line(LOG_ERR, 0, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, 0, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, 0, __VA_ARGS__)
/* Shown only with $LOOKBACK_DEBUG set. */
#define log_debug(...) log_line(LOG_DEBUG, 0, __VA_ARGS__)

/* Log and yield the error: `return log_errno(-errno, "cannot open %s", path);` */
#define log_errno(error, ...)                    \
    ({                                           \
        int logged_ = (error);                   \
        log_line(LOG_ERR, logged_, __VA_ARGS__); \
        logged_ < 0 ? logged_ : -1;              \
    })

/* The same without the error's description, for a message that already gives the cause. */
#define log_refusal(error, ...) (log_error(__VA_ARGS__), (error))
